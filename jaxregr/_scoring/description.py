"""Description length (Bartlett, Desmond and Ferreira 2023), in nats:

L = −log likelihood + k·ln n + Σ ln|c_j| + Σ (½·ln I_ii + ln|θ_i|) − (p/2)·ln 3
"""

import math
from typing import NamedTuple

import numpy as np

from .._core.exact import exact_form
from .._core.expression import Expr, constant, custom_operators, evaluate, map_parameters, parameters, without_names
from .._core.operators import ABS, CONSTANT, DIV, LOG, MUL, PARAMETER, POW, SQRT, VARIABLE
from .._core.template import Template
from .._noise.objective import Objective

_INFORMATION_ROWS = 20_000  # a sample of this many gives ln I to about 0.01


class Language(NamedTuple):
    """What a formula may be written in, for the count of its symbols."""

    shorthands: frozenset[str] = frozenset({"sqrt"})  # those of inv, square and sqrt that are one symbol
    template: Template = Template()  # which is free


def structure_nats(expr: Expr, language: Language) -> float:
    """k·ln n + Σ ln|c_j|, with small powers written in whichever way is shorter."""

    def cost(multiply_out: bool) -> float:
        symbols: list[str] = []

        def number(value: float) -> float:
            form = exact_form(value)
            if form.pi_power:
                symbols.extend(["pi", "*"] * abs(form.pi_power))
            symbols.pop() if form.pi_power and form.ratio == 1 else symbols.append("number")
            return form.nats

        def visit(node: Expr, protected: bool = False) -> float:
            op, args = node.op, node.args
            if op is CONSTANT:
                return number(node.value)
            exponent = args[1].value if op is POW and args[1].op is CONSTANT else None
            if op is ABS and protected:
                return visit(args[0])
            if multiply_out and exponent in (2, 3, 4) and args[0].op is VARIABLE:
                symbols.extend([MUL.name] * (int(exponent) - 1))
                return sum(visit(args[0]) for _ in range(int(exponent)))
            if exponent == 2 and "square" in language.shorthands:
                symbols.append("square")
                return visit(args[0])
            if op is DIV and args[0] == constant(1) and "inv" in language.shorthands:
                symbols.append("inv")
                return visit(args[1])
            if op is SQRT and "sqrt" not in language.shorthands:
                return visit(Expr(POW, (args[0], constant(0.5))))
            symbols.append("number" if op is PARAMETER else f"variable {node.name}" if op is VARIABLE else op.name)
            return sum(visit(arg, i == 0 and op in (POW, LOG, SQRT)) for i, arg in enumerate(args))

        integers = visit(language.template.inner(expr))
        return len(symbols) * math.log(len(set(symbols))) + integers

    return min(cost(False), cost(True))


def _totals(expr: Expr, objective: Objective, points: np.ndarray) -> np.ndarray:
    columns = objective.data.columns
    if custom_operators(expr) or points.size * columns.shape[1] > 1e7:
        return np.array([objective.total(evaluate(expr, columns, point)) for point in points])
    return objective.total(evaluate(expr, columns, points.T[..., None]))


def _precisions(expr: Expr, objective: Objective, total: float, sample: int) -> np.ndarray:
    """|θ_i|·√I_ii, with the observed information from second differences with steps that change χ² by about a tenth."""
    values, variance = np.array([node.value for node in parameters(expr)]), objective.variance(total)
    if (rows := len(objective.data)) > sample and not objective.data.is_correlated:
        objective = objective.on_rows(np.random.default_rng(0).integers(rows, size=sample))
        total = float(objective.total(evaluate(expr, objective.data.columns)))
        variance *= sample / rows
    signal = math.sqrt(objective.signal)
    steps = np.where(values == 0, 1, np.abs(values)) * min(0.1, 0.3 * np.sqrt(variance) / (signal or 1))
    precisions, pending = np.zeros(len(values)), np.arange(len(values))
    for _ in range(6):
        if not len(pending):
            break
        steps = np.maximum(steps, 1e-14 * np.abs(values))
        shifts = np.diag(steps)[pending]
        sides = _totals(expr, objective, values + np.vstack([shifts, -shifts])).reshape(2, -1)
        rise = np.maximum(sides.mean(axis=0) - total, 0) / variance
        precisions[pending] = np.sqrt(np.where(np.isfinite(rise), rise, 1)) * np.abs(values[pending]) / steps[pending]
        steps[pending] *= np.sqrt(0.1 / np.clip(rise, 1e-7, 1e5))
        pending = pending[(rise < 1e-3) | (rise > 1)]
    return precisions


def parameter_nats(precisions: np.ndarray) -> float:
    """Of parameters with these values of |θ|·√I."""
    return float(np.log(np.maximum(precisions, math.sqrt(12)) / math.sqrt(3)).sum())


class Description(NamedTuple):
    length: float
    reduced: Expr | None = None  # what it describes, if parameters were dropped


def describe(expr: Expr, objective: Objective, language: Language, sample: int = _INFORMATION_ROWS) -> Description:
    """Of the formula as it stands or simplified, whichever is shorter. The information is of a `sample` of rows."""
    forms = [without_names(expr)]
    try:
        simple = language.template.simplified(forms[0])
    except ArithmeticError:
        simple = forms[0]
    if simple != forms[0]:
        forms = [simple] if len(parameters(simple)) < len(parameters(expr)) else [simple, *forms]
    return min((_as_it_stands(form, objective, language, sample) for form in forms), key=lambda found: found.length)


def _as_it_stands(expr: Expr, objective: Objective, language: Language, sample: int) -> Description:
    total = float(objective.total(evaluate(expr, objective.data.columns)))
    if not math.isfinite(total):
        return Description(math.inf)
    with np.errstate(all="ignore"):
        precision = np.nan_to_num(_precisions(expr, objective, total, sample), posinf=1e16)
    length = float(objective.neg_log_likelihood(total) + structure_nats(expr, language) + parameter_nats(precision))
    if len(weak := np.flatnonzero(precision < math.sqrt(12))):
        # A parameter that cannot be told from zero is dropped, unless the formula cannot do without it.
        dropped = map_parameters(expr, lambda i, leaf: constant(0) if i in weak else leaf)
        try:
            dropped = language.template.simplified(dropped)
        except ArithmeticError:
            return Description(length)
        if (shorter := _as_it_stands(dropped, objective, language, sample)).length < length:
            return Description(shorter.length, shorter.reduced or dropped)
    return Description(length)
