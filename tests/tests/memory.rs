//! Memory: its curves, `memory`, `memory_growth`, kills for lack of it, and the gate.

use nvtx_tests::torch::script;
use nvtx_tests::{Build, Ran, Run, Sandbox, program, viewer_path};
use serde_json::{Value, json};
use std::path::PathBuf;

const MB: f64 = 1e6;
/// As `hoards.c` has them.
const LEAK_BYTES: f64 = 2.0 * MB;
const STEPS: f64 = 48.0;

/// Hides the real control groups behind files that give a limit of 500 MB, of which 100 MB are held.
const WITH_MOCK_CGROUP: &str = r#"
    points=$(grep -E ' - cgroup2? ' /proc/self/mountinfo | cut -d ' ' -f 5)
    mkdir group && cd group
    echo 500000768 | tee memory.max > memory.limit_in_bytes
    echo 300000256 | tee memory.current > memory.usage_in_bytes
    printf 'inactive_file 200000512\ntotal_inactive_file 200000512\n' > memory.stat
    echo 'oom_kill 4' | tee memory.events > memory.oom_control
    cd ..
    for point in $points; do mount --bind group $point || exit; done
    exec "$@"
"#;
const COUNT_A_KILL: &str = "echo oom_kill 5 | tee group/memory.events > group/memory.oom_control";

fn hoards() -> PathBuf {
    program("hoards.c")
}

fn recorded(mode: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.record("--sample", hoards()).arg(mode).ok();
    sandbox
}

fn in_mock_cgroup(sandbox: &Sandbox, flags: &str, command: &[&str]) -> Ran {
    let mut shell = sandbox.untraced("unshare");
    shell.args(["-rm", "sh", "-c", WITH_MOCK_CGROUP, "sh"]).arg(viewer_path()).arg("record");
    shell.args(flags.split_whitespace()).arg("--").args(command).run()
}

fn memory(sandbox: &Sandbox, arguments: &str) -> Value {
    let printed = sandbox.viewer(&format!("memory --format json {arguments}")).ok().stdout;
    serde_json::from_str(&printed).unwrap()
}

fn most_resident(sandbox: &Sandbox) -> f64 {
    let mut counters = sandbox.stats().counters.into_iter();
    counters.find(|row| row["name"] == "resident memory").unwrap()["max"].as_f64().unwrap()
}

fn finding(sandbox: &Sandbox, arguments: &str) -> Option<Value> {
    let findings = sandbox.explain(arguments)["findings"].as_array().unwrap().clone();
    findings.into_iter().find(|finding| finding["code"] == "memory_growth")
}

fn message(finding: &Value) -> &str {
    finding["message"].as_str().unwrap()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, share: f64) {
    let is_near = found.as_f64().is_some_and(|found| (found / expected - 1.0).abs() <= share);
    assert!(is_near, "{found} is not {expected}");
}

fn check(sandbox: &Sandbox, runs: &str, rule: &str) -> Ran {
    std::fs::write(sandbox.path("rules.toml"), format!("[[rule]]\n{rule}")).unwrap();
    sandbox.viewer(&format!("check {runs} --rules rules.toml")).run()
}

#[test]
fn a_leak_is_measured_and_traced_to_its_range_and_line() {
    let _alone = nvtx_tests::alone();
    for (mode, range) in
        [("leak", json!("remember")), ("beside-buffer", json!("remember")), ("thread", Value::Null)]
    {
        let sandbox = recorded(mode);
        let host = &memory(&sandbox, "trace.msgpack")["devices"][0];
        assert_eq!(
            (&host["name"], &host["keeps_growing"]),
            (&json!("host"), &json!(true)),
            "{mode}"
        );
        assert_near(&host["growth_bytes_per_step"], LEAK_BYTES, 0.1);
        let found = finding(&sandbox, "trace.msgpack").unwrap();
        assert_eq!((&found["range"], &found["cost_ns"]), (&range, &json!(0)), "{found}");
        assert_eq!(found["function"], "keep_result", "{found}");
        assert!(found["file"].as_str().unwrap().ends_with("hoards.c") && found["line"].is_u64());
        assert!(!found["advice"].as_str().unwrap().contains("tensor"));
    }
}

#[test]
fn memory_that_levels_off_or_comes_back_is_no_leak() {
    for (mode, peak_mb) in [("warm-up", 8.0), ("cache", 80.0), ("sawtooth", 28.0), ("mapped", 48.0)]
    {
        let sandbox = recorded(mode);
        let peak = most_resident(&sandbox) / MB;
        assert!((peak_mb - 8.0..peak_mb + 16.0).contains(&peak), "{mode}: {peak}");
        assert_eq!(finding(&sandbox, "trace.msgpack"), None, "{mode}");
    }
}

#[test]
fn the_curve_is_a_counter_that_filters_exports_and_gates_see() {
    let sandbox = recorded("leak");
    let whole = memory(&sandbox, "trace.msgpack");
    let host = &whole["devices"][0];
    assert_near(&host["peak_bytes"], STEPS * LEAK_BYTES, 0.1);
    assert!(host["peak_step"].as_u64().is_none_or(|step| step > 40), "{host}");
    assert_near(&host["peak_bytes"], most_resident(&sandbox), 0.02);
    assert_eq!(sandbox.stats().ranges.len(), 6);
    let summary = sandbox.viewer("trace.msgpack").ok().stdout;
    assert!(summary.contains("1 process, 1 thread"), "{summary}");

    let middle_ns = sandbox.export().named("step")[24].start_ns;
    let half = memory(&sandbox, &format!("trace.msgpack --to {middle_ns}ns"));
    assert_near(&half["devices"][0]["peak_bytes"], 24.0 * LEAK_BYTES, 0.15);
    for copy in ["copy.msgpack", "copy.json"] {
        sandbox.viewer(&format!("export trace.msgpack -o {copy}")).ok();
        let copied = &memory(&sandbox, copy)["devices"][0];
        assert_eq!(
            (&copied["peak_bytes"], &copied["keeps_growing"]),
            (&host["peak_bytes"], &json!(true))
        );
    }
    for format in ["table", "markdown"] {
        let printed =
            sandbox.viewer(&format!("memory trace.msgpack --format {format}")).ok().stdout;
        assert!(
            printed.starts_with("The peak on the host is") && printed.contains("grows by"),
            "{printed}"
        );
    }
    sandbox.viewer("memory trace.msgpack --step absent").refuses("no finished range matches");

    sandbox.viewer("baseline trace.msgpack -o baseline.json").ok();
    for (runs, rule, code, words) in [
        ("trace.msgpack", "max_host_memory = '200MB'", 0, ""),
        ("trace.msgpack", "max_host_memory = '50MB'", 1, "the limit is 50.0 MB"),
        ("baseline.json", "max_host_memory = '50MB'", 1, "the limit is 50.0 MB"),
        ("trace.msgpack", "max_gpu_memory = '1GB'", 1, "it was not measured"),
        ("trace.msgpack", "forbid = 'memory_growth'", 1, "Memory grows by"),
        ("trace.msgpack", "max_host_memory = 'much'", 2, "a size such as"),
        ("trace.msgpack", "max_host_memory = '1GB'\nrange = 'step'", 2, "a rule of their own"),
    ] {
        let ran = check(&sandbox, runs, rule);
        let printed = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.status.code() == Some(code) && printed.contains(words), "{rule}: {ran:#?}");
    }
}

#[test]
fn a_program_without_ranges_keeps_its_curve_in_a_cut() {
    let sandbox = Sandbox::default();
    sandbox
        .record("--sample", Build::new("hoards.c").flags(&["-DNVTX_DISABLE"]).finish())
        .arg("leak")
        .ok();
    sandbox.viewer("export trace.msgpack --to 1s -o cut.msgpack").ok();
    let peak =
        |arguments| memory(&sandbox, arguments)["devices"][0]["peak_bytes"].as_u64().unwrap();
    assert_eq!(peak("cut.msgpack"), peak("trace.msgpack --to 1s"));
    assert!(peak("cut.msgpack") < peak("trace.msgpack"));
}

#[test]
fn one_rank_that_leaks_is_named_from_traces_and_from_summaries() {
    let sandbox = Sandbox::default();
    let ranks = "RANK=0 $0 steady & RANK=1 $0 leak & RANK=2 $0 steady & wait";
    sandbox.record("--sample", "sh").args(["-c", ranks]).arg(hoards()).env("WORLD_SIZE", "3").ok();
    sandbox.viewer("reduce trace.msgpack -o lines").ok();
    for input in ["trace.msgpack", "lines"] {
        let found = finding(&sandbox, input).unwrap();
        assert!(
            found["rank"] == 1 && message(&found).ends_with("1 of 3 ranks have it."),
            "{found}"
        );
    }
    let devices = memory(&sandbox, "trace.msgpack")["devices"].as_array().unwrap().clone();
    let growing = devices.iter().filter(|row| row["keeps_growing"] == true);
    assert_eq!(Vec::from_iter(growing.map(|row| &row["rank"])), [1]);
}

#[test]
fn the_limit_of_a_cgroup_says_when_memory_runs_out() {
    let sandbox = Sandbox::default();
    let ran = in_mock_cgroup(&sandbox, "--sample", &[hoards().to_str().unwrap(), "leak"]);
    assert!(ran.status.success(), "{ran:#?}");
    let host = &memory(&sandbox, "trace.msgpack")["devices"][0];
    assert_eq!((&host["limit"], &host["limit_bytes"]), (&json!("cgroup"), &json!(500_000_768)));
    // The 400 MB that are left last for 200 steps from the last reading.
    let found = finding(&sandbox, "trace.msgpack").unwrap();
    let (_, rest) = message(&found).split_once(", or about ").unwrap();
    let steps: u64 = rest.split(' ').next().unwrap().parse().unwrap();
    assert!((170..=220).contains(&steps) && message(&found).contains("limit of 500 MB"), "{found}");
}

#[test]
fn a_kill_is_blamed_on_memory_only_if_the_kernel_counted_it_then() {
    let hoards = hoards();
    let hoards = hoards.to_str().unwrap();
    let earlier = format!("{COUNT_A_KILL}; sleep 2; kill -9 $$");
    let at_once = format!("sleep 0.3; {}", kill_counted("$$"));
    let of_parent = kill_counted("$PPID");
    for (flags, command, is_for_memory) in [
        ("", &[hoards, "steady", &of_parent][..], true),
        ("--sample", &["sh", "-c", &at_once], true),
        ("--sample", &["sh", "-c", &earlier], false),
        ("", &[hoards, "steady", "true"], false),
    ] {
        let sandbox = Sandbox::default();
        let ran = in_mock_cgroup(&sandbox, flags, command);
        assert_eq!(
            ran.stderr.contains("for lack of memory"),
            is_for_memory,
            "{command:?}: {ran:#?}"
        );
        let summary = sandbox.viewer("trace.msgpack").ok().stdout;
        assert_eq!(summary.contains("by SIGKILL (out of memory)"), is_for_memory, "{summary}");
        let first = &sandbox.explain("trace.msgpack")["findings"][0];
        let is_told =
            first["code"] == "memory_growth" && message(first).starts_with("The kernel killed");
        assert_eq!(is_told, is_for_memory, "{first}");
    }
}

/// The kernel counts a kill and sends it in one instant. So that no look falls between the two here,
/// `record` is stopped meanwhile.
fn kill_counted(victim: &str) -> String {
    format!(
        "record=$(cut -d ' ' -f 4 /proc/{victim}/stat); victim={victim}; kill -STOP $record
        ({COUNT_A_KILL}; kill -9 $victim; kill -CONT $record)"
    )
}

#[test]
fn what_is_alive_at_the_peak_goes_to_the_range_that_allocated_it() {
    let range = |category: &str, name: &str, tid: u32, start: u64, length: u64| json!({ "ph": "X", "cat": category, "name": name, "pid": 1, "tid": tid, "ts": start, "dur": length });
    let mut events = Vec::new();
    let mut total = 1000;
    for step in 0..4 {
        let start = 1000 + 100 * step;
        events.extend([
            range("user_annotation", &format!("ProfilerStep#{step}"), 1, start, 100),
            range("user_annotation", "encoder", 1, start + 1, 30),
            range("cpu_op", "aten::empty", 1, start + 9, 2),
            range("cpu_op", "aten::linear", 1, start + 35, 10),
            range("cpu_op", "aten::empty", 1, start + 39, 2),
            range(
                "cpu_op",
                "autograd::engine::evaluate_function: AddmmBackward0",
                2,
                start + 50,
                20,
            ),
        ]);
        let gradient = if step == 1 { 900 } else { 100 };
        // The address 16 is used twice, and the peak ends in its own microsecond.
        for (tid, time, address, bytes) in [
            (1, 5, 16, 77),
            (1, 6, 16, -77),
            (1, 10, 16, 400),
            (1, 40, 32, 200),
            (2, 60, 48, gradient),
            (2, 60, 32, -200),
            (2, 65, 48, -gradient),
            (1, 80, 16, -400),
        ] {
            total += bytes;
            let arguments = json!({ "Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": bytes, "Total Allocated": total, "Total Reserved": 4096 });
            events.push(json!({ "ph": "i", "name": "[memory]", "pid": 1, "tid": tid, "ts": start + time, "args": arguments }));
        }
    }
    let sandbox = Sandbox::default();
    let devices = json!([{ "id": 0, "name": "A GPU", "totalGlobalMem": 8192 }]);
    let file = json!({ "deviceProperties": devices, "traceEvents": events });
    std::fs::write(sandbox.path("job.json"), file.to_string()).unwrap();
    sandbox.viewer("export job.json -o copy.msgpack").ok();
    for input in ["job.json", "copy.msgpack"] {
        let gpu = &memory(&sandbox, input)["devices"][0];
        let backward = "autograd::engine::evaluate_function: AddmmBackward0";
        let fields = "name peak_bytes peak_ns peak_step peak_range peak_reserved_bytes limit_bytes growth_bytes_per_step";
        let found = Value::from_iter(fields.split(' ').map(|field| gpu[field].clone()));
        assert_eq!(found, json!(["GPU 0", 2500, 160_000, 1, backward, 4096, 8192, 0.0]));
        let holders = gpu["holders"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(holders.map(|one| json!([one["name"], one["bytes"]]))),
            json!([
                ["(allocated before the recording)", 1000],
                [backward, 900],
                ["encoder", 400],
                ["aten::linear", 200]
            ])
        );
    }
}

#[test]
fn annotation_hears_the_allocator_and_the_profiler_still_does() {
    let sandbox = Sandbox::default();
    let allocator =
        Build::new("gpu_allocator.c").shared().flags(&["-Wl,-soname,libcuda.so.1"]).finish();
    let ran =
        sandbox.record_torch("--annotate torch").arg(script("allocations.py")).arg(allocator).ok();
    assert_eq!(ran.stdout, "False\n");
    let devices = &memory(&sandbox, "trace.msgpack")["devices"];
    assert_eq!(
        (&devices[0]["name"], &devices[0]["peak_bytes"]),
        (&json!("GPU 0"), &json!(7_000_000))
    );
    let fields = "name peak_bytes peak_step peak_range peak_reserved_bytes limit_bytes growth_bytes_per_step";
    let found = Value::from_iter(fields.split(' ').map(|field| devices[1][field].clone()));
    assert_eq!(found, json!(["GPU 1", 207_000_000, 19, "backward", 99 << 21, 2_000_000_000, 3e6]));
    let found = finding(&sandbox, "trace.msgpack").unwrap();
    assert!(
        found["range"] == "optimizer" && message(&found).contains("about 600 steps"),
        "{found}"
    );

    let host = &memory(&sandbox, "profile.json")["devices"][0];
    let holders = host["holders"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(holders.map(|one| json!([one["name"], one["bytes"], one["blocks"]]))),
        json!([["weights", 8_000_000, 1], ["activations", 3_000_000, 3]])
    );
}
