"""Runs a command. Results go to standard output; notes and one-line errors go to standard error."""

import json
import os
import sys
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import Model, SearchResult, dry_run, fit, fit_basis, fit_linear, fit_polynomial, load, search
from .._core.expression import columns_used
from .._core.groups import split_groups
from .._core.optional import optional
from .._io.documents import strict
from .arguments import build_parser
from .columns import new_rows, say, training_set

_PASSED_ON = ["primitives", "max_size", "time_limit", "budget", "outer", "template", "criterion", "forbid", "guesses"]
_PASSED_ON += ["y_units", "y_range", "max_params", "loss", "seed", "checkpoint", "scores"]


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            _check_outputs(options)
            if arguments is None:
                sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
            {"search": _search, "fit": _fit, "predict": _predict, "show": _show}[options.command](options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, ImportError, OSError, MemoryError) as error:
        say(
            f"error: {error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else f"error: {error}"
        )
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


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


def _search(options: Namespace) -> None:
    data, name_of = training_set(options)
    if options.dry_run:
        plan = dry_run(split_groups(data["X"], data.get("groups"))[0], options.primitives, options.max_size)
        return print(json.dumps(plan._asdict()) if options.json else plan)
    shapes = defaultdict(list)
    for name, word in options.shape:
        shapes[name_of(name)].append(word)
    result = search(
        **data,
        require=list(map(name_of, options.require)),
        x_units={name_of(name): unit for name, unit in options.x_units} or None,
        shape=shapes,
        **{name: getattr(options, name) for name in _PASSED_ON},
    )
    _report(result, options)


def _fit(options: Namespace) -> None:
    formula = options.model or options.formula
    data, _ = training_set(options, [formula] if formula else options.basis or ())
    if options.model and (options.formula or options.basis or options.degree is not None):
        raise ValueError("give only one of a formula, --degree and --basis")
    if formula:
        model = fit(
            formula, **data, start=dict(options.start), shared=options.shared, loss=options.loss, seed=options.seed
        )
        if not columns_used(model._expression):
            say(f"warning: the formula uses none of the variables, which are {', '.join(model.variables)}")
    elif options.start or options.loss not in (None, "squared") or options.trials or options.groups or options.shared:
        raise ValueError("--start, --loss, --trials, --groups and --shared need a formula")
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
    predictions = model.predict(**new_rows(options, model)).tolist()
    print(
        json.dumps({"predictions": strict(predictions)})
        if options.json
        else "\n".join(["prediction", *map(repr, predictions)])
    )


def _described(model: Model) -> dict[str, Any]:
    members = "formula", "sse", "complexity", "description_length", "score", "score_parts", "status"
    known = {
        name: value for name in ("groups", "shared", "param_units", "scatter") if (value := getattr(model, name, None))
    }
    params = dict(zip(model.param_names, model.params.tolist(), strict=True))
    return {name: getattr(model, name) for name in members} | {"params": params} | known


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
            report |= {"guesses": list(map(_described, found.guesses)), "notes": list(found.notes)}
        else:
            report["best"]["stderr"] = dict(zip(best.param_names, best.stderr.tolist(), strict=True))
        print(json.dumps(strict(report)))
    else:
        print(found if isinstance(found, SearchResult) else found.summary())
    if getattr(options, "save", None):
        found.save(options.save)
    if options.plot:
        best.plot().figure.savefig(options.plot, dpi=150)
