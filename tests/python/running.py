"""A program for `record --pid`. It prints a line once it is in the scene that it is given."""

import ctypes
import os
import sched
import signal
import subprocess
import sys
import threading
import time

PR_SET_DUMPABLE = 4


def in_thread(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


def in_child(function):
    if not os.fork():
        function()


def tick():
    while True:
        time.sleep(0.01)


def old_grandchild():
    print("ready", flush=True)
    time.sleep(600)


def old_child():
    in_child(old_grandchild)
    time.sleep(600)


def new_child():
    time.sleep(600)


def family():
    """Each line of input starts a child. At its end, this prints the signals that it got."""
    got = []
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, lambda number, _: got.append(number))
    in_child(old_child)
    for _ in sys.stdin:
        in_child(new_child)
    print(got, flush=True)


def load():
    time.sleep(0.06)


def update():
    time.sleep(0.03)


def loop():
    print("ready", flush=True)
    while True:
        load()
        update()


def ranks():
    """Rank 1 is on another host."""
    job = {"WORLD_SIZE": "3"}
    for rank in "02":
        subprocess.Popen([sys.executable, __file__, "loop"], env={"RANK": rank, **job})
    sys.stdin.read()


def stuck():
    """Only a library's thread does anything."""
    chores = sched.scheduler()
    for number in range(10_000):
        chores.enter(number / 50, 0, sum, [range(100_000)])
    in_thread(chores.run)
    print("ready", flush=True)
    sys.stdin.read()  # the stuck line


def threaded():
    print(in_thread(tick).native_id, flush=True)
    sys.stdin.read()


def undumpable():
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    print("ready", flush=True)
    sys.stdin.read()


globals()[sys.argv[1]]()
