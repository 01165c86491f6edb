"""One SVG picture of a run: each case's ratio on a log scale, against its target."""

from __future__ import annotations

import math
from html import escape

from .case import Results, Row

WIDTH, LEFT, RIGHT = 900, 230, 730
TOP, LINE = 62, 19
INK, FAINT, GRID, ALLOWED = "#1f2328", "#59636e", "#d8dee4", "#dcecf7"
MET, MISSED = "#0969a2", "#c4400a"


def _text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" fill="{colour}" {style}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (f'<rect x="{x:.1f}" y="{y - height / 2:.1f}" width="{width:.1f}" height="{height}" '
            f'fill="{colour}"/>')


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="4.5" fill="{colour}"/>'


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Scale:
    """Whole decades around the values."""

    def __init__(self, values: list[float]) -> None:
        self.decades = range(math.floor(math.log10(min(values) / 1.1)),
                             math.ceil(math.log10(max(values) * 1.1)) + 1)

    def __call__(self, value: float) -> float:
        share = (math.log10(value) - self.decades[0]) / (len(self.decades) - 1)
        return LEFT + share * (RIGHT - LEFT)


def _legend(y: float) -> list[str]:
    return [_dot(LEFT + 5, y, MET), _text(LEFT + 15, y, "met"),
            _dot(LEFT + 65, y, MISSED), _text(LEFT + 75, y, "missed"),
            _box(LEFT + 145, y, 30, 13, ALLOWED), _box(LEFT + 174, y, 2, 15, INK),
            _text(LEFT + 184, y, "target, shaded on the side that meets it")]


def _case(name: str, row: Row | None, y: float, scale: Scale) -> list[str]:
    parts = [_text(24, y, name)]
    if row is None or row.gave_up:
        return [*parts, _text(RIGHT + 20, y, "gave up" if row else "failed", colour=MISSED)]
    if row.target is not None:
        edge = scale(row.target)
        start, end = (edge, RIGHT) if row.at_least else (LEFT, edge)
        bound = f"{'≥' if row.at_least else '≤'} {_number(row.target)}"
        parts += [_box(start, y, end - start, 13, ALLOWED), _box(edge - 1, y, 2, 15, INK),
                  _text(RIGHT + 74, y, bound, colour=FAINT)]
    parts += [_box(scale(10 ** decade) - 0.5, y, 1, LINE, GRID) for decade in scale.decades
              if 10 ** decade != row.target]
    colour = FAINT if row.target is None else MET if row.met else MISSED
    parts += [_dot(scale(row.ratio), y, colour),
              _text(RIGHT + 60, y, _number(row.ratio), 'text-anchor="end"', colour)]
    if colour == MISSED:
        parts.append(_text(RIGHT + 120, y, "missed", colour=MISSED))
    return parts


def draw(results: Results) -> str:
    measured = [row for _, rows in results for row in rows.values() if row and not row.gave_up]
    scale = Scale([1, *(value for row in measured for value in (row.ratio, row.target) if value)])
    parts, y = _legend(18), TOP
    for group, rows in results:
        parts.append(_text(12, y, group.headline, 'font-weight="bold"'))
        for name, row in rows.items():
            y += LINE
            parts += _case(name, row, y, scale)
        y += LINE + 6
    for level in (TOP - LINE, y - 4):
        parts += [_text(scale(10 ** decade), level, f"{_number(10 ** decade)}×",
                        'text-anchor="middle"', FAINT) for decade in scale.decades]
    parts += [_text(RIGHT + 60, TOP - LINE, "ratio", 'text-anchor="end"', FAINT),
              _text(RIGHT + 74, TOP - LINE, "target", colour=FAINT)]
    height = y + 14
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">',
        "<title>Each measured ratio, and its target</title>",
        _box(0, height / 2, WIDTH, height, "white"), *parts, "</svg>", ""])
