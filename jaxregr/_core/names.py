"""The identifiers that stand for users' columns in formulas."""

import keyword
import re
import unicodedata
from collections.abc import Hashable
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
