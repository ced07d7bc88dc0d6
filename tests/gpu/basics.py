"""What all else rests on. These run first."""

import machine
from harness import ON, Figures, Stats, check, equal, events, near, recorded, run


@check(is_alone=True)
def doctor(figures: Figures) -> None:
    """Its test of tracing passes."""
    figures.update(machine.examine())
    assert figures.get("GPU 0 tracing", {}).get("verdict") == "ok", figures.get("GPU 0 tracing")


@check(is_alone=True)
def clocks(figures: Figures) -> None:
    """No kernel starts before its launch or ends after the wait for it, and a known duration is
    found."""
    run(
        recorded(ON),
        "device 0; spin 1; synchronize"
        + "; push step; spin 1000 0 timed; synchronize; pop; sleep 5" * 300,
    )
    found = events()
    kernels, steps = (
        [event for event in found if event["name"] == name] for name in ("timed", "step")
    )
    launches = [event for event in found if event["name"] == "cuLaunchKernel"][1:]
    equal([len(kernels), len(launches)], [300, 300], "kernels and launches")
    figures["least_ns_after_launch"] = min(
        kernel["start_ns"] - launch["start_ns"] for kernel, launch in zip(kernels, launches)
    )
    figures["least_ns_before_return"] = min(
        step["end_ns"] - kernel["end_ns"] for kernel, step in zip(kernels, steps)
    )
    assert min(figures.values()) >= 0, f"a kernel lies outside its launch and its wait: {figures}"
    near(
        figures,
        "median_ns",
        sorted(kernel["end_ns"] - kernel["start_ns"] for kernel in kernels)[150],
        1e6,
        0.02,
    )


@check(is_alone=True)
def kill_with_queue(figures: Figures) -> None:
    """With 1 ms kernels always queued, a kill loses the times of at most the last 300."""
    script = (
        "device 0; spin 50000 0 head"
        + "; spin 1000; spin 1000; sleep 1" * 600
        + "; now; sleep 500; raise 9"
    )
    run(recorded(ON), script, status=-9)
    stats = Stats()
    timed, lost, unfinished = (
        stats.counts().get("spin", 0),
        stats.warnings.get("gpu_tail_lost", 0),
        len(stats.unfinished),
    )
    launched_s = (lambda calls: calls[-1]["start_ns"] - calls[0]["start_ns"])(
        [event for event in events() if event["name"] == "cuLaunchKernel"]
    ) / 1e9
    figures.update(
        timed=timed,
        lost=lost,
        unfinished=unfinished,
        finished_at_least=min(1200, int(launched_s * 1000) + 400),
    )
    equal(timed + lost + unfinished, 1200, "kernels that are accounted for")
    assert timed >= figures["finished_at_least"] - 300, figures


@check(is_alone=True)
def telemetry(figures: Figures) -> None:
    """Every reading of NVML is there and is plausible, and the GPU is seen to be busy."""
    run(
        recorded(f"{ON} --gpu-telemetry 20ms"),
        "device 0; sleep 200; push busy; spin 1500000; synchronize; pop; sleep 100",
    )
    stats = Stats()
    figures.update(
        {row["name"]: row["max"] for row in stats.all["counters"]},
        energy_j=stats.ranges["busy"]["energy_j"],
    )
    plausible = {
        "SM clock": (100, 4000),
        "memory clock": (100, 20000),
        "temperature": (5, 110),
        "power": (5, 2000),
        "utilisation": (50, 100),
        "memory used": (1e6, 1e12),
    }
    for name, (least, most) in plausible.items():
        assert least <= figures[f"GPU 0 {name}"] <= most, f"{name} is {figures[f'GPU 0 {name}']}"
    assert 5 <= figures["energy_j"] <= 3000, figures


@check(is_alone=True)
def long_run(figures: Figures) -> None:
    """The cost of a launch, and the memory in use, do not grow over two million launches."""
    printed = run(
        recorded(f"{ON} --max-size 50MB --when-full keep-newest"),
        "device 0" + "; now; launch-many 100000; synchronize; now; resident" * 20,
    ).stdout
    numbers = [int(line) for line in printed.split()]
    seconds, megabytes = (
        [(end - start) / 1e9 for start, end in zip(numbers[::3], numbers[1::3])],
        [kb >> 10 for kb in numbers[2::3]],
    )
    figures.update(seconds=seconds, megabytes=megabytes)
    assert min(seconds[-5:]) < 2 * min(seconds[:5]) and megabytes[-1] < megabytes[4] + 100, figures
