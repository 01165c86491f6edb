"""How many times a second a cached file can be sent."""

from dataclasses import dataclass
from email.utils import formatdate
from typing import Literal

from support import KIB, MIB, Client, noise, sha256

from ..case import Group, Row
from ..load import tls_client, wrk
from ..load.exchanges import connect, get
from ..rig import Rig
from ..rounds import Cost, interleave
from ..servers import nginx, squid
from ..servers.daemon import Service
from ..servers.mirror import new_mirror
from ..sources import Sources
from ..transfers import download
from ..units import milliseconds, per_second

ROUNDS = 3
# A name, a size, and the connections that ask for it.
FILES = (("4k", 4 * KIB, 32), ("64m", 64 * MIB, 4))
COLUMNS = ["connections", "depmirror", "peer", "depmirror's CPU", "peer's CPU"]
FIGURES = (f"Medians of {ROUNDS} rounds; CPU is the server's, for one request. The ratio is "
           "depmirror's rate to the peer's.")


def publish(rig: Rig, scheme: str, name: str, content: bytes) -> str:
    # Squid keeps only what it can tell to be fresh.
    headers = {"Date": formatdate(usegmt=True), "Cache-Control": "max-age=86400"}
    return rig.origin.add_file(f"{scheme}://{squid.HOST}/{name}.bin", content, headers=headers)


def row(connections: int, ours: Cost, theirs: Cost, target: float) -> Row:
    figures = [str(connections), per_second(1 / ours.wall), per_second(1 / theirs.wall),
               milliseconds(ours.cpu), milliseconds(theirs.cpu)]
    return Row(figures, theirs.wall / ours.wall, target, at_least=True)


@dataclass(frozen=True)
class PlainFile:
    name: str
    size: int
    connections: int
    peer: Literal["nginx", "squid"]
    target: float

    def measure(self, rig: Rig, sources: Sources) -> Row:
        content, name = noise(self.size), rig.sandbox.path(self.name).name
        exchange = get(publish(rig, "http", name, content), content)
        mirror = rig.shared(new_mirror)
        peer: Service
        if self.peer == "nginx":
            peer = static = rig.shared(nginx.static_server)
            static.add_file(f"{name}.bin", content)
        else:
            peer = rig.shared(squid.squid)
        for server in (mirror, peer):
            with connect(server.port) as wire:
                exchange.check(wire)
        mirror.rest()
        with rig.without_upstream():
            ours, theirs = interleave(
                ROUNDS, wrk.Wrk(rig, mirror, [exchange], self.connections).measure,
                wrk.Wrk(rig, peer, [exchange], self.connections).measure)
        return row(self.connections, ours, theirs, self.target)


@dataclass(frozen=True)
class InterceptedFile:
    name: str
    size: int
    connections: int

    def measure(self, rig: Rig, sources: Sources) -> Row:
        content, expected = noise(self.size), rig.sandbox.path(self.name)
        expected.write_bytes(content)
        url = publish(rig, "https", expected.name, content)
        mirror, peer = rig.shared(new_mirror), rig.shared(squid.squid)
        our_ca = mirror.data / "ca/ca.pem"
        for proxy, ca in ((mirror.url, our_ca), (peer.url, peer.ca)):
            download(rig, Client(rig.sandbox).use_proxy(proxy, ca), url, sha256(content))
        mirror.rest()
        with rig.without_upstream():
            ours, theirs = interleave(
                ROUNDS,
                lambda: tls_client.download_over_tls(
                    rig, mirror, our_ca, url, expected, self.connections),
                lambda: tls_client.download_over_tls(
                    rig, peer, peer.ca, url, expected, self.connections))
        return row(self.connections, ours, theirs, target=1)


PLAIN = Group(
    "files",
    "requests a second for a cached file of 4 KiB or 64 MiB. Every server gets the same proxy "
    f"request, over plain HTTP. {FIGURES} {wrk.METHOD} {nginx.SETUP} {squid.SETUP}",
    COLUMNS,
    [*(PlainFile(f"nginx-{name}", size, count, "nginx", 0.8) for name, size, count in FILES),
     *(PlainFile(f"squid-{name}", size, count, "squid", 1) for name, size, count in FILES)],
    headline="Cached files a second: depmirror / nginx or Squid", warm=True)

INTERCEPTED = Group(
    "files-tls",
    "requests a second for a cached file of 4 KiB or 64 MiB through intercepted TLS, beside Squid "
    f"with ssl-bump. {FIGURES} {tls_client.METHOD} {squid.SETUP}",
    COLUMNS,
    [InterceptedFile(f"bump-{name}", size, count) for name, size, count in FILES],
    headline="The same through intercepted TLS: depmirror / Squid", warm=True)
