//! Chrome's general trace format as a TRACE, and our own export read back.

use nvtx_tests::{Device, Puppet, Run, Sandbox, viewer_path};
use proptest::prelude::*;
use serde_json::{Value, json};

fn holding(text: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("a.json"), text).unwrap();
    sandbox
}

/// Out of order, and left open, as a program that died leaves it.
const GENERAL: &str = r#"[
{"ph":"E","pid":1,"tid":2,"ts":30.5,"args":{"rows":7}},
{"ph":"M","pid":1,"tid":2,"name":"thread_name","args":{"name":"worker"}},
{"ph":"X","pid":1,"tid":2,"ts":12,"dur":3.001,"name":"inner \"é\"","cat":"io"},
{"ph":"B","pid":1,"tid":2,"ts":10,"name":"outer","args":{"file":"x"}},
{"ph":"b","pid":1,"tid":2,"ts":11,"name":"request","cat":"net","id":"0x1"},
{"ph":"b","pid":1,"tid":2,"ts":12,"name":"request","cat":"net","id":"0x2"},
{"ph":"e","pid":1,"tid":3,"ts":41,"name":"request","cat":"net","id":"0x1"},
{"ph":"e","pid":1,"tid":3,"ts":14,"name":"request","cat":"net","id":"0x2"},
{"ph":"i","pid":1,"tid":2,"ts":20,"name":"tick"},
{"ph":"C","pid":1,"ts":20,"name":"queue","args":{"depth":4,"age":1.5}},
{"ph":"B","pid":"loader","tid":"main","ts":35,"name":"hung"},
"#;

#[test]
fn each_kind_of_event_is_read() {
    let events = holding(GENERAL).export_of("a.json");
    let (outer, inner) = (events.one("outer"), events.one("inner \"é\""));
    assert_eq!(
        (outer.duration_ns(), outer.thread.as_deref(), &outer.payload),
        (20_500, Some("worker"), &json!({ "file": "x", "rows": 7 }))
    );
    assert_eq!(
        (inner.duration_ns(), inner.parent, inner.category_name.as_deref()),
        (3001, outer.id, Some("io"))
    );
    let requests =
        events.named("request").into_iter().map(|one| (one.style.as_str(), one.duration_ns()));
    assert_eq!(Vec::from_iter(requests), [("start_end", 30_000), ("start_end", 2000)]);
    assert_eq!((events.one("tick").kind.as_str(), events.one("hung").unfinished), ("mark", true));
    assert_eq!(
        [events.values("queue.depth"), events.values("queue.age")],
        [json!([4]), json!([1.5])]
    );
}

#[test]
fn a_file_as_people_save_it_gives_the_same() {
    let clean = holding(GENERAL).stats_of("a.json");
    let closed = format!("{}]", GENERAL.trim_end().trim_end_matches(','));
    let pretty =
        serde_json::to_string_pretty(&json!({ "traceEvents": closed.parse::<Value>().unwrap() }))
            .unwrap();
    let wide: Vec<u8> =
        "\u{feff}".encode_utf16().chain(closed.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for text in
        [format!("\u{feff}{closed}").into_bytes(), pretty.replace('\n', "\r\n").into_bytes(), wide]
    {
        let stats = holding(text).stats_of("a.json");
        assert_eq!(
            (&stats.ranges, &stats.counters, stats.warning_counts()),
            (&clean.ranges, &clean.counters, clean.warning_counts())
        );
    }
}

#[test]
fn other_json_and_deep_nesting_are_refused() {
    let deep = format!(r#"[{{"ph":"X","args":{}"#, "[".repeat(1 << 20));
    for (text, cause) in [
        (r#"{"name":"x","version":1}"#, "JSON"),
        ("[1, 2]", "JSON"),
        (r#"{"traceEvents":7}"#, "no list named traceEvents"),
        (&deep, "nest over 64 deep"),
    ] {
        holding(text).viewer("stats a.json").refuses(cause);
    }
}

#[test]
fn a_damaged_event_costs_only_itself() {
    let damaged = GENERAL.replace(r#""name":"tick""#, r#""name":"ti"ck""#);
    let stats = holding(damaged).stats_of("a.json");
    assert_eq!(
        (
            stats.count("tick"),
            stats.count("outer"),
            stats.counters.len(),
            stats.warned("skipped_events")
        ),
        (0, 1, 2, 1)
    );
}

/// Three operators with lists and objects among their arguments, between values of the file's own.
const BRACKETS: &str = r#"{"deviceProperties":[{"id":0,"name":"a"},{"id":1,"name":"b"}],"traceEvents":[
{"ph":"X","name":"one","pid":1,"tid":1,"ts":1,"dur":1,"args":{"Input Dims":[[8,16],[]]}},
{"ph":"X","name":"two","pid":1,"tid":1,"ts":3,"dur":1,"args":{"Input Dims":[[8]],"of":[{"a":1},{"b":2}]}},
{"ph":"X","name":"three","pid":1,"tid":1,"ts":5,"dur":1,"args":{"n":1}}
],"WARNING":["the end was read"]}"#;

#[test]
fn a_damaged_bracket_costs_only_its_event() {
    let end_of_events = BRACKETS.rfind("\n]").unwrap();
    for (at, bracket) in BRACKETS[..end_of_events].match_indices(['[', ']', '{', '}']).skip(1) {
        let line = BRACKETS[..at].matches('\n').count();
        for wrong in ["[", "]", "{", "}", ""].into_iter().filter(|wrong| *wrong != bracket) {
            let text = [&BRACKETS[..at], wrong, &BRACKETS[at + 1..]].concat();
            let stats = holding(&text).stats_of("a.json");
            let counts = ["one", "two", "three"].map(|name| stats.count(name));
            for (index, count) in counts.into_iter().enumerate() {
                assert!(count == 1 || index + 1 == line, "{text}\n{stats:?}");
            }
            assert!(!counts.contains(&0) || stats.warned("skipped_events") == 1, "{text}");
            assert_eq!(stats.warned("profiler_warning"), 1, "{text}");
        }
    }
}

#[test]
fn damage_that_spans_many_blocks_is_counted_and_passed() {
    let damaged = r#"{"ph":"X","name":"a"b","pid":1,"tid":1,"ts":1,"dur":1},"#.repeat(100_000);
    let text = format!(r#"[{damaged}{{"ph":"X","name":"last","pid":1,"tid":1,"ts":1,"dur":1}}]"#);
    let stats = holding(text).stats_of("a.json");
    assert_eq!(stats.count("last"), 1);
    assert_eq!(
        stats.warnings[0]["message"],
        "events or other values left out because they are not valid JSON: 100000"
    );
}

/// The name and the duration in µs of each range in a list of events of one thread, by start.
fn ranges_of(events: &[Value]) -> Vec<(String, u64)> {
    let sandbox = holding(json!(events).to_string());
    let mut ranges = sandbox.export_of("a.json").0;
    ranges.retain(|event| event.kind == "range");
    ranges.sort_by_key(|range| (range.start_ns, range.depth));
    ranges.iter().map(|range| (range.name.clone(), range.duration_ns() / 1000)).collect()
}

/// An event from words such as `B first 10`. The name `-` stands for none.
fn edge(words: &str) -> Value {
    let [phase, name, time] = Vec::from_iter(words.split(' '))[..] else { panic!("{words}") };
    let name = Some(name).filter(|name| *name != "-");
    json!({ "ph": phase, "name": name, "ts": time.parse::<u64>().unwrap(), "pid": 1, "tid": 1, "id": 7 })
}

#[test]
fn edges_at_one_time_find_their_partners() {
    for (edges, expected) in [
        ("B b 10,E b 30,B a 0,E a 10", "a 10,b 20"),
        ("B b 10,E - 30,B a 0,E - 10", "a 10,b 20"),
        ("B a 10,E a 30,B a 0,E a 10", "a 10,a 20"),
        ("b a 10,e a 30,b a 0,e a 10", "a 10,a 20"),
        ("E a 9,E z 5,B z 5,B a 0", "a 9,z 0"),
        ("B inner 0,E inner 5,B outer 0,E outer 9", "outer 9,inner 5"),
        ("B outer 0,B inner 0,E outer 9,E inner 9", "outer 9,inner 9"),
        // A range without length stays one, in a file that is sorted or not.
        ("B a 0,B z 5,E - 5,E - 9", "a 9,z 0"),
        ("B b 20,E - 30,B a 0,B z 5,E - 5,E - 9", "a 9,z 0,b 10"),
        // Ends may be called anything.
        ("B b 20,E end 30,B a 0,B z 5,E end 5,E end 9", "a 9,z 0,b 10"),
        // The file begins inside a range.
        ("E a 0,B a 0,E a 9", "a 9"),
    ] {
        let ranges = ranges_of(&Vec::from_iter(edges.split(',').map(edge)));
        let ranges = Vec::from_iter(ranges.iter().map(|(name, us)| format!("{name} {us}")));
        assert_eq!(ranges.join(","), expected, "{edges}");
    }
}

#[test]
fn an_id_is_kept_apart_by_its_scope_and_ends_in_its_own_process_first() {
    let with = |words, key: &str, value: Value| {
        let mut event = edge(words);
        event[key] = value;
        event
    };
    let durations =
        |events: &[Value]| Vec::from_iter(ranges_of(events).into_iter().map(|one| one.1));
    for (key, one, other) in [("scope", json!("x"), json!("y")), ("pid", json!(1), json!(2))] {
        let events = [
            with("b a 0", key, one.clone()),
            with("b a 10", key, other.clone()),
            with("e a 20", key, one),
            with("e a 500", key, other),
        ];
        assert_eq!(durations(&events), [20, 490], "{key}");
    }
    assert_eq!(durations(&[edge("b call 0"), with("e call 50", "pid", json!(2))]), [50]);
}

#[test]
fn what_is_not_read_is_told_once_for_a_folder() {
    let sandbox = Sandbox::default();
    for (file, phases) in [("a.json", "s f P"), ("b.json", "P N P")] {
        let unread = phases.split(' ').map(|phase| edge(&format!("{phase} x 1")));
        let events = Vec::from_iter(unread.chain([edge("i tick 1"), json!({})]));
        std::fs::write(sandbox.path(file), json!(events).to_string()).unwrap();
    }
    let warnings = sandbox.stats_of(".").warnings;
    assert_eq!(warnings.len(), 1);
    assert_eq!(
        warnings[0]["subject"],
        "CPU samples (phase P): 3; points of flows that join no two threads of the host: 2; object events (phases N, O and D): 1"
    );
    holding(json!([edge("P x 1")]).to_string()).viewer("stats a.json").refuses("(phase P): 1");
}

#[test]
fn fields_and_values_that_are_not_read_are_counted() {
    let sandbox = holding(
        r#"{"stackFrames":{"7":{"name":"outer"},"8":{"name":"inner","parent":"7"}},"traceEvents":[
        {"ph":"X","name":"send","ts":0,"dur":2,"sf":8,"esf":7,"args":{}},
        {"ph":"X","name":"take","ts":3,"dur":2,"tdur":1,"args":[1]},
        {"ph":"i","name":"tick","ts":4,"stack":["0x10"],"ticount":9,"args":null},
        {"ph":"i","name":"tock","ts":5,"stack":[]},
        {"ph":"C","name":"queue","ts":6,"args":{"length":3,"mode":"full","parts":[1]}}]}"#,
    );
    let warnings = sandbox.stats_of("a.json").warnings;
    assert_eq!(warnings.len(), 1);
    assert_eq!(
        Vec::from_iter(warnings[0]["subject"].as_str().unwrap().split("; ")),
        [
            "stackFrames: 2",
            "values of counters that are not numbers: 2",
            "CPU times of events (tts and tdur): 1",
            "instruction counts of events (ticount and tidelta): 1",
            "stacks of events (sf and stack): 2",
            "arguments that are not an object: 1",
        ]
    );
}

#[test]
fn an_unusable_temporary_folder_is_named() {
    let sandbox = holding(GENERAL);
    sandbox.viewer("stats a.json").env("TMPDIR", "absent").refuses("room in TMPDIR (absent)");
    let long = Vec::from_iter((0..2000).map(|time| edge(&format!("i tick{time} {time}"))));
    std::fs::write(sandbox.path("a.json"), json!(long).to_string()).unwrap();
    let script =
        "mkdir small && mount -t tmpfs -o size=4k none small && TMPDIR=small $0 stats a.json";
    let mut full = sandbox.untraced("unshare");
    full.args(["-rm", "sh", "-c", script]).arg(viewer_path()).refuses("TMPDIR (small): No space");
}

/// Compares all but what the format cannot hold: how the recording ended, and what it cost.
#[track_caller]
fn assert_reads_back(sandbox: &Sandbox) {
    sandbox.viewer("export trace.msgpack --format chrome -o a.json").ok();
    for report in ["names", "tree"] {
        let [recorded, read] = ["trace.msgpack", "a.json"].map(|file| {
            let ran = sandbox.viewer(&format!("stats --format json -r {report} {file}")).ok();
            ran.stdout.parse::<Value>().unwrap()
        });
        for part in ["ranges", "marks", "gpu_operations", "api_calls"] {
            assert_eq!(recorded[part], read[part], "{part}");
        }
    }
}

#[test]
fn recorded_gpu_work_reads_back() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.record("--gpu-activity", Device::puppet());
    Puppet::play(Device::over("12.9").serve(&mut command), Device::WORKLOAD);
    assert_reads_back(&sandbox);
}

fn commands() -> impl Strategy<Value = Vec<String>> {
    let domain = || prop::sample::select(vec!["-", "-", "one", "two"]);
    let event =
        (prop::sample::select(vec!['p', 'p', 'm', 's']), domain(), 0..2, "[ab\"\\\\é]{1,2}");
    let command = prop_oneof![
        8 => event.prop_map(|(kind, domain, category, name)| format!("event {kind} A {domain} {category} 0 2 -5 {name}")),
        6 => domain().prop_map(|domain| format!("pop {domain}")),
        2 => (0..4).prop_map(|which| format!("end {which}")),
        1 => (0..3).prop_map(|thread| format!("on {thread}")),
        1 => (1..3000).prop_map(|count| format!("burst {count}")),
    ];
    prop::collection::vec(command, 1..120)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::with_cases(40)
    })]

    #[test]
    fn our_export_read_back_gives_the_same_statistics(commands in commands()) {
        let (sandbox, starts) = (Sandbox::default(), "event s A - 0 0 0 0 first\n".repeat(4));
        Puppet::play(&mut sandbox.traced(Puppet::path()), &(starts + &commands.join("\n")));
        assert_reads_back(&sandbox);
    }
}
