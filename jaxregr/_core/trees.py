"""A superposition as a tree of primitives, and the measures of its complexity."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from numbers import Integral

from .checks import require_between
from .expression import Expr, nodes, parameters, variable, with_names
from .operators import PARAMETER, VARIABLE
from .primitives import NAMED, Primitive
from .printer import node_count, to_text

_OPERATOR_COSTS = {primitive.name: primitive.cost for primitive in NAMED.values()}
_OPERATOR_COSTS |= {sign: NAMED[name].cost for sign, name in (("+", "add"), ("-", "sub"), ("*", "mul"), ("/", "div"))}


@dataclass(frozen=True, repr=False)
class Tree:
    """A vertex and its children. `primitive` is None for a variable.

    A primitive with no children, as when leaves are functions, is applied to the variable `argument`.
    """

    name: str
    children: tuple[Tree, ...] = ()
    primitive: Primitive | None = None
    argument: str = ""

    def __str__(self) -> str:
        if self.children:
            return f"{self.name}({','.join(map(str, self.children))})"
        return f"{self.name}[{self.argument}]" if self.argument not in ("", "x") else self.name

    def __repr__(self) -> str:
        return f"Tree({self})"

    @property
    def vertices(self) -> list[Tree]:
        """Depth first."""
        return [self, *(vertex for child in self.children for vertex in child.vertices)]

    @property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    @property
    def height(self) -> int:
        return max((child.height + 1 for child in self.children), default=0)

    @property
    def longest_path(self) -> int:
        """In edges, between any two vertices."""
        return max(sum(sorted(child.height + 1 for child in vertex.children)[-2:]) for vertex in self.vertices)

    @property
    def expressional_complexity(self) -> int:
        return sum(vertex.size for vertex in self.vertices)

    @property
    def cost(self) -> float:
        """The sum of the primitives' costs; a variable costs 1."""
        return sum(vertex.primitive.cost if vertex.primitive else 1 for vertex in self.vertices)

    @property
    def n_params(self) -> int:
        return sum(vertex.primitive.n_params for vertex in self.vertices if vertex.primitive)

    @property
    def notation(self) -> str:
        """Each primitive as its number of arguments, such as 2(1(x),2(x,x))."""
        head = str(self.primitive.arity) if self.primitive and self.primitive.arity else self.name
        return f"{head}({','.join(child.notation for child in self.children)})" if self.children else head

    @property
    def formula(self) -> str:
        """The tree written out, with parameters c0, c1, ..."""
        names = sorted({vertex.argument or vertex.name for vertex in self.vertices if not vertex.children})
        return to_text(with_names(self.expression(names), names), names=True)

    def expression(self, variables: list[str]) -> Expr:
        tags = count()

        def column(name: str) -> Expr:
            if name not in variables:
                raise ValueError(f"the tree {self} uses the variable {name!r}, but X has {', '.join(variables)}")
            return variable(variables.index(name), name)

        def write(tree: Tree) -> Expr:
            if tree.primitive is None:
                return column(tree.name)
            arguments = [column(tree.argument)] if tree.argument else [write(child) for child in tree.children]
            return tree.primitive.apply(arguments, f"_{next(tags)}")

        return write(self)


def tree_of(expr: Expr) -> Tree:
    """A written-out formula as a tree whose vertices are its operators and numbers."""
    seen: set[str] = set()

    def convert(node: Expr) -> Tree:
        if node.op is VARIABLE:
            return Tree(node.name)
        fresh = node.op is PARAMETER and node.name not in seen
        seen.add(node.name)
        cost = _OPERATOR_COSTS.get(node.op.name, 3) if node.args else 1
        name = node.op.ufunc or (node.op.name if node.args else "const")
        primitive = Primitive(name, node.op.on_device, min(len(node.args), 2), int(fresh), cost)
        return Tree(name, tuple(map(convert, node.args)), primitive)

    return convert(with_names(expr, [node.name for node in nodes(expr) if node.op is VARIABLE]))


_TREE_MEASURES: dict[str, Callable[[Tree], float]] = {
    "vertices": lambda tree: tree.size,
    "height": lambda tree: tree.height,
    "longest_path": lambda tree: tree.longest_path,
    "weighted": lambda tree: tree.cost,
    "expressional": lambda tree: tree.expressional_complexity,
}

Complexity = Callable[[Expr, Tree | None], float]


def resolve_complexity(measure: str | Callable[[Tree], float]) -> Complexity:
    """The measure as a function of a formula and of the superposition that it came from, if one did."""
    if measure == "nodes":
        return lambda expr, tree: node_count(expr)
    if measure == "parameters":
        return lambda expr, tree: len(parameters(expr))
    of_tree = _TREE_MEASURES.get(measure) if isinstance(measure, str) else measure
    if not callable(of_tree):
        names = ", ".join(["nodes", "parameters", *_TREE_MEASURES])
        raise ValueError(f"complexity must be a function of a Tree or one of {names}; got {measure!r}")

    def complexity(expr: Expr, tree: Tree | None) -> float:
        value = of_tree(tree or tree_of(expr))
        return int(value) if isinstance(value, Integral) else require_between(value, "complexity", -math.inf, math.inf)

    return complexity
