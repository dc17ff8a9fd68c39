"""`fit_many`: a list of formulas through the batched kernel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_count
from .._core.data import Dataset
from .._core.expression import Expr, evaluate, parameters, with_values
from .._core.inputs import Inputs, prepare
from .._core.parser import unused_by
from .._core.programs import Programs, encode
from .._core.trees import Tree
from .._fitting.draws import best_of_runs, draws_for
from .._fitting.engine import SMALLEST_BANKS, Effort, Fitter, fits_usual_kernel
from .._fitting.first_order import FIRST_ORDER_ITERATIONS, GAUSS_NEWTON, Optimizer, resolve_optimizers
from .._fitting.kernel import Jobs
from .._fitting.solution import Solution, Status
from .._fitting.user_loss import LossFunction
from .._models.model import Model
from .._models.records import Scores
from .._models.scoring import scored_model
from .._noise.base import Noise
from .._noise.choice import AUTO, loss_or_default, noise_named
from .._noise.objective import Objective
from .attempts import Attempts
from .direct import Limits
from .multistart import nudged
from .named import written_out
from .with_noise import polished, with_its_noise

_BATCH = 65_536  # formulas at a time, which bounds the memory for their programs
_SCREENING_ROWS = 128

Positions = dict[str, int]  # of a formula's parameters, by name


class Fits(Sequence[Model]):
    """The fitted models, in order. Each is made when it is asked for; the arrays describe them all."""

    def __init__(
        self,
        formulas: list[str | Tree],
        data: Dataset,
        noises: list[Noise],
        solution: Solution,
        sse: np.ndarray,
        drawn: bool,
    ) -> None:
        self._drawn = drawn  # the starts were not the user's, so no frequency is meant but the lowest
        self._formulas, self._data, self._noises, self._solution = formulas, data, noises, solution
        self.sse, self.loss, self.status = sse, solution.sse, solution.status

    def __len__(self) -> int:
        return len(self._formulas)

    @overload
    def __getitem__(self, index: int) -> Model: ...
    @overload
    def __getitem__(self, index: slice) -> list[Model]: ...
    def __getitem__(self, index: int | slice) -> Model | list[Model]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        expr = with_values(written_out(self._formulas[index], self._data.names), self._solution.params[index])
        noise, status = self._noises[index], Status(self.status[index])
        if self._drawn and status == Status.CONVERGED:
            expr = _slowest_alias(expr, noise.objective(self._data))
        if not noise.is_least_squares and status != Status.INVALID:
            noise = noise.refitted(self._data, evaluate(expr, self._data.columns))
        scores = Scores(loss=None if noise.is_least_squares else float(self.loss[index]))
        return scored_model(expr, self._data, noise, status, scores)

    def __repr__(self) -> str:
        invalid, least = np.sum(self.status == Status.INVALID), self.sse.min(initial=np.inf)
        return f"Fits({len(self):,} formulas, {invalid:,} invalid, least sse={least:.6g})"


def fit_many(
    formulas: Iterable[str | Tree],
    X: Inputs,
    y: ArrayLike,
    start: Sequence[Mapping[str, Any] | None] | None = None,
    max_iter: int | None = None,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    n_starts: int = 16,
    loss: str | LossFunction | None = None,
    optimizer: Optimizer = "gauss-newton",
    seed: int = 0,
    dropna: bool = False,
) -> Fits:
    """Fit each formula from several starts, and keep its best.

    The result is a lazy sequence of `Model`s, with arrays `sse`, `loss` and `status`.

    Args:
        formulas: Text, as for `fit`, or `Tree`s.
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target.
        start: For each formula, {name: a value, or one value for each start}.
        max_iter: The most iterations of each optimiser, screening and refinement together.
        sigma: Each y's standard deviation, taken as absolute.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        trials: The number of trials, of which y is the share that succeeded.
        n_starts: How many times the values that `start` leaves out are drawn from the data.
        loss: The noise: "squared" (the default), "auto" to infer it, "log", "student", "poisson", "binomial", "huber",
            "soft_l1", "cauchy", "absolute", or a JAX function of one row's y and prediction.
        optimizer: "gauss-newton", "adam", an optax transformation, or a list of these to run in turn.
        seed: Of the random starts.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.

    >>> x = np.linspace(0, 4, 20)
    >>> int(fit_many(["a*x + b", "a*exp(k*x)"], x, 3 * np.exp(-x / 2)).sse.argmin())
    1
    """
    if isinstance(formulas, str):
        raise TypeError("formulas must be a list; use fit for a single formula")
    formulas = list(formulas)
    data = prepare(X, y, sigma, dropna, False, weights, trials, unused_by(formulas))
    loss = loss_or_default(loss, data)
    noise, optimizers, names = noise_named(loss, data), resolve_optimizers(optimizer), data.names
    steps = None if max_iter is None else require_count(max_iter, "max_iter", 0)
    n_starts, seed = require_count(n_starts, "n_starts"), require_count(seed, "seed", 0)
    objective, noises = noise.objective(data), [noise] * len(formulas)
    fitter = Fitter(data.columns, data.y, objective.weights, objective.loss)
    if start is not None and (isinstance(start, Mapping) or len(start) != len(formulas)):
        raise ValueError(f"start must be a list with one dict for each of the {len(formulas)} formulas")
    count, start = len(formulas), None if start is None else list(start)
    solution = Solution([np.zeros(0)] * count, np.zeros(count), np.zeros(count, int), np.zeros(count, int))
    squares = np.zeros(count)
    for places, programs, layout in _batches(formulas, names):
        seeds = seed * 2**24 + places
        if start is None:
            jobs = draws_for(programs, n_starts, seeds).jobs()
        else:
            jobs = _given_jobs(programs, layout, {i: start[i] for i in places.tolist()}, n_starts, seeds)
        found = _screen_and_refine(fitter, programs, jobs, optimizers, steps, data.columns)
        if loss in (AUTO, "student"):
            own_noises = _fit_noises([formulas[i] for i in places], data, noise, loss == AUTO, found)
            for i, own in zip(places.tolist(), own_noises, strict=True):
                noises[i] = own
        squares[places] = found.sse
        if loss != "squared" or objective.data is not data:
            plain = Fitter(data.columns, data.y, Objective(data).weights)
            sse = plain.fit_best(programs._replace(values=found.params), Effort(0, 0)).sse
            squares[places] = np.where(np.isfinite(found.sse), sse, np.inf)
        for i, params in zip(places.tolist(), found.params, strict=True):
            solution.params[i] = params
        for field, values in zip(solution[1:], found[1:], strict=True):
            field[places] = values
    return Fits(formulas, data, noises, solution, squares, drawn=start is None)


def _batches(formulas: list[str | Tree], names: list[str]) -> Iterator[tuple[np.ndarray, Programs, list[Positions]]]:
    """Places in the list, with their programs. Long formulas go apart, since a batch is padded to its longest."""
    for first in range(0, len(formulas), _BATCH):
        layout: list[Positions] = []
        programs = encode((written_out(formula, names) for formula in formulas[first : first + _BATCH]), layout)
        usual = fits_usual_kernel(programs) & (programs.n_constants <= SMALLEST_BANKS.constants)
        for chosen in map(np.flatnonzero, (~usual, usual)):
            if len(chosen):
                yield first + chosen, programs.take(chosen).trimmed(), [layout[i] for i in chosen.tolist()]


def _slowest_alias(expr: Expr, objective: Objective) -> Expr:
    params = np.array([leaf.value for leaf in parameters(expr)])
    anywhere = Limits.unbounded(len(params))
    attempts = Attempts(expr, objective, params, anywhere, [GAUSS_NEWTON], None)
    return with_values(expr, attempts.slowest_alias(Solution(params, np.inf, Status.CONVERGED, 0)).params)


def _fit_noises(formulas: list[str | Tree], data: Dataset, noise: Noise, infer: bool, found: Solution) -> list[Noise]:
    """The kernel fits no noise, so each formula goes on alone. `found` is updated, and gets −2 log likelihood."""
    noises = [noise] * len(formulas)
    for i in np.flatnonzero(found.status != Status.INVALID):
        expr = written_out(formulas[i], data.names)
        own = Solution(found.params[i, : len(parameters(expr))], *(field[i] for field in found[1:]))
        own, noises[i] = with_its_noise(expr, data, noise, infer, own, partial(polished, expr))
        found.params[i, : len(own.params)], found.status[i] = own.params, own.status
        found.sse[i] = -2 * noises[i].log_likelihood(data, evaluate(expr, data.columns, own.params))
    return noises


def _given_jobs(
    programs: Programs, layout: list[Positions], starts: Mapping[int, Any], n_starts: int, seeds: np.ndarray
) -> Jobs:
    counts, flat = [], []
    places: list[int] = []
    for i, (positions, (place, given)) in enumerate(zip(layout, starts.items(), strict=True)):
        count = 0
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"start[{place}] must be a dict of names to values, not {type(given).__name__}")
        for name, value in (given or {}).items():
            if name not in positions:
                raise ValueError(
                    f"start[{place}] names {name!r}, but the parameters are {', '.join(positions) or 'none'}"
                )
            flat.append(values := np.asarray(value, float).ravel())
            if len(values) != 1 and (len(values) == 0 or count not in (0, len(values))):
                raise ValueError(f"start[{place}] has {len(values)} values for {name!r} but {count} for another")
            count = count if len(values) == 1 else len(values)
            places += i, positions[name], len(values)
        counts.append(count or (1 if len(given or ()) == len(positions) else n_starts))
    jobs = draws_for(programs, np.array(counts), seeds).jobs()
    if places:
        owner, position, length = np.reshape(places, (-1, 3)).T
        repeats = np.array(counts)[owner]
        entry = np.repeat(np.arange(len(owner)), repeats)
        ordinal = np.arange(len(entry)) - (np.cumsum(repeats) - repeats)[entry]
        values = np.concatenate(flat)[(np.cumsum(length) - length)[entry] + ordinal % length[entry]]
        jobs.start[(np.cumsum(counts) - counts)[owner[entry]] + ordinal, position[entry]] = values
    return jobs


def _screen_and_refine(
    fitter: Fitter, programs: Programs, jobs: Jobs, optimizers: Sequence[Any], max_iter: int | None, columns: np.ndarray
) -> Solution:
    """Every start in float32, on a sample if there are many rows; then each formula's best in float64 on all."""
    last = optimizers[-1]
    total = {
        stage: (200 if stage == GAUSS_NEWTON else FIRST_ORDER_ITERATIONS) if max_iter is None else max_iter
        for stage in optimizers
    }
    refining = total[last] // (2 if max_iter is None and last == GAUSS_NEWTON else 4)

    def attempt(jobs: Jobs, dtype: type, rows: int | None) -> Solution:
        for i, stage in enumerate(optimizers, 1):
            effort = Effort(total[stage] - refining * (i == len(optimizers)), 1e-4, dtype, rows, stage)
            found = fitter.fit(programs, effort, jobs)
            jobs = jobs._replace(start=found.params)
        owners, counts = np.unique(jobs.owner, return_counts=True)
        best = best_of_runs(found, counts)
        tolerance = 1e-12 if max_iter is None else 1e-7
        refined = fitter.fit(programs, Effort(refining, tolerance, optimizer=last), Jobs(owners, best.params, owners))
        return refined._replace(iterations=refined.iterations + best.iterations)

    rows = max(_SCREENING_ROWS, fitter.n_rows // 512 * 64) if fitter.n_rows > 2 * _SCREENING_ROWS else None
    dtype = fitter.screening_dtype if total[last] else np.float64
    solution = attempt(jobs, dtype, rows and min(rows, 4096))
    # What overflowed float32, is undefined on a row outside the sample, or started at a 0/0, gets a second chance.
    if len(failed := np.flatnonzero(solution.status == Status.INVALID)) and total[last]:
        jobs = Jobs(*(field[np.isin(jobs.owner, failed)] for field in jobs))
        again = attempt(jobs._replace(start=nudged(jobs.start, columns)), np.float64, None)
        for field, values in zip(solution, again, strict=True):
            field[failed] = values
    return solution
