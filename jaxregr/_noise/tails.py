"""The shape of continuous noise: distributions of z, the residual in units of its scale."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from .._fitting.losses import SQUARED, Absolute, Cauchy, Contaminated, Huber, ResidualLoss, SoftL1

ROBUST: dict[str, ResidualLoss] = {"huber": Huber(), "soft_l1": SoftL1(), "cauchy": Cauchy(), "absolute": Absolute()}
_DOF_RANGE = 1.0, 1000.0
_NARROWEST_WILD = 4.0  # standard deviations


def robust_scale(residuals: np.ndarray) -> float:
    """The standard deviation of the bulk of the residuals."""
    size = np.abs(residuals)
    return float(1.4826 * np.median(size) or 1e-3 * np.mean(size) or 1e-300)


def bandwidth(residuals: np.ndarray) -> float:
    """Over which a loss's slope is differenced, so that a kink shows the residuals' density."""
    return 2.5 * robust_scale(residuals - np.median(residuals)) * len(residuals) ** (-1 / 3)


def gaussian_quantile(level: float) -> float:
    from scipy.special import ndtri  # slow to import

    return float(ndtri((1 + level) / 2))


@dataclass(frozen=True)
class Tail(ABC):
    @property
    @abstractmethod
    def loss(self) -> ResidualLoss: ...

    @abstractmethod
    def log_peak(self) -> float:
        """The logarithm of the density at zero."""

    @property
    def n_params(self) -> int:
        return 0

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return self.log_peak() - self.loss.of(z) / 2

    def refitted(self, z: np.ndarray) -> Tail:
        """One step towards the likeliest parameters."""
        return self

    def scale_evidence(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Row by row: the squares seen and those expected. The variance is right when their sums agree."""
        return self.loss.trust(z) * z * z, 1.0

    def inefficiency(self, z: np.ndarray, rank: int) -> float:
        """A standard error over that of least squares on noise of unit size, by Huber's formula."""
        step = bandwidth(z)
        slopes = [self.loss.trust(shifted) * shifted for shifted in (z, z + step, z - step)]
        bends = (slopes[1] - slopes[2]) / (2 * step)
        return float(
            np.sqrt(np.mean(slopes[0] ** 2)) / bends.mean() * (1 + rank / len(z) * bends.var() / bends.mean() ** 2)
        )

    @abstractmethod
    def reach(self, z: np.ndarray, level: float) -> float:
        """Half the width of the interval that holds this share of new rows."""

    def gaussianised(self, z: np.ndarray) -> np.ndarray:
        return z

    def is_wild(self, z: np.ndarray) -> np.ndarray:
        """Beyond where Gaussian noise reaches in 99 data sets of 100."""
        return np.abs(z) > gaussian_quantile(1 - 0.01 / len(z)) * max(1, robust_scale(z))


@dataclass(frozen=True)
class Normal(Tail):
    @property
    def loss(self) -> ResidualLoss:
        return SQUARED

    def log_peak(self) -> float:
        return -math.log(math.tau) / 2

    def inefficiency(self, z: np.ndarray, rank: int) -> float:
        return 1.0

    def reach(self, z: np.ndarray, level: float) -> float:
        return gaussian_quantile(level)

    def is_wild(self, z: np.ndarray) -> np.ndarray:
        return np.zeros(len(z), bool)

    def __str__(self) -> str:
        return "Gaussian"


@dataclass(frozen=True)
class Student(Tail):
    dof: float = 4.0

    @property
    def loss(self) -> ResidualLoss:
        return Cauchy(self.dof + 1, self.dof)

    @property
    def n_params(self) -> int:
        return 1

    def log_peak(self) -> float:
        return math.lgamma((self.dof + 1) / 2) - math.lgamma(self.dof / 2) - math.log(self.dof * math.pi) / 2

    def refitted(self, z: np.ndarray) -> Student:
        """A step of Newton's method in ln dof."""
        nudge = 0.01
        below, here, above = (Student(self.dof * math.exp(i * nudge)).log_density(z).sum() for i in (-1, 0, 1))
        slope, bend = (above - below) / (2 * nudge), (above - 2 * here + below) / nudge**2
        step = slope / max(-bend, abs(slope), 1e-9)
        return Student(min(max(self.dof * math.exp(step), _DOF_RANGE[0]), _DOF_RANGE[1]))

    def scale_evidence(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        trust = self.loss.trust(z)
        return trust * z * z, trust  # whose mean is one at the solution, which this reaches in fewer steps

    def inefficiency(self, z: np.ndarray, rank: int) -> float:
        return math.sqrt((self.dof + 3) / (self.dof + 1))

    def reach(self, z: np.ndarray, level: float) -> float:
        from scipy.special import stdtrit  # slow to import

        return float(stdtrit(self.dof, (1 + level) / 2))

    def gaussianised(self, z: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri, stdtr  # slow to import

        return -np.sign(z) * ndtri(np.maximum(stdtr(self.dof, -np.abs(z)), 1e-300))

    def __str__(self) -> str:
        return f"heavy-tailed (Student's t, {self.dof:.3g} degrees of freedom)"


@dataclass(frozen=True)
class Wild(Tail):
    """Gaussian, but for some rows that have nothing to do with the rest."""

    share: float = 0.05
    width: float = 10.0

    @property
    def loss(self) -> Contaminated:
        return Contaminated(self.share, self.width)

    @property
    def n_params(self) -> int:
        return 2

    def log_peak(self) -> float:
        return math.log(sum(self.loss.densities(np.zeros(()))))

    def _wildness(self, z: np.ndarray) -> np.ndarray:
        tame, wild = self.loss.densities(z)
        return wild / (tame + wild)

    def refitted(self, z: np.ndarray) -> Wild:
        wildness = self._wildness(z)
        # Cauchy's width is its median size, and nearly its geometric mean.
        width = math.exp(wildness @ np.log(np.abs(z) + 1) / wildness.sum())
        return Wild(min(max(float(wildness.mean()), 0.5 / len(z)), 0.25), max(width, _NARROWEST_WILD))

    def scale_evidence(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        tameness = 1 - self._wildness(z)
        return tameness * z * z, tameness

    def reach(self, z: np.ndarray, level: float) -> float:
        from scipy.special import erf  # slow to import

        reaches = np.geomspace(1e-3, 1e4 * self.width, 4000)
        held = (1 - self.share) * erf(reaches / math.sqrt(2)) + self.share * np.arctan(
            reaches / self.width
        ) * 2 / math.pi
        return float(np.interp(level, held, reaches))

    def is_wild(self, z: np.ndarray) -> np.ndarray:
        return self._wildness(z) > 0.9

    def __str__(self) -> str:
        return "Gaussian but for wild rows"


@dataclass(frozen=True)
class Resistant(Tail):
    """A loss that resists outliers, and claims no more of the noise than that the bulk of it is Gaussian."""

    name: str

    @property
    def loss(self) -> ResidualLoss:
        return ROBUST[self.name]

    def log_peak(self) -> float:
        return _log_peak(self.loss)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """With a few wild rows allowed. Otherwise one gross error would outweigh the fit of all the rest."""
        wild = Wild()
        return np.logaddexp(math.log(1 - wild.share) + super().log_density(z), np.log(wild.loss.densities(z)[1]))

    def scale_evidence(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        return np.full(len(z), robust_scale(z) ** 2), 1.0

    def reach(self, z: np.ndarray, level: float) -> float:
        """From the residuals themselves, where there are enough."""
        enough = (1 - level) * (len(z) + 1) >= 1
        return float(np.quantile(np.abs(z), level, method="weibull")) if enough else gaussian_quantile(level)

    def __str__(self) -> str:
        return f"resisted by the {self.name} loss"


@cache
def _log_peak(loss: ResidualLoss) -> float:
    z = np.linspace(0, 100, 20_001)
    return -math.log(2 * np.trapezoid(np.exp(-loss.of(z) / 2), z))
