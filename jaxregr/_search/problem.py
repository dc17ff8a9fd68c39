"""What a search is asked: the data, the language of its models, and the limits on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._core.expression import (
    Expr,
    call,
    constant,
    variable,
)
from .._core.operators import SUB
from .._core.primitives import PARAMETRIC, Primitive
from .._core.trees import Complexity
from .._fitting.engine import Fitter, Meter, spread_order
from .._generation.equivalence import kind_of
from .._models.description import Language
from .._models.objective import Objective
from .constraints import Constraints
from .outer import Outer

WORKING_ROWS = 1024  # candidates are compared on this many rows, and only the survivors are fitted to all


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
