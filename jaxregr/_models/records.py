"""A model's parts as JSON values and back. Formulas are stored as text, and read by the parser that never runs it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._core.data import Dataset
from .._core.expression import Expr, custom_operators, evaluate, map_parameters, parameter, parameters
from .._core.groups import Groups
from .._core.names import Variables, usable_name
from .._core.operators import CALLABLE, Operator
from .._core.parser import parse
from .._core.printer import to_text
from .._fitting.blocks import BlockErrors
from .._io.documents import Record, packed, unpacked, unstrict
from .._noise.base import Gaussian, Noise
from .._noise.discrete import Counts
from .._noise.records import of_noise, to_noise
from .._noise.user import Unnamed
from .uncertainty import Uncertainty

_ARRAYS = ("columns", "y", "sigma", "trials", "positions", "sigma_x")


class Scores(NamedTuple):
    """What a route knows of a model that the model cannot work out for itself."""

    complexity: float | None = None
    description_length: float | None = None
    loss: float | None = None
    score_parts: dict[str, float] | None = None
    param_units: dict[str, str] | None = None


class Reported(NamedTuple):
    """The parameters that users asked for, when the model is evaluated in a better-conditioned form."""

    expression: Expr
    root: np.ndarray


class ByGroup(NamedTuple):
    values: np.ndarray  # (groups, parameters)
    varying: np.ndarray  # for each parameter
    errors: BlockErrors


class Parts(NamedTuple):
    """All that makes a model. Scores and uncertainty that are left out follow from the rest."""

    expression: Expr
    data: Dataset
    status: str
    scores: Scores = Scores()
    uncertainty: Uncertainty | None = None
    reported: Reported | None = None
    noise: Noise = Gaussian()
    rounded: bool = False  # its constants may have been fitted and then rounded, so they count in its uncertainty
    by_group: ByGroup | None = None


def of_variables(variables: Variables) -> Record:
    return {
        name: key if isinstance(key, str) else int(key) if isinstance(key, Integral) else name
        for name, key in variables.items()
    }


def of_data(data: Dataset) -> Record:
    return {
        "variables": of_variables(data.variables),
        "target": data.target,
        "layout": data.layout,
        "relative": data.relative,
        "scatter": data.scatter,
        "groups": of_groups(data.groups),
    } | {name: packed(getattr(data, name)) for name in _ARRAYS}


def to_data(record: Record) -> Dataset:
    columns, y, sigma, trials, positions, sigma_x = (unpacked(record.get(name)) for name in _ARRAYS)
    if columns.shape != (len(record["variables"]), len(y)) or not all(map(usable_name, record["variables"])):
        raise ValueError("its data do not match its variables")
    positions = None if positions is None else positions.astype(int)
    data = Dataset(
        columns, y, sigma, dict(record["variables"]), record["layout"], record["relative"], trials, positions
    )
    groups, target = to_groups(record.get("groups")), str(record.get("target", "y"))
    return replace(data, groups=groups, sigma_x=sigma_x, scatter=bool(record.get("scatter")), target=target)


def to_groups(record: Record | None) -> Groups | None:
    return (
        Groups(tuple(record["labels"]), unpacked(record["codes"]).astype(int), tuple(record["keys"]))
        if record
        else None
    )


def of_groups(groups: Groups | None) -> Record | None:
    if groups is None:
        return None
    keys = [key if isinstance(key, str) else int(key) for key in groups.keys if isinstance(key, str | Integral)]
    return {"labels": groups.labels, "codes": packed(groups.codes), "keys": keys}


def _of_by_group(found: ByGroup) -> Record:
    arrays = {"values": found.values, "varying": found.varying} | found.errors._asdict()
    return {
        name: {"shape": np.shape(array), "entries": packed(np.ravel(array) * 1.0)} for name, array in arrays.items()
    }


def _to_by_group(record: Record) -> ByGroup:
    arrays = {name: unpacked(entry["entries"]).reshape(entry["shape"]) for name, entry in record.items()}
    figures = arrays["undetermined"] > 0, int(arrays["rank"]), float(arrays["condition"])
    return ByGroup(arrays["values"], arrays["varying"] > 0, BlockErrors(arrays["own"], arrays["common"], *figures))


def _of_expression(expr: Expr) -> Record:
    return {"template": to_text(expr, names=True), "params": {node.name: node.value for node in parameters(expr)}}


def _to_expression(record: Record, names: list[str], functions: Mapping[str, Operator]) -> Expr:
    template = parse(record["template"], names, functions)
    return map_parameters(template, lambda _, leaf: parameter(float(record["params"][leaf.name]), leaf.name))


def of_model(parts: Parts) -> Record:
    expr, data, status, scores, uncertainty, reported, noise, rounded, by_group = parts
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
        "noise": of_noise(noise),
        "rounded": rounded,
        "by group": by_group and _of_by_group(by_group),
    }


def to_model(record: Record, data: Dataset, custom: Mapping[str, Operator]) -> Parts:
    if missing := [name for name in record["primitives"] if name not in custom]:
        raise ValueError(
            f"it uses the custom function {missing[0]!r}: pass that primitive in load(path, primitives=[...])"
        )
    functions = CALLABLE | {name: custom[name] for name in record["primitives"]}
    expr, shown = _to_expression(record, data.names, functions), parse(record["formula"], data.names, functions)
    sample = data.columns if record["primitives"] else data.columns[:, :100]
    rounding = 1e-6 * np.abs(data.y).max()
    if not np.allclose(evaluate(shown, sample), evaluate(expr, sample), 1e-6, rounding, equal_nan=bool(data.groups)):
        raise ValueError("its formula does not match its template and parameters")
    uncertainty, reported = record["uncertainty"], record["reported"]
    if uncertainty:
        root = np.array(uncertainty["root"], float).reshape(len(record["params"]), -1 if record["params"] else 0)
        figures = int(uncertainty["rank"]), float(uncertainty["condition"]), float(uncertainty["noise"])
        uncertainty = Uncertainty(root, np.array(uncertainty["undetermined"], bool), *figures)
    if reported:
        reported = Reported(_to_expression(reported, data.names, functions), np.array(reported["root"], float))
    scores = Scores(*(unstrict(record.get(name)) for name in Scores._fields))
    parts = Parts(expr, data, str(record["status"]), scores, uncertainty, reported)
    if "noise" not in record:
        return parts._replace(noise=_noise_in_format_1(parts))
    parts = parts._replace(by_group=_to_by_group(record["by group"]) if record.get("by group") else None)
    return parts._replace(noise=to_noise(record["noise"]), rounded=bool(record["rounded"]))


def _noise_in_format_1(parts: Parts) -> Noise:
    """It kept the value of any loss but the squared, and not its name."""
    loss, data = parts.scores.loss, parts.data
    if loss is None or parts.uncertainty is None:
        return Gaussian()
    is_poisson = math.isclose(loss, Counts().minimised(data, evaluate(parts.expression, data.columns)), rel_tol=1e-9)
    return Counts() if is_poisson else Unnamed(parts.uncertainty.noise)
