"""What a search is asked: the data, the language of its models, and the limits on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, custom_operators, evaluate, parameter, parameters, substitute, variable
from .._core.primitives import Primitive
from .._core.template import Template
from .._core.trees import Complexity
from .._core.units import Units
from .._fitting.engine import Fitter, Meter, spread_order
from .._fitting.first_order import Optimizer
from .._generation.equivalence import kind_of
from .._io.documents import Record, unpacked
from .._noise.base import Gaussian, Noise
from .._noise.objective import Objective
from .._scoring.criteria import LENGTH, SCORE, DescriptionLength, Guide, Score
from .._scoring.description import Language
from .._scoring.domain import Domain, without_abs
from .._scoring.reduction import Reduction
from .averaging import as_averages
from .constraints import Constraints
from .curve_limits import Enforcer
from .guesses import Guess, fitted_guess, guessed
from .settings import WORKING_ROWS, Settings


@dataclass(frozen=True, eq=False)
class Problem:
    table: Dataset
    noise: Noise  # as first known
    infers_noise: bool
    primitives: tuple[Primitive, ...]
    template: Template  # over the columns in use
    complexity: Complexity | None  # None for the node count
    criterion: str
    constraints: Constraints
    optimizers: Sequence[Optimizer]
    max_size: int | None
    seed: int
    settings: Settings
    guesses: tuple[str, ...] = ()
    columns: tuple[int, ...] | None = None  # of a wide table, those in use; later ones are added at the end
    missed_rows: tuple[int, ...] = ()  # that a formula did not fit, though it fitted the rest of the sample exactly
    averages: Dataset | None = None  # stand for all the rows, once these show more than the sample does
    screening_sigma: np.ndarray | None = None  # of the sample, since the noise was last revised; infinite on wild rows
    sigma_is_known: bool = False
    outermost: np.ndarray | None = (
        None  # the measured x at their extremes, where the table holds the likeliest true ones
    )
    meter: Meter = field(default_factory=Meter)

    @cached_property
    def data(self) -> Dataset:
        return self.table.with_columns(self.columns)

    @property
    def screens_columns(self) -> bool:
        return self.columns is not None and not self.template.names_columns

    @cached_property
    def required(self) -> set[int]:
        return {self.columns.index(i) if self.columns else i for i in self.constraints.required}

    @cached_property
    def language(self) -> Language:
        names = {kind_of(primitive.template) or primitive.name for primitive in self.primitives}
        shorthands = names & {"inv", "square", "sqrt"} | ({"sqrt"} if self.settings.any_formula else set())
        return Language(frozenset(shorthands), self.template)

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """Those on which candidates are compared, in an order in which every prefix covers the data."""
        spread = spread_order(self.table.columns, self.table.y)
        return np.concatenate([np.array(self.missed_rows, int), spread])[:WORKING_ROWS]

    @cached_property
    def sample(self) -> Dataset:
        return self.data.rows(self.sample_rows)

    @cached_property
    def domain(self) -> Domain:
        beyond = self.outermost if self.outermost is None or not self.columns else self.outermost[list(self.columns)]
        return Domain(self.sample, len(self.table.columns), not self.noise.is_users or self.working.predicts_y, beyond)

    @cached_property
    def guide(self) -> Guide:
        by_score = self.criterion == SCORE or (self.criterion != LENGTH and self.max_size is None)
        return self.score if by_score else DescriptionLength(self.language, self.domain)

    @cached_property
    def score(self) -> Score:
        return Score(self.language, self.domain, self.units, self.reduction)

    @cached_property
    def units(self) -> Units | None:
        return self.constraints.units and self.constraints.units.with_columns(self.columns)

    @cached_property
    def reduction(self) -> Reduction | None:
        if self.units is None or not self.template.is_plain or self.columns or self.max_size:
            return None
        found = Reduction.of(self.units, self.data.sample(WORKING_ROWS))
        usable = found and all(np.isfinite(evaluate(number, self.data.columns)).all() for number in found.numbers)
        return found if usable else None

    @cached_property
    def limits(self) -> Enforcer | None:
        curve = self.constraints.curve
        return Enforcer(curve, self.data, self.meter, self.settings.costs) if curve else None

    def without_abs(self, expr: Expr) -> Expr:
        """Drop each abs in its fillings whose argument keeps its sign across the data's range."""
        slots, points = self.template.slots, self.domain.points
        return self.template.filled((without_abs(slot.filling(expr), slot.values(points)) for slot in slots), expr)

    def may_allow(self, expr: Expr) -> bool:
        """Before fitting."""
        vocabulary = self.constraints.vocabulary
        if vocabulary.is_limited and not vocabulary.may_allow(self.template.inner(expr)):
            return False
        return self.units is None or self.units.allow(expr)

    @property
    def reweights(self) -> bool:
        """Whether weighted least squares stands in for the noise model, so that the fast kernel can screen."""
        needed = self.infers_noise or not (self.noise.is_least_squares or self.noise.is_users)
        return needed and (self.settings.revises_noise or self.screening_sigma is not None)

    @cached_property
    def working(self) -> Objective:
        """What candidates are fitted to."""
        if self.averages is not None:
            return Objective(self.averages)
        if self.screening_sigma is not None:
            weighted = self.sample.with_noise(self.screening_sigma, self.sigma_is_known)
            return Objective(weighted.rows(np.isfinite(self.screening_sigma)))
        if self.reweights and not self.noise.is_least_squares:
            return Objective(
                self.sample.with_noise(self.noise.screening_sigma(self.sample), self.noise.is_known(self.sample))
            )
        return self.noise.objective(self.data).on_rows(self.sample_rows)

    @property
    def sample_weights(self) -> np.ndarray:
        """One over the noise of each row of the sample, as far as that is known; zero on wild rows."""
        if self.screening_sigma is not None:
            return 1 / self.screening_sigma
        return self.working.weights if self.averages is None else Objective(self.sample).weights

    @property
    def working_noise(self) -> Noise:
        """The noise model that `working` stands for."""
        return self.noise if self.noise.is_users else Gaussian()

    @cached_property
    def fitter(self) -> Fitter:
        return self.fitter_for(self.working)

    def fitter_for(self, objective: Objective) -> Fitter:
        data = objective.data
        return Fitter(data.columns, data.y, objective.weights, objective.loss, self.amplitude, self.meter)

    @cached_property
    def amplitude(self) -> float | None:
        """How large a template's fillings must be for the whole to be like y, if its own parameters are one."""
        if self.template.is_plain:
            return None
        frame = self.template.filled([parameter(name="size")] * len(self.template.slots))
        grid = np.outer([1, -1], 10.0 ** np.linspace(-30, 30, 601)).ravel()
        sizes = [grid if leaf.name.startswith("size#") else 1 + 0 * grid for leaf in parameters(frame)]
        values = evaluate(frame, np.median(self.sample.columns, axis=1, keepdims=True), sizes)
        return float(abs(grid[np.argmin(np.nan_to_num(np.abs(values - np.median(self.sample.y)), nan=np.inf))]))

    @cached_property
    def fitted_guesses(self) -> list[Guess]:
        return [
            fitted_guess(guessed(text, self.template, self.data.names), self.working, self.optimizers, self.seed)
            for text in self.guesses
        ]

    @property
    def has_fitted_guesses(self) -> bool:
        return "fitted_guesses" in vars(self)

    @cached_property
    def variables(self) -> list[Expr]:
        return [variable(i, name) for i, name in enumerate(self.data.names)]

    @cached_property
    def param_limit(self) -> int:
        """As many parameters as rows would fit anything."""
        rows, limit = max(len(self.data) - 1, 1), self.constraints.max_params
        return rows if limit is None else min(rows, limit)

    @cached_property
    def is_portable(self) -> bool:
        """Whether another process can work on it. Users' own functions stay in this one."""
        are_named = all(p.is_built_in for p in self.primitives) and all(isinstance(o, str) for o in self.optimizers)
        return are_named and not (self.noise.is_users or self.complexity or custom_operators(self.template.frame))

    def without_table(self) -> Problem:
        """For another process: only the sample, beside what tasks need that was worked out from all the rows."""
        light = replace(self, table=self.sample, columns=None)
        names = "sample", "working", "required", "param_limit", "domain", "units", "reduction", "limits"
        vars(light).update({name: getattr(self, name) for name in names})
        return light

    def evidence(self) -> Record:
        """What a search has changed in it."""
        averages = self.averages and [self.averages.columns, self.averages.y, self.averages.sigma]
        return {
            "columns": self.columns,
            "missed rows": self.missed_rows,
            "averages": averages,
            "sigma": self.screening_sigma,
            "known": self.sigma_is_known,
        }

    def with_evidence(self, saved: Record) -> Problem:
        columns, averages = saved["columns"] and tuple(saved["columns"]), None
        if saved["averages"]:
            averages = as_averages(self.table.with_columns(columns), *map(unpacked, saved["averages"]))
        rows = replace(self, columns=columns, missed_rows=tuple(saved["missed rows"]), averages=averages)
        return replace(rows, screening_sigma=saved["sigma"] and unpacked(saved["sigma"]), sigma_is_known=saved["known"])

    def in_table(self, expr: Expr) -> Expr:
        """With its variables numbered as the table's columns are."""
        return (
            substitute(expr, list(map(variable, self.columns, self.data.names, strict=True))) if self.columns else expr
        )
