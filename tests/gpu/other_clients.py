"""Sharing CUPTI with a small profiler inside the program, which gives it a clock of its own."""

import machine
from harness import (
    BUNDLE,
    ON,
    PUPPET,
    WITHOUT_RECORD,
    Figures,
    NotRun,
    Stats,
    check,
    equal,
    events,
    recorded,
    run,
)

LOADED = f"load-client {BUNDLE}/lib/client.so; client load"


def work(name: str) -> str:
    return f"push {name}" + "; spin 20" * 100 + "; synchronize; pop"


def with_client() -> dict[str, str]:
    if not (cupti := machine.cupti()):
        raise NotRun("doctor found no CUPTI")
    return {"CLIENT_CUPTI": cupti}


@check()
def taking_back(figures: Figures) -> None:
    """Over two sessions it finds what it finds alone, and we have the work after each."""
    session = f"; client start; {work('during')}; client stop; sleep 1000; {work('after')}"
    script = f"{LOADED}; device 0; {work('before')}{session * 2}"
    variables = with_client()
    figures["alone"] = run(PUPPET, script, status=0, **variables).stdout
    figures["under_us"] = run(recorded(ON), script, status=0, **variables).stdout
    stats = Stats()
    figures["ours"] = {name: row["kernels"] for name, row in stats.ranges.items()}
    figures["warnings"] = stats.warnings
    equal(figures["under_us"], figures["alone"], "what the program's profiler found")
    equal(figures["ours"], {"before": 100, "during": 0, "after": 200}, "our kernels")
    found = events()
    ranges = [event for event in found if event["name"] in ("before", "after")]
    for kernel in (event for event in found if event["name"] == "spin"):
        assert any(
            one["start_ns"] <= kernel["start_ns"] and kernel["end_ns"] <= one["end_ns"]
            for one in ranges
        ), f"a kernel lies outside its range: {kernel}"


@check()
def idle_client(figures: Figures) -> None:
    """Without record, a CUPTI that the program has only loaded is not taken for one in use."""
    script = f"{LOADED}; device 0; mark ready; {work('ours')}"
    figures["stderr"] = run(PUPPET, script, status=0, **WITHOUT_RECORD, **with_client()).stderr
    equal(Stats().counts(), {"spin": 100}, "kernels")


@check("live tracing")
def client_first(figures: Figures) -> None:
    """Without record, a profiler that runs before the first NVTX call keeps its kernels."""
    script = f"{LOADED}; device 0; client start; {work('theirs')}; client stop"
    figures["found"] = run(PUPPET, script, status=0, **WITHOUT_RECORD, **with_client()).stdout
    equal(figures["found"], "100 kernels\n", "what the program's profiler found")
