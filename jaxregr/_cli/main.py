"""Runs a command. Results go to standard output; notes and one-line errors go to standard error."""

import json
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from .. import Model, SearchResult, dry_run, fit, fit_basis, fit_linear, fit_polynomial, load, search
from .._core.expression import columns_used
from .._core.names import identifiers
from .._core.optional import optional
from .._core.parser import unused_by
from .._io.documents import strict
from .._io.sheets import Sheet, read_sheet
from .arguments import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            _check_outputs(options)
            if arguments is None:
                sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
            {"search": _search, "fit": _fit, "predict": _predict, "show": _show}[options.command](options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, ImportError, OSError, MemoryError) as error:
        _say(
            f"error: {error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else f"error: {error}"
        )
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _say(message: str) -> None:
    print("jaxregr:", " ".join(message.split()), file=sys.stderr)


def _check_outputs(options: Namespace) -> None:
    """Before the work, so that none is lost."""
    source = Path(getattr(options, "file", None) or options.saved).resolve()
    for target in filter(None, (getattr(options, name, None) for name in ("save", "plot", "scores", "checkpoint"))):
        path = Path(target).resolve()
        if path == source or path.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(
                f"cannot write {target}: it is the input or a folder, or its folder is missing or read-only"
            )
    if getattr(options, "plot", None):
        optional("matplotlib", "plot").use("Agg")
        formats = optional("matplotlib.backend_bases", "plot").FigureCanvasBase.get_supported_filetypes()
        if Path(options.plot).suffix[1:].lower() not in formats:
            raise ValueError(f"--plot needs a name that ends in one of {', '.join(formats)}")


@contextmanager
def _reading(options: Namespace, wanted: Sequence[str]) -> Iterator[Sheet]:
    try:
        yield (sheet := read_sheet(options.file, wanted, options.decimal, options.sheet, options.transpose))
    except ValueError as error:
        raise ValueError(f"{options.file}: {error}") from None
    for note in sheet.notes:  # last, so that an error stands alone
        _say(f"note: {note}")


def _training_set(options: Namespace, formulas: Sequence[str] = ()) -> tuple[dict[str, Any], list[Any]]:
    """The data as keyword arguments, and the required columns as the model will know them."""
    roles = {"y": options.target, "sigma": options.sigma, "weights": options.weights, "trials": options.trials}
    roles = {role: name for role, name in roles.items() if name}
    outputs = list(roles.values())
    with _reading(options, [*outputs, *(options.inputs or ())]) as sheet:
        taken = [sheet.find(name) for name in outputs]
        others = [i for i in range(sheet.width) if i not in taken]
        inputs = (
            [sheet.find(name) for name in options.inputs] if options.inputs else list(filter(sheet.is_data, others))
        )
        if not inputs or len({*inputs, *taken}) < len(inputs) + len(taken):
            raise ValueError("each column can have only one role, and at least one must be an input")
        if not options.inputs and (
            unused := [sheet.label(i) for i in others if i not in inputs and sheet.header and sheet.header[i]]
        ):
            sheet.notes.append(f"leaving out {', '.join(unused)}: not numbers")
        plain = ["x"] if len(inputs) == 1 else [f"x{i + 1}" for i in range(len(inputs))]
        names = [sheet.label(i) for i in inputs] if sheet.header else plain
        if len(set(names)) < len(names):
            raise ValueError(
                f"two columns are called {next(name for name in names if names.count(name) > 1)!r}; rename one"
            )
        X, is_unused = {}, unused_by(formulas or [None])
        for (identifier, name), i in zip(identifiers([*names]).items(), inputs, strict=True):
            with suppress(*[ValueError] * (len(inputs) > 1 and is_unused(identifier))):
                X[name] = sheet.values(i, options.dropna)
        arrays = {role: sheet.values(i, options.dropna) for role, i in zip(roles, taken, strict=True)}
        required = [
            dict(zip(inputs, names, strict=True)).get(sheet.find(name), name)
            for name in getattr(options, "require", ())
        ]
    return {"X": X, **arrays, "dropna": options.dropna}, required


def _search(options: Namespace) -> None:
    data, required = _training_set(options)
    if options.dry_run:
        plan = dry_run(data["X"], options.primitives, options.max_size)
        return print(json.dumps(plan._asdict()) if options.json else plan)
    names = (
        "primitives",
        "max_size",
        "time_limit",
        "budget",
        "outer",
        "criterion",
        "forbid",
        "guesses",
        "max_params",
        "loss",
        "seed",
        "checkpoint",
        "scores",
    )
    _report(search(**data, require=required, **{name: getattr(options, name) for name in names}), options)


def _fit(options: Namespace) -> None:
    formula = options.model or options.formula
    data, _ = _training_set(options, [formula] if formula else options.basis or ())
    if options.model and (options.formula or options.basis or options.degree is not None):
        raise ValueError("give only one of a formula, --degree and --basis")
    if formula:
        model = fit(formula, **data, start=dict(options.start), loss=options.loss, seed=options.seed)
        if not columns_used(model._expression):
            _say(f"warning: the formula uses none of the variables, which are {', '.join(model.variables)}")
    elif options.start or options.loss not in (None, "squared") or options.trials:
        raise ValueError("--start, --loss and --trials need a formula")
    elif options.degree is not None:
        model = fit_polynomial(data.pop("X"), degree=options.degree, **data)
    else:
        model = fit_basis(options.basis, **data) if options.basis else fit_linear(**data)
    _report(model, options)


def _show(options: Namespace) -> None:
    _report(load(options.saved), options)


def _predict(options: Namespace) -> None:
    saved = load(options.saved)
    model = saved.best if isinstance(saved, SearchResult) else saved
    names, used = list(model.variables), sorted(columns_used(model._expression))
    with _reading(options, options.inputs or model._labels) as sheet:
        given = options.inputs or (model._labels if sheet.header else [str(i + 1) for i in range(sheet.width)])
        if len(given) != len(names):
            raise ValueError(
                f"the model's variables are {', '.join(model._labels)}: give one column for each with --inputs"
            )
        columns = np.zeros((len(sheet.rows), len(names)))
        for i in used:
            columns[:, i] = sheet.values(sheet.find(given[i]), options.dropna)
    predictions = model.predict(columns).tolist()
    print(
        json.dumps({"predictions": strict(predictions)})
        if options.json
        else "\n".join(["prediction", *map(repr, predictions)])
    )


def _described(model: Model) -> dict[str, Any]:
    members = "formula", "sse", "complexity", "description_length", "score", "score_parts", "status"
    return {name: getattr(model, name) for name in members} | {
        "params": dict(zip(model.param_names, model.params.tolist(), strict=True))
    }


def _report(found: Model | SearchResult, options: Namespace) -> None:
    best, front = (found.best, found.front) if isinstance(found, SearchResult) else (found, [found])
    # The result is shown first, so that a failure to write a file cannot lose it.
    if options.json:
        report: dict[str, Any] = {
            "best": _described(best),
            "front": list(map(_described, front)),
            "variables": best.variables,
            "noise": best.noise,
            "wild_rows": best.wild_rows,
        }
        if isinstance(found, SearchResult):
            report |= {"complete_size": found.coverage.complete_size, "stopped": found.stopped, "budget": found.budget}
            report["guesses"] = list(map(_described, found.guesses))
        else:
            report["best"]["stderr"] = dict(zip(best.param_names, best.stderr.tolist(), strict=True))
        print(json.dumps(strict(report)))
    else:
        print(found if isinstance(found, SearchResult) else found.summary())
    if getattr(options, "save", None):
        found.save(options.save)
    if options.plot:
        best.plot().figure.savefig(options.plot, dpi=150)
