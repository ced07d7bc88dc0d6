"""What tracing costs, beside no tool and the other tools, and over a long time. These run last."""

import statistics

import machine
from harness import (
    ON,
    Figures,
    Stats,
    check,
    is_simulated,
    recorded,
    result_of,
    run,
    workload,
)

ROUNDS = 3
GRAPH_NODES = 1000
MIB = 1 << 20


def seconds_under(tool: str) -> dict[str, float]:
    timed = workload("timed")
    if tool == "nsys":
        options = ["-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none"]
        command = [machine.program("nsys"), "profile", *options, *timed]
    elif tool == "PyTorch profiler":
        command = workload("timed", "profiled")
    elif tool == "ours":
        command = recorded(ON, timed)
    elif tool == "ours, outside a window":
        command = recorded(f"{ON} --capture never", timed)
    else:
        command = timed
    ran = run(command)
    ran.stdout = next(line for line in ran.stdout.splitlines() if line.startswith("{"))
    return dict(result_of(ran))


@check("torch", is_alone=True, limit_s=180)
def overhead(figures: Figures) -> None:
    """Tracing adds at most half of what the PyTorch profiler adds to tiny operations, and 1% to
    large ones. The runs alternate, and only what lies beyond their spread counts against us."""
    order = ["no tool", "ours"] * ROUNDS + ["PyTorch profiler", "ours, outside a window"]
    order += ["nsys"] if machine.has("nsys") else []
    seconds: dict[str, dict[str, list[float]]] = {}
    figures["seconds"] = seconds
    for tool in order:
        for model, taken in seconds_under(tool).items():
            seconds.setdefault(model, {}).setdefault(tool, []).append(taken)

    def added(own: list[float], plain: list[float]) -> dict[str, float]:
        return {
            "least": min(own) / max(plain) - 1,
            "median": statistics.median(own) / statistics.median(plain) - 1,
            "most": max(own) / min(plain) - 1,
        }

    figures["added"] = {
        model: {tool: added(own, runs["no tool"]) for tool, own in runs.items()}
        for model, runs in seconds.items()
    }
    tiny = figures["added"]["launch_bound"]
    large = figures["added"]["compute_bound"]
    assert tiny["ours"]["least"] <= tiny["PyTorch profiler"]["most"] / 2, tiny
    assert tiny["ours, outside a window"]["least"] <= 0.1, tiny
    assert large["ours"]["least"] <= 0.01, large


@check(is_alone=True, limit_s=180)
def long_graph_run(figures: Figures) -> None:
    """Over 30 million kernels of a graph, none loses its times, and the GPU's memory in use does
    not grow."""
    batches = 2 if is_simulated() else 300
    graph = "launch 1 2 node; begin-capture 2" + "; launch 1 2 node" * GRAPH_NODES
    batch = "; push batch; launch-graphs 100; synchronize; pop; free-bytes"
    flags = f"{ON} --max-size 50MB --when-full keep-newest"
    printed = run(recorded(flags), f"device 0; {graph}; end-capture 2{batch * batches}").stdout
    free = [int(line) // MIB for line in printed.split()]
    stats = Stats()
    figures.update(free_mib=free[::10], kept=stats.counts(), warnings=stats.warnings)
    lost = {"untimed_gpu_records", "dropped_gpu_records", "gpu_unavailable"} & set(stats.warnings)
    assert not lost and figures["kept"]["node"] >= 100 * GRAPH_NODES, figures
    assert free[-1] > free[len(free) // 10] - 256, figures
