"""The groups' own values of a form's parameters, taken as drawn from a Gaussian whose centre and width are fitted."""

import numpy as np

from ..._regression.grouped import GroupFit, typical_values

SPREAD_NATS = 3.0  # for stating how widely a parameter varies
_ROUNDS = 8
_FAR = 4.0  # widths


def _centre_and_width(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = np.median(values, axis=0)
    return centre, np.maximum(np.quantile(np.abs(values - centre), 0.68, axis=0), 1e-9 * np.abs(centre) + 1e-100)


@np.errstate(all="ignore")
def aligned(fitter: GroupFit, values: np.ndarray) -> np.ndarray:
    """Of minima that give one curve, as a wave's opposite phase and sign do, those like the typical group's."""
    if not fitter.varying.any():
        return values
    (centre, width), typical = _centre_and_width(values), typical_values(values)
    if not ((values * typical < 0) | (np.abs(values - centre) > _FAR * width)).any():
        return values
    kept = np.eye(len(typical), dtype=bool)[fitter.varying]
    starts = [values, *(np.where(one, np.copysign(values, typical), typical) for one in kept)]
    fits = [fitter.minimised(np.where(fitter.varying, start, typical), 30, 1e-6, alone=True) for start in starts]
    losses, found = np.array([fit.sse for fit in fits]), np.array([fit.params for fit in fits])
    distances = np.where(losses <= losses.min(axis=0) * 1.001, np.abs((found - typical) / width).sum(axis=2), np.inf)
    return found[np.nan_to_num(distances, nan=np.inf).argmin(axis=0), np.arange(len(values))]


@np.errstate(all="ignore")
def price_of_variation(fitter: GroupFit, values: np.ndarray) -> float:
    """In nats, beyond the loss at `values`, by Laplace's method. The fitter's rows are in units of their noise.

    Each group is judged where the Gaussian draws it to. At its own best fit, which may lie far along a valley, its
    parameters would seem to need no precision.
    """
    own, count = np.flatnonzero(fitter.varying), len(values)
    if not len(own):
        return 0.0
    (centre, width), values = _centre_and_width(values[:, own]), values.copy()
    losses, grams = fitter.grams(values)
    least, nats = losses.sum(), np.inf
    for _ in range(_ROUNDS):
        information = np.nan_to_num(grams[:, own[:, None], own] * np.outer(width, width)).clip(-1e30, 1e30)
        gains, axes = np.linalg.eigh(information)
        doubt, offsets = axes / (1 + np.abs(gains))[:, None, :] @ axes.mT, (values[:, own] - centre) / width
        nats = np.fmin(nats, (losses.sum() - least + np.sum(offsets**2) + np.log1p(np.abs(gains)).sum()) / 2)
        steps, before = (
            (doubt @ (offsets + width * grams[:, own, -1])[..., None])[..., 0],
            losses + np.sum(offsets**2, 1),
        )
        trial = values.copy()
        trial[:, own] -= width * steps
        new_losses, new_grams = fitter.grams(trial)
        better = new_losses + np.sum((offsets - steps) ** 2, axis=1) < before
        values[better], losses[better], grams[better] = trial[better], new_losses[better], new_grams[better]
        centre = values[:, own].mean(axis=0)
        width = np.sqrt(values[:, own].var(axis=0) + width**2 * np.abs(doubt.diagonal(axis1=1, axis2=2)).mean(axis=0))
    # One group's worth has been paid for as the formula's parameters.
    return float(nats) * (count - 1) / count + SPREAD_NATS * len(own)
