"""The one representation of a formula: an immutable tree of operators over variables and numbers."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .operators import ADD, CONSTANT, MUL, PARAMETER, POW, VARIABLE, Operator


class Expr(NamedTuple):
    """A node. `value` is a number's value (NaN for a parameter that has none yet) or a variable's column.

    Parameters that share a name are one parameter; each nameless one stands alone.
    """

    op: Operator
    args: tuple[Expr, ...] = ()
    value: float = 0.0
    name: str = ""


def variable(column: int, name: str) -> Expr:
    return Expr(VARIABLE, (), column, name)


def parameter(value: float = math.nan, name: str = "") -> Expr:
    return Expr(PARAMETER, (), value, name)


def constant(value: float) -> Expr:
    return Expr(CONSTANT, (), float(value))


def call(op: Operator, *args: Expr) -> Expr:
    return Expr(op, args)


def is_number(expr: Expr) -> bool:
    return expr.op is PARAMETER or expr.op is CONSTANT


def sum_of(terms: Sequence[Expr]) -> Expr:
    """Long sums are grouped, so that their depth stays far from Python's recursion limit."""
    if len(terms) > 50:
        terms = [sum_of(terms[i : i + 50]) for i in range(0, len(terms), 50)]
    return reduce(lambda left, right: call(ADD, left, right), terms)


def product_of_powers(bases: Sequence[Expr], exponents: Sequence[Expr]) -> Expr:
    factors = [
        base if power == constant(1) else call(POW, base, power)
        for base, power in zip(bases, exponents, strict=True)
        if power != constant(0)
    ]
    return reduce(lambda a, b: call(MUL, a, b), factors) if factors else constant(1)


def nodes(expr: Expr) -> list[Expr]:
    """Every node, parents first and left to right."""
    found, pending = [], [expr]
    while pending:
        node = pending.pop()
        found.append(node)
        pending += node.args[::-1]
    return found


def parameters(expr: Expr) -> list[Expr]:
    """The distinct parameters, in order of first appearance."""
    return list({node.name or i: node for i, node in enumerate(nodes(expr)) if node.op is PARAMETER}.values())


def listing_order(names: Sequence[str]) -> list[int]:
    """Users see numbered parameters (b1, b2, ...) by number, and any others in order of first appearance."""
    stems = {name.rstrip("0123456789") for name in names}
    numbered = len(stems) == 1 and stems.isdisjoint(names)
    return sorted(range(len(names)), key=lambda i: (len(names[i]), names[i]) if numbered else (i, ""))


def columns_used(expr: Expr) -> set[int]:
    return {int(node.value) for node in nodes(expr) if node.op is VARIABLE}


def custom_operators(expr: Expr) -> list[Operator]:
    """The users' functions in it that NumPy's cannot express."""
    return [node.op for node in nodes(expr) if node.op.custom]


def map_leaves(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    return Expr(expr.op, tuple([map_leaves(arg, change) for arg in expr.args])) if expr.args else change(expr)


def map_parameters(expr: Expr, change: Callable[[int, Expr], Expr]) -> Expr:
    """Replace each parameter, given its position in `parameters(expr)`."""
    positions: dict[str | int, int] = {}

    def visit(leaf: Expr) -> Expr:
        if leaf.op is not PARAMETER:
            return leaf
        return change(positions.setdefault(leaf.name or len(positions), len(positions)), leaf)

    return map_leaves(expr, visit)


def with_values(expr: Expr, values: Array) -> Expr:
    return map_parameters(expr, lambda i, leaf: parameter(float(values[i]), leaf.name))


def with_names(expr: Expr, taken: Iterable[str] = (), kept: Collection[str] = ()) -> Expr:
    """Name the parameters c0, c1, ..., avoiding the variables' names, but for those whose names are `kept`."""
    prefix, taken = "c", [*taken, *kept]
    while any(name.startswith(prefix) and name[len(prefix) :].isdigit() for name in taken):
        prefix += "_"
    numbers = {i: n for n, i in enumerate(i for i, leaf in enumerate(parameters(expr)) if leaf.name not in kept)}
    return map_parameters(
        expr, lambda i, leaf: parameter(leaf.value, f"{prefix}{numbers[i]}") if i in numbers else leaf
    )


def without_names(expr: Expr) -> Expr:
    """Only a parameter that appears more than once needs its name."""
    uses = Counter(node.name for node in nodes(expr) if node.op is PARAMETER)
    return map_parameters(
        expr, lambda i, leaf: parameter(leaf.value, f"_{i}" if leaf.name and uses[leaf.name] > 1 else "")
    )


def variables_as_parameters(expr: Expr) -> Expr:
    """So that it has slopes to them. Each is named by its column's number."""
    return map_leaves(expr, lambda leaf: parameter(0, str(int(leaf.value))) if leaf.op is VARIABLE else leaf)


def substitute(template: Expr, arguments: Sequence[Expr] | Mapping[int, Expr]) -> Expr:
    """Put `arguments[i]` in place of the variable of column i."""
    return map_leaves(template, lambda leaf: arguments[int(leaf.value)] if leaf.op is VARIABLE else leaf)


def sites(expr: Expr) -> Iterator[tuple[Expr, Operator | None, Callable[[Expr], Expr]]]:
    """Each subtree, the operator above it, and a function that rebuilds the whole with that subtree replaced."""

    def visit(
        node: Expr, above: Operator | None, rebuild: Callable[[Expr], Expr]
    ) -> Iterator[tuple[Expr, Operator | None, Callable[[Expr], Expr]]]:
        yield node, above, rebuild
        for i, arg in enumerate(node.args):
            yield from visit(arg, node.op, partial(put, node, i, rebuild))

    def put(parent: Expr, i: int, rebuild: Callable[[Expr], Expr], new: Expr) -> Expr:
        return rebuild(Expr(parent.op, (*parent.args[:i], new, *parent.args[i + 1 :])))

    return visit(expr, None, lambda new: new)


def _evaluate(expr: Expr, columns: Array, values: Array, on_host: bool) -> Array:
    positions: dict[str | int, int] = {}

    def visit(node: Expr) -> Array:
        op = node.op
        if op is VARIABLE:
            return columns[int(node.value)]
        if op is PARAMETER and values is not None:
            return values[positions.setdefault(node.name or len(positions), len(positions))]
        if not node.args:
            return node.value
        args = [visit(arg) for arg in node.args]
        if op is POW and node.args[1].op is CONSTANT and args[1].is_integer() and abs(args[1]) < 64:
            args[1] = int(args[1])  # faster, and differentiable at negative bases
        return op.on_host(*args) if on_host else op.on_device(*args)

    return visit(expr)


def evaluate_in_own_dtype(expr: Expr, columns: Array, values: Array = None) -> Array:
    with np.errstate(all="ignore"):
        return _evaluate(expr, columns, values, on_host=True)


def evaluate(expr: Expr, columns: np.ndarray, values: Array = None) -> np.ndarray:
    """Float64 values by NumPy, one for each row of `columns` (variables, rows). Undefined ones are NaN."""
    result = evaluate_in_own_dtype(expr, columns, values)
    if expr.args and not expr.op.custom and result.shape == columns.shape[1:]:
        return result.astype(np.float64, copy=False)
    return np.array(np.broadcast_to(result, np.broadcast_shapes(np.shape(result), columns.shape[1:])), np.float64)


def trace(expr: Expr, columns: Array, values: Array) -> Array:
    """The same by JAX, in the arguments' dtype. A formula with no variable gives a scalar."""
    return _evaluate(expr, columns, values, on_host=False)
