"""A model whose parameters may have a value for each group.

Inside, such a parameter is one more column of the data, so most of what a model does needs no change.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.data import Dataset
from .._core.derivatives import linearised
from .._core.expression import columns_used, evaluate, listing_order, map_parameters, parameters, variable, with_values
from .._core.groups import label_text
from .._core.inputs import Inputs, columns_for
from .._core.names import Variables
from .._fitting.blocks import BlockErrors
from .._noise.base import Forecast, Interval
from .._noise.true_x import calibrated
from .._scoring.description import parameter_nats
from . import exports, plots
from .model import Model
from .pure import grouped_function
from .records import Parts, Scores
from .uncertainty import Uncertainty


class _Rows(NamedTuple):
    columns: np.ndarray  # those of the parameters too
    codes: np.ndarray


class _OneGroup(Model):
    """Its intervals have the whole fit's noise and degrees of freedom."""

    def __init__(self, parts: Parts, whole: GroupedModel, label: str) -> None:
        super().__init__(parts)
        self._whole, self._label = whole, label

    def _quantile(self, level: float) -> float:
        return self._whole._quantile(level)

    def prediction_interval(
        self, X: Inputs, level: float = 0.95, sigma: ArrayLike | None = None, trials: ArrayLike | None = None
    ) -> Interval:
        return self._whole.prediction_interval(X, level, sigma, trials, self._label)


class GroupedModel(Model):
    """One formula for several groups. `params` has each shared parameter once, and the others as `name[label]`."""

    def __init__(self, parts: Parts) -> None:
        """Made by the fitting functions."""
        assert parts.by_group and parts.data.groups
        self._parts, self._groups, self._by_group = parts, parts.data.groups, parts.by_group
        self._form, self._width = parts.expression, len(parts.data.columns)
        self._names = [leaf.name for leaf in parameters(self._form)]
        self._own = [self._names[i] for i in np.flatnonzero(self._by_group.varying)]
        columns = {name: variable(i, name) for i, name in enumerate(self._own, self._width)}
        lifted = map_parameters(self._form, lambda _, leaf: columns.get(leaf.name, leaf))
        super().__init__(parts._replace(expression=lifted, data=self._lifted(parts.data)))

    def _lifted(self, data: Dataset) -> Dataset:
        extra = self._by_group.values[self._groups.codes][:, self._by_group.varying].T
        return replace(
            data,
            columns=np.vstack([data.columns, extra]),
            variables=data.variables | {name: name for name in self._own},
            sigma_x=None if data.sigma_x is None else np.vstack([data.sigma_x, 0 * extra]),
        )

    @cached_property
    def _calibrated(self) -> Dataset:
        return self._lifted(calibrated(self._parts.data))

    @property
    def groups(self) -> list[str]:
        """The labels, as text."""
        return list(self._groups.labels)

    @property
    def shared(self) -> list[str]:
        """The names of the parameters that have one value for all groups."""
        return [self._names[i] for i in listing_order(self._names) if self._names[i] not in self._own]

    @property
    def variables(self) -> Variables:
        return dict(self._parts.data.variables)

    def group(self, label: Any) -> Model:
        """The model of one group's rows. Its errors are those of the whole fit."""
        (code,) = self._groups.codes_for(None, label_text(label))
        errors, data = self._errors, self._parts.data
        chosen = np.flatnonzero(self._groups.codes == code)
        rows = replace(data.rows(chosen), groups=None, positions=data.row_numbers[chosen])
        rank = int(np.sum(self._by_group.varying & ~errors.undetermined[code]))
        uncertainty = Uncertainty(errors.roots[code], errors.undetermined[code], rank, errors.condition, 1.0)
        expr, scores = (
            with_values(self._form, self._by_group.values[code]),
            Scores(param_units=self._scores.param_units),
        )
        return _OneGroup(
            Parts(expr, rows, self.status, scores, uncertainty, noise=self._noise.of_group(code)),
            self,
            self.groups[code],
        )

    # Parameters

    @cached_property
    def _entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The group and the parameter of each of `params`."""
        counts, order = np.where(self._by_group.varying, len(self.groups), 1), listing_order(self._names)
        pairs = [(group, i) for i in order for group in range(counts[i])]
        groups, places = np.array(pairs, int).reshape(-1, 2).T
        return groups, places

    @property
    def params(self) -> np.ndarray:
        return self._by_group.values[self._entries]

    @property
    def param_names(self) -> list[str]:
        labels, varying = self._groups.labels, self._by_group.varying
        return [
            self._names[i] + f"[{labels[group]}]" * bool(varying[i]) for group, i in zip(*self._entries, strict=True)
        ]

    @property
    def _errors(self) -> BlockErrors:
        return self._by_group.errors

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        errors = self._errors
        return Uncertainty(np.zeros((0, 0)), errors.undetermined[self._entries], errors.rank, errors.condition, 1.0)

    @property
    def rank(self) -> int:
        return self._errors.rank

    @property
    def stderr(self) -> np.ndarray:
        errors = np.hypot.reduce(self._errors.roots[self._entries], axis=1, initial=0)
        return np.where(self._uncertainty.undetermined, np.inf, errors)

    @property
    def covariance(self) -> np.ndarray:
        own, common, groups = self._errors.own[self._entries], self._errors.common[self._entries], self._entries[0]
        vague = self._uncertainty.undetermined
        return np.where(vague | vague[:, None], np.inf, own @ own.T * (groups == groups[:, None]) + common @ common.T)

    @cached_property
    def description_length(self) -> float:
        """With each group's own values stated to their precision."""
        with np.errstate(all="ignore"):
            precisions = (np.abs(self.params) / self.stderr)[self._by_group.varying[self._entries[1]]]
        return super().description_length + parameter_nats(np.nan_to_num(precisions, posinf=0))

    # New rows

    def _rows(self, X: Inputs, groups: Any) -> _Rows:
        columns = columns_for(X, self._parts.data.variables, columns_used(self._form))
        codes = self._groups.codes_for(X, groups)
        if len(codes) not in (1, columns.shape[1]):
            raise ValueError(f"X has {columns.shape[1]} rows but groups has {len(codes)}")
        codes = np.broadcast_to(codes, columns.shape[1])
        return _Rows(np.vstack([columns, self._by_group.values[codes][:, self._by_group.varying].T]), codes)

    def predict(self, X: Inputs, groups: Any = None) -> np.ndarray:
        """The labels are in X, as they were for the fit, or in `groups`: one for each row, or one for all."""
        return evaluate(self._expression, self._rows(X, groups).columns)

    def confidence_interval(self, X: Inputs, level: float = 0.95, groups: Any = None) -> Interval:
        return super().confidence_interval(self._rows(X, groups), level)

    def prediction_interval(
        self,
        X: Inputs,
        level: float = 0.95,
        sigma: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        groups: Any = None,
    ) -> Interval:
        return super().prediction_interval(self._rows(X, groups), level, sigma, trials)

    def _forecast(self, X: _Rows, level: float) -> Forecast:
        both = linearised(self._form, X.columns, self._by_group.values[X.codes].T)
        errors = np.hypot.reduce(np.einsum("pr,rpk->rk", both[:-1], self._errors.roots[X.codes]), axis=1, initial=0)
        errors[(self._errors.undetermined[X.codes] & (both[:-1].T != 0)).any(axis=1)] = np.inf
        return Forecast(both[-1], errors, level, self._quantile(level), self.rank, groups=X.codes)

    # Showing and saving

    @cached_property
    def function(self) -> Callable[..., Any]:
        """A pure `f(params, X, groups=None)`. JAX has no text, so under `jit` labels must not be arguments."""
        places = np.zeros(self._by_group.values.shape, int)
        for position, (group, i) in enumerate(zip(*self._entries, strict=True)):
            places[group if self._by_group.varying[i] else slice(None), i] = position
        variables = tuple(self.variables.items())
        return partial(grouped_function, self._form, variables, self._groups._replace(codes=np.zeros(0, int)), places)

    def to_python(self, name: str = "predict") -> str:
        """The source of a function of the variables and then of the group's label, or of each row's."""
        own = self._by_group.values[:, self._by_group.varying].tolist()
        table = exports.GroupTable(self._own, dict(zip(self.groups, own, strict=True)))
        return exports.to_python(self._expression, self.variables, name, table)

    def plot(self, *others: Model, level: float | None = 0.95, ax: Any = None) -> Any:
        """A curve for each group; for several variables, predicted against observed."""
        if others:
            raise ValueError("a plot of groups shows one model: to compare, plot model.group(label) with the others")
        shown = np.unique(np.linspace(0, len(self.groups) - 1, plots.MOST_GROUPS).round().astype(int))
        return plots.groups(self, {self.groups[i]: self.group(self.groups[i]) for i in shown}, level, ax)

    def _saved(self) -> Parts:
        return self._parts._replace(scores=self._scores._replace(complexity=self.complexity))


def model_of(parts: Parts) -> Model:
    return GroupedModel(parts) if parts.by_group else Model(parts)
