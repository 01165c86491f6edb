"""Whether anything costs more in a store with ten times the entries."""

import contextlib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Literal

from ..case import Group, Row
from ..load.exchanges import Exchange, connect, get, pack_in
from ..rig import Rig
from ..rounds import Cost, interleave
from ..servers.mirror import serve
from ..sources import Sources
from ..stores import Seed, file_request, grow, make_seed
from ..units import milliseconds

REPOSITORIES, FILES, FACTOR = 100, 10_000, 10
SAMPLED_REPOSITORIES, SAMPLED_FILES = 50, 1000
REPEATS = 5
ROUNDS = 5
STARTS = 9
TARGET = 1.5


@dataclass(frozen=True)
class Store:
    data: Path
    seed: Seed
    repositories: int
    files: int

    def sample(self, kind: str) -> list[list[Exchange]]:
        """The requests for each of some entries, spread evenly over the store."""
        if kind == "file":
            step = self.files // SAMPLED_FILES
            return [[file_request(number)] for number in range(step - 1, self.files, step)]
        step = self.repositories // SAMPLED_REPOSITORIES
        return [*map(self.seed.clone_requests, range(step - 1, self.repositories, step))]


@contextlib.contextmanager
def two_stores(rig: Rig) -> Iterator[tuple[Store, Store]]:
    seed = make_seed(rig)
    small, large = (Store(rig.sandbox.path("mirror-data"), seed, REPOSITORIES * each, FILES * each)
                    for each in (1, FACTOR))
    for store in (small, large):
        grow(seed, store.data, store.repositories, store.files)
    os.sync()
    yield small, large


def row(small: Cost, large: Cost, ratio: float) -> Row:
    return Row([*map(milliseconds, (small.wall, large.wall, small.cpu, large.cpu))], ratio, TARGET)


def ask(port: int, entries: list[list[Exchange]]) -> int:
    with connect(port) as wire:
        for first, *rest in entries:
            if not rest:
                first.check(wire)
                continue
            for exchange in (first, *rest[:-1]):
                exchange.check(wire)
            # Two builds of a pack may be cut into different lines.
            if pack_in(rest[-1].send(wire).body) != pack_in(rest[-1].answer):
                raise AssertionError(f"{rest[-1].target} was answered with the wrong pack")
    return len(entries)


@dataclass(frozen=True)
class StartUp:
    name: str

    def measure(self, rig: Rig, sources: Sources) -> Row:
        def start(store: Store) -> Cost:
            began = time.monotonic()
            with serve(rig, store.data) as mirror, connect(mirror.port) as wire:
                get("/-/health", b"").send(wire)
                return Cost(time.monotonic() - began, mirror.settle())

        stores = rig.shared(two_stores)
        small, large = interleave(STARTS, lambda: start(stores[0]), lambda: start(stores[1]))
        return row(small, large, max(large.wall / small.wall, large.cpu / small.cpu))


@dataclass(frozen=True)
class Requests:
    name: str
    kind: Literal["file", "clone"]
    repeated: bool

    def measure(self, rig: Rig, sources: Sources) -> Row:
        stores = rig.shared(two_stores)
        with rig.without_upstream():
            small, large = interleave(
                ROUNDS, lambda: self._cost(rig, stores[0]), lambda: self._cost(rig, stores[1]))
        return row(small, large, max(large.wall / small.wall, large.cpu / small.cpu))

    def _cost(self, rig: Rig, store: Store) -> Cost:
        entries = store.sample(self.kind)
        if not self.repeated:
            shutil.rmtree(store.data / "packs", ignore_errors=True)
        with serve(rig, store.data) as mirror:
            if self.repeated:
                ask(mirror.port, entries)
                entries *= REPEATS
            return mirror.meter(lambda: ask(mirror.port, entries))


GROUP = Group(
    "scale",
    f"a store of {REPOSITORIES} repositories and {FILES:,} files, beside one of {FACTOR} times as "
    "many, both in the page cache. Start-up is until `/-/health` answers, and its CPU until the "
    f"server is idle. Requests go one at a time to a new process, for {SAMPLED_FILES:,} files or "
    f"{SAMPLED_REPOSITORIES} clones spread over the store; first ones find no ready-made "
    f"responses. Figures are for one entry, and medians of {ROUNDS} rounds or {STARTS} starts. The "
    "ratio is of the large store to the small, in time or in the server's CPU, whichever is worse.",
    ["time, small", "time, large", "CPU, small", "CPU, large"],
    [
        StartUp("tenfold-start"),
        Requests("tenfold-file-first", "file", repeated=False),
        Requests("tenfold-file-again", "file", repeated=True),
        Requests("tenfold-git-first", "clone", repeated=False),
        Requests("tenfold-git-again", "clone", repeated=True),
    ],
    headline=f"Cost with {FACTOR} times the entries / in the small store", warm=True)
