//! Joins the parts of ranges that cross chunks or threads.

use super::decode::{ChunkBoundary, MaybeDetails, PartialRange, UnmatchedEnd};
use super::trace::Chunk;
use super::walk_result::{Unfinished, WalkResult};
use super::{DomainId, Identity, Node, Range, Resource, Trace, Visitor};
use crate::warning::{AFTER_LOSS, Code, Warning};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::record::starter_of;
use nvtx_protocol::site::{Attributes, Kind};
use std::collections::BTreeMap;

/// How many unfinished ranges are kept for the summary. All are counted.
const UNFINISHED_KEPT: usize = 100_000;

/// A process and an id within it.
type Id = (usize, u64);

#[derive(Clone)]
struct End {
    time: u64,
    thread: usize,
    end_details: MaybeDetails,
}

#[derive(Clone, Default)]
struct ThreadState {
    open: Vec<PartialRange>,
    /// The sequence number that follows the chunk seen last, and that chunk's last time.
    next_sequence: u32,
    seen_until: u64,
}

#[derive(Clone)]
pub struct Stitcher {
    threads: HashMap<usize, ThreadState>,
    starts: HashMap<Id, PartialRange>,
    /// Ends whose start has not been seen yet.
    ends: HashMap<Id, End>,
    resources: BTreeMap<Id, Resource>,
    destroyed: HashMap<Id, u64>,
    unfinished: Vec<Unfinished>,
    unfinished_count: u64,
    stray_ends: u64,
    lost_ends: u64,
    /// How many ranges span a missing chunk, so that their self time is too high.
    partial_self: u64,
    undecoded: u64,
    damaged: u64,
}

impl Stitcher {
    pub fn new(trace: &Trace) -> Self {
        let mut stitcher = Self {
            threads: HashMap::default(),
            starts: HashMap::default(),
            ends: HashMap::default(),
            resources: BTreeMap::new(),
            destroyed: HashMap::default(),
            unfinished: Vec::new(),
            unfinished_count: 0,
            stray_ends: 0,
            lost_ends: 0,
            partial_self: 0,
            undecoded: 0,
            damaged: 0,
        };
        for (index, process) in trace.processes.iter().enumerate() {
            for (copy, id) in process.copied_starts.iter().zip(process.first_copied_id..) {
                let starter = (index, starter_of(copy.id));
                let Ok(thread) = trace
                    .track_groups
                    .binary_search_by_key(&starter, |thread| (thread.process, thread.number))
                else {
                    continue;
                };
                let attributes = Attributes {
                    kind: Kind::Start,
                    domain: copy.domain,
                    category: copy.category,
                    color: copy.color,
                    payload_type: 0,
                };
                let site = process.site(thread, &attributes, copy.name.as_str().into());
                let range = Range {
                    identity: Identity { id, parent: 0 },
                    start_ns: process.clock.ns(copy.ticks),
                    payload: copy.payload,
                    ..Range::default()
                };
                stitcher
                    .starts
                    .insert((index, copy.id), PartialRange { site, range, end_details: None });
            }
        }
        stitcher
    }

    /// Carries it over to a later opening, in which threads and processes have these indices.
    pub fn renumber(&mut self, threads: &[usize], processes: &[usize]) {
        fn moved<T, M: Default + IntoIterator<Item = (Id, T)> + FromIterator<(Id, T)>>(
            all: &mut M,
            processes: &[usize],
        ) {
            *all = std::mem::take(all)
                .into_iter()
                .map(|((process, id), value)| ((processes[process], id), value))
                .collect();
        }
        self.threads =
            self.threads.drain().map(|(thread, state)| (threads[thread], state)).collect();
        let parts = self
            .threads
            .values_mut()
            .flat_map(|state| &mut state.open)
            .chain(self.starts.values_mut());
        let sites = parts
            .map(|part| &mut part.site)
            .chain(self.unfinished.iter_mut().map(|open| &mut open.site));
        let others = self
            .ends
            .values_mut()
            .map(|end| &mut end.thread)
            .chain(self.resources.values_mut().map(|one| &mut one.thread));
        sites
            .map(|site| &mut site.thread)
            .chain(others)
            .for_each(|thread| *thread = threads[*thread]);
        moved(&mut self.starts, processes);
        moved(&mut self.ends, processes);
        moved(&mut self.resources, processes);
        moved(&mut self.destroyed, processes);
    }

    /// A thread's chunks must come in sequence.
    pub fn add(
        &mut self,
        trace: &Trace,
        chunk: &Chunk,
        boundary: ChunkBoundary,
        visitor: &mut impl Visitor,
    ) {
        self.undecoded += boundary.undecoded;
        self.damaged += u64::from(boundary.is_damaged);
        if boundary.is_lost {
            return;
        }
        self.continue_stack(chunk, boundary.carried, boundary.opened, visitor);
        let process = trace.track_groups[chunk.thread].process;
        for (id, start) in boundary.starts {
            match self.ends.remove(&(process, id)) {
                Some(end) => finish_start(start, end, visitor),
                None => _ = self.starts.insert((process, id), start),
            }
        }
        for UnmatchedEnd { id, time_ns, details } in boundary.ends {
            let end = End { time: time_ns, thread: chunk.thread, end_details: details };
            match (self.starts.remove(&(process, id)), self.ends.get_mut(&(process, id))) {
                (Some(start), _) => finish_start(start, end, visitor),
                (None, None) => _ = self.ends.insert((process, id), end),
                (None, Some(other)) => {
                    self.stray_ends += 1;
                    if (end.time, end.thread) < (other.time, other.thread) {
                        *other = end;
                    }
                }
            }
        }
        self.resources
            .extend(boundary.resources.into_iter().map(|(id, resource)| ((process, id), resource)));
        for (id, time) in boundary.destroyed {
            match self.resources.remove(&(process, id)) {
                Some(resource) => {
                    visitor.resource(&Resource { destroyed_ns: Some(time), ..resource })
                }
                None => _ = self.destroyed.insert((process, id), time),
            }
        }
    }

    /// Stands in for [`Self::add`] where a chunk is not decoded. The ranges that end in it are dropped.
    pub fn skip(&mut self, chunk: &Chunk, visitor: &mut impl Visitor) {
        let mut state = self.threads.remove(&chunk.thread).unwrap_or_default();
        if !state.open.is_empty() {
            let carried = HashSet::from_iter(&chunk.carried_ids);
            for gone in state.open.extract_if(.., |part| !carried.contains(&part.range.identity.id))
            {
                self.leave_unfinished(gone, state.seen_until, visitor);
            }
            let outlasting = HashSet::from_iter(chunk.open.iter().map(|push| push.id));
            state.open.retain(|part| outlasting.contains(&part.range.identity.id));
        }
        (state.next_sequence, state.seen_until) = (chunk.sequence.wrapping_add(1), chunk.span.1);
        self.threads.insert(chunk.thread, state);
    }

    /// Where not all of a process's starts and ends were seen, one without its partner is no fault.
    /// Only the starts in `window` are then kept, for [`Self::add_awaited_ends`].
    pub fn keep_starts_in(&mut self, window: &std::ops::Range<u64>, has_all_starts: &[bool]) {
        self.ends.retain(|(process, _), _| has_all_starts[*process]);
        self.starts.retain(|(process, _), start| {
            has_all_starts[*process] || window.contains(&start.range.start_ns)
        });
    }

    pub fn processes_with_starts(&self) -> HashSet<usize> {
        self.starts.keys().map(|(process, _)| *process).collect()
    }

    pub fn add_awaited_ends(
        &mut self,
        process: usize,
        thread: usize,
        ends: Vec<UnmatchedEnd>,
        visitor: &mut impl Visitor,
    ) {
        for UnmatchedEnd { id, time_ns, details } in ends {
            if let Some(start) = self.starts.remove(&(process, id)) {
                finish_start(start, End { time: time_ns, thread, end_details: details }, visitor);
            }
        }
    }

    fn continue_stack(
        &mut self,
        chunk: &Chunk,
        carried: Vec<PartialRange>,
        opened: Vec<PartialRange>,
        visitor: &mut impl Visitor,
    ) {
        let state = self.threads.remove(&chunk.thread).unwrap_or_default();
        let has_gap = state.next_sequence != chunk.sequence;
        let mut earlier = state.open.into_iter().peekable();
        let mut parents: HashMap<DomainId, Node> = HashMap::default();
        let (carried_count, mut open) = (carried.len(), Vec::new());
        for (place, mut part) in carried.into_iter().chain(opened).enumerate() {
            if place < carried_count {
                let (start_ns, domain) = (part.range.start_ns, part.site.domain);
                let is_same = |old: &PartialRange| {
                    old.range.start_ns == start_ns && old.site.domain == domain
                };
                while let Some(gone) =
                    earlier.next_if(|old| old.range.start_ns <= start_ns && !is_same(old))
                {
                    self.leave_unfinished(gone, state.seen_until, visitor);
                }
                // The earlier part has the whole name, where a chunk had to cut it.
                if let Some(old) = earlier.next_if(is_same) {
                    part.range.child_ns = part.range.child_ns.saturating_add(old.range.child_ns);
                    part.site = old.site;
                }
                self.partial_self += u64::from(has_gap);
            }
            let parent = parents.get(&part.site.domain).copied();
            part.range.node = visitor.enter(&part.site, &mut Default::default(), parent);
            parents.insert(part.site.domain, part.range.node);
            if part.range.is_finished() {
                emit(&part, visitor);
            } else {
                open.push(part);
            }
        }
        earlier.for_each(|gone| self.leave_unfinished(gone, state.seen_until, visitor));
        let state = ThreadState {
            open,
            next_sequence: chunk.sequence.wrapping_add(1),
            seen_until: chunk.span.1,
        };
        self.threads.insert(chunk.thread, state);
    }

    fn leave_unfinished(&mut self, mut part: PartialRange, until: u64, visitor: &mut impl Visitor) {
        part.range.end_ns = until.max(part.range.start_ns);
        emit(&part, visitor);
        self.unfinished_count += 1;
        if self.unfinished.len() < UNFINISHED_KEPT {
            self.unfinished.push(Unfinished { site: part.site, range: part.range });
        }
    }

    pub fn finish(mut self, trace: &Trace, visitor: &mut impl Visitor) -> WalkResult {
        let mut threads: Vec<_> = std::mem::take(&mut self.threads).into_iter().collect();
        threads.sort_by_key(|(thread, _)| *thread);
        for (thread, state) in threads {
            for part in state.open {
                self.leave_unfinished(part, trace.process_of(thread).until_ns, visitor);
            }
        }
        let cut_files = trace.files_cut_since();
        let lost_events = trace.lost_events || self.damaged > 0 || cut_files > 0;
        let mut starts: Vec<_> = std::mem::take(&mut self.starts).into_iter().collect();
        starts.sort_by_key(|(id, _)| *id);
        for ((process, id), mut part) in starts {
            let process = &trace.processes[process];
            let had_ended = |(at, open): &(u64, Vec<u64>)| {
                process.clock.ns(*at) > part.range.start_ns && open.binary_search(&id).is_err()
            };
            if lost_events && process.newest_listing.as_ref().is_some_and(had_ended) {
                self.lost_ends += 1;
                continue;
            }
            part.range.node = visitor.enter(&part.site, &mut Default::default(), None);
            self.leave_unfinished(part, process.until_ns, visitor);
        }
        for (id, resource) in std::mem::take(&mut self.resources) {
            visitor
                .resource(&Resource { destroyed_ns: self.destroyed.get(&id).copied(), ..resource });
        }
        for (site, range) in trace.tables.unfinished() {
            self.unfinished_count += u64::from(site.kind.is_range());
            self.unfinished.push(Unfinished { site: site.clone(), range: *range });
        }
        let stray_ends = self.stray_ends + self.ends.len() as u64;
        let circumstance = if lost_events { AFTER_LOSS } else { "" };
        let warnings = [
            Warning::counted(Code::UnfinishedRanges, self.unfinished_count),
            (stray_ends > 0).then(|| Warning::new(Code::StrayEnds, circumstance, stray_ends)),
            Warning::counted(Code::UndecodedPayloads, self.undecoded + trace.undecoded),
            Warning::counted(Code::LostEnds, self.lost_ends),
            Warning::counted(Code::SelfTimeOverstated, self.partial_self),
        ];
        let mut known = trace.warnings.clone();
        for (code, count) in [(Code::TraceCut, cut_files), (Code::DamagedChunks, self.damaged)] {
            match known.iter_mut().find(|warning| warning.is(code)) {
                Some(warning) => warning.count += count,
                None => known.extend(Warning::counted(code, count)),
            }
        }
        let warnings = known.into_iter().chain(warnings.into_iter().flatten()).collect();
        WalkResult { warnings, unfinished: self.unfinished }
    }
}

fn finish_start(
    mut part: PartialRange,
    End { time, thread, end_details }: End,
    visitor: &mut impl Visitor,
) {
    part.end_details = end_details;
    (part.range.end_ns, part.range.end_thread) = (time.max(part.range.start_ns), Some(thread));
    part.range.node = visitor.enter(&part.site, &mut Default::default(), None);
    emit(&part, visitor);
}

fn emit(part: &PartialRange, visitor: &mut impl Visitor) {
    let closed = part.end_details.clone().map(|end_details| part.site.with(end_details));
    visitor.range(closed.as_ref().unwrap_or(&part.site), &mut Default::default(), &part.range);
    visitor.end_sequence();
}
