"""Which noise model a formula's residuals call for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.neighbours import agreement, chance_agreement
from .base import Gaussian, Noise
from .continuous import CONSTANT, GIVEN, PROPORTION, PROPORTIONAL, ROOT, SIGMA, Continuous, usual_parts
from .discrete import Counts, Discrete, Successes
from .tails import Normal, Student, Wild
from .trend import Trend

# What it takes, in nats, to be preferred to the plain model. Chance gives a wrong model 3 in about one data set of 70.
_OTHER_SIZE_NATS, _SECOND_PART_NATS, _TAIL_NATS, _COUNTS_NATS = 3.0, 2.5, 4.0, 1.0
# A log-normal curve follows the median, which for overdispersed counts lies well below the mean that is wanted.
_MEDIAN_OF_COUNTS_NATS = 3.0
_GROUP_NATS = 1.0  # for each group that has its own size of noise, where chance gives about half
_TREND_NATS = 4.0  # for each column along which the size changes, and its slope
_LEAST_ROWS_FOR_TAILS = 12
# A small group's own parameters pass through several of its rows, and noise with heavy tails would shrink onto those.
_LEAST_GROUP_FOR_TAILS = 30
_MOST_WILD = 0.25  # of the rows
_MOST_WRONG_SIGNS = 0.2  # of the rows, which noise of 120% of y gives
INFERENCE_ROWS = 4096  # are enough to choose by
_DECADES = 4  # between the 5th and 95th percentiles of |y|, beyond which a search begins with relative errors
_ISOLATION = 10  # times the usual gap between neighbours
_ROUGH = 2e-3  # a tolerance that is enough to choose by


class Explanation(NamedTuple):
    noise: Noise
    nats: float  # −log likelihood, and the price of the noise model


def first_guess(data: Dataset) -> Noise:
    if _are_outcomes(data):
        return Successes()
    low, high = np.quantile(np.abs(data.y), [0.05, 0.95])
    if data.sigma is None and low > 0 and high > 10**_DECADES * low:
        return Continuous((PROPORTIONAL,), inferred=True)
    return Continuous(usual_parts(data), inferred=True) if data.has_more_noise else Gaussian()


def isolated_rows(data: Dataset) -> np.ndarray:
    """Whether each row is far from its neighbours, who agree. A search leaves such rows out until it knows better."""
    if len(data) < _LEAST_ROWS_FOR_TAILS:
        return np.zeros(len(data), bool)
    around = data.y[data.neighbours]
    centre = np.median(around, axis=1)
    gaps = np.abs(data.y - centre)
    usual = np.fmax(np.median(np.abs(around - centre[:, None]), axis=1), np.median(gaps[data.neighbours], axis=1))
    # A row on a steep slope has neighbours that are far from theirs too.
    far = gaps > _ISOLATION * np.fmax(np.fmax(usual, np.median(gaps)), data.resolution_at(centre))
    return far & (far.mean() <= _MOST_WILD)


def price(noise: Noise, data: Dataset) -> float:
    """Of a model that was inferred."""
    if isinstance(noise, Discrete):
        return _COUNTS_NATS * isinstance(noise, Counts) + _SECOND_PART_NATS * noise.extra_params
    if not isinstance(noise, Continuous):
        return 0.0
    other_size = noise.logarithmic or noise.parts != usual_parts(data)
    return (
        _OTHER_SIZE_NATS * other_size
        + _SECOND_PART_NATS * (len(noise.parts) - 1)
        + (_OTHER_SIZE_NATS + _GROUP_NATS * len(noise.by_group)) * bool(noise.by_group)
        + (_OTHER_SIZE_NATS + _TREND_NATS * len(noise.columns)) * bool(noise.trend)
        + _TAIL_NATS * bool(noise.tail.n_params)
        + _MEDIAN_OF_COUNTS_NATS * (noise.logarithmic and _may_be_counts(data))
    )


def inferred(data: Dataset, prediction: np.ndarray, along: Sequence[int] | None = None) -> Explanation:
    """The likeliest model at its price. `nats` is infinite if y cannot arise from this prediction. Its size may
    change `along` these columns; by default, any."""
    if not _are_outcomes(data) and data.is_matched_by(prediction):
        return _explained(first_guess(data), data, prediction)
    found = [_explained(noise, data, prediction) for noise in _families(data)]
    found += [_explained(noise, data, prediction) for noise in _trending(data.with_columns(along), prediction)]
    found.sort(key=lambda explanation: explanation.nats)
    if len(data) >= _LEAST_ROWS_FOR_TAILS and (
        not data.groups or np.median(data.groups.sizes) >= _LEAST_GROUP_FOR_TAILS
    ):
        # Wild rows hide how the rest's size goes, so every size is tried with them.
        sizes = [noise for noise, nats in found if isinstance(noise, Continuous) and nats < math.inf]
        heavy = [_explained(replace(noise, tail=Wild()), data, prediction) for noise in sizes]
        for i in np.argsort([explanation.nats for explanation in heavy])[:2]:
            heavy.append(_explained(replace(sizes[i], tail=Student()), data, prediction))
        best = min(heavy, key=lambda explanation: explanation.nats, default=found[0])
        if best.nats < found[0].nats and is_scattered(best.noise, data, prediction):
            return best
    return found[0]


def with_rare_wild_rows(noise: Noise, data: Dataset, prediction: np.ndarray) -> Noise:
    """`noise` came from a sample, which may have had none."""
    own = Continuous(usual_parts(data), inferred=True) if noise.is_least_squares else noise
    if not isinstance(own, Continuous) or own.tail != Normal() or not np.isfinite(prediction).all():
        return noise
    if data.is_matched_by(prediction) or np.abs(own.refitted(data, prediction, 0.1).z(data, prediction)).max() < 8:
        return noise
    return replace(own, tail=Wild()).refitted(data, prediction, _ROUGH)


def light_tailed(noise: Noise) -> Noise:
    return replace(noise, tail=Normal()) if isinstance(noise, Continuous) else noise


def credible(noise: Noise, data: Dataset, prediction: np.ndarray) -> Noise:
    """`noise`, which was inferred from another formula, without what would only excuse this one."""
    if not is_scattered(noise, data, prediction):
        noise = light_tailed(noise)
    return Continuous(usual_parts(data), inferred=True) if _traces_spread(noise, data, prediction) else noise


def _traces_spread(noise: Noise, data: Dataset, prediction: np.ndarray) -> bool:
    """Under noise that grows with it, a formula can gain by following the size of y while saying nothing of y."""
    return isinstance(noise, Continuous) and noise.wrong_signs(data, prediction) > _MOST_WRONG_SIGNS


def same_family(first: Noise, second: Noise) -> bool:
    def family(noise: Noise) -> tuple[object, ...]:
        shape = (noise.parts, type(noise.tail), noise.logarithmic) if isinstance(noise, Continuous) else ()
        return type(noise), noise.extra_params, noise.columns, shape

    return family(first) == family(second)


def simplest_form(noise: Noise, data: Dataset, prediction: np.ndarray) -> Noise:
    """Plain least squares, if it comes to the same."""
    if data.has_more_noise:
        return noise
    if isinstance(noise, Continuous) and noise == Continuous(usual_parts(data), sizes=noise.sizes, inferred=True):
        scales = data.whiten(noise.scales(data, prediction))
        # Plain least squares would reward a formula for following the steps of y's rounding.
        too_close = not data.is_matched_by(prediction) and data.sse(prediction) < np.sum(scales**2) / 2
        if scales.max() < 1.05 * (1 if data.noise_is_known else scales.min()) and (
            data.noise_is_known or not too_close
        ):
            return Gaussian()
    return noise


def is_scattered(noise: Noise, data: Dataset, prediction: np.ndarray) -> bool:
    """Whether its wild rows are few and apart. Rows that stray together are a feature that the formula lacks."""
    if len(wild := noise.wild_rows(data, prediction)) <= 2:
        return True
    if len(wild) > _MOST_WILD * len(data):
        return False
    side = np.zeros(len(data))
    side[wild] = np.sign(data.y - prediction)[wild]
    together = (side[data.neighbours[wild, :2]] == side[wild, None]).any(axis=1).sum()
    chance = 1 - (1 - len(wild) / len(data)) ** 2
    return bool(together <= max(2, len(wild) * (1 + chance) / 2))


def _explained(noise: Noise, data: Dataset, prediction: np.ndarray) -> Explanation:
    noise = noise.refitted(data, prediction, _ROUGH)
    nats = math.inf if _traces_spread(noise, data, prediction) else price(noise, data) + noise.misfit(data, prediction)
    return Explanation(noise, nats)


def _are_outcomes(data: Dataset) -> bool:
    return data.trials is not None or (not data.noise_is_known and set(np.unique(data.y)) == {0, 1})


def _may_be_counts(data: Dataset) -> bool:
    y = data.y
    return bool(
        data.sigma is None and not data.has_more_noise and y.min() >= 0 and y.max() < 1e9 and np.all(y == np.round(y))
    )


def _trending(data: Dataset, prediction: np.ndarray) -> Iterator[Noise]:
    """Errors that neighbours share are misfit, whose size says nothing of the noise."""
    if not data.names or data.sigma is not None or data.groups or data.has_more_noise or _are_outcomes(data):
        return
    if (trend := Trend.shown_by(data, errors := data.y - prediction)) is None:
        return
    if agreement(errors / trend.factors(data.names, data.columns), data.neighbours) < chance_agreement(len(data)):
        yield Continuous((CONSTANT,), inferred=True, trend=trend)


def _families(data: Dataset) -> Iterator[Noise]:
    y = data.y
    if _are_outcomes(data):
        yield from [Successes(), Successes(0.1)][: 1 + (data.trials is not None)]
        return
    sizes, logarithmic = [usual_parts(data)], [usual_parts(data)]
    if data.noise_is_known and not data.scatter:
        sizes += [(SIGMA,), (GIVEN, CONSTANT), (GIVEN, PROPORTIONAL)]
        logarithmic = [(GIVEN, CONSTANT)]
    elif data.sigma is None:
        if data.groups and len(data.groups.labels) > 1:
            yield Continuous((CONSTANT,), inferred=True, by_group=(1.0,) * len(data.groups.labels))
        sizes += [(ROOT,), (PROPORTIONAL,), (CONSTANT, PROPORTIONAL)]
        sizes += [(PROPORTION,), (CONSTANT, PROPORTION)] * bool(y.min() >= 0 and 0.5 < y.max() <= 1)
        if _may_be_counts(data):
            yield from (Counts(), Counts(0.1))
    yield from (Continuous(parts, Normal(), inferred=True) for parts in sizes)
    yield from (Continuous(parts, Normal(), True, inferred=True) for parts in logarithmic if y.min() > 0)
