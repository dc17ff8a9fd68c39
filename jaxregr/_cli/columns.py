"""Gives a file's columns their roles, as a command's options ask."""

import sys
from argparse import Namespace
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from .._core.expression import columns_used
from .._core.groups import Groups
from .._core.names import identifiers
from .._core.parser import unused_by
from .._io.sheets import Sheet, read_sheet
from .._models.model import Model


def say(message: str) -> None:
    print("jaxregr:", " ".join(message.split()), file=sys.stderr)


@contextmanager
def _reading(options: Namespace, wanted: Sequence[str]) -> Generator[Sheet]:
    try:
        yield (sheet := read_sheet(options.file, wanted, options.decimal, options.sheet, options.transpose))
    except ValueError as error:
        raise ValueError(f"{options.file}: {error}") from None
    for note in sheet.notes:  # last, so that an error stands alone
        say(f"note: {note}")


def _inputs(sheet: Sheet, named: Sequence[str] | None, taken: list[int]) -> dict[int, str]:
    """By position, with the names that the model will know them by."""
    others = [i for i in range(sheet.width) if i not in taken]
    inputs = list(map(sheet.find, named) if named else filter(sheet.is_data, others))
    if not inputs or len({*inputs, *taken}) < len(inputs) + len(taken):
        raise ValueError("each column can have only one role, and at least one must be an input")
    if not named and (
        unused := [sheet.label(i) for i in others if i not in inputs and sheet.header and sheet.header[i]]
    ):
        sheet.notes.append(f"leaving out {', '.join(unused)}: not numbers")
    plain = ["x"] if len(inputs) == 1 else [f"x{i + 1}" for i in range(len(inputs))]
    names = [sheet.label(i) for i in inputs] if sheet.header else plain
    if len(set(names)) < len(names):
        raise ValueError(
            f"two columns are called {next(name for name in names if names.count(name) > 1)!r}; rename one"
        )
    return dict(zip(inputs, names, strict=True))


def _input_named(sheet: Sheet, inputs: dict[int, str], name: str) -> str:
    if not name and len(inputs) > 1:
        raise ValueError(f"say which input is meant, as in INPUT=…; they are {', '.join(inputs.values())}")
    if not name or name in identifiers([*inputs.values()]):
        return name or next(iter(inputs.values()))
    return inputs.get(sheet.find(name), name)


def training_set(options: Namespace, formulas: Sequence[str] = ()) -> tuple[dict[str, Any], Callable[[str], str]]:
    """The data as keyword arguments, and what turns an input as its user names it into its name there."""
    roles = {"y": options.target, "sigma": options.sigma, "weights": options.weights, "trials": options.trials}
    roles = {role: name for role, name in roles.items() if name}
    errors_in = {column for _, column in options.sigma_x} - {options.sigma}  # one column may serve both axes
    taken = [*roles.values(), *errors_in, *(options.groups or ())]
    with _reading(options, [*taken, *(options.inputs or ())]) as sheet:
        inputs = _inputs(sheet, options.inputs, list(map(sheet.find, taken)))
        name_of = partial(_input_named, sheet, inputs)

        def column(name: str) -> np.ndarray:
            return sheet.values(sheet.find(name), options.dropna)

        X, is_unused = dict[str, Any](), unused_by(formulas or [None])
        for identifier, (i, name) in zip(identifiers([*inputs.values()]), inputs.items(), strict=True):
            with suppress(*[ValueError] * (len(inputs) > 1 and is_unused(identifier))):
                X[name] = sheet.values(i, options.dropna)
        labels = {sheet.label(i): sheet.labels(i) for i in map(sheet.find, options.groups or ())}
        data = {role: column(name) for role, name in roles.items()} | {"X": X | labels}
        data["y"] = {sheet.label(sheet.find(options.target)) if sheet.header else "y": data["y"]}
        errors = {name_of(name): column(source) for name, source in options.sigma_x}
    more = {"sigma_x": errors or None, "scatter": options.scatter, "dropna": options.dropna}
    return data | more | ({"groups": list(labels)} if labels else {}), name_of


def time_series(options: Namespace) -> tuple[dict[str, Any], Callable[[str], str]]:
    """As `training_set`, with a run for each combination of labels. A state may be missing without --dropna."""
    keys = list(dict.fromkeys([*filter(None, [options.runs]), *(options.groups or ())]))
    with _reading(options, [options.time, *keys, *(options.inputs or ())]) as sheet:
        time, *labelled = map(sheet.find, [options.time, *keys])
        inputs, t = _inputs(sheet, options.inputs, [time, *labelled]), sheet.values(time, options.dropna)
        states = {name: sheet.values(i, allow_missing=True) for i, name in inputs.items()}
        codes = Groups.of(list(map(sheet.labels, labelled)) or [np.zeros(len(t))]).codes
        if (codes < 0).any() and not options.dropna:
            raise ValueError(
                f"{sheet.place} {sheet.rows[codes.argmin()].line} has no label; --dropna leaves such rows out"
            )
        runs = [np.flatnonzero((codes == code) & ~np.isnan(t)) for code in range(codes.max() + 1)]
        for rows in runs:
            if len(back := rows[1:][np.diff(t[rows]) <= 0]):
                raise ValueError(
                    f"{sheet.place} {sheet.rows[back[0]].line}: {sheet.label(time)} must be increasing; "
                    "if a new run begins there, name the column of the runs' labels with --runs"
                )
    name = sheet.label(time) if sheet.header else "t"
    data = {
        "t": [{name: t[rows]} for rows in runs],
        "states": [{key: x[rows] for key, x in states.items()} for rows in runs],
    }
    if options.groups:
        groups = Groups.of([sheet.labels(sheet.find(key)) for key in options.groups])
        return data | {"groups": [groups.labels[groups.codes[rows[0]]] for rows in runs]}, partial(
            _input_named, sheet, inputs
        )
    return data, partial(_input_named, sheet, inputs)


def new_rows(options: Namespace, model: Model) -> dict[str, Any]:
    """The arguments of the model's `predict`."""
    own, groups = model._labels[: len(model.variables)], model._data.groups
    if options.groups and not groups:
        raise ValueError("this model has no groups")
    keys = options.groups or list(map(str, groups.keys if groups else ()))
    if groups and not keys:
        raise ValueError("this model has parameters for each group: name the column of labels with --groups")
    with _reading(options, [*(options.inputs or own), *keys]) as sheet:
        labelled = list(map(sheet.find, keys))
        given = options.inputs or (
            own if sheet.header else [str(i + 1) for i in range(sheet.width) if i not in labelled]
        )
        if len(given) != len(own):
            raise ValueError(f"the model's variables are {', '.join(own)}: give one column for each with --inputs")
        columns = np.zeros((len(sheet.rows), len(own)))
        for i in columns_used(model._expression).intersection(range(len(own))):
            columns[:, i] = sheet.values(sheet.find(given[i]), options.dropna)
    if not groups:
        return {"X": columns}
    labels = Groups.of(list(map(sheet.labels, labelled)))
    return {"X": columns, "groups": np.array([*labels.labels, None])[labels.codes]}
