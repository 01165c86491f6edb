"""One run's origin, mirror and users, and the meter on the link between them."""

import contextlib
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, TypeVar

from support import Authority, Client, Depmirror, Origin, ParentProxy, Result, Sandbox
from support.process import Argument

# Only a hang takes this many seconds.
TIME_LIMIT = 3600

Service = TypeVar("Service")


@dataclass(frozen=True)
class Transfer:
    """One command, and what it cost upstream. Sizes are of bodies, without HTTP or TLS framing."""

    result: Result
    seconds: float
    requests: int
    downloaded: int
    uploaded: int


class Rig:
    def __init__(self, root: Path) -> None:
        authority = Authority(root / "authority")
        self.sandbox = Sandbox(root)
        self.origin = Origin(authority)
        self.parent = ParentProxy(self.origin)
        self._depmirror = Depmirror(self.sandbox, self.parent.url, authority.certificate)
        self.direct = Client(self.sandbox).use_proxy(self.parent.url, authority.certificate)
        self._services: dict[object, Any] = {}
        self._running = contextlib.ExitStack()

    def shared(self, start: Callable[["Rig"], ContextManager[Service]]) -> Service:
        """Started by the first case that asks for it, and stopped with the rig."""
        if start not in self._services:
            self._services[start] = self._running.enter_context(start(self))
        service: Service = self._services[start]
        return service

    def serve(self, *settings: str) -> Client:
        """Start or restart the mirror, and return a user behind it.

        The suite's steady settings are left out, so timeouts and backoff are the defaults.
        """
        self.stop()
        mirror = self._depmirror
        process = mirror.start(
            "serve", "--listen", "127.0.0.1:0", "--data", mirror.data,
            "--upstream-ca", mirror.upstream_ca, "--parent-proxy", self.parent.url,
            *(word for setting in settings for word in ("--set", setting)))
        return mirror.watch(process).client()

    def stop(self) -> None:
        """Stop the mirror, which must exit cleanly."""
        self._depmirror.stop()

    def meter(self, client: Client, *argv: Argument) -> Transfer:
        self.origin.wait_until_idle()
        self.origin.forget_requests()
        start = time.monotonic()
        result = client.start(*argv).finish(None, TIME_LIMIT)
        elapsed = time.monotonic() - start
        requests = self.origin.requests()
        return Transfer(result, elapsed, len(requests), self.origin.bytes_sent(),
                        sum(len(request.body) for request in requests))

    @contextlib.contextmanager
    def without_upstream(self) -> Iterator[None]:
        """What is served in here must come from a cache."""
        self.origin.wait_until_idle()
        self.origin.forget_requests()
        yield
        if requests := self.origin.requests():
            raise AssertionError(f"a warm cache asked upstream for {requests[0].url}")

    def close(self) -> None:
        try:
            self._running.close()
        finally:
            self.sandbox.close()
            self.parent.close()
            self.origin.close()


@contextlib.contextmanager
def open_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="depmirror-bench-") as root:
        with contextlib.closing(Rig(Path(root))) as rig:
            yield rig
            rig.stop()
