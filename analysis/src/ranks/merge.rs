//! Merges summaries into the picture of one job.
//!
//! Ranks that have steps in common are compared step by step: [`Grid`] lays the steps side by side,
//! [`Waiting`] tells work from waiting, and [`Stragglers`] finds who is late. Others are compared by
//! their totals. A rank that has [`stopped`] comes before any that is only late.

use super::align::{Anchors, offsets};
use super::bubble::Bubble;
use super::grid::{Grid, Segment};
use super::heatmap::Heatmap;
use super::options::RankOptions;
use super::part::{Part, PartStats, stats_of, sum};
use super::report::{Doubt, RangeRow, RankReport, RankRow, RankVerdict, Stopped};
use super::step_log::{Name, Pace};
use super::stopped::{Circumstances, RankEnd, Suspect, missing_ranks, stopped};
use super::stragglers::Stragglers;
use super::summary::{RankStats, Summary};
use super::totals::{RankTimes, delays, ends_together};
use super::waiting::Waiting;
use crate::durations::median;
use crate::filter::Given;
use crate::job::{is_named_by, roles};
use itertools::Itertools;
use nvtx_settings::fold::fold_numbers;
use nvtx_settings::format;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::Ending;
use nvtx_trace::{Code, Warning, merge_warnings};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Merger {
    ranks: BTreeMap<u32, Vec<Part>>,
    all: BTreeMap<Name, RankStats>,
    size: u32,
    anchors: Vec<Anchors>,
    damaged: BTreeSet<u32>,
    trace_ids: BTreeSet<String>,
    warnings: Vec<Warning>,
}

fn title(name: &Name) -> String {
    format::qualified(&name.0, &name.1)
}

/// `None` for a rank that is missing.
fn describe(suspect: Suspect, ends: &[RankEnd]) -> Option<Stopped> {
    let seen = ends[ends.binary_search_by_key(&suspect.rank, |end| end.rank).ok()?].seen;
    Some(Stopped {
        suspect,
        ending: seen.ending,
        open: seen.open.iter().map(title).collect(),
        range: seen.open.last().or(seen.entered.as_ref()).map(title),
        steps_begun: seen.steps_begun,
        silent_ns: seen.silent_ns(),
    })
}

/// The totals of ranges miss what a GPU or another thread did, which only the steps show.
fn take_times_from_steps(rows: &mut [RankRow], grid: &Grid, waiting: &Waiting) {
    let mut times = BTreeMap::<u32, (f64, f64)>::new();
    for (row, weight) in grid.rows.iter().zip(&grid.weights) {
        for cell in row {
            let (work_ns, wait_ns) = times.entry(cell.rank).or_default();
            *work_ns += weight * waiting.work_ns(cell);
            *wait_ns += weight * waiting.wait_ns(cell);
        }
    }
    for row in rows {
        if let Some((work_ns, wait_ns)) = times.get(&row.rank) {
            row.work_ns = *work_ns as u64;
            row.wait_ns = (!waiting.segments.is_empty()).then_some(*wait_ns as u64);
        }
    }
}

/// Says of each row how far behind it is, and whether that makes it a straggler.
fn judge(rows: &mut [RankRow], by_steps: Option<&Stragglers>, trusts_totals: bool) {
    let times = |row: &RankRow| RankTimes {
        work_ns: row.work_ns as f64,
        wait_ns: row.wait_ns.unwrap_or(0) as f64,
    };
    let by_totals = delays(&Vec::from_iter(rows.iter().map(times)));
    let steps = median(rows.iter().map(|row| row.steps as f64)).unwrap_or(0.0);
    let has_same_steps = rows.iter().all(|row| (row.steps as f64 - steps).abs() <= 1.0);
    for (row, (delay_ns, straggles)) in rows.iter_mut().zip(by_totals) {
        row.delay_ns = delay_ns;
        row.straggles = straggles && trusts_totals && (has_same_steps || by_steps.is_none());
        if let Some(late) = by_steps
            .and_then(|found| found.ranks.get(&row.rank))
            .filter(|late| late.straggles || !row.straggles)
        {
            row.delay_ns = late.delay_ns;
            row.straggles = late.straggles;
            row.cause = late.cause.map(title);
            row.function = late.function.map(String::from);
            row.late_steps = Some(late.late_steps);
        }
        row.cause.take_if(|_| !row.straggles);
    }
}

impl Merger {
    /// A second summary of the same trace is ignored.
    pub fn add(&mut self, summary: Summary) {
        if summary.trace_id.is_some_and(|id| !self.trace_ids.insert(id)) {
            return;
        }
        self.size = self.size.max(summary.size.unwrap_or(0));
        self.anchors.extend(summary.anchors);
        // What a running process has yet to record is not lost.
        let is_loss = |warning: &Warning| {
            warning.is_loss() && warning.code.parse() != Ok(Code::ProcessRunning)
        };
        if summary.warnings.iter().any(is_loss) {
            self.damaged.extend(summary.ranks.iter().filter_map(|rank| rank.rank));
        }
        self.warnings.extend(summary.warnings);
        for rank in summary.ranks {
            let mut names = BTreeMap::new();
            for (name, mut stats) in rank.names {
                let known = self.all.entry(name);
                // Ranks share the text of their names.
                let name = known.key().clone();
                known.or_default().merge(&stats);
                let median_ns = std::mem::take(&mut stats.sketch).quantile(0.5);
                names.insert(name, PartStats { stats, median_ns });
            }
            let part = Part {
                host: rank.host,
                start: summary.start_unix_ns.into(),
                span_ns: summary.span_ns.max(1),
                names,
                steps: rank.steps,
                last_seen: rank.last_seen,
            };
            if let Some(rank) = rank.rank {
                self.ranks.entry(rank).or_default().push(part);
            }
        }
    }

    /// The ranges in which ranks wait for each other. Those that no step shows are told by their
    /// names, or by their mean times.
    fn waiting(&self, given: &Given, origin: i128, in_steps: Option<&Waiting>) -> Vec<&Name> {
        let is_barrier = |name: &Name| {
            let mean = |parts: &Vec<Part>| {
                let count = Some(sum(parts, name, |stats| stats.count) as f64)
                    .filter(|count| *count > 0.0)?;
                let start = stats_of(parts, name)
                    .map(|(part, stats)| {
                        (part.start - origin) as f64 * stats.count as f64 + stats.sum_of_starts_ns
                    })
                    .sum::<f64>()
                    / count;
                Some((start, start + sum(parts, name, |stats| stats.total_ns) as f64 / count))
            };
            // A range around a barrier ends together too, but has little time of its own.
            let is_innermost = self.all[name].self_ns >= self.all[name].total_ns / 2;
            is_innermost
                && self
                    .ranks
                    .values()
                    .map(mean)
                    .collect::<Option<Vec<_>>>()
                    .is_some_and(|means| ends_together(&means))
        };
        let is_waiting = |name: &&Name| {
            let is_named = roles::waits_in(given, &name.0, &name.1).is_some();
            // In the steps, a name that has a counter has `#` for it.
            let folded = (fold_numbers(&name.0).into(), name.1.clone(), name.2);
            let forms = [*name, &folded];
            match in_steps {
                Some(found)
                    if forms.iter().any(|name| found.segments.contains(&Segment::Range(name))) =>
                {
                    true
                }
                Some(found) => is_named && !forms.iter().any(|name| found.overruled.contains(name)),
                None => is_named || given.waits.is_empty() && is_barrier(name),
            }
        };
        self.all.keys().filter(is_waiting).collect()
    }

    fn rows(&self, waiting: &[&Name], pace: Option<&Name>) -> Vec<RankRow> {
        let own_time = |parts: &[Part], name| sum(parts, name, |stats| stats.self_ns);
        let working = self.all.keys().filter(|name| !waiting.contains(name));
        let usual: Vec<_> = working
            .map(|name| {
                (
                    name,
                    median(self.ranks.values().map(|parts| own_time(parts, name) as f64))
                        .unwrap_or(0.0),
                )
            })
            .collect();
        let row = |(rank, parts): (&u32, &Vec<Part>)| {
            let excesses =
                usual.iter().map(|(name, usual)| (*name, own_time(parts, name) as f64 - usual));
            let steps = pace.and_then(|pace| {
                parts
                    .iter()
                    .filter_map(|part| part.names.get(pace))
                    .max_by_key(|PartStats { stats, .. }| stats.count)
            });
            let log = Part::stepping(parts).and_then(|part| part.steps.as_ref());
            let known = log.filter(|log| Some(&log.step) == pace).and_then(|log| log.pace);
            let row = RankRow {
                rank: *rank,
                host: parts[0].host.clone(),
                count: self
                    .all
                    .keys()
                    .map(|name| sum(parts, name, |stats| stats.count))
                    .fold(0, u64::saturating_add),
                work_ns: usual
                    .iter()
                    .map(|(name, _)| own_time(parts, name))
                    .fold(0, u64::saturating_add),
                wait_ns: waiting
                    .iter()
                    .map(|name| own_time(parts, name))
                    .reduce(u64::saturating_add),
                delay_ns: 0.0,
                function: None,
                late_steps: None,
                straggles: false,
                cause: excesses
                    .filter(|(_, excess)| *excess > 0.0)
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .map(|(name, _)| title(name)),
                steps: steps.map_or(0, |PartStats { stats, .. }| stats.count),
                period_ns: steps.map(|steps| &steps.stats).filter(|stats| stats.count > 1).map(
                    |stats| {
                        stats.last_start_ns.saturating_sub(stats.first_start_ns) as f64
                            / (stats.count - 1) as f64
                    },
                ),
                step_median_ns: steps.and_then(|steps| steps.median_ns),
            };
            match known {
                Some(Pace { count, mean_period_ns, median_ns }) => RankRow {
                    steps: count,
                    period_ns: Some(mean_period_ns),
                    step_median_ns: Some(median_ns),
                    ..row
                },
                None => row,
            }
        };
        self.ranks.iter().map(row).collect()
    }

    /// The ranks whose ends can be compared.
    fn ends(&self, grid: Option<&Grid>, origin: i128) -> Vec<RankEnd<'_>> {
        let ends = self.ranks.iter().filter_map(|(rank, parts)| {
            let part = Part::stepping(parts)?;
            let seen = part.last_seen.as_ref()?;
            let is_cut = self.damaged.contains(rank) && seen.ending == Ending::CutShort(None);
            let skew = grid.and_then(|grid| grid.skews_ns.get(&*part.host)).unwrap_or(&0.0);
            (!is_cut).then(|| RankEnd::new(*rank, seen, (part.start - origin) as f64 - skew))
        });
        ends.collect()
    }

    /// The step that most ranks have. Summaries of version 1 name none, and nor do those that were made
    /// for another step than is asked for now. There it is the longest range that may be one.
    fn step(&self, asked: &[Selector]) -> Option<&Name> {
        let parts = || self.ranks.values().filter_map(|parts| Part::stepping(parts));
        let votes = parts().filter_map(|part| Some(&part.steps.as_ref()?.step)).counts();
        let is_asked = |(name, domain, _): &Name| {
            asked.iter().any(|selector| is_named_by(selector, name, domain))
        };
        let logged =
            votes.into_iter().max_by_key(|(name, votes)| (*votes, *name)).map(|(name, _)| name);
        let may_be_step = |(name, stats): &(&Name, &RankStats)| match asked.is_empty() {
            true => parts().next().is_none() && stats.count > self.ranks.len() as u64,
            false => is_asked(name),
        };
        let longest = || {
            self.all
                .iter()
                .filter(may_be_step)
                .max_by_key(|(_, stats)| stats.total_ns)
                .map(|(name, _)| name)
        };
        logged.filter(|name| asked.is_empty() || is_asked(name)).or_else(longest)
    }

    /// `None` if no process has a rank.
    pub fn finish(mut self, options: &RankOptions) -> Option<RankReport> {
        let hosts = self
            .ranks
            .values()
            .flatten()
            .map(|part| part.host.as_str())
            .filter(|_| options.align.is_some());
        let (clock_offsets_ns, unaligned) = offsets(std::mem::take(&mut self.anchors), hosts);
        for part in self.ranks.values_mut().flatten() {
            part.start -= i128::from(clock_offsets_ns.get(&part.host).copied().unwrap_or(0));
        }
        let origin = self.ranks.values().flatten().map(|part| part.start).min()?;

        let grid = Grid::of(&self.ranks, origin);
        let given = &options.filter.given;
        let in_steps = grid.as_ref().map(|grid| Waiting::of(grid, given));
        let waiting = self.waiting(given, origin, in_steps.as_ref());
        let asked = options.filter.step_selectors();
        let pace = self.step(asked);
        let by_steps = grid
            .as_ref()
            .zip(in_steps.as_ref())
            .map(|(grid, waiting)| Stragglers::of(grid, waiting));
        let mut ranks = self.rows(&waiting, pace);
        // A sample may miss a rare, long stall, which the totals hold.
        let mut trusts_totals =
            grid.as_ref().is_none_or(|grid| grid.is_partial && !waiting.is_empty());
        let mut waiting_ranges = Vec::from_iter(waiting.iter().map(|name| title(name)));
        if let Some((grid, found)) = grid.as_ref().zip(in_steps.as_ref())
            && grid.logs().any(|(_, log)| log.offloaded > 0)
        {
            trusts_totals = false;
            take_times_from_steps(&mut ranks, grid, found);
            waiting_ranges = found.names().map(title).collect();
        }
        judge(&mut ranks, by_steps.as_ref(), trusts_totals);

        let cycle_ns = grid.as_ref().map(|grid| grid.median_cycle_ns);
        let size = self.size.max(*self.ranks.keys().last()?);
        let missing_ranks = missing_ranks(size, |rank| self.ranks.contains_key(&rank));
        let ends = self.ends(grid.as_ref(), origin);
        let stoppage =
            stopped(&ends, &Circumstances { given, missing: &missing_ranks, delay_ns: 0.0 });
        let stopped =
            Vec::from_iter(stoppage.suspects.into_iter().filter_map(|one| describe(one, &ends)));
        let doubt = Doubt::all_held(stoppage.held).filter(|_| stopped.is_empty());
        let mut slow: Vec<_> = ranks.iter().filter(|row| row.straggles).collect();
        slow.sort_by(|a, b| b.delay_ns.total_cmp(&a.delay_ns));
        let changing = by_steps.as_ref().and_then(|found| found.changing);
        let shows_waiting =
            in_steps.as_ref().map_or(!waiting.is_empty(), |found| !found.segments.is_empty());
        let is_held = doubt.is_some();
        let doubt = doubt
            .or((ranks.len() == 1).then_some(Doubt::OneRank))
            .or((!shows_waiting).then_some(Doubt::NoWaitingRange))
            .or(in_steps
                .as_ref()
                .and_then(|found| found.mixed)
                .map(|name| Doubt::MixedRange { range: title(name) }));
        let (verdict, cause) = match (stopped.first(), changing, slow.first()) {
            (Some(first), ..) => (RankVerdict::Stopped, first.range.clone()),
            _ if is_held => (RankVerdict::CannotTell, None),
            (_, Some(cause), _) => (RankVerdict::Changing, cause.map(title)),
            (.., Some(first)) => (RankVerdict::Stragglers, first.cause.clone()),
            _ if doubt.is_some() => (RankVerdict::CannotTell, None),
            _ => (RankVerdict::Balanced, None),
        };
        let first: Vec<u32> = stopped.iter().map(|stopped| stopped.suspect.rank).collect();
        let stragglers = first
            .iter()
            .copied()
            .chain(slow.iter().map(|row| row.rank).filter(|rank| !first.contains(rank)))
            .collect();
        for row in ranks.iter_mut().filter(|row| !row.straggles) {
            row.cause = stopped
                .iter()
                .find(|stopped| stopped.suspect.rank == row.rank)
                .and_then(|stopped| stopped.range.clone());
        }

        let mut ranges: Vec<_> = self.all.iter().map(RangeRow::new).collect();
        ranges.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
        let no_pace = (pace.is_none() && !asked.is_empty()).then(|| {
            Warning::new(Code::NoMatch, "no range matches a selector of --step or --range", 1)
        });
        Some(RankReport {
            verdict,
            doubt: doubt.filter(|_| verdict == RankVerdict::CannotTell),
            stragglers,
            stopped,
            cause,
            cost_ns: by_steps.as_ref().map(|found| found.cost_ns).filter(|ns| *ns > 0.0),
            bubble_ns: grid
                .as_ref()
                .zip(in_steps.as_ref())
                .and_then(|(grid, found)| Some(Bubble::of(grid, found)?.cost_ns)),
            compared_steps: grid.as_ref().map_or(0, |grid| grid.rows.len()),
            covered_steps: grid
                .as_ref()
                .map_or(0.0, |grid| grid.weights.iter().sum::<f64>().round()),
            cycle_ns,
            pace_range: pace.map(title),
            waiting_ranges,
            heatmap: if waiting.is_empty() {
                Heatmap::of(
                    &self.ranks,
                    pace.map(title).unwrap_or_default(),
                    pace.as_slice(),
                    origin,
                )
            } else {
                Heatmap::of(&self.ranks, "waiting".into(), &waiting, origin)
            },
            warnings: merge_warnings(self.warnings.iter().cloned().chain(unaligned).chain(no_pace)),
            damaged_ranks: self.damaged.clone(),
            missing_ranks,
            ranks,
            ranges,
            clock_offsets_ns,
        })
    }
}
