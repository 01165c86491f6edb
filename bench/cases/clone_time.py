"""How long warm shallow clones take, alone and in a burst."""

from dataclasses import dataclass

from ..case import Group, Row
from ..load.clones import SHALLOW, clone, warm_up
from ..rig import Rig
from ..rounds import interleave
from ..servers.http_backend import SETUP, http_backend
from ..servers.mirror import new_mirror
from ..shapes import ONEDNN, PROTOBUF, Shape
from ..sources import Sources
from ..units import milliseconds

ROUNDS = 3
BURST = 32


@dataclass(frozen=True)
class TimedClones:
    name: str
    shape: Shape
    at_once: int
    rounds: int
    target: float

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        mirror, peer = rig.shared(new_mirror), rig.shared(http_backend)
        url = peer.hold(source)
        warm_up(rig, mirror, source, SHALLOW)
        ours, theirs = interleave(
            self.rounds,
            lambda: clone(rig, mirror, mirror.hold(source), source, SHALLOW, self.at_once),
            lambda: clone(rig, peer, url, source, SHALLOW, self.at_once))
        return Row([str(self.at_once), milliseconds(ours.wall), milliseconds(theirs.wall)],
                   theirs.wall / ours.wall, self.target, at_least=True)


GROUP = Group(
    "clone-time",
    "wall time of warm `git clone --bare --depth 1` over plain HTTP, until the last has ended; the "
    f"clients share the server's cores. Medians of {ROUNDS} rounds for a lone clone, and one round "
    f"for a burst. The ratio is the peer's time to depmirror's. {SETUP}",
    ["at once", "depmirror", "http-backend"],
    [
        TimedClones("lone-onednn", ONEDNN, 1, ROUNDS, target=2),
        TimedClones("lone-protobuf", PROTOBUF, 1, ROUNDS, target=2),
        TimedClones("burst-onednn", ONEDNN, BURST, 1, target=2.5),
        TimedClones("burst-protobuf", PROTOBUF, BURST, 1, target=2.5),
    ],
    headline=f"Time of 1 and of {BURST} depth-1 clones: git http-backend / depmirror", warm=True)
