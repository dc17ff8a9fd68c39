"""Formulas, values with their errors, and tables as LaTeX. Users' names stay text. It needs only amsmath."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import lookup

from .._core.expression import Expr
from .._core.operators import ABS, ADD, DIV, EXP, MUL, NEG, PARAMETER, POW, SQRT, SUB, VARIABLE
from .._core.printer import to_text

_GREEK = set("alpha beta gamma delta epsilon eta theta kappa lambda mu nu xi rho sigma tau phi chi psi omega".split())  # noqa: SIM905
_FUNCTIONS = {"sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "exp", "log"}
_SPECIAL = {"gamma": r"\Gamma", "gammaln": r"\ln\Gamma", "j0": "J_{0}", "j1": "J_{1}"}
_SPECIAL |= {"log10": r"\log_{10}", "log2": r"\log_{2}"}
_TEXT = {"\\": r"\backslash ", "^": r"\wedge ", "~": r"\sim ", " ": r"\ ", "-": r"\text{-}", "<": "<{}", "`": "'"}
_TEXT |= {character: "\\" + character for character in "_%$#&{}"} | {"|": r"\vert "}
_CAPITALS = {"Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"}
_TEXT |= {
    lookup(f"GREEK {'CAPITAL' if word in _CAPITALS else 'SMALL'} LETTER {word.replace('ambda', 'amda')}"): f"\\{word} "
    for word in _GREEK | _CAPITALS
}
_TEXT |= {"µ": r"\mu ", "°": r"{}^{\circ}", "²": "{}^{2}", "³": "{}^{3}"}


def name(label: str) -> str:
    if match := re.fullmatch(r"([A-Za-z]+?)_?(\d*)", label, re.ASCII):
        stem = "\\" + match[1] if match[1] in _GREEK else match[1] if len(match[1]) == 1 else rf"\mathrm{{{match[1]}}}"
        return f"{stem}_{{{match[2]}}}" if match[2] else stem
    return _text(label)


def _text(label: str) -> str:
    return r"\mathrm{" + "".join(_TEXT.get(character, character) for character in " ".join(label.split())) + "}"


def formula(expr: Expr, labels: Sequence[str], digits: int | None, names: bool = False) -> str:
    """With its parameters in full, to so many digits, or by name."""

    def bracketed(text: str) -> str:
        return rf"\left({text}\right)"

    def factor(node: Expr, may_be_negative: bool = False) -> str:
        text = show(node)
        return bracketed(text) if node.op in (ADD, SUB) or (text[0] == "-" and not may_be_negative) else text

    def show(node: Expr) -> str:
        op, args = node.op, node.args
        if op is VARIABLE:
            return name(labels[int(node.value)])
        if op is PARAMETER and names:
            return name(node.name)
        if not args:
            text = _with_power(to_text(node, digits))
            text = re.sub(r"\*\*(\d)", r"^{\1}", text).replace("*", " ").replace("pi", r"\pi")
            return re.sub(r"(-?)(.+)/\(?([^)]+)\)?", r"\1\\frac{\2}{\3}", text)
        if op is ADD or op is SUB:
            right = factor(args[1], may_be_negative=True)
            return f"{show(args[0])} {'-' if (op is SUB) != (right[0] == '-') else '+'} {right.removeprefix('-')}"
        if op is MUL:
            left, right = factor(args[0], may_be_negative=True), factor(args[1])
            both_words = right.startswith(r"\mathrm") and re.search(r"\\mathrm\{[^}]*\}$", left)
            return (
                left + (r" \cdot " if right[0].isdigit() or right.startswith(r"\frac") or both_words else r"\,") + right
            )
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
        head = "\\" + op.name if op.name in _FUNCTIONS else r"\operatorname{%s}" % op.name.replace("_", r"\_")  # noqa: UP031
        return (head if op.custom else _SPECIAL.get(op.name, head)) + bracketed(", ".join(map(show, args)))

    return show(expr)


def number(value: float, digits: int = 4) -> str:
    return _with_power(f"{value:.{digits}g}").replace("inf", r"\infty")


def _with_power(text: str) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text)


def with_error(value: float, error: float) -> str:
    """The error to two digits, and the value to the same place."""
    if not 1e-15 * abs(value) < error < math.inf:
        return number(value, 6) + r" \pm \infty" * bool(error == math.inf)
    place, power = int(f"{error:.1e}".partition("e")[2]) - 1, math.floor(math.log10(max(abs(value), error)))
    power *= place > 0 or power < -3
    both = r" \pm ".join(f"{part / 10.0**power:.{power - place}f}" for part in (value, error))
    return rf"({both}) \cdot 10^{{{power}}}" if power else both


def parameter_name(label: str) -> str:
    """A group's label becomes a subscript."""
    stem, _, group = label.partition("[")
    return f"{{{name(stem)}}}_{{{_text(group[:-1])}}}" if group else name(stem)


def unit(text: str) -> str:
    return re.sub(r"\*\*([\d.]+)", r"^{\1}", _text(text)).replace("*", r"\,")


def display(mathematics: str) -> str:
    return f"\\begin{{equation}}\n{mathematics}\n\\end{{equation}}\n"


def tabular(alignment: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" & ".join(cells) + r" \\" for cells in [heads, *rows]]
    begin = f"\\begin{{tabular}}{{{alignment}}}"
    return "\n".join([begin, r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", r"\end{tabular}", ""])


def parameter_table(
    names: Sequence[str], values: Iterable[float], errors: Iterable[float], units: Mapping[str, str]
) -> str:
    count = 2 + any(units.values())
    rows = [
        [
            f"${cell}$"
            for cell in (parameter_name(label), with_error(value, error), unit(units.get(label.partition("[")[0], "")))
        ][:count]
        for label, value, error in zip(names, values, errors, strict=True)
    ]
    return tabular("l" * count, ["Parameter", "Value", "Unit"][:count], rows) if rows else ""
