//! Folded stacks: each path of nested ranges, and its self time in nanoseconds.

use crate::text;
use foldhash::HashSet;
use indexmap::IndexMap;
use nvtx_analysis::filter::{Filter, Selection};
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_trace::model::{Range, Site, Trace, Unfinished, Visitor};
use nvtx_trace::{Code, Progress, Warning};
use std::io::{self, Write};

fn frame(name: &str, domain: &str) -> String {
    text::folded_name(&text::qualified(name, domain))
}

/// The frames of the ranges that it sees.
struct Frames<'a>(&'a Trace, HashSet<String>);

impl Visitor for Frames<'_> {
    type Memo = ();

    fn range(&mut self, site: &Site, (): &mut (), _: &Range) {
        self.1.insert(frame(&site.name, self.0.domain_name(site.domain)));
    }
}

/// The frames of those unfinished ranges that the filter chooses.
fn chosen_among(unfinished: &[Unfinished], trace: &Trace, filter: &Filter) -> HashSet<String> {
    if unfinished.is_empty() {
        return HashSet::default();
    }
    let selection = Selection::new(trace, filter, &());
    let mut chosen = selection.apply(Frames(trace, HashSet::default()));
    for Unfinished { site, range } in unfinished {
        chosen.range(site, &mut Default::default(), range);
    }
    chosen.inner.1
}

/// A path lacks the ranges that the filter leaves out. Returns the trace's warnings.
pub fn write_folded(
    out: &mut dyn Write,
    trace: &Trace,
    filter: &Filter,
    progress: &dyn Progress,
) -> io::Result<Vec<Warning>> {
    let must_group = trace.has_mostly_unique_names() && !filter.group;
    let filter =
        Filter { group: filter.group || must_group, group_by: Vec::new(), ..filter.clone() };
    let mut stats = Stats::of(trace, &filter, Breakdown::Tree, progress);
    let is_cut = filter.leaves_events_out();
    let unfinished = chosen_among(&stats.walk_result.unfinished, trace, &filter);
    let mut path = Vec::new();
    // Without the ranges that were cut, several paths may have become the same.
    let mut totals = IndexMap::<String, u128>::new();
    for row in &stats.rows {
        let is_shown =
            |frame: &String| !is_cut || row.summary.is_some() || unfinished.contains(frame);
        path.truncate(row.depth);
        path.push(Some(frame(&row.name, &row.domain)).filter(is_shown));
        if row.summary.is_some() {
            let stack = Vec::from_iter(path.iter().flatten().map(String::as_str)).join(";");
            match is_cut {
                true => *totals.entry(stack).or_default() += row.self_ns,
                false => writeln!(out, "{stack} {}", row.self_ns)?,
            }
        }
    }
    totals.iter().try_for_each(|(stack, self_ns)| writeln!(out, "{stack} {self_ns}"))?;
    let cause = "most ranges have a name of their own, so they are summed as with --group";
    stats
        .walk_result
        .warnings
        .extend(must_group.then(|| Warning::new(Code::NamesGrouped, cause, 1)));
    Ok(stats.walk_result.warnings)
}
