"""Upstream repositories, written with `git fast-import` because that is one process a change."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

from .content import noise
from .process import Argument
from .sandbox import run_tool

FIRST_DATE = 1_600_000_000
DAY = 86_400


def parse_refs(listing: str) -> dict[str, str]:
    """Turn the output of `git ls-remote` into ids by name."""
    return {name: value for value, name in (line.split("\t") for line in listing.splitlines())}


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


class Repository:
    """A bare repository with the default branch `main`, whose commits are a day apart."""

    def __init__(self, path: Path, url: str = "", object_format: str = "sha1") -> None:
        self.path = path
        self.url = url
        self._commits = 0
        run_tool("git", "init", "--quiet", "--bare", "--template=", "--initial-branch=main",
                 f"--object-format={object_format}", path)

    def git(self, *arguments: Argument, stdin: bytes = b"") -> str:
        return run_tool("git", "-C", self.path, "-c", "core.fsync=none", *arguments, stdin=stdin)

    def id(self, revision: str = "main") -> str:
        return self.git("rev-parse", "--verify", revision)

    def refs(self) -> dict[str, str]:
        return parse_refs(self.git("ls-remote", "."))

    def commit(self, files: Mapping[str, str | bytes] | None = None, *, branch: str = "main",
               parent: str | None = None,
               submodules: Mapping[str, tuple[str, str]] | None = None) -> str:
        """Move a branch, or a full ref name, to a new commit, by force if need be.

        The parent defaults to the branch's tip, else main's. `submodules` maps a path to a URL
        and a commit.
        """
        files = dict(files or {"changes.txt": f"change {self._commits} of {self.url}\n"})
        links = b""
        if submodules:
            files[".gitmodules"] = "".join(
                f'[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n'
                for path, (url, _) in submodules.items())
            links = "".join(
                f"M 160000 {commit} {path}\n" for path, (_, commit) in submodules.items()).encode()
        return self._import(branch, parent, [self._changes(files) + links])[0]

    def grow(self, commits: int, *, size: int = 64, files: int | None = None,
             text: bool = True, branch: str = "main") -> list[str]:
        """Add commits that each write `size` bytes of noise and extend a text, which makes deltas.

        With `files`, that many files are overwritten in turn, so each snapshot stays small.
        """
        changes = []
        for number in range(self._commits, self._commits + commits):
            slot = number % files if files else number
            change = {f"part{slot % 4}/file{slot}.bin": noise(size, f"{self.url} {number}")}
            if text:
                change["log.txt"] = b"".join(b"entry %d\n" % line for line in range(number + 20))
            changes.append(self._changes(change))
        return self._import(branch, None, changes)

    def tag(self, name: str, target: str = "main", *, annotated: bool = False) -> str:
        self.git("tag", "--force", *(["--message", name] if annotated else []), name, target)
        return self.id(f"refs/tags/{name}")

    def set_refs(self, refs: Mapping[str, str]) -> None:
        """Create very many refs at once, by writing them packed."""
        self.git("pack-refs", "--all")
        merged = parse_refs(self.git("ls-remote", "--refs", ".")) | dict(refs)
        lines = (f"{merged[name]} {name}\n" for name in sorted(merged))
        (self.path / "packed-refs").write_text("".join(lines))

    def delete(self, ref: str) -> None:
        self.git("update-ref", "-d", ref)

    def prune(self) -> None:
        """Lose for good whatever no ref reaches."""
        self.git("repack", "-adfq")
        self.git("prune")

    def pack_size(self) -> int:
        """About the bytes of a clean full clone."""
        ids = self.git("rev-list", "--all", "--objects", "--no-object-names")
        sizes = self.git("cat-file", "--batch-check=%(objectsize:disk)", stdin=ids.encode())
        return sum(map(int, sizes.split()))

    def _changes(self, files: Mapping[str, str | bytes]) -> bytes:
        return b"".join(
            f"M 100644 inline {name}\n".encode()
            + _data(content.encode() if isinstance(content, str) else content)
            for name, content in files.items())

    def _import(self, branch: str, parent: str | None, changes: Sequence[bytes]) -> list[str]:
        ref = branch if branch.startswith("refs/") else f"refs/heads/{branch}"
        if parent is None and self._commits:
            refs = self.refs()
            parent = refs.get(ref, refs.get("HEAD"))
        script = [f"reset {ref}\nfrom {parent}\n".encode()] if parent else []
        for mark, change in enumerate(changes, 1):
            date = FIRST_DATE + self._commits * DAY
            self._commits += 1
            script += [f"commit {ref}\nmark :{mark}\n".encode(),
                       f"committer Author <author@origin.test> {date} +0000\n".encode(),
                       _data(f"Change {self._commits}".encode()), change,
                       f"\nget-mark :{mark}\n".encode()]
        return self.git("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--force",
                        stdin=b"".join(script)).split()
