//! Snapshots, excerpts, and times of day.

use nvtx_tests::sampled::alone;
use nvtx_tests::{Event, Exported, Puppet, Run, Sandbox, kept_path, program, wait_until};

/// In one order, and without the ids, which count a trace's own events.
fn plain(Exported(mut events): Exported) -> Vec<String> {
    events.iter_mut().for_each(|event| (event.id, event.parent) = (None, None));
    let mut lines = Vec::from_iter(events.iter().map(|event| format!("{event:?}")));
    lines.sort();
    lines
}

#[test]
fn one_slow_request_in_millions_is_kept_whole_with_the_second_before_it() {
    let _alone = alone();
    for trigger in ["request>200ms", "request>3x"] {
        let sandbox = Sandbox::default();
        let flags = format!(
            "--max-size 16MB --when-full keep-newest --snapshot-count 1 --snapshot-when {trigger}"
        );
        let ran = sandbox.record(&flags, program("service.c")).args(["8", "3000000", "300"]).ok();
        assert!(ran.stderr.contains("wrote trace.snapshot-1.msgpack, around request"), "{ran:#?}");
        assert_eq!(
            (sandbox.files().len(), sandbox.stats_of(".").count("reload")),
            (2, 0),
            "the ring has overwritten it"
        );
        let slow = sandbox.export_of("trace.snapshot-1.msgpack --min-duration 300ms");
        let (request, from_ns) =
            (slow.one("request"), slow.one("request").start_ns - 1_000_000_000);
        assert!(request.contains(slow.one("reload")) && !request.unfinished);
        let before = sandbox.stats_of(&format!(
            "trace.snapshot-1.msgpack --from {from_ns}ns --to {}ns",
            request.start_ns
        ));
        assert!(before.row("request")["total_ns"].as_u64() > Some(800_000_000), "{before:#?}");
        assert_eq!(
            before.warning_counts().iter().find(|(code, _)| *code != "unfinished_ranges"),
            None
        );
    }
}

#[test]
fn a_range_that_never_ends_gets_its_snapshot_while_the_job_runs() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    let mut puppet = Puppet::start(
        &mut sandbox
            .record("--sample --snapshot-when step>100ms -o out/%p.msgpack", Puppet::path()),
    );
    puppet.tell("push run; push step; pop; push step; push hang");
    wait_until(|| {
        std::fs::read_dir(sandbox.path("out"))
            .unwrap()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().contains("snapshot"))
    });
    let files = || {
        Vec::from_iter(
            std::fs::read_dir(sandbox.path("out"))
                .unwrap()
                .flatten()
                .map(|file| file.path().display().to_string())
                .filter(|path| path.contains("snapshot")),
        )
    };
    let early = sandbox.export_of(&files()[0]);
    assert!(
        early.one("hang").unfinished
            && early.one("run").unfinished
            && !early.named("in I/O").is_empty()
    );
    assert!(
        sandbox
            .viewer(&files()[0])
            .ok()
            .stdout
            .contains("a snapshot around step, which had been open for")
    );
    puppet.finish("pop; pop; pop");
    assert!(files().len() == 1 && !sandbox.export_of(&files()[0]).one("hang").unfinished);
}

#[test]
fn snapshots_are_few_and_apart_and_one_comes_on_demand() {
    let (_alone, sandbox) = (alone(), Sandbox::default());
    let steps = |ms: &[u32]| {
        ms.iter().map(|ms| format!("push step; sleep {ms}; pop; sleep 1400; ")).collect::<String>()
    };
    let mut puppet = Puppet::start(&mut sandbox.record(
        "--snapshot-when step>50ms --snapshot-count 2 --snapshot-interval 0s",
        Puppet::path(),
    ));
    puppet.tell(&(steps(&[60, 200, 55, 120]) + "mark last"));
    let longest =
        |file: &str| sandbox.stats_of(file).row("step")["max_ns"].as_u64().unwrap() / 100_000_000;
    assert_eq!(
        sandbox.viewer("snapshot trace.msgpack --last 100ms").ok().stdout,
        "trace.snapshot-3.msgpack\n"
    );
    assert_eq!(sandbox.export_of("trace.snapshot-3.msgpack").names(), ["last"]);
    puppet.finish("");
    assert!(
        sandbox.files().len() == 4 && longest("trace.snapshot-2.msgpack") == 2,
        "{:?}",
        sandbox.files()
    );
    assert!(sandbox.viewer("trace.snapshot-1.msgpack").ok().stdout.contains("which took 12"));

    let sandbox = Sandbox::default();
    Puppet::play(
        &mut sandbox.record("--snapshot-when step>50ms", Puppet::path()),
        &steps(&[60, 70]),
    );
    assert_eq!(sandbox.files().len(), 2);
    sandbox.record("--snapshot-when step", "true").refuses("step>200ms");
}

#[test]
fn an_excerpt_has_the_events_that_its_filters_choose() {
    let sandbox = Sandbox::default();
    for name in ["mapped", "ring", "piped", "extended", "gpu", "killed", "hung-gpu", "sampled"] {
        std::fs::copy(kept_path(&format!("v1-{name}.msgpack.zst")), sandbox.path("whole.msgpack"))
            .unwrap();
        let mut starts =
            Vec::from_iter(sandbox.export_of("whole.msgpack").0.iter().map(|event| event.start_ns));
        starts.sort_unstable();
        let window = format!(
            "--from {}ns --to {}ns",
            starts[starts.len() / 3],
            starts[2 * starts.len() / 3] + 1
        );
        for filter in ["", &window, "--min-duration 1us", "--range regex:.*[aeo].? --skip 1"] {
            let _ = std::fs::remove_file(sandbox.path("cut.msgpack"));
            sandbox.viewer(&format!("export whole.msgpack -o cut.msgpack {filter}")).ok();
            let [whole, cut] = [format!("whole.msgpack {filter}"), "cut.msgpack".into()]
                .map(|words| sandbox.export_of(&words));
            // A cut also has the samples and the work of its ranges, which may be less deep in it.
            let own = |events: Exported| {
                let is_own = |event: &Event| ["range", "mark"].contains(&&*event.kind);
                let flat = |event: Event| Event { depth: 0, ..event };
                if filter.is_empty() {
                    events
                } else {
                    Exported(events.0.into_iter().filter(is_own).map(flat).collect())
                }
            };
            let [whole, cut] = [whole, cut].map(|events| plain(own(events)));
            assert!(
                whole == cut,
                "{name} {filter}: {} and {}: {:#?}",
                whole.len(),
                cut.len(),
                whole.iter().zip(&cut).find(|(a, b)| a != b)
            );
        }
    }
}

#[test]
fn an_excerpt_is_small_and_names_nothing_that_was_left_out() {
    let sandbox = Sandbox::default();
    Puppet::play(
        &mut sandbox.record("", Puppet::path()),
        "push secret; burst 1000000; push wanted; mark inside; pop; pop",
    );
    sandbox.viewer("export trace.msgpack --range wanted -o cut.msgpack").ok();
    let bytes = std::fs::read(sandbox.path("cut.msgpack")).unwrap();
    assert!(bytes.len() < 3000 && !bytes.windows(6).any(|text| text == b"secret"));
    assert_eq!(sandbox.stats_of("cut.msgpack").warning_counts(), [("cut_with_gaps", 1)]);
    assert_eq!(
        ["cut.msgpack trace.msgpack", "."].map(|files| sandbox.stats_of(files).count("wanted")),
        [2, 1]
    );
}

#[test]
fn a_time_of_day_chooses_as_a_log_gives_it() {
    let sandbox = Sandbox::default();
    let mut puppet = Puppet::start(&mut sandbox.record("", Puppet::path()));
    puppet.tell("mark before; sleep 20");
    let forms = "%H:%M:%S.%N|%F %T,%3N|%FT%T.%6N%:z|%F %T.%3N %z";
    let logged =
        sandbox.untraced("date").env("TZ", "IST-5:30").arg(format!("+{forms}")).ok().stdout;
    puppet.finish("sleep 20; mark after");
    for time in logged.split('|') {
        for (flag, name) in [("--from", "after"), ("--to", "before")] {
            let printed = sandbox
                .viewer(&format!("export --format jsonl trace.msgpack {flag}"))
                .arg(time)
                .env("TZ", "IST-5:30")
                .ok()
                .stdout;
            assert_eq!(Exported::parse(&printed).names(), [name], "{flag} {time}");
        }
    }
    let summary = sandbox.viewer("trace.msgpack").env("TZ", "IST-5:30").ok().stdout;
    assert!(summary.lines().nth(1).unwrap().ends_with("+05:30"), "{summary}");
    sandbox.viewer("stats trace.msgpack --to 2001-01-01T00:00:00Z").refuses("which holds 20");
}
