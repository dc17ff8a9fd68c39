"""The search as a scikit-learn estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core.groups import is_named, text_columns
from ._core.inputs import Inputs
from ._core.optional import optional
from ._fitting.first_order import Optimizer
from ._search.search import search

base, validation = optional("sklearn.base", "sklearn"), optional("sklearn.utils.validation", "sklearn")


class SymbolicRegressor(base.RegressorMixin, base.BaseEstimator):  # type: ignore[name-defined]
    """`jaxregr.search` for pipelines and cross-validation. Its parameters are those of `search`, whose help
    explains each; `random_state` is its `seed`.

    After `fit`, `result_` is the `SearchResult` and `model_` its best `Model`.
    """

    # For pickles of releases that lacked them.
    guesses: Any = ()
    template: str | None = None
    groups = x_units = y_units = shape = y_range = None
    scatter = False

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
        groups: Any = None,
        template: str | None = None,
        x_units: Any = None,
        y_units: Any = None,
        shape: Any = None,
        y_range: Any = None,
        scatter: bool = False,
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
        self.groups = groups
        self.template = template
        self.x_units = x_units
        self.y_units = y_units
        self.shape = shape
        self.y_range = y_range
        self.scatter = scatter
        self.max_params = max_params
        self.random_state = random_state

    def fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sigma: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        sigma_x: Any = None,
        groups: Any = None,
    ) -> SymbolicRegressor:
        """Search for y. `sigma`, `weights`, `trials` and `sigma_x` describe the rows, as for `search`. `groups` are
        their labels, if no column of X holds them; `predict` then needs them too."""
        options = self.get_params(deep=False) | ({} if groups is None else {"groups": groups})
        has_labels = is_named(X) and (options["groups"] is not None or bool(text_columns(X)))
        name = getattr(y, "name", None)
        X, y = validation.validate_data(self, X, y, skip_check_array=has_labels, y_numeric=True)
        if hasattr(self, "feature_names_in_") and not has_labels:
            X = dict(zip(self.feature_names_in_, X.T, strict=True))
        seed = options.pop("random_state")
        seed = seed if isinstance(seed, int) else int(validation.check_random_state(seed).randint(2**31 - 1))
        self.result_ = search(
            X,
            {name: y},
            sigma=sigma,
            weights=weights,
            trials=trials,
            sigma_x=sigma_x,
            seed=seed,
            progress=False,
            **options,
        )
        if self.result_.stopped == "interrupted":  # or a cross-validation would go on to its next fold
            raise KeyboardInterrupt
        self.model_ = self.result_.best
        return self

    def predict(self, X: Inputs, groups: Any = None) -> np.ndarray:
        validation.check_is_fitted(self)
        has_labels = is_named(X) and len(self.model_.variables) < getattr(self, "n_features_in_", np.inf)
        X = validation.validate_data(self, X, reset=False, skip_check_array=has_labels)
        return self.model_.predict(X, **({} if groups is None else {"groups": groups}))
