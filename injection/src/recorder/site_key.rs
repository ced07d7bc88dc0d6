//! The key of the site cache. It holds the text itself, not its address: callers reuse buffers.

use crate::event::{Event, Message};
use nvtx_protocol::limits;
use nvtx_protocol::site::{Attributes, Kind};

/// Text up to this long fits whole in [`PackedKey::ends`].
const INLINE_BYTES: usize = 16;
const LENGTH_SHIFT: u32 = 8;
const LONGEST: usize = (1 << 24) - 1;

/// All of a key but the middle of a long text, in four words that are quick to compare.
#[derive(Clone, Copy, Default)]
pub struct PackedKey {
    /// The first and last eight bytes of the text, or a string handle.
    ends: [u64; 2],
    /// The category in the high half, and the colour in the low half.
    style: u64,
    /// From the top: 32 bits of domain handle, 24 of text length, 1 for having a colour, 3 of
    /// payload type, 2 for the form of the message, and 2 for the kind of event.
    shape: u64,
}

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub packed: PackedKey,
    pub text: &'a [u8],
}

#[inline(always)]
fn word_at(text: &[u8], at: usize) -> u64 {
    text.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_ne_bytes(*bytes))
}

#[inline(always)]
fn ends(text: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        [u64::from_ne_bytes(*first), u64::from_ne_bytes(*last)]
    } else if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        [u32::from_ne_bytes(*first).into(), u32::from_ne_bytes(*last).into()]
    } else if let [first, .., last] | [first @ last] = text {
        [u64::from(*first) << 8 | u64::from(text[text.len() / 2]), (*last).into()]
    } else {
        [0; 2]
    }
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// The length of the common prefix of two names, up to the format's limit.
#[inline(always)]
pub fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let most = a.len().min(b.len()).min(limits::SHARED_PREFIX_BYTES);
    let (a, b) = (&a[..most], &b[..most]);
    let same_bytes = |a: &[u8; 8], b: &[u8; 8]| {
        (u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b)).trailing_zeros() as usize / 8
    };
    let (Some(last_a), Some(last_b)) = (a.last_chunk(), b.last_chunk()) else {
        return a.iter().zip(b).take_while(|(a, b)| a == b).count();
    };
    let ((words_a, _), (words_b, _)) = (a.as_chunks(), b.as_chunks());
    for index in 0..words_a.len() {
        if words_a[index] != words_b[index] {
            return 8 * index + same_bytes(&words_a[index], &words_b[index]);
        }
    }
    most - 8 + same_bytes(last_a, last_b)
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(kind: Kind, event: &Event<'a>) -> Self {
        let (form, text, ends) = match event.message {
            Message::None => (0, &[][..], [0; 2]),
            Message::Narrow(text) => (1, text, ends(text)),
            Message::Wide(text) => (2, text, ends(text)),
            Message::Registered(handle) => (3, &[][..], [handle as u64, 0]),
        };
        let flags = kind as u64
            | form << 2
            | u64::from(event.payload_type) << 4
            | u64::from(event.color.is_some()) << 7;
        // A value too large for its field saturates, to one that no cached site has.
        let domain = event.domain.min(u32::MAX as usize) as u64;
        let shape = domain << 32 | (text.len().min(LONGEST) as u64) << LENGTH_SHIFT | flags;
        let style = u64::from(event.category) << 32 | u64::from(event.color.unwrap_or(0));

        Self { packed: PackedKey { ends, style, shape }, text }
    }

    #[inline(always)]
    pub fn hash(&self) -> u64 {
        let (PackedKey { ends, style, shape }, text) = (self.packed, self.text);
        let mut hash = mix(ends[0] ^ style.rotate_left(20), ends[1] ^ shape.rotate_left(24));
        let mut at = 8;
        while at + 8 < text.len() {
            hash = mix(hash ^ word_at(text, at), word_at(text, at + 8));
            at += 16;
        }
        hash
    }

    /// Whether comparing the packed part is enough.
    #[inline(always)]
    pub fn is_inline(&self) -> bool {
        self.text.len() <= INLINE_BYTES
    }
}

impl PackedKey {
    /// A derived `==` would branch on each word, or spill them from registers for a vector load.
    #[inline(always)]
    pub fn equals(&self, other: &Self) -> bool {
        let ends = (self.ends[0] ^ other.ends[0]) | (self.ends[1] ^ other.ends[1]);
        ends | (self.style ^ other.style) | (self.shape ^ other.shape) == 0
    }

    /// Takes all but the ends of the text, which only a lookup needs.
    #[inline(always)]
    pub fn describe_like(&mut self, other: &Self) {
        (self.style, self.shape) = (other.style, other.shape);
    }

    pub fn kind(&self) -> Kind {
        Kind::from_number(self.shape & 3).unwrap_or_default()
    }

    pub fn text_length(&self) -> usize {
        (self.shape as u32 >> LENGTH_SHIFT) as usize
    }

    /// Whether everything but the text is the same.
    pub fn differs_only_in_text(&self, other: &Self) -> bool {
        self.style == other.style
            && (self.shape ^ other.shape) & !((LONGEST as u64) << LENGTH_SHIFT) == 0
    }

    pub fn message<'a>(&self, text: &'a [u8]) -> Message<'a> {
        match self.shape >> 2 & 3 {
            0 => Message::None,
            1 => Message::Narrow(text),
            2 => Message::Wide(text),
            _ => Message::Registered(self.ends[0] as usize),
        }
    }

    pub fn attributes(&self, domain: u32) -> Attributes {
        Attributes {
            kind: self.kind(),
            domain,
            category: (self.style >> 32) as u32,
            color: (self.shape & 0x80 != 0).then_some(self.style as u32),
            payload_type: (self.shape >> 4 & 7) as u8,
        }
    }

    #[inline(always)]
    pub fn domain_handle(&self) -> u32 {
        (self.shape >> 32) as u32
    }
}
