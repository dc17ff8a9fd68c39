"""What `find_dynamics` returns."""

import html
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.checks import numbers, require_finite
from .._core.expression import Expr, map_parameters, variable
from .._core.names import Variables, by_column
from .._core.operators import Operator
from .._core.printer import to_text
from .._io.documents import Record, write_document
from .._models import exports, latex
from .._models.pure import rates_function
from .._models.reports import on_groups
from .._models.tables import Table
from .._search.result import ENDINGS, NEAR_TIE
from . import plots, records
from .equations import Equation
from .series import Series, require_increasing
from .shooting import values_of
from .simulation import Simulation, rates_of, simulated

_FACTS = ("score_parts", "noise", "param_units", "_leaves_structure", "stopped")
_STOPS = {"blew_up": "blew up", "undefined": "left the domain of its equations", "max_steps": "ran out of steps"}


@dataclass(frozen=True, repr=False, eq=False)
class System:
    """Differential equations with fitted parameters, and the series that they were fitted to."""

    _series: Series
    _equations: list[Equation]
    _states: np.ndarray  # (variables, rows): the fitted trajectories
    _root: np.ndarray  # the covariance is root @ root.T
    score_parts: dict[str, float]
    noise: dict[str, str]  # in words, by variable
    param_units: dict[str, str]
    _leaves_structure: bool
    stopped: str
    rivals: Sequence[System] = ()  # that score nearly as well, and the guesses; best first
    guesses: Sequence[System] = ()

    @property
    def variables(self) -> Variables:
        return dict(self._series.variables)

    @property
    def groups(self) -> list[str]:
        return list(self._series.groups.labels) if self._series.groups else []

    @cached_property
    def _own(self) -> list[str]:
        """The parameters that have a value for each group."""
        return [name for name, values in values_of(self._equations).items() if len(values) > 1]

    @cached_property
    def _expressions(self) -> list[Expr]:
        """With those as further variables."""
        columns = {name: variable(i, name) for i, name in enumerate(self._own, len(self._equations))}
        return [map_parameters(own.expr, lambda _, leaf: columns.get(leaf.name, leaf)) for own in self._equations]

    @property
    def formulas(self) -> list[str]:
        """The right-hand sides, as Python text. A parameter that differs between groups stands by its name."""
        return list(map(to_text, self._expressions))

    @property
    def templates(self) -> list[str]:
        """The right-hand sides with every parameter by name."""
        return [to_text(equation.form, names=True) for equation in self._equations]

    @property
    def params(self) -> np.ndarray:
        return np.concatenate([[], *values_of(self._equations).values()])

    @property
    def param_names(self) -> list[str]:
        suffixes = [f"[{label}]" for label in self.groups]
        return [name + end for name in values_of(self._equations) for end in (suffixes if name in self._own else [""])]

    @property
    def stderr(self) -> np.ndarray:
        return np.hypot.reduce(self._root, axis=1, initial=0)

    @property
    def covariance(self) -> np.ndarray:
        vague, root = np.isinf(self.stderr), np.nan_to_num(self._root, posinf=0)
        return np.where(vague | vague[:, None], np.inf, root @ root.T)

    @property
    def score(self) -> float:
        return sum(self.score_parts.values())

    @property
    def starts(self) -> np.ndarray:
        """(runs, variables): the fitted state at each run's first time that has a measurement."""
        return self._states[:, [part.start for part in self._series.slices]].T

    @property
    def r_squared(self) -> np.ndarray:
        """Of each variable's fitted trajectories."""
        return 1 - np.nanmean((self._series.values - self._states) ** 2, axis=1) / self._series.spreads**2

    # Simulating

    def _code(self, group: Any) -> int:
        groups = self._series.groups
        if group is None and self._own:
            raise ValueError(f"{', '.join(self._own)} differ between groups: give one of {self.groups} as group=")
        if group is not None and not groups:
            raise ValueError("this system has no groups")
        return 0 if group is None or not groups else int(groups.codes_for(None, [group])[0])

    def _simulated(self, start: np.ndarray, t: np.ndarray, code: int) -> Simulation:
        return simulated(rates_of([own.in_group(code) for own in self._equations]), start, t, self._series.spreads)

    def simulation(self, start: Any, t: Any, group: Any = None) -> Simulation:
        """As `simulate`, with no warning: its `states`, a `status`, and the time that it `reached`."""
        if (
            isinstance(start, Mapping)
            or hasattr(start, "to_dict")
            and set(start.keys()) == set(self.variables.values())
        ):
            start = [value for _, value in sorted(by_column(dict(start), self.variables, "start").items())]
        if (state := np.atleast_1d(numbers(start, "start"))).shape != (len(self._equations),):
            raise ValueError(f"start must have one value for each of {', '.join(self.variables)}")
        require_finite(state, "start")
        return self._simulated(state, require_increasing(t, "t"), self._code(group))

    def simulate(self, start: Any, t: Any, group: Any = None) -> np.ndarray:
        """(times, variables), from the state `start` at `t[0]`. If it cannot go on, it warns and the rest is NaN."""
        states, status, reached = self.simulation(start, t, group)
        if status != "complete":
            warnings.warn(f"the simulation {_STOPS[status]} at time {reached:.6g}; the rest is NaN", RuntimeWarning, 2)
        return states

    def function(self, params: Any, state: Any, group: Any = None) -> Any:
        """The right-hand sides in pure JAX, for `jit`, `grad` and ODE solvers. The variables are the last axis."""
        values, code = values_of(self._equations), self._code(group)
        firsts = np.cumsum([0, *map(len, values.values())]).tolist()
        places = {name: first + code * (name in self._own) for name, first in zip(values, firsts, strict=False)}
        if len(params) != firsts[-1]:
            raise ValueError(f"params must hold {firsts[-1]} values, not {len(params)}")
        named = {name: params[place] for name, place in places.items()}
        return rates_function([own.form for own in self._equations], tuple(self.variables.items()), named, state)

    # Showing and saving

    def _table(self) -> Table:
        columns = zip(self.param_names, self.params.tolist(), self.stderr.tolist(), strict=True)
        rows = [{"parameter": name, "value": value, "stderr": error} for name, value, error in columns]
        return Table(rows).with_units(self.param_units)

    def _lines(self, digits: int = 5) -> list[str]:
        pairs = zip(self.variables, self._expressions, strict=True)
        return [f"d{name}/d{self._series.time} = {to_text(expr, digits)}" for name, expr in pairs]

    def _remarks(self) -> list[str]:
        found = [f"Noise in {name}: {words}." for name, words in self.noise.items()]
        if self._series.groups:
            found.insert(0, on_groups(self._series.groups, self._own))
        if gaps := self._series.n_starts - len(self._series.slices):
            found.append(f"The state was fitted afresh after {gaps} gap(s) too long to simulate across.")
        for guess in self.guesses:
            is_best = guess.templates == self.templates
            verdict = "is the best" if is_best else f"scores {guess.score - self.score:+.1f} against the best"
            found.append(f"The guess {'; '.join(guess.templates)} {verdict}.")
        systems = [self, *self.rivals]
        shares = np.exp([self.score - system.score for system in systems])
        if len(ties := np.flatnonzero(shares / shares.sum() >= NEAR_TIE)) > 1:
            found.append("Near ties, with their shares of the evidence:")
            found += [f"{shares[i] / shares.sum():5.0%}  {'; '.join(systems[i]._lines(4))}" for i in ties]
        if self._leaves_structure:
            found.append("No short system explains the data: the residuals still show structure.")
        return [*found, f"The search ended because {ENDINGS[self.stopped]}."]

    def __repr__(self) -> str:
        parts = "\n".join(self._lines()), str(self._table()), "\n".join(self._remarks())
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        from latex2mathml.converter import convert

        lines = [*map(convert, self._latex(4, False)), self._table()._repr_html_(), *map(html.escape, self._remarks())]
        return "".join(f'<div class="tex2jax_ignore mathjax_ignore">{line}</div>' for line in lines)

    def _latex(self, digits: int | None, names: bool, sign: str = "=") -> list[str]:
        labels, time = [*self._series.labels, *self._own], latex.name(self._series.time)
        return [
            rf"\frac{{d\,{latex.name(label)}}}{{d\,{time}}} {sign} {latex.formula(expr, labels, digits, names)}"
            for label, expr in zip(labels, self._expressions, strict=False)
        ]

    def to_latex(self, digits: int | None = 4, names: bool = False) -> str:
        """An `aligned` environment, with the parameters' values or their `names`."""
        return "\\begin{aligned}\n" + " \\\\\n".join(self._latex(digits, names, "&=")) + "\n\\end{aligned}"

    def to_latex_table(self) -> str:
        """The equations with their parameters by name, and a table of each value ± its error."""
        table = latex.parameter_table(self.param_names, self.params, self.stderr, self.param_units)
        return latex.display(self.to_latex(names=True)) + table

    def to_sympy(self) -> list[Any]:
        """The right-hand sides, over real symbols named as in `variables`."""
        return list(map(exports.to_sympy, self._expressions))

    def to_python(self, name: str = "rates") -> str:
        """The source of a function of the variables, and of the group if that matters, which returns their rates."""
        own = np.array([values_of(self._equations)[name] for name in self._own]).T.tolist()
        table = exports.GroupTable(self._own, dict(zip(self.groups, own, strict=False))) if self._own else None
        return exports.to_python(self._expressions, self.variables, name, table)

    def to_pandas(self) -> Any:
        """The parameters with their errors."""
        return self._table().to_pandas(index="parameter")

    def _curves(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each run's times and states. A chaotic system would drift from its fit, so the simulations are short."""
        series, found = self._series, []
        for part in series.slices:
            t, count = series.t[part], part.stop - part.start
            rows = np.unique(np.linspace(0, count - 1, min(count, 41)).round().astype(int))
            grids = [
                np.linspace(t[a], t[b], int(np.clip(b - a, 40, 400))) for a, b in zip(rows, rows[1:], strict=False)
            ]
            starts, code = self._states[:, part][:, rows].T, series.codes[part.start]
            pieces = [self._simulated(start, grid, code).states for start, grid in zip(starts, grids, strict=False)]
            found.append((np.concatenate(grids), np.vstack(pieces).T))
        return found

    def plot(self) -> Any:
        """The data against the fitted trajectories. It returns matplotlib axes, one for each variable."""
        return plots.trajectories(self._series, self._curves(), self._latex(3, False))

    def plot_phase(self, x: Any = None, y: Any = None, ax: Any = None) -> Any:
        """Two variables against each other, by default the first two, and the flow if there are no others. A single
        variable is drawn against its rate."""
        given = [None if key is None else min(by_column({key: 0}, self.variables, "the plot")) for key in (x, y)]
        others = (i for i in range(3) if i not in given)
        chosen = [next(others) if i is None else i for i in given]
        flow = self._expressions if len(self._equations) <= 2 and not self._own else None
        return plots.phase(self._series, self._curves(), chosen, flow, self._equations[0], ax)

    def save(self, path: str | os.PathLike) -> None:
        """Write the system, its rivals and their series as JSON, for `jaxregr.load`."""
        write_document(path, "system", self._record())

    def _record(self) -> Record:
        systems = [self, *self.rivals]
        places = [
            next(i for i, own in enumerate(systems) if own._equations is guess._equations) for guess in self.guesses
        ]
        fits = [
            records.of_fit(own._equations, own._states, own._root)
            | {name.lstrip("_"): getattr(own, name) for name in _FACTS}
            for own in systems
        ]
        return {"series": records.of_series(self._series), "systems": fits, "guesses": places}


def system_of(record: Record, custom: Mapping[str, Operator]) -> System:
    series = records.to_series(record["series"])
    systems = [
        System(series, *records.to_fit(own, series, custom), *(own[name.lstrip("_")] for name in _FACTS))
        for own in record["systems"]
    ]
    return replace(systems[0], rivals=systems[1:], guesses=[systems[i] for i in record["guesses"]])
