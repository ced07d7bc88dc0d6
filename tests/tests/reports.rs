//! Statistics, filters and formats. Figures are checked against the exported events.

use nvtx_tests::{Event, Puppet, Run, Sandbox};
use serde_json::json;

fn recorded(script: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), script).silently();
    sandbox
}

#[test]
fn statistics_are_exact_across_chunks_and_threads() {
    let step = "push step; push part; burst 9000; pop; event p A other 0 0 0 0 aside; numbered 900; pop other; pop; ";
    let sandbox = recorded(&format!("{}on 1; {}push step", step.repeat(7), step.repeat(3)));
    let (events, stats) = (sandbox.export(), sandbox.stats_of("trace.msgpack --group"));
    for name in ["step", "part", "burst", "aside"] {
        let ranges: Vec<&Event> =
            events.named(name).into_iter().filter(|range| !range.unfinished).collect();
        let mut durations: Vec<u64> = ranges.iter().map(|range| range.duration_ns()).collect();
        durations.sort_unstable();
        let (count, total) = (durations.len(), durations.iter().sum::<u64>());
        let is_child = |event: &&Event| match name {
            "step" => event.domain.is_empty() && event.depth == 1,
            "part" => event.depth == 2,
            _ => false,
        };
        let children: u64 = events.0.iter().filter(is_child).map(Event::duration_ns).sum();
        let mean = total as f64 / count as f64;
        let stddev = (durations.iter().map(|ns| (*ns as f64 - mean).powi(2)).sum::<f64>()
            / (count - 1) as f64)
            .sqrt();
        let mut row = stats.row(name).clone();
        assert!((row["stddev_ns"].take().as_f64().unwrap() / stddev - 1.0).abs() < 1e-9);
        let expected = json!({
            "name": name, "domain": ranges[0].domain, "style": "push_pop", "count": count,
            "total_ns": total, "self_ns": total - children, "min_ns": durations[0],
            "median_ns": (durations[count / 2 - 1] + durations[count / 2]) as f64 / 2.0, "mean_ns": mean,
            "p99_ns": durations[(count * 99).div_ceil(100) - 1], "max_ns": durations[count - 1], "stddev_ns": null,
            "gpu_ns": null, "projected_ns": null, "kernels": null, "gpu_operations": null,
            "throttled": null, "energy_j": null, "energy_count": null, "states": null, "samples": null,
        });
        assert_eq!(row, expected);
    }
    let tree = sandbox.stats_of("trace.msgpack --group -r tree --domain default");
    let mut places: Vec<_> = tree
        .ranges
        .iter()
        .map(|row| {
            let parent = row["parent"].as_u64().map(|id| &tree.ranges[id as usize]["name"]);
            json!([row["name"], parent, row["depth"], row["count"]]).to_string()
        })
        .collect();
    places.sort();
    assert_eq!(
        places,
        [
            r#"["burst","part",2,90000]"#,
            r#"["n #","step",1,9000]"#,
            r#"["part","step",1,10]"#,
            r#"["step",null,0,10]"#
        ]
    );
    let by_thread = sandbox.stats_of("trace.msgpack -r threads --range step");
    assert_eq!(
        by_thread.ranges.iter().map(|row| row["count"].as_u64()).collect::<Vec<_>>(),
        [Some(7), Some(3)]
    );
}

#[test]
fn filters_mean_the_same_in_stats_and_export() {
    let steps: String = (0..6)
        .map(|step| {
            format!("on {}; push step {step}; sleep {}; pop; mark tick; ", step % 2, step / 5 * 200)
        })
        .collect();
    let sandbox = recorded(&format!(
        "{steps}event p W net 0 0 0 0 send; pop net; event m R net 0 0 0 0 send"
    ));
    let start = |name: &str| sandbox.export().one(name).start_ns;
    // A busy machine can make any step the longest, so the trace says which it was.
    let (events, names) = (sandbox.export(), (0..6).map(|step| format!("step {step}")));
    let (longest_ns, longest) =
        names.map(|name| (events.one(&name).duration_ns(), name)).max().unwrap();
    for (flags, expected) in [
        (
            format!("--from {}ns --to {}ns --range step*", start("step 1"), start("step 3")),
            vec!["step 1", "step 2"],
        ),
        ("--range send@net".into(), vec!["send", "send"]),
        ("--domain net".into(), vec!["send", "send"]),
        ("--domain default,net --range regex:s.*[45]".into(), vec!["step 4", "step 5"]),
        (format!("--min-duration {longest_ns}ns --range step*"), vec![&longest]),
        ("--group --skip 4".into(), vec!["step #", "tick", "step #", "tick"]),
        (format!("--skip 5 --from {}ns", start("step 2")), vec!["tick"]),
    ] {
        assert_eq!(
            sandbox.export_of(&format!("trace.msgpack {flags}")).names(),
            expected,
            "{flags}"
        );
        let stats = sandbox.stats_of(&format!("trace.msgpack {flags}"));
        let counted: u64 =
            stats.ranges.iter().chain(&stats.marks).map(|row| row["count"].as_u64().unwrap()).sum();
        assert_eq!((counted, stats.warnings.len()), (expected.len() as u64, 0), "{flags}");
    }
    assert_eq!(
        sandbox.stats_of("trace.msgpack --range stpe --domain nte").warning_counts(),
        [("no_match", 2)]
    );
    sandbox.viewer("stats trace.msgpack --from 2s --to 1s").refuses("later than --from");
    for (flags, cause) in [
        ("--from 5", "with a unit"),
        ("--range a@b@c", "second @"),
        ("--format xml", "possible values"),
    ] {
        let ran = sandbox.viewer(&format!("stats trace.msgpack {flags}")).run();
        assert!(ran.status.code() == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "=cmd|\"<script>&\x1b[2J,*x*";
    let sandbox = recorded(&format!(
        "name {name}; push {name}; sleep 1; mark {name}; pop; push {name}; _exit 0"
    ));
    assert_eq!(sandbox.export().names(), [name; 3]);
    for command in [
        "",
        "stats",
        "stats -r threads",
        "stats --format markdown -r threads",
        "stats --format csv",
        "export --format svg",
    ] {
        let ran = sandbox.viewer(&format!("{command} trace.msgpack")).ok();
        assert!(ran.stdout.contains("cmd") && !ran.stdout.contains('\x1b'), "{ran:?}");
        assert!(
            format!("{}{}", ran.stdout, ran.stderr).contains("cut short"),
            "each output shows the warnings"
        );
    }
    let table = sandbox.viewer("stats trace.msgpack --format csv -r threads").ok().stdout;
    let row = csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!((&row[0], &row[3], &row[15]), (r#"'=cmd|"<script>&\u{1b}[2J,*x*"#, "1", &row[0]));
    assert!(
        sandbox
            .viewer("stats trace.msgpack --format markdown")
            .ok()
            .stdout
            .contains(r#"=cmd\|"\<script\>"#)
    );

    let picture = sandbox.viewer("export trace.msgpack --format svg").ok().stdout;
    let document = roxmltree::Document::parse(&picture).unwrap();
    assert!(document.descendants().all(|node| !node.has_tag_name("script")));
    assert!(
        document
            .descendants()
            .any(|node| node.text().is_some_and(|text| text.contains("<script>")))
    );
}

#[test]
fn a_long_read_shows_progress_only_on_a_terminal() {
    let sandbox = recorded("burst 200000");
    // The reader of the export is slow, so the read is long whatever the machine.
    let command = format!(
        "{} export --format jsonl trace.msgpack | (sleep 1; cat >/dev/null)",
        nvtx_tests::viewer_path().display()
    );
    let on_terminal = "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])";
    assert!(
        sandbox
            .untraced("python3")
            .args(["-c", on_terminal, &command])
            .env("TERM", "xterm")
            .ok()
            .stdout
            .contains("reading [")
    );
    sandbox.untraced("sh").args(["-c", &command]).ok().silently();
}

#[test]
fn the_summary_groups_ever_new_names_unasked() {
    for count in ["100", "250,000"] {
        let sandbox = recorded(&format!("numbered {}", count.replace(',', "")));
        let summary = sandbox.viewer("trace.msgpack").ok().silently();
        assert!(summary.contains("differ only by a counter"), "{summary}");
        assert!(summary.lines().any(|line| line.contains(count) && line.ends_with("n #")));
    }
    assert!(!recorded("numbered 3").viewer("trace.msgpack").ok().stdout.contains("n #"));
}

#[test]
fn the_summary_gives_a_steps_children_as_shares_and_keeps_workers_apart() {
    let sandbox = Sandbox::default();
    let step = "push step; push next_batch; on 1; push decode; sleep 30; pop; on 0; pop; push forward; sleep 10; pop; pop";
    Puppet::play(
        &mut sandbox.traced(Puppet::path()),
        &format!("push epoch; {}; pop", [step; 10].join("; ")),
    );
    let (stats, summary) = (sandbox.stats(), sandbox.viewer("trace.msgpack").ok().stdout);
    let total = |name| stats.row(name)["total_ns"].as_f64().unwrap();
    let share = format!("{:.0}%", 100.0 * total("next_batch") / total("step"));
    let [_, _findings, inside, beside] = summary.split("\n\n").collect::<Vec<_>>()[..4] else {
        panic!("{summary}")
    };
    let first = inside.lines().find(|line| line.ends_with("next_batch")).unwrap();
    assert!(
        inside.contains("step, which ran 10 times") && first.trim().starts_with(&share),
        "{summary}"
    );
    assert!(
        !inside.contains("decode")
            && beside.starts_with("Beside it, on 1 other thread")
            && beside.contains("decode")
    );
}
