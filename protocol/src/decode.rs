//! Reads a chunk's body, item by item. [`crate::encode`] has the table of items.

use crate::encode::EVENT_BYTES;
use crate::record::Record;
use crate::site::{Attributes, Kind, Payload};
use crate::{limits, msgpack};

pub use msgpack::Malformed;

#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    /// Ends the thread's innermost open range. `elapsed` is in ticks since the last event.
    Pop { elapsed: u64 },
    /// Ends an outer range. `position` counts the thread's open ranges from the outermost.
    PopAt { position: usize, elapsed: u64 },
    /// Ends a start/end range, whose id is the thread's latest plus `id_offset`.
    End { id_offset: i64, elapsed: u64 },
    /// A push, mark or start. `site` counts the [`Item::Site`]s so far, from zero.
    Event { site: usize, elapsed: u64, payload: Option<Payload> },
    /// A push and, `inside` ticks later, its pop, with nothing between. Only [`Frequent`]
    /// joins the two.
    Leaf { site: usize, elapsed: u64, payload: Option<Payload>, inside: u64 },
    /// The next site. [`Body::site`] has its attributes and name.
    Site,
    /// The extended payloads of the next event, pop or end. [`payloads`] decodes them.
    Payloads(&'a [u8]),
    /// Left encoded, since most readers need few records. [`record`] decodes it.
    Record(&'a [u8]),
}

impl Item<'_> {
    /// The ticks since the last event. `None` if it is no event, pop or end.
    pub fn elapsed(&self) -> Option<u64> {
        match *self {
            Self::Pop { elapsed }
            | Self::PopAt { elapsed, .. }
            | Self::End { elapsed, .. }
            | Self::Event { elapsed, .. }
            | Self::Leaf { elapsed, .. } => Some(elapsed),
            Self::Site | Self::Payloads(_) | Self::Record(_) => None,
        }
    }
}

/// Decodes an [`Item::Record`]. `None` if its kind, or a variant inside it, is of a newer release.
///
/// The record's length is known by now, so whatever it holds, the items after it can be read.
pub fn record(encoded: &[u8]) -> Option<Record> {
    rmp_serde::from_slice(encoded).ok()
}

/// The key of an [`Item::Record`], if that is written as we write it.
pub fn kind_of(encoded: &[u8]) -> Option<&[u8]> {
    msgpack::text(&mut encoded.strip_prefix(&[0x81])?).ok()
}

/// The JSON in an [`Item::Payloads`], if it holds an imported event's arguments.
#[inline]
pub fn arguments(encoded: &[u8]) -> Option<&[u8]> {
    encoded.strip_prefix(&crate::encode::ARGUMENTS_START)?.get(4..)
}

pub fn payloads(encoded: &[u8]) -> Result<Vec<crate::aux_events::PayloadCopy>, Malformed> {
    rmp_serde::from_slice(encoded).map_err(|_| Malformed)
}

/// What must be known of a site to read its events.
#[derive(Clone, Copy)]
struct SiteShape {
    is_push: bool,
    has_payload: bool,
}

pub struct Body<'a> {
    rest: &'a [u8],
    shapes: Vec<SiteShape>,
    attributes: Attributes,
    name: Vec<u8>,
    /// A renamed site was just reported, and its event comes next.
    event_follows: bool,
}

/// The number of a later site takes more than three bytes.
const FREQUENT_SITES: usize = 0x8000;

/// Reads pops, ends and events, which make up nearly all of a body. It is small enough for registers.
#[derive(Clone, Copy)]
pub struct Frequent<'a, 'b> {
    rest: &'a [u8],
    shapes: &'b [SiteShape],
}

/// How far a [`Frequent`] has come.
pub struct Position<'a>(&'a [u8]);

impl<'a> Frequent<'a, '_> {
    pub fn position(self) -> Position<'a> {
        Position(self.rest)
    }

    /// The next item, and the reader after it. `None` for any other item, and near the body's end.
    #[inline(always)]
    pub fn peek(self) -> Option<(Item<'a>, Self)> {
        // One test of the length covers an event and a pop.
        let window = self.rest.first_chunk::<EVENT_BYTES>()?;
        let after = |unread: &[u8]| Self { rest: &self.rest[EVENT_BYTES - unread.len()..], ..self };
        let (marker, mut unread) = (window[0], &window[1..]);
        let site = if marker >= 0xe0 {
            u16::from(!marker)
        } else if marker < 0x80 {
            return Some((Item::Pop { elapsed: marker.into() }, after(unread)));
        } else if marker == 0xd1 {
            unread = &window[3..];
            !u16::from_be_bytes([window[1], window[2]])
        } else if marker == 0xd0 {
            unread = &window[2..];
            !i16::from(window[1] as i8) as u16
        } else if marker == 0xc3 {
            let id_offset = msgpack::int(&mut unread).ok()?;
            let elapsed = msgpack::uint(&mut unread).ok()?;
            return Some((Item::End { id_offset, elapsed }, after(unread)));
        } else {
            unread = window;
            let elapsed = msgpack::uint(&mut unread).ok()?;
            return Some((Item::Pop { elapsed }, after(unread)));
        };
        let site = usize::from(site);
        let shape = *self.shapes.get(site)?;
        let elapsed = msgpack::uint(&mut unread).ok()?;
        let payload =
            if shape.has_payload { Some(msgpack::number(&mut unread).ok()?) } else { None };
        let item = match shape.is_push.then(|| msgpack::uint(&mut unread)) {
            Some(Ok(inside)) => Item::Leaf { site, elapsed, payload, inside },
            _ => Item::Event { site, elapsed, payload },
        };
        Some((item, after(unread)))
    }
}

impl<'a> Body<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            shapes: Vec::new(),
            attributes: Attributes::default(),
            name: Vec::new(),
            event_follows: false,
        }
    }

    /// The site that was defined last.
    pub fn site(&self) -> (&Attributes, &[u8]) {
        (&self.attributes, &self.name)
    }

    /// The record with which every body begins, and its encoding. Call it before anything else.
    pub fn first_record(&mut self) -> Result<(Record, &'a [u8]), Malformed> {
        let Some(Item::Record(encoded)) = self.next_item()? else { return Err(Malformed) };
        Ok((record(encoded).ok_or(Malformed)?, encoded))
    }

    /// The items up to the end, or up to damage.
    pub fn items(mut self) -> impl Iterator<Item = Item<'a>> {
        std::iter::from_fn(move || self.next_item().ok()?)
    }

    /// Those of the items that are records of a known kind.
    pub fn records(self) -> impl Iterator<Item = Record> {
        self.items().filter_map(|item| match item {
            Item::Record(encoded) => record(encoded),
            _ => None,
        })
    }

    /// Calls `take` with every item, and finds each [`Item::Leaf`] that it can.
    #[inline(always)]
    pub fn try_for_each(
        mut self,
        mut take: impl FnMut(Item<'a>, &Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        loop {
            let mut frequent = self.frequent();
            while let Some((item, after)) = frequent.peek() {
                take(item, &self)?;
                frequent = after;
            }
            self.resume(frequent.position());
            let Some(item) = self.next_item()? else { return Ok(()) };
            take(item, &self)?;
        }
    }

    /// A quicker reader of the items that come next. Call [`Self::resume`] after it.
    #[inline(always)]
    pub fn frequent(&self) -> Frequent<'a, '_> {
        // The event after a renamed site has no site number, so only `next_item` can read it.
        let rest = if self.event_follows { &[] } else { self.rest };
        Frequent { rest, shapes: &self.shapes[..self.shapes.len().min(FREQUENT_SITES)] }
    }

    #[inline(always)]
    pub fn resume(&mut self, Position(rest): Position<'a>) {
        if !self.event_follows {
            self.rest = rest;
        }
    }

    /// After an error, the rest of the body cannot be read.
    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item<'a>>, Malformed> {
        if std::mem::take(&mut self.event_follows) {
            return self.event(self.shapes.len() - 1).map(Some);
        }
        let Some(&marker) = self.rest.first() else { return Ok(None) };
        Ok(Some(match marker {
            ..0x80 | 0xcc..=0xcf => Item::Pop { elapsed: msgpack::uint(&mut self.rest)? },
            0xd0..=0xd2 | 0xe0.. => {
                let site = !msgpack::int(&mut self.rest)?;
                self.event(site as usize)?
            }
            0xc3 => {
                self.rest = &self.rest[1..];
                let id_offset = msgpack::int(&mut self.rest)?;
                Item::End { id_offset, elapsed: msgpack::uint(&mut self.rest)? }
            }
            0xc2 => {
                self.rest = &self.rest[1..];
                let position = msgpack::uint_as(&mut self.rest)?;
                Item::PopAt { position, elapsed: msgpack::uint(&mut self.rest)? }
            }
            0xc0 => {
                self.rest = &self.rest[1..];
                Item::Payloads(msgpack::raw_value(&mut self.rest)?)
            }
            0x80..=0x8f | 0xde | 0xdf => Item::Record(msgpack::raw_value(&mut self.rest)?),
            _ => {
                self.define_site(marker)?;
                Item::Site
            }
        }))
    }

    #[inline(always)]
    fn event(&mut self, site: usize) -> Result<Item<'a>, Malformed> {
        let has_payload = self.shapes.get(site).ok_or(Malformed)?.has_payload;
        let elapsed = msgpack::uint(&mut self.rest)?;
        let payload = if has_payload { msgpack::payload(&mut self.rest)? } else { None };
        Ok(Item::Event { site, elapsed, payload })
    }

    /// Reads a site: an array with all attributes, or a text for one that only renames the last.
    fn define_site(&mut self, marker: u8) -> Result<(), Malformed> {
        let input = &mut self.rest;
        let (kept, suffix): (usize, _);
        if let 0x97..=0x9f = marker {
            *input = &input[1..];
            self.attributes = Attributes {
                kind: Kind::from_number(msgpack::uint(input)?).ok_or(Malformed)?,
                domain: msgpack::uint_as(input)?,
                category: msgpack::uint_as(input)?,
                color: match input.first() {
                    Some(0xc0) => msgpack::raw_value(input).map(|_| None)?,
                    _ => Some(msgpack::uint_as(input)?),
                },
                payload_type: msgpack::uint_as(input)?,
            };
            (kept, suffix) = (msgpack::uint_as(input)?, msgpack::text(input)?);
            for _newer_field in 0x97..marker {
                msgpack::raw_value(input)?;
            }
        } else if self.shapes.is_empty() {
            return Err(Malformed);
        } else {
            (suffix, kept) = (msgpack::text(input)?, msgpack::uint_as(input)?);
            self.event_follows = true;
        }
        if kept > self.name.len().min(limits::SHARED_PREFIX_BYTES)
            || kept + suffix.len() > limits::NAME_BYTES
            || self.attributes.domain as usize >= limits::DOMAINS
        {
            return Err(Malformed);
        }
        self.name.truncate(kept);
        self.name.extend_from_slice(suffix);
        let Attributes { kind, payload_type, .. } = self.attributes;
        self.shapes.push(SiteShape { is_push: kind == Kind::Push, has_payload: payload_type != 0 });
        Ok(())
    }
}
