//! Finds the likeliest cause of a slowdown: what grew on the critical path, or outside the steps.
//!
//! A wait is on no path, so it is never the cause. The path names only the outermost ranges. In a
//! job with one rank and no GPU, the ranges' own verdicts then tell which one inside them it is.

use super::change::Change;
use super::comparison::{Cause, Comparison, OneSided};
use super::kernel_identity::Renames;
use super::part_growths::{growths, largest, path_growths};
use super::per_run::{BASE, NEW, PerRun};
use super::run::Run;
use super::scaling::Scaler;
use super::shift::Verdict;
use super::whole_change::RunChange;
use crate::filter::Given;
use crate::graph::{Kind, PathRow};
use crate::job::roles::{self, Evidence};
use crate::job::title;
use itertools::Itertools;

/// A name stands for its kind of work, or for its phase, if it has this share of their growth.
const LEAST_PART: f64 = 0.25;
/// A range stands for the range around it, or for the path, if it adds this share of what that does.
const MOST: f64 = 0.5;
/// Where no other rank or GPU could be waited for, a name that suggests a wait counts this much.
const WEIGHT_OF_HINT: f64 = 0.5;
const ON_PATH: &str = "on the critical path";

impl<'a> Cause<'a> {
    fn new(name: &str, domain: &'a str, reason: &str, added_ns: f64) -> Self {
        Self { name: name.into(), domain, reason: reason.into(), added_ns, is_on_gpu: false }
    }

    fn of_change(change: &Change<'a>) -> Self {
        Self::new(change.name, change.domain, change.reason(), change.added_ns)
    }

    /// One rank alone cannot tell a transfer from waiting for the others.
    fn of_unseen_ranks(added_ns: f64) -> Self {
        let reason = "communication takes longer, and the trace does not show who waits";
        Self::new("(the network or other ranks)", "", reason, added_ns)
    }

    fn of_new(new: &OneSided<'a>) -> Self {
        Self::new(new.name, new.domain, "a new range", new.total_ns)
    }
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
    /// Whether a range's duration is its own work, and no wait for a GPU or for another rank.
    fn is_plain(&self) -> bool {
        !self.all.has_ranks && self.sides[NEW].iter().all(|run| run.gpu.is_none())
    }

    /// How much a range's time counts towards being the cause. That of a wait does not.
    fn weight(&self, name: &str, domain: &str) -> f64 {
        let is_alone = self.sides[NEW].iter().flat_map(|run| &run.time).all(|time| time.is_alone);
        match roles::waits_in(self.given, name, domain) {
            None => 1.0,
            Some(Evidence::Hint) if is_alone => WEIGHT_OF_HINT,
            Some(_) => 0.0,
        }
    }

    /// Whether a row of the path or of a phase is a function that waits for other ranks.
    fn awaits_ranks(&self, row: &str) -> bool {
        self.all.has_ranks
            && row.strip_suffix("()").is_some_and(|name| self.weight(name, "") == 0.0)
    }

    /// The base's steps after the warm-up, if both sides have the same step.
    fn base_steps(&self) -> Option<f64> {
        let counts = PerRun::of(&self.sides, |run| Some(run.spread()?.count as f64));
        self.all.same_step().map(|_| counts.medians()[BASE])
    }

    /// Whether the sides agree on what is a step, and so on what is the path and what a phase.
    fn are_divided_alike(&self) -> bool {
        self.all.same_step().is_some()
            || self.sides.into_iter().flatten().all(|run| run.step.is_none())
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
        let all = inner.chain([(Cause::of_change(outer), outer.self_change_ns)]);
        let weighed = all.filter(|(cause, _)| cause.added_ns > 0.0).map(|(cause, own_ns)| {
            let weight = self.weight(&cause.name, cause.domain);
            (cause, weight * own_ns)
        });
        largest(weighed).map(|(cause, _)| cause)
    }

    /// The cause among the slower ranges that `is_wanted` picks.
    fn among(&self, is_wanted: impl Fn(&Change) -> bool) -> Option<Cause<'a>> {
        let weight = |change: &Change| self.weight(change.name, change.domain);
        let own_ns = |change: &Change| weight(change) * change.self_change_ns;
        let working =
            self.all.slower_ranges().filter(|change| is_wanted(change) && weight(change) > 0.0);
        self.inside(working.min_by(|a, b| own_ns(b).total_cmp(&own_ns(a)))?)
    }

    fn among_ranges(&self) -> Option<Cause<'a>> {
        self.among(|_| true)
    }

    /// What the path or a phase calls `name`, as a cause.
    fn named(&self, name: &str, reason: &str, added_ns: f64) -> Cause<'a> {
        let slower =
            self.all.slower_ranges().find(|change| title(change.name, change.domain) == name);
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

    /// The kind of work that grew most, and in it the name that did.
    fn on_path(&self) -> Option<Cause<'a>> {
        let rows = path_growths(self.sides, self.base_steps(), self.renames);
        let (kind, kind_ns) =
            largest(rows.iter().map(|((kind, _), ns)| (*kind, *ns)).into_grouping_map().sum())?;
        // Work that has come onto the path adds only what it takes beyond the work that has left it.
        let net_ns: f64 = rows.values().sum();
        let is_bounded = net_ns > 0.0 && self.are_divided_alike();
        let kind_ns = if is_bounded { kind_ns.min(net_ns) } else { kind_ns };
        let own = || {
            let own = rows.iter().filter(|((other, _), _)| *other == kind);
            own.map(|((_, name), ns)| (*name, *ns))
                .filter(|(name, _)| !PathRow::VAGUE.contains(name))
        };
        let most = largest(own().filter(|(name, _)| !self.awaits_ranks(name)))
            .filter(|(_, ns)| *ns >= LEAST_PART * kind_ns);
        let waits =
            most.is_none() && largest(own()).is_some_and(|(name, _)| self.awaits_ranks(name));
        let are_joined =
            self.sides.into_iter().flatten().flat_map(|run| &run.time).all(|time| time.joins_ranks);
        if (waits || kind == Kind::Communication) && !are_joined {
            return Some(Cause::of_unseen_ranks(kind_ns));
        }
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
            |part: &str| self.is_plain() || self.weight(part.trim_end_matches("()"), "") > 0.0;
        let most = largest(
            parts.into_iter().filter(|(part, ns)| is_work(part) && *ns >= LEAST_PART * phase_ns),
        );
        Some(match most {
            Some((part, ns)) => self.named(part, &format!("in {name}"), ns.min(phase_ns)),
            None => Cause::new(&format!("({name})"), "", "a phase of the run", phase_ns),
        })
    }

    /// The path's times are means, which a stall moves. So a range that is surely slower goes before
    /// a row that has no such verdict, if it adds about as much as that row or as the steps do.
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
        let slower = self.all.same_step().filter(|step| step.shift.verdict == Verdict::Slower);
        let of_steps = slower
            .zip(self.base_steps())
            .map(|(step, count)| count * (step.shift.new - step.shift.base));
        let added_ns = of_steps.map_or(found.added_ns, |ns| ns.min(found.added_ns));
        of_ranges
            .filter(|cause| cause.added_ns >= MOST * added_ns && (is_vague || !is_step(cause)))
            .or(Some(found))
    }

    pub fn cause(&self) -> Option<Cause<'a>> {
        let step = self.all.same_step();
        let Some(run) = &self.all.run else {
            // A baseline of an earlier release has no path.
            return self.among_ranges().filter(|_| !step.is_some_and(|step| step.has_gained));
        };
        if step.is_some_and(|step| step.shift.verdict == Verdict::Slower) {
            return self.of_path_or_ranges(self.on_path());
        }
        if run.shift.verdict == Verdict::Slower {
            let in_phases = self.in_phases(run).filter(|_| self.are_divided_alike());
            let causes = [self.on_path(), in_phases].into_iter().flatten();
            return self.of_path_or_ranges(causes.max_by(|a, b| a.added_ns.total_cmp(&b.added_ns)));
        }
        if step.map_or(run.has_gained, |step| step.has_gained) {
            return self.among(|change| change.is_outside_steps() && !run.has_gained);
        }
        // What is surely slower goes before a step that only looks so.
        let surely = match self.is_plain() {
            true => self.among_ranges(),
            false => self
                .on_path()
                .filter(|cause| self.all.slower_ranges().any(|change| change.name == cause.name)),
        };
        let looks_slower = step.is_some_and(|step| step.shift.looks_slower);
        surely
            .or_else(|| self.on_path().filter(|_| looks_slower))
            .or_else(|| self.among(|change| change.is_outside_steps()))
    }
}
