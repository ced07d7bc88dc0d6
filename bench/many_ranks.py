"""Measures the analysis of many ranks on Dask."""

import contextlib
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench import tools
from bench.tools import LIBRARY, VIEWER, Case

RANGES_A_RANK = 100_000


@dataclass(frozen=True)
class Job:
    seconds: float
    worker_mb: float
    summary_mb: float


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def on_dask(ranks: int, kills: bool) -> Job:
    """On `dask scheduler` and two `dask worker`, checked against `stats`."""
    with tools.scratch() as folder, contextlib.ExitStack() as running:
        for rank in range(ranks):
            variables = {
                "RANK": str(rank),
                "NVTX_INJECTION64_PATH": str(LIBRARY),
                "NVTX_TRACE_OUTPUT": f"{rank}.msgpack",
            }
            subprocess.run(
                Case("nested", RANGES_A_RANK).command(),
                cwd=folder,
                env=variables,
                capture_output=True,
                check=True,
            )

        def dask(*words: str) -> "subprocess.Popen[bytes]":
            common = [
                "--scheduler-file",
                "scheduler.json",
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            child = running.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *words, *common],
                    cwd=folder,
                    stderr=subprocess.DEVNULL,
                )
            )
            running.callback(child.kill)
            return child

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        time.sleep(5)
        address, began = (
            json.loads((folder / "scheduler.json").read_text())["address"],
            time.perf_counter(),
        )
        command = [
            sys.executable,
            "-m",
            "nvtx_viewer.cluster",
            ".",
            "--scheduler",
            address,
            "--format",
            "json",
        ]
        driver = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        while (
            kills
            and driver.poll() is None
            and len(list(folder.glob("analysis/events/*"))) < ranks / 2
        ):
            time.sleep(0.2)
        if kills:
            workers.pop().kill()
        merged, seconds = json.loads(driver.communicate()[0]), time.perf_counter() - began
        exact = json.loads(tools.output([VIEWER, "stats", ".", "--format", "json"], folder))
        ours, expected = (
            {row["name"]: (row["count"], row["total_ns"]) for row in one["ranges"]}
            for one in (merged, exact)
        )
        if ours != expected or len(merged["ranks"]) != ranks:
            raise SystemExit(f"the cluster found {ours}, and stats {expected}")
        summary_mb = (folder / "analysis/summaries.jsonl").stat().st_size / 1e6
        return Job(seconds, max(peak_mb(worker.pid) for worker in workers), summary_mb)
