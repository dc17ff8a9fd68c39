"""The user's own formulas, which a search fits, grows from and ranks beside what it finds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, columns_used, map_parameters, parameter, parameters, with_values, without_names
from .._core.parser import parse
from .._fitting.first_order import Optimizer
from .._fitting.solution import Status
from .._noise.objective import Objective
from .._regression.attempts import Attempts
from .._regression.direct import Limits
from .._scoring.description import Language
from .constraints import Constraints


class Guess(NamedTuple):
    expr: Expr
    status: int


def checked_guesses(guesses: Any, data: Dataset, constraints: Constraints) -> tuple[str, ...]:
    texts = [guesses] if isinstance(guesses, str) else list(guesses)
    for text in texts:
        expr = parse(text, data.names)
        used, count = columns_used(expr), len(parameters(expr))
        if not used:
            raise ValueError(f"the guess {text!r} uses none of the variables, which are {', '.join(data.names)}")
        if not constraints.allow(expr):
            raise ValueError(f"the guess {text!r} has a function that forbid rules out, or that no primitive has")
        if missing := constraints.required - used:
            raise ValueError(f"the guess {text!r} lacks {data.names[min(missing)]}, which require asks for")
        if constraints.max_params is not None and count > constraints.max_params:
            raise ValueError(f"the guess {text!r} has {count} parameters, but max_params is {constraints.max_params}")
        if count >= max(len(data), 2):
            raise ValueError(f"the guess {text!r} has {count} parameters, which would fit any {len(data)} rows")
    return tuple(dict.fromkeys(texts))


def columns_in(guesses: Sequence[str], data: Dataset) -> set[int]:
    return set().union(*(columns_used(parse(text, data.names)) for text in guesses))


def as_usually_written(expr: Expr, language: Language) -> Expr:
    """For its score: `c + (a - c)*exp(-k*x)` repeats a parameter only to give the others a meaning."""
    with suppress(ArithmeticError):
        untied = language.simplified(map_parameters(expr, lambda _, leaf: parameter(leaf.value)))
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
