"""Every candidate's score, streamed to a Parquet file."""

import os
import warnings
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager

import numpy as np

from .._core.optional import optional
from .documents import replacing

# (size, trees, their numbers of parameters, their losses)
AddScores = Callable[[int, list[str], np.ndarray, np.ndarray], None]


@contextmanager
def score_file(path: str | os.PathLike) -> Generator[AddScores]:
    arrow, parquet = optional("pyarrow", "export"), optional("pyarrow.parquet", "export")
    schema = arrow.schema({"size": "int16", "tree": "string", "n_params": "int16", "loss": "float64"})
    files, failures = ExitStack(), list[OSError]()
    writer = files.enter_context(parquet.ParquetWriter(files.enter_context(replacing(path)), schema))

    def add(size: int, trees: list[str], *rest: np.ndarray) -> None:
        try:
            if not failures:
                writer.write_table(arrow.table([[size] * len(trees), trees, *rest], schema=schema))
        except OSError as error:
            failures.append(error)

    # A full disk costs the file, and not the search.
    searched = False
    try:
        with files:
            yield add
            searched = True
            if failures:
                raise failures[0]
    except OSError as error:
        if not searched:
            raise
        warnings.warn(f"the scores could not be written to {path}: {error}", RuntimeWarning, 2)
