//! Replays a graph, a window at a time.

use super::change::Change;
use super::joined::Graph;
use super::member::{Extent, Member};
use super::path::Path;
use super::path::Trail;
use super::window::Window;
use crate::job::{Span, Spans};
use rayon::prelude::*;

/// A window has about so many operations and instances, but at least so many steps.
const WINDOW_ITEMS: usize = 1 << 16;
const WINDOW_STEPS: u64 = 8;
/// A replay begins this part of a window before it, and at least so many steps, so that queues have
/// the depth that the change gives them.
const LEAD_PARTS: u64 = 8;
const LEAD_STEPS: f64 = 2.0;

/// What a replay gives.
pub struct Outcome {
    pub recorded_ns: u64,
    pub replayed_ns: u64,
    /// Only if it was asked for.
    pub path: Path,
}

/// What the windows so far have given for one change.
#[derive(Default)]
struct Tally {
    /// For each member, the recorded and the replayed time between its milestones.
    lengths: Vec<(f64, f64)>,
    trail: Trail,
}

impl Tally {
    fn merged(mut self, other: Self) -> Self {
        self.lengths.resize(self.lengths.len().max(other.lengths.len()), (0.0, 0.0));
        for (sum, more) in self.lengths.iter_mut().zip(other.lengths) {
            *sum = (sum.0 + more.0, sum.1 + more.1);
        }
        self.trail.merge(other.trail);
        self
    }
}

impl Graph<'_> {
    /// Calls `each` with the tasks of every window.
    pub(super) fn windows<T: Send>(
        &self,
        extent: Extent,
        each: impl Fn(&Window) -> T + Sync,
    ) -> Vec<T> {
        let times = Vec::from_iter(self.members.iter().map(|member| member.host_time(extent)));
        let Some((first_ns, last_ns)) = times[self.reference].hull() else { return Vec::new() };
        let items = |member: &Member| {
            let instances = member.threads.iter().map(|thread| thread.handoffs.len());
            member.rank.gpu.count() + instances.sum::<usize>()
        };
        let items = self.members.iter().map(items).sum::<usize>() + self.exchanges.all.len();
        let steps = self.reference().steps.as_ref();
        let most = steps.map_or(u64::MAX, |steps| steps.steady_count() / WINDOW_STEPS);
        let count = ((items / WINDOW_ITEMS) as u64).min(most).max(1);
        let length_ns = (last_ns - first_ns).div_ceil(count);
        let steps_ns = LEAD_STEPS * steps.map_or(0.0, |steps| steps.mean_period_ns());
        let lead_ns = (length_ns / LEAD_PARTS).max(steps_ns as u64);
        let origin_ns = self.members[self.reference].offset_ns;
        let window = |index: u64| {
            // The first and the last window are open, since other ranks begin earlier or end later.
            let part_of = |(member, time): (&Member, &Spans)| {
                let edge = |index: u64| {
                    (first_ns + index * length_ns)
                        .saturating_add_signed(member.offset_ns - origin_ns)
                };
                let from_ns = if index == 0 { 0 } else { edge(index) };
                let to_ns = if index + 1 == count { u64::MAX } else { edge(index + 1) };
                time.inside((from_ns, to_ns)).collect::<Vec<Span>>()
            };
            let parts = Vec::from_iter(self.members.iter().zip(&times).map(part_of));
            each(&Window::new(self, &parts, lead_ns))
        };
        (0..count).into_par_iter().map(window).collect()
    }

    /// One outcome for each change. Only the first `paths` get their critical path.
    pub fn replay(&self, extent: Extent, changes: &[Change], paths: usize) -> Vec<Outcome> {
        let tallies_of = |window: &Window| {
            let tally = |(index, change): (usize, &Change)| {
                let replay = window.replay(change);
                let trail =
                    (index < paths).then(|| Trail::of(window, &replay, change, self.reference));
                Tally { lengths: window.lengths(&replay), trail: trail.unwrap_or_default() }
            };
            Vec::from_iter(changes.iter().enumerate().map(tally))
        };
        let mut tallies = Vec::from_iter(changes.iter().map(|_| Tally::default()));
        for more in self.windows(extent, tallies_of) {
            tallies = tallies.into_iter().zip(more).map(|(sum, more)| sum.merged(more)).collect();
        }
        let reference = &self.members[self.reference];
        let recorded_ns = reference.time(extent).total_ns();
        let outcome = |tally: Tally| {
            let pace_ns = |(member, (recorded, replayed)): (&Member, &(f64, f64))| {
                member.pace_ns(extent) * if *recorded > 0.0 { replayed / recorded } else { 1.0 }
            };
            let slowest_ns = self.members.iter().zip(&tally.lengths).map(pace_ns).reduce(f64::max);
            let ratio = slowest_ns.map_or(1.0, |ns| ns / reference.pace_ns(extent));
            let replayed_ns = (ratio * recorded_ns as f64).round() as u64;
            Outcome { recorded_ns, replayed_ns, path: tally.trail.named(self, replayed_ns) }
        };
        tallies.into_iter().map(outcome).collect()
    }

    /// The critical path of the run as it was.
    pub fn path(&self) -> Path {
        self.replay(Extent::Working, &[Change::default()], 1).remove(0).path
    }
}
