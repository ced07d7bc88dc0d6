"""What this machine has."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from typing import Any

from harness import VIEWER, environment, is_simulated

MODULES = {"torch", "cupy", "triton", "jax"}
PROGRAMS = {"nvcc", "ncu", "nsys", "setpriv"}
# Needs that hold if this finding of doctor is ok.
FINDINGS = {"counters": "GPU 0 counters", "live tracing": "GPU 0 live tracing"}
DOCTOR_LIMIT_S = 60


def program(name: str) -> str:
    return shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/local/cuda/bin") or ""


def examine() -> dict[str, dict[str, str]]:
    """Doctor's findings by name. After a crash or a hang it has none, and says why on stderr."""
    try:
        ran = subprocess.run(
            [VIEWER, "doctor", "--format", "json"],
            stdout=subprocess.PIPE,
            env=environment(),
            timeout=DOCTOR_LIMIT_S,
        )
        return {found["check"]: found for found in json.loads(ran.stdout)["checks"]}
    except (subprocess.TimeoutExpired, json.JSONDecodeError) as error:
        print(f"doctor gave no answer: {error}", file=sys.stderr)
        return {}


@functools.cache
def doctor() -> dict[str, dict[str, str]]:
    return examine()


def has(need: str) -> bool:
    if need in FINDINGS:
        # If doctor died, it was most likely on the counters.
        unknown = {"verdict": "failed" if need == "counters" else "ok"}
        return doctor().get(FINDINGS[need], unknown)["verdict"] == "ok"
    if is_simulated():
        return False
    return need == "hardware" or bool(
        program(need) if need in PROGRAMS else importlib.util.find_spec(need)
    )


def lack(need: str) -> str:
    """A need, with doctor's reason for its absence if there is one."""
    finding = doctor().get(FINDINGS.get(need, ""))
    return f"{need} ({finding['message']})" if finding else need


def cupti() -> str:
    """The file that a program without CUDA libraries of its own gets."""
    return doctor().get("CUPTI", {}).get("message", "").split(", which knows")[0]


def describe() -> dict[str, Any]:
    driver = doctor().get("driver", {"verdict": "ok", "message": "unknown, since doctor crashed"})
    query = [
        "nvidia-smi",
        "--query-gpu=name,driver_version,mig.mode.current",
        "--format=csv,noheader",
    ]
    packages = (found.metadata for found in importlib.metadata.distributions())
    return {
        "devices": driver["verdict"] == "ok",
        "driver": driver["message"],
        "nvidia-smi": subprocess.getoutput(" ".join(query)) if shutil.which(query[0]) else None,
        "doctor": list(doctor().values()),
        "system": (
            f"{platform.platform()}, Python {platform.python_version()}, {os.cpu_count()} cores"
        ),
        "packages": {
            found["Name"]: found["Version"]
            for found in packages
            if any(word in (found["Name"] or "").lower() for word in MODULES | {"cupti"})
        },
        "has": sorted(need for need in MODULES | PROGRAMS | set(FINDINGS) if has(need)),
    }
