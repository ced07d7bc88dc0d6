//! The format is what `docs/format.md` says.

use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_settings::KEYS;
use nvtx_tests::{Puppet, Run, Sandbox, program, python, root};

fn page(name: &str) -> String {
    std::fs::read_to_string(root().join("docs").join(name)).unwrap()
}

#[test]
fn the_documented_python_reader_agrees_with_the_viewer() {
    let text = page("format.md");
    let reader = text.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    for sink in ["mapped", "stream"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.traced("sh");
        command.args(["-c", "$0 && $1 && $2"]).args([
            program("core_calls.c"),
            program("bad_calls.c"),
            Puppet::path(),
        ]);
        let script = "push all; start a; numbered 9000; sleep 150; on 1; burst 9000; end 0; on 0; pop; sleep 300; raise 9";
        Puppet::play(command.env("NVTX_TRACE_SINK", sink).env("NVTX_TRACE_JOB", "a"), script);

        let printed = sandbox.untraced(python()).args(["-c", reader, "trace.msgpack"]).ok().stdout;
        let parse = |line: &str| {
            let fields: Vec<_> = line.splitn(4, '\t').collect();
            (
                fields[0].parse().unwrap(),
                fields[1].parse().unwrap(),
                fields[3].to_owned(),
                fields[2].parse().unwrap(),
            )
        };
        let mut theirs: Vec<(u32, u32, String, u64)> = printed.lines().map(parse).collect();
        let ranges = sandbox
            .export()
            .0
            .into_iter()
            .filter(|event| event.style == "push_pop" && !event.unfinished);
        let mut ours: Vec<_> = ranges
            .map(|range| (range.pid, range.tid, range.name.clone(), range.duration_ns()))
            .collect();
        theirs.sort();
        ours.sort();
        assert!(ours.len() > 9000 && ours.len() == theirs.len());
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!((ours.0, ours.1, &ours.2), (theirs.0, theirs.1, &theirs.2));
            assert!(ours.3.abs_diff(theirs.3) <= 200 + ours.3 / 100, "{ours:?} {theirs:?}");
        }
    }
}

#[test]
fn the_manual_lists_every_setting_and_counter() {
    let (recording, warnings) = (page("recording.md"), page("warnings.md"));
    KEYS.iter()
        .for_each(|key| assert!(recording.contains(&format!(" `{}`", key.name)), "{}", key.name));
    Diagnostic::ALL.iter().for_each(|diagnostic| {
        assert!(warnings.contains(&format!("`{}`", diagnostic.code())), "{diagnostic:?}")
    });
    for code in <nvtx_trace::Code as strum::IntoEnumIterator>::iter().map(<&str>::from) {
        assert!(warnings.contains(&format!("`{code}`")), "{code}");
    }
}

/// `metrics` may not import `protocol`, so each spells these itself.
#[test]
fn readers_know_metrics_by_the_names_that_the_library_writes() {
    use nvtx_protocol::measured::{CPU_PREFIX, GPU_TIME, PRESETS};
    assert_eq!((CPU_PREFIX, GPU_TIME), (nvtx_devices::cpu::PREFIX, nvtx_devices::GPU_TIME));
    assert_eq!(nvtx_devices::activity::GRAPH_NAME, nvtx_protocol::gpu::GRAPH_NAME);
    assert_eq!(nvtx_devices::preset_names().collect::<Vec<_>>(), PRESETS);
}
