"""`search`: checks the request, runs the driver and selects."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_between, require_count
from .._core.data import Dataset
from .._core.expression import columns_used, parameters
from .._core.groups import split_text
from .._core.inputs import Inputs, prepare
from .._core.primitives import PARAMETRIC, Primitive, PrimitiveSet, function_of_one, resolve_primitives
from .._core.template import Template
from .._core.trees import Tree, resolve_complexity
from .._core.units import Units
from .._fitting.first_order import Optimizer, resolve_optimizers
from .._fitting.user_loss import LossFunction
from .._generation.enumeration import require_practical
from .._generation.forest import ARGUMENT
from .._io.scores import score_file
from .._noise.choice import AUTO, loss_or_default, noise_named
from .._noise.true_x import calibrated
from .._scoring.criteria import CRITERIA, LENGTH, SCORE
from .._scoring.shape import bounds_of
from .checkpoint import Checkpoint
from .constraints import Constraints
from .crew import CREW
from .curve_limits import CurveLimits
from .driver import Driver
from .evidence import first_columns
from .finals import seconds_for_finals
from .groups.rounds import Allowance, GroupSearch
from .guesses import checked_guesses, columns_in
from .identity import Request, fingerprint
from .pilot import with_noise_from_a_pilot
from .pipeline import Hosts
from .problem import Problem
from .progress import Progress
from .proposers.swept_trees import as_proportion
from .result import SearchResult
from .selection import FINALISTS, Selector
from .settings import DEFAULT_BUDGET, LEAST_WORK_PER_SECOND, WORK_PER_UNIT, EvidenceSettings, budgeted, exhaustive
from .targets import for_each_target

MAX_EXHAUSTIVE_VARIABLES = 100


@for_each_target
def search(
    X: Inputs,
    y: Inputs,
    primitives: PrimitiveSet = "parametric",
    max_size: int | None = None,
    time_limit: float | None = None,
    outer: str | Primitive | None = None,
    seed: int = 0,
    *,
    sigma: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    sigma_x: Any = None,
    scatter: bool = False,
    loss: str | LossFunction | None = None,
    optimizer: Optimizer = "gauss-newton",
    criterion: str | None = None,
    complexity: str | Callable[[Tree], float] = "nodes",
    require: Sequence[str] = (),
    forbid: Sequence[str | tuple[str, str]] = (),
    guesses: Sequence[str] = (),
    groups: Any = None,
    template: str | None = None,
    x_units: Any = None,
    y_units: Any = None,
    shape: Any = None,
    y_range: tuple[float | None, float | None] | None = None,
    max_params: int | None = None,
    budget: int | None = None,
    checkpoint: str | os.PathLike | None = None,
    scores: str | os.PathLike | None = None,
    distributed: bool = False,
    dropna: bool = False,
    progress: bool | None = None,
) -> SearchResult:
    """Find formulas for y, infer its noise, and choose the formula with the least score.

    It ends when it finds an exact law, when only noise is left, or when its work or time is spent. An interrupt returns
    what was found so far.

    Args:
        X: An array of shape (rows,) or (rows, variables), a dict of columns, or a DataFrame.
        y: The target. With several columns, each is searched in turn and the results come as a list; `sigma`,
            `weights`, `trials`, `y_units` and `y_range` may then be dicts by target.
        primitives: "parametric", "arithmetic", or a list of names and `Primitive`s. With `max_size`, what trees are
            made of. Without it, a list limits models to the functions in it.
        max_size: Fit every tree of up to so many vertices, and no others; by default with least squares, and ranked by
            description length.
        time_limit: Seconds for the whole call, in place of the usual amount of work.
        outer: A function of one argument, such as "sqrt": fit y = outer(f) and search for f.
        seed: Of the random starts.
        sigma: Each y's standard deviation, taken as absolute. The default search checks it against the residuals.
        weights: Relative weights, like 1/sigma². A zero leaves its row out.
        trials: The number of trials, of which y is the share that succeeded.
        sigma_x: The errors of X: a number, an array like X or like one row, or a dict by column.
        scatter: Whether to fit an intrinsic scatter beside `sigma`.
        loss: The noise: "auto" to infer it (the default without `max_size`), "squared", "log", "student", "poisson",
            "binomial", "huber", "soft_l1", "cauchy", "absolute", or a JAX function of one row's y and prediction.
        optimizer: "gauss-newton", "adam", an optax transformation, or a list of these to run in turn.
        criterion: What ranks the models: "score", "description_length", "aic", "bic" or "holdout".
        complexity: The front's axis: "nodes", "parameters", "vertices", "height", "longest_path", "weighted",
            "expressional", or a function of a `Tree`.
        require: Variables that every model must use.
        forbid: Functions to ban, such as "sin", and (outer, inner) pairs not to nest.
        guesses: Formulas to fit, to rank beside those found, and to grow from.
        groups: A column's name, or a label for each row: one form for all, in which the search decides which parameters
            vary. By default text and categorical columns are the groups; `False` leaves them out.
        template: A formula with slots to search, such as "a*exp(-k*t) + f(x, z)". A called name that is no function
            is a slot.
        x_units: Each column's unit, as a dict or a list, such as {"k": "N/m"}. It needs pint, and `y_units`.
        y_units: The unit of y. Every model is then consistent, and a parameter pays for having a unit.
        shape: By variable, "increasing", "decreasing", "convex", "concave", or a list of them.
        y_range: (lower, upper) for the models' values; either may be None. Like shapes, it holds over the data's box.
        max_params: The most parameters in a model.
        budget: The work to do, even if only noise is left. A unit is about a millisecond, and `result.budget` replays
            a run.
        checkpoint: A file in which to save progress, and from which to resume.
        scores: With `max_size`, a Parquet file for every tree's loss.
        distributed: With `max_size`, whether to share the trees among the processes of `jax.distributed`.
        dropna: Whether to leave out rows with a NaN or an infinity, which are otherwise an error.
        progress: Whether to show a bar. By default one appears after 2 s, in a terminal or notebook.

    >>> x = np.linspace(1, 4, 40)
    >>> search(x, 3 * x**2 + 1).best.formula
    '3*x**2 + 1'
    """
    began = time.monotonic()
    X, labels, left_out = split_text(X, groups)
    given = prepare(
        X, y, sigma, dropna, weights=weights, trials=trials, groups=labels, sigma_x=sigma_x, scatter=scatter
    )
    loss = AUTO if loss is None and not max_size else loss_or_default(loss, given)
    criterion = (LENGTH if max_size else SCORE) if criterion is None else criterion
    chosen = resolve_primitives(primitives)
    if max_size is not None:
        width = len(given.columns if template is None else Template.parsed(template, given.names).slots[0].arguments)
        if width > MAX_EXHAUSTIVE_VARIABLES:
            raise ValueError(f"X has {width} columns; with max_size there may be {MAX_EXHAUSTIVE_VARIABLES}")
        require_practical(chosen, width, require_count(max_size, "max_size"))
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    if (scores is not None or distributed) and max_size is None:
        raise ValueError("scores and distributed are for exhaustive searches: give max_size")
    if scores is not None and checkpoint is not None:
        raise ValueError("scores cannot be resumed from a checkpoint: give one or the other")
    if labels and (max_size or checkpoint is not None or criterion != SCORE):
        origin = f"the text in {', '.join(map(repr, labels.keys))} is taken as groups, unless groups=False; " * (
            groups is None
        )
        raise ValueError(f"{origin}a search with groups takes no max_size, checkpoint or other criterion")
    seconds = math.inf if time_limit is None else require_between(time_limit, "time_limit", 0, math.inf)
    allowance = math.inf if max_size or time_limit else DEFAULT_BUDGET
    allowance = allowance if budget is None else require_count(budget, "budget", 0)
    least_work = LEAST_WORK_PER_SECOND * (time_limit or 0) if budget is None else allowance
    in_own_units = outer or template or y_range or labels or callable(loss)
    whole, unit = (calibrated(given), 1.0) if in_own_units else _at_a_usual_size(calibrated(given))
    data, held_out = _hold_out(whole, require_count(seed, "seed", 0)) if criterion == "holdout" else (whole, None)
    only = None if max_size or set(PARAMETRIC) <= set(chosen) else chosen
    units, curve = Units.of(x_units, y_units, data.variables), CurveLimits.of(shape, y_range, given)
    constraints = Constraints.of(data, require, forbid, max_params, only, units, curve)
    proportions = bounds_of(data.y)[1] == 1 or data.trials is not None
    proportions &= constraints.allow(as_proportion(ARGUMENT)) and not (outer or template)
    frame = _checked_template(template, outer, data, constraints, max_size)
    guesses = checked_guesses(guesses, data, frame, constraints)
    wanted = constraints.required | columns_in(guesses, frame, data)
    wanted |= {data.names.index(name) for name, _ in (constraints.curve.shapes if constraints.curve else ())}
    if template is not None:
        columns: tuple[int, ...] | None = tuple(sorted(columns_used(frame.frame)))
        frame = Template.parsed(template, data.with_columns(columns).names)
    else:
        columns = None if max_size else first_columns(data, wanted, EvidenceSettings())
    problem = Problem(
        table=data,
        columns=columns,
        noise=noise_named(loss, whole),
        infers_noise=loss == AUTO,
        primitives=constraints.usable(chosen),
        guesses=guesses,
        template=frame,
        complexity=None if complexity == "nodes" else resolve_complexity(complexity),
        criterion=criterion,
        constraints=constraints,
        optimizers=resolve_optimizers(optimizer),
        max_size=max_size,
        seed=require_count(seed, "seed", 0),
        outermost=None if given.sigma_x is None else given.columns[:, np.argsort(given.columns)[:, [0, -1]].ravel()],
        settings=exhaustive(chosen) if max_size else budgeted(proportions),
    )
    notes = [f"The text in {', '.join(map(repr, left_out))} was left out."] * bool(left_out)
    notes += filter(None, [units.obstacle() if units else ""])
    if labels:
        grouped = GroupSearch(problem, given)
        with closing(Progress(grouped, progress, allowance, time_limit)) as bar:
            return replace(grouped.run(Allowance(allowance, least_work, began + seconds), bar.show), notes=notes)
    if max_size and (loss in (AUTO, "student") or data.has_more_noise):
        problem = with_noise_from_a_pilot(problem, lambda: began + seconds / 4 - time.monotonic())
    request = Request(loss, complexity, outer)
    hosts = Hosts.agreeing_on(fingerprint(problem, request)) if distributed else Hosts()
    with ExitStack() as stack:
        add_scores = stack.enter_context(score_file(scores)) if scores is not None and hosts.rank == 0 else None
        driver = Driver(problem, hosts, add_scores)
        stack.callback(CREW.withdraw)

        def time_left() -> float:
            reserve = 0 if time_limit is None else seconds_for_finals(driver.archive, len(whole), FINALISTS)
            # A checkpoint holds the outcomes of the tasks under way, at about a millisecond a unit.
            reserve += 0 if checkpoint is None else driver.agenda.work / WORK_PER_UNIT / 1000
            return began + seconds - min(seconds / 2, reserve) - time.monotonic()

        saver = None if checkpoint is None else Checkpoint(checkpoint, request, driver, writes=hosts.rank == 0)
        bar = stack.enter_context(closing(Progress(driver, progress, allowance, time_limit)))
        stopped = driver.run(allowance, time_left, [bar.show, *([saver.save_if_due] if saver else [])], least_work)
    work, columns = driver.work, driver.problem.columns
    selector = Selector(
        driver.archive, whole.with_columns(columns), held_out and held_out.with_columns(columns), given, unit
    )
    try:
        # An interrupted step is half done, so the last whole one stands.
        if saver and stopped in ("budget", "time_limit", "explained"):
            saver.save()
        found = selector.select(refit=driver.steps > 0)
    except KeyboardInterrupt:
        found, stopped = selector.select(refit=False), "interrupted"
    coverage = driver.sweep.coverage
    coverage = coverage.of_a_part() if problem.screens_columns or len(frame.slots) > 1 else coverage
    return SearchResult(found.front, found.ranked, coverage, stopped, work, criterion, found.guesses, notes)


def _checked_template(
    text: str | None, outer: str | Primitive | None, data: Dataset, constraints: Constraints, max_size: int | None
) -> Template:
    if text is None:
        return Template() if outer is None else Template.around(function_of_one(outer))
    if outer is not None:
        raise ValueError("give template or outer, not both: write the outer function in the template")
    template = Template.parsed(text, data.names)
    if max_size and (len(template.slots) > 1 or not template.slots[0].has_one_value):
        raise ValueError("with max_size a template may have one slot, with the same arguments wherever it stands")
    if constraints.max_params is not None and (count := len(parameters(template.frame))) > constraints.max_params:
        raise ValueError(f"the template {text!r} has {count} parameters, but max_params is {constraints.max_params}")
    if missing := constraints.required - columns_used(template.frame):
        raise ValueError(f"the template {text!r} lacks {data.names[min(missing)]}, which require asks for")
    if constraints.units and not constraints.units.allow(template.constant()):
        raise ValueError(f"the template {text!r} has inconsistent units: write a number with units as a parameter")
    return template


def _at_a_usual_size(data: Dataset) -> tuple[Dataset, float]:
    """A y whose square would overflow is searched in another unit."""
    size = np.abs(data.y).max()
    if size == 0 or 1e-120 < size < 1e120:
        return data, 1.0
    unit = 10.0 ** math.floor(math.log10(size))
    sigma = data.sigma if data.sigma is None or data.relative else data.sigma / unit
    return replace(data, y=data.y / unit, sigma=sigma), unit


def _hold_out(whole: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    if len(whole) < 8:
        raise ValueError(f"criterion='holdout' needs at least 8 rows, not {len(whole)}")
    held, kept = np.split(np.random.default_rng(seed).permutation(len(whole)), [len(whole) // 4])
    return whole.rows(np.sort(kept)), whole.rows(np.sort(held))
