//! Finds single spans: at a time, beside another, or by name.

use super::packing::{Block, Unpacker};
use super::{LabelId, Row, Span, Timeline, Window};
use foldhash::HashMap;
use rayon::prelude::*;
use serde::Deserialize;
use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Next,
    Previous,
}

/// Some of a timeline's tracks, or by default all. As text it has a hexadecimal digit for every
/// four, with the first of them in its lowest bit.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "String")]
pub struct TrackSet(Option<String>);

impl From<String> for TrackSet {
    fn from(digits: String) -> Self {
        Self(Some(digits))
    }
}

impl TrackSet {
    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn contains(&self, track: usize) -> bool {
        let digit = |digits: &String| char::from(*digits.as_bytes().get(track / 4)?).to_digit(16);
        self.0
            .as_ref()
            .is_none_or(|digits| digit(digits).is_some_and(|bits| bits >> (track % 4) & 1 == 1))
    }
}

/// A span, with the indices of the track and row that hold it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Located {
    pub track: usize,
    pub row: usize,
    pub span: Span,
}

impl Located {
    /// The order in which a search steps through its matches.
    fn order(&self) -> (u64, usize, usize) {
        (self.span.start, self.track, self.row)
    }
}

/// The children of one range that share a label.
pub struct Children {
    pub count: u64,
    pub total_ns: u64,
    pub longest: Span,
}

impl Timeline {
    pub fn row(&self, track: usize, row: usize) -> Option<&Row> {
        self.tracks.get(track)?.rows.get(row)
    }

    pub(super) fn all_rows(&self) -> impl ParallelIterator<Item = (usize, usize, &Row)> {
        let tracks = self.tracks.par_iter().enumerate();
        tracks.flat_map(|(track, found)| {
            found.rows.par_iter().enumerate().map(move |(index, row)| (track, index, row))
        })
    }

    /// Calls `each` for the spans of `row` that start within `starts`, in order.
    pub fn spans(
        &self,
        row: &Row,
        starts: std::ops::RangeInclusive<u64>,
        mut each: impl FnMut(Span),
    ) {
        let blocks = row.blocks_from(*starts.start());
        let mut unpacker = Unpacker::new(&self.stores);
        for block in blocks.take_while(|block| block.summary.start <= *starts.end()) {
            block.unpack(&mut unpacker, |span| {
                if starts.contains(&span.start) {
                    each(span);
                }
            });
        }
    }

    /// The longest span that touches the time from `from` to `to`.
    pub fn longest_in(&self, row: &Row, from: u64, to: u64) -> Option<Span> {
        let (mut longest, window) = (None::<Span>, Window::new(from, to, 1));
        let blocks = row.blocks_from(from);
        let mut unpacker = Unpacker::new(&self.stores);
        for block in blocks.take_while(|block| block.summary.start <= to) {
            if longest.is_none_or(|longest| block.summary.longest > longest.duration) {
                block.unpack(&mut unpacker, |span| {
                    if window.touches(&span.into())
                        && longest.is_none_or(|longest| span.duration > longest.duration)
                    {
                        longest = Some(span);
                    }
                });
            }
        }
        longest
    }

    /// The first span that starts at or after `time`, or the last that starts at or before it.
    pub fn nearest(
        &self,
        row: &Row,
        time: u64,
        direction: Direction,
        wanted: Option<&[bool]>,
    ) -> Option<Span> {
        let mut unpacker = Unpacker::new(&self.stores);
        let look = |block: Block| {
            let mut found = None;
            if wanted.is_none_or(|wanted| block.may_hold(wanted)) {
                block.unpack(&mut unpacker, |span| match direction {
                    _ if wanted.is_some_and(|wanted| !wanted[span.label as usize]) => {}
                    Direction::Next if span.start >= time => _ = found.get_or_insert(span),
                    Direction::Previous if span.start <= time => found = Some(span),
                    _ => {}
                });
            }
            found
        };
        match direction {
            Direction::Next => row.blocks_from(time).find_map(look),
            Direction::Previous => {
                row.blocks().rows(0..row.block_at(time.saturating_add(1)) + 1).rev().find_map(look)
            }
        }
    }

    /// By label, whether its name or category holds `text` in any letter case.
    pub fn labels_matching(&self, text: &str) -> Vec<bool> {
        let text = text.to_lowercase();
        let holds = |name: &str| name.to_lowercase().contains(&text);
        self.labels
            .par_iter()
            .map(|label| holds(&label.name) || label.category_name.as_deref().is_some_and(holds))
            .collect()
    }

    /// How many spans of the chosen tracks have each label.
    pub fn label_counts(&self, tracks: &TrackSet) -> Cow<'_, [u64]> {
        let count = || {
            let mut counts = vec![0; self.labels.len()];
            let chosen =
                self.tracks.iter().enumerate().filter(|(index, _)| tracks.contains(*index));
            for row in chosen.flat_map(|(_, track)| &track.rows) {
                self.spans(row, 0..=u64::MAX, |span| counts[span.label as usize] += 1);
            }
            counts
        };
        if tracks.is_all() { self.label_counts.get_or_init(count).into() } else { count().into() }
    }

    pub fn count(&self, wanted: &[bool], tracks: &TrackSet) -> u64 {
        let counts = self.label_counts(tracks);
        counts.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(count, _)| count).sum()
    }

    /// The match that follows or precedes a place, going round at the ends.
    pub fn step(
        &self,
        wanted: &[bool],
        tracks: &TrackSet,
        place: Option<(u64, usize, usize)>,
        direction: Direction,
    ) -> Option<Located> {
        let in_row = |(track, row, found): (usize, usize, &Row)| {
            let time = match (place, direction) {
                (None, Direction::Next) => 0,
                (None, Direction::Previous) => u64::MAX,
                (Some((time, t, r)), Direction::Next) => {
                    time.checked_add(((track, row) <= (t, r)).into())?
                }
                (Some((time, t, r)), Direction::Previous) => {
                    time.checked_sub(((track, row) >= (t, r)).into())?
                }
            };
            Some(Located { track, row, span: self.nearest(found, time, direction, Some(wanted))? })
        };
        let candidates =
            self.all_rows().filter(|(track, ..)| tracks.contains(*track)).filter_map(in_row);
        let found = match direction {
            Direction::Next => candidates.min_by_key(Located::order),
            Direction::Previous => candidates.max_by_key(Located::order),
        };
        found.or_else(|| place.and_then(|_| self.step(wanted, tracks, None, direction)))
    }

    /// The children of a push/pop range, added up by label.
    pub fn children(&self, parent: Located) -> HashMap<LabelId, Children> {
        let (mut children, end) = (HashMap::default(), parent.span.start + parent.span.duration);
        if let Some(row) = self.row(parent.track, parent.row + 1) {
            self.spans(row, parent.span.start..=end, |span| {
                if span.start + span.duration <= end {
                    let Children { count, total_ns: total, longest } = children
                        .entry(span.label)
                        .or_insert(Children { count: 0, total_ns: 0, longest: span });
                    (*count, *total) = (*count + 1, total.saturating_add(span.duration));
                    *longest = if span.duration > longest.duration { span } else { *longest };
                }
            });
        }
        children
    }
}
