"""The HTTP and SOCKS5 proxy that stands between depmirror and the origin.

It hands connections to the origin inside this process. It resolves no name and opens no
connection, so nothing that is sent through it can leave the machine.
"""

from __future__ import annotations

import socket

from .connection import Connection, Listener
from .messages import read_exactly
from .origin import Origin
from .proxy_login import ProxyLogin

SOCKS5 = b"\x05"


class ParentProxy:
    def __init__(self, origin: Origin) -> None:
        self.hosts: list[str] = []  # One for each tunnel or plain request, even in an outage.
        self.credentials: str | None = None  # "name:password", demanded of HTTP clients.
        self.schemes = ["Basic"]  # Those that it offers, of Basic, Digest, NTLM and Negotiate.
        self.logins: list[str] = []  # The scheme of each Proxy-Authorization that it got.
        self._admitted: set[str] = set()
        self._origin = origin
        self._listener = Listener(self._converse)
        self.address = f"127.0.0.1:{self._listener.port}"
        self.url = f"http://{self.address}"

    @property
    def outside_hosts(self) -> list[str]:
        """The hosts asked for that are not the origin's."""
        return [host for host in self.hosts if not self._is_ours(host)]

    def admit(self, host: str) -> None:
        """Let the origin play this host too."""
        self._admitted.add(host)

    def close(self) -> None:
        self._listener.close()

    def _converse(self, connection: Connection) -> None:
        if connection.peek() == SOCKS5:
            self._converse_socks(connection)
            return
        login = ProxyLogin()
        while True:
            request = connection.read_request()
            given = request.headers.get("proxy-authorization", "")
            self.logins += given.split()[:1]
            if self.credentials is not None:
                request.headers.pop("proxy-authorization", None)
            if self.credentials is not None and (challenges := login.check(
                    request.method, given, self.credentials, self.schemes)):
                fields = "".join(f"Proxy-Authenticate: {each}\r\n" for each in challenges)
                connection.send(f"HTTP/1.1 407 Proxy Authentication Required\r\n{fields}"
                                "Content-Length: 7\r\n\r\n".encode()
                                + (b"" if request.method == "HEAD" else b"log in\n"))
            elif not self._reaches(request.host):
                connection.send(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
            elif request.method == "CONNECT":
                connection.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
                self._origin.converse(connection, request.host)
                return
            elif not self._origin.respond(connection, request):
                return

    def _converse_socks(self, connection: Connection) -> None:
        stream = connection.stream
        read_exactly(stream, read_exactly(stream, 2)[1])
        connection.send(b"\x05\x00")
        kind = read_exactly(stream, 4)[3]
        if kind == 3:
            host = read_exactly(stream, read_exactly(stream, 1)[0]).decode().lower()
        else:
            family, size = (socket.AF_INET, 4) if kind == 1 else (socket.AF_INET6, 16)
            host = socket.inet_ntop(family, read_exactly(stream, size))
        read_exactly(stream, 2)
        reached = self._reaches(host)
        connection.send(bytes([5, 0 if reached else 4, 0, 1]) + bytes(6))
        if reached:
            self._origin.converse(connection, host)

    def _reaches(self, host: str) -> bool:
        self.hosts.append(host)
        return self._is_ours(host) and not self._origin.suffers(host, "down")

    def _is_ours(self, host: str) -> bool:
        return host.endswith(".test") or host in self._admitted
