"""Makes a `Model` of a fit, working out now what it could not work out later."""

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, evaluate
from .._fitting.solution import Status
from .._noise.base import Noise
from .._noise.user import Unnamed
from .._scoring.description import Language, describe
from .model import Model
from .records import Parts, Scores
from .uncertainty import uncertainty_given


def scored_model(
    expr: Expr,
    data: Dataset,
    noise: Noise,
    status: Status,
    scores: Scores = Scores(),  # noqa: B008
    free: np.ndarray | None = None,
    rounded: bool = False,
) -> Model:
    """`free` marks the parameters that were fitted, if some were not. A search may have `rounded` its constants."""
    if status == Status.INVALID:
        return Model(Parts(expr, data, status.label, scores._replace(description_length=np.inf)))
    parts = Parts(expr, data, status.label, scores, noise=noise, rounded=rounded)
    if free is not None or noise.is_users:
        uncertainty = uncertainty_given(expr, data, noise, slice(None) if free is None else free)
        parts = parts._replace(uncertainty=uncertainty, rounded=False)
    if noise.is_users:  # which a file cannot hold
        objective, length = noise.objective(data), scores.description_length
        length = describe(expr, objective, Language()).length if length is None else length
        scores = scores._replace(description_length=length, loss=float(objective.total(evaluate(expr, data.columns))))
        parts = parts._replace(scores=scores, noise=Unnamed())
    return Model(parts)
