"""Hardware counters, on work whose answers are known."""

import csv

import machine
from harness import (
    PUPPET,
    Figures,
    NotRun,
    Stats,
    check,
    equal,
    events,
    near,
    recorded,
    run,
    workload,
)

# A gigabyte, so that no cache holds it. Each block's figures are in tests/programs/kernels.h.
BLOCKS = 1 << 18
READ, WRITTEN = "dram__bytes_read.sum", "dram__bytes_write.sum"
LAUNCHED, FMA = "sm__ctas_launched.sum", "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"
TIME = "gpu__time_duration.sum"
PER_BLOCK = {READ: (4096, 0.02), WRITTEN: (1024, 0.05), LAUNCHED: (1, 0), FMA: (640, 0)}
PREPARED = f"device 0; allocate {4096 * BLOCKS}; fill {4096 * BLOCKS}; add {BLOCKS}; synchronize"
STEP = "; push step" + f"; add {BLOCKS}" * 4 + "; pop"


def measure(figures: Figures, names: list[str], flags: str, steps: int) -> Stats:
    ran = run(
        recorded(f"--metrics {','.join(names)} {flags}"), f"{PREPARED}{STEP * steps}; first-number"
    )
    equal(ran.stdout, f"{1 + 4 * steps}\n", "the program's result")
    stats = Stats()
    figures.update(
        methods=stats.ranges["step"]["methods"], measuring_ns=stats.ranges["step"]["measuring_ns"]
    )
    for name in names:
        near(
            figures,
            name,
            stats.metric("step", name),
            4 * BLOCKS * PER_BLOCK[name][0],
            PER_BLOCK[name][1],
        )
    return stats


@check(is_alone=True)
def doctor_counters(figures: Figures) -> None:
    """Where doctor can read counters, its tests of them pass. Where not, no other check of them
    runs."""
    found = machine.examine()
    figures.update({name: one for name, one in found.items() if name.startswith("GPU 0")})
    access = found.get("GPU 0 counters", {"verdict": "failed", "message": "doctor never got there"})
    if access["verdict"] == "missing":
        raise NotRun(access["message"])
    assert access["verdict"] == "ok", access["message"]
    for method in ("one pass", "several passes", "kernel replay"):
        assert found[f"GPU 0 {method}"]["verdict"] == "ok", found[f"GPU 0 {method}"]["message"]


@check("counters", is_alone=True)
def one_pass(figures: Figures) -> None:
    """Each instance has the bytes that it moved, and tracing goes on beside the counters."""
    stats = measure(figures, [READ, WRITTEN, LAUNCHED], "--gpu-activity", 5)
    extremes = [stats.metric("step", LAUNCHED, field) for field in ("min", "max")]
    equal((figures["methods"], extremes), ({"one_pass": 5}, [4 * BLOCKS] * 2), "the instances")
    equal(stats.ranges["step"]["kernels"], 20, "traced kernels")


@check("counters", is_alone=True)
def several_passes(figures: Figures) -> None:
    """Bytes and operations, with a pass from each instance."""
    measure(figures, [READ, WRITTEN, FMA], "", 6)
    assert figures["methods"].get("spread"), figures["methods"]


@check("counters", is_alone=True)
def kernel_replay(figures: Figures) -> None:
    """The same by replay, which leaves the program's result as it was, and gives each kernel its
    own."""
    [kernel] = measure(figures, [READ, FMA], "--metric-kernels", 1).ranges["step"]["kernel_metrics"]
    equal(
        (kernel["name"], kernel["count"], kernel["metrics"][FMA]["mean"]),
        ("add_one", 4, 640 * BLOCKS),
        "the kernel",
    )


@check("counters", is_alone=True)
def graph_under_counters(figures: Figures) -> None:
    """A graph's kernels are counted, and a capture survives a range inside it."""
    script = (
        "device 0; launch 1 2; begin-capture 2; push capture; launch 30 2; "
        "launch 7 2; pop; end-capture 2; push step; launch-graph 2; pop"
    )
    run(recorded(f"--metrics {LAUNCHED}"), script)
    near(figures, "blocks", Stats().metric("step", LAUNCHED), 37, 0)


@check("counters", is_alone=True)
def roofline(figures: Figures) -> None:
    """A kernel that only streams memory is bound by it, and stays under the measured limit."""
    run(recorded("--metrics roofline --metric-replay kernel"), PREPARED + STEP)
    figures.update(Stats().all["roofline"])
    point = figures["points"][0]
    assert point["bound"] == "memory" and point["share_of_limit"] <= 1, point


@check("counters", "torch", is_alone=True, limit_s=90)
def roofline_of_products(figures: Figures) -> None:
    """Large matrix products are bound by the arithmetic of their own precision."""
    run(recorded("--metrics roofline --metric-replay kernel", workload("products")))
    figures.update(Stats().all["roofline"])
    whole = {point["range"]: point for point in figures["points"] if point["kernel"] is None}
    for precision in ("BF16", "FP32", "FP64"):
        point = whole[precision]
        assert point["bound"] == "compute" and precision in point["roof"], point
        assert point["share_of_limit"] <= 1, point


@check("counters", "ncu", is_alone=True, limit_s=90)
def against_ncu(figures: Figures) -> None:
    """Nsight Compute finds the same on the same kernels."""
    names = [READ, LAUNCHED, FMA, "smsp__inst_executed.sum", TIME]
    options = [
        "--clock-control",
        "none",
        "--cache-control",
        "none",
        "--csv",
        "--print-units",
        "base",
        "--launch-skip",
        "1",
    ]
    printed = run(
        [machine.program("ncu"), *options, "--metrics", ",".join(names), *PUPPET],
        f"{PREPARED}{STEP}; synchronize",
    ).stdout
    rows = list(csv.DictReader(line for line in printed.splitlines() if line.startswith('"')))
    run(recorded(f"--metrics {','.join(names)} --metric-kernels"), PREPARED + STEP)
    stats = Stats()
    for name in names:
        theirs = sum(
            float(row["Metric Value"].replace(",", ""))
            for row in rows
            if row["Metric Name"] == name
        )
        # The clocks are free, so the time differs from run to run.
        near(figures, name, stats.metric("step", name), theirs, 0.1 if name == TIME else 0.02)


@check("counters", is_alone=True)
def device_level_metric(figures: Figures) -> None:
    """A metric of the whole device is left out of a mixed set by name, and spoils nothing."""
    pcie, script = (
        "pcie__read_bytes.sum",
        "device 0; allocate 8000000; launch 1; push step; copy 8000000; launch 9; pop",
    )
    figures["alone"] = (
        run(recorded(f"--metrics {pcie}"), script).stderr,
        Stats().ranges["step"]["metrics"],
    )
    assert "counts the whole device" in run(recorded(f"--metrics {pcie},{LAUNCHED}"), script).stderr
    assert Stats().metric("step", LAUNCHED) >= 9


@check("counters", is_alone=True)
def host_gaps(figures: Figures) -> None:
    """Two kernels 50 ms apart have the rate of two that follow each other."""
    ranges = (
        f"; push apart; add {BLOCKS}; sleep 50; add {BLOCKS}; "
        f"pop; push together; add {BLOCKS}; add {BLOCKS}; pop"
    )
    run(recorded(f"--gpu-activity --metrics {READ},{TIME}"), PREPARED + ranges, SIM_GAPS="1")
    stats = Stats()
    figures.update(
        gpu_time_ns=stats.metric("apart", TIME), kernels_ns=stats.ranges["apart"]["gpu_ns"]
    )
    apart, together = (stats.metric(name, READ, "per_second") for name in ("apart", "together"))
    near(figures, "bytes_per_second", apart, together, 0.1)


@check("counters", is_alone=True)
def cost_of_measuring(figures: Figures) -> None:
    """A thousand instances of one pass all have their value."""
    run(
        recorded(f"--metrics {LAUNCHED}"),
        "device 0; launch 1; sleep 100" + "; push step; launch 3; pop" * 1000,
    )
    stats = Stats()
    figures["ns_an_instance"] = stats.ranges["step"]["measuring_ns"] / 1000
    equal(
        [stats.metric("step", LAUNCHED, field) for field in ("count", "min", "max")],
        [1000, 3, 3],
        "count and extremes",
    )


@check("counters", is_alone=True)
def pm_sampling(figures: Figures) -> None:
    """Sampled counters rise while kernels run, and are low around them."""
    script = (
        f"{PREPARED}; sleep 2000; push busy"
        + f"; add {BLOCKS}" * 300
        + "; synchronize; pop; push idle; sleep 200; pop; sleep 50"
    )
    run(recorded("--gpu-activity --pm-sampling"), script)
    found = events()
    for name in ("busy", "idle"):
        span = next(event for event in found if event["name"] == name)
        inside = [
            event
            for event in found
            if event["kind"] == "counter" and span["start_ns"] < event["start_ns"] < span["end_ns"]
        ]
        series = {
            event["name"]: sorted(
                one["value"] or 0 for one in inside if one["name"] == event["name"]
            )
            for event in inside[:20]
        }
        figures[name] = {title: values[len(values) // 2] for title, values in series.items()}
    assert figures["busy"]["GPU 0 SMs active"] > 80 and figures["idle"]["GPU 0 SMs active"] < 5, (
        figures
    )
