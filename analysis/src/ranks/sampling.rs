//! Reads each rank's [`StepLog`] from a trace.
//!
//! A log holds a sample of the steps. Ranks choose by a step's number, and so choose alike without
//! knowing of each other. Long steps are sampled apart from the usual ones, in classes that double in
//! length, so one stall stands for itself alone:
//!
//! ```text
//! length    usual   to 3 times   to 6 times   …   to 1,500 times
//! steps       396            3            0                    1
//! sampled     128            3            0                    1
//! weight      3.1            1                                 1
//! ```

use super::offloaded::{add_gpu, add_helpers, busiest_device};
use super::step_log::{Cycle, Name, Pace, StepLog, Visit};
use crate::filter::Filter;
use crate::job::threads::Thread;
use crate::job::{DeviceTime, Job, RangeName, Rank, Span, Step, Steps, Sums, usual};
use crate::keyed::Keyed;
use foldhash::HashMap;
use itertools::izip;
use nvtx_trace::model::{Range, Site, Visitor};
use nvtx_trace::protocol::fingerprint;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A job's ranks share this many usual cycles, within the limits for one rank.
const CYCLES_OF_JOB: usize = 1 << 16;
const FEWEST_CYCLES: usize = 32;
const MOST_CYCLES: usize = 128;
/// A step is long from this many times the median. Each class of them gets this part of the usual sample.
const LONG_STEP: f64 = 1.5;
const LONG_CLASS_PARTS: usize = 8;
const NAMES_KEPT: usize = 12;
/// With a GPU, its kernels take the place of some.
const NAMES_KEPT_WITH_GPU: usize = 7;

/// What is gathered of one rank's stepping thread.
#[derive(Default)]
struct SamplingPlan {
    /// The names whose times are kept.
    kept: Keyed<RangeName, ()>,
    /// How many cycles the sample stands for.
    cycles: u64,
    /// In order of time, without visits.
    sample: Vec<Cycle>,
    /// What its GPU did in the sample.
    device: Option<DeviceTime>,
}

impl SamplingPlan {
    fn new(job: &Job, rank: &Rank) -> Self {
        let mut names = Keyed::<RangeName, Sums>::default();
        for node in rank
            .members
            .nodes
            .iter()
            .filter(|node| Some(job.outline.path(**node).thread) == rank.thread)
        {
            names
                .entry(job.outline.path(*node).range_name())
                .or_default()
                .add(job.outline.entries[*node]);
        }
        let Some(steps) = &rank.steps else { return Self::default() };
        // What ran before the second step or after the last is no part of the loop.
        names.retain(|_, sums| {
            sums.last_start_ns > steps.of_host()[0].span.0
                && sums.first_start_ns < steps.last_start_ns
        });
        names.sort_by_cached_key(|name, sums| (Reverse(sums.self_ns), name.clone()));
        Self {
            kept: names
                .into_keys()
                .take(if rank.gpu.count() > 0 { NAMES_KEPT_WITH_GPU } else { NAMES_KEPT })
                .map(|name| (name, ()))
                .collect(),
            ..Self::default()
        }
    }

    /// Where the numbers of steps do not agree between ranks, the newest are taken.
    fn draw_sample(
        &mut self,
        rank: &Rank,
        steps: &Steps,
        window: std::ops::Range<u64>,
        most: usize,
        is_wrapped: bool,
    ) {
        let mut numbered = Vec::<(u64, Span)>::new();
        let mut number = 0;
        let all = &steps.all;
        for (index, step) in all.iter().enumerate() {
            // While one rank evaluates, the others may wait for it. So a cycle goes on through that.
            let to_next = all
                .get(index + 1)
                .map(|next| (step.span.0, next.span.0))
                .filter(|span| !rank.holes.touches(*span));
            let has_true_end = step.is_followed || steps.has_own_range() && !step.is_cut;
            let span = to_next.or(has_true_end.then_some(step.span));
            if let Some(span) =
                span.filter(|span| index >= steps.warm_up && window.contains(&span.0))
            {
                self.cycles += step.count;
                numbered.extend((step.count == 1).then_some((number, span)));
            }
            number += step.count;
        }
        let long_ns = LONG_STEP * usual(all, Step::period_ns).unwrap_or(0.0).max(1.0);
        let mut classes = BTreeMap::<Option<u32>, Vec<usize>>::new();
        for (index, (_, span)) in numbered.iter().enumerate() {
            let class = (((span.1 - span.0) as f64 / long_ns) as u64).checked_ilog2();
            classes.entry(class.filter(|_| numbered.len() > most)).or_default().push(index);
        }
        let mut weights = BTreeMap::<usize, f64>::new();
        for (class, mut indices) in classes {
            let unnumbered = if class.is_none() { self.cycles - numbered.len() as u64 } else { 0 };
            let count = indices.len() as f64 + unnumbered as f64;
            indices.sort_by_cached_key(|index| {
                if is_wrapped { !numbered[*index].0 } else { fingerprint(numbered[*index].0) }
            });
            indices.truncate(if class.is_none() { most } else { most / LONG_CLASS_PARTS });
            for &index in &indices {
                weights.insert(index, count / indices.len() as f64);
                // The rank that made the others wait may have spent the time in its step before or after.
                for neighbour in (index.saturating_sub(1)..numbered.len().min(index + 2))
                    .filter(|_| class.is_some())
                {
                    weights.entry(neighbour).or_insert(0.0);
                }
            }
        }
        let cycle = |(index, weight): (usize, f64)| {
            let (number, span) = numbered[index];
            Cycle {
                number,
                start_ns: span.0,
                length_ns: span.1 - span.0,
                weight: Some(weight),
                visits: Vec::new(),
            }
        };
        self.sample = weights.into_iter().map(cycle).collect();
        self.device = busiest_device(rank, &self.sample.iter().map(Cycle::span).collect());
    }
}

#[derive(Default)]
struct Gathered {
    /// By the indices of a cycle and a kept name.
    visits: HashMap<(usize, usize), Visit>,
    /// By the index of a kept name, its least self time and the number of its instances in the sample.
    shortest: HashMap<usize, (u64, u64)>,
}

impl Gathered {
    fn visit(&mut self, place: (usize, usize), new: Visit) {
        self.visits.entry(place).and_modify(|visit| *visit = visit.merged(new)).or_insert(new);
    }

    fn note_shortest(&mut self, name: usize, (self_ns, count): (u64, u64)) {
        let known = self.shortest.entry(name).or_insert((self_ns, 0));
        *known = (known.0.min(self_ns), known.1 + count);
    }

    fn merge(&mut self, other: Self) {
        for (place, visit) in other.visits {
            self.visit(place, visit);
        }
        for (name, shortest) in other.shortest {
            self.note_shortest(name, shortest);
        }
    }
}

struct Gatherer<'a> {
    /// The index of the rank for which a thread stands.
    rank_of: &'a HashMap<usize, usize>,
    plans: &'a [SamplingPlan],
    found: Vec<Gathered>,
}

/// What a site is to its rank.
#[derive(Clone)]
struct Known {
    rank: usize,
    kept: Option<usize>,
}

impl Visitor for Gatherer<'_> {
    type Memo = Option<Option<Known>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let look_up = || {
            let rank = *self.rank_of.get(&site.thread).filter(|_| site.kind.is_range())?;
            let name = RangeName { name: site.name.clone(), domain: site.domain, kind: site.kind };
            let plan = &self.plans[rank];
            Some(Known { rank, kept: plan.kept.get_index_of(&name) })
        };
        let Some(known) = memo.get_or_insert_with(look_up) else { return };
        let plan = &self.plans[known.rank];
        let found = &mut self.found[known.rank];
        let &Range { start_ns, end_ns, .. } = range;
        let Some(index) =
            plan.sample.partition_point(|cycle| cycle.start_ns <= start_ns).checked_sub(1)
        else {
            return;
        };
        let cycle = &plan.sample[index];
        let [start_ns, end_ns] = [start_ns, end_ns].map(|ns| ns.saturating_sub(cycle.start_ns));
        if start_ns < cycle.length_ns
            && end_ns <= cycle.length_ns
            && let Some(name) = known.kept
        {
            // While the GPU works, the host's time holds nobody up.
            let idle_share = plan.device.as_ref().map_or(1.0, |device| {
                device.idle.ns_inside((range.start_ns, range.end_ns)) as f64
                    / range.duration_ns().max(1) as f64
            });
            let self_ns = (idle_share * range.self_ns() as f64) as u64;
            found.visit((index, name), Visit { start_ns, end_ns, self_ns });
            found.note_shortest(name, (range.self_ns(), 1));
        }
    }
}

fn name_of(job: &Job, name: &RangeName) -> Name {
    (name.name.clone(), job.trace.domain_name(name.domain).clone(), name.kind)
}

fn functions(rank: &Rank, steps: &Steps) -> Vec<(String, u64)> {
    let step_ns = steps.steady_time.total_ns() as f64 / steps.steady_count() as f64;
    let places = rank.main_places().into_iter();
    places.map(|(place, share)| (place.title(), (share * step_ns) as u64)).collect()
}

/// One entry for each of the job's ranks. The filter's window chooses among the steps.
pub fn step_logs(job: &Job, filter: &Filter) -> Vec<Option<StepLog>> {
    let trace = job.trace;
    let size = trace.processes.iter().filter_map(|process| process.ranks).max().unwrap_or(1);
    let most = (CYCLES_OF_JOB / job.ranks.len().max(size as usize).max(1))
        .clamp(FEWEST_CYCLES, MOST_CYCLES);
    let is_wrapped = trace.held.is_some() || job.outline.filter.from_ns.is_some();
    let mut plans = Vec::new();
    for rank in &job.ranks {
        let mut plan = SamplingPlan::new(job, rank);
        if let Some(steps) = &rank.steps {
            plan.draw_sample(rank, steps, filter.window(), most, is_wrapped);
        }
        plans.push(plan);
    }

    let rank_of = job
        .ranks
        .iter()
        .enumerate()
        .filter_map(|(index, rank)| Some((rank.thread?, index)))
        .collect();
    let nothing = || Vec::from_iter(plans.iter().map(|_| Gathered::default()));
    let (visitors, _) = job.outline.filter.walk(
        trace,
        || Gatherer { rank_of: &rank_of, plans: &plans, found: nothing() },
        &(),
    );
    let mut gathered = nothing();
    for visitor in visitors {
        for (found, more) in gathered.iter_mut().zip(visitor.found) {
            found.merge(more);
        }
    }
    let log = |(rank, threads, mut plan, found): (&Rank, &Vec<Thread>, SamplingPlan, Gathered)| {
        for (index, cycle) in plan.sample.iter_mut().enumerate() {
            cycle.visits = (0..plan.kept.len())
                .map(|name| found.visits.get(&(index, name)).copied())
                .collect();
        }
        let floor_ns = |name: usize| {
            let (self_ns, count) = found.shortest.get(&name).copied().unwrap_or_default();
            self_ns * (count as f64 / plan.sample.len() as f64).round().max(1.0) as u64
        };
        let floors_ns = (0..plan.kept.len()).map(floor_ns).collect();
        let mut log = rank.steps.as_ref().map(|steps| StepLog {
            step: name_of(job, &steps.name),
            pace: (filter.window() == job.outline.filter.window()).then(|| Pace {
                count: steps.count(),
                mean_period_ns: steps.mean_period_ns(),
                median_ns: steps.median_ns(),
            }),
            cycles: plan.cycles,
            is_wrapped,
            names: plan.kept.keys().map(|name| name_of(job, name)).collect(),
            offloaded: 0,
            floors_ns,
            functions: functions(rank, steps),
            sample: plan.sample,
        });
        if let Some(log) = &mut log {
            add_helpers(job, threads, plan.device.as_ref().map(|device| &device.idle), log);
            if let Some(device) = &plan.device {
                add_gpu(job, rank, device, log);
            }
        }
        log
    };
    izip!(&job.ranks, &job.threads().of_rank, plans, gathered).map(log).collect()
}
