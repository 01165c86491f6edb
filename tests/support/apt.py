"""A signed apt repository on the origin, and the real apt-get with a state of its own."""

from __future__ import annotations

import email.utils
import gzip
import hashlib
import lzma
import shutil
import tempfile
from pathlib import Path
from typing import Iterable

from .content import sha256, tarball
from .origin import Origin
from .sandbox import Sandbox, run_tool

HAVE_APT = all(map(shutil.which, ("apt-get", "gpg", "gpg-agent")))
EPOCH = 1_700_000_000


def deb(name: str, version: str) -> bytes:
    members = {"debian-binary": b"2.0\n",
               "control.tar.gz": tarball({"./control": _control(name, version).encode()}),
               "data.tar.gz": tarball({f"./{name}": version.encode()})}
    return b"!<arch>\n" + b"".join(
        f"{member:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n".encode()
        + content + b"\n" * (len(content) % 2) for member, content in members.items())


def _control(name: str, version: str) -> str:
    return (f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
            "Maintainer: Tester <tester@origin.test>\nDescription: a test\n")


class Signer:
    """An OpenPGP key. Close it, which ends its agent."""

    def __init__(self) -> None:
        self._home = Path(tempfile.mkdtemp())  # A socket's path must be short.
        self._gpg("--passphrase=", "--quick-generate-key", "tester@origin.test", "ed25519")
        self.keyring = self._home / "key.gpg"
        self._gpg("--output", str(self.keyring), "--export")

    def sign(self, text: bytes, *, detached: bool) -> bytes:
        return self._gpg("--armor", "--detach-sign" if detached else "--clearsign", stdin=text)

    def close(self) -> None:
        run_tool("gpgconf", "--homedir", self._home, "--kill", "gpg-agent")
        shutil.rmtree(self._home, ignore_errors=True)

    def _gpg(self, *arguments: str, stdin: bytes = b"") -> bytes:
        printed = run_tool("gpg", "--homedir", self._home, "--batch", *arguments, stdin=stdin)
        return f"{printed}\n".encode()


class AptRepository:
    """`inline` gives it an InRelease; otherwise it has a Release and a Release.gpg."""

    def __init__(self, origin: Origin, signer: Signer, url: str = "http://apt.test/debian", *,
                 by_hash: bool = False, inline: bool = True, flat: bool = False,
                 pdiffs: bool = False) -> None:
        self.url = url
        self.base = url if flat else f"{url}/dists/stable"
        self.index = "Packages" if flat else "main/binary-amd64/Packages"
        self.source = f"deb [signed-by={signer.keyring}] {url} {'/' if flat else 'stable main'}"
        self._origin, self._signer = origin, signer
        self._by_hash, self._inline, self._pdiffs = by_hash, inline, pdiffs
        self._packages = b""
        self._edition = 0

    def archive_url(self, name: str, version: str) -> str:
        return f"{self.url}/pool/{name}_{version}_all.deb"

    def prepare(self, name: str, version: str) -> dict[str, bytes]:
        """Add a package, and give the files below `base` that announce it, not yet uploaded."""
        content = deb(name, version)
        self._origin.add_file(self.archive_url(name, version), content)
        entry = (f"{_control(name, version)}Filename: pool/{name}_{version}_all.deb\n"
                 f"Size: {len(content)}\nSHA256: {sha256(content)}\n\n").encode()
        old, self._packages = self._packages, entry + self._packages
        self._edition += 1
        files = {f"{self.index}.xz": lzma.compress(self._packages, preset=0),
                 f"{self.index}.gz": gzip.compress(self._packages, mtime=0)}
        if self._pdiffs and old:
            files |= self._patch(old, b"0a\n" + entry + b".\n")
        # As in Debian, the uncompressed index is listed but not there.
        release = self._release({self.index: self._packages} | {
            path: data for path, data in files.items() if ".diff/patch" not in path})
        if self._by_hash:
            files |= {str(Path(path).parent / "by-hash" / algorithm / _hash(algorithm, data)): data
                      for path, data in files.items() for algorithm in ("SHA256", "SHA512")}
        if self._inline:
            return files | {"InRelease": self._signer.sign(release, detached=False)}
        return files | {"Release": release,
                        "Release.gpg": self._signer.sign(release, detached=True)}

    def upload(self, files: dict[str, bytes], only: Iterable[str] | None = None) -> None:
        for path in files if only is None else only:
            self._origin.add_file(f"{self.base}/{path}", files[path], modified=self._date())

    def publish(self, name: str, version: str) -> dict[str, bytes]:
        files = self.prepare(name, version)
        self.upload(files)
        return files

    def _date(self) -> str:
        return email.utils.formatdate(EPOCH + 60 * self._edition, usegmt=True)

    def _release(self, listed: dict[str, bytes]) -> bytes:
        lines = ["Suite: stable", f"Date: {self._date()}", "Architectures: amd64",
                 "Components: main", f"Acquire-By-Hash: {'yes' if self._by_hash else 'no'}"]
        for algorithm in ("SHA256", "SHA512"):
            lines += [f"{algorithm}:", *(f" {_hash(algorithm, data)} {len(data)} {path}"
                                         for path, data in listed.items())]
        return "\n".join([*lines, ""]).encode()

    def _patch(self, old: bytes, script: bytes) -> dict[str, bytes]:
        name, packed = f"patch{self._edition}", gzip.compress(script, mtime=0)
        index = (f"SHA256-Current: {sha256(self._packages)} {len(self._packages)}\n"
                 f"SHA256-History:\n {sha256(old)} {len(old)} {name}\n"
                 f"SHA256-Patches:\n {sha256(script)} {len(script)} {name}\n"
                 f"SHA256-Download:\n {sha256(packed)} {len(packed)} {name}.gz\n")
        return {f"{self.index}.diff/Index": index.encode(), f"{self.index}.diff/{name}.gz": packed}


def _hash(algorithm: str, data: bytes) -> str:
    return hashlib.new(algorithm.lower(), data).hexdigest()


class Apt:
    """A machine that has fetched nothing. `command` is its apt-get, for any shell or client."""

    def __init__(self, sandbox: Sandbox, *repositories: AptRepository) -> None:
        self.root = sandbox.directory("apt")
        for directory in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d",
                          "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"):
            (self.root / directory).mkdir(parents=True)
        (self.root / "status").touch()
        (self.root / "etc/apt/sources.list").write_text(
            "".join(f"{repository.source}\n" for repository in repositories))
        (self.root / "own.conf").write_text(f"""
            Dir "{self.root}/";
            Dir::State::status "{self.root}/status";
            APT::Architecture "amd64";
            APT::Architectures "amd64";
            APT::Sandbox::User "root";
            APT::Update::Error-Mode "any";
            Acquire::Retries "0";
            Acquire::EnableSrvRecords "false";
            Acquire::PDiffs::SizeLimit "10000";
            Debug::NoLocking "true";
        """)
        # Only APT_CONFIG is read early enough to keep the machine's own settings out.
        self.command = self.root / "apt-get"
        self.command.write_text(
            f'#!/bin/sh\ncd "{self.root}"\ncat "${{APT_CONFIG:-/dev/null}}" own.conf > all.conf\n'
            'APT_CONFIG=$PWD/all.conf exec apt-get -q "$@"\n')
        self.command.chmod(0o755)

    def script(self, package: str) -> str:
        """Shell code that updates the lists, and fetches a package as `install` does."""
        return f"{self.command} update && {self.command} install -y --download-only {package}"

    def fetched(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("var/cache/apt/archives/*.deb"))
