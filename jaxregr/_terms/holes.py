"""The long parts of a formula that have fewer or simpler arguments than the whole, and what y asks of a part."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from .._core.derivatives import linearised
from .._core.expression import Expr, call, columns_used, constant, map_parameters, nodes, parameter, sites
from .._core.operators import ADD, CONSTANT, DIV, MUL, NEG, POW, SUB, VARIABLE, Operator

_NEWTON_STEPS = 12
_NODES, _NODES_PER_VARIABLE = 7, 3  # beyond which a part is long
_INVERSES = {ADD: SUB, MUL: DIV}

_Operand = tuple[Operator, Expr]  # with the operator that joins it to the others


class Hole(NamedTuple):
    arguments: tuple[Expr, ...]
    part: Expr
    filled: Callable[[Expr], Expr]  # the whole, with something else in the part's place

    @property
    def frame(self) -> Expr:
        """The whole, with the part as its only parameter."""
        whole = self.filled(mark := parameter(name="the part"))
        return map_parameters(whole, lambda _, leaf: mark if leaf.name == mark.name else constant(leaf.value))


def _operands(node: Expr, op: Operator, inverted: bool = False) -> Iterator[_Operand]:
    if op is MUL and node.op is POW and node.args[1].op is CONSTANT and node.args[1].value.is_integer():
        yield from ((own, call(POW, base, node.args[1])) for own, base in _operands(node.args[0], op, inverted))
        return
    if node.op not in (op, _INVERSES[op]):
        yield _INVERSES[op] if inverted else op, node
        return
    yield from _operands(node.args[0], op, inverted)
    yield from _operands(node.args[1], op, inverted != (node.op is not op))


def _joined(operands: list[_Operand], first: Expr) -> Expr:
    return reduce(lambda left, operand: call(operand[0], left, operand[1]), operands, first)


def _beside(rebuild: Callable[[Expr], Expr], others: list[_Operand], part: Expr) -> Expr:
    return rebuild(_joined(others, part))


def _variables(expr: Expr) -> dict[int, Expr]:
    return dict(sorted({int(node.value): node for node in nodes(expr) if node.op is VARIABLE}.items()))


def holes(expr: Expr) -> list[Hole]:
    return [*_inner_holes(expr), *_outer_holes(expr)]


def _outer_holes(expr: Expr) -> Iterator[Hole]:
    """The whole, as a function of a short subexpression in place of a variable that it has nowhere else."""
    leaves, every = _variables(expr), nodes(expr)
    if len(every) <= 2 * _NODES + _NODES_PER_VARIABLE * len(leaves):
        return
    # A product of powers is left to the merging of columns, which is told its exponents by the slopes.
    short = [node for node in every if len(nodes(node)) <= _NODES]
    cores = [node for node in short if node.op in (ADD, SUB) and len(columns_used(node)) > 1]
    cores += [node for node in short if len(node.args) == 1 and node.op is not NEG]
    for column, leaf in leaves.items():
        for core in dict.fromkeys(cores):
            if every.count(core) * nodes(core).count(leaf) == every.count(leaf):
                shared = map_parameters(core, lambda i, own: parameter(own.value, f"core {i}"))
                yield Hole(tuple((leaves | {column: shared}).values()), expr, lambda part: part)


def _inner_holes(expr: Expr) -> list[Hole]:
    """Each holds all the terms of one sum, or factors of one product, that use no other variables. Longest first."""
    found, everything, leaves = list[Hole](), columns_used(expr), _variables(expr)
    for node, above, rebuild in sites(expr):
        op = next((op for op, inverse in _INVERSES.items() if node.op in (op, inverse)), None)
        if op is None or above in (op, _INVERSES[op]):
            continue
        operands = [(operand, columns_used(operand[1])) for operand in _operands(node, op)]
        for own in dict.fromkeys(tuple(sorted(used)) for _, used in operands if used and used != everything):
            inside, outside = ([o for o, used in operands if used.issubset(own) == side] for side in (True, False))
            found.append(
                Hole(
                    tuple(leaves[i] for i in own),
                    _joined(inside, constant(op is MUL)),
                    partial(_beside, rebuild, outside),
                )
            )

    def length(hole: Hole) -> float:
        return (len(nodes(hole.part)) - _NODES) / len(hole.arguments)

    return sorted((hole for hole in found if length(hole) > _NODES_PER_VARIABLE), key=length, reverse=True)


@np.errstate(all="ignore")
def asked_of(
    frame: Expr, values: np.ndarray, columns: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the frame's one parameter, which now has `values`, would have to be on each row for the whole to be y; and
    the weights of its errors."""
    values, reach = np.where(np.isfinite(values) & (values != 0), values, 1), np.ones(len(y))
    slopes, found = linearised(frame, columns, values[None])
    for _ in range(_NEWTON_STEPS):
        trial = values + reach * (y - found) / slopes
        new_slopes, new = linearised(frame, columns, trial[None])
        better = (np.abs(y - new) < np.abs(y - found)) & (new_slopes != 0)
        values, slopes, found = np.where(better, (trial, new_slopes, new), (values, slopes, found))
        reach = np.where(better, np.minimum(2 * reach, 1), reach / 4)
    target = values + (y - found) / slopes
    usable = np.isfinite(target)
    return np.where(usable, target, values), np.where(usable, weights * np.abs(slopes), 0)
