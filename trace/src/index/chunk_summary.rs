//! The first look at a chunk: its records, and how many events it holds over what time.

use super::name_sample::NameSample;
use nvtx_protocol::decode::{self, Body, Item, Malformed};
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::limits;
use nvtx_protocol::measured::Method;
use nvtx_protocol::record::{ClockPair, Head, Record, Resource};
use nvtx_protocol::site::Kind;
use nvtx_protocol::tally::{OpenPush, Tally};

#[derive(Clone, Default)]
pub struct ChunkSummary {
    pub head: Option<Head>,
    /// The records that describe the process, and its auxiliary events.
    pub records: Vec<Record>,
    /// Its checksum is not set.
    pub tally: Tally,
    /// How many auxiliary events it has, and the time of the last.
    pub aux_events: u64,
    pub aux_ticks: u64,
    /// The starts of the push/pop ranges that it continues, outermost first.
    pub carried: Vec<u64>,
    /// `None` unless its events were decoded.
    pub names: Option<NameSample>,
    pub has_resources: bool,
    /// The first and last time of its events and resources. `None` if there are none.
    pub ticks: Option<(u64, u64)>,
    pub unknown_records: u64,
    pub is_measured: bool,
    /// For each pass of a multi-pass measurement: its series, and whether it was the last pass.
    pub passes: Vec<(u64, bool)>,
    /// The body stops making sense at some point. What came before is kept.
    pub malformed: bool,
}

impl ChunkSummary {
    pub fn of(body: &[u8]) -> Self {
        let mut summary = Self::default();
        summary.malformed = summary.read(body).is_err();
        summary
    }

    /// `records` are the bytes that the tally points to. `None` if either is damaged.
    pub fn from_tally(tally: Tally, records: &[u8]) -> Option<Self> {
        let mut summary = tally.is_intact(records).then(|| Self::of(records))?;
        if tally.events > 0 {
            summary.include(tally.first_ticks);
            summary.include(tally.last_ticks);
        }
        // No count can be above the bytes of a chunk, so their sums cannot overflow.
        let Tally { events, ids, starts, ends, sites, .. } = tally;
        let is_sound = !summary.malformed
            && summary.tally.events == 0
            && [events, ids, starts, ends, sites].iter().all(|n| *n <= limits::CHUNK_BYTES as u64)
            && tally.open.iter().all(|push| push.id < ids);
        is_sound.then_some(Self { tally: Tally { checksum: 0, ..tally }, names: None, ..summary })
    }

    pub fn pairs(&self) -> impl Iterator<Item = ClockPair> {
        let later = self
            .records
            .iter()
            .filter_map(|record| if let Record::Clock(pair) = record { Some(*pair) } else { None });
        self.head.iter().map(|head| head.clock.latest).chain(later)
    }

    fn include(&mut self, ticks: u64) {
        let (first, last) = self.ticks.unwrap_or((ticks, ticks));
        self.ticks = Some((first.min(ticks), last.max(ticks)));
    }

    /// It must reject whatever a walk would, so that the damage is counted.
    fn read(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut body = Body::new(bytes);
        let Some(Item::Record(first)) = body.next_item()? else { return Err(Malformed) };
        let &mut Head { ticks: mut now, mut range_id, .. } = match decode::record(first) {
            Some(Record::Head(head)) => self.head.insert(head),
            Some(counts @ Record::Counts(_)) => {
                self.records.push(counts);
                if let Some(Item::Record(encoded)) = body.next_item()? {
                    self.records.extend(decode::record(encoded));
                }
                return Ok(());
            }
            _ => return Err(Malformed),
        };
        let (mut kinds, mut open) = (Vec::new(), Vec::<OpenPush>::new());
        let (mut ids, mut events, mut first_event) = (0, 0, 0);
        let mut names = NameSample::default();
        self.tally.add_records(0, first.len());
        let outcome = body.try_for_each(
            #[inline(always)]
            |item, body| {
                let is_first = events == 0;
                let before = now;
                let mut pass = |elapsed| {
                    now = now.saturating_add(elapsed);
                    first_event = if events == 0 { now } else { first_event };
                    events += 1;
                };
                let elapsed = match item {
                    Item::Pop { elapsed } => open.pop().map(|_| elapsed).ok_or(Malformed)?,
                    Item::PopAt { position, elapsed } if position < open.len() => {
                        open.remove(position);
                        elapsed
                    }
                    Item::PopAt { .. } => return Err(Malformed),
                    Item::Leaf { .. } if open.len() == limits::OPEN_RANGES => {
                        return Err(Malformed);
                    }
                    Item::Leaf { elapsed, inside, .. } => {
                        ids += 1;
                        pass(elapsed);
                        inside
                    }
                    Item::End { elapsed, id_offset } => {
                        let id = range_id.wrapping_add_signed(id_offset);
                        self.tally.ends += 1;
                        self.tally.ended_ids = self.tally.ended_ids.wrapping_add(id);
                        elapsed
                    }
                    Item::Event { site, elapsed, .. } => {
                        let start_ticks = before.saturating_add(elapsed);
                        match kinds[site] {
                            Kind::Push if open.len() == limits::OPEN_RANGES => {
                                return Err(Malformed);
                            }
                            Kind::Push => open.push(OpenPush { start_ticks, id: ids }),
                            Kind::Start => {
                                self.tally.starts += 1;
                                range_id = range_id.wrapping_add(1);
                            }
                            Kind::Mark => {}
                        }
                        ids += 1;
                        elapsed
                    }
                    Item::Site => {
                        let (attributes, name) = body.site();
                        names.add(name);
                        kinds.push(attributes.kind);
                        return Ok(());
                    }
                    Item::Payloads(_) => return Ok(()),
                    Item::Record(encoded) => {
                        let at = encoded.as_ptr().addr() - bytes.as_ptr().addr();
                        for start_ticks in
                            self.note(encoded, at, open.is_empty() && is_first, &kinds)?
                        {
                            self.carried.push(start_ticks);
                            open.push(OpenPush { start_ticks, id: ids });
                            ids += 1;
                        }
                        return Ok(());
                    }
                };
                pass(elapsed);
                Ok(())
            },
        );
        (self.tally.events, self.tally.ids, self.tally.open) = (events, ids, open);
        (self.tally.sites, self.names) = (kinds.len() as u64, Some(names));
        if events > 0 {
            (self.tally.first_ticks, self.tally.last_ticks) = (first_event, now);
            self.include(first_event);
            self.include(now);
        }
        outcome
    }

    /// Returns the starts of the ranges that the record opens.
    fn note(
        &mut self,
        encoded: &[u8],
        at: usize,
        may_open: bool,
        kinds: &[Kind],
    ) -> Result<Vec<u64>, Malformed> {
        let record = decode::record(encoded);
        match record {
            Some(Record::Tally(_)) => return Ok(Vec::new()),
            // It needs the sites before it, and no event is among those.
            Some(Record::Open(_)) => {
                self.tally.records.clear();
                self.tally.add_records(0, at + encoded.len())
            }
            _ => self.tally.add_records(at, encoded.len()),
        }
        match record {
            None => self.unknown_records += 1,
            Some(Record::Open(ranges)) => {
                let sound = may_open
                    && ranges.len() <= limits::OPEN_RANGES
                    && ranges
                        .iter()
                        .all(|range| kinds.get(range.site as usize) == Some(&Kind::Push));
                return sound
                    .then(|| ranges.iter().map(|range| range.start).collect())
                    .ok_or(Malformed);
            }
            Some(
                Record::Resource(Resource { ticks, .. }) | Record::ResourceDestroyed { ticks, .. },
            ) => {
                self.has_resources = true;
                self.include(ticks)
            }
            Some(Record::Metrics(_)) => self.is_measured = true,
            Some(Record::Measured(measured)) => match measured.method {
                Some(Variant::Known(Method::Spread { series, pass, passes })) => {
                    self.passes.push((series, pass >= passes))
                }
                Some(Variant::Unknown) => self.unknown_records += 1,
                Some(Variant::Known(_)) | None => {}
            },
            Some(record) => {
                if let Some(ticks) = record.aux_event_ticks() {
                    self.aux_events += 1;
                    self.aux_ticks = self.aux_ticks.max(ticks);
                }
                self.records.push(record);
            }
        }
        Ok(Vec::new())
    }
}
