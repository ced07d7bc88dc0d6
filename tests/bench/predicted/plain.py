"""Programs with NVTX ranges of their own. No name says that a range waits."""

import queue
import socket
import sys
import threading
from collections.abc import Callable

import nvtx

from bench.predicted.harness import STEPS, rank, run_ranks, timed_steps, work

QUEUE_LENGTH = 2
RING_RANKS = 4
HALO_BYTES = 4096


def producer_and_consumer(decode_ms: float, infer_ms: float) -> None:
    frames: queue.Queue[int] = queue.Queue(QUEUE_LENGTH)

    def produce() -> None:
        for frame in range(STEPS):
            work("decode", decode_ms)
            with nvtx.annotate("offer"):
                frames.put(frame)

    producer = threading.Thread(target=produce)
    producer.start()
    for _ in timed_steps():
        with nvtx.annotate("step"):
            with nvtx.annotate("take"):
                frames.get()
            work("infer", infer_ms)
    producer.join()


def ring(compute: Callable[[], None]) -> None:
    """In each step, every rank computes and then swaps a halo with both its neighbours."""
    links = [socket.socketpair() for _ in range(RING_RANKS)]

    def main() -> None:
        neighbours = [links[rank()][0], links[rank() - 1][1]]
        for _ in timed_steps():
            with nvtx.annotate("step"):
                compute()
                with nvtx.annotate("borders"):
                    for neighbour in neighbours:
                        neighbour.sendall(bytes(HALO_BYTES))
                    for neighbour in neighbours:
                        neighbour.recv(HALO_BYTES, socket.MSG_WAITALL)

    run_ranks(RING_RANKS, main)


def with_extra_duties() -> None:
    work("stencil", 18)
    if rank() == 0:
        work("output", 8)
    if rank() == 2:
        work("chemistry", 16)


def with_uneven_cells() -> None:
    work("stencil", [14, 20, 36, 18])
    work("update", 5)


SCENES: dict[str, Callable[[], None]] = {
    "slow-producer": lambda: producer_and_consumer(30, 18),
    "slow-consumer": lambda: producer_and_consumer(16, 32),
    "halo": lambda: ring(with_extra_duties),
    "uneven-halo": lambda: ring(with_uneven_cells),
}

if __name__ == "__main__":
    SCENES[sys.argv[1]]()
