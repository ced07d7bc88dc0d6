//! Lays spans that may overlap in as few rows as they need.

use super::item::Span;
use super::labels::LabelId;
use super::packing::{BLOCK_SPANS, Block, Store};
use super::row::Row;
use nvtx_trace::spill::Table;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A span that has no lane yet.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Unlaid {
    start: u64,
    duration: u64,
    label: LabelId,
    /// Its place among those of its track, once all are known.
    serial: u32,
}

impl From<Span> for Unlaid {
    fn from(Span { start, duration, label }: Span) -> Self {
        Self { start, duration, label, serial: 0 }
    }
}

/// Puts each span in the topmost lane that is free at its start, and returns each lane's blocks. The
/// first lanes are those of `rows`.
pub fn lay_in_lanes(
    parts: Vec<Table<Unlaid>>,
    rows: &[Row],
    (store, bytes): (u8, &mut Store),
) -> Vec<Table<Block>> {
    let numbered = (parts.into_iter().flat_map(Table::into_rows).zip(0_u64..))
        .map(|(span, serial)| Unlaid { serial: serial as u32, ..span });
    // Of equal spans, the one that came last is the outer.
    let spans = Table::sorted(numbered, |span| (span.start, Reverse((span.duration, span.serial))));
    let mut lanes = Vec::from_iter(rows.iter().map(|_| (Vec::new(), Table::default())));
    let mut free = BinaryHeap::new();
    let mut busy: BinaryHeap<_> = rows
        .iter()
        .zip(0..)
        .map(|(row, lane)| Reverse((row.summary().map_or(0, |all| all.end), lane)))
        .collect();
    for Unlaid { start, duration, label, .. } in spans.into_rows() {
        while let Some(&Reverse((_, lane))) = busy.peek().filter(|Reverse((end, _))| *end <= start)
        {
            busy.pop();
            free.push(Reverse(lane));
        }
        let Reverse(lane) = free.pop().unwrap_or_else(|| {
            lanes.push(Default::default());
            Reverse(lanes.len() - 1)
        });
        busy.push(Reverse((start + duration, lane)));
        let (pending, blocks) = &mut lanes[lane];
        pending.push(Span { start, duration, label });
        if pending.len() == BLOCK_SPANS {
            blocks.push(Block::pack(pending, store, bytes));
            pending.clear();
        }
    }
    let finish = |(pending, mut blocks): (Vec<Span>, Table<Block>)| {
        blocks.extend((!pending.is_empty()).then(|| Block::pack(&pending, store, bytes)));
        blocks
    };
    lanes.into_iter().map(finish).collect()
}
