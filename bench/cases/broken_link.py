"""What a first fetch costs on a link that cuts every response after so many bytes."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Protocol

from support import Client, noise, sha256

from ..case import Group, Row
from ..rig import Rig, Transfer
from ..servers.mirror import serve
from ..shapes import CRYPTOPP, GFLAGS, MANY_COMMITS, MANY_FILES, ONEDNN, Shape
from ..sources import Source, Sources
from ..transfers import clone, download
from ..units import MB, megabytes, seconds


class Fetch(Protocol):
    def __call__(self, client: Client, may_fail: bool = False) -> Transfer: ...


def compare(rig: Rig, fetch: Fetch, cut: int, target: float | None) -> Row:
    clean = fetch(rig.direct)
    rig.origin.cut("", after=cut)
    plain = fetch(rig.direct, may_fail=True)
    # Backfill would add bytes that the client did not ask for.
    mirrored = fetch(rig.serve("git.backfill=off"), may_fail=target is None)
    figures = [
        f"{cut / MB:g} MB", "fails" if plain.result.status else "succeeds",
        megabytes(clean.downloaded), megabytes(mirrored.downloaded), str(mirrored.requests),
        megabytes(mirrored.uploaded), seconds(mirrored.seconds)]
    if mirrored.result.status != 0:
        # Without a target, where depmirror gives up is a figure too, provided that it says why.
        cause = re.search(r"cause: (.+)", mirrored.result.stderr)
        if not cause:
            raise AssertionError(f"no cause was given: {mirrored.result!r}")
        return Row(figures, math.inf, target, gave_up=cause[1])
    ratio = (mirrored.downloaded + mirrored.uploaded) / (clean.downloaded + clean.uploaded)
    return Row(figures, ratio, target)


@dataclass(frozen=True)
class CutClone:
    name: str
    shape: Shape
    cut: int
    target: float | None = None
    options: tuple[str, ...] = ()
    protocol: int = 2
    filters: bool = True
    wants_by_id: bool = True

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        rig.origin.add_repository(source.url, source.path, protocol=self.protocol,
                                  filters=self.filters, wants_by_id=self.wants_by_id)

        def fetch(client: Client, may_fail: bool = False) -> Transfer:
            return clone(rig, client, source, self.options, may_fail=may_fail)

        return compare(rig, fetch, self.cut, self.target)


@dataclass(frozen=True)
class CutDownload:
    name: str
    megabytes: int
    cut: int
    target: float

    def measure(self, rig: Rig, sources: Sources) -> Row:
        path = rig.sandbox.path("archive")
        with path.open("wb") as stream:
            stream.writelines(noise(MB, seed) for seed in range(self.megabytes))
        url, expected = rig.origin.add_file("https://files.test/archive.bin", path), sha256(path)

        def fetch(client: Client, may_fail: bool = False) -> Transfer:
            return download(rig, client, url, expected, may_fail=may_fail)

        return compare(rig, fetch, self.cut, self.target)


def cold_clone_cpu(rig: Rig, source: Source) -> tuple[float, Transfer]:
    """The CPU seconds of a new mirror, until the repository is stored and the mirror is idle."""
    data = rig.sandbox.path("mirror-data")
    with serve(rig, data, "--set", "git.backfill=off", "--set", "git.bitmaps=off") as mirror:
        client, url = Client(rig.sandbox), mirror.gateway(source.url)
        before = mirror.settle()
        transfer = clone(rig, client, replace(source, url=url), ["--bare"], fsck=False)
        # A streamed pack may not be indexed yet. This request waits for that.
        rig.meter(client, "git", "ls-remote", url, "HEAD").result.expect(0)
        return mirror.settle(0.5) - before, transfer


@dataclass(frozen=True)
class CutCpu:
    name: str
    shape: Shape

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        rig.origin.add_repository(source.url, source.path)
        clean_cpu, clean = cold_clone_cpu(rig, source)
        rig.origin.cut("", after=2 * MB)
        cut_cpu, cut = cold_clone_cpu(rig, source)
        traffic = (cut.downloaded + cut.uploaded) / (clean.downloaded + clean.uploaded)
        figures = [megabytes(clean.downloaded), str(cut.requests), f"{traffic:.2f}",
                   seconds(clean_cpu), seconds(cut_cpu)]
        return Row(figures, cut_cpu / clean_cpu, target=3)


CPU = Group(
    "broken-link-cpu",
    "depmirror's CPU, children included, for a cold `git clone --bare` of about 500,000 objects. "
    "The ratio is of a link that cuts every 2 MB, to a clean one.",
    ["size", "requests", "bytes, cut / clean", "clean CPU", "cut CPU"],
    [CutCpu("cpu-cut-many-files", MANY_FILES), CutCpu("cpu-cut-many-commits", MANY_COMMITS)],
    headline="CPU on a link that breaks / on a clean one")

GROUP = Group(
    "broken-link",
    "one `git clone` or `curl`, on a link that cuts every response. The ratio is of the body bytes "
    "between depmirror and the origin, in both directions, to those of a direct transfer on a "
    "clean link.",
    ["cut every", "plain client", "clean", "depmirror", "requests", "uploaded", "time"],
    [
        CutClone("cut-onednn-full", ONEDNN, 16 * MB, target=1.25),
        CutClone("cut-onednn-depth1", ONEDNN, 2 * MB, target=1.25, options=("--depth=1",)),
        CutClone("cut-cryptopp-full", CRYPTOPP, 4 * MB, target=1.25),
        CutClone("cut-gflags-full", GFLAGS, 200_000, target=1.25),
        CutClone("cut-cryptopp-no-filters", CRYPTOPP, 4 * MB, target=1.5, filters=False),
        CutClone("cut-cryptopp-v0", CRYPTOPP, 4 * MB, target=1.5,
                 protocol=0, filters=False, wants_by_id=False),
        CutClone("cut-cryptopp-tips", CRYPTOPP, 4 * MB, target=1.5,
                 filters=False, wants_by_id=False),
        # Here a whole snapshot fits between two cuts.
        CutClone("cut-cryptopp-no-filters-wide", CRYPTOPP, 16 * MB, target=1.5, filters=False),
        CutClone("cut-cryptopp-v0-wide", CRYPTOPP, 16 * MB, target=1.5,
                 protocol=0, filters=False, wants_by_id=False),
        CutClone("cut-onednn-depth1-v0", ONEDNN, 2 * MB, target=1.5, options=("--depth=1",),
                 protocol=0, filters=False, wants_by_id=False),
        CutDownload("cut-file", 200, 5 * MB, target=1.02),
    ],
    headline="Bytes on a link that breaks / on a clean one")
