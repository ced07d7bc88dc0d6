//! The sampler changes nothing in the program, stays within bounds, and tells of all that it misses.

use nvtx_tests::sampled::{WAYS, alone, check_deep_python_stack, sampler_of};
use nvtx_tests::{Build, Event, Puppet, Run, Sandbox, program, python, root, signal};
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

const PYTHON: &str = "/usr/bin/python3";

fn count_of(sandbox: &Sandbox, code: &str) -> u64 {
    let stats = sandbox.stats();
    let meant = stats.warnings.iter().filter(|warning| warning["code"] == code);
    meant.map(|warning| warning["count"].as_u64().unwrap()).sum()
}

fn share_in(sandbox: &Sandbox, range: &str, function: &str) -> f64 {
    let stacks = sandbox.stacks(&format!("--range {range}"));
    stacks.total_ms(function) * 1e6 / stacks.0["total_ns"].as_f64().unwrap()
}

fn copy_library(sandbox: &Sandbox, function: &str, flags: &[&str], name: &str) {
    let build = Build::new("swapped.c").shared().flags(&[&format!("-DNAME={function}")]);
    std::fs::copy(build.flags(flags).finish(), sandbox.path(name)).unwrap();
}

#[test]
fn a_leak_checker_can_always_attach() {
    let sanitized = Build::new("sanitized.c").flags(&["-fsanitize=address"]).finish();
    let _alone = alone();
    for way in WAYS {
        let sandbox = Sandbox::default();
        let ran = sandbox.sample(way, "3000", &sanitized).arg("./sanitized").ok();
        assert_eq!(ran.stdout, "no leak\n");
    }
}

#[test]
fn without_perf_events_no_thread_is_stopped_and_the_trace_says_what_it_lacks() {
    let _alone = alone();
    let sandbox = Sandbox::default();
    let mut command = sandbox.sample("no-perf", "", &program("crowds.c"));
    let ran = command.args(["./crowds", "threads", "2000"]).ok();
    assert_eq!(ran.stdout, "stopped 0 times\ndone\n");
    assert!(sandbox.stacks("--state sleep").total_ms("wake_often") > 0.0);
    assert!(count_of(&sandbox, "native_frames_missing") > 0);
    let shown = sandbox.viewer("stacks trace.msgpack").ok();
    assert!(shown.stdout.contains("could not be seen"), "{shown:#?}");
    assert!(shown.stderr.contains("--cap-add=PERFMON"), "{shown:#?}");
}

#[test]
fn more_children_than_descriptors_all_keep_their_names() {
    let _alone = alone();
    let sandbox = Sandbox::default();
    let sample = sandbox.sample("perf", "", &program("crowds.c"));
    let mut command = sandbox.untraced("prlimit");
    command.arg("--nofile=96").arg(sample.get_program()).args(sample.get_args());
    command.args(["./crowds", "children", "120"]).ok();
    let stacks = sandbox.stacks("");
    assert!(stacks.total_ms("late") > 0.0, "{}", sandbox.folded(""));
    assert_eq!(stacks.total_ms("[generated code]"), 0.0, "{}", sandbox.folded(""));
    let events = sandbox.export();
    let lingers = |event: &&Event| {
        event.payload["stack"].as_str().is_some_and(|stack| stack.contains(";linger;"))
    };
    let pids = BTreeSet::from_iter(events.0.iter().filter(lingers).map(|event| event.pid));
    assert_eq!(pids.len(), 120);
}

#[test]
fn ever_new_stacks_beside_a_flight_recorder_take_no_more_memory() {
    const MOST_GROWTH_KB: u64 = 8000;
    let _alone = alone();
    let sandbox = Sandbox::default();
    let mut command = sandbox.record("--sample 500 --max-size 4MB --when-full keep-newest", PYTHON);
    command.arg(root().join("tests/python/odd_stacks.py")).arg("ever_new");
    let mut record =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = record.stdin.take().unwrap();
    let mut output = BufReader::new(record.stdout.take().unwrap()).lines();
    let mut kb_after = |walks| {
        for _ in 0..walks {
            writeln!(input).unwrap();
            assert_eq!(output.next().unwrap().unwrap(), "walked");
        }
        let status = format!("/proc/{}/status", sampler_of(record.id() as i32));
        let status = std::fs::read_to_string(status).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let early_kb = kb_after(2);
    let late_kb = kb_after(2);
    drop(input);
    assert!(record.wait().unwrap().success());
    assert!(late_kb < early_kb + MOST_GROWTH_KB, "{early_kb} kB, and then {late_kb}");
    assert!(sandbox.stacks("").total_ms("branch") > 0.0);
}

#[test]
fn missed_ticks_are_counted_and_shown_but_fail_no_gate() {
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut sandbox.record("--sample 200", Puppet::path()));
    puppet.tell("push step; sleep 200; pop");
    let sampler = sampler_of(puppet.id());
    signal(sampler, Signal::STOP.as_raw());
    puppet.tell("push step; sleep 500; pop");
    signal(sampler, Signal::CONT.as_raw());
    puppet.finish("push step; sleep 200; pop");
    let missed = count_of(&sandbox, "missed_samples");
    assert!(missed >= 80, "{missed}");
    assert_eq!(sandbox.stacks("").0["sampler"]["lost_ticks"], missed);
    let shown = sandbox.viewer("stacks trace.msgpack").ok();
    assert!(shown.stderr.contains("s are in no sample"), "{shown:#?}");
    std::fs::write(sandbox.path("rules.toml"), "[[rule]]\nrange = 'step'\nmax_median = '1000s'\n")
        .unwrap();
    sandbox.viewer("check trace.msgpack --rules rules.toml").ok();
}

/// Each function runs only inside its range, and is entered at once when the range before ends.
const NEIGHBOURS: &str = "
import nvtx, time
def spin():
    end = time.perf_counter() + 0.001
    while time.perf_counter() < end: pass
def in_first(): spin()
def in_second(): time.sleep(0.001)
def in_third(): spin()
for _ in range(500):
    for function in in_first, in_second, in_third:
        nvtx.push_range(function.__name__[3:])
        function()
        nvtx.pop_range()
";

#[test]
fn a_range_has_no_stack_that_was_read_outside_it() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    sandbox.record("--sample 1700", python()).args(["-c", NEIGHBOURS]).ok();
    let ranges = ["first", "second", "third"];
    for range in ranges {
        let folded = sandbox.folded(&format!("--range {range}"));
        let seen = ranges.into_iter().filter(|other| folded.contains(&format!(";in_{other}")));
        assert_eq!(Vec::from_iter(seen), [range], "{folded}");
        for format in ["msgpack", "jsonl"] {
            let file = format!("{range}.{format}");
            sandbox.viewer(&format!("export trace.msgpack --range {range} -o {file}")).ok();
            let bytes = std::fs::read(sandbox.path(&file)).unwrap();
            let cut = String::from_utf8_lossy(&bytes);
            let mut others = ranges.iter().filter(|other| **other != range);
            assert!(others.all(|other| !cut.contains(&format!("in_{other}"))), "{file}");
        }
        let share = share_in(&sandbox, range, &format!("in_{range}"));
        assert!(share > 0.5, "{range}: {share}");
    }
}

#[test]
fn a_full_trace_and_a_process_that_may_not_be_looked_at_are_each_named_as_the_cause() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.record("--sample --max-size 100kB", PYTHON);
    std::fs::write(sandbox.path("one_line"), "\n").unwrap();
    command.arg(root().join("tests/python/odd_stacks.py")).arg("ever_new");
    command.stdin(std::fs::File::open(sandbox.path("one_line")).unwrap()).ok();
    assert!(count_of(&sandbox, "dropped_size_limit") > 0);
    assert_eq!(count_of(&sandbox, "dropped_chunks"), 0);

    let sandbox = Sandbox::default();
    sandbox.sample("perf", "", &program("crowds.c")).args(["./crowds", "hidden"]).ok();
    assert_eq!(sandbox.stats().warning_counts(), [("processes_not_sampled", 1)]);
}

#[test]
fn a_wait_keeps_its_state_after_a_stop() {
    let sandbox = Sandbox::default();
    sandbox.sample("no-perf", "", &program("crowds.c")).args(["./crowds", "restarted"]).ok();
    let stats = sandbox.stats();
    for state in ["io", "sleep", "lock"] {
        let states = &stats.row(state)["states"];
        assert!(states[format!("{state}_ns")].as_f64().unwrap() > 0.7e9, "{state}: {states}");
    }
}

#[test]
fn a_library_has_its_own_name_after_it_replaces_another_or_is_deleted() {
    let _alone = alone();
    for fate in ["keep", "delete"] {
        let sandbox = Sandbox::default();
        copy_library(&sandbox, "decode", &[], "libdecode.so");
        copy_library(&sandbox, "encode", &[], "libencode.so");
        let mut command = sandbox.sample("perf", "", &program("swapped.c"));
        command.args(["./swapped", fate, "./libdecode.so", "decode", "300"]);
        command.args(["./libencode.so", "encode", "300"]).ok();
        for function in ["decode", "encode"] {
            assert!(share_in(&sandbox, function, function) > 0.7, "{}", sandbox.folded(""));
            assert!(share_in(&sandbox, function, "main") > 0.7, "{}", sandbox.folded(""));
        }
        assert_eq!(share_in(&sandbox, "encode", "decode"), 0.0);
        assert_eq!(sandbox.stacks("").function("encode")["module"], "libencode.so");
    }
}

#[test]
fn samples_from_before_the_debug_information_was_read_join_their_function() {
    let sandbox = Sandbox::default();
    let slow_to_read = ["-DPADDING", "-Wl,--compress-debug-sections=zlib"];
    copy_library(&sandbox, "decode", &slow_to_read, "libdecode.so");
    let _alone = alone();
    let mut command = sandbox.sample("perf", "", &program("swapped.c"));
    command.args(["./swapped", "keep", "./libdecode.so", "decode", "1500"]).ok();
    assert!(share_in(&sandbox, "decode", "decode") > 0.9, "{}", sandbox.folded(""));
    let stacks = sandbox.stacks("");
    let rows = stacks.0["functions"].as_array().unwrap();
    assert_eq!(rows.iter().filter(|row| row["name"] == "decode").count(), 1);
}

#[test]
fn a_python_stack_that_is_too_deep_keeps_its_inner_frames() {
    let _alone = alone();
    for way in WAYS {
        check_deep_python_stack(Path::new(PYTHON), way);
    }
}
