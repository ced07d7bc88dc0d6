//! Notes which events an excerpt is to have.

use super::super::{
    Covered, EventKind, Mark, Operation, Range, Resource, SampleDetail, Site, Visitor,
};
use super::id_set::IdSet;
use foldhash::HashSet;

/// A visitor that chooses every event that it sees.
#[derive(Default)]
pub struct Chosen {
    pub(super) ids: IdSet,
    /// The track groups on which chosen ranges and marks begin or end.
    pub(super) groups: HashSet<usize>,
    /// Those on which chosen start/end ranges begin.
    pub(super) starters: HashSet<usize>,
    pub(super) resources: Vec<Resource>,
    /// The time inside the chosen ranges, if that is wanted.
    pub(super) ranges: Option<Covered>,
    /// The time of the chosen states of threads, if those are wanted.
    pub(super) states: Option<Covered>,
}

impl Chosen {
    /// Also notes the time inside the chosen ranges, so that the samples and calls there are kept.
    pub fn with_time_of_ranges(self) -> Self {
        Self { ranges: Some(Covered::default()), ..self }
    }

    /// Also chooses the states of threads that it sees, and so their samples.
    pub fn with_states(self) -> Self {
        Self { states: Some(Covered::default()), ..self }
    }

    pub(super) fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        let mut ranges = Vec::new();
        let mut states = Vec::new();
        for part in parts {
            all.ids.append(part.ids);
            all.groups.extend(part.groups);
            all.starters.extend(part.starters);
            all.resources.extend(part.resources);
            ranges.extend(part.ranges);
            states.extend(part.states);
        }
        all.ids.settle();
        Self { ranges: Some(Covered::joined(ranges)), states: Some(Covered::joined(states)), ..all }
    }

    fn add(&mut self, site: &Site, is_noted: &mut bool, id: u64) {
        self.ids.insert(id);
        if !std::mem::replace(is_noted, true) {
            self.groups.insert(site.thread);
            if site.kind == EventKind::StartEnd {
                self.starters.insert(site.thread);
            }
        }
    }
}

impl Visitor for Chosen {
    /// Whether the site's track group has been noted.
    type Memo = bool;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn reads_samples(&self) -> SampleDetail {
        if self.states.is_some() { SampleDetail::Stacks } else { SampleDetail::None }
    }

    fn range(&mut self, site: &Site, is_noted: &mut bool, range: &Range) {
        if let (EventKind::ThreadState, Some(states)) = (site.kind, &mut self.states) {
            return states.add(site.thread, range.start_ns, range.end_ns);
        }
        self.add(site, is_noted, range.identity.id);
        self.groups.extend(range.end_thread.filter(|last| *last != site.thread));
        if let Some(ranges) = &mut self.ranges {
            ranges.range(site, &mut (), range);
        }
    }

    fn mark(&mut self, site: &Site, is_noted: &mut bool, mark: &Mark) {
        self.add(site, is_noted, mark.identity.id);
    }

    fn sample(&mut self, site: &Site, is_noted: &mut bool, sample: &Mark) {
        self.add(site, is_noted, sample.identity.id);
    }

    fn operation(&mut self, site: &Site, is_noted: &mut bool, operation: &Operation) {
        self.add(site, is_noted, operation.id);
    }

    fn resource(&mut self, resource: &Resource) {
        self.groups.insert(resource.thread);
        self.resources.push(resource.clone());
    }
}

/// Chooses all that is under way at some time in a window, so also the ranges around it.
pub(super) struct Overlapping {
    pub window: std::ops::Range<u64>,
    pub chosen: Chosen,
}

impl Overlapping {
    fn overlaps(&self, start_ns: u64, end_ns: u64) -> bool {
        end_ns >= self.window.start && start_ns < self.window.end
    }
}

impl Visitor for Overlapping {
    type Memo = bool;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut bool, range: &Range) {
        if self.overlaps(range.start_ns, range.end_ns) {
            self.chosen.range(site, memo, range);
        }
    }

    fn mark(&mut self, site: &Site, memo: &mut bool, mark: &Mark) {
        if self.window.contains(&mark.time_ns) {
            self.chosen.mark(site, memo, mark);
        }
    }

    fn sample(&mut self, site: &Site, memo: &mut bool, sample: &Mark) {
        self.mark(site, memo, sample);
    }

    fn operation(&mut self, site: &Site, memo: &mut bool, operation: &Operation) {
        if self.overlaps(operation.start_ns, operation.end_ns) {
            self.chosen.operation(site, memo, operation);
        }
    }

    fn resource(&mut self, resource: &Resource) {
        if self.overlaps(resource.created_ns, resource.destroyed_ns.unwrap_or(u64::MAX)) {
            self.chosen.resource(resource);
        }
    }
}
