"""A bare socket, for requests that no real client would send and for reading a reply in steps."""

from __future__ import annotations

import socket
import ssl
import struct
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

from .messages import read_body, read_exactly, read_fields, read_line
from .process import TIMEOUT


@dataclass
class Reply:
    status: int = 0  # 0 if no head arrived.
    reason: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    whole: bool = True  # Whether the client took the transfer for complete.

    @property
    def ok(self) -> bool:
        return self.status == 200 and self.whole

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    @property
    def outcome(self) -> str | None:
        return self.headers.get("x-depmirror")


def read_head(stream: BufferedIOBase) -> Reply:
    _, status, reason = f"{read_line(stream)} ".split(" ", 2)
    return Reply(int(status), reason.strip(), read_fields(stream))


class Wire:
    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port), TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self._socket.makefile("rb")

    def send(self, data: str | bytes) -> "Wire":
        try:
            self._socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)
        except ConnectionError:
            pass  # A server may refuse before it has read everything; its reply tells.
        return self

    def request(self, method: str, target: str, headers: dict[str, str] | None = None,
                body: bytes = b"") -> "Wire":
        host = self._host_for(method, target)
        fields = {"Host": host} | ({"Content-Length": str(len(body))} if body else {})
        lines = [f"{name}: {value}\r\n" for name, value in (fields | (headers or {})).items()]
        return self.send(f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body)

    def head(self) -> Reply:
        return read_head(self._stream)

    def read(self, size: int) -> bytes:
        return read_exactly(self._stream, size)

    def reply(self) -> Reply:
        reply = self.head()
        try:
            framed = {"content-length", "transfer-encoding"} & set(reply.headers)
            reply.body = read_body(self._stream, reply.headers) if framed else self._stream.read()
        except (EOFError, ConnectionError):
            reply.whole = False
        return reply

    def rest(self) -> bytes:
        """All that comes until the server hangs up. Over TLS it must send close_notify."""
        rest = bytearray()
        try:
            while piece := self._stream.read1(65536):
                rest += piece
        except ConnectionResetError:
            if isinstance(self._socket, ssl.SSLSocket):
                raise
        return bytes(rest)

    def start_tls(self, host: str, ca: Path) -> "Wire":
        """CONNECT, then verify the certificate as strictly as Python 3.13 does."""
        reply = self.request("CONNECT", f"[{host}]:443" if ":" in host else f"{host}:443").head()
        if reply.status != 200:
            raise AssertionError(f"CONNECT was refused: {reply}")
        context = ssl.create_default_context(cafile=ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.options &= ~ssl.Options(getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0))
        self._stream.close()
        self._socket = context.wrap_socket(
            self._socket, server_hostname=host, suppress_ragged_eofs=False)
        self._stream = self._socket.makefile("rb")
        return self

    def certificate(self) -> str:
        """The server's, in PEM."""
        assert isinstance(self._socket, ssl.SSLSocket)
        return ssl.DER_cert_to_PEM_cert(self._socket.getpeercert(binary_form=True) or b"")

    def stop_sending(self) -> "Wire":
        self._socket.shutdown(socket.SHUT_WR)
        return self

    def abort(self) -> None:
        """Close with a reset, which the server notices at once."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def _host_for(self, method: str, target: str) -> str:
        if method == "CONNECT":
            return target
        if target.startswith(("http://", "https://")):
            return target.split("/")[2]
        if isinstance(self._socket, ssl.SSLSocket):
            return str(self._socket.server_hostname)
        return "{}:{}".format(*self._socket.getpeername())
