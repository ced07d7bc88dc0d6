//! What the page's switch for numbered names adds up.

use crate::timeline::{Label, Layout, Timeline, TrackSet};
use foldhash::HashMap;
use nvtx_analysis::filter::{Filter, NameGroups, Strictness};
use nvtx_trace::model::Trace;

pub struct Grouping {
    /// The page's filter, with the switch on.
    pub filter: Filter,
    /// Whether some names differ only by a counter. The switch then starts on, and groups only
    /// those, as the summary does. Otherwise it groups all numbers.
    pub has_counters: bool,
}

fn is_program_name(label: &Label) -> bool {
    label.kind.shows_ranges() || label.kind.layout() == Layout::Marks
}

impl Grouping {
    pub fn of(trace: &Trace, filter: &Filter, timeline: &Timeline) -> Self {
        let labels =
            || timeline.labels.iter().enumerate().filter(|(_, label)| is_program_name(label));
        let among = |count: &dyn Fn(usize) -> u64| {
            let mut counts: HashMap<&str, u64> = HashMap::default();
            labels()
                .for_each(|(index, label)| *counts.entry(&label.name).or_default() += count(index));
            NameGroups::among(counts.into_iter(), trace.processes.len(), Strictness::Lenient)
        };
        // Counting takes a pass over all spans, so first see whether any counts could make a family.
        let mut name_groups = among(&|_| 0);
        if !name_groups.is_empty() {
            let counts = timeline.label_counts(&TrackSet::default());
            name_groups = among(&|index| counts[index]);
        }
        let by_counter =
            Filter { name_groups: Some(name_groups), ..filter.clone() }.with_fewer_names(trace);
        let has_counters =
            labels().any(|(_, label)| by_counter.grouped_name(&label.name) != *label.name);
        let filter =
            if has_counters { by_counter } else { Filter { group: true, ..filter.clone() } };
        Self { filter, has_counters }
    }
}
