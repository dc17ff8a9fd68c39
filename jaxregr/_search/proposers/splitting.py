"""Proposes sums and products of laws that smaller searches find, if y separates into functions of separate columns."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Protocol

import numpy as np

from ..._core.data import Dataset
from ..._core.expression import Expr, call, map_parameters, parameter, substitute, without_names
from ..._core.operators import ADD, MUL
from ..._io.documents import Record
from ..._noise.base import Gaussian
from ..._noise.objective import Objective
from ..._scoring.criteria import SCORE
from ..._terms.dictionary import Step
from ..._terms.separation import Part, Separator
from ..archive import Archive
from ..constraints import Constraints
from ..problem import Problem
from ..race import Proposal, propose
from ..settings import WORK_PER_UNIT
from ..views import View
from .base import Proposer


class Search(Protocol):
    archive: Archive

    def advance(self, work: int) -> bool: ...


class Splitting(Proposer):
    """It takes the sample as it was given, so that its searches go on when the rows' weights are revised."""

    def __init__(self, view: View, search: Callable[[Problem], Search]) -> None:
        super().__init__(view)
        self._search, self._settings = search, self.problem.settings.splitting
        self._taken, self._steps = 0, self._all_steps(self.problem)

    def propose(self, archive: Archive) -> Proposal | None:
        problem = archive.problem
        if problem.meter.work < self._settings.least_work * WORK_PER_UNIT or not (step := next(self._steps, None)):
            return None
        self._taken += 1
        problem.meter.work += step.work
        return propose(problem, list(filter(problem.may_allow, step.formulas)), n_starts=1, depth=self._settings.depth)

    def state(self) -> Record:
        return {"steps": self._taken}

    def restore(self, state: Record) -> None:
        """By doing the work again."""
        self._taken += sum(1 for _ in itertools.islice(self._steps, max(state["steps"] - self._taken, 0)))

    def _all_steps(self, problem: Problem) -> Iterator[Step]:
        data, settings = problem.sample, self._settings
        usable = [i for i, column in enumerate(data.columns) if np.ptp(column)]
        if not (2 <= len(usable) <= settings.most_variables and len(data) >= settings.fewest_rows and np.ptp(data.y)):
            return
        separator = Separator(data.columns[usable], data.y, Objective(data).weights)
        separation = separator.best()
        yield Step([], separator.work)
        if separation is None:
            return
        parts = [part._replace(columns=tuple(usable[i] for i in part.columns)) for part in separation.parts]
        searches = [self._search(self._problem_of(problem, part)) for part in parts]
        running, offered = list(searches), set[tuple[int, ...]]()
        while running:
            search = min(running, key=lambda search: search.archive.problem.meter.work)
            before = search.archive.problem.meter.work
            running = running if search.advance(settings.step) else [other for other in running if other is not search]
            formulas = []
            best = [own.archive.shortlist(settings.leaders) if own.archive.members else [] for own in searches]
            for i, rival in ((i, rival) for i, some in enumerate(best) for rival in some if all(best)):
                chosen = [rival if j == i else some[0] for j, some in enumerate(best)]
                if (key := tuple(c.lineage for c in chosen)) not in offered:
                    offered.add(key)
                    pairs = zip(chosen, parts, strict=True)
                    pieces = [substitute(c.expr, [problem.variables[j] for j in part.columns]) for c, part in pairs]
                    formulas.append(_joined(pieces, separation.offset))
            yield Step(formulas, search.archive.problem.meter.work - before)

    def _problem_of(self, problem: Problem, part: Part) -> Problem:
        own, limits = problem.sample.with_columns(part.columns), problem.constraints
        table = Dataset(own.columns, part.target, 1 / part.weights, own.variables, own.layout, relative=True)
        return Problem(
            table=table,
            noise=Gaussian(),
            infers_noise=False,
            primitives=problem.primitives,
            template=problem.template,
            complexity=None,
            criterion=SCORE,
            constraints=Constraints(forbidden=limits.forbidden, vocabulary=limits.vocabulary),
            optimizers=problem.optimizers,
            max_size=None,
            seed=problem.seed,
            settings=replace(problem.settings, proportions=False, splitting=replace(self._settings, least_work=0)),
        )


def _joined(pieces: list[Expr], offset: float | None) -> Expr:
    from_zero = reduce(lambda a, b: call(ADD if offset is None else MUL, a, b), map(_untied, enumerate(pieces)))
    return without_names(call(ADD, from_zero, parameter(offset)) if offset else from_zero)


def _untied(numbered: tuple[int, Expr]) -> Expr:
    """A name that ties parameters within one piece must not tie them to another's."""
    i, expr = numbered
    return map_parameters(expr, lambda _, leaf: leaf._replace(name=leaf.name and f"{leaf.name} {i}"))
