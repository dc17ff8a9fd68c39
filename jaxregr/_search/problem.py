"""What a search is asked: the data, the language of its models, and the limits on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._core.data import Dataset, require_count
from .._core.expression import (
    Expr,
    call,
    constant,
    evaluate,
    nodes,
    parameter,
    parameters,
    substitute,
    trace,
    variable,
    with_values,
)
from .._core.operators import COS, FUNCTIONS, SIN, SUB, VARIABLE, Operator
from .._core.primitives import NAMED, PARAMETRIC, Primitive, resolve_primitive
from .._core.trees import Complexity
from .._fitting.engine import Fitter, Meter, spread_order
from .._generation.equivalence import kind_of
from .._models.description import Language
from .._models.objective import Objective

WORKING_ROWS = 1024  # candidates are compared on this many rows, and only the survivors are fitted to all


@dataclass(frozen=True)
class Constraints:
    required: frozenset[int] = frozenset()
    forbidden: tuple[tuple[Operator, Operator], ...] = ()  # outer, inner
    max_params: int | None = None

    @classmethod
    def of(cls, data: Dataset, require: Any, forbid: Any, max_params: int | None) -> "Constraints":
        lookup = {key: i for i, pair in enumerate(data.variables.items()) for key in pair}
        names = [require] if isinstance(require, str) else list(require)
        if unknown := [name for name in names if name not in lookup]:
            raise ValueError(f"require names {unknown[0]!r}, but the variables are {', '.join(data.names)}")
        if isinstance(forbid, Mapping):
            forbid = [
                (outer, inner)
                for outer, some in forbid.items()
                for inner in ([some] if isinstance(some, str) else some)
            ]
        if any(isinstance(pair, str) or len(pair) != 2 or not set(pair) <= set(FUNCTIONS) for pair in forbid):
            raise ValueError(
                f"forbid must hold (outer, inner) pairs of functions, such as ('sin', 'sin'); got {forbid!r}"
            )
        # A cosine is a sine with another phase.
        alike = {name: (SIN, COS) if op in (SIN, COS) else (op,) for name, op in FUNCTIONS.items()}
        pairs = tuple((a, b) for outer, inner in forbid for a in alike[outer] for b in alike[inner])
        limit = None if max_params is None else require_count(max_params, "max_params", 0)
        return cls(frozenset(lookup[name] for name in names), pairs, limit)

    def nests_legally(self, expr: Expr) -> bool:
        return not any(
            below.op is inner
            for outer, inner in self.forbidden
            for node in nodes(expr)
            if node.op is outer
            for below in nodes(node)[1:]
        )


@dataclass(frozen=True, eq=False)
class Outer:
    """The function around every model, as one operator, so that the model is always the root's first argument."""

    template: Expr

    @classmethod
    def of(cls, entry: str | Primitive) -> "Outer":
        primitive = resolve_primitive(entry)
        if primitive.arity != 1:
            raise ValueError(
                f"outer must be a primitive of one argument, but {primitive.name!r} takes {primitive.arity}"
            )
        template = primitive.template
        protected = primitive in (NAMED["sqrt"], NAMED["log"])
        return cls(template._replace(args=template.args[0].args) if protected else template)

    @cached_property
    def _operator(self) -> Operator:
        if len(self.template.args) == 1 and self.template.args[0].op is VARIABLE:
            return self.template.op
        arity = 1 + len(parameters(self.template))
        return Operator("outer", arity, custom=lambda inner, *weights: trace(self.template, [inner], weights))

    def around(self, inner: Expr) -> Expr:
        return call(self._operator, inner, *[parameter()] * (self._operator.arity - 1))

    def written_out(self, expr: Expr) -> Expr:
        return substitute(with_values(self.template, [weight.value for weight in expr.args[1:]]), expr.args[:1])

    def argument_size(self, y: np.ndarray) -> float:
        """How large the argument must be for the result to be like y."""
        grid = np.outer([1, -1], 10.0 ** np.linspace(-30, 30, 601)).ravel()
        values = evaluate(self.template, grid[None], np.ones(len(parameters(self.template))))
        return float(abs(grid[np.argmin(np.nan_to_num(np.abs(values - np.median(y)), nan=np.inf))]))


@dataclass(frozen=True, eq=False)
class Problem:
    objective: Objective
    primitives: tuple[Primitive, ...]
    outer: Outer | None
    complexity: Complexity | None  # None for the node count
    constraints: Constraints
    optimizers: Sequence[Any]
    max_size: int | None
    seed: int
    meter: Meter = field(default_factory=Meter)

    @property
    def is_open(self) -> bool:
        """Whether models may be any formula, and not only superpositions of the primitives."""
        return self.max_size is None and set(PARAMETRIC) <= set(self.primitives)

    @property
    def ignores_units(self) -> bool:
        """Whether the law that is chosen should be the same in any units. Users' own functions may rely on theirs."""
        return self.is_open and len(self.primitives) == len(PARAMETRIC) and not self.outer

    @cached_property
    def language(self) -> Language:
        names = {kind_of(primitive.template) or primitive.name for primitive in self.primitives}
        return Language(
            frozenset(names & {"inv", "square", "sqrt"} | ({"sqrt"} if self.is_open else set())), bool(self.outer)
        )

    @cached_property
    def working(self) -> Objective:
        """Its rows are in an order in which every prefix covers the data."""
        data = self.objective.data
        return self.objective.on_rows(spread_order(data.columns, data.y)[:WORKING_ROWS])

    @cached_property
    def fitter(self) -> Fitter:
        return self.fitter_for(self.working)

    def fitter_for(self, objective: Objective) -> Fitter:
        data = objective.data
        amplitude = self.outer.argument_size(data.y) if self.outer else None
        return Fitter(data.columns, data.y, objective.noise, objective.loss, amplitude, self.meter)

    @cached_property
    def variables(self) -> list[Expr]:
        return [variable(i, name) for i, name in enumerate(self.objective.data.names)]

    @cached_property
    def centred_variables(self) -> list[Expr]:
        """A variable far from zero, such as a year or a timestamp, is measured from a round number near its data."""

        def centred(leaf: Expr, column: np.ndarray) -> Expr:
            if not 0 < 10 * (span := np.ptp(column)) < np.abs(column).min():
                return leaf
            unit = 10 ** np.floor(np.log10(span))
            return call(SUB, leaf, constant(np.ceil(column.min() / unit - 1) * unit))

        return list(map(centred, self.variables, self.objective.data.columns))

    @property
    def param_limit(self) -> int:
        """As many parameters as rows would fit anything."""
        rows, limit = max(len(self.objective.data) - 1, 1), self.constraints.max_params
        return rows if limit is None else min(rows, limit)

    def with_outer(self, inner: Expr) -> Expr:
        return self.outer.around(inner) if self.outer else inner
