"""The constant and the linear models, which need no compilation, so that even the shortest search has them."""

from collections.abc import Iterator

import numpy as np

from ..._core.expression import Expr, call, columns_used, map_parameters, parameter, sum_of, with_values
from ..._core.operators import MUL
from ..._core.primitives import has_free_constant
from ..._fitting.solution import Status
from ..archive import Archive
from ..problem import Problem
from .swept_trees import as_proportion


def admit_simplest(archive: Archive) -> list[Expr]:
    """Admits those that plain least squares can fit, and returns them all with no values, for the fitter."""
    problem, template, data = archive.problem, archive.problem.template, archive.problem.working.data
    lines = [list(_lines(problem, slot.variables(data.names))) for slot in template.slots]
    if problem.amplitude:
        for sign in (1, -1):
            frame = map_parameters(template.frame, lambda _, leaf: leaf._replace(value=1.0))
            archive.admit(template.filled([parameter(sign * problem.amplitude)] * len(lines), frame), Status.MAX_ITER)
        found = [
            slot.filled(template.constant(), line)
            for slot, own in zip(template.slots, lines, strict=True)
            for line in own
        ]
        return found + [template.filled(own[-1] for own in lines)] * (len(lines) > 1)
    found = []
    for line in lines[0]:
        found += [line, *[as_proportion(line)] * problem.settings.proportions]
        if len(chosen := sorted(columns_used(line))) < len(data):
            means, spans = data.columns[chosen].mean(axis=1), np.maximum(np.ptp(data.columns[chosen], axis=1), 1e-300)
            design = np.column_stack([(data.columns[chosen].T - means) / spans, np.ones(len(data))])
            *slopes, level = np.linalg.lstsq(data.whiten(design), data.whiten(data.y))[0] / np.append(spans, 1)
            archive.admit(with_values(line, [*slopes, level - np.dot(slopes, means)]), Status.CONVERGED)
    return found


def _lines(problem: Problem, variables: list[Expr]) -> Iterator[Expr]:
    wanted = [[], *([leaf] for leaf in variables), *[variables] * problem.settings.any_formula]
    for chosen in wanted[:1] if has_free_constant(problem.primitives) else wanted:
        yield sum_of([*(call(MUL, parameter(), leaf) for leaf in chosen), parameter()])
