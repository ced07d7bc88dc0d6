import json
import mmap
import subprocess
import sys
import time
from pathlib import Path

import matplotlib
import nvtx
import nvtx_viewer as nv
import pytest


def test_a_trace_is_a_table_a_frame_and_statistics(record):
    trace = record("-t.msgpack", "push a; mark m; burst 300000; pop; numbered 3", RANK="7")
    events, rows = nv.frame(trace), nv.stats(trace).set_index("name")
    assert nv.table([trace]).num_rows == len(events) == 300_005
    assert events.duration_ns[events.name == "burst"].sum() == rows.total_ns["burst"]
    assert events.end_ns[events.kind == "mark"].isna().all() and set(events["rank"]) == {7}
    assert rows.attrs["marks"] == [{"name": "m", "domain": "", "count": 1}]
    assert list(
        nv.frame(trace, range=["n *", "a"], group=True).name.sort_values(
            key=lambda names: names.astype(str)
        )
    ) == ["a", "n #", "n #", "n #"]
    with pytest.warns(nv.TraceWarning, match="no event matches"):
        assert nv.frame(trace, range="absent").empty
    for read in (nv.frame, nv.stats):
        with pytest.raises(nv.ViewerError, match="no such file"):
            read(trace.with_name("absent"))


def test_a_profilers_trace_gives_calls_and_reports(tmp_path):
    trace = tmp_path / "a.json"
    script = Path(__file__).parent.parent / "python/pytorch_trace.py"
    trace.write_bytes(subprocess.check_output([sys.executable, script]))
    assert nv.stats(trace).attrs["api_calls"][0]["name"] == "cudaStreamSynchronize"
    assert nv.stats(trace, report="cuda_api_sum")["Total Time (ns)"][0] == 3_120_000
    assert list(nv.stats(trace, report="backward").backward) == ["MulBackward0"]


@pytest.mark.filterwarnings("ignore:with one run a side")
def test_columns_can_be_chosen(record):
    trace = record("t.msgpack", "mark m; numbered 3")
    chosen = nv.frame(trace, columns=["end_ns", "name"])
    assert chosen.equals(nv.frame(trace)[["end_ns", "name"]]) and len(chosen) > 0
    with pytest.raises(nv.ViewerError, match="start_ns"):
        nv.frame(trace, columns=["start"])


def test_a_failed_gate_is_a_result(record, tmp_path):
    base, new = (
        record(f"{ms}.msgpack", "; ".join([f"push a; sleep {ms}; pop"] * 9)) for ms in (3, 60)
    )
    compared = nv.diff(base, new, fail_above="10%")
    assert (compared["passed"], compared["ranges"][0]["verdict"]) == (False, "slower")
    (tmp_path / "rules.toml").write_text("[[rule]]\nrange = 'a'\nmax_regression = '10%'")
    assert nv.check(base, tmp_path / "rules.toml", baseline=new)["passed"]
    assert not nv.check(new, tmp_path / "rules.toml", baseline=[base])["passed"]


def test_whatif_takes_several_changes(record):
    step = "push step; push a; sleep 2; pop; push b; sleep 2; pop; pop"
    trace = record("t.msgpack", "; ".join([step] * 9))
    one, both = (nv.whatif(trace, faster=faster) for faster in ("a=inf", ["a=inf", "b=inf"]))
    assert both["predicted_ns"] < one["predicted_ns"] < one["recorded_ns"] == both["replayed_ns"]
    assert one["path"][0]["name"] == "b"


def test_memory_gives_the_peak(tmp_path):
    totals = {"Device Type": 1, "Device Id": 0, "Total Allocated": 512}
    event = {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": 5, "args": totals}
    (tmp_path / "a.json").write_text(json.dumps([event]))
    [device] = nv.memory(tmp_path / "a.json")["devices"]
    assert (device["name"], device["peak_bytes"]) == ("GPU 0", 512)


def touch(pages):
    with mmap.mmap(-1, 4096 * pages) as memory:
        memory[::4096] = bytes(pages)


def test_measuring_counts_faults_and_says_what_it_cannot():
    with nv.measure("cpu:page-faults") as values:
        touch(2000)
    assert 2000 <= values["cpu:page-faults"] < 2200
    running = nv.start("cpu:time", "cpu:absent")
    with pytest.warns(nv.MetricsWarning, match="cpu:absent"):
        values = nv.stop(running)
    assert values["cpu:time"] > 0 and values["cpu:absent"] is None
    with pytest.raises(ValueError):
        nv.stop(running)
    with pytest.warns(nv.MetricsWarning, match="driver"):
        assert nv.list_metrics()["cpu:time"]["unit"] == "nanosecond"


def test_a_sweep_has_a_row_for_each_range_and_a_plot():
    def work(pages):
        with nvtx.annotate("touch"):
            touch(pages)
        with nvtx.annotate("$rest$"):
            time.sleep(0.001)

    results = nv.sweep(
        work, [{"pages": 1000}, {"pages": 3000}], repeats=3, metrics=["cpu:page-faults"]
    )
    touched = results[results.name == "touch"]
    assert len(results) == 12 and list(touched.repeat) == [0, 0, 1, 1, 2, 2]
    assert (touched["cpu:page-faults"] - touched.pages).between(0, 200).all()
    matplotlib.use("agg")
    line, _ = nv.plot(results, "pages", "cpu:page-faults").lines
    assert list(line.get_xdata()) == [1000, 3000] and line.get_ydata()[1] >= 3000
    with pytest.raises(nv.ViewerError, match="ZeroDivisionError"):
        nv.sweep(lambda: 1 / 0, [{}])


def test_the_plugin_wraps_each_test_and_lets_it_see_its_own_ranges(pytester):
    pytester.makepyfile(
        test_app="""
        import nvtx, pytest

        @pytest.mark.parametrize("name", ["first", "second"])
        def test_it(nvtx_ranges, name):
            with nvtx.annotate(name), nvtx.annotate("inner", domain="io"):
                pass
            assert [one["name"] for one in nvtx_ranges()] == [name, "inner"]
            assert len(nvtx_ranges("*@io")) == 1
        """
    )
    plugin = ["-p", "nvtx_viewer.pytest_plugin"]
    pytester.runpytest_subprocess(*plugin).assert_outcomes(skipped=2)
    assert not (pytester.path / "trace.msgpack").exists()
    pytester.runpytest_subprocess(*plugin, "--nvtx-trace").assert_outcomes(passed=2)
    tests = nv.stats(pytester.path / "trace.msgpack", domain="pytest")
    assert sorted(tests.name) == ["test_app.py::test_it[first]", "test_app.py::test_it[second]"]


def test_the_plugin_loads_without_the_types_that_pytest_7_made_public():
    code = "import pytest; del pytest.Parser, pytest.Config; import nvtx_viewer.pytest_plugin"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manuals_recipe_names_the_slow_step_and_its_child(record, monkeypatch):
    steps = [
        f"event p A - 0 0 1 {number} step; push load; sleep 2; pop; "
        f"push optimizer; sleep {300 if number == 7 else 1}; pop; pop"
        for number in range(12)
    ]
    monkeypatch.chdir(record("trace.msgpack", "; ".join(steps)).parent)
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    recipe = next(block for block in manual.split("```python") if "idxmax" in block)
    names = {"nv": nv}
    exec(recipe.split("```")[0], names)
    assert list(names["slow"].iloc[0][["value", "child"]]) == [7, "optimizer"]
