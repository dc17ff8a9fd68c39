"""Physical units: the products of columns that have y's or none, and the units that a formula's parameters need."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from .expression import Expr, columns_used, evaluate, nodes, parameters
from .names import Variables, by_column
from .operators import (
    ABS,
    ADD,
    CONSTANT,
    DIV,
    FUNCTIONS,
    IDENTITY,
    MUL,
    NEG,
    PARAMETER,
    POW,
    SQRT,
    SQUARE,
    SUB,
    VARIABLE,
)
from .optional import optional

_TOLERANCE = 1e-7
_MOST_SUBSETS, _MOST_FOUND = 3000, 24
_LONGEST = 200  # characters
_POWER_OF_A_NUMBER = re.compile(r"(?<![^\W\d])\d[\s).]*(\*\*|\^)")  # 9**9**9 would take pint for ever
_KEEPS_UNITS = {NEG, ABS, IDENTITY}
_LOGARITHMS = {FUNCTIONS[name] for name in ("log", "log10", "log2")}
_NEEDS_EQUAL_UNITS = {ADD, SUB, FUNCTIONS["maximum"], FUNCTIONS["minimum"]}


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is a vector: the exponents of its base dimensions, and last the logarithm of its size."""

    columns: np.ndarray  # (variables, dimensions + 1)
    y: np.ndarray
    dimensions: tuple[str, ...]
    named: dict[str, np.ndarray]  # the units that the user's were made of

    @classmethod
    def of(cls, x_units: Any, y_units: Any, variables: Variables) -> Units | None:
        if x_units is None and y_units is None:
            return None
        if x_units is None or y_units is None:
            raise ValueError("give both x_units and y_units; write '' for a pure number")
        given = by_column(x_units, variables, "x_units")
        if missing := [key for i, key in enumerate(variables.values()) if i not in given]:
            raise ValueError(f"x_units lacks the column {missing[0]!r}; write '' for a pure number")
        registry = _registry()
        units = [_parsed(registry, text) for text in [*(given[i] for i in range(len(variables))), y_units]]
        parts = {f"{registry.Unit(name):~}": registry.Unit(name) for unit in units for name in unit._units}
        dimensions = sorted({name for unit in parts.values() for name in unit.dimensionality})

        def vector(unit: Any) -> np.ndarray:
            size = registry.get_root_units(unit, check_nonmult=False)[0]
            return np.array([*(unit.dimensionality[name] for name in dimensions), math.log(abs(size))], float)

        *columns, y = map(vector, units)
        named = {name: vector(unit) for name, unit in parts.items()}
        return cls(np.array(columns), y, tuple(name.strip("[]") for name in dimensions), named)

    def with_columns(self, chosen: Sequence[int] | None) -> Units:
        return self if chosen is None else replace(self, columns=self.columns[list(chosen)])

    def scales_of_y(self) -> list[np.ndarray]:
        """The exponents of products of the columns that have y's dimensions, those of fewest columns first."""
        return list(_combinations(self.columns[:, :-1], self.y[:-1]))

    def pure_numbers(self) -> list[np.ndarray]:
        """The exponents of short products of no dimension, of which all others are products."""
        found, chosen = [], list[np.ndarray]()
        for i, column in enumerate(self.columns[:, :-1]):
            others = _combinations(np.delete(self.columns[:, :-1], i, axis=0), column)
            found += [_in_whole_numbers(np.insert(-exponents, i, 1)) for exponents in others]
        for exponents in sorted(found, key=lambda exponents: np.abs(exponents).sum()):
            if np.linalg.matrix_rank([*chosen, exponents]) > len(chosen):
                chosen.append(exponents)
        return chosen

    def obstacle(self) -> str:
        """Why no product of the columns has y's dimensions, if none has."""
        columns, y = self.columns[:, :-1], self.y[:-1]
        if _solution(columns.T, y) is not None:
            return ""
        absent = [
            name for name, own, theirs in zip(self.dimensions, y, columns.T, strict=True) if own and not any(theirs)
        ]
        cause = f"no column has a unit of {absent[0]}" if absent else "their dimensions come in other proportions"
        return (
            f"No product of the columns has the units of y, {self.text(self.y)}: {cause}. A parameter must have units."
        )

    def allow(self, expr: Expr) -> bool:
        """Before fitting: whether some units for its parameters, and some exponents, could make it consistent."""
        return _solution(*self._equations(expr, fitted=False)) is not None

    def of_parameters(self, expr: Expr) -> np.ndarray | None:
        """Units that make it consistent, as few as can be; None if there are none. Those of its parameters are
        followed by those that its logarithms' arguments are taken in."""
        matrix, right = self._equations(expr, fitted=True)
        if (found := _solution(matrix, right)) is None:
            return None
        if found.any() and np.linalg.matrix_rank(matrix) < matrix.any(axis=0).sum():
            for i in reversed(range(len(found))):
                without = np.where(np.arange(len(found)) == i, 0, matrix)
                if (fewer := _solution(without, right)) is not None:
                    matrix, found = without, fewer
        return found

    def count(self, expr: Expr) -> float:
        """Of the numbers in it that have a dimension. It is infinite if the formula is inconsistent."""
        found = self.of_parameters(expr)
        return math.inf if found is None else int(found[:, :-1].any(axis=1).sum())

    def by_name(self, expr: Expr) -> dict[str, str]:
        found = self.of_parameters(expr)
        pairs = zip(parameters(expr), () if found is None else found, strict=False)
        return {leaf.name: self.text(unit) for leaf, unit in pairs}

    def text(self, unit: np.ndarray) -> str:
        """In the user's own units."""
        found = list(_combinations(np.array(list(self.named.values())).reshape(-1, len(unit)), unit))
        exponents = min(found, key=lambda exponents: np.abs(exponents).sum(), default=np.zeros(0))
        pairs = list(zip(self.named, exponents.tolist(), strict=False))
        above, below = (
            [name + f"**{sign * power:.6g}" * (sign * power != 1) for name, power in pairs if sign * power > 0]
            for sign in (1, -1)
        )
        return "/".join(["*".join(above) or "1" * bool(below), *below])

    def _equations(self, expr: Expr, fitted: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each node's units are a sum of multiples of unknown ones, and of known ones. Both are held in one vector."""
        count, room = len(parameters(expr)), len(nodes(expr))
        unknown, pure = np.eye(room, room + len(self.y)), np.zeros(room + len(self.y))
        positions, others, zeros = dict[str | int, int](), itertools.count(count), list[np.ndarray]()

        def known(unit: np.ndarray) -> np.ndarray:
            return np.concatenate([pure[:room], unit])

        def visit(node: Expr) -> np.ndarray:
            op, args = node.op, [visit(arg) for arg in node.args]
            if op is PARAMETER:
                return unknown[positions.setdefault(node.name or len(positions), len(positions))]
            if op is VARIABLE:
                return known(self.columns[int(node.value)])
            if op is CONSTANT:
                return pure if node.value else unknown[next(others)]
            if op is MUL or op is DIV:
                return args[0] + args[1] if op is MUL else args[0] - args[1]
            if op in _KEEPS_UNITS or op is SQRT or op is SQUARE:
                return args[0] * {SQRT: 0.5, SQUARE: 2}.get(op, 1)
            if op in _NEEDS_EQUAL_UNITS or op is FUNCTIONS["arctan2"]:
                zeros.append(args[0] - args[1])
                return args[0] if op in _NEEDS_EQUAL_UNITS else pure
            if op is POW and not columns_used(node.args[1]):
                zeros.append(args[1])
                if not fitted and parameters(node.args[1]):
                    return unknown[next(others)]
                return args[0] * np.nan_to_num(evaluate(node.args[1], np.zeros((0, 1)))[0], posinf=0, neginf=0)
            if op in _LOGARITHMS:  # whose argument's unit only adds a number
                zeros.append(args[0] - unknown[next(others)])
            elif op is not FUNCTIONS["sign"]:
                zeros.extend(args)
            return pure

        zeros.append(visit(expr) - known(self.y))
        both = np.array(zeros)
        return both[:, : next(others)], -both[:, room:]


@cache
def _registry() -> Any:
    return optional("pint", "units").UnitRegistry()


def _parsed(registry: Any, unit: Any) -> Any:
    text = str(unit) if hasattr(unit, "dimensionality") else unit
    if not isinstance(text, str):
        raise TypeError(f"a unit must be text, such as 'm/s', not {unit!r}")
    try:
        if len(text) > _LONGEST or _POWER_OF_A_NUMBER.search(text):
            raise ValueError("it is too long, or raises a number to a power")
        return registry.parse_units(text)
    except Exception as error:  # pint lets its tokeniser's and its evaluator's errors through
        raise ValueError(f"cannot read the unit {text[:_LONGEST]!r}: {error}") from None


def _solution(matrix: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    found = np.linalg.lstsq(matrix, right, rcond=1e-10)[0].round(9)
    return found if np.abs(matrix @ found - right).max(initial=0) < _TOLERANCE else None


def _combinations(vectors: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
    """Weights under which the vectors add up to the target, with few that are not zero, and those first."""
    usable = np.flatnonzero(vectors.any(axis=1)).tolist()
    subsets = (list(some) for size in range(len(target) + 1) for some in itertools.combinations(usable, size))
    found: list[set[int]] = []
    for subset in itertools.islice(subsets, _MOST_SUBSETS):
        if len(found) < _MOST_FOUND and not any(smaller.issubset(subset) for smaller in found):
            weights = _solution(vectors[subset].T, target)
            if weights is not None:
                found.append(set(subset))
                yield np.bincount(np.array(subset, int), weights, len(vectors)).astype(float)


def _in_whole_numbers(exponents: np.ndarray) -> np.ndarray:
    whole = (n * exponents for n in range(1, 7) if np.allclose(n * exponents, np.round(n * exponents), atol=1e-6))
    return next(map(np.round, whole), exponents)
