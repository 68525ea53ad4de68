"""Reports NaN and infinite values by column."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmakit._errors import InputError, format_list


def require_finite(
    values: NDArray[Any],
    names: Iterable[Any],
    remedy: str = "Fill them in, or drop those rows.",
) -> None:
    if np.isfinite(values).all():
        return
    for is_invalid, description, advice in (
        (np.isnan, "missing values (NaN)", remedy),
        (np.isinf, "infinite values", "Replace them, or remove those rows."),
    ):
        counts = is_invalid(values).sum(axis=0)
        if counts_by_column := [
            f"{count:,} in {str(name)!r}"
            for name, count in zip(names, counts, strict=True)
            if count
        ]:
            raise InputError(
                f"The data have {description}: {format_list(counts_by_column, quoted=False)}. {advice}"
            )
