//! The hardware suite's own logic, on the simulated device.

use nvtx_tests::{Device, Ran, Run, Sandbox, python};
use serde_json::Value;

fn suite(sandbox: &Sandbox, words: &str, variable: (&str, &str)) -> Ran {
    sandbox
        .untraced(python())
        .arg("bundle/suite")
        .args(words.split_whitespace())
        .envs([variable])
        .run()
}

fn checks_that(sandbox: &Sandbox, outcome: &str) -> Vec<Value> {
    let report: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("gpu-report/report.json")).unwrap())
            .unwrap();
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["outcome"] == outcome)
        .cloned()
        .collect()
}

#[test]
fn it_passes_on_a_sound_device_fails_on_each_planted_fault_and_refuses_to_run_on_none() {
    // The suite compares times.
    let _alone = nvtx_tests::alone();
    let (sandbox, sound) = (Sandbox::default(), ("SIM_BROKEN", ""));
    Device::assemble(&sandbox.path("bundle"));
    let ran = suite(&sandbox, "--simulated", sound);
    assert!(ran.status.success(), "{}{:#?}", ran.stdout, checks_that(&sandbox, "failed"));
    assert_eq!(checks_that(&sandbox, "passed").len(), 31, "{}", ran.stdout);
    let order = Vec::from_iter(ran.stdout.lines().flat_map(|line| line.split_whitespace().nth(3)));
    assert_eq!(order[..5], ["doctor", "clocks", "kill_with_queue", "telemetry", "long_run"]);
    for (check, kept) in
        [("hang", "held-"), ("every_kind", "delivered-"), ("one_pass", ".counters")]
    {
        let archive = format!("gpu-report/traces/{check}.tar.xz");
        let listed = sandbox.untraced("tar").args(["-tf", &archive]).ok().stdout;
        assert!(listed.contains(kept) && listed.contains("trace.msgpack"), "{listed}");
    }

    for (fault, failing, words) in [
        (("SIM_BROKEN", "counters"), "one_pass", "not within 2%"),
        (("SIM_BROKEN", "replay"), "kernel_replay", "the program's result"),
        (("SIM_BROKEN", "clock"), "clocks", "outside its launch"),
        (("SIM_LOSE", "900"), "exit_and_reset", "997"),
    ] {
        let ran = suite(&sandbox, &format!("--simulated --only {failing},windows"), fault);
        let [failed] = &checks_that(&sandbox, "failed")[..] else { panic!("{ran:#?}") };
        assert!(
            ran.status.code() == Some(1) && failed["message"].as_str().unwrap().contains(words),
            "{ran:#?}"
        );
        assert!(
            failed["log"].as_str().unwrap().contains("nvtx-viewer record")
                && checks_that(&sandbox, "passed").len() == 1
        );
    }
    for (words, fault, cause) in [
        (
            "--only doctor,doctor_counters,one_pass",
            ("SIM_FAIL", "cuptiProfilerInitialize:999"),
            "error 999",
        ),
        ("--only doctor,hang,live_trace", ("SIM_VERSION", "130000"), "first release of CUPTI 13.0"),
        ("--only clocks,one_pass --budget 0", sound, "the budget was spent"),
    ] {
        let ran = suite(&sandbox, &format!("--simulated {words}"), fault);
        let not_run = checks_that(&sandbox, "not run");
        let has_cause = |check: &Value| check["message"].as_str().unwrap().contains(cause);
        assert!(not_run.len() == 2 && not_run.iter().all(has_cause), "{ran:#?}");
        assert!(checks_that(&sandbox, "failed").is_empty(), "{ran:#?}");
    }
    let without = suite(&sandbox, "", ("CUDA_VISIBLE_DEVICES", ""));
    assert_eq!(without.says("There is no GPU here").status.code(), Some(2));
}
