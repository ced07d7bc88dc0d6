"""Measures the timeline page and its server, and Perfetto's engine on the same ranges."""

import contextlib
import http.client
import json
import random
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench import tools
from bench.tools import ROOT, VIEWER, Case

PIXELS = 1920
REQUESTS_PER_ZOOM = 200
SLICE_BEGIN, SLICE_END = 1, 2


@dataclass(frozen=True)
class Picture:
    seconds: float
    peak_mb: float
    frame_ms: float


@contextlib.contextmanager
def recorded(case: Case) -> Iterator[Path]:
    with tools.scratch() as folder:
        tools.measure(case, folder, tools.LIBRARY)
        tools.check_our_trace(case, folder)
        yield folder / "trace.msgpack"


def first_picture(trace: Path) -> Picture:
    printed = tools.output(["node", ROOT / "bench/first_picture.js", VIEWER, trace], ROOT)
    seconds, peak_kb, frame_ms = map(float, printed.split())
    return Picture(seconds, peak_kb / 1000, frame_ms)


def viewport_ms(trace: Path) -> float:
    """The 95th percentile of a request for every row, at the zoom where that is worst."""
    command = [str(VIEWER), "view", "--no-open", str(trace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            url = urlsplit(server.stdout.readline().decode().strip())
            return worst_zoom_ms(http.client.HTTPConnection(url.netloc), url.path)
        finally:
            server.terminate()


def worst_zoom_ms(connection: http.client.HTTPConnection, base: str) -> float:
    def get(question: str) -> bytes:
        connection.request("GET", f"{base}api/{question}")
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"{question}: {response.read()!r}")
        return response.read()

    info = json.loads(get("info"))
    first, last = info["span"]
    tracks = enumerate(info["tracks"])
    rows = ",".join(f"{index}.{row}" for index, track in tracks for row in range(track["rows"]))
    places, worst, length = random.Random(1), 0.0, last - first
    while length >= 1000:
        times = []
        for _ in range(REQUESTS_PER_ZOOM):
            start, began = places.randint(first, last - length), time.perf_counter()
            get(f"rows?from={start}&to={start + length}&pixels={PIXELS}&rows={rows}")
            times.append((time.perf_counter() - began) * 1000)
        worst = max(worst, sorted(times)[REQUESTS_PER_ZOOM * 95 // 100 - 1])
        length //= 2
    return worst


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def as_perfetto(trace: Path) -> bytes:
    """The same ranges as track events, in Perfetto's own protobuf format."""
    edges, threads = [], set()
    for line in tools.output([VIEWER, "export", "--format", "jsonl", trace], ROOT).splitlines():
        event = json.loads(line)
        threads.add(event["tid"])
        track, depth = field(11, event["tid"]), event["depth"]
        name = field(23, event["name"].encode())
        edges.append((event["start_ns"], depth, field(9, SLICE_BEGIN) + track + name))
        edges.append((event["end_ns"], 1000 - depth, field(9, SLICE_END) + track))
    packets = [field(60, field(1, thread)) for thread in threads]
    packets += [field(8, ns) + field(10, 1) + field(11, event) for ns, _, event in sorted(edges)]
    return b"".join(field(1, packet) for packet in packets)


def perfetto_seconds(trace: Path, case: Case) -> float:
    converted = trace.with_suffix(".pftrace")
    converted.write_bytes(as_perfetto(trace))
    (bundle,) = (ROOT / ".cache/perfetto").rglob("engine_bundle.js")
    loader = ROOT / "bench/perfetto_load.js"
    seconds, slices = tools.output(["node", loader, bundle.parent, converted], ROOT).split()[-2:]
    tools.check_count("Perfetto", case, int(slices))
    return float(seconds)
