"""A search for each of several targets."""

import inspect
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from .._core.checks import numbers, require_between
from .._core.groups import is_named, keys_of, split_text
from .._core.inputs import prepare, split_targets
from .result import SearchResult


def for_each_target[**P](search: Callable[P, SearchResult]) -> Callable[P, SearchResult]:
    """Makes it return a list of results when y has several columns."""

    @wraps(search)
    def each(*args: P.args, **kwargs: P.kwargs) -> Any:
        options = inspect.signature(search).bind(*args, **kwargs).arguments
        targets = split_targets(options["y"])
        return search(*args, **kwargs) if len(targets) == 1 else _searches(search, options, targets)

    return each


def _searches(search: Callable[..., SearchResult], options: dict[str, Any], targets: list[Any]) -> list[SearchResult]:
    """Each has an equal share of the time that is left."""
    if files := [name for name in ("checkpoint", "scores") if options.get(name) is not None]:
        raise ValueError(f"{files[0]} is for one target: search each column of y with a file of its own")
    limit = options.get("time_limit")
    deadline = time.monotonic() + (math.inf if limit is None else require_between(limit, "time_limit", 0, math.inf))
    requests = [options | _own_options(options, targets, i) for i in range(len(targets))]
    for request in requests:  # now, so that a fault in a later one loses no work
        rows = {name: request[name] for name in ("sigma", "weights", "trials", "dropna") if name in request}
        prepare(split_text(request["X"], request.get("groups"))[0], request["y"], **rows)
    results: list[SearchResult] = []
    for i, request in enumerate(requests):
        if results and results[-1].stopped == "interrupted":
            results.append(replace(search(**request | {"budget": 0}), stopped="interrupted"))
        else:
            share = max((deadline - time.monotonic()) / (len(targets) - i), 1e-3)
            results.append(search(**request | {"time_limit": limit and share}))
    return results


def _own_options(options: dict[str, Any], targets: list[Any], i: int) -> dict[str, Any]:
    """Those that describe y may be given for all targets alike, or for each."""
    name, own = next(iter(keys_of(targets[i])), i), {"y": targets[i]}
    for option in ("sigma", "weights", "trials", "y_units", "y_range"):
        given: Any = options.get(option)
        if is_named(given) and name not in keys_of(given):
            raise ValueError(f"{option} has no entry for the target {name!r}")
        if is_named(given):
            own[option] = given[name]
        elif not option.startswith("y_") and np.shape(given)[1:] == (len(targets),):
            own[option] = numbers(given, option)[:, i]
    return own
