"""Squid as a caching proxy that intercepts TLS, behind the same parent proxy as depmirror."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

from support import Authority
from support.sandbox import run_tool

from ..rig import Rig
from .daemon import Daemon, Service, accepts, free_port, program, running

HOST = "files.test"
NOBODY = 65534

SETUP = ("Squid has its default of one worker, 512 MB of cache in memory and 1 GB on disk, and "
         "logs each request to a file; a request that reaches the origin fails the case.")

CONFIG = """
http_port 127.0.0.1:{port} ssl-bump generate-host-certificates=on \
    tls-cert={directory}/ca.pem tls-key={directory}/ca.key
sslcrtd_program {certgen} -s {directory}/certificates -M 4MB
sslcrtd_children 1
acl hello at_step SslBump1
ssl_bump stare hello
ssl_bump bump all
tls_outgoing_options cafile={directory}/upstream.pem default-ca=off
http_access allow all

cache_mem 512 MB
maximum_object_size 128 MB
maximum_object_size_in_memory 128 MB
cache_dir ufs {directory}/cache 1024 1 1

# Everything goes to the parent, and the only name and address that Squid meets are in `hosts`.
cache_peer 127.0.0.1 parent {parent} 0 no-query no-digest no-netdb-exchange
never_direct allow all
hosts_file {directory}/hosts
dns_nameservers 127.0.0.1
visible_hostname squid.test
pinger_enable off

access_log stdio:{directory}/access.log
cache_log {directory}/cache.log
pid_filename none
netdb_filename none
shutdown_lifetime 0 seconds
"""


class Squid(Service):
    def __init__(self, daemon: Daemon, port: int, ca: Path) -> None:
        super().__init__(port, daemon.cpu)
        self.ca = ca


@contextlib.contextmanager
def squid(rig: Rig) -> Iterator[Squid]:
    # Squid refuses to be root, so it needs a directory that another user can be given.
    user = NOBODY if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="depmirror-bench-squid-") as name:
        directory, port, certgen = Path(name), free_port(), program("security_file_certgen")
        ca = Authority(directory).certificate
        shutil.copy(rig.origin.authority.certificate, directory / "upstream.pem")
        (directory / "hosts").write_text(f"127.0.0.1 {HOST}\n")
        (directory / "cache/00/00").mkdir(parents=True)
        (directory / "squid.conf").write_text(CONFIG.format(
            port=port, directory=directory, certgen=certgen,
            parent=rig.parent.address.rpartition(":")[2]))
        run_tool(certgen, "-c", "-s", directory / "certificates", "-M", "4MB")
        if user:
            for path in (directory, *directory.rglob("*")):
                os.chown(path, user, user)
        # The name keeps its shared memory apart from that of any other Squid.
        argv = [program("squid"), "-N", "-d1", "-n", f"bench{port}", "-f", f"{name}/squid.conf"]
        daemon = Daemon(argv, rig.sandbox.environment(), directory / "stderr.log", user)
        with running(daemon, lambda: accepts(port)):
            yield Squid(daemon, port, ca)
