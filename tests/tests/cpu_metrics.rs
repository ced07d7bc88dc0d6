//! The CPU's real counters, and which ranges are measured.

use nvtx_tests::{Exported, Puppet, Run, Sandbox};

fn record(flags: &[&str], script: &str) -> (Sandbox, Exported, String) {
    let sandbox = Sandbox::default();
    let ran =
        Puppet::play(sandbox.viewer("record").args(flags).arg("--").arg(Puppet::path()), script);
    assert!(ran.status.success(), "{ran:#?}");
    let events = sandbox.export();
    (sandbox, events, ran.stderr)
}

/// The names of the measured ranges, in order.
fn chosen(flags: &[&str], script: &str) -> String {
    let (_, events, _) = record(&[&["--metrics", "cpu:time"], flags].concat(), script);
    let measured = events.0.iter().filter(|event| event.metrics["cpu:time"].is_u64());
    measured.map(|event| event.name.as_str()).collect::<Vec<_>>().join(",")
}

#[test]
fn counters_tell_touching_computing_and_sleeping_apart_with_or_without_perf_events() {
    for first in ["", "deny-perf"] {
        let script = format!(
            "{first}; push touch; touch 1000; pop; push compute; compute 30; pop; push sleep; sleep 200; pop"
        );
        let (sandbox, events, _) =
            record(&["--metrics", "cpu:time,CPU:Page-Faults,cpu:context-switches"], &script);
        let value = |range: &str, metric: &str| events.one(range).metrics[metric].as_u64().unwrap();
        println!(
            "{first} {:?}",
            events.0.iter().map(|event| event.metrics.to_string()).collect::<Vec<_>>()
        );
        assert!((1000..1020).contains(&value("touch", "cpu:page-faults")), "{events:#?}");
        assert!(
            value("compute", "cpu:time") >= 30_000_000 && value("compute", "cpu:page-faults") < 20
        );
        assert!(
            value("sleep", "cpu:time") < value("compute", "cpu:time") / 3
                && value("sleep", "cpu:context-switches") >= 1
        );
        let stats = sandbox.stats();
        assert!(
            stats.row("sleep")["derived"]["CPU busy"]["mean"].as_f64().unwrap() < 5.0
                && stats.warnings.is_empty()
        );
    }
}

#[test]
fn a_counter_that_the_machine_denies_is_null_and_explained_once() {
    let (_, events, said) =
        record(&["--metrics", "cpu:instructions,cpu:time"], "deny-perf; burst 3; on 1; burst 3");
    assert!(
        events.0.iter().all(|range| range.metrics["cpu:instructions"].is_null()
            && range.metrics["cpu:time"].is_u64())
    );
    assert_eq!(said.matches("CAP_PERFMON").count(), 1, "{said}");
}

#[test]
fn selectors_match_every_form_of_name_and_style() {
    let script = "push attention; push other; pop; pop; event p w - 0 0 0 0 attention wide; pop; \
                  event p R net 0 0 0 0 attention registered; pop net; start attention started; end 0; mark attention";
    assert_eq!(
        chosen(&["--metric-ranges", "attention*"], script),
        "attention,attention wide,attention registered,attention started"
    );
    assert_eq!(
        chosen(&["--metric-ranges", "*@net", "--metric-ranges", "regex:^o.*r$"], script),
        "other,attention registered"
    );
    let (sandbox, ..) =
        record(&["--metrics", "cpu:time", "--metric-ranges", "other,absent"], script);
    assert_eq!(
        sandbox.stats().warnings[0]["message"],
        "nothing matched absent, given in metric_ranges"
    );
    sandbox.record("--metric-ranges other", "true").refuses("nothing to measure");
}

#[test]
fn skip_count_and_every_count_the_instances_of_each_range() {
    assert_eq!(
        chosen(
            &["--metric-skip", "2", "--metric-every", "3", "--metric-count", "3"],
            "numbered 30; burst 3"
        ),
        "n 2,n 5,n 8,burst"
    );
}

#[test]
fn ncu_expressions_choose_by_nesting() {
    let script = "push A; push B; push C; pop; pop; push C; pop; pop; push B; pop; \
                  start S; push inside; pop; start T; end 1; end 0; start T; end 2; event p A D 0 0 0 0 A; pop D";
    for (flags, expected) in [
        (&["--nvtx-include", "B/"][..], "B,B"),
        (&["--nvtx-include", "A/B"], "B"),
        (&["--nvtx-include", "A/+/C"], "C"),
        (&["--nvtx-include", "A/*/C"], "C,C"),
        (&["--nvtx-include", "[B"], "B"),
        (&["--nvtx-include", "D@A/", "--nvtx-include", "S"], "S,A"),
        (&["--nvtx-include", "S,T"], "T"),
        (&["--nvtx-include", "regex:[BC]/", "--nvtx-exclude", "A/B/"], "C,B"),
        (&["--nvtx-exclude", "A/", "--nvtx-exclude", "S"], "B,T,A"),
    ] {
        assert_eq!(chosen(flags, script), expected, "{flags:?}");
    }
}

#[test]
fn values_stay_with_ranges_that_span_chunks_in_every_sink() {
    for sink in [
        &["--sink", "mapped"][..],
        &["--sink", "stream"],
        &["--max-size", "200kB", "--when-full", "keep-newest"],
    ] {
        let flags =
            [&["--metrics", "cpu:page-faults", "--metric-ranges", "outer,started,n *"], sink]
                .concat();
        let (_, events, _) = record(
            &flags,
            "push outer; start started; touch 5000; numbered 5000; burst 30000; end 0; pop",
        );
        assert!(
            ["outer", "started"]
                .iter()
                .all(|name| events.one(name).metrics["cpu:page-faults"].as_u64().unwrap() >= 5000)
        );
        assert!(
            events
                .0
                .iter()
                .all(|event| (event.name == "burst") != event.metrics["cpu:page-faults"].is_u64()),
            "{sink:?}"
        );
    }
}

#[test]
fn a_forked_child_counts_its_own_work() {
    let script = "push parent; fork; push child; touch 700; pop; exit 0; pop";
    let (_, events, _) = record(&["--metrics", "cpu:page-faults"], script);
    let faults = |name| {
        events
            .named(name)
            .iter()
            .find_map(|range| range.metrics["cpu:page-faults"].as_u64())
            .unwrap()
    };
    assert!((700..800).contains(&faults("child")) && faults("parent") < 300, "{events:#?}");
}
