"""Compares `stats` with sums over each trace's own events. It shares no code with the importers.

usage: check_traces.py VIEWER FOLDER
"""

import gzip
import json
import re
import sqlite3
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any, NamedTuple

STYLES = {
    "kernel": "kernel",
    "gpu_memcpy": "memcpy",
    "memcpy": "memcpy",
    "gpu_memset": "memset",
    "memset": "memset",
    "gpu_graph": "graph",
    "cuda_sync": "sync",
    "cuda_runtime": "api_call",
    "cuda_driver": "api_call",
    "runtime": "api_call",
    "xpu_runtime": "api_call",
    "xpu_driver": "api_call",
    "privateuse1_runtime": "api_call",
    "privateuse1_driver": "api_call",
}
# These become no range.
NOTES = (
    "gpu_user_annotation",
    "cuda_event",
    "cuda_profiler_range",
    "graph_event_node",
    "graph_host_node",
    "xpu_sync",
)
# Older exports of nsys repeat a call under this class, to give its backtrace.
BACKTRACE_CLASS = 67
TABLES = {
    "KERNEL": "kernel",
    "MEMCPY": "memcpy",
    "MEMSET": "memset",
    "GRAPH_TRACE": "graph",
    "SYNCHRONIZATION": "sync",
    "RUNTIME": "api_call",
}
WORK = ("kernel", "memcpy", "memset", "graph")
PARTS = ("compute_ns", "exposed_communication_ns", "exposed_copy_ns", "idle_ns")
# A child that a file's rounding lets outlast its parent may be cut by this much.
ROUNDING_NS = 250


class Event(NamedTuple):
    style: str
    name: str
    start: int
    length: int
    device: object = None


def nanoseconds(microseconds):
    return int((Decimal(microseconds) * 1000).quantize(Decimal(1), ROUND_HALF_UP))


def xla_style(event: dict[str, Any], process: str) -> str:
    """The style of an event without a category, in the process of that name."""
    arguments = event.get("args", {})
    if "correlation_id" in arguments and "/host:" in process:
        return "api_call"
    if "correlation_id" in arguments and "/device:GPU" in process:
        kinds = (kind for kind in ("memcpy", "memset") if f"{kind}_details" in arguments)
        return next(kinds, "kernel")
    return "range"


def chrome_events(path):
    """None if the file is not a trace."""
    raw = path.read_bytes()
    text = (gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw).decode("utf-8-sig", "replace")
    document = json.loads(text, parse_float=Decimal, strict=False)
    listed = document.get("traceEvents") if isinstance(document, dict) else document
    if not any(isinstance(event, dict) and "ph" in event for event in listed or ()):
        return None
    events, begun = [], defaultdict(list)
    timed = [event for event in listed if "ts" in event]
    processes = {e["pid"]: e["args"]["name"] for e in listed if e.get("name") == "process_name"}
    for event in sorted(timed, key=lambda event: Decimal(event["ts"])):
        phase, start = event.get("ph", ""), nanoseconds(event["ts"])
        category, name = event.get("cat", "").lower(), event.get("name", "")
        owner = (event.get("pid"), event.get("tid") if phase.isupper() else str(event.get("id")))
        is_note = category in NOTES or str(event.get("tid")).lower().strip("_").endswith("profiler")
        if phase in ("B", "b"):
            begun[owner].append((name, start))
        elif phase in ("E", "e") and begun[owner]:
            name, first = begun[owner].pop()
            events.append(Event("range", name, first, start - first))
        elif phase == "X" and event.get("dur", -1) >= 0 and not is_note:
            style, device = STYLES.get(category, "range"), event.get("args", {}).get("device")
            if not category:
                style = xla_style(event, processes.get(event.get("pid"), ""))
                device = event.get("pid")
            # CUPTI gives the time zero to what it could not time.
            if start or style not in WORK or len(timed) < 1000:
                events.append(Event(style, name, start, nanoseconds(event["dur"]), device))
    return events


def nsys_events(path):
    """None if the file is not an export."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master")}

        def rows(table):
            return map(dict, database.execute(f"SELECT * FROM {table}") if table in tables else ())

        strings, events = {row["id"]: row["value"] for row in rows("StringIds")}, []
        for table, style in TABLES.items():
            for row in rows(f"CUPTI_ACTIVITY_KIND_{table}"):
                name = strings.get(row.get("demangledName", row.get("nameId")), "")
                device = (row.get("globalPid"), row.get("deviceId"))
                is_repeat = row.get("eventClass") == BACKTRACE_CLASS
                if (style, name) != ("api_call", "launch") and not is_repeat:
                    events.append(
                        Event(style, name, row["start"], row["end"] - row["start"], device)
                    )
        for row in rows("NVTX_EVENTS"):
            if row.get("eventType") in (59, 60) and row["end"] is not None:
                events.append(Event("range", "", row["start"], row["end"] - row["start"]))
    return events or None


def covered(events):
    total, until = 0, None
    for event in sorted(events, key=lambda event: event.start):
        start = event.start if until is None else max(event.start, until)
        until = max(start, event.start + event.length)
        total += until - start
    return total


def split(work):
    kernels = [event for event in work if event.style in ("kernel", "graph")]
    compute = covered(e for e in kernels if not re.search("nccl|rccl|msccl", e.name.lower()))
    span = max(e.start + e.length for e in work) - min(e.start for e in work)
    busy = covered(work)
    return compute, covered(kernels) - compute, busy - covered(kernels), span - busy


def key(style, name):
    """Only kernels and calls are called the same on both sides."""
    is_named = style == "api_call" or (style == "kernel" and not name.startswith("_Z"))
    return style, re.sub(r"_v\d{4,}$", "", name) if is_named else ""


def differences(events, stats):
    expected, got = defaultdict(Counter), defaultdict(Counter)
    is_mangled = any(event.name.startswith("_Z") for event in events if event.style == "kernel")
    for event in events:
        name = "" if is_mangled and event.style == "kernel" else event.name
        expected[key(event.style, name)].update(count=1, ns=event.length)
    for row in stats["ranges"] + stats["gpu_operations"] + stats["api_calls"] + stats["syncs"]:
        style = "range" if row["style"] in ("push_pop", "start_end") else row["style"]
        name = "" if is_mangled and style == "kernel" else row["name"]
        got[key(style, name)].update(count=row["count"], ns=row["total_ns"])
    for name in sorted({*expected, *got}):
        ours, theirs = got[name], expected[name]
        slack = min(ROUNDING_NS * theirs["count"], theirs["ns"] // 10**5) * (name[0] == "range")
        if ours["count"] != theirs["count"] or abs(ours["ns"] - theirs["ns"]) > slack:
            yield f"{name[0]} {name[1][:60]!r}: {dict(ours)}, and the file has {dict(theirs)}"
    devices = defaultdict(list)
    for event in events:
        if event.style in WORK:
            devices[event.device].append(event)
    theirs = sorted(split(work) for work in devices.values())
    rows = (stats["gpu"] or {"devices": []})["devices"]
    ours = sorted(tuple(row[part] for part in PARTS) for row in rows if row["busy_ns"] is not None)
    if ours != theirs:
        yield f"the devices' time is split as {ours}, and the file has {theirs}"


def check(viewer, path):
    """The lines to print, and whether they tell of a fault. None if the file is no trace."""
    try:
        events = (nsys_events if path.suffix == ".sqlite" else chrome_events)(path)
    except (ValueError, EOFError, sqlite3.Error) as error:
        return [f"NOT CHECKED, since Python cannot read it: {error}"], True
    if events is None:
        return None
    command = [viewer, "stats", "--format", "json", path]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    faults = (
        [run.stderr.strip()] if run.returncode else [*differences(events, json.loads(run.stdout))]
    )
    counts = sorted(Counter(event.style for event in events).items())
    agreed = "agrees on " + ", ".join(f"{count:,} {style}" for style, count in counts)
    return [f"DIFFERS: {fault}" for fault in faults[:10]] or [agreed], bool(faults)


def main(viewer, folder):
    paths = sorted(Path(folder).rglob("*"))
    outcomes = []
    for path in (path for path in paths if path.name.endswith((".json", ".json.gz", ".sqlite"))):
        if result := check(viewer, path):
            print(*(f"{path.name}: {line}" for line in result[0]), sep="\n", flush=True)
            outcomes.append(result[1])
    print(f"{outcomes.count(False)} of {len(outcomes)} traces agree")
    return 0 if outcomes and not any(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
