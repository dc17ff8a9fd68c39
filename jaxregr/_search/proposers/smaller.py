"""What proposers share that make smaller problems of a search's own, and give each a search."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from ..._core.data import Dataset
from ..._core.expression import Expr, evaluate, map_parameters, substitute, without_names
from ..._core.rounding import weighted_squares
from ..._io.documents import Record, unpacked
from ..._noise.base import Gaussian
from ..._scoring.criteria import SCORE
from ..._terms.dictionary import Step
from ..archive import Archive
from ..candidates import Candidate
from ..constraints import Constraints
from ..problem import Problem
from ..settings import WORK_PER_UNIT
from ..tasks import Formulas
from ..views import View
from .base import Proposer

LARGEST = 1e50  # number in a smaller problem


class Search(Protocol):
    archive: Archive

    def advance(self, work: int) -> bool: ...

    def state(self) -> Record: ...

    def restore(self, state: Record) -> None: ...


class Piece(NamedTuple):
    """A smaller problem."""

    arguments: list[Expr]  # of the columns
    rows: np.ndarray  # of the sample
    target: np.ndarray
    weights: np.ndarray


class BySmallerSearches(Proposer):
    """It keeps the rows' weights as they were when it began, so that its searches outlast revisions of the noise."""

    def __init__(self, view: View, search: Callable[[Problem], Search]) -> None:
        super().__init__(view)
        self._search, self._settings = search, self.problem.settings.splitting
        levels = np.array([len(np.unique(column)) for column in self.problem.sample.columns])
        # Slopes and smooth functions mean nothing between a few levels.
        self._applies = len(self.problem.sample) >= self._settings.fewest_rows and np.all(
            (levels == 1) | (levels >= self._settings.fewest_levels)
        )
        self._begin(None)

    def _begin(self, weights: np.ndarray | None) -> None:
        self._weights, self.is_busy = weights, False
        self._planned = 0  # steps before the searches began
        self._searches, self._saved = dict[int, Search](), dict[int, Record]()
        self._ended, self._offered = list[int](), set[tuple[int, ...]]()
        self._steps = iter(()) if weights is None else self._all_steps(weights)

    @abstractmethod
    def _all_steps(self, weights: np.ndarray) -> Iterator[Step]:
        """`weights` are of the sample's rows, and zero on wild ones."""

    @abstractmethod
    def _is_due(self, archive: Archive) -> bool:
        """Asked before each step."""

    @np.errstate(all="ignore")
    def _unexplained(self, archive: Archive) -> float:
        """The share of y's variance that the leader leaves."""
        data, weights = self.problem.sample, archive.problem.sample_weights
        errors = (data.y - evaluate(archive.leader.expr, data.columns)) * weights
        return float(np.sum(errors**2) / np.float64(weighted_squares(data.y, weights)))

    def plan(self, archive: Archive) -> Formulas | None:
        problem, settings = archive.problem, self._settings
        if problem.meter.work < settings.least_work * WORK_PER_UNIT or not self._applies:
            return None
        step = next(self._steps, None) if self._is_due(archive) else None
        self.is_busy = step is not None
        if step is None:
            return None
        self._planned += not self._searches
        problem.meter.work += step.work
        allowed = list(filter(problem.may_allow, step.formulas))
        return Formulas(allowed, depth=settings.depth) if allowed else None

    def state(self) -> Record:
        searches = self._saved or {i: search.state() for i, search in self._searches.items()}
        progress = {
            "steps": self._planned,
            "searches": searches,
            "ended": self._ended,
            "offered": sorted(self._offered),
        }
        return progress | {"busy": self.is_busy, "weights": self._weights}

    def restore(self, state: Record) -> None:
        """The pieces are worked out again, and their searches go on."""
        self._begin(unpacked(state["weights"]))
        self._planned = sum(1 for _ in itertools.islice(self._steps, state["steps"]))
        self._saved = {int(i): saved for i, saved in state["searches"].items()}
        self._ended, self._offered, self.is_busy = state["ended"], set(map(tuple, state["offered"])), state["busy"]

    def _solved(self, pieces: list[Piece], join: Callable[[list[Expr]], Expr]) -> Iterator[Step]:
        """Joins the pieces' leaders whenever they change, with one of them at a time giving way to its rivals."""
        self._searches = dict(enumerate(searches := [self._search(self._problem_of(piece)) for piece in pieces]))
        while self._saved:
            number, saved = self._saved.popitem()
            searches[number].restore(saved)
        while running := [i for i in self._searches if i not in self._ended]:
            search = searches[turn := min(running, key=lambda i: searches[i].archive.problem.meter.work)]
            before, formulas = search.archive.problem.meter.work, []
            self._ended += [] if search.advance(self._settings.step) else [turn]
            best = [self._offers(own.archive) for own in searches]
            rivals = [(i, rival) for i, some in enumerate(best) for rival in some if all(best)]
            for (i, rival), end in itertools.product(rivals, (0, -1)):
                chosen = [rival if j == i else some[end] for j, some in enumerate(best)]
                if (key := tuple(c.lineage for c in chosen)) not in self._offered:
                    self._offered.add(key)
                    parts = [
                        _written(c.expr, piece, j) for j, (c, piece) in enumerate(zip(chosen, pieces, strict=True))
                    ]
                    formulas.append(without_names(join(parts)))
            yield Step(formulas, search.archive.problem.meter.work - before)

    def _offers(self, archive: Archive) -> list[Candidate]:
        """The leaders, and then the knees of the front. A piece's target has errors, which its leaders follow."""
        if not archive.members:
            return []
        prices = self._settings.node_prices
        knees = [min(archive.members, key=lambda c: math.log(c.loss) + price * c.nodes) for price in prices]
        return archive.shortlist(self._settings.leaders) + knees

    def _problem_of(self, piece: Piece) -> Problem:
        problem, limits = self.problem, self.problem.constraints
        rows = np.flatnonzero(piece.weights)
        columns = np.array(
            [evaluate(argument, problem.sample.columns[:, piece.rows[rows]]) for argument in piece.arguments]
        )
        names = {f"u{i}": i for i in range(len(columns))}
        splitting = replace(self._settings, least_work=self._settings.least_work_within)
        return Problem(
            table=Dataset(columns, piece.target[rows], 1 / piece.weights[rows], dict(names), "matrix", relative=True),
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
            settings=replace(problem.settings, proportions=False, splitting=splitting),
        )


def _written(expr: Expr, piece: Piece, number: int) -> Expr:
    """In the columns. A name that ties parameters within one piece must not tie them to another's."""
    untied = map_parameters(expr, lambda _, leaf: leaf._replace(name=leaf.name and f"{leaf.name} {number}"))
    return substitute(untied, piece.arguments)
