"""Proposes every distinct superposition of the primitives, size by size."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from ..._core.expression import parameter
from ..._core.programs import encode
from ..._fitting.engine import BLOCK, Effort, Meter
from ..._generation.enumeration import enumeration_of, practical_size, tree_counts
from ..._io.documents import Record
from ..._io.scores import AddScores
from ..archive import Archive
from ..coverage import Coverage
from ..views import View
from .base import Proposer
from .inheritance import SubtreeFits
from .swept_trees import Framing, Trees


class Sweep(Proposer):
    def __init__(self, view: View, scores: AddScores | None = None, logistic: bool = False) -> None:
        super().__init__(view)
        problem = self.problem
        self.coverage, self._scores, self._settings = Coverage(), scores, problem.settings.sweep
        self.finished = 0  # proposals
        self._unheard = Counter[int]()  # trees of each size, whose outcomes a checkpoint holds
        self._enumeration = enumeration_of(problem.primitives, len(view.variables))
        self._batch, self.subtrees = self._settings.batch, SubtreeFits(self._enumeration.alphabet)
        self._logistic, self._framing = logistic, view.tool(Framing, logistic)
        self._largest = problem.max_size or practical_size(problem.primitives, len(view.variables))
        self._counts = tree_counts(problem.primitives, len(view.variables), self._largest)
        self._repays_float32 = self._counts[-1] > self._settings.repays_float32
        self._remaining = self._batches()

    def prepare(self) -> None:
        """Begin to compile what the large sizes will need, while the small ones are fitted."""
        if self._repays_float32:
            fitter = self._framing.fitter
            fitter.prepare(
                encode([parameter()]), Effort(1, 1, fitter.screening_dtype, BLOCK, self.problem.optimizers[0])
            )

    def plan(self, archive: Archive) -> Trees | None:
        if not self.view.slot.has_one_value or (batch := next(self._remaining, None)) is None:
            return None
        (rows, last), settings, wrapper = batch, self._settings, self._framing.framed(self.view.surroundings(archive))
        size, programs = rows.shape[1], self._framing.alphabet.programs(rows, wrapper)
        generated = self._counts[size - 1]
        in_float32 = generated > settings.small_size and self._repays_float32
        dtype, inherited = self._framing.fitter.screening_dtype if in_float32 else np.float64, None
        if not settings.runs_ahead:
            self._unheard[size] += len(rows)
            inherited = self.subtrees.starts(rows, programs) if size > 2 else None
        return Trees(rows, last, generated, self._logistic, wrapper, programs, inherited, dtype)

    def hear(self, report: Record) -> None:
        problem, rows, fitted = self.problem, np.asarray(report["rows"]), np.asarray(report["fitted"])
        size, values = rows.shape[1], np.asarray(report["values"], float)
        self.finished += 1
        self._unheard -= Counter({size: len(rows)})
        problem.meter.work += problem.settings.costs.enumeration * len(rows)
        self.coverage.record(self._counts[:size], fitted, report["last"])
        if not self._settings.runs_ahead and self._counts[size - 1] <= self._settings.small_size:
            self.subtrees.record(rows[fitted], values[fitted])
        if self._scores:
            alphabet, names = self._framing.alphabet, [leaf.name for leaf in self.view.variables]
            programs = alphabet.programs(rows, self._framing.framed(problem.template.constant()))
            at_best = self._framing.fitter.metered(Meter()).fit_best(
                programs._replace(values=np.nan_to_num(values)), Effort(0, 0)
            )
            trees = [str(alphabet.tree(row, names)) for row in rows]
            self._scores(size, trees, programs.n_params, np.where(fitted, at_best.sse, np.inf))

    def state(self) -> Record:
        subtrees = [[rows.tolist(), weights.tolist()] for rows, weights in self.subtrees.by_size.values()]
        progress = {"finished": self.finished, "unheard": list(self._unheard.items())}
        return progress | {"coverage": asdict(self.coverage), "subtrees": subtrees}

    def restore(self, state: Record) -> None:
        self.finished, self.coverage = state["finished"], Coverage.from_record(state["coverage"])
        self._unheard = Counter(dict(state.get("unheard", [])))
        for rows, weights in state["subtrees"]:
            self.subtrees.record(np.array(rows), np.array(weights, float))

    def _batches(self) -> Iterator[tuple[np.ndarray, bool]]:
        """Trees of one size, and whether they are its last. A resumed search goes on from the trees that were covered,
        since its checkpoint may have had another size of batch."""
        covered = self._unheard + Counter({record.size: record.distinct for record in self.coverage.sizes})
        for size in range(1, self._largest + 1):
            waiting, skipped = np.zeros((0, size), np.int16), covered[size]
            for chunk in self._enumeration.chunks(size):
                waiting, skipped = np.concatenate([waiting, chunk.rows[skipped:]]), max(skipped - len(chunk.rows), 0)
                while len(waiting) > self._batch:
                    yield waiting[: self._batch], False
                    waiting = waiting[self._batch :]
            if len(waiting):
                yield waiting, True

    def close_coverage(self) -> None:
        """Once there are no more proposals: the last sizes may have had no tree that was new."""
        self.coverage.record(self._counts, np.zeros(0, bool), last=True)
