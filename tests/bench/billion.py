"""Measures the reading of a billion ranges, against the time that recording them took."""

import json
from statistics import median

from bench import analyses, timeline, tools
from bench.report import MILLION, Report, heading, row
from bench.tools import VIEWER, Case, Command

MOST_MB = 512
CASES = (Case("repeated", 1000 * MILLION), Case("nested", 1000 * MILLION))


def column(report: Report, case: Case) -> dict[str, str]:
    with tools.scratch() as folder:
        recording_s = tools.measure(case, folder, tools.LIBRARY).wall_s
        trace = folder / "trace.msgpack"
        picture = timeline.first_picture(trace)
        tools.check_our_trace(case, folder)
        whole: Command = [VIEWER, "stats", trace]
        middle_ms = recording_s * 500
        window = [*whole, "--from", f"{middle_ms:.0f}ms", "--to", f"{middle_ms * 1.02:.0f}ms"]
        rows = json.loads(tools.output([*window, "--format", "json"], folder))["ranges"]
        share = sum(found["count"] for found in rows) / case.ranges
        rounds = [
            (*analyses.cost(whole, folder), analyses.cost(window, folder)[0])
            for _ in range(min(report.runs, 3))
        ]
    stats_s, stats_mb, window_s = map(median, zip(*rounds, strict=True))
    return {
        "recording": f"{recording_s:.1f} s",
        "`stats`": f"{stats_s:.2f} s",
        "`stats` / recording": report.at_most(
            f"{stats_s / recording_s:.2f}", stats_s, 0.25 * recording_s
        ),
        "`stats` of 1% of the time": f"{window_s:.2f} s, {share:.1%} of the ranges",
        "that / the whole": report.at_most(f"{window_s / stats_s:.3f}", window_s, 0.05 * stats_s),
        "peak memory of `stats`": report.at_most(f"{stats_mb:.0f} MB", stats_mb, MOST_MB),
        "command to first picture": report.at_most(f"{picture.seconds:.2f} s", picture.seconds, 2),
        "and to the whole timeline": f"{picture.whole_seconds:.1f} s",
        "peak memory of `view`": report.at_most(
            f"{picture.peak_mb:.0f} MB", picture.peak_mb, MOST_MB
        ),
    }


def reading(report: Report) -> None:
    columns = [column(report, case) for case in CASES]
    heading("A billion ranges", *(case.names for case in CASES))
    for title in columns[0]:
        row(title, *(cells[title] for cells in columns))
