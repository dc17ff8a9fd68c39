"""The identifiers that stand for users' columns in formulas."""

import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from .operators import FUNCTIONS

Variables = dict[str, Hashable]


def usable_name(name: Any) -> bool:
    """Python normalises identifiers, so one that this would change could not be looked up."""
    plain = isinstance(name, str) and name.isidentifier() and unicodedata.normalize("NFKC", name) == name
    return plain and not keyword.iskeyword(name) and name not in FUNCTIONS and name not in ("pi", "__debug__")


def identifiers(keys: list[Hashable]) -> Variables:
    taken, variables = {key for key in keys if usable_name(key)}, {}
    for position, key in enumerate(keys, 1):
        name = str(key)
        if not usable_name(key):
            text = unicodedata.normalize("NFKC", key) if isinstance(key, str) else ""
            name = re.sub("_+", "_", "".join(c if f"a{c}".isidentifier() else "_" for c in text)).strip("_")
            name = name or ("x" if len(keys) == 1 else f"x{position}")
            name = name if name.isidentifier() else f"x_{name}"
            while name in taken or not usable_name(name):
                name += "_"
            taken.add(name)
        variables[name] = key
    return variables


def by_column(given: Any, variables: Variables, label: str) -> dict[int, Any]:
    """An option's value for each column that it names, by position. It maps names to values, or lists one for each
    column; for a single column it may be the value itself."""
    if not isinstance(given, Mapping):
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        if len(listed) != len(variables):
            raise ValueError(f"{label} must be a dict by column, or have an entry for each of {', '.join(variables)}")
        return dict(enumerate(listed))
    places = {key: i for i, pair in enumerate(variables.items()) for key in pair}
    if unknown := [key for key in given if key not in places]:
        raise ValueError(f"{label} names {unknown[0]!r}, but the variables are {', '.join(variables)}")
    return {places[key]: value for key, value in given.items()}
