//! `record --pid`, on programs that these tests have started.

use nvtx_tests::{Puppet, Run, Sandbox, alone, program, root, signal, viewer_path, wait_until};
use rustix::process::{Signal, geteuid};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

const PYTHON: &str = "/usr/bin/python3";
const SCRIPT: &str = include_str!("../python/running.py");
const PHASES_OF_A_WHOLE_RUN: [&str; 5] = ["imports", "start-up", "warm-up", "ending", "hung"];

/// A scene of `running.py`.
struct Scene {
    child: Child,
    output: BufReader<ChildStdout>,
    first_line: String,
}

impl Scene {
    fn start(sandbox: &Sandbox, name: &str) -> Self {
        Self::under(sandbox, sandbox.untraced("env"), name)
    }

    fn under(sandbox: &Sandbox, mut wrapper: Command, name: &str) -> Self {
        std::fs::write(sandbox.path("running.py"), SCRIPT).unwrap();
        wrapper.args([PYTHON, "running.py", name]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = wrapper.process_group(0).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut scene = Self { child, output, first_line: String::new() };
        scene.first_line = scene.line();
        scene
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.output.read_line(&mut line).unwrap() > 0);
        line.trim().into()
    }

    fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        signal(-(self.pid() as i32), Signal::KILL.as_raw());
        self.child.wait().unwrap();
    }
}

/// A `record --pid` that has said what it samples.
struct Recorder {
    child: Child,
    messages: BufReader<ChildStderr>,
    greeting: String,
}

impl Recorder {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut messages = BufReader::new(child.stderr.take().unwrap());
        let mut greeting = String::new();
        messages.read_line(&mut greeting).unwrap();
        Self { child, messages, greeting }
    }

    fn signal(&self, number: Signal) {
        signal(self.child.id() as i32, number.as_raw());
    }

    fn last_words(mut self) -> String {
        let mut words = String::new();
        self.messages.read_to_string(&mut words).unwrap();
        assert!(self.child.wait().unwrap().success(), "{words}");
        words
    }
}

fn wait_for_function(sandbox: &Sandbox, name: &str) {
    let stacks = || sandbox.viewer("stacks trace.msgpack --format folded").run().stdout;
    wait_until(|| stacks().contains(name));
}

fn sampled_pids(sandbox: &Sandbox) -> BTreeSet<u32> {
    sandbox.export().0.iter().map(|event| event.pid).collect()
}

fn texts<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect()
}

#[test]
fn old_and_new_descendants_are_sampled_until_the_program_ends_and_get_no_signal() {
    let sandbox = Sandbox::default();
    let _stranger = Scene::start(&sandbox, "threaded");
    let mut family = Scene::start(&sandbox, "family");
    let recorder = Recorder::start(&mut sandbox.viewer(&format!("record --pid {}", family.pid())));
    assert!(recorder.greeting.contains("(python3) and its 2 descendants until it ends"));
    let mut input = family.child.stdin.take().unwrap();
    writeln!(input).unwrap();
    wait_for_function(&sandbox, "new_child");
    drop(input);
    assert_eq!(family.line(), "[]");
    // Nobody has waited for the program yet, and its children live on.
    let words = recorder.last_words();
    assert!(words.contains("has ended") && words.contains("wrote trace.msgpack"), "{words}");
    assert_eq!(sampled_pids(&sandbox).len(), 4);
    assert!(sandbox.stacks("").total_ms("old_grandchild") > 0.0);
    assert!(!sandbox.folded("").contains("tick"));
}

#[test]
fn ctrl_c_leaves_a_whole_trace_and_nohup_outlasts_the_terminal() {
    let sandbox = Sandbox::default();
    let mut family = Scene::start(&sandbox, "family");
    let mut command = sandbox.untraced("nohup");
    command.arg(viewer_path()).args(["record", "--pid", &family.pid().to_string()]);
    let recorder = Recorder::start(command.stdout(Stdio::null()));
    recorder.signal(Signal::HUP);
    writeln!(family.child.stdin.as_ref().unwrap()).unwrap();
    wait_for_function(&sandbox, "new_child");
    recorder.signal(Signal::INT);
    assert!(recorder.last_words().starts_with("nvtx-viewer: wrote trace.msgpack"));
    assert!(family.child.try_wait().unwrap().is_none());
    assert!(!sandbox.stats().warning_counts().iter().any(|(code, _)| *code != "missed_samples"));
}

#[test]
fn a_slice_of_a_job_has_no_start_no_end_and_no_suspect() {
    let _alone = alone();
    let sandbox = Sandbox::default();
    let mut job = Scene::start(&sandbox, "ranks");
    job.line();
    let pid = job.pid();
    sandbox.viewer(&format!("record --pid {pid} --duration 1.5s -o %p.msgpack")).ok();
    let trace = format!("{pid}.msgpack");
    let answer = sandbox.explain(&trace);
    let total_ns = answer["run"]["total_ns"].as_f64().unwrap();
    assert!((1.3e9..1.7e9).contains(&total_ns), "{answer}");
    assert_eq!(answer["step"]["source"], "stacks");
    assert_eq!(answer["hints"], serde_json::json!([]));
    let phases = texts(&answer["run"]["parts"], "name");
    assert!(!phases.iter().any(|name| PHASES_OF_A_WHOLE_RUN.contains(name)), "{phases:?}");
    let codes = texts(&answer["findings"], "code");
    assert!(!codes.contains(&"hang") && !codes.contains(&"start_up"), "{codes:?}");
    assert_eq!(sandbox.status(&trace)["suspects"], serde_json::json!([]));
    for command in ["", "explain", "status", "ranks"] {
        let shown = sandbox.viewer(&format!("{command} {trace}")).run().stdout;
        for claim in ["run took", "exited", "dead", "cut short", "Suspect"] {
            assert!(!shown.contains(claim), "{command}: {shown}");
        }
    }
    sandbox.viewer(&format!("export {trace} --from 200ms -o cut.msgpack")).ok();
    let cut = sandbox.explain("cut.msgpack");
    let phases = texts(&cut["run"]["parts"], "name");
    assert!(!phases.iter().any(|name| PHASES_OF_A_WHOLE_RUN.contains(name)), "{phases:?}");
}

#[test]
fn a_program_that_stays_in_one_wait_is_told_its_line_beside_a_librarys_busy_thread() {
    let sandbox = Sandbox::default();
    let stuck = Scene::start(&sandbox, "stuck");
    let recorder = Recorder::start(&mut sandbox.viewer(&format!("record -p {}", stuck.pid())));
    wait_for_function(&sandbox, "stuck");
    wait_until(|| sandbox.stacks("").total_ms("stuck") > 500.0);
    recorder.signal(Signal::TERM);
    recorder.last_words();
    let answer = sandbox.explain("trace.msgpack");
    let line = SCRIPT.lines().position(|line| line.ends_with("the stuck line")).unwrap() + 1;
    let first = &answer["findings"][0];
    assert_eq!((&first["function"], &first["line"]), (&"stuck".into(), &line.into()), "{answer}");
}

#[test]
fn the_sampler_leaves_itself_out_and_ignores_another_recordings_window() {
    let sandbox = Sandbox::default();
    let mut shell = sandbox.untraced("sh");
    shell.args(["-c", "\"$0\" record --pid $$ --duration 1s; echo $$"]).arg(viewer_path());
    let pid = shell.ok().stdout.trim().parse().unwrap();
    assert_eq!(sampled_pids(&sandbox), [pid].into());

    let mut command = sandbox.traced(Puppet::path());
    command.env("NVTX_TRACE_OUTPUT", "own.msgpack").env("NVTX_TRACE_DELAY", "1000s");
    let mut puppet = Puppet::start(&mut command);
    puppet.tell("mark first");
    sandbox.viewer(&format!("record -f --pid {} --duration 1s", puppet.id())).ok();
    assert!(sandbox.stacks("").total_ms("main") > 500.0);
    puppet.finish("mark last");
}

#[test]
fn a_refusal_names_its_cause_and_leaves_the_earlier_trace_alone() {
    let sandbox = Sandbox::default();
    let scene = Scene::start(&sandbox, "threaded");
    let pid = scene.pid();
    std::fs::copy(root().join("tests/traces/v1-sampled.msgpack.zst"), sandbox.path("old")).unwrap();
    sandbox.viewer("export old -o trace.msgpack").ok();
    let before = (sandbox.files(), sandbox.size("trace.msgpack"));
    let record = |words: &str| sandbox.viewer(&format!("record -f --pid {words}"));

    // Linux gives out no pid above 2^22.
    record("5000000").refuses("there is no process 5000000; a container has pids of its own");
    record(&scene.first_line).refuses(&format!("is a thread of process {pid}; --pid {pid} "));
    let mut ended = sandbox.untraced("true").spawn().unwrap();
    let stat = format!("/proc/{}/stat", ended.id());
    wait_until(|| std::fs::read_to_string(&stat).unwrap().contains(") Z "));
    record(&ended.id().to_string()).refuses("it has ended");
    ended.wait().unwrap();

    for flag in ["--all", "--annotate torch", "--gpu-activity", "--capture step", "--delay 1s"] {
        let name = flag.split(' ').next().unwrap();
        record(&format!("{pid} {flag}")).refuses(&format!("{name} needs a program that `record`"));
    }
    record(&format!("{pid} --sample false")).refuses("nothing of a running program");
    record(&format!("{pid} -o unix:collector")).refuses("go to a file");
    for words in ["--repeat 2", "-- true"] {
        assert!(record(&format!("{pid} {words}")).run().stderr.contains("cannot be used with"));
    }
    let brief = record(&format!("{pid} --duration 1us -o brief.msgpack")).run();
    assert!(brief.status.code() == Some(2) && brief.stderr.contains("before the first sample"));
    assert_eq!((sandbox.files(), sandbox.size("trace.msgpack")), before);
}

#[test]
fn a_process_that_may_not_be_looked_at_is_refused_with_the_remedy() {
    let sandbox = Sandbox::default();
    std::fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    std::fs::copy(viewer_path(), sandbox.path("nvtx-viewer")).unwrap();
    let confined = || {
        let mut command = sandbox.untraced(program("confined.c"));
        command.arg("perf");
        command
    };
    let refuses = |mut wrapper: Command, scene: &Scene, cause: &str| {
        wrapper.args(["./nvtx-viewer", "record", "--duration", "1s", "--pid"]);
        wrapper.arg(scene.pid().to_string()).refuses(cause);
    };
    let ours = Scene::start(&sandbox, "undumpable");
    // Only root can be two users.
    let cause =
        if geteuid().is_root() { "another user (uid 0); run this with sudo" } else { "sudo" };
    refuses(confined(), &ours, cause);
    refuses(confined(), &Scene::under(&sandbox, confined(), "undumpable"), "undumpable; run this");

    // From a user namespace, the kernel refuses every look at a process outside it.
    let outside = Scene::start(&sandbox, "threaded");
    let unshare = |words: &str| {
        let mut command = sandbox.untraced("unshare");
        command.args(words.split(' '));
        command
    };
    refuses(unshare("-Ur"), &outside, "outside this container");
    let dockers_root = unshare("-Ur setpriv --bounding-set -sys_ptrace");
    refuses(dockers_root, &outside, "start that with --cap-add=SYS_PTRACE");
    for (scope, remedy) in [(1, "sysctl kernel.yama.ptrace_scope=0"), (2, "sudo"), (3, "reboot")] {
        let mut command = unshare("-Um --map-user=1 --map-group=1 --keep-caps sh -c");
        let yama = format!(
            "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && \
             echo {scope} >/proc/sys/kernel/yama/ptrace_scope && \
             exec setpriv --inh-caps -all --ambient-caps -all \"$@\""
        );
        command.args([&yama, "sh", "./nvtx-viewer", "record", "--duration", "1s", "--pid"]);
        let ran = command.arg(outside.pid().to_string()).run();
        ran.says(&format!("ptrace_scope is {scope}")).says(remedy);
    }
    assert_eq!(sandbox.files(), ["nvtx-viewer", "running.py"]);
}
