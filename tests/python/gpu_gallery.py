"""usage: gpu_gallery.py CAUSE planted|healthy

Prints the Chrome trace of a host and a GPU's queue, as they would run with or without one cause.
The twin does the same work, so the difference in length is what the cause costs.
"""

import itertools
import json
import sys

events, ids = [], itertools.count(1)
host = gpu = 0.0


def has(cause):
    return sys.argv[1:] == [cause, "planted"]


def add(category, name, start, length, **arguments):
    place = (
        {"pid": 0, "tid": arguments["stream"]} if "stream" in arguments else {"pid": 9, "tid": 9}
    )
    events.append(
        {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": start,
            "dur": length,
            "args": arguments,
            **place,
        }
    )


def call(name, length, **arguments):
    global host
    add("cuda_runtime", name, host, length, **arguments)
    host += length


def launch(name, length, overlaps=False, **arguments):
    """With `overlaps` it runs on another stream, beside what is queued."""
    global gpu
    number, is_copy = next(ids), name.startswith("Memcpy")
    call("cudaMemcpyAsync" if is_copy else "cudaLaunchKernel", 10, correlation=number)
    start = max(host, gpu - length * overlaps)
    place = {"device": 0, "stream": 7 + overlaps, "correlation": number}
    add("gpu_memcpy" if is_copy else "kernel", name, start, length, **place, **arguments)
    gpu = max(gpu, start + length)


def host_work(name, length):
    global host
    add("user_annotation", name, host, length)
    host += length


for step in range(20):
    began = host
    host_work("load batch", 14_000 if has("data_loading") else 100)
    host_work("tokenize", 14_000 if has("gpu_idle") else 10)
    kind = "Pageable" if has("pageable_copies") else "Pinned"
    if sys.argv[1] == "pageable_copies":
        length = 1000 if kind == "Pinned" else 4000
        launch(f"Memcpy HtoD ({kind} -> Device)", length, bytes=12_000_000)
    for _ in range(10):
        pieces = 40 if has("launch_bound") else 1
        for _ in range(pieces):
            host_work("aten::mul", 30 if pieces > 1 else 300)
            launch("multiply", 1000 / pieces)
        if has("host_sync"):
            call("cudaStreamSynchronize", gpu - host + 2, correlation=next(ids))
    if sys.argv[1] == "exposed_communication":
        launch("ncclDevKernel_AllReduce", 4000, not has("exposed_communication"))
    # The host keeps from running far ahead by waiting for an event of some kernels ago.
    if host < gpu - 5000:
        call("cudaEventSynchronize", gpu - 5000 - host, correlation=next(ids))
    add("user_annotation", f"ProfilerStep#{step}", began, host - began)
json.dump({"traceEvents": events, "measured": gpu / 1e6}, sys.stdout)
