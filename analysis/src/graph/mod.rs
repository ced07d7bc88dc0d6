//! What waited for what: the critical path, and what a change would gain.
//!
//! Each thread and each stream is a lane of [`tasks`]. A wait is no task, but an edge from what it
//! waited for. A replay changes the lengths of tasks, and the waits arise again:
//!
//! ```text
//! host      [launch][launch]·····wait·····[ work ]      order on a thread, and on a stream
//!                  │       ╲             ╱              launch to operation; operation to wait
//! stream           [ kernel ][ kernel ]─╯               event to wait; a full queue
//!                            ╲                          one thread to another: job::threads
//! stream                      ·····[ all-reduce ]       arrival to transfer, on all ranks: peers
//! other rank  [ kernel ··········· ][ all-reduce ]
//! ```
//!
//! The tasks are made for one [`window`] of the run at a time, so memory stays bounded.

mod balance;
mod change;
mod exchanges;
mod path;
mod peers;
mod streams;
mod tasks;
mod timeline;
mod window;

pub use change::{Change, Faster};
pub use exchanges::{Collective, Wait};
pub use path::{Kind, Path, PathRow};

use crate::job::threads::{Thread, Threads};
use crate::job::{Job, Rank, Span, Spans};
use exchanges::Exchanges;
use itertools::Itertools;
use nvtx_trace::model::Operation;
use path::Trail;
use rayon::prelude::*;
use std::cmp::Reverse;
use window::Window;

/// A window has about so many operations and instances, but at least so many steps.
const WINDOW_ITEMS: usize = 1 << 16;
const WINDOW_STEPS: u64 = 8;
/// A replay begins this part of a window before it, and at least so many steps, so that queues have
/// the depth that the change gives them.
const LEAD_PARTS: u64 = 8;
const LEAD_STEPS: f64 = 2.0;

/// One rank in a graph.
struct Member<'a> {
    rank: &'a Rank<'a>,
    threads: &'a [Thread],
    /// How far its clock is ahead of the first member's.
    offset_ns: i64,
}

pub struct Graph<'a> {
    job: &'a Job<'a>,
    threads: &'a Threads,
    members: Vec<Member<'a>>,
    exchanges: Exchanges,
    /// The member whose steps are slowest. The path is that to their ends.
    reference: usize,
}

/// The part of a run that is replayed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The steps after the warm-up, or with no steps, the time in which the GPU is in use.
    Working,
    /// The same steps, or with none, all that was recorded.
    Whole,
}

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

impl Member<'_> {
    fn time(&self, extent: Extent) -> Spans {
        match (&self.rank.steps, extent) {
            (None, Extent::Whole) => self.rank.recorded_time(),
            _ => self.rank.working_time(),
        }
    }

    /// The same as the host's time. Where the GPU's times are meant, it is that of their launches.
    fn host_time(&self, extent: Extent) -> Spans {
        let Rank { steps, gpu, .. } = self.rank;
        let is_on_gpu = match steps {
            Some(steps) => steps.is_on_gpu,
            None => extent == Extent::Working && gpu.count() > 0,
        };
        let time = self.time(extent);
        if !is_on_gpu {
            return time;
        }
        let handed_ns = |operation: &Operation| {
            streams::handed_over_ns(self.rank, operation).unwrap_or(operation.start_ns)
        };
        let launch_of = |ns: u64| {
            let next = gpu.operations_by(|operation| operation.start_ns, (ns, u64::MAX)).next();
            let after_all = || gpu.last().map_or(ns, |last| handed_ns(&last) + 1);
            next.map_or_else(after_all, |next| handed_ns(&next).saturating_sub(1))
        };
        // What was launched first need not have begun first.
        let is_all = |from_ns: u64| gpu.span().is_some_and(|span| from_ns <= span.0);
        let launch_begins_ns =
            |first: Operation| first.launch().map_or(first.start_ns, |launch| launch.start_ns);
        let first_ns = gpu.operations().next().map_or(0, launch_begins_ns).saturating_sub(1);
        let launched = |(from_ns, to_ns)| {
            (if is_all(from_ns) { first_ns } else { launch_of(from_ns) }, launch_of(to_ns))
        };
        time.iter().map(launched).collect()
    }

    /// The time of one step, or without steps of all.
    fn pace_ns(&self, extent: Extent) -> f64 {
        let steps = self.rank.steps.as_ref().map_or(1, |steps| steps.steady_count());
        self.time(extent).total_ns() as f64 / steps as f64
    }
}

/// The indices of the ranks that make up the job. A launcher has no rank, and a worker no steps.
fn main_ranks(job: &Job) -> Vec<usize> {
    let standing = |index: &usize| {
        let rank = &job.ranks[*index];
        (rank.members.rank.is_some(), rank.steps.is_some())
    };
    let mut indices = (0..job.ranks.len()).max_set_by_key(standing);
    let members = |index: &usize| &job.ranks[*index].members;
    indices.sort_by_key(|index| (members(index).rank, Reverse(members(index).attempt)));
    indices.dedup_by(|a, b| members(a).rank.is_some() && members(a).rank == members(b).rank);
    indices
}

impl<'a> Graph<'a> {
    fn new(job: &'a Job, threads: &'a Threads, indices: &[usize]) -> Self {
        let member = |index: &usize| Member {
            rank: &job.ranks[*index],
            threads: &threads.of_rank[*index],
            offset_ns: 0,
        };
        let members = Vec::from_iter(indices.iter().map(member));
        let paces = members.iter().map(|member| member.pace_ns(Extent::Working));
        let reference = paces.position_max_by(f64::total_cmp).unwrap_or(0);
        Self { job, threads, members, exchanges: Exchanges::default(), reference }
    }

    /// One rank alone. Its communication takes as long as it did, whatever else changes.
    pub fn of_rank(job: &'a Job, threads: &'a Threads, index: usize) -> Self {
        Self::new(job, threads, &[index])
    }

    /// All ranks, joined where they communicate. `waits` is where their steps show them to wait for each
    /// other, if they have steps to compare.
    pub fn of_job(job: &'a Job, waits: Option<&[Wait]>) -> Option<Self> {
        let mut graph = Self::new(job, job.threads(), &main_ranks(job));
        if graph.members.len() > 1 {
            graph.exchanges = Exchanges::gather(&graph, waits);
            let offsets = peers::join(&mut graph.exchanges, &graph.members);
            for (member, offset_ns) in graph.members.iter_mut().zip(offsets) {
                member.offset_ns = offset_ns;
            }
        }
        (!graph.members.is_empty()).then_some(graph)
    }

    /// The rank for which the outcomes stand.
    pub fn reference(&self) -> &'a Rank<'a> {
        self.members[self.reference].rank
    }

    pub fn ranks(&self) -> usize {
        self.members.len()
    }

    /// Calls `each` with the tasks of every window.
    fn windows<T: Send>(&self, extent: Extent, each: impl Fn(&Window) -> T + Sync) -> Vec<T> {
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
