"""What a search returns."""

import html
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from .._core.checks import require_count
from .._core.expression import columns_used
from .._io.documents import Record, write_document
from .._models import latex, plots, records, reports
from .._models.model import Model
from .._models.tables import Table, short_formula
from .._noise.objective import Objective
from .._scoring.criteria import LENGTH, SCORE
from .coverage import Coverage

NEAR_TIE = 0.05  # of the evidence
_SHOWN = 8  # of the front's models, at most, when it is printed
_LONG_FORM = 40  # nats: more than any of the known laws costs
ENDINGS = {
    "complete": "every candidate was tried",
    "exact": "the best model fits to the data's rounding",
    "settled": "no larger model could win",
    "explained": "only noise is left to explain, and simpler forms have had their turn",
    "budget": "the work budget was spent",
    "time_limit": "the time limit was reached",
    "interrupted": "it was interrupted",
}


@dataclass(frozen=True, repr=False, eq=False)
class SearchResult:
    front: list[Model]  # not dominated in (error, complexity), simplest first
    ranked: list[Model]  # by the selection criterion
    coverage: Coverage
    stopped: str  # why the search ended
    budget: int  # the work that was done: `search(..., budget=result.budget)` repeats this run
    criterion: str = LENGTH
    guesses: Sequence[Model] = ()  # the user's, in order
    notes: Sequence[str] = ()  # on what the user told the search

    @property
    def best(self) -> Model:
        return self.ranked[0]

    @property
    def weights(self) -> np.ndarray:
        """Each ranked model's share of the evidence. They sum to one."""
        scores = np.array([model.score for model in self.ranked]) / (2 if self.criterion in ("aic", "bic") else 1)
        shares = np.exp(np.where(scores == scores.min(), 0, scores.min() - scores))
        return shares / shares.sum()

    def top(self, n: int = 10) -> list[Model]:
        """The best `n` by the selection criterion, on the front or not. Up to 50 are kept."""
        return self.ranked[: require_count(n, "n", 0)]

    def _steps_that_matter(self) -> list[Model]:
        """Of a long front: its simplest model, those that gain most on all simpler ones, and the best beyond `best`."""
        if len(self.front) <= _SHOWN:
            return self.front
        simpler = [model for model in self.front if model.complexity < self.best.complexity]
        gains = -np.diff(np.minimum.accumulate([min(model.score, 1e300) for model in simpler]))
        steps = [simpler[i + 1] for i in np.argsort(-gains, kind="stable")[: _SHOWN - 4] if gains[i] > 0]
        others = sorted(self.front[len(simpler) :], key=lambda model: model.score)
        return [self.front[0], *steps, *[model for model in others if model is not self.best][:2]]

    def _listed(self, full: bool) -> list[Model]:
        shown = dict.fromkeys([*(self.front if full else self._steps_that_matter()), self.best, *self.guesses])
        return sorted(shown, key=lambda model: (model.complexity, model.loss))

    def table(self, full: bool = True) -> Table:
        """The front, the best model and the guesses, to print or show. Unless it is `full`, a long front is cut to
        the steps that matter, as when the result is printed."""

        def row(model: Model) -> Record:
            parts = {name: round(value, 2) for name, value in model.score_parts.items()}
            return (
                {"best": "*" if model is self.best else ""}
                | ({"guess": "*" if model in self.guesses else ""} if self.guesses else {})
                | {"complexity": model.complexity, "sse": model.sse}
                | ({} if self.best._noise.is_least_squares else {"loss": model.loss})
                | ({"score": round(model.score, 2)} if len(parts) > 1 else {})
                | parts
                | {"formula": model}
            )

        return Table(list(map(row, self._listed(full))), reports.headings(self.best))

    def _omission(self, advice: str = "see result.table()") -> list[str]:
        count = len(self._listed(True)) - len(self._listed(False))
        return [f"The front has {count} more models: {advice}."] * bool(count)

    def _remarks(self) -> list[str]:
        """What a reader should know before trusting the best model."""
        size = self.coverage.complete_size
        ending = f"Exhaustive up to size {size}. " * bool(size) + f"The search ended because {ENDINGS[self.stopped]}."
        known = [*self.notes, *reports.facts(self.best)]
        if self.criterion != SCORE:
            return [*known, *[f"Noise: {self.best.noise}."] * (not self.best._noise.is_least_squares), ending]
        remarks, weights = [*known, f"Noise: {self.best.noise}."], self.weights
        if ties := [i for i, weight in enumerate(weights) if i and weight >= NEAR_TIE]:
            remarks.append("Near ties, with their shares of the evidence:")
            remarks += [f"{weights[i]:5.0%}  {short_formula(self.ranked[i])}" for i in (0, *ties)]
        exact = self.best._data.is_matched_by(self.best.fitted)
        if not exact and self.best._leaves_structure:
            remarks.append("No short law explains the data: the best formula's residuals still show structure.")
        elif not exact and self.best.score_parts["form"] > _LONG_FORM:
            remarks.append(
                "No short law explains the data: the best formula describes them, but its form may mean nothing."
            )
        return [*remarks, ending]

    def _verdicts(self) -> list[str]:
        def verdict(guess: Model) -> str:
            if guess not in self.ranked:
                return "is not ranked: it has a pole among the data, or a needless parameter, or repeats another"
            return (
                "is the best" if guess is self.best else f"scores {guess.score - self.best.score:+.1f} against the best"
            )

        return [f"The guess {guess.template} {verdict(guess)}." for guess in self.guesses]

    def __repr__(self) -> str:
        return self._text(False)

    def _text(self, full: bool, *advice: str) -> str:
        used = set().union(*(columns_used(model._expression) for model in [*self.front, *self.top(5), *self.guesses]))
        renamed = [
            f"{name} = column {key!r}"
            for i, (name, key) in enumerate(self.best.variables.items())
            if i in used and isinstance(key, str) and key != name
        ]
        return "\n".join(
            [
                str(self.table(full)),
                "",
                *self._omission(*advice) * (not full),
                *renamed,
                *self._verdicts(),
                *self._remarks(),
            ]
        )

    def _repr_html_(self) -> str:
        return f"{self.table(False)._repr_html_()}" + "".join(
            f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(line)}</p>'
            for line in [*self._omission(), *self._verdicts(), *self._remarks()]
        )

    def to_pandas(self) -> Any:
        """The front, and the best model and the guesses if they are not on it."""
        table = self.table()
        frame = table.to_pandas()
        frame = frame.assign(**{name: frame[name] == "*" for name in ("best", "guess") if name in frame})
        frame["description length"] = [round(row["formula"].description_length, 2) for row in table.rows]
        return frame

    def to_latex_table(self, full: bool = False) -> str:
        """The front's steps that matter, or if `full` all of it, with each parameter's value ± its error."""
        rows, error = [], r"$\chi^2$" if self.best._data.noise_is_known else "SSE"
        for model in self._listed(full):
            triples = zip(model.param_names, model.params, model.stderr, strict=True)
            values = [f"${latex.parameter_name(name)} = {latex.with_error(*both)}$" for name, *both in triples]
            figures = [f"${latex.number(model.complexity)}$", f"${latex.number(model.sse)}$", f"${model.score:.1f}$"]
            mark = r"$\star$" if model is self.best else ""
            rows += [[mark, *figures, rf"$\displaystyle {model.to_latex(names=True)}$", "".join(values[:1])]]
            rows += [[*[""] * 5, value] for value in values[1:]]
        heads = ["", "Complexity", error, "Score", f"${latex.name(self.best.target)}$", "Parameters"]
        return latex.tabular("lrrrll", heads, rows)

    def plot(self, ax: Any = None) -> Any:
        """Error and score against complexity, along the front."""
        return plots.front(
            self.front,
            self.best,
            Objective(self.best._data).floor if self.best._noise.is_least_squares else -np.inf,
            ax,
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write the models and their training data as JSON, for `jaxregr.load`."""
        models = list(dict.fromkeys([*self.ranked, *self.front, *self.guesses]))
        body = {
            "models": [model._record() for model in models],
            "front": [models.index(model) for model in self.front],
            "ranked": list(range(len(self.ranked))),
            "guesses": [models.index(model) for model in self.guesses],
            "coverage": asdict(self.coverage),
            "stopped": self.stopped,
            "budget": self.budget,
            "criterion": self.criterion,
            "notes": list(self.notes),
            "data": records.of_data(self.best._saved().data),
        }
        write_document(path, "result", body)
