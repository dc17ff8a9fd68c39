"""When a search on noisy data has done its job."""

import math
from dataclasses import dataclass

from .._core.neighbours import chance_agreement
from .._scoring.criteria import Score
from .archive import Archive
from .reweighting import shows_noise


@dataclass
class Patience:
    """A leader whose residuals are noise can only lose to a simpler form, and the number of those grows
    exponentially with the price of its own."""

    score: float | None = None  # the leader's, at its last clear gain
    gained_at: float = 0.0
    lineage: int = -1  # of the last leader whose residuals were seen to be noise
    wait: float = math.inf  # for that leader
    enough: float = math.inf  # the work at which the search may end

    def follow(self, archive: Archive, work: float) -> None:
        leader, settings = archive.leader, archive.problem.settings.patience
        if self.score is None:
            self.score = leader.estimate
        if leader.estimate < self.score - settings.clear_gain:
            self.score, self.gained_at = leader.estimate, work
        self.enough = self.wait + settings.repeats * self.gained_at if leader.lineage == self.lineage else math.inf

    def judge(self, archive: Archive) -> None:
        """Once a look at the leader's residuals has found nothing to change."""
        problem, leader, settings = archive.problem, archive.leader, archive.problem.settings.patience
        guide = problem.guide
        by_chance = chance_agreement(len(problem.working.data))
        noisy = leader.ranks and leader.loss > problem.working.floor
        if isinstance(guide, Score) and noisy and shows_noise(archive, by_chance):
            growth = math.exp(min(guide.form(leader.expr) / settings.nats_for_e, 50))
            least = settings.least_work * (1 + (settings.few_rows / len(problem.working.data)) ** 2)
            self.wait, self.lineage = min(least, settings.most_wait) + settings.work_for_forms * growth, leader.lineage
            price = leader.estimate - problem.working.neg_log_likelihood(leader.loss)
            if problem.reduction and price > settings.pairs_nats:
                self.wait = max(self.wait, settings.work_for_pairs - settings.repeats * self.gained_at)

    def after_revision(self, work: float, restart: bool) -> Patience:
        return Patience(gained_at=work if restart else self.gained_at)
