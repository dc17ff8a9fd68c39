"""A progress bar that appears only when a search turns out to be long."""

import math
import sys
import time
import warnings
from typing import Any, Protocol


class Running(Protocol):
    @property
    def work(self) -> int: ...

    def status(self, seconds: float) -> tuple[float, str]:
        """The share that is done, if it knows better than its budget does; and its state in words."""


class Progress:
    def __init__(self, search: Running, enabled: bool | None, budget: float, time_limit: float | None) -> None:
        self._enabled = sys.stderr.isatty() or "ipykernel" in sys.modules if enabled is None else enabled
        self._search, self._budget, self._time_limit, self._began = search, budget, time_limit, time.monotonic()
        self._bar: Any = None

    def show(self) -> None:
        if not self._enabled or (elapsed := time.monotonic() - self._began) < 2:
            return
        if self._bar is None:
            with warnings.catch_warnings(action="ignore"):  # it asks for ipywidgets, and does well without
                from tqdm.auto import tqdm
            self._bar = tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="{percentage:3.0f}%|{bar:12}| {desc}")
        share, words = self._search.status(elapsed)
        self._bar.n = min(
            1, max(share, self._search.work / max(self._budget, 1), elapsed / (self._time_limit or math.inf))
        )
        self._bar.set_description_str(f"{elapsed:.0f} s, {words}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
