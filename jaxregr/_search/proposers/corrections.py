"""Proposes, for a good model, the few terms that would help it most, wherever in the formula they belong.

To first order, a term t with a small weight changes the model by t times the model's slope at that place. So matrix
products judge thousands of terms at every place, with the model's own parameters free to adjust.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.derivatives import jacobian
from ..._core.expression import Expr, call, constant, custom_operators, evaluate, parameter, parameters, sites
from ..._core.operators import ADD, CONSTANT, DIV, EXP, MUL
from ..._core.rounding import unit_rows
from ..._terms.dictionary import Terms, monomials
from ..._terms.shapes import DECAY, HYPERBOLA, LOCAL, POWER, WAVE, allowed, on_grids
from ..archive import Archive
from ..candidates import Candidate
from ..race import Proposal, propose
from ..settings import MAX_NODES
from ..tasks import Plan
from ..views import View
from .base import FromParents
from .moves import cores


class _Place(NamedTuple):
    node: Expr
    rebuild: Callable[[Expr], Expr]
    as_factor: bool

    def insertions(self, term: Expr) -> list[Expr]:
        """The ways to put a small term here, which agree to first order."""
        if not self.as_factor:
            return [self.rebuild(call(ADD, self.node, term))]
        factors = (MUL, call(EXP, term)), (DIV, call(ADD, term, constant(1)))
        return [self.rebuild(call(op, self.node, factor)) for op, factor in factors]


class Corrections(FromParents):
    def plan(self, archive: Archive) -> Corrected | None:
        if (parent := self.next_guess(archive) or self._next_parent(archive)) is None:
            return None
        self.use(parent)
        return Corrected(parent.expr)

    def _next_parent(self, archive: Archive) -> Candidate | None:
        """The best by rough score, at a size with few parents yet. Every other one is plain."""
        members = archive.members
        waiting = [c for c in members if c.regular and self.may_use(c) and c.nodes < MAX_NODES - 4]
        # Slopes through a user's own function would be compiled, for each formula.
        waiting = [c for c in waiting if self.problem.template.inner(c.expr).args and not custom_operators(c.expr)]
        taken = np.bincount([c.nodes for c in members if self.has_used(c)], minlength=MAX_NODES).tolist()
        if sum(taken) % 2:
            waiting = [c for c in waiting if c.plain] or waiting
        return min(waiting, key=lambda c: c.rough + sum(taken[c.nodes - 1 : c.nodes + 2]), default=None)


@dataclass(frozen=True)
class Corrected(Plan):
    parent: Expr

    def proposal(self, view: View) -> Proposal | None:
        with np.errstate(all="ignore"):
            found = list(filter(view.problem.may_allow, view.tool(_Corrector).corrected(self.parent)))
        return propose(view.problem, found, n_starts=1)


class _Corrector:
    def __init__(self, view: View) -> None:
        self.problem, self.view, self._settings = view.problem, view, view.problem.settings.corrections
        self._data = self.problem.working.data.rows(slice(self._settings.rows))
        self._columns = view.data.columns[:, : self._settings.rows]

    @cached_property
    def _kinds_of_term(self) -> list[Terms]:
        centred, count = self.view.centred, len(self.view.variables)
        sizes, vocabulary = (2 * count, min(12 * count**2, 400)), self.problem.constraints.vocabulary
        kinds = [monomials(centred, self._columns, size).within(vocabulary).terms for size in sizes]
        if count <= self._settings.most_for_grids:
            kinds += self._on_grids([POWER], self.view.variables) + self._on_grids([DECAY, HYPERBOLA], centred)
        return kinds + (self._on_grids([*LOCAL, WAVE], centred) if count <= self._settings.most_for_peaks else [])

    def _on_grids(self, shapes: Sequence[str], leaves: Sequence[Expr]) -> list[Terms]:
        return [
            on_grids([shape], leaves, self._columns) for shape in allowed(shapes, self.problem.constraints.vocabulary)
        ]

    def corrected(self, expr: Expr) -> Iterator[Expr]:
        data, view, meter = self._data, self.view, self.problem.meter
        own = data.whiten(jacobian(expr, data.columns).T)
        basis = np.linalg.qr(unit_rows(own.T).T)[0].T
        residuals = unit_rows(data.residuals(evaluate(expr, data.columns)))
        directions = np.vstack([unit_rows(residuals - basis @ residuals @ basis), basis])
        places, slopes = self._places(expr)
        if not places:
            return
        core = cores(view.filling(expr))
        of_core = self._on_grids([POWER, DECAY, HYPERBOLA, LOCAL[0]], core) if core else []
        meter.work += sum(1500 + kind.values.size / 8 for kind in of_core)
        for kind in filter(lambda kind: kind.size, self._kinds_of_term + of_core):
            # Large kinds have the sharp terms, which little else resembles: float32 and the outer places do for them.
            terms, reach = (
                (kind.values, 8) if kind.size > self._settings.large_kind else (kind.values.astype(float), None)
            )
            shares = _shares(terms, slopes[:reach], directions)
            meter.work += 2000 + shares.size * len(data) * (len(directions) + 4) * terms.itemsize / 16_000
            best = shares.max(axis=0)
            for place in np.argsort(-best, kind="stable")[: self._settings.places_for_each_kind]:
                if best[place] * len(data) / 2 > self._settings.least_gain:
                    term = call(MUL, parameter(0.0), kind.write(int(shares[:, place].argmax())))
                    yield from (view.filled(expr, form) for form in places[place].insertions(term))

    def _places(self, expr: Expr) -> tuple[list[_Place], np.ndarray]:
        """Outermost first, and one of any that act alike; and the model's slope to a term at each."""
        data, filling, marks = self._data, self.view.filling(expr), list[Expr]()

        def marked(node: Expr) -> Expr:
            if node.op is CONSTANT:
                return node
            marks.append(mark := parameter(0.0, f"mark {len(marks)}"))
            return call(ADD, mark, node._replace(args=tuple(map(marked, node.args))))

        whole = self.view.filled(expr, marked(filling))
        to_marks = jacobian(whole, data.columns)[[leaf.name.startswith("mark ") for leaf in parameters(whole)]]
        spots = [(node, rebuild) for node, _, rebuild in sites(filling) if node.op is not CONSTANT]
        places = [_Place(node, rebuild, as_factor) for node, rebuild in spots for as_factor in (False, True)]
        if not spots:
            return [], to_marks
        values = np.array([evaluate(node, self._columns) for node, _ in spots])
        slopes = unit_rows(data.whiten(np.stack([to_marks, to_marks * values], axis=1).reshape(len(places), -1).T).T)
        repeated = np.tril(np.abs(slopes @ slopes.T) > 1 - 1e-12, -1).any(axis=1)
        kept = np.flatnonzero(slopes.any(axis=1) & ~repeated)
        self.problem.meter.work += 500 * len(places)
        return [places[i] for i in kept], slopes[kept]


def _shares(terms: np.ndarray, slopes: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(terms, places): how much of the first direction each would explain, beyond the others. All are orthonormal."""
    weighted = (slopes[:, None] * directions).reshape(-1, terms.shape[1]).astype(terms.dtype)
    overlaps = (terms @ weighted.T).reshape(len(terms), len(slopes), -1) ** 2
    norms = terms**2 @ (slopes.T**2).astype(terms.dtype)
    novelty = norms - overlaps[..., 1:].sum(axis=-1)
    rounding = (1e-4 if terms.dtype == np.float32 else 1e-11) * norms + 1e-20
    return np.where(novelty > rounding, overlaps[..., 0] / novelty, 0)
