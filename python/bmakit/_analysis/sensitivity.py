"""Fits the same data under several priors and model priors."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd
lazy from matplotlib.axes import Axes

from bmakit import tables
from bmakit._analysis.component_labels import format_component, label_components
from bmakit._arrays import as_list
from bmakit._errors import InputError, require_instance
from bmakit._fit import fit
from bmakit._omega_criteria import OMEGA_CRITERIA
from bmakit._posterior.posterior import Posterior
from bmakit.model_priors import ModelPrior
from bmakit.priors import NonConjugateNormal, Prior
from bmakit.search import MC3, Search
lazy from bmakit import plots

type PriorPair = tuple[Prior, ModelPrior]

_MAX_PRINTED_TERM_COUNT = 20


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    fits: dict[tuple[Any, ...], Posterior]
    """By the labels of the prior and the model prior, and then by omega if there is a grid."""

    @property
    def pip(self) -> pd.DataFrame:
        """A row for each term, and a column for each fit."""
        return self._concatenate_attribute("pip")

    @property
    def mean(self) -> pd.DataFrame:
        return self._concatenate_attribute("mean")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each fit: its mean size, the paper's three criteria, and each term's PIP."""
        pip = self.pip
        statistics = pd.DataFrame(list(map(_summarize_fit, self.fits.values())), pip.columns)
        if "omega" in statistics.index.names:
            in_range = [
                statistics[name].between(*bounds) for name, bounds in OMEGA_CRITERIA.items()
            ]
            statistics["meets_criteria"] = pd.concat(in_range, axis=1).all(axis=1)
        return pd.concat({"fit": statistics.dropna(axis=1, how="all"), "pip": pip.T}, axis=1)

    def plot(self, ax: Axes | None = None, *, labels: Mapping[Any, str] | None = None) -> Axes:
        return plots.sensitivity(self, ax=ax, labels=labels)

    def __repr__(self) -> str:
        numbers = [f"({index + 1})" for index in range(len(self.fits))]
        pip = self.pip.set_axis(numbers, axis=1)
        top_pip = pip.loc[pip.max(axis=1).nlargest(_MAX_PRINTED_TERM_COUNT).index]
        labels = [
            f"{number} {', '.join(str(level) for level in key if level != '')}"
            for number, key in zip(numbers, self.fits, strict=True)
        ]
        notes = [
            f"{number} {note}"
            for number, post in zip(numbers, self.fits.values(), strict=True)
            for note in post.notes
        ]
        return "\n".join(
            [
                tables.render(pd.DataFrame(self.table["fit"]).set_axis(labels)),
                tables.render(top_pip.round(3).map("{:.3f}".format)),
                *notes,
            ]
        )

    def _concatenate_attribute(self, name: str) -> pd.DataFrame:
        frame = pd.concat({key: getattr(post, name) for key, post in self.fits.items()}, axis=1)
        return frame.rename_axis(columns=["prior", "model_prior", "omega"][: frame.columns.nlevels])


def _summarize_fit(post: Posterior) -> dict[str, float]:
    sampling = post.sampling
    return {
        "mean_size": post.mean_size,
        "top_ten_mass": post.top_models(10).attrs["mass"],
        "acceptance": sampling.acceptance["single"] if sampling else math.nan,
        "visit_correlation": sampling.visit_correlation if sampling else math.nan,
    }


def sensitivity(
    X: object,
    y: object = None,
    *,
    priors: Prior | Iterable[Prior] | Mapping[str, Prior] | None = None,
    model_priors: ModelPrior | Iterable[ModelPrior] | Mapping[str, ModelPrior] | None = None,
    pairs: Iterable[PriorPair] | Mapping[str, PriorPair] | None = None,
    omega: Iterable[float] | None = None,
    search: Search | None = None,
    **options: Any,
) -> Sensitivity:
    """Fit every pair of a prior and a model prior. The other arguments are those of `fit`.

    `pairs` replaces `priors` and `model_priors`: it lists the (prior, model prior) pairs to fit, or
    maps a label to each. A label is the first level of a fit's key, and the second is then empty.

    With a grid of `omega`, each prior is fitted at each value. The default prior is then
    `NonConjugateNormal()`, and the default search `MC3()`, because the paper's criteria refer to
    its acceptance rate.
    """
    if options.get("checkpoint") is not None:
        raise InputError("checkpoint holds one fit, and sensitivity makes several. Omit it.")
    if pairs is not None and (priors is not None or model_priors is not None):
        raise InputError("pairs cannot be combined with priors or model_priors.")
    if pairs is None:
        if priors is None and omega is not None:
            priors = NonConjugateNormal()
        components = _cross_priors(priors, model_priors)
    else:
        components = _label_pairs(pairs)
    if omega is not None:
        omega_values = list(omega)
        _validate_omega_grid(omega_values, (prior for prior, _ in components.values()))
        components = {
            (*key, value): (replace(prior, omega=value), model_prior)
            for (key, (prior, model_prior)), value in product(components.items(), omega_values)
        }
        search = MC3() if search is None else search
    fits = {
        key: fit(X, y, prior=prior, model_prior=model_prior, search=search, **options)
        for key, (prior, model_prior) in components.items()
    }
    if pairs is None and priors is None:
        # The default prior depends on the family, which `fit` chooses from the data.
        fits = {(format_component(post.prior), *key[1:]): post for key, post in fits.items()}
    return Sensitivity(fits)


def _cross_priors(priors: object, model_priors: object) -> dict[tuple[Any, ...], Any]:
    model_priors_by_label: dict[str, ModelPrior | None] = {"default": None}
    if model_priors is not None:
        model_priors_by_label = label_components(model_priors, "model_priors", ModelPrior)
    priors_by_label = {"": None} if priors is None else label_components(priors, "priors", Prior)
    return {
        (label, model_prior_label): (prior, model_prior)
        for label, prior in priors_by_label.items()
        for model_prior_label, model_prior in model_priors_by_label.items()
    }


def _label_pairs(pairs: Any) -> dict[tuple[Any, ...], Any]:
    is_labelled = isinstance(pairs, Mapping)
    items: list[Any] = as_list(pairs.values() if is_labelled else pairs)
    for pair in items:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"Each of pairs must be a (prior, model prior) tuple; got {pair!r}.")
        require_instance("The first item of a pair", pair[0], Prior)
        require_instance("The second item of a pair", pair[1], ModelPrior)
    if is_labelled:
        keys = [(str(label), "") for label in pairs]
    else:
        keys = [(format_component(prior), format_component(other)) for prior, other in items]
    if not keys or len(set(keys)) < len(keys):
        raise InputError(
            f"pairs must have at least one entry, and distinct labels; got {keys}. Pass a mapping "
            "to choose the labels."
        )
    return dict(zip(keys, items, strict=True))


def _validate_omega_grid(omega_values: list[float], priors: Iterable[Prior]) -> None:
    if not omega_values:
        raise InputError("omega must have at least one value.")
    for prior in priors:
        if not hasattr(prior, "omega"):
            raise InputError(
                "omega requires priors that have an omega, such as NonConjugateNormal(); got "
                f"{format_component(prior)}."
            )
