//! Follows a chunk's items, and works out what they leave implicit: each event's time, its number in
//! the chunk, which range a pop ends, and the id of a start/end range.
//!
//! The index and excerpts read chunks through this. A walk has its own loop in `model/decode.rs`,
//! which keeps a stack for each domain and converts times as it goes. This must reject whatever a walk
//! would, so that the index counts the damage.

use nvtx_protocol::decode::{self, Body, Item, Malformed};
use nvtx_protocol::limits;
use nvtx_protocol::record::{Head, Record};
use nvtx_protocol::site::{Attributes, Kind, Payload};
use nvtx_protocol::tally::OpenPush;

/// A push, a mark or a start.
#[derive(Clone, Copy)]
pub struct Beginning {
    /// Counts the chunk's ranges and marks from zero. Those that it continues come first.
    pub number: u64,
    /// Counts the chunk's [`Step::Site`]s from zero.
    pub site: usize,
    pub kind: Kind,
    pub ticks: u64,
    pub payload: Option<Payload>,
    /// That of the thread's latest start/end range, which for a start is its own.
    pub range_id: u64,
}

/// `'a` is the chunk's bytes. A site's name lasts only for `'b`.
pub enum Step<'a, 'b> {
    Site(&'b Attributes, &'b [u8]),
    /// The encoded list of the ranges that the chunk continues. Each then comes as a `Continue`.
    Open(&'a [u8]),
    Continue(Beginning),
    Begin(Beginning),
    /// `position` counts the thread's open ranges from the outermost.
    Pop {
        position: usize,
        ticks: u64,
    },
    End {
        range_id: u64,
        ticks: u64,
    },
    /// The encoded payloads of the next event, pop or end.
    Payloads(&'a [u8]),
    /// Any other record, which is `None` if only a newer release knows it, and its encoding.
    Record(Option<Record>, &'a [u8]),
}

/// What is known of the thread after the items so far.
pub struct Replay {
    ticks: u64,
    range_id: u64,
    /// By site.
    kinds: Vec<Kind>,
    /// How many ranges and marks have a number.
    pub numbered: u64,
    /// The open push/pop ranges, outermost first, each with its number as its id.
    pub open: Vec<OpenPush>,
}

impl Replay {
    pub fn new(head: &Head) -> Self {
        Self {
            ticks: head.ticks,
            range_id: head.range_id,
            kinds: Vec::new(),
            numbered: 0,
            open: Vec::new(),
        }
    }

    /// Calls `take` for each item after the head. It stops where the body stops making sense.
    #[inline(always)]
    pub fn run<'a>(
        &mut self,
        body: Body<'a>,
        mut take: impl FnMut(Step<'a, '_>),
    ) -> Result<(), Malformed> {
        body.try_for_each(
            #[inline(always)]
            |item, body| {
                match item {
                    Item::Leaf { site, elapsed, payload, inside } => {
                        self.check_room()?;
                        let ticks = self.after(elapsed);
                        take(Step::Begin(self.beginning(site, Kind::Push, ticks, payload)));
                        take(Step::Pop { position: self.open.len(), ticks: self.after(inside) });
                    }
                    Item::Event { site, elapsed, payload } => {
                        let ticks = self.after(elapsed);
                        take(Step::Begin(self.begin(site, ticks, payload)?));
                    }
                    Item::Pop { elapsed } => {
                        self.open.pop().ok_or(Malformed)?;
                        take(Step::Pop { position: self.open.len(), ticks: self.after(elapsed) });
                    }
                    Item::PopAt { position, elapsed } => {
                        self.open.get(position).ok_or(Malformed)?;
                        self.open.remove(position);
                        take(Step::Pop { position, ticks: self.after(elapsed) });
                    }
                    Item::End { id_offset, elapsed } => {
                        let range_id = self.range_id.wrapping_add_signed(id_offset);
                        take(Step::End { range_id, ticks: self.after(elapsed) });
                    }
                    Item::Site => {
                        let (attributes, name) = body.site();
                        self.kinds.push(attributes.kind);
                        take(Step::Site(attributes, name));
                    }
                    Item::Payloads(encoded) => take(Step::Payloads(encoded)),
                    Item::Record(encoded) => self.record(encoded, &mut take)?,
                }
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn after(&mut self, elapsed: u64) -> u64 {
        self.ticks = self.ticks.saturating_add(elapsed);
        self.ticks
    }

    #[inline(always)]
    fn check_room(&self) -> Result<(), Malformed> {
        if self.open.len() < limits::OPEN_RANGES { Ok(()) } else { Err(Malformed) }
    }

    #[inline(always)]
    fn beginning(
        &mut self,
        site: usize,
        kind: Kind,
        ticks: u64,
        payload: Option<Payload>,
    ) -> Beginning {
        let number = self.numbered;
        self.numbered += 1;
        Beginning { number, site, kind, ticks, payload, range_id: self.range_id }
    }

    #[inline(always)]
    fn begin(
        &mut self,
        site: usize,
        ticks: u64,
        payload: Option<Payload>,
    ) -> Result<Beginning, Malformed> {
        let kind = *self.kinds.get(site).ok_or(Malformed)?;
        match kind {
            Kind::Push => {
                self.check_room()?;
                self.open.push(OpenPush { start_ticks: ticks, id: self.numbered });
            }
            Kind::Start => self.range_id = self.range_id.wrapping_add(1),
            Kind::Mark => {}
        }
        Ok(self.beginning(site, kind, ticks, payload))
    }

    #[inline(always)]
    fn record<'a>(
        &mut self,
        encoded: &'a [u8],
        take: &mut impl FnMut(Step<'a, '_>),
    ) -> Result<(), Malformed> {
        let ranges = match decode::record(encoded) {
            Some(Record::Open(ranges)) => ranges,
            other => {
                take(Step::Record(other, encoded));
                return Ok(());
            }
        };
        take(Step::Open(encoded));
        let are_pushes =
            ranges.iter().all(|range| self.kinds.get(range.site as usize) == Some(&Kind::Push));
        if self.numbered > 0 || ranges.len() > limits::OPEN_RANGES || !are_pushes {
            return Err(Malformed);
        }
        for range in ranges {
            take(Step::Continue(self.begin(range.site as usize, range.start, range.payload)?));
        }
        Ok(())
    }
}
