"""The analyses of `nvtx-viewer ranks` on Dask, and a Parquet data set partitioned by rank."""

import argparse
import json
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from distributed import Client, as_completed

from nvtx_viewer._command import ViewerError, flags, output, output_stream, program

NO_RANK = -1

REPEATED_OPTIONS = ("step", "range", "wait", "communication", "domain")


def write_events(trace: str, start_unix_ns: int, name: str, folder: str) -> None:
    """Adds a trace to the data set, in Unix time so that the events of all files line up.

    The files' names are fixed, so a task that Dask runs again overwrites its first try.
    """

    def shifted(batch: pa.RecordBatch) -> pa.RecordBatch:
        for column in ("start_ns", "end_ns", "open_until_ns"):
            place = batch.schema.get_field_index(column)
            batch = batch.set_column(place, column, pc.add(batch[column], start_unix_ns))
        # pandas cannot read a partition whose key is null.
        place = batch.schema.get_field_index("rank")
        return batch.set_column(place, "rank", batch["rank"].cast(pa.int64()).fill_null(NO_RANK))

    with warnings.catch_warnings(), output_stream(["export", "--format=arrow", trace]) as stream:
        # The trace's summary already holds these warnings.
        warnings.simplefilter("ignore")
        events = pa.ipc.open_stream(stream)
        schema = events.schema.set(
            events.schema.get_field_index("rank"), pa.field("rank", pa.int64())
        )
        ds.write_dataset(
            pa.RecordBatchReader.from_batches(schema, map(shifted, events)),
            folder,
            format="parquet",
            partitioning=["rank"],
            partitioning_flavor="hive",
            basename_template=name + "-{i}.parquet",
            existing_data_behavior="overwrite_or_ignore",
            use_threads=False,
        )


def reduce_file(trace: str, name: str, options: list[str], events: str) -> str:
    """Runs on a worker, and returns the trace's summary as one line of JSON."""
    summary = output("reduce", *options, trace)
    if events and (start := json.loads(summary)["start_unix_ns"]):
        write_events(trace, start, name, events)
    return summary


def summaries(
    client: Client, traces: Sequence[str], options: list[str], events: str
) -> Iterator[str]:
    # Nothing else refers to a future, so its worker forgets each result once it is here.
    pending = as_completed(
        client.submit(reduce_file, trace, f"part{index}", options, events, retries=2, pure=False)
        for index, trace in enumerate(traces)
    )
    for future in pending:
        yield future.result()


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m nvtx_viewer.cluster", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="of traces; every worker must see it at this path"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="default: a cluster on this machine")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: FOLDER/analysis"
    )
    parser.add_argument("--no-parquet", action="store_true", help="leave the data set out")
    parser.add_argument("--format", default="table", choices=["table", "csv", "json", "markdown"])
    for name in REPEATED_OPTIONS:
        parser.add_argument(f"--{name}", action="append", help="as in nvtx-viewer ranks")
    for name in ("align", "skip"):
        parser.add_argument(f"--{name}", help="as in nvtx-viewer ranks")
    parser.add_argument("--group", action="store_true", help="as in nvtx-viewer ranks")
    return parser.parse_args(arguments)


def analyse(given: argparse.Namespace) -> int:
    folder = given.folder.resolve()
    traces = json.loads(output("list-traces", str(folder)))
    if not traces:
        raise ViewerError(f"{folder} holds no NVTX trace")
    names = (*REPEATED_OPTIONS, "align", "skip", "group")
    options = flags({name: getattr(given, name) for name in names})
    results = (given.output or folder / "analysis").resolve()
    events = "" if given.no_parquet else str(results / "events")
    if events and Path(events).exists():
        raise ViewerError(f"{events} is there already; remove it, or choose another --output")
    results.mkdir(parents=True, exist_ok=True)
    local = {} if given.scheduler else {"dashboard_address": None, "threads_per_worker": 1}
    with (
        Client(given.scheduler, **local) as client,
        (results / "summaries.jsonl").open("w", encoding="utf-8") as lines,
    ):
        lines.writelines(summaries(client, traces, options, events))
    print(f"wrote {results}", file=sys.stderr)
    return subprocess.call([program(), "ranks", f"--format={given.format}", *options, lines.name])


def main() -> int:
    try:
        return analyse(parse(sys.argv[1:]))
    except (ViewerError, OSError) as error:
        print(f"nvtx-viewer: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    # Dask must pickle the tasks under this module's real name, not `__main__`.
    from nvtx_viewer import cluster

    sys.exit(cluster.main())
