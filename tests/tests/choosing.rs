//! The settings that leave events out, and the settings file.

use nvtx_tests::{Puppet, Run, Sandbox};
use serde_json::json;

fn played(flags: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let ran = Puppet::play(&mut sandbox.record(flags, Puppet::path()), script);
    assert!(ran.status.success() && ran.says("trace.msgpack").stdout.is_empty());
    sandbox
}

const DOMAINS: &str = "event p A a 0 0 0 0 in a; event s R b 0 0 0 0 in b; push plain; end 0; pop a; event m A b 0 0 0 0 marked; pop";

#[test]
fn domains_are_included_and_excluded() {
    let cases: [(_, &[_]); 4] = [
        ("--domain-include a", &["in a"]),
        ("--domain-include DEFAULT,b", &["in b", "plain", "marked"]),
        ("--domain-exclude b", &["in a", "plain"]),
        ("--domain-exclude default --domain-exclude a", &["in b", "marked"]),
    ];
    for (flags, kept) in cases {
        let sandbox = played(flags, DOMAINS);
        assert_eq!(
            (sandbox.export().names(), sandbox.stats().warning_counts()),
            (kept.to_vec(), vec![]),
            "{flags}"
        );
    }
    let sandbox = played("--domain-exclude c", DOMAINS);
    assert_eq!(
        (sandbox.stats().filters, sandbox.stats().warned("no_match")),
        (vec![json!({ "setting": "domain_exclude", "value": "c" })], 1)
    );
    assert!(sandbox.viewer("trace.msgpack").ok().stdout.contains("domain_exclude = c"));
}

#[test]
fn python_is_told_that_a_domain_is_off() {
    let sandbox = Sandbox::default();
    let script = "import nvtx; print([type(nvtx.get_domain(name)).__name__ for name in 'ab'])";
    let printed =
        sandbox.record("--domain-exclude a", nvtx_tests::python()).args(["-c", script]).ok().stdout;
    assert_eq!(printed, "['DummyDomain', 'Domain']\n");
}

#[test]
fn a_capture_repeats_and_ranges_at_its_edges_stay_whole() {
    let round = "mark before; push around; push step; mark inside; on 1; push late; on 0; pop; push after; pop; pop; on 1; push hidden; pop; pop; on 0";
    for (flags, times) in [("--capture step", 3), ("--capture st*@default --capture-count 2", 2)] {
        let sandbox = played(flags, &[round; 3].join("; "));
        let events = sandbox.export();
        assert_eq!(
            (events.names(), sandbox.stats().warning_counts()),
            (["step", "inside", "late"].repeat(times), vec![])
        );
        assert!(events.0[2].end_ns > events.0[0].end_ns && events.0[0].depth == 0);
    }
    let sandbox =
        played("--capture job", "burst 5; start job; burst 3000; on 1; end 0; on 0; burst 7");
    assert_eq!(sandbox.stats().count("burst"), 3000);
    assert_eq!(played("--capture absent", "burst 5").stats().warned("no_match"), 1);
}

#[test]
fn delay_and_duration_bound_the_recording() {
    let script =
        "push early; sleep 1100; push kept; burst 100; sleep 2000; burst 100; pop; pop; mark late";
    let sandbox = played("--delay 1s --duration 2s", script);
    let stats = sandbox.stats();
    assert_eq!(
        (["early", "kept", "burst", "late"].map(|name| stats.count(name)), stats.warning_counts()),
        ([0, 1, 100, 0], vec![])
    );
}

#[test]
fn only_the_chosen_ranks_record() {
    let sandbox = Sandbox::default();
    let script = "for rank in 0 1 2 3; do echo mark $rank | RANK=$rank $0; done";
    sandbox.record("--only-ranks 0,2-3", "sh").args(["-c", script]).arg(Puppet::path()).ok();
    assert_eq!(sandbox.export().names(), ["0", "2", "3"]);
}

#[test]
fn a_running_job_is_paused_and_resumed() {
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut sandbox.record("--paused", Puppet::path()));
    puppet.tell("push outside; burst 10");
    sandbox.viewer("resume trace.msgpack").ok().silently();
    puppet.tell("burst 2000; push straddling");
    sandbox.viewer("pause trace.msgpack").ok().silently();
    puppet.finish("burst 30; pop; pop");
    let stats = sandbox.stats();
    assert_eq!(
        (["outside", "burst", "straddling"].map(|name| stats.count(name)), stats.warning_counts()),
        ([0, 2000, 1], vec![])
    );
    assert_eq!(stats.filters[0]["setting"], "paused");
    sandbox.viewer("resume trace.msgpack").refuses("no job is writing it");
}

#[test]
fn a_settings_file_means_the_same_however_it_was_saved() {
    let clean =
        "output = \"run.msgpack\"\ndomain_exclude = [\"a\", \"default\"]\nmax_size = \"2MB\"\n";
    let wide: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let untidy = "  Output= \" run.msgpack \"  \n\nDOMAIN-EXCLUDE = \"a , Default\"\t\n\"Max Size\" = \"2 mb\"";
    for bytes in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        wide,
        untidy.into(),
    ] {
        let sandbox = Sandbox::default();
        std::fs::write::<_, Vec<u8>>(sandbox.path("nvtx.toml"), bytes).unwrap();
        Puppet::play(sandbox.traced(Puppet::path()).env("NVTX_TRACE_CONFIG", "nvtx.toml"), DOMAINS)
            .silently();
        assert_eq!(sandbox.export_of("run.msgpack").names(), ["in b", "marked"]);
        let mut overridden =
            sandbox.record("--config nvtx.toml --domain-exclude b", Puppet::path());
        Puppet::play(
            overridden.env("NVTX_TRACE_DOMAIN_EXCLUDE", "a").env("NVTX_TRACE_OUTPUT", "other"),
            DOMAINS,
        );
        assert_eq!(sandbox.export_of("other").names(), ["in a", "plain"]);
    }
}

#[test]
fn a_bad_settings_file_or_variable_names_its_cause() {
    let sandbox = Sandbox::default();
    let cases = [
        ("\nmax_sise = \"1MB\"", "line 2: max_sise is unknown; the nearest is max_size"),
        ("delay = 5s", "line 1 (delay = 5s)"),
        ("job = \"a\"\nJOB = \"b\"", "job is given twice"),
        ("delay = \"soon\"", "bad setting delay"),
    ];
    for (text, cause) in cases {
        std::fs::write(sandbox.path("nvtx.toml"), text).unwrap();
        sandbox.record("--config nvtx.toml", "true").refuses(cause);
        Puppet::play(
            sandbox.traced(Puppet::path()).env("NVTX_TRACE_CONFIG", "nvtx.toml"),
            "mark kept",
        )
        .says(cause);
        assert_eq!((sandbox.stats().count("kept"), sandbox.stats().warned("bad_setting")), (1, 1));
    }
    sandbox.record("--config absent.toml", "true").refuses("absent.toml");
    sandbox
        .record("", "true")
        .env("NVTX_TRACE_OUPUT", "x")
        .refuses("the nearest is NVTX_TRACE_OUTPUT");
}
