//! Packs a row's spans in small blocks, at a few bytes each.

use super::item::{Item, Span};
use super::labels::LabelId;
use nvtx_trace::spill::{Cursor, Table};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const BLOCK_SPANS: usize = 64;
/// Values are written and read eight bytes at a time, so this much must follow the last.
const SPARE_BYTES: usize = 8;
const MOST_BLOCK_BYTES: usize = BLOCK_SPANS * (8 + 8 + 4) + SPARE_BYTES;

/// The packed spans of many blocks.
pub type Store = Table<u8>;

/// Reads the spans of blocks. It is quickest for those that follow each other.
pub struct Unpacker<'a>(Vec<Cursor<'a, u8>>);

impl<'a> Unpacker<'a> {
    pub fn new(stores: &'a [Store]) -> Self {
        Self(stores.iter().map(Table::cursor).collect())
    }

    /// For blocks that lie far apart.
    pub fn sparse(stores: &'a [Store]) -> Self {
        Self(stores.iter().map(|store| store.cursor().sparse()).collect())
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Block {
    pub summary: Item,
    /// Where its spans begin in its store, in words of eight bytes.
    at: u32,
    lowest_label: LabelId,
    highest_label: LabelId,
    store: u8,
    /// Bytes for the step from the last start, the duration, and the label above the lowest.
    widths: [u8; 3],
}

fn width(largest: u64) -> u8 {
    (u64::BITS - largest.leading_zeros()).div_ceil(8) as u8
}

impl Block {
    /// Like [`Self::pack`], but a span that takes nearly all of the time, with the pause after it,
    /// gets a block of its own. The others can then be drawn from their summary until the view is
    /// much closer.
    pub fn pack_apart(spans: &[Span], store: u8, bytes: &mut Store, blocks: &mut Table<Self>) {
        let reach = |index: usize| {
            spans
                .get(index + 1)
                .map_or(spans[index].duration, |next| next.start.saturating_sub(spans[index].start))
        };
        let (widest, at) =
            (0..spans.len()).map(|index| (reach(index), index)).max().unwrap_or_default();
        let whole =
            spans[spans.len() - 1].start.saturating_sub(spans[0].start) + reach(spans.len() - 1);
        let parts = match spans.len() > 8 && widest > whole - whole / 8 {
            true => [&spans[..at], &spans[at..=at], &spans[at + 1..]],
            false => [spans, &[], &[]],
        };
        blocks.extend(
            parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .map(|part| Self::pack(part, store, bytes)),
        );
    }

    /// `spans` are in order of start, and there are from one to [`BLOCK_SPANS`] of them.
    pub fn pack(spans: &[Span], store: u8, bytes: &mut Store) -> Self {
        let mut summary = Item::from(spans[0]);
        let (mut steps, mut labels) = (0, (spans[0].label, spans[0].label));
        for (previous, span) in spans.iter().zip(&spans[1..]) {
            summary.absorb(&Item::from(*span));
            steps |= span.start.wrapping_sub(previous.start);
            labels = (labels.0.min(span.label), labels.1.max(span.label));
        }
        let widths = [width(steps), width(summary.longest), width((labels.1 - labels.0).into())];
        let (at, [step_width, duration_width, label_width]) =
            (bytes.len(), widths.map(usize::from));
        let stride = step_width + duration_width + label_width;
        let (mut packed, mut previous) = ([0; MOST_BLOCK_BYTES], summary.start);
        for (index, span) in spans.iter().enumerate() {
            let room = &mut packed[index * stride..][..stride + SPARE_BYTES];
            room[..8].copy_from_slice(&span.start.wrapping_sub(previous).to_le_bytes());
            room[step_width..][..8].copy_from_slice(&span.duration.to_le_bytes());
            room[step_width + duration_width..][..4]
                .copy_from_slice(&(span.label - labels.0).to_le_bytes());
            previous = span.start;
        }
        bytes.extend_from_slice(&packed[..(spans.len() * stride).next_multiple_of(8)]);
        Self {
            summary,
            at: (at / 8) as u32,
            lowest_label: labels.0,
            highest_label: labels.1,
            store,
            widths,
        }
    }

    /// One that has only its summary, and no spans.
    pub fn coarse(summary: Item) -> Self {
        let (lowest_label, highest_label) = (summary.label, summary.label);
        Self { summary, at: 0, lowest_label, highest_label, store: 0, widths: [0; 3] }
    }

    /// Follows its store's bytes, which were appended to others. `words` are so many of eight bytes.
    pub fn moved_behind(self, words: &[u32]) -> Self {
        Self { at: self.at + words[usize::from(self.store)], ..self }
    }

    /// False only if no span in the block has a wanted label.
    pub fn may_hold(&self, wanted: &[bool]) -> bool {
        let labels = &wanted[self.lowest_label as usize..=self.highest_label as usize];
        labels.len() > 8 * BLOCK_SPANS || labels.contains(&true)
    }

    #[inline(always)]
    pub fn unpack(&self, unpacker: &mut Unpacker, mut each: impl FnMut(Span)) {
        let [step_width, duration_width, label_width] = self.widths.map(usize::from);
        let [step_mask, duration_mask, label_mask] =
            self.widths.map(|width| ((1_u128 << (8 * width)) - 1) as u64);
        let (store, at) = (&mut unpacker.0[usize::from(self.store)], 8 * self.at as usize);
        let length = self.summary.count as usize * (step_width + duration_width + label_width);
        let (mut bytes, mut start, mut joined) =
            (store.rows_from(at), self.summary.start, Vec::new());
        if bytes.len() < length + SPARE_BYTES {
            while joined.len() < length && !bytes.is_empty() {
                joined.extend_from_slice(&bytes[..bytes.len().min(length - joined.len())]);
                bytes = store.rows_from(at + joined.len());
            }
            joined.extend([0; SPARE_BYTES]);
            bytes = &joined;
        }
        for _ in 0..self.summary.count {
            let word =
                |at: usize| bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            start = start.wrapping_add(word(0) & step_mask);
            let label =
                self.lowest_label + (word(step_width + duration_width) & label_mask) as LabelId;
            each(Span { start, duration: word(step_width) & duration_mask, label });
            bytes = &bytes[step_width + duration_width + label_width..];
        }
    }
}
