"""The members of an archive as JSON values, and back."""

from dataclasses import fields
from typing import Any

from .._core.expression import Expr, custom_operators, with_values
from .._core.operators import BUILT_IN
from .._core.trees import Tree
from .._io.documents import Record, unstrict
from .candidates import Candidate
from .problem import Problem


class ForeignError(Exception):
    """What was saved belongs to another search."""


def of_expr(expr: Expr) -> list[Any]:
    return [expr.op.name, list(map(of_expr, expr.args)), expr.value, expr.name, bool(expr.op.custom)]


def of_candidate(candidate: Candidate) -> Record:
    def of_tree(tree: Tree) -> list[Any]:
        return [tree.name, list(map(of_tree, tree.children)), tree.primitive is not None]

    plain = {field.name: getattr(candidate, field.name) for field in fields(candidate)}
    return plain | {"expr": of_expr(candidate.expr), "tree": candidate.tree and of_tree(candidate.tree)}


class Reader:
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
            raise ForeignError("the complexity now computes something else")
        return expr, tree

    def candidate(self, saved: Record) -> Candidate:
        expr, tree = self.model(saved)
        return Candidate(**unstrict(saved) | {"expr": expr, "tree": tree})
