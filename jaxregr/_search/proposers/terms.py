"""Proposes the laws that linear regressions on many terms suggest, from small dictionaries to large ones."""

import itertools
import zlib
from collections.abc import Iterator

import numpy as np

from ..._io.documents import Record, unpacked
from ..._terms import transforms
from ..._terms.dictionary import Step
from ..._terms.forms import Forms
from ..._terms.polynomials import Polynomials
from ..._terms.relevance import relevant_columns
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..settings import WORKING_ROWS
from ..tasks import Formulas
from ..views import View
from .base import Proposer

Stage = Iterator[Step]  # one kind of law on one dictionary, which does nothing until it is iterated
_AROUND_PRODUCTS = (
    transforms.IDENTITY,
    transforms.SQUARE,
    transforms.RECIPROCAL,
    transforms.INVERSE_SQUARE,
    transforms.EXPONENTIAL,
)


class TermSearch(Proposer):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._settings, self._steps = self.problem.settings.terms, self._remaining_steps()
        self._stage = self._step = 0  # how many are finished
        self._target: np.ndarray | None = None  # of the filling, and its weights

    def plan(self, archive: Archive) -> Formulas | None:
        problem, view = self.problem, self.view
        if not view.slot.has_one_value:
            return None
        if self._target is None or problem.template.has_unknowns:
            self._follow(archive)
        for formulas, work in self._steps:
            problem.meter.work += work
            around = view.surroundings(archive)
            if models := list(filter(problem.may_allow, (view.filled(around, formula) for formula in formulas))):
                return Formulas(models)
        return None

    def _follow(self, archive: Archive) -> None:
        """Begin again once the rest of the leader shows the target to have been off by more than its own error."""
        target, weights = self.view.target(archive, WORKING_ROWS)
        if self._target is not None:
            lines = np.column_stack([self._target[0], np.ones(len(target))]) * weights[:, None]
            change = lines @ np.linalg.lstsq(lines, target * weights)[0] - target * weights
            if np.mean(change**2) < self._settings.stale * archive.leader.loss / len(self.problem.working.data):
                return
            self._steps, self._stage, self._step = self._remaining_steps(), 0, 0
        self._target = np.array([target, weights])

    def state(self) -> Record:
        target = None if self.view.is_whole else self._target
        return {"stage": self._stage, "step": self._step, "target": target, "rows": self._rows}

    def restore(self, state: Record) -> None:
        self._stage, self._step = state["stage"], state["step"]
        self._target = unpacked(state["target"]) if state.get("rows") == self._rows else None

    @property
    def _rows(self) -> int:
        """Tells one choice and weighting of the rows from another, which a target does not outlast."""
        working = self.problem.working
        return zlib.crc32((working.data.y * working.weights).tobytes())

    def _remaining_steps(self) -> Iterator[Step]:
        for stage in itertools.islice(self._stages(), self._stage, None):
            for step in itertools.islice(stage, self._step, None):
                self._step += 1
                yield step
            self._stage, self._step = self._stage + 1, 0

    def _levels(self, columns: np.ndarray, y: np.ndarray) -> list[tuple[list[int], int]]:
        """The columns, and the size of their dictionary."""
        (small, large), most = self._settings.dictionary_sizes, self._settings.most_variables
        everything = [i for i, column in enumerate(columns) if np.ptp(column) > 0]
        if len(y) < 5 or not np.ptp(y) or not everything:
            return []
        likely = [i for i in relevant_columns(columns, y) if i in everything] if len(everything) > 2 else []
        likely = sorted(likely[:most]) or everything[:most]
        levels = [(likely, small), (likely, large)][: len(likely)]  # one variable has too few terms for a second round
        return levels + [(everything, large)] * (likely != everything and len(everything) <= most)

    def _stages(self) -> Iterator[Stage]:
        assert self._target is not None
        problem, view, (y, weights) = self.problem, self.view, self._target
        columns = view.data.columns[:, : len(y)]
        rows = columns[:, :MAX_ROWS], y[:MAX_ROWS], weights[:MAX_ROWS]
        for level, (chosen, size) in enumerate(self._levels(columns, y) if rows[2].any() else []):
            leaves, centred = ([some[i] for i in chosen] for some in (view.variables, view.centred))
            size = min(size, self._settings.terms_per_pair_of_variables * len(leaves) ** 2)
            forms = Forms(leaves, *rows, size, problem.constraints.vocabulary)
            if level == 0:
                yield forms.products(relative=False, max_terms=0)
                yield forms.products(relative=True, max_terms=0)
            yield forms.products(relative=False, max_terms=3)
            yield forms.sums(transforms.IDENTITY, rich=False, max_terms=8)
            if level == 0:
                polynomials = Polynomials(centred, *rows)
                yield from (polynomials.sums(), polynomials.ratios(), forms.sums_of_shapes(centred))
            for transform in (transforms.IDENTITY, transforms.SQUARE, transforms.RECIPROCAL):
                yield forms.sums(transform, rich=True, max_terms=6)
            yield forms.ratios(max_terms=6)
            if level == 0:
                yield forms.products(relative=True, max_terms=3)
                for transform in (
                    transforms.INVERSE_SQUARE,
                    transforms.EXPONENTIAL,
                    transforms.SINE,
                    transforms.COSINE,
                ):
                    yield forms.sums(transform, rich=True, max_terms=4)
                yield from map(forms.products_beside_a_number, _AROUND_PRODUCTS)
                yield from (polynomials.ratios(transforms.SQUARE), forms.ratios(4, transforms.SQUARE))
