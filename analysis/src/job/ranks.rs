//! One rank of a job, as every answer reads it.

use super::devices::GpuWork;
use super::frames;
use super::members::Members;
use super::ranges::{KeptName, Ranges};
use super::roles::{self, Activity, Role};
use super::spans::{Span, Spans};
use super::step::{Step, Steps};
use crate::stacks::{Place, Sampled};
use nvtx_trace::model::{Stretch, Trace};

const MAIN_PLACES: usize = 8;

pub struct Rank<'a> {
    pub trace: &'a Trace,
    pub members: Members,
    /// The thread that makes the steps, or without steps the busiest. `None` if it has no threads.
    pub thread: Option<usize>,
    /// Its whole run, within the filter's window.
    pub span: Span,
    /// Whether a window or a ring has cut `span` short.
    pub is_windowed: bool,
    /// The times between a profiler's cycles.
    pub holes: Spans,
    pub ranges: Ranges,
    pub gpu: GpuWork<'a>,
    pub steps: Option<Steps>,
}

impl Rank<'_> {
    /// The steps after the warm-up.
    pub fn steady(&self) -> &[Step] {
        self.steps.as_ref().map_or(&[], Steps::steady)
    }

    pub fn recorded_time(&self) -> Spans {
        Spans::from_iter([self.span]).without(&self.holes)
    }

    /// The time that findings are about: the steps after the warm-up, or else the time in which
    /// the GPU is in use, or else the whole run.
    pub fn working_time(&self) -> Spans {
        match &self.steps {
            Some(steps) => steps.steady_time.clone(),
            None => self.recorded_time().inside(self.gpu.span().unwrap_or(self.span)).collect(),
        }
    }

    /// The process whose GPU work is looked at, if others of the rank have some too.
    pub(super) fn shared_process(&self) -> Option<usize> {
        let mut devices = self.trace.gpus().devices.iter().map(|device| device.process);
        let is_shared = devices.any(|process| {
            process != self.gpu.process && self.members.processes.contains(&process)
        });
        (is_shared && self.gpu.count() > 0).then_some(self.gpu.process)
    }

    /// Each thread that makes steps, with the time for which it stands for the rank.
    fn turns(&self) -> Vec<(usize, Spans)> {
        let everywhere = Spans::from_iter([self.span]);
        match &self.steps {
            Some(steps) if !steps.turns.is_empty() => steps.turns.clone(),
            _ => self.thread.map(|thread| (thread, everywhere)).into_iter().collect(),
        }
    }

    /// The times at which the sampler saw the rank's thread do something.
    pub fn seen(&self, is_meant: impl Fn(&Stretch) -> bool) -> Spans {
        let mut found = Vec::new();
        for (thread, turn) in self.turns() {
            for samples in self.trace.samples().of_thread(thread) {
                let meant = samples.stretches(samples.all_ticks()).filter(&is_meant);
                found.extend(meant.flat_map(|stretch| turn.inside(samples.span(&stretch.ticks))));
            }
        }
        found.into_iter().collect()
    }

    /// Visits the samples of the rank's thread in these times.
    pub fn for_each_stretch(&self, times: &Spans, mut visit: impl FnMut(Stretch)) {
        let samples = self.trace.samples();
        for (thread, turn) in self.turns().into_iter().filter(|_| !samples.is_empty()) {
            for (from_ns, to_ns) in turn.and(times).iter() {
                samples.between(thread, from_ns, to_ns).for_each(&mut visit);
            }
        }
    }

    /// The states and functions of the rank's thread in these times.
    pub fn sampled(&self, times: &Spans) -> Sampled {
        let mut sampled = Sampled::default();
        self.for_each_stretch(times, |stretch| {
            sampled.add_to_callers(self.trace.samples(), stretch)
        });
        sampled
    }

    /// Where the rank's thread works the most, with each place's share of its working time.
    pub fn main_places(&self) -> Vec<(Place, f64)> {
        let work = self.working_time().without(&self.ranges.spans_with_role(Role::Communication));
        let share_of_work = work.total_ns() as f64 / self.working_time().total_ns().max(1) as f64;
        let places = self.sampled(&work).top_places(self.trace.samples(), MAIN_PLACES);
        places.into_iter().map(|(place, share)| (place, share * share_of_work)).collect()
    }

    /// The samples of the rank's other threads, and those of its other processes, in these times.
    pub fn sampled_beside(&self, times: &Spans, is_meant: impl Fn(&Stretch) -> bool) -> Sampled {
        let samples = self.trace.samples();
        let mut sampled = Sampled::default();
        for other in &samples.threads {
            let process = self.trace.track_groups[other.thread].process;
            if self.members.processes.contains(&process) && Some(other.thread) != self.thread {
                let stretches = times
                    .iter()
                    .flat_map(|(from_ns, to_ns)| other.stretches(other.ticks_in(from_ns, to_ns)));
                stretches
                    .filter(&is_meant)
                    .for_each(|stretch| sampled.add_to_callers(samples, stretch));
            }
        }
        sampled
    }

    /// Whether anything in the trace shows PyTorch. Only then does advice speak of it.
    pub fn uses_pytorch(&self) -> bool {
        let is_pytorch_range = |kept: &KeptName| {
            let domain = self.trace.domain_name(kept.name.domain);
            **domain == *roles::TORCH_DOMAIN
                || roles::is_operator(&kept.name.name)
                || roles::is_declared_step(&kept.name.name, domain)
        };
        self.ranges.names.iter().any(is_pytorch_range)
            || self.trace.gpus().sites().iter().any(|site| frames::is_pytorch_kernel(&site.name))
            || Activity::InPyTorch.by_stack(self.trace.samples()).contains(&true)
    }
}
