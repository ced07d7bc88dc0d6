//! Puts the calls of the GPU's API on their threads.

use super::launches::Delays;
use super::operation::{NO_LAUNCHER, Operation};
use super::process::GpuProcess;
use super::tracks::Tracks;
use crate::clock::Segment;
use crate::index::LaunchRow;
use crate::spill::{Sorter, Table};
use foldhash::HashMap;
use nvtx_protocol::gpu::Launch;

/// The calls whose function is known, in order of start. Each delay lies inside its call.
pub fn place_calls(
    process: GpuProcess,
    rows: &Table<LaunchRow>,
    delays: &Delays,
    tracks: &mut impl Tracks,
) -> Table<Operation> {
    let mut calls = Sorter::new(|call: &Operation| (call.start_ns, call.correlation));
    let mut call_sites = HashMap::default();
    let mut delay_sites = HashMap::default();
    let mut recent = Segment::default();
    for launch in rows.iter().map(Launch::from) {
        let Launch { correlation, tid, start, length, name: Some(name), .. } = launch else {
            continue;
        };
        let (start_ns, end_ns) = process.clock.span_near(start, length, &mut recent);
        let thread = tracks.thread(tid, start_ns);
        let call = Operation {
            start_ns,
            end_ns,
            launch_ns: start_ns,
            launch_length: 0,
            launcher: NO_LAUNCHER,
            site: *call_sites
                .entry((thread, name))
                .or_insert_with(|| tracks.add_call(thread, name)),
            correlation,
            id: 0,
        };
        calls.push(call);
        for (cause, [start, end]) in delays.inside(&launch) {
            let site = delay_sites.entry((thread, cause));
            let site = *site.or_insert_with(|| tracks.add_delay(thread, cause));
            let (start_ns, end_ns) = process.clock.span_near(start, end - start, &mut recent);
            calls.push(Operation { start_ns, end_ns, launch_ns: start_ns, site, ..call });
        }
    }
    calls.finish()
}
