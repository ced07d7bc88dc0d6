//! What CUPTI's documents and release notes say can go wrong with tracing, on the simulated device.

use nvtx_tests::{Device, Puppet, Run, Sandbox, Stats, wait_until};
use serde_json::{Value, json};

const ON: &str = "--gpu-activity";

fn counts(rows: &[Value]) -> Value {
    rows.iter().map(|row| (row["name"].as_str().unwrap(), row["count"].clone())).collect()
}

fn unfinished(stats: &Stats) -> Vec<&str> {
    let kernels = stats.gpu["unfinished"].as_array().into_iter().flatten();
    kernels.map(|kernel| kernel["name"].as_str().unwrap()).collect()
}

/// The numbers of callbacks, records and sessions that the puppet's `costs` printed.
fn costs(printed: &str) -> Vec<u64> {
    printed.split_whitespace().map(|number| number.parse().unwrap()).collect()
}

#[test]
fn no_version_loses_the_times_of_kernels() {
    for version in Device::VERSIONS {
        let stats = Device::over(version)
            .play(ON, &[], "device 0; launch-many 5000; synchronize")
            .0
            .stats();
        assert_eq!(
            (&stats.row("step")["kernels"], stats.warning_counts()),
            (&json!(5000), vec![]),
            "{version}"
        );
    }
}

#[test]
fn a_step_of_the_time_of_day_moves_no_kernel() {
    let step = "push step; spin 2000; synchronize; pop; sleep 400";
    let script = format!("device 0; {step}; step-clock 3600; {step}; step-clock -7200; {step}");
    let events = Device::over("13.0").play(ON, &[], &script).0.export();
    let (steps, kernels) = (events.named("step"), events.named("spin"));
    assert_eq!(kernels.len(), 3);
    for (step, kernel) in steps.iter().zip(kernels) {
        assert!(
            step.contains(kernel) && kernel.duration_ns().abs_diff(2_000_000) < 2000,
            "{step:?} {kernel:?}"
        );
    }
}

#[test]
fn a_hang_shows_the_kernel_that_hangs_while_it_lives_and_after_a_kill() {
    for version in ["12.8", "13.0"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.traced(Device::puppet());
        let mut puppet = Puppet::start(
            Device::over(version).serve(&mut command).env("NVTX_TRACE_GPU_ACTIVITY", "true"),
        );
        puppet.tell(
            "device 0; push step; launch-many 100; spin 900000000 0 hangs; launch 1 0 behind",
        );
        wait_until(|| unfinished(&sandbox.stats()) == ["hangs", "behind"]);
        assert_eq!(sandbox.stats().warned("unfinished_kernels"), 0);
        puppet.finish("raise 9");
        let stats = sandbox.stats();
        let timed = counts(&stats.gpu_operations)["kernel"].as_u64().unwrap_or(0);
        assert_eq!(
            (unfinished(&stats), timed + stats.warned("gpu_tail_lost")),
            (vec!["hangs", "behind"], 100)
        );
        assert_eq!(
            (&counts(&stats.api_calls)["cuLaunchKernel"], stats.warned("unfinished_kernels")),
            (&json!(102), 2)
        );
        let summary = sandbox.viewer("trace.msgpack").ok().stdout;
        assert!(
            summary.contains("GPU has not finished hangs, launched at")
                && summary.contains("nor 1 later kernel"),
            "{summary}"
        );
    }
}

/// Captures a graph of 100 short kernels, one that never ends, and 100 more.
fn hanging_graph() -> String {
    let nodes = "; launch 1 2 node".repeat(100);
    format!("begin-capture 2{nodes}; spin 900000000 2 hangs{nodes}; end-capture 2")
}

#[test]
fn a_hang_inside_a_graph_of_several_buffers_names_its_kernel() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.record(ON, Device::puppet());
    let mut puppet = Puppet::start(Device::over("13.0").serve(&mut command));
    puppet.tell(&format!(
        "device 0; {}; push step; launch-graph 2; launch 1 2 behind",
        hanging_graph()
    ));
    wait_until(|| unfinished(&sandbox.stats()) == ["hangs", "behind"]);
    puppet.finish("raise 9");
    let stats = sandbox.stats();
    let timed = counts(&stats.gpu_operations)["node"].as_u64().unwrap();
    assert_eq!(unfinished(&stats), ["hangs", "behind"]);
    assert_eq!(timed + stats.warned("gpu_tail_lost"), 100);

    let script = format!("device 0; {}; launch-graph 2; sleep 100", hanging_graph());
    let (exited, _) = Device::over("13.0").play(ON, &[], &script);
    assert_eq!(unfinished(&exited.stats()), ["hangs"]);
}

#[test]
fn a_slow_graph_that_has_ended_is_not_taken_for_one_that_hangs() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.record(ON, Device::puppet());
    let mut puppet = Puppet::start(Device::over("13.0").serve(&mut command));
    puppet.tell(
        "device 0; begin-capture 2; spin 700000 2 slow; end-capture 2; launch-graph 2; synchronize",
    );
    wait_until(|| {
        let stats = sandbox.stats();
        counts(&stats.gpu_operations)["slow"] == 1 && unfinished(&stats).is_empty()
    });
    puppet.finish("raise 9");
    assert_eq!(sandbox.stats().warning_counts(), [("process_cut_short", 1)]);
}

#[test]
fn a_worker_that_is_forked_before_the_first_range_raises_no_alarm() {
    let script = "device 0; launch 1; synchronize; fork; push load; pop; _exit 0; push step; launch 1; synchronize; pop";
    let (sandbox, ran) = Device::over("13.0").play(ON, &[], script);
    let stats = sandbox.stats();
    assert!(ran.stderr.lines().count() == 1 && stats.warned("gpu_unavailable") == 0, "{ran:#?}");
    assert!(stats.count("load") == 1 && stats.row("step")["kernels"] == 1);
}

#[test]
fn a_graph_whose_ids_are_wrong_in_a_later_window_is_kept_and_counted() {
    let window = "; push wanted; launch-graph 2; synchronize; pop; launch-graph 2; sleep 700";
    let graph = format!("begin-capture 2{}; end-capture 2", "; launch 1 2 node".repeat(5));
    let script =
        format!("device 0; {graph}{window}; push wanted; launch-graph 2; synchronize; pop");
    for (is_faulty, warnings) in [("0", vec![]), ("1", vec![("gpu_work_without_launch", 5)])] {
        let flags = "--gpu-activity --capture wanted";
        let variables = [("SIM_GRAPH_IDS", is_faulty)];
        let stats = Device::over("13.0").play(flags, &variables, &script).0.stats();
        assert_eq!(counts(&stats.gpu_operations), json!({ "node": 10 }));
        assert_eq!(stats.warning_counts(), warnings);
    }
}

#[test]
fn ending_a_context_does_not_wait_for_another_gpu() {
    for ending in ["reset 0", "destroy 0"] {
        // Had the call waited, it would have outlasted the other GPU's kernel.
        let script = format!(
            "device 1; spin 1500000 0 other; device 0; spin 20000 0 own; {ending}; mark ended; device 1; synchronize"
        );
        let events = Device::over("13.0").play(ON, &[("SIM_DEVICES", "2")], &script).0.export();
        let ended_ns = events.one("ended").start_ns;
        assert!(events.one("own").end_ns <= Some(ended_ns), "{ending}");
        assert!(Some(ended_ns) < events.one("other").end_ns, "{ending}");
    }
}

#[test]
fn a_slow_call_shows_its_cause_inside_it() {
    let script = "device 0; launch 1; launch 1; synchronize";
    for version in ["12.4", "13.0", "13.5"] {
        let (sandbox, _) =
            Device::over(version).play(ON, &[("CUDA_MODULE_LOADING", "LAZY")], script);
        let events = sandbox.export();
        let launch = events.named("cuLaunchKernel")[0];
        let loading = events.one("Lazy Function Loading");
        assert!(launch.contains(loading) && loading.duration_ns() > 1_900_000, "{loading:?}");
        assert_eq!(loading.tid, launch.tid);
    }
}

#[test]
fn rare_calls_that_may_take_long_are_recorded() {
    let stats = Device::over("13.0").play(ON, &[], "device 0; rare-calls").0.stats();
    let slow = json!({
        "cuGraphInstantiateWithParams": 1, "cuGraphUpload": 1, "cuGraphExecUpdate_v2": 1, "cuMemSetAccess": 1,
        "cuIpcOpenMemHandle_v2": 1, "cuLinkComplete": 1, "cuDevicePrimaryCtxRetain": 1,
    });
    assert_eq!(counts(&stats.api_calls), slow);
}

#[test]
fn a_kernel_is_compared_with_itself_as_gnu_spells_it() {
    // void apply<void outer<float>(float)::{lambda(int)#1}, (unsigned long)2>(), and one with 3.
    let symbol = |size: u32| format!("_Z5applyIZ5outerIfEvT_EUliE_Lm{size}EEvv");
    let script = format!(
        "device 0; push step; launch 1 0 {}; launch 1 0 {}; pop; synchronize",
        symbol(2),
        symbol(3)
    );
    let (sandbox, _) = Device::over("13.0").play(ON, &[], &script);
    let kernel = |size: u32| {
        json!({
            "ph": "X", "cat": "kernel", "pid": 0, "tid": 7, "ts": size, "dur": 1,
            "name": format!("void apply<outer<float>(float)::{{lambda(int)#1}}, {size}ul>()"),
            "args": { "device": 0, "stream": 7, "correlation": size },
        })
    };
    let step = json!({ "ph": "X", "cat": "user_annotation", "name": "step", "pid": 1, "tid": 1, "ts": 0, "dur": 9 });
    let theirs = json!({ "schemaVersion": 1, "traceEvents": [step, kernel(2), kernel(4)] });
    std::fs::write(sandbox.path("theirs.json"), theirs.to_string()).unwrap();
    let printed = sandbox.viewer("diff theirs.json trace.msgpack --format json").ok().stdout;
    let compared: Value = serde_json::from_str(&printed).unwrap();
    let rows = compared["gpu_operations"].as_array().unwrap().iter();
    let mut pairs =
        Vec::from_iter(rows.map(|row| ["base_count", "new_count"].map(|side| row[side] == 1.0)));
    pairs.sort_unstable();
    assert_eq!(pairs, [[false, true], [true, false], [true, true]], "{printed}");
}

#[test]
fn a_gpu_that_always_has_a_queue_is_recorded_before_any_exit() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.traced(Device::puppet());
    let mut puppet = Puppet::start(
        Device::over("13.0").serve(&mut command).env("NVTX_TRACE_GPU_ACTIVITY", "true"),
    );
    puppet.tell(&format!(
        "device 0; mark ready{}; spin 900000000 0 last",
        "; spin 1000; sleep 1".repeat(500)
    ));
    wait_until(|| counts(&sandbox.stats().gpu_operations)["spin"].as_u64() >= Some(400));
    puppet.finish("raise 9");
}

#[test]
fn work_that_outlasts_an_exit_is_named() {
    let (sandbox, _) = Device::over("13.0").play(
        ON,
        &[],
        "device 0; launch 1; synchronize; spin 900000000 0 outlasts",
    );
    assert_eq!(unfinished(&sandbox.stats()), ["outlasts"]);
    assert!(sandbox.viewer("trace.msgpack").ok().stdout.contains("exited with kernels running"));
}

#[test]
fn a_launch_finds_its_work_in_a_buffer_that_comes_long_after() {
    let script = "device 0; push slow; spin 400000 2; pop; on 1; device 0; launch-many 3000; on 0; synchronize";
    let stats = Device::over("13.0").play(ON, &[], script).0.stats();
    assert_eq!([&stats.row("slow")["kernels"], &stats.row("step")["kernels"]], [1, 3000]);
}

#[test]
fn only_calls_that_are_kept_cost_anything() {
    let script = format!("device 0{}; costs", "; runtime query".repeat(500));
    assert_eq!(costs(&Device::over("13.0").play(ON, &[], &script).1.stdout), [0, 0, 0]);
}

#[test]
fn nothing_is_traced_outside_a_window() {
    let outside = "launch-many 2000; synchronize; costs";
    let script = format!(
        "device 0; {outside}; push wanted; launch 1 0 inside; pop; sleep 1000; costs; {outside}"
    );
    let (sandbox, ran) = Device::over("13.0").play("--gpu-activity --capture wanted", &[], &script);
    assert_eq!(costs(&ran.stdout), [[0, 0, 0], [2, 1, 0], [2, 1, 0]].concat());
    assert_eq!(counts(&sandbox.stats().gpu_operations), json!({ "inside": 1 }));
    // These cannot stop recording kernels safely, so the reader drops what has no launch.
    for (version, claimed) in [("12.8", "26"), ("13.0", "130000")] {
        let (sandbox, _) = Device::over(version).play(
            "--gpu-activity --capture wanted",
            &[("SIM_VERSION", claimed)],
            &script,
        );
        let stats = sandbox.stats();
        assert_eq!(
            (counts(&stats.gpu_operations), stats.warning_counts()),
            (json!({ "inside": 1 }), vec![])
        );
    }
}

#[test]
fn the_release_that_crashes_in_a_flush_is_not_flushed_beside_launches() {
    let script = "device 0; launch-many 1000; sleep 300; launch-many 1000; synchronize";
    let (sandbox, _) = Device::over("13.0").play(ON, &[("SIM_VERSION", "130000")], script);
    assert_eq!(sandbox.stats().row("step")["kernels"], 2000);
}

#[test]
fn a_fatal_error_is_reported_with_its_cause_and_the_program_goes_on() {
    let script = "device 0; launch 1 0 before; synchronize; sleep 500; fail-cupti; push later; launch 1; synchronize; pop; sleep 200";
    let (sandbox, ran) = Device::over("13.0").play(ON, &[], script);
    assert!(ran.stderr.contains("CUPTI gave up with error 8 (no room for records)"), "{ran:#?}");
    let stats = sandbox.stats();
    assert_eq!((stats.count("later"), stats.warning_counts()), (1, vec![("gpu_unavailable", 1)]));
    assert_eq!(counts(&stats.gpu_operations), json!({ "before": 1 }));
}

#[test]
fn a_reset_loses_no_work() {
    let stats = Device::over("13.0")
        .play(ON, &[], "device 0; launch-many 1000; spin 20000; reset 0")
        .0
        .stats();
    assert_eq!(counts(&stats.gpu_operations), json!({ "kernel": 1000, "spin": 1 }));
}

#[test]
fn a_kernel_that_takes_the_place_of_an_unloaded_one_has_its_own_name() {
    let script = "device 0; launch 1 0 first; synchronize; unload; launch 1 0 second; synchronize";
    let stats = Device::over("13.5").play(ON, &[], script).0.stats();
    assert_eq!(counts(&stats.gpu_operations), json!({ "first": 1, "second": 1 }));
}

#[test]
fn calls_waits_memory_and_resources_are_recorded_by_each_version() {
    let script = "device 0; runtime allocate 80000; pin 9000; runtime copy 5000; pinned-copy 9000; runtime query; \
        runtime launch 300 1 producer; order 1 2; launch 1 2 consumer; runtime synchronize-stream 2; \
        begin-capture 2; launch 5 2 node; end-capture 2; launch-graph 2; free; \
        allocate-managed 4096; add 1; runtime synchronize";
    for version in Device::VERSIONS {
        let (sandbox, _) = Device::over(version).play(ON, &[], script);
        let (stats, events) = (sandbox.stats(), sandbox.export());
        let calls = json!({
            "cudaMalloc": 1, "cuMemAllocHost_v2": 1, "cudaMemcpyAsync": 1, "cuMemcpyHtoDAsync_v2": 1, "cudaLaunchKernel": 1,
            "cuEventRecord": 1, "cuStreamWaitEvent": 1, "cuLaunchKernel": 3, "cudaStreamSynchronize": 1,
            "cuStreamBeginCapture_v2": 1, "cuStreamEndCapture": 1, "cuGraphLaunch": 1, "cuMemFree_v2": 1,
            "cuMemAllocManaged": 1, "cudaDeviceSynchronize": 1,
        });
        assert_eq!(
            (counts(&stats.api_calls), stats.warning_counts()),
            (calls, vec![]),
            "{version}"
        );
        assert_eq!(
            counts(&stats.syncs),
            json!({ "Stream Wait Event": 1, "Stream Sync": 1, "Context Sync": 1 })
        );
        let copies = stats.gpu["copies"].as_array().unwrap().iter();
        let bytes: Value = copies
            .map(|row| (row["source"].as_str().unwrap_or("migrated"), row["bytes"].clone()))
            .collect();
        assert_eq!(bytes, json!({ "pageable": 5000, "pinned": 9000, "migrated": 4096 }));
        let producer = &events.one("producer").payload;
        assert_eq!(
            (&producer["registers per thread"], &producer["theoretical occupancy [%]"]),
            (&json!(64), &json!(50.0)),
            "{producer}"
        );
        assert!(events.one("node").payload["graph"] == 2 && producer["graph"].is_null());
        assert_eq!(events.values("GPU 0 allocated"), json!([80_000.0, 0.0]));
        // These two would make streams wait for each other to time their events.
        let awaited = (!["12.8", "12.9"].contains(&version)).then_some(8);
        assert_eq!(
            events.one("Stream Wait Event").payload["wait_on_stream"],
            json!(awaited),
            "{version}"
        );
    }
}

#[test]
fn a_training_run_and_its_nsys_export_give_the_same_answers() {
    let step = "push step; push data; sleep 2; runtime copy 400000; pop; \
        push forward; runtime launch 900 0 _Z4gemmIfEvPT_i; runtime launch 200 0 relu; pop; \
        push backward; runtime launch 1500 0 gradient; order 0 2; launch 2500 2 ncclDevKernel_AllReduce; pop; \
        push optimizer; order 2 0; fill 9000; launch-graph 0; runtime synchronize; pop; pop";
    let script = format!(
        "device 0; begin-capture 2; launch 70 2 adam; end-capture 2{}",
        format!("; {step}").repeat(20)
    );
    let (sandbox, _) = Device::over("13.0").play(ON, &[], &script);
    sandbox.viewer("export trace.msgpack -o trace.sqlite").ok();
    let [ours, theirs] = ["trace.msgpack", "trace.sqlite"].map(|trace| sandbox.stats_of(trace));
    assert_eq!(
        (&ours.api_calls, &ours.syncs, &ours.gpu_operations),
        (&theirs.api_calls, &theirs.syncs, &theirs.gpu_operations)
    );
    assert_eq!((&ours.ranges, &ours.gpu), (&theirs.ranges, &theirs.gpu));
    assert!(
        ours.gpu["devices"][0]["exposed_communication_ns"].as_u64() >= Some(49_000_000),
        "{}",
        ours.gpu
    );
    let [ours, theirs] = ["trace.msgpack", "trace.sqlite"].map(|trace| {
        // The first lines name the file and the command.
        let summary = sandbox.viewer(trace).ok().stdout;
        let lines = summary.lines().skip_while(|line| !line.is_empty());
        Vec::from_iter(lines.map(|line| line.split(" (").next().unwrap().replace(' ', "")))
    });
    // Only our own trace knows what recording cost, and that line takes the room of two rows.
    let mut own = ours.iter().filter(|line| !line.starts_with("Recording"));
    assert!(
        own.all(|line| theirs.contains(line)) && theirs.len() <= ours.len(),
        "{ours:#?} {theirs:#?}"
    );
}
