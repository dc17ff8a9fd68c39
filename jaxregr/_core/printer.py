"""An expression as Python text that evaluates to the same values."""

import math

from .exact import exact_form
from .expression import Expr, is_number
from .operators import ADD, CONSTANT, DIV, MUL, NEG, PARAMETER, POW, SUB, VARIABLE

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)


def to_text(expr: Expr, digits: int | None = None, names: bool = False) -> str:
    """Parameters are written in full, to `digits` significant digits, or by name."""

    def wrapped(node: Expr, binding: int) -> str:
        text, own = show(node)
        return text if own >= binding else f"({text})"

    def show(node: Expr) -> tuple[str, int]:
        op, args = node.op, node.args
        if op is VARIABLE or (op is PARAMETER and names):
            return node.name, _ATOM
        if op is CONSTANT:
            return _constant(node.value, digits)
        if op is PARAMETER:
            return _decimal(node.value, digits)
        if op is NEG:
            if args[0].op in (MUL, DIV) and not is_number(lead := _lead(args[0])) and lead.op is not NEG:
                return "-" + show(args[0])[0], _PRODUCT
            return "-" + wrapped(args[0], _POWER), _SIGN
        if op is POW:
            return f"{wrapped(args[0], _ATOM)}**{wrapped(args[1], _POWER)}", _POWER
        if op is ADD or op is SUB:
            left, right = wrapped(args[0], _SUM), wrapped(args[1], _PRODUCT)
            minus = (op is SUB) != right.startswith("-")
            return f"{left} {'-' if minus else '+'} {right.removeprefix('-')}", _SUM
        if op is MUL or op is DIV:
            return f"{wrapped(args[0], _PRODUCT)}{op.name}{wrapped(args[1], _POWER)}", _PRODUCT
        return f"{op.name}({', '.join(show(arg)[0] for arg in args)})", _ATOM

    return show(expr)[0]


def node_count(expr: Expr) -> int:
    """The nodes of the printed formula: each number of either sign, variable, operator and call is one."""
    if expr.op is CONSTANT and not expr.value.is_integer():
        text = _constant(expr.value, None)[0].replace("**", "^")
        return 1 + 2 * sum(map(text.count, "*/^")) + text.startswith("-pi")
    if expr.op is NEG and is_number(expr.args[0]):
        return node_count(expr.args[0])
    # a + -b is printed as a - b.
    merged = expr.op in (ADD, SUB) and (lead := _lead(expr.args[1])).op is NEG and not is_number(lead.args[0])
    return 1 - merged + sum(map(node_count, expr.args))


def _lead(expr: Expr) -> Expr:
    return _lead(expr.args[0]) if expr.op in (MUL, DIV) else expr


def _decimal(value: float, digits: int | None) -> tuple[str, int]:
    return repr(value) if digits is None else f"{value:.{digits}g}", _SIGN if math.copysign(1, value) < 0 else _ATOM


def _constant(value: float, digits: int | None) -> tuple[str, int]:
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value)), _SIGN if value < 0 else _ATOM
    form = exact_form(value)
    top, bottom = form.ratio.as_integer_ratio()
    if not form.pi_power:
        return (f"{top}/{bottom}", _PRODUCT) if 1 < bottom <= 128 and 10**7 % bottom else _decimal(value, digits)
    pi = "pi" if abs(form.pi_power) == 1 else f"pi**{abs(form.pi_power)}"
    if form.pi_power < 0:
        return f"{top}/{pi}" if bottom == 1 else f"{top}/({bottom}*{pi})", _PRODUCT
    text = {1: pi, -1: f"-{pi}"}.get(top, f"{top}*{pi}") + (f"/{bottom}" if bottom > 1 else "")
    return text, _ATOM if text == "pi" else _PRODUCT
