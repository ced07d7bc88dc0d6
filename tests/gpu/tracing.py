"""Tracing of programs that call the driver or the runtime themselves."""

import os
import subprocess
import time

import machine
from harness import (
    BUNDLE,
    ON,
    PUPPET,
    SUITE,
    VIEWER,
    WITHOUT_RECORD,
    Figures,
    NotRun,
    Stats,
    check,
    environment,
    equal,
    events,
    recorded,
    run,
)


def count_in_bursts(figures: Figures, flags: str, bursts: int) -> None:
    script = "device 0" + "; launch-many 10000; synchronize; sleep 20" * bursts
    ran = run(recorded(f"{ON} {flags}"), script)
    # A driver that is too old for a CUPTI may refuse it with any error.
    if (
        "--cupti-path" in flags
        and "GPU work is not recorded" in ran.stderr
        and not Stats().counts()
    ):
        raise NotRun(f"this driver cannot run that CUPTI: {ran.stderr.splitlines()[0]}")
    stats = Stats()
    figures.update(kernels=stats.counts(), warnings=stats.warnings)
    equal(
        (stats.counts(), stats.warnings), ({"kernel": 10_000 * bursts}, {}), "kernels and warnings"
    )


@check()
def million_kernels(figures: Figures) -> None:
    """A million kernels, in bursts with idle pauses, all have their times."""
    count_in_bursts(figures, "", 100)


@check("hardware")
def newer_cupti(figures: Figures) -> None:
    """The same with CUPTI 13.1, which the bundle carries."""
    count_in_bursts(figures, f"--cupti-path {BUNDLE}/13.1-real", 30)


@check()
def every_kind(figures: Figures) -> None:
    """Copies, memsets, waits, allocations, resources and a graph. Its trace is small enough to
    keep."""
    script = (
        "device 0; name-stream side; allocate 8000000; pin 1000000; "
        "launch 1 2 node; launch 1 2 consumer; synchronize; "
        "begin-capture 2; launch 5 2 node; launch 5 2 node; end-capture 2; "
        "push step; copy 500000; pinned-copy 1000000; fill 8000000; "
        "spin 2000 1 producer; order 1 2; launch 1 2 consumer; "
        "push replay; launch-graph 2; pop; synchronize-stream 2; pop; free"
    )
    run(recorded(ON), script)
    stats, found = Stats(), {event["name"]: event for event in events()}
    figures.update(
        operations=stats.counts(), calls=stats.counts("api_calls"), waits=stats.counts("syncs")
    )
    equal(
        (stats.ranges["step"]["kernels"], stats.ranges["replay"]["kernels"], stats.warnings),
        (4, 2, {}),
        "kernels",
    )
    copies = {
        row["source"]: row["bytes"]
        for row in stats.all["gpu"]["copies"]
        if row["direction"] == "HtoD"
    }
    equal(copies, {"pageable": 500_000, "pinned": 1_000_000}, "copies")
    equal(found["Memset"]["payload"]["bytes"], 8_000_000, "the memset's bytes")
    assert found["node"]["payload"].get("graph") and found["producer"]["stream_name"].endswith(
        ": side"
    )
    assert found["consumer"]["start_ns"] >= found["producer"]["end_ns"], (
        "the second stream did not wait"
    )
    assert 0 < found["producer"]["payload"]["theoretical occupancy [%]"] <= 100
    assert {"Stream Wait Event", "Stream Sync"} <= set(figures["waits"]), figures["waits"]
    equal(
        found["Stream Wait Event"]["payload"].get("wait_on_stream"),
        found["producer"]["stream"],
        "the awaited stream",
    )
    allocated = next(row for row in stats.all["counters"] if row["name"] == "GPU 0 allocated")
    equal(
        allocated["max"] - allocated["min"] >= 8_000_000, True, f"the allocation is in {allocated}"
    )


@check()
def managed_memory(figures: Figures) -> None:
    """64 KiB of managed memory migrate to the device."""
    equal(
        run(
            recorded(ON), "device 0; allocate-managed 65536; add 16; first-number; sleep 300"
        ).stdout,
        "1\n",
        "the result",
    )
    figures["copies"] = Stats().all["gpu"]["copies"]
    assert sum(row["bytes"] for row in figures["copies"]) >= 65_536, "no migration was recorded"


@check("live tracing")
def hang(figures: Figures) -> None:
    """After 100 short kernels and one that outlasts a kill, the trace names that one."""
    script = (
        "device 0; spin 1 0 hangs; synchronize; launch-many 100; "
        "spin 4000000 0 hangs; launch 1; sleep 1500; raise 9"
    )
    run(recorded(ON), script, status=-9)
    stats = Stats()
    figures.update(timed=stats.counts(), warnings=stats.warnings, unfinished=stats.unfinished[:5])
    equal(stats.unfinished, ["hangs", "kernel"], "unfinished kernels")


def captured(nodes: str) -> str:
    """Loads the kernels, and then captures these commands of stream 2 as the graph."""
    loading = "launch 1 2 node; spin 1 2 hangs; synchronize"
    return f"device 0; {loading}; begin-capture 2{nodes}; end-capture 2"


@check("live tracing")
def hang_in_graph(figures: Figures) -> None:
    """The same inside a graph that fills several buffers."""
    nodes = "; launch 1 2 node" * 100
    graph = captured(f"{nodes}; spin 4000000 2 hangs{nodes}")
    run(recorded(ON), f"{graph}; launch-graph 2; launch 1 2 node; sleep 1500; raise 9", status=-9)
    stats = Stats()
    figures.update(timed=stats.counts(), warnings=stats.warnings, unfinished=stats.unfinished[:5])
    equal(stats.unfinished, ["hangs", "node"], "unfinished kernels")
    ended = stats.counts()["node"] + stats.warnings.get("gpu_tail_lost", 0)
    equal(ended, 101, "the kernels that ended")


@check()
def graph_in_windows(figures: Figures) -> None:
    """A graph that was made before tracing began is whole in each of three windows."""
    window = "; push wanted; launch-graph 2; synchronize; pop; sleep 400; launch-graph 2; sleep 20"
    run(recorded(f"{ON} --capture wanted"), captured("; launch 1 2 node" * 50) + window * 3)
    stats = Stats()
    figures.update(kernels=stats.ranges["wanted"]["kernels"], warnings=stats.warnings)
    equal((figures["kernels"], stats.warnings), (150, {}), "kernels and warnings")


@check()
def lazy_loading(figures: Figures) -> None:
    """Where CUPTI reports why a call was slow, the cause lies inside that call."""
    run(recorded(ON), "device 0; launch 1; synchronize", CUDA_MODULE_LOADING="LAZY")
    found = [event for event in events() if event["kind"] == "api_call"]
    calls = [event for event in found if event["name"].startswith("cu")]
    delays = [event for event in found if event not in calls]
    figures["delays"] = [event["name"] for event in delays]
    if not delays:
        raise NotRun("CUPTI reported no delay; the raw buffers show what it did report")
    for delay in delays:
        assert any(
            call["start_ns"] <= delay["start_ns"] < delay["end_ns"] <= call["end_ns"]
            for call in calls
        ), delay


@check()
def exit_and_reset(figures: Figures) -> None:
    """No work is lost at an exit, or at a reset of the device."""
    for ending in ("synchronize", "synchronize; reset 0", "reset 0"):
        run(recorded(ON), f"device 0; launch-many 1000; {ending}")
        figures[ending] = Stats().counts()
    equal(list(figures.values()), [{"kernel": 1000}] * 3, "kernels")


@check()
def windows(figures: Figures) -> None:
    """Only the work inside a window is kept, whichever way the window opens."""
    outside = "launch 1 0 outside; synchronize; sleep 300"
    for capture, start, stop in (
        ("cuda-profiler-api", "profiler 1", "profiler 0"),
        ("wanted", "push wanted", "pop"),
    ):
        run(
            recorded(f"{ON} --capture {capture}"),
            f"device 0; {outside}" + f"; {start}; launch 1 0 inside; {stop}; {outside}",
        )
        figures[capture] = Stats().counts()
    equal(list(figures.values()), [{"inside": 1}] * 2, "kernels")


@check()
def reloaded_module(figures: Figures) -> None:
    """A kernel that replaces an unloaded one has its own name."""
    run(
        recorded(ON),
        "device 0"
        + "".join(f"; launch 1 0 k{index}; synchronize; sleep 15; unload" for index in range(30)),
    )
    figures["kernels"] = Stats().counts()
    equal(figures["kernels"], {f"k{index}": 1 for index in range(30)}, "kernels")


@check()
def without_record(figures: Figures) -> None:
    """With only NVTX's variable set, tracing starts once CUDA has."""
    run(
        PUPPET,
        "mark ready; device 0; sleep 2000; launch-many 1000; synchronize",
        status=0,
        **WITHOUT_RECORD,
    )
    figures["kernels"] = Stats().counts()
    equal(figures["kernels"], {"kernel": 1000}, "kernels")


@check("live tracing")
def live_trace(figures: Figures) -> None:
    """Work reaches the trace while the program lives and is idle."""
    with subprocess.Popen(
        recorded(ON), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
    ) as puppet:
        assert puppet.stdin and puppet.stdout
        print("device 0\nlaunch 1\nsynchronize\nsay ready", file=puppet.stdin, flush=True)
        puppet.stdout.readline()
        time.sleep(1)
        figures["kernels"] = Stats().counts()
    equal(figures["kernels"], {"kernel": 1}, "kernels")


@check("nvcc")
def runtime_api(figures: Figures) -> None:
    """Launches through a statically linked runtime, a graph with a copy, cudaProfilerStart and
    cudaDeviceReset."""
    run(
        [machine.program("nvcc"), "-O1", "-arch=native", "-o", "runtime", str(SUITE / "runtime.cu")]
    )
    for flags, outside in (("", 10), ("--capture cuda-profiler-api", None)):
        run(recorded(f"{ON} {flags}", ["./runtime"]))
        stats = Stats()
        kernels = {name.split("(")[0]: count for name, count in stats.counts().items()}
        figures[flags] = {"kernels": kernels, "calls": stats.counts("api_calls")}
        equal(
            [
                kernels.get(name)
                for name in ("outside", "void inside<int>", "in_graph", "Memcpy HtoD")
            ],
            [outside, 100, 5, 5],
            "work",
        )
        equal(
            (figures[flags]["calls"]["cudaGraphLaunch"], stats.warnings), (5, {}), "graph launches"
        )
        assert "cuLaunchKernel" not in figures[flags]["calls"], (
            "the driver's calls inside the runtime's count too"
        )


@check("setpriv", is_alone=True)
def without_capabilities(figures: Figures) -> None:
    """As in a container: tracing works, and doctor says so."""
    if os.geteuid() != 0:
        raise NotRun("only root has capabilities to drop")
    dropped = [machine.program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    run([*dropped, *recorded(ON)], "device 0; launch-many 1000; synchronize")
    equal(Stats().counts(), {"kernel": 1000}, "kernels")
    figures["doctor"] = run([*dropped, VIEWER, "doctor"], status=None).stdout.splitlines()
    assert any("traced 100 kernels" in line for line in figures["doctor"]), figures["doctor"]
