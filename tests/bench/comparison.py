"""The tables of what a range costs under each tool."""

from collections.abc import Callable
from dataclasses import astuple, replace
from statistics import median

from bench import peers, tools
from bench.report import MILLION, Report, heading, row
from bench.tools import Case, Run

TOOLS: dict[str, Callable[[Case], Run]] = {
    "No tool": tools.untraced,
    "Floor": tools.floor,
    "Ours": tools.ours,
    "Tracy": peers.tracy,
    "LTTng": peers.lttng,
    "nsys": tools.nsys,
}
PEERS = ("Tracy", "LTTng", "nsys")
IN_C = ("repeated", "registered", "wide", "new", "mix", "marks", "start-end")
RANGES_IN_C = 10 * MILLION
IN_PYTHON = {"python": MILLION, "pytorch": 200_000}
CANNOT_RUN = {"Tracy": {"wide", "start-end", *IN_PYTHON}, "LTTng": {"wide", *IN_PYTHON}}
FLOOR_TARGETS = {"repeated": 1.2, "registered": 1.25, "mix": 1.5, "new": 2.0}
# The slower tools make fewer ranges, which does not raise their cost or their memory.
MOST_RANGES = {"LTTng": MILLION, "nsys": 200_000}
# nsys needs 6 GB at this size.
MOST_FOR_NSYS = 10 * MILLION

Runs = dict[str, Run]


def medians(report: Report, case: Case, rounds: int, at_full_size: bool = False) -> Runs:
    found: dict[str, list[Run]] = {}
    for turn in range(rounds):
        for name, tool in TOOLS.items():
            ranges = case.ranges if at_full_size else min(case.ranges, MOST_RANGES.get(name, 10**9))
            left_out = name == "nsys" and (not report.with_nsys or ranges > MOST_FOR_NSYS or turn)
            if not left_out and case.names not in CANNOT_RUN.get(name, ()):
                run = tool(replace(case, ranges=ranges))
                found.setdefault(name, []).append(
                    replace(run, trace_bytes=run.trace_bytes / ranges)
                )
    return {
        name: Run(*map(median, zip(*map(astuple, runs), strict=True)))
        for name, runs in found.items()
    }


def added_mb(run: Run, runs: Runs) -> float:
    return max(run.peak_mb - runs["No tool"].peak_mb, 0)


def is_beaten(peer: Run, runs: Runs) -> bool:
    ours = runs["Ours"]
    return ours.cpu_ns_per_range < peer.cpu_ns_per_range and ours.peak_mb < peer.peak_mb


def cost_row(report: Report, title: str, runs: Runs, target: float | None) -> None:
    def cell(run: Run) -> str:
        added = added_mb(run, runs)
        return f"{run.cpu_ns_per_range:,.0f} ns, {added:,.1f} MB, {run.trace_bytes:.1f} B"

    cells = {name: cell(run) for name, run in runs.items()}
    for name in ("No tool", "Floor"):
        cells[name] = f"{runs[name].cpu_ns_per_range:,.1f} ns"
    for name in runs.keys() & PEERS:
        cells[name] = report.judged(cells[name], is_beaten(runs[name], runs))
    ratio = runs["Ours"].cpu_ns_per_range / runs["Floor"].cpu_ns_per_range
    judged = report.at_most(f"{ratio:.2f}", ratio, target) if target else f"{ratio:.2f}"
    row(title, *(cells.get(name, "") for name in TOOLS), judged)


def print_costs(report: Report, few_rounds: int) -> None:
    heading("Case", *TOOLS, "Ours / floor")
    cases = [Case(names, RANGES_IN_C, threads) for names in IN_C for threads in (1, 2)]
    for case in cases + [Case(names, ranges) for names, ranges in IN_PYTHON.items()]:
        title = case.names + ", 2 threads" * (case.threads == 2)
        runs = medians(report, case, few_rounds if case.names == "pytorch" else report.runs)
        cost_row(report, title, runs, FLOOR_TARGETS.get(case.names))


def print_stalls(report: Report, rounds: int) -> None:
    heading("Case", *TOOLS)
    for names in IN_C:
        runs = medians(report, Case(names, MILLION, is_timed=True), rounds)
        tails = {n: f"{r.p999_ns:,.0f} ns, {r.worst_ns / 1000:,.0f} µs" for n, r in runs.items()}
        if "Tracy" in runs and names in FLOOR_TARGETS:
            tails["Ours"] = report.at_most(
                tails["Ours"], runs["Ours"].worst_ns, runs["Tracy"].worst_ns
            )
        row(names, *(tails.get(name, "") for name in TOOLS))


def memory_cell(report: Report, tool: str, ranges: int, runs: Runs) -> str:
    if tool not in runs:
        return ""
    is_in_cost_table = ranges == MOST_RANGES.get(tool, RANGES_IN_C)
    text = "above" if is_in_cost_table else f"{added_mb(runs[tool], runs):,.1f} MB"
    return report.judged(text, tool == "Ours" or is_beaten(runs[tool], runs))


def print_growth(report: Report, rounds: int) -> None:
    heading("Memory added to the process", "Ours", *PEERS)
    by_size = {}
    for millions in (1, 10, 100):
        title, case = f"{millions} million ranges", Case("repeated", millions * MILLION)
        runs = medians(report, case, rounds if millions < 100 else 1, at_full_size=True)
        row(title, *(memory_cell(report, tool, case.ranges, runs) for tool in ("Ours", *PEERS)))
        by_size[title] = runs
    heading("Launch to summary", "Ours", "nsys")
    for title, runs in by_size.items():
        row(title, *(f"{runs[n].summary_s:.2f} s" if n in runs else "" for n in ("Ours", "nsys")))


def compare(report: Report) -> None:
    peers.build()
    few_rounds = min(report.runs, 3)
    with peers.lttng_daemon():
        print_costs(report, few_rounds)
        print_stalls(report, few_rounds)
        print_growth(report, few_rounds)
