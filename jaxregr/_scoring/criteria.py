"""What a search ranks by. Each criterion gives its figure in named parts, and less is better."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.data import Dataset
from .._core.expression import Expr, evaluate, parameters
from .._core.units import Units
from .._noise.base import Noise
from .._noise.objective import Objective
from .description import Language, describe, structure_nats
from .domain import Domain
from .precision import MOST_FOR_UNITS, PARAMETER_NATS, number_prices
from .prior import known_prior
from .reduction import Reduction
from .shape import POLE_NATS, Shape

SCORE, LENGTH = "score", "description_length"
CRITERIA = (SCORE, LENGTH, "aic", "bic", "holdout")
SAME_SCORE = 0.3  # nats, within which two fits of one model may differ
_INFORMATION_ROWS = 1024
_DIMENSION_NATS = 6.0  # for a parameter with units: a constant of nature that the columns leave out, of any size


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    language: Language
    domain: Domain

    @abstractmethod
    def parts(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]: ...

    def ranks(self, regular: bool) -> bool:
        """Whether a formula with a pole or a spike between the rows is ranked at all."""
        return regular


class Guide(Criterion):
    """A criterion that also steers a search, for which it has quick estimates. All are in nats."""

    reach = 0.0  # how far the price can exceed its rough estimate, for a formula that might lead

    @abstractmethod
    def price(self, expr: Expr, objective: Objective, noise: Noise) -> float:
        """All but the objective's −log likelihood."""

    @abstractmethod
    def rough_price(self, expr: Expr, regular: bool, objective: Objective, loss: float) -> float: ...

    @abstractmethod
    def least_price(self, size: Array, n_params: Array, objective: Objective, loss: Array) -> Array:
        """Of a whole batch, about which only this is known."""


def _amplitude_precision(objective: Objective, loss: Array) -> Array:
    """A rough price takes each parameter for an amplitude."""
    return np.log(np.maximum(objective.signal / objective.variance(loss), 4)) / 2


@dataclass(frozen=True, eq=False)
class Score(Guide):
    """−ln of the probability of the data and the formula together. See docs/method.md."""

    units: Units | None = None
    reduction: Reduction | None = None

    reach = MOST_FOR_UNITS

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.domain)

    def ranks(self, regular: bool) -> bool:
        return True

    def parts(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]:
        return {"fit": noise.misfit(data, evaluate(expr, data.columns))} | self.prices(expr, data, noise)

    def prices(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]:
        numbers = number_prices(expr, data, noise)
        numbers = numbers._replace(units=self.dimensions(expr)) if self.units else numbers
        return {"form": self.form(expr), **numbers._asdict(), "shape": self.shape.nats(expr)}

    def price(self, expr: Expr, objective: Objective, noise: Noise) -> float:
        return sum(self.prices(expr, objective.data, noise).values())

    def rough_price(self, expr: Expr, regular: bool, objective: Objective, loss: float) -> float:
        numbers = len(parameters(expr)) * float(_amplitude_precision(objective, loss))
        return self.form(expr) + numbers + self.dimensions(expr) + POLE_NATS * (not regular)

    def least_price(self, size: Array, n_params: Array, objective: Objective, loss: Array) -> Array:
        return size / 2 + n_params * np.maximum(_amplitude_precision(objective, loss), PARAMETER_NATS)

    def form(self, expr: Expr) -> float:
        prior, slots = known_prior(), self.language.template.slots
        try:
            nats = sum(prior.nats(slot.filling(expr), len(slot.arguments) or self.domain.width) for slot in slots)
            if self.reduction and not self.dimensions(expr):  # what the units dictate costs nothing
                return min(nats, prior.nats(self.reduction.function_in(expr), len(self.reduction.numbers)))
            return nats
        except ArithmeticError:
            return math.inf

    def dimensions(self, expr: Expr) -> float:
        return _DIMENSION_NATS * self.units.count(expr) if self.units else 0.0


class DescriptionLength(Guide):
    def parts(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]:
        objective = noise.objective(data, evaluate(expr, data.columns))
        return {"description length": describe(expr, objective, self.language, _INFORMATION_ROWS).length}

    def price(self, expr: Expr, objective: Objective, noise: Noise) -> float:
        misfit = objective.neg_log_likelihood(objective.total(evaluate(expr, objective.data.columns)))
        return describe(expr, objective, self.language).length - float(misfit)

    def rough_price(self, expr: Expr, regular: bool, objective: Objective, loss: float) -> float:
        return structure_nats(expr, self.language) + float(self.least_price(1, len(parameters(expr)), objective, loss))

    def least_price(self, size: Array, n_params: Array, objective: Objective, loss: Array) -> Array:
        each = np.maximum(_amplitude_precision(objective, loss) - math.log(3) / 2, math.log(2))
        return size * np.log(np.minimum(size, 6)) + n_params * each


@dataclass(frozen=True, eq=False)
class Penalised(Criterion):
    """AIC or BIC."""

    name: str

    def parts(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]:
        each = 2 if self.name == "aic" else math.log(len(data))
        count = len(parameters(expr)) + noise.extra_params
        return {self.name: 2 * noise.misfit(data, evaluate(expr, data.columns)) + each * count}


@dataclass(frozen=True, eq=False)
class HeldOut(Criterion):
    """The −log likelihood of rows that the parameters were not fitted to."""

    rows: Dataset

    def parts(self, expr: Expr, data: Dataset, noise: Noise) -> dict[str, float]:
        prediction = evaluate(expr, self.rows.columns)
        return {"held-out fit": noise.refitted(self.rows, prediction).misfit(self.rows, prediction)}
