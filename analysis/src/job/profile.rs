//! A rank's whole run as one table, and its typical step. Summaries store both, so a field may be
//! added and none removed.
//!
//! The phases divide the run with nothing left over. Each is divided in turn by its ranges, and what
//! lies in no range by the functions that the sampler saw.

use super::devices::DeviceTime;
use super::event_loop::{waits_of_server, work_of_server};
use super::parts::Parts;
use super::ranges::{KeptName, Placement};
use super::ranks::Rank;
use super::roles::{self, Activity, InJax, Role, Served};
use super::service::Service;
use super::spans::{Span, Spans};
use super::step::{Step, StepSource, Steps};
use crate::stacks::user_code::{UserStack, whole_cell};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::ThreadSamples;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const STEP_ITSELF: &str = "(the step's own code)";
const BETWEEN: &str = "(between steps)";
const BACKWARD: &str = "the backward pass";
const NO_RANGE: &str = "(in no range)";
const LEAD_IN: &str = "(passes without gradients)";
const OPEN_REQUESTS: &str = "requests";
const SERVER: &str = "the server and its libraries";
/// A function gets a row with this share of the time that no range covers, and this many samples.
const LEAST_FUNCTION_SHARE: f64 = 0.1;
const FEWEST_SAMPLES: f64 = 5.0;

/// A phase of the run, or a part of one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RunPart {
    pub name: String,
    pub total_ns: u64,
    /// Its mean in a step, if it is a part of the steps.
    pub step_ns: Option<f64>,
    /// The largest first. If there are any, they add up to `total_ns`.
    pub parts: Vec<RunPart>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunProfile {
    pub rank: Option<u32>,
    /// Set if it is the run of one among several processes that use GPUs.
    pub pid: Option<u32>,
    /// It is the sum of the next three, and that of `parts`.
    pub total_ns: u64,
    /// With the warm-up.
    pub start_up_ns: u64,
    pub steps_ns: u64,
    pub rest_ns: u64,
    /// The phases, in the order in which a run has them.
    pub parts: Vec<RunPart>,
    /// The time between a profiler's cycles, which is one of `parts`.
    pub unrecorded_ns: u64,
    /// What its GPUs did in the steps, or with no steps while they were in use.
    pub gpu: Vec<RunPart>,
    #[serde(flatten)]
    pub service: Service,
    /// The program was running already, so these are the times of a part of its run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attached: bool,
}

/// A function's name with `()`, which tells it from a range's. A place without a symbol, such as `libm.so+0x1f0`, stays as it is.
fn as_call(function: &str) -> String {
    if function.contains("+0x") { function.into() } else { format!("{function}()") }
}

/// The times whose sampled functions would mislead, and what to call them. A server's own work would go
/// to the user's function that started it, and a jitted function's to the lock on which it waits.
fn without_functions<'a>(rank: &'a Rank) -> (&'a str, Spans) {
    match rank.ranges.names.first().filter(|kept| kept.placement == Placement::Step) {
        Some(step) if step.served == Some(Served::Request) => (SERVER, work_of_server(rank)),
        Some(step) if step.in_jax == Some(InJax::Call) => (&step.title, step.spans()),
        _ => ("", Spans::default()),
    }
}

impl RunProfile {
    pub const UNNAMED: &str = "(in none of these)";
    pub const STEPS: &str = "steps";
    pub const EVALUATION: &str = "evaluation";
    /// These two take the place of the steps in a run that has none.
    pub const WORK: &str = "work";
    pub const GPU_IN_USE: &str = "GPU in use";
    pub const IDLE: &str = "waiting for requests";
    pub const PREFILL: &str = "prefill";
    pub const UNRECORDED: &str = "not recorded";
}

/// A part of the typical step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub domain: String,
    pub mean_ns: f64,
    pub share: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepProfile {
    pub name: String,
    pub domain: String,
    /// With the steps of the warm-up, which the other figures leave out.
    pub count: u64,
    pub warm_up: u64,
    /// The median of the step's range, or where it has none, of the step.
    pub median_ns: f64,
    /// The mean of a step, without idle time.
    pub length_ns: f64,
    /// From one start to the next. A summary of version 2 has none of these four.
    pub period_ns: Option<f64>,
    pub mean_period_ns: Option<f64>,
    pub source: Option<StepSource>,
    /// How many threads make such steps side by side. The figures are those of the busiest.
    pub threads: Option<usize>,
    /// The largest first. They add up to `length_ns`.
    pub breakdown: Vec<Part>,
}

impl StepProfile {
    pub fn are_requests(&self) -> bool {
        roles::served(&self.name, &self.domain) == Some(Served::Request)
    }
}

/// Rows that may not add up to more than a total. Estimates could, by a little.
struct Rows {
    rows: Vec<RunPart>,
    left_ns: u64,
}

impl Rows {
    fn new(total_ns: u64) -> Self {
        Self { rows: Vec::new(), left_ns: total_ns }
    }

    /// Returns the time that the row got.
    fn add(&mut self, name: &str, ns: u64) -> u64 {
        let total_ns = ns.min(self.left_ns);
        self.left_ns -= total_ns;
        match self.rows.iter_mut().find(|row| row.name == name) {
            Some(row) => row.total_ns += total_ns,
            None if total_ns > 0 => {
                self.rows.push(RunPart { name: name.into(), total_ns, ..RunPart::default() })
            }
            None => {}
        }
        total_ns
    }

    /// Shares `total_ns` among the functions that were sampled in `times`.
    fn add_functions(&mut self, rank: &Rank, times: &Spans, mut total_ns: u64) {
        let (name, unnamed) = without_functions(rank);
        let unnamed = unnamed.and(times);
        let share = unnamed.total_ns() as f64 / times.total_ns().max(1) as f64;
        total_ns -= self.add(name, total_ns.min((share * total_ns as f64) as u64));
        let sampled = rank.sampled(&times.without(&unnamed));
        for (function, share) in sampled.top_functions() {
            if share >= LEAST_FUNCTION_SHARE && share * sampled.samples as f64 >= FEWEST_SAMPLES {
                let samples = rank.trace.samples();
                let cell = whole_cell(&samples.functions[function as usize]);
                let name = cell.unwrap_or_else(|| as_call(&samples.title(function)));
                self.add(&name, (share * total_ns as f64) as u64);
            }
        }
    }

    fn into_phase(mut self, name: &str, step_count: Option<u64>) -> RunPart {
        let total_ns = self.left_ns + self.rows.iter().map(|row| row.total_ns).sum::<u64>();
        self.rows.sort_by_key(|row| Reverse(row.total_ns));
        if !self.rows.is_empty() {
            self.add(RunProfile::UNNAMED, self.left_ns);
        }
        let each = |ns: u64| step_count.map(|count| ns as f64 / count as f64);
        let parts = self.rows.into_iter().map(|row| RunPart { step_ns: each(row.total_ns), ..row });
        RunPart { name: name.into(), total_ns, step_ns: each(total_ns), parts: parts.collect() }
    }
}

pub struct Profile {
    pub run: RunProfile,
    pub step: Option<StepProfile>,
}

struct Profiler<'a> {
    rank: &'a Rank<'a>,
    parts: Parts<'a>,
    devices: &'a [DeviceTime],
}

impl Profiler<'_> {
    fn by_host(&self, time: &Spans) -> Rows {
        let mut rows = Rows::new(time.total_ns());
        for (kept, ns) in self.parts.times_in(time) {
            rows.add(&kept.title, ns);
        }
        rows.add_functions(self.rank, &self.parts.bare(time), rows.left_ns);
        rows
    }

    /// For the time in which an event loop has requests open and nothing to do: the user's functions
    /// that its process's thread pools run meanwhile.
    fn by_thread_pools(&self, time: &Spans) -> Rows {
        let trace = self.rank.trace;
        let samples = trace.samples();
        let process = self.rank.thread.map(|thread| trace.track_groups[thread].process);
        let is_in_pool = Activity::InThreadPool.by_stack(samples);
        let mut by_function = HashMap::<u32, Vec<Span>>::default();
        let is_beside =
            |own: &&ThreadSamples| Some(trace.track_groups[own.thread].process) == process;
        for own in samples.threads.iter().filter(is_beside).filter(|_| !time.is_empty()) {
            for stretch in
                own.stretches(own.all_ticks()).filter(|one| is_in_pool[one.stack as usize])
            {
                if let Some(stack) = UserStack::of(samples, stretch.stack) {
                    by_function.entry(stack.function).or_default().push(own.span(&stretch.ticks));
                }
            }
        }
        let each = by_function
            .into_iter()
            .map(|(function, spans)| (function, Spans::from(spans).and(time)));
        let mut rows = Rows::new(time.total_ns());
        let mut left = time.clone();
        for (function, spans) in
            each.sorted_by_key(|(function, spans)| (Reverse(spans.total_ns()), *function))
        {
            rows.add(&as_call(&samples.title(function)), spans.and(&left).total_ns());
            left = left.without(&spans);
        }
        rows
    }

    /// `time` is the rank's working time.
    fn by_gpu(&self, time: &Spans) -> Rows {
        let mut rows = Rows::new(time.total_ns());
        let mean_ns = |spans: fn(&DeviceTime) -> &Spans| {
            let total_ns: u64 = self.devices.iter().map(|device| spans(device).total_ns()).sum();
            total_ns / self.devices.len().max(1) as u64
        };
        rows.add("GPU idle", mean_ns(|device| &device.idle));
        rows.add("GPU copies", mean_ns(|device| &device.copies));
        rows.add("GPU communicates", mean_ns(|device| &device.communication));
        rows.add("GPU computes", rows.left_ns);
        rows
    }

    /// The phases that the steps after the warm-up are made of, and the same time as a step's parts.
    fn steady_phases(&self, steps: &Steps) -> (Vec<RunPart>, Vec<(String, String, u64)>) {
        let count = Some(steps.steady_count());
        if !steps.has_own_range() || steps.are_requests {
            let time = &steps.steady_time;
            let rows = if steps.is_on_gpu { self.by_gpu(time) } else { self.by_host(time) };
            let phase = rows.into_phase(RunProfile::STEPS, count);
            let named = |row: &RunPart| {
                let kept = self.rank.ranges.names.iter().find(|kept| kept.title == row.name);
                let (name, domain) =
                    kept.map_or((row.name.clone(), String::new()), |kept| self.texts(kept));
                (name, domain, row.total_ns)
            };
            let breakdown = if phase.parts.is_empty() {
                vec![(RunProfile::UNNAMED.into(), String::new(), phase.total_ns)]
            } else {
                phase.parts.iter().map(named).collect()
            };
            return (vec![phase], breakdown);
        }
        let lead_ins = steps.lead_ins.and(&steps.steady_time);
        let time = steps.steady_time.without(&lead_ins);
        let in_ranges = Spans::from_iter(
            steps.steady().iter().map(|step| (step.range.0, step.range.1.min(step.span.1))),
        );
        let gaps_ns =
            Spans::from_iter(steps.steady().iter().map(|step| step.gap())).and(&time).total_ns();
        let mut inside = Rows::new(time.total_ns() - gaps_ns);
        let mut between = Rows::new(gaps_ns);
        let mut checkpoints = Rows::new(0);
        let mut breakdown = Vec::new();
        for (kept, ns) in self.parts.times_in(&time) {
            let inside_ns = (self.parts.share_inside(kept, &time, &in_ranges) * ns as f64) as u64;
            let mut got_ns = 0;
            for (rows, ns) in
                [(&mut inside, inside_ns), (&mut between, ns.saturating_sub(inside_ns))]
            {
                got_ns += rows.add(&kept.title, ns);
                rows.rows.retain(|row| !kept.has_role(Role::Checkpoint) || row.name != kept.title);
            }
            checkpoints.left_ns += if kept.has_role(Role::Checkpoint) { got_ns } else { 0 };
            let (name, domain) = self.texts(kept);
            breakdown.push((name, domain, got_ns));
        }
        let (own_name, own_domain) = match inside.rows.is_empty() {
            true => self.texts(&self.rank.ranges.names[0]),
            false => (RunProfile::UNNAMED.into(), String::new()),
        };
        breakdown.push((own_name, own_domain, inside.left_ns));
        breakdown.push((BETWEEN.into(), String::new(), between.left_ns));
        breakdown.push((LEAD_IN.into(), String::new(), lead_ins.total_ns()));

        let bare = self.parts.bare(&time);
        inside.add_functions(self.rank, &bare.and(&in_ranges), inside.left_ns);
        between.add_functions(self.rank, &bare.without(&in_ranges), between.left_ns);
        let phases = vec![
            self.by_host(&lead_ins).into_phase("passes without gradients", count),
            inside.into_phase(RunProfile::STEPS, count),
            between.into_phase("between steps", count),
            checkpoints.into_phase("checkpoints", count),
        ];
        (phases, breakdown)
    }

    fn texts(&self, kept: &KeptName) -> (String, String) {
        (kept.name.name.to_string(), self.rank.trace.domain_name(kept.name.domain).to_string())
    }

    fn step_profile(&self, steps: &Steps, mut times: Vec<(String, String, u64)>) -> StepProfile {
        let count = steps.steady_count() as f64;
        let total_ns = steps.steady_time.total_ns() as f64;
        times.retain(|(.., ns)| *ns > 0);
        times.sort_by_key(|(.., ns)| Reverse(*ns));
        let part = |(name, domain, ns)| Part {
            name,
            domain,
            mean_ns: ns as f64 / count,
            share: ns as f64 / total_ns,
        };
        let workers = if steps.are_requests { self.rank.ranges.service.workers } else { 1 };
        StepProfile {
            name: steps.name.name.to_string(),
            domain: self.rank.trace.domain_name(steps.name.domain).to_string(),
            count: steps.count(),
            warm_up: steps.count() - steps.steady_count(),
            median_ns: steps.median_ns(),
            length_ns: total_ns / count,
            period_ns: Some(steps.period_ns()),
            mean_period_ns: Some(steps.mean_period_ns()),
            source: Some(steps.source),
            threads: Some(self.rank.ranges.parallel_threads.max(workers)),
            breakdown: times.into_iter().map(part).collect(),
        }
    }
}

/// For each of some sets of times, what the host did then, by range and by function. The rows of
/// each add up to its time.
pub fn host_rows(rank: &Rank, times: &[&Spans]) -> Vec<Vec<RunPart>> {
    let profiler = Profiler { rank, parts: Parts::of(rank), devices: &[] };
    let steps =
        rank.steps.as_ref().filter(|steps| steps.has_own_range() || !steps.on_host.is_empty());
    let steps = steps.filter(|steps| !steps.are_requests);
    let gaps = Spans::from_iter(steps.iter().flat_map(|steps| steps.of_host()).map(Step::gap));
    let rows_of = |time: &&Spans| {
        let mut rows = profiler.by_host(time);
        // The thread that makes the steps has no range while autograd's thread runs the backward pass.
        let bare = profiler.parts.bare(time);
        rows.add(BACKWARD, bare.and(&rank.ranges.training).total_ns());
        if steps.is_some() {
            let bare = bare.without(&rank.ranges.training);
            let share_between = bare.and(&gaps).total_ns() as f64 / bare.total_ns().max(1) as f64;
            rows.add(BETWEEN, (share_between * rows.left_ns as f64) as u64);
            rows.add(STEP_ITSELF, rows.left_ns);
        }
        if let Some(requests) = rank.ranges.requests() {
            rows.add(OPEN_REQUESTS, bare.and(&requests.spans()).total_ns());
        }
        rows.add(NO_RANGE, rows.left_ns);
        rows.rows
    };
    times.iter().map(rows_of).collect()
}

impl Profile {
    /// `devices` are the times of the rank's GPUs in its working time.
    pub fn of(rank: &Rank, devices: &[DeviceTime]) -> Self {
        let profiler = Profiler { rank, parts: Parts::of(rank), devices };
        let run = Spans::from_iter([rank.span]);
        let holes = run.and(&rank.holes);
        let working = rank.working_time();
        // Each phase takes what it wants of the time that the phases before it have left.
        let mut left = run.without(&holes).without(&working);
        let mut take = |wanted: &Spans| {
            let taken = left.and(wanted);
            left = left.without(&taken);
            taken
        };
        let phase = |name: &str, time: &Spans| profiler.by_host(time).into_phase(name, None);
        let plain = |name, time: &Spans| Rows::new(time.total_ns()).into_phase(name, None);

        let none = Spans::default();
        let steps = rank.steps.as_ref();
        let idle = take(steps.map_or(&none, |steps| &steps.idle));
        let awaiting =
            rank.ranges.requests().map_or(Spans::default(), |open| open.spans().and(&idle));
        let prefill = take(steps.map_or(&none, |steps| &steps.prefill));
        let evaluation = take(steps.map_or(&none, |steps| &steps.evaluation));
        let warm_up = take(
            &steps
                .iter()
                .flat_map(|steps| &steps.all[..steps.warm_up])
                .map(|step| step.span)
                .collect(),
        );
        let before = take(&Spans::from_iter([(0, working.hull().map_or(0, |hull| hull.0))]));
        let imports = Activity::Importing.by_stack(rank.trace.samples());
        let imports = rank.seen(|stretch| imports[stretch.stack as usize]);
        // Without steps or a GPU nothing tells where the work begins, but importing is not work.
        let is_undivided = steps.is_none() && devices.is_empty();
        let imports = imports.and(if is_undivided { &working } else { &before });
        let idle = match is_undivided {
            true => waits_of_server(rank, false).and(&working).without(&imports),
            false => idle.without(&awaiting),
        };
        let between_cycles = take(&Spans::from_iter(working.hull()));
        let loop_end_ns = working.hull().map_or(0, |hull| hull.1);
        let queued = rank.gpu.done_ns((0, loop_end_ns));
        let queued = take(&Spans::from_iter(queued.map(|done_ns| (loop_end_ns, done_ns))));
        // A window may begin and end anywhere.
        let before_name = if rank.is_windowed { "before the steps" } else { "start-up" };
        let after_name = if rank.is_windowed { "after the steps" } else { "ending" };
        let mut parts = vec![
            plain("imports", &imports),
            phase(before_name, &before.without(&imports)),
            phase("warm-up", &warm_up),
        ];
        let start_up_ns = parts.iter().map(|part| part.total_ns).sum();

        let mut step = None;
        parts.push(phase(RunProfile::PREFILL, &prefill));
        match steps {
            Some(steps) => {
                let (phases, times) = profiler.steady_phases(steps);
                parts.extend(phases);
                step = Some(profiler.step_profile(steps, times));
            }
            None if is_undivided => {
                parts.push(phase(RunProfile::WORK, &working.without(&imports).without(&idle)))
            }
            None => parts.push(profiler.by_gpu(&working).into_phase(RunProfile::GPU_IN_USE, None)),
        }
        let lacking = steps.and_then(|steps| steps.lacking_in_evaluation.as_ref());
        let evaluation_name = lacking
            .map_or(RunProfile::EVALUATION.into(), |range| format!("passes without {range}"));
        parts.extend([
            phase(&evaluation_name, &evaluation),
            profiler.by_thread_pools(&awaiting).into_phase("requests await I/O or threads", None),
            plain(RunProfile::IDLE, &idle),
            phase("edges of the profiler's cycles", &between_cycles),
            plain(RunProfile::UNRECORDED, &holes),
            plain("GPU finishes its queue", &queued),
            phase(after_name, &left),
        ]);
        parts.retain(|part| part.total_ns > 0);
        let total_ns = run.total_ns();
        let steps_ns = if steps.is_some() { working.total_ns() } else { 0 };
        let rest_ns = total_ns - start_up_ns - steps_ns;
        let gpu = if devices.is_empty() {
            Vec::new()
        } else {
            profiler.by_gpu(&working).into_phase("", None).parts
        };
        let unrecorded_ns = holes.total_ns();
        let pid = rank.shared_process().map(|process| rank.trace.processes[process].pid);
        Self {
            run: RunProfile {
                rank: rank.members.rank,
                pid,
                total_ns,
                start_up_ns,
                steps_ns,
                rest_ns,
                parts,
                unrecorded_ns,
                gpu,
                service: rank.ranges.service.clone(),
                attached: rank.trace.samples().is_attached,
            },
            step,
        }
    }
}
