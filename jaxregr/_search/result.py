"""What a search returns."""

import os
from dataclasses import asdict, dataclass
from typing import Any

from .._core.checks import require_count
from .._io.documents import write_document
from .._models import plots, records
from .._models.model import Model
from .._models.tables import Table
from .._noise.objective import Objective
from .coverage import Coverage

_ENDINGS = {
    "complete": "every candidate was tried",
    "exact": "the best model fits to the data's rounding",
    "settled": "no larger model could win",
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

    @property
    def best(self) -> Model:
        return self.ranked[0]

    def top(self, n: int = 10) -> list[Model]:
        """The best `n` by the selection criterion, on the front or not. Up to 50 are kept."""
        return self.ranked[: require_count(n, "n", 0)]

    def _table(self) -> Table:
        models = sorted(dict.fromkeys([*self.front, self.best]), key=lambda model: (model.complexity, model.loss))
        return Table(
            [
                {"best": "*" if model is self.best else "", "complexity": model.complexity, "sse": model.sse}
                | ({"loss": model.loss} if self.best.loss != self.best.sse else {})
                | {"description length": round(model.description_length, 2), "formula": model}
                for model in models
            ]
        )

    def _ending(self) -> str:
        return (
            f"Exhaustive up to size {self.coverage.complete_size}. The search ended because {_ENDINGS[self.stopped]}."
        )

    def __repr__(self) -> str:
        renamed = [
            f"{name} = column {key!r}"
            for name, key in self.best.variables.items()
            if isinstance(key, str) and key != name
        ]
        return "\n".join([str(self._table()), "", *renamed, self._ending()])

    def _repr_html_(self) -> str:
        return f"{self._table()._repr_html_()}<p>{self._ending()}</p>"

    def to_pandas(self) -> Any:
        """The front, and the best model if it is not on it."""
        return self._table().to_pandas().assign(best=lambda table: table["best"] == "*")

    def plot(self, ax: Any = None) -> Any:
        """Error against complexity along the front."""
        return plots.front(self.front, self.best, Objective(self.best._data).floor, ax)

    def save(self, path: str | os.PathLike) -> None:
        """Write the models and their training data as JSON, for `jaxregr.load`."""
        models = list(dict.fromkeys([*self.ranked, *self.front]))
        body = {
            "models": [model._record() for model in models],
            "front": [models.index(model) for model in self.front],
            "ranked": list(range(len(self.ranked))),
            "coverage": asdict(self.coverage),
            "stopped": self.stopped,
            "budget": self.budget,
            "data": records.of_data(self.best._data),
        }
        write_document(path, "result", body)
