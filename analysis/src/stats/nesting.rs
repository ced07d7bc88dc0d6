//! Every chosen range in memory, nested as nsys nests them: by time on their thread, whatever
//! their domain.

use crate::filter::Filter;
use nvtx_trace::model::{Range, Site, Trace, Visitor};
use nvtx_trace::{Progress, Warning};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::sync::Arc;

/// A finished range, with its place in that nesting.
pub struct Nested {
    pub site: Arc<Site>,
    pub start_ns: u64,
    pub end_ns: u64,
    ends_on_own_thread: bool,
    pub parent: Option<usize>,
    pub level: u32,
    pub children: u32,
    pub child_ns: u64,
}

impl Nested {
    pub fn range(&self) -> Range {
        let end_thread = Some(if self.ends_on_own_thread { self.site.thread } else { usize::MAX });
        Range { start_ns: self.start_ns, end_ns: self.end_ns, end_thread, ..Range::default() }
    }
}

struct RangeCollector {
    wanted: fn(&Site, &Range) -> bool,
    ranges: Vec<Nested>,
}

impl Visitor for RangeCollector {
    /// One copy of the site, which all its ranges share.
    type Memo = Option<Arc<Site>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        if site.kind.is_range() && range.is_finished() && (self.wanted)(site, range) {
            let shared = || Arc::new(Site { details: None, ..site.clone() });
            self.ranges.push(Nested {
                site: memo.get_or_insert_with(shared).clone(),
                start_ns: range.start_ns,
                end_ns: range.end_ns,
                ends_on_own_thread: range.end_thread == Some(site.thread),
                parent: None,
                level: 0,
                children: 0,
                child_ns: 0,
            });
        }
    }
}

/// The finished ranges that `filter` and `wanted` accept, in order of start.
pub fn nested(
    trace: &Trace,
    filter: &Filter,
    wanted: fn(&Site, &Range) -> bool,
    progress: &dyn Progress,
) -> (Vec<Nested>, Vec<Warning>) {
    let (visitors, result) =
        filter.walk(trace, || RangeCollector { wanted, ranges: Vec::new() }, progress);
    let mut ranges: Vec<Nested> = visitors.into_iter().flat_map(|visitor| visitor.ranges).collect();
    ranges.par_sort_unstable_by_key(|range| {
        (range.start_ns, Reverse(range.end_ns), range.site.thread)
    });
    let mut open_on_thread = vec![Vec::<usize>::new(); trace.track_groups.len()];
    for index in 0..ranges.len() {
        let Nested { start_ns, end_ns, .. } = ranges[index];
        let open = &mut open_on_thread[ranges[index].site.thread];
        while open.pop_if(|last| ranges[*last].end_ns < start_ns).is_some() {}
        // Ranges of different domains may cross, so the parent is the latest that holds all of it.
        if let Some(parent) = open.iter().copied().rfind(|other| ranges[*other].end_ns >= end_ns) {
            ranges[index].parent = Some(parent);
            ranges[index].level = ranges[parent].level + 1;
            ranges[parent].children += 1;
            ranges[parent].child_ns = ranges[parent].child_ns.saturating_add(end_ns - start_ns);
        }
        open.push(index);
    }
    (ranges, result.warnings)
}
