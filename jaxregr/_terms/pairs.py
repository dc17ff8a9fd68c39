"""Laws a·F·G + b and a·F + b·G, where F and G have no parameter and a and b are often simple numbers.

Three matrix products score a whole block of pairs, so some thousands of terms reach tens of millions of formulas.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, call, constant, parameter
from .._core.operators import ADD, MUL
from .._core.rounding import unit_rows
from .._generation.equivalence import hash_rows
from .._scoring.precision import PARAMETER_NATS
from .dictionary import Terms

_SHORTLIST = 1000  # of each kind, whose numbers are then rounded
_RESOLUTION = 1e-5  # the share of a sum of squares below which float32 cannot see
_SIMPLE = {0: 0, 1: 0, 2: 3, 0.5: 3, 3: 3.6, 1 / 3: 3.6, 4: 4, 0.25: 4}  # with their prices in nats
_NUMBERS, _NUMBER_NATS = np.array([(sign * n, nats) for n, nats in _SIMPLE.items() for sign in (1, -1)])[1:].T
_PROBES = 8  # rows that tell functions apart


class _Shortlist(NamedTuple):
    scores: np.ndarray = np.zeros(0)
    pairs: np.ndarray = np.zeros((0, 2), int)

    def with_block(self, scores: np.ndarray, first: int) -> _Shortlist:
        """`first` is the position of the block's first term, along both its sides."""
        places = np.flatnonzero(scores < (self.scores[-1] if len(self.scores) == _SHORTLIST else np.inf))
        pairs = first + np.column_stack(np.divmod(places, scores.shape[1]))
        new = pairs[:, 0] <= pairs[:, 1]
        scores, pairs = np.concatenate([self.scores, scores.ravel()[places[new]]]), np.vstack([self.pairs, pairs[new]])
        best = np.argsort(scores, kind="stable")[:_SHORTLIST]
        return _Shortlist(scores[best], pairs[best])


def _first_of_each(probes: np.ndarray) -> np.ndarray:
    """Among rows that agree to about five digits."""
    return np.sort(np.unique(hash_rows(probes, bits=16), return_index=True)[1])


class Shapes(NamedTuple):
    terms: Terms
    plain: np.ndarray  # their values, at unit length


@np.errstate(all="ignore")
def distinct_shapes(terms: Terms) -> Shapes:
    """Cheapest first, and only one of any that are multiples of each other."""
    order = np.argsort(terms.nats, kind="stable")
    probes = terms.values[order, :_PROBES].astype(float)
    terms = terms.take(
        order[_first_of_each(probes / np.take_along_axis(probes, np.abs(probes).argmax(axis=1)[:, None], 1))]
    )
    return Shapes(terms, _unit(terms.values))


def blocks(count: int, reach: float) -> Iterator[tuple[slice, slice]]:
    """They hold each pair whose positions multiply to under half of `reach`. Terms multiply with their size, so that
    limits the size of the two together."""
    start = 0
    while (end := min(count, int(reach / (stop := min(max(8, start * 3 // 2), count))))) > start:
        yield slice(start, stop), slice(start, end)
        start = stop


@np.errstate(all="ignore")
def best_pairs(shapes: Shapes, y: np.ndarray, weights: np.ndarray, reach: float, count: int) -> list[Expr]:
    """The `count` likeliest formulas for y, at the price of their terms and numbers."""
    weights = weights / np.abs(weights * y).max()
    terms, found = shapes.terms, []
    for is_product, (_, pairs) in zip((True, False), _screened(shapes, y, weights, reach), strict=True):
        left, right = terms.values[pairs.T].astype(float)
        features = np.array([left * right, np.ones_like(left)] if is_product else [left, right])
        nats, numbers, is_free = _priced(features * weights, y * weights)
        nats += terms.nats[pairs].sum(axis=1)
        # Many pairs are one function, divided in two in different ways.
        order = np.argsort(nats, kind="stable")
        fits = np.einsum("pi,ipr->pr", numbers, features[..., :_PROBES])[order]
        for i in order[_first_of_each(fits)][:count]:
            first, second = map(terms.write, pairs[i].tolist())
            parts = (call(MUL, first, second), constant(1)) if is_product else (first, second)
            chosen = zip(numbers[i].tolist(), is_free[i], parts, strict=True)
            summands = [call(MUL, (parameter if free else constant)(n), part) for n, free, part in chosen if n]
            found += [(nats[i], call(ADD, *summands) if summands[1:] else summands[0])] if summands else []
    return [expr for nats, expr in sorted(found, key=lambda pair: pair[0])[:count] if math.isfinite(nats)]


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = unit_rows(rows).astype(np.float32)
    return np.where(np.abs(rows) > 1e-9, rows, 0)  # subnormal numbers are slow


def _screened(shapes: Shapes, y: np.ndarray, weights: np.ndarray, reach: float) -> tuple[_Shortlist, _Shortlist]:
    """Products and sums, by their squared errors with both numbers free."""
    level, target = _unit(weights), _unit(y * weights)
    centred = _unit(y * weights - (y * weights @ level) * level)
    (terms, plain), squares = shapes, shapes.plain**2
    lengths = np.sqrt(squares @ level**2)
    overlaps = plain @ (level * target) / lengths
    handicaps, products, sums = np.exp(2 * terms.nats / len(y)).astype(np.float32), _Shortlist(), _Shortlist()
    for rows, columns in blocks(terms.size, reach):
        own, handicap = _unit(plain[rows] * level), np.outer(handicaps[rows], handicaps[columns])
        means, fits = np.split(np.vstack([own * level, own * centred]) @ plain[columns].T, 2)
        explained = fits**2 / (own**2 @ squares[columns].T * (1 + _RESOLUTION) - means**2)
        products = products.with_block((np.abs(1 - explained) + _RESOLUTION) * handicap, rows.start)
        alike = means / lengths[columns]
        explained = (overlaps[columns] - alike * overlaps[rows, None]) ** 2 / (1 + _RESOLUTION - alike**2)
        left = np.abs(1 - overlaps[rows, None] ** 2 - explained)
        sums = sums.with_block((left + _RESOLUTION) * handicap, rows.start)
    return products, sums


def _priced(features: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of features: its least nats, the two factors that give those, and whether each is fitted."""
    gram, overlaps = np.einsum("ipr,jpr->ijp", features, features)[..., None, None], (features @ y)[..., None, None]
    (aa, ab), (_, bb), (ay, by) = *gram, overlaps
    # Along each axis, the simple numbers and last a fitted one.
    simple, free = np.append(_NUMBERS, 0), np.arange(len(_NUMBERS) + 1) == len(_NUMBERS)
    a_is_free, b_is_free = np.broadcast_arrays(free[:, None], free)
    both_free = (ay * bb - by * ab) / (aa * bb - ab**2)
    a = np.where(a_is_free, np.where(b_is_free, both_free, (ay - simple * ab) / aa), simple[:, None])
    b = np.where(b_is_free, (by - a * ab) / bb, simple)
    loss = np.abs(y @ y - 2 * (a * ay + b * by - a * b * ab) + a**2 * aa + b**2 * bb) + 1e-12 * y @ y
    nats = len(y) / 2 * np.log(loss) + np.add.outer(*[np.append(_NUMBER_NATS, PARAMETER_NATS)] * 2)
    for number, is_free, size in ((a, a_is_free, aa), (b, b_is_free, bb)):
        nats += np.where(is_free, np.log1p(number**2 * size * len(y) / loss) / 2, 0)
    flat = np.nan_to_num(nats, nan=np.inf).reshape(len(nats), free.size**2)
    i, j = np.divmod(flat.argmin(axis=1), len(free))
    best = np.arange(len(nats)), i, j
    return flat.min(axis=1), np.column_stack([a[best], b[best]]), np.column_stack([free[i], free[j]])
