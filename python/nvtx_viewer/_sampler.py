"""The child process that samples this one. `viewer/src/cli/recording/block.rs` is its side."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nvtx_viewer._command import PROGRAM, ViewerError, program

# The values of the word that tells the sampler where this process is.
BEFORE = 1
INSIDE = 2
AFTER = 3

PR_SET_PTRACER = 0x59616D61
NO_PTRACER = 0
SETTINGS_PREFIX = "NVTX_TRACE_"


@dataclass(frozen=True)
class Outcome:
    has_samples: bool
    was_interrupted: bool


def _set_ptracer(pid: int) -> bool:
    """Has Yama let that process look at this one. It fails on a kernel without Yama."""
    arguments = map(ctypes.c_ulong, (pid, 0, 0, 0))
    return not ctypes.CDLL(None).prctl(PR_SET_PTRACER, *arguments)


class Sampler:
    """It samples while `word` is INSIDE. `finish` must follow, even if `prepare` fails."""

    def __init__(self, flags: Sequence[str]) -> None:
        self.word = ctypes.c_uint64(BEFORE)
        self._is_ptracer = False
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        # If this process runs under `record`, those settings are that recording's.
        names = [name for name in os.environ if not name.startswith(SETTINGS_PREFIX)]
        self._child = subprocess.Popen(
            [program(), "sample-block", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env={name: os.environ[name] for name in names},
            # Ctrl-C is for the block, which may catch it and go on.
            start_new_session=True,
        )

    def _tell(self, message: object) -> None:
        assert self._child.stdin
        line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
        # The answer that then fails to come has the cause.
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(line)
            self._child.stdin.flush()

    def _answer(self) -> Any:
        """None if the sampler has ended."""
        assert self._child.stdout
        return json.loads(self._child.stdout.readline() or "null")

    def prepare(self, cells: Mapping[str, int]) -> str:
        """Waits until the sampler is ready, and returns the path of its trace."""
        request = {
            "pid": os.getpid(),
            "tid": threading.get_native_id(),
            "word_address": ctypes.addressof(self.word),
            "package": os.path.join(os.path.dirname(__file__), ""),
            "cells": cells,
        }
        self._tell(request)
        answer = self._answer()
        # The setting cannot be read, and MPI relies on its own. So it changes only if it must.
        if answer == "forbidden":
            self._is_ptracer = _set_ptracer(self._child.pid)
            self._tell("try again")
            answer = self._answer()
        if answer is None:
            status = self._child.wait()
            self._messages.seek(0)
            said = self._messages.read().decode(errors="replace").strip()
            cause = said.removeprefix(f"{PROGRAM}: ") or f"the sampler ended with {status}"
            raise ViewerError(cause)
        return str(answer["ready"])

    def finish(self) -> Outcome | None:
        """Waits until the trace is whole. None if the sampler has died."""
        self.word.value = AFTER
        assert self._child.stdin and self._child.stdout
        try:
            with self._messages, self._child.stdout:
                with contextlib.suppress(BrokenPipeError):
                    self._child.stdin.close()
                answers = iter(self._answer, None)
                done = next((answer["done"] for answer in answers if "done" in answer), None)
            self._child.wait()
        finally:
            if self._is_ptracer:
                _set_ptracer(NO_PTRACER)
        return Outcome(**done) if done else None
