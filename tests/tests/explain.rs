//! `explain` on real processes with one planted cause each, and on their healthy twins. The rules are
//! tested exactly in `jobs`.

use nvtx_tests::sampled::alone;
use nvtx_tests::{Device, Puppet, Run, Sandbox, python, root};
use serde_json::{Value, json};

fn codes(explained: &Value) -> Vec<&str> {
    explained["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_first(explained: &Value, code: &str, saved_ns: f64) {
    let (first, span) =
        (&explained["findings"][0], |field: &str| explained["findings"][0][field].as_u64());
    assert!(
        first["code"] == code && span("start_ns") < span("end_ns") && first["advice"] != "",
        "{code}: {explained:#}"
    );
    let ratio = first["cost_ns"].as_f64().unwrap() / saved_ns;
    assert!(
        (0.8..1.2).contains(&ratio),
        "{code} costs {ratio} of what its twin saves: {explained:#}"
    );
}

#[test]
fn each_cause_on_the_host_comes_first_and_names_its_place() {
    let _alone = alone();
    for (code, range, function) in [
        ("data_loading", json!("load batch"), json!("spin")),
        ("slow_steps", json!("log"), json!("write_log")),
        ("slowing_down", json!("log"), json!("spin")),
        ("gil_contention", json!(null), json!("poll_forever")),
        ("cpu_starved", json!(null), json!("spin")),
        ("garbage_collection", json!(null), json!("step")),
        ("exposed_communication", json!("all_reduce"), json!("step")),
    ] {
        let [planted, healthy] = ["planted", "healthy"].map(|twin| {
            let sandbox = Sandbox::default();
            sandbox
                .record("--all", python())
                .arg(root().join("tests/python/gallery.py"))
                .args([code, twin])
                .ok()
                .says("wrote");
            sandbox.explain("trace.msgpack")
        });
        let first = &planted["findings"][0];
        assert!(first["code"] == code && first["range"] == range, "{code}: {planted:#}");
        assert!(first["function"] == function, "{planted:#}");
        assert!(!codes(&healthy).contains(&code) && healthy["step"]["count"] == 40, "{healthy:#}");
    }
}

#[test]
fn each_cause_on_a_gpu_costs_what_its_twin_saves() {
    let sandbox = Sandbox::default();
    let explained = |code, twin| {
        let trace = sandbox
            .untraced(python())
            .arg(root().join("tests/python/gpu_gallery.py"))
            .args([code, twin])
            .ok()
            .stdout;
        std::fs::write(sandbox.path("t.json"), &trace).unwrap();
        (
            sandbox.explain("t.json"),
            serde_json::from_str::<Value>(&trace).unwrap()["measured"].as_f64().unwrap() * 1e9,
        )
    };
    for code in [
        "data_loading",
        "launch_bound",
        "host_sync",
        "pageable_copies",
        "exposed_communication",
        "gpu_idle",
    ] {
        let ((planted, ns), (healthy, least_ns)) =
            (explained(code, "planted"), explained(code, "healthy"));
        assert_eq!(codes(&healthy), [""; 0]);
        assert_first(&planted, code, ns - least_ns);
    }
}

#[test]
fn a_hot_gpu_costs_its_slower_steps() {
    let (_alone, steps) = (alone(), "push step; launch 20000; synchronize; pop; ".repeat(12));
    let (sandbox, _) = Device::over("12.9").play(
        "--gpu-activity --gpu-telemetry 5ms",
        &[],
        &format!("device 0; {steps}heat 0; {steps}heat 0; {steps}mark end"),
    );
    assert_first(&sandbox.explain("trace.msgpack"), "throttled", 12.0 * 20e6);
}

#[test]
fn one_stall_among_millions_of_steps_is_found() {
    let sandbox = Sandbox::default();
    let script = "burst 1500000; push burst; push flush; sleep 400; pop; pop; burst 1500000";
    Puppet::play(&mut sandbox.record("", Puppet::path()), script);
    let explained = sandbox.explain("trace.msgpack");
    let first = &explained["findings"][0];
    assert!(
        explained["step"]["count"] == 3_000_001
            && first["code"] == "slow_steps"
            && first["range"] == "flush",
        "{explained:#}"
    );
    assert_eq!(
        first["start_ns"].as_u64().unwrap() / 1_000_000,
        sandbox.export_of("trace.msgpack --range flush").one("flush").start_ns / 1_000_000
    );
}
