//! What is kept of a run as a whole: its step, its time, and where that time went.

use crate::explain::Explanation;
use crate::filter::Filter;
use crate::graph::{Kind, Path};
use crate::job::{Job, Profile, Rank, RunProfile, Step, StepSource, Steps, usual};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The quick steps are those at this quantile. Even a busy machine leaves a few steps alone.
const QUICK: f64 = 0.1;

/// A run's step, as `explain` gives it, but without the time in which a server waits for requests.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunStep {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub source: StepSource,
    /// The median.
    pub period_ns: f64,
    /// A baseline may lack it.
    pub spread: Option<Spread>,
}

/// How the periods of the steps after the warm-up are distributed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Spread {
    pub count: u64,
    pub warm_up: u64,
    pub quick_ns: f64,
    pub between_quartiles_ns: f64,
    pub mean_ns: f64,
    pub deviation_ns: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunTime {
    /// Without a server's idle time.
    pub total_ns: f64,
    /// With the warm-up.
    pub start_up_ns: f64,
    /// Whether `--skip` has asked to leave the warm-up out, and so what comes before it.
    pub skips_start_up: bool,
    pub ranks: usize,
    pub is_sampled: bool,
    /// Whether `path` crosses between ranks, so that its communication has no waiting in it.
    pub joins_ranks: bool,
    pub path: Path,
    /// The phases that `path` does not cover.
    pub phases: Vec<Phase>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Phase {
    pub phase: String,
    pub is_start_up: bool,
    pub total_ns: f64,
    /// Its ranges and functions, each with its time.
    pub parts: Vec<(String, f64)>,
}

impl Spread {
    fn of(steps: &Steps) -> Option<Self> {
        let mut periods =
            Vec::from_iter(steps.with_periods().map(|step| (step.mean_ns(), step.count as f64)));
        periods.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let count: f64 = periods.iter().map(|(_, count)| count).sum();
        let quantile = |share: f64| {
            let mut seen = 0.0;
            periods.iter().find_map(|(ns, times)| {
                seen += times;
                (seen > share * count).then_some(*ns)
            })
        };
        let mean = |figure: &dyn Fn(f64) -> f64| {
            periods.iter().map(|(ns, times)| figure(*ns) * times).sum::<f64>() / count
        };
        let mean_ns = mean(&|ns| ns);
        Some(Self {
            count: steps.steady_count(),
            warm_up: steps.count() - steps.steady_count(),
            quick_ns: quantile(QUICK)?,
            between_quartiles_ns: (quantile(0.75)? - quantile(0.25)?).round(),
            mean_ns: mean_ns.round(),
            deviation_ns: mean(&|ns| (ns - mean_ns).powi(2)).sqrt().round(),
        })
    }

    pub fn all_steps(&self) -> f64 {
        (self.count + self.warm_up) as f64
    }
}

/// A launcher has no rank, and is no part of the job's work.
fn working_ranks<'a>(job: &'a Job) -> Vec<&'a Rank<'a>> {
    let some_have_ranks = job.ranks.iter().any(|rank| rank.members.rank.is_some());
    job.ranks.iter().filter(|rank| rank.members.rank.is_some() == some_have_ranks).collect()
}

impl RunStep {
    /// Of several ranks, it is the step of the slowest.
    pub(super) fn of(job: &Job) -> Option<Self> {
        let all = working_ranks(job).into_iter().filter_map(|rank| rank.steps.as_ref());
        let timed =
            all.filter_map(|steps| Some((steps, usual(steps.with_periods(), Step::mean_ns)?)));
        let (steps, period_ns) = timed.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        Some(Self {
            name: steps.name.name.clone(),
            domain: job.trace.domain_name(steps.name.domain).clone(),
            source: steps.source,
            period_ns,
            spread: Spread::of(steps),
        })
    }

    /// Whether the step's name stands for all of it, and not only for its beginning.
    pub fn is_one_range(&self) -> bool {
        [StepSource::Given, StepSource::Declared, StepSource::Range].contains(&self.source)
    }

    pub fn is_guessed(&self) -> bool {
        ![StepSource::Given, StepSource::Declared].contains(&self.source)
    }
}

fn busy_ns(rank: &Rank) -> u64 {
    let recorded = rank.recorded_time();
    rank.steps
        .as_ref()
        .map_or(recorded.total_ns(), |steps| recorded.without(&steps.idle).total_ns())
}

impl RunTime {
    /// Whether most of the critical path is the host's work, or nothing shows otherwise.
    pub(super) fn is_paced_by_host(&self) -> bool {
        self.path.limit().is_none_or(|kind| [Kind::Host, Kind::Launches].contains(&kind))
    }

    /// Of several ranks, it is the time of the one that ran longest. `None` for an excerpt with gaps.
    pub(super) fn of(job: &Job, filter: &Filter) -> Option<Self> {
        let ranks = working_ranks(job);
        let timed = ranks.iter().map(|rank| (*rank, busy_ns(rank)));
        let (rank, total_ns) = timed.max_by_key(|(_, ns)| *ns).filter(|_| !job.trace.has_gaps())?;
        let profile = Profile::of(rank, &rank.gpu.device_times(&rank.working_time())).run;
        let explanation = Explanation::of_job(job, filter);
        Some(Self {
            total_ns: total_ns as f64,
            start_up_ns: profile.start_up_ns as f64,
            skips_start_up: filter.skip > 0 && rank.steps.is_some(),
            ranks: ranks.len(),
            is_sampled: !job.trace.samples().is_empty(),
            joins_ranks: !explanation.collectives.is_empty(),
            path: explanation.path,
            phases: phases(profile),
        })
    }
}

fn phases(profile: RunProfile) -> Vec<Phase> {
    let left_out =
        [RunProfile::WORK, RunProfile::GPU_IN_USE, RunProfile::UNRECORDED, RunProfile::IDLE];
    let mut phases = Vec::new();
    let mut elapsed_ns = 0;
    for phase in profile.parts {
        elapsed_ns += phase.total_ns;
        if phase.step_ns.is_none() && !left_out.contains(&&*phase.name) {
            let named = phase.parts.into_iter().filter(|part| part.name != RunProfile::UNNAMED);
            phases.push(Phase {
                phase: phase.name,
                is_start_up: elapsed_ns <= profile.start_up_ns,
                total_ns: phase.total_ns as f64,
                parts: named.map(|part| (part.name, part.total_ns as f64)).collect(),
            });
        }
    }
    phases
}
