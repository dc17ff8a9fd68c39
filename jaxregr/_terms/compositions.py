"""Trees with no parameter, by size, each evaluated once from its subterms. One is kept for each set of values."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._core.expression import Expr, call, constant, evaluate
from .._core.operators import ADD, COS, DIV, EXP, FUNCTIONS, LOG, MUL, NEG, POW, SIN, SQRT, SQUARE, SUB, Operator
from .._core.vocabulary import Vocabulary
from .._generation.equivalence import hash_rows
from .dictionary import Terms

_LARGEST = 12
_PROBES = 6  # rows that tell which trees are new; only those are evaluated on all


class Rule(NamedTuple):
    op: Operator
    size: int  # that it adds to a tree
    price: float  # in nodes
    nests: bool = True  # one that does not is never applied to a tree that has such a rule


class Grammar(NamedTuple):
    rules: tuple[Rule, ...]
    numbers: tuple[tuple[float, int], ...]  # each with its size
    node_nats: float

    def within(self, vocabulary: Vocabulary, leaf: Expr) -> Grammar:
        allowed = (rule for rule in self.rules if vocabulary.may_allow(_applied(rule.op, leaf, leaf)))
        return self._replace(rules=tuple(allowed))


_PRICES = {SIN: 1.5, COS: 1.5, EXP: 1.5, LOG: 1.5, SQRT: 1.2, SQUARE: 1, NEG: 0.7, ADD: 1, SUB: 1, MUL: 1, DIV: 1}
BY_NODES = Grammar(tuple(Rule(op, 1, price) for op, price in _PRICES.items()), ((1, 1),), 1.3)
# Laws multiply freely and seldom call a function, so these sizes reach much longer ones with as many trees.
_SIZES = {MUL: 0, DIV: 0, ADD: 1, SUB: 1, SQUARE: 1, SQRT: 1, EXP: 2, SIN: 2, COS: 2, LOG: 3}
_SIZES |= {FUNCTIONS[name]: 4 for name in ("tanh", "cosh", "arcsin", "arctan")}
AS_IN_LAWS = Grammar(
    tuple(Rule(op, size, size, nests=size < 2) for op, size in _SIZES.items()),
    ((1, 1), (2, 2), (3, 3), (math.pi, 3)),
    1.7,
)


def _applied(op: Operator, left: Expr, right: Expr) -> Expr:
    return call(POW, left, constant(2)) if op is SQUARE else call(op, *(left, right)[: op.arity])


class _Batch(NamedTuple):
    """One rule on many subtrees, which are given by their positions."""

    rule: Rule
    left: np.ndarray
    right: np.ndarray

    def take(self, chosen: np.ndarray) -> _Batch:
        return _Batch(self.rule, self.left[chosen], self.right[chosen])

    def values(self, known: np.ndarray) -> np.ndarray:
        return self.rule.op.on_host(*(known[side] for side in (self.left, self.right)[: self.rule.op.arity]))

    def nats(self, known: np.ndarray, node_nats: float) -> np.ndarray:
        return known[self.left] + known[self.right] * (self.rule.op.arity == 2) + self.rule.price * node_nats

    def are_closed(self, known: np.ndarray) -> np.ndarray:
        """To the rules that do not nest."""
        return known[self.left] | known[self.right] | (not self.rule.nests)


def _batches(
    rules: Sequence[Rule], levels: dict[int, np.ndarray], closed: np.ndarray, size: int, most: int
) -> Iterator[_Batch]:
    for rule in rules:
        if rule.op.arity == 1 and (rest := size - rule.size) in levels:
            yield _Batch(rule, *[levels[rest][rule.nests | ~closed[levels[rest]]]] * 2)
    for own, rule in itertools.product(levels, rules):
        if rule.op.arity == 2 and (rest := size - rule.size - own) in levels:
            yield _Batch(rule, *(grid.ravel()[:most] for grid in np.meshgrid(levels[own], levels[rest], indexing="ij")))


@np.errstate(all="ignore")
def compositions(grammar: Grammar, leaves: Sequence[Expr], columns: np.ndarray, count: int) -> Terms:
    sizes = np.array([1] * len(leaves) + [size for _, size in grammar.numbers])
    leaves = [*leaves, *(constant(number) for number, _ in grammar.numbers)]
    values, nats = np.array([evaluate(leaf, columns) for leaf in leaves]), sizes * grammar.node_nats
    levels, seen = {1: np.flatnonzero(sizes == 1)}, hash_rows(values[:, :_PROBES])
    recipes, closed = list[tuple[Operator, int, int]](), np.zeros(len(leaves), bool)
    while len(values) < count and (size := len(levels) + 1) <= _LARGEST:
        levels[size] = np.flatnonzero(sizes == size)
        smaller = {own: level for own, level in levels.items() if own < size}
        if not (batches := list(_batches(grammar.rules, smaller, closed, size, 4 * count))):
            continue
        probes = np.concatenate([batch.values(values[:, :_PROBES]) for batch in batches])
        costs, hashes = np.concatenate([batch.nats(nats, grammar.node_nats) for batch in batches]), hash_rows(probes)
        is_number = np.isclose(probes, probes[:, :1], rtol=1e-9, atol=1e-300).all(axis=1)
        order = np.argsort(costs, kind="stable")
        order = order[(np.isfinite(probes).all(axis=1) & ~is_number & ~np.isin(hashes, seen))[order]]
        fresh = np.zeros(len(costs), bool)
        fresh[order[np.sort(np.unique(hashes[order], return_index=True)[1])][: count - len(values)]] = True
        masks = np.split(fresh, np.cumsum([len(batch.left) for batch in batches])[:-1])
        batches = list(map(_Batch.take, batches, masks, strict=True))
        new = np.concatenate([batch.values(values) for batch in batches])
        for rule, left, right in batches:
            recipes += zip(itertools.repeat(rule.op), left.tolist(), right.tolist())
        levels[size] = np.concatenate([levels[size], len(values) + np.flatnonzero(np.isfinite(new).all(axis=1))])
        values, nats = np.concatenate([values, new]), np.concatenate([nats, costs[fresh]])
        seen = np.concatenate([seen, hashes[fresh]])
        closed = np.concatenate([closed, *(batch.are_closed(closed) for batch in batches)])

    def write(i: int) -> Expr:
        if i < len(leaves):
            return leaves[i]
        op, left, right = recipes[i - len(leaves)]
        return _applied(op, first := write(left), write(right) if op.arity == 2 else first)

    return Terms(values.astype(np.float32), nats, write).finite()
