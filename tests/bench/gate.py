"""Counts how often the gate catches a planted slowdown of a real program, and fails without one."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import tools
from bench.report import Report, heading, row
from bench.tools import VIEWER, WORK

INNERMOST = [
    *("read", "decode", "collate", "embed", "scores", "softmax", "expand"),
    *("shrink", "loss", "gradients", "reduce", "adam", "log"),
]
RANGES = 20
RUNS = 5
TRIALS = 100
MOST_ALARMS = 2
FEWEST_CAUGHT = 95
TRIALS_FOR_EACH_CORE = 2


def verdict(folder: Path, side: str) -> tuple[bool, str | None]:
    """Whether the gate fails that side, and what it gives as the cause."""
    command = [VIEWER, "diff", "base", side, "--fail-above", "10%", "--format", "json"]
    ran = subprocess.run(command, cwd=folder, capture_output=True)
    diff = json.loads(ran.stdout)
    if len(diff["ranges"]) != RANGES:
        raise SystemExit(f"the gate compared {len(diff['ranges'])} ranges")
    return ran.returncode == 1, diff["cause"] and diff["cause"]["name"]


def trial(number: int, steps: int) -> tuple[bool, bool, bool, bool]:
    """Whether it fails no change, a slower step and a slower range, and names that range."""
    slowed = INNERMOST[number % len(INNERMOST)]
    sides = {"base": "", "same": "", "step": "all", "range": slowed}
    with tools.scratch() as folder:
        for run in range(RUNS):
            for side, name in sides.items():
                record = [VIEWER, "record", "-o", f"{side}/{run}.msgpack", "--"]
                tools.output([*record, WORK / "gate", str(steps), name], folder)
        is_caught, cause = verdict(folder, "range")
        is_named = is_caught and cause == slowed
        return verdict(folder, "same")[0], verdict(folder, "step")[0], is_caught, is_named


def print_rates(report: Report, steps: int, at_once: int) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        trials = list(pool.map(trial, range(TRIALS), [steps] * TRIALS))
    alarms, of_step, of_range, named = map(sum, zip(*trials, strict=True))
    heading(f"{TRIALS} trials of {steps} steps, {at_once} at once", "Gate fails", "And names it")
    row("unchanged", report.at_most(str(alarms), alarms, MOST_ALARMS), "")
    row("the step 20% slower", report.at_least(str(of_step), of_step, FEWEST_CAUGHT), "")
    caught = report.at_least(str(of_range), of_range, FEWEST_CAUGHT)
    row("each innermost range in turn 20% slower", caught, str(named))


def quiet(report: Report) -> None:
    print_rates(report, steps=100, at_once=1)


def busy(report: Report) -> None:
    """The trials are each other's load."""
    print_rates(report, steps=20, at_once=TRIALS_FOR_EACH_CORE * len(os.sched_getaffinity(0)))
