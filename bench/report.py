"""The output: the machine, and a Markdown table for each group."""

from __future__ import annotations

import os
import platform
import re
import textwrap
from pathlib import Path
from typing import Mapping

from support import BINARY
from support.sandbox import run_tool

from .case import Group, Row


def preamble(runs: int) -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return "\n".join([
        f"machine: {model[1] if model else platform.machine()}, "
        f"{len(os.sched_getaffinity(0))} cores, shared by origin, mirror and client",
        f"programs: {run_tool(BINARY, '--version')}, {run_tool('git', '--version')}",
        f"figures: {'one run' if runs == 1 else f'the median of {runs} runs, by ratio'}; "
        "1 MB is 1,000,000 bytes",
    ])


def table(group: Group, rows: Mapping[str, Row | None]) -> str:
    lines = [["case", *group.columns, "ratio", "target", "result"]]
    lines += [[name, *_cells(group, row)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    text = [textwrap.fill(f"{group.name}: {group.caption}", 100), ""]
    for name, *cells in lines:
        padded = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
        text.append(f"| {' | '.join(padded)} |")
    text += [f"\n{name} gave up: {row.gave_up}"
             for name, row in rows.items() if row and row.gave_up]
    return "\n".join(text)


def _cells(group: Group, row: Row | None) -> list[str]:
    if row is None:
        return [*["-"] * (len(group.columns) + 2), "FAILED"]
    if row.gave_up:
        return [*row.figures, "-", "-", "gave up"]
    if row.target is None:
        return [*row.figures, f"{row.ratio:.3f}", "-", "-"]
    target = f"{'>=' if row.at_least else '<='} {row.target:.2f}"
    return [*row.figures, f"{row.ratio:.3f}", target, "met" if row.met else "missed"]
