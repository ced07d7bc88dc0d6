//! What a release stored reads the same in every later one. Outputs may gain fields.

use nvtx_protocol::header::VERSION;
use nvtx_protocol::record::Record;
use nvtx_tests::{Run, Sandbox, kept_path, kept_trace};
use serde_json::Value;
use std::path::PathBuf;

const TRACES: [&str; 12] = [
    "tallied",
    "sampled",
    "mapped",
    "ring",
    "piped",
    "extended",
    "gpu",
    "killed",
    "hung-gpu",
    "hung-graph",
    "dependencies",
    "memory",
];

fn values(json: &[u8]) -> Value {
    serde_json::Deserializer::from_slice(json).into_iter::<Value>().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            for (field, expected) in expected {
                let found = found.get(field).unwrap_or_else(|| panic!("{place} lacks {field}"));
                assert_holds(found, expected, &format!("{place}.{field}"));
            }
        }
        (Value::Array(found), Value::Array(expected)) => {
            assert_eq!(found.len(), expected.len(), "{place}");
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_holds(found, expected, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn a_trace_of_every_version_reads_as_it_always_did() {
    let sandbox = Sandbox::default();
    for name in (1..=VERSION).flat_map(|version| TRACES.map(|kind| format!("v{version}-{kind}"))) {
        std::fs::copy(kept_path(&format!("{name}.msgpack.zst")), sandbox.path("trace.msgpack"))
            .unwrap();
        let events = sandbox.viewer("export --format jsonl trace.msgpack").ok().stdout;
        let expected = kept_trace(&format!("{name}.jsonl.zst"));
        assert_holds(&values(events.as_bytes()), &values(&expected), &name);

        let stats = sandbox.stats();
        let counts =
            stats.warning_counts().into_iter().map(|(code, count)| format!("{code} {count}\n"));
        let expected = std::fs::read_to_string(kept_path(&format!("{name}.warnings"))).unwrap();
        assert_eq!(counts.collect::<String>(), expected, "{name}");
    }
}

#[test]
fn the_traces_hold_every_kind_of_record() {
    let bytes = TRACES.map(|kind| kept_trace(&format!("v{VERSION}-{kind}.msgpack.zst"))).concat();
    let is_missing = |kind: &&&str| {
        let key = [&[0x81, 0xa0 | kind.len() as u8], kind.as_bytes()].concat();
        !bytes.windows(key.len()).any(|window| window == key)
    };
    assert_eq!(Record::KINDS.iter().find(is_missing), None);
}

/// Three ranks make 12 steps, in which rank 1 solves for 20 ms longer and all of them load for 10 ms.
#[test]
fn summaries_of_every_later_version_still_give_their_findings() {
    for version in [2, 3] {
        let sandbox = Sandbox::default();
        std::fs::write(
            sandbox.path("lines"),
            kept_trace(&format!("v{version}-late.summary.jsonl.zst")),
        )
        .unwrap();
        let explained = sandbox.explain("lines");
        let findings = explained["findings"].as_array().unwrap().iter();
        let found = Vec::from_iter(findings.map(|finding| [&finding["code"], &finding["range"]]));
        assert_eq!(found, [["straggler", "solve"], ["data_loading", "load batch"]], "{version}");
        assert_eq!(
            (&explained["step"]["name"], &explained["step"]["count"]),
            (&"step".into(), &12.into())
        );
        assert!(sandbox.viewer("explain lines").ok().stdout.contains("10.0 ms"));
        assert!(sandbox.viewer("ranks lines").ok().stdout.starts_with("Stragglers: rank 1."));
    }
}

#[test]
fn a_baseline_and_a_summary_still_stand_for_their_trace() {
    let (sandbox, trace) = (Sandbox::default(), kept_path("v1-gpu.msgpack.zst"));
    let answer = |words: &str, files: &[&PathBuf]| -> Value {
        serde_json::from_str(&sandbox.viewer(words).args(files).ok().stdout).unwrap()
    };
    let diff = |base| answer("diff --format json", &[base, &trace])["ranges"].clone();
    assert_eq!(diff(&trace).as_array().unwrap().len(), 5);
    assert_eq!(diff(&kept_path("v1-gpu.baseline.json")), diff(&trace));

    let ranks = |file| answer("ranks --format json", &[file])["ranges"].clone();
    assert_eq!(ranks(&trace).as_array().unwrap().len(), 5);
    assert_eq!(ranks(&kept_path("v1-gpu.summary.jsonl")), ranks(&trace));
}
