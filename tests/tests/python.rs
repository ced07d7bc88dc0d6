//! Python programs, with only `NVTX_INJECTION64_PATH` set.

use nvtx_tests::{Run, Sandbox, cache, python, root};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;

fn script(name: &str) -> PathBuf {
    root().join("tests/python").join(name)
}

#[test]
fn each_form_of_annotation_is_recorded() {
    let sandbox = Sandbox::default();
    sandbox.traced(python()).arg(script("annotated.py")).ok().silently();
    let events = sandbox.export();
    let rounds = ["decorated", "managed", "marked"].repeat(3);
    assert_eq!(events.names(), [&rounds[..], &["unnamed", "pushed", "started"]].concat());
    let [decorated, managed, marked, ..] = &events.0[..] else { unreachable!() };
    assert_eq!(
        (decorated.domain.as_str(), decorated.category_name.as_deref()),
        ("app", Some("compute"))
    );
    assert_eq!(decorated.color.map(|argb| argb & 0xff_ffff), Some(0xff_0000));
    assert_eq!(
        (managed.depth, managed.category_name.as_deref(), &managed.payload),
        (1, Some("io"), &json!(7))
    );
    assert!(
        decorated.contains(managed) && managed.contains(marked) && marked.payload == json!(2.5)
    );
    let started = events.one("started");
    assert!(started.end_tid.is_some_and(|tid| tid != started.tid) && started.domain.is_empty());
    assert_eq!(sandbox.stats().warning_counts(), []);
}

#[test]
fn the_module_profiles_every_call() {
    let sandbox = Sandbox::default();
    sandbox.traced(python()).args(["-m", "nvtx"]).arg(script("plain.py")).ok().silently();
    let events = sandbox.export();
    let calls_of = |function: &str| {
        events
            .0
            .iter()
            .filter(|event| event.name.ends_with(&format!("({function})")))
            .collect::<Vec<_>>()
    };
    let (branches, leaves) = (calls_of("branch"), calls_of("leaf"));
    assert_eq!((branches.len(), leaves.len()), (2, 4));
    for (index, leaf) in leaves.into_iter().enumerate() {
        let branch = branches[index / 2];
        assert!(
            branch.contains(leaf) && leaf.depth == branch.depth + 1 && leaf.domain == "nvtx.py"
        );
    }
}

#[test]
fn multiprocessing_workers_land_in_one_trace() {
    for arguments in
        [&["fork"][..], &["spawn"], &["forkserver"], &["fork", "quiet"], &["spawn", "quiet"]]
    {
        let sandbox = Sandbox::default();
        sandbox.traced(python()).arg(script("workers.py")).args(arguments).ok().silently();
        let mut counts: BTreeMap<_, u32> = BTreeMap::new();
        for event in sandbox.export().0 {
            *counts.entry((event.name, event.depth, event.pid)).or_default() += 1;
        }
        let found: Vec<_> = counts
            .iter()
            .map(|((name, depth, _), count)| (name.as_str(), *depth, *count))
            .collect();
        let parent = vec![("parent", 0, 1); 2 - arguments.len()];
        assert_eq!(
            found,
            [parent, vec![("part", 1, 50); 4], vec![("task", 0, 50); 4]].concat(),
            "{arguments:?}"
        );
        assert_eq!(sandbox.files(), ["trace.msgpack"]);
    }
}

#[test]
fn numba_pushes_a_registered_string() {
    let sandbox = Sandbox::default();
    let ran = sandbox
        .traced(python())
        .arg(script("jitted.py"))
        .arg(cache("nvtx/13/lib/libnvtx3interop.so.1"))
        .ok();
    assert_eq!(ran.silently(), "10000\n");
    let stats = sandbox.stats_of("trace.msgpack -r tree");
    let rows: Vec<_> = stats
        .ranges
        .iter()
        .map(|row| json!([row["name"], row["domain"], row["depth"], row["count"]]))
        .collect();
    assert_eq!(rows, [json!(["jitted", "numba", 0, 5000]), json!(["jitted", "numba", 1, 5000])]);
}

#[test]
fn payloads_and_counters_come_back_equal() {
    let sandbox = Sandbox::default();
    let printed = sandbox.traced(python()).arg(script("payloads.py")).ok().silently();
    let mut found: BTreeMap<String, Vec<serde_json::Value>> = BTreeMap::new();
    for event in sandbox.export().0 {
        found.entry(event.name).or_default().push(if event.kind == "counter" {
            event.value
        } else {
            event.payload
        });
    }
    assert_eq!(found, serde_json::from_str(&printed).unwrap());
    assert_eq!(sandbox.stats().warning_counts(), []);
}

#[test]
fn nccl_gives_its_time_by_message_size() {
    for version in ["2.21", "2.30"] {
        let sandbox = Sandbox::default();
        sandbox
            .traced(python())
            .arg(script("nccl_calls.py"))
            .arg(cache(&format!("nccl/{version}/lib/libnccl.so.2")))
            .ok();
        let events = sandbox.export();
        let reductions = events.named("ncclAllReduce");
        let sizes: Vec<_> =
            reductions.iter().map(|range| &range.payload["Message size [bytes]"]).collect();
        assert_eq!(sizes, [1024, 1024, 4 << 20], "{events:#?}");
        // Without a GPU, NCCL never registers the names of its operations.
        assert!(
            reductions[0].payload["Reduction operation"]["undecoded"]
                .as_str()
                .unwrap()
                .starts_with("02000000")
        );
        let mut grouped = sandbox
            .viewer("stats trace.msgpack --format json --range ncclAllReduce@NCCL --group-by");
        let stats: nvtx_tests::Stats =
            serde_json::from_str(&grouped.arg("message size").ok().stdout).unwrap();
        assert_eq!(stats.count("ncclAllReduce (Message size [bytes] = 1024)"), 2);
        assert_eq!(stats.count("ncclAllReduce (Message size [bytes] = 4194304)"), 1);
    }
}
