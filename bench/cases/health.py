"""Whether the server stays responsive while it takes in a large repository."""

import math
import sys
import time
from dataclasses import dataclass

from support import eventually

from ..case import Group, Row
from ..load import probe
from ..load.clones import FULL
from ..load.exchanges import record
from ..rig import Rig
from ..servers.mirror import new_mirror
from ..shapes import ONEDNN, Shape
from ..sources import Sources
from ..units import milliseconds, seconds

LIMIT = 0.05


@dataclass(frozen=True)
class HealthWhileCold:
    name: str
    shape: Shape

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source, mirror = sources.get(self.shape), rig.shared(new_mirror)
        url = mirror.gateway(rig.origin.add_repository(source.url, source.path))
        prober = rig.direct.start(sys.executable, "-I", probe.__file__, str(mirror.port))

        def probes() -> list[tuple[float, float]]:
            if not prober.running:
                raise AssertionError(f"a probe failed: {prober.stderr[-1000:]}")
            lines = prober.stdout.split("\n")[:-1]
            return [(float(due), float(delay)) for due, delay in map(str.split, lines)]

        eventually(probes, "/-/health answers")
        start = time.monotonic()
        record(rig, url, FULL)
        end = time.monotonic()
        eventually(lambda: probes()[-1][0] > end, "the probes have caught up")
        delays = sorted(delay for due, delay in probes() if start <= due <= end)
        prober.abandon()
        middle, p99 = (delays[math.ceil(share * len(delays)) - 1] for share in (0.5, 0.99))
        figures = [seconds(end - start), f"{len(delays):,}",
                   *map(milliseconds, (middle, p99, delays[-1]))]
        return Row(figures, p99 / LIMIT, target=1)


GROUP = Group(
    "health",
    f"`/-/health`, asked every {probe.INTERVAL * 1000:g} ms on a new connection while an empty "
    "mirror fetches, indexes and sends a full clone's pack; the client's own indexing is left out. "
    "A delay counts from when the probe was due. The ratio is of the 99th percentile to "
    f"{LIMIT * 1000:g} ms.",
    ["for", "probes", "median", "p99", "worst"],
    [HealthWhileCold("probe-onednn", ONEDNN)],
    headline=f"p99 of /-/health during a cold clone / {LIMIT * 1000:g} ms")
