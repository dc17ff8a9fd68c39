"""Proposes every distinct superposition of the primitives, size by size."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np

from ..._core.expression import Expr, call, constant, evaluate, parameter
from ..._core.operators import ADD, DIV, EXP, MUL
from ..._core.primitives import PARAMETRIC, has_free_constant
from ..._core.programs import encode
from ..._fitting.engine import BLOCK, Effort, Fitter, Meter, suits_float32
from ..._generation.enumeration import enumeration_of, practical_size, tree_counts
from ..._generation.forest import ARGUMENT
from ..._io.documents import Record
from ..._io.scores import AddScores
from ..archive import Archive
from ..coverage import Coverage
from ..problem import Problem
from ..race import Proposal, Screening, Standing
from ..settings import SweepSettings
from .base import Proposer
from .inheritance import SubtreeFits


def as_proportion(expr: Expr) -> Expr:
    return call(DIV, constant(1), call(ADD, call(EXP, expr), constant(1)))


def starts_for(n_params: np.ndarray, generated: int, settings: SweepSettings) -> np.ndarray:
    each, multiple = next(draws for limit, *draws in settings.draws if generated < limit)
    return np.clip(each * n_params, 4, 16) * multiple


class Sweep(Proposer):
    def __init__(self, problem: Problem, scores: AddScores | None = None, logistic: bool = False) -> None:
        """A `logistic` sweep puts each tree inside the logistic function, so that it is a proportion."""
        super().__init__(problem)
        self.coverage, self._scores, self._settings = Coverage(), scores, problem.settings.sweep
        self.finished = 0  # proposals
        self._enumeration = enumeration_of(problem.primitives, len(problem.variables))
        self._batch, self.subtrees = self._settings.batch, SubtreeFits(self._enumeration.alphabet)
        self._leaves, self._unit, self.fitter = problem.variables, 1.0, problem.fitter
        self._wrapper = problem.with_outer(ARGUMENT)
        if not has_free_constant(problem.primitives):
            line = call(ADD, call(MUL, parameter(), ARGUMENT), parameter())
            self._wrapper = as_proportion(line) if logistic else problem.with_outer(line)
            data = problem.working.data
            awkward = problem.centred_variables != problem.variables or not suits_float32(*data.columns, data.y)
            # Rescaling changes a few trees' families, such as x·log(x + w), so an exhaustive search avoids it.
            if set(problem.primitives) <= set(PARAMETRIC) and (awkward or self._settings.rescales_always):
                self._normalise(keeps_y=logistic or bool(problem.outer) or not problem.working.is_least_squares)
        self._largest = problem.max_size or practical_size(problem.primitives, len(problem.variables))
        self._counts = tree_counts(problem.primitives, len(problem.variables), self._largest)
        self._repays_float32 = self._counts[-1] > self._settings.repays_float32
        self._proposals = itertools.starmap(self._proposal, self._batches())

    def prepare(self) -> None:
        """Begin to compile what the large sizes will need, while the small ones are fitted."""
        if self._repays_float32:
            effort = Effort(1, 1, self.fitter.screening_dtype, BLOCK, self.problem.optimizers[0])
            self.fitter.prepare(encode([parameter()]), effort)

    def propose(self, archive: Archive) -> Proposal | None:
        return next(self._proposals, None)

    def state(self) -> Record:
        subtrees = [[rows.tolist(), weights.tolist()] for rows, weights in self.subtrees.by_size.values()]
        return {"finished": self.finished, "coverage": asdict(self.coverage), "subtrees": subtrees}

    def restore(self, state: Record) -> None:
        self.finished, self.coverage = state["finished"], Coverage.from_record(state["coverage"])
        for rows, weights in state["subtrees"]:
            self.subtrees.record(np.array(rows), np.array(weights, float))

    def _batches(self) -> Iterator[tuple[np.ndarray, bool]]:
        """Trees of one size, and whether they are its last. A resumed search goes on from the trees that were covered,
        since its checkpoint may have had another size of batch."""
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

    def _normalise(self, keeps_y: bool) -> None:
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
        self._unit = 1.0 if keeps_y else float(np.abs(working.data.y).max() or 1)
        self.fitter = Fitter(
            columns / sizes[:, None],
            working.data.y / self._unit,
            working.weights * self._unit,
            working.loss,
            amplitude,
            problem.meter,
        )

    def _write(self, rows: np.ndarray, i: int, values: np.ndarray) -> Expr:
        expr = self._enumeration.alphabet.expression(rows[i], self._leaves, values.tolist(), self._wrapper)
        return expr if self._unit == 1 else call(MUL, parameter(self._unit), expr)

    def _proposal(self, rows: np.ndarray, last: bool) -> Proposal:
        problem, alphabet, names = self.problem, self._enumeration.alphabet, self.problem.data.names
        programs, size = alphabet.programs(rows, self._wrapper), rows.shape[1]
        generated = self._counts[size - 1]
        settings = self._settings
        inherits, large = not settings.runs_ahead, generated > settings.small_size

        def report(standing: Standing) -> None:
            self.finished += 1
            problem.meter.work += problem.settings.costs.enumeration * len(rows)
            self.coverage.record(self._counts[:size], standing.fitted, last)
            if inherits and not large:
                self.subtrees.record(rows[standing.fitted], standing.values[standing.fitted])
            if self._scores:
                at_best = self.fitter.metered(Meter()).fit_best(
                    programs._replace(values=np.nan_to_num(standing.values)), Effort(0, 0)
                )
                trees = [str(alphabet.tree(row, names)) for row in rows]
                self._scores(size, trees, programs.n_params, np.where(standing.fitted, at_best.sse, np.inf))

        survivors = 1 if generated < settings.unscreened else settings.survivors
        dtype = self.fitter.screening_dtype if large and self._repays_float32 else np.float64
        screening = Screening(self.fitter, BLOCK, dtype, survivors, settings.screening_iterations)
        return Proposal(
            programs,
            write=partial(self._write, rows),
            tree=lambda i: alphabet.tree(rows[i], names) if settings.runs_ahead else None,
            fitter=self.fitter,
            n_starts=starts_for(programs.n_params, generated, settings),
            screening=screening,
            inherited=self.subtrees.starts(rows, programs) if inherits and size > 2 else None,
            depth=settings.depth,
            report=report,
        )

    def close_coverage(self) -> None:
        """Once there are no more proposals: the last sizes may have had no tree that was new."""
        self.coverage.record(self._counts, np.zeros(0, bool), last=True)
