"""Measures `status` on many ranks, and the following of a large trace."""

import json
import os
import subprocess
from statistics import median

from bench import analyses, tools
from bench.report import MILLION, Report, heading, row
from bench.tools import LIBRARY, ROOT, VIEWER, Case

RANKS = 1024
FOLLOWED_SECONDS = 30


def status(report: Report) -> None:
    heading(f"`status` of {RANKS:,} files", "Time")
    times = []
    for ranges in (100_000, MILLION):
        with tools.scratch() as folder:
            for rank in range(RANKS):
                variables = f"RANK={rank} WORLD_SIZE={RANKS} NVTX_TRACE_OUTPUT={rank}.msgpack"
                tools.measure(Case("nested", ranges), folder, LIBRARY, ["env", *variables.split()])
            os.sync()
            command: tools.Command = [VIEWER, "status", "--format=json", "."]
            if len(json.loads(tools.output(command, folder))["processes"]) != RANKS:
                raise SystemExit("status missed a rank")
            times.append(median(analyses.cost(command, folder)[0] for _ in range(report.runs)))
        most_seconds = min(1, 1.1 * times[0])
        row(
            f"{ranges:,} ranges each", report.at_most(f"{times[-1]:.2f} s", times[-1], most_seconds)
        )


def following(report: Report) -> None:
    heading("Following 100 million ranges", "Of a core", "A new range is on screen after")
    with tools.scratch() as folder:
        growing: tools.Command = [VIEWER, "record", "--", *Case("growing", 100 * MILLION).command()]
        with subprocess.Popen(growing, cwd=folder, stdout=subprocess.PIPE) as job:
            try:
                assert job.stdout
                job.stdout.readline()
                script = tools.HERE / "following.js"
                printed = tools.output(
                    ["node", script, VIEWER, folder / "trace.msgpack", str(FOLLOWED_SECONDS)], ROOT
                )
            finally:
                job.terminate()
    share, delay = map(float, printed.split())
    row(
        "100,000 more a second",
        report.at_most(f"{share:.1%}", share, 0.05),
        report.at_most(f"at most {delay:.2f} s", delay, 1),
    )
