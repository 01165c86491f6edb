"""A scripted upstream that plays every `.test` host, over HTTP and HTTPS.

Resources answer both schemes. Faults and canned answers select requests by a URL that names a
host, a file or a repository; "" selects everything.
"""

from __future__ import annotations

import threading
from http import HTTPStatus
from pathlib import Path
from typing import Callable, Generator, Iterable, Literal, TypeVar

from .certificates import Authority
from .connection import Connection, Listener
from .faults import ConnectionThrottle, Cut, Fault, Flip, Gate, Rule, Throttle
from .messages import Framing, Handler, Quirk, Request, Response, Selector, asks_for_pack
from .process import SHORT_SECONDS, TIMEOUT
from .resources import Directory, Download, GitService, split_git_path

# down: the parent proxy cannot connect. resetting: connections are reset. silent: they hang.
Outage = Literal["down", "resetting", "silent"]

AnyFault = TypeVar("AnyFault", bound=Fault)

TLS_HANDSHAKE = b"\x16"


def _place(url: str) -> str:
    return url.split("://", 1)[-1].split("?")[0]


class Origin:
    def __init__(self, authority: Authority) -> None:
        self.authority = authority
        self._changed = threading.Condition()
        self._requests: list[Request] = []
        self._answering = 0
        self._downloads: dict[str, Download] = {}
        self._repositories: dict[str, GitService] = {}
        self._directories: list[Directory] = []
        self._routes: list[tuple[Rule, Handler]] = []
        self._scripts: dict[str, Callable[[Connection], None]] = {}
        self._quirks: list[tuple[Rule, Quirk]] = []
        self._faults: list[Fault] = []
        self._outages: dict[str, tuple[Outage, Rule]] = {}
        self._certificates: dict[str, tuple[Authority, str]] = {}
        self._listener = Listener(lambda connection: self.converse(connection, "127.0.0.1"))
        # Reaches the origin, by either scheme, without the parent proxy.
        self.address = f"127.0.0.1:{self._listener.port}"

    def close(self) -> None:
        self._listener.close()
        self.heal()

    # Content

    def add_file(self, url: str, content: bytes | Path, *, headers: dict[str, str] | None = None,
                 framing: Framing = "length", ranges: bool = True, etag: bool = True,
                 modified: str | None = None) -> str:
        """Serve, or replace, a download whatever the query. A path is read piece by piece."""
        self._downloads[_place(url)] = Download(
            url, content, headers or {}, framing, ranges, etag, modified)
        return url

    def add_repository(self, url: str, path: Path, *, protocol: int = 2, filters: bool = True,
                       wants_by_id: bool = True, dumb: bool = False) -> str:
        service = GitService(path, protocol, filters, wants_by_id, dumb)
        self._repositories[_place(url).removesuffix(".git")] = service
        return url

    def add_directory(self, url: str, path: Path, *, protocol: int = 2, filters: bool = True,
                      wants_by_id: bool = True) -> str:
        self._directories.append(Directory(url, GitService(path, protocol, filters, wants_by_id)))
        return url

    def remove(self, url: str) -> None:
        if self._downloads.pop(_place(url), None) is None:
            del self._repositories[_place(url).removesuffix(".git")]

    def content_for(self, request: Request) -> Response:
        """The answer that no route has overridden."""
        place = request.authority + request.path
        if place in self._downloads:
            return self._downloads[place](request)
        if (parts := split_git_path(place)) and parts[0] in self._repositories:
            return self._repositories[parts[0]](request, parts[1])
        for directory in self._directories:
            if request.is_under(directory.url):
                return directory(request)
        return Response(404, b"no such thing\n", {"Content-Type": "text/plain"})

    # Scripted answers; the newest that applies wins.

    def route(self, url: str, handler: Handler, *, times: int | None = None,
              only: Selector | None = None) -> Rule:
        rule = Rule(url, times, only)
        self._routes.insert(0, (rule, handler))
        return rule

    def answer(self, url: str, status: int, body: bytes = b"",
               headers: dict[str, str] | None = None, *, times: int | None = None,
               only: Selector | None = None) -> Rule:
        return self.route(
            url, lambda _: Response(status, body, dict(headers or {})), times=times, only=only)

    def redirect(self, url: str, target: str, status: int = 302) -> Rule:
        return self.answer(url, status, headers={"Location": target},
                           only=lambda request: _place(request.url) == _place(url))

    def require(self, url: str, header: str, value: str) -> Rule:
        return self.answer(url, 401, b"who is asking?\n", {"WWW-Authenticate": 'Basic realm="x"'},
                           only=lambda request: request.headers.get(header.lower()) != value)

    def take_over(self, host: str, script: Callable[[Connection], None]) -> None:
        """Hand each tunnel to this host to the script, after any TLS handshake."""
        self._scripts[host] = script

    def add_quirks(self, url: str, *quirks: Quirk, only: Selector | None = None) -> None:
        """Put these in front of routes, content and earlier quirks. The first is outermost."""
        self._quirks[:0] = [(Rule(url, None, only), quirk) for quirk in quirks]

    # The link

    def cut(self, url: str, after: int, *, times: int | None = None,
            only: Selector | None = None) -> Cut:
        """Close the connection once a body has carried this many bytes."""
        return self._add_fault(Cut(url, after, times, only))

    def flip(self, url: str, at: int, *, mask: int = 0xFF, times: int | None = None,
             only: Selector | None = None) -> Flip:
        flip = Flip(url, at, times, only)
        flip.mask = mask
        return self._add_fault(flip)

    def hold(self, url: str, after: int | None = None, *, times: int | None = None,
             only: Selector | None = None) -> Gate:
        """Fall silent after this many bytes of a body, or before the head."""
        return self._add_fault(Gate(url, after, times, only))

    def throttle(self, url: str, rate: float, *, only: Selector | None = None) -> Throttle:
        """Carry this many bytes a second."""
        return self._add_fault(Throttle(url, rate, only))

    def throttle_each(self, url: str, rate: float, *,
                      only: Selector | None = None) -> ConnectionThrottle:
        """Carry this many bytes a second on each connection."""
        return self._add_fault(ConnectionThrottle(url, rate, only))

    def trickle(self, url: str, size: int, *, only: Selector | None = None) -> Throttle:
        """Make a body of this size take twice SHORT_TIMEOUT, with no long gap in it."""
        return self.throttle(url, size / (2 * SHORT_SECONDS), only=only)

    def fail(self, outage: Outage = "down", host: str = "", *, times: int | None = None) -> None:
        """Take one host, or all of them, off the network, for so many connections or for good."""
        with self._changed:
            self._outages[host] = (outage, Rule(host, times))
            self._changed.notify_all()

    def present_certificate(self, host: str, authority: Authority, name: str) -> None:
        self._certificates[host] = (authority, name)

    def heal(self) -> None:
        """Undo every scripted answer, fault and outage."""
        with self._changed:
            for fault in self._faults:
                fault.lift()
            self._faults, self._routes, self._outages, self._certificates = [], [], {}, {}
            self._changed.notify_all()

    def suffers(self, host: str, *outages: Outage) -> bool:
        """Whether one of these outages strikes the host now, which uses up one of its times."""
        with self._changed:
            current = self._outages.get(host, self._outages.get(""))
            return current is not None and current[0] in outages and current[1].take_turn()

    # What happened

    def requests(self, url: str = "", only: Selector | None = None) -> list[Request]:
        return [request for request in list(self._requests)
                if request.is_under(url) and (only is None or only(request))]

    def pack_requests(self, url: str = "") -> list[Request]:
        return self.requests(url, asks_for_pack)

    def bytes_sent(self, url: str = "") -> int:
        return sum(request.sent for request in self.requests(url))

    def wait_for_request(self, url: str = "", only: Selector | None = None,
                         count: int = 1) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests(url, only)) >= count, TIMEOUT):
                raise AssertionError(f"the origin never had {count} requests for {url!r}")

    def wait_until_idle(self) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._answering == 0, TIMEOUT):
                raise AssertionError("the origin never finished its responses")

    def forget_requests(self) -> None:
        self._requests.clear()

    # Serving

    def converse(self, connection: Connection, host: str) -> None:
        self._suffer_outage(connection, host)
        if connection.peek() == TLS_HANDSHAKE:
            authority, name = self._certificates.get(host, (self.authority, host))
            connection.start_tls(authority.context(name))
        if host in self._scripts:
            self._scripts[host](connection)
            return
        while self.respond(connection, connection.read_request()):
            pass

    def respond(self, connection: Connection, request: Request) -> bool:
        """Answer one request, and say whether the connection can take another."""
        self._suffer_outage(connection, request.host)
        with self._changed:
            faults = [fault for fault in self._faults if fault.selects(request)]
            self._requests.append(request)
            self._answering += 1
            self._changed.notify_all()
        try:
            return self._answer(connection, request, faults)
        finally:
            with self._changed:
                self._answering -= 1
                self._changed.notify_all()

    def _answer(self, connection: Connection, request: Request, faults: list[Fault]) -> bool:
        for fault in faults:
            fault.before_head()
        response = self._handle(request, list(self._quirks))
        request.status = response.status
        self._suffer_outage(connection, request.host)
        try:
            connection.send(_head(response))
            if request.method != "HEAD" and response.status not in (204, 304):
                self._send_body(connection, request, response, faults)
        finally:
            if isinstance(response.body, Generator):
                response.body.close()
        if response.framing == "close" or request.headers.get("connection") == "close":
            connection.say_goodbye()
            return False
        return True

    def _handle(self, request: Request, quirks: list[tuple[Rule, Quirk]]) -> Response:
        for index, (rule, quirk) in enumerate(quirks):
            if rule.selects(request):
                return quirk(request, lambda changed: self._handle(changed, quirks[index + 1:]))
        handler = next((handler for rule, handler in list(self._routes)
                        if rule.selects(request) and rule.take_turn()), self.content_for)
        return handler(request)

    def _send_body(self, connection: Connection, request: Request, response: Response,
                   faults: list[Fault]) -> None:
        body: Iterable[bytes] = (
            [response.body] if isinstance(response.body, bytes) else response.body)
        for fault in faults:
            body = fault.distort(body)
        chunked = response.framing == "chunked"
        for piece in filter(None, body):
            self._suffer_outage(connection, request.host)
            request.sent += len(piece)
            connection.send(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            connection.send(b"0\r\n\r\n")

    def _suffer_outage(self, connection: Connection, host: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.suffers(host, "silent"))
            if self.suffers(host, "down", "resetting"):
                connection.reset_on_close()
                raise ConnectionAbortedError

    def _add_fault(self, fault: AnyFault) -> AnyFault:
        with self._changed:
            self._faults.append(fault)
        return fault


def _head(response: Response) -> bytes:
    headers = dict(response.headers)
    if response.framing == "chunked":
        headers["Transfer-Encoding"] = "chunked"
    elif response.framing == "close":
        headers["Connection"] = "close"
    elif response.status not in (204, 304):
        size = len(response.body) if isinstance(response.body, bytes) else response.length
        headers["Content-Length"] = str(size)
    lines = [f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}"]
    lines += [f"{name}: {value}" for name, value in [*headers.items(), *response.repeated_headers]]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")
