"""Every superposition of a set of primitives, by the method's four stages: shapes, notation, types, substitution."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

from .._core.checks import require_count
from .._core.names import usable_name
from .._core.primitives import Primitive, PrimitiveSet, resolve_primitives
from .._core.trees import Tree
from .enumeration import enumeration_of

# A shape is its vertices' numbers of children, depth first. Types are their primitives' numbers of arguments.
Shape = tuple[int, ...]


def shapes(size: int | None = None, max_height: int | None = None) -> Iterator[Shape]:
    """Binary trees by height, each height grown from the last by giving children to the deepest vertices."""
    # Shapes are held as the numbers of children on each level, beside the count of vertices on the deepest.
    current: list[tuple[tuple[Shape, ...], int, int]] = [((), 1, 1)]
    for height in itertools.count():
        taller: list[tuple[tuple[Shape, ...], int, int]] = []
        for levels, deepest, total in current:
            if size in (None, total):
                yield _depth_first([*levels, (0,) * deepest])
            if height != max_height:
                for children in _broods(deepest, 2 * deepest if size is None else size - total):
                    if born := sum(children):
                        taller.append(((*levels, children), born, total + born))
        if not (current := taller):
            return


def _broods(parents: int, most: int) -> Iterator[Shape]:
    if not parents:
        yield ()
        return
    for first in range(min(2, most) + 1):
        yield from ((first, *rest) for rest in _broods(parents - 1, most - first))


def _depth_first(levels: Sequence[Shape]) -> Shape:
    queues = [iter(level) for level in levels]

    def walk(depth: int) -> Shape:
        children = next(queues[depth])
        return sum((walk(depth + 1) for _ in range(children)), (children,))

    return walk(0)


def refinements(shape: Shape) -> Iterator[Shape]:
    """When leaves are functions, a vertex with fewer than two children may hold either type of primitive."""
    return itertools.product(*((2,) if children == 2 else (1, 2) for children in shape))


def superpositions(
    primitives: PrimitiveSet,
    max_size: int | None = None,
    max_height: int | None = None,
    variables: Sequence[str] = ("x",),
    leaves: str = "variables",
    distinct: bool = False,
) -> Iterator[Tree]:
    """The trees over `primitives`, lazily: by size, then by their depth-first symbols in the order they were listed.

    Args:
        primitives: "parametric", "arithmetic", or a list of names and `Primitive`s.
        max_size: The most vertices, leaves included.
        max_height: The greatest height.
        variables: Their names.
        leaves: "variables"; or "functions", for trees of primitives alone, in which a childless one is applied to a
            variable.
        distinct: Whether to keep only one tree for each model, as the search does.

    >>> [str(tree) for tree in superpositions(["sin", "add"], max_size=3)]
    ['x', 'sin(x)', 'sin(sin(x))', 'add(x,x)']
    """
    chosen, names = resolve_primitives(primitives), [variables] if isinstance(variables, str) else list(variables)
    if not names or len(set(names)) < len(names) or not all(map(usable_name, names)):
        raise ValueError(f"variables must be different identifiers that name no function, not {variables!r}")
    if leaves not in ("variables", "functions"):
        raise ValueError(f"leaves must be 'variables' or 'functions', not {leaves!r}")
    largest = None if max_size is None else require_count(max_size, "max_size")
    if max_height is not None:
        tallest = require_count(max_height, "max_height", 0)
        branches = any(primitive.arity == 2 for primitive in chosen)
        bound = 2 ** (min(tallest, 60) + 1) - 1 if branches else tallest + 1
        largest = min(largest or bound, bound)
    if not any(primitive.arity for primitive in chosen):
        largest = 1
    sizes = itertools.count(1) if largest is None else range(1, largest + 1)
    if distinct and (leaves == "functions" or max_height is not None):
        trees = (tree for size in sizes for tree in _of_size(size, max_height, chosen, names, leaves))
        return enumeration_of(chosen, len(names)).first_of_each(trees, names)
    if distinct:
        return (tree for size in sizes for tree in enumeration_of(chosen, len(names)).sorted_trees(size, names))
    return (tree for size in sizes for tree in _of_size(size, max_height, chosen, names, leaves))


def _of_size(
    size: int, max_height: int | None, primitives: Sequence[Primitive], names: list[str], leaves: str
) -> Iterator[Tree]:
    # A symbol is its rank in the order, its primitive, and the variable that it is or is applied to.
    ranked = list(enumerate(primitives, len(names)))
    bare = [((rank, 0), None, name) for rank, name in enumerate(names)]

    def symbols(children: int, arity: int) -> list:
        if arity and not children:
            return [((rank, i), p, name) for rank, p in ranked if p.arity == arity for i, name in enumerate(names)]
        return (bare if arity == 0 else []) + [((rank, 0), p, "") for rank, p in ranked if p.arity == arity]

    def substitutions(shape: Shape, types: Shape) -> Iterator[tuple]:
        for choice in itertools.product(*map(symbols, shape, types, strict=True)):
            yield [symbol[0] for symbol in choice], shape, choice

    def assemble(vertices: Iterator[tuple]) -> Tree:
        children, (_, primitive, name) = next(vertices)
        if primitive is None:
            return Tree(name)
        return Tree(primitive.name, tuple([assemble(vertices) for _ in range(children)]), primitive, name)

    branches = any(primitive.arity == 2 for primitive in primitives)
    outlines = shapes(size, max_height) if branches else [(1,) * (size - 1) + (0,)]
    typed = (
        (shape, types) for shape in outlines for types in (refinements(shape) if leaves == "functions" else [shape])
    )
    for _, shape, choice in heapq.merge(*itertools.starmap(substitutions, typed), key=lambda entry: entry[:2]):
        yield assemble(zip(shape, choice, strict=True))
