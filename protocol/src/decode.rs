//! Reads a chunk's body, item by item. [`crate::encode`] has the table of items.

use crate::record::Record;
use crate::site::{Attributes, Kind, Payload};
use crate::{limits, values};

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the bytes are not a chunk's body")]
pub struct Malformed;

#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    /// Ends the thread's innermost open range. `elapsed` is in ticks since the last event.
    Pop {
        elapsed: u64,
    },
    PopAt {
        position: usize,
        elapsed: u64,
    },
    End {
        id_offset: i64,
        elapsed: u64,
    },
    /// A push, mark or start. `site` counts the [`Item::Site`]s so far, from zero.
    Event {
        site: usize,
        elapsed: u64,
        payload: Option<Payload>,
    },
    /// The next site. [`Body::site`] has its attributes and name.
    Site,
    /// Of the event, pop or end that follows: see [`payloads`].
    Payloads(&'a [u8]),
    /// Still encoded, since most passes need few of them: see [`record`].
    Record(&'a [u8]),
}

/// Decodes an [`Item::Record`]. `None` is a kind that this release does not know.
pub fn record(encoded: &[u8]) -> Result<Option<Record>, Malformed> {
    let known = |kind: &[u8]| Record::KINDS.iter().any(|known| known.as_bytes() == kind);
    match encoded.strip_prefix(&[0x81]).map(|mut rest| values::text(&mut rest)) {
        Some(Ok(kind)) if known(kind) => rmp_serde::from_slice(encoded).map_err(|_| Malformed),
        _ => Ok(None),
    }
}

pub fn payloads(encoded: &[u8]) -> Result<Vec<crate::aside::Copied>, Malformed> {
    rmp_serde::from_slice(encoded).map_err(|_| Malformed)
}

pub struct Body<'a> {
    rest: &'a [u8],
    has_payload: Vec<bool>,
    attributes: Attributes,
    name: Vec<u8>,
    /// A renamed site was just reported, and its event comes next.
    event_follows: bool,
}

impl<'a> Body<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            rest: bytes,
            has_payload: Vec::new(),
            attributes: Attributes::default(),
            name: Vec::new(),
            event_follows: false,
        }
    }

    /// The site that was defined last.
    pub fn site(&self) -> (&Attributes, &[u8]) {
        (&self.attributes, &self.name)
    }

    /// After an error, the rest of the body cannot be read.
    #[inline(always)]
    pub fn next_item(&mut self) -> Result<Option<Item<'a>>, Malformed> {
        if self.event_follows {
            self.event_follows = false;
            return self.event(self.has_payload.len() - 1).map(Some);
        }
        // The shortest items are the most numerous, and are spared the general dispatch.
        match *self.rest {
            [elapsed @ ..0x80, ref rest @ ..] => {
                self.rest = rest;
                return Ok(Some(Item::Pop { elapsed: elapsed.into() }));
            }
            [code @ 0xe0..=0xff, elapsed @ ..0x80, ref rest @ ..]
                if self.has_payload.get(usize::from(!code)) == Some(&false) =>
            {
                self.rest = rest;
                let (site, elapsed) = (usize::from(!code), elapsed.into());
                return Ok(Some(Item::Event { site, elapsed, payload: None }));
            }
            _ => {}
        }
        let Some(&marker) = self.rest.first() else { return Ok(None) };
        Ok(Some(match marker {
            0xcc..=0xcf => Item::Pop { elapsed: values::uint(&mut self.rest)? },
            0xd0..=0xd2 | 0xe0.. => {
                let site = !values::int(&mut self.rest)?;
                self.event(site as usize)?
            }
            0xc3 => {
                self.rest = &self.rest[1..];
                let id_offset = values::int(&mut self.rest)?;
                Item::End { id_offset, elapsed: values::uint(&mut self.rest)? }
            }
            0xc2 => {
                self.rest = &self.rest[1..];
                let position = values::small(&mut self.rest)?;
                Item::PopAt { position, elapsed: values::uint(&mut self.rest)? }
            }
            0xc0 => {
                self.rest = &self.rest[1..];
                Item::Payloads(values::whole(&mut self.rest)?)
            }
            0x80..=0x8f | 0xde | 0xdf => Item::Record(values::whole(&mut self.rest)?),
            _ => {
                self.define_site(marker)?;
                Item::Site
            }
        }))
    }

    #[inline(always)]
    fn event(&mut self, site: usize) -> Result<Item<'a>, Malformed> {
        let has_payload = *self.has_payload.get(site).ok_or(Malformed)?;
        let elapsed = values::uint(&mut self.rest)?;
        let payload = if has_payload { values::payload(&mut self.rest)? } else { None };
        Ok(Item::Event { site, elapsed, payload })
    }

    fn define_site(&mut self, marker: u8) -> Result<(), Malformed> {
        let input = &mut self.rest;
        let (kept, suffix): (usize, _);
        if let 0x97..=0x9f = marker {
            *input = &input[1..];
            self.attributes = Attributes {
                kind: Kind::from_number(values::uint(input)?).ok_or(Malformed)?,
                domain: values::small(input)?,
                category: values::small(input)?,
                color: match input.first() {
                    Some(0xc0) => values::whole(input).map(|_| None)?,
                    _ => Some(values::small(input)?),
                },
                payload_type: values::small(input)?,
            };
            (kept, suffix) = (values::small(input)?, values::text(input)?);
            for _newer_field in 0x97..marker {
                values::whole(input)?;
            }
        } else if self.has_payload.is_empty() {
            return Err(Malformed);
        } else {
            (suffix, kept) = (values::text(input)?, values::small(input)?);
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
        self.has_payload.push(self.attributes.payload_type != 0);
        Ok(())
    }
}
