"""Proposes the laws that linear regressions on many terms suggest, from small dictionaries to large ones."""

from collections.abc import Iterator

import numpy as np

from ..._terms import transforms
from ..._terms.dictionary import Step
from ..._terms.forms import Forms
from ..._terms.polynomials import Polynomials
from ..._terms.relevance import relevant_columns
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..problem import Problem
from ..race import Proposal, propose
from .base import Proposer, State


class TermSearch(Proposer):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._settings, self._steps = problem.settings.terms, enumerate(self._all_steps())
        self.finished = 0  # steps; a resumed search skips that many

    def propose(self, archive: Archive) -> Proposal | None:
        for number, (formulas, work) in self._steps:
            if number >= self.finished:
                self.finished += 1
                self.problem.meter.work += work
                if formulas:
                    return propose(self.problem, formulas, n_starts=1)
        return None

    def state(self) -> State:
        return {"finished": self.finished}

    def restore(self, state: State) -> None:
        self.finished = state["finished"]

    def _all_steps(self) -> Iterator[Step]:
        problem, data = self.problem, self.problem.working.data
        if len(data) < 5 or not np.ptp(data.y):
            return
        everything = [i for i, column in enumerate(data.columns) if np.ptp(column) > 0]
        likely = (
            [i for i in relevant_columns(data.columns, data.y) if i in everything]
            if len(everything) > 2
            else everything
        )
        likely, weights = (
            sorted(likely[: self._settings.most_variables]) or everything[: self._settings.most_variables],
            data.whiten(np.ones(len(data))),
        )
        plan = [(likely, size) for size in self._settings.dictionary_sizes][
            : len(likely)
        ]  # one variable has too few terms for a second round
        if likely != everything and len(everything) <= self._settings.most_variables:
            plan.append((everything, self._settings.dictionary_sizes[-1]))
        for level, (chosen, size) in enumerate(plan if everything else []):
            leaves = [problem.variables[i] for i in chosen]
            size = min(size, self._settings.terms_per_pair_of_variables * len(leaves) ** 2)
            rows = data.columns[:, :MAX_ROWS], data.y[:MAX_ROWS], weights[:MAX_ROWS]
            found = Forms(leaves, *rows, size)
            if level == 0:
                yield from found.products(relative=False, max_terms=0)
                yield from found.products(relative=True, max_terms=0)
            yield from found.products(relative=False, max_terms=3)
            yield from found.sums(transforms.IDENTITY, rich=False, max_terms=8)
            if level == 0:
                centred = [problem.centred_variables[i] for i in chosen]
                polynomials = Polynomials(centred, *rows)
                yield from polynomials.sums()
                yield from polynomials.ratios()
                yield from found.sums_of_shapes(centred)
            for transform in (transforms.IDENTITY, transforms.SQUARE, transforms.RECIPROCAL):
                yield from found.sums(transform, rich=True, max_terms=6)
            yield from found.ratios(max_terms=6)
            if level == 0:
                yield from found.products(relative=True, max_terms=3)
                for transform in (
                    transforms.INVERSE_SQUARE,
                    transforms.EXPONENTIAL,
                    transforms.SINE,
                    transforms.COSINE,
                ):
                    yield from found.sums(transform, rich=True, max_terms=4)
