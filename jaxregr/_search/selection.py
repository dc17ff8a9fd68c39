"""The end of a search: the pool's best are fitted to all rows in float64, scored, ranked and told apart."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, evaluate, with_names, with_values
from .._core.normal_form import skeleton
from .._core.programs import encode
from .._fitting.engine import Effort
from .._fitting.solution import Status
from .._models.description import describe
from .._models.model import Model
from .._models.objective import Objective
from .._models.records import Scores
from .._models.scoring import scored_model
from .pool import Candidate, Pool
from .problem import Problem
from .race import optimise

CRITERIA = ("description_length", "aic", "bic", "holdout")
KEPT = 50  # models by the criterion, beside those on the front


class Selection(NamedTuple):
    front: list[Model]
    ranked: list[Model]  # best first


class _Finalist(NamedTuple):
    model: Model
    score: float
    ranks: bool
    stand_in: Candidate | None
    sample: np.ndarray  # its predictions on the working rows


def _penalised(criterion: str, objective: Objective, loss: float, n_params: int) -> float:
    return 2 * float(objective.neg_log_likelihood(loss)) + n_params * (
        2 if criterion == "aic" else np.log(len(objective.data))
    )


def select(pool: Pool, final: Objective, criterion: str, held_out: Objective | None, refit: bool) -> Selection:
    """`final` has all the rows, those in `held_out` too."""
    problem = pool.problem
    members = [c for c in pool.members if c.complete]
    if not members:
        raise ValueError("no model that was tried meets require and max_params: allow a larger size or more time")
    eligible = [c for c in members if c.regular] or members

    def early_score(c: Candidate) -> float:
        if held_out is not None:
            return max(float(held_out.total(evaluate(c.expr, held_out.data.columns))), held_out.floor)
        return (
            c.rough_length if criterion == CRITERIA[0] else _penalised(criterion, problem.working, c.loss, c.n_params)
        )

    # Many rows make each finalist dear.
    count = int(np.clip(2e6 / len(final.data), 8, KEPT + 30))
    favourites = sorted(eligible, key=lambda c: (early_score(c), c.nodes))[:count]
    chosen = list(dict.fromkeys([*favourites, *pool.front(members), *pool.front(eligible)]))

    def judged(candidates: list[Candidate]) -> Iterator[_Finalist]:
        for candidate, expr, status in zip(candidates, *_refitted(problem, final, candidates, refit), strict=True):
            if np.isfinite(loss := float(final.total(evaluate(expr, final.data.columns)))):
                length, reduced = describe(expr, final, problem.language)
                shown = with_names(problem.outer.written_out(expr) if problem.outer else expr, final.data.names)
                model = scored_model(shown, final, Status(status), Scores(candidate.complexity, length))
                score = early_score(candidate) if held_out else _penalised(criterion, final, loss, candidate.n_params)
                # Its description length is that of the formula without its weak parameters, which is ranked instead.
                stand_in = (
                    pool.appraise(reduced, status, candidate.tree) if reduced and criterion == CRITERIA[0] else None
                )
                stand_in = stand_in if stand_in and stand_in.eligible else None
                ranks = not stand_in and pool.domain.is_regular(expr)
                sample = evaluate(expr, problem.working.data.columns)
                yield _Finalist(model, length if criterion == CRITERIA[0] else score, ranks, stand_in, sample)

    finalists = list(judged(chosen))
    stand_ins = {skeleton(f.stand_in.expr): f.stand_in for f in finalists if f.stand_in}
    known = {skeleton(c.expr) for c in chosen}
    finalists += judged([c for key, c in stand_ins.items() if key not in known])
    if not finalists:
        raise ValueError("no model that was tried is finite on every row")
    finalists.sort(key=lambda f: (not f.ranks, round(f.score, 6), f.model.description_length, f.model.complexity))
    distinct = _distinct(finalists, problem.working)
    front: list[Model] = []
    for model in sorted((f.model for f in distinct), key=lambda model: (model.complexity, model.loss)):
        if not front or (model.loss < front[-1].loss * (1 - 1e-9) and front[-1].loss > final.floor):
            front.append(model)
    return Selection(front, [f.model for f in distinct if f.ranks or f is distinct[0]][:KEPT])


def _refitted(problem: Problem, final: Objective, chosen: list[Candidate], refit: bool) -> tuple[list[Expr], list[int]]:
    expressions, statuses = [c.expr for c in chosen], [c.status for c in chosen]
    if not refit or not chosen:
        return expressions, statuses
    effort = Effort(int(np.clip(1e6 / len(final.data), 6, 200)), 1e-13)
    found = optimise(problem.fitter_for(final), encode(expressions), effort, problem.optimizers[-1:])

    def with_neat_values(expr: Expr, values: np.ndarray, loss: float) -> Expr:
        """In an exact fit, 2.2000000000000006 is 2.2."""
        if loss <= final.floor:
            neat = with_values(expr, [float(f"{value:.10g}") for value in values])
            if final.total(evaluate(neat, final.data.columns)) <= 10 * loss + 1e-9 * final.floor:
                return neat
        return with_values(expr, values)

    return list(map(with_neat_values, expressions, found.params, found.sse)), found.status.tolist()


def _distinct(finalists: list[_Finalist], working: Objective) -> list[_Finalist]:
    """Of models that predict the same, only one."""
    kept: list[_Finalist] = []
    for new in finalists:
        tolerance = 1e-8 * working.data.sse(new.sample) + 4 * working.floor * working.scale**2
        twins = [old for old in kept if np.sum(working.data.whiten(old.sample - new.sample) ** 2) <= tolerance]
        if not twins:
            kept.append(new)
        elif new.model.complexity < twins[0].model.complexity and twins[0] is not kept[0]:
            # The front must show the simplest way to write it.
            kept = [old for old in kept if old is not twins[0]] + [new]
    return kept
