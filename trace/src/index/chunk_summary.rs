//! The first look at a chunk: its records, and how many events it holds over what time.

use super::name_sample::NameSample;
use crate::replay::{Replay, Step};
use nvtx_protocol::decode::{Body, Malformed};
use nvtx_protocol::evolution::Variant;
use nvtx_protocol::limits;
use nvtx_protocol::measured::Method;
use nvtx_protocol::record::{ClockPair, Head, Record, Resource};
use nvtx_protocol::site::Kind;
use nvtx_protocol::tally::Tally;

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

    fn read(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut body = Body::new(bytes);
        let (first, encoded) = body.first_record()?;
        let mut replay = match first {
            Record::Head(head) => Replay::new(self.head.insert(head)),
            Record::Counts(_) => {
                self.records.push(first);
                self.records.extend(body.records().next());
                return Ok(());
            }
            _ => return Err(Malformed),
        };
        self.tally.add_records(0, encoded.len());
        let offset_of = |encoded: &[u8]| encoded.as_ptr().addr() - bytes.as_ptr().addr();
        let mut names = NameSample::default();
        let mut events = 0;
        let mut first_ticks = 0;
        let mut last_ticks = 0;
        let outcome = replay.run(
            body,
            #[inline(always)]
            |step| {
                last_ticks = match step {
                    Step::Begin(begun) => {
                        self.tally.starts += u64::from(begun.kind == Kind::Start);
                        begun.ticks
                    }
                    Step::Pop { ticks, .. } => ticks,
                    Step::End { range_id, ticks } => {
                        self.tally.ends += 1;
                        self.tally.ended_ids = self.tally.ended_ids.wrapping_add(range_id);
                        ticks
                    }
                    Step::Site(_, name) => {
                        self.tally.sites += 1;
                        return names.add(name);
                    }
                    // It needs the sites before it, and no event is among those.
                    Step::Open(encoded) => {
                        self.tally.records.clear();
                        return self.tally.add_records(0, offset_of(encoded) + encoded.len());
                    }
                    Step::Continue(push) => return self.carried.push(push.ticks),
                    Step::Payloads(_) => return,
                    Step::Record(record, encoded) => {
                        return self.note(record, offset_of(encoded), encoded.len());
                    }
                };
                if events == 0 {
                    first_ticks = last_ticks;
                }
                events += 1;
            },
        );
        self.names = Some(names);
        self.tally.events = events;
        self.tally.ids = replay.numbered;
        self.tally.open = replay.open;
        if events > 0 {
            self.tally.first_ticks = first_ticks;
            self.tally.last_ticks = last_ticks;
            self.include(first_ticks);
            self.include(last_ticks);
        }
        outcome
    }

    /// The record takes `length` bytes from `at`. It is `None` if only a newer release knows it.
    fn note(&mut self, record: Option<Record>, at: usize, length: usize) {
        if matches!(record, Some(Record::Tally(_))) {
            return;
        }
        self.tally.add_records(at, length);
        match record {
            None => self.unknown_records += 1,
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
    }
}
