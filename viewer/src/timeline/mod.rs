//! A trace laid out for drawing: tracks of rows, each of which can say what it shows in a span
//! of time at a cost that follows the pixels, not the ranges.

mod build;
mod coarse;
mod colors;
mod derived;
mod gather;
mod item;
mod labels;
mod lanes;
mod packing;
mod plot;
mod profile;
mod queries;
mod row;
mod track_kind;

pub use item::{Item, Span};
pub use labels::{Label, LabelId};
pub use plot::{Level, Plot};
pub use profile::{Bin, Profile, duration_edges};
pub use queries::{Children, Direction, Located, TrackSet};
pub use row::{Row, Window};
pub use track_kind::{Layout, Properties, Source, TrackKind};

use nvtx_trace::model::{Bookmark, DomainId, WalkResult};
use std::sync::OnceLock;

pub struct Timeline {
    /// By thread, then kind, then domain.
    pub tracks: Vec<Track>,
    pub labels: Vec<Label>,
    short_names: labels::ShortNames,
    /// From the first chosen event to the last.
    pub span: (u64, u64),
    pub walk_result: WalkResult,
    /// How many spans have each label, once a search has asked.
    label_counts: OnceLock<Vec<u64>>,
    /// The packed spans of all rows.
    stores: Vec<packing::Store>,
    growth: Option<Growth>,
    /// Set in a first picture. Only this time is read, and the rest is coarse.
    pub exact: Option<std::ops::Range<u64>>,
}

/// How far the timeline of a growing trace is final.
struct Growth {
    bookmark: Bookmark,
    store_lengths: Vec<usize>,
    grouped: u64,
}

/// One thread's events of one kind in one domain.
pub struct Track {
    pub thread: usize,
    pub domain: DomainId,
    pub kind: TrackKind,
    /// Push/pop ranges by depth, start/end ranges in lanes, or one row of marks.
    pub rows: Vec<Row>,
    /// A counter has this, and no rows.
    pub plot: Option<Plot>,
}

impl Timeline {
    /// What `row` shows in `window`, from left to right.
    pub fn items(&self, row: &Row, window: Window) -> Vec<Item> {
        row.items(&self.stores, window)
    }

    pub fn short_name(&self, id: LabelId) -> &str {
        self.short_names.get(self.label(id))
    }

    pub fn label(&self, id: LabelId) -> &Label {
        &self.labels[id as usize]
    }
}
