//! Finds, step by step, the ranks that the others wait for. Such a rank works the longest.
//!
//! A rank's work in a step is the step less its waiting. Its excess is that work less the median
//! rank's. A rank straggles if it has an excess in most steps, or in some but beyond chance, or in one
//! long stall. In each step the job loses what the latest has over the ranks that are in time.
//!
//! ```text
//! step      1    2    3    4
//! rank 0    ·    ·    ·    ·
//! rank 1   +4   +5    ·   +4     late in three steps of four: the job loses 13
//! rank 2    ·   +1    ·    ·
//! ```

use super::grid::{Cell, Grid, Segment};
use super::step_log::{Name, StepLog};
use super::waiting::Waiting;
use crate::durations::median;
use statrs::distribution::{Binomial, DiscreteCDF};
use std::collections::BTreeMap;

/// A rank is late in a step if it works longer than the median rank by this share of a step, and by
/// this many standard deviations of a rank's work.
const LEAST_SHARE: f64 = 0.05;
const LEAST_DEVIATIONS: f64 = 3.0;
/// A rank that is late in this share of the steps straggles.
const PERSISTENT: f64 = 0.75;
/// Being late only at times counts from this share of a step.
const CLEAR_SHARE: f64 = 0.2;
/// The chance that noise, falling on all ranks alike, singles one out.
const RISK: f64 = 1e-4;
/// A scheduler delays a thread by less, and by another amount each time.
const SCHEDULER_NS: f64 = 5e6;
/// One delay of this many steps, and at least this long, is no noise.
const STALL_STEPS: f64 = 10.0;
const STALL_NS: f64 = 0.5e9;
/// Nor are so many delays of this length, if they are so many times the longest of any other rank.
const FEWEST_RECURRING: usize = 3;
const RECURRING_NS: f64 = 4.0 * SCHEDULER_NS;
const TOWERING: f64 = 4.0;
/// In a normal distribution these two quantiles are one standard deviation apart. They are of a
/// rank's faster steps, since the slower may be what we look for.
const DEVIATION_QUANTILES: [f64; 2] = [0.1, 0.39];

/// What the steps show of one rank.
#[derive(Default)]
pub(super) struct Lateness<'a> {
    /// How much longer than the median rank it worked, over the whole job.
    pub delay_ns: f64,
    /// The number of compared steps in which it was late.
    pub late_steps: u64,
    pub straggles: bool,
    /// The range that holds most of its delay. `None` if that lies in no range.
    pub cause: Option<&'a Name>,
    /// The sampled function that holds most of it, if one does.
    pub function: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct Stragglers<'a> {
    pub ranks: BTreeMap<u32, Lateness<'a>>,
    /// Set if no rank straggles throughout, but most steps wait for some rank in the same range.
    pub changing: Option<Option<&'a Name>>,
    /// How much longer the job took for waiting for them.
    pub cost_ns: f64,
    /// In how many of the job's steps it waited for them.
    pub late_steps: f64,
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get((values.len().saturating_sub(1) as f64 * share) as usize).copied().unwrap_or(0.0)
}

/// One rank in one step.
struct Excess<'a, 'b> {
    cell: &'b Cell<'a>,
    step: usize,
    /// How many steps of the job this one stands for.
    weight: f64,
    work_ns: f64,
    /// Above the median rank's work in that step.
    ns: f64,
}

struct Judge<'a, 'b> {
    grid: &'b Grid<'a>,
    waiting: &'b Waiting<'a>,
    /// For each step, the median rank's own time in each name that is not waiting.
    usual: Vec<BTreeMap<&'a Name, f64>>,
}

impl<'a, 'b> Judge<'a, 'b> {
    fn new(grid: &'b Grid<'a>, waiting: &'b Waiting<'a>) -> Self {
        let mut names = grid.names();
        names.retain(|name| !waiting.segments.contains(&Segment::Range(name)));
        let usual = |row: &Vec<Cell>| {
            names
                .iter()
                .map(|name| (*name, quantile(row.iter().map(|cell| cell.own_ns(name)), 0.5)))
                .collect()
        };
        Self { grid, waiting, usual: grid.rows.iter().map(usual).collect() }
    }

    fn excesses(&self, step: usize) -> Vec<Excess<'a, 'b>> {
        let work = |cell: &Cell| self.waiting.work_ns(cell);
        let row = &self.grid.rows[step];
        let usual = quantile(row.iter().map(work), 0.5);
        row.iter()
            .map(|cell| Excess {
                cell,
                step,
                weight: self.grid.weights[step],
                work_ns: work(cell),
                ns: work(cell) - usual,
            })
            .collect()
    }

    fn cause(&self, late: &[&Excess]) -> Option<&'a Name> {
        let mut extra = BTreeMap::<&Name, f64>::new();
        for excess in late {
            for (name, usual) in &self.usual[excess.step] {
                *extra.entry(name).or_default() +=
                    excess.weight * (excess.cell.own_ns(name) - usual);
            }
        }
        let in_no_range = total_ns(late) - extra.values().map(|ns| ns.max(0.0)).sum::<f64>();
        extra
            .into_iter()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, ns)| *ns > in_no_range.max(0.0))
            .map(|(name, _)| name)
    }
}

/// The function in which a rank spends at least half of `delay_ns` a step more than the median rank.
fn function_of<'a>(grid: &Grid<'a>, own: &'a StepLog, delay_ns: f64) -> Option<&'a str> {
    let logs = Vec::from_iter(grid.logs().map(|(_, log)| log));
    let excess = |(function, ns): &'a (String, u64)| {
        let time_in = |log: &&StepLog| {
            log.functions
                .iter()
                .find(|(other, _)| other == function)
                .map_or(0.0, |(_, ns)| *ns as f64)
        };
        (function.as_str(), *ns as f64 - quantile(logs.iter().map(time_in), 0.5))
    };
    let (function, ns) = own.functions.iter().map(excess).max_by(|a, b| a.1.total_cmp(&b.1))?;
    (2.0 * ns > delay_ns).then_some(function)
}

/// Over the whole job.
fn total_ns(excesses: &[&Excess]) -> f64 {
    excesses.iter().map(|excess| excess.weight * excess.ns).sum()
}

fn step_count(excesses: &[&Excess]) -> f64 {
    excesses.iter().map(|excess| excess.weight).sum()
}

fn above<'e, 'a, 'b>(excesses: &[&'e Excess<'a, 'b>], least_ns: f64) -> Vec<&'e Excess<'a, 'b>> {
    excesses.iter().copied().filter(|excess| excess.ns > least_ns).collect()
}

fn excess_at(excesses: &[&Excess], share: f64) -> f64 {
    quantile(excesses.iter().map(|excess| excess.ns), share)
}

/// Whether delays are too long, or too much alike, to be a scheduler's.
fn are_no_noise(delays: &[&Excess]) -> bool {
    let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| excess_at(delays, share));
    middle > SCHEDULER_NS || high - low < middle / 5.0
}

/// The standard deviation of one rank's work.
fn deviation_ns(steps: &[&Excess], ranks: usize) -> f64 {
    let [low, high] =
        DEVIATION_QUANTILES.map(|share| quantile(steps.iter().map(|excess| excess.work_ns), share));
    let [less, more] = DEVIATION_QUANTILES.map(|share| excess_at(steps, share));
    // Steps that are long for all ranks at once are no noise between ranks.
    if ranks > 2 { (high - low).min(2.0 * (more - less)) } else { high - low }
}

/// In each step, the latest of the ranks that count.
fn latest<'e, 'a, 'b>(
    steps: &'e [Vec<Excess<'a, 'b>>],
    counts: impl Fn(&Excess) -> bool,
) -> Vec<&'e Excess<'a, 'b>> {
    let of_step = |step: &'e Vec<Excess<'a, 'b>>| {
        step.iter().filter(|excess| counts(excess)).max_by(|a, b| a.ns.total_cmp(&b.ns))
    };
    steps.iter().filter_map(of_step).collect()
}

impl<'a> Stragglers<'a> {
    pub fn of(grid: &Grid<'a>, waiting: &Waiting<'a>) -> Self {
        let judge = Judge::new(grid, waiting);
        let cycle_ns = grid.median_cycle_ns;
        let steps = Vec::from_iter((0..grid.rows.len()).map(|step| judge.excesses(step)));
        let mut by_rank = BTreeMap::<u32, Vec<&Excess>>::new();
        for excess in steps.iter().flatten() {
            by_rank.entry(excess.cell.rank).or_default().push(excess);
        }
        let ranks = by_rank.len();
        let deviations = by_rank.values().map(|own| deviation_ns(own, ranks));
        let noise_ns = LEAST_DEVIATIONS * median(deviations).unwrap_or(0.0);
        let [late_ns, clear_ns] =
            [LEAST_SHARE, CLEAR_SHARE].map(|share| noise_ns.max(share * cycle_ns));
        let all_clear = steps.iter().flatten().filter(|excess| excess.ns > clear_ns).count();
        let by_chance =
            Binomial::new(1.0 / ranks as f64, all_clear as u64).expect("it is a probability");
        let clear_of_rank = |(rank, own): (&u32, &Vec<&Excess>)| {
            let longest_ns = excess_at(own, 1.0);
            (longest_ns > clear_ns).then_some((longest_ns, *rank))
        };
        let longest_delays = Vec::from_iter(by_rank.iter().filter_map(clear_of_rank));

        let lateness = |own: &Vec<&Excess<'a, '_>>| {
            let late = above(own, late_ns);
            let clear = above(own, clear_ns);
            let is_persistent = step_count(&late) >= PERSISTENT * step_count(own);
            let is_costly = total_ns(&clear) > LEAST_SHARE * cycle_ns * step_count(own);
            let has_stalled = !above(own, STALL_NS.max(STALL_STEPS * cycle_ns)).is_empty();
            let of_others = longest_delays.iter().filter(|(_, rank)| *rank != own[0].cell.rank);
            let towering =
                above(&clear, TOWERING * of_others.map(|(ns, _)| *ns).fold(0.0, f64::max));
            let is_recurring =
                towering.len() >= FEWEST_RECURRING && excess_at(&towering, 0.5) > RECURRING_NS;
            let is_singled_out =
                by_chance.sf((clear.len() as u64).saturating_sub(1)) * (ranks as f64) < RISK;
            let straggles = is_persistent
                || is_costly
                    && (has_stalled || is_recurring || is_singled_out && are_no_noise(&clear));
            let function = || function_of(grid, own[0].cell.log, total_ns(own) / step_count(own));
            Lateness {
                delay_ns: total_ns(own),
                late_steps: late.len() as u64,
                straggles,
                cause: judge.cause(&late),
                function: straggles.then(function).flatten(),
            }
        };
        let ranks = by_rank.iter().map(|(rank, own)| (*rank, lateness(own))).collect();
        let mut found = Self { ranks, ..Self::default() };

        if !found.ranks.values().any(|rank| rank.straggles) {
            let mut lasts = latest(&steps, |excess| excess.ns > clear_ns);
            let cause = judge.cause(&lasts);
            lasts.retain(|last| judge.cause(&[last]) == cause);
            if 2.0 * step_count(&lasts) >= grid.weights.iter().sum() && are_no_noise(&lasts) {
                found.changing = Some(cause);
                for last in lasts {
                    found.ranks.entry(last.cell.rank).and_modify(|rank| rank.straggles = true);
                }
            }
        }
        let lasts = latest(&steps, |excess| found.ranks[&excess.cell.rank].straggles);
        let awaited = above(&lasts, late_ns);
        let loss_ns = |last: &&Excess| {
            let others = steps[last.step].iter().filter(|other| other.cell.rank != last.cell.rank);
            let timely = others.clone().filter(|other| {
                found.changing.is_none() && !found.ranks[&other.cell.rank].straggles
            });
            let lead_ns = last.ns - timely.map(|other| other.ns).fold(0.0, f64::max);
            // Ranks that do not wait for each other lose nothing.
            let waited_ns = others.map(|other| waiting.wait_ns(other.cell)).fold(0.0, f64::max);
            last.weight * lead_ns.min(waited_ns).max(0.0)
        };
        found.cost_ns = awaited.iter().map(loss_ns).sum();
        // Beside one long stall, the scheduler's small delays do not count.
        let mean_ns = found.cost_ns / grid.weights.iter().sum::<f64>();
        found.late_steps = step_count(&above(&awaited, mean_ns / 2.0));
        found
    }
}
