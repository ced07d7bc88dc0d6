//! Copies the chosen ranges and marks of one process, a thread at a time.

use super::super::Process;
use super::super::trace::Chunk;
use super::Excerpt;
use super::records::Records;
use nvtx_protocol::decode::{self, Body, Item};
use nvtx_protocol::record::{Head, HeadClock, RANGE_COUNT_BITS, Record, starter_of};
use nvtx_protocol::site::{Attributes, Kind, Payload};
use nvtx_protocol::writer::{Event, ThreadWriter};
use std::io::{self, Write};

/// An item of a chunk, with its time in ticks and the id that a walk gives it.
enum Step<'a> {
    /// A start also has its range's id.
    Begin(u64, Event<'a>, u64),
    /// The ids of the pushes that a chunk continues, which it has just listed.
    Continued(&'a [u64]),
    Pop(Option<usize>, u64),
    End(u64, u64),
    Payloads(&'a [u8]),
    Record(Record, &'a [u8]),
}

/// `None` once the body stops making sense, which opening the trace has counted.
fn each_step(chunk: &Chunk, body: &[u8], mut take: impl FnMut(Step) -> Option<()>) -> Option<()> {
    let (mut body, mut sites) = (Body::new(body), Vec::<(Attributes, Vec<u8>)>::new());
    let (mut ticks, mut range_id, mut ids) = (0_u64, 0_u64, chunk.first_id..);
    fn event(
        sites: &[(Attributes, Vec<u8>)],
        site: usize,
        start: u64,
        payload: Option<Payload>,
    ) -> Option<Event<'_>> {
        sites.get(site).map(|(attributes, name)| Event {
            attributes: *attributes,
            name,
            start,
            payload,
            arguments: &[],
        })
    }
    loop {
        let mut after = |elapsed| (ticks = ticks.saturating_add(elapsed), ticks).1;
        match body.next_item().ok()?? {
            Item::Site => sites.push((*body.site().0, body.site().1.into())),
            Item::Event { site, elapsed, payload } => {
                let event = event(&sites, site, after(elapsed), payload)?;
                range_id = range_id.wrapping_add(u64::from(event.attributes.kind == Kind::Start));
                take(Step::Begin(ids.next()?, event, range_id))?
            }
            Item::Pop { elapsed } => take(Step::Pop(None, after(elapsed)))?,
            Item::PopAt { position, elapsed } => take(Step::Pop(Some(position), after(elapsed)))?,
            Item::End { id_offset, elapsed } => {
                take(Step::End(range_id.wrapping_add_signed(id_offset), after(elapsed)))?
            }
            Item::Payloads(encoded) => take(Step::Payloads(encoded))?,
            Item::Leaf { .. } => return None,
            Item::Record(encoded) => match decode::record(encoded) {
                Some(Record::Head(head)) => {
                    (ticks, range_id) = (head.ticks, head.range_id);
                    take(Step::Continued(&chunk.carried_ids))?
                }
                Some(Record::Open(ranges)) => {
                    for ((range, id), _) in ranges.iter().zip(&chunk.carried_ids).zip(&mut ids) {
                        take(Step::Begin(
                            *id,
                            event(&sites, range.site as usize, range.start, range.payload)?,
                            0,
                        ))?;
                    }
                }
                Some(record) => take(Step::Record(record, encoded))?,
                None => {}
            },
        }
    }
}

pub struct ThreadCopier<'a> {
    excerpt: &'a Excerpt<'a>,
    process: &'a Process,
    records: Records<'a>,
    /// The ids that the chosen start/end ranges had, in order. Each thread numbers its own anew.
    starts: Vec<u64>,
    body: Vec<u8>,
}

impl<'a> ThreadCopier<'a> {
    pub fn new(excerpt: &'a Excerpt<'a>, process: usize, chunks: &[&Chunk]) -> Self {
        let (trace, mut body) = (excerpt.trace, Vec::new());
        let process = &trace.processes[process];
        let is_chosen = |id: u64| excerpt.ids.binary_search(&id).is_ok();
        let copies = process
            .copied_starts
            .iter()
            .zip(process.first_copied_id..)
            .filter(|(_, id)| is_chosen(*id));
        let mut starts = Vec::from_iter(copies.map(|(copy, _)| copy.id));
        for chunk in chunks
            .iter()
            .filter(|chunk| chunk.span.1 >= excerpt.span.0 && chunk.span.0 <= excerpt.span.1)
        {
            trace.read_body(trace.chunk_id(chunk), &chunk.parts, &mut body);
            each_step(chunk, &body, |step| match step {
                Step::Begin(id, event, range_id)
                    if event.attributes.kind == Kind::Start && is_chosen(id) =>
                {
                    starts.push(range_id);
                    Some(())
                }
                _ => Some(()),
            });
        }
        starts.sort_unstable();
        Self { excerpt, process, records: Records::new(excerpt, process), starts, body }
    }

    fn new_range_id(starts: &[u64], old: u64) -> Option<u64> {
        let base = u64::from(starter_of(old)) << RANGE_COUNT_BITS;
        Some(
            base + (starts.binary_search(&old).ok()? - starts.partition_point(|id| *id < base))
                as u64
                + 1,
        )
    }

    pub fn copy(
        &mut self,
        out: &mut dyn Write,
        thread: usize,
        chunks: &[&Chunk],
    ) -> io::Result<()> {
        let Self { excerpt, process, records, starts, body } = self;
        let (trace, group, origin) =
            (excerpt.trace, &excerpt.trace.track_groups[thread], process.head.clock.origin);
        let head = Head {
            tid: group.tid,
            clock: HeadClock { origin, latest: origin },
            ticks: 0,
            ..process.head.clone()
        };
        let mut writer = ThreadWriter::new(excerpt.new_id(process.id), group.number, head);
        // Those whose start was overwritten, the latest first.
        let copies = process.copied_starts.iter().rev().filter(|copy| {
            starter_of(copy.id) == group.number && starts.binary_search(&copy.id).is_ok()
        });
        let mut copies = Vec::from_iter(copies);
        let mut write_copies = |writer: &mut ThreadWriter, out: &mut dyn Write, until: u64| {
            while let Some(copy) = copies.pop_if(|copy| copy.ticks <= until) {
                let attributes = Attributes {
                    kind: Kind::Start,
                    domain: copy.domain,
                    category: copy.category,
                    color: copy.color,
                    payload_type: copy.payload.map_or(0, |_| 1),
                };
                writer.begin(
                    out,
                    Event {
                        attributes,
                        name: copy.name.as_bytes(),
                        start: copy.ticks,
                        payload: copy.payload,
                        arguments: &[],
                    },
                    &[],
                )?;
            }
            io::Result::Ok(())
        };
        // Each open push's id, and its serial if it was chosen. A chunk lists the first few again.
        let (mut open, mut listed) = (Vec::<(u64, Option<u64>)>::new(), 0);
        let (mut details, mut metrics, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        for chunk in chunks {
            match chunk.overlaps(&(excerpt.span.0..excerpt.span.1.saturating_add(1))) {
                true => _ = trace.read_body(trace.chunk_id(chunk), &chunk.parts, body),
                false => trace.read_records(chunk, body),
            }
            let mut take = |step: Step| {
                match step {
                    Step::Payloads(encoded) => {
                        details.extend([&[0xc0], encoded].concat());
                        return Ok(());
                    }
                    Step::Record(Record::Metrics(_), encoded) => {
                        metrics = encoded.to_vec();
                        return Ok(());
                    }
                    Step::Record(Record::Measured(_), encoded) => {
                        details.extend([&metrics, encoded].concat());
                        return Ok(());
                    }
                    Step::Record(record, _) => {
                        return records
                            .keep(record, group.number)
                            .iter()
                            .try_for_each(|record| writer.record(out, record));
                    }
                    Step::Continued(ids) => {
                        let gone = Vec::from_iter(
                            open.extract_if(.., |(id, _)| !ids.contains(id))
                                .filter_map(|(_, serial)| serial),
                        );
                        gone.into_iter().try_for_each(|serial| writer.abandon(out, serial))?;
                        listed = 0;
                    }
                    Step::Begin(id, ..)
                        if open.get(listed).is_some_and(|(known, _)| *known == id) =>
                    {
                        listed += 1
                    }
                    Step::Begin(id, event, _) => {
                        let is_chosen = excerpt.ids.binary_search(&id).is_ok();
                        write_copies(
                            &mut writer,
                            out,
                            if event.attributes.kind == Kind::Start {
                                u64::MAX
                            } else {
                                event.start
                            },
                        )?;
                        let serial =
                            is_chosen.then(|| writer.begin(out, event, &details)).transpose()?;
                        if event.attributes.kind == Kind::Push {
                            open.insert(listed.min(open.len()), (id, serial));
                            listed += 1;
                        }
                    }
                    Step::Pop(position, ticks) => {
                        let position = position
                            .or(open.len().checked_sub(1))
                            .filter(|position| *position < open.len());
                        if let Some((_, Some(serial))) =
                            position.map(|position| open.remove(position))
                        {
                            write_copies(&mut writer, out, ticks)?;
                            writer.end(out, (serial, None), ticks, &details)?;
                        }
                        listed = open.len();
                    }
                    Step::End(old, ticks) => {
                        if let Some(id) = Self::new_range_id(starts, old) {
                            write_copies(&mut writer, out, ticks)?;
                            writer.end(out, (0, Some(id)), ticks, &details)?;
                        }
                    }
                }
                details.clear();
                io::Result::Ok(())
            };
            each_step(chunk, body, |step| take(step).map_err(|error| outcome = Err(error)).ok());
            std::mem::replace(&mut outcome, Ok(()))?;
        }
        write_copies(&mut writer, out, u64::MAX)?;
        if !chunks.is_empty() {
            records.opening().iter().try_for_each(|record| writer.record(out, record))?;
        }
        writer.finish(out)
    }
}
