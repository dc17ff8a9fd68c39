"""A function that is put around every model of a search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.custom import CustomOperator
from .._core.expression import (
    Expr,
    call,
    evaluate,
    parameter,
    parameters,
    substitute,
    trace,
    variable,
    with_values,
)
from .._core.operators import CALLABLE, VARIABLE, Operator
from .._core.primitives import NAMED, Primitive, resolve_primitive


@dataclass(frozen=True, eq=False)
class Outer:
    """The function around every model, as one operator, so that the model is always the root's first argument."""

    template: Expr
    origin: Primitive | None = None  # if it is a user's

    @classmethod
    def of(cls, entry: str | Primitive) -> "Outer":
        if isinstance(entry, str) and entry in CALLABLE and CALLABLE[entry].arity == 1 and entry not in NAMED:
            return cls(call(CALLABLE[entry], variable(0, "a")))
        primitive = resolve_primitive(entry)
        if primitive.arity != 1:
            raise ValueError(
                f"outer must be a primitive of one argument, but {primitive.name!r} takes {primitive.arity}"
            )
        template = primitive.template
        protected = primitive in (NAMED["sqrt"], NAMED["log"])
        return cls(
            template._replace(args=template.args[0].args) if protected else template,
            None if isinstance(entry, str) else primitive,
        )

    @cached_property
    def _operator(self) -> Operator:
        if len(self.template.args) == 1 and self.template.args[0].op is VARIABLE:
            return self.template.op
        examples = np.ones(1 + len(parameters(self.template)))
        return CustomOperator.of("outer", lambda inner, *weights: trace(self.template, [inner], weights), *examples)

    def around(self, inner: Expr) -> Expr:
        return call(self._operator, inner, *[parameter()] * (self._operator.arity - 1))

    def written_out(self, expr: Expr) -> Expr:
        return substitute(with_values(self.template, [weight.value for weight in expr.args[1:]]), expr.args[:1])

    def argument_size(self, y: np.ndarray) -> float:
        """How large the argument must be for the result to be like y."""
        grid = np.outer([1, -1], 10.0 ** np.linspace(-30, 30, 601)).ravel()
        values = evaluate(self.template, grid[None], np.ones(len(parameters(self.template))))
        return float(abs(grid[np.argmin(np.nan_to_num(np.abs(values - np.median(y)), nan=np.inf))]))
