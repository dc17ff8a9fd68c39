"""`dry_run`: the size and duration of an exhaustive search, before any fitting."""

from typing import NamedTuple

import numpy as np

from .._core.checks import require_count
from .._core.devices import usable_cores
from .._core.inputs import Inputs, prepare
from .._core.primitives import PrimitiveSet, has_free_constant, resolve_primitives
from .._generation.enumeration import enumeration_of, extrapolated, require_practical, tree_counts
from .proposers.swept_trees import starts_for
from .settings import exhaustive

# Measured on the hardware of docs/benchmarks.md.
_SECONDS_TO_START, _SECONDS_PER_START_AND_NODE = 4, 1.4e-6
_COUNTED = 5000  # distinct trees, after which the rest are extrapolated


class Plan(NamedTuple):
    trees: int  # equivalent ones included
    distinct: int  # those that will be fitted; estimated, for large sizes
    seconds: float  # on this machine's CPU cores, within a factor of about two

    def __repr__(self) -> str:
        return f"{self.trees:,} trees, about {self.distinct:,} of them distinct: about {self.seconds:,.0f} s on the CPU"


def dry_run(X: Inputs, primitives: PrimitiveSet = "parametric", max_size: int | None = None) -> Plan:
    """The `trees`, `distinct` trees and estimated CPU `seconds` of an exhaustive search.

    Args:
        X: The search's. Trees are screened on few rows, so only its width counts.
        primitives: "parametric", "arithmetic", or a list of names and `Primitive`s.
        max_size: The most vertices in a tree.

    >>> dry_run([1, 2, 3], "arithmetic", 5).trees
    610
    """
    chosen, largest = resolve_primitives(primitives), require_count(max_size, "max_size")
    rows = len(next(iter(X.values())) if isinstance(X, dict) else X)
    n_variables = len(prepare(X, np.zeros(rows), dropna=True).columns)
    require_practical(chosen, n_variables, largest)
    enumeration, generated = enumeration_of(chosen, n_variables), tree_counts(chosen, n_variables, largest)
    counts: list[int] = []
    params, nodes = 0.0, 1.0  # for each vertex
    while len(counts) < largest and (len(counts) < 4 or sum(counts) < _COUNTED):
        counts.append(len(trees := enumeration.level(len(counts) + 1).rows))
        if len(trees):
            programs = enumeration.alphabet.programs(trees[:: 1 + len(trees) // 1000])
            params, nodes = programs.n_params.mean() / len(counts), programs.nodes.mean() / len(counts)
    counts, outside = extrapolated(counts, largest), 2 * (not has_free_constant(chosen))
    work = sum(
        count
        * starts_for(np.array(params * size + outside), total, exhaustive(chosen).sweep)
        * (nodes * size + 2 * outside)
        for size, (count, total) in enumerate(zip(counts, generated, strict=True), 1)
    )
    return Plan(
        sum(generated), sum(counts), float(_SECONDS_TO_START + work * _SECONDS_PER_START_AND_NODE / usable_cores())
    )
