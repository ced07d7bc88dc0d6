"""Takes turns between tools, prints Markdown tables, and remembers a missed target.

A figure with a target is followed by its ratio to the most, or the least, that it should be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from bench.tools import Case, Run

T = TypeVar("T")
MILLION = 1_000_000


@dataclass
class Report:
    runs: int
    with_nsys: bool
    missed: bool = False

    def interleaved(
        self, *jobs: tuple[Callable[[Case], T], Case], runs: int = 0
    ) -> list[Sequence[T]]:
        """Takes turns, so that a busy spell on the machine falls on every tool alike."""
        rounds = [[tool(case) for tool, case in jobs] for _ in range(runs or self.runs)]
        return list(zip(*rounds, strict=True))

    def costs(self, *jobs: tuple[Callable[[Case], Run], Case]) -> list[float]:
        return [median(run.cpu_ns_per_range for run in runs) for runs in self.interleaved(*jobs)]

    def judged(self, text: str, met: bool) -> str:
        self.missed |= not met
        return text if met else f"{text} (missed)"

    def at_most(self, text: str, value: float, target: float) -> str:
        return self.judged(f"{text} [{value / target:.2f} of the most]", value <= target)

    def at_least(self, text: str, value: float, target: float) -> str:
        return self.judged(f"{text} [{value / target:.2f} of the least]", value >= target)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
