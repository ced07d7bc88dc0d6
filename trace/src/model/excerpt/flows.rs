//! Finds the arrows of which an excerpt has both ends.

use super::gathered::Gathered;
use super::plan::Excerpt;
use foldhash::HashMap;
use nvtx_protocol::flow::FlowEnd;

/// By the index of the thread that must write them.
pub type KeptEnds = HashMap<usize, Vec<FlowEnd>>;

/// `processes` has what is kept of each. An arrow brings no thread into the excerpt.
pub fn kept_ends(excerpt: &Excerpt, processes: &[Gathered]) -> KeptEnds {
    let is_kept = |(thread, time_ns, _): (usize, u64, bool)| {
        let process = &processes[excerpt.trace.track_groups[thread].process];
        // An arrow often leaves at a range's very end, which the range does not cover.
        let ends_range = || {
            excerpt.window.contains(&time_ns) && excerpt.covers(thread, time_ns.saturating_sub(1))
        };
        process.groups.contains(&thread) && (excerpt.covers(thread, time_ns) || ends_range())
    };
    let mut kept = KeptEnds::default();
    let mut count = 0;
    for flow in excerpt.trace.flows.iter() {
        let source = (flow.from_thread as usize, flow.from_ns, true);
        let target = (flow.to_thread as usize, flow.to_ns, false);
        if is_kept(source) && is_kept(target) {
            count += 1;
            let id = excerpt.new_id(count);
            for (thread, ticks, is_source) in [source, target] {
                kept.entry(thread).or_default().push(FlowEnd { ticks, id, is_source });
            }
        }
    }
    kept
}
