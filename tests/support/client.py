"""A user at a shell, with a home directory and the real git, curl, wget, CMake and pip."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Mapping

from .process import Argument, Process, Result
from .repository import parse_refs
from .sandbox import Sandbox
from .wire import Reply, read_head

CLIENT_PATH = os.environ.get("DEPMIRROR_CLIENT_PATH")


class Client:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._prefix = "https://"
        self.env = sandbox.environment() | {"no_proxy": "127.0.0.1,::1"}
        self.home = Path(self.env["HOME"])
        self.add_git_config("[gc]\nauto = 0\n[maintenance]\nauto = false\n[core]\nfsync = none\n")

    # Settings

    def use_proxy(self, url: str, ca: Path | None = None) -> "Client":
        self.env.pop("no_proxy", None)
        self.env |= {"http_proxy": url, "https_proxy": url}
        return self.trust(ca) if ca else self

    def trust(self, ca: Path) -> "Client":
        for name in ("GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "PIP_CERT"):
            self.env[name] = str(ca)
        (self.home / ".wgetrc").write_text(f"ca_certificate = {ca}\n")
        return self

    def use_plain_http(self) -> "Client":
        self._prefix = "http://"
        return self

    def use_gateway(self, url: str) -> "Client":
        self._prefix = f"{url}/"
        self.add_git_config(f'[url "{url}/"]\ninsteadOf = https://\n')
        return self

    def add_git_config(self, text: str) -> None:
        with (self.home / ".gitconfig").open("a") as config:
            config.write(text)

    def address(self, url: str) -> str:
        """How this user spells an https:// URL."""
        return self._prefix + url.removeprefix("https://")

    def source(self, script: str) -> Result:
        """Run shell code, and keep the variables that it leaves."""
        dump = self._sandbox.path("environment")
        result = self.run("sh", "-c", f'{script}\nstatus=$?\nenv -0 > "{dump}"\nexit $status')
        pairs = (entry.split("=", 1) for entry in dump.read_text().split("\0") if entry)
        self.env = {name: value for name, value in pairs if name not in ("PWD", "OLDPWD", "_")}
        return result

    # Programs

    def start(self, *argv: Argument, cwd: Path | None = None,
              env: Mapping[str, str] | None = None) -> Process:
        variables = self.env | dict(env or {})
        if CLIENT_PATH and argv[0] in ("git", "cmake"):
            variables["PATH"] = f"{CLIENT_PATH}:{variables['PATH']}"
        return self._sandbox.start(argv, variables, cwd or self.home)

    def run(self, *argv: Argument, status: int | None = 0, cwd: Path | None = None,
            env: Mapping[str, str] | None = None) -> Result:
        return self.start(*argv, cwd=cwd, env=env).finish(status)

    def fail(self, *argv: Argument, cwd: Path | None = None) -> str:
        """Run a command that must fail, and return its complaint."""
        result = self.run(*argv, status=None, cwd=cwd)
        if result.status == 0:
            raise AssertionError(f"expected a failure, but {result!r}")
        return result.stderr

    def start_clone(self, url: str, *options: str) -> tuple[Process, "Checkout"]:
        path = self._sandbox.path("clone")
        process = self.start("git", "clone", "--template=", "--progress", *options, url, path)
        return process, Checkout(self, path)

    def clone(self, url: str, *options: str) -> "Checkout":
        process, checkout = self.start_clone(url, *options)
        checkout.transcript = process.finish().stderr
        return checkout

    def fail_to_clone(self, url: str, *options: str) -> str:
        return self.fail("git", "clone", *options, url, self._sandbox.path("clone"))

    def init(self, url: str) -> "Checkout":
        """An empty repository whose `origin` is the URL."""
        checkout = Checkout(self, self._sandbox.directory("clone"))
        checkout.git("init", "--template=")
        checkout.git("remote", "add", "origin", url)
        return checkout

    def fetch_commit(self, url: str, commit: str, *options: str) -> "Checkout":
        checkout = self.init(url)
        checkout.git("fetch", *options, "origin", commit)
        checkout.git("checkout", "--detach", "FETCH_HEAD")
        return checkout

    def ls_remote(self, url: str, *patterns: str) -> dict[str, str]:
        return parse_refs(self.run("git", "ls-remote", url, *patterns).stdout)

    def curl(self, url: str, *options: Argument) -> Reply:
        """The last response that curl saw, whatever its status."""
        heads, body = self._sandbox.path("heads"), self._sandbox.path("body")
        result = self.run("curl", "--silent", "--show-error", "--globoff", "--path-as-is",
                          "--suppress-connect-headers", "--dump-header", heads, "--output", body,
                          *options, url, status=None)
        dumped = heads.read_bytes() if heads.exists() else b""
        reply, stream = Reply(reason=result.stderr), io.BytesIO(dumped)
        while b"\r\n\r\n" in dumped[stream.tell():]:
            reply = read_head(stream)
        reply.body = body.read_bytes() if body.exists() else b""
        reply.whole = result.status == 0
        return reply

    def download(self, url: str, *options: Argument) -> bytes:
        reply = self.curl(url, *options)
        if not reply.ok:
            raise AssertionError(f"cannot download {url}: {reply} {reply.text[:500]!r}")
        return reply.body

    def wget(self, url: str) -> bytes:
        path = self._sandbox.path("body")
        self.run("wget", "--tries=1", "--output-document", path, url)
        return path.read_bytes()

    def pip_install(self, index: str, requirement: str) -> Path:
        target = self._sandbox.path("site")
        self.run("/usr/bin/python3", "-m", "pip", "install", "--no-cache-dir", "--retries=0",
                 "--no-compile", "--index-url", index, "--target", target, requirement)
        return target


class Checkout:
    def __init__(self, client: Client, path: Path) -> None:
        self.client = client
        self.path = path
        self.transcript = ""  # What `git clone` told the user.

    def git(self, *arguments: Argument) -> str:
        return self.client.run("git", *arguments, cwd=self.path).stdout.strip()

    def fail(self, *arguments: Argument) -> str:
        return self.client.fail("git", *arguments, cwd=self.path)

    def id(self, revision: str) -> str:
        return self.git("rev-parse", "--verify", revision)

    @property
    def head(self) -> str:
        return self.id("HEAD")

    @property
    def branch(self) -> str:
        return self.git("symbolic-ref", "--short", "HEAD")

    @property
    def depth(self) -> int:
        return int(self.git("rev-list", "--count", "HEAD"))

    def verified_head(self) -> str:
        """HEAD, once `git fsck` has found every object present and sound."""
        self.git("fsck", "--full")
        return self.head

    def read(self, name: str) -> str:
        return (self.path / name).read_text()
