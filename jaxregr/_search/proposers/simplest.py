"""The constant and the linear models, which need no compilation, so that even the shortest search has them."""

import numpy as np

from ..._core.expression import Expr, call, parameter, sum_of, with_values
from ..._core.operators import MUL
from ..._core.primitives import has_free_constant
from ..._fitting.solution import Status
from ..archive import Archive
from .sweep import as_proportion


def admit_simplest(archive: Archive) -> list[Expr]:
    """Admits those that plain least squares can fit, and returns them all with no values, for the fitter."""
    problem, data = archive.problem, archive.problem.working.data
    everything, found = list(range(len(data.columns))), []
    wanted = [[], *([i] for i in everything), *[everything] * problem.settings.any_formula]
    for chosen in wanted[:1] if has_free_constant(problem.primitives) else wanted:
        line = sum_of([*(call(MUL, parameter(), problem.variables[i]) for i in chosen), parameter()])
        found += [problem.with_outer(line), *[as_proportion(line)] * ("logistic sweep" in problem.settings.shares)]
        if problem.outer is None and len(chosen) < len(data):
            means, spans = data.columns[chosen].mean(axis=1), np.maximum(np.ptp(data.columns[chosen], axis=1), 1e-300)
            design = np.column_stack([(data.columns[chosen].T - means) / spans, np.ones(len(data))])
            *slopes, level = np.linalg.lstsq(data.whiten(design), data.whiten(data.y))[0] / np.append(spans, 1)
            archive.admit(with_values(line, [*slopes, level - np.dot(slopes, means)]), Status.CONVERGED)
    if problem.outer:
        size = problem.outer.argument_size(data.y)
        for sign in (1, -1):
            archive.admit(with_values(found[0], [sign * size, *np.ones(64)]), Status.MAX_ITER)
    return found
