//! Copies the chosen ranges and marks of one process, a thread at a time.

use super::super::trace::Chunk;
use super::super::{Process, Trace};
use super::names::Names;
use super::payloads::append_rewritten;
use super::plan::Excerpt;
use crate::replay::{Beginning, Replay, Step};
use nvtx_protocol::decode::Body;
use nvtx_protocol::measured::Measured;
use nvtx_protocol::record::{RANGE_COUNT_BITS, Record, StartedRange, starter_of};
use nvtx_protocol::site::{Attributes, Kind};
use nvtx_protocol::writer::{Event, ThreadWriter};
use std::io::{self, Write};

/// Calls `take` for each item of a body, up to any damage, which opening the trace has counted.
fn each_step<'a>(body: &'a [u8], take: impl FnMut(Step<'a, '_>)) {
    let mut body = Body::new(body);
    if let Ok((Record::Head(head), _)) = body.first_record() {
        _ = Replay::new(&head).run(body, take);
    }
}

/// Calls `take` with each record of a chunk, and reads as little else as it can.
pub fn each_record(trace: &Trace, chunk: &Chunk, take: impl FnMut(Record)) {
    let mut body = Vec::new();
    trace.read_records(chunk, &mut body);
    Body::new(&body).records().for_each(take);
}

pub struct EventCopier<'a> {
    excerpt: &'a Excerpt<'a>,
    process: &'a Process,
    /// The process's chunks, by thread and sequence, each with whether it may have a chosen event.
    chunks: Vec<(&'a Chunk, bool)>,
    /// The ids that the chosen start/end ranges had, in order. Each thread numbers its own anew.
    starts: Vec<u64>,
    body: Vec<u8>,
}

impl<'a> EventCopier<'a> {
    /// `chunks` are the process's, by thread and sequence.
    pub fn new(excerpt: &'a Excerpt<'a>, process: &'a Process, chunks: &[&'a Chunk]) -> Self {
        let trace = excerpt.trace;
        let ids = &excerpt.chosen.ids;
        let next_ids = chunks.iter().skip(1).map(|next| next.first_id);
        let with_choice = |(chunk, next_id): (&&'a Chunk, u64)| {
            let continues_one = chunk.carried_ids.iter().any(|id| ids.contains(*id));
            (*chunk, continues_one || ids.may_have_any(chunk.first_id..next_id))
        };
        let chunks = chunks.iter().zip(next_ids.chain([process.first_copied_id]));
        let chunks = Vec::from_iter(chunks.map(with_choice));

        let copies = process.copied_starts.iter().zip(process.first_copied_id..);
        let chosen_copies = copies.filter(|(_, id)| ids.contains(*id));
        let mut starts = Vec::from_iter(chosen_copies.map(|(copy, _)| copy.id));
        let mut body = Vec::new();
        for (chunk, _) in chunks.iter().filter(|(chunk, has_chosen)| {
            *has_chosen
                && chunk.contents.has_starts
                && excerpt.chosen.starters.contains(&chunk.thread)
        }) {
            trace.read_body(trace.chunk_id(chunk), &chunk.parts, &mut body);
            each_step(&body, |step| {
                if let Step::Begin(Beginning { kind: Kind::Start, number, range_id, .. }) = step
                    && ids.contains(chunk.first_id + number)
                {
                    starts.push(range_id);
                }
            });
        }
        starts.sort_unstable();
        Self { excerpt, process, chunks, starts, body }
    }

    pub fn copy(
        &mut self,
        out: &mut dyn Write,
        writer: &mut ThreadWriter,
        names: &mut Names,
        thread: usize,
    ) -> io::Result<()> {
        let trace = self.excerpt.trace;
        let number = trace.track_groups[thread].number;
        let is_own_copy = |copy: &&StartedRange| {
            starter_of(copy.id) == number && self.starts.binary_search(&copy.id).is_ok()
        };
        let mut copier = ThreadCopier {
            excerpt: self.excerpt,
            starts: &self.starts,
            copies: self.process.copied_starts.iter().rev().filter(is_own_copy).collect(),
            out,
            writer,
            names,
            open: Vec::new(),
            listed: 0,
            payloads: Vec::new(),
            metrics: Vec::new(),
            measured: None,
        };
        let first = self.chunks.partition_point(|(chunk, _)| chunk.thread < thread);
        let own = self.chunks[first..].iter().take_while(|(chunk, _)| chunk.thread == thread);
        for (chunk, has_chosen) in own {
            copier.continue_with(&chunk.carried_ids)?;
            if !has_chosen && (self.starts.is_empty() || !chunk.contents.has_ends) {
                continue;
            }
            trace.read_body(trace.chunk_id(chunk), &chunk.parts, &mut self.body);
            let mut outcome = Ok(());
            let mut sites = Vec::new();
            each_step(&self.body, |step| {
                if outcome.is_ok() {
                    outcome = copier.take(step, chunk, &mut sites);
                }
            });
            outcome?;
        }
        copier.write_copies(u64::MAX)
    }
}

/// The attributes and the name of each site that a chunk has defined.
type Sites = Vec<(Attributes, Vec<u8>)>;

fn event_of(Beginning { site, ticks, payload, .. }: Beginning, sites: &Sites) -> Event<'_> {
    let (attributes, name) = &sites[site];
    Event { attributes: *attributes, name, start: ticks, payload, arguments: &[] }
}

struct OpenPush {
    id: u64,
    /// The writer's number for it, if it was chosen.
    serial: Option<u64>,
}

struct ThreadCopier<'a, 'b> {
    excerpt: &'a Excerpt<'a>,
    starts: &'a [u64],
    /// The chosen start/end ranges whose start was overwritten, the latest first.
    copies: Vec<&'a StartedRange>,
    out: &'a mut dyn Write,
    writer: &'a mut ThreadWriter,
    names: &'a mut Names<'b>,
    open: Vec<OpenPush>,
    /// A chunk lists the open pushes again. So many of `open` have been seen in this one.
    listed: usize,
    /// The encoded payloads of the next event, pop or end.
    payloads: Vec<u8>,
    /// The encoded record that names the values in `measured`.
    metrics: Vec<u8>,
    measured: Option<Measured>,
}

impl ThreadCopier<'_, '_> {
    /// Begins a chunk that continues the pushes with these ids.
    fn continue_with(&mut self, ids: &[u64]) -> io::Result<()> {
        self.listed = 0;
        let gone = self.open.extract_if(.., |push| !ids.contains(&push.id));
        let serials = Vec::from_iter(gone.filter_map(|push| push.serial));
        serials.into_iter().try_for_each(|serial| self.writer.abandon(self.out, serial))
    }

    fn take(&mut self, step: Step, chunk: &Chunk, sites: &mut Sites) -> io::Result<()> {
        match step {
            Step::Site(attributes, name) => sites.push((*attributes, name.into())),
            Step::Payloads(encoded) => encoded.clone_into(&mut self.payloads),
            Step::Record(Some(Record::Metrics(_)), encoded) => {
                encoded.clone_into(&mut self.metrics)
            }
            Step::Record(Some(Record::Measured(measured)), _) => self.measured = Some(measured),
            Step::Record(..) | Step::Open(_) => {}
            Step::Continue(push) => match chunk.carried_ids.get(push.number as usize) {
                Some(id) if self.open.get(self.listed).is_some_and(|open| open.id == *id) => {
                    self.listed += 1
                }
                Some(id) => self.begin(*id, event_of(push, sites))?,
                None => {}
            },
            Step::Begin(begun) => {
                self.begin(chunk.first_id + begun.number, event_of(begun, sites))?
            }
            Step::Pop { position, ticks } => {
                let popped = (position < self.open.len()).then(|| self.open.remove(position));
                self.listed = self.open.len();
                self.end(popped.and_then(|push| Some((push.serial?, None))), ticks)?;
            }
            Step::End { range_id, ticks } => {
                self.end(self.new_range_id(range_id).map(|id| (0, Some(id))), ticks)?
            }
        }
        Ok(())
    }

    fn new_range_id(&self, old: u64) -> Option<u64> {
        let base = u64::from(starter_of(old)) << RANGE_COUNT_BITS;
        let first_of_thread = self.starts.partition_point(|id| *id < base);
        Some(base + (self.starts.binary_search(&old).ok()? - first_of_thread) as u64 + 1)
    }

    fn forget_details(&mut self) {
        self.payloads.clear();
        self.measured = None;
    }

    /// The items that go before a chosen event, pop or end.
    fn take_details(&mut self) -> Vec<u8> {
        let mut items = Vec::new();
        if !self.payloads.is_empty() {
            append_rewritten(&mut items, &self.payloads, self.names);
        }
        if let Some(mut measured) = self.measured.take() {
            measured.began = self.names.process.clock.ns(measured.began);
            measured.ended = self.names.process.clock.ns(measured.ended);
            for name in &mut measured.kernel_names {
                *name = self.names.trace.shown_name(name).into();
            }
            items.extend(&self.metrics);
            Record::Measured(measured).append_to(&mut items);
        }
        items
    }

    fn begin(&mut self, id: u64, event: Event) -> io::Result<()> {
        let kind = event.attributes.kind;
        let mut serial = None;
        if self.excerpt.chosen.ids.contains(id) {
            self.write_copies(if kind == Kind::Start { u64::MAX } else { event.start })?;
            let details = self.take_details();
            serial = Some(self.write_event(event, &details)?);
        }
        self.forget_details();
        if kind == Kind::Push {
            self.open.insert(self.listed.min(self.open.len()), OpenPush { id, serial });
            self.listed += 1;
        }
        Ok(())
    }

    /// `range` is as [`ThreadWriter::end`] takes it, or `None` if the range was not chosen.
    fn end(&mut self, range: Option<(u64, Option<u64>)>, ticks: u64) -> io::Result<()> {
        if let Some(range) = range {
            self.write_copies(ticks)?;
            let details = self.take_details();
            self.writer.end(self.out, range, self.names.process.clock.ns(ticks), &details)?;
        }
        self.forget_details();
        Ok(())
    }

    fn write_event(&mut self, event: Event, details: &[u8]) -> io::Result<u64> {
        let Attributes { domain, category, .. } = event.attributes;
        self.names.use_domain(domain);
        self.names.use_category(domain, category);
        let step = self.names.process.declared_step.as_deref();
        self.names.has_step |= step.is_some_and(|step| step.as_bytes() == event.name);
        let name = self.names.trace.shown_bytes(event.name);
        let start = self.names.process.clock.ns(event.start);
        self.writer.begin(self.out, Event { name: &name, start, ..event }, details)
    }

    fn write_copies(&mut self, until_ticks: u64) -> io::Result<()> {
        while let Some(copy) = self.copies.pop_if(|copy| copy.ticks <= until_ticks) {
            let attributes = Attributes {
                kind: Kind::Start,
                domain: copy.domain,
                category: copy.category,
                color: copy.color,
                payload_type: copy.payload.map_or(0, |_| 1),
            };
            let name = copy.name.as_bytes();
            let event = Event {
                attributes,
                name,
                start: copy.ticks,
                payload: copy.payload,
                arguments: &[],
            };
            self.write_event(event, &[])?;
        }
        Ok(())
    }
}
