"""Which rows are near each other."""

import numpy as np


def nearest_rows(columns: np.ndarray, count: int) -> np.ndarray:
    """(rows, count): each row's nearest others, by the ranks of its values, so that no column's units matter."""
    ranks = np.array([np.searchsorted(np.sort(column), column) for column in columns]).T
    # Rows with equal values should not all have the same neighbours.
    points, count = ranks + np.random.default_rng(0).uniform(0, 0.1, ranks.shape), min(count, len(ranks) - 1)
    if len(points) <= 1024:  # which takes less time than importing a k-d tree
        squares = np.sum(points**2, axis=1)
        distances = squares - 2 * points @ points.T
        np.fill_diagonal(distances, np.inf)
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        return np.take_along_axis(near, np.argsort(np.take_along_axis(distances, near, 1), axis=1), 1)
    from scipy.spatial import KDTree

    return KDTree(points).query(points, list(range(2, count + 2)), eps=float(len(columns) > 8))[1]


def chance_agreement(rows: int) -> float:
    """Which noise exceeds once in a thousand. Most pairs of neighbours are counted from both ends."""
    return 3.1 * (2 / rows) ** 0.5


def agreement(values: np.ndarray, neighbours: np.ndarray) -> float:
    """The correlation of each row's value with the mean of its neighbours'."""
    with np.errstate(all="ignore"):
        values = values / np.abs(values).max()
        around = values[neighbours].mean(axis=1) if neighbours.size else 0 * values
        return float(np.nan_to_num(values @ around / (np.linalg.norm(values) * np.linalg.norm(around))))
