"""Proposes simpler versions of the best models: a parameter dropped or rounded, or a piece cut out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..._core.brackets import with_a_bracket_rescaled
from ..._core.exact import simple_forms
from ..._core.expression import Expr, call, constant, is_number, map_parameters, nodes, parameter, parameters, sites
from ..._core.factoring import cleared, merged, refactored, tied
from ..._core.operators import ADD, CONSTANT, LOG, MUL, PARAMETER, POW, SUB, VARIABLE
from ..._core.printer import node_count
from ..._core.simplify import simplify
from ..._terms.subsets import MAX_ROWS
from ..archive import Archive
from ..candidates import Candidate, front_of
from ..problem import Problem
from ..race import Proposal, propose
from ..tasks import Plan
from ..views import View
from .base import FromParents
from .limits import at_their_limits

_SMALL_EXPONENT = 0.15  # a power with less may stand for a logarithm


def _roundings(value: float, is_exponent: bool) -> list[float]:
    """Simple numbers that `value` is close to, nearest first. Close means closer than chance would often bring."""
    if is_exponent:
        found = {
            round(value * q) / q
            for q in (1, 2, 3, 4)
            if abs(value * q - round(value * q)) < (0.5, 0.4, 0.1, 0.03)[q - 1]
        }
    elif 1e-4 < abs(value) < 1e4:
        found = set()
        for form in (form for limit in (1, 4, 12, 128) for form in simple_forms(value, limit) if form.ratio):
            rarity = (abs(form.ratio.numerator) * form.ratio.denominator) ** 1.5 * 20 ** abs(form.pi_power)
            simple = rarity < 60 or form.pi_power or 24 % form.ratio.denominator == 0
            if simple and abs(form.value / value - 1) < (0.08 / rarity if rarity < 60 else min(1e-7, 1e-3 / rarity)):
                found.add(form.value)
    else:
        found = set()
    return sorted(found, key=lambda number: abs(number - value))[:3]


def _with_fixed(expr: Expr, numbers: dict[int, float]) -> Expr:
    return map_parameters(expr, lambda i, leaf: constant(numbers[i]) if i in numbers else leaf)


def _with_units_freed(expr: Expr) -> Iterator[Expr]:
    """The formula as it would have to be in other units: with its constants fitted, then with factors put in too."""

    def freed(node: Expr, scaled: bool) -> Expr:
        if node.op is CONSTANT:
            return parameter(node.value)
        if node.op is VARIABLE:
            return call(MUL, parameter(1.0), node) if scaled else node
        if node.op is POW and node.args[1].op is CONSTANT:  # an exponent has no unit
            return call(POW, freed(node.args[0], scaled), node.args[1])
        return node._replace(args=tuple([freed(arg, scaled) for arg in node.args]))

    count = len(parameters(expr))
    for form in (freed(expr, False), call(MUL, parameter(1.0), freed(expr, True))):
        with suppress(ArithmeticError):
            if len(parameters(form := simplify(form))) > count:
                count = len(parameters(form))
                yield form


def variants(expr: Expr, may_cut: bool) -> Iterator[tuple[Expr, int]]:
    """Each with the number of parameters that it rounds. Setting one to 0 or ±1 removes nodes, and is not counted."""
    leaves = parameters(expr)
    exponents = {id(node.args[1]) for node in nodes(expr) if node.op is POW}
    choices = [_roundings(leaf.value, id(leaf) in exponents) for leaf in leaves]
    for i, (leaf, numbers) in enumerate(zip(leaves, choices, strict=True)):
        for number in dict.fromkeys([0, 1 if leaf.value > 0 else -1, *numbers]):
            yield _with_fixed(expr, {i: number}), int(abs(number) not in (0, 1))
    # Rounding many at once saves rounds, and steps over a dip where no single rounding pays.
    together = []
    for reach in (1e-7, 0.01, 0.05, 0.15):
        for only_exponents in (True, False):
            close = {
                i: numbers[0]
                for i, (leaf, numbers) in enumerate(zip(leaves, choices, strict=True))
                if numbers and abs(numbers[0] - leaf.value) < reach and (id(leaf) in exponents or not only_exponents)
            }
            if len(close) > 1 and close not in together:
                together.append(close)
                yield _with_fixed(expr, close), len(close)
    if may_cut:
        for node, _, rebuild in sites(expr):
            yield from ((rebuild(arg), 0) for arg in node.args if not is_number(arg) or node.op not in (ADD, SUB))
            if not is_number(node):
                yield rebuild(parameter()), 0
            if node.op is POW and node.args[1].op is PARAMETER and abs(node.args[1].value) < _SMALL_EXPONENT:
                yield rebuild(call(ADD, call(MUL, node.args[1], call(LOG, node.args[0])), constant(1))), 0
        yield from (
            (form, 0) for form in dict.fromkeys([*merged(expr), *tied(expr), *cleared(expr), *_with_units_freed(expr)])
        )
    if (shorter := refactored(expr)) is not expr:
        yield shorter, 0


def simpler_models(expr: Expr, problem: Problem) -> Iterator[tuple[Expr, int]]:
    """The variants of each slot's filling."""
    for slot in problem.template.slots:
        if problem.settings.any_formula:
            forms = at_their_limits(slot.filling(expr), slot.values(problem.working.data.columns[:, :MAX_ROWS]))
            if node_count(slot.filling(expr)) <= problem.settings.tidying.nodes_together:
                forms += with_a_bracket_rescaled(slot.filling(expr))
            yield from ((slot.filled(expr, form), 0) for form in forms)
        for form, rounded in variants(slot.filling(expr), problem.settings.any_formula):
            yield slot.filled(expr, form), rounded


@dataclass(frozen=True)
class SimplerModels(Plan):
    parents: list[Candidate]

    def proposal(self, view: View) -> Proposal | None:
        problem, expressions, ceilings = view.problem, [], []
        for parent in self.parents:
            variance = float(problem.working.variance(parent.loss))
            # The model itself goes too, to finish a fit that ran out of iterations.
            for form, rounded in [(parent.expr, 0), *simpler_models(parent.expr, problem)]:
                expressions.append(form)
                # Among so many formulas some constant is always near a simple number, and description length would
                # pay several standard errors for it. So the data must not object by more than about two.
                is_tested = rounded and problem.settings.any_formula
                ceilings.append(parent.loss + (2 + 2 * rounded) * variance if is_tested else np.inf)
        return propose(problem, expressions, self.parents[0].tree, n_starts=2, ceiling=np.array(ceilings))


class Tidying(FromParents):
    def plan(self, archive: Archive) -> SimplerModels | None:
        problem, settings = self.problem, self.problem.settings
        leaders = archive.shortlist(settings.tidying.leaders)
        front = front_of(archive.members)[
            -1 if settings.stops_early and leaders[0].loss <= problem.working.floor else 0 :
        ]
        plain = front_of([c for c in archive.members if c.plain])[-2:] if settings.any_formula else []
        waiting = [c for c in dict.fromkeys([*leaders, *plain, *front]) if not self.has_used(c)]
        waiting = waiting or [c for c in archive.shortlist(settings.tidying.runners_up) if not self.has_used(c)]
        # A variant inherits its origin's tree, so only origins with no tree share a proposal.
        room = 0 if settings.sweep.runs_ahead and problem.complexity else settings.tidying.nodes_together
        chosen = [c for i, c in enumerate(waiting) if i == 0 or sum(c.nodes for c in waiting[: i + 1]) <= room]
        for candidate in chosen:
            self.use(candidate)
        return SimplerModels(chosen) if chosen else None
