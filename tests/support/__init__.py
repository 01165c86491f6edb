"""The test harness: a scripted upstream on loopback, real clients, and the real binary.

Nothing here imports pytest, so benchmarks can use it too.
"""

from .certificates import Authority
from .client import Checkout, Client
from .content import noise, sha256, tarball, wheel
from .faults import Gate
from .lfs import LFS_FILTER, LFS_TYPE, LfsServer, lfs_pointer
from .messages import Request, Response, asks_for_pack, pkt_line
from .origin import Origin, Outage
from .parent import ParentProxy
from .process import Process, Result, eventually
from .product import BINARY, DOORS, PROJECT, SANITIZED, Depmirror, Server, pin_file, pin_ref
from .repository import Repository
from .sandbox import Sandbox
from .spy import GitSpy
from .wire import Reply, Wire

KIB = 1024
MIB = 1024 * KIB

__all__ = [
    "Authority", "BINARY", "Checkout", "Client", "DOORS", "Depmirror", "Gate", "GitSpy", "KIB",
    "MIB", "Origin", "Outage", "PROJECT", "ParentProxy", "Process", "Reply", "Repository",
    "Request", "Response", "Result", "SANITIZED", "Sandbox", "Server", "Wire", "asks_for_pack",
    "eventually", "noise", "pin_file", "pin_ref", "pkt_line", "sha256", "tarball", "wheel",
    "LFS_FILTER", "LFS_TYPE", "LfsServer", "lfs_pointer",
]
