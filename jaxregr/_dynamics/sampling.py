"""The rows of a long series on which systems are compared."""

from dataclasses import replace

import numpy as np

from .series import FEWEST_IN_A_RUN, Series

_MOST_ROWS, _PIECE = 1024, 512
_FEWEST_IN_A_PIECE = 24
_MOTION = 0.01  # of a variable's variance: the mean square by which it may move between the rows that are kept


def _pieces(series: Series, stride: int) -> list[np.ndarray]:
    runs = [np.arange(part.start, part.stop) for part in series.slices]
    runs = [rows[:: min(stride, max(1, len(rows) // _FEWEST_IN_A_PIECE))] for rows in runs]
    pieces = (piece for rows in runs for piece in np.array_split(rows, -(-len(rows) // _PIECE)))
    return [rows for rows in pieces if np.isfinite(series.values[:, rows]).sum(axis=1).min() >= FEWEST_IN_A_RUN]


def sampled(series: Series) -> Series:
    """Every so many rows, as far apart as still follow the motion, in pieces that count as runs of their own.
    If they are still too many, pieces are left out, but each group keeps one."""
    scaled, stride = series.filled() / series.spreads[:, None], 1

    def motion(lag: int) -> np.ndarray:
        return np.mean((scaled[:, lag:] - scaled[:, :-lag])[:, series.runs[lag:] == series.runs[:-lag]] ** 2, axis=1)

    longest = max(part.stop - part.start for part in series.slices)
    while len(series) / stride > _MOST_ROWS and longest / stride > 2 * _FEWEST_IN_A_PIECE:
        if np.max(motion(2 * stride) - motion(1)) > _MOTION:
            break
        stride *= 2
    if not (pieces := _pieces(series, stride) or _pieces(series, 1)):
        raise ValueError(f"no stretch of {_PIECE} rows has {FEWEST_IN_A_RUN} values of every variable")
    count = max(round(len(pieces) * min(1, _MOST_ROWS / sum(map(len, pieces)))), 1)
    firsts = np.unique([series.codes[piece[0]] for piece in pieces], return_index=True)[1]
    pieces = [pieces[i] for i in np.union1d(np.linspace(0, len(pieces) - 1, count).round().astype(int), firsts)]
    rows = np.concatenate(pieces)
    return replace(series.rows(rows), runs=np.repeat(np.arange(len(pieces)), list(map(len, pieces))))
