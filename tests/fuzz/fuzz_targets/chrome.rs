//! Any text as a Chrome JSON trace, through the analyses of GPU work and back out.

#![no_main]

use libfuzzer_sys::fuzz_target;
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::gpu::{backward_pairs, backward_rows};
use nvtx_analysis::job::Job;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_trace::model::Trace;
use nvtx_viewer::page::TraceView;
use nvtx_viewer::{export, report};
use rustix::fs::{MemfdFlags, memfd_create};
use std::io::Write;
use std::os::fd::AsRawFd;

fuzz_target!(
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |bytes: &[u8]| {
        let mut file = std::fs::File::from(memfd_create("trace", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(bytes).unwrap();
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let Ok(trace) = Trace::open(&[path.into()], &()) else { return };
        let (filter, mut out) = (Filter::default().with_fewer_names(&trace), std::io::sink());
        let stats = Stats::of(&trace, &filter, Breakdown::Names, &());
        let job = Job::new(&trace, &filter, &());
        let explanation = Explanation::of_job(&job, &filter);
        report::write_summary(&mut out, &trace, &stats, Some(&job), &explanation, false).unwrap();
        backward_rows(&trace, &filter, &backward_pairs(&trace, &filter, &()).0);
        export::write_chrome(&mut out, &trace, &filter, &()).unwrap();
        TraceView::new(trace, Filter::default(), &()).info();
    }
);
