"""What a case is, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping, Optional, Protocol, Sequence

from .rig import Rig
from .sources import Sources


@dataclass(frozen=True)
class Row:
    """One run. `figures` follow the group's columns, and `target` bounds `ratio`."""

    figures: Sequence[str]
    ratio: float
    target: float | None
    gave_up: str = ""  # The cause, if depmirror did.
    at_least: bool = False  # Whether the bound is from below.

    @property
    def met(self) -> bool:
        if self.target is None:
            return False
        return self.ratio >= self.target if self.at_least else self.ratio <= self.target


class Case(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, rig: Rig, sources: Sources) -> Row:
        """Like the harness, raises AssertionError for a failure or for wrong content."""


@dataclass(frozen=True)
class Group:
    """Cases that share a table."""

    name: str
    caption: str
    columns: Sequence[str]
    cases: Sequence[Case]
    headline: str  # What the ratio is, in a few words for the plot.
    warm: bool = False  # All warm groups share one rig. Any other case gets a new one each run.


# Each group's rows by case, with None for a case that failed.
Results = Sequence[tuple[Group, Mapping[str, Optional[Row]]]]


def median_row(rows: Sequence[Row]) -> Row:
    """A whole run, so that its figures add up. Of two in the middle, the worse."""
    return sorted(rows, key=lambda row: row.ratio, reverse=rows[0].at_least)[len(rows) // 2]
