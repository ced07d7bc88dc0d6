//! Decodes one chunk on its own. Ranges that lie wholly inside it go to the visitor; the rest
//! are left for [`super::stitch`].

use super::trace::Chunk;
use super::{
    Details, EventKind, Identity, Mark, Measurement, Process, Range, Resource, Site, Trace, Visitor,
};
use crate::clock::Stopwatch;
use crate::json::Raw;
use nvtx_protocol::decode::{self, Body, Frequent, Item, Malformed, Position};
use nvtx_protocol::limits;
use nvtx_protocol::measured::Metric;
use nvtx_protocol::record::Record;
use nvtx_protocol::site::{Attributes, Payload};
use std::sync::Arc;

/// The part of a range that one chunk holds.
#[derive(Clone)]
pub struct PartialRange {
    pub site: Site,
    pub range: Range,
    /// The payloads and metrics that came with its pop or end.
    pub end_details: MaybeDetails,
}

/// The payloads and metrics of one event, pop or end, if it has any.
pub type MaybeDetails = Option<Arc<Details>>;

/// An end whose start is not earlier in its chunk.
pub struct UnmatchedEnd {
    pub id: u64,
    pub time_ns: u64,
    pub details: MaybeDetails,
}

/// What a chunk cannot settle on its own, for the stitcher to join with other chunks.
#[derive(Default)]
pub struct ChunkBoundary {
    /// Push/pop ranges that were open when the chunk began, outermost first. Some have ended.
    pub carried: Vec<PartialRange>,
    /// Push/pop ranges that began in the chunk and outlast it, outermost first.
    pub opened: Vec<PartialRange>,
    /// Start/end ranges that are still open at the chunk's end, with their ids.
    pub starts: Vec<(u64, PartialRange)>,
    pub ends: Vec<UnmatchedEnd>,
    /// Resources created in the chunk, with their ids.
    pub resources: Vec<(u64, Resource)>,
    /// The ids of destroyed resources, and when they were destroyed.
    pub destroyed: Vec<(u64, u64)>,
    pub undecoded: u64,
    /// It does not match its seal, which opening the trace has not seen.
    pub is_damaged: bool,
    /// None of it could be read.
    pub is_lost: bool,
}

/// A site that the chunk has defined, with the visitor's memo for it.
struct SiteState<M> {
    site: Site,
    memo: M,
    /// Its domain's index in [`ChunkDecoder::innermost`].
    stack: u32,
}

/// An index that no list has.
const NO_INDEX: u32 = u32::MAX;

/// A range that has begun and not yet ended.
#[derive(Clone, Copy)]
struct OpenRange {
    identity: Identity,
    site: u32,
    /// One more than its index in [`ChunkBoundary::carried`], or zero if it began in this chunk.
    carried: u32,
    /// One more than its index in [`ChunkDecoder::details`], or zero if it began without any.
    details: u32,
    node: u32,
    stack: u32,
    /// The position of the range around it in its domain, or [`NO_INDEX`].
    parent: u32,
    depth: u32,
    start_ns: u64,
    child_ns: u64,
    payload: Option<Payload>,
}

impl OpenRange {
    #[inline(always)]
    fn range(&self, end_ns: u64, end_thread: Option<usize>) -> Range {
        let Self { identity, start_ns, child_ns, depth, payload, node, .. } = *self;
        Range { identity, start_ns, end_ns, end_thread, child_ns, depth, payload, node }
    }

    /// Makes its parent the top of its stack again.
    #[inline(always)]
    fn leave(&self, open: &mut [Self], innermost: &mut [u32], duration_ns: u64) {
        innermost[self.stack as usize] = self.parent;
        if let Some(parent) = open.get_mut(self.parent as usize) {
            parent.child_ns = parent.child_ns.saturating_add(duration_ns);
        }
    }
}

struct ChunkDecoder<'a, V: Visitor> {
    process: &'a Process,
    thread: usize,
    visitor: &'a mut V,
    sites: Vec<SiteState<V::Memo>>,
    stack_of_domain: foldhash::HashMap<u32, u32>,
    /// The push/pop ranges of all domains, outermost first.
    open: Vec<OpenRange>,
    /// For each domain's stack, the position of its top in `open`, or [`NO_INDEX`].
    innermost: Vec<u32>,
    /// The chunk's start/end ranges in order of id. `None` once ended.
    started: Vec<Option<OpenRange>>,
    id_before_first: u64,
    /// The [`Identity::id`] of the next range or mark.
    next_id: u64,
    carried_ids: &'a [u64],
    metrics: Arc<[Metric]>,
    /// Payloads and metrics that were just read, and belong to the next event, pop or end.
    pending_details: MaybeDetails,
    /// The details of the ranges that began with payloads.
    details: Vec<MaybeDetails>,
    boundary: ChunkBoundary,
}

/// The site of a single event: `site` with the event's details, if it has any.
pub fn own_site(site: &Site, details: MaybeDetails) -> Site {
    details.map_or_else(|| site.clone(), |details| site.with(details))
}

/// Opening the trace has taken all other records, some of which are slow to decode.
fn is_for_walks(record: &[u8]) -> bool {
    let kinds: [&[u8]; _] = [b"open", b"resource", b"resource_destroyed", b"metrics", b"measured"];
    decode::kind_of(record).is_none_or(|kind| kinds.contains(&kind))
}

pub fn decode_chunk<V: Visitor>(
    trace: &Trace,
    chunk: &Chunk,
    body: &[u8],
    visitor: &mut V,
) -> ChunkBoundary {
    visitor.begin_sequence(chunk.earliest_ns..=chunk.span.1);
    let mut decoder = ChunkDecoder {
        process: trace.process_of(chunk.thread),
        thread: chunk.thread,
        next_id: chunk.first_id,
        carried_ids: &chunk.carried_ids,
        visitor,
        sites: Vec::new(),
        stack_of_domain: Default::default(),
        open: Vec::new(),
        innermost: Vec::new(),
        started: Vec::new(),
        id_before_first: 0,
        metrics: Arc::default(),
        pending_details: None,
        details: Vec::new(),
        boundary: ChunkBoundary::default(),
    };
    // Opening the trace has counted any damage.
    let _ = decoder.read(Body::new(body));
    decoder.finish()
}

impl<V: Visitor> ChunkDecoder<'_, V> {
    fn read(&mut self, mut body: Body) -> Result<(), Malformed> {
        let (Record::Head(head), _) = body.first_record()? else { return Err(Malformed) };
        self.id_before_first = head.range_id;
        let clock = &self.process.clock;
        let mut watch = clock.stopwatch(head.ticks);
        loop {
            if self.pending_details.is_none() && self.open.len() < limits::OPEN_RANGES {
                let position = self.read_frequent(body.frequent(), &mut watch);
                body.resume(position);
            }
            let mut after = |elapsed| clock.advance(&mut watch, elapsed);
            match body.next_item()? {
                None => return Ok(()),
                Some(Item::Pop { elapsed }) => {
                    self.pop_at(self.open.len().wrapping_sub(1), after(elapsed))?
                }
                Some(Item::PopAt { position, elapsed }) => self.pop_at(position, after(elapsed))?,
                Some(Item::Event { site, elapsed, payload }) => {
                    self.event(site, after(elapsed), payload, 0)?
                }
                Some(Item::End { id_offset, elapsed }) => self.end(id_offset, after(elapsed)),
                Some(Item::Site) => self.define(body.site()),
                Some(Item::Payloads(encoded)) => self.payloads(encoded),
                Some(Item::Record(encoded)) if is_for_walks(encoded) => {
                    self.record(decode::record(encoded))?
                }
                Some(Item::Record(_)) => {}
                Some(Item::Leaf { .. }) => return Err(Malformed),
            }
        }
    }

    /// Reads on until an item needs more care. It is a function of its own, so that its state stays
    /// in registers. No details may be pending, and one more range must fit.
    #[inline(never)]
    fn read_frequent<'b>(
        &mut self,
        mut items: Frequent<'b, '_>,
        time: &mut Stopwatch,
    ) -> Position<'b> {
        let mut watch = *time;
        while let Some((item, after)) = items.peek()
            && let Some(later) = self.take_frequent(item, watch)
        {
            (items, watch) = (after, later);
        }
        *time = watch;
        items.position()
    }

    /// Returns the time after the item. With `None` it has changed nothing.
    #[inline(always)]
    fn take_frequent(&mut self, item: Item, watch: Stopwatch) -> Option<Stopwatch> {
        match item {
            Item::Leaf { site, elapsed, payload, inside } => {
                let start = watch.after(elapsed)?;
                let end = start.after(inside)?;
                self.leaf(site, start.ns(), end.ns(), payload).map(|()| end)
            }
            Item::Pop { elapsed } => {
                watch.after(elapsed).filter(|now| self.pop(now.ns()).is_some())
            }
            Item::Event { site, elapsed, payload } if self.open.len() + 1 < limits::OPEN_RANGES => {
                let now = watch.after(elapsed)?;
                self.begin(site, self.next_id, now.ns(), payload, (0, 0)).ok().map(|()| now)
            }
            Item::End { id_offset, elapsed } => {
                watch.after(elapsed).inspect(|now| self.end(id_offset, now.ns()))
            }
            _ => None,
        }
    }

    #[cold]
    fn payloads(&mut self, encoded: &[u8]) {
        if let Some(json) = decode::arguments(encoded) {
            let details = || Details { data: Some(Raw(json).decoded()), ..Details::default() };
            self.pending_details = self.visitor.reads_arguments().then(|| Arc::new(details()));
            return;
        }
        let Ok(copies) = decode::payloads(encoded) else { return self.boundary.undecoded += 1 };
        let domain = self.process.definitions.domain_of(&copies);
        let found = self.process.definitions.decode(domain, &copies, None);
        self.boundary.undecoded += u64::from(found.is_partial);
        let measurement =
            self.pending_details.take().and_then(|details| details.measurement.clone());
        self.pending_details =
            Some(Arc::new(Details { measurement, ..self.process.details(domain, found) }));
    }

    fn define(&mut self, (attributes, name): (&Attributes, &[u8])) {
        // The strict check is much the faster, and nearly always passes.
        let name =
            str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name).into(), Arc::from);
        let site = self.process.site(self.thread, attributes, name);
        let stack = *self.stack_of_domain.entry(attributes.domain).or_insert_with(|| {
            self.innermost.push(NO_INDEX);
            self.innermost.len() as u32 - 1
        });
        self.sites.push(SiteState { site, memo: Default::default(), stack });
    }

    /// `carried` is as in [`OpenRange`].
    fn event(
        &mut self,
        index: usize,
        now: u64,
        payload: Option<Payload>,
        carried: u32,
    ) -> Result<(), Malformed> {
        let known = self.carried_ids.get((carried as usize).wrapping_sub(1));
        let (id, mut details) = (known.copied().unwrap_or(self.next_id), 0);
        let SiteState { site, stack, .. } = self.sites.get(index).ok_or(Malformed)?;
        if site.kind == EventKind::PushPop && self.open.len() == limits::OPEN_RANGES {
            return Err(Malformed);
        }
        match self.pending_details.take() {
            None => {}
            own if site.kind == EventKind::Mark => {
                let around = self.open.get(self.innermost[*stack as usize] as usize);
                let identity =
                    Identity { id, parent: around.map_or(0, |around| around.identity.id) };
                let mark = Mark { identity, time_ns: now, payload };
                self.visitor.mark(&own_site(site, own), &mut Default::default(), &mark);
                self.next_id += 1;
                return Ok(());
            }
            own => {
                self.details.push(own);
                details = self.details.len() as u32;
            }
        }
        self.begin(index, id, now, payload, (carried, details))
    }

    /// `carried` and `details` are as in [`OpenRange`].
    #[inline(always)]
    fn begin(
        &mut self,
        index: usize,
        id: u64,
        now: u64,
        payload: Option<Payload>,
        (carried, details): (u32, u32),
    ) -> Result<(), Malformed> {
        let SiteState { site, memo, stack } = self.sites.get_mut(index).ok_or(Malformed)?;
        let innermost = &mut self.innermost[*stack as usize];
        let around = self.open.get(*innermost as usize);
        let identity = Identity { id, parent: around.map_or(0, |around| around.identity.id) };
        self.next_id += 1;
        let open = OpenRange {
            identity,
            site: index as u32,
            carried,
            details,
            node: 0,
            stack: *stack,
            parent: NO_INDEX,
            depth: 0,
            start_ns: now,
            child_ns: 0,
            payload,
        };
        match site.kind {
            EventKind::PushPop => {
                let parent = std::mem::replace(innermost, self.open.len() as u32);
                let node = self.visitor.enter(site, memo, around.map(|around| around.node));
                let depth = around.map_or(0, |around| around.depth + 1);
                self.open.push(OpenRange { node, parent, depth, ..open });
            }
            EventKind::StartEnd => self.started.push(Some(OpenRange {
                identity: Identity { parent: 0, ..identity },
                node: self.visitor.enter(site, memo, None),
                ..open
            })),
            _ => self.visitor.mark(site, memo, &Mark { identity, time_ns: now, payload }),
        }
        Ok(())
    }

    /// Most ranges have no children, and are never put on the stack.
    #[inline(always)]
    fn leaf(
        &mut self,
        index: usize,
        start_ns: u64,
        end_ns: u64,
        payload: Option<Payload>,
    ) -> Option<()> {
        let SiteState { site, memo, stack } = self.sites.get_mut(index)?;
        let mut range =
            Range { start_ns, end_ns, end_thread: Some(self.thread), payload, ..Range::default() };
        let around = self.open.get_mut(self.innermost[*stack as usize] as usize).map(|around| {
            around.child_ns = around.child_ns.saturating_add(range.duration_ns());
            (range.depth, range.identity.parent) = (around.depth + 1, around.identity.id);
            around.node
        });
        (range.identity.id, self.next_id) = (self.next_id, self.next_id + 1);
        range.node = self.visitor.enter(site, memo, around);
        self.visitor.range(site, memo, &range);
        Some(())
    }

    /// `None` if the range needs [`Self::pop_at`].
    #[inline(always)]
    fn pop(&mut self, now: u64) -> Option<()> {
        let (open, outer) = self.open.split_last_mut()?;
        (open.carried | open.details == 0).then_some(())?;
        // The visitor comes before any store, so that only the fields that it reads are loaded.
        let SiteState { site, memo, .. } = &mut self.sites[open.site as usize];
        let range = open.range(now, Some(self.thread));
        self.visitor.range(site, memo, &range);
        open.leave(outer, &mut self.innermost, range.duration_ns());
        self.open.pop().map(drop)
    }

    /// A pop ends the top of a stack, though other domains' ranges may have begun since.
    fn pop_at(&mut self, position: usize, now: u64) -> Result<(), Malformed> {
        let top = self.innermost[self.open.get(position).ok_or(Malformed)?.stack as usize];
        let open = self.open.remove(top as usize);
        for (later, position) in self.open[top as usize..].iter_mut().zip(top..) {
            later.parent -= u32::from(later.parent != NO_INDEX && later.parent > top);
            self.innermost[later.stack as usize] = position;
        }
        // Damage can give a continued range any start.
        let range = open.range(now.max(open.start_ns), Some(self.thread));
        open.leave(&mut self.open, &mut self.innermost, range.duration_ns());
        match open.carried.checked_sub(1) {
            Some(place) => {
                let carried = &mut self.boundary.carried[place as usize];
                (carried.range, carried.end_details) = (range, self.pending_details.take());
            }
            None => self.emit(&open, &range),
        }
        Ok(())
    }

    #[inline(always)]
    fn emit(&mut self, open: &OpenRange, range: &Range) {
        let SiteState { site, memo, .. } = &mut self.sites[open.site as usize];
        if self.pending_details.is_none() && open.details == 0 {
            return self.visitor.range(site, memo, range);
        }
        let opening = open.details.checked_sub(1).and_then(|at| self.details[at as usize].take());
        let site = own_site(&own_site(site, opening), self.pending_details.take());
        self.visitor.range(&site, &mut Default::default(), range);
    }

    fn end(&mut self, id_offset: i64, now: u64) {
        let place = (self.started.len() as u64).wrapping_add_signed(id_offset);
        match self.started.get_mut(place.wrapping_sub(1) as usize).and_then(Option::take) {
            Some(open) => self.emit(&open, &open.range(now, Some(self.thread))),
            None => self.boundary.ends.push(UnmatchedEnd {
                id: self.id_before_first.wrapping_add(place),
                time_ns: now,
                details: self.pending_details.take(),
            }),
        }
    }

    fn record(&mut self, record: Option<Record>) -> Result<(), Malformed> {
        let clock = &self.process.clock;
        match record {
            Some(Record::Open(ranges)) => {
                for range in ranges {
                    let state = self
                        .sites
                        .get(range.site as usize)
                        .filter(|state| state.site.kind == EventKind::PushPop);
                    let site = state.ok_or(Malformed)?.site.clone();
                    self.event(
                        range.site as usize,
                        clock.ns(range.start),
                        range.payload,
                        self.boundary.carried.len() as u32 + 1,
                    )?;
                    // A placeholder: its pop, or the chunk's end, writes the real one.
                    let range = Range::default();
                    self.boundary.carried.push(PartialRange { site, range, end_details: None });
                }
            }
            Some(Record::Resource(given)) => {
                let resource = Resource {
                    thread: self.thread,
                    name: given.name,
                    domain: self.process.domain(given.domain),
                    identifier_type: given.identifier_type,
                    identifier: given.identifier,
                    created_ns: clock.ns(given.ticks),
                    destroyed_ns: None,
                };
                self.boundary.resources.push((given.id, resource));
            }
            Some(Record::ResourceDestroyed { id, ticks }) => {
                self.boundary.destroyed.push((id, clock.ns(ticks)))
            }
            Some(Record::Metrics(metrics)) => self.metrics = metrics.into(),
            Some(Record::Measured(measured)) => {
                let measurement = Measurement::new(self.process, self.metrics.clone(), measured);
                Arc::make_mut(self.pending_details.get_or_insert_default()).measurement =
                    Some(measurement);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self) -> ChunkBoundary {
        let partial = |open: &OpenRange| PartialRange {
            site: own_site(
                &self.sites[open.site as usize].site,
                open.details.checked_sub(1).and_then(|at| self.details[at as usize].clone()),
            ),
            range: open.range(open.start_ns, None),
            end_details: None,
        };
        for open in &self.open {
            match open.carried.checked_sub(1) {
                Some(place) => self.boundary.carried[place as usize] = partial(open),
                None => self.boundary.opened.push(partial(open)),
            }
        }
        let numbered = self.started.iter().zip(1_u64..);
        let still_open = numbered.filter_map(|(open, place)| {
            Some((self.id_before_first.wrapping_add(place), partial(open.as_ref()?)))
        });
        self.boundary.starts.extend(still_open);
        self.visitor.end_sequence();
        self.boundary
    }
}
