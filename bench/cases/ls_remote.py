"""How many times a second a repository's refs can be listed."""

from dataclasses import dataclass

from support.repository import parse_refs

from ..case import Group, Row
from ..load.exchanges import record
from ..load.wrk import METHOD, Wrk
from ..rig import Rig
from ..rounds import interleave
from ..servers.daemon import Service
from ..servers.http_backend import SETUP, http_backend
from ..servers.mirror import new_mirror
from ..shapes import GFLAGS, PROTOBUF, Shape
from ..sources import Source, Sources
from ..units import per_second

CONNECTIONS = 32
ROUNDS = 3


def listing_load(rig: Rig, server: Service, url: str, source: Source) -> Wrk:
    exchanges, listing = record(rig, url, ["-c", "protocol.version=2", "ls-remote"])
    listed = {name: tip for name, tip in parse_refs(listing).items() if not name.endswith("^{}")}
    if listed != source.refs() | {"HEAD": source.head}:
        raise AssertionError(f"{url} lists other refs than its source has")
    return Wrk(rig, server, exchanges, CONNECTIONS)


@dataclass(frozen=True)
class Listing:
    name: str
    shape: Shape

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        mirror, peer = rig.shared(new_mirror), rig.shared(http_backend)
        our_load = listing_load(rig, mirror, mirror.hold(source), source)
        their_load = listing_load(rig, peer, peer.hold(source), source)
        mirror.rest()
        with rig.without_upstream():
            ours, theirs = interleave(ROUNDS, our_load.measure, their_load.measure)
        figures = [str(len(source.refs())), per_second(1 / ours.wall), per_second(1 / theirs.wall)]
        return Row(figures, theirs.wall / ours.wall, target=50, at_least=True)


GROUP = Group(
    "ls-remote",
    "listings a second. One listing is both requests of a real `git ls-remote` under protocol v2, "
    f"the GET of info/refs and the POST of ls-refs, replayed on {CONNECTIONS} connections. Medians "
    f"of {ROUNDS} rounds. The ratio is depmirror's rate to the peer's. {METHOD} {SETUP}",
    ["refs", "depmirror", "http-backend"],
    [Listing("refs-gflags", GFLAGS), Listing("refs-protobuf", PROTOBUF)],
    headline="ls-remote a second: depmirror / git http-backend", warm=True)
