"""`search`: checks the request, runs the driver and selects."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from .._core.checks import require_between, require_count
from .._core.data import prepare
from .._core.primitives import Primitive, PrimitiveSet, resolve_primitives
from .._core.trees import Tree, resolve_complexity
from .._fitting.first_order import resolve_optimizers
from .._fitting.user_loss import LossFunction
from .._generation.enumeration import require_practical
from .._io.scores import score_file
from .._noise.choice import noise_named
from .._noise.objective import Objective
from .checkpoint import Checkpoint
from .constraints import Constraints
from .driver import Driver
from .finals import Finals
from .identity import Request, fingerprint
from .outer import Outer
from .pipeline import Hosts
from .problem import Problem
from .progress import Progress
from .result import SearchResult
from .selection import CRITERIA, FINALISTS, select
from .settings import DEFAULT_BUDGET, budgeted, exhaustive

MAX_VARIABLES = 100


def search(
    X: Any,
    y: Any,
    primitives: PrimitiveSet = "parametric",
    max_size: int | None = None,
    time_limit: float | None = None,
    outer: str | Primitive | None = None,
    seed: int = 0,
    *,
    sigma: Any = None,
    loss: str | LossFunction = "squared",
    optimizer: Any = "gauss-newton",
    criterion: str = "description_length",
    complexity: str | Callable[[Tree], float] = "nodes",
    require: Sequence[str] = (),
    forbid: Sequence[tuple[str, str]] = (),
    max_params: int | None = None,
    budget: int | None = None,
    checkpoint: str | os.PathLike | None = None,
    scores: str | os.PathLike | None = None,
    distributed: bool = False,
    dropna: bool = False,
    progress: bool | None = None,
) -> SearchResult:
    """Find formulas for y, and choose one by its error and complexity.

    With `max_size`, every superposition of `primitives` up to that many vertices is fitted. Without it, the search
    also grows its best models and tests sums and products of terms, until its `budget` or `time_limit` (seconds) is
    spent or it finds an exact law. An interrupt returns what was found so far. See docs/interface.md for the rest.

    >>> x = np.linspace(1, 4, 40)
    >>> search(x, 3 * x**2 + 1).best.formula
    '3*x**2 + 1'
    """
    began = time.monotonic()
    data = prepare(X, y, sigma, dropna)
    noise = noise_named(loss, data)
    whole = noise.objective(data)
    chosen, n_variables = resolve_primitives(primitives), len(whole.data.columns)
    if n_variables > MAX_VARIABLES:
        raise ValueError(f"X has {n_variables} columns; a search takes at most {MAX_VARIABLES}")
    if max_size is not None:
        require_practical(chosen, n_variables, require_count(max_size, "max_size"))
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    seconds = math.inf if time_limit is None else require_between(time_limit, "time_limit", 0, math.inf)
    allowance = math.inf if max_size or time_limit else DEFAULT_BUDGET
    allowance = allowance if budget is None else require_count(budget, "budget", 0)
    seed = require_count(seed, "seed", 0)
    training, held_out = _hold_out(whole, seed) if criterion == "holdout" else (whole, None)
    problem = Problem(
        training.data,
        noise,
        training,
        chosen,
        None if outer is None else Outer.of(outer),
        None if complexity == "nodes" else resolve_complexity(complexity),
        Constraints.of(whole.data, require, forbid, max_params),
        resolve_optimizers(optimizer),
        max_size,
        seed,
        exhaustive(chosen) if max_size else budgeted(chosen, n_variables, outer is not None),
    )
    if (scores is not None or distributed) and max_size is None:
        raise ValueError("scores and distributed are for exhaustive searches: give max_size")
    if scores is not None and checkpoint is not None:
        raise ValueError("scores cannot be resumed from a checkpoint: give one or the other")
    request = Request(loss, complexity)
    hosts = Hosts.agreeing_on(fingerprint(problem, request)) if distributed else Hosts()
    with ExitStack() as stack:
        add_scores = stack.enter_context(score_file(scores)) if scores is not None and hosts.rank == 0 else None
        driver = Driver(problem, hosts, add_scores)
        finals = Finals(driver.archive, whole)

        def time_left() -> float:
            reserve = 0 if time_limit is None else min(seconds / 2, finals.seconds(FINALISTS))
            return began + seconds - reserve - time.monotonic()

        saver = None if checkpoint is None else Checkpoint(checkpoint, request, driver, writes=hosts.rank == 0)
        bar = stack.enter_context(closing(Progress(driver, progress, allowance, time_limit)))
        stopped = driver.run(allowance, time_left, [bar.show, *([saver.save_if_due] if saver else [])])
    # An interrupted step is half done, so the last whole one stands.
    if saver and stopped in ("budget", "time_limit"):
        saver.save()
    work = driver.work
    front, ranked = select(finals, data, noise, criterion, held_out, refit=driver.steps > 0)
    return SearchResult(front, ranked, driver.sweep.coverage, stopped, work)


def _hold_out(whole: Objective, seed: int) -> tuple[Objective, Objective]:
    if len(whole.data) < 8:
        raise ValueError(f"criterion='holdout' needs at least 8 rows, not {len(whole.data)}")
    held, kept = np.split(np.random.default_rng(seed).permutation(len(whole.data)), [len(whole.data) // 4])
    return whole.on_rows(np.sort(kept)), whole.on_rows(np.sort(held))
