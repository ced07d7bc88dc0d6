"""Reads traces. Keywords are the command's flags: `range="step*"`, `skip=5`, `from_="1s"`."""

from __future__ import annotations

import functools
import html
import json
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nvtx_viewer._command import FilePath, Traces, TraceWarning, flags, output, output_stream, paths

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def table(traces: Traces, **options: object) -> pa.Table:
    """Every event, with the columns of the Parquet export, in no promised order."""
    import pyarrow as pa

    @functools.cache
    def nulls(kind: pa.DataType, capacity: int) -> pa.Array:
        return pa.nulls(capacity, kind)

    def with_separate_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
        """Saves fresh memory, the main cost of a load. A batch is one allocation, so each column
        is copied out, to be freed as soon as pandas has taken it. All-null columns share one."""
        rows = len(batch)
        columns = [
            nulls(column.type, 1 << rows.bit_length())[:rows]
            if column.null_count == rows
            else pa.concat_arrays([column])
            for column in batch.columns
        ]
        return pa.RecordBatch.from_arrays(columns, schema=batch.schema)

    with output_stream(["export", "--format=arrow", *flags(options), *paths(traces)]) as stream:
        batches = pa.ipc.open_stream(stream)
        return pa.Table.from_batches(map(with_separate_columns, batches), batches.schema)


def frame(traces: Traces, **options: object) -> pd.DataFrame:
    """`table` in pandas. Names are categories, and integers that may be absent are nullable."""
    import pandas as pd
    import pyarrow as pa

    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint32(): pd.UInt32Dtype()}
    events: pd.DataFrame = table(traces, **options).to_pandas(
        types_mapper=nullable.get, split_blocks=True, self_destruct=True
    )
    return events


def _document(command: str, *words: str, **options: object) -> dict[str, Any]:
    printed = json.loads(output(command, *words, "--format=json", *flags(options)))
    # The reports of nsys are a bare list of rows.
    document: dict[str, Any] = {"ranges": printed} if isinstance(printed, list) else printed
    for warning in document.get("warnings", []):
        warnings.warn(warning["message"], TraceWarning, stacklevel=3)
    return document


def stats(traces: Traces, **options: object) -> pd.DataFrame:
    """One row for each name, or the rows of a `report`. `attrs` has the rest of the JSON."""
    import pandas as pd

    document = _document("stats", *paths(traces), **options)
    ranges = document.pop("operators" if "operators" in document else "ranges")
    rows = pd.DataFrame(ranges, columns=None if ranges else ["name", "domain", "style", "count"])
    rows.attrs.update(document)
    return rows


def stacks(traces: Traces, **options: object) -> pd.DataFrame:
    """One row for each function that the sampler saw. `attrs` has the rest of the JSON."""
    import pandas as pd

    document = _document("stacks", *paths(traces), **options)
    functions = document.pop("functions")
    rows = pd.DataFrame(functions, columns=None if functions else ["name", "total_ns", "self_ns"])
    rows.attrs.update(document)
    return rows


def explain(traces: Traces, **options: object) -> dict[str, Any]:
    """What `explain --format json` prints: the `run`, its `step`, and the `findings`."""
    return _document("explain", *paths(traces), **options)


def whatif(traces: Traces, **options: object) -> dict[str, Any]:
    """What `whatif --format json` prints, given `faster="load=2"`, `faster_gpu` or `balance`."""
    return _document("whatif", *paths(traces), **options)


def memory(traces: Traces, **options: object) -> dict[str, Any]:
    """What `memory --format json` prints: `devices`, each with its peak, growth and `holders`."""
    return _document("memory", *paths(traces), **options)


def status(traces: Traces, **options: object) -> dict[str, Any]:
    """What `status --format json` prints: the `suspects`, and where all `processes` are."""
    return _document("status", *paths(traces), **options)


def diff(base: Traces, new: Traces, **options: object) -> dict[str, Any]:
    """What `diff --format json` prints: `step` and `run`, and the gate's outcome in `passed`."""
    return _document("diff", "--base", *paths(base), "--new", *paths(new), **options)


def check(
    traces: Traces, rules: FilePath, baseline: Traces | None = None, **options: object
) -> dict[str, Any]:
    """What `check --format json` prints. `passed` tells the gate's outcome."""
    against = ["--baseline", *paths(baseline)] if baseline else []
    return _document("check", *paths(traces), "--rules", *paths(rules), *against, **options)


def ranks(traces: Traces, **options: object) -> dict[str, Any]:
    """What `ranks --format json` prints."""
    return _document("ranks", *paths(traces), **options)


@dataclass(frozen=True, repr=False)
class Timeline:
    """The timeline page. A notebook shows it inline, and keeps it when saved."""

    page: str
    height: int

    def _repr_html_(self) -> str:
        size = f"width: 100%; height: {self.height}px; border: 0"
        attributes = f'title="Timeline" sandbox="allow-scripts" style="{size}"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.page)}"></iframe>'


def timeline(traces: Traces, height: int = 600, **options: object) -> Timeline:
    return Timeline(output("export", "--format=html", *flags(options), *paths(traces)), height)
