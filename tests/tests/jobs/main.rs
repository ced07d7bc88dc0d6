//! The model of a job and the rules of `explain`, on traces that the tests write. Nothing here runs a
//! program or sleeps, so every figure is exact.

mod gate;
mod gate_rates;
mod generated;
mod hangs;
mod messages;
mod ranks;
mod replay;
mod rules;
mod sampled;
mod steps;
mod topologies;
mod user_code;
mod written;

use nvtx_tests::{Run, Sandbox};
use serde_json::Value;

/// What a command prints for `--format json`.
fn json_of(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.viewer(&format!("{words} --format json")).ok().stdout).unwrap()
}

/// Compares what `explain` prints with `snapshots/NAME.txt`. `UPDATE_EXPECT=1` writes that file anew.
#[track_caller]
fn assert_explains(sandbox: &Sandbox, arguments: &str, name: &str) -> Value {
    let printed = sandbox.viewer(&format!("explain {arguments}")).ok().stdout;
    let snapshot = nvtx_tests::root().join(format!("tests/tests/jobs/snapshots/{name}.txt"));
    expect_test::expect_file![snapshot].assert_eq(&printed);
    let explained = sandbox.explain(arguments);
    assert_adds_up(&explained);
    explained
}

fn ns(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The parts of the run sum to it, and the findings to no more than their base.
#[track_caller]
fn assert_adds_up(explained: &Value) {
    let run = &explained["run"];
    let sum = |parts: &Value| rows(parts).iter().map(|part| ns(&part["total_ns"])).sum::<u64>();
    assert_eq!(sum(&run["parts"]), ns(&run["total_ns"]), "{run:#}");
    let thirds = ["start_up_ns", "steps_ns", "rest_ns"].map(|field| ns(&run[field]));
    assert_eq!(thirds.iter().sum::<u64>(), ns(&run["total_ns"]), "{run:#}");
    for phase in rows(&run["parts"]).iter().filter(|phase| !rows(&phase["parts"]).is_empty()) {
        assert_eq!(sum(&phase["parts"]), ns(&phase["total_ns"]), "{phase:#}");
    }
    let share = |row: &Value| row["share"].as_f64().unwrap();
    if let Some(parts) = explained["step"]["breakdown"].as_array() {
        assert!((parts.iter().map(share).sum::<f64>() - 1.0).abs() < 1e-6, "{explained:#}");
    }
    let findings = rows(&explained["findings"]);
    let in_steps = findings.iter().filter(|finding| finding["phase"] == "steps");
    assert!(in_steps.map(share).sum::<f64>() <= 1.0 + 1e-6, "{explained:#}");
    let cost_ns: u64 = findings.iter().map(|finding| ns(&finding["cost_ns"])).sum();
    assert!(cost_ns <= ns(&run["total_ns"]), "{explained:#}");
}

fn codes(explained: &Value) -> Vec<&str> {
    rows(&explained["findings"]).iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// The milliseconds of the run's row with these names, the phase's first. Zero if there is none.
fn row_ms(explained: &Value, names: &[&str]) -> u64 {
    let row = names.iter().try_fold(&explained["run"], |above, name| {
        rows(&above["parts"]).iter().find(|part| part["name"] == *name)
    });
    row.map_or(0, |row| (ns(&row["total_ns"]) + 500_000) / 1_000_000)
}
