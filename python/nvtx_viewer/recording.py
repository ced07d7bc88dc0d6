"""Profiles a block of code in this process: `with record() as trace:`."""

from __future__ import annotations

import html
import os
import re
import shutil
import tempfile
import warnings
import weakref
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from nvtx_viewer._cells import cell_numbers
from nvtx_viewer._command import FilePath, TraceWarning, ViewerError, flags, output
from nvtx_viewer._sampler import AFTER, INSIDE, Sampler

NO_SAMPLE = "the block ended before its first sample; give it more work, or raise `sample`"
ENDED_EARLY = "the sampler was ended early; the trace has what it saw until then"
FINDING_TITLE = re.compile(r"^\d+\. .*", re.MULTILINE)

# By pid, so that a forked child does not take its parent's for its own.
_recording: dict[int, object] = {}


class Trace(os.PathLike[str]):
    """The samples of a block. It serves as a path, and prints as the answer of `explain`."""

    def __init__(self, path: FilePath) -> None:
        self._path = os.path.abspath(path)
        self._is_over = False
        self._is_empty = False
        self._explanation: str | None = None

    def __fspath__(self) -> str:
        if self._is_empty:
            raise ViewerError(NO_SAMPLE)
        return self._path

    def save(self, path: FilePath) -> Path:
        """Copies the trace's file, which unless `record` was given a path goes with this object."""
        return Path(shutil.copy(os.fspath(self), os.fspath(path)))

    def _explain(self) -> str:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TraceWarning)
            answer = output("explain", os.fspath(self))
        gaps = [f"warning: {one.message}" for one in caught if one.category is TraceWarning]
        return "\n".join([answer, *gaps]).rstrip()

    def __str__(self) -> str:
        if not self._is_over:
            return "The block is still running."
        if self._is_empty:
            return f"No trace: {NO_SAMPLE}."
        if self._explanation is None:
            self._explanation = self._explain()
        return self._explanation

    def __repr__(self) -> str:
        return f"Trace({self._path!r})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        # In `pre`, a notebook also leaves alone a name that looks like a formula.
        text = FINDING_TITLE.sub(r"<b>\g<0></b>", html.escape(str(self)))
        return f'<pre style="white-space: pre-wrap">{text}</pre>'


def _remove_folder(folder: str, owner: int) -> None:
    """A forked child has the object too, and must leave the folder alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _temporary_trace() -> Trace:
    folder = tempfile.mkdtemp(prefix="nvtx-block-")
    trace = Trace(Path(folder, "trace.msgpack"))
    weakref.finalize(trace, _remove_folder, folder, os.getpid())
    return trace


class _Recording:
    """A class and no generator, so that only our own last and first lines border on the block."""

    _trace: Trace
    _sampler: Sampler

    def __init__(self, path: FilePath | None, settings: dict[str, object]) -> None:
        self._path = path
        self._settings = settings

    def _start(self) -> None:
        self._trace = _temporary_trace() if self._path is None else Trace(self._path)
        literal = os.fspath(self._trace).replace("%", "%%")
        self._sampler = Sampler(flags({"output": literal, **self._settings}))
        try:
            # The name may have gained a number, or on a network file system the host's.
            self._trace._path = self._sampler.prepare(cell_numbers())
        except BaseException:
            self._sampler.finish()
            raise

    def __enter__(self) -> Trace:
        claim = object()
        if _recording.setdefault(os.getpid(), claim) is not claim:
            raise ViewerError("another block is being recorded, with all threads of this process")
        try:
            self._start()
        except BaseException:
            del _recording[os.getpid()]
            raise
        self._owner = os.getpid()
        self._sampler.word.value = INSIDE
        return self._trace

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._sampler.word.value = AFTER
        # A child that was forked in the block leaves it too.
        if os.getpid() != self._owner:
            return
        try:
            outcome = self._sampler.finish()
        finally:
            self._trace._is_over = True
            del _recording[self._owner]
        self._trace._is_empty = outcome is not None and not outcome.has_samples
        # Where warnings are errors, one would take the place of the block's exception.
        if (outcome is None or outcome.was_interrupted) and error_type is None:
            warnings.warn(ENDED_EARLY, TraceWarning, stacklevel=2)


def record(path: FilePath | None = None, **settings: object) -> AbstractContextManager[Trace, None]:
    """Samples the states and stacks of this process and its descendants while a block runs.

    The trace is kept at `path`, or else in a temporary file. `settings` are those of
    `record --pid`, such as `sample=1000`.
    """
    return _Recording(path, settings)
