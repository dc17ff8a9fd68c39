"""Formula text to an expression. The text is parsed, and never run."""

import ast
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import TypeGuard

import numpy as np

from .expression import Expr, constant, parameter, variable
from .operators import ADD, CALLABLE, CONSTANT, DIV, FUNCTIONS, MUL, NEG, POW, SUB, Operator

MAX_LENGTH = 100_000
MAX_DEPTH = 150
_LONGEST_CHAIN, _GROUP = 100, 32  # a longer flat sum or product is grouped, so that it is not deep
_BINARY: dict[type, Operator] = {ast.Add: ADD, ast.Sub: SUB, ast.Mult: MUL, ast.Div: DIV, ast.Pow: POW}
_FAMILY: dict[type, tuple] = {op: pair for pair in ((ast.Add, ast.Sub), (ast.Mult, ast.Div)) for op in pair}
_FOREIGN = re.compile(r"[^\w+\-*/(). ,\x80-\U0010ffff]")


class _RefusalError(Exception):
    pass


def parse(text: str, variables: Sequence[str], functions: Mapping[str, Operator] = CALLABLE) -> Expr:
    """Names that are not variables, functions or `pi` become parameters with no value."""
    if not isinstance(text, str):
        raise TypeError(f"a formula must be text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    text = " ".join(text.split())
    try:
        if foreign := _FOREIGN.search(text):
            hint = {"^": "; write powers with **", "=": "; give only the right-hand side"}.get(foreign[0], "")
            raise _RefusalError(f"the character {foreign[0]!r} is not allowed{hint}")
        return _convert(ast.parse(text, mode="eval").body, variables, functions, MAX_DEPTH)
    except _RefusalError as error:
        reason = str(error)
    except SyntaxError as error:
        reason = f"{error.msg} at character {error.offset}"
    except RecursionError, MemoryError:
        reason = f"it is nested more than {MAX_DEPTH} deep, or has thousands of terms in a row"
    raise ValueError(f"formula {text if len(text) < 80 else text[:77] + '...'!r}: {reason}")


def unused_by(formulas: Sequence[object]) -> Callable[[str], bool]:
    """A test of a column's identifier. Anything but text may use any column."""
    if not all(isinstance(formula, str) for formula in formulas):
        return lambda name: False
    words = cache(
        lambda: set(re.findall(r"\w+(?!\w|\s*\()", unicodedata.normalize("NFKC", " + ".join(map(str, formulas)))))
    )
    return lambda name: name not in words()


def _convert(node: ast.expr, variables: Sequence[str], functions: Mapping[str, Operator], room: int) -> Expr:
    if room <= 0:
        raise RecursionError
    if type(node) is ast.Name:
        if node.id in variables:
            return _leaf(node.id, variables.index(node.id))
        if node.id in FUNCTIONS:
            raise _RefusalError(f"{node.id} is a function: write {node.id}(...)")
        return _leaf(node.id, None)
    if type(node) is ast.BinOp and type(node.op) in _BINARY:
        if not _continues(node.left, node):  # the usual case, for speed alone
            left = _convert(node.left, variables, functions, room - 1)
            return _folded(_BINARY[type(node.op)], (left, _convert(node.right, variables, functions, room - 1)))
        links = _chain(node)
        depth = len(links) - 1 if len(links) <= _LONGEST_CHAIN else _GROUP * math.ceil(math.log(len(links), _GROUP))
        rooms = (room - min(depth, len(links) - i) for i in range(len(links)))
        return _joined([(op, _convert(part, variables, functions, next(rooms))) for op, part in links])
    if type(node) is ast.Call and type(node.func) is ast.Name and not node.keywords:
        op = functions.get(node.func.id)
        if op is None:
            raise _RefusalError(f"unknown function {node.func.id!r}; the functions are {', '.join(sorted(functions))}")
        if len(node.args) != op.arity:
            raise _RefusalError(f"{op.name} takes {op.arity} argument(s), not {len(node.args)}")
        return _folded(op, tuple([_convert(arg, variables, functions, room - 1) for arg in node.args]))
    if type(node) is ast.Constant and isinstance(node.value, int | float) and not isinstance(node.value, bool):
        return _number(node.value)
    if type(node) is ast.UnaryOp and type(node.op) in (ast.USub, ast.UAdd):
        operand = _convert(node.operand, variables, functions, room - 1)
        return _folded(NEG, (operand,)) if type(node.op) is ast.USub else operand
    hint = " (write exp, not np.exp)" if isinstance(getattr(node, "func", node), ast.Attribute) else ""
    raise _RefusalError(f"{ast.unparse(node)[:80]!r} is not arithmetic{hint}")


def _continues(left: ast.expr, node: ast.BinOp) -> TypeGuard[ast.BinOp]:
    return type(left) is ast.BinOp and type(left.op) in _FAMILY.get(type(node.op), ())


def _chain(node: ast.BinOp) -> list[tuple[Operator, ast.expr]]:
    """The operands of a − b + c … or of a/b·c …, each with the operator before it."""
    links, rest = [(_BINARY[type(node.op)], node.right)], node.left
    while _continues(rest, node):
        links.append((_BINARY[type(rest.op)], rest.right))
        rest = rest.left
    return [(_BINARY[_FAMILY[type(node.op)][0]], rest), *reversed(links)]


def _joined(links: list[tuple[Operator, Expr]], longest: int = _LONGEST_CHAIN) -> Expr:
    if len(links) > longest:
        groups = [links[i : i + _GROUP] for i in range(0, len(links), _GROUP)]
        return _joined([(group[0][0], _joined(_relative_to_first(group))) for group in groups], _GROUP)
    result = links[0][1]
    for op, operand in links[1:]:
        result = _folded(op, (result, operand))
    return result


def _relative_to_first(group: list[tuple[Operator, Expr]]) -> list[tuple[Operator, Expr]]:
    """− a + b is − (a − b)."""
    opposite = {ADD: SUB, SUB: ADD, MUL: DIV, DIV: MUL} if group[0][0] in (SUB, DIV) else {}
    return [(opposite.get(op, op), operand) for op, operand in group]


@lru_cache(maxsize=1024)
def _leaf(name: str, column: int | None) -> Expr:
    if column is not None:
        return variable(column, name)
    return constant(math.pi) if name == "pi" else parameter(math.nan, name)


def _folded(op: Operator, args: tuple[Expr, ...]) -> Expr:
    if args[0].op is not CONSTANT or args[-1].op is not CONSTANT or op.custom:
        return Expr(op, args)
    with np.errstate(all="ignore"):
        return _number(op.on_host(*(arg.value for arg in args)))


def _number(value: float) -> Expr:
    if not abs(value) <= sys.float_info.max:
        raise _RefusalError("it holds a constant that is not a finite number")
    return constant(value)
