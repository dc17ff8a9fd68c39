"""Runs a command. Results go to standard output; notes and one-line errors go to standard error."""

import json
import os
import sys
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .. import (
    SearchResult,
    System,
    dry_run,
    find_dynamics,
    fit,
    fit_basis,
    fit_linear,
    fit_polynomial,
    load,
    search,
)
from .._core.expression import columns_used
from .._core.groups import split_groups
from .._core.optional import optional
from .._io.documents import strict
from .arguments import build_parser
from .columns import new_rows, say, time_series, training_set
from .output import report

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
            commands = {"search": _search, "fit": _fit, "dynamics": _dynamics, "predict": _predict, "show": _show}
            commands[options.command](options)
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
    report(result, options)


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
    report(model, options)


def _dynamics(options: Namespace) -> None:
    data, name_of = time_series(options)
    if any(len({name_of(name) for name, _ in guess}) < len(guess) for guess in options.guess):
        raise ValueError("a guess has two rates for one variable: give each system a --guess of its own")
    system = find_dynamics(
        **data,
        guesses=[{name_of(name): formula for name, formula in guess} for guess in options.guess],
        x_units={name_of(name): unit for name, unit in options.x_units} or None,
        **{name: getattr(options, name) for name in ("primitives", "time_limit", "forbid", "t_units", "seed")},
    )
    report(system, options)


def _show(options: Namespace) -> None:
    report(load(options.saved), options)


def _predict(options: Namespace) -> None:
    saved = load(options.saved)
    if isinstance(saved, System):
        raise ValueError(f"{options.saved} holds differential equations: load it in Python, and call simulate")
    model = saved.best if isinstance(saved, SearchResult) else saved
    predictions = model.predict(**new_rows(options, model)).tolist()
    print(
        json.dumps({"predictions": strict(predictions)})
        if options.json
        else "\n".join(["prediction", *map(repr, predictions)])
    )
