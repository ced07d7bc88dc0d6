"""usage: gallery.py CAUSE planted|healthy

A loop with one cause of slowness, or its twin without. It prints how long the loop took.
"""

import gc
import os
import subprocess
import sys
import threading
import time

import nvtx

CAUSE, IS_PLANTED = sys.argv[1], sys.argv[2] == "planted"
STEPS = 40
history = []


def has(cause):
    return IS_PLANTED and cause == CAUSE


def spin(ms):
    """Takes that much of a core, however long it has to wait for one."""
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        for _ in range(500):
            pass


def decode_image():
    spin(12 if has("data_loading") else 0.2)


def write_log():
    time.sleep(0.08)


def search_history():
    spin(len(history) / 2)


def poll_forever():
    polls = has("gil_contention")
    while polls:
        pass


def step(number):
    with nvtx.annotate("load batch"):
        decode_image()
    with nvtx.annotate("compute"):
        spin(12)
        if has("garbage_collection"):
            gc.collect()
    with nvtx.annotate("all_reduce"):
        time.sleep(0.01 if has("exposed_communication") else 0)
    with nvtx.annotate("log"):
        if has("slow_steps") and number % 10 == 7:
            write_log()
        if has("slowing_down"):
            history.append(number)
            search_history()


if CAUSE == "garbage_collection":
    kept = [[] for _ in range(200_000)]
if CAUSE == "cpu_starved":
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
rival = subprocess.Popen(["sh", "-c", "while :; do :; done" if has("cpu_starved") else ":"])
threading.Thread(target=poll_forever, name="poller", daemon=True).start()
began = time.perf_counter()
try:
    for index in range(STEPS):
        with nvtx.annotate("step"):
            step(index)
    print("measured", time.perf_counter() - began)
finally:
    rival.kill()
