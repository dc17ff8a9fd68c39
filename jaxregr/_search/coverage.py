"""How much of the space of trees a search went through."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .._io.documents import Record
from .._models.tables import Table


@dataclass
class SizeCoverage:
    size: int
    generated: int  # all the trees of this size, equivalent ones included
    distinct: int = 0  # the different models among them; only those tried so far, unless `complete`
    fitted: int = 0
    failed: int = 0  # no start was finite on every row, or it has more parameters than are allowed
    complete: bool = False


@dataclass(repr=False)
class Coverage:
    """A sequence of `SizeCoverage`, from size 1."""

    sizes: list[SizeCoverage] = field(default_factory=list)
    beyond: int = 0  # candidates from growth, term search and tidying, which are not exhaustive

    @property
    def complete_size(self) -> int:
        """Every distinct tree up to this size was tried."""
        return next((record.size - 1 for record in self.sizes if not record.complete), len(self.sizes))

    @classmethod
    def from_record(cls, record: Record) -> Coverage:
        return cls([SizeCoverage(**size) for size in record["sizes"]], record["beyond"])

    def record(self, generated: Sequence[int], fitted: np.ndarray, last: bool) -> None:
        """Count a batch of size `len(generated)`. Smaller sizes that had no batch had no new tree."""
        self.sizes += [SizeCoverage(i + 1, generated[i], complete=True) for i in range(len(self), len(generated))]
        size = self.sizes[-1]
        size.distinct, size.fitted, size.complete = size.distinct + len(fitted), size.fitted + int(fitted.sum()), last
        size.failed = size.distinct - size.fitted

    def of_a_part(self) -> Coverage:
        """For a sweep of only some columns, one slot or one group, which is complete at no size."""
        return replace(self, sizes=[replace(size, complete=False) for size in self.sizes])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> SizeCoverage:
        return self.sizes[index]

    def __repr__(self) -> str:
        table = Table([asdict(record) for record in self.sizes])
        return f"{table}\nExhaustive up to size {self.complete_size}; {self.beyond:,} other candidates were fitted."

    def to_pandas(self) -> Any:
        return Table([asdict(record) for record in self.sizes]).to_pandas()
