"""Keeps what is slow to make and depends on no data, such as compiled kernels, on disk between runs."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from .documents import replacing

MOST_BYTES = 2**30
_DIGEST_BYTES = hashlib.sha256().digest_size


def _hash_of_source() -> bytes | None:
    with suppress(OSError):
        sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("[!.]*.py"))]
        return hashlib.sha256(b"".join([np.__version__.encode(), *sources])).digest() if sources else None
    return None


# Whatever other code made is foreign. It is read now, since an upgrade may replace the files while this code runs.
MAKER = _hash_of_source()


def _folder() -> Path | None:
    chosen = os.environ.get("JAXREGR_CACHE")
    with suppress(RuntimeError):  # there is no home folder
        return user_cache_path("jaxregr") if chosen is None else Path(chosen).expanduser() if chosen else None
    return None


class Entry:
    """A cache that cannot be read or written only costs time, so no method raises an error for it."""

    def __init__(self, *key: object) -> None:
        """The `repr` of the key must name all that the content depends on."""
        self._name, folder = hashlib.sha256(repr((MAKER, key)).encode()).hexdigest(), _folder()
        self._path = folder / f"{self._name}.entry" if folder and MAKER else None

    def exists(self) -> bool:
        return self._path is not None and os.path.exists(self._path)

    def read(self) -> bytes | None:
        """None if it is missing, damaged, or was written under another key."""
        with suppress(OSError):
            stored = self._path.read_bytes() if self._path else b""
            if self._path and stored[:_DIGEST_BYTES] == self._digest(content := stored[_DIGEST_BYTES:]):
                with suppress(OSError):
                    os.utime(self._path)
                return content
        return None

    def write(self, content: bytes) -> None:
        if self._path is None or len(content) > MOST_BYTES / 2:
            return
        with suppress(OSError):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(self._path) as file:
                file.writelines([self._digest(content), content])
            _drop_least_recently_used(self._path.parent)

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + content).digest()


def _drop_least_recently_used(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("?" * 64 + ".entry"), key=os.path.getmtime, reverse=True):
        if (total := total + path.stat().st_size) > MOST_BYTES:
            path.unlink()
