"""Which columns y seems to depend on, judged with no search."""

import itertools

import numpy as np


def relevant_columns(columns: np.ndarray, y: np.ndarray) -> list[int]:
    """The columns that a quadratic surface for y or log|y| misses when they are left out, the most missed first."""
    count, rows = columns.shape
    ranks = np.argsort(np.argsort(columns)) / rows - 0.5
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(columns))
        logs = (logs - logs.mean(axis=1, keepdims=True)) / logs.std(axis=1, keepdims=True)
    inputs: np.ndarray = np.where((columns.min(axis=1, keepdims=True) > 0) & np.isfinite(logs), logs, ranks)
    singles = [(i,) * power for i in range(count) for power in ((1, 2, 3) if 6 * count < rows else (1,))]
    pairs = list(itertools.combinations(range(count), 2))
    groups = singles + pairs * (len(singles) + len(pairs) < rows / 3)
    if len(groups) > rows / 2:
        return list(range(count))
    design = np.array([np.ones(rows), *(inputs[list(group)].prod(axis=0) for group in groups)]).T
    size = np.abs(y) / (np.abs(y).max() or 1)
    evidence = np.zeros(count)
    for target, weights in (
        (y / (np.abs(y).max() or 1), np.ones(rows)),
        (np.log(size + 1e-300), np.minimum(size, np.median(size))),
    ):

        def misfit(kept: np.ndarray, target: np.ndarray = target, weights: np.ndarray = weights) -> float:
            weighted = design[:, kept] * weights[:, None]
            return (
                float(np.sum((weighted @ np.linalg.lstsq(weighted, target * weights)[0] - target * weights) ** 2))
                + 1e-20
            )

        full = misfit(np.ones(len(groups) + 1, bool))
        for i in range(count):
            kept = np.array([True, *(i not in group for group in groups)])
            evidence[i] = max(evidence[i], (misfit(kept) / full - 1) * (rows - len(groups)) / np.sum(~kept))
    return [i for i in np.argsort(-evidence).tolist() if evidence[i] > 4]
