"""Decimal units, and how figures are written."""

MB = 1_000_000
MBIT = MB / 8


def megabytes(size: float) -> str:
    return f"{size / MB:.2f} MB"


def seconds(duration: float) -> str:
    return f"{duration:.1f} s"


def milliseconds(duration: float) -> str:
    value = duration * 1000
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f} ms"


def per_second(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 100 else 1}f}/s"
