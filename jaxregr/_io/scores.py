"""Every candidate's score, streamed to a Parquet file."""

import os
from contextlib import ExitStack

import numpy as np

from .._core.optional import optional
from .documents import replacing


class ScoreFile:
    def __init__(self, path: str | os.PathLike) -> None:
        self._arrow, parquet = optional("pyarrow", "export"), optional("pyarrow.parquet", "export")
        self._schema = self._arrow.schema({"size": "int16", "tree": "string", "n_params": "int16", "loss": "float64"})
        self._open = ExitStack()
        self._writer = self._open.enter_context(
            parquet.ParquetWriter(self._open.enter_context(replacing(path)), self._schema)
        )

    def add(self, size: int, trees: list[str], n_params: np.ndarray, loss: np.ndarray) -> None:
        self._writer.write_table(self._arrow.table([[size] * len(trees), trees, n_params, loss], schema=self._schema))

    def close(self) -> None:
        self._open.close()
