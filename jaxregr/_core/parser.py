"""Formula text to an expression. The text is parsed, and never run."""

import ast
import math
import re
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from .expression import Expr, constant, parameter, variable
from .operators import ADD, CONSTANT, DIV, FUNCTIONS, MUL, NEG, POW, SUB, Operator

MAX_LENGTH = 100_000
MAX_DEPTH = 150
_BINARY = {ast.Add: ADD, ast.Sub: SUB, ast.Mult: MUL, ast.Div: DIV, ast.Pow: POW}
_FOREIGN = re.compile(r"[^\w+\-*/(). ,\x80-\U0010ffff]")


def parse(text: str, variables: Sequence[str], functions: Mapping[str, Operator] = FUNCTIONS) -> Expr:
    """Names that are not variables, functions or `pi` become parameters with no value."""
    if not isinstance(text, str):
        raise TypeError(f"a formula must be text, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    text = " ".join(text.split())

    def refuse(reason: str) -> ValueError:
        return ValueError(f"formula {text if len(text) < 80 else text[:77] + '...'!r}: {reason}")

    def apply(op: Operator, *args: Expr) -> Expr:
        if args[0].op is not CONSTANT or args[-1].op is not CONSTANT or op.custom:
            return Expr(op, args)
        with np.errstate(all="ignore"):
            return number(op.on_host(*(arg.value for arg in args)))

    def number(value: float) -> Expr:
        if not abs(value) <= sys.float_info.max:
            raise refuse("it holds a constant that is not a finite number")
        return constant(value)

    def convert(node: ast.expr, depth: int) -> Expr:
        if depth > MAX_DEPTH:
            raise refuse(f"it is nested more than {MAX_DEPTH} deep")
        if type(node) is ast.BinOp and type(node.op) in _BINARY:
            return apply(_BINARY[type(node.op)], convert(node.left, depth + 1), convert(node.right, depth + 1))
        if type(node) is ast.Name:
            if node.id in variables:
                return variable(variables.index(node.id), node.id)
            if node.id in functions:
                raise refuse(f"{node.id} is a function: write {node.id}(...)")
            return constant(math.pi) if node.id == "pi" else parameter(math.nan, node.id)
        if type(node) is ast.Call and type(node.func) is ast.Name and not node.keywords:
            op = functions.get(node.func.id)
            if op is None:
                raise refuse(f"unknown function {node.func.id!r}; the functions are {', '.join(sorted(functions))}")
            if len(node.args) != op.arity:
                raise refuse(f"{op.name} takes {op.arity} argument(s), not {len(node.args)}")
            return apply(op, *[convert(arg, depth + 1) for arg in node.args])
        if type(node) is ast.Constant and isinstance(node.value, int | float) and not isinstance(node.value, bool):
            return number(node.value)
        if type(node) is ast.UnaryOp and type(node.op) in (ast.USub, ast.UAdd):
            operand = convert(node.operand, depth + 1)
            return apply(NEG, operand) if type(node.op) is ast.USub else operand
        hint = " (write exp, not np.exp)" if isinstance(getattr(node, "func", node), ast.Attribute) else ""
        raise refuse(f"{ast.get_source_segment(text, node)!r} is not arithmetic{hint}")

    if foreign := _FOREIGN.search(text):
        hint = {"^": "; write powers with **", "=": "; give only the right-hand side"}.get(foreign[0], "")
        raise refuse(f"the character {foreign[0]!r} is not allowed{hint}")
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError as error:
        raise refuse(f"{error.msg} at character {error.offset}") from None
    except (RecursionError, MemoryError):
        raise refuse(f"it is nested more than {MAX_DEPTH} deep") from None
    return convert(tree.body, 1)
