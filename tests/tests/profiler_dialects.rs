//! How JAX and the PyTorch profiler's versions and plug-ins each spell their events.

use nvtx_tests::{Run, Sandbox, Stats};
use serde_json::{Value, json};

/// A time in µs since the machine's start, as PyTorch's files have them.
const UPTIME: u64 = 4_000_000_000;

fn holding(document: &Value) -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("a.json"), document.to_string()).unwrap();
    sandbox
}

fn stats(document: &Value) -> Stats {
    holding(document).stats_of("a.json")
}

/// Some fields of each row.
fn picked<'a>(rows: impl IntoIterator<Item = &'a Value>, keys: &str) -> Value {
    let fields = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    rows.into_iter().map(fields).collect()
}

fn copies(stats: &Stats) -> Value {
    picked(stats.gpu["copies"].as_array().unwrap(), "direction source destination")
}

fn devices(stats: &Stats) -> Value {
    picked(stats.gpu["devices"].as_array().unwrap(), "device name")
}

fn xla(pid: u32, name: &str, start: u64, length: u64, arguments: Value) -> Value {
    json!({ "ph": "X", "pid": pid, "tid": 9, "name": name, "ts": start, "dur": length, "args": arguments })
}

fn process(pid: u32, name: &str) -> Value {
    json!({ "ph": "M", "pid": pid, "name": "process_name", "args": { "name": name } })
}

/// A step that launches a kernel and a copy. `kernel` has the kernel's arguments.
fn jax_events(kernel: Value) -> Vec<Value> {
    let copy = json!({ "correlation_id": "5", "memcpy_details": "kind:Unknown size:64 async:1" });
    vec![
        process(1, "node7 /device:GPU:2"),
        process(701, "/host:CPU"),
        json!({ "ph": "M", "pid": 1, "tid": 9, "name": "thread_name", "args": { "name": "Stream #13(Compute)" } }),
        xla(701, "$profiler.py:7 __init__", 0, 3, json!({})),
        xla(701, "train", 1, 20, json!({})),
        xla(701, "launch", 4, 1, json!({ "correlation_id": "4", "device_id": "2" })),
        xla(701, "hipMemcpyDtoDAsync", 6, 1, copy.clone()),
        xla(1, "fusion", 20, 6, kernel),
        xla(1, "CopyDeviceToDevice", 30, 2, copy),
    ]
}

#[test]
fn the_process_tells_the_calls_of_jax_from_its_gpu_work() {
    let mut events = jax_events(json!({ "correlation_id": "4" }));
    // The second time, the names of the processes come last.
    for _ in 0..2 {
        let stats = stats(&json!({ "traceEvents": events }));
        assert_eq!(
            picked(&stats.gpu_operations, "name count total_ns"),
            json!([["fusion", 1, 6000], ["Memcpy DtoD", 1, 2000]])
        );
        assert_eq!(picked(&stats.api_calls, "count"), json!([[1], [1]]));
        assert_eq!(devices(&stats), json!([[2, null]]));
        assert_eq!(picked([stats.row("train")], "style gpu_ns"), json!([["push_pop", 8000]]));
        assert_eq!(stats.warning_counts(), []);
        events.reverse();
    }
}

#[test]
fn the_details_of_a_jax_kernel_are_read() {
    let details =
        json!({ "correlation_id": "4", "kernel_details": "regs:16 grid:4,1,1 block:32,1,1" });
    let events = holding(&json!(jax_events(details))).export_of("a.json");
    let kernel = events.one("fusion");
    assert_eq!(json!([kernel.stream, kernel.payload["grid"]]), json!([13, [4, 1, 1]]));
}

#[test]
fn another_programs_correlation_id_is_only_an_argument() {
    let request = xla(1, "request", 0, 5, json!({ "correlation_id": 4 }));
    assert_eq!(stats(&json!([process(1, "server"), request])).count("request"), 1);
}

#[test]
fn the_folder_of_jax_opens_at_every_level_and_counts_once() {
    let sandbox = Sandbox::default();
    let session = "logs/plugins/profile/today";
    let document = json!({ "traceEvents": jax_events(json!({ "correlation_id": "4" })) });
    std::fs::create_dir_all(sandbox.path(session)).unwrap();
    let files = ["node.trace.json.gz", "perfetto_trace.json.gz", "node.xplane.pb"]
        .map(|name| format!("{session}/{name}"));
    let contents = [format!("{document}"), format!("{document:#}"), "\n\x05plane".into()];
    for (file, content) in files.iter().zip(contents) {
        std::fs::write(sandbox.path(file), content).unwrap();
    }
    for named in
        ["logs", "logs/plugins", "logs/plugins/profile/", session, &files.join(" "), &files[1]]
    {
        let stats = sandbox.stats_of(named);
        assert_eq!((stats.count("train"), stats.warning_counts()), (1, vec![]), "{named}");
    }
    sandbox.viewer("stats").arg(&files[2]).refuses(".trace.json.gz");
    files[..2].iter().for_each(|file| std::fs::remove_file(sandbox.path(file)).unwrap());
    sandbox.viewer("stats logs").refuses(".trace.json.gz");
}

fn host(category: &str, name: &str, start: u64, length: u64) -> Value {
    json!({
        "ph": "X", "cat": category, "name": name, "pid": 100, "tid": 100, "ts": start, "dur": length,
        "args": { "correlation": 1 },
    })
}

fn on_gpu(device: u32, category: &str, name: &str, mut arguments: Value) -> Value {
    arguments["device"] = device.into();
    arguments["correlation"] = 1.into();
    arguments["bytes"] = 64.into();
    json!({
        "ph": "X", "cat": category, "name": name, "pid": device, "tid": 7, "ts": UPTIME + 20, "dur": 5,
        "args": arguments,
    })
}

/// A step with a call of that category, and then `more`.
fn pytorch(call: &str, more: impl IntoIterator<Item = Value>) -> Value {
    let step = [host("user_annotation", "step", UPTIME, 100), host(call, "launch", UPTIME + 10, 2)];
    json!({ "traceEvents": Value::from_iter(step.into_iter().chain(more)) })
}

fn kernel(device: u32) -> Value {
    on_gpu(device, "kernel", "gemm", json!({}))
}

fn memory(device: u32, time: u64) -> Value {
    json!({
        "ph": "i", "name": "[memory]", "pid": 100, "tid": 100, "ts": time,
        "args": { "Device Type": 1, "Device Id": device, "Total Allocated": 8, "Total Reserved": 8 },
    })
}

#[test]
fn every_spelling_of_a_copy_gives_its_direction_and_its_memory() {
    let kinds = |copy: Value, source, destination| json!({ "copy kind": copy, "src kind": source, "dst kind": destination });
    for (name, arguments, expected) in [
        ("Memcpy", kinds(json!("HtoD"), "pageable", "device"), ["HtoD", "pageable", "device"]),
        (
            "Memcpy",
            kinds(json!(9), "pinned", "managed_static"),
            ["HtoH", "pinned", "managed static"],
        ),
        ("Memcpy D2M (DEVICE -> MEMORY(Unknown))", json!({}), ["DtoH", "device", "pageable"]),
    ] {
        let stats = stats(&pytorch("cuda_runtime", [on_gpu(0, "gpu_memcpy", name, arguments)]));
        assert_eq!(copies(&stats), json!([expected]));
    }
    let fill = on_gpu(0, "gpu_memset", "Memset", json!({ "memory kind": "device" }));
    let events = holding(&pytorch("cuda_runtime", [fill])).export_of("a.json");
    assert_eq!(events.one("Memset").payload["destination"], "device");
}

#[test]
fn the_calls_of_any_backend_launch_kernels() {
    for category in ["privateuse1_runtime", "privateuse1_driver"] {
        let stats = stats(&pytorch(category, [kernel(0)]));
        assert_eq!(picked(&stats.ranges, "name gpu_ns"), json!([["step", 5000]]));
        assert_eq!(stats.warning_counts(), []);
    }
}

#[test]
fn integers_may_be_written_as_floats() {
    let text = pytorch("cuda_runtime", [kernel(3)]).to_string();
    let floats = text.replace(r#""correlation":1"#, r#""correlation":1.0"#).replace(":3", ":3.0");
    let stats = stats(&floats.parse().unwrap());
    assert_eq!(picked(&stats.ranges, "gpu_ns"), json!([[5000]]));
    assert_eq!(devices(&stats), json!([[3, null]]));
}

#[test]
fn what_a_device_reports_is_no_range_of_the_host() {
    let categories = ["cuda_event", "xpu_sync", "graph_event_node", "graph_host_node"];
    let events = categories.map(|category| on_gpu(1, category, "x", json!({})));
    let measured = on_gpu(1, "cuda_profiler_range", "gemm", json!({ "flops": 12 }));
    let counter = json!({
        "ph": "C", "cat": "hardware_counters", "name": "cycles", "pid": "GPU 1 Counters", "ts": UPTIME,
        "args": { "": 3 },
    });
    let flow = json!({ "ph": "s", "cat": "ac2g", "id": 1, "pid": 100, "tid": 100, "ts": UPTIME });
    let sandbox =
        holding(&pytorch("cuda_runtime", events.into_iter().chain([measured, counter, flow])));
    let stats = sandbox.stats_of("a.json");
    assert_eq!(picked(&stats.ranges, "name"), json!([["step"]]));
    assert_eq!(picked(&stats.counters, "name"), json!([["GPU 1 cycles"]]));
    assert_eq!(
        stats.warnings[0]["subject"],
        "cuda_event: 1; xpu_sync: 1; graph_event_node: 1; graph_host_node: 1; \
         durations of cuda_profiler_range, which were not measured: 1"
    );
    let events = sandbox.export_of("a.json");
    let mark = events.one("gemm");
    assert_eq!(json!([mark.kind, mark.pid, mark.payload["flops"]]), json!(["mark", 100, 12]));
}

#[test]
fn a_gpu_has_the_number_that_pytorch_gives_it() {
    let numbered = |listed: u32, is_amd: bool, events: Vec<Value>| {
        let mut document = pytorch("cuda_runtime", events);
        let gpu = |id| json!({ "id": id, "name": format!("model {id}") });
        document["deviceProperties"] = (0..listed).map(gpu).collect();
        document[if is_amd { "roctracer_version" } else { "cupti_version" }] = 4.into();
        devices(&stats(&document))
    };
    assert_eq!(numbered(1, true, vec![kernel(2)]), json!([[0, "model 0"]]));
    assert_eq!(
        numbered(2, true, vec![kernel(1), kernel(2)]),
        json!([[0, "model 0"], [1, "model 1"]])
    );
    assert_eq!(numbered(8, true, vec![kernel(3), memory(1, UPTIME)]), json!([[1, "model 1"]]));
    assert_eq!(numbered(8, false, vec![kernel(3), memory(1, UPTIME)]), json!([[3, "model 3"]]));
}

#[test]
fn events_whose_times_were_zeroed_are_left_out() {
    let mut untimed = kernel(0);
    untimed["ts"] = 0.into();
    let zeroed =
        [host("cpu_op", "step", 0, 0), host("cuda_runtime", "launch", 0, 0), memory(0, 0), untimed];
    let sandbox = holding(&pytorch("cuda_runtime", zeroed));
    let stats = sandbox.stats_of("a.json");
    assert_eq!(picked(stats.ranges.iter().chain(&stats.api_calls), "count"), json!([[1], [1]]));
    assert_eq!(
        picked(&stats.warnings, "message"),
        json!([["events left out because they have no time: 4"]])
    );
    assert_eq!(sandbox.export_of("a.json").one("step").start_ns, 0);
}

#[test]
fn a_file_may_begin_at_zero() {
    let early = stats(&json!([host("cpu_op", "a", 0, 0), host("cpu_op", "a", 5, 1)]));
    assert_eq!((early.count("a"), early.warning_counts()), (2, vec![]));
    let sparse = stats(&json!([host("job", "a", 0, 7), host("job", "a", UPTIME, 1)]));
    assert_eq!((sparse.count("a"), sparse.warning_counts()), (2, vec![]));
}

#[test]
fn the_profilers_own_warnings_are_passed_on_and_a_loss_fails_a_gate() {
    let mut document = pytorch("cuda_runtime", [kernel(0)]);
    document["ERROR"] = json!(["ERROR:2025-01-08 08:51:59 7:7 Devices.cpp:47] no driver"]);
    let gate = |document: &Value| {
        holding(document).viewer("diff a.json a.json --fail-above 10%").run().status.code()
    };
    assert_eq!(gate(&document), Some(0));
    document["WARNING"] = json!(["Exceeded max GPU buffer count (5 >= 5) - terminating tracing"]);
    assert_eq!(
        picked(&stats(&document).warnings, "code message"),
        json!([
            [
                "profiler_loss",
                "the PyTorch profiler says: Exceeded max GPU buffer count (5 >= 5) - terminating tracing"
            ],
            ["profiler_warning", "the PyTorch profiler says: no driver"],
        ])
    );
    assert_eq!(gate(&document), Some(1));
}

/// One cycle of a profiler: a step of 1 ms, with one kernel of 900 µs. Every cycle gives its launch
/// the same correlation id, and the kernel seems to start 2 µs before that.
fn cycle(pid: u32, start: u64, step: &str) -> String {
    let at = UPTIME + start;
    let host = |category, name, start, length, arguments| json!({ "ph": "X", "cat": category, "name": name, "pid": pid, "tid": pid, "ts": start, "dur": length, "args": arguments });
    let work = json!({ "device": 0, "stream": 7, "correlation": 1 });
    let events = [
        host("user_annotation", step, at, 1000, json!({})),
        host("cuda_runtime", "cudaLaunchKernel", at + 42, 5, json!({ "correlation": 1 })),
        json!({ "ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": at + 40, "dur": 900, "args": work }),
    ];
    json!({ "distributedInfo": { "rank": 1, "world_size": 2 }, "host_name": "node", "traceEvents": events })
        .to_string()
}

/// A folder `job` with these files, each given as its name, its pid and its start.
fn with_cycles(files: &[(&str, u32, u64)]) -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path("job")).unwrap();
    for (name, pid, start) in files {
        std::fs::write(sandbox.path(format!("job/{name}")), cycle(*pid, *start, name)).unwrap();
    }
    sandbox
}

fn idle_times(stats: &Stats) -> Value {
    picked(stats.gpu["devices"].as_array().unwrap(), "compute_ns idle_ns")
}

#[test]
fn a_profilers_cycles_are_one_process_whose_holes_are_not_idle_time() {
    let sandbox = with_cycles(&[("a", 70, 90_000), ("b", 70, 0), ("c", 70, 50_000)]);
    sandbox.untraced("gzip").args(["-k", "job/b"]).ok();
    sandbox.viewer("export job -o all.msgpack").ok();
    for input in ["job", "job/c job/a job/b", "job job/a", "all.msgpack"] {
        let stats = sandbox.stats_of(input);
        assert_eq!(idle_times(&stats), json!([[2_700_000, 200_000]]), "{input}");
        assert_eq!(
            picked(stats.gpu["idle_gaps"].as_array().unwrap(), "duration_ns"),
            json!([[60_000], [60_000], [40_000], [40_000]])
        );
        assert_eq!(stats.warning_counts(), []);
        for step in ["a", "b", "c"] {
            let own = sandbox.stats_of(&format!("{input} --range {step}"));
            assert_eq!((own.count(step), &own.gpu["unattributed_ns"]), (1, &json!(1_800_000)));
        }
    }
    let summary = sandbox.viewer("job").ok().stdout;
    assert!(summary.starts_with("4 files: 91.0 ms, 1 process, 1 thread, 3 ranges"), "{summary}");
    assert_eq!(idle_times(&sandbox.stats_of("job --from 2ms --to 3ms")), json!([[null, null]]));
}

#[test]
fn files_that_overlap_or_have_another_pid_stay_apart() {
    let overlapping = with_cycles(&[("a", 70, 0), ("b", 70, 500)]).stats_of("job");
    assert_eq!(idle_times(&overlapping), json!([[900_000, 0], [900_000, 0]]));
    let sandbox = with_cycles(&[("a", 70, 0), ("b", 70, 5000), ("c", 80, 90_000)]);
    let two_runs = sandbox.stats_of("job");
    assert_eq!(idle_times(&two_runs), json!([[1_800_000, 100_000], [900_000, 0]]));
    assert_eq!(two_runs.warned("several_runs"), 1);
    let paths = ["job/a", "job", "job/c", "job/b"].map(|name| sandbox.path(name));
    let [a, folder, c, b] = paths.clone();
    assert_eq!(nvtx_trace::input::recordings(&paths), [vec![a, c, b], vec![folder]]);
}

#[test]
fn a_span_has_the_idle_time_at_its_edges_and_the_table_names_its_base() {
    let sandbox = with_cycles(&[("a", 70, 0)]);
    for (span, expected) in [
        ("", [900_000, 0]),
        ("--from 10us --to 980us", [900_000, 70_000]),
        ("--from 0us --to 40us", [0, 40_000]),
        ("--from 100us --to 200us", [100_000, 0]),
        ("--from 900us --to 1s", [40_000, 60_000]),
    ] {
        assert_eq!(
            idle_times(&sandbox.stats_of(&format!("job {span}"))),
            json!([expected]),
            "{span}"
        );
        let base = if span.is_empty() { "first to last operation" } else { "in the chosen span" };
        let table = sandbox.viewer(&format!("stats job {span}")).ok().stdout;
        assert!(table.contains(base), "{table}");
    }
}

#[test]
fn the_range_with_a_step_number_is_the_declared_step_wherever_it_is_kept() {
    let sandbox = holding(&json!([
        process(701, "/host:CPU"),
        xla(701, "train", 0, 20, json!({ "step_num": "0" })),
        xla(701, "evaluate", 20, 5, json!({ "step_num": "0" })),
        xla(701, "save", 30, 90, json!({})),
    ]));
    sandbox.viewer("export a.json --to 10us -o with.msgpack").ok();
    sandbox.viewer("export a.json --from 25us -o without.msgpack").ok();
    for (file, step) in
        [("a.json", Some("train")), ("with.msgpack", Some("train")), ("without.msgpack", None)]
    {
        let trace = nvtx_trace::model::Trace::open(&[sandbox.path(file)], &()).unwrap();
        assert_eq!(trace.processes[0].declared_step.as_deref(), step, "{file}");
    }
}
