"""Counts the instructions of a range: by callgrind on x86-64, and under qemu for aarch64."""

import os
import subprocess
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from bench import tools
from bench.report import Report, heading, row
from bench.tools import HERE, LIBRARY, ROOT, WORK, Case, Command

TARGETS = {"repeated": 130, "registered": 130, "mix": 200, "new": 320}
RANGES = 200_000
ARM = "aarch64-unknown-linux-gnu"
ARM_LIBRARY = ROOT / "target/package" / ARM / "release" / LIBRARY.name
# Code that runs less often is mostly the look at the host, which is due every 3 ms. Its share
# follows the emulator's speed, so the two machines are compared without it.
HOT_SHARE = 0.1
# qemu's log lists each block of code once, and then each time that it runs.
COUNT_BLOCKS = r"""
/^IN:/ { block = "" }
/^0x/ { if (!block) size[block = substr($1, length($1) - 8, 8)] = 0; size[block]++ }
/^Trace/ { split($4, fields, "/"); runs[substr(fields[2], 9)]++ }
END { for (block in runs) print runs[block], size[block] }
"""

# How often each block of code ran, and how many instructions it has.
Profile = list[tuple[int, int]]


def build_for_arm() -> None:
    path = f"{ROOT}/.cache/packaging/bin:{ROOT}/.cache/cross/bin:{os.environ['PATH']}"
    cargo = f"cargo zigbuild --release --locked -p nvtx-injection --target {ARM}.2.28"
    tools.output(["env", f"PATH={path}", *cargo.split(), "--target-dir", "target/package"], ROOT)
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-pthread", f"-I{ROOT}/.cache/nvtx/13/include"]
    tools.output([*compiler, HERE / "ranges.c", "-o", "ranges-arm", "-ldl"], WORK)


def on_x86(case: Case) -> Profile:
    flags = "--tool=callgrind --dump-instr=yes --compress-pos=no --callgrind-out-file=../counts"
    with tools.scratch() as folder:
        tools.measure(case, folder, LIBRARY, ["valgrind", *flags.split()])
        tools.check_our_trace(case, folder)
    runs: Counter[str] = Counter()
    for before, line in pairwise((WORK / "counts").read_text().splitlines()):
        # The line after a call has the cost of all that it called.
        if line.startswith("0x") and not before.startswith("calls="):
            address, _, count = line.split()
            runs[address] += int(count)
    return [(count, 1) for count in runs.values()]


def on_arm(case: Case) -> Profile:
    qemu: Command = [
        *("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-d", "in_asm,exec,nochain"),
        *("-E", f"NVTX_INJECTION64_PATH={ARM_LIBRARY}", WORK / "ranges-arm", *case.command()[1:]),
    ]
    with tools.scratch() as folder:
        with subprocess.Popen(
            qemu, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as emulator:
            blocks = subprocess.check_output(["awk", COUNT_BLOCKS], stdin=emulator.stderr)
        tools.check_our_trace(case, folder)
    return [(int(runs), int(size)) for runs, size in map(bytes.split, blocks.splitlines())]


def per_range(profile: Callable[[Case], Profile], names: str) -> tuple[int, int]:
    """All instructions, and the hot ones. The difference of two runs leaves out the start-up."""
    every = hot = 0
    for sign, ranges in ((1, 2 * RANGES), (-1, RANGES)):
        for runs, size in profile(Case(names, ranges)):
            every += sign * runs * size
            hot += sign * runs * size * (runs >= HOT_SHARE * ranges)
    return every // RANGES, hot // RANGES


def compare(report: Report) -> None:
    build_for_arm()
    heading("Instructions a range", "x86-64", "Of those, hot", "Hot on aarch64", "aarch64 / x86-64")
    for names, target in TARGETS.items():
        (every, x86), (_, arm) = per_range(on_x86, names), per_range(on_arm, names)
        ratio = report.at_most(f"{arm / x86:.2f}", arm, 1.2 * x86)
        row(names, report.at_most(str(every), every, target), str(x86), str(arm), ratio)
