"""Normal equations in which each group has parameters of its own, and all share the rest.

Eliminating each group's own leaves a small system for the shared ones, so the work grows as the groups do.
Every array has the groups first. A group's Gram matrix is that of its [J r], over all the formula's parameters.
"""

import math
from typing import NamedTuple

import numpy as np

_RIDGE = 1e-14  # keeps a parameter that has no effect where it is
_CUTOFF = 1e-13  # of an eigenvalue, when the diagonal is one


def _scaled(grams: np.ndarray, varying: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the parameters in units that make the whole system's diagonal one; and those units."""
    squares = grams.diagonal(axis1=1, axis2=2)[:, :-1]
    sizes = np.sqrt(np.where(varying, squares, squares.sum(axis=0)))
    sizes = np.column_stack([np.where(sizes > 0, sizes, 1), np.ones(len(grams))])
    return grams / sizes[:, :, None] / sizes[:, None, :], sizes[:, :-1]


def block_step(grams: np.ndarray, varying: np.ndarray, damping: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The step to subtract, and each group's share of the fall in loss that it predicts."""
    (scaled, sizes), count = _scaled(grams, varying), len(varying)
    own, shared, every = np.flatnonzero(varying), np.append(np.flatnonzero(~varying), count), np.arange(count)
    penalty = damping * scaled[:, every, every] + _RIDGE / np.where(varying, 1, len(grams))
    scaled[:, every, every] += penalty
    eliminated = np.linalg.solve(scaled[:, own[:, None], own], scaled[:, own[:, None], shared])
    reduced = (scaled[:, shared[:-1, None], shared] - scaled[:, shared[:-1, None], own] @ eliminated).sum(axis=0)
    step = np.zeros(sizes.shape)
    step[:, ~varying] = common = np.linalg.lstsq(np.nan_to_num(reduced[:, :-1]), reduced[:, -1], rcond=1e-15)[0]
    step[:, varying] = eliminated[..., -1] - eliminated[..., :-1] @ common
    return step / sizes, np.sum(step * (scaled[:, count, :count] + penalty * step), axis=1)


class BlockErrors(NamedTuple):
    """A group's parameters have the covariance own·ownᵀ + common·commonᵀ, and share the second with other groups."""

    own: np.ndarray  # (groups, parameters, varying)
    common: np.ndarray  # (groups, parameters, shared)
    undetermined: np.ndarray  # (groups, parameters)
    rank: int
    condition: float

    @property
    def roots(self) -> np.ndarray:
        return np.concatenate([self.own, self.common], axis=2)

    def times(self, scale: float) -> BlockErrors:
        return self._replace(own=self.own * scale, common=self.common * scale)


def block_errors(grams: np.ndarray, varying: np.ndarray, free: np.ndarray) -> BlockErrors:
    """For unit noise. Parameters that are not `free` have none."""
    scaled, sizes = _scaled(grams, varying)
    own, shared = np.flatnonzero(varying & free), np.flatnonzero(~varying & free)
    own_root, own_vague, own_values = _inverse_root(scaled[:, own[:, None], own])
    response = own_root @ own_root.mT @ scaled[:, own[:, None], shared]
    reduced = (scaled[:, shared[:, None], shared] - scaled[:, shared[:, None], own] @ response).sum(axis=0)
    root, vague, values = _inverse_root(reduced)
    blocks = np.zeros((*sizes.shape, len(own))), np.zeros((*sizes.shape, len(shared)))
    blocks[0][:, own], blocks[1][:, own], blocks[1][:, shared] = own_root, -response @ root, root
    undetermined = np.zeros(sizes.shape, bool)
    undetermined[:, shared], undetermined[:, own] = vague, own_vague | (np.abs(response[..., vague]) > 1e-9).any(axis=2)
    values = np.concatenate([own_values.ravel(), values, [1.0]])
    condition = math.sqrt(values.max() / values.min()) if values.min() > _CUTOFF else math.inf
    rank = int(np.sum(values > _CUTOFF)) - 1
    return BlockErrors(blocks[0] / sizes[..., None], blocks[1] / sizes[..., None], undetermined, rank, condition)


def _inverse_root(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the pseudo-inverse; the unknowns that it leaves open; and the eigenvalues."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values[..., None, :] > _CUTOFF
    vague = np.abs(vectors * ~kept).max(axis=-1, initial=0) > 1e-3
    return kept * vectors / np.sqrt(np.maximum(values, _CUTOFF))[..., None, :], vague, values
