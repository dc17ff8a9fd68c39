"""Noise in a measured quantity: its size is a sum of parts, and its shape is a `Tail`."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array
from .._core.data import Dataset
from .._core.neighbours import nearest_rows
from .._core.rounding import root_mean_square
from .._fitting.losses import SQUARED, Logarithmic
from .base import TOLERANCE, Forecast, Gaussian, Information, Interval, Noise, positive_band, sigma_of, unbiased
from .objective import Objective
from .tails import ROBUST, Normal, Resistant, Student, Tail, gaussian_quantile, robust_scale
from .trend import Trend

# The parts of the standard deviation, which add in squares. Each is a size times: sigma, or one, or a function of the
# prediction. The size of the first is one.
GIVEN, SIGMA, CONSTANT, ROOT, PROPORTIONAL, PROPORTION = (
    "given",
    "sigma",
    "constant",
    "root",
    "proportional",
    "proportion",
)
_WORDS = {
    GIVEN: "sigma",
    SIGMA: "{:.3g} times sigma",
    CONSTANT: "{:.3g}",
    ROOT: "{:.3g}·√|y|",
    PROPORTIONAL: "{:.2%} of y",
    PROPORTION: "{:.3g}·√(y·(1 − y))",
}
_MOST_STEPS = 200
_POOLED_ROWS = 6  # as which the other groups count, in one group's size of noise
_MOST_NEIGHBOURS = 10_000  # rows
_LEAST_TRUST = 0.1  # below which a row is left out of screening


@dataclass(frozen=True)
class Continuous(Noise):
    parts: tuple[str, ...]
    tail: Tail = Normal()
    logarithmic: bool = False  # the residuals are those of ln y
    sizes: tuple[float, ...] = ()  # of the parts; none before any fit
    inferred: bool = False  # it was chosen from among others, which the resolution of y keeps fair
    blurred: bool = False  # errors in x add to it
    by_group: tuple[float, ...] = ()  # factors on its size
    trend: Trend | None = None

    @classmethod
    def named(cls, data: Dataset, tail: Tail, logarithmic: bool = False) -> Continuous:
        parts = (SIGMA,) if usual_parts(data) == (GIVEN,) and isinstance(tail, Student) else usual_parts(data)
        return cls(parts, tail, logarithmic, blurred=data.sigma_x is not None)

    @property
    def is_settled(self) -> bool:
        fixed_shape = not (self.inferred or self.blurred or self.extra_params)
        return fixed_shape and (self.tail == Normal() or self.parts == (GIVEN,))

    @property
    def extra_params(self) -> int:
        return len(self.parts) - 1 + self.tail.n_params + len(self.by_group[1:]) + len(self.columns)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.trend.names if self.trend else ()

    @property
    def intrinsic_scatter(self) -> float:
        return dict(zip(self.parts, self.sizes, strict=False)).get(CONSTANT, 0.0)

    def of_group(self, group: int) -> Continuous:
        if not self.by_group:
            return self
        return replace(self, sizes=tuple(size * self.by_group[group] for size in self.sizes), by_group=())

    def is_known(self, data: Dataset) -> bool:
        return self.parts == (GIVEN,)

    def _errors(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.log(data.y / prediction) if self.logarithmic else data.y - prediction

    def _shapes(self, prediction: np.ndarray, sigma: Array) -> np.ndarray:
        """(parts, rows)."""
        size = np.abs(prediction)
        shapes = {CONSTANT: lambda: np.ones(len(size)), ROOT: lambda: np.sqrt(size), PROPORTIONAL: lambda: size}
        shapes[PROPORTION] = lambda: np.sqrt(np.abs(prediction * (1 - prediction)))
        return np.array(
            [shapes[part]() if part in shapes else np.broadcast_to(sigma, len(size)) for part in self.parts]
        )

    def _own_shapes(self, data: Dataset, prediction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the parts, and the least that the noise can be."""
        unit = data.y if self.logarithmic else 1.0
        # A size that followed each row's own outcome would make no true density, and would win unfairly.
        level = np.abs(prediction) if self.logarithmic and self.inferred else unit
        sigma = data.sigma if data.sigma is None or data.relative else data.sigma / level
        least = (
            data.resolution_at(prediction) if self.inferred and not data.is_matched_by(prediction) else data.rounding
        )
        factors = np.take(self.by_group, data.groups.codes) if self.by_group and data.groups else 1.0
        factors = self.trend.factors(data.names, data.columns) if self.trend else factors
        return self._shapes(prediction, sigma) * factors, least / unit * (self.inferred or self.parts != (GIVEN,))

    def _with_blur(self, least: np.ndarray, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return least if data.blur is None else np.hypot(least, data.blur / (prediction if self.logarithmic else 1))

    def scales(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        shapes, least = self._own_shapes(data, prediction)
        return np.hypot.reduce([*(shapes.T * self.sizes).T, self._with_blur(least, data, prediction)])

    def z(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return self._errors(data, prediction) / self.scales(data, prediction)

    def wrong_signs(self, data: Dataset, prediction: np.ndarray) -> float:
        """The share of rows on which the prediction has not y's sign, among those where it sets the noise's size."""
        follows = np.isin(self.parts, (ROOT, PROPORTIONAL))
        if not follows.any() or not (wrong := np.sign(data.y) * prediction < 0).any():
            return 0.0
        with np.errstate(all="ignore"):
            parts = self._own_shapes(data, prediction)[0].T * self.sizes
            shares = (np.hypot.reduce(parts[:, follows], axis=1) / self.scales(data, prediction)) ** 2
            return float(np.nan_to_num(shares @ wrong / shares.sum()))

    def refitted(self, data: Dataset, prediction: np.ndarray, tolerance: float = TOLERANCE) -> Continuous:
        if self.trend:
            rough = self._with_sizes(data, prediction, 1e-2)
            with np.errstate(all="ignore"):
                trend = self.trend.refitted(data, *rough.tail.scale_evidence(rough.z(data, prediction)))
            return replace(rough, trend=trend)._with_sizes(data, prediction, tolerance)
        if not self.by_group or not data.groups:
            return self._with_sizes(data, prediction, tolerance)
        even = replace(self, by_group=())._with_sizes(data, prediction, 1e-2)
        with np.errstate(all="ignore"):
            seen = np.nan_to_num(even.tail.scale_evidence(even.z(data, prediction))[0], nan=1, posinf=1)
        rows = data.groups.sizes
        factors = np.sqrt((rows * data.groups.means(seen) + _POOLED_ROWS) / (rows + _POOLED_ROWS))
        return replace(self, by_group=tuple(factors.tolist()))._with_sizes(data, prediction, tolerance)

    def _with_sizes(self, data: Dataset, prediction: np.ndarray, tolerance: float) -> Continuous:
        """By multiplicative steps on the parts' variances, each of which makes its share of the squares add up."""
        errors, (shapes, least) = self._errors(data, prediction), self._own_shapes(data, prediction)
        least = self._with_blur(least, data, prediction)
        free, tail = np.array([part != GIVEN for part in self.parts]), self.tail
        with np.errstate(all="ignore"):
            typical = root_mean_square if tail == Normal() else robust_scale
            first = [typical(errors / np.maximum(shape, 1e-3 * np.median(shape) + 1e-300)) for shape in shapes]
            sizes = np.where(free, np.divide(first, len(shapes)), 1)
            for _ in range(_MOST_STEPS):
                parts = shapes * sizes[:, None]
                scales = np.hypot.reduce([*parts, least])
                z, shares = errors / scales, (parts / scales) ** 2
                if not np.isfinite(z).all():
                    break
                tail, before = tail.refitted(z), tail
                seen, expected = tail.scale_evidence(z)
                ratios = np.where(free, np.nan_to_num((shares @ seen) / np.sum(shares * expected, axis=1), nan=1), 1)
                sizes = sizes * np.sqrt(ratios)
                moved = np.abs(tail.loss.trust(z) - before.loss.trust(z)).mean() if tail.n_params else 0
                if max(np.max(np.abs(ratios - 1) * shares.mean(axis=1)), moved) < tolerance:
                    break
        return replace(self, sizes=tuple(sizes.tolist()), tail=tail)

    def objective(self, data: Dataset, prediction: np.ndarray | None = None) -> Objective:
        if prediction is None or self.is_settled:
            return self._first_objective(data)
        loss = Logarithmic(self.tail.loss) if self.logarithmic else self.tail.loss
        found = Objective(data.with_noise(self.scales(data, prediction), known=True), loss)
        # The constant is that which least squares leaves out of a description length.
        misfit = self.misfit(data, prediction) - len(data) * math.log(math.tau * math.e) / 2
        return replace(found, offset=misfit - float(found.total(prediction)) / 2)

    def _first_objective(self, data: Dataset) -> Objective:
        """With no fit to go by, the size comes from neighbouring rows. A kernel is compiled for each loss, so one
        stands for all whose shape is fitted."""
        loss = ROBUST["cauchy"] if self.tail.n_params else self.tail.loss
        shape, known = self._own_shapes(data, data.y)[0][0], self.is_known(data)
        if not known and self.tail != Normal():
            noise = _neighbour_noise(data.columns, np.log(data.y) if self.logarithmic else data.y, shape)
            shape = np.maximum(shape * noise, self._own_shapes(data, data.y)[1])
        offset = float(np.log(data.y).sum()) if self.logarithmic and not known else 0.0
        return Objective(data.with_noise(shape, known), Logarithmic(loss) if self.logarithmic else loss, offset)

    def screening_sigma(self, data: Dataset, prediction: np.ndarray | None = None) -> np.ndarray:
        if prediction is None:
            shape, least = self._own_shapes(data, data.y)
            return np.fmax(shape[0], least * (self.parts[0] == PROPORTIONAL)) * (data.y if self.logarithmic else 1)
        if self.logarithmic:
            sigma = 1 / Logarithmic(SQUARED).secant(data.y, prediction, 1 / self.scales(data, prediction))
        else:  # a prediction that passes through zero would pin every other formula to itself there
            sigma = np.fmax(self.scales(data, prediction), self.scales(data, (prediction + data.y) / 2))
        if self.tail == Normal():
            return sigma
        z = self.z(data, prediction)
        if len(data) <= _MOST_NEIGHBOURS:
            # Rows that stray together are a feature that is yet to be found.
            z = z / np.maximum(1, np.median(np.abs(z)[data.neighbours], axis=1))
        trust = np.minimum(self.tail.loss.trust(z) / self.tail.loss.trust(np.ones(())), 1)
        return np.where(trust < _LEAST_TRUST, np.inf, sigma / np.sqrt(trust))

    def _log_units(self, data: Dataset, scales: np.ndarray) -> float:
        return float(np.log(scales * data.y if self.logarithmic else scales).sum())

    def log_likelihood(self, data: Dataset, prediction: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            scales = self.scales(data, prediction)
            z = self._errors(data, prediction) / scales
            total = self.tail.log_density(z).sum() - self._log_units(data, scales)
            if self.inferred and not data.is_matched_by(prediction):
                total -= self._excess(z, math.sqrt(12) * self._own_shapes(data, prediction)[1] / scales)
        return float(total) if np.isfinite(total) else -math.inf

    def _excess(self, z: np.ndarray, steps: np.ndarray) -> float:
        """Summed over the values that y can take, a density narrower than their steps comes to more than one. That
        would let it beat the true probabilities of counts."""
        z, steps = z[steps > 1], steps[steps > 1]
        grid = (z / steps - np.round(z / steps) + np.arange(-6, 7)[:, None]) * steps
        return float(np.log(np.maximum(steps * np.exp(self.tail.log_density(grid)).sum(axis=0), 1)).sum())

    def _correction(self, data: Dataset, rank: int) -> float:
        return 1.0 if self.is_known(data) else unbiased(len(data), rank)

    def information(self, data: Dataset, prediction: np.ndarray, rank: int) -> Information:
        scales, z = self.scales(data, prediction), self.z(data, prediction)
        if self.is_known(data) and isinstance(self.tail, Resistant):
            # Sigma is taken as absolute, so the residuals may raise the errors but not lower them.
            z = z / min(1, robust_scale(z)) if robust_scale(z) > 1e-3 else np.random.default_rng(0).normal(size=10_000)
        rows = data.with_noise(scales * prediction if self.logarithmic else scales, known=True)
        return Information(rows, self.tail.inefficiency(z, rank) * self._correction(data, rank))

    def standardised(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return self.tail.gaussianised(self.z(data, prediction))

    def wild_rows(self, data: Dataset, prediction: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self.tail.is_wild(self.z(data, prediction)))

    def band(self, new: Forecast) -> Interval:
        return positive_band(new) if self.logarithmic else super().band(new)

    def scatter(self, data: Dataset, prediction: np.ndarray, new: Forecast) -> Interval:
        unit = new.prediction if self.logarithmic else 1.0
        if new.sigma is not None and not data.noise_is_known:
            scales = new.sigma / unit
        else:
            sigma = None if data.sigma is None else sigma_of(new) / unit
            least = np.median(self._own_shapes(data, prediction)[1])
            scales = np.hypot(np.hypot.reduce(self._shapes(new.prediction, sigma).T * self.sizes, axis=1), least)
            scales *= self._correction(data, new.rank)
            scales *= np.take(self.by_group, new.groups) if self.by_group and new.groups is not None else 1
            scales *= self.trend.factors(data.names, new.columns) if self.trend and new.columns is not None else 1
        # The quantile's own excess over a Gaussian one allows for the error in the noise's size.
        reach = self.tail.reach(self.z(data, prediction), new.level) * new.quantile / gaussian_quantile(new.level)
        if self.logarithmic:
            return positive_band(new, reach * scales)
        width = np.hypot(reach * scales, new.quantile * new.error)
        return Interval(new.prediction - width, new.prediction + width)

    def words(self, data: Dataset, prediction: np.ndarray, rank: int) -> str:
        if self.inferred and data.is_matched_by(prediction):
            return Gaussian().words(data, prediction, rank)
        correction = self._correction(data, rank)
        sizes = [_WORDS[part].format(size * correction) for part, size in zip(self.parts, self.sizes, strict=True)]
        if data.scatter and self.parts == (GIVEN, CONSTANT):
            sizes[1] = f"an intrinsic scatter of {self.intrinsic_scatter:.3g}"
        size = " and ".join(sizes).replace("times sigma", "at weight one" if data.relative else "times sigma")
        if self.logarithmic:
            trend = "relative to y"
        elif self.parts[-1] in (ROOT, PROPORTIONAL, PROPORTION):
            trend = "growing with y" if self.parts[-1] != PROPORTION else "that of a proportion"
        else:
            trend = "constant" if data.sigma is None else "as sigma gives it" if self.is_known(data) else "not as given"
        trend = "as weighted" if data.relative and not self.logarithmic else trend
        if self.by_group:
            trend = f"of a size for each group ({min(self.by_group):.2g} to {max(self.by_group):.2g} times the usual)"
        elif self.trend:
            trend, size = str(self.trend), f"{size} in the middle"
        elif data.scatter and self.parts[0] == GIVEN:
            trend = "beyond sigma"
        rounded = np.median(self._own_shapes(data, prediction)[1] / self.scales(data, prediction))
        size = "that of y's rounding" if rounded > 0.95 else f"{size}, beside y's rounding," if rounded > 0.5 else size
        measure = "scale" if isinstance(self.tail, Student) else "standard deviation"
        return f"{self.tail}, {trend}, with {measure} {size}{' in ln y' * self.logarithmic}".rstrip(",") + (
            ", and errors in x" * (data.blur is not None)
        )


def usual_parts(data: Dataset) -> tuple[str, ...]:
    """Those that the user gave or asked for."""
    if not data.noise_is_known:
        return (CONSTANT if data.sigma is None else SIGMA,)
    return (GIVEN, CONSTANT) if data.scatter else (GIVEN,)


def _neighbour_noise(columns: np.ndarray, y: np.ndarray, shape: np.ndarray) -> float:
    """The noise in y as a multiple of `shape`. The steps of a smooth y count too, so this is an upper estimate."""
    if len(y) < 3:
        return float(np.abs(y / shape).max()) or 1.0
    chosen = slice(None, None, -(-len(y) // _MOST_NEIGHBOURS))
    y, shape, other = y[chosen], shape[chosen], nearest_rows(columns[:, chosen], 1)[:, 0]
    return robust_scale((y - y[other]) / np.hypot(shape, shape[other]))
