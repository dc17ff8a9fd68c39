"""The systems that have been judged, and the steps that improve them.

An equation is first judged alone, with the other variables free to follow their measurements, so that one wrong
equation does not hide the worth of another. The best then meet in whole systems.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from .._core.expression import Expr, call, constant, parameter, parameters, sum_of, without_names
from .._core.factoring import with_a_coefficient_outside
from .._core.operators import MUL
from .._core.printer import node_count
from .._core.simplify import simplify
from .._core.vocabulary import functions_in
from .._search.problem import Problem
from .._search.proposers.tidying import variants
from .equations import Equation
from .measurement import Measurements, is_exact, leave_structure
from .scoring import Judge, Judged
from .series import Series
from .shooting import Equations, Shooting
from .terms import dictionary, sums_of_terms

_REACH = 25.0  # nats behind the best of its kind, beyond which a fit is given up
_PARENTS = 3  # of each equation alone
_ALTERNATIVES = 8  # of each equation alone, that are tried in the leading system
_KEPT = 12  # of each kind, when the noise is revised
_MOST_NODES, _MOST_PARAMS = 45, 10  # of an equation

Kind = int | None  # the variable of an equation alone, or none for whole systems
Steps = Iterator[None]  # which yield after each fit, for a look at the clock


class League:
    def __init__(self, series: Series, seen: Measurements, paths: np.ndarray, problems: Sequence[Problem]) -> None:
        self._series, self._problems, self._terms = series, problems, dictionary(problems[0])
        self._width, self._parents = len(problems), set[tuple[str, ...]]()
        self.judge = Judge(Shooting(series, seen, paths), problems)
        self._tried, self._found = (
            set[tuple[str, ...]](),
            {kind: list[Judged]() for kind in [None, *range(self._width)]},
        )

    def ranked(self, kind: Kind = None) -> list[Judged]:
        return self._found[None if self._width == 1 else kind]

    def _try(self, equations: Equations, states: np.ndarray | None = None) -> Steps:
        if (key := _key(equations)) in self._tried:
            return
        self._tried.add(key)
        found = self.ranked(None if all(equations) else next(i for i, own in enumerate(equations) if own))
        if new := self.judge.judged(equations, states, found[0].score + _REACH if found else math.inf):
            found[:] = sorted([*found, new], key=lambda judged: judged.score)[: 4 * _KEPT]
        yield

    def _equations(self, variable: int, forms: Iterable[Expr], parent: Equation | None = None) -> Iterator[Equation]:
        """In their shortest forms, if they are allowed. With groups, the new parameters are all shared or none."""
        problem = self._problems[variable]
        for form in forms:
            with suppress(ArithmeticError):
                expr = simplify(problem.without_abs(without_names(form)))
                values = [leaf.value for leaf in parameters(expr)]
                small = node_count(expr) <= _MOST_NODES and len(values) <= _MOST_PARAMS
                if small and np.isfinite(values).all() and problem.constraints.allow(expr):
                    yield from (Equation.of(expr, variable, n, parent) for n in {1, self._series.n_groups})

    def offer(self, variable: int, forms: Iterable[Expr]) -> Steps:
        for equation in self._equations(variable, forms):
            yield from self._try(_with([None] * self._width, variable, equation))

    def begin(self, variable: int) -> Steps:
        """With the sums of terms that would improve on a constant, or on all the first terms together. Only the
        second shows how fast a push dies away, on which the worth of each term depends."""
        yield from self.offer(variable, [parameter(0.0), constant(0)])
        count = math.comb(self._width + 2, 2) if self._width <= 3 else self._width + 1
        first = [term for term in self._terms if not functions_in(term)][:count]
        for form in (parameter(0.0), sum_of([call(MUL, parameter(0.0), term) for term in first])):
            if parent := self.judge.judged(_with([None] * self._width, variable, Equation.of(form, variable))):
                yield from self.offer(variable, sums_of_terms(self.judge.shooting, parent.fit, variable, self._terms))

    def enter(self, equations: Equations) -> Steps:
        for variable, equation in enumerate(equations):
            if equation:
                yield from self._try(_with([None] * self._width, variable, equation))
        if all(equations):
            yield from self._try(equations)

    def _neighbours(self, parent: Judged, variable: int) -> Iterator[Equation]:
        equation = parent.fit.equations[variable]
        assert equation
        if self._series.n_groups > 1:
            yield from (equation.with_other_scope(name, self._series.n_groups) for name in equation.values)
            for form in with_a_coefficient_outside(without_names(equation.expr)):
                yield Equation.of(form, variable, 1, equation)
        simpler = (form for form, _ in variants(without_names(equation.expr), may_cut=True))
        yield from self._equations(variable, simpler, equation)
        yield from self._equations(
            variable, sums_of_terms(self.judge.shooting, parent.fit, variable, self._terms), equation
        )

    def improve(self, kind: Kind, among: int = _PARENTS) -> Steps:
        """Until the best so many have all been parents."""
        while parent := next(
            (j for j in self.ranked(kind)[:among] if _key(j.fit.equations) not in self._parents), None
        ):
            self._parents.add(_key(parent.fit.equations))
            for variable in range(self._width) if kind is None else [kind]:
                for equation in self._neighbours(parent, variable):
                    yield from self._try(_with(parent.fit.equations, variable, equation), parent.fit.states)

    def assemble(self) -> Steps:
        """The best equations together, and then each of their rivals in the leading system."""
        choices = [[own.fit.equations[i] for own in self.ranked(i)[:_ALTERNATIVES]] for i in range(self._width)]
        for rank in range(_ALTERNATIVES * all(choices)):
            if rank == 0 or not self.ranked():
                yield from self._try([some[min(rank, len(some) - 1)] for some in choices])
        leader = None
        while self.ranked() and self.ranked()[0] is not leader:
            leader = self.ranked()[0]
            for variable, equation in ((i, equation) for i, some in enumerate(choices) for equation in some):
                best = self.ranked()[0].fit
                yield from self._try(_with(best.equations, variable, equation), best.states)

    def with_best_scopes(self, equations: Equations) -> Judged | None:
        """With those parameters shared among the groups that gain by it. None if it cannot be simulated."""
        best, count = self.judge.judged(equations, steps=25), self._series.n_groups
        for name in best.fit.values if best and count > 1 else ():
            assert best
            trial = self.judge.judged(
                [own and own.with_other_scope(name, count) for own in best.fit.equations], best.fit.states
            )
            best = trial if trial and trial.score < best.score else best
        return best

    @property
    def is_exact(self) -> bool:
        return is_exact(self._series, self.ranked()[0].fit.states)

    @property
    def leaves_structure(self) -> bool:
        return leave_structure(self._series, self.judge.shooting.seen, self.ranked()[0].fit.states)

    def revise_noise(self) -> None:
        """From the leader's residuals. The best of each kind are then judged again."""
        leader, series = self.ranked()[0], self._series
        paths, count = leader.fit.states, leader.fit.linear.design.shape[1] / self._width + series.n_starts
        seen = Measurements.about(series, paths, count)
        judge, found = Judge(Shooting(series, seen, paths), self._problems), {}
        for kind, some in self._found.items():
            again = (judge.judged(old.fit.equations, old.fit.states) for old in some[:_KEPT])
            found[kind] = sorted(filter(None, again), key=lambda judged: judged.score)
        if found[None]:
            self.judge, self._found = judge, found


def _key(equations: Equations) -> tuple[str, ...]:
    return tuple(equation.key if equation else "" for equation in equations)


def _with(equations: Equations, variable: int, equation: Equation | None) -> Equations:
    return [equation if i == variable else own for i, own in enumerate(equations)]
