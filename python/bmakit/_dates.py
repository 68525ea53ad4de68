"""Parses text as dates."""

import re

import pandas as pd

from bmakit._arrays import Labels

_FORMATS_BY_PATTERN = {
    r"\d{4}([-/])\d\d?[-/]\d\d?([ T]\d\d:.*)?": ["ISO8601"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d? [A-Za-z]{3} \d{4}": ["%d %b %Y"],
    r"\d\d?-[A-Za-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"\d\d[a-z]{3}\d{4}": ["%d%b%Y"],
}


def find_date_formats(text: str) -> list[str]:
    return next((f for key, f in _FORMATS_BY_PATTERN.items() if re.fullmatch(key, text)), [])


def parse_dates(texts: Labels, formats: list[str]) -> list[pd.DatetimeIndex]:
    """Return `texts` in UTC under each of `formats` that fits all of them."""
    parsed = [pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in formats]
    return [dates.as_unit("us") for dates in parsed if not dates.hasnans]
