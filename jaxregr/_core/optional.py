"""Libraries that only some features need, imported when they are used."""

import importlib
from typing import Any


def optional(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"this needs {module.split('.')[0]}: install jaxregr with its [{extra}] extra") from error
