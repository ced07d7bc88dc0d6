"""Stacks that are hard to read. Its argument chooses one scene, and it prints the scene's name."""

import importlib
import random
import sys
import threading
import time

SECONDS = 0.4


def spin(seconds: float = SECONDS) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def descend(depth: int) -> None:
    descend(depth - 1) if depth else spin()


def deep() -> None:
    sys.setrecursionlimit(10_000)
    descend(5000)


def left(depth: int) -> None:
    branch(depth)


def right(depth: int) -> None:
    branch(depth)


def branch(depth: int) -> None:
    random.choice([left, right])(depth - 1) if depth else spin(0.002)


def ever_new() -> None:
    """For each line of its input it walks new paths for a while, and then says so."""
    random.seed(1)
    for _ in sys.stdin:
        for _ in range(700):
            branch(400)
        print("walked", flush=True)


class Built:
    def __init__(self) -> None:
        for _ in range(2000):  # the constructor's loop
            pass


def build() -> None:
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        Built()


def in_thread() -> None:
    thread = threading.Thread(target=build)
    thread.start()
    thread.join()


GUEST = f"""
import time
def in_guest():
    end = time.perf_counter() + {SECONDS}
    while time.perf_counter() < end:
        pass
in_guest()
"""


def interpreters() -> None:
    """It needs Python 3.14."""
    other = importlib.import_module("concurrent.interpreters").create()
    in_thread()
    other.exec(GUEST)
    other.close()
    spin()


globals()[sys.argv[1]]()
print(sys.argv[1])
