"""What several connections gain where upstream throttles each, and the link has room."""

from dataclasses import dataclass

from support import noise, sha256

from ..case import Group, Row
from ..rig import Rig
from ..sources import Sources
from ..transfers import download
from ..units import MB, megabytes, seconds

RATE = 500_000
# At a fixed rate curl's time is proportional to the size, and the whole file would take 200 s.
SAMPLE_MEGABYTES = 10


def publish(rig: Rig, name: str, size: int) -> tuple[str, str]:
    path = rig.sandbox.path(name)
    with path.open("wb") as stream:
        stream.writelines(noise(MB, seed) for seed in range(size))
    return rig.origin.add_file(f"https://files.test/{name}.bin", path), sha256(path)


@dataclass(frozen=True)
class ThrottledDownload:
    name: str
    megabytes: int

    def measure(self, rig: Rig, sources: Sources) -> Row:
        rig.origin.throttle_each("", RATE)
        sample = download(rig, rig.direct, *publish(rig, "sample", SAMPLE_MEGABYTES))
        direct = sample.seconds * self.megabytes / SAMPLE_MEGABYTES
        mirrored = download(rig, rig.serve(), *publish(rig, "whole", self.megabytes))
        figures = [f"{self.megabytes} MB", seconds(direct), seconds(mirrored.seconds),
                   str(mirrored.requests), megabytes(mirrored.downloaded)]
        return Row(figures, direct / mirrored.seconds, target=3, at_least=True)


GROUP = Group(
    "throttled",
    f"one download through an empty mirror, from an origin that gives each connection "
    f"{RATE // 1000} KB/s. curl alone is timed on {SAMPLE_MEGABYTES} MB, and its time is scaled to "
    "the file's size. The ratio is of that time to the time through depmirror.",
    ["size", "curl alone", "depmirror", "requests", "from upstream"],
    [ThrottledDownload("throttled-100mb", 100)],
    headline="Speed of a download with throttled connections / curl's")
