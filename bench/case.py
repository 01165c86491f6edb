"""What a case is, and what it reports."""

from dataclasses import dataclass
from typing import Protocol, Sequence

from .rig import Rig
from .sources import Sources


@dataclass(frozen=True)
class Row:
    """One run. `figures` follow the group's columns, and `target` is the most `ratio` may be."""

    figures: Sequence[str]
    ratio: float
    target: float | None
    gave_up: str = ""  # The cause, if depmirror did.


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


def median_row(rows: Sequence[Row]) -> Row:
    """A whole run, so that its figures add up. Of two in the middle, the worse."""
    return sorted(rows, key=lambda row: row.ratio)[len(rows) // 2]
