"""Predicts what a change will do to a program's step, then makes the change and measures it.

The recordings and the measured times stay in `target/bench/predictions`.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypedDict

from bench import tools
from bench.report import Report, heading, row
from bench.tools import ROOT, VIEWER, Command

FOLDER = tools.WORK / "predictions"
TIMES_FILE = "times.json"
MOST_MEDIAN_ERROR = 0.03
MOST_ERROR = 0.10
NS_PER_MS = 1e6
BALANCE = "balance"


@dataclass(frozen=True)
class Program:
    # A module of `predicted`, and one of its scenes.
    module: str
    scene: str
    # Each is `NAME=N` or BALANCE, with what its author meant it to show.
    changes: dict[str, str]

    def command(self) -> Command:
        venv = "outside" if self.module == "training" else "python"
        python = ROOT / ".cache" / venv / "bin/python"
        module = f"bench.predicted.{self.module}"
        return ["env", f"PYTHONPATH={ROOT / 'tests'}", python, "-m", module, self.scene]


ON = "on the path"
OFF = "off the path"
MOVES = "the limit moves"
PROGRAMS = [
    Program("training", "ddp", {"gradients=2": ON, "log=inf": OFF, "augment=8": MOVES}),
    Program("training", "uneven-ddp", {BALANCE: ON}),
    Program("training", "fsdp", {"gradients=2": ON, BALANCE: ON}),
    Program("training", "pipeline", {"stage 1=4": MOVES, "stage 0=2": "partly on the path"}),
    Program(
        "training", "slow-loader", {"make batch=1.5": ON, "make batch=4": MOVES, "model=2": OFF}
    ),
    Program("training", "slow-model", {"make batch=3": OFF, "model=4": MOVES}),
    Program("plain", "slow-producer", {"decode=3": MOVES, "infer=2": OFF}),
    Program("plain", "slow-consumer", {"infer=1.5": ON, "infer=4": MOVES}),
    Program("plain", "halo", {"stencil=2": ON, "output=inf": OFF, "chemistry=8": MOVES}),
    Program("plain", "uneven-halo", {BALANCE: ON}),
]


class Run(TypedDict):
    """One recording, and the mean step in it and after each change, by the program's own clock."""

    trace: str
    step_ns: int
    changed_ns: dict[str, int]


def step_ns(command: Command, folder: Path) -> int:
    return int(tools.output(command, folder).split("measured ")[1].split()[0])


def measure(program: Program, trace: str, folder: Path) -> Run:
    flags = ["--annotate", "torch"] if program.module == "training" else []
    recorded_ns = step_ns([VIEWER, "record", *flags, "-o", trace, "--", *program.command()], folder)
    changed = {change: step_ns([*program.command(), change], folder) for change in program.changes}
    return Run(trace=trace, step_ns=recorded_ns, changed_ns=changed)


def measure_all(runs: int, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    times: dict[str, list[Run]] = {program.scene: [] for program in PROGRAMS}
    for run in range(runs):
        for program in PROGRAMS:
            times[program.scene].append(measure(program, f"{program.scene}-{run}.msgpack", folder))
    (folder / TIMES_FILE).write_text(json.dumps(times, indent=1))


def predicted_ns(viewer: Path, run: Run, change: str, folder: Path) -> float:
    flags = ["--balance"] if change == BALANCE else ["--faster", change]
    command: Command = [viewer, "whatif", run["trace"], *flags, "--format", "json"]
    answer = json.loads(tools.output(command, folder))
    return float(run["step_ns"] * answer["predicted_ns"] / answer["recorded_ns"])


def compare(report: Report, viewer: Path, folder: Path) -> None:
    """Prints the table for what `measure_all` has left in `folder`. Each time is a median."""
    times: dict[str, list[Run]] = json.loads((folder / TIMES_FILE).read_text())
    heading("Program", "Change", "Kind", "Step", "Predicted", "Measured", "Error")
    errors = []
    for program in PROGRAMS:
        runs = times[program.scene]
        before = median(run["step_ns"] for run in runs)
        for change, meaning in program.changes.items():
            predicted = median(predicted_ns(viewer, run, change, folder) for run in runs)
            measured = median(run["changed_ns"][change] for run in runs)
            error = predicted / measured - 1
            errors.append(abs(error))
            steps = (f"{ns / NS_PER_MS:.1f} ms" for ns in (before, predicted, measured))
            row(f"`{program.scene}`", f"`{change}`", meaning, *steps, f"{error:+.1%}")
    heading(f"Of {len(errors)} predictions", "Error")
    row("median", report.at_most(f"{median(errors):.1%}", median(errors), MOST_MEDIAN_ERROR))
    row("worst", report.at_most(f"{max(errors):.1%}", max(errors), MOST_ERROR))


def whatif(report: Report) -> None:
    measure_all(report.runs, FOLDER)
    compare(report, VIEWER, FOLDER)
