"""HAProxy on the shipped config, in front of one mirror."""

import contextlib
import tempfile
from pathlib import Path
from typing import Iterator

from support.fleet import haproxy_config

from ..rig import Rig
from .daemon import Daemon, Service, accepts, free_port, program, running
from .mirror import new_mirror

SETUP = "HAProxy has the shipped config, and all three of its servers are the one mirror."


@contextlib.contextmanager
def balancer(rig: Rig) -> Iterator[Service]:
    node, port = rig.shared(new_mirror), free_port()
    with tempfile.TemporaryDirectory(prefix="depmirror-bench-haproxy-") as name:
        directory = Path(name)
        config = directory / "haproxy.cfg"
        config.write_text(haproxy_config(directory / "admin", port, free_port(), [node.port] * 3))
        daemon = Daemon([program("haproxy"), "-db", "-f", config], rig.sandbox.environment(),
                        directory / "stderr.log")
        with running(daemon, lambda: accepts(port)):
            yield Service(port, daemon.cpu)
