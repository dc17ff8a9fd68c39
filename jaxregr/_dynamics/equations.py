"""One right-hand side, with a value of each parameter for all groups or for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.expression import (
    Expr,
    map_parameters,
    parameter,
    parameters,
    variables_as_parameters,
    with_values,
)
from .._core.normal_form import skeleton

Values = dict[str, np.ndarray]  # by name; equations that have the same name share that parameter


@dataclass(frozen=True, eq=False)
class Equation:
    form: Expr  # whose parameters all have names
    values: Values

    @classmethod
    def of(cls, expr: Expr, variable: int, n_groups: int = 1, parent: Equation | None = None) -> Equation:
        """With parameters of its own. Those whose values come from the `parent` vary as they do there."""
        form = map_parameters(expr, lambda i, leaf: parameter(leaf.value, f"{variable}#{i}"))
        known = {own[0]: own for own in parent.values.values()} if parent else {}
        return cls(form, {leaf.name: known.get(leaf.value, np.full(n_groups, leaf.value)) for leaf in parameters(form)})

    @classmethod
    def of_guess(cls, expr: Expr, number: int, n_groups: int) -> Equation:
        """Its user's names tie it to the other equations of that guess, and to no others."""
        form = map_parameters(expr, lambda _, leaf: parameter(leaf.value, f"{leaf.name}#{number}"))
        return cls(form, {leaf.name: np.full(n_groups, leaf.value) for leaf in parameters(form)})

    def with_other_scope(self, name: str, n_groups: int) -> Equation:
        own = self.values.get(name, np.zeros(1))
        return self.with_values(
            self.values | {name: np.median(own, keepdims=True) if len(own) > 1 else own.repeat(n_groups)}
        )

    @cached_property
    def expr(self) -> Expr:
        """With the first group's values."""
        return self.in_group(0)

    def in_group(self, code: int) -> Expr:
        return with_values(self.form, [own[code % len(own)] for own in self.values.values()])

    @cached_property
    def key(self) -> str:
        return skeleton(self.form) + str(list(map(len, self.values.values())))

    @cached_property
    def lifted(self) -> tuple[Expr, list[str]]:
        """With its variables as parameters too, and the names of all."""
        expr = variables_as_parameters(self.form)
        return expr, [leaf.name for leaf in parameters(expr)]

    def with_values(self, values: Values) -> Equation:
        new = Equation(self.form, {name: values[name] for name in self.values})
        vars(new)["lifted"] = self.lifted
        return new
