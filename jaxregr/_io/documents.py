"""Versioned JSON files, written so that a failure leaves the old file whole."""

import base64
import json
import math
import os
import shutil
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

Record = dict[str, Any]  # of JSON values

FORMAT_VERSION = 4
_LISTED = 10_000  # numbers, beyond which an array is written as bytes: as text it takes ten times as long


def packed(array: np.ndarray | None) -> Any:
    if array is None or array.size <= _LISTED:
        return array
    return {"shape": array.shape, "float64": base64.b64encode(np.ascontiguousarray(array, "<f8").data).decode()}


def unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return np.frombuffer(base64.b64decode(value["float64"]), "<f8").reshape(value["shape"])
    return None if value is None else np.array(value, float)


def strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as the text that `float` reads."""
    if isinstance(value, dict):
        return {key: strict(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else strict(value.tolist())
    if isinstance(value, list | tuple):
        return [strict(entry) for entry in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def unstrict(value: Any) -> Any:
    """For a record in which no text looks like a number that is not finite."""
    if isinstance(value, dict):
        return {key: unstrict(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(unstrict, value))
    return float(value) if value in ("inf", "-inf", "nan") else value


@contextmanager
def replacing(path: str | os.PathLike) -> Generator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise FileNotFoundError(f"cannot write {path}: it is a folder, or its folder does not exist")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_document(path: str | os.PathLike, kind: str, body: Record) -> None:
    text = json.dumps({"format": "jaxregr", "version": FORMAT_VERSION, "kind": kind, **strict(body)}, allow_nan=False)
    with replacing(path) as file:
        file.write(f"{text}\n".encode())


def read_document(path: str | os.PathLike) -> Record:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a jaxregr file: {error}") from None
    if not isinstance(document, dict) or document.get("format") != "jaxregr":
        raise ValueError(f"{path} is not a jaxregr file")
    if document.get("version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {document.get('version')!r}; this jaxregr reads up to {FORMAT_VERSION}"
        )
    return document
