"""What a cold mirror adds to a clone on a link that is slow but sound."""

from dataclasses import dataclass

from ..case import Group, Row
from ..rig import Rig
from ..shapes import CRYPTOPP, ONEDNN, Shape
from ..sources import Sources
from ..transfers import clone
from ..units import MBIT, seconds

MEGABITS = 20
ALLOWANCE = 1.15


@dataclass(frozen=True)
class ColdClone:
    name: str
    shape: Shape
    options: tuple[str, ...] = ()

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        rig.origin.add_repository(source.url, source.path)
        rig.origin.throttle("", MEGABITS * MBIT)
        direct = clone(rig, rig.direct, source, self.options).seconds
        cold = clone(rig, rig.serve(), source, self.options).seconds
        # A backfill beside the warm clones would slow them, and so raise the limit.
        client = rig.serve("git.backfill=off")
        warm = sum(clone(rig, client, source, self.options).seconds for _ in range(2))
        limit = ALLOWANCE * direct + warm
        figures = [*map(seconds, (direct, warm, limit, cold)), f"{cold / direct:.2f}"]
        return Row(figures, cold / limit, target=1)


GROUP = Group(
    "clean-link",
    f"a clone through an empty mirror, at {MEGABITS} Mbit/s. The ratio is of its time to the "
    f"limit, which is {ALLOWANCE} x a direct clone + two warm clones.",
    ["direct", "two warm", "limit", "cold", "cold/direct"],
    [
        ColdClone("cold-cryptopp-full", CRYPTOPP),
        ColdClone("cold-cryptopp-depth1", CRYPTOPP, ("--depth=1",)),
        ColdClone("cold-onednn-full", ONEDNN),
        ColdClone("cold-onednn-depth1", ONEDNN, ("--depth=1",)),
    ],
    headline="Time of a cold clone / its limit")
