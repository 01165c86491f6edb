"""Measures depmirror beside git, curl, nginx and Squid, on the test suite's scripted origin."""

import sys
from pathlib import Path

# The harness goes by the name that the tests use for it.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
