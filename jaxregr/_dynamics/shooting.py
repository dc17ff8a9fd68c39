"""Fits a system to its measurements by multiple shooting, with a simulation from every row to the next.

The state at each row is an unknown, and each simulation must end at the next one. Those conditions couple only
neighbouring rows, so a Gauss–Newton step is one banded solve. It converges to the same fit as one long simulation
would give, but from rough starts too, and for chaotic systems.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.derivatives import linearised
from .._core.expression import evaluate_in_own_dtype
from .equations import Equation, Values
from .measurement import Measurements
from .series import Series

Equations = Sequence[Equation | None]  # a variable with none is free to follow its measurements

# Of the system's shortest time scale: what one simulation may span, and what they may on average.
_MOST_SPANNED, _MOST_USUALLY = 80.0, 12.0
_SETTLED = 0.05  # of χ², at the noise's fitted size


class Flow(NamedTuple):
    """Of many simulations at once, which come first."""

    ends: np.ndarray
    to_start: np.ndarray  # (simulations, variables, variables)
    to_params: np.ndarray  # (simulations, variables, names)


class Field:
    """A system's right-hand sides, for simulations that each belong to a group."""

    def __init__(self, equations: Equations, values: Values, codes: np.ndarray, drift: np.ndarray) -> None:
        """`drift` is the slope of each variable that has no equation, as (variables, simulations)."""
        self._equations, self._codes, self._drift = equations, codes, drift
        self._values, self._places = values, {name: i for i, name in enumerate(values, len(equations))}
        self._places |= {str(i): i for i in range(len(equations))}

    def _leaves(self, x: np.ndarray, chosen: np.ndarray | slice) -> list:
        return [*x, *(own[0] if len(own) == 1 else own[self._codes[chosen]] for own in self._values.values())]

    def rates(self, x: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        found, leaves = self._drift[:, chosen].copy(), self._leaves(x, chosen)
        for i, equation in enumerate(self._equations):
            if equation:
                expr, names = equation.lifted
                found[i] = evaluate_in_own_dtype(expr, x, [leaves[self._places[name]] for name in names])
        return found

    def slopes(self, x: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(simulations, variables, variables and then names)."""
        found, leaves = np.zeros((x.shape[1], len(x), len(self._places))), self._leaves(x, chosen)
        for i, equation in enumerate(self._equations):
            if equation:
                places = [self._places[name] for name in equation.lifted[1]]
                found[:, i, places] = linearised(equation.lifted[0], x, [leaves[j] for j in places])[:-1].T
        return found

    def flow(self, starts: np.ndarray, spans: np.ndarray, spreads: np.ndarray, stride: float) -> Flow | None:
        """By the classical Runge–Kutta method, in steps that change the state by about `stride` of itself at most.
        None if that would take too many."""
        count, first = len(starts), self.rates(starts)
        slopes = self.slopes(starts + first * spans / 2)
        own = slopes[..., :count]
        speed = np.sqrt(np.abs(own * own.mT).sum(axis=2)).max(axis=1) + np.abs(first / spreads[:, None]).max(axis=0) / 2
        if not (np.max(spans * speed) < _MOST_SPANNED and np.mean(spans * speed) < _MOST_USUALLY):
            return None
        substeps, x = np.ceil(np.maximum(spans * speed / stride, 1)), starts.copy()
        for step in range(int(substeps.max())):
            chosen = np.flatnonzero(substeps > step) if step >= substeps.min() else slice(None)
            h, here = spans[chosen] / substeps[chosen], x[:, chosen]
            k1 = self.rates(here, chosen) if step else first
            k2 = self.rates(here + h / 2 * k1, chosen)
            k3 = self.rates(middle := here + h / 2 * k2, chosen)
            x[:, chosen] = here + h / 6 * (k1 + 2 * (k2 + k3) + self.rates(here + h * k3, chosen))
            # Slopes only steer the fit, so those of the step's middle do for all of it.
            change = (slopes if substeps.max() == 1 else self.slopes(middle, chosen)) * h[:, None, None]
            change = change + change[..., :count] @ (change / 2 + change[..., :count] @ change / 6)
            if step == 0:
                total = change + np.eye(count, change.shape[2])
            else:
                total[chosen] += change[..., :count] @ total[chosen]
                total[chosen, :, count:] += change[..., count:]
        return Flow(x.T, total[..., :count], total[..., count:])


class Fit(NamedTuple):
    equations: tuple[Equation | None, ...]
    states: np.ndarray  # (variables, rows)
    loss: float  # χ²
    linear: Linear

    @property
    def values(self) -> Values:
        return values_of(self.equations)


class Linear(NamedTuple):
    """The fit near some states and values, in units in which the measurements' errors are independent and of size 1."""

    residuals: np.ndarray
    design: np.ndarray  # their slopes to each value
    factor: np.ndarray  # of the covariance of the gaps at the simulations' ends: lower, in LAPACK's bands
    to_start: np.ndarray  # (simulations, equations, variables)
    openness: float  # the χ² of those gaps themselves

    def whitened(self, gaps: np.ndarray, transposed: bool = False) -> np.ndarray:
        from scipy.linalg.lapack import dtbtrs  # slow to import

        return dtbtrs(self.factor, gaps, "L", "NT"[transposed])[0] if gaps.size else gaps


def values_of(equations: Equations) -> Values:
    return {name: own for equation in equations if equation for name, own in equation.values.items()}


class Shooting:
    def __init__(self, series: Series, seen: Measurements, paths: np.ndarray) -> None:
        """`paths` are near the true states."""
        self.series, self.seen, self.paths, self._origins = series, seen, paths, series.origins
        self.spans = series.t[self._origins + 1] - series.t[self._origins]
        self._drift = (paths[:, self._origins + 1] - paths[:, self._origins]) / self.spans
        self._variances, self._linked = (seen.sigma**2).T, np.diff(self._origins) == 1
        # The error of the simulation goes as the fourth power of this, and should be well below the noise.
        self._stride = min(0.7, (4 * np.min(np.median(seen.sigma, axis=1) / series.spreads)) ** 0.25)

    def field(self, equations: Equations, values: Values) -> Field:
        return Field(equations, values, self.series.codes[self._origins], self._drift)

    def _linearised(self, equations: Equations, values: Values, states: np.ndarray) -> Linear | None:
        from scipy.linalg.lapack import dpbtrf  # slow to import

        origins, variances, exact = self._origins, self._variances, np.flatnonzero(list(map(bool, equations)))
        flow = self.field(equations, values).flow(states[:, origins], self.spans, self.series.spreads, self._stride)
        if flow is None:
            return None
        to_start, size = flow.to_start[:, exact], len(exact)
        errors = (self.seen.y - states).T[origins, :, None]
        gaps = flow.ends[:, exact] + (to_start @ errors)[..., 0] - self.seen.y[exact].T[origins + 1]
        blocks = np.zeros((len(origins), 3 * size, size))
        weighted = to_start * variances[origins, None]
        blocks[:, :size] = weighted @ to_start.mT + variances[origins + 1][:, exact, None] * np.eye(size)
        blocks[:-1, size : 2 * size] = -weighted[1:, :, exact] * self._linked[:, None, None]
        bands = blocks[:, np.arange(2 * size)[:, None] + np.arange(size), np.arange(size)]
        factor, failed = dpbtrf(bands.transpose(1, 0, 2).reshape(2 * size, -1), lower=1)
        members = self.series.codes[origins, None, None] == np.arange(self.series.n_groups)
        slopes = (flow.to_params[:, exact, i, None] for i in range(len(values)))
        columns = [own * members if len(some) > 1 else own for own, some in zip(slopes, values.values(), strict=True)]
        misses = (flow.ends - states.T[origins + 1])[:, exact]
        found = Linear(gaps, gaps, factor, to_start, float(np.sum(misses**2 / variances[origins + 1][:, exact])))
        both = found.whitened(np.concatenate([gaps[..., None], *columns], axis=2).reshape(gaps.size, -1))
        return (
            None
            if failed or not np.abs(both).max() < 1e100
            else found._replace(residuals=both[:, 0], design=both[:, 1:])
        )

    def _states(self, linear: Linear, residuals: np.ndarray, exact: np.ndarray) -> np.ndarray:
        """The nearest to the measurements that close the gaps."""
        pulls = linear.whitened(residuals, transposed=True).reshape(len(self._origins), -1)
        moves = np.zeros(self._variances.shape)
        moves[self._origins] = -(pulls[:, None] @ linear.to_start)[:, 0]
        moves[self._origins[:, None] + 1, exact] += pulls
        return self.seen.y + (moves * self._variances).T

    @np.errstate(all="ignore")
    def fit(
        self, equations: Equations, states: np.ndarray | None = None, ceiling: float = math.inf, steps: int = 10
    ) -> Fit | None:
        """None if it cannot be simulated, or shows no sign of getting below the ceiling."""
        exact, values = np.flatnonzero(list(map(bool, equations))), values_of(equations)
        ends = np.cumsum([len(own) for own in values.values()])
        params, states = np.concatenate([[], *values.values()]), self.paths if states is None else states
        best, reach, before, last = None, 1.0, math.inf, None
        for turn in range(steps):
            values = dict(zip(values, np.split(params, ends), strict=False))
            linear = self._linearised(equations, values, states)
            loss = math.inf if linear is None else float(linear.residuals @ linear.residuals)
            if linear is None or (last and loss > 1.5 * last[2] + len(linear.residuals) / 2):
                if last is None:
                    return None
                reach /= 2
                params, states = (params + 2 * last[0]) / 3, (states + 2 * last[1]) / 3
                continue
            step = _least_squares(linear.design, linear.residuals)
            left = linear.residuals - linear.design @ step
            new_states = self._states(linear, left, exact)
            # Until the states stop moving, they are no trajectory and the loss is too good to be true.
            unrest = float(np.sum(((new_states - states) / self.seen.sigma) ** 2))
            if (doubted := loss + unrest + linear.openness) < (best.loss if best else math.inf):
                fitted = tuple(equation and equation.with_values(values) for equation in equations)
                best = Fit(fitted, states, doubted, linear)
            if doubted - left @ left < _SETTLED * max(loss / len(left), 0.01):
                break
            if left @ left - ceiling > (unrest if turn else 0.3 * unrest) + 0.3 * (left @ left) * (turn == 0):
                return None
            reach = reach / 1.5 if unrest > 0.8 * before else min(1.5 * reach, 1)
            last, before = (params, states, loss), unrest
            params, states = params - reach * step, states + reach * (new_states - states)
        return best


def _least_squares(design: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    return np.linalg.lstsq(design / sizes, residuals, rcond=1e-9)[0] / sizes
