"""Clones by real git from a server on loopback."""

import shutil
from pathlib import Path
from typing import Sequence

from support import Client
from support.repository import parse_refs
from support.sandbox import run_tool

from ..rig import TIME_LIMIT, Rig
from ..rounds import Cost
from ..servers.daemon import Service
from ..servers.mirror import Mirror
from ..sources import Source
from .exchanges import Exchange, record

CLONE = ("clone", "--quiet", "--template=")
FULL = (*CLONE, "--bare")
SHALLOW = (*FULL, "--depth=1")


def warm_up(rig: Rig, mirror: Mirror, source: Source, command: Sequence[str]) -> list[Exchange]:
    """Bring the mirror to where this clone is a repeated one, and return what it then sends."""
    exchanges, _ = record(rig, mirror.hold(source), command)
    mirror.rest()
    return [exchange.repeated(mirror.port) for exchange in exchanges]


def clone(rig: Rig, server: Service, url: str, source: Source, command: Sequence[str],
          at_once: int = 1) -> Cost:
    """The cost of all the clones together. They are checked and removed off the clock."""
    client = Client(rig.sandbox)
    paths = [rig.sandbox.path("clone") for _ in range(at_once)]

    def work() -> int:
        for process in [client.start("git", *command, url, path) for path in paths]:
            process.finish(0, TIME_LIMIT)
        return 1

    with rig.without_upstream():
        cost = server.meter(work)
    for path in paths:
        check_clone(path, source, shallow="--depth=1" in command)
        shutil.rmtree(path)
    return cost


def check_clone(path: Path, source: Source, *, shallow: bool = False) -> None:
    """git has hashed each object that came, and found none missing; so the tips prove the rest."""
    tips = parse_refs(run_tool("git", "ls-remote", path))
    expected = {"HEAD": source.head}
    if not shallow:
        expected |= {name: tip for name, tip in source.refs().items() if "refs/tags/" in name}
    for name, tip in expected.items():
        if tips.get(name) != tip:
            raise AssertionError(f"a clone of {source.url} has {name} at {tips.get(name)}")
    if run_tool("git", "-C", path, "rev-parse", "--is-shallow-repository") != str(shallow).lower():
        raise AssertionError(f"a clone of {source.url} has the wrong depth")
