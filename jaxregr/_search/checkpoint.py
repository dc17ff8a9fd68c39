"""A search's state between steps, saved so that a killed run resumes to the same result."""

import math
import os
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._core.expression import evaluate
from .._io.documents import Record, read_document, write_document
from .driver import Driver
from .identity import Request, behaves_alike, behaviour, fingerprint, fingerprint_of_format_1
from .saved_candidates import ForeignError, Reader

_LEAST_INTERVAL = 2  # seconds
_SHARE_OF_TIME = 0.02


class Checkpoint:
    def __init__(self, path: str | os.PathLike, request: Request, driver: Driver, writes: bool) -> None:
        """Resumes the driver, if there is a file already."""
        self._path, self._driver, self._writes, self._warned = path, driver, writes, False
        self._identity, self._behaviour = fingerprint(driver.problem, request), behaviour(driver.problem, request)
        self._due = time.monotonic() + _LEAST_INTERVAL
        if not Path(path).exists():
            self.save(refusing=(FileNotFoundError, PermissionError))  # a path that can never be written fails now
            return
        document = read_document(path)
        try:
            self._check(document, request)
            if document["version"] > 1:
                driver.restore(document)
            else:
                _restore_format_1(document, driver)
        except ForeignError as error:
            raise ValueError(f"{path} is not a checkpoint of this search: {error}. Give another path") from None
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ValueError(f"the checkpoint {path} is damaged ({type(error).__name__}: {error})") from None

    def _check(self, document: Record, request: Request) -> None:
        problem, old = self._driver.problem, document["version"] == 1
        identity = fingerprint_of_format_1(problem, request) if old else self._identity
        if document.get("kind") != "checkpoint" or document.get("identity") != identity:
            raise ForeignError("its data or settings differ")
        if not old and not behaves_alike(self._behaviour, np.array(document["behaviour"], float)):
            raise ForeignError("a primitive, the outer function, the loss or the optimiser now computes something else")

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self, refusing: tuple[type[OSError], ...] = ()) -> None:
        """A full disk costs the checkpoint, and not the search."""
        if not self._writes:
            return
        body = {"identity": self._identity, "behaviour": self._behaviour, **self._driver.state()}
        began = time.monotonic()  # since that also did the tasks under way, which the search needed anyway
        try:
            write_document(self._path, "checkpoint", body)
        except refusing:
            raise
        except OSError as error:
            if not self._warned:
                warnings.warn(
                    f"the checkpoint {self._path} could not be written, and the search goes on: {error}",
                    RuntimeWarning,
                    2,
                )
            self._warned = True
        self._due = time.monotonic() + max(_LEAST_INTERVAL, (time.monotonic() - began) / _SHARE_OF_TIME)


def _restore_format_1(document: Record, driver: Driver) -> None:
    """Its models are scored afresh, and its term search begins again. It used all the columns."""
    if driver.problem.columns:
        driver.begin_again(replace(driver.problem, columns=None))
    problem, reader, (steps, swept, *_) = driver.problem, Reader(driver.problem), document["counters"]
    working = problem.noise.objective(problem.data).on_rows(problem.sample_rows)
    for saved in document["pool"].values():
        expr, tree = reader.model(saved)
        # It could tell users' functions apart only by their names, but its models' losses show more.
        loss = float(working.total(evaluate(expr, working.data.columns)))
        if (
            working.is_least_squares
            and loss > 1e-6 * working.signal
            and not math.isclose(loss, saved["loss"], rel_tol=1e-3)
        ):
            raise ForeignError("a primitive or the outer function now computes something else")
        driver.archive.admit(expr, saved["status"], tree)
    driver.sweep.restore(
        {"finished": swept, "coverage": document["coverage"], "subtrees": document.get("subtrees", [])}
    )
    driver.steps, problem.meter.work = steps, document["work"]
    driver.spent |= {name: work for name, work in document["spent"].items() if name != "terms" and name in driver.spent}
