"""Decimal units, and how figures are written."""

MB = 1_000_000
MBIT = MB / 8


def megabytes(size: float) -> str:
    return f"{size / MB:.2f} MB"


def seconds(duration: float) -> str:
    return f"{duration:.1f} s"
