"""The end of a search: the archive's best are scored on all rows, ranked and told apart."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate, with_names
from .._core.normal_form import skeleton
from .._fitting.solution import Status
from .._models.description import describe
from .._models.model import Model
from .._models.records import Scores
from .._models.scoring import scored_model
from .._noise.base import Noise
from .._noise.objective import Objective
from .archive import Candidate, front_of
from .finals import Finals
from .outliers import outlier_discount
from .rivals import first_unbeaten, head_start, may_rival, outlook
from .settings import WORKING_ROWS

CRITERIA = ("description_length", "aic", "bic", "holdout")
KEPT = 50  # models by the criterion, beside those on the front
_FAVOURITES, _RIVALS = KEPT + 30, 40
FINALISTS = _FAVOURITES + _RIVALS


class Selection(NamedTuple):
    front: list[Model]
    ranked: list[Model]  # best first


class _Finalist(NamedTuple):
    model: Model
    expr: Expr
    score: float
    charge: float  # what the choice of the law adds to its score
    ranks: bool
    stand_in: Candidate | None
    sample: np.ndarray  # its predictions on the working rows


def _penalised(criterion: str, objective: Objective, loss: float, n_params: int) -> float:
    price = 2 if criterion == "aic" else np.log(len(objective.data))
    return 2 * float(objective.neg_log_likelihood(loss)) + n_params * price


def select(
    finals: Finals, data: Dataset, noise: Noise, criterion: str, held_out: Objective | None, refit: bool
) -> Selection:
    """`finals` has all the rows, those in `held_out` too."""
    archive, problem, final, by_length = (
        finals.archive,
        finals.archive.problem,
        finals.objective,
        criterion == CRITERIA[0],
    )
    members = [c for c in archive.members if c.complete]
    if not members:
        raise ValueError("no model that was tried meets require and max_params: allow a larger size or more time")
    eligible = [c for c in members if c.regular] or members

    def early_score(c: Candidate) -> float:
        if held_out is not None:
            return max(float(held_out.total(evaluate(c.expr, held_out.data.columns))), held_out.floor)
        return _penalised(criterion, problem.working, c.loss, c.n_params)

    if by_length:
        favourites = archive.shortlist(_FAVOURITES, eligible)
    else:
        favourites = sorted(eligible, key=lambda c: (early_score(c), c.nodes))[:_FAVOURITES]
    seeks_law = by_length and problem.ignores_units and final.is_least_squares
    rivals = sorted(
        (c for c in eligible if seeks_law and not finals.narrows and may_rival(c.n_params, final)),
        key=lambda c: archive.rough_outlook(c) - outlier_discount(c.expr, problem.working),
    )
    chosen = list(dict.fromkeys([*favourites, *rivals[:_RIVALS], *front_of(members), *front_of(eligible)]))

    def judged(candidates: list[Candidate]) -> Iterator[_Finalist]:
        pairs = finals.fitted(candidates, [] if by_length else favourites[:3]) if refit else {c: c for c in candidates}
        for before, candidate in pairs.items():
            expr, status = candidate.expr, candidate.status
            length, reduced = describe(expr, final, problem.language, WORKING_ROWS)
            if length == np.inf:
                continue
            shown = with_names(problem.outer.written_out(expr) if problem.outer else expr, final.data.names)
            own = noise.refitted(data, evaluate(shown, data.columns))
            loss = None if noise.is_least_squares else float(final.total(evaluate(shown, data.columns)))
            model = scored_model(shown, data, own, Status(status), Scores(candidate.complexity, length, loss))
            if by_length:
                score, charge = length, archive.charge(before)
            else:
                score = early_score(before) if held_out else _penalised(criterion, final, model.loss, before.n_params)
                charge = 0
            # Its description length is that of the formula without its weak parameters, which is ranked instead.
            stand_in = archive.appraise(reduced, status, candidate.tree) if reduced and by_length else None
            stand_in = stand_in if stand_in and stand_in.eligible else None
            ranks = not stand_in and archive.domain.is_regular(expr)
            yield _Finalist(model, expr, score, charge, ranks, stand_in, evaluate(expr, problem.working.data.columns))

    finalists = list(judged(chosen))
    stand_ins = {skeleton(f.stand_in.expr): f.stand_in for f in finalists if f.stand_in}
    known = {skeleton(c.expr) for c in chosen}
    finalists += judged([c for key, c in stand_ins.items() if key not in known])
    if not finalists:
        raise ValueError("no model that was tried is finite on every row")
    contenders = [f for f in finalists if f.ranks] or finalists
    law = _law(contenders, finals) if seeks_law else min(contenders, key=lambda f: f.score + f.charge)
    # Those that are shorter than the law, and were passed over, stay on the front but are not ranked.
    finalists = [f._replace(ranks=f.ranks and f.score >= law.score) for f in finalists]
    finalists.sort(key=lambda f: (not f.ranks, round(f.score, 6), f.model.description_length, f.model.complexity))
    distinct = _distinct(finalists, problem.working)
    front: list[Model] = []
    for model in sorted((f.model for f in distinct), key=lambda model: (model.complexity, model.loss)):
        if not front or (model.loss < front[-1].loss * (1 - 1e-9) and front[-1].loss > final.floor):
            front.append(model)
    return Selection(front, [f.model for f in distinct if f.ranks or f is distinct[0]][:KEPT])


def _law(contenders: list[_Finalist], finals: Finals) -> _Finalist:
    language, final = finals.archive.problem.language, finals.objective
    ordered = [f._replace(charge=f.charge - outlier_discount(f.expr, final)) for f in contenders]
    ordered.sort(key=lambda f: f.score + f.charge - head_start(f.expr, language))
    if finals.narrows:  # with many rows, the whole price of a formula is a negligible part of its error
        return ordered[0]
    return ordered[first_unbeaten([outlook(f.expr, final, language, f.charge) for f in ordered])]


def _distinct(finalists: list[_Finalist], working: Objective) -> list[_Finalist]:
    """Of models that predict the same, only one."""
    kept: list[_Finalist] = []
    for new in finalists:
        tolerance = 1e-8 * working.data.sse(new.sample) + 4 * working.floor
        twins = [old for old in kept if np.sum(working.data.whiten(old.sample - new.sample) ** 2) <= tolerance]
        if not twins:
            kept.append(new)
        elif new.model.complexity < twins[0].model.complexity and twins[0] is not kept[0]:
            # The front must show the simplest way to write it.
            kept = [old for old in kept if old is not twins[0]] + [new]
    return kept
