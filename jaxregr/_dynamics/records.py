"""A system's series and equations as JSON values and back."""

from collections.abc import Mapping

import numpy as np

from .._core.expression import parameters
from .._core.names import usable_name
from .._core.operators import CALLABLE, Operator
from .._core.parser import parse
from .._core.printer import to_text
from .._io.documents import Record, packed, unpacked
from .._models.records import of_groups, of_variables, to_groups
from .equations import Equation
from .series import Series
from .shooting import values_of


def of_series(series: Series) -> Record:
    arrays = {name: packed(getattr(series, name)) for name in ("t", "values", "runs")}
    return arrays | {
        "variables": of_variables(series.variables),
        "time": series.time,
        "longest": series.longest,
        "groups": of_groups(series.groups),
    }


def to_series(record: Record) -> Series:
    t, values, runs = (unpacked(record[name]) for name in ("t", "values", "runs"))
    if values.shape != (len(record["variables"]), len(t)) or not all(map(usable_name, record["variables"])):
        raise ValueError("its data do not match its variables")
    return Series(
        t,
        values,
        runs.astype(int),
        dict(record["variables"]),
        record["time"],
        to_groups(record["groups"]),
        float(record["longest"]),
    )


def of_fit(equations: list[Equation], states: np.ndarray, root: np.ndarray) -> Record:
    templates = [to_text(equation.form, names=True) for equation in equations]
    return {"templates": templates, "params": values_of(equations), "states": packed(states), "root": packed(root)}


def to_fit(
    record: Record, series: Series, custom: Mapping[str, Operator]
) -> tuple[list[Equation], np.ndarray, np.ndarray]:
    forms = [parse(text, series.names, CALLABLE | dict(custom)) for text in record["templates"]]
    values = {name: unpacked(own) for name, own in record["params"].items()}
    if len(forms) != len(series.names) or any(len(own) not in (1, series.n_groups) for own in values.values()):
        raise ValueError("its equations do not match its variables and groups")
    equations = [Equation(form, {leaf.name: values[leaf.name] for leaf in parameters(form)}) for form in forms]
    count = sum(map(len, values.values()))
    return equations, unpacked(record["states"]), unpacked(record["root"]).reshape(count, count)
