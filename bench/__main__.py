"""The command line. Exits 1 for wrong content or an unexpected failure, not for a missed target."""

import argparse
import sys
from pathlib import Path

from support import BINARY

from . import report
from .case import Case, Group, Row, median_row
from .cases import GROUPS
from .rig import open_rig
from .sources import Sources


def parse_arguments() -> argparse.Namespace:
    names = "\n".join(f"  {group.name}: {' '.join(case.name for case in group.cases)}"
                      for group in GROUPS)
    parser = argparse.ArgumentParser(
        prog="python3 -m bench", description="Measure depmirror beside plain git and curl.",
        epilog=f"groups and their cases:\n{names}",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repos", type=Path, metavar="DIR",
                        help="search here for real repositories; those not found are generated")
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="NAME",
                        help="run these groups, and the cases with NAME in their names")
    parser.add_argument("--runs", type=int, default=1, metavar="N",
                        help="repeat each case, and show its median run")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.repos and not arguments.repos.is_dir():
        parser.error(f"{arguments.repos} is not a directory")
    for name in arguments.only:
        if not any(selected(group, [name]) for group in GROUPS):
            parser.error(f"no group or case matches {name!r}; --help lists them")
    if not BINARY.is_file():
        parser.error(f"{BINARY} is missing; run make, or set DEPMIRROR_BIN")
    return arguments


def selected(group: Group, names: list[str]) -> list[Case]:
    if not names or group.name in names:
        return list(group.cases)
    return [case for case in group.cases if any(name.lower() in case.name for name in names)]


def measure(case: Case, sources: Sources, runs: int) -> Row | None:
    """None if any run went wrong."""
    rows = []
    for run in range(1, runs + 1):
        print(f"running {case.name} ({run} of {runs})", file=sys.stderr)
        try:
            with open_rig() as rig:
                rows.append(case.measure(rig, sources))
        except AssertionError as error:
            print(f"error: {case.name}: {error}", file=sys.stderr)
            return None
    return median_row(rows)


def main() -> int:
    arguments = parse_arguments()
    sources = Sources(arguments.repos)
    print(report.preamble(arguments.runs), flush=True)
    sound = True
    for group in GROUPS:
        if cases := selected(group, arguments.only):
            rows = {case.name: measure(case, sources, arguments.runs) for case in cases}
            print(f"\n{report.table(group, rows)}", flush=True)
            sound &= all(rows.values())
    print("", *sources.descriptions(), sep="\n")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
