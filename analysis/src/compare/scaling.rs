//! Scales each run to the base's number of steps, so that a longer run is not taken for a slower.
//!
//! ```text
//! base   [main [load][train     ][load][train     ]]
//!                     [k][k]            [k][k]
//! new    [main [load][train     ][load][train     ][load][train     ]]
//!                     [k][k][k]         [k][k][k]         [k][k][k]
//! ```
//!
//! A range's step is an instance of its parent. So the 9 calls of `k` in 3 of `train` are scaled to
//! 6 in 2, which is still more than the base's 4. At the top, or in a parent that holds a whole
//! loop, a step is an instance of a sibling. So `load` and `train` are scaled by 2/3, and are
//! unchanged. A range that holds a loop, as `main` does, has its duration scaled instead.

use super::id::Id;
use super::per_run::{BASE, PerRun};
use super::places::Place;
use super::run::Run;
use super::whole::RunStep;
use itertools::Itertools;
use nvtx_trace::model::EventKind;
use std::collections::{BTreeMap, BTreeSet};

/// A parent with fewer turns, around a child with this many for each, is an epoch and no step.
const FEWEST_STEPS: u64 = 10;
/// A sibling with this many instances can stand for the steps, however many the others have.
const MANY_INSTANCES: f64 = 20.0;
/// A count that changes by less is taken as unchanged.
const SAME_COUNT: f64 = 0.02;

/// A range's name under its parent's. It identifies a [`Place`] in all runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Link<'a> {
    parent: Option<Id<'a>>,
    name: Id<'a>,
}

impl<'a> Link<'a> {
    fn of(place: &'a Place) -> Self {
        let parent = place.parent.as_deref().map(|name| (name, &*place.domain, EventKind::PushPop));
        Self { parent, name: (&place.name, &place.domain, place.style) }
    }
}

#[derive(Clone)]
struct Amounts {
    count: PerRun,
    total_ns: PerRun,
}

/// What to multiply one name's figures by, in each run.
pub struct Scale {
    pub count: PerRun,
    /// For the durations of a range that holds a loop. Its self time may be part of the loop or
    /// not, so there is a factor for each case.
    pub duration: [PerRun; 2],
    /// For that range's self time, if it is part of the loop.
    pub self_time: PerRun,
}

pub struct Scaler<'a> {
    links: BTreeMap<Link<'a>, Amounts>,
    names: BTreeMap<Id<'a>, Amounts>,
    /// For each name, under each parent: each run's steps there, as a multiple of the base's.
    steps: BTreeMap<Id<'a>, Vec<(Link<'a>, PerRun)>>,
    /// For each range that holds a loop, and each child: those multiples for one instance of it.
    loops: BTreeMap<Id<'a>, Vec<(Link<'a>, PerRun)>>,
    zeros: PerRun,
    ones: PerRun,
}

impl<'a> Scaler<'a> {
    pub fn new(sides: [&'a [Run]; 2]) -> Self {
        // One run gives the shape of the call tree: the first that has places, a new one if possible.
        let runs = || sides.into_iter().rev().flatten();
        let shape = runs().find_map(|run| run.places.as_deref()).unwrap_or_default();
        // A baseline may have no places. Then each name counts wholly at its longest one.
        let have_places = runs().all(|run| run.places.is_some());
        let longest: BTreeMap<Id, Link> =
            shape.iter().rev().map(Link::of).map(|link| (link.name, link)).collect();

        let zeros = PerRun::of(&sides, |_| Some(0.0));
        let nothing = Amounts { count: zeros.clone(), total_ns: zeros.clone() };
        let mut scaler = Self {
            links: shape.iter().map(|place| (Link::of(place), nothing.clone())).collect(),
            names: longest.keys().map(|name| (*name, nothing.clone())).collect(),
            steps: BTreeMap::new(),
            loops: BTreeMap::new(),
            ones: zeros.map(|_| 1.0),
            zeros,
        };
        for (side, runs) in sides.into_iter().enumerate() {
            for (index, run) in runs.iter().enumerate() {
                if have_places {
                    for place in run.places.iter().flatten() {
                        let total_ns = place.total_ns as f64;
                        scaler.add(side, index, Link::of(place), place.count, total_ns);
                    }
                    continue;
                }
                for stats in &run.ranges {
                    if let Some(link) = longest.get(&stats.id()) {
                        scaler.add(side, index, *link, stats.count, stats.total_ns);
                    }
                }
            }
        }
        // A step that was only guessed may itself be a range that is now called more often.
        let is_known = |step: &&RunStep| !step.is_guessed();
        scaler.count_steps(shape, runs().find_map(|run| run.step.as_ref().filter(is_known)));
        scaler
    }

    fn add(&mut self, side: usize, run: usize, link: Link<'a>, count: u64, total_ns: f64) {
        for amounts in self.links.get_mut(&link).into_iter().chain(self.names.get_mut(&link.name)) {
            amounts.count.0[side][run] += count as f64;
            amounts.total_ns.0[side][run] += total_ns;
        }
    }

    /// Decides what a step is at each place, and fills `steps` and `loops`.
    fn count_steps(&mut self, shape: &'a [Place], known: Option<&RunStep>) {
        let turns = shape.iter().map(|place| (Link::of(place).name, place.turns));
        let turns = turns.into_grouping_map().sum();
        let cycles = shape.iter().map(|place| (place.cycle, Link::of(place))).into_group_map();
        let is_known = |link: &Link| {
            known.is_some_and(|step| (&*step.name, &*step.domain) == (link.name.0, link.name.1))
        };
        let step_of = |siblings: &[Link<'a>]| {
            siblings.iter().copied().find(is_known).or_else(|| self.step_among(siblings))
        };
        let step_of_cycle =
            BTreeMap::from_iter(cycles.iter().map(|(cycle, siblings)| (*cycle, step_of(siblings))));
        for place in shape {
            let link = Link::of(place);
            let counts = &self.links[&link].count;
            let parent_counts = link.parent.and_then(|name| Some(&self.names.get(&name)?.count));
            let parent_turns = link.parent.and_then(|name| turns.get(&name).copied()).unwrap_or(1);
            let is_in_step = link.parent.is_some_and(|name| is_known(&Link { parent: None, name }));
            let is_in_epoch =
                parent_turns < FEWEST_STEPS && place.turns / parent_turns >= FEWEST_STEPS;
            let is_in_loop = parent_turns == 1 || is_known(&link) || is_in_epoch && !is_in_step;
            // What the base did just once, alone, is no loop yet.
            let was_once = counts.medians()[BASE] * place.turns as f64 <= place.count as f64
                && cycles[&place.cycle].len() == 1;
            let step_counts = match is_in_loop {
                true if was_once => parent_counts.or(Some(&self.ones)),
                true => step_of_cycle[&place.cycle].map(|step| &self.links[&step].count),
                false => parent_counts,
            };
            // A range that follows no step is its own.
            let steps = step_counts
                .filter(|step_counts| !is_occasional(counts, step_counts))
                .and_then(PerRun::relative)
                .or_else(|| counts.relative())
                .or_else(|| self.names[&link.name].count.relative())
                .unwrap_or_else(|| self.ones.clone());
            if is_in_loop && let Some((parent, parent_counts)) = link.parent.zip(parent_counts) {
                let instances = parent_counts.relative().unwrap_or_else(|| self.ones.clone());
                self.loops.entry(parent).or_default().push((link, steps.over(&instances)));
            }
            self.steps.entry(link.name).or_default().push((link, steps));
        }
    }

    /// The sibling whose count stands for the number of steps: one that is unchanged, or else the
    /// one whose change is the median. A sibling that is much rarer than the others cannot.
    fn step_among(&self, siblings: &[Link<'a>]) -> Option<Link<'a>> {
        let base_count = |link: &Link| self.links[link].count.medians()[BASE];
        let most = siblings.iter().map(base_count).fold(1.0, f64::max);
        let enough = (most / 2.0).min(MANY_INSTANCES);
        let frequent = siblings.iter().filter(|link| base_count(link) >= enough);
        let mut changes =
            frequent.map(|link| (self.links[link].count.ratio().ln(), *link)).collect_vec();
        changes.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let least_changed = |changes: &[(f64, Link<'a>)]| {
            changes.iter().copied().min_by(|(a, _), (b, _)| a.abs().total_cmp(&b.abs()))
        };
        let unchanged = least_changed(&changes).filter(|(change, _)| change.abs() < SAME_COUNT);
        let middle = &changes[changes.len().checked_sub(1)? / 2..=changes.len() / 2];
        unchanged.or(least_changed(middle)).map(|(_, link)| link)
    }

    /// `None` for a name whose places are not known.
    pub fn scale(&self, name: Id<'a>) -> Option<Scale> {
        let mut scaled_count = self.zeros.clone();
        let mut count = self.zeros.clone();
        for (link, steps) in self.steps.get(&name)? {
            scaled_count = scaled_count.plus(&self.links[link].count.over(steps));
            count = count.plus(&self.links[link].count);
        }
        let duration = |with_self| self.kept_share(name, with_self, &mut BTreeSet::new());
        Some(Scale {
            count: scaled_count.over(&count),
            duration: [duration(false), duration(true)],
            self_time: self.ones.over(self.main_loop(name)),
        })
    }

    /// The steps of the longest loop inside a range, among those whose length changed.
    fn main_loop(&self, name: Id<'a>) -> &PerRun {
        let mut loops = self.loops.get(&name).into_iter().flatten().map(|(_, steps)| steps);
        loops.find(|steps| steps.ratio() != 1.0).unwrap_or(&self.ones)
    }

    /// The share of a range's duration that remains without the extra steps inside it. `with_self`
    /// scales its self time too. `seen` ends the descent into a recursive range.
    fn kept_share(&self, name: Id<'a>, with_self: bool, seen: &mut BTreeSet<Id<'a>>) -> PerRun {
        let Some(children) = self.loops.get(&name).filter(|_| seen.insert(name)) else {
            return self.ones.clone();
        };
        let total_ns = &self.names[&name].total_ns;
        let mut self_ns = total_ns.clone();
        let mut children_ns = self.zeros.clone();
        for (link, steps) in children {
            let child_ns = &self.links[link].total_ns;
            let factor = self.kept_share(link.name, with_self, seen);
            children_ns = children_ns.plus(&child_ns.times(&factor).over(steps));
            self_ns = self_ns.minus(child_ns).map(|ns| ns.max(0.0));
        }
        let self_ns = if with_self { self_ns.over(self.main_loop(name)) } else { self_ns };
        children_ns.plus(&self_ns).over(total_ns)
    }

    /// The names of all ranges that occur inside `name`, at any depth.
    pub fn below(&self, name: Id<'a>) -> BTreeSet<Id<'a>> {
        let mut found = BTreeSet::new();
        let mut waiting = vec![name];
        while let Some(parent) = waiting.pop() {
            let children = self.links.keys().filter(|link| link.parent == Some(parent));
            waiting.extend(children.map(|link| link.name).filter(|child| found.insert(*child)));
        }
        found
    }
}

/// Whether a range's count cannot be expected to follow that of the steps exactly: a checkpoint
/// may come every thirty steps, or ten times in a run of any length.
fn is_occasional(counts: &PerRun, step_counts: &PerRun) -> bool {
    let [base, new] = counts.medians();
    let steps = step_counts.ratio();
    let follows_but_for_rounding = (new - base * steps).abs() <= steps.max(1.0);
    steps != 1.0 && base < step_counts.medians()[BASE] && (base == new || follows_but_for_rounding)
}
