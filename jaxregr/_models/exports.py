"""A formula as sympy and standalone NumPy code. Users' column names stay text in each."""

import keyword
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.exact import exact_form
from .._core.expression import Expr, columns_used, custom_operators, nodes, sum_of
from .._core.names import Variables
from .._core.operators import (
    ADD,
    CALLABLE,
    CONSTANT,
    DIV,
    FUNCTIONS,
    MUL,
    NEG,
    POW,
    SPECIAL,
    SUB,
    VARIABLE,
    Operator,
    SpecialOperator,
)
from .._core.optional import optional
from .._core.printer import to_text


def to_sympy(expr: Expr) -> Any:
    sympy = optional("sympy", "export")
    special: dict[Any, Any] = {
        ADD: operator.add,
        SUB: operator.sub,
        MUL: operator.mul,
        DIV: operator.truediv,
        POW: operator.pow,
    }
    special |= {NEG: operator.neg} | {
        CALLABLE[name]: function
        for name, function in {
            "abs": sympy.Abs,
            "maximum": sympy.Max,
            "minimum": sympy.Min,
            "square": lambda a: a**2,
            "expm1": lambda a: sympy.exp(a) - 1,
            "log1p": lambda a: sympy.log(1 + a),
            "log10": lambda a: sympy.log(a, 10),
            "log2": lambda a: sympy.log(a, 2),
            "sinc": lambda a: sympy.sinc(sympy.pi * a),
            "gammaln": lambda a: sympy.log(sympy.Abs(sympy.gamma(a))),
            "j0": lambda a: sympy.besselj(0, a),
            "j1": lambda a: sympy.besselj(1, a),
        }.items()
    }

    def convert(node: Expr) -> Any:
        if node.op is VARIABLE:
            return sympy.Symbol(node.name, real=True)
        if node.op is CONSTANT and (form := exact_form(node.value)).ratio.denominator <= 128:
            return sympy.Rational(*form.ratio.as_integer_ratio()) * sympy.pi**form.pi_power
        if not node.args:
            return sympy.Float(repr(node.value), 17)
        if node.op.custom:
            return sympy.Function(node.op.name)(*map(convert, node.args))
        return (special.get(node.op) or getattr(sympy, node.op.name.replace("arc", "a")))(*map(convert, node.args))

    return convert(expr)


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


class GroupTable(NamedTuple):
    names: list[str]  # of the parameters that vary
    values: dict[str, list[float]]  # by label


def to_python(exprs: Expr | list[Expr], variables: Variables, name: str, table: GroupTable | None = None) -> str:
    """A list of formulas gives a function that returns a list."""
    listed = exprs if isinstance(exprs, list) else [exprs]
    expr = sum_of(listed)
    if custom := custom_operators(expr):
        raise ValueError(f"the custom function {custom[0].name!r} cannot be written in NumPy; use model.function")
    if not name.isidentifier() or keyword.iskeyword(name) or name in FUNCTIONS or name == "pi":
        raise ValueError(f"name must be an identifier that is not a function's, not {name!r}")
    taken = [*variables, name, *(table.names if table else ())]
    numpy, special, group, lookup = (_unused(alias, taken) for alias in ("np", "special", "group", "values"))
    # These go by their module's name, since a column may have theirs.
    qualified = {op: Operator(f"{numpy if key == 'sinc' else special}.{key}", 1) for key, op in SPECIAL.items()}

    def renamed(node: Expr) -> Expr:
        return node._replace(op=qualified.get(node.op, node.op), args=tuple(map(renamed, node.args)))

    needs_scipy, expr = any(isinstance(node.op, SpecialOperator) for node in nodes(expr)), renamed(expr)
    imported = sorted({node.op.name for node in nodes(expr) if node.op.name in FUNCTIONS})
    imported += ["pi"] * bool(re.search(r"\bpi\b", to_text(expr)))
    lines = [f"import numpy as {numpy}", *[f"import scipy.special as {special}"] * needs_scipy]
    lines += [*[f"from numpy import {', '.join(imported)}"] * bool(imported), "", ""]
    lines.append(f"def {name}({', '.join([*variables, *[group] * bool(table)])}):")
    for identifier, key in variables.items():
        origin = f"  # column {key!r}" if isinstance(key, str) and key != identifier else ""
        lines.append(f"    {identifier} = {numpy}.asarray({identifier}, 'float64'){origin}")
    if table and table.names:
        lines += [f"    {lookup} = {{", *(f"        {label!r}: {row}," for label, row in table.values.items()), "    }"]
        whole = ".removesuffix('.0')" * (not any(label.endswith(".0") for label in table.values))
        rows = f"[{lookup}[f'{{label}}'{whole}] for label in {numpy}.ravel({group})]"
        shaped = f"{numpy}.transpose({rows}).reshape(-1, *{numpy}.shape({group}))"
        lines.append(f"    {', '.join(table.names)}, = {shaped}")
    constant = f"{numpy}.full_like({next(iter(variables))}, {{}})"
    body = ", ".join(("{}" if columns_used(part) else constant).format(to_text(renamed(part))) for part in listed)
    return "\n".join([*lines, f"    return [{body}]" if listed is exprs else f"    return {body}", ""])
