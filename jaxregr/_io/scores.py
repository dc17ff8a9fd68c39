"""Every candidate's score, streamed to a Parquet file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from .._core.optional import optional
from .documents import replacing

# (size, trees, their numbers of parameters, their losses)
AddScores = Callable[[int, list[str], np.ndarray, np.ndarray], None]


@contextmanager
def score_file(path: str | os.PathLike) -> Iterator[AddScores]:
    arrow, parquet = optional("pyarrow", "export"), optional("pyarrow.parquet", "export")
    schema = arrow.schema({"size": "int16", "tree": "string", "n_params": "int16", "loss": "float64"})
    with replacing(path) as file, parquet.ParquetWriter(file, schema) as writer:
        yield lambda size, trees, *rest: writer.write_table(
            arrow.table([[size] * len(trees), trees, *rest], schema=schema)
        )
