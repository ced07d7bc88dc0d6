//! Paths that differ stay different without their folders, and are the same in every export.

use super::{export, formats, page_data};
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

/// Both users have a file of each name. The later one in the alphabet comes first in time.
fn written() -> Sandbox {
    let range = |name, ts, dur, args| json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur, "args": args });
    let counter = |name, value| json!({ "ph": "C", "name": name, "pid": 1, "ts": 0, "args": { "value": value } });
    let events = json!([
        range("/w/user_two/my runs/util.py(1): f", 0, 5, json!({ "in": "/home/user_two" })),
        range("/w/user_one/lr=0.1/util.py(1): f", 10, 7, json!({ "in": "/home/user_one" })),
        range(
            "/w/user_one/main.py",
            20,
            1,
            json!({ "/home/user_one/x": 1, "/home/user_two/x": 2 })
        ),
        counter("/home/user_one/queue", 1),
        counter("/home/user_two/queue", 2),
    ]);
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("whole"), events.to_string()).unwrap();
    sandbox
}

fn exported(sandbox: &Sandbox, arguments: &str, field: &str) -> Vec<Value> {
    let lines = sandbox.viewer(&format!("export --format jsonl {arguments}")).ok().stdout;
    let events = lines.lines().map(|line| line.parse::<Value>().unwrap());
    events.filter(|event| event["kind"] == "range").map(|event| event[field].clone()).collect()
}

#[test]
fn shortened_paths_merge_no_rows_no_counters_and_no_fields() {
    let sandbox = written();
    for format in formats(&sandbox) {
        let bytes = export(&sandbox, "whole", &format, &[]);
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("user_one") && !text.contains("user_two"), "{format}");
    }
    export(&sandbox, "whole", "msgpack", &[]);
    let stats = sandbox.stats_of("out");
    assert_eq!(stats.row("...A/util.py(1): f")["total_ns"], 7000);
    assert_eq!(stats.row("...B/util.py(1): f")["total_ns"], 5000);
    assert_eq!((stats.count(".../main.py"), stats.counters.len()), (1, 2));
    for input in ["whole", "out"] {
        assert_eq!(exported(&sandbox, input, "payload")[2], json!({ "...A/x": 1, "...B/x": 2 }));
    }
}

#[test]
fn a_path_has_the_same_name_in_a_cut_and_when_it_is_grouped() {
    let sandbox = written();
    let name = "...B/util.py(1): f";
    assert_eq!(exported(&sandbox, "whole --to 5us", "name"), [name]);
    assert_eq!(exported(&sandbox, "whole --from 5us --group", "name")[0], "...A/util.py(#): f");
    let by_field = exported(&sandbox, "whole --to 5us --group-by in", "name")[0].to_string();
    assert!(by_field.contains(name) && by_field.matches("...B").count() == 2, "{by_field}");
    let page = page_data(&sandbox, "whole", &["--to=5us".into()]);
    let row = &page["stats"][0]["names"]["ranges"][0];
    assert_eq!((&row["name"], &row["self_ns"]), (&name.into(), &5000.into()));
}
