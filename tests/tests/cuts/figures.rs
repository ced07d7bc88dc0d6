//! What is read from an export is true of the trace that it was made from, or is not shown.

use super::job::Origin;
use super::native::LOST_TICKS;
use super::{export, page_data, written};
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};

/// Writes steps in which the GPU runs `small` and `large`, and then idles for `idle_us`.
fn steps(idle_us: u64) -> Sandbox {
    let mut events = Vec::new();
    for step in 0..10 {
        let start = step * (10_000 + idle_us);
        let mut add = |name, category, tid, offset, dur, correlation| {
            let args = json!({ "correlation": correlation, "device": 0, "stream": 7 });
            events.push(json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": tid, "ts": start + offset, "dur": dur, "args": args }));
        };
        add("step", "cpu_op", 1, 0, 10_000 + idle_us, 0);
        for (name, offset, length, correlation) in
            [("small", 0, 1000, 2 * step + 1), ("large", 1000, 9000, 2 * step + 2)]
        {
            add("cudaLaunchKernel", "cuda_runtime", 1, offset + 1, 1, correlation);
            add(name, "kernel", 7, offset + 5, length, correlation);
        }
    }
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("whole"), json!(events).to_string()).unwrap();
    sandbox
}

#[test]
fn no_command_takes_the_work_that_was_cut_for_idle_time() {
    let sandbox = steps(0);
    assert_eq!(sandbox.stats_of("whole").gpu["devices"][0]["idle_ns"], 0);
    sandbox.viewer("export whole --range small -o cut.msgpack").ok();
    sandbox.viewer("export cut.msgpack --to 1s -o twice.msgpack").ok();
    std::fs::write(sandbox.path("rules.toml"), "[[rule]]\nforbid = 'gpu_idle'").unwrap();
    for cut in ["cut.msgpack", "twice.msgpack"] {
        sandbox.viewer(&format!("reduce {cut} -o {cut}.json")).ok();
        for input in [cut, &format!("{cut}.json")] {
            let said = sandbox.viewer(&format!("explain {input}")).ok().stdout;
            assert!(said.contains("No finding: none can be told from an excerpt"), "{said}");
        }
        let first_look = sandbox.viewer(cut).ok().stdout;
        assert!(!first_look.contains("Findings") && first_look.contains("[cut_with_gaps]"));
        let gpu = sandbox.stats_of(cut).gpu;
        assert_eq!((&gpu["devices"][0]["idle_ns"], &gpu["idle_gaps"]), (&Value::Null, &json!([])));
        let checked = sandbox.viewer(&format!("check {cut} --rules rules.toml")).run();
        assert!(!checked.status.success() && checked.stdout.contains("it needs a whole trace"));
        let compared = sandbox.viewer(&format!("diff whole {cut}")).ok().stdout;
        assert!(compared.contains("GPU operation") && !compared.contains("time of the GPUs"));
    }
    let page = page_data(&sandbox, "whole", &["--range=small".into()]);
    assert_eq!(page["stats"][0]["names"]["gpu"]["idle_gaps"], json!([]));
    assert_eq!(page["findings"], json!([]));
    assert_eq!(page["info"]["warnings"][0]["code"], "cut_with_gaps");
}

#[test]
fn a_cut_by_time_keeps_its_findings_and_its_idle_time() {
    let sandbox = steps(10_000);
    export(&sandbox, "whole", "msgpack", &["--to=150ms".into()]);
    assert_eq!(sandbox.explain("out")["findings"][0]["code"], "gpu_idle");
    let stats = sandbox.stats_of("out");
    assert_eq!(stats.gpu["devices"][0]["idle_ns"], 70_000_000);
    assert_eq!((stats.warning_counts(), stats.filters.len()), (vec![], 1));
}

#[test]
fn only_an_export_of_everything_gives_a_share_of_missed_samples() {
    let (sandbox, _) = written(1, Origin::Native);
    let first_look = |arguments: &[String]| {
        export(&sandbox, "whole", "msgpack", arguments);
        sandbox.viewer("out").ok().stdout
    };
    let missed =
        |text: &str| text.lines().rfind(|line| line.contains("missed")).unwrap().to_owned();
    let uncut = first_look(&[]);
    assert_eq!(missed(&uncut), missed(&sandbox.viewer("whole").ok().stdout));
    assert!(uncut.contains("% of all") && !uncut.contains("excerpt ="), "{uncut}");
    let cut = first_look(&["--to=200us".into()]);
    assert!(missed(&cut).contains(&format!("{LOST_TICKS} (since the recording began")), "{cut}");
    assert!(!cut.contains("% of all") && !cut.contains("own CPU time"), "{cut}");
}

#[test]
fn states_locks_and_regions_do_not_come_back_from_chrome_as_ranges() {
    let (sandbox, _) = written(2, Origin::Native);
    export(&sandbox, "whole", "chrome", &[]);
    let [whole, read] = ["whole", "out"].map(|file| sandbox.stats_of(file));
    let counts = |rows: &[Value]| {
        let mut counts = Vec::from_iter(rows.iter().map(|row| row["count"].as_u64()));
        counts.sort();
        counts
    };
    assert_eq!(counts(&read.ranges), counts(&whole.ranges));
    assert_eq!(read.warned("unread_data"), 1);
}

/// There are enough of them for a parent and its child to fall into different batches.
#[test]
fn a_parent_with_the_times_of_its_child_is_its_parent_again_after_sqlite() {
    let nest = |index: u64| {
        (0..5).map(move |depth| {
            let mut range = json!({ "ph": "X", "name": format!("level {depth}"), "pid": 1, "tid": 1, "ts": 10 * index, "dur": 5 });
            if depth == index % 7 {
                range["args"] = json!({ "index": index });
            }
            range
        })
    };
    let sandbox = Sandbox::default();
    let events = Value::from_iter((0..30_000).flat_map(nest));
    std::fs::write(sandbox.path("whole"), events.to_string()).unwrap();
    export(&sandbox, "whole", "sqlite", &[]);
    let read = sandbox.stats_of("out -r tree");
    assert_eq!(read.ranges, sandbox.stats_of("whole -r tree").ranges);
    assert_eq!(read.ranges.len(), 5);
}
