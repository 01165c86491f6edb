"""What a repeated clone costs the server."""

from dataclasses import dataclass

from ..case import Group, Row
from ..load.clones import FULL, SHALLOW, clone, warm_up
from ..rig import Rig
from ..rounds import interleave
from ..servers import http_backend, nginx
from ..servers.mirror import new_mirror
from ..shapes import CRYPTOPP, ONEDNN, PROTOBUF, Shape
from ..sources import Sources
from ..units import megabytes, milliseconds

SHAPES = (CRYPTOPP, ONEDNN, PROTOBUF)
FACTOR = 1.25
MARGIN = 0.002
ROUNDS = 3
CHEAP_ROUNDS = 5


@dataclass(frozen=True)
class AgainstStatic:
    name: str
    shape: Shape
    command: tuple[str, ...]
    rounds: int

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        mirror, peer = rig.shared(new_mirror), rig.shared(nginx.static_server)
        exchanges = warm_up(rig, mirror, source, self.command)
        replay = peer.add_recording(exchanges)
        ours, theirs = interleave(
            self.rounds, lambda: clone(rig, mirror, mirror.hold(source), source, self.command),
            lambda: clone(rig, peer, replay, source, self.command))
        figures = [megabytes(sum(len(exchange.answer) for exchange in exchanges)),
                   milliseconds(ours.cpu), milliseconds(theirs.cpu)]
        return Row(figures, ours.cpu / theirs.cpu, max(FACTOR, 1 + MARGIN / theirs.cpu))


@dataclass(frozen=True)
class AgainstBackend:
    name: str
    shape: Shape

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        mirror, peer = rig.shared(new_mirror), rig.shared(http_backend.http_backend)
        url = peer.hold(source, metered=True)
        warm_up(rig, mirror, source, SHALLOW)
        ours, theirs = interleave(
            ROUNDS, lambda: clone(rig, mirror, mirror.hold(source), source, SHALLOW),
            lambda: clone(rig, peer, url, source, SHALLOW))
        return Row([milliseconds(ours.cpu), milliseconds(theirs.cpu)], theirs.cpu / ours.cpu,
                   target=100, at_least=True)


STATIC = Group(
    "cpu-static",
    "server CPU, children included, for a repeated `git clone --bare` over plain HTTP, beside "
    "nginx replaying depmirror's own responses from files to the same git. Medians of "
    f"{ROUNDS} rounds, or {CHEAP_ROUNDS} at depth 1. The ratio is depmirror's to nginx's; the "
    f"target is {FACTOR}, or {MARGIN * 1000:g} ms more where that is larger. {nginx.SETUP}",
    ["sent", "depmirror", "nginx"],
    [AgainstStatic(f"static-{shape.name.lower()}-{depth}", shape, command, rounds)
     for shape in SHAPES
     for depth, command, rounds in (("full", FULL, ROUNDS), ("depth1", SHALLOW, CHEAP_ROUNDS))],
    headline="Server CPU a clone: depmirror / nginx sending the same bytes", warm=True)

BACKEND = Group(
    "cpu-backend",
    "server CPU, children included, for a repeated `git clone --bare --depth 1` over plain HTTP. "
    f"Medians of {ROUNDS} rounds. The ratio is the peer's to depmirror's. {http_backend.SETUP}",
    ["depmirror", "http-backend"],
    [AgainstBackend(f"backend-{shape.name.lower()}", shape) for shape in SHAPES],
    headline="Server CPU a depth-1 clone: git http-backend / depmirror", warm=True)
