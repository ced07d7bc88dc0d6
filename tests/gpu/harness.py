"""Declares checks, and runs programs and the product for them, in the current folder."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SUITE = Path(__file__).resolve().parent
BUNDLE = SUITE.parent
VIEWER = str(BUNDLE / "bin/nvtx-viewer")
PUPPET = [str(BUNDLE / "bin/puppet")]
SIMULATED_VARIABLE = "GPU_SUITE_SIMULATED"
TRACE = "trace.msgpack"
ON = "--gpu-activity"
WITHOUT_RECORD = {
    "NVTX_INJECTION64_PATH": str(BUNDLE / "lib/libnvtx_injection.so"),
    "NVTX_TRACE_GPU_ACTIVITY": "true",
}
# In a check's folder, where the library keeps CUPTI's own buffers and counter images.
RAW = "raw"

Figures = dict[str, Any]
Run = Callable[[Figures], None]


@dataclass
class Check:
    name: str
    run: Run
    needs: Sequence[str]
    is_alone: bool
    limit_s: int


CHECKS: dict[str, Check] = {}


class NotRun(Exception):
    """The machine lacks what the check needs."""


def check(*needs: str, is_alone: bool = False, limit_s: int = 60) -> Callable[[Run], Run]:
    """A check gets a dictionary for its figures, which reach the report even if it then fails."""

    def declare(run: Run) -> Run:
        CHECKS[run.__name__] = Check(run.__name__, run, needs, is_alone, limit_s)
        return run

    return declare


def is_simulated() -> bool:
    return SIMULATED_VARIABLE in os.environ


def environment(**more: str) -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if not name.startswith("NVTX_")}
    if is_simulated():
        own.update(
            LD_LIBRARY_PATH=str(BUNDLE / "driver"),
            NVTX_TRACE_CUPTI_PATH=str(BUNDLE / "13.1/simulated.so"),
        )
        own.update(SIM_CHIP="GH100", SIM_BLOCK_NS="4")
    if Path(RAW).is_dir():
        own["NVTX_VIEWER_RAW_FOLDER"] = str(Path(RAW).resolve())
    return {**own, **more}


def run(
    command: Sequence[str], script: str = "", status: int | None = 0, **variables: str
) -> subprocess.CompletedProcess[str]:
    """`script` is for the puppet. All that is said goes into the check's log."""
    print(
        "$",
        *(f"{name}={value}" for name, value in variables.items()),
        shlex.join(command),
        f"<<< {script[:500]}",
        flush=True,
    )
    lines = script.replace("; ", "\n") + "\n"
    ran = subprocess.run(
        command,
        input=lines,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment(**variables),
    )
    print(ran.stdout[-600:], ran.stderr[-3000:], flush=True)
    assert status in (None, ran.returncode), (
        f"{Path(command[0]).name} ended with {ran.returncode}: {ran.stderr[-500:]}"
    )
    return ran


def recorded(flags: str, command: Sequence[str] = PUPPET, trace: str = TRACE) -> list[str]:
    Path(trace).unlink(missing_ok=True)
    return [VIEWER, "record", "-o", trace, *flags.split(), "--", *command]


def workload(name: str, *arguments: str) -> list[str]:
    """A function of workloads.py, which prints its result as the last line."""
    return [sys.executable, str(SUITE / "workloads.py"), name, *arguments]


def result_of(ran: subprocess.CompletedProcess[str]) -> Any:
    return json.loads(ran.stdout.splitlines()[-1])


class Stats:
    def __init__(self, trace: str = TRACE) -> None:
        self.all = json.loads(run([VIEWER, "stats", trace, "--format", "json"]).stdout)
        self.ranges = {row["name"]: row for row in self.all["ranges"]}
        self.warnings = {warning["code"]: warning["count"] for warning in self.all["warnings"]}
        self.unfinished = [
            kernel["name"] for kernel in (self.all["gpu"] or {}).get("unfinished", [])
        ]

    def counts(self, table: str = "gpu_operations") -> dict[str, int]:
        return {row["name"]: row["count"] for row in self.all[table]}

    def metric(self, range_name: str, name: str, field: str = "mean") -> float:
        value = self.ranges[range_name]["metrics"][name][field]
        assert value is not None, f"{range_name} has no {name}: {self.all['warnings']}"
        return float(value)


def events(trace: str = TRACE) -> list[dict[str, Any]]:
    return [
        json.loads(line)
        for line in run([VIEWER, "export", trace, "--format", "jsonl"]).stdout.splitlines()
    ]


def equal(found: object, expected: object, what: str) -> None:
    assert found == expected, f"{what}: {found}, and not {expected}"


def near(figures: Figures, what: str, found: float, expected: float, share: float) -> None:
    figures[what] = {"found": found, "expected": expected}
    assert abs(found - expected) <= share * expected, (
        f"{what}: {found}, and not within {share:.0%} of {expected}"
    )
