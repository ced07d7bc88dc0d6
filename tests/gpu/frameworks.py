"""PyTorch, Triton, CuPy and JAX, and their own profilers."""

import json

from harness import (
    ON,
    TRACE,
    VIEWER,
    Figures,
    NotRun,
    Stats,
    check,
    equal,
    near,
    recorded,
    result_of,
    run,
    workload,
)


def kernel_rows(stats: Stats) -> list[dict[str, int]]:
    return [row for row in stats.all["gpu_operations"] if row["style"] == "kernel"]


@check("torch", is_alone=True, limit_s=90)
def against_pytorch_profiler(figures: Figures) -> None:
    """The same kernels as the PyTorch profiler finds, in the same time."""
    run(workload("training", "theirs.json"))
    run(recorded(f"{ON} --capture cuda-profiler-api", workload("training")))
    ours, theirs = kernel_rows(Stats()), kernel_rows(Stats("theirs.json"))
    compared = run([VIEWER, "diff", "theirs.json", TRACE, "--format", "json"], status=None)
    counts = {
        row["name"]: (row["base_count"], row["new_count"])
        for row in json.loads(compared.stdout)["gpu_operations"]
        if row["style"] == "kernel"
    }
    figures["kernels"] = len(counts)
    unlike = {name: pair for name, pair in counts.items() if pair[0] != pair[1]}
    assert counts and not unlike, f"their counts and ours differ: {unlike}"
    near(
        figures,
        "kernels_ns",
        sum(row["total_ns"] for row in ours),
        sum(row["total_ns"] for row in theirs),
        0.05,
    )


@check("torch")
def backward_and_names(figures: Figures) -> None:
    """Backward's kernels belong to its caller's ranges, and a multiplication reads unlike a
    division."""
    run(recorded(f"{ON} --capture cuda-profiler-api", workload("training")))
    stats = Stats()
    figures.update({name: row["kernels"] for name, row in stats.ranges.items()})
    assert figures["backward"] > figures["forward"] > 0 and not stats.warnings, (
        figures,
        stats.warnings,
    )
    equal(stats.all["gpu"]["unattributed_ns"], 0, "the time in no range")
    table = run([VIEWER, "stats", TRACE]).stdout
    assert "MulFunctor" in table and "DivFunctor" in table


@check("torch", limit_s=120)
def compiled_and_graphed(figures: Figures) -> None:
    """Kernels of torch.compile and of a CUDA graph land on their ranges, with the results
    unchanged."""
    equal(result_of(run(recorded(ON, workload("compiled")))), True, "the results agree")
    stats = Stats()
    figures.update({name: stats.ranges[name]["kernels"] for name in ("compiled", "graph")})
    equal((figures, stats.warnings), ({"compiled": 10, "graph": 20}, {}), "kernels")


@check("torch")
def forked_workers(figures: Figures) -> None:
    """Workers that are forked after CUDA has started neither hang nor disturb the trace."""
    equal(result_of(run(recorded(ON, workload("loading")))), 64, "batches")
    stats = Stats()
    figures.update(kernels=stats.ranges["step"]["kernels"], loads=stats.ranges["load"]["count"])
    equal((figures, stats.warnings), ({"kernels": 64, "loads": 64}, {}), "kernels and loads")


def beside(figures: Figures, name: str, **variables: str) -> Stats:
    figures["alone"] = result_of(run(workload(name), status=0, **variables))
    ran = run(recorded(ON, workload(name)), status=0, **variables)
    stats = Stats()
    figures.update(
        under_us=result_of(ran), ours={name: row["kernels"] for name, row in stats.ranges.items()}
    )
    figures["warnings"] = stats.warnings
    equal(figures["under_us"], figures["alone"], "the kernels that the program's profiler found")
    assert min(figures["alone"]) > 0, "the program's profiler finds nothing alone"
    assert "gpu_unavailable" in stats.warnings, "nothing says that work is missing"
    return stats


def check_taking_back(figures: Figures, stats: Stats) -> None:
    """A profiler that stays subscribed keeps CUPTI. After any other, all work is ours again."""
    after = stats.ranges["after"]
    figures["is_taken_back"] = bool(after["kernels"])
    assert after["kernels"] in (None, 0, 100 * after["count"]), after
    assert "untimed_gpu_records" not in stats.warnings, stats.warnings


@check("torch", limit_s=90)
def beside_pytorch_profiler(figures: Figures) -> None:
    """In two sessions it finds under us what it finds alone, and we keep the work around them."""
    stats = beside(figures, "profiled")
    equal(stats.ranges["before"]["kernels"], 100, "our kernels")
    check_taking_back(figures, stats)


@check("torch", limit_s=90)
def beside_kineto_daemon(figures: Figures) -> None:
    """The same where Kineto starts with the program."""
    check_taking_back(figures, beside(figures, "profiled", KINETO_USE_DAEMON="1"))


@check("torch", "triton", limit_s=90)
def beside_proton(figures: Figures) -> None:
    """Proton finds under us what it finds alone, and we say that it took NVTX's variable."""
    assert "nvtx_redirected" in beside(figures, "proton").warnings, figures


@check("jax", limit_s=90)
def jax_kernels(figures: Figures) -> None:
    """We have as many kernels of a compiled function as JAX's profiler, which finds CUPTI by name,
    and under us that finds what it finds alone."""
    alone = result_of(run(workload("jax_steps", "profiled")))
    if alone is None:
        raise NotRun("this JAX has no GPU")
    figures["alone"] = alone
    figures["under_us"] = result_of(run(recorded(ON, workload("jax_steps", "profiled"))))
    run(recorded(f"{ON} --capture cuda-profiler-api", workload("jax_steps")))
    stats = Stats()
    figures["ours"] = sum(row["count"] for row in kernel_rows(stats))
    figures["calls"] = stats.counts("api_calls")
    assert alone > 0, "JAX's profiler finds nothing alone"
    equal([figures["under_us"], figures["ours"]], [alone, alone], "kernels")


@check("cupy")
def cupy_kernels(figures: Figures) -> None:
    """CuPy's program gets the CUPTI of its own CUDA, and each new module's kernel has its name."""
    figures.update(result_of(run(recorded(ON, workload("cupy_modules")))))
    equal(
        [
            path.rsplit(".so.")[-1].split(".")[0] in (str(figures["cuda"]), "2025", "2026")
            for path in figures["cupti"]
        ],
        [True],
        "CUPTI",
    )
    equal(
        {name: count for name, count in Stats().counts().items() if name.startswith("k")},
        {f"k{index}": 1 for index in range(5)},
        "kernels",
    )


@check("torch", is_alone=True)
def full_memory(figures: Figures) -> None:
    """With the GPU's memory full, a long queue is either recorded, or the trace says why not."""
    figures["stderr"] = run(recorded(ON, workload("crowded"))).stderr
    stats = Stats()
    figures.update(kernels=stats.ranges["queue"]["kernels"], warnings=stats.warnings)
    # Without memory on the device, CUPTI may also give kernels no times.
    excuses = {"gpu_unavailable", "dropped_gpu_records", "untimed_gpu_records"}
    assert figures["kernels"] == 200_000 or excuses & set(stats.warnings), figures
