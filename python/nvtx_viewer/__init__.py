"""NVTX traces from Python: tables, statistics, gates, the timeline, recording and measuring."""

from nvtx_viewer._command import TraceWarning, ViewerError, library_path
from nvtx_viewer.measuring import Measurement, MetricsWarning, list_metrics, measure, start, stop
from nvtx_viewer.notebook import load_ipython_extension
from nvtx_viewer.recording import Trace, record
from nvtx_viewer.sweeping import plot, sweep
from nvtx_viewer.traces import (
    Timeline,
    check,
    diff,
    explain,
    frame,
    ranks,
    stacks,
    stats,
    status,
    table,
    timeline,
    whatif,
)

__all__ = [
    "Measurement",
    "MetricsWarning",
    "Timeline",
    "Trace",
    "TraceWarning",
    "ViewerError",
    "check",
    "diff",
    "explain",
    "frame",
    "library_path",
    "list_metrics",
    "load_ipython_extension",
    "measure",
    "plot",
    "ranks",
    "record",
    "stacks",
    "start",
    "stats",
    "status",
    "stop",
    "sweep",
    "table",
    "timeline",
    "whatif",
]
