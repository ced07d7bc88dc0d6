//! Joins PyTorch's backward operators to the forward ones that made them, by their sequence number.

use super::attribution::Attribution;
use crate::filter::{Filter, NameGroups, Selection, field};
use crate::keyed::Keyed;
use nvtx_trace::model::{Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;

const ENGINE_PREFIX: &str = "autograd::engine::evaluate_function: ";

/// One instance of an operator that has a sequence number.
#[derive(Clone)]
pub struct Operator {
    /// Without its payload.
    pub site: Site,
    pub range: Range,
    pub sequence: u64,
    is_backward: bool,
}

/// All instances of one forward operator that had one backward operator.
#[derive(Default, Serialize)]
pub struct BackwardRow {
    pub forward: Arc<str>,
    pub backward: Arc<str>,
    pub count: u64,
    pub forward_ns: u64,
    pub backward_ns: u64,
    pub forward_gpu_ns: Option<u64>,
    pub backward_gpu_ns: Option<u64>,
}

/// From the name that `emit_nvtx` gives, or from the PyTorch profiler's arguments.
pub fn sequence_number(site: &Site) -> Option<u64> {
    match site.name.split_once(", seq = ") {
        Some((_, rest)) => rest.split(',').next()?.parse().ok(),
        None => field(site.data()?, "Sequence number")?.1.integer()?.try_into().ok(),
    }
}

fn is_backward(site: &Site) -> bool {
    let forward_thread = site.data().and_then(|data| field(data, "Fwd thread id")?.1.integer());
    let name = site.name.split(',').next().unwrap_or_default();
    forward_thread > Some(0)
        || name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("Backward")
}

struct Operators(Vec<Operator>);

impl Visitor for Operators {
    type Memo = ();

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        if let Some(sequence) = sequence_number(site).filter(|_| range.is_finished()) {
            let (is_backward, site) = (is_backward(site), Site { details: None, ..site.clone() });
            self.0.push(Operator { site, range: *range, sequence, is_backward });
        }
    }
}

/// Each forward operator with its backward one, and the trace's warnings.
pub fn backward_pairs(
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> (Vec<[Operator; 2]>, Vec<Warning>) {
    // Grouping would take the number out of the name.
    let filter = Filter { group: false, name_groups: None, group_by: Vec::new(), ..filter.clone() };
    let selection = Selection::new(trace, &filter, progress);
    let (visitors, result) = trace.walk(|| selection.apply(Operators(Vec::new())), progress);
    let mut all: Vec<_> = visitors.into_iter().flat_map(|visitor| visitor.inner.0).collect();
    let key = |one: &Operator| (trace.track_groups[one.site.thread].process, one.sequence);
    all.sort_by_key(|one| (key(one), one.range.start_ns, one.range.depth));
    let mut pairs = Vec::new();
    for alike in all.chunk_by(|a, b| key(a) == key(b)) {
        // The number moves on only when an operator makes a node of the graph, so the last one
        // with it did. The backward operator is the outermost with it.
        let (mut forward, mut backward_until) = (None, 0);
        for operator in alike {
            if operator.range.start_ns < backward_until {
                continue;
            } else if operator.is_backward {
                pairs.extend(forward.map(|forward: &Operator| [forward.clone(), operator.clone()]));
                backward_until = operator.range.end_ns;
            } else {
                forward = Some(operator);
            }
        }
    }
    (pairs, result.warnings.into_iter().chain(selection.warnings()).collect())
}

/// The dearest first, by time on the GPU and then on the host.
pub fn backward_rows(trace: &Trace, filter: &Filter, pairs: &[[Operator; 2]]) -> Vec<BackwardRow> {
    let (attribution, mut rows) =
        (Attribution::new(trace, filter.attribute), Keyed::<_, BackwardRow>::default());
    for pair in pairs {
        let [forward, backward] = pair.each_ref().map(|one| {
            Arc::<str>::from(
                NameGroups::default().name(one.site.name.trim_start_matches(ENGINE_PREFIX)),
            )
        });
        let row = rows.entry((forward.clone(), backward.clone())).or_insert(BackwardRow {
            forward,
            backward,
            ..BackwardRow::default()
        });
        row.count += 1;
        let sums = [
            (&mut row.forward_ns, &mut row.forward_gpu_ns),
            (&mut row.backward_ns, &mut row.backward_gpu_ns),
        ];
        for (Operator { site, range, .. }, (host_ns, gpu_ns)) in pair.iter().zip(sums) {
            *host_ns = host_ns.saturating_add(range.duration_ns());
            let used = attribution.as_ref().and_then(|all| all.use_of(site, range, drop).gpu_ns);
            *gpu_ns = gpu_ns.iter().copied().chain(used).reduce(u64::saturating_add);
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|row| {
        let gpu_ns =
            row.forward_gpu_ns.unwrap_or(0).saturating_add(row.backward_gpu_ns.unwrap_or(0));
        Reverse((gpu_ns, row.forward_ns.saturating_add(row.backward_ns)))
    });
    rows
}
