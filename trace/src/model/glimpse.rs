//! A first look at a trace that is too large to wait for: a span of it in full, and of the rest only
//! how each chunk begins.

use super::decode::decode_chunk;
use super::route::Route;
use super::trace::Chunk;
use super::walk::keep_all;
use super::{DomainId, EventKind, Mark, Plan, Range, Site, Trace, Visitor, WalkResult};
use crate::input::append_range;
use foldhash::HashMap;
use rayon::prelude::*;

/// The beginnings of all chunks together.
const BYTES_IN_ALL: usize = 16 << 20;
const BYTES_OF_ONE: (usize, usize) = (1 << 10, 64 << 10);

/// What the beginning of a chunk has at one depth of one domain. It stands for the whole chunk.
pub struct Glimpse {
    /// That of the longest event.
    pub site: Site,
    pub depth: u32,
    /// From the chunk's first event to its last, or that of a range that lasts through chunks.
    pub span: (u64, u64),
    /// The share of the time that was inside ranges.
    pub busy: f64,
    /// It is one range, which is open all through the span.
    pub is_one_range: bool,
}

struct Seen {
    site: Site,
    longest_ns: u64,
    busy_ns: u64,
}

#[derive(Default)]
struct Glance {
    places: HashMap<(DomainId, EventKind, u32), usize>,
    rows: Vec<(u32, Seen)>,
    until_ns: u64,
}

impl Glance {
    #[inline(always)]
    fn see(&mut self, site: &Site, memo: &mut Option<(u32, usize)>, depth: u32, span: (u64, u64)) {
        let place = memo.filter(|(known, _)| *known == depth).map_or_else(
            || {
                *self.places.entry((site.domain, site.kind, depth)).or_insert_with(|| {
                    self.rows.push((depth, Seen { site: site.clone(), longest_ns: 0, busy_ns: 0 }));
                    self.rows.len() - 1
                })
            },
            |(_, place)| place,
        );
        let (seen, ns) = (&mut self.rows[place].1, span.1.saturating_sub(span.0));
        if ns > seen.longest_ns {
            (seen.site, seen.longest_ns) = (site.clone(), ns);
        }
        seen.busy_ns = seen.busy_ns.saturating_add(ns);
        (*memo, self.until_ns) = (Some((depth, place)), self.until_ns.max(span.1));
    }
}

impl Visitor for Glance {
    /// The depth at which the site was last seen, and the index of that row.
    type Memo = Option<(u32, usize)>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        self.see(site, memo, range.depth, (range.start_ns, range.end_ns));
    }

    fn mark(&mut self, site: &Site, memo: &mut Self::Memo, mark: &Mark) {
        self.see(site, memo, 0, (mark.time_ns, mark.time_ns));
    }
}

impl Trace {
    /// Hands out the events that show in `window`, and perhaps others, without their self times. A
    /// start/end range that began earlier may be missing. The `glimpses` that it adds stand for the other times.
    pub fn glimpse<V: Visitor>(
        &self,
        window: &std::ops::Range<u64>,
        make: impl Fn() -> V,
        glimpses: &mut Vec<Glimpse>,
    ) -> (Vec<V>, WalkResult) {
        let (plan, route) = (Plan::default(), Route::of_picture(self, window));
        let Ok((visitors, walk_result)) =
            self.walk_route(&route, window, plan, plan.visitors(make), &mut keep_all, &());

        let bytes = (BYTES_IN_ALL / self.chunks.len().max(1)).clamp(BYTES_OF_ONE.0, BYTES_OF_ONE.1);
        let found: Vec<_> = (self.chunks.par_iter())
            .filter(|chunk| chunk.contents.has_events && !chunk.overlaps(window))
            .map_init(Vec::new, |body, chunk| self.glimpse_chunk(chunk, bytes, body))
            .collect();
        let mut by_range = HashMap::default();
        for (range_id, glimpse) in found.into_iter().flatten() {
            match range_id.map(|id| *by_range.entry(id).or_insert(glimpses.len())) {
                Some(known) if known < glimpses.len() => {
                    glimpses[known].span.1 = glimpse.span.1.max(glimpses[known].span.1)
                }
                _ => glimpses.push(glimpse),
            }
        }
        (visitors, walk_result)
    }

    /// Each comes with the id of its range, if it is one.
    fn glimpse_chunk(
        &self,
        chunk: &Chunk,
        bytes: usize,
        body: &mut Vec<u8>,
    ) -> Vec<(Option<u64>, Glimpse)> {
        body.clear();
        append_range(&chunk.parts, 0..bytes, body, &self.sources);
        let (mut glance, span) = (Glance::default(), chunk.span);
        let boundary = decode_chunk(self, chunk, body, &mut glance);
        let (until_ns, mut found) = (glance.until_ns.max(span.0 + 1), Vec::new());
        let starts = boundary.starts.into_iter().map(|(_, part)| part);
        for part in boundary.carried.into_iter().chain(boundary.opened).chain(starts) {
            let Range { identity, depth, start_ns, end_ns, .. } = part.range;
            if chunk.open.iter().any(|push| push.id == identity.id) {
                let (site, span) = (part.site, (start_ns.clamp(span.0, span.1), span.1));
                found.push((
                    Some(identity.id),
                    Glimpse { site, depth, span, busy: 1.0, is_one_range: true },
                ));
            } else {
                let end_ns = if part.range.is_finished() { end_ns } else { until_ns };
                glance.see(&part.site, &mut None, depth, (start_ns.max(span.0), end_ns));
            }
        }
        for (depth, Seen { site, busy_ns, .. }) in glance.rows {
            let is_same_row = |(_, one): &&(Option<u64>, Glimpse)| {
                (one.site.domain, one.site.kind, one.depth) == (site.domain, site.kind, depth)
            };
            let span =
                (span.0, found.iter().find(is_same_row).map_or(span.1, |(_, one)| one.span.0));
            let busy = (busy_ns as f64 / (until_ns - span.0) as f64).min(1.0);
            found.push((None, Glimpse { site, depth, span, busy, is_one_range: false }));
        }
        found
    }
}
