"""A search's state between steps, saved so that a killed run resumes to the same result."""

import hashlib
import os
import time
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from .._core.expression import Expr, custom_operators, parameter
from .._core.normal_form import skeleton
from .._core.operators import BUILT_IN
from .._core.trees import Tree
from .._io.documents import read_document, write_document
from .coverage import Coverage
from .driver import Driver
from .pool import Candidate
from .problem import Problem

_LEAST_INTERVAL = 2  # seconds
_SHARE_OF_TIME = 0.02


def fingerprint(problem: Problem, complexity: Any) -> str:
    """Of all that steers a search. Its time limit and budget only say where it stops, so they may change."""

    def name(value: Any) -> Any:
        code = getattr(value, "__code__", None)
        numbers = code and [constant for constant in code.co_consts if isinstance(constant, int | float)]
        return (
            value
            if isinstance(value, str)
            else (getattr(value, "__qualname__", type(value).__name__), code and code.co_names, numbers)
        )

    data, digest = problem.objective.data, hashlib.sha256()
    for array in (data.columns, data.y, np.zeros(0) if data.sigma is None else data.sigma):
        digest.update(np.ascontiguousarray(array).data)
    primitives = [(primitive.name, skeleton(primitive.template), primitive.cost) for primitive in problem.primitives]
    functions = list(map(name, [problem.objective.loss, complexity, *problem.optimizers]))
    outer = problem.outer and skeleton(problem.outer.template)
    digest.update(
        repr([data.names, primitives, functions, outer, problem.constraints, problem.max_size, problem.seed]).encode()
    )
    return digest.hexdigest()


class Checkpoint:
    def __init__(self, path: str | os.PathLike, identity: str, driver: Driver, writes: bool) -> None:
        """Resumes the driver, if there is a file already."""
        self._path, self._identity, self._driver, self._writes = path, identity, driver, writes
        self._due = time.monotonic() + _LEAST_INTERVAL
        if not Path(path).exists():
            self.save()  # a path that cannot be written should fail now
            return
        state = read_document(path)
        if state.get("kind") != "checkpoint" or state.get("identity") != identity:
            raise ValueError(
                f"{path} is not a checkpoint of this search: its data or settings differ. Give another path"
            )
        try:
            self._restore(state)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"the checkpoint {path} is damaged ({type(error).__name__}: {error})") from None

    def save_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self.save()
            self._due = time.monotonic() + max(_LEAST_INTERVAL, (time.monotonic() - began) / _SHARE_OF_TIME)

    def save(self) -> None:
        def of_expr(expr: Expr) -> list:
            return [expr.op.name, list(map(of_expr, expr.args)), expr.value, expr.name]

        def of_tree(tree: Tree) -> list:
            return [tree.name, list(map(of_tree, tree.children)), tree.primitive is not None]

        def of_candidate(c: Candidate) -> dict[str, Any]:
            plain = {field.name: getattr(c, field.name) for field in fields(c)}
            return plain | {"expr": of_expr(c.expr), "tree": c.tree and of_tree(c.tree), "done": sorted(c.done)}

        driver = self._driver
        state = {
            "identity": self._identity,
            "counters": [driver.steps, driver.sweep.finished, driver.terms.finished, driver.pool.trimmed_size],
            "work": float(driver.problem.meter.work),
            "spent": driver.spent,
            "visits": list(driver.growth.visits.items()),
            "coverage": asdict(driver.sweep.coverage),
            "subtrees": [[rows.tolist(), weights.tolist()] for rows, weights in driver.sweep.subtrees.by_size.values()],
            "pool": {key: of_candidate(candidate) for key, candidate in driver.pool.by_key.items()},
        }
        if self._writes:
            write_document(self._path, "checkpoint", state)

    def _restore(self, state: dict[str, Any]) -> None:
        driver, problem = self._driver, self._driver.problem
        primitives = {primitive.name: primitive for primitive in problem.primitives}
        templates = [problem.with_outer(parameter()), *(primitive.template for primitive in problem.primitives)]
        operators = BUILT_IN | {op.name: op for template in templates for op in custom_operators(template)}

        def to_expr(op: str, args: list, value: float, name: str) -> Expr:
            return Expr(operators[op], tuple(to_expr(*arg) for arg in args), value, name)

        def to_tree(name: str, children: list, is_primitive: bool) -> Tree:
            return Tree(name, tuple(to_tree(*child) for child in children), primitives[name] if is_primitive else None)

        driver.steps, driver.sweep.finished, driver.terms.finished, driver.pool.trimmed_size = state["counters"]
        problem.meter.work, driver.growth.visits = state["work"], Counter(dict(state["visits"]))
        driver.spent |= state["spent"]
        for rows, weights in state.get("subtrees", []):  # 0.2.0 saved none
            driver.sweep.subtrees.record(np.array(rows), np.array(weights, float))
        driver.sweep.coverage = Coverage.from_record(state["coverage"])
        for key, saved in state["pool"].items():
            parts = {
                "expr": to_expr(*saved["expr"]),
                "tree": saved["tree"] and to_tree(*saved["tree"]),
                "done": set(saved["done"]),
            }
            driver.pool.by_key[key] = Candidate(
                **saved | parts | {"length": saved["length"] and float(saved["length"])}
            )
