"""The pseudo-inverse of a QR triangle at any rank and conditioning, in NumPy or JAX."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, product


class PseudoInverse(NamedTuple):
    """All in the units of the scaled columns."""

    inverse: Array
    null: Array  # takes any change of the unknowns to its part that the data do not see, along `inverse`'s range
    metric: Array  # solutions are shortest once divided by this
    undetermined: Array  # the unknowns that others can stand in for
    rank: Array
    singular: Array


def rank_cutoff(rows: int, n: int, dtype: np.dtype | type) -> float:
    """What rounding leaves of a dependent column, when all columns have the same size. It is no more than NumPy's."""
    return float(np.finfo(dtype).eps) * max(n, 2 * rows**0.5, 4)


def pseudo_inverse(upper: Array, sizes: Array, cutoff: float) -> PseudoInverse:
    """`upper` is a triangle whose columns were divided by `sizes`.

    Solutions are the shortest before that scaling, unless getting there would spoil the fit: nearly dependent
    columns of very different sizes, such as high powers, are null only for short moves.
    """
    xp, n = upper.__array_namespace__(), len(upper)
    left, singular, right = xp.linalg.svd(upper)
    kept = singular > cutoff * singular[0]
    reciprocals = kept.astype(upper.dtype) / xp.where(kept, singular, 1)
    inverse, rank, ones = product(right.T * reciprocals[None], left.T), kept.sum(), xp.ones_like(sizes)
    if xp is np and rank == n:
        return PseudoInverse(inverse, np.zeros((n, n)), ones, ~kept, rank, singular)
    eps, basis = float(xp.finfo(upper.dtype).eps), xp.where(kept[None], 0, right.T)
    null = product(basis, basis.T)
    # Rounding in the null vectors would be magnified by the sizes, so it is cleared first.
    undetermined = xp.sqrt(null.diagonal()) > xp.minimum(cutoff * singular[0] * reciprocals.max(), 1e-3) * 4
    cleared = xp.where(undetermined[:, None], basis, 0)
    metric = xp.where(undetermined, sizes / xp.where(undetermined, sizes, sizes.max()).min(), 1)
    unscaled = cleared / metric[:, None]
    lengths = xp.maximum(xp.abs(unscaled).max(axis=0), xp.finfo(upper.dtype).tiny)[None]
    weights = xp.linalg.lstsq(unscaled / lengths, xp.diag(1 / metric), rcond=4 * eps)[0]
    oblique = product(null, product(cleared / lengths, weights))
    oblique = xp.where(xp.isfinite(oblique), oblique, 1 / eps)
    # The move to the shortest solution is up to `reach` times as long as the solution itself.
    reach, dropped = xp.linalg.svd(oblique, compute_uv=False)[0], xp.where(kept, 0, singular).max()
    stays_null = reach * dropped <= max(cutoff, eps**0.75) * singular[0]
    safe = stays_null & (reach**2 * (dropped + eps * singular[0]) * reciprocals.max() < 0.1)
    null = xp.where(safe, oblique, null)
    return PseudoInverse(
        inverse - product(null, inverse), null, xp.where(safe, metric, ones), undetermined, rank, singular
    )
