"""Proposes every distinct superposition of the primitives, size by size."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._core.expression import Expr, call, evaluate, parameter
from .._core.operators import ADD, MUL
from .._core.primitives import has_free_constant
from .._fitting.engine import BLOCK, Fitter
from .._fitting.placement import has_accelerator
from .._generation.enumeration import enumeration_of, practical_size, tree_counts
from .._generation.forest import ARGUMENT
from .coverage import Coverage, SizeCoverage
from .pool import Pool
from .problem import Problem
from .race import Proposal, Screening

_ENUMERATION_WORK = 300  # for each tree, in the fitter's units


class Sweep:
    def __init__(self, problem: Problem, timed: bool) -> None:
        self.problem, self.coverage = problem, Coverage()
        self._enumeration = enumeration_of(problem.primitives, len(problem.variables))
        # Short steps keep to a time limit and share the budget evenly; long ones keep a device busy.
        self._batch = 2**17 if has_accelerator() else 16_384 if problem.max_size and not timed else 512
        self._leaves, self._unit, self.fitter = problem.variables, 1.0, problem.fitter
        self._wrapper = problem.with_outer(ARGUMENT)
        if not has_free_constant(problem.primitives):
            self._wrapper = problem.with_outer(call(ADD, call(MUL, parameter(), ARGUMENT), parameter()))
            if all(primitive.n_params or primitive.name == "mul" for primitive in problem.primitives):
                self._normalise()
        self._proposals = self._all_sizes()

    def propose(self, pool: Pool) -> Proposal | None:
        return next(self._proposals, None)

    def expected_total(self) -> float:
        """About how many distinct trees there are up to `max_size`, from the growth over the sizes done."""
        counts = [record.distinct for record in self.coverage.sizes if record.complete]
        while 4 <= len(counts) < (self.problem.max_size or 0):
            counts.append(counts[-2] ** 2 // max(counts[-4], 1))
        return sum(counts) if len(counts) >= (self.problem.max_size or 0) else np.inf

    def _normalise(self) -> None:
        """Weights can absorb any units, so trees are fitted at unit scale, where float32 and the draws work best."""
        problem, working = self.problem, self.problem.working
        columns = np.array([evaluate(leaf, working.data.columns) for leaf in problem.centred_variables])
        sizes = np.abs(columns).max(axis=1)
        sizes[sizes == 0] = 1
        self._leaves = [call(MUL, parameter(1 / size), leaf) for size, leaf in zip(sizes.tolist(), problem.centred_variables, strict=True)]
        amplitude = problem.outer and problem.outer.argument_size(working.data.y)
        self._unit = 1.0 if problem.outer else float(np.abs(working.data.y).max() or 1)
        self.fitter = Fitter(columns / sizes[:, None], working.data.y / self._unit, working.noise / self._unit, working.loss, amplitude, problem.meter)

    def _write(self, rows: np.ndarray, i: int, values: np.ndarray) -> Expr:
        expr = self._enumeration.alphabet.expression(rows[i], self._leaves, values.tolist(), self._wrapper)
        return expr if self._unit == 1 else call(MUL, parameter(self._unit), expr)

    def _all_sizes(self) -> Iterator[Proposal]:
        problem, n_variables = self.problem, len(self.problem.variables)
        largest = problem.max_size or practical_size(problem.primitives, n_variables)
        for size, generated in enumerate(tree_counts(problem.primitives, n_variables, largest), 1):
            record = SizeCoverage(size, generated)
            self.coverage.sizes.append(record)
            waiting = np.zeros((0, size), np.int16)
            for chunk in self._enumeration.chunks(size):
                waiting = np.concatenate([waiting, chunk.rows])
                record.distinct += len(chunk.rows)
                while len(waiting) > self._batch:
                    yield self._proposal(waiting[: self._batch], record, last=False)
                    waiting = waiting[self._batch :]
            if len(waiting):
                yield self._proposal(waiting, record, last=True)
            else:
                record.complete = True

    def _proposal(self, rows: np.ndarray, record: SizeCoverage, last: bool) -> Proposal:
        problem, alphabet, names = self.problem, self._enumeration.alphabet, self.problem.objective.data.names
        programs = alphabet.programs(rows, self._wrapper)
        problem.meter.work += _ENUMERATION_WORK * len(rows)

        def report(fitted: np.ndarray) -> None:
            record.fitted += int(fitted.sum())
            record.failed += int((~fitted).sum())
            record.complete = last

        # Float32 is twice as fast on a CPU, but must repay a second compilation.
        large = record.generated > 20_000 and (problem.max_size or has_accelerator())
        few = record.generated < (600 if problem.max_size else 100)
        draws = 3 if problem.max_size else 2 if record.generated < 1000 else 1
        return Proposal(
            programs,
            write=partial(self._write, rows),
            tree=lambda i: alphabet.tree(rows[i], names) if problem.max_size else None,
            fitter=self.fitter,
            n_starts=np.clip(draws * programs.n_params, 4, 16) * (4 if problem.max_size and record.generated < 3000 else 1),
            screening=Screening(self.fitter, BLOCK, self.fitter.screening_dtype if large else np.float64, 1 if few else 0.1),
            depth=20 if problem.max_size else 3,
            report=report,
        )
