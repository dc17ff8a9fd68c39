"""The search as a scikit-learn estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core.data import Inputs
from ._core.optional import optional
from ._fitting.first_order import Optimizer
from ._search.search import search

base, validation = optional("sklearn.base", "sklearn"), optional("sklearn.utils.validation", "sklearn")


class SymbolicRegressor(base.RegressorMixin, base.BaseEstimator):  # type: ignore[name-defined]
    """`jaxregr.search` for pipelines and cross-validation. Its parameters are those of `search`.

    After `fit`, `result_` is the `SearchResult` and `model_` its best `Model`.
    """

    guesses: Any = ()  # for pickles of releases that had none

    def __init__(
        self,
        primitives: Any = "parametric",
        max_size: int | None = None,
        time_limit: float | None = None,
        outer: Any = None,
        *,
        budget: int | None = None,
        loss: Any = None,
        optimizer: Optimizer = "gauss-newton",
        criterion: str | None = None,
        complexity: Any = "nodes",
        require: Any = (),
        forbid: Any = (),
        guesses: Any = (),
        max_params: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.primitives = primitives
        self.max_size = max_size
        self.time_limit = time_limit
        self.outer = outer
        self.budget = budget
        self.loss = loss
        self.optimizer = optimizer
        self.criterion = criterion
        self.complexity = complexity
        self.require = require
        self.forbid = forbid
        self.guesses = guesses
        self.max_params = max_params
        self.random_state = random_state

    def fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sigma: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> "SymbolicRegressor":
        X, y = validation.validate_data(self, X, y, y_numeric=True)
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        seed = seed if isinstance(seed, int) else int(validation.check_random_state(seed).randint(2**31 - 1))
        columns = dict(zip(self.feature_names_in_, X.T, strict=True)) if hasattr(self, "feature_names_in_") else X
        self.result_ = search(
            columns, y, sigma=sigma, weights=weights, trials=trials, seed=seed, progress=False, **options
        )
        if self.result_.stopped == "interrupted":  # or a cross-validation would go on to its next fold
            raise KeyboardInterrupt
        self.model_ = self.result_.best
        return self

    def predict(self, X: Inputs) -> np.ndarray:
        validation.check_is_fitted(self)
        return self.model_.predict(validation.validate_data(self, X, reset=False))
