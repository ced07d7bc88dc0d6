"""Prints the figures of docs/performance.md beside their targets. Exits with 1 on a miss."""

import argparse
import sys

from bench import (
    billion,
    comparison,
    diagnosis,
    explain_cost,
    gate,
    instructions,
    parts,
    predictions,
    running,
    sampling,
    tools,
    whatif_cost,
)
from bench.report import Report

PARTS = {
    "peers": comparison.compare,
    "quiet": parts.quiet,
    "instructions": instructions.compare,
    "unchosen": parts.unchosen,
    "extended": parts.extended,
    "startup": parts.startup,
    "reading": parts.reading,
    "billion": billion.reading,
    "page": parts.page,
    "attribution": parts.attribution,
    "gate": gate.quiet,
    "busy-gate": gate.busy,
    "chrome-json": parts.chrome_json,
    "exports": parts.exports,
    "cluster": parts.cluster,
    "sampling": sampling.overhead,
    "gallery": diagnosis.gallery,
    "torch-gallery": diagnosis.torch_gallery,
    "explain": explain_cost.against_stats,
    "whatif": predictions.whatif,
    "whatif-cost": whatif_cost.large_jobs,
    "annotation": diagnosis.annotation,
    "status": running.status,
    "following": running.following,
    "long-samples": sampling.an_hour,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--runs", type=int, default=11, help="for each median")
    parser.add_argument("--without-nsys", action="store_true")
    options = parser.parse_args()
    tools.build()
    report = Report(options.runs, not options.without_nsys)
    for name in options.only or PARTS:
        PARTS[name](report)
    return int(report.missed)


sys.exit(main())
