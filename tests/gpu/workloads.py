"""The programs that the checks record. usage: workloads.py FUNCTION [ARGUMENT]"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gzip
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

if sys.argv[1] not in ("cupy_modules", "jax_steps"):
    import torch
    from torch.cuda.nvtx import range as annotated
    from torch.profiler import ProfilerActivity, profile


def training(exported: str | None = None) -> None:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(2048, 2048), torch.nn.ReLU())]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.rand(2048, 2048, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def steps(count: int) -> None:
        for _ in range(count):
            with annotated("step"):
                with annotated("forward"):
                    loss = model(batch.t() * batch + batch.t() / (batch + 1)).sum()
                with annotated("backward"):
                    loss.backward()
                optimizer.step()
        torch.cuda.synchronize()

    steps(20)
    with (
        profile(activities=[ProfilerActivity.CUDA])
        if exported
        else torch.cuda.profiler.profile() as profiler
    ):
        steps(20)
    if exported:
        profiler.export_chrome_trace(exported)


def compiled() -> bool:
    def plain(x: torch.Tensor) -> torch.Tensor:
        return (x + 1).sin()

    x, fused, graph = torch.rand(4096, device="cuda"), torch.compile(plain), torch.cuda.CUDAGraph()
    expected, _ = plain(x), fused(x)
    with torch.cuda.graph(graph):
        replayed = plain(x)
    for _ in range(10):
        with annotated("compiled"):
            found = fused(x)
        with annotated("graph"):
            graph.replay()
    return bool(torch.allclose(found, expected) and torch.equal(replayed, expected))


def load(indices: list[int]) -> torch.Tensor:
    with annotated("load"):
        return torch.tensor(indices)


def loading() -> int:
    total, batches = torch.zeros(1, dtype=torch.int64, device="cuda"), 0
    for batch in torch.utils.data.DataLoader(
        range(64), num_workers=2, collate_fn=load, multiprocessing_context="fork"
    ):
        with annotated("step"):
            total += batch.cuda()
        batches += 1
    torch.cuda.synchronize()
    return batches


@functools.cache
def counter() -> torch.Tensor:
    return torch.zeros(8, device="cuda").add_(1)


def add_hundred(name: str) -> None:
    """A range of 100 kernels."""
    x = counter()
    with annotated(name):
        for _ in range(100):
            x.add_(1)
        torch.cuda.synchronize()


def profiled() -> list[int]:
    """The kernels that each of two sessions finds."""
    add_hundred("before")
    counts = []
    for _ in range(2):
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            add_hundred("during")
        profiler.export_chrome_trace("theirs.json")
        found = json.loads(Path("theirs.json").read_text())["traceEvents"]
        counts.append(sum(event.get("cat") == "kernel" for event in found))
        time.sleep(1)
        add_hundred("after")
    return counts


def proton() -> list[int]:
    import triton.profiler

    @contextlib.contextmanager
    def session() -> Any:
        triton.profiler.start("proton")
        yield
        triton.profiler.finalize()

    def count(node: dict[str, Any]) -> int:
        return sum(map(count, node["children"])) or int(node["metrics"].get("count", 0))

    add_hundred("before")
    with session():
        add_hundred("during")
    return [count(json.loads(Path("proton.hatchet").read_text())[0])]


def jax_steps(is_profiled: str = "") -> int | None:
    """Twenty calls of a compiled function, which XLA makes a graph of, node by node. Under JAX's
    profiler it gives the kernels that that found."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax")
    if jax.default_backend() != "gpu":
        return None

    def layers(x: Any) -> Any:
        for _ in range(8):
            x = jax.numpy.tanh(x @ x)
        return x

    step = jax.jit(layers)
    x = jax.numpy.ones((256, 256))

    def steps() -> None:
        for _ in range(20):
            step(x).block_until_ready()

    steps()
    if not is_profiled:
        driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
        driver.cuProfilerStart()
        steps()
        driver.cuProfilerStop()
        return 0
    folder = Path(f"jax-{os.getpid()}")
    with jax.profiler.trace(str(folder)):
        steps()
    [exported] = folder.rglob("*.trace.json.gz")
    found = json.loads(gzip.decompress(exported.read_bytes()))["traceEvents"]
    return sum("kernel_details" in event.get("args", {}) for event in found)


def products() -> None:
    """One large matrix product in each precision, after one that loads its kernel."""
    torch.backends.cuda.matmul.allow_tf32 = False
    precisions = {"BF16": torch.bfloat16, "FP32": torch.float32, "FP64": torch.float64}
    for name, precision in precisions.items():
        x = torch.rand(4096, 4096, device="cuda", dtype=precision)
        torch.mm(x, x)
        with annotated(name):
            torch.mm(x, x)


def cupy_modules() -> dict[str, object]:
    import cupy

    for index in range(5):
        cupy.RawModule(code=f'extern "C" __global__ void k{index}() {{}}').get_function(
            f"k{index}"
        )((1,), (1,), ())
        cupy.cuda.runtime.deviceSynchronize()
    mapped = {
        line.split()[-1]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "libcupti" in line
    }
    return {"cuda": cupy.cuda.runtime.runtimeGetVersion() // 1000, "cupti": sorted(mapped)}


def crowded() -> None:
    x, held = torch.zeros(8, device="cuda").add_(1), []
    for size in (1 << 30, 1 << 25, 1 << 21):
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    with annotated("queue"):
        for _ in range(200_000):
            x.add_(1)
        torch.cuda.synchronize()


def timed(is_profiled: str = "") -> dict[str, float]:
    """The least seconds of five rounds: 20,000 tiny operations, and 100 large multiplications."""
    tiny, large = (
        torch.zeros(8, device="cuda"),
        torch.rand(8192, 8192, device="cuda", dtype=torch.bfloat16),
    )

    def least(operation: Callable[[], object], count: int) -> float:
        seconds = []
        for _ in range(5):
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(count):
                operation()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - began)
        return min(seconds)

    with (
        profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])
        if is_profiled
        else contextlib.nullcontext()
    ):
        return {
            "launch_bound": least(lambda: tiny.add_(1), 20_000),
            "compute_bound": least(lambda: large @ large, 100),
        }


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
