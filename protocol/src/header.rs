//! The first value of a trace: `["nvtx-trace", version, control block, description]`.
//!
//! ```text
//!  0  94 aa "nvtx-trace"
//! 12  version
//! 13  c6 length        a bin 32: six bytes of padding, then the control words from byte 24
//!     description      a map
//! ```

use crate::frame::{COUNTS_THREAD, ChunkId};
use crate::{control, limits, msgpack};
use serde::{Deserialize, Serialize};

pub const VERSION: u8 = 1;
pub const MAGIC: &[u8; 12] = b"\x94\xaanvtx-trace";
/// Where the control words start. They are 8-byte aligned, so that writers can share them.
pub const CONTROL_OFFSET: usize = 24;
/// A mapped chunk's offset and size are multiples of this, so that no frame crosses a page.
pub const ALIGNMENT: usize = 64;
const CONTROL_BIN_START: usize = 18;
/// Begins the job name that `record` generates when the user gives none.
pub const GENERATED_JOB_PREFIX: &str = "run-";

/// The last chunk of an excerpt that has a [`Description::start_unix_ns`]. It shows that none is missing.
pub const EXCERPT_END: ChunkId = ChunkId { process: 0, thread: COUNTS_THREAD, sequence: 0 };

/// What never changes in a trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub producer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_size: Option<u64>,
    /// Set in a `keep-newest` trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ring: Option<Ring>,
    /// Writers do not map this trace, so they cannot share its control words.
    pub unmapped: bool,
    /// Set on a network file system: the host whose name was added to the file's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Set in a trace that is mapped from a network file system. Only processes that see it through
    /// the same page cache may write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_cache: Option<u64>,
    /// Set in a trace that `listen` writes. Its senders never read it, so it cannot pause them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub collected: bool,
    /// It was cut from another trace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub excerpt: bool,
    /// It was cut by more than time, so it lacks events between those that it has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gaps: bool,
    /// Set in an excerpt: the time from which the trace that it was cut from counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_unix_ns: Option<u64>,
    /// Set in a spool, the local trace from which `record` ships chunks: their destination.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ships_to: Option<String>,
    /// Sent to a collector, and never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Sent to a collector, by a sender that can keep what has not been confirmed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wants_confirmations: bool,
}

/// Equal slots, each holding one chunk, that are reused in turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ring {
    pub slots: u32,
    pub slot_bytes: u32,
}

impl Ring {
    pub const LARGEST_SLOT: u32 = 64 << 10;
    pub const SMALLEST_SLOT: u32 = 4 << 10;
    const MAX_SLOTS: u64 = 1 << 24;

    /// The largest ring that fits in `max_size`. `header_bytes` does not include the control word
    /// that each slot adds.
    pub fn within(max_size: u64, header_bytes: usize) -> Self {
        let slot_bytes = Self::slot_bytes_for(max_size);
        let room = max_size.saturating_sub((header_bytes + 2 * ALIGNMENT) as u64);
        let slots = (room / (u64::from(slot_bytes) + 8)).clamp(1, Self::MAX_SLOTS);
        Self { slots: slots as u32, slot_bytes }
    }

    /// Small traces get small slots, so that several threads still fit.
    pub fn slot_bytes_for(max_size: u64) -> u32 {
        let share = (max_size / 61).clamp(Self::SMALLEST_SLOT.into(), Self::LARGEST_SLOT.into());
        1 << share.ilog2()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HeaderError {
    #[error("it is not an NVTX trace")]
    Foreign,
    #[error(
        "it has format version {0}, and this release reads up to version {VERSION}; \
         install a newer nvtx-viewer"
    )]
    Newer(u64),
    #[error("its header is cut short")]
    Cut,
    #[error("its header is damaged")]
    Damaged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub description: Description,
    /// The control words that every trace has, as they were when read.
    pub control: [u64; control::FIXED_WORDS],
    /// The header's size in bytes, up to the end of the description.
    pub length: usize,
}

impl Header {
    pub fn encode(trace_id: u64, description: &Description) -> Vec<u8> {
        let control_end = CONTROL_OFFSET + 8 * Self::control_words(description);
        let mut bytes = MAGIC.to_vec();
        bytes.extend([VERSION, 0xc6]);
        bytes.extend(((control_end - CONTROL_BIN_START) as u32).to_be_bytes());
        bytes.resize(CONTROL_OFFSET, 0);
        bytes.extend(trace_id.to_le_bytes());
        bytes.resize(control_end, 0);
        msgpack::append_named(&mut bytes, description);
        bytes
    }

    pub fn control_words(description: &Description) -> usize {
        control::FIXED_WORDS + description.ring.map_or(0, |ring| ring.slots as usize)
    }

    /// Where the description starts, from the first [`CONTROL_OFFSET`] bytes of a trace.
    pub fn description_offset(start: &[u8]) -> Result<usize, HeaderError> {
        if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
            return Err(HeaderError::Foreign);
        }
        let mut rest = start.get(MAGIC.len()..).ok_or(HeaderError::Cut)?;
        match msgpack::uint(&mut rest) {
            Ok(version) if version > VERSION.into() => return Err(HeaderError::Newer(version)),
            Ok(1..) => {}
            _ if start.len() == MAGIC.len() => return Err(HeaderError::Cut),
            _ => return Err(HeaderError::Damaged),
        }
        let [marker, length @ ..] = *rest.first_chunk::<5>().ok_or(HeaderError::Cut)?;
        let offset = CONTROL_BIN_START + u32::from_be_bytes(length) as usize;
        let smallest = CONTROL_OFFSET + 8 * control::FIXED_WORDS;
        let sizes = smallest..=smallest + 8 * Ring::MAX_SLOTS as usize;
        (marker == 0xc6 && sizes.contains(&offset)).then_some(offset).ok_or(HeaderError::Damaged)
    }

    /// Reads a header through `read_at(offset, most_bytes)`, which gives less only at the end.
    pub fn read(mut read_at: impl FnMut(usize, usize) -> Vec<u8>) -> Result<Self, HeaderError> {
        let start = read_at(0, CONTROL_OFFSET + 8 * control::FIXED_WORDS);
        let offset = Self::description_offset(&start)?;
        let tail = read_at(offset, limits::DESCRIPTION_BYTES);
        let encoded = msgpack::raw_value(&mut tail.as_slice()).map_err(|_| match tail.len() {
            limits::DESCRIPTION_BYTES => HeaderError::Damaged,
            _ => HeaderError::Cut,
        })?;
        let description: Description =
            rmp_serde::from_slice(encoded).map_err(|_| HeaderError::Damaged)?;
        let slot_sizes = Ring::SMALLEST_SLOT..=Ring::LARGEST_SLOT;
        let sound = |ring: Ring| {
            ring.slots > 0
                && ring.slot_bytes.is_power_of_two()
                && slot_sizes.contains(&ring.slot_bytes)
        };
        if offset != CONTROL_OFFSET + 8 * Self::control_words(&description)
            || !description.ring.is_none_or(sound)
        {
            return Err(HeaderError::Damaged);
        }
        let words = start.get(CONTROL_OFFSET..).ok_or(HeaderError::Cut)?.as_chunks::<8>().0;
        let words: Vec<u64> = words.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let control = words.try_into().map_err(|_| HeaderError::Cut)?;
        Ok(Self { description, control, length: offset + encoded.len() })
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, HeaderError> {
        Self::read(|offset, most| bytes.iter().skip(offset).take(most).copied().collect())
    }

    /// Where the first mapped chunk or ring slot starts.
    pub fn chunks_offset(&self) -> u64 {
        self.length.next_multiple_of(ALIGNMENT) as u64
    }

    pub fn trace_id(&self) -> u64 {
        self.control[control::TRACE_ID]
    }

    /// How long the file is once every chunk that was handed out is written. `None` in a ring.
    pub fn expected_length(&self) -> Option<u64> {
        let allocated = self.control[control::CURSOR];
        (self.description.ring.is_none() && allocated > 0)
            .then(|| self.chunks_offset().saturating_add(allocated))
    }

    /// A length that the file is known to have had. Zero if no writer has said.
    pub fn reached_length(&self) -> u64 {
        self.control[control::REACHED]
    }

    /// Whether any chunk was handed out, or anything counted.
    pub fn was_written_to(&self) -> bool {
        self.control[control::CURSOR] > 0
            || self.stopped()
            || self.counters().iter().any(|count| *count > 0)
    }

    pub fn alive_ns(&self) -> u64 {
        self.control[control::ALIVE_NS]
    }

    pub fn stopped(&self) -> bool {
        self.control[control::STOPPED] != 0
    }

    /// Whether the job was ever paused or resumed.
    pub fn was_switched(&self) -> bool {
        self.control[control::SWITCH] != 0
    }

    pub fn counters(&self) -> &[u64] {
        &self.control[control::COUNTER_WORDS]
    }
}
