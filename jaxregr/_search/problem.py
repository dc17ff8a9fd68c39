"""What a search is asked: the data, the language of its models, and the limits on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._core.data import Dataset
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
from .._fitting.first_order import Optimizer
from .._generation.equivalence import kind_of
from .._models.description import Language
from .._noise.base import Noise
from .._noise.objective import Objective
from .constraints import Constraints
from .outer import Outer
from .settings import WORKING_ROWS, Settings


@dataclass(frozen=True, eq=False)
class Problem:
    data: Dataset
    noise: Noise
    objective: Objective
    primitives: tuple[Primitive, ...]
    outer: Outer | None
    complexity: Complexity | None  # None for the node count
    constraints: Constraints
    optimizers: Sequence[Optimizer]
    max_size: int | None
    seed: int
    settings: Settings
    meter: Meter = field(default_factory=Meter)

    @property
    def ignores_units(self) -> bool:
        """Whether the law that is chosen should be the same in any units. Users' own functions may rely on theirs."""
        return self.settings.any_formula and len(self.primitives) == len(PARAMETRIC) and not self.outer

    @cached_property
    def language(self) -> Language:
        names = {kind_of(primitive.template) or primitive.name for primitive in self.primitives}
        return Language(
            frozenset(names & {"inv", "square", "sqrt"} | ({"sqrt"} if self.settings.any_formula else set())),
            bool(self.outer),
        )

    @cached_property
    def working(self) -> Objective:
        return self.rows_under(self.objective)

    def rows_under(self, objective: Objective) -> Objective:
        """The working rows, in an order in which every prefix covers the data."""
        return objective.on_rows(spread_order(self.data.columns, self.data.y)[:WORKING_ROWS])

    @cached_property
    def fitter(self) -> Fitter:
        return self.fitter_for(self.working)

    def fitter_for(self, objective: Objective) -> Fitter:
        data = objective.data
        amplitude = self.outer.argument_size(data.y) if self.outer else None
        return Fitter(data.columns, data.y, objective.weights, objective.loss, amplitude, self.meter)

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
