//! `record --sample`, on programs whose waits and hot functions are known.

use nvtx_tests::sampled::{WAYS, alone, check_python_stacks, sampler_of};
use nvtx_tests::{Build, Puppet, Run, Sandbox, program, python, root, signal, wait_until};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;

fn share(row: &Value, states: &[&str]) -> f64 {
    states.iter().map(|state| row["states"][format!("{state}_ns")].as_f64().unwrap()).sum::<f64>()
        / row["total_ns"].as_f64().unwrap()
}

#[test]
fn each_state_and_function_has_its_true_share() {
    let _alone = alone();
    let builds = [&["-O2", "-fomit-frame-pointer"][..], &["-O0", "-fno-omit-frame-pointer"]];
    for (way, flags) in WAYS.into_iter().zip(builds) {
        let sandbox = Sandbox::default();
        let ran = sandbox
            .sample(way, "", &Build::new("waits.c").flags(flags).finish())
            .args(["./waits", "states"])
            .ok();
        assert_eq!(ran.stderr.contains("perf events are refused"), way == "no-perf", "{ran:#?}");
        std::fs::remove_file(sandbox.path("waits")).unwrap();
        let stats = sandbox.stats();
        let starved = ran.stdout.trim().parse::<f64>().unwrap()
            / stats.row("shared core")["total_ns"].as_f64().unwrap();
        for (range, states, expected) in [
            ("compute", &["running", "runnable"][..], 1.0),
            // Only a running thread's native frames show that it spins for the GPU.
            ("gpu", if way == "perf" { &["gpu"] } else { &["running", "runnable"] }, 1.0),
            ("waits", &["lock"], 0.25),
            ("waits", &["io"], 0.25),
            ("waits", &["sleep"], 0.5),
            ("brief work", &["running", "runnable"], 1.0),
            ("brief sleep", &["sleep"], 1.0),
            ("shared core", &["runnable"], starved),
        ] {
            let found = share(stats.row(range), states);
            assert!(
                (found / expected - 1.0).abs() <= 0.1,
                "{way}: {range} is {found} {states:?}, and not {expected}"
            );
        }
        for row in &stats.ranges {
            let states = row["states"].as_object().unwrap().values().map(|ns| ns.as_u64().unwrap());
            assert_eq!(row["total_ns"], states.sum::<u64>());
        }
        let (compute, waits) = (sandbox.stacks("--range compute"), sandbox.stacks("--range waits"));
        for (name, ms) in
            [("hot_large", 750.0), ("hot_small", 250.0), ("spin", 1000.0), ("_start", 1000.0)]
        {
            match way {
                "perf" => compute.has(name, ms),
                _ => assert_eq!(compute.total_ms(name), 0.0),
            }
        }
        for (name, ms) in
            [("take_lock", 500.0), ("read_pipe", 500.0), ("doze", 1000.0), ("main", 2000.0)]
        {
            waits.has(name, ms);
        }
        let top = &waits.0["functions"][0];
        assert!(
            top["name"] == "doze"
                && top["module"] == "waits"
                && top["file"].as_str().unwrap().ends_with("waits.c"),
            "{top}"
        );
        let summary = sandbox.viewer("trace.msgpack").ok().stdout;
        assert!(
            summary.contains("doze 50%") && summary.contains("The sampler looked"),
            "{summary}"
        );
    }
}

#[test]
fn pythons_frames_and_native_ones_make_one_stack() {
    let _alone = alone();
    for way in WAYS {
        check_python_stacks("/usr/bin/python3".as_ref(), way);
    }
}

#[test]
fn the_program_notices_nothing_even_at_a_high_rate() {
    let _alone = alone();
    for way in WAYS {
        let sandbox = Sandbox::default();
        assert_eq!(
            sandbox.sample(way, "3000", &program("transfers.c")).arg("./transfers").ok().stdout,
            "whole\n"
        );
        assert!(sandbox.stacks("").total_ms("receive") > 0.0);
    }
}

#[test]
fn it_follows_forks_and_execs_with_no_nvtx_call() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    let script = "sleep 0.3; (./waits plain &); sleep 0.4; exec ./waits plain";
    sandbox.sample("perf", "", &program("waits.c")).args(["sh", "-c", script]).ok();
    sandbox.stacks("").has("hot_large", 600.0);
    let summary = sandbox.viewer("trace.msgpack").ok().stdout;
    assert!(summary.contains("hot_large") || summary.contains("spin"), "{summary}");
    assert_eq!(sandbox.stats().warning_counts(), []);
}

#[test]
fn it_obeys_each_kind_of_window() {
    let _alone = alone();
    let sampled_ms = |sandbox: &Sandbox| sandbox.stacks("").0["total_ns"].as_f64().unwrap() / 1e6;
    for flags in ["--capture wanted", "--delay 400ms --duration 400ms"] {
        let sandbox = Sandbox::default();
        let script = "mark first; sleep 400; push wanted; sleep 400; pop; sleep 400";
        Puppet::play(&mut sandbox.record(&format!("--sample {flags}"), Puppet::path()), script);
        assert!(
            (360.0..440.0).contains(&sampled_ms(&sandbox)),
            "{flags}: {}",
            sampled_ms(&sandbox)
        );
    }
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut sandbox.record("--sample --paused", Puppet::path()));
    puppet.tell("sleep 1000");
    sandbox.viewer("resume trace.msgpack").ok();
    puppet.finish("sleep 400");
    assert!((300.0..900.0).contains(&sampled_ms(&sandbox)), "{}", sampled_ms(&sandbox));

    let sandbox = Sandbox::default();
    sandbox
        .record("--sample --only-ranks 1", "sh")
        .args(["-c", "RANK=1 sleep 0.4; RANK=2 sleep 0.4"])
        .ok();
    assert!((360.0..440.0).contains(&sampled_ms(&sandbox)));
}

#[test]
fn a_killed_sampler_leaves_the_program_running_and_a_killed_program_its_samples() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    let mut puppet = Puppet::start(&mut sandbox.record("--sample", Puppet::path()));
    puppet.tell("push before; sleep 600; pop");
    signal(sampler_of(puppet.id()), 9);
    let ran = puppet.finish("push after; sleep 100; pop; say alive");
    assert!(
        ran.status.success() && ran.stdout == "alive\n" && ran.stderr.contains("ended early"),
        "{ran:#?}"
    );
    let stats = sandbox.stats();
    assert!(
        share(stats.row("before"), &["sleep"]) > 0.9
            && stats.row("after")["states"].is_null()
            && stats.warning_counts() == [("sampler_cut_short", 1)]
    );

    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut sandbox.record("--sample", Puppet::path()));
    puppet.tell("push stuck; sleep 400");
    signal(-puppet.id(), 9);
    wait_until(|| sandbox.stacks("--range stuck").total_ms("clock_nanosleep") > 360.0);
}

#[test]
fn a_program_that_may_not_be_looked_at_has_a_whole_trace_and_one_line() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.sample("perf", "", &program("waits.c"));
    std::fs::set_permissions(sandbox.path("waits"), PermissionsExt::from_mode(0o111)).unwrap();
    let ran = command.args(["./waits", "steps", "1"]).ok();
    assert!(
        ran.stderr.lines().count() == 2 && ran.stderr.contains("--cap-add=SYS_PTRACE"),
        "{ran:#?}"
    );
    assert!(sandbox.stats().count("step") == 20 && sandbox.stats().row("step")["states"].is_null());
    assert_eq!(sandbox.stats().warning_counts(), [("processes_not_sampled", 1)]);
    sandbox
        .viewer("stacks trace.msgpack")
        .refuses("no samples were read from the trace; processes that the sampler was not allowed");
}

#[test]
fn where_only_ancestors_may_look_the_launcher_samples() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    let sample = sandbox.sample("no-perf", "1000", &program("transfers.c"));
    let yama = "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && echo 1 >/proc/sys/kernel/yama/ptrace_scope";
    let mut command = sandbox.untraced("unshare");
    command.args([
        "-Um",
        "--map-user=1",
        "--map-group=1",
        "--keep-caps",
        "sh",
        "-c",
        &format!("{yama} && exec \"$@\""),
        "sh",
    ]);
    let ran = command
        .arg(sample.get_program())
        .args(sample.get_args())
        .args(["sh", "-c", "./transfers; ps -o args= --ppid $PPID; exit 7"])
        .run();
    assert!(
        ran.status.code() == Some(7)
            && ran.stdout.starts_with("whole\n")
            && !ran.stdout.contains("sample-threads"),
        "{ran:#?}"
    );
    assert!(sandbox.stacks("").total_ms("receive") > 0.0);
}

#[test]
fn a_ring_a_stream_and_a_file_for_each_process_hold_samples_too() {
    let _alone = alone();
    for flags in [
        "--max-size 300kB --when-full keep-newest -o out/t",
        "--sink stream -o out/t",
        "-o out/%p.msgpack",
    ] {
        let sandbox = Sandbox::default();
        sandbox
            .record(&format!("--sample 2000 {flags}"), program("waits.c"))
            .args(["steps", "10"])
            .ok();
        let stats = sandbox.stats_of(if flags.ends_with("/t") { "out/t" } else { "out" });
        assert!(
            (share(stats.row("step"), &["sleep"]) - 0.5).abs() < 0.1
                && stats.warning_counts().is_empty(),
            "{flags}: {stats:#?}"
        );
    }
}

#[test]
fn diff_names_the_state_and_the_function_that_grew() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    for (side, ms) in [("base", "2"), ("new", "22")] {
        sandbox
            .record(&format!("--sample --repeat 2 -o {side}/t.msgpack"), program("waits.c"))
            .args(["steps", ms])
            .ok();
    }
    sandbox.viewer("baseline base -o base.json").ok();
    for base in ["base", "base.json"] {
        let all: Value = serde_json::from_str(
            &sandbox.viewer(&format!("diff {base} new --format json")).ok().stdout,
        )
        .unwrap();
        let grown = ["grown_state", "grown_function"].map(|field| &all["ranges"][0][field]);
        assert_eq!(grown.map(|one| &one["name"]), ["sleep", "doze"]);
        assert!((grown[0]["added_ns"].as_f64().unwrap() / 20e6 - 1.0).abs() < 0.2, "{}", grown[0]);
    }
    assert!(sandbox.viewer("diff base new").ok().stdout.contains("longer sleeping, and"));
}

#[test]
fn perfetto_and_pandas_read_the_states_and_the_stacks() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    sandbox.record("--sample", program("waits.c")).args(["steps", "10"]).ok();
    let (stacks, events) = (sandbox.stacks(""), sandbox.export());
    let asleep = events.named("sleeping");
    assert!(
        asleep.iter().all(|span| span.kind == "thread_state")
            && asleep[2].payload["stack"].as_str().unwrap().contains(";main;doze;")
    );
    let script = "import pandas, nvtx_viewer
events = pandas.read_parquet('t.parquet')
print(int(events[events.payload.str.contains(';doze;', na=False)].duration_ns.sum()))
print(nvtx_viewer.stacks('trace.msgpack').set_index('name').total_ns['doze'])";
    sandbox.viewer("export trace.msgpack -o t.parquet").ok();
    let mut pandas = sandbox.untraced(python());
    let printed = pandas
        .env("PATH", nvtx_tests::viewer_path().parent().unwrap())
        .env("PYTHONPATH", root().join("python"))
        .args(["-c", script])
        .ok()
        .stdout;
    assert_eq!(
        printed.lines().inspect(|ns| stacks.has("doze", ns.parse::<f64>().unwrap() / 1e6)).count(),
        2
    );

    sandbox.viewer("export trace.msgpack -o t.pftrace").ok();
    let query = "with recursive up(id) as (select callsite_id from perf_sample union all
        select parent_id from up join stack_profile_callsite using (id) where parent_id is not null)
        select cast(count(*) as text) from up join stack_profile_callsite c using (id) join stack_profile_frame f on f.id = c.frame_id where f.name = 'doze'";
    let counted = sandbox.ask_perfetto("t.pftrace", query);
    stacks.has("doze", counted.as_f64().unwrap() * 1e3 / 199.0);
}
