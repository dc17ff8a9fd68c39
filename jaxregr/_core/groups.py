"""The group that each row belongs to, from columns of labels. Labels are held as text."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

_LISTED = 8  # labels, in a message


class Groups(NamedTuple):
    labels: tuple[str, ...]  # in order of first appearance
    codes: np.ndarray  # each row's position among them, or −1 for a missing label
    keys: tuple[Hashable, ...] = ()  # the columns of X that hold them, unless they came as an array

    @classmethod
    def of(cls, columns: Sequence[Any], keys: Sequence[Hashable] = ()) -> Groups:
        """With several columns, each combination is a group."""
        if shapes := [np.shape(column) for column in columns if np.ndim(column) != 1]:
            raise ValueError(f"groups must be a column's name, or one label for each row; it has shape {shapes[0]}")
        cells = list(zip(*(np.asarray(column, object).tolist() for column in columns), strict=True))
        parts = {cell: list(map(label_text, cell)) for cell in dict.fromkeys(cells)}
        texts = {cell: ", ".join(some) for cell, some in parts.items() if all(some)}
        places = {text: i for i, text in enumerate(dict.fromkeys(texts.values()))}
        codes = {cell: places[text] for cell, text in texts.items()}
        return cls(tuple(places), np.array([codes.get(cell, -1) for cell in cells], int), tuple(keys))

    def rows(self, chosen: np.ndarray | slice) -> Groups:
        return self._replace(codes=self.codes[chosen])

    def without_empty(self) -> Groups:
        present, codes = np.unique(self.codes, return_inverse=True)
        return self._replace(labels=tuple(self.labels[i] for i in present), codes=codes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.labels))

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, len(self.labels)) / np.maximum(self.sizes, 1)

    def codes_for(self, X: Any, labels: Any) -> np.ndarray:
        """Of new rows, whose labels are given, as one for all or one for each, or else are in X."""
        if labels is None and (not self.keys or not is_named(X) or any(key not in X for key in self.keys)):
            column = f", or have {', '.join(map(repr, self.keys))} in X" if self.keys else ""
            raise ValueError(f"this model has parameters for each group: give the rows' labels as groups={column}")
        new = Groups.of(
            [np.atleast_1d(np.asarray(c, object)) for c in ([X[k] for k in self.keys] if labels is None else [labels])]
        )
        if (new.codes < 0).any():
            raise ValueError(f"the group of row {np.argmin(new.codes)} is missing")
        places = {label: i for i, label in enumerate(self.labels)}
        # One reader gives 7 where another gives "07" or "7.0".
        numbers = list(map(_as_number, self.labels))
        for label in set(new.labels) - places.keys():
            if (number := _as_number(label)) is not None and numbers.count(number) == 1:
                places[label] = numbers.index(number)
        if unseen := [label for label in new.labels if label not in places]:
            known = ", ".join(map(repr, self.labels[:_LISTED])) + ", …" * (len(self.labels) > _LISTED)
            raise ValueError(f"the model was not fitted to the group {unseen[0]!r}; its groups are {known}")
        return np.array([places[label] for label in new.labels], int)[new.codes]


def label_text(value: Any) -> str:
    """Empty for a missing value. 3 and 3.0 are one label, since a gap turns a column of integers into floats."""
    if isinstance(value, tuple):
        return ", ".join(map(label_text, value))
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
    return "" if not isinstance(value, str) and text in ("None", "nan", "<NA>", "NaT") else text


def is_named(X: Any) -> bool:
    return (isinstance(X, Mapping) and not hasattr(X, "toarray")) or hasattr(
        X, "columns"
    )  # one sparse matrix is a dict


def keys_of(X: Any) -> list[Hashable]:
    return list(X.columns if hasattr(X, "columns") else X) if is_named(X) else []


def _without(X: Any, keys: Sequence[Hashable]) -> Any:
    return {key: X[key] for key in keys_of(X) if key not in keys} if keys else X


def split_groups(X: Any, groups: Any) -> tuple[Any, Groups | None]:
    """X without the columns that `groups` names, if it names any and is not the labels themselves."""
    if groups is None or groups is False:
        return X, None
    known = keys_of(X)
    if getattr(groups, "name", None) in known and list(map(label_text, groups)) == list(
        map(label_text, X[groups.name])
    ):
        return _without(X, [groups.name]), Groups.of([groups], [groups.name])
    listed = isinstance(groups, list | tuple) and len(set(groups)) == len(groups) > 0
    if isinstance(groups, str | Integral) or (listed and all(isinstance(key, str) and key in known for key in groups)):
        keys = list(groups) if listed else [groups]
        if keys[0] not in known:
            raise ValueError(
                f"groups names {groups!r}, but X has {f'the columns {known}' if known else 'no named columns'}"
            )
        return _without(X, keys), Groups.of([X[key] for key in keys], keys)
    return X, Groups.of([groups])


def _as_number(cell: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(cell)
    return None


def _holds_words(column: Any) -> bool:
    """One that is mostly numbers has a slip in it, which should be reported."""
    cells = np.asarray(column)
    present = list(filter(label_text, cells[:1000].tolist())) if cells.ndim == 1 and cells.dtype.kind in "OU" else []
    return 2 * sum(isinstance(cell, str) and _as_number(cell) is None for cell in present) > len(present)


def text_columns(X: Any) -> list[Hashable]:
    """Those of words or categories."""
    kinds = {key: str(getattr(X[key], "dtype", "")).lower() for key in keys_of(X)}
    return [key for key, kind in kinds.items() if kind.startswith(("categor", "enum")) or _holds_words(X[key])]


def split_text(X: Any, groups: Any) -> tuple[Any, Groups | None, list[Hashable]]:
    """As `split_groups`, with no words left in X; and the columns that were left out. By default text and categories
    are the groups, but for those that only name the rows, or are remarks on a few."""
    texts = text_columns(X)
    words = [key for key in texts if _holds_words(X[key])]
    if groups is None:
        each = {key: Groups.of([X[key]]) for key in (texts if len(texts) < len(keys_of(X)) else words)}
        keys = [key for key, own in each.items() if 1 < len(own.labels) <= len(own.codes) / 2 < np.sum(own.codes >= 0)]
        rest, found = _without(X, keys), Groups.of([X[key] for key in keys], keys) if keys else None
        if found and len(found.labels) > len(found.codes) / 2:
            raise ValueError(f"the text columns {keys} together leave under two rows to a group: choose with groups=")
    else:
        rest, found = split_groups(X, groups)
    left_out = [key for key in words if key in keys_of(rest)]
    if texts and len(left_out) == len(keys_of(rest)):
        raise TypeError(f"X must have a column of numbers, but has only labels: {', '.join(map(repr, keys_of(X)))}")
    return _without(rest, left_out), found, left_out
