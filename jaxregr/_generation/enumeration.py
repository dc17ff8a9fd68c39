"""The distinct models of each size, built as arrays from the distinct models of smaller sizes."""

import io
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core.expression import custom_operators, nodes
from .._core.primitives import PARAMETRIC, Primitive, has_free_constant
from .._core.programs import encode
from .._core.trees import Tree
from .._io.cache import MOST_BYTES, Entry
from . import equivalence
from .equivalence import HAS_VARIABLE, INVERTIBLE, NEGATABLE, NUMBER
from .forest import Alphabet

CHUNK = 8192  # candidates at a time, which bounds the working memory
MAX_SIZE = 40
_WORTH_STORING = 20_000  # trees of one size


class Chunk(NamedTuple):
    rows: np.ndarray  # (trees, size) symbols
    bits: np.ndarray


class _Task(NamedTuple):
    symbol: int
    left_size: int
    begin: int  # in the list of all pairs of children


def _joined(size: int, chunks: Iterable[Chunk]) -> Chunk:
    empty = Chunk(np.zeros((0, size), np.int16), np.zeros(0, np.uint8))
    return Chunk(*map(np.concatenate, zip(empty, *chunks, strict=True)))


def tree_counts(primitives: Sequence[Primitive], n_variables: int, max_size: int) -> list[int]:
    """How many trees there are of each size from 1, equivalent ones included."""
    leaves, unary, binary = (sum(primitive.arity == arity for primitive in primitives) for arity in range(3))
    counts = [n_variables + leaves]
    while len(counts) < max_size:
        smaller = counts[:-1]
        counts.append(unary * counts[-1] + binary * sum(a * b for a, b in zip(smaller, smaller[::-1], strict=True)))
    return counts


def extrapolated(distinct: Sequence[int], max_size: int) -> list[int]:
    """Counts of distinct trees continued to `max_size`. Odd and even sizes grow apart, so each follows its own."""
    counts = list(distinct)
    while len(counts) < max_size:
        counts.append(counts[-2] ** 2 // max(counts[-4], 1))
    return counts


def practical_size(primitives: Sequence[Primitive], n_variables: int) -> int:
    """The largest size whose distinct models fit in a few gigabytes. Few arithmetic trees are distinct."""
    limit = 2e9 if equivalence.has_arithmetic(primitives) else 1e8
    return sum(total <= limit for total in itertools.accumulate(tree_counts(primitives, n_variables, MAX_SIZE)))


def require_practical(primitives: Sequence[Primitive], n_variables: int, max_size: int) -> None:
    largest = practical_size(primitives, n_variables)
    if max_size > largest:
        count = f"{float(sum(tree_counts(primitives, n_variables, min(max_size, MAX_SIZE)))):.2g}"
        count = count if max_size <= MAX_SIZE else f"more than {count}"
        raise ValueError(f"max_size={max_size} means {count} trees; the largest practical size here is {largest}")


class Enumeration:
    """Computed as it is read, and kept, on disk too: it does not depend on any data."""

    def __init__(self, primitives: tuple[Primitive, ...], n_variables: int) -> None:
        self.alphabet = Alphabet(primitives, n_variables)
        self._kinds = [""] * n_variables + [equivalence.kind_of(template) for template in self.alphabet.templates]
        self._use_rules, self._has_constant = equivalence.has_arithmetic(primitives), has_free_constant(primitives)
        # A redundant parameter proves a tree needless only if the set can write the same model without it.
        only_constants = all(primitive.arity == 0 or primitive.n_params == 0 for primitive in primitives)
        self._use_rank = (self._use_rules and only_constants) or set(primitives) == set(PARAMETRIC)
        self._levels: dict[int, Chunk] = {}
        # The chunks so far and their hashes, sorted. They are replaced together, so an interrupt cannot part them.
        self._state: tuple[dict[tuple[int, int], Chunk], np.ndarray] = {}, np.zeros(1, np.uint64)
        self._lock = threading.RLock()

    def chunks(self, size: int) -> Iterator[Chunk]:
        tasks = list(self._tasks(size))
        for number, task in enumerate(tasks):
            with self._lock:
                if (size, number) not in self._state[0] and not (number == 0 and self._load(size, len(tasks))):
                    self._extend((size, number), self._candidates(size, task))
                    if number == len(tasks) - 1:
                        self._store(size)
            if len((chunk := self._state[0][size, number]).rows):
                yield chunk

    def level(self, size: int) -> Chunk:
        if size not in self._levels:
            self._levels[size] = _joined(size, self.chunks(size))
        return self._levels[size]

    def sorted_trees(self, size: int, names: Sequence[str]) -> Iterator[Tree]:
        rows = self.level(size).rows
        return (self.alphabet.tree(row, names) for row in rows[np.lexsort(rows.T[::-1])])

    def first_of_each(self, trees: Iterable[Tree], names: list[str]) -> Iterator[Tree]:
        """Of any trees, those whose values are new. This is slower than `chunks`, and merges fewer."""
        seen: set[int] = set()
        remaining = iter(trees)
        while batch := list(itertools.islice(remaining, 256)):
            programs = encode([tree.expression(names) for tree in batch])
            hashes, useless = equivalence.fingerprints(programs, len(names), self._has_constant)
            for tree, code, needless in zip(batch, hashes.tolist(), useless, strict=True):
                if code not in seen and not (needless and tree.children):
                    seen.add(code)
                    yield tree

    def _entry(self, size: int) -> Entry | None:
        """None if a primitive has a user's code in it, which has no name that lasts."""
        templates = self.alphabet.templates
        if any(map(custom_operators, templates)):
            return None
        outline = [[(node.op.name, node.value, node.name) for node in nodes(template)] for template in templates]
        return Entry("trees", outline, self.alphabet.arity.tolist(), self._use_rank, size)

    def _store(self, size: int) -> None:
        chunks, seen = self._state
        own = [chunk for key, chunk in chunks.items() if key[0] == size]
        count = sum(len(chunk.rows) for chunk in own)
        if count >= _WORTH_STORING and 2 * size * count + seen.nbytes < MOST_BYTES / 2 and (entry := self._entry(size)):
            np.savez(buffer := io.BytesIO(), *_joined(size, own), seen)
            entry.write(buffer.getvalue())

    def _load(self, size: int, n_chunks: int) -> bool:
        if not (entry := self._entry(size)) or not (stored := entry.read()):
            return False
        rows, bits, seen = np.load(io.BytesIO(stored)).values()
        chunks = map(Chunk, np.array_split(rows, n_chunks), np.array_split(bits, n_chunks), strict=True)
        self._state = self._state[0] | {(size, number): chunk for number, chunk in enumerate(chunks)}, seen
        return True

    def _tasks(self, size: int) -> Iterator[_Task]:
        if size == 1:
            yield _Task(-1, 0, 0)
        counts = [1, *(len(self.level(smaller).rows) for smaller in range(1, size))]
        for symbol, arity in enumerate(self.alphabet.arity.tolist()):
            for left in {0: (), 1: (size - 1,) * (size > 1), 2: range(1, size - 1)}[arity]:
                pairs = counts[left] * counts[size - 1 - left]
                yield from (_Task(symbol, left, begin) for begin in range(0, pairs, CHUNK))

    def _candidates(self, size: int, task: _Task) -> Chunk:
        if size == 1:
            symbols = np.flatnonzero(self.alphabet.arity == 0).astype(np.int16)
            free = np.array([self._kinds[symbol] == "const" for symbol in symbols])
            varies = symbols < self.alphabet.n_variables
            return Chunk(symbols[:, None], free * (NUMBER | NEGATABLE | INVERTIBLE) | varies * HAS_VARIABLE)
        right_size = size - 1 - task.left_size
        left = self.level(task.left_size)
        right = self.level(right_size) if right_size else Chunk(np.zeros((1, 0), np.int16), np.zeros(1, np.uint8))
        pairs = np.arange(task.begin, min(task.begin + CHUNK, len(left.rows) * len(right.rows)))
        i, j = np.divmod(pairs, len(right.rows))
        keep, bits = equivalence.apply_rules(self._kinds[task.symbol] * self._use_rules, left.bits[i], right.bits[j])
        if self._has_constant:
            keep &= (bits & HAS_VARIABLE) > 0
        if right_size and equivalence.commutes(self.alphabet.templates[task.symbol - self.alphabet.n_variables]):
            keep &= (i <= j) if task.left_size == right_size else task.left_size < right_size
        root = np.full((keep.sum(), 1), task.symbol, np.int16)
        return Chunk(np.hstack([root, left.rows[i[keep]], right.rows[j[keep]]]), bits[keep])

    def _extend(self, key: tuple[int, int], candidates: Chunk) -> None:
        chunks, seen = self._state
        kept = np.zeros(0, np.intp)
        if len(candidates.rows):
            programs = self.alphabet.programs(candidates.rows)
            hashes, useless = equivalence.fingerprints(
                programs, self.alphabet.n_variables, self._has_constant and key[0] > 1
            )
            hashes, first = np.unique(hashes, return_index=True)
            places = np.searchsorted(seen, hashes)
            new = seen[places % len(seen)] != hashes
            seen, kept = np.insert(seen, places[new], hashes[new]), np.sort(first[new])
            kept = kept[~useless[kept]]
            if self._use_rank:
                kept = kept[~equivalence.over_parameterised(programs.take(kept), self.alphabet.n_variables)]
        self._state = chunks | {key: Chunk(candidates.rows[kept], candidates.bits[kept])}, seen


@lru_cache(maxsize=8)
def enumeration_of(primitives: tuple[Primitive, ...], n_variables: int) -> Enumeration:
    return Enumeration(primitives, n_variables)
