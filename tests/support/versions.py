"""The versions of installed programs, for tests that use something that old ones lack."""

import functools
import re
import shutil
import sys

from .depmirror import HOST_PATH
from .sandbox import run_tool


def _numbers(text: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+(?:\.\d+)+", text)[0].split(".")]


@functools.lru_cache(maxsize=None)
def has_version(program: str, least: str) -> bool:
    """The program "host-git" is the git that depmirror itself runs."""
    command = [program]
    if program == "pip":
        command = [sys.executable, "-m", "pip"]
    elif program == "host-git":
        command = [shutil.which("git", path=HOST_PATH) or "git"]
    return _numbers(run_tool(*command, "--version")) >= _numbers(least)
