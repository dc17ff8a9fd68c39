"""`load`: saved models, results and systems."""

import os
from collections.abc import Sequence
from typing import Any

from ._core.primitives import Primitive
from ._dynamics.system import system_of
from ._io.documents import read_document
from ._models import records
from ._models.grouped import model_of
from ._scoring.criteria import LENGTH
from ._search.coverage import Coverage
from ._search.result import SearchResult


def load(path: str | os.PathLike, primitives: Sequence[Primitive] = ()) -> Any:
    """The `Model`, `SearchResult` or `System` that `save` wrote. Nothing in the file is run.

    Args:
        path: The JSON file.
        primitives: Its custom primitives, which are needed only if NumPy's functions cannot express them.
    """
    document = read_document(path)
    if document.get("kind") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint: pass it to the same search as checkpoint= to get its result")
    custom = {primitive.name: primitive.opaque for primitive in primitives}
    try:
        if document["kind"] == "system":
            return system_of(document, custom)
        data = records.to_data(document["data"])
        if document["kind"] == "model":
            return model_of(records.to_model(document["model"], data, custom))
        models = [model_of(records.to_model(record, data, custom)) for record in document["models"]]
        coverage = Coverage.from_record(document["coverage"])
        front, ranked = ([models[i] for i in document[name]] for name in ("front", "ranked"))
        guesses, criterion = [models[i] for i in document.get("guesses", ())], document.get("criterion", LENGTH)
        ending, notes = (document["stopped"], document["budget"]), list(map(str, document.get("notes", ())))
        return SearchResult(front, ranked, coverage, *ending, criterion, guesses, notes)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"cannot load {path}: it is damaged ({type(error).__name__}: {error})") from None
