"""Proposes every distinct superposition of the primitives, size by size."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from .._core.expression import Expr, call, evaluate, parameter
from .._core.operators import ADD, MUL
from .._core.primitives import PARAMETRIC, has_free_constant
from .._core.programs import encode
from .._fitting.engine import BLOCK, Effort, Fitter, Meter, suits_float32
from .._fitting.placement import has_accelerator
from .._generation.enumeration import enumeration_of, practical_size, tree_counts
from .._generation.forest import ARGUMENT
from .._io.scores import AddScores
from .coverage import Coverage
from .inheritance import SubtreeFits
from .pool import Pool
from .problem import Problem
from .race import Proposal, Screening, Standing

ENUMERATION_WORK = 300  # for each tree, in the fitter's units
_SMALL_SIZE = 20_000  # trees: the fits of a size with no more are kept for larger trees to inherit
_REPAYS_FLOAT32 = 200_000  # trees: it is twice as fast on a CPU, but takes a second compilation


def starts_for(n_params: np.ndarray, generated: int, exhaustive: bool) -> np.ndarray:
    """Small sizes have few trees, so each can have more."""
    draws = 3 if exhaustive else 2 if generated < 1000 else 1
    return np.clip(draws * n_params, 4, 16) * (4 if exhaustive and generated < 3000 else 1)


def batch_size(problem: Problem) -> int:
    """Short steps keep to a time limit and share the budget evenly; long ones keep the cores or a device busy."""
    if has_accelerator():
        return 2**15
    return 512 if problem.max_size is None else 8192 if has_free_constant(problem.primitives) else 2048


class Sweep:
    def __init__(self, problem: Problem, scores: AddScores | None = None) -> None:
        self.problem, self.coverage, self._scores = problem, Coverage(), scores
        self.finished = 0  # proposals
        self._enumeration = enumeration_of(problem.primitives, len(problem.variables))
        self._batch, self.subtrees = batch_size(problem), SubtreeFits(self._enumeration.alphabet)
        self._leaves, self._unit, self.fitter = problem.variables, 1.0, problem.fitter
        self._wrapper = problem.with_outer(ARGUMENT)
        if not has_free_constant(problem.primitives):
            self._wrapper = problem.with_outer(call(ADD, call(MUL, parameter(), ARGUMENT), parameter()))
            data = problem.working.data
            awkward = problem.centred_variables != problem.variables or not suits_float32(*data.columns, data.y)
            # Rescaling changes a few trees' families, such as x·log(x + w), so an exhaustive search avoids it.
            if set(problem.primitives) <= set(PARAMETRIC) and (awkward or problem.max_size is None):
                self._normalise()
        self._largest = problem.max_size or practical_size(problem.primitives, len(problem.variables))
        self._counts = tree_counts(problem.primitives, len(problem.variables), self._largest)
        self._repays_float32 = self._counts[-1] > _REPAYS_FLOAT32 if problem.max_size else has_accelerator()
        self._proposals = itertools.starmap(self._proposal, self._batches())

    def prepare(self) -> None:
        """Begin to compile what the large sizes will need, while the small ones are fitted."""
        if self._repays_float32 and not has_accelerator():
            effort = Effort(1, 1, self.fitter.screening_dtype, BLOCK, self.problem.optimizers[0])
            self.fitter.prepare(encode([parameter()]), effort)

    def propose(self, pool: Pool) -> Proposal | None:
        return next(self._proposals, None)

    def _batches(self) -> Iterator[tuple[np.ndarray, bool]]:
        """Trees of one size, and whether they are its last. A resumed search may have another device, and so
        another size of batch: it goes on from the trees that were covered."""
        covered = [record.distinct for record in self.coverage.sizes] + [0] * self._largest
        for size, skipped in zip(range(1, self._largest + 1), covered, strict=False):
            waiting = np.zeros((0, size), np.int16)
            for chunk in self._enumeration.chunks(size):
                waiting, skipped = np.concatenate([waiting, chunk.rows[skipped:]]), max(skipped - len(chunk.rows), 0)
                while len(waiting) > self._batch:
                    yield waiting[: self._batch], False
                    waiting = waiting[self._batch :]
            if len(waiting):
                yield waiting, True

    def _normalise(self) -> None:
        """Weights can absorb any units, so trees are fitted at unit scale, where float32 and the draws work best."""
        problem, working = self.problem, self.problem.working
        columns = np.array([evaluate(leaf, working.data.columns) for leaf in problem.centred_variables])
        sizes = np.abs(columns).max(axis=1)
        sizes[sizes == 0] = 1
        self._leaves = [
            call(MUL, parameter(1 / size), leaf)
            for size, leaf in zip(sizes.tolist(), problem.centred_variables, strict=True)
        ]
        amplitude = problem.outer.argument_size(working.data.y) if problem.outer else None
        self._unit = 1.0 if problem.outer else float(np.abs(working.data.y).max() or 1)
        self.fitter = Fitter(
            columns / sizes[:, None],
            working.data.y / self._unit,
            working.noise / self._unit,
            working.loss,
            amplitude,
            problem.meter,
        )

    def _write(self, rows: np.ndarray, i: int, values: np.ndarray) -> Expr:
        expr = self._enumeration.alphabet.expression(rows[i], self._leaves, values.tolist(), self._wrapper)
        return expr if self._unit == 1 else call(MUL, parameter(self._unit), expr)

    def _proposal(self, rows: np.ndarray, last: bool) -> Proposal:
        problem, alphabet, names = self.problem, self._enumeration.alphabet, self.problem.objective.data.names
        programs, size = alphabet.programs(rows, self._wrapper), rows.shape[1]
        generated = self._counts[size - 1]
        # With `max_size`, batches are screened ahead and on other hosts, before their subtrees' fits are known.
        inherits, large = problem.max_size is None, generated > _SMALL_SIZE

        def report(standing: Standing) -> None:
            self.finished += 1
            problem.meter.work += ENUMERATION_WORK * len(rows)
            self.coverage.record(self._counts[:size], standing.fitted, last)
            if inherits and not large:
                self.subtrees.record(rows[standing.fitted], standing.values[standing.fitted])
            if self._scores:
                at_best = self.fitter.metered(Meter()).fit_best(
                    programs._replace(values=np.nan_to_num(standing.values)), Effort(0, 0)
                )
                trees = [str(alphabet.tree(row, names)) for row in rows]
                self._scores(size, trees, programs.n_params, np.where(standing.fitted, at_best.sse, np.inf))

        few = generated < (600 if problem.max_size else 100)
        dtype = self.fitter.screening_dtype if large and self._repays_float32 else np.float64
        screening = Screening(self.fitter, BLOCK, dtype, survivors=1 if few else 0.1)
        if problem.max_size and has_free_constant(problem.primitives):
            # With no a·f + b around it, a tree can take 20 iterations just to reach the level of y.
            screening = screening._replace(max_iter=24)
        return Proposal(
            programs,
            write=partial(self._write, rows),
            tree=lambda i: alphabet.tree(rows[i], names) if problem.max_size else None,
            fitter=self.fitter,
            n_starts=starts_for(programs.n_params, generated, bool(problem.max_size)),
            screening=screening,
            inherited=self.subtrees.starts(rows, programs) if inherits and size > 2 else None,
            depth=20 if problem.max_size else 3,
            report=report,
        )

    def close_coverage(self) -> None:
        """Once there are no more proposals: the last sizes may have had no tree that was new."""
        self.coverage.record(self._counts, np.zeros(0, bool), last=True)
