"""Each row's loss, scaled to be like a squared residual, and the least-squares row that has the same gradient.

The built-in losses run on NumPy's arrays and on JAX's. `weight` is one over the row's noise.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from .._core.arrays import Array


class Reweighted(NamedTuple):
    loss: Array
    factor: Array  # multiplies the prediction's slopes
    residual: Array


@dataclass(frozen=True)
class Loss(ABC):
    @abstractmethod
    def rows(self, y: Array, prediction: Array, weight: Array) -> Array: ...

    @abstractmethod
    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        """The root of the loss's slope over twice the residual."""

    def reweighted(self, y: Array, prediction: Array, weight: Array) -> Reweighted:
        factor = self.secant(y, prediction, weight)
        return Reweighted(self.rows(y, prediction, weight), factor, factor * (prediction - y))

    def least(self, y: Array, weight: Array) -> Array:
        """Each row's loss under a perfect prediction."""
        return 0 * y

    def sizes(self, y: Array, weight: Array) -> Array:
        """y in units of its noise."""
        return y * weight


@dataclass(frozen=True)
class ResidualLoss(Loss):
    """A function of z, the residual in units of the noise."""

    @abstractmethod
    def of(self, z: Array) -> Array: ...

    @abstractmethod
    def trust(self, z: Array) -> Array:
        """The slope over 2·z: a row's weight beside that of least squares."""

    def rows(self, y: Array, prediction: Array, weight: Array) -> Array:
        return self.of((prediction - y) * weight)

    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        return weight * self.trust((prediction - y) * weight) ** 0.5


@dataclass(frozen=True)
class Squared(ResidualLoss):
    def of(self, z: Array) -> Array:
        return z * z

    def trust(self, z: Array) -> Array:
        return z.__array_namespace__().ones_like(z)


@dataclass(frozen=True)
class Absolute(ResidualLoss):
    def of(self, z: Array) -> Array:
        return 2 * abs(z)

    def trust(self, z: Array) -> Array:
        xp = z.__array_namespace__()
        return 1 / xp.maximum(abs(z), 1e3 * xp.finfo(z.dtype).eps)


# The thresholds keep 95% of the efficiency of least squares when the noise is Gaussian.
@dataclass(frozen=True)
class Huber(ResidualLoss):
    threshold: float = 1.345

    def of(self, z: Array) -> Array:
        inner = z.__array_namespace__().minimum(abs(z), self.threshold)
        return inner * (2 * abs(z) - inner)

    def trust(self, z: Array) -> Array:
        return self.threshold / z.__array_namespace__().maximum(abs(z), self.threshold)


@dataclass(frozen=True)
class SoftL1(ResidualLoss):
    threshold: float = 1.287

    def of(self, z: Array) -> Array:
        return 2 * z * z / (1 / self.trust(z) + 1)

    def trust(self, z: Array) -> Array:
        return (1 + (z / self.threshold) ** 2) ** -0.5


@dataclass(frozen=True)
class Cauchy(ResidualLoss):
    """With a `height` of dof + 1 and a `square` of dof, this is Student's t."""

    height: float = 2.385**2
    square: float = 2.385**2

    def of(self, z: Array) -> Array:
        return self.height * z.__array_namespace__().log1p(z * z / self.square)

    def trust(self, z: Array) -> Array:
        return self.height / (self.square + z * z)


@dataclass(frozen=True)
class Contaminated(ResidualLoss):
    """Gaussian noise, but for a `share` of the rows, which follow Cauchy's distribution of this `width`."""

    share: float
    width: float

    def densities(self, z: Array) -> tuple[Array, Array]:
        tame = (1 - self.share) / math.sqrt(math.tau) * z.__array_namespace__().exp(-z * z / 2)
        return tame, self.share * self.width / math.pi / (self.width**2 + z * z)

    def of(self, z: Array) -> Array:
        return 2 * z.__array_namespace__().log(sum(self.densities(0 * z)) / sum(self.densities(z)))

    def trust(self, z: Array) -> Array:
        tame, wild = self.densities(z)
        return (tame + 2 * wild / (self.width**2 + z * z)) / (tame + wild)


@dataclass(frozen=True)
class Logarithmic(Loss):
    """Another loss, of the residual in ln y."""

    inner: ResidualLoss

    def rows(self, y: Array, prediction: Array, weight: Array) -> Array:
        return self.inner.of(prediction.__array_namespace__().log(prediction / y) * weight)

    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        xp, ratio = prediction.__array_namespace__(), prediction / y
        slope = xp.where(ratio == 1, 1, xp.log(ratio) / xp.where(ratio == 1, 1, ratio - 1))
        return weight / y * xp.sqrt(self.inner.trust(xp.log(ratio) * weight) * slope / ratio)

    def sizes(self, y: Array, weight: Array) -> Array:
        return weight + 0 * y


def _surprise(count: Array, mean: Array) -> Array:
    """Half the Poisson deviance. A mean of zero is valid where the count is zero."""
    xp = mean.__array_namespace__()
    ratio = xp.where(count > 0, mean / xp.where(count > 0, count, 1), 1)
    return xp.where(mean >= 0, mean - count - count * xp.log(ratio), xp.nan)


def _off_zero(mean: Array) -> Array:
    """1 + erf(u) cancels to zero where its slope does not, and such a row would outweigh all others."""
    xp = mean.__array_namespace__()
    return xp.maximum(mean, xp.finfo(mean.dtype).eps)


@dataclass(frozen=True)
class PoissonDeviance(Loss):
    def rows(self, y: Array, prediction: Array, weight: Array) -> Array:
        return 2 * weight**2 * _surprise(y, prediction)

    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        return weight * _off_zero(prediction) ** -0.5

    def sizes(self, y: Array, weight: Array) -> Array:
        return weight * y**0.5


@dataclass(frozen=True)
class BinomialDeviance(Loss):
    def rows(self, y: Array, prediction: Array, weight: Array) -> Array:
        return 2 * weight**2 * (_surprise(y, prediction) + _surprise(1 - y, 1 - prediction))

    def secant(self, y: Array, prediction: Array, weight: Array) -> Array:
        return weight * _off_zero(prediction * (1 - prediction)) ** -0.5


SQUARED = Squared()
