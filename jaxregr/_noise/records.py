"""A noise model as JSON values and back."""

from dataclasses import fields
from typing import Any

from .._io.documents import Record, unstrict
from .base import Gaussian, Noise
from .continuous import Continuous
from .discrete import Counts, Successes
from .tails import Normal, Resistant, Student, Tail, Wild
from .trend import Trend
from .user import Unnamed

_KINDS: dict[str, type] = {
    "gaussian": Gaussian,
    "continuous": Continuous,
    "counts": Counts,
    "successes": Successes,
    "unnamed": Unnamed,
    "normal": Normal,
    "student": Student,
    "wild": Wild,
    "resistant": Resistant,
    "trend": Trend,
}


def of_noise(noise: Noise | Tail | Trend) -> Record:
    values = {field.name: getattr(noise, field.name) for field in fields(noise)}
    kind = next(name for name, kind in _KINDS.items() if kind is type(noise))
    return {"kind": kind} | {
        name: of_noise(value) if isinstance(value, Tail | Trend) else value for name, value in values.items()
    }


def to_noise(record: Record) -> Any:
    def restored(value: Any) -> Any:
        return to_noise(value) if isinstance(value, dict) else tuple(value) if isinstance(value, list) else value

    return _KINDS[record["kind"]](
        **{name: restored(value) for name, value in unstrict(record).items() if name != "kind"}
    )
