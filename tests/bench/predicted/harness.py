"""What the programs share: work that can be made faster, ranks, and the clock of their steps.

A program is run as `python -m bench.predicted.MODULE SCENE [NAME=N | balance]`. Its work mostly
sleeps, as a host does that waits for a device, so that its ranks do not compete for a few cores.
"""

import collections
import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import mean

import nvtx

STEPS = 36
WARM_UP_STEPS = 3
# Each piece of work is longer or shorter by up to this share, and by the same in every run.
JITTER = 0.1

CHANGE = sys.argv[2] if len(sys.argv) > 2 else ""
_counts: collections.Counter[str] = collections.Counter()


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def pause(name: str, milliseconds: float | Sequence[float], count: int) -> None:
    """The time of the work `name`, when it is done for the `count`th time. A list is by rank."""

    def jittered(index: int, usual: float) -> float:
        return usual * (1 + random.Random(f"{name} {count} {index}").uniform(-JITTER, JITTER))

    if isinstance(milliseconds, Sequence):
        by_rank = [jittered(index, usual) for index, usual in enumerate(milliseconds)]
        own = mean(by_rank) if CHANGE == "balance" else by_rank[rank()]
    else:
        own = jittered(rank(), milliseconds)
    faster, _, times = CHANGE.partition("=")
    time.sleep(own / 1000 / (float(times) if faster == name else 1))


def work(name: str, milliseconds: float | Sequence[float]) -> None:
    """The same inside a range."""
    _counts[name] += 1
    with nvtx.annotate(name):
        pause(name, milliseconds, _counts[name])


def timed_steps() -> Iterator[int]:
    """Counts the steps. Rank 0 then prints their mean period after warm-up, in ns."""
    began = 0
    for step in range(STEPS):
        if step == WARM_UP_STEPS:
            began = time.perf_counter_ns()
        yield step
    if rank() == 0:
        print("measured", (time.perf_counter_ns() - began) // (STEPS - WARM_UP_STEPS), flush=True)


def run_ranks(count: int, main: Callable[[], None]) -> None:
    """Forks them, which spares each its imports."""

    def as_rank(index: int) -> None:
        os.environ.update(RANK=str(index), WORLD_SIZE=str(count))
        main()

    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=as_rank, args=(index,)) for index in range(count)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
