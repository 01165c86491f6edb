"""Metered clones and downloads. What arrives is checked off the clock, and then removed."""

import shutil
from typing import Sequence

from support import Client, sha256
from support.sandbox import run_tool

from .rig import Rig, Transfer
from .sources import Source


def clone(rig: Rig, client: Client, source: Source, options: Sequence[str], *,
          may_fail: bool = False, fsck: bool = True) -> Transfer:
    path = rig.sandbox.path("clone")
    transfer = rig.meter(client, "git", "clone", "--template=", *options, source.url, path)
    if transfer.result.expect(None if may_fail else 0).status != 0:
        return transfer
    # On a large history fsck takes minutes, and a direct clone is not what is being judged.
    if fsck and client is not rig.direct:
        run_tool("git", "-C", path, "fsck", "--full", "--no-dangling")
    if (head := run_tool("git", "-C", path, "rev-parse", "HEAD")) != source.head:
        raise AssertionError(f"the clone of {source.url} is at {head}, not {source.head}")
    shutil.rmtree(path)
    return transfer


def download(rig: Rig, client: Client, url: str, expected: str, *,
             may_fail: bool = False) -> Transfer:
    path = rig.sandbox.path("download")
    transfer = rig.meter(client, "curl", "--silent", "--show-error", "--fail", "-o", path, url)
    if transfer.result.expect(None if may_fail else 0).status != 0:
        return transfer
    if (actual := sha256(path)) != expected:
        raise AssertionError(f"{url} arrived with the hash {actual}, not {expected}")
    path.unlink()
    return transfer
