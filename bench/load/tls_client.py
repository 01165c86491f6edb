"""Load through intercepted TLS, from tls_client.c."""

import contextlib
import os
from pathlib import Path
from typing import Iterator
from urllib.parse import urlsplit

from support.sandbox import run_tool

from ..rig import Rig
from ..rounds import Cost
from ..servers.daemon import Service
from .wrk import SECONDS

METHOD = ("wrk cannot send CONNECT, so both get their load from bench/load/tls_client.c, for "
          f"{SECONDS} s a round: TLS 1.3 with AES-128-GCM, on connections that are set up before "
          "the clock starts and kept alive. It compares every byte.")


@contextlib.contextmanager
def _compiled(rig: Rig) -> Iterator[Path]:
    path = rig.sandbox.path("tls-client")
    run_tool(os.environ.get("CC", "cc"), "-O2", "-D_GNU_SOURCE", "-pthread", "-o", path,
             Path(__file__).with_suffix(".c"), "-lssl", "-lcrypto")
    yield path


def download_over_tls(rig: Rig, proxy: Service, ca: Path, url: str, expected: Path,
                      connections: int) -> Cost:
    client, place, rates = rig.shared(_compiled), urlsplit(url), []

    def work() -> float:
        size, seconds = run_tool(client, str(proxy.port), ca, place.netloc, place.path, expected,
                                 str(connections), str(SECONDS)).split()
        downloads = int(size) / expected.stat().st_size
        rates.append(downloads / float(seconds))
        return downloads

    cpu = proxy.meter(work).cpu
    return Cost(1 / rates[0], cpu)
