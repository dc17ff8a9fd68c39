"""A progress bar that appears only when a search turns out to be long."""

import sys
import time
import warnings
from typing import Any

from .._generation.enumeration import extrapolated
from .driver import Driver


class Progress:
    def __init__(self, driver: Driver, enabled: bool | None, budget: float, time_limit: float | None) -> None:
        self._enabled = sys.stderr.isatty() or "ipykernel" in sys.modules if enabled is None else enabled
        self._budget, self._time_limit, self._began = budget, time_limit, time.monotonic()
        self._driver = driver
        self._bar: Any = None

    def show(self) -> None:
        driver = self._driver
        elapsed, coverage, largest = time.monotonic() - self._began, driver.sweep.coverage, driver.problem.max_size
        if not self._enabled or elapsed < 2:
            return
        if self._bar is None:
            with warnings.catch_warnings(action="ignore"):  # it asks for ipywidgets, and does well without
                from tqdm.auto import tqdm
            self._bar = tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="{percentage:3.0f}%|{bar:12}| {desc}")
        tried = sum(record.distinct for record in coverage.sizes)
        known = [record.distinct for record in coverage.sizes if record.complete]
        done = [driver.work / self._budget, elapsed / (self._time_limit or float("inf"))]
        self._bar.n = min(1, max(*done, tried / sum(extrapolated(known, largest)) if largest and len(known) > 4 else 0))
        rate = (tried + coverage.beyond) / elapsed
        self._bar.set_description_str(
            f"{elapsed:.0f} s, size {len(coverage)}, {rate:,.0f} models/s, best {driver.best_so_far()}"
        )

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
