"""Measures the time and the memory of `explain`, against `stats` on the same trace."""

import json
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench import analyses, timeline, tools
from bench.report import MILLION, Report, heading, row
from bench.tools import VIEWER, Case

MOST_TIMES_STATS = 2
MOST_BYTES_A_KERNEL = 100
RANGES = 10 * MILLION
IMPORTED_STEPS = 15_000
GPU_STEPS = 2000
KERNELS_A_STEP = 2000
KERNELS = GPU_STEPS * KERNELS_A_STEP


class Peaks(NamedTuple):
    stats_mb: float
    explain_mb: float


def compare(report: Report, title: str, trace: Path) -> Peaks:
    """Prints one row. Its steps show whether `explain` had any to work on."""
    folder = trace.parent
    step = json.loads(tools.output([VIEWER, "explain", "--format=json", trace], folder))["step"]
    stats = []
    explain = []
    for _ in range(report.runs):
        stats.append(analyses.cost([VIEWER, "stats", trace], folder))
        explain.append(analyses.cost([VIEWER, "explain", trace], folder))
    stats_s = median(seconds for seconds, _ in stats)
    ratio = median(seconds for seconds, _ in explain) / stats_s
    row(
        title,
        f"{step['count']:,}" if step else "none",
        f"{stats_s:.2f} s",
        report.at_most(f"{ratio:.2f}", ratio, MOST_TIMES_STATS),
    )
    return Peaks(max(mb for _, mb in stats), max(mb for _, mb in explain))


def against_stats(report: Report) -> None:
    heading("Trace", "Steps", "`stats`", "`explain` / that")
    for names in ("repeated", "nested", "mix"):
        with timeline.recorded(Case(names, RANGES)) as trace:
            compare(report, f"{RANGES:,} ranges, {names}", trace)
    with tools.scratch() as folder:
        trace = analyses.pytorch_trace(folder, IMPORTED_STEPS)
        compare(report, f"the PyTorch profiler's JSON, {trace.stat().st_size / 1e6:.0f} MB", trace)
    # Each step waits for its kernels, as a training step does. That costs `explain` more memory.
    step = f"push train; launch-many {KERNELS_A_STEP}; synchronize; pop"
    with analyses.simulated_kernels(KERNELS, "; ".join([step] * GPU_STEPS)) as trace:
        peaks = compare(report, f"{KERNELS:,} kernels", trace)

    heading(f"{KERNELS:,} kernels", "Peak memory", "For each kernel")
    row("`stats`", f"{peaks.stats_mb:.0f} MB", f"{peaks.stats_mb * 1e6 / KERNELS:.0f} B")
    each = peaks.explain_mb * 1e6 / KERNELS
    row(
        "`explain`",
        f"{peaks.explain_mb:.0f} MB",
        report.at_most(f"{each:.0f} B", each, MOST_BYTES_A_KERNEL),
    )
