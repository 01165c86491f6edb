"""The command line. Exits 1 for wrong content or an unexpected failure, not for a missed target."""

from __future__ import annotations

import argparse
import contextlib
import resource
import signal
import sys
import time
from pathlib import Path

from support import BINARY

from . import plot, report
from .case import Case, Group, Row, median_row
from .cases import GROUPS
from .rig import Rig, open_rig
from .sources import Sources


def parse_arguments() -> argparse.Namespace:
    names = "\n".join(f"  {group.name}: {' '.join(case.name for case in group.cases)}"
                      for group in GROUPS)
    parser = argparse.ArgumentParser(
        prog="python3 -m bench", description="Measure depmirror beside its peers.",
        epilog=f"groups and their cases:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repos", type=Path, metavar="DIR",
                        help="search here for real repositories; those not found are generated")
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="NAME",
                        help="run these groups, and the cases with NAME in their names")
    parser.add_argument("--runs", type=int, default=1, metavar="N",
                        help="repeat each case, and show its median run")
    parser.add_argument("--plot", type=Path, metavar="FILE",
                        help="also draw each ratio and its target, as SVG")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.repos and not arguments.repos.is_dir():
        parser.error(f"{arguments.repos} is not a directory")
    if arguments.plot and not arguments.plot.parent.is_dir():
        parser.error(f"{arguments.plot.parent} is not a directory")
    for name in arguments.only:
        if not any(selected(group, [name]) for group in GROUPS):
            parser.error(f"no group or case matches {name!r}; --help lists them")
    if not BINARY.is_file():
        parser.error(f"{BINARY} is missing; run make, or set DEPMIRROR_BIN")
    return arguments


def selected(group: Group, names: list[str]) -> list[Case]:
    if not names or group.name in names:
        return list(group.cases)
    # A group's name selects that group alone, even if it is part of a case's name in another.
    parts = [name.lower() for name in names if all(name != each.name for each in GROUPS)]
    return [case for case in group.cases if any(part in case.name for part in parts)]


def measure(case: Case, sources: Sources, runs: int, shared: Rig | None) -> Row | None:
    """None if any run went wrong."""
    rows = []
    for run in range(1, runs + 1):
        print(f"running {case.name} ({run} of {runs})", file=sys.stderr)
        try:
            with contextlib.nullcontext(shared) if shared else open_rig() as rig:
                rows.append(case.measure(rig, sources))
        except (AssertionError, EOFError, OSError) as error:
            print(f"error: {case.name}: {str(error) or repr(error)}", file=sys.stderr)
            return None
    return median_row(rows)


def main() -> int:
    arguments = parse_arguments()
    # The servers have sessions of their own, so only unwinding stops them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sources = Sources(arguments.repos)
    print(report.preamble(arguments.runs), flush=True)
    results = []
    with open_rig() as warm_rig:
        for group in GROUPS:
            if cases := selected(group, arguments.only):
                start, shared = time.monotonic(), warm_rig if group.warm else None
                rows = {case.name: measure(case, sources, arguments.runs, shared) for case in cases}
                print(f"{group.name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
                print(f"\n{report.table(group, rows)}", flush=True)
                results.append((group, rows))
        print("", *sources.descriptions(), sep="\n")
        if arguments.plot:
            arguments.plot.write_text(plot.draw(results), encoding="utf-8")
    return 0 if all(row for _, rows in results for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
