"""The binary under test, and the checks that every one of its processes must pass."""

from __future__ import annotations

import json
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence, Union

from .client import CLIENT_PATH, Client
from .content import sha256
from .process import Argument, Process, Result, eventually
from .sandbox import Sandbox, run_tool
from .wire import Wire

PROJECT = Path(__file__).resolve().parents[2]
BINARY = PROJECT / os.environ.get("DEPMIRROR_BIN", "build/depmirror")
SANITIZED = os.environ.get("DEPMIRROR_SANITIZED") == "1"
HOST_PATH = os.environ.get("DEPMIRROR_HOST_PATH")

ACCESS_METHODS = ("proxy", "tls", "gateway")

# With these, what a test sees does not depend on how fast the machine is. A backfill starts after
# one idle second, which on a busy machine can fall between two requests of one clone. It would
# then use up the faults and gates that the test has set for the client's fetch.
STEADY_SETTINGS = {"refresh.after": "0s", "refresh.wait": "30s", "refresh.limit": "60s",
                   "upstream.stall": "30s", "upstream.backoff": "10ms", "serve.drain": "0s",
                   "git.backfill": "off"}
BACKFILL = {"git.backfill": "on"}

INSTRUMENTATION = ("ASAN_", "UBSAN_", "LSAN_", "TSAN_", "GCOV_", "LLVM_PROFILE_")
SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")
REQUEST_LINE = re.compile(
    r"\S+ (\S+) ([A-Z]+) (\S+) (\d{3}) (hit|miss|refreshed|stale|pass|tunnel|page|error)"
    r" (\d+) (\d+) (\d+)$")

Settings = Mapping[str, Union[str, Sequence[str]]]


def pin_ref(url: str, ref: str, value: str) -> str:
    return f"git {url} {ref} {value}"


def pin_file(url: str, content: bytes) -> str:
    return f"file {url} sha256:{sha256(content)} {len(content)}"


def client_of(sandbox: Sandbox, url: str, ca: Path, access_method: str,
              protocol: int | None) -> Client:
    client = Client(sandbox)
    if protocol is not None:
        client.add_git_config(f"[protocol]\nversion = {protocol}\n")
    if access_method == "gateway":
        return client.use_gateway(url)
    if access_method == "proxy":
        return client.use_proxy(url).use_plain_http()
    assert access_method == "tls", access_method
    return client.use_proxy(url, ca)


@dataclass
class LoggedRequest:
    client: str
    method: str
    url: str
    status: int
    outcome: str
    size: int
    milliseconds: int
    retries: int


class Server:
    """A running `depmirror serve`."""

    def __init__(self, sandbox: Sandbox, process: Process, data: Path) -> None:
        self.process = process
        self.killed = False
        self.ca = data / "ca/ca.pem"
        self._sandbox = sandbox
        self._wires: list[Wire] = []
        line = process.wait_for_line("listening on http://")
        found = re.search(r"listening on (http://\[?([0-9a-f.:]+?)\]?:(\d+))(?![\d:\]])", line)
        assert found, line
        self.url, self.host, self.port = found[1], found[2], int(found[3])

    def client(self, access_method: str = "tls", *, protocol: int | None = None) -> Client:
        """A new user. With "tls", the default, http:// URLs go through the plain proxy."""
        return client_of(self._sandbox, self.url, self.ca, access_method, protocol)

    def wire(self) -> Wire:
        self._wires.append(Wire(self.host, self.port))
        return self._wires[-1]

    @property
    def log(self) -> str:
        return self.process.stderr

    def wait_for_log(self, *fragments: str, count: int = 1) -> str:
        return self.process.wait_for_line(*fragments, count=count)

    def wait_until_complete(self, url: str) -> None:
        self.wait_for_log("completed ", url.removeprefix("https://"))

    def requests(self) -> list[LoggedRequest]:
        matches = filter(None, map(REQUEST_LINE.search, self.process.lines()))
        return [LoggedRequest(m[1], m[2], m[3], int(m[4]), m[5], int(m[6]), int(m[7]), int(m[8]))
                for m in matches]

    def metrics(self) -> dict[str, float]:
        """By name, with the labels as they are written."""
        wire = Wire(self.host, self.port)
        lines = wire.request("GET", "/-/metrics").reply().text.splitlines()
        wire.close()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def wait_until_saved(self) -> None:
        eventually(lambda: not self.metrics()["depmirror_bucket_pending"], "all is in the bucket")

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def stop(self, number: int = signal.SIGTERM) -> None:
        self.process.send_signal(number)
        try:
            self.process.finish()
        finally:
            self._close_wires()

    def kill(self) -> None:
        """`kill -9`, which leaves its children and its files as they are."""
        assert self.process.running, self.log
        self.killed = True
        self.process.send_signal(signal.SIGKILL)
        self.process.finish(-signal.SIGKILL)
        self._close_wires()

    def _close_wires(self) -> None:
        for wire in self._wires:
            wire.close()


class Depmirror:
    """One mirror directory, and the commands run on it."""

    def __init__(self, sandbox: Sandbox, parent_url: str, upstream_ca: Path) -> None:
        self.binary = BINARY
        self.data = sandbox.path("mirror-data")
        self.env = sandbox.environment()
        if HOST_PATH:
            self.env["PATH"] = f"{HOST_PATH}:{self.env['PATH']}"
        self.home = Path(self.env["HOME"])
        self.parent_url: str | None = parent_url
        self.upstream_ca = upstream_ca
        self._sandbox = sandbox
        self._processes: list[Process] = []
        self._servers: list[Server] = []

    # Commands, with no options added

    def start(self, *arguments: Argument, env: Mapping[str, str] | None = None,
              wrapper: Sequence[Argument] = ()) -> Process:
        variables = {"UBSAN_OPTIONS": "print_stacktrace=1"} | dict(env or self.env) | {
            name: value for name, value in os.environ.items() if name.startswith(INSTRUMENTATION)}
        argv = [*wrapper, self.binary, *arguments]
        self._processes.append(self._sandbox.start(argv, variables, self.home))
        return self._processes[-1]

    def run(self, *arguments: Argument, status: int | None = 0,
            env: Mapping[str, str] | None = None, wrapper: Sequence[Argument] = ()) -> Result:
        return self.start(*arguments, env=env, wrapper=wrapper).finish(status)

    def watch(self, process: Process, data: Path | None = None) -> Server:
        """Wait until a `serve` is ready, and stop it after the test."""
        self._servers.append(Server(self._sandbox, process, data or self.data))
        return self._servers[-1]

    def forget(self, process: Process) -> None:
        """Leave out of the verdict a command that the test has killed."""
        self._processes.remove(process)

    # Commands on this mirror, behind the parent proxy

    def options(self, settings: Settings | None = None) -> list[Argument]:
        options: list[Argument] = ["--data", self.data, "--upstream-ca", self.upstream_ca]
        if self.parent_url:
            options += ["--parent-proxy", self.parent_url]
        merged: Settings = {**STEADY_SETTINGS, **(settings or {})}
        for key, values in merged.items():
            for value in [values] if isinstance(values, str) else values:
                options += ["--set", f"{key}={value}"]
        return options

    def serve(self, *arguments: Argument, settings: Settings | None = None,
              listen: str = "127.0.0.1:0", env: Mapping[str, str] | None = None,
              wrapper: Sequence[Argument] = ()) -> Server:
        return self.watch(self.start("serve", "--listen", listen, *self.options(settings),
                                     *arguments, env=env, wrapper=wrapper))

    def restart(self, *arguments: Argument, settings: Settings | None = None) -> Server:
        """Stop every server, and start one with these options."""
        self.stop()
        return self.serve(*arguments, settings=settings)

    def stop(self) -> None:
        for server in self._servers:
            if not server.killed:
                server.stop()

    def start_sync(self, *arguments: Argument, settings: Settings | None = None,
                   env: Mapping[str, str] | None = None) -> Process:
        return self.start("sync", *self.options(settings), *arguments, env=env)

    def sync(self, *arguments: Argument, settings: Settings | None = None,
             status: int | None = 0, env: Mapping[str, str] | None = None) -> Result:
        return self.start_sync(*arguments, settings=settings, env=env).finish(status)

    def start_build(self, *command: Argument, options: Sequence[Argument] = (),
                    env: Mapping[str, str] | None = None) -> Process:
        """`depmirror run`, in the home directory, where its lock is."""
        variables = dict(env or self.env)
        if CLIENT_PATH:
            variables["PATH"] = f"{CLIENT_PATH}:{variables['PATH']}"
        return self.start("run", *self.options(), *options, "--", *command, env=variables)

    def build(self, script: str, *options: Argument, status: int | None = 0,
              env: Mapping[str, str] | None = None) -> Result:
        """Run shell code under `depmirror run`, in an empty directory."""
        script = f'set -e; cd "{self._sandbox.directory("work")}"\n{script}'
        return self.start_build("sh", "-c", script, options=options, env=env).finish(status)

    @property
    def lock(self) -> Path:
        return self.home / "depmirror.lock"

    def pins(self) -> list[str]:
        """The lines of the lock, without its header and the marks of used versions."""
        lines = self.lock.read_text().splitlines()[1:]
        return [line for line in lines if not line.startswith(("# used: ", "# replaced: "))]

    def move_to_an_empty_mirror(self) -> None:
        self.stop()
        self.data = self._sandbox.path("mirror-data")

    def status(self) -> Any:
        return json.loads(self.run("status", "--data", self.data, "--json").stdout)

    def write_lock(self, *lines: str) -> Path:
        path = self._sandbox.path("lock")
        path.write_text("".join(f"{line}\n" for line in ["# depmirror lock 1", *sorted(lines)]))
        return path

    def write_config(self, text: str) -> Path:
        path = self._sandbox.path("config")
        path.write_bytes(text.encode())
        return path

    # The store

    def bare(self, url: str) -> Path:
        scheme, name = url.split("://")
        return self.data / ("git" if scheme == "https" else "git-http") / f"{name}.git"

    def stored_files(self) -> list[Path]:
        return [path for path in self.data.glob("files/sha256/**/*") if path.is_file()]

    def holds(self, text: bytes) -> bool:
        """Whether any file in the mirror's directory has these bytes in it."""
        return any(text in path.read_bytes() for path in self.data.rglob("*") if path.is_file())

    def check_store(self) -> None:
        """Every published repository passes fsck, and every download matches its name."""
        for top in ("git", "git-http"):
            for head in self.data.glob(f"{top}/**/*.git/HEAD"):
                run_tool("git", "--git-dir", head.parent, "-c", "fsck.missingEmail=ignore",
                         "fsck", "--full", "--no-dangling")
        for path in self.stored_files():
            if sha256(path) not in "".join(path.parts[-2:]):
                raise AssertionError(f"{path} does not hold what its name says")

    # The verdict

    def transcript(self) -> str:
        return "\n".join(f"$ {each.command}\n{each.stderr[-6000:]}" for each in self._processes)

    def close(self) -> None:
        """Fail on a crash, a sanitizer's report, an unclean stop or a damaged store."""
        servers = {server.process: server for server in self._servers}
        problems = []
        for process in self._processes:
            server = servers.get(process)
            try:
                if server is None:
                    process.send_signal(signal.SIGTERM)
                    result = process.finish(None)
                    passes_status_on = f"{self.binary} run " in process.command
                    if result.status < 0 or (result.status > 2 and not passes_status_on):
                        problems.append(repr(result))
                elif not server.killed:
                    server.stop()
            except AssertionError as error:
                problems.append(str(error))
            output = process.stdout + process.stderr
            if report := SANITIZER_REPORT.search(output):
                problems.append(f"`{process.command}`:\n{output[max(0, report.start() - 200):]}")
        if problems:
            raise AssertionError("\n\n".join(problems))
        self.check_store()
