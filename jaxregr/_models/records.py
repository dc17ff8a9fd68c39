"""A model's parts as JSON values and back. Formulas are stored as text, and read by the parser that never runs it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, custom_operators, evaluate, map_parameters, parameter, parameters
from .._core.names import usable_name
from .._core.operators import CALLABLE, Operator
from .._core.parser import parse
from .._core.printer import to_text
from .uncertainty import Uncertainty


class Scores(NamedTuple):
    """What a route knows of a model that the model cannot work out for itself."""

    complexity: float | None = None
    description_length: float | None = None
    loss: float | None = None


class Reported(NamedTuple):
    """The parameters that users asked for, when the model is evaluated in a better-conditioned form."""

    expression: Expr
    root: np.ndarray


def of_data(data: Dataset) -> dict[str, Any]:
    keys = [
        key if isinstance(key, str) else int(key) if isinstance(key, int | np.integer) else name
        for name, key in data.variables.items()
    ]
    return {
        "variables": dict(zip(data.names, keys, strict=True)),
        "layout": data.layout,
        "relative": data.relative,
        "columns": data.columns,
        "y": data.y,
        "sigma": data.sigma,
    }


def to_data(record: dict[str, Any]) -> Dataset:
    columns, y = np.array(record["columns"], float), np.array(record["y"], float)
    if columns.shape != (len(record["variables"]), len(y)) or not all(map(usable_name, record["variables"])):
        raise ValueError("its data do not match its variables")
    sigma = None if record["sigma"] is None else np.array(record["sigma"], float)
    return Dataset(columns, y, sigma, dict(record["variables"]), record["layout"], record["relative"])


def _of_expression(expr: Expr) -> dict[str, Any]:
    return {"template": to_text(expr, names=True), "params": {node.name: node.value for node in parameters(expr)}}


def _to_expression(record: dict[str, Any], names: list[str], functions: Mapping[str, Operator]) -> Expr:
    template = parse(record["template"], names, functions)
    return map_parameters(template, lambda _, leaf: parameter(float(record["params"][leaf.name]), leaf.name))


def of_model(
    expr: Expr, data: Dataset, status: str, scores: Scores, uncertainty: Uncertainty | None, reported: Reported | None
) -> dict[str, Any]:
    if status == "invalid":
        raise ValueError("an invalid model has no fit to save")
    custom = {op.name: op for op in custom_operators(expr)}
    if whole := [name for name, op in custom.items() if not op.rowwise]:
        raise ValueError(
            f"NumPy's functions cannot express {whole[0]!r}, so the model cannot be saved; keep its params"
        )
    record = {"formula": to_text(expr), **_of_expression(expr), "status": status, **scores._asdict()}
    parse(record["formula"], data.names, CALLABLE | custom)  # what could not be read back is not written
    return record | {
        "primitives": list(custom),
        "uncertainty": uncertainty and {key: np.asarray(value) for key, value in uncertainty._asdict().items()},
        "reported": reported and _of_expression(reported.expression) | {"root": reported.root},
    }


def to_model(record: dict[str, Any], data: Dataset, custom: Mapping[str, Operator]) -> tuple[Any, ...]:
    """The arguments of `Model`."""
    if missing := [name for name in record["primitives"] if name not in custom]:
        raise ValueError(
            f"it uses the custom function {missing[0]!r}: pass that primitive in load(path, primitives=[...])"
        )
    functions = CALLABLE | {name: custom[name] for name in record["primitives"]}
    expr, shown = _to_expression(record, data.names, functions), parse(record["formula"], data.names, functions)
    sample = data.columns if record["primitives"] else data.columns[:, :100]
    if not np.allclose(evaluate(shown, sample), evaluate(expr, sample), rtol=1e-6, atol=1e-6 * np.abs(data.y).max()):
        raise ValueError("its formula does not match its template and parameters")
    uncertainty, reported = record["uncertainty"], record["reported"]
    if uncertainty:
        root = np.array(uncertainty["root"], float).reshape(len(record["params"]), -1 if record["params"] else 0)
        figures = int(uncertainty["rank"]), float(uncertainty["condition"]), float(uncertainty["noise"])
        uncertainty = Uncertainty(root, np.array(uncertainty["undetermined"], bool), *figures)
    if reported:
        reported = Reported(_to_expression(reported, data.names, functions), np.array(reported["root"], float))
    scores = (float(value) if isinstance(value, str) else value for value in map(record.get, Scores._fields))
    return expr, data, str(record["status"]), Scores(*scores), uncertainty, reported
