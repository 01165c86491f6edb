"""What a byte costs a node and its balancer, which is what a fleet is sized by."""

from dataclasses import dataclass

from support import KIB, MIB, Client, noise, sha256

from ..case import Group, Row
from ..load import tls_client, wrk
from ..load.exchanges import connect, get
from ..rig import Rig
from ..rounds import Cost, interleave
from ..servers import haproxy
from ..servers.daemon import Service
from ..servers.mirror import new_mirror
from ..sources import Sources
from ..transfers import download
from ..units import milliseconds, per_second
from .files import ROUNDS, publish


@dataclass(frozen=True)
class Balanced:
    name: str
    size: int
    connections: int
    tls: bool

    def measure(self, rig: Rig, sources: Sources) -> Row:
        content, expected = noise(self.size), rig.sandbox.path(self.name)
        expected.write_bytes(content)
        url = publish(rig, "https" if self.tls else "http", expected.name, content)
        node, balancer = rig.shared(new_mirror), rig.shared(haproxy.balancer)
        ca = node.data / "ca/ca.pem"
        if self.tls:
            download(rig, Client(rig.sandbox).use_proxy(balancer.url, ca), url, sha256(content))
        else:
            with connect(balancer.port) as wire:
                get(url, content).check(wire)
        node.rest()

        def cost_at(server: Service) -> Cost:
            if self.tls:
                return tls_client.download_over_tls(
                    rig, server, ca, url, expected, self.connections)
            return wrk.Wrk(rig, server, [get(url, content)], self.connections).measure()

        with rig.without_upstream():
            behind, alone = interleave(ROUNDS, lambda: cost_at(balancer), lambda: cost_at(node))
        figures = [per_second(1 / behind.wall), per_second(1 / alone.wall),
                   milliseconds(behind.cpu), milliseconds(alone.cpu)]
        return Row(figures, alone.wall / behind.wall, None, at_least=True)


GROUP = Group(
    "balancer",
    "requests a second for a cached file, through HAProxy and straight from the node, and the CPU "
    f"of each for one request. Medians of {ROUNDS} rounds. {haproxy.SETUP}",
    ["through HAProxy", "straight", "HAProxy's CPU", "the node's CPU"],
    [Balanced("plain-4k", 4 * KIB, 32, False), Balanced("plain-64m", 64 * MIB, 4, False),
     Balanced("tls-64m", 64 * MIB, 4, True)],
    headline="Cached files a second: through HAProxy / straight", warm=True)
