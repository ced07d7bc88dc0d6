//! Fills the times that are not read yet with items that only show where ranges are.

use super::gather::TrackKey;
use super::labels::{GroupedLabels, Label, Labels};
use super::packing::Block;
use super::{Item, Row, Timeline, Track, TrackKind, Window};
use nvtx_analysis::filter::Selection;
use nvtx_trace::model::Glimpse;
use nvtx_trace::spill::Table;
use std::collections::BTreeMap;

impl Timeline {
    pub(super) fn add_glimpses(
        &mut self,
        glimpses: Vec<Glimpse>,
        selection: &Selection,
        labels: &Labels,
    ) {
        let mut by_track = BTreeMap::<TrackKey, Vec<Vec<Item>>>::new();
        let mut grouped = GroupedLabels::default();
        for Glimpse { site, depth, span, busy, is_one_range } in glimpses {
            let Some(site) = selection.shown(&site, span) else { continue };
            let (kind, (start, end)) = (TrackKind::of(site.kind), span);
            let rows = by_track.entry((site.thread, kind, site.domain)).or_default();
            rows.resize_with(rows.len().max(depth as usize + 1), Vec::new);
            rows[depth as usize].push(Item {
                start,
                end,
                count: 0,
                busy: ((end - start) as f64 * busy) as u64,
                longest: if is_one_range { end - start } else { 0 },
                label: labels.id(Label::new(&site, kind), &mut grouped),
                coarse: 1,
            });
        }
        let add = |track: &mut Track, rows: Vec<Vec<Item>>| {
            track.rows.resize_with(track.rows.len().max(rows.len()), Row::default);
            for (row, items) in track.rows.iter_mut().zip(rows) {
                // A long range that is known exactly reaches beyond the time that was read.
                let is_free = |item: &Item| {
                    let inside = Window::new(item.start + 1, item.end.saturating_sub(1), 1);
                    row.items(&self.stores, inside).is_empty()
                };
                let blocks = Table::from_iter(items.into_iter().filter(is_free).map(Block::coarse));
                row.replace_from(row.blocks().len(), vec![blocks]);
            }
        };
        for track in &mut self.tracks {
            let rows = by_track.remove(&(track.thread, track.kind, track.domain));
            rows.into_iter().for_each(|rows| add(track, rows));
        }
        for ((thread, kind, domain), rows) in by_track {
            let mut track = Track { thread, domain, kind, rows: Vec::new(), plot: None };
            add(&mut track, rows);
            self.tracks.push(track);
        }
    }
}
