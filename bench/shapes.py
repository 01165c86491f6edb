"""The repositories that are measured, in the figures from which a stand-in is generated."""

from dataclasses import dataclass

from .units import MB


@dataclass(frozen=True)
class Shape:
    name: str
    commits: int
    tags: int
    off_branch: float  # The share of commits that only a tag reaches.
    message_size: int  # Packed bytes of a commit's message and signature.
    directories: int
    files: int
    checkout_size: int
    snapshot_size: int  # The checkout, packed.
    blobs: int
    delta_size: int  # Packed bytes of one edit; chosen so that the whole has the real size.


ONEDNN = Shape("oneDNN", commits=26_800, tags=199, off_branch=0.29, message_size=70,
               directories=300, files=5_100, checkout_size=80 * MB, snapshot_size=14 * MB,
               blobs=104_500, delta_size=960)
CRYPTOPP = Shape("cryptopp", commits=6_475, tags=29, off_branch=0, message_size=450,
                 directories=6, files=686, checkout_size=22 * MB, snapshot_size=9 * MB,
                 blobs=15_300, delta_size=600)
GFLAGS = Shape("gflags", commits=518, tags=26, off_branch=0.08, message_size=100,
               directories=12, files=63, checkout_size=440_000, snapshot_size=110_000,
               blobs=1_050, delta_size=1_500)
PROTOBUF = Shape("protobuf", commits=25_200, tags=465, off_branch=0.05, message_size=110,
                 directories=466, files=3_590, checkout_size=59 * MB, snapshot_size=7 * MB,
                 blobs=107_900, delta_size=1_900)
# These two have about 500,000 small objects each, and stand for no real repository.
MANY_FILES = Shape("many-files", commits=1, tags=0, off_branch=0, message_size=50,
                   directories=1_000, files=500_000, checkout_size=150 * MB,
                   snapshot_size=90 * MB, blobs=500_000, delta_size=100)
MANY_COMMITS = Shape("many-commits", commits=45_000, tags=50, off_branch=0, message_size=70,
                     directories=300, files=6_000, checkout_size=15 * MB, snapshot_size=5 * MB,
                     blobs=150_000, delta_size=150)
