//! The finding `memory_growth`: memory goes on growing, or a process was killed for lack of it.
//!
//! It costs no time, so it is kept apart from the findings that are priced, and compared by their costs.

use super::finding::{Code, Finding, MemoryFinding, Phase};
use crate::filter::Filter;
use crate::job::roles::Activity;
use crate::job::{Job, Rank};
use crate::memory::{Growth, Limit, Origin, Outlook, Trouble, troubles};
use itertools::Itertools;
use nvtx_settings::format::{counted, duration, quantity};
use std::cmp::Reverse;

/// With no leak to show, a kill shows so much of the time before it.
const BEFORE_KILL_NS: u64 = 1_000_000_000;
/// A day, which many jobs last.
const SOON_NS: f64 = 24.0 * 3600e9;

fn size(bytes: u64) -> String {
    quantity(bytes as f64, "byte")
}

fn limit_in_words(outlook: &Outlook) -> String {
    let bytes = size(outlook.limit_bytes);
    match outlook.limit {
        Limit::Cgroup => format!("the cgroup's limit of {bytes}"),
        Limit::Machine => format!("the machine's {bytes}"),
        Limit::Gpu => format!("the GPU's {bytes}"),
    }
}

/// With two digits, since it is an estimate.
fn roughly(number: f64) -> u64 {
    let unit = 10_u64.pow((number as u64).checked_ilog10().unwrap_or(0).saturating_sub(1));
    ((number / unit as f64).round() as u64).saturating_mul(unit)
}

fn growth_in_words(subject: &str, growth: &Growth, origin: &Origin, is_over: bool) -> String {
    let verb = if is_over { "grew" } else { "grows" };
    let (rate, length) = match growth.bytes_per_step {
        Some(bytes) => {
            (format!("{} a step", size(bytes as u64)), counted(growth.steps, "step", "steps"))
        }
        None => (
            format!("{} a second", size(growth.bytes_per_second as u64)),
            duration((growth.span.1 - growth.span.0) as f64),
        ),
    };
    let within = if origin.is_near { "in or just beside" } else { "in" };
    let clear = origin.range.as_ref().filter(|_| !origin.is_masked);
    let line = origin.place.file_and_line().map(|line| format!(", at {line}"));
    let function = || Some(format!(", in the function {}", origin.place.function.as_ref()?));
    let place = clear
        .map(|name| format!(", {within} {name}"))
        .into_iter()
        .chain(line.or_else(function))
        .join("");
    let masked = origin.range.as_ref().filter(|_| origin.is_masked).map(|range| {
        format!(" It rises in {range}, along with memory that is given back, so what is kept may be taken later in the step.")
    });
    let masked =
        masked.or_else(|| place.is_empty().then(|| " No range or line stands out.".into()));
    format!(
        "{subject} {verb} by {rate}{place}. It went from {} to {} in {length}, and did not level off.{}",
        size(growth.from_bytes),
        size(growth.to_bytes),
        masked.unwrap_or_default()
    )
}

fn outlook_in_words(growth: &Growth, outlook: &Outlook) -> Option<String> {
    let left_ns = outlook.runs_out_ns?;
    let steps = growth.bytes_per_step.map(|bytes| {
        let count = roughly(left_ns / 1e9 * growth.bytes_per_second / bytes);
        format!(", or about {}", counted(count, "step", "steps"))
    });
    Some(format!(
        "At that rate {} would be used up in another {}{}.",
        limit_in_words(outlook),
        duration(left_ns),
        steps.unwrap_or_default()
    ))
}

fn message(rank: &Rank, trouble: &Trouble) -> String {
    let process = &rank.trace.processes[trouble.process];
    let who = format!("{} (pid {})", process.program, process.pid);
    if trouble.is_killed {
        let time = duration(process.until_ns as f64);
        let peak = trouble.peak.map(|(_, bytes)| match &trouble.outlook {
            Some(outlook) => {
                format!("It held up to {}, of {}.", size(bytes), limit_in_words(outlook))
            }
            None => format!("It held up to {}.", size(bytes)),
        });
        let leak = trouble.leak.as_ref();
        let leak = leak.map(|(growth, origin)| growth_in_words("Its memory", growth, origin, true));
        let range = trouble.last_seen.as_ref().and_then(|seen| seen.range.as_ref());
        let range = range.map_or(String::new(), |name| format!(", in {name}"));
        let kill = format!("The kernel killed {who} for lack of memory, at {time}{range}.");
        return [Some(kill), peak, leak].into_iter().flatten().join(" ");
    }
    let Some((growth, origin)) = &trouble.leak else { return String::new() };
    let main = rank.thread.map(|thread| rank.trace.track_groups[thread].process);
    let subject = match trouble.gpu {
        Some(index) => format!("The memory of GPU {index}"),
        None if main == Some(trouble.process) => "Memory".into(),
        None => format!("The memory of {who}"),
    };
    let outlook = trouble.outlook.as_ref().and_then(|outlook| outlook_in_words(growth, outlook));
    [growth_in_words(&subject, growth, origin, false)].into_iter().chain(outlook).join(" ")
}

fn advice(rank: &Rank, trouble: &Trouble) -> &'static str {
    let trains = rank.steps.as_ref().is_some_and(|steps| steps.trains);
    let has_tensors = trouble.gpu.is_some()
        || trains && Activity::InPyTorch.by_stack(rank.trace.samples()).contains(&true);
    match (&trouble.leak, trouble.peak) {
        (Some(_), _) if has_tensors => {
            "Look for a list or a sum that keeps each step's tensors. Keep `loss.item()` in place of `loss`, which holds its whole graph."
        }
        (Some(_), _) => "Free what is kept, or bound the list or the cache that keeps it.",
        (None, Some(_)) => "Hold less at once, or give the job more memory.",
        (None, None) => {
            "Hold less at once, or give the job more memory. Record with --sample to see what takes it."
        }
    }
}

fn finding(job: &Job, trouble: Trouble) -> MemoryFinding {
    let rank = &job.ranks[trouble.rank];
    let until_ns = job.trace.processes[trouble.process].until_ns;
    let message = message(rank, &trouble);
    let advice = advice(rank, &trouble).into();
    let left_ns = trouble.outlook.as_ref().and_then(|outlook| outlook.runs_out_ns);
    let (growth, origin) = trouble.leak.unzip();
    let origin = origin.or(trouble.last_seen).unwrap_or_default();
    let (start_ns, end_ns) =
        growth.map_or((until_ns.saturating_sub(BEFORE_KILL_NS), until_ns), |growth| growth.span);
    let finding = Finding {
        code: Code::MemoryGrowth,
        message,
        cost_ns: 0,
        share: 0.0,
        share_of_run: Some(0.0),
        advice,
        start_ns,
        end_ns,
        rank: rank.members.rank,
        range: origin.range,
        place: origin.place,
        phase: Phase::Steps,
    };
    MemoryFinding {
        finding,
        is_on_gpu: trouble.gpu.is_some(),
        is_killed: trouble.is_killed,
        runs_out_soon: left_ns.is_some_and(|ns| ns < SOON_NS),
        bytes_per_second: growth.map_or(0, |growth| growth.bytes_per_second as u64),
    }
}

pub fn of_each_rank(job: &Job, filter: &Filter) -> Vec<Vec<MemoryFinding>> {
    let mut all = vec![Vec::new(); job.ranks.len()];
    for trouble in troubles(job, filter) {
        all[trouble.rank].push(finding(job, trouble));
    }
    all
}

/// The worst rank's finding for the host, and for a GPU. Each comes with the start of its trace.
pub fn worst<'a>(
    all: impl Iterator<Item = (u64, &'a MemoryFinding)>,
    ranks: usize,
) -> Vec<MemoryFinding> {
    let by_device = all.sorted_by_key(|(_, one)| one.is_on_gpu).chunk_by(|(_, one)| one.is_on_gpu);
    let worst_of = |alike: Vec<(u64, &MemoryFinding)>| {
        let &(offset_ns, worst) =
            alike.iter().min_by_key(|(_, one)| Reverse((one.is_killed, one.bytes_per_second)))?;
        let mut worst = worst.clone();
        let finding = &mut worst.finding;
        finding.start_ns = finding.start_ns.saturating_add(offset_ns);
        finding.end_ns = finding.end_ns.saturating_add(offset_ns);
        if let Some(rank) = finding.rank.filter(|_| ranks > 1) {
            let count = alike.iter().filter_map(|(_, one)| one.finding.rank).unique().count();
            finding.message +=
                &format!(" That is on rank {rank}; {count} of {ranks} ranks have it.");
        }
        Some(worst)
    };
    by_device.into_iter().filter_map(|(_, alike)| worst_of(alike.collect())).collect()
}

/// The findings of `explain` that are about memory, without the work of finding the others.
pub fn memory_findings(job: &Job, filter: &Filter) -> Vec<Finding> {
    let all = of_each_rank(job, filter).concat();
    let ranks = job.ranks.iter().filter_map(|rank| rank.members.rank).unique().count();
    let mut findings = Vec::new();
    add_to(&mut findings, worst(all.iter().map(|one| (0, one)), ranks));
    findings
}

/// A kill comes before all other findings. A leak that would soon end the job comes next after a hang, and any other last.
pub fn add_to(findings: &mut Vec<Finding>, worst: Vec<MemoryFinding>) {
    for MemoryFinding { finding, is_killed, runs_out_soon, .. } in worst {
        let is_fatal = |other: &&Finding| [Code::Hang, Code::MemoryGrowth].contains(&other.code);
        let place = match (is_killed, runs_out_soon) {
            (true, _) => 0,
            (_, true) => findings.iter().take_while(is_fatal).count(),
            _ => findings.len(),
        };
        findings.insert(place, finding);
    }
}
