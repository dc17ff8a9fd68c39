"""A search's state between steps, saved so that a killed run resumes to the same result."""

import math
import os
import time
import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._core.expression import Expr, custom_operators, evaluate, with_values
from .._core.operators import BUILT_IN
from .._core.trees import Tree
from .._io.documents import Record, read_document, unstrict, write_document
from .archive import Candidate
from .driver import Driver
from .identity import Request, behaves_alike, behaviour, fingerprint, fingerprint_of_format_1
from .problem import Problem

_LEAST_INTERVAL = 2  # seconds
_SHARE_OF_TIME = 0.02


class _ForeignError(Exception):
    pass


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
            (_restore if document["version"] > 1 else _restore_format_1)(document, driver)
        except _ForeignError as error:
            raise ValueError(f"{path} is not a checkpoint of this search: {error}. Give another path") from None
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ValueError(f"the checkpoint {path} is damaged ({type(error).__name__}: {error})") from None

    def _check(self, document: Record, request: Request) -> None:
        problem, old = self._driver.problem, document["version"] == 1
        identity = fingerprint_of_format_1(problem, request) if old else self._identity
        if document.get("kind") != "checkpoint" or document.get("identity") != identity:
            raise _ForeignError("its data or settings differ")
        if not old and not behaves_alike(self._behaviour, np.array(document["behaviour"], float)):
            raise _ForeignError(
                "a primitive, the outer function, the loss or the optimiser now computes something else"
            )

    def save_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self.save()
            self._due = time.monotonic() + max(_LEAST_INTERVAL, (time.monotonic() - began) / _SHARE_OF_TIME)

    def save(self, refusing: tuple[type[OSError], ...] = ()) -> None:
        """A full disk costs the checkpoint, and not the search."""
        if not self._writes:
            return
        members = {key: _of_candidate(candidate) for key, candidate in self._driver.archive.by_key.items()}
        body = {"identity": self._identity, "behaviour": self._behaviour, **self._driver.state(), "archive": members}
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


def _of_candidate(candidate: Candidate) -> Record:
    def of_expr(expr: Expr) -> list[Any]:
        return [expr.op.name, list(map(of_expr, expr.args)), expr.value, expr.name, bool(expr.op.custom)]

    def of_tree(tree: Tree) -> list[Any]:
        return [tree.name, list(map(of_tree, tree.children)), tree.primitive is not None]

    plain = {field.name: getattr(candidate, field.name) for field in fields(candidate)}
    return plain | {"expr": of_expr(candidate.expr), "tree": candidate.tree and of_tree(candidate.tree)}


class _Reader:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._primitives = problem, {primitive.name: primitive for primitive in problem.primitives}
        self._custom = {op.name: op for op in custom_operators(problem.template.frame)}

    def expr(self, name: str, args: list[Any], value: float, label: str, custom: bool | None = None) -> Expr:
        is_custom = name not in BUILT_IN if custom is None else custom
        if is_custom and name == "outer" and name not in self._custom.keys() | self._primitives.keys():
            # Formats 1 and 2 held an outer function as one operator, of the model and then its own weights.
            inner, *weights = (self.expr(*arg) for arg in args)
            frame = with_values(self._problem.template.frame, [weight.value for weight in weights])
            return self._problem.template.filled([inner], frame)
        op = (self._custom.get(name) or self._primitives[name].opaque) if is_custom else BUILT_IN[name]
        return Expr(op, tuple(self.expr(*arg) for arg in args), value, label)

    def tree(self, name: str, children: list[Any], is_primitive: bool) -> Tree:
        return Tree(
            name, tuple(self.tree(*child) for child in children), self._primitives[name] if is_primitive else None
        )

    def model(self, saved: Record) -> tuple[Expr, Tree | None]:
        expr, tree, problem = self.expr(*saved["expr"]), saved["tree"] and self.tree(*saved["tree"]), self._problem
        if problem.complexity and problem.complexity(problem.template.inner(expr), tree) != saved["complexity"]:
            raise _ForeignError("the complexity now computes something else")
        return expr, tree


def _restore(document: Record, driver: Driver) -> None:
    driver.restore(document)
    reader = _Reader(driver.problem)
    for key, saved in document["archive"].items():
        expr, tree = reader.model(saved)
        driver.archive.by_key[key] = Candidate(**unstrict(saved) | {"expr": expr, "tree": tree})


def _restore_format_1(document: Record, driver: Driver) -> None:
    """Its models are scored afresh, and its term search begins again. It used all the columns."""
    if driver.problem.columns:
        driver.begin_again(replace(driver.problem, columns=None))
    problem, reader, (steps, swept, *_) = driver.problem, _Reader(driver.problem), document["counters"]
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
            raise _ForeignError("a primitive or the outer function now computes something else")
        driver.archive.admit(expr, saved["status"], tree)
    driver.sweep.restore(
        {"finished": swept, "coverage": document["coverage"], "subtrees": document.get("subtrees", [])}
    )
    driver.steps, problem.meter.work = steps, document["work"]
    driver.spent |= {name: work for name, work in document["spent"].items() if name != "terms" and name in driver.spent}
