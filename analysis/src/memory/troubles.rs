//! Each rank's worst leak on the host and on a GPU, and its first process that was killed for memory.

use super::growth::Growth;
use super::origin::Origin;
use super::outlook::Outlook;
use super::ranges_at::Namer;
use super::survey::{Surveyed, is_killed, survey};
use crate::filter::Filter;
use crate::job::Job;

/// A device whose memory goes on growing, or whose process was killed for lack of it.
pub struct Trouble {
    /// An index into the job's ranks.
    pub rank: usize,
    pub process: usize,
    /// `None` for the host.
    pub gpu: Option<u32>,
    pub leak: Option<(Growth, Origin)>,
    pub outlook: Option<Outlook>,
    /// The time and the bytes of its peak.
    pub peak: Option<(u64, u64)>,
    pub is_killed: bool,
    /// For a kill, where the process was.
    pub last_seen: Option<Origin>,
}

/// It takes a walk for each leak, and none without one.
pub fn troubles(job: &Job, filter: &Filter) -> Vec<Trouble> {
    let all = survey(job, filter);
    let namer = Namer::new(job, filter);
    let mut found = Vec::new();
    for (index, rank) in job.ranks.iter().enumerate() {
        let own = || all.iter().filter(|one| one.rank == index);
        let trouble = |one: &Surveyed| Trouble {
            rank: index,
            process: one.device.process,
            gpu: one.device.gpu,
            leak: one.leak().map(|leak| (leak, Origin::of(rank, &namer, &one.device, &leak))),
            outlook: one.outlook(job, &all),
            peak: one.device.peak(one.life),
            is_killed: false,
            last_seen: None,
        };
        let fastest = |is_on_gpu: bool| {
            let leaks = own().filter(|one| one.device.gpu.is_some() == is_on_gpu);
            leaks
                .filter_map(|one| Some((one, one.leak()?.bytes_per_second as u64)))
                .max_by_key(|(_, rate)| *rate)
        };
        let victims = rank.members.processes.iter().filter(|at| is_killed(job, filter, **at));
        let victim = victims.copied().min_by_key(|at| job.trace.processes[*at].until_ns);
        let of_victim = victim.map(|process| {
            let on_host = own().find(|one| (one.device.process, one.device.gpu) == (process, None));
            let unmeasured = Trouble {
                rank: index,
                process,
                gpu: None,
                leak: None,
                outlook: None,
                peak: None,
                is_killed: true,
                last_seen: None,
            };
            let known = on_host.map_or(unmeasured, trouble);
            let peak_ns = known.peak.map(|(ns, _)| ns);
            Trouble {
                is_killed: true,
                last_seen: Origin::of_kill(rank, &namer, process, peak_ns),
                ..known
            }
        });
        found.extend(of_victim.or_else(|| Some(trouble(fastest(false)?.0))));
        found.extend(fastest(true).map(|(one, _)| trouble(one)));
    }
    found
}
