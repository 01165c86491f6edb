"""What a bad link does to a response."""

from __future__ import annotations

import threading
import time
from typing import Generator, Iterable

from .messages import Request, Selector
from .process import TIMEOUT

Pieces = Generator[bytes, None, None]


class Rule:
    """Applies to some requests, `times` times or for ever. `count` says how often it has."""

    def __init__(self, url: str, times: int | None = None, only: Selector | None = None) -> None:
        self.count = 0
        self._url = url
        self._times = times
        self._only = only
        self._lock = threading.Lock()

    def selects(self, request: Request) -> bool:
        return request.is_under(self._url) and (self._only is None or self._only(request))

    def take_turn(self) -> bool:
        with self._lock:
            if self.count == self._times:
                return False
            self.count += 1
            return True


class Fault(Rule):
    def before_head(self) -> None:
        pass

    def distort(self, body: Iterable[bytes]) -> Pieces:
        yield from body

    def lift(self) -> None:
        self._times = self.count


class FaultAtOffset(Fault):
    """Strikes one byte of a body. Bodies that end before it do not use up a turn."""

    def __init__(self, url: str, offset: int | None, times: int | None,
                 only: Selector | None) -> None:
        super().__init__(url, times, only)
        self._offset = offset

    def strike(self, rest: bytes) -> bytes:
        raise NotImplementedError

    def distort(self, body: Iterable[bytes]) -> Pieces:
        ahead = -1 if self._offset is None else self._offset
        for piece in body:
            if 0 <= ahead < len(piece) and self.take_turn():
                yield piece[:ahead]
                yield self.strike(piece[ahead:])
            else:
                yield piece
            ahead -= len(piece)


class Cut(FaultAtOffset):
    def strike(self, rest: bytes) -> bytes:
        raise ConnectionAbortedError


class Flip(FaultAtOffset):
    mask = 0xFF

    def strike(self, rest: bytes) -> bytes:
        return bytes([rest[0] ^ self.mask]) + rest[1:]


class Gate(FaultAtOffset):
    """Holds responses, before the head or inside the body, until it is opened."""

    def __init__(self, url: str, offset: int | None, times: int | None,
                 only: Selector | None) -> None:
        super().__init__(url, offset, times, only)
        self._arrivals = threading.Semaphore(0)
        self._opened = threading.Event()

    def wait_for_arrival(self, count: int = 1) -> None:
        for _ in range(count):
            if not self._arrivals.acquire(timeout=TIMEOUT):
                raise AssertionError(f"too few responses reached the gate on {self._url}")

    def open(self) -> None:
        self._opened.set()

    def lift(self) -> None:
        super().lift()
        self.open()

    def before_head(self) -> None:
        if self._offset is None and self.take_turn():
            self.strike(b"")

    def strike(self, rest: bytes) -> bytes:
        self._arrivals.release()
        self._opened.wait()
        return rest


class Throttle(Fault):
    """One link's bandwidth, shared by all the bodies that it selects."""

    def __init__(self, url: str, rate: float, only: Selector | None) -> None:
        super().__init__(url, None, only)
        self._rate = rate
        self._busy_until = 0.0

    def distort(self, body: Iterable[bytes]) -> Pieces:
        step = max(1, int(self._rate / 50))
        for piece in body:
            for start in range(0, len(piece), step):
                part = piece[start:start + step]
                if self.take_turn():
                    self._pace(len(part))
                yield part

    def _pace(self, size: int) -> None:
        with self._lock:
            now = time.monotonic()
            # A little credit, or the time spent sending would lower the rate.
            self._busy_until = max(self._busy_until, now - 0.02) + size / self._rate
            pause = self._busy_until - now
        time.sleep(max(0.0, pause))


class ConnectionThrottle(Fault):
    """Gives each body a bandwidth of its own."""

    def __init__(self, url: str, rate: float, only: Selector | None) -> None:
        super().__init__(url, None, only)
        self._rate = rate

    def distort(self, body: Iterable[bytes]) -> Pieces:
        own = Throttle("", self._rate, None)
        for part in own.distort(body):
            if not self.take_turn():
                own.lift()
            yield part
