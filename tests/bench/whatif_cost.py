"""Measures the time and the memory of `whatif`, on many kernels and on many ranks."""

import json
import random
from pathlib import Path
from statistics import median

from bench import analyses, tools
from bench.report import Report, heading, row
from bench.tools import VIEWER, Command

MOST_SECONDS = 1
MOST_MB = 512
GPU_STEPS = 500
KERNELS_A_STEP = 2000
KERNELS = GPU_STEPS * KERNELS_A_STEP
RANKS = 1024
RANK_STEPS = 100
WORK_US = (9_000, 11_000)
TRANSFER_US = 50


def write_ring(folder: Path) -> None:
    """In each step a rank works, swaps halos with its neighbours, works, and joins a sum."""
    lengths = random.Random(0)
    events: list[list[dict[str, object]]] = [[] for _ in range(RANKS)]

    def add(name: str, starts: list[int], ends: list[int]) -> list[int]:
        for own, start, end in zip(events, starts, ends, strict=True):
            own.append(dict(ph="X", name=name, pid=1, tid=1, ts=start, dur=end - start))
        return ends

    def work(name: str, starts: list[int]) -> list[int]:
        return add(name, starts, [start + lengths.randint(*WORK_US) for start in starts])

    now = [1] * RANKS
    for _ in range(RANK_STEPS):
        swept = work("sweep", [start + 1 for start in now])
        latest = [max(swept[at - 1], swept[at], swept[(at + 1) % RANKS]) for at in range(RANKS)]
        updated = work("update", add("halo", swept, [time + TRANSFER_US for time in latest]))
        summed = add("all_reduce", updated, [max(updated) + TRANSFER_US] * RANKS)
        now = add("step", now, [end + 1 for end in summed])
    for rank, own in enumerate(events):
        trace = {"distributedInfo": {"rank": rank}, "traceEvents": own}
        (folder / f"{rank}.json").write_text(json.dumps(trace))


def cost(report: Report, trace: Path, *change: str) -> tuple[float, float]:
    command: Command = [VIEWER, "whatif", trace, *change]
    costs = [analyses.cost(command, trace.parent) for _ in range(report.runs)]
    return median(seconds for seconds, _ in costs), max(mb for _, mb in costs)


def large_jobs(report: Report) -> None:
    heading("`whatif` on", "Time", "Peak memory")
    step = f"push train; launch-many {KERNELS_A_STEP}; synchronize; pop"
    with analyses.simulated_kernels(KERNELS, "; ".join([step] * GPU_STEPS)) as trace:
        seconds, mb = cost(report, trace, "--faster-gpu", "*=2")
    time = report.at_most(f"{seconds:.2f} s", seconds, MOST_SECONDS)
    row(f"{KERNELS:,} kernels", time, f"{mb:.0f} MB")
    with tools.scratch() as folder:
        write_ring(folder)
        seconds, mb = cost(report, folder, "--balance")
    memory = report.at_most(f"{mb:.0f} MB", mb, MOST_MB)
    row(f"{RANKS:,} ranks of {RANK_STEPS} steps", f"{seconds:.2f} s", memory)
