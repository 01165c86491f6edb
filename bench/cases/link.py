"""What `run --frozen --link` saves on a full clone."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Sequence

from support import BINARY, Client, pin_ref
from support.process import Argument
from support.sandbox import run_tool

from ..case import Group, Row
from ..load.clones import CLONE, check_clone, warm_up
from ..rig import TIME_LIMIT, Rig
from ..rounds import Cost, interleave
from ..servers.mirror import new_mirror, options
from ..shapes import ONEDNN, Shape
from ..sources import Source, Sources
from ..units import milliseconds

ROUNDS = 3
STOPWATCH = ("sh", "-c", 'start=$(date +%s%N) && "$@" && echo $(($(date +%s%N) - start))', "sh")
PIN = "%(refname) %(if)%(*objectname)%(then)%(*objectname) tag:%(end)%(objectname)"


def write_lock(rig: Rig, source: Source) -> Path:
    """Pins all that a full clone fetches."""
    refs = source.git("for-each-ref", f"--format={PIN}", "refs/heads", "refs/tags").splitlines()
    pins = [pin_ref(source.url, *line.split(" ", 1))
            for line in (f"HEAD {source.git('symbolic-ref', 'HEAD')}", *refs)]
    path = rig.sandbox.path("lock")
    path.write_text("".join(f"{line}\n" for line in ["# depmirror lock 1", *sorted(pins)]))
    return path


def timed_clone(rig: Rig, wrapper: Sequence[Argument], url: str,
                source: Source) -> tuple[float, float]:
    """The seconds that git took, and those that the wrapper took around it."""
    client, path = Client(rig.sandbox), rig.sandbox.path("clone")
    start = time.monotonic()
    result = client.start(*wrapper, *STOPWATCH, "git", *CLONE, url, path).finish(0, TIME_LIMIT)
    whole, inside = time.monotonic() - start, int(result.stdout) / 1e9
    check_clone(path, source)
    if changes := run_tool("git", "-C", path, "status", "--porcelain"):
        raise AssertionError(f"the checkout of {url} differs from its HEAD:\n{changes[:1000]}")
    if (origin := run_tool("git", "-C", path, "config", "remote.origin.url")) != url:
        raise AssertionError(f"the clone of {url} has {origin} as its origin")
    # A local clone hashes nothing, and checks nothing.
    run_tool("git", "-C", path, "rev-list", "--objects", "--all", "--quiet")
    shutil.rmtree(path)
    return inside, whole - inside


@dataclass(frozen=True)
class LinkedClone:
    name: str
    shape: Shape

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source, mirror = sources.get(self.shape), rig.shared(new_mirror)
        warm_up(rig, mirror, source, CLONE)
        run: list[Argument] = [BINARY, "run", *options(rig, mirror.data), "--frozen", "--link",
                               "--lock", write_lock(rig, source), "--"]
        overheads = []

        def linked() -> Cost:
            inside, around = timed_clone(rig, run, source.url, source)
            overheads.append(around)
            return Cost(inside, cpu=0)

        def over_http() -> Cost:
            return Cost(timed_clone(rig, [], mirror.hold(source), source)[0], cpu=0)

        with rig.without_upstream():
            ours, theirs = interleave(ROUNDS, linked, over_http)
        figures = [*map(milliseconds, (ours.wall, median(overheads), theirs.wall))]
        return Row(figures, theirs.wall / ours.wall, target=8, at_least=True)


GROUP = Group(
    "link",
    "a full `git clone` with checkout, timed inside `run --frozen --link`, beside the same clone "
    "over plain HTTP from the warm mirror. The rest of `run`, which makes and removes the "
    f"disposable copy, is shown apart. Medians of {ROUNDS} rounds. The ratio is of the time over "
    "HTTP to the linked clone's.",
    ["linked", "rest of run", "over HTTP"],
    [LinkedClone("linked-onednn", ONEDNN)],
    headline="Time of a full clone with checkout: over HTTP / under --link", warm=True)
