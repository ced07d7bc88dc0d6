"""Measures how often `explain` is right, and what annotation costs."""

import json
from statistics import median
from typing import Any

from bench import tools
from bench.report import Report, heading, row
from bench.tools import ROOT, VIEWER, Command

PYTHON, TORCH = (ROOT / ".cache" / venv / "bin/python" for venv in ("python", "outside"))
TORCHRUN = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 4"
CAUSES = (
    "data_loading slow_steps slowing_down gil_contention "
    "cpu_starved garbage_collection exposed_communication"
)
# Each prints the least time that one turn of its loop took, in ns.
FUNCTION = """
import sys, timeit, nvtx
def chosen(): pass
@nvtx.annotate()
def decorated(): pass
def loop(function):
    for _ in range(100_000): function()
print(min(timeit.repeat(lambda: loop(globals()[sys.argv[1]]), number=1, repeat=30)) * 1e4)
"""
STEP = """
import time, torch
torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Identity() for _ in range(20)), torch.nn.Linear(1, 1))
optimizer, times = torch.optim.SGD(model.parameters(), 0.0), []
for inputs in torch.utils.data.DataLoader([torch.ones(1)] * 20_000, batch_size=None):
    model(inputs).backward()
    optimizer.step()
    times.append(time.perf_counter_ns())
print(sorted(b - a for a, b in zip(times, times[1:]))[200])
"""


def trial(command: Command) -> tuple[float, list[Any]]:
    with tools.scratch() as folder:
        printed = tools.output([VIEWER, "record", "--all", "--", *command], folder)
        found = json.loads(tools.output([VIEWER, "explain", "--format=json", "."], folder))
    return float(printed.split("measured ")[1].split()[0]) * 1e9, found["findings"]


def judge(report: Report, title: str, cause: str, command: Command) -> None:
    planted, healthy = zip(
        *(
            (trial([*command, cause, "planted"]), trial([*command, cause, "healthy"]))
            for _ in range(report.runs)
        ),
        strict=True,
    )
    least_ns = median(ns for ns, _ in healthy)
    ratios = [
        found[0]["cost_ns"] / (ns - least_ns)
        for ns, found in planted
        if found and found[0]["code"] == cause
    ]
    right = sum(0.8 <= ratio <= 1.2 for ratio in ratios)
    alarms = sum(any(one["code"] == cause for one in found) for _, found in healthy)
    row(
        title,
        str(len(ratios)),
        report.at_least(str(right), right, 0.95 * report.runs),
        f"{median(ratios):.2f}" if ratios else "",
        report.at_most(str(alarms), alarms, 0.05 * report.runs),
    )


def _heading(report: Report) -> None:
    heading(
        f"Of {report.runs} runs", "First", "And its cost within 20%", "Cost / saving", "In the twin"
    )


def gallery(report: Report) -> None:
    _heading(report)
    for cause in CAUSES.split():
        judge(report, f"`{cause}`", cause, [PYTHON, ROOT / "tests/python/gallery.py"])


def torch_gallery(report: Report) -> None:
    _heading(report)
    for cause, launcher in {"data_loading": "", "recompilation": "", "straggler": TORCHRUN}.items():
        judge(
            report,
            f"`{cause}` in PyTorch",
            cause,
            [TORCH, *launcher.split(), ROOT / "tests/outside/gallery.py"],
        )


def annotation(report: Report) -> None:
    def least(flags: str, *command: Any) -> float:
        with tools.scratch() as folder:
            return min(
                float(tools.output([VIEWER, "record", *flags.split(), "--", *command], folder))
                for _ in range(3)
            )

    heading("Annotation", "Without", "With", "With `nvtx.annotate`")
    plain, ours = (least(flags, TORCH, "-c", STEP) / 1e3 for flags in ("", "--annotate torch"))
    row(
        "a step of 22 modules",
        f"{plain:.0f} µs",
        report.at_most(f"{ours:.0f} µs", ours - plain, 20),
        "",
    )
    plain, theirs = (least("", PYTHON, "-c", FUNCTION, name) for name in ("chosen", "decorated"))
    ours = least("--annotate __main__:chosen", PYTHON, "-c", FUNCTION, "chosen")
    row(
        "an empty function",
        f"{plain:.0f} ns",
        report.at_most(f"{ours:.0f} ns", ours, theirs),
        f"{theirs:.0f} ns",
    )
    beside = least("--annotate __main__:decorated", PYTHON, "-c", FUNCTION, "chosen")
    row("one that no pattern names", f"{plain:.0f} ns", f"{beside:.0f} ns", "")
