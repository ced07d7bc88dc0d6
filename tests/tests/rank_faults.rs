//! `ranks` names the rank and the range of each fault, or says that it cannot tell.

use nvtx_tests::{Puppet, Run, Sandbox, python, root, signal, wait_until};
use serde_json::{Value, json};
use std::process::Command;

fn job(sandbox: &Sandbox, flags: &str, arguments: &str) -> Command {
    let mut command = sandbox.record(flags, python());
    command.arg(root().join("tests/python/ranks.py")).args(arguments.split(' '));
    command
}

fn ranks(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.viewer(&format!("ranks --format json {words}")).ok().stdout)
        .unwrap()
}

fn finding(job: &Value) -> Value {
    json!([job["verdict"], job["stragglers"], job["cause"]])
}

fn judged(arguments: &str) -> Value {
    let sandbox = Sandbox::default();
    job(&sandbox, "-o traces/%p", arguments).ok();
    let found = ranks(&sandbox, "traces");
    sandbox.viewer("reduce traces -o lines").ok();
    assert_eq!(ranks(&sandbox, "lines"), found);
    found
}

#[test]
fn several_stragglers_each_have_their_cause() {
    let job = judged("two");
    assert_eq!(finding(&job), json!(["stragglers", [1, 2], "load"]));
    assert_eq!(
        (&job["ranks"][2]["cause"], &job["waiting_ranges"]),
        (&json!("forward"), &json!(["exchange"]))
    );
    let each_step = job["cost_ns"].as_f64().unwrap() / job["compared_steps"].as_f64().unwrap();
    assert!((50e6..100e6).contains(&each_step), "{each_step}");
}

#[test]
fn a_name_with_wait_in_it_hides_no_straggler() {
    assert_eq!(finding(&judged("wait")), json!(["stragglers", [1], "data_wait"]));
}

#[test]
fn time_between_ranges_belongs_to_the_range_around_them() {
    assert_eq!(finding(&judged("gap")), json!(["stragglers", [1], "step"]));
}

#[test]
fn a_straggler_may_change_in_each_step() {
    for size in ["2", "4"] {
        let job = judged(&format!("rotate {size}"));
        assert_eq!(json!([job["verdict"], job["cause"]]), json!(["changing", "load"]), "{size}");
    }
}

#[test]
fn a_range_that_holds_both_work_and_waiting_leaves_it_open() {
    assert_eq!(finding(&judged("mixed")), json!(["cannot_tell", [], null]));
}

#[test]
fn balanced_ranks_are_not_accused() {
    assert_eq!(judged("none 6")["stragglers"], json!([]));
}

#[test]
fn a_rank_that_dies_or_leaves_is_named_and_not_those_that_waited_for_it() {
    assert_eq!(finding(&judged("kill")), json!(["stopped", [1], "forward"]));
    assert_eq!(finding(&judged("raise")), json!(["stopped", [1], "forward"]));
    let job = judged("early");
    assert_eq!(json!([job["stragglers"], job["stopped"][0]["steps_begun"]]), json!([[1], 10]));
}

#[test]
fn the_samplers_own_file_is_read_with_those_of_its_processes() {
    let sandbox = Sandbox::default();
    let launched = Puppet::start(&mut job(&sandbox, "--sample -o traces/%p", "hang 2"));
    let names_function = |inputs: &str| {
        sandbox.viewer(&format!("ranks {inputs}")).run().stdout.contains("sleeping in work")
    };
    wait_until(|| names_function("traces"));
    signal(-launched.id(), 15);
    launched.finish("");
    let files = std::fs::read_dir(sandbox.path("traces")).unwrap();
    let files = files.map(|file| format!("traces/{}", file.unwrap().file_name().display()));
    assert!(names_function(&Vec::from_iter(files).join(" ")));
}

#[test]
fn a_hung_rank_is_named_while_it_hangs_and_after_the_kill() {
    for size in ["2", "4"] {
        let sandbox = Sandbox::default();
        let launched = Puppet::start(&mut job(&sandbox, "", &format!("hang {size}")));
        let is_stopped =
            || sandbox.viewer("ranks trace.msgpack").run().stdout.contains("read_shard");
        wait_until(is_stopped);
        let live = ranks(&sandbox, "trace.msgpack");
        assert_eq!(
            (finding(&live), &live["damaged_ranks"]),
            (json!(["stopped", [1], "read_shard"]), &json!([]))
        );
        // A time of death may be noted up to 100 ms early, which must still leave a silence.
        std::thread::sleep(std::time::Duration::from_millis(300));
        signal(-launched.id(), 15);
        launched.finish("");
        assert_eq!(finding(&ranks(&sandbox, "trace.msgpack")), finding(&live));
    }
}
