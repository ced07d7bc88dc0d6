"""Measures what sampling costs the program, beside other samplers, and what a long run takes."""

import subprocess
import sys
from statistics import median

from bench import analyses, tools
from bench.report import Report, heading, row
from bench.tools import ROOT, VIEWER, WORK, Command

# It times its own work, so that no tool's start or end counts.
PROGRAM = """
import sys, threading, time
for _ in range(int(sys.argv[1])):
    threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()
def work(depth):
    return work(depth - 1) if depth else sum(n * n for n in range(15_000_000))
time.sleep(1)
began = time.perf_counter()
work(30)
print("measured %s " % (time.perf_counter() - began))
"""
PEERS = ROOT / ".cache/samplers/bin"
OURS: Command = [VIEWER, "record", "--sample", "--"]
TARGETS = {0: 1.03, 200: 1.1}


def launchers(with_nsys: bool) -> dict[str, Command]:
    nsys = "profile -t none -s process-tree --python-sampling=true"
    return {
        "No tool": [],
        "Ours": OURS,
        "Ours, perf refused": [WORK / "confined", "no-perf-as-is", *OURS],
        "py-spy": [
            PEERS / "py-spy",
            *("record", "-r", "199", "--native", "--idle", "-f", "raw", "-o", "spied", "--"),
        ],
        "samply": [PEERS / "samply", "record", "-r", "199", "--save-only", "--"],
        **(
            {"nsys": [tools.NSYS, *nsys.split(), "--python-sampling-frequency=199"]}
            if with_nsys
            else {}
        ),
    }


def seconds(launcher: Command, idle: int) -> float | None:
    """`None` if the tool cannot run here."""
    with tools.scratch() as folder:
        command: Command = [*launcher, sys.executable, "-c", PROGRAM, str(idle)]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
        if VIEWER in launcher and "work" not in tools.output(
            [VIEWER, "stacks", "trace.msgpack", "--format", "folded"], folder
        ):
            raise SystemExit("the work was not sampled")
    return float(printed.split("measured ")[1].split()[0]) if "measured " in printed else None


def overhead(report: Report) -> None:
    source, include = ROOT / "tests/programs/confined.c", f"-I{ROOT}/.cache/nvtx/13/include"
    tools.output(["cc", "-D_GNU_SOURCE", include, source, "-o", "confined"], WORK)
    every = launchers(report.with_nsys)
    heading("Wall time / no tool", *list(every)[1:])
    for idle, target in TARGETS.items():
        rounds = [[seconds(one, idle) for one in every.values()] for _ in range(report.runs)]
        cells = []
        for index, name in list(enumerate(every))[1:]:
            ratios = [own / plain for turn in rounds if (own := turn[index]) and (plain := turn[0])]
            text = f"{median(ratios):.2f}" if ratios else ""
            is_ours = name.startswith("Ours")
            cells.append(report.at_most(text, median(ratios), target) if is_ours else text)
        row(f"{idle} idle threads", *cells)


def an_hour(report: Report) -> None:
    with tools.scratch() as folder, (folder / "hour.msgpack").open("wb") as out:
        example = ["cargo", "run", "-q", "--example", "long_samples"]
        subprocess.run(example, cwd=ROOT, stdout=out, check=True)
        size = (folder / "hour.msgpack").stat().st_size / 1e6
        took, mb = min(analyses.cost([VIEWER, "stacks", "hour.msgpack"], folder) for _ in range(3))
    heading("16 busy threads", "Trace", "`stacks`", "Its peak memory")
    row(
        "an hour",
        report.at_most(f"{size:.0f} MB", size, 200),
        report.at_most(f"{took:.1f} s", took, 3),
        f"{mb:.0f} MB",
    )
