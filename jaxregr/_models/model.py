"""The model that every route returns: a fitted formula, and the ways to show it and take it away."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from .._core.printer import to_text
from .._io.documents import Record, write_document
from . import exports, latex, plots, records, reports
from .fitted import Fitted
from .pure import centred_polynomial, pure_function


class Model(Fitted):
    """A formula with fitted parameters, and the data that it was fitted to. See docs/interface.md for its members."""

    @cached_property
    def function(self) -> Callable[[Any, Any], Any]:
        """A pure `f(params, X)` for `jit`, `vmap` and `grad`. It computes in its arguments' dtype."""
        variables = tuple(self._data.variables.items())
        if self._reported:
            return partial(centred_polynomial, self._expression, self._reported.expression, variables)
        return partial(pure_function, self._expression, variables)

    def summary(self) -> reports.Report:
        """The formula, the parameters with their errors, the quality of the fit and the residual diagnostics."""
        return reports.summary(self)

    def __repr__(self) -> str:
        return f"Model({to_text(self._expression, 6)}, {'χ²' if self._data.noise_is_known else 'sse'}={self.sse:.6g})"

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.to_latex()}$"

    def to_latex(self, digits: int | None = 4, names: bool = False) -> str:
        """The formula, with its parameters to so many `digits` (`None` for all), or by their `names`."""
        return latex.formula(self._parametrised if names else self._expression, self._labels, digits, names)

    def to_latex_table(self) -> str:
        """The equation with its parameters by name, and a table of each value ± its error."""
        table = latex.parameter_table(self.param_names, self.params, self.stderr, self.param_units)
        return latex.display(f"{latex.name(self.target)} = {self.to_latex(names=True)}") + table

    def to_sympy(self) -> Any:
        """Over real symbols named as in `variables`."""
        return exports.to_sympy(self._expression)

    def to_python(self, name: str = "predict") -> str:
        """The source of a function of the variables that needs only NumPy, and SciPy for its special functions."""
        return exports.to_python(self._expression, self._data.variables, name)

    def to_pandas(self) -> Any:
        """The parameters with their errors and 95% intervals."""
        return reports.parameter_table(self).to_pandas(index="parameter")

    def plot(self, *others: Model, level: float | None = 0.95, ax: Any = None) -> Any:
        """The data with this fit, any others, and their confidence bands; for several variables, predicted
        against observed. `level=None` leaves the bands out. An axis is logarithmic if its data span decades.
        Like every plot, it draws on `ax` or a new figure, and returns the matplotlib axes."""
        return plots.fits([self, *others], level, ax)

    def plot_residuals(self, *others: Model, ax: Any = None) -> Any:
        """Of this model and any others, as the noise model sees them."""
        return plots.residuals([self, *others], ax)

    def plot_tree(self, ax: Any = None) -> Any:
        """The formula as a tree of operators."""
        return plots.tree(self._expression, ax)

    def save(self, path: str | os.PathLike) -> None:
        """Write the model and its training data as JSON, for `jaxregr.load`."""
        write_document(path, "model", {"data": records.of_data(self._saved().data), "model": self._record()})

    def _saved(self) -> records.Parts:
        scores = self._scores._replace(complexity=self.complexity)
        parts = self._expression, self._data, self.status, scores, self._given_uncertainty, self._reported
        return records.Parts(*parts, self._noise, self._rounded)

    def _record(self) -> Record:
        return records.of_model(self._saved()) | {"sse": self.sse}
