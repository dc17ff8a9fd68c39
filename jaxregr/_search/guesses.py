"""The user's own formulas, which a search fits, grows from and ranks beside what it finds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import (
    Expr,
    columns_used,
    map_parameters,
    nodes,
    parameter,
    parameters,
    with_values,
    without_names,
)
from .._core.operators import VARIABLE
from .._core.parser import parse
from .._core.printer import to_text
from .._core.simplify import simplify
from .._core.template import Slot, Template
from .._fitting.first_order import Optimizer
from .._fitting.solution import Status
from .._noise.objective import Objective
from .._regression.attempts import Attempts
from .._regression.direct import Limits
from .constraints import Constraints


class Guess(NamedTuple):
    expr: Expr
    status: int


def guessed(text: str, template: Template, names: Sequence[str]) -> Expr:
    """The whole model. A guess fills the template's slots, in their order and with semicolons between."""
    parts = text.split(";") if isinstance(text, str) and len(template.slots) > 1 else [text]
    if len(parts) != len(template.slots):
        slots = "; ".join(slot.name for slot in template.slots)
        raise ValueError(f"the guess {text!r} must have a formula for each slot, as in {slots!r}")
    fillings = []
    for slot, part in zip(template.slots, parts, strict=True):
        filling = Slot.over(slot.arguments).filling(parse(part, names))
        if any(node.op is VARIABLE and node not in slot.variables(names) for node in nodes(filling)):
            arguments = ", ".join(map(to_text, slot.arguments))
            raise ValueError(f"the guess {part!r} fills the slot {slot.name}, so it may use only {arguments}")
        fillings.append(filling)
    return template.filled(fillings)


def checked_guesses(
    guesses: Any, data: Dataset, template: Template, constraints: Constraints, may_be_constant: bool = False
) -> tuple[str, ...]:
    texts = [guesses] if isinstance(guesses, str) else list(guesses)
    for text in texts:
        expr = guessed(text, template, data.names)
        used, count = columns_used(expr), len(parameters(expr))
        if not columns_used(template.inner(expr)) and not may_be_constant:
            raise ValueError(f"the guess {text!r} uses none of the variables, which are {', '.join(data.names)}")
        if constraints.units and not constraints.units.allow(expr):
            raise ValueError(f"the guess {text!r} has inconsistent units: write a number with units as a parameter")
        if not constraints.allow(template.inner(expr)):
            raise ValueError(f"the guess {text!r} has a function that forbid rules out, or that no primitive has")
        if missing := constraints.required - used:
            raise ValueError(f"the guess {text!r} lacks {data.names[min(missing)]}, which require asks for")
        if constraints.max_params is not None and count > constraints.max_params:
            raise ValueError(f"the guess {text!r} has {count} parameters, but max_params is {constraints.max_params}")
        if count >= max(len(data), 2):
            raise ValueError(f"the guess {text!r} has {count} parameters, which would fit any {len(data)} rows")
    return tuple(dict.fromkeys(texts))


def columns_in(guesses: Sequence[str], template: Template, data: Dataset) -> set[int]:
    return set().union(*(columns_used(guessed(text, template, data.names)) for text in guesses))


def as_usually_written(expr: Expr, template: Template) -> Expr:
    """For its score: `c + (a - c)*exp(-k*x)` repeats a parameter only to give the others a meaning."""
    with suppress(ArithmeticError):
        fillings = (map_parameters(part, lambda _, leaf: parameter(leaf.value)) for part in template.fillings(expr))
        untied = template.filled(map(simplify, fillings), expr)
        if len(parameters(untied)) == len(parameters(expr)):
            return untied
    return without_names(expr)


def fitted_guess(expr: Expr, objective: Objective, optimizers: Sequence[Optimizer], seed: int) -> Guess:
    """From as many starts as `fit` would try."""
    if not (count := len(parameters(expr))):
        return Guess(expr, Status.CONVERGED)
    anywhere = Limits.unbounded(count)
    found = Attempts(expr, objective, np.full(count, np.nan), anywhere, optimizers, None).best(seed).solution
    return Guess(with_values(expr, found.params), int(found.status))
