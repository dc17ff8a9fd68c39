"""What users pass as times and states, checked and held as runs laid end to end."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.checks import numbers, require_finite
from .._core.groups import Groups, is_named, keys_of
from .._core.inputs import named_column, split_columns
from .._core.names import Variables

MAX_VARIABLES = 12
FEWEST_IN_A_RUN, _FEWEST = 3, 8  # values of each variable


@dataclass(frozen=True, eq=False)
class Series:
    t: np.ndarray
    values: np.ndarray  # (variables, rows), NaN where nothing was measured
    runs: np.ndarray  # for each row, ascending
    variables: Variables
    time: str = "t"  # its name
    groups: Groups | None = None  # of each row
    longest: float = math.inf  # an interval beyond this is not simulated across

    def __len__(self) -> int:
        return len(self.t)

    @property
    def names(self) -> list[str]:
        return list(self.variables)

    @property
    def labels(self) -> list[str]:
        return [key if isinstance(key, str) else name for name, key in self.variables.items()]

    @cached_property
    def slices(self) -> list[slice]:
        ends = [0, *np.flatnonzero(np.diff(self.runs)) + 1, len(self)]
        return list(map(slice, ends, ends[1:], strict=False))

    @cached_property
    def origins(self) -> np.ndarray:
        """The rows from which a simulation goes on to the next."""
        return np.flatnonzero((np.diff(self.runs) == 0) & (np.diff(self.t) <= self.longest))

    @property
    def n_starts(self) -> int:
        """Of the rows whose state does not follow from an earlier one."""
        return len(self) - len(self.origins)

    @cached_property
    def spreads(self) -> np.ndarray:
        found = np.maximum(np.nanstd(self.values, axis=1), 1e-6 * np.nanmax(np.abs(self.values), axis=1))
        return np.where(found > 0, found, 1)

    @property
    def codes(self) -> np.ndarray:
        return self.groups.codes if self.groups else np.zeros(len(self), int)

    @property
    def n_groups(self) -> int:
        return len(self.groups.labels) if self.groups else 1

    def rows(self, chosen: np.ndarray) -> Series:
        groups = self.groups and self.groups.rows(chosen)
        return replace(self, t=self.t[chosen], values=self.values[:, chosen], runs=self.runs[chosen], groups=groups)

    def filled(self) -> np.ndarray:
        """The values, with straight lines across each gap."""
        found = self.values.copy()
        for t, row in ((self.t[part], row) for part in self.slices for row in found[:, part]):
            row[:] = np.interp(t, t[~np.isnan(row)], row[~np.isnan(row)])
        return found


def require_increasing(t: Any, label: str) -> np.ndarray:
    times = numbers(t, label)
    if times.ndim != 1 or not len(times):
        raise ValueError(f"{label} must be a list of times, but has shape {times.shape}")
    require_finite(times, label)
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        before, after = times[back[0] : back[0] + 2]
        raise ValueError(
            f"{label} must be increasing, but goes from {before:.15g} to {after:.15g} at row {back[0] + 1}"
        )
    return times


def _is_list_of(value: Any, depth: int) -> bool:
    """Whether its entries are tables, or arrays of so many dimensions."""
    listed = isinstance(value, list | tuple) or (hasattr(value, "ndim") and value.ndim > depth and not is_named(value))
    return bool(listed and len(value) and (is_named(value[0]) or np.ndim(value[0]) >= depth))


def _run(t: Any, states: Any, where: str) -> Series:
    if np.asarray(t).dtype.kind in "Mm":
        raise TypeError(
            "t holds dates or durations: give numbers, such as (t - t[0]) / np.timedelta64(1, 'D') for days"
        )
    name, times = named_column(t, "t")
    require_increasing(times, f"t{where}")
    if name in keys_of(states) and np.array_equal(states[name], times):
        states = {key: states[key] for key in keys_of(states) if key != name}
    variables, values, _ = split_columns(states, f"states{where}")
    if values.shape[1] != len(times):
        raise ValueError(f"states{where} has {values.shape[1]} rows but t has {len(times)}")
    if len(values) > MAX_VARIABLES:
        raise ValueError(f"states has {len(values)} variables; the limit is {MAX_VARIABLES}")
    run = Series(times, values, np.zeros(len(times), int), variables, name)
    for label, row in zip(run.labels, values, strict=True):
        require_finite(np.where(np.isnan(row), 0, row), f"{label}{where}", "; write a missing value as NaN")
        if (count := np.isfinite(row).sum()) < FEWEST_IN_A_RUN:
            raise ValueError(f"{label}{where} has {count} values; every variable needs {FEWEST_IN_A_RUN} in each run")
    return run.rows(np.isfinite(values).any(axis=0))


def prepare_series(t: Any, states: Any, groups: Any = None) -> Series:
    if not _is_list_of(t, 1) or (hasattr(t, "shape") and t.shape[1:] == (1,)):
        t, states = ([t] * len(states), states) if _is_list_of(states, 2) else ([t], [states])
    if is_named(states) or len(states) != len(t):
        raise ValueError(f"t has {len(t)} runs, so states must be a list of as many")
    runs = [_run(*pair, f" of run {i}" * (len(t) > 1)) for i, pair in enumerate(zip(t, states, strict=True))]
    first, keys = runs[0], [list(run.variables.values()) for run in runs]
    if odd := [i for i, own in enumerate(keys) if set(own) != set(keys[0])]:
        raise ValueError(f"run {odd[0]} has the variables {runs[odd[0]].labels}, but run 0 has {first.labels}")
    values = np.hstack([run.values[list(map(own.index, keys[0]))] for run, own in zip(runs, keys, strict=True)])
    if (counts := np.isfinite(values).sum(axis=1)).min() < _FEWEST:
        raise ValueError(f"{first.labels[counts.argmin()]} has {counts.min()} values; every variable needs {_FEWEST}")
    numbered = np.repeat(np.arange(len(runs)), list(map(len, runs)))
    whole = replace(first, t=np.concatenate([run.t for run in runs]), values=values, runs=numbered)
    if groups is None:
        return whole
    if np.shape(groups) != (len(runs),) or ((labels := Groups.of([groups])).codes < 0).any():
        raise ValueError(f"groups must have one label for each of the {len(runs)} runs")
    return replace(whole, groups=labels.rows(numbered))
