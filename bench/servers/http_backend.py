"""The usual git server: nginx, fcgiwrap and `git http-backend`."""

import contextlib
import re
from pathlib import Path
from typing import Iterator

from support import Repository
from support.sandbox import run_tool

from ..rig import Rig
from ..sources import Source
from .daemon import Daemon, Service, program, running
from .nginx import start_nginx

PROCESSES = 40

SETUP = (f"The peer is nginx, with a worker a core, in front of {PROCESSES} fcgiwrap processes "
         "that run `git http-backend` on one pack with a bitmap and a commit graph.")

LOCATION = """
        location ~ ^/{prefix}(/.*) {{
            fastcgi_pass unix:{directory}/socket;
            fastcgi_buffering off;
            fastcgi_buffer_size 64k;
            fastcgi_buffers 8 64k;
            fastcgi_read_timeout 1h;
            fastcgi_param SCRIPT_FILENAME {script};
            fastcgi_param GIT_PROJECT_ROOT {directory};
            fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param PATH_INFO $1;
            fastcgi_param QUERY_STRING $query_string;
            fastcgi_param REQUEST_METHOD $request_method;
            fastcgi_param CONTENT_TYPE $content_type;
            fastcgi_param CONTENT_LENGTH $content_length;
        }}
"""

# fcgiwrap ignores SIGCHLD, so the kernel keeps no account of its children. This does, to the
# millisecond. It is used only where CPU is the figure, and its own time is left out.
METER = """#!/bin/bash
{backend}
times >>{ledger}
"""


class HttpBackend(Service):
    def __init__(self, port: int, directory: Path, daemons: list[Daemon]) -> None:
        super().__init__(port, lambda: sum(each.cpu() for each in daemons) + self._cpu_of_git())
        self._directory = directory

    def hold(self, source: Source, *, metered: bool = False) -> str:
        """Returns the repository's URL. git's CPU counts only at one that is `metered`."""
        name = f"{source.url.rpartition('/')[2]}.git"
        if not (self._directory / name).exists():
            _copy(source, Repository(self._directory / name))
        return f"{self.url}/{'metered' if metered else 'git'}/{name}"

    def _cpu_of_git(self) -> float:
        # `times` prints the shell's line, and then its children's.
        lines = (self._directory / "ledger").read_text().splitlines()[1::2]
        return sum(60 * int(minutes) + float(seconds)
                   for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", " ".join(lines)))


def _copy(source: Source, copy: Repository) -> None:
    alternates = copy.path / "objects/info/alternates"
    alternates.write_text(f"{source.path}/objects\n")
    updates = "".join(f"create {name} {tip}\n" for name, tip in source.refs().items())
    copy.git("update-ref", "--stdin", stdin=updates.encode())
    copy.git("symbolic-ref", "HEAD", source.git("symbolic-ref", "HEAD"))
    copy.git("repack", "-adq")
    alternates.unlink()
    copy.git("repack", "-adq", "--write-bitmap-index")
    copy.git("commit-graph", "write", "--reachable")
    copy.git("pack-refs", "--all")
    if not any(copy.path.glob("objects/pack/*.bitmap")):
        raise AssertionError(f"git wrote no bitmap for {source.url}")


@contextlib.contextmanager
def http_backend(rig: Rig) -> Iterator[HttpBackend]:
    directory = rig.sandbox.directory("http-backend")
    backend, meter = Path(run_tool("git", "--exec-path"), "git-http-backend"), directory / "meter"
    (directory / "ledger").touch()
    meter.write_text(METER.format(backend=backend, ledger=directory / "ledger"))
    meter.chmod(0o755)
    locations = "".join(LOCATION.format(prefix=prefix, script=script, directory=directory)
                        for prefix, script in (("git", backend), ("metered", meter)))
    fcgiwrap = Daemon([program("fcgiwrap"), "-c", str(PROCESSES), "-s", f"unix:{directory}/socket"],
                      rig.sandbox.environment(), directory / "fcgiwrap.log")
    with running(fcgiwrap, (directory / "socket").exists):
        with start_nginx(rig, directory, locations) as (nginx, port):
            yield HttpBackend(port, directory, [nginx, fcgiwrap])
