//! The picture of one job, as reports show it.

use super::heatmap::Heatmap;
use super::step_log::Name;
use super::stopped::{Place, Suspect};
use super::summary::RankStats;
use nvtx_trace::Warning;
use nvtx_trace::model::{Ending, EventKind};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RankVerdict {
    /// A rank died, hangs or ended early.
    Stopped,
    /// The same ranks hold up the others.
    Stragglers,
    /// Some rank holds up the others in most steps, but not the same one.
    Changing,
    CannotTell,
    Balanced,
}

/// Why the verdict is [`RankVerdict::CannotTell`].
#[derive(Serialize)]
#[serde(rename_all = "snake_case", tag = "reason")]
pub enum Doubt {
    OneRank,
    NoWaitingRange,
    /// A long range holds both work and waiting.
    MixedRange {
        range: String,
    },
    /// No rank gets on, and nothing tells which is at fault. `path` and `for_ns` are those of the
    /// first place.
    AllHeld {
        path: Vec<String>,
        for_ns: u64,
        places: Vec<Place>,
    },
}

impl Doubt {
    pub(super) fn all_held(places: Vec<Place>) -> Option<Self> {
        let first = places.first()?;
        Some(Self::AllHeld { path: first.open.clone(), for_ns: first.silent_ns, places })
    }
}

/// A rank that died, hangs or ended early.
#[derive(Serialize)]
pub struct Stopped {
    #[serde(flatten)]
    pub suspect: Suspect,
    pub ending: Ending,
    /// The ranges that it had open, outermost first.
    pub open: Vec<String>,
    /// The innermost open range, or else the range that it entered last.
    pub range: Option<String>,
    pub steps_begun: u64,
    /// For how long it is known to have lived after its last event.
    pub silent_ns: u64,
}

#[derive(Serialize)]
pub struct RankReport {
    pub verdict: RankVerdict,
    pub doubt: Option<Doubt>,
    /// The ranks that stopped, and then the slow ones, the worst first.
    pub stragglers: Vec<u32>,
    pub stopped: Vec<Stopped>,
    /// The range in which the first straggler stopped, or loses its time.
    pub cause: Option<String>,
    /// How much longer the job took for waiting for slow ranks.
    pub cost_ns: Option<f64>,
    /// How much longer it took since even its busiest rank waits while a pipeline fills and drains.
    pub bubble_ns: Option<f64>,
    /// The steps that were compared. Of a long job they are a sample.
    pub compared_steps: usize,
    /// How many steps the compared ones stand for, and the median time from one to the next.
    pub covered_steps: f64,
    pub cycle_ns: Option<f64>,
    pub missing_ranks: Vec<u32>,
    /// The ranks whose files lost events.
    pub damaged_ranks: BTreeSet<u32>,
    /// The range that is taken as one step of the job.
    pub pace_range: Option<String>,
    pub waiting_ranges: Vec<String>,
    pub ranks: Vec<RankRow>,
    /// Each range's statistics over all ranks. The quantiles are within 1%.
    pub ranges: Vec<RangeRow>,
    pub heatmap: Heatmap,
    pub clock_offsets_ns: BTreeMap<String, i64>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
pub struct RankRow {
    pub rank: u32,
    pub host: String,
    pub count: u64,
    pub work_ns: u64,
    pub wait_ns: Option<u64>,
    /// How far it is behind the median rank.
    pub delay_ns: f64,
    /// The range whose own time is furthest above the median rank's.
    pub cause: Option<String>,
    /// The sampled function that holds most of its delay.
    pub function: Option<String>,
    /// In how many of the compared steps it was late.
    pub late_steps: Option<u64>,
    pub straggles: bool,
    /// The instances of the pace range.
    pub steps: u64,
    /// The time from one start of the pace range to the next.
    pub period_ns: Option<f64>,
    pub step_median_ns: Option<f64>,
}

#[derive(Serialize)]
pub struct RangeRow {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub style: EventKind,
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub min_ns: u64,
    pub median_ns: Option<f64>,
    pub p99_ns: Option<f64>,
    pub max_ns: u64,
}

impl RangeRow {
    pub(super) fn new(((name, domain, kind), stats): (&Name, &RankStats)) -> Self {
        let RankStats { count, total_ns, self_ns, min_ns, max_ns, .. } = *stats;
        let quantile =
            |share| Some(stats.sketch.quantile(share)?.max(min_ns as f64).min(max_ns as f64));
        Self {
            name: name.clone(),
            domain: domain.clone(),
            style: *kind,
            count,
            total_ns,
            self_ns,
            min_ns,
            median_ns: quantile(0.5),
            p99_ns: quantile(0.99),
            max_ns,
        }
    }
}
