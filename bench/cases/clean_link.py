"""What a cold mirror adds to a clone on a sound link."""

from __future__ import annotations

from dataclasses import dataclass

from ..case import Group, Row
from ..rig import Rig
from ..shapes import CRYPTOPP, ONEDNN, PROTOBUF, Shape
from ..sources import Sources
from ..transfers import clone
from ..units import MBIT, seconds


@dataclass(frozen=True)
class ColdClone:
    shape: Shape
    shallow: bool
    megabits: int | None  # None for loopback with no limit.

    @property
    def name(self) -> str:
        link = f"{self.megabits}mbit" if self.megabits else "loopback"
        return f"cold-{self.shape.name.lower()}-{'depth1' if self.shallow else 'full'}-{link}"

    def measure(self, rig: Rig, sources: Sources) -> Row:
        source = sources.get(self.shape)
        options = ["--depth=1"] if self.shallow else []
        rig.origin.add_repository(source.url, source.path)
        if self.megabits:
            rig.origin.throttle("", self.megabits * MBIT)
        direct = clone(rig, rig.direct, source, options).seconds
        # The clone itself checks every object's hash, and that none is missing.
        cold = clone(rig, rig.serve("serve.drain=0s"), source, options, fsck=False).seconds
        return Row([seconds(direct), seconds(cold)], cold / direct,
                   target=1.1 if self.megabits else 1.3)


GROUP = Group(
    "clean-link",
    "a clone through an empty mirror, timed at the client. The ratio is to a direct clone.",
    ["direct", "cold"],
    [ColdClone(shape, shallow, megabits) for megabits in (20, 100, None)
     for shape in (CRYPTOPP, ONEDNN, PROTOBUF) for shallow in (False, True)],
    headline="Time of a cold clone / a direct clone")
