"""Which few columns best explain a target: singles, all pairs and greedy longer sums, scored in blocks."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from .._core.devices import kernel_device
from .._core.expression import Expr
from .._generation.equivalence import hash_rows
from .dictionary import Terms

MAX_ROWS, MAX_TERMS = 256, 8
_BLOCK = 4096
_VECTORS = 64  # that one call multiplies a block by
_GROUP = SMALLEST_BLOCK = 512  # columns that give one winner
_RESOLUTION = 1e-6  # the share of the target's sum of squares below which float32 cannot see

Subset = tuple[int, ...]


@jax.jit
def _best_partners(
    block: jax.Array, handicap: jax.Array, vectors: jax.Array, remaining: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """For each subset, in each group of columns: the least handicapped sum of squares after adding one, and which.

    `vectors` is (1 + basis vectors, subsets, rows): each subset's residual, then an orthonormal basis of it.
    """
    overlap = jnp.matmul(vectors.reshape(-1, block.shape[1]), block.T, precision="highest").reshape(
        *vectors.shape[:2], -1
    )
    novelty = 1 - sum(overlap[i] ** 2 for i in range(1, len(vectors)))
    left = remaining[:, None] - jnp.where(novelty > 1e-5, overlap[0] ** 2 / novelty, 0)
    score = (jnp.abs(left) + _RESOLUTION) * handicap[None]
    # The position goes in the score's last bits, since a plain minimum is much faster than an argmin.
    tagged = (score.view(jnp.int32) & -_GROUP) | (jnp.arange(len(block), dtype=jnp.int32) % _GROUP)[None]
    best = tagged.reshape(len(remaining), -1, _GROUP).min(axis=2)
    return best.view(jnp.float32), best % _GROUP


def _on_cpu(array: np.ndarray) -> jax.Array:
    """A search's products take less time on one core than a GPU's code for them takes to compile."""
    return jax.device_put(array, kernel_device())


class Regression:
    """A weighted target, the columns that every model has, and the terms that may be added to them."""

    def __init__(
        self,
        terms: Terms,
        fixed: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        n_seeds: int = 0,
        block: int = _BLOCK,
    ) -> None:
        """`fixed` is (columns, rows). Each subset starts from one of the first `n_seeds` terms, and gains no other."""
        self._block = block
        features, weights = terms.values, weights / np.abs(weights).max()
        left, singular, _ = np.linalg.svd((fixed * weights).T, full_matrices=False)
        base = left[:, singular > 1e-9 * singular.max(initial=0)]
        rest = target * weights - base @ (base.T @ (target * weights))
        self._target = rest / (np.linalg.norm(rest) or 1)
        kept, columns = _independent_parts(features, terms.nats, weights.astype(np.float32), base.astype(np.float32))
        self._features, self._kept, self._columns = features, kept, columns
        self._fixed, self._weights, self._raw_target, self._write = fixed, weights, target, terms.write
        self._nats, self.rows, self.work = terms.nats[kept], len(target), 0.15 * features.size
        self._width = 64 if self.rows <= 64 else MAX_ROWS
        self._seeds: list[Subset] = [(i,) for i in np.flatnonzero(kept < n_seeds).tolist()]
        handicap = np.where(kept < n_seeds, 1e30, np.exp(2 * self._nats / self.rows)).astype(np.float32)
        self._blocks = [
            (
                self._padded(columns[i : i + self._block], self._block),
                _on_cpu(
                    np.pad(
                        handicap[i : i + self._block], (0, max(0, i + self._block - len(kept))), constant_values=1e30
                    )
                ),
            )
            for i in range(0, len(kept), self._block)
        ]
        self._scores: dict[Subset, float] = {}

    def term(self, index: int) -> Expr:
        return self._write(self.origin(index))

    def origin(self, index: int) -> int:
        """The term's position among those given."""
        return int(self._kept[index])

    def scale(self, index: int, values: np.ndarray) -> float:
        """The multiple of `values` that the term's feature is."""
        row = np.argmax(np.abs(feature := self._features[self._kept[index]]))
        return float(feature[row]) / float(values[row]) if values[row] else 0.0

    def coefficients(self, subset: Subset) -> np.ndarray:
        """Of the fixed columns, then of the subset's features."""
        design = np.vstack([self._fixed, self._features[self._kept[list(subset)]]]) * self._weights
        sizes = np.maximum(np.abs(design).max(axis=1), 1e-300)
        return np.linalg.lstsq(design.T / sizes, self._raw_target * self._weights)[0] / sizes

    def is_exact(self, subset: Subset) -> bool:
        return bool(np.sum(self._project([subset])[0] ** 2) < 1e-10)

    def search(self, max_terms: int, n_paired: int, beam: int = 16) -> Iterator[list[Subset]]:
        """The best subsets of one term, of two, and so on. Every pair of the `n_paired` cheapest terms is tried."""
        best: list[Subset] = list(self._seeds) or [()]
        for size in range(1 + len(best[0]), min(max_terms, len(self._kept), self.rows - len(self._fixed) - 2) + 1):
            found = self._extend(best, keep=max(2, 8 * beam // len(best)))
            if size == 2 and not self._seeds:
                cheap = np.arange(min(n_paired, len(self._kept)))
                found += self._extend([(i,) for i in cheap.tolist()], keep=1, limit=len(cheap), overall=4 * beam)
            best = self._ranked(found)[:beam]
            if not best:
                return
            # An early choice is often a compromise between true terms, so each is offered for exchange.
            for _ in range(3 if size > 1 else 0):
                leaders = best[: max(2, beam // size)]
                smaller = list(dict.fromkeys(s[:i] + s[i + 1 :] for s in leaders for i in range(size)))
                reseeded = [
                    tuple(sorted({*s, *seed})) for s in smaller if not self._has_seed(s) for seed in self._seeds
                ]
                best = self._ranked(best + reseeded + self._extend(smaller, keep=3))[:beam]
                if best[:2] == leaders[:2]:
                    break
            yield best
            if self.is_exact(best[0]):
                return

    def _has_seed(self, subset: Subset) -> bool:
        return any((i,) in self._seeds for i in subset)

    def score(self, subset: Subset) -> float:
        return self._scores[subset]

    def _padded(self, rows: np.ndarray, count: int) -> jax.Array:
        return _on_cpu(np.pad(rows.astype(np.float32), ((0, count - len(rows)), (0, self._width - self.rows))))

    def _project(self, subsets: Sequence[Subset]) -> tuple[np.ndarray, np.ndarray]:
        """Each subset's residual, and its orthonormal basis as (size, subsets, rows)."""
        basis = self._columns[np.array(subsets, int).reshape(len(subsets), -1).T].astype(np.float64)
        residuals = np.tile(self._target, (len(subsets), 1))
        for i, unit in enumerate(basis):
            length = np.linalg.norm(unit, axis=1, keepdims=True)
            unit *= np.where(length > 1e-4, 1 / np.maximum(length, 1e-4), 0)
            basis[i + 1 :] -= np.sum(basis[i + 1 :] * unit, axis=2, keepdims=True) * unit
            residuals -= np.sum(residuals * unit, axis=1, keepdims=True) * unit
        return residuals, basis

    def _ranked(self, subsets: list[Subset]) -> list[Subset]:
        subsets = list(dict.fromkeys(subsets))
        if new := [subset for subset in subsets if subset not in self._scores]:
            squares = np.sum(self._project(new)[0] ** 2, axis=1) + 1e-11
            nats = self._nats[np.array(new)].sum(axis=1) + 5 * len(new[0])
            self._scores.update(zip(new, (self.rows / 2 * np.log(squares) + nats).tolist(), strict=True))
        return sorted(subsets, key=self._scores.__getitem__)

    def _extend(
        self, subsets: list[Subset], keep: int, limit: int | None = None, overall: int | None = None
    ) -> list[Subset]:
        """Each subset with each of its `keep` best partners among the first `limit` terms; or the `overall` best."""
        depth = 2 if len(subsets[0]) < 2 else 4 if len(subsets[0]) < 4 else MAX_TERMS
        batch = _VECTORS // depth
        blocks = self._blocks[: None if limit is None else -(-limit // self._block)]
        found: list[tuple[float, Subset]] = []
        for begin in range(0, len(subsets), batch):
            part = subsets[begin : begin + batch]
            residuals, basis = self._project(part)
            vectors = np.zeros((depth, batch, self._width), np.float32)
            vectors[: 1 + len(basis), : len(part), : self.rows] = np.concatenate([residuals[None], basis])
            remaining, on_device = np.sum(vectors[0] ** 2, axis=1), _on_cpu(vectors)
            # A pair need only be met once.
            first = 0 if limit is None else begin // self._block
            results = jax.device_get([_best_partners(*block, on_device, remaining) for block in blocks[first:]])
            scores, places = (np.hstack(arrays) for arrays in zip(*results, strict=True))
            places = places + first * self._block + _GROUP * np.arange(places.shape[1])
            self.work += len(results) * self._block * max(_VECTORS, depth * len(part)) * (self._width + 64) / 2000
            for subset, row, partners in zip(part, scores, places, strict=False):
                handicap = np.exp(2 * self._nats[list(subset)].sum() / self.rows)
                for group in np.argsort(row)[:keep]:
                    if (
                        (partner := int(partners[group])) < len(self._kept)
                        and partner not in subset
                        and row[group] < 1e20
                    ):
                        found.append((row[group] * handicap, tuple(sorted((*subset, partner)))))
        return [subset for _, subset in sorted(found)[:overall]]


def _independent_parts(
    features: np.ndarray, nats: np.ndarray, weights: np.ndarray, base: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the fixed columns leave of each feature, at unit length; cheapest first, and one of each direction."""
    order, kept, parts, codes = np.argsort(nats, kind="stable"), [], [], []
    probes = np.random.default_rng(0).normal(size=(len(weights), 4)).astype(np.float32)
    with np.errstate(all="ignore"):
        for begin in range(0, max(len(order), 1), 1024):
            block = features[order[begin : begin + 1024]] * weights
            before = np.einsum("ij,ij->i", block, block)
            block -= (block @ base) @ base.T
            after = np.einsum("ij,ij->i", block, block)
            useful = (after > 1e-9 * before) & (after > 1e-30) & np.isfinite(before)
            parts.append(block[useful] / np.sqrt(after[useful])[:, None])
            kept.append(order[begin : begin + 1024][useful])
            codes.append(hash_rows(np.round(np.abs(parts[-1] @ probes).astype(float) * 3000), bits=40))
    first = np.sort(np.unique(np.concatenate(codes), return_index=True)[1])
    return np.concatenate(kept)[first], np.concatenate(parts)[first]
