"""Proposes sums and products of smaller laws, if y or a power of it separates into functions of separate columns."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from ..._core.expression import Expr, call, parameter
from ..._core.operators import ADD, MUL, NEG
from ..._terms import transforms
from ..._terms.dictionary import Step
from ..._terms.separation import Separator
from ..archive import Archive
from ..problem import Problem
from ..views import View
from .smaller import BySmallerSearches, Piece, Search

_POWERS = transforms.IDENTITY, transforms.RECIPROCAL, transforms.INVERSE_SQUARE, transforms.SQUARE, transforms.ROOT


class Splitting(BySmallerSearches):
    def __init__(self, view: View, search: Callable[[Problem], Search], merging: BySmallerSearches) -> None:
        super().__init__(view, search)
        self._merging = merging

    def _is_due(self, archive: Archive) -> bool:
        if self._merging.is_busy:  # whose smaller problem splits for itself, and more accurately
            return False
        if self._weights is None:
            self._begin(archive.problem.sample_weights)
        return True

    def _all_steps(self, weights: np.ndarray) -> Iterator[Step]:
        rows = np.flatnonzero(weights)[: self._settings.most_rows]
        data, weights, least = self.problem.sample.rows(rows), weights[rows], math.inf
        usable = [i for i, column in enumerate(data.columns) if np.ptp(column)]
        if not (2 <= len(usable) <= self._settings.most_variables and np.ptp(data.y)):
            return
        weights, sign = weights / np.abs(weights * data.y).max(), np.sign(np.median(data.y)) or 1.0
        may_be_raised = len(usable) <= self._settings.most_for_powers and 1e-30 < np.abs(data.y).max() < 1e30
        for transform in _POWERS[: None if may_be_raised else 1]:
            if (target := transform.target(sign * data.y, weights)) is None or not target[1].all():
                continue
            separator = Separator(data.columns[usable], *target)
            found, least = separator.best(least), min(least, separator.least)
            yield Step([], separator.work)
            if found:
                leaves = ([self.problem.variables[usable[i]] for i in part.columns] for part in found.parts)
                pieces = [
                    Piece(own, rows, part.target, part.weights) for own, part in zip(leaves, found.parts, strict=True)
                ]
                yield from self._solved(pieces, partial(_joined, transform, sign, found.offset))
                return


def _joined(transform: transforms.Transform, sign: float, offset: float | None, parts: list[Expr]) -> Expr:
    whole = reduce(lambda a, b: call(ADD if offset is None else MUL, a, b), parts)
    whole = transform.undone(call(ADD, whole, parameter(offset)) if offset else whole)
    return whole if sign > 0 else call(NEG, whole)
