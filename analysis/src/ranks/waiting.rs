//! Tells where ranks wait for each other, by how they pass through a range.
//!
//! ```text
//! rank 0   [ work ][ waits ····· ]     They come apart and leave together, and the first to come
//! rank 1   [ work ·········· ][  ]     stays the longest. They leave a range of work apart.
//! ```
//!
//! Where they wait only for neighbours, [`super::released`] tells, and where in groups, [`super::subgroups`].
//!
//! A library's range or `--wait` is believed. A user's name counts only where the times allow it.

use super::grid::{Cell, Grid, Interval, Segment};
use super::released::Candidate;
use super::step_log::Name;
use super::subgroups::meet_in_groups;
use crate::filter::Given;
use crate::job::roles::{self, Evidence, Role};
use itertools::Itertools;
use nvtx_trace::model::EventKind;

/// No rank leaves a barrier before the last has come, but clocks may say so in a few steps.
const LEAST_OVERLAP: f64 = 0.8;
/// A range that is mostly its children lies around a barrier, if anything.
const LEAST_OWN_SHARE: f64 = 0.25;
/// Ranks leave a barrier at most this many times as far apart as they came.
const MOST_SPREAD: f64 = 1.5;
/// Below this share of a step, it does not matter how far apart they leave.
const LEAST_SHARE: f64 = 0.05;
/// A range that takes even the last rank this share of a step can hide a straggler.
const HIDING_SHARE: f64 = 0.15;

/// How ranks pass through one segment, as means over the steps.
#[derive(Default)]
struct Crossing {
    /// The share of steps in which all were inside it at once.
    overlap: f64,
    arrival_spread_ns: f64,
    departure_spread_ns: f64,
    /// How much longer the first to come stayed than the last.
    compensation_ns: f64,
    /// The self times of the ranks with the least and the most.
    floor_ns: f64,
    ceiling_ns: f64,
    /// The share of the longest stay that is its self time.
    own_share: f64,
}

impl Crossing {
    fn of(grid: &Grid, segment: Segment) -> Self {
        let steps = grid
            .rows
            .iter()
            .map(|row| Vec::from_iter(row.iter().filter_map(|cell| cell.interval(segment))));
        let steps: Vec<_> = steps.filter(|stays| stays.len() > 1).collect();
        let mut all = Self::default();
        let share = 1.0 / steps.len() as f64;
        for stays in steps {
            let ends = |time: fn(&Interval) -> f64| {
                let order = |a: &&Interval, b: &&Interval| time(a).total_cmp(&time(b));
                [stays.iter().min_by(order), stays.iter().max_by(order)]
                    .map(|stay| *stay.expect("there are two"))
            };
            let [first_in, last_in] = ends(|stay| stay.start_ns);
            let [first_out, last_out] = ends(|stay| stay.end_ns);
            all.overlap += share * f64::from(last_in.start_ns <= first_out.end_ns);
            all.arrival_spread_ns += share * (last_in.start_ns - first_in.start_ns);
            all.departure_spread_ns += share * (last_out.end_ns - first_out.end_ns);
            all.compensation_ns += share * (first_in.self_ns - last_in.self_ns);
            let [shortest, longest] = ends(|stay| stay.self_ns);
            all.own_share += share * longest.self_ns / (longest.end_ns - longest.start_ns).max(1.0);
            all.floor_ns += share * shortest.self_ns;
            all.ceiling_ns += share * longest.self_ns;
        }
        all
    }

    fn is_like_barrier(&self) -> bool {
        // In a barrier, ranks' times differ only as far as they come and go apart.
        let explained_ns = MOST_SPREAD * (self.arrival_spread_ns + self.departure_spread_ns);
        self.overlap >= LEAST_OVERLAP
            && self.own_share >= LEAST_OWN_SHARE
            && self.ceiling_ns - self.floor_ns <= explained_ns
            && self.departure_spread_ns <= MOST_SPREAD * self.arrival_spread_ns
            && self.compensation_ns > self.arrival_spread_ns / 2.0
    }

    fn end_together(&self, cycle_ns: f64) -> bool {
        self.departure_spread_ns <= LEAST_SHARE * cycle_ns
    }

    fn ends_apart(&self, cycle_ns: f64) -> bool {
        self.departure_spread_ns > MOST_SPREAD * self.arrival_spread_ns + LEAST_SHARE * cycle_ns
    }
}

#[derive(Default)]
pub(super) struct Waiting<'a> {
    pub segments: Vec<Segment<'a>>,
    /// Those of them in which a rank waits for some others, and not for all.
    pub pairwise: Vec<&'a Name>,
    /// Ranges whose name suggests waiting, but which ranks leave apart.
    pub overruled: Vec<&'a Name>,
    /// A long range that holds both work and waiting, as `backward` does under DDP.
    pub mixed: Option<&'a Name>,
}

impl<'a> Waiting<'a> {
    pub fn names(&self) -> impl Iterator<Item = &'a Name> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Range(name) => Some(*name),
            _ => None,
        })
    }

    pub fn wait_ns(&self, cell: &Cell) -> f64 {
        self.segments
            .iter()
            .filter_map(|segment| cell.interval(*segment))
            .map(|wait| wait.self_ns)
            .sum()
    }

    /// A rank's time in a step, less its waiting.
    pub fn work_ns(&self, cell: &Cell) -> f64 {
        cell.length_ns() - self.wait_ns(cell)
    }

    /// How it is known that a rank may wait in a name. A kernel or a thread that is named for communication does nothing else.
    fn evidence(grid: &Grid, given: &Given, name: &Name) -> Option<Evidence> {
        if name.2 == EventKind::Kernel {
            return roles::is_communication_kernel(given, &name.0).then_some(Evidence::Recorded);
        }
        let evidence = roles::waits_in(given, &name.0, &name.1)?;
        Some(if grid.logs().any(|(_, log)| log.is_offloaded(name)) {
            Evidence::Recorded
        } else {
            evidence
        })
    }

    pub fn of(grid: &Grid<'a>, given: &Given) -> Self {
        let names = grid.names();
        let cycle_ns = grid.median_cycle_ns;
        let may_guess = given.waits.is_empty();
        let mut found = Self::default();
        let mut longest_ns = HIDING_SHARE * cycle_ns;
        let mut is_shown = false;
        let mut undecided = Vec::new();
        for name in names.iter().copied() {
            let crossing = Crossing::of(grid, Segment::Range(name));
            let evidence = Self::evidence(grid, given, name);
            let is_hinted = evidence == Some(Evidence::Hint);
            let is_sure = evidence.is_some() && !is_hinted;
            let may_wait = may_guess && name.2 != EventKind::Kernel;
            let is_own = crossing.own_share >= LEAST_OWN_SHARE;
            let is_in_groups =
                may_wait && !is_sure && is_own && meet_in_groups(grid, Segment::Range(name));
            // A pipeline's stages pass through their work one after another, and a slow first stage stays the longest.
            let is_staged = || {
                !crossing.end_together(cycle_ns)
                    && grid.rows[0].iter().all(|cell| cell.interleaves(name))
            };
            let is_like_barrier = is_in_groups || crossing.is_like_barrier() && !is_staged();
            // A stage receives each micro-batch between two pieces of its work, and the first stage never does.
            let feeds_stages = || {
                let (with, without): (Vec<&Cell>, Vec<&Cell>) = grid.rows[0]
                    .iter()
                    .partition(|cell| cell.interval(Segment::Range(name)).is_some());
                !without.is_empty()
                    && with.len() > 1
                    && with.iter().all(|cell| cell.interleaves(name))
            };
            if is_hinted && !is_in_groups && crossing.ends_apart(cycle_ns) && !feeds_stages()
                || evidence.is_none() && !is_like_barrier
            {
                let is_candidate = may_wait && name != grid.step;
                undecided.extend(
                    is_candidate.then(|| (Candidate::new(grid, name, is_hinted), is_hinted)),
                );
            } else if evidence.is_some() || may_wait {
                found.segments.push(Segment::Range(name));
                is_shown |= is_sure || is_like_barrier;
                let is_for_all = roles::is_collective(&name.0)
                    || is_in_groups
                    || is_like_barrier && crossing.end_together(cycle_ns);
                found.pairwise.extend((!is_for_all).then_some(name));
                let role = roles::role_of(given, &name.0, &name.1).map(|(role, _)| role);
                let only_communicates = name.2 == EventKind::Kernel
                    || may_guess && (is_sure || role == Some(Role::Communication));
                if !only_communicates && crossing.floor_ns > longest_ns {
                    found.mixed = Some(name);
                    longest_ns = crossing.floor_ns;
                }
            }
        }
        // More ranks wait than are late, so the name with the most time is the likeliest wait.
        for (candidate, is_hinted) in
            undecided.into_iter().sorted_by(|a, b| b.0.excess_ns.total_cmp(&a.0.excess_ns))
        {
            if candidate.is_released(grid, &found.segments) {
                found.segments.push(Segment::Range(candidate.name));
                found.pairwise.push(candidate.name);
                is_shown = true;
            } else if is_hinted {
                found.overruled.push(candidate.name);
            }
        }
        let gaps = names
            .into_iter()
            .filter(|name| name.2.is_range())
            .map(Segment::Before)
            .chain([Segment::AtEnd]);
        let is_barrier = |gap: &Segment| {
            let crossing = Crossing::of(grid, *gap);
            crossing.is_like_barrier() && crossing.compensation_ns > LEAST_SHARE * cycle_ns
        };
        // Where a range shows the waiting, time outside it is the rank's own, unless many ranks share it.
        let is_wait = |gap: &Segment| {
            may_guess && (!is_shown && is_barrier(gap) || meet_in_groups(grid, *gap))
        };
        found.segments.extend(gaps.filter(is_wait));
        found
    }
}
