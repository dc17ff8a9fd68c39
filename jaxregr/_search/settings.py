"""How a search spends its effort: the two presets, and the tuned numbers of its proposers, with their reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._core.primitives import Primitive, has_free_constant

WORK_PER_UNIT = 1e4  # of the fitter's, in a unit of budget, which is about a millisecond on one core
DEFAULT_BUDGET = 21_000
# Whoever allows more time wants a closer look, so about a quarter of it is used even if only noise seems to be left.
LEAST_WORK_PER_SECOND = 250
WORKING_ROWS = 1024  # candidates are compared on this many rows, and only the survivors are fitted to all
MAX_NODES = 60  # of a parent


@dataclass(frozen=True)
class Costs:
    """What the host's steps count as, in the fitter's units, so that a budget means about the same time for all."""

    encoding: float = 35  # for each node
    admission: float = 650  # for each node
    enumeration: float = 300  # for each tree
    scoring: float = 6000  # for each formula, beside its admission
    inference: float = 2e5  # of the noise, for each formula
    screening: float = 1.5  # of columns, for each entry and each column that is added
    steering: float = 300  # for each node and iteration of a fit within the limits on its shape
    merging: float = 1500  # for each pair of columns
    pair: float = 0.4  # of terms
    term: float = 200  # about, for a whole stage of the term search
    grouped_fit: float = 1.5e5  # beside that of its rows


@dataclass(frozen=True)
class RaceSettings:
    iterations: int = 25  # for a fit that is near the front
    valley_iterations: int = 150  # for the few that lead, and are still going down a narrow valley
    finalist_share: float = 0.4  # of those that survive the first round
    slack: float = 1.2  # how much a rough fit may yet improve
    first_order_factor: int = 10  # iterations for each that Gauss–Newton would get
    inherited_starts: int = 2
    usual_kernel_only: bool = True  # a larger program would cost a compilation


@dataclass(frozen=True)
class SweepSettings:
    batch: int = 512  # short steps keep to a time limit and share the budget evenly; long ones keep the cores busy
    # Small sizes have few trees, so each can have more: (below this many trees, starts for each parameter, a multiple)
    draws: tuple[tuple[float, int, int], ...] = ((1000, 2, 1), (float("inf"), 1, 1))
    unscreened: int = 100  # trees: all of a size with fewer are fitted in full
    survivors: float = 0.1  # the share that goes on from the first round
    screening_iterations: int = 8
    depth: int = 3  # how far behind the archive's front a fit may be and still join it
    small_size: int = 20_000  # trees: the fits of a size with no more are kept for larger trees to inherit
    repays_float32: float = float("inf")  # trees: it is twice as fast on a CPU, but takes a second compilation
    # Batches are screened ahead and on other hosts, before their subtrees' fits are known, and keep their trees.
    runs_ahead: bool = False
    rescales_always: bool = True  # that changes a few trees' families, such as x·log(x + w)


@dataclass(frozen=True)
class GrowthSettings:
    readable: int = 20  # nodes, within which the price of a node is judged
    most_nodes_proposed: int = 24_000  # in one step, which keeps it short
    depth: int = 3


@dataclass(frozen=True)
class CorrectionSettings:
    rows: int = 384
    places_for_each_kind: int = 3
    least_gain: float = 1.5  # nats: chance gives this much to one term in twelve
    large_kind: int = 500  # terms
    most_for_grids: int = 8  # variables, for powers, decays and hyperbolas
    most_for_peaks: int = 3  # variables, for peaks, steps and waves


@dataclass(frozen=True)
class TermSettings:
    most_variables: int = 16
    dictionary_sizes: tuple[int, int] = (2000, 16_000)  # a small one finds most laws, in an eighth of the time
    terms_per_pair_of_variables: int = 1500
    stale: float = 9.0  # times the leader's squared error: a slot's target that has moved so far is taken afresh


@dataclass(frozen=True)
class TextbookSettings:
    starts: int = 12
    depth: int = 6
    progress: float = 30.0  # the fall in the leader's loss after which a template's slot has them tried again
    powers: tuple[float, ...] = (1, 0.5, -1, 2, -0.5)  # of x, from which the laws of a fitted power start


@dataclass(frozen=True)
class PairingSettings:
    share: float = 1.0
    share_with_units: float = 6.0
    most_variables: int = 4  # unless they are pure numbers
    levels: tuple[tuple[int, float], ...] = ((3000, 2e5), (50_000, 6e6))  # terms, and how far their pairs reach
    kept: int = 40


@dataclass(frozen=True)
class SplittingSettings:
    """Of the proposers that make smaller problems."""

    share: float = 4.0
    merging_share: float = 10.0  # its smaller problem holds the whole law
    least_work: int = 1500  # units, within which most laws are found whole
    least_work_within: int = 300  # the same, for a smaller problem
    most_variables: int = 8  # to separate
    most_for_powers: int = 3  # variables, to separate a power of y
    most_merged: int = 12  # variables, to merge or to hollow
    most_unexplained: float = 0.005  # of y's variance, by a leader whose slopes are trusted
    fewest_rows: int = 150
    most_rows: int = 512  # to separate on
    fewest_levels: int = 10  # of each column
    step: int = 200  # units, for one of the smaller searches
    leaders: int = 3  # of each, that are put together
    node_prices: tuple[float, ...] = (0.4, 2.0, 1.0)  # in the logarithm of the loss; the last is the usual one
    work_for_a_hole: int = 2500  # units
    progress: float = 100.0  # the fall in the leader's loss after which what an earlier one showed is looked at again
    depth: int = 8


@dataclass(frozen=True)
class TidyingSettings:
    share: float = 0.15  # of the work
    leaders: int = 2
    runners_up: int = 12  # the best so many, once there is nothing else to tidy
    nodes_together: int = 40  # in the parents of one proposal
    head_work: int = 100  # with `head_share` of all the work: what it may spend on tidying a new leader at once
    head_share: float = 0.3


@dataclass(frozen=True)
class EvidenceSettings:
    spacing: float = 1.25  # with `least_work` units: from one look at the residuals to the next
    least_work: int = 100
    progress: float = 1.5  # the factor by which the leader's loss falls between looks, in a search that has not stalled
    most_columns: int = 32  # in use at once; a wider table is screened
    columns_at_a_time: int = 8
    missed_rows: int = 16  # that join the sample
    plain_nats: float = 30.0  # structure worth this much on the sample pays there for a term of several parameters


@dataclass(frozen=True)
class PatienceSettings:
    """A search ends after `least_work + work_for_forms * exp(form / nats_for_e)` units, beside `repeats` times the
    work that led to its last clear gain. Chosen on the paths of 140 searches with a full budget."""

    least_work: int = 400
    few_rows: int = 20  # below which residuals can hardly show structure, so that the wait grows, up to `most_wait`
    most_wait: int = 2500
    work_for_forms: int = 120
    nats_for_e: float = 10.0
    repeats: float = 2.0
    # Units leave laws with no parameter. Against a leader of so high a price, the longer pairs of terms have a chance.
    pairs_nats: float = 12.0
    work_for_pairs: int = 7000
    clear_gain: float = 3.0  # nats


@dataclass(frozen=True)
class LagSettings:
    """A task is heard only after so much other work has been planned. More lag fills more cores, but a new model
    then waits longer to be a parent. So there is none while most laws are found, and then it grows slowly."""

    least_work: float = 1000
    growth: float = 3.0
    notice: float = 800  # units before that, at which the first worker begins to start

    def at(self, work: float) -> float:
        return self.growth * max(work - self.least_work, 0) ** 0.5


@dataclass(frozen=True)
class NoiseSettings:
    contenders: int = 3  # formulas, of which the one that explains the data best decides
    most_structure: float = 0.3  # the correlation of neighbouring residuals, above which they are misfit and not noise
    refit_iterations: int = 10
    least_change: float = 0.15  # in the spread of the weights' logarithms, below which they are left as they are
    # The proposers begin again if the former weights wasted this factor of the data, and one more for so much work.
    least_waste: float = 2.0
    work_per_waste: int = 500
    pilot_budget: int = 1500  # of the search that learns the noise before an exhaustive one


@dataclass(frozen=True)
class Settings:
    any_formula: bool  # models need not be superpositions of the primitives
    proportions: bool = False  # y may be one, so logistic forms are proposed too
    stops_early: bool = True
    revises_noise: bool = True  # least squares stands in for any noise, with weights that are revised
    archive_depth: int = 16
    steering_reach: float = 5.0  # nats behind the leader, within which a fit is made to keep the shapes it breaks
    costs: Costs = Costs()
    race: RaceSettings = RaceSettings()
    sweep: SweepSettings = SweepSettings()
    growth: GrowthSettings = GrowthSettings()
    corrections: CorrectionSettings = CorrectionSettings()
    terms: TermSettings = TermSettings()
    textbook: TextbookSettings = TextbookSettings()
    pairing: PairingSettings = PairingSettings()
    splitting: SplittingSettings = SplittingSettings()
    tidying: TidyingSettings = TidyingSettings()
    evidence: EvidenceSettings = EvidenceSettings()
    patience: PatienceSettings = PatienceSettings()
    noise: NoiseSettings = NoiseSettings()
    lag: LagSettings = LagSettings()

    def shares(self, n_variables: int) -> dict[str, float]:
        """Of the work, for each proposer of a view."""
        if not self.any_formula:
            return {}
        shares = {"sweep": 0.15 if n_variables > 1 else 0.25, "growth": 0.6, "corrections": 0.3}
        # Laws of several variables are mostly sums and products of terms.
        shares["terms"] = {1: 0.25, 2: 0.7}.get(n_variables, 1.2)
        return (
            shares
            | ({"textbook": 1.0} if n_variables == 1 else {})
            | ({"logistic sweep": 0.12} if self.proportions else {})
        )


def exhaustive(primitives: Sequence[Primitive]) -> Settings:
    """Every tree up to a size, each fitted with care."""
    sweep = SweepSettings(
        batch=2048,
        draws=((3000, 3, 4), (float("inf"), 3, 1)),
        unscreened=600,
        depth=20,
        repays_float32=200_000,
        runs_ahead=True,
        rescales_always=False,
    )
    if has_free_constant(primitives):
        # With no a·f + b around it, a tree can take 20 iterations just to reach the level of y.
        sweep = replace(sweep, batch=8192, screening_iterations=24)
    return Settings(
        any_formula=False,
        stops_early=False,
        revises_noise=False,
        archive_depth=40,
        race=RaceSettings(iterations=60, usual_kernel_only=False),
        sweep=sweep,
        tidying=TidyingSettings(leaders=5, runners_up=5),
        lag=LagSettings(growth=0),
    )


def budgeted(proportions: bool = False) -> Settings:
    """The default search."""
    return Settings(any_formula=True, proportions=proportions)
