"""Runs four workers with the start method named. With `quiet`, the parent emits nothing."""

import contextlib
import multiprocessing
import sys

import nvtx


def work(together):
    for _ in range(50):
        with nvtx.annotate("task"), nvtx.annotate("part"):
            pass
    together.wait()


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with contextlib.nullcontext() if "quiet" in sys.argv else nvtx.annotate("parent"):
        together = context.Barrier(4)
        workers = [context.Process(target=work, args=(together,)) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
