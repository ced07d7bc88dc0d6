//! Our own traces, when their file has lost its end.

use nvtx_analysis::filter::Filter;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_protocol::frame::Frame;
use nvtx_tests::{Puppet, Run, Sandbox};
use nvtx_trace::model::Trace;
use std::path::Path;

const SCRIPT: &str = "push outer; burst 300000; pop";

/// Where each chunk but the first begins.
fn boundaries(path: &Path) -> Vec<u64> {
    let bytes = std::fs::read(path).unwrap();
    let first = nvtx_trace::input::find_frame(&bytes).unwrap();
    let next = |at: &usize| Some(at + Frame::parse(bytes.get(*at..)?)?.total_bytes());
    let starts = std::iter::successors(Some(first), next).skip(1);
    starts.take_while(|at| *at < bytes.len()).map(|at| at as u64).collect()
}

fn truncate(path: &Path, length: u64) {
    std::fs::File::options().write(true).open(path).unwrap().set_len(length).unwrap();
}

fn codes(trace: &Trace) -> Vec<String> {
    let stats = Stats::of(trace, &Filter::default(), Breakdown::Names, &());
    stats.walk_result.warnings.into_iter().map(|warning| warning.code).collect()
}

#[test]
fn a_trace_that_lacks_whole_chunks_is_cut_and_its_program_is_not_blamed() {
    for flags in ["", "--max-size 8MB --when-full keep-newest"] {
        let sandbox = Sandbox::default();
        Puppet::play(&mut sandbox.record(flags, Puppet::path()), SCRIPT);
        sandbox.viewer("export trace.msgpack -o excerpt.msgpack").ok();
        for path in ["trace.msgpack", "excerpt.msgpack"].map(|name| sandbox.path(name)) {
            let open = || Trace::open(std::slice::from_ref(&path), &()).unwrap();
            assert_eq!(codes(&open()), [""; 0]);
            let lengths = boundaries(&path);
            assert!(lengths.len() > 3);
            for length in lengths.into_iter().rev() {
                truncate(&path, length);
                let codes = codes(&open());
                let has = |code: &str| codes.iter().any(|found| found == code);
                assert!(
                    has("trace_cut") && !has("process_cut_short"),
                    "{path:?} {length}: {codes:?}"
                );
            }
        }
    }
}

#[test]
fn a_trace_that_is_truncated_after_it_was_opened_is_cut() {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), SCRIPT);
    let path = sandbox.path("trace.msgpack");
    let trace = Trace::open(std::slice::from_ref(&path), &()).unwrap();
    truncate(&path, *boundaries(&path).last().unwrap());
    assert_eq!(codes(&trace), ["trace_cut", "unfinished_ranges"]);
}

/// A writer takes room, and only then lengthens the file.
#[test]
fn a_program_that_is_killed_while_it_takes_room_leaves_no_cut_trace() {
    const CURSOR_OFFSET: usize = nvtx_protocol::header::CONTROL_OFFSET + 8;
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), "push outer; burst 1000; raise 9");
    let mut bytes = std::fs::read(sandbox.path("trace.msgpack")).unwrap();
    let taken = bytes.len() as u64 + (1 << 20);
    bytes[CURSOR_OFFSET..][..8].copy_from_slice(&taken.to_le_bytes());
    std::fs::write(sandbox.path("trace.msgpack"), bytes).unwrap();
    let stats = sandbox.stats();
    assert_eq!(stats.warning_counts(), [("process_cut_short", 1), ("unfinished_ranges", 1)]);
}
