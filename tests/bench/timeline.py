"""Measures the timeline page and its server, and Perfetto's engine on the same ranges."""

import contextlib
import http.client
import itertools
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bench import tools
from bench.tools import HERE, ROOT, VIEWER, Case

PIXELS = 1920
ZOOMS = 21
REQUESTS_PER_ZOOM = 200


@dataclass(frozen=True)
class Picture:
    seconds: float
    whole_seconds: float
    peak_mb: float
    frame_ms: float


@contextlib.contextmanager
def recorded(case: Case) -> Iterator[Path]:
    with tools.scratch() as folder:
        tools.measure(case, folder, tools.LIBRARY)
        tools.check_our_trace(case, folder)
        yield folder / "trace.msgpack"


def first_picture(trace: Path) -> Picture:
    printed = tools.output(["node", HERE / "first_picture.js", VIEWER, trace], ROOT)
    seconds, whole_seconds, peak_kb, frame_ms = map(float, printed.split())
    return Picture(seconds, whole_seconds, peak_kb / 1000, frame_ms)


class Viewer:
    """A running server, asked for every row of its trace."""

    def __init__(self, url: str) -> None:
        self.base = urlsplit(url).path
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)
        while (info := json.loads(self.get("info")))["coarse"]:
            time.sleep(0.1)
        self.first, self.last = info["span"]
        tracks = enumerate(info["tracks"])
        self.rows = ",".join(f"{at}.{row}" for at, track in tracks for row in range(track["rows"]))

    def get(self, question: str) -> bytes:
        self.connection.request("GET", f"{self.base}api/{question}")
        response = self.connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"{question}: {response.read()!r}")
        return response.read()

    def request_ms(self, halvings: int, place: float) -> float:
        length = max((self.last - self.first) >> halvings, 100)
        start = self.first + int((self.last - self.first - length) * place)
        began = time.perf_counter()
        self.get(f"rows?from={start}&to={start + length}&pixels={PIXELS}&rows={self.rows}")
        return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def served(trace: Path) -> Iterator[Viewer]:
    command = [str(VIEWER), "view", "--no-open", str(trace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield Viewer(server.stdout.readline().decode().strip())
        finally:
            server.terminate()


def viewport_ms(*traces: Path) -> list[float]:
    """For each trace, the 95th percentile of a request at the zoom where that is worst."""
    with contextlib.ExitStack() as servers:
        viewers = [servers.enter_context(served(trace)) for trace in traces]
        os.sync()
        times: list[list[list[float]]] = [[[] for _ in range(ZOOMS)] for _ in viewers]
        places = random.Random(1)
        for _, zoom in itertools.product(range(REQUESTS_PER_ZOOM), range(ZOOMS)):
            for viewer, by_zoom in zip(viewers, times, strict=True):
                by_zoom[zoom].append(viewer.request_ms(zoom, places.random()))
    rank = REQUESTS_PER_ZOOM * 95 // 100 - 1
    return [max(sorted(samples)[rank] for samples in by_zoom) for by_zoom in times]


def perfetto_seconds(trace: Path, case: Case) -> float:
    converted = trace.with_suffix(".pftrace")
    tools.output([VIEWER, "export", trace, "-o", converted], ROOT)
    (bundle,) = (ROOT / ".cache/perfetto").rglob("engine_bundle.js")
    loader = ROOT / "tests/browser/perfetto-engine.js"
    query = "select count(*) from slice where dur >= 0"
    seconds, slices = tools.output(["node", loader, bundle.parent, converted, query], ROOT).split()[
        -2:
    ]
    tools.check_count("Perfetto", case, int(slices))
    return float(seconds)
