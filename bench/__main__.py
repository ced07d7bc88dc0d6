"""Prints the tables of docs/performance.md, and exits with 1 if a target is missed."""

import argparse
import sys
from collections.abc import Callable, Sequence
from statistics import median
from typing import TypeVar

from bench import analyses, timeline, tools
from bench.tools import Case

T = TypeVar("T")

MILLION = 1_000_000
# nsys takes seconds to process each million, and costs more per range as they grow.
NSYS_RANGES = 200_000
FLOOR_TARGETS = {"repeated": 1.4, "registered": 1.4, "new": 3.0}


class Report:
    def __init__(self, runs: int, with_nsys: bool) -> None:
        self.runs = runs
        self.with_nsys = with_nsys
        self.missed = False

    def interleaved(self, *jobs: tuple[Callable[[Case], T], Case]) -> list[Sequence[T]]:
        """Takes turns, so that a busy spell on the machine falls on every tool alike."""
        rounds = [[tool(case) for tool, case in jobs] for _ in range(self.runs)]
        return list(zip(*rounds, strict=True))

    def costs(self, *jobs: tuple[Callable[[Case], tools.Run], Case]) -> list[float]:
        return [median(run.cpu_ns_per_range for run in runs) for runs in self.interleaved(*jobs)]

    def judged(self, text: str, met: bool) -> str:
        self.missed |= not met
        return text if met else f"{text} (missed)"

    def cost(self) -> None:
        heading("Names", "Threads", "Floor", "Ours", "Ours / floor", "nsys", "nsys / ours")
        for names, target in FLOOR_TARGETS.items():
            for threads in (1, 2):
                case = Case(names, 10 * MILLION, threads)
                jobs = [(tools.floor, case), (tools.ours, case)]
                if self.with_nsys:
                    jobs.append((tools.nsys, Case(names, NSYS_RANGES, threads)))
                floor, ours, *nsys = self.costs(*jobs)
                cells = [names, str(threads), f"{floor:.1f} ns", f"{ours:.1f} ns"]
                cells.append(self.judged(f"{ours / floor:.2f}", ours / floor <= target))
                for theirs in nsys:
                    enough = names == "new" or theirs / ours >= 15
                    cells += [f"{theirs:.0f} ns", self.judged(f"{theirs / ours:.0f}", enough)]
                row(*cells)

    def unchosen(self) -> None:
        heading("A range that is not measured", "Metrics off", "On for other ranges", "On / off")
        settings = "--metrics cpu:time,dram__bytes.sum --metric-ranges attention*,step@train"
        for names in FLOOR_TARGETS:
            cases = [Case(names, 10 * MILLION, 1, flags) for flags in ("--job plain", settings)]
            off, on = self.costs(*((tools.ours, case) for case in cases))
            ratio = self.judged(f"{on / off:.2f}", on <= 1.1 * off)
            row(names, f"{off:.1f} ns", f"{on:.1f} ns", ratio)

    def extended(self) -> None:
        heading("A range", "Floor", "Ours", "Ours / floor")
        cases = {
            "in an excluded domain": (
                Case("excluded", 10 * MILLION, 1, "--domain-exclude bench"),
                1 / 3,
            ),
            "with a 16-byte payload": (Case("payload", 10 * MILLION), 2),
        }
        for title, (case, target) in cases.items():
            floor, ours = self.costs((tools.floor, case), (tools.ours, case))
            ratio = self.judged(f"{ours / floor:.2f}", ours <= target * floor)
            row(title, f"{floor:.1f} ns", f"{ours:.1f} ns", ratio)

    def footprint(self) -> None:
        heading("At 100 million ranges", "Trace, bytes a range", "Host memory added")
        for names in FLOOR_TARGETS:
            case = Case(names, 100 * MILLION)
            run = tools.ours(case)
            size, growth = run.trace_bytes / case.ranges, run.peak_mb - tools.untraced(case).peak_mb
            size_cell = self.judged(f"{size:.1f}", names == "new" or size <= 6)
            row(names, size_cell, self.judged(f"{growth:.1f} MB", growth <= 8))

    def startup(self) -> None:
        case = Case("repeated", 1)
        plain, ours = (
            median(run.wall_s * 1000 for run in runs)
            for runs in self.interleaved((tools.untraced, case), (tools.ours, case))
        )
        heading("A program with one range", "No tool", "Ours", "Added")
        added = self.judged(f"{ours - plain:.2f} ms", ours - plain <= 2)
        row("launch to exit", f"{plain:.2f} ms", f"{ours:.2f} ms", added)

    def summary(self) -> None:
        case = Case("repeated", 10 * MILLION)
        (ours,) = map(median, self.interleaved((tools.our_launch_to_summary, case)))
        heading("10 million ranges", "Ours", "nsys", "nsys / ours")
        cells = ["launch to summary table", f"{ours:.2f} s"]
        if self.with_nsys:
            theirs = tools.nsys_launch_to_summary(case)
            cells += [f"{theirs:.0f} s", self.judged(f"{theirs / ours:.0f}", theirs / ours >= 100)]
        row(*cells)

    def attribution(self) -> None:
        (small, _), (large, mb) = (analyses.attribution(n * MILLION, self.runs) for n in (1, 10))
        heading("Kernels", "1 million", "10 million", "Ratio", "Peak memory")
        ratio = self.judged(f"{large / small:.1f}", large <= 12 * small)
        row("`stats`", f"{small:.2f} s", f"{large:.2f} s", ratio, f"{mb:.0f} MB")

    def gate(self) -> None:
        heading("100 trials", "The gate fails", "And names the slowed range first")
        alarms = sum(analyses.gate_trial("")[0] for _ in range(100))
        row("unchanged", self.judged(str(alarms), alarms <= 2), "")
        in_turn = (analyses.INNERMOST * 8)[:100]
        for title, names in {
            "softmax": ["softmax"] * 100,
            "each innermost range in turn": in_turn,
        }.items():
            trials = [(name, *analyses.gate_trial(name)) for name in names]
            caught = sum(failed and first == name for name, failed, first in trials)
            failures = str(sum(failed for _, failed, _ in trials))
            row(f"{title} 20% slower", failures, self.judged(str(caught), caught >= 95))

    def exports(self) -> None:
        case = Case("repeated", 10 * MILLION)
        heading("Exporting 10 million ranges", "Time", "Peak memory")
        kinds = [
            "sqlite",
            "parquet",
            "arrow",
            "perfetto",
            "chrome",
            "jsonl",
            "folded",
            "html",
            "svg",
        ]
        with timeline.recorded(case) as trace:
            costs = {kind: analyses.export(trace, kind) for kind in kinds}
        for kind, (seconds, mb) in costs.items():
            row(kind, f"{seconds:.1f} s", self.judged(f"{mb:.0f} MB", mb < 500))
        if self.with_nsys:
            with tools.scratch() as folder:
                theirs = analyses.nsys_export_seconds(case, folder)
            share = costs["sqlite"][0] / theirs
            row(
                "`nsys export`, and ours / that",
                f"{theirs:.1f} s, " + self.judged(f"{share:.2f}", share <= 1 / 3),
                "",
            )

    def page(self) -> None:
        small, large = Case("nested", MILLION, 8), Case("nested", 100 * MILLION, 8)
        with timeline.recorded(small) as small_trace, timeline.recorded(large) as large_trace:
            small_ms, large_ms = timeline.viewport_ms(small_trace, large_trace)
            perfetto = timeline.perfetto_seconds(small_trace, small) / small.ranges
            pictures = [timeline.first_picture(large_trace) for _ in range(min(self.runs, 5))]
        with timeline.recorded(Case("nested", MILLION, 1000)) as trace:
            frame_ms = timeline.first_picture(trace).frame_ms
        seconds = median(picture.seconds for picture in pictures)
        peak_mb, ours = max(picture.peak_mb for picture in pictures), seconds / large.ranges
        heading("100 million ranges on 8 threads", "")
        row("command to first picture", self.judged(f"{seconds:.1f} s", seconds <= 5))
        row("the server's peak memory", self.judged(f"{peak_mb:.0f} MB", peak_mb < 1000))
        row("per range, ours and Perfetto's engine", f"{ours * 1e9:.0f}, {perfetto * 1e9:.0f} ns")
        row("Perfetto / ours", self.judged(f"{perfetto / ours:.0f}", perfetto / ours >= 50))
        row("viewport request", self.judged(f"{large_ms:.1f} ms", large_ms <= 30))
        growth = self.judged(f"{large_ms / small_ms:.2f}", large_ms <= 2 * small_ms)
        row(f"the same / that at 1 million ranges ({small_ms:.1f} ms)", growth)
        row("a frame while scrolling 1,000 threads", f"{frame_ms:.0f} ms")


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def main() -> int:
    parts = {
        "cost": Report.cost,
        "unchosen": Report.unchosen,
        "extended": Report.extended,
        "footprint": Report.footprint,
        "startup": Report.startup,
        "summary": Report.summary,
        "page": Report.page,
        "attribution": Report.attribution,
        "gate": Report.gate,
        "exports": Report.exports,
    }
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=parts, help="may be repeated")
    parser.add_argument("--runs", type=int, default=11, help="for each median")
    parser.add_argument("--without-nsys", action="store_true")
    options = parser.parse_args()
    tools.build()
    report = Report(options.runs, not options.without_nsys)
    for name in options.only or parts:
        parts[name](report)
    return int(report.missed)


sys.exit(main())
