"""Shows what a command found, and writes its files."""

import json
from argparse import Namespace
from typing import Any

import numpy as np

from .. import Model, SearchResult, System
from .._io.documents import Record, strict


def _described(found: Any, *members: str) -> Record:
    known = {
        name: value for name in ("groups", "shared", "param_units", "scatter") if (value := getattr(found, name, None))
    }
    return {name: getattr(found, name) for name in members} | {"params": _by_name(found, found.params)} | known


def _by_name(found: Model | System, values: np.ndarray) -> Record:
    return dict(zip(found.param_names, values.tolist(), strict=True))


def _of_model(model: Model) -> Record:
    return _described(model, "formula", "sse", "complexity", "description_length", "score", "score_parts", "status")


def _of_system(system: System) -> Record:
    return _described(system, "formulas", "score", "score_parts") | {"stderr": _by_name(system, system.stderr)}


def _as_json(found: Model | SearchResult | System) -> Record:
    if isinstance(found, System):
        others = {name: list(map(_of_system, getattr(found, name))) for name in ("rivals", "guesses")}
        return {
            "best": _of_system(found),
            "variables": found.variables,
            "noise": found.noise,
            "stopped": found.stopped,
        } | others
    best, front = (found.best, found.front) if isinstance(found, SearchResult) else (found, [found])
    report: Record = {"best": _of_model(best), "front": list(map(_of_model, front))}
    report |= {"variables": best.variables, "noise": best.noise, "wild_rows": best.wild_rows}
    if isinstance(found, SearchResult):
        report |= {"complete_size": found.coverage.complete_size, "stopped": found.stopped, "budget": found.budget}
        return report | {"guesses": list(map(_of_model, found.guesses)), "notes": list(found.notes)}
    report["best"]["stderr"] = _by_name(best, best.stderr)
    return report


def report(found: Model | SearchResult | System, options: Namespace) -> None:
    # The result is shown first, so that a failure to write a file cannot lose it.
    if options.json:
        print(json.dumps(strict(_as_json(found))))
    elif isinstance(found, SearchResult):
        print(found.to_latex_table(options.all) if options.latex else found._text(options.all, "pass --all"))
    else:
        print(found.to_latex_table() if options.latex else found.summary() if isinstance(found, Model) else found)
    if getattr(options, "save", None):
        found.save(options.save)
    if options.plot:
        axes = (found.best if isinstance(found, SearchResult) else found).plot()
        np.ravel(axes)[0].figure.savefig(options.plot, dpi=150)
