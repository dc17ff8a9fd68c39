"""Makes a `Model` of a fit that was not plain least squares, working out now what it could not work out later."""

from typing import Any

import numpy as np

from .._core.expression import Expr, evaluate
from .._fitting.losses import squared
from .._fitting.solution import Status
from .description import Language, describe
from .model import Model
from .objective import Objective
from .records import Scores
from .uncertainty import uncertainty_of


def scored_model(
    expr: Expr, objective: Objective, status: Status, scores: Scores | None = None, free: Any = None
) -> Model:
    """`free` marks the parameters that were fitted, if some were not."""
    scores, plain = scores or Scores(), objective.loss is squared
    if status == Status.INVALID:
        return Model(expr, objective.data, status.label, scores._replace(description_length=np.inf))
    if not plain:
        length = (
            describe(expr, objective, Language()).length
            if scores.description_length is None
            else scores.description_length
        )
        scores = scores._replace(
            description_length=length, loss=float(objective.total(evaluate(expr, objective.data.columns)))
        )
    uncertainty = (
        None if plain and free is None else uncertainty_of(expr, objective, slice(None) if free is None else free)
    )
    return Model(expr, objective.data, status.label, scores, uncertainty)
