"""Uses each form of annotation in the `nvtx` package."""

import threading

import nvtx


@nvtx.annotate("decorated", color="red", domain="app", category="compute")
def decorated():
    with nvtx.annotate("managed", domain="app", category="io", payload=7):
        nvtx.mark("marked", domain="app", payload=2.5)


@nvtx.annotate()
def unnamed():
    pass


for _ in range(3):
    decorated()
unnamed()
nvtx.push_range("pushed")
started = nvtx.start_range("started")
ender = threading.Thread(target=nvtx.end_range, args=(started,))
ender.start()
ender.join()
nvtx.pop_range()
