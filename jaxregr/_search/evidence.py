"""When a search stops to look at what its leader leaves unexplained, and the columns and rows that it then takes in."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._core.data import Dataset
from .._core.derivatives import jacobian
from .._core.expression import evaluate
from .._noise.true_x import seen_by
from .archive import Archive
from .averaging import Residuals
from .columns import ColumnScreen, rows_for_screening
from .problem import Problem
from .reweighting import contenders, explanation, stand_in
from .settings import WORKING_ROWS, EvidenceSettings


@dataclass
class Looks:
    checked_at: float = 0.0
    loss: float = math.inf  # the leader's, then
    lineage: int = -1  # of the leader at the last look

    def is_due(self, archive: Archive, work: float, ending: bool) -> bool:
        """Once for each leader on which the search stalls or would end. It checks ever less often."""
        leader, settings = archive.leader, archive.problem.settings.evidence
        due = ending
        if not ending and work >= settings.spacing * self.checked_at + settings.least_work:
            due = leader.loss * settings.progress > self.loss
            self.checked_at, self.loss = work, leader.loss
        if due := due and leader.lineage != self.lineage:
            self.lineage = leader.lineage
        return due

    def forget(self) -> None:
        """Under other weights, or on other rows, the same leader may show more."""
        self.lineage, self.loss = -1, math.inf


def first_columns(table: Dataset, required: frozenset[int], settings: EvidenceSettings) -> tuple[int, ...] | None:
    """None if there are few enough to take them all."""
    if len(table.columns) <= settings.most_columns:
        return None
    rows = rows_for_screening(table)
    return tuple(ColumnScreen(rows.columns).first_choice(rows.y, required, settings.columns_at_a_time))


@np.errstate(all="ignore")
def with_more_columns(archive: Archive) -> Problem:
    problem, leader, settings = archive.problem, archive.leader, archive.problem.settings.evidence
    if not problem.screens_columns or leader.loss <= problem.working.floor:
        return problem
    rows = rows_for_screening(problem.table)
    own = rows.with_columns(problem.columns)
    objective = stand_in(explanation(problem, [leader.expr], own), own)
    residuals = objective.data.residuals(evaluate(leader.expr, own.columns))
    slopes = objective.data.whiten(jacobian(leader.expr, own.columns).T).T
    if not np.isfinite(residuals).all() or not np.isfinite(slopes).all():
        return problem
    in_use = list(problem.columns or ())
    room = min(settings.columns_at_a_time, settings.most_columns - len(in_use))
    chosen = tuple(ColumnScreen(rows.columns).added(residuals, slopes, in_use, room))
    problem.meter.work += problem.settings.costs.screening * rows.columns.size * (1 + len(chosen) - len(own.columns))
    return problem if chosen == problem.columns else replace(problem, columns=chosen, averages=None)


@np.errstate(all="ignore")
def with_missed_rows(archive: Archive) -> Problem:
    """A formula that is exact on the sample may lack a term that only rare rows show."""
    problem, leader = archive.problem, archive.leader
    if problem.missed_rows or len(problem.data) <= WORKING_ROWS or leader.loss > problem.working.floor:
        return problem
    errors = np.nan_to_num(np.abs(problem.data.y - evaluate(leader.expr, problem.data.columns)), nan=np.inf)
    errors[errors < 100 * problem.data.rounding + 10 * np.quantile(errors, 0.9)] = 0
    errors[problem.sample_rows] = 0
    missed = np.argsort(-errors, kind="stable")[: min(np.count_nonzero(errors), problem.settings.evidence.missed_rows)]
    if not len(missed) or not problem.domain.predicts_y:
        return problem
    return replace(problem, missed_rows=tuple(missed.tolist()), screening_sigma=None)


@np.errstate(all="ignore")
def with_all_rows(archive: Archive) -> Problem:
    """Averaged into few, if they show structure that the leader leaves and that is too faint for the sample."""
    problem, leader = archive.problem, archive.leader
    if len(problem.data) < 2 * WORKING_ROWS or problem.noise.is_users or leader.loss <= problem.working.floor:
        return problem
    data, formulas, judge = problem.data, contenders(archive), problem.score
    noise = explanation(problem, formulas, data).noise
    # A leader may have fitted the last averages and not the rows, and its errors must not go into the next ones.
    expr = min(formulas, key=lambda expr: sum(judge.parts(expr, seen_by(expr, data)[0], noise).values()))
    data, prediction = seen_by(expr, data)
    if not math.isfinite(noise.misfit(data, prediction)):
        return problem
    residuals = Residuals(expr, data.with_noise(noise.secant_sigma(data, prediction), known=False))
    along, share = residuals.structure()
    problem.meter.work += problem.settings.costs.inference * len(formulas)
    # Averages hide all that lies along other columns, so they are no help where the sample shows plenty.
    if share * WORKING_ROWS / 2 > problem.settings.evidence.plain_nats:
        return problem if problem.averages is None else replace(problem, averages=None)
    return replace(problem, averages=residuals.averaged(along)) if along else problem
