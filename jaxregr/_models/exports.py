"""A formula as LaTeX, sympy and standalone NumPy code. Users' column names stay text in each."""

import keyword
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.exact import exact_form
from .._core.expression import Expr, columns_used, custom_operators, nodes
from .._core.names import Variables
from .._core.operators import (
    ABS,
    ADD,
    CALLABLE,
    CONSTANT,
    DIV,
    EXP,
    FUNCTIONS,
    MUL,
    NEG,
    POW,
    SPECIAL,
    SQRT,
    SUB,
    VARIABLE,
    Operator,
    SpecialOperator,
)
from .._core.optional import optional
from .._core.printer import to_text

_GREEK = set("alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi rho sigma tau phi chi psi omega".split())  # noqa: SIM905
_LATEX_FUNCTIONS = {"sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "exp", "log"}
_LATEX_SPECIAL = {"gamma": r"\Gamma", "gammaln": r"\ln\Gamma", "j0": "J_{0}", "j1": "J_{1}"}
_LATEX_TEXT = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": r"\ ", "-": r"\text{-}", "<": "<{}", "`": "'"}
_LATEX_TEXT |= {character: "\\" + character for character in "_%$#&{}"} | {"|": r"\vert "}


def _latex_name(label: str) -> str:
    if match := re.fullmatch(r"([A-Za-z]+?)_?(\d*)", label, re.ASCII):
        stem = "\\" + match[1] if match[1] in _GREEK else match[1] if len(match[1]) == 1 else rf"\mathrm{{{match[1]}}}"
        return f"{stem}_{{{match[2]}}}" if match[2] else stem
    return r"\mathrm{" + "".join(_LATEX_TEXT.get(character, character) for character in " ".join(label.split())) + "}"


def to_latex(expr: Expr, labels: Sequence[str], digits: int | None) -> str:
    def bracketed(text: str) -> str:
        return rf"\left({text}\right)"

    def factor(node: Expr, may_be_negative: bool = False) -> str:
        text = show(node)
        return bracketed(text) if node.op in (ADD, SUB) or (text[0] == "-" and not may_be_negative) else text

    def show(node: Expr) -> str:
        op, args = node.op, node.args
        if op is VARIABLE:
            return _latex_name(labels[int(node.value)])
        if not args:
            text = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", to_text(node, digits))
            text = re.sub(r"\*\*(\d)", r"^{\1}", text).replace("*", " ").replace("pi", r"\pi")
            return re.sub(r"(-?)(.+)/\(?([^)]+)\)?", r"\1\\frac{\2}{\3}", text)
        if op is ADD or op is SUB:
            right = factor(args[1], may_be_negative=True)
            return f"{show(args[0])} {'-' if (op is SUB) != (right[0] == '-') else '+'} {right.removeprefix('-')}"
        if op is MUL:
            right = factor(args[1])
            joint = r" \cdot " if right[0].isdigit() or right.startswith(r"\frac") else r"\,"
            return factor(args[0], may_be_negative=True) + joint + right
        if op is DIV:
            top = show(args[0])
            sign = "-" if top[0] == "-" and args[0].op not in (ADD, SUB) else ""
            return rf"{sign}\frac{{{top.removeprefix(sign)}}}{{{show(args[1])}}}"
        if op is POW:
            base = show(args[0])
            plain = args[0].op in (VARIABLE, ABS) or re.fullmatch(r"[\d.]+", base)
            return f"{base if plain else bracketed(base)}^{{{show(args[1])}}}"
        if op is NEG:
            return "-" + factor(args[0])
        if op in (SQRT, ABS, EXP):
            return {SQRT: r"\sqrt{%s}", ABS: r"\left|%s\right|", EXP: r"\exp\left(%s\right)"}[op] % show(args[0])
        name = "\\" + op.name if op.name in _LATEX_FUNCTIONS else r"\operatorname{%s}" % op.name.replace("_", r"\_")  # noqa: UP031
        return (name if op.custom else _LATEX_SPECIAL.get(op.name, name)) + bracketed(", ".join(map(show, args)))

    return show(expr)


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


def to_python(expr: Expr, variables: Variables, name: str, table: GroupTable | None = None) -> str:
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
        rows = f"[{lookup}[f'{{label}}'] for label in {numpy}.ravel({group})]"
        lines.append(f"    {', '.join(table.names)}, = {numpy}.transpose({rows})")
    body = to_text(expr) if columns_used(expr) else f"{numpy}.full_like({next(iter(variables))}, {to_text(expr)})"
    return "\n".join([*lines, f"    return {body}", ""])
