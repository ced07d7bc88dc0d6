"""Measures the gate's verdicts, the exports, and the attribution of GPU work."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import tools
from bench.tools import ROOT, VIEWER, Case, Command


def cost(command: Command, folder: Path) -> tuple[float, float]:
    """Runs the command, and returns its seconds and its peak memory in MB."""
    with tempfile.NamedTemporaryFile() as peak_kb:
        # A child's peak starts at its parent's size, so a small program must be the parent.
        timed: Command = ["/usr/bin/time", "--format=%M", "--output", peak_kb.name, *command]
        began = time.perf_counter()
        if subprocess.call(timed, cwd=folder, stdout=subprocess.DEVNULL):
            raise SystemExit(f"{command} failed")
        return time.perf_counter() - began, int(peak_kb.read()) / 1000


def pytorch_trace(folder: Path, steps: int) -> Path:
    path, script = folder / f"{steps}.json", ROOT / "tests/python/pytorch_trace.py"
    with path.open("w") as out:
        subprocess.run([sys.executable, script, "--steps", str(steps)], stdout=out, check=True)
    return path


def stats_seconds(trace: Path) -> float:
    return cost([VIEWER, "stats", trace], trace.parent)[0]


def export(trace: Path, kind: str) -> tuple[float, float]:
    with tools.scratch() as folder:
        return cost([VIEWER, "export", trace, "--format", kind, "-o", "exported"], folder)


def nsys_export_seconds(case: Case, folder: Path) -> float:
    """Leaves `report.sqlite` in the folder."""
    tools.measure(case, folder, None, tools.nsys_profile())
    seconds, _ = cost(
        [tools.NSYS, "export", "-q", "true", "--type", "sqlite", "report.nsys-rep"], folder
    )
    tools.check_nsys_export(case, folder)
    return seconds


@contextlib.contextmanager
def simulated_kernels(kernels: int, script: str) -> Iterator[Path]:
    """The trace of a puppet's script on the simulated device. It must have that many kernels."""
    with tools.scratch() as folder:
        trace = folder / "trace.msgpack"
        simulate = ["cargo", "run", "-q", "--example", "simulate", "--"]
        tools.output([*simulate, f"device 0; {script}", "--gpu-activity", "-o", trace], ROOT)
        stats = json.loads(tools.output([VIEWER, "stats", trace, "--format", "json"], folder))
        found = [row["kernels"] for row in stats["ranges"]]
        if set(found) != {kernels}:
            raise SystemExit(f"{found} of {kernels} kernels were attributed")
        yield trace


def attribution(kernels: int, runs: int) -> tuple[float, float]:
    """Seconds and MB of `stats` on that many kernels."""
    with simulated_kernels(kernels, f"launch-many {kernels}; synchronize") as trace:
        stats: Command = [VIEWER, "stats", trace, "--format", "json"]
        costs = [cost(stats, trace.parent) for _ in range(runs)]
    return median(seconds for seconds, _ in costs), max(mb for _, mb in costs)
