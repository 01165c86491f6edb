"""A server's processes: starting and stopping them, and what they use."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from support.process import TIMEOUT, Argument

from ..rig import TIME_LIMIT
from ..rounds import Cost

# A server that uses less than this share of a core is idle.
IDLE = 0.01
# Among the fields of /proc/PID/stat that follow the name.
PARENT, CHILD_FAULTS, RESIDENT_PAGES = 1, 8, 21


def program(name: str) -> str:
    """An ordinary user's PATH lacks the directories that servers are in."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/lib/squid")
    if not path:
        raise AssertionError(f"{name} is missing; run scripts/install-packages.sh bench")
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _stat(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _own_cpu(pid: int) -> float:
    """To the nanosecond, ended threads included. The id is what clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


class Daemon:
    def __init__(self, argv: Sequence[Argument], env: Mapping[str, str], log: Path,
                 user: int | None = None) -> None:
        self.log = log
        self._name = Path(argv[0]).name
        with log.open("ab") as stream:
            self._popen = subprocess.Popen(
                argv, env=env, cwd=log.parent, start_new_session=True, user=user, group=user,
                stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)
        self._pid = self._popen.pid
        self._child_faults = "0"
        self._reaped_cpu = 0.0

    @property
    def pid(self) -> int:
        return self._pid

    def wait_until(self, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not ready():
            if self._popen.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{self._name} did not start:\n{self._last_words()}")
            time.sleep(0.0005)

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def stop(self, *, cleanly: bool = False) -> None:
        self._popen.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(TIMEOUT)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        if (status := self._popen.wait()) != 0 and cleanly:
            raise AssertionError(f"{self._name} exited {status}:\n{self._last_words()}")

    def cpu(self) -> float:
        """Seconds so far, with those of its living descendants and of all that it has reaped."""
        if self._popen.poll() is not None:
            raise AssertionError(f"{self._name} has died:\n{self._last_words()}")
        total = self._cpu_of_reaped() + _own_cpu(self._pid)
        for pid in self.descendants():
            with contextlib.suppress(OSError):
                total += _own_cpu(pid)
        return total

    def peak_memory(self) -> int:
        """Its own peak, and what its descendants hold now."""
        status = Path(f"/proc/{self._pid}/status").read_text()
        total = int(status.split("VmHWM:")[1].split()[0]) * 1024
        for pid in self.descendants():
            with contextlib.suppress(OSError):
                total += int(_stat(pid)[RESIDENT_PAGES]) * os.sysconf("SC_PAGE_SIZE")
        return total

    def descendants(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError, IndexError):
                children.setdefault(int(_stat(pid)[PARENT]), []).append(pid)
        family = [self._pid]
        for pid in family:
            family += children.get(pid, [])
        return family[1:]

    def _cpu_of_reaped(self) -> float:
        # /proc has this only in 10 ms ticks, but wait4 reports it in microseconds for a process
        # that stops. Every child has page faults, so their count says when to ask again.
        if (faults := _stat(self._pid)[CHILD_FAULTS]) != self._child_faults:
            os.kill(self._pid, signal.SIGSTOP)
            try:
                usage = os.wait4(self._pid, os.WUNTRACED)[2]
                self._reaped_cpu = usage.ru_utime + usage.ru_stime - _own_cpu(self._pid)
            finally:
                os.kill(self._pid, signal.SIGCONT)
            self._child_faults = faults
        return self._reaped_cpu

    def _last_words(self) -> str:
        with self.log.open("rb") as stream:
            stream.seek(max(0, self.log.stat().st_size - 3000))
            return stream.read().decode(errors="replace")


@contextlib.contextmanager
def running(daemon: Daemon, ready: Callable[[], object], *,
            cleanly: bool = False) -> Iterator[Daemon]:
    try:
        daemon.wait_until(ready)
        yield daemon
    finally:
        daemon.stop(cleanly=cleanly)


class Service:
    """A port, and a meter on the processes behind it."""

    def __init__(self, port: int, cpu: Callable[[], float]) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self._cpu = cpu

    def settle(self, quiet: float = 0.05) -> float:
        """Wait until it has been idle for so many seconds, and return its CPU time."""
        deadline = time.monotonic() + TIME_LIMIT
        now = self._cpu()
        while time.monotonic() < deadline:
            time.sleep(quiet)
            before, now = now, self._cpu()
            if abs(now - before) < IDLE * quiet:
                return now
        raise AssertionError(f"the server at {self.url} never became idle")

    def meter(self, work: Callable[[], float]) -> Cost:
        """`work` returns how many units it did. CPU that is spent after it returns counts too."""
        cpu, start = self.settle(), time.monotonic()
        units = work()
        wall = time.monotonic() - start
        return Cost(wall / units, (self.settle() - cpu) / units)
