//! `--annotate` without PyTorch. `outside.rs` has it with.

use nvtx_tests::annotated::check_annotated_functions;
use nvtx_tests::{Run, Sandbox, program, python, wait_until};
use std::os::unix::fs::PermissionsExt;

const SCRIPT: &str = "def work(): pass\nwork()\n";

fn with_script() -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("job.py"), SCRIPT).unwrap();
    sandbox
}

#[test]
fn every_kind_of_function_gets_its_ranges_and_the_output_is_unchanged() {
    check_annotated_functions(&python());
    check_annotated_functions("/usr/bin/python3".as_ref());
}

#[test]
fn what_cannot_be_annotated_costs_one_line() {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("torch.py"), "version = 99\n").unwrap();
    for (what, cause) in [
        ("torch", "this version of torch is not understood"),
        ("json:lods", "json:lods got no range"),
        ("__main__:absent", "absent got no range"),
        ("json:JSONDecoder", "json.JSONDecoder gets no range: it is a class"),
        ("builtins:len", "builtins.len gets no range: it is compiled"),
    ] {
        let ran = sandbox
            .record(&format!("--annotate {what}"), python())
            .args(["-c", "import json, torch; print(torch.version)"])
            .ok();
        assert!(
            ran.stdout == "99\n" && ran.stderr.lines().count() == 2 && ran.stderr.contains(cause),
            "{ran:#?}"
        );
    }
    sandbox.record("--annotate json.loads", python()).refuses("module:function");
    let script = "import sys; print('torch' in sys.modules, 'json' in sys.modules)";
    assert_eq!(
        sandbox.record("--annotate torch,json:*", python()).args(["-c", script]).ok().stdout,
        "False False\n"
    );
}

#[test]
fn profile_takes_nsyss_list_of_functions() {
    let sandbox = Sandbox::default();
    let list = r#"[{"domain": "mine", "module": "json", "color": "0x008000", "functions": ["dumps", {"function": "dedent", "module": "textwrap"}]}]"#;
    std::fs::write(sandbox.path("list.json"), format!("\u{feff}{list}")).unwrap();
    let mut profile = sandbox.viewer(
        "profile -t nvtx -o trace --pytorch=functions-trace --python-functions-trace=list.json",
    );
    profile
        .arg(python())
        .args(["-c", "import json, textwrap; textwrap.dedent(json.dumps(1))"])
        .ok()
        .says("wrote");
    let stats = sandbox.stats_of("trace.msgpack --domain mine");
    assert_eq!(["json.dumps", "textwrap.dedent"].map(|name| stats.count(name)), [1, 1]);
}

#[test]
fn python_is_reached_however_it_is_started() {
    let ways = "system popen posix_spawn posix_spawnp execl execlp execle execv execvp execve execvpe fexecve";
    let launcher = program("launcher.c");
    let launched = ways.split(' ').map(|way| format!("{} {way} $0 job.py", launcher.display()));
    let others = [
        "PYTHONPATH=. $0 job.py",
        "$0 -I job.py",
        "$0 -E job.py",
        "$0 -S job.py",
        "$0 -m job",
        "$0 -m cProfile -o profile job.py",
        "LD_PRELOAD=libm.so.6 $0 job.py",
        "env -u LD_PRELOAD timeout 60 bash -c \"$0 job.py\"",
    ];
    for script in launched.chain(others.map(String::from)) {
        let sandbox = with_script();
        let mut record = sandbox.record("--annotate __main__:work", "sh");
        record.args(["-c", &script]).arg(python()).ok().says("wrote");
        assert_eq!(sandbox.stats().count("job.work"), 1, "{script}");
    }
}

#[test]
fn a_python_that_starts_after_record_has_ended_is_annotated() {
    let sandbox = with_script();
    let script = "(until [ -e go ]; do sleep 0.01; done; $0 job.py; touch done) >log 2>&1 &";
    sandbox.record("--annotate __main__:work", "sh").args(["-c", script]).arg(python()).ok();
    std::fs::write(sandbox.path("go"), "").unwrap();
    wait_until(|| sandbox.path("done").exists());
    assert_eq!((sandbox.stats().count("job.work"), sandbox.size("log")), (1, 0));
}

#[test]
fn the_preload_library_lies_where_no_other_user_can_change_it() {
    for (cache, mode, is_used) in
        [("own", 0o755, true), ("shared", 0o777, false), ("a:b c", 0o755, false)]
    {
        let sandbox = with_script();
        std::fs::create_dir(sandbox.path(cache)).unwrap();
        std::fs::set_permissions(sandbox.path(cache), PermissionsExt::from_mode(mode)).unwrap();
        let mut record = sandbox.record("--annotate __main__:work", "sh");
        record.args(["-c", "grep -m1 nvtx_preload /proc/self/maps; $0 job.py"]).arg(python());
        let ran =
            record.env("XDG_CACHE_HOME", sandbox.path(cache)).env("TMPDIR", sandbox.path("")).ok();
        let place = if is_used { format!("{cache}/nvtx-viewer/") } else { "nvtx-viewer-".into() };
        assert!(ran.stdout.contains(sandbox.path(place).to_str().unwrap()), "{ran:#?}");
        assert_eq!(sandbox.stats().count("job.work"), 1);
    }
}

#[test]
fn a_child_that_cannot_read_the_preload_library_does_not_get_it() {
    let sandbox = Sandbox::default();
    let mut record = sandbox.record("--annotate torch", "sh");
    record
        .args(["-c", "rm -r cache; sh -c 'echo quiet'"])
        .env("XDG_CACHE_HOME", sandbox.path("cache"));
    assert_eq!(record.ok().says("no trace was written").stdout, "quiet\n");
}

#[test]
fn calls_in_greenlets_keep_their_own_lengths() {
    let sandbox = Sandbox::default();
    let script = "import greenlet, time
def pause(): main.switch()
def brief(): pause()
def lasting(): pause()
main, first, second = greenlet.getcurrent(), greenlet.greenlet(brief), greenlet.greenlet(lasting)
first.switch(); second.switch(); first.switch(); time.sleep(0.05); second.switch()";
    sandbox.record("--annotate __main__:*", python()).args(["-c", script]).ok().says("wrote");
    let stats = sandbox.stats();
    assert_eq!((stats.count("__main__.brief"), stats.count("__main__.pause")), (1, 2));
    assert!(stats.row("__main__.lasting")["min_ns"].as_u64() >= Some(49_000_000));
    assert_eq!(stats.warning_counts(), []);
}

#[test]
fn compiled_functions_get_a_range_or_a_message() {
    let sandbox = Sandbox::default();
    // Cython has made the first two, and gives `rand` no vectorcall. `warnings` replaces its own `warn`.
    let patterns = "numpy.random:rand,numpy.random.mtrand:RandomState.n*,warnings:warn,__main__:*";
    let script = "import functools, numpy.random, warnings
@functools.partial
def bound(): pass
numpy.random.seed(0)
for _ in range(3): print(numpy.random.rand(), numpy.random.normal(), warnings.warn('planted'), bound())";
    let alone = sandbox.untraced(python()).args(["-c", script]).ok();
    let ours =
        sandbox.record(&format!("--annotate {patterns}"), python()).args(["-c", script]).ok();
    assert_eq!(ours.stdout, alone.stdout);
    assert!(ours.stderr.contains("numpy.random.rand gets no range"), "{ours:#?}");
    let stats = sandbox.stats();
    let names = ["numpy.random.mtrand.RandomState.normal", "__main__.bound"];
    assert_eq!(names.map(|name| stats.count(name)), [3, 3]);
    assert!(stats.count("warnings.warn") >= 3);
}
