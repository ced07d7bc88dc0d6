//! Finds the likeliest cause of a slowdown: what grew on the critical path, or outside the steps.
//!
//! A wait is on no path, so it is never the cause. The path names only the outermost ranges. In a
//! job with one rank and no GPU, the ranges' own verdicts then tell which one inside them it is.

use super::change::Change;
use super::comparison::{Comparison, OneSided};
use super::kernel_identity::Renames;
use super::per_run::{BASE, NEW, PerRun};
use super::run::Run;
use super::scaling::Scaler;
use super::shift::{Shift, Verdict};
use super::whole::RunTime;
use super::whole_change::RunChange;
use crate::filter::Given;
use crate::graph::{Kind, PathRow};
use crate::job::{roles, title};
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;

/// A name stands for its kind of work, or for its phase, if it has this share of their growth.
const LEAST_PART: f64 = 0.25;
/// A range stands for the range around it, or for the path, if it adds this share of what that does.
const MOST: f64 = 0.5;
const ON_PATH: &str = "on the critical path";

#[derive(Serialize)]
pub struct Cause<'a> {
    /// A range, an operation of a GPU, or a `function()`. Anything else is in parentheses.
    pub name: String,
    pub domain: &'a str,
    pub reason: String,
    /// What it adds to a run of the base's number of steps. It is above zero.
    pub added_ns: f64,
    #[serde(skip)]
    pub is_on_gpu: bool,
}

impl<'a> Cause<'a> {
    fn new(name: &str, domain: &'a str, reason: &str, added_ns: f64) -> Self {
        Self { name: name.into(), domain, reason: reason.into(), added_ns, is_on_gpu: false }
    }

    fn of_change(change: &Change<'a>) -> Self {
        Self::new(change.name, change.domain, change.reason(), change.added_ns)
    }

    fn of_new(new: &OneSided<'a>) -> Self {
        Self::new(new.name, new.domain, "a new range", new.total_ns)
    }
}

/// The median growth of each of some parts of a run. A run that lacks a part has no time in it.
fn growths<'a, K: Ord, P: IntoIterator<Item = (K, f64)>>(
    sides: [&'a [Run]; 2],
    parts: impl Fn(usize, &'a Run, &'a RunTime) -> P,
) -> BTreeMap<K, f64> {
    let zeros = PerRun::of(&sides, |_| Some(0.0));
    let mut times = BTreeMap::<K, PerRun>::new();
    for side in [BASE, NEW] {
        for (index, run) in sides[side].iter().enumerate() {
            for (key, ns) in run.time.iter().flat_map(|time| parts(side, run, time)) {
                times.entry(key).or_insert_with(|| zeros.clone()).0[side][index] += ns;
            }
        }
    }
    times.into_iter().map(|(key, times)| (key, times.growth())).collect()
}

fn largest<K>(growths: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    growths.into_iter().filter(|(_, ns)| *ns > 0.0).max_by(|(_, a), (_, b)| a.total_cmp(b))
}

fn in_words(kind: Kind) -> &'static str {
    match kind {
        Kind::Compute => "(the GPU's kernels)",
        Kind::Copies => "(the GPU's copies)",
        Kind::Communication => "(communication)",
        Kind::Launches => "(launching GPU work)",
        Kind::Host => "(the host's work)",
    }
}

pub(super) struct Finder<'a, 'b> {
    pub all: &'b Comparison<'a>,
    pub sides: [&'a [Run]; 2],
    pub scaler: &'b Scaler<'a>,
    pub renames: &'b Renames<'a>,
    pub given: &'b Given,
}

impl<'a> Finder<'a, '_> {
    fn has_ranks(&self) -> bool {
        self.sides[NEW].iter().flat_map(|run| &run.time).any(|time| time.ranks > 1)
    }

    /// Whether a range's duration is its own work, and no wait for a GPU or for another rank.
    fn is_plain(&self) -> bool {
        !self.has_ranks() && self.sides[NEW].iter().all(|run| run.gpu.is_none())
    }

    fn may_wait(&self, name: &str, domain: &str) -> bool {
        roles::waits_in(self.given, name, domain).is_some()
    }

    /// If its children add most of a range's time, the cause may be any range inside it, changed or
    /// new: the one that adds the most by itself.
    fn inside(&self, outer: &Change<'a>) -> Option<Cause<'a>> {
        let is_itself = outer.self_change_ns >= MOST * outer.added_ns;
        let inside = if is_itself { Default::default() } else { self.scaler.below(outer.id()) };
        let changed = self.all.ranges.iter().filter(|change| inside.contains(&change.id()));
        let changed = changed.map(|change| (Cause::of_change(change), change.self_change_ns));
        let new = self
            .all
            .new_ranges
            .iter()
            .filter(|new| inside.contains(&(new.name, new.domain, new.style)));
        let inner = changed.chain(new.map(|new| (Cause::of_new(new), new.total_ns)));
        let inner = inner.filter(|(cause, _)| !self.may_wait(&cause.name, cause.domain));
        let all = inner.chain([(Cause::of_change(outer), outer.self_change_ns)]);
        largest(all.filter(|(cause, _)| cause.added_ns > 0.0)).map(|(cause, _)| cause)
    }

    fn slower_ranges(&self) -> impl Iterator<Item = &Change<'a>> {
        self.all.ranges.iter().filter(|change| change.time.verdict == Verdict::Slower)
    }

    fn among_ranges(&self) -> Option<Cause<'a>> {
        self.inside(self.slower_ranges().find(|change| !self.may_wait(change.name, change.domain))?)
    }

    /// What the path or a phase calls `name`, as a cause.
    fn named(&self, name: &str, reason: &str, added_ns: f64) -> Cause<'a> {
        let slower = self.slower_ranges().find(|change| title(change.name, change.domain) == name);
        if let Some(cause) =
            slower.filter(|_| self.is_plain()).and_then(|change| self.inside(change))
        {
            return cause;
        }
        if let Some(new) =
            self.all.new_ranges.iter().find(|new| title(new.name, new.domain) == name)
        {
            return Cause { added_ns, ..Cause::of_new(new) };
        }
        let range = self.all.ranges.iter().find(|change| title(change.name, change.domain) == name);
        let (name, domain) = range.map_or((name, ""), |change| (change.name, change.domain));
        Cause::new(name, domain, reason, added_ns)
    }

    /// The growth of each row of the path, in a run of the base's number of steps.
    fn path_growths(&self) -> BTreeMap<(Kind, &'a str), f64> {
        let spread = |run: &Run| run.step.as_ref()?.spread;
        let counts = PerRun::of(&self.sides, |run| Some(spread(run)?.count as f64));
        let base_count = self.all.same_step().map(|_| counts.medians()[BASE]);
        growths(self.sides, |side, run, time| {
            let steps_ns =
                base_count.zip(spread(run)).map(|(count, spread)| count * spread.mean_ns);
            time.path.0.iter().map(move |row| {
                let name = if side == BASE { self.renames.in_new(&row.name) } else { &row.name };
                ((row.kind, name), steps_ns.map_or(row.total_ns as f64, |ns| row.share * ns))
            })
        })
    }

    /// The kind of work that grew most, and in it the name that did.
    fn on_path(&self) -> Option<Cause<'a>> {
        let rows = self.path_growths();
        let (kind, kind_ns) =
            largest(rows.iter().map(|((kind, _), ns)| (*kind, *ns)).into_grouping_map().sum())?;
        // One rank alone cannot tell a transfer from waiting for the others.
        let are_joined =
            self.sides.into_iter().flatten().flat_map(|run| &run.time).all(|time| time.joins_ranks);
        if kind == Kind::Communication && !are_joined {
            let reason = "communication takes longer, and the trace does not show who waits";
            return Some(Cause::new("(the network or other ranks)", "", reason, kind_ns));
        }
        let is_nameable = |name: &str| {
            let waits = name.strip_suffix("()").is_some_and(|function| self.may_wait(function, ""));
            !(PathRow::VAGUE.contains(&name) || waits && self.has_ranks())
        };
        let own = rows.iter().filter(|((other, name), _)| *other == kind && is_nameable(name));
        let most = largest(own.map(|((_, name), ns)| (*name, *ns)))
            .filter(|(_, ns)| *ns >= LEAST_PART * kind_ns);
        // Kernels that were exchanged for others add only what the new ones take beyond the old.
        let cause = match most {
            Some((name, ns)) => self.named(name, ON_PATH, ns.min(kind_ns)),
            None => Cause::new(in_words(kind), "", "spread over many names", kind_ns),
        };
        let is_on_gpu =
            most.is_some() && [Kind::Compute, Kind::Copies, Kind::Communication].contains(&kind);
        Some(Cause { is_on_gpu: is_on_gpu && self.all.gpu.is_some(), ..cause })
    }

    fn in_phases(&self, run: &RunChange) -> Option<Cause<'a>> {
        let phases = growths(self.sides, |_, _, time| {
            let counted =
                time.phases.iter().filter(|phase| !(phase.is_start_up && run.skips_start_up));
            counted.map(|phase| (&phase.phase, phase.total_ns))
        });
        let (name, phase_ns) = largest(phases)?;
        let parts = growths(self.sides, |_, _, time| {
            let phase = time.phases.iter().filter(|phase| phase.phase == *name);
            phase.flat_map(|phase| &phase.parts).map(|(part, ns)| (part, *ns))
        });
        let is_work =
            |part: &str| self.is_plain() || !self.may_wait(part.trim_end_matches("()"), "");
        let most = largest(
            parts.into_iter().filter(|(part, ns)| is_work(part) && *ns >= LEAST_PART * phase_ns),
        );
        Some(match most {
            Some((part, ns)) => self.named(part, &format!("in {name}"), ns.min(phase_ns)),
            None => Cause::new(&format!("({name})"), "", "a phase of the run", phase_ns),
        })
    }

    /// The path's times are means, which a stall moves. So a range that is surely slower goes before
    /// a row that has no such verdict, if it adds about as much.
    fn of_path_or_ranges(&self, found: Option<Cause<'a>>) -> Option<Cause<'a>> {
        let Some(found) = found else { return self.among_ranges() };
        let is_step = |cause: &Cause| {
            self.all
                .same_step()
                .is_some_and(|step| step.name == cause.name && step.of_new.is_one_range())
        };
        let is_vague = found.name.starts_with('(');
        let is_doubtful = self
            .all
            .ranges
            .iter()
            .any(|change| change.name == found.name && change.time.verdict != Verdict::Slower);
        let of_ranges =
            self.among_ranges().filter(|_| self.is_plain() && (is_vague || is_doubtful));
        of_ranges
            .filter(|cause| {
                cause.added_ns >= MOST * found.added_ns && (is_vague || !is_step(cause))
            })
            .or(Some(found))
    }

    pub fn cause(&self) -> Option<Cause<'a>> {
        let is_slower = |shift: &Shift| shift.verdict == Verdict::Slower || shift.looks_slower;
        let step = self.all.same_step();
        let Some(run) = &self.all.run else {
            // A baseline of an earlier release has no path.
            return self.among_ranges().filter(|_| !step.is_some_and(|step| step.has_gained));
        };
        if step.is_some_and(|step| is_slower(&step.shift)) {
            return self.of_path_or_ranges(self.on_path());
        }
        if run.shift.verdict == Verdict::Slower {
            let causes = [self.on_path(), self.in_phases(run)].into_iter().flatten();
            return self.of_path_or_ranges(causes.max_by(|a, b| a.added_ns.total_cmp(&b.added_ns)));
        }
        if step.map_or(run.has_gained, |step| step.has_gained) {
            return None;
        }
        if self.is_plain() {
            return self.among_ranges();
        }
        self.on_path().filter(|cause| self.slower_ranges().any(|change| change.name == cause.name))
    }
}
