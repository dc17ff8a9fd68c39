"""The end of a search: the archive's best are fitted and scored on all rows, ranked and told apart."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.devices import one_blas_thread
from .._core.expression import Expr, call, evaluate, parameter, parameters, with_names, without_names
from .._core.normal_form import skeleton
from .._core.operators import MUL
from .._core.simplify import simplify
from .._fitting.solution import Status
from .._models.model import Model
from .._models.records import Scores
from .._models.scoring import scored_model
from .._noise import inference
from .._noise.base import Noise
from .._noise.objective import Objective
from .._noise.true_x import calibrated, seen_by
from .._regression.marginal import marginalised
from .._scoring.criteria import LENGTH, SAME_SCORE, SCORE, Criterion, DescriptionLength, HeldOut, Penalised
from .._scoring.description import Language, describe
from .archive import Archive
from .candidates import Candidate, appraise, front_of
from .finals import Finals
from .guesses import as_usually_written, fitted_guess
from .reweighting import Explained, contenders, explanation, refitted, stand_in
from .settings import WORKING_ROWS

KEPT = 50  # models by the criterion, beside those on the front
FINALISTS = KEPT + 30
_SAME_CURVE, _LEADING = 1e-3, 10  # in χ², and in nats
_EXACT_WORK = 5e6  # nodes × rows, for refitting finalists under a noise that least squares only stood in for
_OVERHEAD_ROWS = 4000  # fewer take about as long


class Selection(NamedTuple):
    front: list[Model]
    ranked: list[Model]  # best first
    guesses: list[Model]


class _Finalist(NamedTuple):
    origin: Candidate
    expr: Expr
    noise: Noise
    status: int
    parts: dict[str, float]
    loss: float  # by which the front is drawn
    ranks: bool

    @property
    def score(self) -> float:
        return sum(self.parts.values())

    @property
    def is_guess(self) -> bool:
        return self.origin.is_guess


@dataclass(frozen=True)
class Selector:
    archive: Archive
    data: Dataset  # the columns in use, and all the rows, those held out too
    held_out: Dataset | None
    given: Dataset  # as the user gave it, whose y is `unit` times as large
    unit: float

    @one_blas_thread
    @np.errstate(all="ignore")
    def select(self, refit: bool) -> Selection:
        """Without `refit`, which is quick, the parameters stay those of the rows that the search compared on."""
        problem = self.archive.problem
        if not any(c.complete for c in self.archive.members):
            raise ValueError(
                "no model that was tried meets require, max_params, shape and y_range: allow a larger size or more time"
            )
        data = self.data if refit else problem.sample
        guesses = self.archive.guesses() if refit or problem.has_fitted_guesses else {}
        chosen = [*self._chosen(), *guesses.values()]
        reference = explanation(problem, contenders(self.archive) if problem.reweights else [chosen[0].expr], data)
        own = (
            problem.reweights
            and problem.settings.any_formula
            and self.held_out is None  # to which it has been fitted
            and appraise(problem, reference.expr, Status.CONVERGED, None)
        )
        chosen += [own] if own and own.ranks else []
        finalists = self._finalists(chosen, reference, data, refit)
        if problem.infers_noise and refit and finalists:
            # The best formula has the last word on the noise.
            again = explanation(problem, [finalists[0].expr], data)
            if not inference.same_family(again.noise, reference.noise):
                second = self._finalists(chosen, again, data, refit) or finalists
                # … unless that brings in another, which calls for the first noise again.
                stays = second[0].origin is finalists[0].origin or not inference.same_family(
                    explanation(problem, [second[0].expr], data).noise, reference.noise
                )
                finalists = second if stays else finalists
        if not finalists:
            raise ValueError("no model that was tried is finite, and a value that y can have, on every row")
        distinct = _distinct(finalists, problem.working, problem.criterion == SCORE)
        front: list[_Finalist] = []
        for new in sorted(distinct, key=lambda f: (f.origin.complexity, f.loss)):
            if not front or new.loss < front[-1].loss - 1e-9 * abs(front[-1].loss):
                front.append(new)
        ranked = [f for f in distinct if f.ranks or f is distinct[0]][:KEPT]
        ranked += [f for f in distinct if f.is_guess and f.ranks and not any(f is other for other in ranked)]
        judged = {f.origin: f for f in [*finalists, *distinct]}
        for text in problem.guesses:
            if guesses.get(text) not in judged:
                cause = (
                    "no fit of it is a possible y on every row, or keeps the shapes"
                    if refit
                    else "the search ended before its fit"
                )
                warnings.warn(f"the guess {text!r} is left out: {cause}", RuntimeWarning, 5)
        groups = front, ranked, [judged[c] for c in guesses.values() if c in judged]
        models = {id(f): f for group in groups for f in group}
        made = {key: self._model(f, refit and f is ranked[0]) for key, f in models.items()}
        return Selection(*([made[id(f)] for f in group] for group in groups))

    @property
    def _criterion(self) -> Criterion:
        problem = self.archive.problem
        if self.held_out is not None:
            return HeldOut(problem.language, problem.domain, self.held_out)
        own = problem.criterion in (SCORE, LENGTH)
        return problem.guide if own else Penalised(problem.language, problem.domain, problem.criterion)

    def _chosen(self) -> list[Candidate]:
        """Favourites first."""
        problem, criterion = self.archive.problem, self._criterion
        members = [c for c in self.archive.members if c.complete]
        ranking = [c for c in members if criterion.ranks(c.regular)] or members

        def early_score(c: Candidate) -> float:
            return sum(criterion.parts(c.expr, problem.working.data, problem.working_noise).values())

        if criterion is problem.guide:
            favourites = self.archive.shortlist(FINALISTS, ranking)
        else:
            favourites = sorted(ranking, key=lambda c: (early_score(c), c.nodes))[:FINALISTS]
        # Least squares only stood in for the noise, so shorter formulas than its favourite get their chance too.
        for size in range(1, favourites[0].nodes) if problem.reweights else ():
            favourites += sorted((c for c in ranking if c.nodes == size), key=lambda c: c.estimate)[:2]
        return list(dict.fromkeys([*favourites, *front_of(members), *front_of([c for c in members if c.regular])]))

    def _finalists(self, chosen: list[Candidate], reference: Explained, data: Dataset, refit: bool) -> list[_Finalist]:
        """Best first."""
        problem, noise = self.archive.problem, reference.noise
        stands_in = problem.reweights and not noise.is_least_squares
        objective = stand_in(reference, data) if stands_in else noise.objective(data)
        finals = Finals(self.archive, objective)

        def judged(candidates: list[Candidate]) -> list[_Finalist]:
            wanted = [*candidates[:3], *(c for c in candidates if c.is_guess)]
            fits = finals.fitted(candidates, wanted) if refit else {c: c for c in candidates}
            return list(self._judged(fits, noise, data, exact=refit and (stands_in or not noise.is_settled)))

        finalists = judged(chosen)
        for lost in [c for c in chosen if c.is_guess and refit and all(f.origin is not c for f in finalists)]:
            finalists += self._under_its_noise(lost, noise, data)
        if isinstance(self._criterion, DescriptionLength):
            finalists, reduced = self._without_weak_parameters(finalists, data)
            finalists += judged(reduced)
        finalists.sort(key=_order)
        if finalists and refit and not noise.is_least_squares and not noise.is_users:
            for i, f in enumerate(finalists):
                if i == 0 or f.is_guess:
                    finalists[i] = (
                        self._finalist(f.origin, f.status, refitted(f.expr, data, f.noise, 20, 1e-6), data) or f
                    )
        return sorted(finalists, key=_order)

    def _under_its_noise(self, guess: Candidate, noise: Noise, data: Dataset) -> list[_Finalist]:
        """Least squares may leave what y can be, where the likelihood itself would not."""
        problem = self.archive.problem
        expr, status = fitted_guess(guess.expr, noise.objective(data), problem.optimizers, problem.seed)
        found = status != Status.INVALID and self._finalist(guess, status, Explained(expr, noise), data)
        return [found] if found else []

    def _judged(
        self, fits: dict[Candidate, Candidate], noise: Noise, data: Dataset, exact: bool
    ) -> Iterator[_Finalist]:
        problem, work, sample = self.archive.problem, 0, data.sample(4 * inference.INFERENCE_ROWS)
        for origin, fit in sorted(fits.items(), key=lambda pair: pair[1].estimate):
            work += fit.nodes * max(len(data), _OVERHEAD_ROWS)
            found = Explained(fit.expr, noise)
            if not noise.is_least_squares:
                rounds = 2 if exact and (work < _EXACT_WORK or origin.is_guess) else 0
                found = refitted(fit.expr, data if rounds else sample, noise, rounds, 1e-3)
                seen, prediction = seen_by(found.expr, sample)
                if problem.infers_noise and (own := inference.credible(found.noise, seen, prediction)) != found.noise:
                    found = refitted(fit.expr, data if rounds else sample, own, rounds, 1e-3)
            if finalist := self._finalist(origin, fit.status, found, data):
                yield finalist

    def _finalist(self, origin: Candidate, status: int, found: Explained, data: Dataset) -> _Finalist | None:
        problem, criterion, (expr, noise) = self.archive.problem, self._criterion, found
        if problem.limits and not problem.limits.hold(expr, thorough=True):
            if (steered := problem.limits.steered(expr, noise.objective(*seen_by(expr, data)), True)) is None:
                return None
            expr, noise = steered, noise.refitted(*seen_by(steered, data), 1e-3)
        data, prediction = seen_by(expr, data)
        if not math.isfinite(loss := noise.comparable_loss(data, prediction)):
            return None
        judged = origin.expr if self.held_out is not None else expr
        parts = criterion.parts(
            as_usually_written(judged, problem.template) if origin.is_guess else judged, data, noise
        )
        ranks = math.isfinite(sum(parts.values())) and (criterion.ranks(False) or problem.domain.is_regular(expr))
        return _Finalist(origin, expr, noise, status, parts, loss, ranks)

    def _without_weak_parameters(
        self, finalists: list[_Finalist], data: Dataset
    ) -> tuple[list[_Finalist], list[Candidate]]:
        """A description length is that of the formula without its weak parameters, which is ranked instead."""
        archive, kept, reduced = self.archive, [], {}
        for f in finalists:
            objective = f.noise.objective(*seen_by(f.expr, data))
            shorter = describe(f.expr, objective, archive.problem.language, WORKING_ROWS).reduced
            candidate = shorter and appraise(archive.problem, shorter, f.status, f.origin.tree)
            if candidate and candidate.eligible:
                f, reduced[skeleton(candidate.expr)] = f._replace(ranks=False), candidate
            kept.append(f)
        known = {skeleton(f.expr) for f in finalists}
        return kept, [c for key, c in reduced.items() if key not in known]

    def _model(self, finalist: _Finalist, leads: bool) -> Model:
        problem, data, (_, expr, noise, status, parts, *_) = self.archive.problem, self.given, finalist
        length = parts.get("description length")
        if length is None and problem.language != Language():  # otherwise the model can work it out when asked
            objective = noise.objective(*seen_by(expr, self.data))
            length = describe(expr, objective, problem.language, WORKING_ROWS).length
        own_names = finalist.is_guess and problem.template.is_plain and all(leaf.name for leaf in parameters(expr))
        expr = expr if own_names else problem.template.with_names(expr, data.names)
        units, expr = problem.units.by_name(expr) if problem.units else None, problem.in_table(expr)
        if self.unit != 1:
            expr, length = call(MUL, parameter(self.unit), without_names(expr)), None
            with suppress(ArithmeticError):  # the unit may overflow a coefficient
                expr = simplify(expr)
            expr, units = with_names(expr, data.names), None
            noise = noise.refitted(*seen_by(expr, calibrated(data)))
        scores = Scores(
            finalist.origin.complexity if problem.complexity or self.unit == 1 else None, length, None, parts, units
        )
        rounded = problem.criterion == SCORE and not finalist.is_guess
        if (leads or finalist.is_guess) and not problem.limits:
            expr, noise = marginalised(expr, data, noise)
        return scored_model(expr, data, noise, Status(status), scores, rounded=rounded)


def _order(finalist: _Finalist) -> tuple[bool, float, float]:
    return not finalist.ranks, round(finalist.score, 6), finalist.origin.complexity


def _distinct(finalists: list[_Finalist], working: Objective, by_score: bool) -> list[_Finalist]:
    """Of models that predict the same, only one. Best first."""
    data, kept, floor = working.data, list[tuple[_Finalist, np.ndarray, str]](), Objective(working.data).floor
    for new in finalists:
        own, form = data.residuals(evaluate(new.expr, data.columns)), skeleton(new.expr)
        tolerance = (_SAME_CURVE / len(data) if by_score else 1e-8) * (own @ own) + 4 * floor
        # Two rough fits of one formula differ by more.
        reaches = (tolerance * (1e3 if by_score and old_form == form else 1) for *_, old_form in kept)
        twin = next((i for i, reach in enumerate(reaches) if np.sum((kept[i][1] - own) ** 2) <= reach), None)
        if twin is None:
            kept.append((new, own, form))
        elif (old := kept[twin][0]).is_guess:
            continue
        elif new.is_guess and len(parameters(new.expr)) == len(parameters(old.expr)):
            # One model, which keeps the user's way of writing it.
            kept[twin] = new._replace(parts=old.parts, ranks=old.ranks), own, form
        elif new.origin.complexity < old.origin.complexity:
            # The front must show the simplest way to write it, but not at the cost of a leading score.
            leads = twin == 0 or (by_score and old.score < kept[0][0].score + _LEADING)
            if not leads or (by_score and new.score < old.score + SAME_SCORE):
                kept = [*kept[:twin], *kept[twin + 1 :], (new, own, form)]
    return sorted((finalist for finalist, *_ in kept), key=_order)
