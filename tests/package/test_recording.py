import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nvtx_viewer as nv
import pytest

PROGRAMS = Path(__file__).parents[1] / "programs"
pytestmark = pytest.mark.filterwarnings("ignore:.*(sampler|samples)(?!.*ended early)")


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def outside():
    spin(0.05)


def fetch():
    time.sleep(0.5)


def children():
    tasks = Path("/proc/self/task").iterdir()
    return {int(pid) for task in tasks for pid in (task / "children").read_text().split()}


def python(code, *wrapper, **variables):
    command = [*wrapper, sys.executable, "-c", f"import nvtx_viewer as nv, os, time\n{code}"]
    ran = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


def test_a_trace_has_the_block_and_nothing_of_ours():
    others = children()
    outside()
    with nv.record(sample=500) as trace:
        began = time.monotonic_ns()
        fetch()
        block_ns = time.monotonic_ns() - began
    outside()
    answer = nv.explain(trace)
    assert 0.7 * block_ns < answer["run"]["total_ns"] < 1.1 * block_ns
    first = answer["findings"][0]
    assert (first["function"], first["file"]) == ("fetch", __file__)
    assert first["line"] == fetch.__code__.co_firstlineno + 1
    assert [part["name"] for part in answer["run"]["parts"]] == ["work"] and not answer["hints"]
    functions = nv.stacks(trace)
    assert "outside" not in set(functions.name)
    assert not functions.file.str.startswith(os.path.dirname(nv.__file__)).any()
    assert set(nv.frame(trace).pid) - others == {os.getpid()}
    assert "fetch" in str(trace) and "<iframe" in nv.timeline(trace)._repr_html_()


def test_a_block_with_few_samples_says_so():
    with nv.record(sample=10) as trace:
        fetch()
    (hint,) = nv.explain(trace)["hints"]
    assert "few samples" in hint


def test_many_blocks_leave_no_process_no_descriptor_and_no_file():
    before = (children(), len(os.listdir("/proc/self/fd")))
    paths = []
    for _ in range(10):
        with nv.record(sample=2000) as trace:
            spin(0.1)
        outside()
        names = set(nv.stacks(trace).name)
        assert "spin" in names and not names & {"outside", "__enter__", "finish"}
        paths.append(os.fspath(trace))
    del trace
    gc.collect()
    assert children() <= before[0] and len(os.listdir("/proc/self/fd")) <= before[1]
    assert not any(map(os.path.exists, map(os.path.dirname, paths)))


def test_an_exception_passes_through_and_the_trace_is_kept(tmp_path):
    error = KeyboardInterrupt()
    path = tmp_path / "new/100%.msgpack"
    with pytest.raises(KeyboardInterrupt) as caught, nv.record(path) as trace:
        fetch()
        raise error
    assert caught.value is error and os.fspath(trace) == str(path)
    copy = trace.save(tmp_path / "copy.msgpack")
    del trace, caught
    gc.collect()
    for kept in (path, copy):
        assert nv.explain(kept)["findings"][0]["function"] == "fetch"


def test_the_answer_is_of_the_blocks_thread():
    traces = []

    def handle():
        with nv.record() as trace:
            fetch()
        traces.append(trace)

    thread = threading.Thread(target=handle)
    thread.start()
    while thread.is_alive():
        time.sleep(0.01)
    assert nv.explain(traces[0])["findings"][0]["function"] == "fetch"


def test_a_block_may_await():
    async def handle():
        with nv.record() as trace:
            await asyncio.sleep(0.1)
            fetch()
        return trace

    assert nv.explain(asyncio.run(handle()))["findings"][0]["function"] == "fetch"


def test_children_are_sampled_and_may_leave_the_block_or_outlive_it():
    code = """
import sys
read, write = os.pipe()
def linger():
    os.close(write)
    os.read(read, 1)
    sys.exit()
with nv.record() as trace:
    if not os.fork():
        linger()
    if not (leaving := os.fork()):
        sys.exit()
    os.waitpid(leaving, 0)
    time.sleep(0.5)
print("linger" in set(nv.stacks(trace).name))
"""
    assert python(code) == ["True"]


def test_what_cannot_be_recorded_is_said_and_spoils_no_later_block(tmp_path):
    (tmp_path / "notes").write_text("not a trace")
    for cause, recording in [
        ("not an NVTX trace", nv.record(tmp_path / "notes")),
        ("--annotate needs a program", nv.record(annotate="torch")),
        ("from 2 to 5000", nv.record(sample=10**6)),
    ]:
        with pytest.raises(nv.ViewerError, match=cause), recording:
            pytest.fail("the block must not run")
    with nv.record(), pytest.raises(nv.ViewerError, match="another block"), nv.record():
        pytest.fail("the block must not run")
    with nv.record(tmp_path / "brief.msgpack", sample=2) as trace:
        pass
    assert "before its first sample" in str(trace) and os.listdir(tmp_path) == ["notes"]
    with pytest.raises(nv.ViewerError, match="before its first sample"):
        nv.explain(trace)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_block_outlives_its_sampler(ending):
    others = children()
    with pytest.warns(nv.TraceWarning, match="ended early"), nv.record() as trace:
        (sampler,) = children() - others
        fetch()
        os.kill(sampler, ending)
        fetch()
    assert "fetch" in set(nv.stacks(trace).name)


def test_a_block_under_record_has_a_trace_of_its_own(tmp_path):
    code = """
with nv.record() as trace:
    time.sleep(0.3)
print(nv.explain(trace)["run"]["total_ns"] > 1e8)
"""
    outer = ["nvtx-viewer", "record", "--all", "--duration=1ms", "-o", tmp_path / "outer", "--"]
    assert python(code, *outer) == ["True"]


def test_only_the_sampler_is_made_a_ptracer_and_only_while_it_must_be(tmp_path):
    yama = tmp_path / "yama.so"
    subprocess.run(["cc", "-shared", "-fPIC", PROGRAMS / "yama.c", "-o", yama], check=True)
    code = """
import ctypes
def profile():
    with nv.record() as trace:
        print("child", open(f"/proc/self/task/{os.getpid()}/children").read().strip(), flush=True)
        time.sleep(0.3)
    print("sampled" if nv.explain(trace)["run"]["total_ns"] > 1e8 else "unseen", flush=True)
for ptracer in (-1, 0):
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(ptracer), 0, 0, 0)
    profile()
"""
    unprivileged = ["unshare", "-Ur", "setpriv", "--bounding-set", "-sys_ptrace"]
    lines = python(code, *unprivileged, LD_PRELOAD=str(yama))
    first, second = (line.split()[1] for line in lines if line.startswith("child"))
    allowing_all = ["ptracer -1", f"child {first}", "sampled"]
    allowing_none = ["ptracer 0", f"ptracer {second}", f"child {second}", "ptracer 0", "sampled"]
    assert lines == allowing_all + allowing_none
