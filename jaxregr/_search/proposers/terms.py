"""Proposes the laws that linear regressions on many terms suggest, from small dictionaries to large ones."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._io.documents import Record
from ..._terms import transforms
from ..._terms.dictionary import Step
from ..._terms.forms import Forms
from ..._terms.polynomials import Polynomials
from ..._terms.relevance import relevant_columns
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..problem import Problem
from ..race import Proposal, propose
from .base import Proposer

Stage = Iterator[Step]  # one kind of law on one dictionary, which does nothing until it is iterated


class TermSearch(Proposer):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._settings, self._steps = problem.settings.terms, self._remaining_steps()
        self._stage = self._step = 0  # how many are finished

    def propose(self, archive: Archive) -> Proposal | None:
        for formulas, work in self._steps:
            self.problem.meter.work += work
            if formulas := list(filter(self.problem.constraints.vocabulary.may_allow, formulas)):
                return propose(self.problem, formulas, n_starts=1)
        return None

    def state(self) -> Record:
        return {"stage": self._stage, "step": self._step}

    def restore(self, state: Record) -> None:
        self._stage, self._step = state["stage"], state["step"]

    def _remaining_steps(self) -> Iterator[Step]:
        for stage in itertools.islice(self._stages(), self._stage, None):
            for step in itertools.islice(stage, self._step, None):
                self._step += 1
                yield step
            self._stage, self._step = self._stage + 1, 0

    def _levels(self) -> list[tuple[list[int], int]]:
        """The columns, and the size of their dictionary."""
        data, (small, large), most = (
            self.problem.working.data,
            self._settings.dictionary_sizes,
            self._settings.most_variables,
        )
        everything = [i for i, column in enumerate(data.columns) if np.ptp(column) > 0]
        if len(data) < 5 or not np.ptp(data.y) or not everything:
            return []
        likely = [i for i in relevant_columns(data.columns, data.y) if i in everything] if len(everything) > 2 else []
        likely = sorted(likely[:most]) or everything[:most]
        levels = [(likely, small), (likely, large)][: len(likely)]  # one variable has too few terms for a second round
        return levels + [(everything, large)] * (likely != everything and len(everything) <= most)

    def _stages(self) -> Iterator[Stage]:
        problem, data = self.problem, self.problem.working.data
        rows = data.columns[:, :MAX_ROWS], data.y[:MAX_ROWS], problem.working.weights[:MAX_ROWS]
        for level, (chosen, size) in enumerate(self._levels()):
            leaves, centred = ([some[i] for i in chosen] for some in (problem.variables, problem.centred_variables))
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
