"""Measuring two things by turns, so that a drift in the machine's speed falls on both."""

from dataclasses import dataclass
from statistics import median
from typing import Callable


@dataclass(frozen=True)
class Cost:
    """Seconds for one unit of work: on the clock, and of the server's CPU."""

    wall: float
    cpu: float


def interleave(rounds: int, ours: Callable[[], Cost],
               theirs: Callable[[], Cost]) -> tuple[Cost, Cost]:
    """The medians of each. They take turns to go first."""
    sides: list[tuple[Callable[[], Cost], list[Cost]]] = [(ours, []), (theirs, [])]
    for number in range(rounds):
        for measure, costs in reversed(sides) if number % 2 else sides:
            costs.append(measure())
    return _median(sides[0][1]), _median(sides[1][1])


def _median(costs: list[Cost]) -> Cost:
    return Cost(median(cost.wall for cost in costs), median(cost.cpu for cost in costs))
