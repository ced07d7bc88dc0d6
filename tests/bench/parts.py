"""Each function prints one table of the benchmark, and judges it by its targets."""

import sys
from functools import partial
from pathlib import Path
from statistics import median

from bench import analyses, frames, many_ranks, timeline, tools
from bench.comparison import FLOOR_TARGETS
from bench.report import MILLION, Report, heading, row
from bench.tools import Case

PAYLOAD_TARGET = 1.8


def quiet(report: Report) -> None:
    """The fastest of many short runs is the one least disturbed by other work on the core."""
    heading("The fastest of 40 runs", "Ours / floor")
    for names, target in {**FLOOR_TARGETS, "payload": PAYLOAD_TARGET}.items():
        case = Case(names, 2 * MILLION)
        turns = report.interleaved((tools.floor, case), (tools.ours, case), runs=40)
        floor, ours = (min(run.cpu_ns_per_range for run in runs) for runs in turns)
        row(names, report.at_most(f"{ours / floor:.2f}", ours, target * floor))


def unchosen(report: Report) -> None:
    """What `--metrics` costs the ranges that `--metric-ranges` does not choose."""
    heading("A range that is not measured", "Added by metrics on other ranges", "On / off")
    settings = "--metrics cpu:time,dram__bytes.sum --metric-ranges attention*,step@train"
    for names in ("repeated", "registered", "new"):
        cases = [Case(names, 10 * MILLION, 1, flags) for flags in ("--job plain", settings)]
        off, on = report.costs(*((tools.ours, case) for case in cases))
        ratio = report.at_most(f"{on / off:.2f}", on, 1.1 * off)
        row(names, f"{on - off:.1f} ns", ratio)


def extended(report: Report) -> None:
    """Ranges in an excluded domain, and ranges with a payload of the NVTX extension."""
    heading("A range", "Floor", "Ours", "Ours / floor")
    cases = {
        "in an excluded domain": (
            Case("excluded", 10 * MILLION, 1, "--domain-exclude bench"),
            1 / 3,
        ),
        "with a 16-byte payload": (Case("payload", 10 * MILLION), PAYLOAD_TARGET),
    }
    for title, (case, target) in cases.items():
        floor, ours = report.costs((tools.floor, case), (tools.ours, case))
        ratio = report.at_most(f"{ours / floor:.2f}", ours, target * floor)
        row(title, f"{floor:.1f} ns", f"{ours:.1f} ns", ratio)


def startup(report: Report) -> None:
    case = Case("repeated", 1)
    plain, ours = (
        median(run.wall_s * 1000 for run in runs)
        for runs in report.interleaved((tools.untraced, case), (tools.ours, case))
    )
    heading("A program with one range", "No tool", "Ours", "Added")
    added = report.at_most(f"{ours - plain:.2f} ms", ours - plain, 2)
    row("launch to exit", f"{plain:.2f} ms", f"{ours:.2f} ms", added)


def reading(report: Report) -> None:
    heading("`stats`", "10 million ranges", "100 million", "Ratio", "Ranges a second")
    for names in ("repeated", "nested", "mix"):
        with (
            timeline.recorded(Case(names, 10 * MILLION)) as small,
            timeline.recorded(Case(names, 100 * MILLION)) as large,
        ):
            rounds = [
                [analyses.stats_seconds(trace) for trace in (small, large)]
                for _ in range(report.runs)
            ]
        few, many = map(median, zip(*rounds, strict=True))
        ratio = report.at_most(f"{many / few:.1f}", many, 11 * few)
        row(
            names,
            f"{few:.2f} s",
            f"{many:.2f} s",
            ratio,
            report.at_least(f"{100 / many:.0f} million", 100 / many, 50),
        )


def attribution(report: Report) -> None:
    (small, _), (large, mb) = (analyses.attribution(n * MILLION, report.runs) for n in (1, 10))
    heading("Kernels", "1 million", "10 million", "Ratio", "Peak memory")
    ratio = report.at_most(f"{large / small:.1f}", large, 12 * small)
    row(
        "`stats`",
        f"{small:.2f} s",
        f"{large:.2f} s",
        ratio,
        report.at_most(f"{mb:.0f} MB", mb, 256),
    )


def chrome_json(report: Report) -> None:
    """The file has the PyTorch profiler's shape, and each step takes 6.9 kB of it."""
    heading("`stats` on Chrome JSON", "Time", "Rate", "Peak memory", "`json.load` / ours")
    with tools.scratch() as folder:
        small, large = (analyses.pytorch_trace(folder, steps) for steps in (15_000, 150_000))
        load: tools.Command = [
            sys.executable,
            "-c",
            "import json, sys; json.load(open(sys.argv[1]))",
        ]
        times = []
        for trace in (small, large):
            costs = [analyses.cost([tools.VIEWER, "stats", trace], folder) for _ in range(3)]
            seconds, mb = median(seconds for seconds, _ in costs), max(mb for _, mb in costs)
            size, ratio = (
                trace.stat().st_size / 1e6,
                analyses.cost([*load, trace], folder)[0] / seconds,
            )
            rate = f"{size / seconds:.0f} MB/s"
            speed_up = f"{ratio:.1f}"
            if trace == large:
                rate = report.at_least(rate, size / seconds, 150)
                speed_up = report.at_least(speed_up, ratio, 5)
            row(
                f"{size:,.0f} MB",
                f"{seconds:.2f} s",
                rate,
                report.at_most(f"{mb:.0f} MB", mb, 500),
                speed_up,
            )
            times.append(seconds)
        growth = times[1] / times[0]
        row("ten times the size", report.at_most(f"{growth:.1f} times", growth, 12), "", "", "")


def exports(report: Report) -> None:
    case = Case("repeated", 10 * MILLION)
    heading("Exporting 10 million ranges", "Time", "Peak memory")
    kinds = [
        "sqlite",
        "parquet",
        "arrow",
        "perfetto",
        "chrome",
        "jsonl",
        "folded",
        "html",
        "svg",
    ]
    with timeline.recorded(case) as trace:
        costs = {kind: analyses.export(trace, kind) for kind in kinds}
        for kind, (seconds, mb) in costs.items():
            row(kind, f"{seconds:.1f} s", report.at_most(f"{mb:.0f} MB", mb, 500))
        if not report.with_nsys:
            return
        with tools.scratch() as folder:
            theirs = analyses.nsys_export_seconds(case, folder)
            share = costs["sqlite"][0] / theirs
            row(
                "`nsys export`, and ours / that",
                f"{theirs:.1f} s, " + report.at_most(f"{share:.2f}", share, 1 / 3),
                "",
            )
            into_pandas(report, case, trace, folder)


def into_pandas(report: Report, case: Case, trace: Path, nsys_folder: Path) -> None:
    heading("10 million ranges into pandas", "Ours", "nsys's SQLite", "nsys / ours")
    for title in frames.COLUMNS:
        turns = report.interleaved(
            (partial(frames.our_load_seconds, title, trace=trace), case),
            (partial(frames.nsys_load_seconds, title, folder=nsys_folder), case),
            runs=5,
        )
        ours, theirs = map(median, turns)
        ratio = report.at_least(f"{theirs / ours:.1f}", theirs, 10 * ours)
        row(title, f"{ours:.2f} s", f"{theirs:.1f} s", ratio)


def cluster(report: Report) -> None:
    heading("Ranks", "Time", "A worker's peak memory", "Summaries", "Merging them")
    jobs = {
        "128": (128, False),
        "1,024": (1024, False),
        "1,024, a worker killed halfway": (1024, True),
    }
    least = 0.0
    for title, (ranks, kills) in jobs.items():
        job = many_ranks.on_dask(ranks, kills)
        least = least or job.worker_mb
        memory = report.at_most(f"{job.worker_mb:.0f} MB", job.worker_mb, 1.2 * least)
        merging = f"{job.merge_seconds:.2f} s, {job.merge_mb:.0f} MB"
        row(title, f"{job.seconds:.0f} s", memory, f"{job.summary_mb:.1f} MB", merging)


def page(report: Report) -> None:
    small, large = Case("nested", MILLION, 8), Case("nested", 100 * MILLION, 8)
    with timeline.recorded(small) as small_trace, timeline.recorded(large) as large_trace:
        small_ms, large_ms = timeline.viewport_ms(small_trace, large_trace)
        perfetto = timeline.perfetto_seconds(small_trace, small) / small.ranges
        pictures = [timeline.first_picture(large_trace) for _ in range(min(report.runs, 5))]
    with timeline.recorded(Case("nested", MILLION, 1000)) as trace:
        frame_ms = timeline.first_picture(trace).frame_ms
    seconds = median(picture.seconds for picture in pictures)
    whole = median(picture.whole_seconds for picture in pictures)
    peak_mb, ours = max(picture.peak_mb for picture in pictures), whole / large.ranges
    heading("100 million ranges on 8 threads", "")
    row("command to first picture", report.at_most(f"{seconds:.1f} s", seconds, 2))
    row("and to the whole timeline", report.at_most(f"{whole:.1f} s", whole, 5))
    row("the server's peak memory", report.at_most(f"{peak_mb:.0f} MB", peak_mb, 512))
    row("per range, ours and Perfetto's engine", f"{ours * 1e9:.0f}, {perfetto * 1e9:.0f} ns")
    row("Perfetto / ours", report.at_least(f"{perfetto / ours:.0f}", perfetto / ours, 50))
    row("viewport request", report.at_most(f"{large_ms:.1f} ms", large_ms, 30))
    growth = report.at_most(f"{large_ms / small_ms:.2f}", large_ms, 2 * small_ms)
    row(f"the same / that at 1 million ranges ({small_ms:.1f} ms)", growth)
    row("a frame while scrolling 1,000 threads", f"{frame_ms:.0f} ms")
