//! Joins PyTorch's backward operators to the forward ones that made them, by their sequence number.

use super::attribution::Attribution;
use crate::filter::{Filter, NameGroups, field};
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
    /// The site without its payload, to save memory.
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
            let is_backward = is_backward(site);
            let site = Site { details: None, ..site.clone() };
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
    let (visitors, result) = filter.walk(trace, || Operators(Vec::new()), progress);
    let mut operators: Vec<_> = visitors.into_iter().flat_map(|Operators(found)| found).collect();
    let key = |op: &Operator| (trace.track_groups[op.site.thread].process, op.sequence);
    operators.sort_by_key(|op| (key(op), op.range.start_ns, op.range.depth));
    let mut pairs = Vec::new();
    for alike in operators.chunk_by(|a, b| key(a) == key(b)) {
        // The number moves on only when an operator makes a node of the graph, so the last one
        // with it did. The backward operator is the outermost with it.
        let mut forward: Option<&Operator> = None;
        let mut backward_end_ns = 0;
        for operator in alike {
            if operator.range.start_ns < backward_end_ns {
                continue;
            } else if operator.is_backward {
                pairs.extend(forward.map(|forward| [forward.clone(), operator.clone()]));
                backward_end_ns = operator.range.end_ns;
            } else {
                forward = Some(operator);
            }
        }
    }
    (pairs, result.warnings)
}

/// An operator's name without PyTorch's counters.
fn short_name(operator: &Operator) -> Arc<str> {
    NameGroups::default().name(operator.site.name.trim_start_matches(ENGINE_PREFIX)).into()
}

/// The dearest first, by time on the GPU and then on the host.
pub fn backward_rows(trace: &Trace, filter: &Filter, pairs: &[[Operator; 2]]) -> Vec<BackwardRow> {
    let attribution = Attribution::new(trace, filter.attribute);
    let add = |Operator { site, range, .. }: &Operator,
               host_ns: &mut u64,
               gpu_ns: &mut Option<u64>| {
        *host_ns = host_ns.saturating_add(range.duration_ns());
        let used = attribution.as_ref().and_then(|index| index.use_of(site, range, drop).gpu_ns);
        *gpu_ns = gpu_ns.iter().copied().chain(used).reduce(u64::saturating_add);
    };
    let mut rows = Keyed::default();
    for [forward, backward] in pairs {
        let row = rows.entry([forward, backward].map(short_name)).or_insert_with_key(|names| {
            let [forward, backward] = names.clone();
            BackwardRow { forward, backward, ..BackwardRow::default() }
        });
        row.count += 1;
        add(forward, &mut row.forward_ns, &mut row.forward_gpu_ns);
        add(backward, &mut row.backward_ns, &mut row.backward_gpu_ns);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_key(|row| {
        let gpu_ns =
            row.forward_gpu_ns.unwrap_or(0).saturating_add(row.backward_gpu_ns.unwrap_or(0));
        Reverse((gpu_ns, row.forward_ns.saturating_add(row.backward_ns)))
    });
    rows
}
