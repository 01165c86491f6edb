"""nginx as a server of static files, and of recorded git responses."""

import contextlib
import os
from pathlib import Path
from typing import Iterator, Sequence

from ..load.exchanges import Exchange
from ..rig import Rig
from .daemon import Daemon, Service, accepts, free_port, program, running

SETUP = ("nginx has a worker a core, sendfile, tcp_nopush, an open-file cache and keep-alive "
         "without a cap; like depmirror, it logs each request to a file.")

CONFIG = """
daemon off;
{user}
worker_processes {cores};
pid nginx.pid;
error_log stderr;
events {{ worker_connections 4096; }}
http {{
    sendfile on;
    tcp_nopush on;
    keepalive_requests 2000000000;
    open_file_cache max=1000;
    access_log access.log;
    default_type application/octet-stream;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} reuseport backlog=4096;
        {locations}
    }}
}}
"""

# A clone's POSTs are told apart by their lengths. The error page turns one into a GET of a file.
STATIC = """
        root www;
        location ~ /info/refs$ { default_type application/x-git-upload-pack-advertisement; }
        location ~ /git-upload-pack$ { error_page 405 =200 $uri-$content_length; return 405; }
        location ~ /git-upload-pack- { default_type application/x-git-upload-pack-result; }
"""


@contextlib.contextmanager
def start_nginx(rig: Rig, directory: Path, locations: str) -> Iterator[tuple[Daemon, int]]:
    port = free_port()
    # Root's workers would become nobody, who cannot enter the temporary directory.
    (directory / "nginx.conf").write_text(CONFIG.format(
        user="user root;" if os.geteuid() == 0 else "", cores=len(os.sched_getaffinity(0)),
        port=port, locations=locations))
    daemon = Daemon([program("nginx"), "-e", "stderr", "-p", directory, "-c", "nginx.conf"],
                    rig.sandbox.environment(), directory / "error.log")
    with running(daemon, lambda: accepts(port)):
        yield daemon, port


class StaticServer(Service):
    def __init__(self, daemon: Daemon, port: int, root: Path) -> None:
        super().__init__(port, daemon.cpu)
        self._root = root
        self._recordings = 0

    def add_file(self, path: str, content: bytes) -> None:
        file = self._root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.write(content)
            # Or the kernel would write it back in the middle of a measurement.
            os.fsync(stream.fileno())

    def add_recording(self, exchanges: Sequence[Exchange]) -> str:
        """Returns a URL at which the git command that was recorded gets the same answers."""
        self._recordings += 1
        name = f"recording-{self._recordings}"
        for each in exchanges:
            inner = "info/refs" if each.method == "GET" else f"git-upload-pack-{len(each.body)}"
            self.add_file(f"{name}/{inner}", each.answer)
        return f"{self.url}/{name}"


@contextlib.contextmanager
def static_server(rig: Rig) -> Iterator[StaticServer]:
    directory = rig.sandbox.directory("nginx")
    with start_nginx(rig, directory, STATIC) as (daemon, port):
        yield StaticServer(daemon, port, directory / "www")
