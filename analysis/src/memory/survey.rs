//! Gives each device its rank and its growth.

use super::device::Device;
use super::growth::Growth;
use super::outlook::Outlook;
use crate::filter::Filter;
use crate::job::{Job, Rank, Span};
use nvtx_trace::model::{Death, Ending};

/// One device of one rank, as far as it is known without a walk.
pub struct Surveyed<'a> {
    pub rank: usize,
    pub device: Device<'a>,
    pub life: Span,
    pub growth: Option<Growth>,
}

impl Surveyed<'_> {
    pub fn leak(&self) -> Option<Growth> {
        self.growth.filter(|growth| growth.is_leak)
    }

    pub fn outlook(&self, job: &Job, all: &[Self]) -> Option<Outlook> {
        let host_of = |one: &Self| &job.trace.processes[one.device.process].host;
        let beside =
            all.iter().filter(|one| one.device.gpu.is_none() && host_of(one) == host_of(self));
        let shared_rate = beside.filter_map(Self::leak).map(|leak| leak.bytes_per_second).sum();
        Outlook::of(job.trace, &self.device, self.growth.as_ref(), shared_rate)
    }
}

pub fn survey<'a>(job: &Job<'a>, filter: &Filter) -> Vec<Surveyed<'a>> {
    let window = filter.window();
    let surveyed = |device: Device<'a>| {
        let is_own = |rank: &Rank| rank.members.processes.contains(&device.process);
        let rank = job.ranks.iter().position(is_own)?;
        let life = device.life_in(job.trace, (window.start, window.end))?;
        // An excerpt with gaps lacks steps.
        let growth = Growth::of(&job.ranks[rank], &device).filter(|_| !job.trace.has_gaps());
        Some(Surveyed { rank, device, life, growth })
    };
    Device::all(job.trace).into_iter().filter_map(surveyed).collect()
}

pub fn is_killed(job: &Job, filter: &Filter, process: usize) -> bool {
    let process = &job.trace.processes[process];
    process.ending == Ending::CutShort(Some(Death::OutOfMemory))
        && process.until_ns <= filter.window().end
}
