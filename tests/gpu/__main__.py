"""Tests the recorder on a real GPU. It writes report.json, and into traces/ an archive of what each
check made."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import basics
import counters
import endurance
import frameworks
import machine
import other_clients
import tracing
from archives import Archives
from harness import CHECKS, RAW, SIMULATED_VARIABLE, Check, NotRun

# The most basic first, since the time may run out.
STAGES = [basics, tracing, other_clients, counters, frameworks, endurance]
BUDGET_S = 450
AT_ONCE = 4

Result = dict[str, object]


def run_here(check: Check) -> None:
    """Runs in the check's own process and folder."""
    figures: dict[str, object] = {}
    result: dict[str, object] = {"outcome": "passed", "figures": figures}
    try:
        check.run(figures)
    except NotRun as absence:
        result.update(outcome="not run", message=str(absence))
    except Exception as error:
        result.update(
            outcome="failed", message=str(error)[:2000], traceback=traceback.format_exc()[-4000:]
        )
    Path("result.json").write_text(json.dumps(result, default=str))


def run_apart(check: Check, folder: Path, left_s: float) -> Result:
    """`left_s` is what is left of the budget. A check that it cuts short has not failed."""
    (folder / RAW).mkdir(parents=True)
    with (folder / "log.txt").open("w") as log:
        command = [sys.executable, str(Path(__file__).parent), "--inside", check.name]
        child = subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    result: Result
    try:
        status = child.wait(min(check.limit_s, left_s))
        result = {"outcome": "failed", "message": f"it ended with status {status}"}
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        if left_s < check.limit_s:
            return {"outcome": "not run", "message": f"the budget ran out after {left_s:.0f} s"}
        result = {"outcome": "failed", "message": f"it was stopped after {check.limit_s} s"}
    if (folder / "result.json").exists():
        result = json.loads((folder / "result.json").read_text())
    if result["outcome"] == "failed":
        result["log"] = (folder / "log.txt").read_text(errors="replace")[-6000:]
    return result


def attempt(check: Check, work: Path, deadline: float) -> Result:
    lacking = [machine.lack(need) for need in check.needs if not machine.has(need)]
    began = time.monotonic()
    result: Result
    if lacking:
        result = {"outcome": "not run", "message": f"it needs {', '.join(lacking)}"}
    elif began >= deadline:
        result = {"outcome": "not run", "message": "the budget was spent; raise --budget"}
    else:
        result = run_apart(check, work / check.name, deadline - began)
    seconds = round(time.monotonic() - began, 1)
    return {"name": check.name, "about": check.run.__doc__, "seconds": seconds, **result}


def run_all(chosen: list[Check], work: Path, deadline: float) -> Iterator[Result]:
    for stage in STAGES:
        own = [check for check in chosen if check.run.__module__ == stage.__name__]
        with ThreadPoolExecutor(min(AT_ONCE, os.cpu_count() or 1)) as pool:
            shared = [check for check in own if not check.is_alone]
            started = [pool.submit(attempt, check, work, deadline) for check in shared]
            yield from (future.result() for future in as_completed(started))
        # Counters serve one process at a time, and timings need the GPU to themselves.
        yield from (attempt(check, work, deadline) for check in own if check.is_alone)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("gpu-report"), help="the folder for the results"
    )
    parser.add_argument("--only", type=lambda names: names.split(","), help=", ".join(CHECKS))
    parser.add_argument(
        "--simulated", action="store_true", help="test the suite itself, on the simulated device"
    )
    parser.add_argument(
        "--budget", type=float, default=BUDGET_S, help="the seconds after which no check runs"
    )
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        run_here(CHECKS[options.inside])
        return 0
    if unknown := set(options.only or []) - set(CHECKS):
        parser.error(f"there is no check {', '.join(unknown)}")
    deadline = time.monotonic() + options.budget
    if options.simulated:
        os.environ[SIMULATED_VARIABLE] = "1"
    described = machine.describe()
    if not described["devices"]:
        print(f"There is no GPU here: {described['driver']}", file=sys.stderr)
        return 2
    chosen = [check for check in CHECKS.values() if check.name in (options.only or CHECKS)]
    work = Path(tempfile.mkdtemp(prefix="gpu-suite-"))
    archives = Archives(options.out / "traces")
    # Each check is in the report from the start, so that one that never ran says so.
    results: dict[str, Result] = {
        check.name: {"name": check.name, "outcome": "not run", "message": "the suite was stopped"}
        for check in chosen
    }
    for result in run_all(chosen, work, deadline):
        name = str(result["name"])
        results[name] = result
        print(
            "{outcome:8} {seconds:5} s  {name}".format(**result),
            f"{result.get('message', '')!s:.200}",
            flush=True,
        )
        checks = list(results.values())
        report = {"simulated": options.simulated, "machine": described, "checks": checks}
        (options.out / "report.json").write_text(json.dumps(report, indent=1))
        archives.keep(work / name, result["outcome"] == "failed")
    shutil.rmtree(work)
    outcomes = [result["outcome"] for result in results.values()]
    print(
        ", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("passed", "failed", "not run"))
        + f"; see {options.out}"
    )
    return int("failed" in outcomes or "passed" not in outcomes)


sys.exit(main())
