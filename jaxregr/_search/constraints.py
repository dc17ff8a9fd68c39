"""What users require of every model, and forbid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core.checks import require_count
from .._core.data import Dataset
from .._core.expression import Expr, nodes
from .._core.operators import COS, FUNCTIONS, SIN, Operator
from .._core.primitives import Primitive
from .._core.units import Units
from .._core.vocabulary import Vocabulary
from .curve_limits import CurveLimits


@dataclass(frozen=True)
class Constraints:
    """Saved checkpoints are told by its `repr`, so that stays as it is."""

    required: frozenset[int] = frozenset()
    forbidden: tuple[tuple[Operator, Operator], ...] = ()  # outer, inner
    max_params: int | None = None
    vocabulary: Vocabulary = field(default=Vocabulary(), repr=False)
    units: Units | None = field(default=None, repr=False)
    curve: CurveLimits | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        data: Dataset,
        require: Any,
        forbid: Any,
        max_params: int | None,
        only: Sequence[Primitive] | None = None,
        units: Units | None = None,
        curve: CurveLimits | None = None,
    ) -> Constraints:
        """`only` limits models to the functions in those primitives."""
        lookup = {key: i for i, pair in enumerate(data.variables.items()) for key in pair}
        names = [require] if isinstance(require, str) else list(require)
        if unknown := [name for name in names if name not in lookup]:
            raise ValueError(f"require names {unknown[0]!r}, but the variables are {', '.join(data.names)}")
        banned, nestings = _bans_and_nestings(forbid)
        vocabulary = Vocabulary.of(banned, None if only is None else [primitive.template for primitive in only])
        limit = None if max_params is None else require_count(max_params, "max_params", 0)
        return cls(frozenset(lookup[name] for name in names), nestings, limit, vocabulary, units, curve)

    def usable(self, primitives: Sequence[Primitive]) -> tuple[Primitive, ...]:
        kept = tuple(primitive for primitive in primitives if self.vocabulary.may_use(primitive.template))
        if not kept:
            raise ValueError("forbid bans a function in every one of the primitives")
        return kept

    def allow(self, expr: Expr) -> bool:
        return not self.vocabulary.excess(expr) and not any(
            below.op is inner
            for outer, inner in self.forbidden
            for node in nodes(expr)
            if node.op is outer
            for below in nodes(node)[1:]
        )


def _bans_and_nestings(forbid: Any) -> tuple[list[str], tuple[tuple[Operator, Operator], ...]]:
    if isinstance(forbid, Mapping):
        forbid = [
            (outer, inner) for outer, some in forbid.items() for inner in ([some] if isinstance(some, str) else some)
        ]
    entries = [forbid] if isinstance(forbid, str) else list(forbid)
    pairs = [entry for entry in entries if not isinstance(entry, str)]
    if any(not isinstance(pair, tuple | list) or len(pair) != 2 or not set(pair) <= set(FUNCTIONS) for pair in pairs):
        raise ValueError(f"forbid must hold functions or (outer, inner) pairs, such as ('sin', 'sin'); got {forbid!r}")
    # A cosine is a sine with another phase.
    alike = {name: (SIN, COS) if op in (SIN, COS) else (op,) for name, op in FUNCTIONS.items()}
    nestings = tuple((a, b) for outer, inner in pairs for a in alike[outer] for b in alike[inner])
    return [entry for entry in entries if isinstance(entry, str)], nestings
