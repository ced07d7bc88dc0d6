//! Any bytes, through every output that is made from a trace.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::job::Job;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_protocol::frame::{FRAME_BYTES, Frame};
use nvtx_trace::input;
use nvtx_trace::model::Trace;
use nvtx_viewer::timeline::Timeline;
use nvtx_viewer::{export, report};
use rustix::fs::{MemfdFlags, memfd_create};
use std::io::Write;

/// Checksums would stop nearly every mutation before the decoder.
fn without_seals(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for at in 0..bytes.len() {
        if let Some(frame) = Frame::parse(&bytes[at..]) {
            bytes[at..][..FRAME_BYTES].copy_from_slice(&Frame { seal: None, ..frame }.encode());
        }
    }
    bytes
}

fuzz_target!(
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |bytes: &[u8]| {
        let choice = bytes.len();
        let mut file = std::fs::File::from(memfd_create("trace", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(&if choice.is_multiple_of(7) { bytes.to_vec() } else { without_seals(bytes) }).unwrap();
        let Ok(source) = input::from_file("trace".as_ref(), file) else { return };
        let (trace, mut out) = (Trace::from_sources(vec![source]).unwrap(), std::io::sink());
        let middle = trace.span.0.midpoint(trace.span.1);
        let from_ns = choice.is_multiple_of(11).then_some(middle);
        let filter = Filter { group: choice.is_multiple_of(2), skip: choice % 5 / 4, from_ns, ..Filter::default() };
        let breakdown = [Breakdown::Names, Breakdown::Threads, Breakdown::Tree][choice % 3];
        let stats = Stats::of(&trace, &filter, breakdown, &());
        let job = Job::new(&trace, &filter, &());
        let explanation = Explanation::of_job(&job, &filter);
        report::write_summary(&mut out, &trace, &stats, Some(&job), &explanation, false).unwrap();
        report::write_stats(&mut out, &trace, &stats, report::Format::Json).unwrap();
        export::write_jsonl(&mut out, &trace, &filter, &()).unwrap();
        export::write_svg(&mut out, &trace, &Timeline::of(&trace, &filter, &()), &filter).unwrap();
        Timeline::coarse(&trace, &filter, middle..middle + choice as u64 % 2);
    }
);
