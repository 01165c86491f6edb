"""The repositories that cases clone: real ones where they are found, else generated ones."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from support.repository import parse_refs
from support.sandbox import run_tool

from .generate import generated
from .shapes import Shape
from .units import megabytes


@dataclass(frozen=True)
class Source:
    url: str
    path: Path  # Only ever read.
    head: str
    description: str

    def git(self, *arguments: str) -> str:
        return _git(self.path, *arguments)

    def refs(self) -> dict[str, str]:
        """The ids of its branches and tags, by name."""
        return parse_refs(self.git("for-each-ref", "--format=%(objectname)%09%(refname)",
                                   "refs/heads", "refs/tags"))


class Sources:
    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._used: dict[Shape, Source] = {}

    def get(self, shape: Shape) -> Source:
        if shape not in self._used:
            real = _find(self._directory.resolve(), shape.name) if self._directory else None
            self._used[shape] = _describe(
                shape.name, real or generated(shape), "real" if real else "generated")
        return self._used[shape]

    def descriptions(self) -> list[str]:
        return [source.description for source in self._used.values()]


def _git(path: Path, *arguments: str) -> str:
    return run_tool("git", "--git-dir", path, *arguments)


def _find(directory: Path, name: str) -> Path | None:
    """The git directory of the first repository of that name that has its whole history."""
    for parent, children, _ in os.walk(directory):
        children[:] = sorted(child for child in children if child not in (".git", "objects"))
        # Children are tried by name, since the walk does not follow symbolic links.
        for place in (Path(parent), *(Path(parent, child) for child in children)):
            if place.name.lower().removesuffix(".git") != name.lower():
                continue
            for path in (place / ".git", place):
                if (path / "objects").is_dir() and (path / "HEAD").is_file() and _is_whole(path):
                    return path
    return None


def _is_whole(path: Path) -> bool:
    return not (path / "shallow").exists() and not any(path.glob("objects/pack/*.promisor"))


def _describe(name: str, path: Path, kind: str) -> Source:
    head = _git(path, "rev-parse", "HEAD")
    commits = int(_git(path, "rev-list", "--count", "--branches", "--tags"))
    size = int(_git(path, "rev-list", "--objects", "--disk-usage", "--branches", "--tags"))
    return Source(f"https://origin.test/bench/{name}", path, head,
                  f"{name}: {kind}, {megabytes(size)}, {commits:,} commits, HEAD {head[:12]}")
