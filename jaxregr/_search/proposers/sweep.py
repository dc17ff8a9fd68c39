"""Proposes every distinct superposition of the primitives, size by size."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

import numpy as np

from ..._core.expression import Expr, call, constant, evaluate, map_leaves, map_parameters, parameter, substitute
from ..._core.operators import ADD, DIV, EXP, MUL, VARIABLE, Operator
from ..._core.primitives import PARAMETRIC, has_free_constant
from ..._core.programs import encode
from ..._fitting.engine import BLOCK, Effort, Fitter, Meter, suits_float32
from ..._generation.enumeration import enumeration_of, practical_size, tree_counts
from ..._generation.forest import ARGUMENT
from ..._io.documents import Record
from ..._io.scores import AddScores
from ..archive import Archive
from ..coverage import Coverage
from ..race import Proposal, Screening, Standing
from ..settings import SweepSettings
from ..views import View
from .base import Proposer
from .inheritance import SubtreeFits

_HOLE = call(Operator("hole", 0))


def as_proportion(expr: Expr) -> Expr:
    return call(DIV, constant(1), call(ADD, call(EXP, expr), constant(1)))


def starts_for(n_params: np.ndarray, generated: int, settings: SweepSettings) -> np.ndarray:
    each, multiple = next(draws for limit, *draws in settings.draws if generated < limit)
    return np.clip(each * n_params, 4, 16) * multiple


class Sweep(Proposer):
    def __init__(self, view: View, scores: AddScores | None = None, logistic: bool = False) -> None:
        """A `logistic` sweep puts each tree inside the logistic function, so that it is a proportion."""
        super().__init__(view)
        problem = self.problem
        self.coverage, self._scores, self._settings = Coverage(), scores, problem.settings.sweep
        self.finished = 0  # proposals
        self._enumeration = enumeration_of(problem.primitives, len(view.variables))
        self._batch, self.subtrees = self._settings.batch, SubtreeFits(self._enumeration.alphabet)
        self._leaves, self._unit, self._wrapper = view.variables, 1.0, ARGUMENT
        self.fitter = self._fitter_of(view.data.columns) if view.slot.arguments else problem.fitter
        if not has_free_constant(problem.primitives):
            line = call(ADD, call(MUL, parameter(), ARGUMENT), parameter())
            self._wrapper = as_proportion(line) if logistic else line
            data = view.data
            awkward = view.centred != view.variables or not suits_float32(*data.columns, data.y)
            # Rescaling changes a few trees' families, such as x·log(x + w), so an exhaustive search avoids it.
            if set(problem.primitives) <= set(PARAMETRIC) and (awkward or self._settings.rescales_always):
                self._normalise(keeps_y=logistic or not view.is_whole or not problem.working.is_least_squares)
        self._largest = problem.max_size or practical_size(problem.primitives, len(view.variables))
        self._counts = tree_counts(problem.primitives, len(view.variables), self._largest)
        self._repays_float32 = self._counts[-1] > self._settings.repays_float32
        self._remaining = self._batches()

    def prepare(self) -> None:
        """Begin to compile what the large sizes will need, while the small ones are fitted."""
        if self._repays_float32:
            effort = Effort(1, 1, self.fitter.screening_dtype, BLOCK, self.problem.optimizers[0])
            self.fitter.prepare(encode([parameter()]), effort)

    def propose(self, archive: Archive) -> Proposal | None:
        batch = next(self._remaining, None) if self.view.slot.has_one_value else None
        return batch and self._proposal(*batch, self.view.surroundings(archive))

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
        working, centred = self.problem.working, self.view.centred
        columns = np.array([evaluate(leaf, self.view.data.columns) for leaf in centred])
        sizes = np.abs(columns).max(axis=1)
        sizes[sizes == 0] = 1
        self._leaves = [
            call(MUL, parameter(1 / size), leaf) for size, leaf in zip(sizes.tolist(), centred, strict=True)
        ]
        self._unit = 1.0 if keeps_y else float(np.abs(working.data.y).max() or 1)
        self.fitter = self._fitter_of(columns / sizes[:, None])

    def _fitter_of(self, leaves: np.ndarray) -> Fitter:
        """Its columns are those of the trees, and then those of the rest of the model."""
        problem, working = self.problem, self.problem.working
        columns = np.vstack([leaves, working.data.columns]) if self.view.slot.arguments else leaves
        y, weights = working.data.y / self._unit, working.weights * self._unit
        return Fitter(columns, y, weights, working.loss, problem.amplitude, problem.meter)

    def _framed(self, around: Expr) -> Expr:
        """The wrapper inside the rest of the model, whose columns follow the wrapper's argument."""
        wrapper = map_parameters(self._wrapper, lambda i, leaf: leaf._replace(name=f"wrapper {i}"))

        def placed(leaf: Expr) -> Expr:
            return leaf._replace(value=leaf.value + 1) if leaf.op is VARIABLE else wrapper if leaf == _HOLE else leaf

        return map_leaves(self.view.filled(around, _HOLE), placed)

    def _write(self, rows: np.ndarray, wrapper: Expr, i: int, values: np.ndarray) -> Expr:
        arguments = self.view.slot.arguments
        leaves = [substitute(leaf, arguments) for leaf in self._leaves] if arguments else self._leaves
        expr = self._enumeration.alphabet.expression(rows[i], leaves, values.tolist(), wrapper, self.problem.variables)
        return expr if self._unit == 1 else call(MUL, parameter(self._unit), expr)

    def _proposal(self, rows: np.ndarray, last: bool, around: Expr) -> Proposal:
        problem, alphabet, size = self.problem, self._enumeration.alphabet, rows.shape[1]
        names, wrapper = [leaf.name for leaf in self.view.variables], self._framed(around)
        programs = alphabet.programs(rows, wrapper)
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
            write=partial(self._write, rows, wrapper),
            tree=lambda i: alphabet.tree(rows[i], names) if settings.runs_ahead else None,
            fitter=self.fitter,
            n_starts=starts_for(programs.n_params, generated, settings),
            screening=screening,
            inherited=self.subtrees.starts(rows, programs) if inherits and size > 2 else None,
            depth=settings.depth,
            report=report,
            inner=None if problem.template.is_plain else alphabet.programs(rows, self._wrapper),
        )

    def close_coverage(self) -> None:
        """Once there are no more proposals: the last sizes may have had no tree that was new."""
        self.coverage.record(self._counts, np.zeros(0, bool), last=True)
