"""What a crowd of slow clients costs in memory."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from support import KIB

from ..case import Group, Row
from ..load.clones import FULL, warm_up
from ..load.crowd import RECEIVE_BUFFER, SIP, SIPS_A_SECOND, Crowd
from ..load.exchanges import connect, pack_in
from ..rig import Rig
from ..servers.mirror import new_mirror, serve
from ..shapes import CRYPTOPP, Shape
from ..sources import Sources
from ..units import MB, megabytes

SECONDS = 10
LIMIT = 100 * MB


def check_all_under_way(crowd: Crowd, size: int) -> None:
    """Each has some of the pack, and more of it to come than the kernel could be holding."""
    send_buffer = int(Path("/proc/sys/net/ipv4/tcp_wmem").read_text().split()[2])
    for reader in crowd.readers:
        if not 0 < reader.received < size - send_buffer - 2 * RECEIVE_BUFFER:
            raise AssertionError(f"a client with {reader.received:,} of {size:,} bytes is not in "
                                 "the middle of the pack")


@dataclass(frozen=True)
class SlowClients:
    name: str
    shape: Shape
    clients: int

    def measure(self, rig: Rig, sources: Sources) -> Row:
        warm = rig.shared(new_mirror)
        fetch = warm_up(rig, warm, sources.get(self.shape), FULL)[-1]
        pack_in(fetch.answer)
        # A new process, whose peak owes nothing to other cases.
        with (serve(rig, warm.data) as mirror, rig.without_upstream(),
              contextlib.closing(Crowd()) as crowd):
            with connect(mirror.port) as wire:
                # A thousand builds at once could take the machine down.
                if "content-length" not in fetch.send(wire).headers:
                    raise AssertionError("the pack is built anew for each client")
            before = mirror.daemon.peak_memory()
            crowd.join(mirror.port, fetch, self.clients)
            crowd.sip(SECONDS)
            check_all_under_way(crowd, len(fetch.answer))
            peak = mirror.daemon.peak_memory()
            crowd.drain()
            peak = max(peak, mirror.daemon.peak_memory())
        figures = [megabytes(len(fetch.answer)), f"{len(crowd.readers):,}",
                   f"{sum(reader.finished for reader in crowd.readers):,}",
                   megabytes(before), megabytes(peak)]
        return Row(figures, peak / LIMIT, target=1)


GROUP = Group(
    "slow-clients",
    "clients that all ask for the pack of a full clone over plain HTTP, read it at "
    f"{SIP * SIPS_A_SECOND // KIB} KiB/s for {SECONDS} s, and then, once each is seen to be in the "
    "middle of it, read the rest at full speed. Every byte is compared, and a dropped client fails "
    f"the case. The ratio is of the server's peak resident memory to {LIMIT // MB} MB; the "
    "kernel's socket buffers are not part of it.",
    ["pack", "clients", "finished", "one client", "peak"],
    [SlowClients("crowd-cryptopp", CRYPTOPP, 1000)],
    headline=f"Resident memory with 1,000 slow clients / {LIMIT // MB} MB", warm=True)
