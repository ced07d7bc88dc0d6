//! Streams a file's events, a block at a time, and parses each block on all cores.
//!
//! A core begins where two objects seem to meet. Its work counts only if the core before it ends
//! exactly there, so a wrong guess costs time and nothing else.

use super::collect::Collector;
use super::damage::{PHASE_KEY, end_of_list, events_in, next_event};
use super::event::Event;
use super::meaning::{Meaning, meaning};
use crate::input::error::Cause;
use crate::input::importer::Extent;
use crate::json::{Cursor, DEPTH_LIMIT, Error};
use rayon::prelude::*;
use std::io::Read;

const BLOCK_BYTES: usize = 2 << 20;
const SHARE_BYTES: usize = 128 << 10;
/// The most that one event, or any value beside the list of events, may take.
const VALUE_BYTES: usize = 128 << 20;

pub struct Outcome {
    pub extent: Extent,
    /// Events that were lost with text that is not JSON.
    pub malformed: u64,
    /// The same for a file and its copies, compressed or not.
    pub fingerprint: u64,
}

struct Buffer<R> {
    stream: R,
    bytes: Vec<u8>,
    /// `bytes[at..end]` is read from the stream, and not yet parsed.
    at: usize,
    end: usize,
    is_exhausted: bool,
    checksum: crc32fast::Hasher,
    total_bytes: u64,
    /// Whether the list of events was found.
    has_events: bool,
    malformed: u64,
}

/// The events from one point of a block to another.
struct Share<'a> {
    from: usize,
    to: usize,
    events: Vec<(Event<'a>, Meaning<'a>)>,
    malformed: u64,
    /// Why it stopped early, if it did: `Ok` for the list's end.
    stop: Option<Result<(), Error>>,
}

/// Where the next event seems to begin: at a `{` that follows `}` and a comma.
fn next_boundary(text: &[u8], from: usize) -> Option<usize> {
    memchr::memchr_iter(b'}', text.get(from..)?).find_map(|at| {
        let mut cursor = Cursor { text, at: from + at + 1 };
        (cursor.expect(b',').is_ok() && cursor.peek() == Ok(b'{')).then_some(cursor.at)
    })
}

fn parse_share(text: &[u8], from: usize, until: usize) -> Share<'_> {
    let (mut cursor, mut malformed) = (Cursor { text, at: from }, 0);
    let mut events = Vec::with_capacity((until - from) / 256);
    let stop = loop {
        while cursor.take(b',') == Ok(true) {}
        let start = cursor.at;
        if start >= until && start < text.len() {
            break None;
        }
        if cursor.take(b']') == Ok(true) {
            break Some(Ok(()));
        }
        let error = match Event::read(&mut cursor) {
            Ok(event) => {
                events.push((event, meaning(&event)));
                continue;
            }
            Err(error) => error,
        };
        // If no event follows in this share, the next share goes on.
        let next = match error {
            Error::Malformed => {
                next_event(text, start + 1, until).or((until < text.len()).then_some(until))
            }
            Error::Incomplete | Error::TooDeep => None,
        };
        let Some(next) = next else {
            cursor.at = start;
            break Some(Err(error));
        };
        malformed += events_in(&text[start..next]);
        cursor.at = next;
    };
    Share { from, to: cursor.at, events, malformed, stop }
}

fn too_deep() -> Cause {
    Cause::Chrome(format!("its values nest over {DEPTH_LIMIT} deep"))
}

impl<R: Read> Buffer<R> {
    fn text(&self) -> &[u8] {
        &self.bytes[self.at..self.end]
    }

    /// Reads on, with more room if nothing was parsed since the last time. False at the end.
    fn refill(&mut self) -> Result<bool, Cause> {
        if self.is_exhausted {
            return Ok(false);
        }
        self.bytes.copy_within(self.at..self.end, 0);
        (self.at, self.end) = (0, self.end - self.at);
        if self.end >= VALUE_BYTES {
            let limit = VALUE_BYTES >> 20;
            return Err(Cause::Chrome(format!("one of its values is larger than {limit} MiB")));
        }
        if self.end == self.bytes.len() {
            self.bytes.resize(BLOCK_BYTES.max(2 * self.end), 0);
        }
        while self.end < self.bytes.len() && !self.is_exhausted {
            let length = self.stream.read(&mut self.bytes[self.end..])?;
            self.checksum.update(&self.bytes[self.end..][..length]);
            (self.end, self.is_exhausted) = (self.end + length, length == 0);
            self.total_bytes += length as u64;
        }
        Ok(true)
    }

    /// Runs `step` on more and more text until it is complete. `None` if it never is.
    fn parse<T>(
        &mut self,
        mut step: impl FnMut(&mut Cursor) -> Result<T, Error>,
    ) -> Result<Option<T>, Cause> {
        loop {
            let mut cursor = Cursor::new(self.text());
            match (step(&mut cursor), cursor.at) {
                (Ok(value), length) => {
                    self.at += length;
                    return Ok(Some(value));
                }
                (Err(Error::TooDeep), _) => return Err(too_deep()),
                (Err(Error::Incomplete), _) if self.refill()? => {}
                (Err(_), _) => return Ok(None),
            }
        }
    }

    /// Reads the rest of the list of events. False if the file ends first.
    fn events(&mut self, collector: &mut Collector) -> Result<bool, Cause> {
        self.has_events = true;
        // After a wrong guess, the rest of the block is one share.
        let mut share_bytes = SHARE_BYTES;
        loop {
            let text = self.text();
            let next = |from: &usize| next_boundary(text, from + share_bytes);
            let bounds: Vec<_> = std::iter::successors(Some(0), next).chain([text.len()]).collect();
            let shares: Vec<_> =
                bounds.par_windows(2).map(|pair| parse_share(text, pair[0], pair[1])).collect();
            let (mut reached, mut stop) = (0, None);
            let mut malformed = 0;
            for share in shares {
                if share.from != reached || stop.is_some() {
                    break;
                }
                for (event, meaning) in share.events {
                    collector.event(&event, meaning);
                }
                malformed += share.malformed;
                (reached, stop) = (share.to, share.stop);
            }
            self.at += reached;
            self.malformed += malformed;
            share_bytes = if stop.is_none() { VALUE_BYTES } else { SHARE_BYTES };
            match stop {
                Some(Ok(())) => return Ok(true),
                Some(Err(Error::TooDeep)) => return Err(too_deep()),
                Some(Err(error)) if !self.refill()? => {
                    return Ok(error == Error::Malformed && self.skip_last_event());
                }
                _ => {}
            }
        }
    }

    /// Moves past a damaged event at the end of the list. False if the list has no end.
    fn skip_last_event(&mut self) -> bool {
        let Some(end) = end_of_list(self.text()) else { return false };
        self.malformed += events_in(&self.text()[..end]);
        self.at += end;
        true
    }

    /// Moves to the next event, if there is one although the list has ended or never began. One
    /// damaged bracket is enough for that.
    fn skip_to_event(&mut self) -> Result<bool, Cause> {
        loop {
            if let Some(next) = next_event(self.text(), 0, self.text().len()) {
                self.malformed += events_in(&self.text()[..next]);
                self.at += next;
                return Ok(true);
            }
            if !self.refill()? {
                return Ok(false);
            }
        }
    }

    /// Reads the rest of the object around the list. False if the file ends inside the list.
    fn object(&mut self, collector: &mut Collector) -> Result<bool, Cause> {
        loop {
            let begins_events = self.parse(|cursor| {
                let Some(key) = cursor.key()? else { return Ok(None) };
                // This is an event, so the bracket that seemed to end the list was damage.
                if key.0 == PHASE_KEY {
                    return Err(Error::Malformed);
                }
                if key.bare() == b"traceEvents" {
                    return Ok(cursor.take(b'[')?.then_some(true));
                }
                collector.describe(key, cursor.value()?);
                Ok(Some(false))
            })?;
            match begins_events.flatten() {
                Some(true) if !self.events(collector)? => return Ok(false),
                Some(_) => {}
                None => return Ok(true),
            }
        }
    }

    /// Reads the rest of the list, and what follows it. False if the file ends inside the list.
    fn rest(&mut self, collector: &mut Collector, is_bare: bool) -> Result<bool, Cause> {
        let is_closed = self.events(collector)?;
        if is_bare {
            // A bare list may be left open, so that a program can add to it until it dies.
            return Ok(is_closed || self.text().trim_ascii().is_empty());
        }
        Ok(is_closed && self.object(collector)?)
    }
}

pub fn read(file: impl Read, collector: &mut Collector) -> Result<Outcome, Cause> {
    // This follows a byte order mark, which PowerShell writes.
    let mut decoding = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let mut buffer = Buffer {
        stream: decoding.utf8_passthru(true).strip_bom(true).build(file),
        bytes: Vec::new(),
        at: 0,
        end: 0,
        is_exhausted: false,
        checksum: crc32fast::Hasher::new(),
        total_bytes: 0,
        has_events: false,
        malformed: 0,
    };
    let is_bare = buffer.parse(|cursor| cursor.expect(b'['))?.is_some();
    let mut is_whole = if is_bare {
        buffer.rest(collector, is_bare)?
    } else {
        buffer.parse(|cursor| cursor.expect(b'{'))?;
        buffer.object(collector)?
    };
    while is_whole && buffer.skip_to_event()? {
        is_whole = buffer.rest(collector, is_bare)?;
    }
    if is_whole && memchr::memmem::find(buffer.text(), PHASE_KEY).is_some() {
        is_whole = buffer.skip_last_event() && buffer.object(collector)?;
    }
    if !buffer.has_events {
        return Err(Cause::Chrome("it has no list named traceEvents".into()));
    }
    Ok(Outcome {
        extent: if is_whole { Extent::Whole } else { Extent::Cut },
        malformed: buffer.malformed,
        fingerprint: nvtx_protocol::fingerprint((buffer.checksum.finalize(), buffer.total_bytes)),
    })
}
