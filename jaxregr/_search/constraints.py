"""What users require of every model, and forbid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._core.checks import require_count
from .._core.data import Dataset
from .._core.expression import (
    Expr,
    nodes,
)
from .._core.operators import COS, FUNCTIONS, SIN, Operator


@dataclass(frozen=True)
class Constraints:
    required: frozenset[int] = frozenset()
    forbidden: tuple[tuple[Operator, Operator], ...] = ()  # outer, inner
    max_params: int | None = None

    @classmethod
    def of(cls, data: Dataset, require: Any, forbid: Any, max_params: int | None) -> "Constraints":
        lookup = {key: i for i, pair in enumerate(data.variables.items()) for key in pair}
        names = [require] if isinstance(require, str) else list(require)
        if unknown := [name for name in names if name not in lookup]:
            raise ValueError(f"require names {unknown[0]!r}, but the variables are {', '.join(data.names)}")
        if isinstance(forbid, Mapping):
            forbid = [
                (outer, inner)
                for outer, some in forbid.items()
                for inner in ([some] if isinstance(some, str) else some)
            ]
        if any(isinstance(pair, str) or len(pair) != 2 or not set(pair) <= set(FUNCTIONS) for pair in forbid):
            raise ValueError(
                f"forbid must hold (outer, inner) pairs of functions, such as ('sin', 'sin'); got {forbid!r}"
            )
        # A cosine is a sine with another phase.
        alike = {name: (SIN, COS) if op in (SIN, COS) else (op,) for name, op in FUNCTIONS.items()}
        pairs = tuple((a, b) for outer, inner in forbid for a in alike[outer] for b in alike[inner])
        limit = None if max_params is None else require_count(max_params, "max_params", 0)
        return cls(frozenset(lookup[name] for name in names), pairs, limit)

    def nests_legally(self, expr: Expr) -> bool:
        return not any(
            below.op is inner
            for outer, inner in self.forbidden
            for node in nodes(expr)
            if node.op is outer
            for below in nodes(node)[1:]
        )
