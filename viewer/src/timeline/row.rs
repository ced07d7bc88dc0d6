//! One row of a track: its spans in order, under a pyramid of summaries.

use super::item::Item;
use super::packing::{Block, Store, Unpacker};
use nvtx_trace::spill::{Cursor, Plain, Table, merged};

const FAN_OUT: usize = 4;
/// Two pixels whose busy fractions differ by less than this look the same.
const ALIKE_DENSITY: f32 = 0.2;

/// The span of time that is drawn, and its resolution.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub from: u64,
    pub to: u64,
    pub ns_per_pixel: u64,
}

impl Window {
    pub fn new(from: u64, to: u64, pixels: u64) -> Self {
        Self { from, to, ns_per_pixel: to.saturating_sub(from).div_ceil(pixels.max(1)).max(1) }
    }

    #[inline(always)]
    pub(super) fn touches(&self, item: &Item) -> bool {
        item.end >= self.from && item.start <= self.to
    }
}

#[derive(Default)]
pub struct Row {
    blocks: Table<Block>,
    /// The first level summarises the blocks, and each further one the level before.
    levels: Vec<Table<Item>>,
    /// In a trace that grows, how many of the blocks are final.
    pub(super) settled: usize,
}

/// Brings `level` up to date, given that `below` is unchanged before `first`.
fn summarise<T: Plain>(
    level: &mut Table<Item>,
    below: &Table<T>,
    first: usize,
    item: fn(T) -> Item,
) {
    level.truncate(first / FAN_OUT);
    let mut rest = below.rows(level.len() * FAN_OUT..below.len()).map(item);
    while let Some(mut summary) = rest.next() {
        rest.by_ref().take(FAN_OUT - 1).for_each(|next| summary.absorb(&next));
        level.push(summary);
    }
}

impl Row {
    /// Puts the blocks of `parts` in place of those from `first` on. Returns false if they belong
    /// among the earlier.
    pub(super) fn replace_from(&mut self, first: usize, parts: Vec<Table<Block>>) -> bool {
        let order = |block: &Block| (block.summary.start, block.summary.end);
        // Each part is in order or nearly so, and sorting is then only a copy.
        let blocks = Table::sorted(merged(parts, order), order);
        self.blocks.truncate(first);
        let is_later = self
            .blocks
            .last()
            .zip(blocks.first())
            .is_none_or(|(last, next)| order(&last) <= order(&next));
        match is_later {
            true => self.blocks.append(blocks),
            false => {
                self.blocks =
                    merged(vec![std::mem::take(&mut self.blocks), blocks], order).collect()
            }
        }
        let (mut first, mut height) = (if is_later { first } else { 0 }, 0);
        while height == 0 || self.levels[height - 1].len() > 1 {
            self.levels.resize_with(self.levels.len().max(height + 1), Table::default);
            match self.levels.split_at_mut(height) {
                ([.., below], above) => summarise(&mut above[0], below, first, |item| item),
                (_, above) => summarise(&mut above[0], &self.blocks, first, |block| block.summary),
            }
            (first, height) = (first / FAN_OUT, height + 1);
        }
        self.levels.truncate(height);
        is_later
    }

    /// All of the row as one item. `None` if it is empty.
    pub fn summary(&self) -> Option<Item> {
        self.levels.last()?.first()
    }

    pub(super) fn blocks(&self) -> &Table<Block> {
        &self.blocks
    }

    /// The index of the block in which a span that starts at `time` would first be.
    pub(super) fn block_at(&self, time: u64) -> usize {
        self.blocks
            .cursor()
            .partition_point(0, |block| block.summary.start < time)
            .saturating_sub(1)
    }

    /// The blocks that may hold a span that starts at `time` or later.
    pub(super) fn blocks_from(&self, time: u64) -> impl Iterator<Item = Block> {
        self.blocks.rows(self.block_at(time)..usize::MAX)
    }

    pub(super) fn items(&self, stores: &[Store], window: Window) -> Vec<Item> {
        let mut descent = Descent {
            blocks: self.blocks.cursor().sparse(),
            levels: self.levels.iter().map(|level| level.cursor().sparse()).collect(),
            unpacker: Unpacker::sparse(stores),
            painter: Painter { window, items: Vec::new(), cluster_until: 0 },
        };
        descent.visit(self.levels.len(), 0);
        descent.painter.items
    }
}

/// Goes down a row's pyramid, as far as the window's resolution needs.
struct Descent<'a> {
    blocks: Cursor<'a, Block>,
    levels: Vec<Cursor<'a, Item>>,
    unpacker: Unpacker<'a>,
    painter: Painter,
}

impl Descent<'_> {
    /// Level zero is the blocks.
    fn visit(&mut self, level: usize, index: usize) {
        let Self { blocks, levels, unpacker, painter } = self;
        let summary = match level {
            0 => blocks.rows_from(index).first().map(|block| &block.summary),
            _ => levels[level - 1].rows_from(index).first(),
        };
        match summary.filter(|summary| painter.window.touches(summary)) {
            None => {}
            Some(summary) if painter.is_blur(summary) || level == 0 && summary.is_coarse() => {
                painter.add(summary)
            }
            Some(_) if level == 0 => {
                blocks.at(index).unpack(unpacker, |span| painter.add(&span.into()))
            }
            Some(_) => {
                (0..FAN_OUT).for_each(|child| self.visit(level - 1, index * FAN_OUT + child))
            }
        }
    }
}

/// Merges the narrow items that start in one pixel. A wider one always stands alone, so short
/// ranges never hide a long one.
struct Painter {
    window: Window,
    items: Vec<Item>,
    /// Where the pixel of the last item ends, if that item is narrow.
    cluster_until: u64,
}

impl Painter {
    /// Whether looking inside a summary would change no more than a pixel.
    #[inline(always)]
    fn is_blur(&self, summary: &Item) -> bool {
        summary.longest < self.window.ns_per_pixel
            && (summary.end - summary.start) / 2 < self.window.ns_per_pixel
    }

    /// Neighbouring pixels that would look the same become one item.
    fn join_last_two(&mut self) {
        let pixel = self.window.ns_per_pixel;
        let density = |item: &Item| item.busy as f32 / (item.end - item.start).max(1) as f32;
        if let [.., earlier, later] = &mut self.items[..]
            && earlier.label == later.label
            && earlier.is_coarse() == later.is_coarse()
            && (earlier.count.min(later.count) > 1
                || later.is_coarse() && earlier.longest.max(later.longest) == 0)
            && later.start.saturating_sub(earlier.end) < pixel / 2
            && (density(earlier) - density(later)).abs() < ALIKE_DENSITY
        {
            earlier.absorb(later);
            self.items.pop();
        }
    }

    #[inline(always)]
    fn add(&mut self, item: &Item) {
        let pixel = self.window.ns_per_pixel;
        let is_narrow = item.longest < pixel;
        match self.items.last_mut() {
            _ if !self.window.touches(item) => {}
            Some(cluster) if is_narrow && item.start < self.cluster_until => cluster.absorb(item),
            _ => {
                self.cluster_until = if is_narrow { (item.start / pixel + 1) * pixel } else { 0 };
                self.join_last_two();
                self.items.push(*item);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::item::Span;
    use super::super::packing::BLOCK_SPANS;
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::with_cases(100)
        })]

        #[test]
        fn every_span_is_counted_and_wide_ones_stand_alone(
            shapes in proptest::collection::vec((0..40_u32, 0..40_u32, any::<u32>()), 0..2000),
            pixels in 1..3000_u64,
        ) {
            let mut now = 0;
            let spans: Vec<_> = shapes.iter().map(|&(gap, length, label)| {
                let span = Span { start: now + (1 << gap), duration: (1 << length) - 1, label };
                now = span.start + span.duration;
                span
            }).collect();
            let (mut store, mut blocks) = Default::default();
            spans.chunks(BLOCK_SPANS).rev().for_each(|spans| Block::pack_apart(spans, 0, &mut store, &mut blocks));
            let window = Window::new(0, now, pixels);
            let blocks = Table::sorted(blocks.iter(), |block| block.summary.start);
            let (mut row, half) = (Row::default(), blocks.len() / 2);
            row.replace_from(0, vec![blocks.rows(0..half + half / 2).collect()]);
            row.replace_from(half, vec![blocks.rows(half..usize::MAX).collect()]);
            let items = row.items(&[store], window);

            prop_assert_eq!(items.iter().map(|item| item.count).sum::<u64>(), spans.len() as u64);
            prop_assert!(items.len() as u64 <= 2 * pixels + 2);
            for span in spans.iter().filter(|span| span.duration >= window.ns_per_pixel) {
                prop_assert!(items.contains(&Item::from(*span)));
            }
        }
    }
}
