"""A batch of the sweep's trees, framed and scaled for the fitter."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core.expression import Expr, call, constant, evaluate, map_leaves, map_parameters, parameter, substitute
from ..._core.operators import ADD, DIV, EXP, MUL, VARIABLE, Operator
from ..._core.primitives import PARAMETRIC, has_free_constant
from ..._core.programs import Programs
from ..._fitting.engine import BLOCK, Fitter, suits_float32
from ..._generation.enumeration import enumeration_of
from ..._generation.forest import ARGUMENT
from ..race import Proposal, Screening
from ..settings import SweepSettings
from ..tasks import Plan
from ..views import View

_HOLE = call(Operator("hole", 0))


def as_proportion(expr: Expr) -> Expr:
    return call(DIV, constant(1), call(ADD, call(EXP, expr), constant(1)))


def starts_for(n_params: np.ndarray, generated: int, settings: SweepSettings) -> np.ndarray:
    each, multiple = next(draws for limit, *draws in settings.draws if generated < limit)
    return np.clip(each * n_params, 4, 16) * multiple


class Framing:
    """What stands around each tree, and what its leaves stand for."""

    def __init__(self, view: View, logistic: bool) -> None:
        """If `logistic`, each tree is put inside the logistic function, so that it is a proportion."""
        self.view, self.problem = view, (problem := view.problem)
        self.alphabet = enumeration_of(problem.primitives, len(view.variables)).alphabet
        self._leaves, self._unit, self.wrapper = view.variables, 1.0, ARGUMENT
        self.fitter = self._fitter_of(view.data.columns) if view.slot.arguments else problem.fitter
        if not has_free_constant(problem.primitives):
            line = call(ADD, call(MUL, parameter(), ARGUMENT), parameter())
            self.wrapper = as_proportion(line) if logistic else line
            data = view.data
            awkward = view.centred != view.variables or not suits_float32(*data.columns, data.y)
            # Rescaling changes a few trees' families, such as x·log(x + w), so an exhaustive search avoids it.
            if set(problem.primitives) <= set(PARAMETRIC) and (awkward or problem.settings.sweep.rescales_always):
                self._normalise(keeps_y=logistic or not view.is_whole or not problem.working.is_least_squares)

    def _normalise(self, keeps_y: bool) -> None:
        """Weights can absorb any units, so trees are fitted at unit scale, where float32 and the draws work best."""
        working, centred = self.problem.working, self.view.centred
        columns = np.array([evaluate(leaf, self.view.data.columns) for leaf in centred])
        sizes = np.abs(columns).max(axis=1)
        sizes[sizes == 0] = 1
        self._leaves = [
            call(MUL, parameter(1 / size), leaf) for size, leaf in zip(sizes.tolist(), centred, strict=True)
        ]
        self._unit = 1.0 if keeps_y else float(np.abs(working.data.y).max() or 1)
        self.fitter = self._fitter_of(columns / sizes[:, None])

    def _fitter_of(self, leaves: np.ndarray) -> Fitter:
        """Its columns are those of the trees, and then those of the rest of the model."""
        problem, working = self.problem, self.problem.working
        columns = np.vstack([leaves, working.data.columns]) if self.view.slot.arguments else leaves
        y, weights = working.data.y / self._unit, working.weights * self._unit
        return Fitter(columns, y, weights, working.loss, problem.amplitude, problem.meter)

    def framed(self, around: Expr) -> Expr:
        """The wrapper inside the rest of the model, whose columns follow the wrapper's argument."""
        wrapper = map_parameters(self.wrapper, lambda i, leaf: leaf._replace(name=f"wrapper {i}"))

        def placed(leaf: Expr) -> Expr:
            return leaf._replace(value=leaf.value + 1) if leaf.op is VARIABLE else wrapper if leaf == _HOLE else leaf

        return map_leaves(self.view.filled(around, _HOLE), placed)

    def write(self, rows: np.ndarray, wrapper: Expr, i: int, values: np.ndarray) -> Expr:
        arguments = self.view.slot.arguments
        leaves = [substitute(leaf, arguments) for leaf in self._leaves] if arguments else self._leaves
        expr = self.alphabet.expression(rows[i], leaves, values.tolist(), wrapper, self.problem.variables)
        return expr if self._unit == 1 else call(MUL, parameter(self._unit), expr)


@dataclass(frozen=True)
class Trees(Plan):
    rows: np.ndarray  # of one size
    last: bool  # of that size
    generated: int  # all the trees of that size
    logistic: bool
    wrapper: Expr
    programs: Programs
    inherited: np.ndarray | None
    dtype: type

    def proposal(self, view: View) -> Proposal:
        problem, framing, rows = view.problem, view.tool(Framing, self.logistic), self.rows
        settings, names = problem.settings.sweep, [leaf.name for leaf in view.variables]
        survivors = 1 if self.generated < settings.unscreened else settings.survivors
        return Proposal(
            self.programs,
            write=partial(framing.write, rows, self.wrapper),
            tree=lambda i: framing.alphabet.tree(rows[i], names) if settings.runs_ahead else None,
            fitter=framing.fitter,
            n_starts=starts_for(self.programs.n_params, self.generated, settings),
            screening=Screening(framing.fitter, BLOCK, self.dtype, survivors, settings.screening_iterations),
            inherited=self.inherited,
            depth=settings.depth,
            report=lambda found: {"rows": rows, "last": self.last, "fitted": found.fitted, "values": found.values},
            inner=None if problem.template.is_plain else framing.alphabet.programs(rows, framing.wrapper),
        )
