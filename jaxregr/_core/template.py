"""A formula with slots for a search to fill. A plain search has one slot, and nothing around it.

A model is always held written out, over the data's columns. A slot's filling is read from it, and put back, over
variables of its own that stand for the slot's arguments.
"""

import ast
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from .expression import (
    Expr,
    call,
    evaluate,
    map_parameters,
    nodes,
    parameter,
    parameters,
    substitute,
    sum_of,
    variable,
    with_names,
    without_names,
)
from .operators import CALLABLE, PARAMETER, Operator
from .parser import MAX_LENGTH, parse
from .printer import to_text
from .simplify import simplify


class _SlotOperator(Operator):
    def __reduce__(self) -> Any:
        return "_BLANK" if self is _BLANK else (_SlotOperator, (self.name, self.arity))


_BLANK = _SlotOperator("f", 0)  # a slot over all the columns


class _Use(NamedTuple):
    path: tuple[int, ...]
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class Slot:
    name: str
    uses: tuple[_Use, ...]

    @classmethod
    def over(cls, arguments: tuple[Expr, ...]) -> Slot:
        """With nothing around it."""
        return cls(_BLANK.name, (_Use((), arguments),))

    @property
    def arguments(self) -> tuple[Expr, ...]:
        """Of its first use. A slot with none is over all the columns."""
        return self.uses[0].arguments

    @property
    def has_one_value(self) -> bool:
        """On each row, unlike the f of f(x) − f(y)."""
        return all(use.arguments == self.arguments for use in self.uses)

    def variables(self, names: Sequence[str]) -> list[Expr]:
        labels = [to_text(arg) for arg in self.arguments] or names
        return [variable(i, label) for i, label in enumerate(labels)]

    def values(self, columns: np.ndarray) -> np.ndarray:
        """Of its variables."""
        return np.array([evaluate(arg, columns) for arg in self.arguments]) if self.arguments else columns

    def filling(self, expr: Expr) -> Expr:
        if self._is_whole:
            return expr
        found = reduce(lambda node, step: node.args[step], self.uses[0].path, expr)
        stand_ins = dict(zip(self.arguments, self.variables(()), strict=True))

        def abstracted(node: Expr) -> Expr:
            return stand_ins.get(node) or node._replace(args=tuple(map(abstracted, node.args)))

        return without_names(abstracted(found) if stand_ins else found)

    def filled(self, expr: Expr, filling: Expr) -> Expr:
        if self._is_whole:
            return filling
        # Names tie the copies of a parameter together, and keep them apart from those of other slots.
        tied = len(self.uses) > 1
        filling = map_parameters(
            filling, lambda i, leaf: leaf._replace(name=f"{leaf.name}#{i} {self.name}" if leaf.name or tied else "")
        )
        for path, arguments in self.uses:
            expr = _put(expr, path, substitute(filling, arguments) if arguments else filling)
        return expr

    @property
    def _is_whole(self) -> bool:
        return self.uses == (((), ()),)


def _put(expr: Expr, path: tuple[int, ...], new: Expr) -> Expr:
    if not path:
        return new
    step, args = path[0], expr.args
    return expr._replace(args=(*args[:step], _put(args[step], path[1:], new), *args[step + 1 :]))


@dataclass(frozen=True)
class Template:
    frame: Expr = call(_BLANK)
    slot_operators: tuple[Operator, ...] = (_BLANK,)

    @classmethod
    def around(cls, function: Expr) -> Template:
        """A function of one variable, around one slot over all the columns."""
        return cls(substitute(without_names(function), [call(_BLANK)]))

    @classmethod
    def parsed(cls, text: str, names: Sequence[str]) -> Template:
        operators = _slots_in(text, names)
        template = cls(parse(text, names, CALLABLE | operators), tuple(operators.values()))
        if not operators:
            raise ValueError(f"the template {text!r} has no slot, such as f({names[0]}): give it to fit, or as a guess")
        for slot in template.slots:
            for argument in (argument for use in slot.uses for argument in use.arguments):
                if any(node.op in template.slot_operators for node in nodes(argument)):
                    raise ValueError(f"the template {text!r} has a slot inside the slot {slot.name}")
                if unknown := parameters(argument):
                    raise ValueError(
                        f"the slot {slot.name} takes {unknown[0].name!r}, but its arguments may hold only numbers "
                        f"and the variables, which are {', '.join(names)}"
                    )
        return template

    @cached_property
    def slots(self) -> list[Slot]:
        def uses(node: Expr, op: Operator, path: tuple[int, ...]) -> Iterator[_Use]:
            if node.op is op:
                yield _Use(path, node.args)
            for i, arg in enumerate(node.args):
                yield from uses(arg, op, (*path, i))

        return [Slot(op.name, tuple(uses(self.frame, op, ()))) for op in self.slot_operators]

    @property
    def is_plain(self) -> bool:
        return self.frame.op is _BLANK

    @property
    def names_columns(self) -> bool:
        """Otherwise its one slot is over all of them, and the rest is a function of that slot alone."""
        return self.slot_operators != (_BLANK,)

    @property
    def has_unknowns(self) -> bool:
        """Beside any one slot."""
        return len(self.slots) > 1 or bool(parameters(self.frame))

    def fillings(self, expr: Expr) -> list[Expr]:
        return [slot.filling(expr) for slot in self.slots]

    def inner(self, expr: Expr) -> Expr:
        """All that the search wrote, as one formula whose symbols can be counted."""
        return expr if self.is_plain else sum_of(self.fillings(expr))

    def filled(self, fillings: Iterable[Expr], expr: Expr | None = None) -> Expr:
        """In place of those of `expr`; by default, in the frame, whose parameters have no values."""
        expr = expr or self.frame
        for slot, filling in zip(self.slots, fillings, strict=False):
            expr = slot.filled(expr, filling)
        return expr

    def constant(self, value: float = math.nan) -> Expr:
        return self.filled(itertools.repeat(parameter(value)))

    def simplified(self, expr: Expr) -> Expr:
        return self.filled(map(simplify, self.fillings(expr)), expr)

    def with_names(self, expr: Expr, taken: Sequence[str]) -> Expr:
        """With the frame's parameters as its user named them, and the others numbered."""

        def restored(part: Expr, node: Expr) -> Expr:
            if part.op in self.slot_operators:
                return node
            if part.op is PARAMETER and node.op is PARAMETER and self.names_columns:
                return node._replace(name=part.name)
            return node._replace(args=tuple(map(restored, part.args, node.args, strict=True)))

        own = {leaf.name for leaf in parameters(self.frame) if self.names_columns}
        return with_names(restored(self.frame, without_names(expr)), taken, own)


def _slots_in(text: str, names: Sequence[str]) -> dict[str, Operator]:
    """The called names that are no functions. Faults in the text are left for the parser to report."""
    try:
        calls = [node for node in ast.walk(ast.parse(" ".join(text[:MAX_LENGTH].split()))) if type(node) is ast.Call]
    except SyntaxError, RecursionError, MemoryError, TypeError, ValueError, AttributeError:
        return {}
    found: dict[str, Operator] = {}
    for node in sorted(calls, key=lambda node: node.col_offset):
        if type(node.func) is not ast.Name or (name := node.func.id) in CALLABLE:
            continue
        if name in names:
            raise ValueError(f"the template {text!r} calls the variable {name}: is a * missing?")
        words = [{leaf.id for leaf in ast.walk(arg) if type(leaf) is ast.Name} for arg in node.args]
        if not words or any(some.isdisjoint(names) for some in words):
            raise ValueError(f"each argument of the slot {name} must use a variable; they are {', '.join(names)}")
        found.setdefault(name, _SlotOperator(name, len(node.args)))
    return found
