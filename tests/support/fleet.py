"""Nodes behind the real HAProxy, on the configs that are shipped, with only addresses changed."""

from __future__ import annotations

import csv
import os
import re
import shutil
import socket
import tempfile
from pathlib import Path
from typing import Callable

from .client import Client
from .process import Argument, eventually
from .depmirror import PROJECT, Depmirror, Server, Settings, client_of
from .sandbox import Sandbox, run_tool

HAPROXY = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
# HAProxy connects from here, so that a test can still reach a node by itself.
BALANCER = "127.0.0.10"
SECRET = "a-secret-of-the-fleet"


def reserve_port() -> socket.socket:
    """Until it is closed, its port refuses connections, and only we can listen there."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def _edit(text: str, changes: dict[str, str]) -> str:
    for pattern, replacement in changes.items():
        text, count = re.subn(pattern, replacement, text, flags=re.M)
        assert count, f"the shipped config has no {pattern}"
    return text


def haproxy_config(admin: Path, port: int, misses_port: int, node_ports: list[int]) -> str:
    return _edit((PROJECT / "config/haproxy.cfg").read_text(), {
        r"/dev/log": "stderr", r"/run/haproxy/admin\.sock": str(admin),
        r"^ +(user|group) haproxy\n": "", r"maxconn \d+": "maxconn 400",
        r"^defaults$": f"defaults\n    source {BALANCER}",
        r"bind :8417": f"bind 127.0.0.1:{port}", r"bind :8418": f"bind 127.0.0.1:{misses_port}",
    } | {rf"10\.0\.0\.1{number}:8417": f"127.0.0.1:{node_port}"
         for number, node_port in enumerate(node_ports, 1)})


class Fleet:
    def __init__(self, sandbox: Sandbox, new_mirror: Callable[[], Depmirror]) -> None:
        self.mirrors = [new_mirror() for _ in range(3)]
        self.nodes: dict[int, Server] = {}
        self.settings: Settings = {}
        self.arguments: list[Argument] = []
        self._sandbox = sandbox
        self._holders = [reserve_port() for _ in range(5)]
        self.port, self.misses_port, *self._ports = (
            holder.getsockname()[1] for holder in self._holders)
        self.url = f"http://127.0.0.1:{self.port}"
        self._directory = sandbox.directory("fleet")
        self._short = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self._admin = Path(self._short.name) / "admin"
        self.ca = self._directory / "fleet-ca.pem"
        self.config = self._directory / "node.conf"
        self._make_ca()
        self.config.write_text(_edit((PROJECT / "config/fleet-node.conf").read_text(), {
            r"10\.0\.0\.10:8418": f"127.0.0.1:{self.misses_port}", r"10\.0\.0\.10$": BALANCER,
            r"10\.0\.0\.0/8": "127.0.0.1", r"^secret =$": f"secret = {SECRET}"}))

    def _make_ca(self) -> None:
        """As the manual says."""
        command = re.search(r"^openssl req .*?[^\\]$", (PROJECT / "docs/cluster.md").read_text(),
                            re.M | re.S)
        assert command
        run_tool("sh", "-c", f'cd "{self._directory}" && {command[0]}')

    def start(self, *arguments: Argument, settings: Settings | None = None) -> "Fleet":
        self.arguments, self.settings = list(arguments), settings or {}
        for index in range(3):
            self._serve(index)
        config = self._directory / "haproxy.cfg"
        config.write_text(haproxy_config(self._admin, self.port, self.misses_port, self._ports))
        self.haproxy = self._sandbox.start(
            [str(HAPROXY), "-db", "-f", config], self._sandbox.environment(), self._directory)
        eventually(lambda: self._is_listening() or not self.haproxy.running, "HAProxy listens")
        assert self.haproxy.running, self.haproxy.stderr
        self.await_state("UP", *range(3))
        return self

    def _is_listening(self) -> bool:
        """The socket's file appears before HAProxy accepts connections on it."""
        with socket.socket(socket.AF_UNIX) as admin:
            return admin.connect_ex(str(self._admin)) == 0

    def _serve(self, index: int) -> None:
        self.nodes[index] = self.mirrors[index].serve(
            "--config", self.config, *self.arguments, settings=self.settings,
            listen=f"127.0.0.1:{self._ports[index]}")

    def revive(self, *indexes: int) -> None:
        for index in indexes:
            self._serve(index)
        self.await_state("UP", *indexes)

    def close(self) -> None:
        for holder in self._holders:
            holder.close()
        self._short.cleanup()

    def client(self, access_method: str = "tls", *, protocol: int | None = None) -> Client:
        return client_of(self._sandbox, self.url, self.ca, access_method, protocol)

    def client_at(self, index: int) -> Client:
        """One that goes around the balancer."""
        return client_of(self._sandbox, self.nodes[index].url, self.ca, "tls", None)

    def command(self, text: str) -> str:
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self._admin))
            admin.sendall(f"{text}\n".encode())
            return admin.makefile().read()

    def figure(self, backend: str, index: int, name: str) -> str:
        """A column of HAProxy's statistics."""
        rows = csv.DictReader(self.command("show stat").removeprefix("# ").splitlines())
        return next(row[name] for row in rows
                    if (row["pxname"], row["svname"]) == (backend, f"node{index + 1}"))

    def await_state(self, state: str, *indexes: int) -> None:
        eventually(lambda: all(self.figure(backend, index, "status").startswith(state)
                               for index in indexes for backend in ("nodes", "owners")),
                   f"HAProxy finds the nodes {state}")

    def send_clients_to(self, *indexes: int) -> None:
        for index in range(3):
            state = "ready" if index in indexes else "drain"
            self.command(f"set server nodes/node{index + 1} state {state}")

    def fetchers(self) -> list[int]:
        """The running nodes that have asked upstream for anything."""
        return [index for index, node in self.nodes.items()
                if node.process.running and node.metrics()["depmirror_upstream_requests_total"]]
