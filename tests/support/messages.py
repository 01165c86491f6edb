"""HTTP/1.1 messages as the origin sees them."""

from __future__ import annotations

import gzip
import time
from dataclasses import dataclass, field
from io import BufferedIOBase
from typing import Callable, Iterable, Literal
from urllib.parse import urlsplit

Framing = Literal["length", "chunked", "close"]


@dataclass
class Request:
    method: str
    scheme: str
    authority: str  # In lower case, without a default port.
    path: str
    query: str
    headers: dict[str, str]  # Names in lower case.
    body: bytes = field(repr=False)
    arrived: float = field(default_factory=time.monotonic, repr=False)
    status: int = 0
    sent: int = 0  # Bytes of the response's body.

    @property
    def host(self) -> str:
        return urlsplit(f"//{self.authority}").hostname or ""

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    @property
    def content(self) -> bytes:
        zipped = self.headers.get("content-encoding") == "gzip"
        return gzip.decompress(self.body) if zipped else self.body

    def is_under(self, url: str) -> bool:
        """Whether this asks, by either scheme, for the host, file or repository. "" is all."""
        prefix = url.split("://", 1)[-1].split("?")[0].rstrip("/")
        place = self.authority + self.path
        return not prefix or place == prefix or place.startswith((f"{prefix}/", f"{prefix}.git/"))


@dataclass
class Response:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: dict[str, str] = field(default_factory=dict)
    framing: Framing = "length"
    length: int | None = None  # Needed only for a streamed body with "length" framing.
    # Each is sent as a line of its own, after `headers`, so a name may be repeated.
    repeated_headers: list[tuple[str, str]] = field(default_factory=list)


Handler = Callable[[Request], Response]
Selector = Callable[[Request], bool]
# Stands in front of a handler. It may answer by itself, or change the request or the response.
Quirk = Callable[[Request, Handler], Response]


def asks_for_pack(request: Request) -> bool:
    return request.path.endswith("/git-upload-pack") and b"want " in request.content


def pkt_line(text: str) -> bytes:
    payload = text.encode()
    return b"%04x" % (len(payload) + 4) + payload


def read_line(stream: BufferedIOBase) -> str:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line.decode("latin-1").rstrip("\r\n")


def read_exactly(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def read_fields(stream: BufferedIOBase) -> dict[str, str]:
    fields: dict[str, str] = {}
    while line := read_line(stream):
        name, _, value = line.partition(":")
        name, value = name.lower(), value.strip()
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


def read_body(stream: BufferedIOBase, fields: dict[str, str]) -> bytes:
    if fields.get("transfer-encoding") != "chunked":
        return read_exactly(stream, int(fields.get("content-length", "0")))
    body = bytearray()
    while size := int(read_line(stream).split(";")[0], 16):
        body += read_exactly(stream, size)
        read_line(stream)
    read_fields(stream)
    return bytes(body)
