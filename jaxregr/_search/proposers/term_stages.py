"""The order in which kinds of law are tried, from small dictionaries to large ones."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._core.expression import Expr
from ..._terms.dictionary import Step
from ..._terms.forms import Forms
from ..._terms.polynomials import Polynomials
from ..._terms.relevance import relevant_columns
from ..._terms.subsets import MAX_ROWS
from ..._terms.transforms import COSINE, EXPONENTIAL, IDENTITY, INVERSE_SQUARE, RECIPROCAL, SINE, SQUARE
from ..settings import TermSettings
from ..views import View

type Steps = Callable[[], Iterator[Step]]


class Stage(NamedTuple):
    """One kind of law on one dictionary."""

    size: int  # of the dictionary
    steps: Steps


class Stages:
    """Those of a view's latest target, which share their dictionaries."""

    def __init__(self, view: View) -> None:
        self._view, self._target, self._stages = view, np.zeros(0), list[Stage]()

    def of(self, target: np.ndarray) -> list[Stage]:
        """`target` has its weights as a second row."""
        if not np.array_equal(target, self._target, equal_nan=True):
            self._target, self._stages = target, list(_stages(self._view, *target))
        return self._stages


def _stages(view: View, y: np.ndarray, weights: np.ndarray) -> Iterator[Stage]:
    columns, settings = view.data.columns[:, : len(y)], view.problem.settings.terms
    rows = columns[:, :MAX_ROWS], y[:MAX_ROWS], weights[:MAX_ROWS]
    for level, (chosen, size) in enumerate(_levels(columns, y, settings) if rows[2].any() else []):
        leaves, centred = ([some[i] for i in chosen] for some in (view.variables, view.centred))
        size = min(size, settings.terms_per_pair_of_variables * len(leaves) ** 2)
        forms = Forms(leaves, *rows, size, view.problem.constraints.vocabulary)
        kinds = _kinds(forms, Polynomials(centred, *rows) if level == 0 else None, centred)
        yield from (Stage(size, steps) for steps in kinds)


def _kinds(forms: Forms, polynomials: Polynomials | None, centred: list[Expr]) -> Iterator[Steps]:
    """Only the first dictionary comes with `polynomials`, and gets the rarer kinds."""
    if polynomials:
        yield from (partial(forms.products, relative, max_terms=0) for relative in (False, True))
    yield partial(forms.products, relative=False, max_terms=3)
    yield partial(forms.sums, IDENTITY, rich=False, max_terms=8)
    if polynomials:
        yield from (polynomials.sums, polynomials.ratios, partial(forms.sums_of_shapes, centred))
    yield from (partial(forms.sums, of_y, rich=True, max_terms=6) for of_y in (IDENTITY, SQUARE, RECIPROCAL))
    yield partial(forms.ratios, max_terms=6)
    if polynomials:
        yield partial(forms.products, relative=True, max_terms=3)
        for of_y in (INVERSE_SQUARE, EXPONENTIAL, SINE, COSINE):
            yield partial(forms.sums, of_y, rich=True, max_terms=4)
        for of_y in (IDENTITY, SQUARE, RECIPROCAL, INVERSE_SQUARE, EXPONENTIAL):
            yield partial(forms.products_beside_a_number, of_y)
        yield from (partial(polynomials.ratios, SQUARE), partial(forms.ratios, 4, SQUARE))


def _levels(columns: np.ndarray, y: np.ndarray, settings: TermSettings) -> list[tuple[list[int], int]]:
    """The columns, and the size of their dictionary."""
    (small, large), most = settings.dictionary_sizes, settings.most_variables
    everything = [i for i, column in enumerate(columns) if np.ptp(column) > 0]
    if len(y) < 5 or not np.ptp(y) or not everything:
        return []
    likely = [i for i in relevant_columns(columns, y) if i in everything] if len(everything) > 2 else []
    likely = sorted(likely[:most]) or everything[:most]
    levels = [(likely, small), (likely, large)][: len(likely)]  # one variable has too few terms for a second round
    return levels + [(everything, large)] * (likely != everything and len(everything) <= most)
