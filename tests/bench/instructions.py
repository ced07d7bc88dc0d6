"""Counts the instructions of a range: by callgrind on x86-64, and under qemu for aarch64."""

import os
import subprocess
from collections.abc import Callable

from bench import tools
from bench.report import Report, heading, row
from bench.tools import HERE, LIBRARY, ROOT, WORK, Case, Command

TARGETS = {"repeated": 130, "registered": 130, "mix": 200, "new": 320}
RANGES = 200_000
ARM = "aarch64-unknown-linux-gnu"
ARM_LIBRARY = ROOT / "target/package" / ARM / "release" / LIBRARY.name
# qemu's log lists each block of code once, and then each time that it runs.
COUNT_LOG = r"""
/^IN:/ { block = "" }
/^0x/ { if (!block) size[block = substr($1, length($1) - 8, 8)] = 0; size[block]++ }
/^Trace/ { split($4, fields, "/"); total += size[substr(fields[2], 9)] }
END { printf "%d", total }
"""


def build_for_arm() -> None:
    path = f"{ROOT}/.cache/packaging/bin:{ROOT}/.cache/cross/bin:{os.environ['PATH']}"
    cargo = f"cargo zigbuild --release --locked -p nvtx-injection --target {ARM}.2.28"
    tools.output(["env", f"PATH={path}", *cargo.split(), "--target-dir", "target/package"], ROOT)
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-pthread", f"-I{ROOT}/.cache/nvtx/13/include"]
    tools.output([*compiler, HERE / "ranges.c", "-o", "ranges-arm", "-ldl"], WORK)


def on_x86(case: Case) -> int:
    with tools.scratch() as folder:
        callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=../counts"]
        tools.measure(case, folder, LIBRARY, callgrind)
        tools.check_our_trace(case, folder)
    return int((WORK / "counts").read_text().rsplit("totals:", 1)[1])


def on_arm(case: Case) -> int:
    qemu: Command = [
        *("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-d", "in_asm,exec,nochain"),
        *("-E", f"NVTX_INJECTION64_PATH={ARM_LIBRARY}", WORK / "ranges-arm", *case.command()[1:]),
    ]
    with tools.scratch() as folder:
        with subprocess.Popen(
            qemu, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as emulator:
            total = subprocess.check_output(["awk", COUNT_LOG], stdin=emulator.stderr)
        tools.check_our_trace(case, folder)
    return int(total)


def per_range(count: Callable[[Case], int], names: str) -> int:
    """The difference of two runs leaves out the start-up."""
    return (count(Case(names, 2 * RANGES)) - count(Case(names, RANGES))) // RANGES


def compare(report: Report) -> None:
    build_for_arm()
    heading("Instructions a range", "x86-64", "aarch64", "aarch64 / x86-64")
    for names, target in TARGETS.items():
        x86, arm = per_range(on_x86, names), per_range(on_arm, names)
        ratio = report.judged(f"{arm / x86:.2f}", arm <= 1.2 * x86)
        row(names, report.judged(str(x86), x86 <= target), str(arm), ratio)
