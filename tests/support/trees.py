"""Source and build trees to check and repair, and the ways in which they break."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Any, Callable, Iterator

from .process import Argument
from .depmirror import Depmirror
from .sandbox import run_tool


def git(path: Path, *arguments: Argument) -> str:
    return run_tool("git", "-C", path, *arguments)


def write(tree: Path, files: str | dict[str, str]) -> None:
    """A text alone is the top CMakeLists.txt."""
    for name, text in ({"CMakeLists.txt": files} if isinstance(files, str) else files).items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)


def git_directory(path: Path) -> Path:
    return Path(git(path, "rev-parse", "--absolute-git-dir"))


def broken(depmirror: Depmirror, tree: Path) -> dict[str, str]:
    """What `check` names: each problem by its path."""
    result = depmirror.run("check", "--json", tree, status=None)
    found = {each["path"]: each["problem"] for each in json.loads(result.stdout)["broken"]}
    assert result.status == (1 if found else 0)
    return found


def repair(depmirror: Depmirror, tree: Path, *options: Argument, status: int = 0) -> Any:
    return json.loads(depmirror.run("repair", "--json", *depmirror.options(), *options, tree,
                                    status=status).stdout)


def snapshot(tree: Path) -> dict[Path, tuple[int, int]]:
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in tree.rglob("*")}


def remove_files(path: Path) -> None:
    for entry in path.iterdir():
        if entry.name != ".git":
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def empty(path: Path) -> None:
    shutil.rmtree(path)
    path.mkdir()


def point_nowhere(path: Path) -> None:
    shutil.rmtree(git_directory(path))
    (path / ".git").write_text("gitdir: /workspace/.git/modules/gone\n")


def interrupt_clone(path: Path) -> None:
    repository = git_directory(path)
    remove_files(path)
    (repository / "index").unlink()
    (repository / "HEAD").write_text("ref: refs/heads/unborn\n")


def interrupt_checkout(path: Path) -> None:
    git(path, "read-tree", "--empty")
    for header in path.glob("*.h"):
        header.write_text(header.read_text()[:5])


def move_on(path: Path) -> None:
    git(path, "checkout", "--quiet", "--detach", "origin/main")


def loosen(path: Path) -> Path:
    """Unpack every object, and return their directory."""
    objects = git_directory(path) / "objects"
    packs = [pack.read_bytes() for pack in objects.glob("pack/*.pack")]
    empty(objects / "pack")
    for pack in packs:
        run_tool("git", "-C", path, "unpack-objects", stdin=pack)
    return objects


def lose_blob(path: Path) -> None:
    blob = git(path, "rev-parse", f"HEAD:{next(path.glob('*.h')).name}")
    (loosen(path) / blob[:2] / blob[2:]).unlink()


@contextlib.contextmanager
def rotten_pack(bare: Path) -> Iterator[None]:
    """Meanwhile, a bit is wrong, and neither the size nor the date gives it away."""
    pack = max(bare.glob("objects/pack/*.pack"), key=lambda path: path.stat().st_size)
    before, sound = pack.stat(), pack.read_bytes()
    middle = len(sound) // 2
    pack.chmod(0o644)
    pack.write_bytes(sound[:middle] + bytes([sound[middle] ^ 1]) + sound[middle + 1:])
    os.utime(pack, ns=(before.st_atime_ns, before.st_mtime_ns))
    yield
    pack.write_bytes(sound)


def flip_byte(path: Path) -> None:
    git(path, "repack", "-adq")
    pack = next(git_directory(path).glob("objects/pack/*.pack"))
    content = bytearray(pack.read_bytes())
    content[-30] ^= 0xff
    pack.unlink()
    pack.write_bytes(content)


def garble_index(path: Path) -> None:
    (git_directory(path) / "index").write_text("not an index" * 9)


def cut_to_nothing(path: Path) -> None:
    for name in git(path, "ls-files").splitlines():
        (path / name).write_text("")


DAMAGE: dict[str, tuple[Callable[[Path], None], str]] = {
    "gone": (shutil.rmtree, "missing"),
    "emptied": (empty, "empty"),
    "fileless": (remove_files, "empty"),
    "dangling": (point_nowhere, "dangling"),
    "unborn": (interrupt_clone, "half-cloned"),
    "unindexed": (interrupt_checkout, "half-cloned"),
    "zeroed": (cut_to_nothing, "half-cloned"),
    "moved": (move_on, "wrong-commit"),
    "blobless": (lose_blob, "corrupt"),
    "flipped": (flip_byte, "corrupt"),
    "garbled": (garble_index, "corrupt"),
}
