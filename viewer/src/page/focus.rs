//! Finds the part of a trace on which the page opens.

use nvtx_trace::model::{Operation, Trace};

/// The part holds at least this share of the GPU's operations.
const SHARE_KEPT: f64 = 0.9;
/// Of more, it looks at every second, third and so on.
const MOST_OPERATIONS: usize = 1 << 20;

/// Where the GPUs' work is, if that is under half of `whole`. Start-up often takes the rest.
pub fn focus(trace: &Trace, whole: (u64, u64)) -> Option<(u64, u64)> {
    let span = |work: Operation| {
        (work.launch().map_or(work.start_ns, |call| call.start_ns.min(work.start_ns)), work.end_ns)
    };
    let all = &trace.gpus().operations;
    let mut spans: Vec<_> = all.iter().step_by(all.len() / MOST_OPERATIONS + 1).map(span).collect();
    spans.retain(|(start, end)| *start >= whole.0 && *end <= whole.1);
    spans.sort_unstable();
    let kept = ((spans.len() as f64 * SHARE_KEPT).ceil() as usize).max(1);
    let (first, densest) =
        spans.windows(kept).enumerate().min_by_key(|(_, run)| run[kept - 1].0 - run[0].0)?;
    let (mut from, mut to) = (densest[0].0, densest.iter().map(|(_, end)| *end).max()?);
    // The neighbours belong to it, up to the first long pause.
    let pause = (to - from) / 4;
    for (start, end) in &spans[first + kept..] {
        to = if *start <= to.saturating_add(pause) { to.max(*end) } else { to };
    }
    for (start, end) in spans[..first].iter().rev() {
        from = if end.saturating_add(pause) >= from { *start } else { from };
    }
    let margin = (to - from) / 20;
    (to > from && to - from < (whole.1 - whole.0) / 2)
        .then(|| (from.saturating_sub(margin), to.saturating_add(margin)))
}
