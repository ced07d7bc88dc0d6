//! Time in which the stepping thread could have run, and was not let.

use super::super::finding::{Code, Finding};
use super::context::{Cost, Offer, RuleContext};
use super::pricing::Cure;
use crate::job::roles::Activity;
use crate::stacks::Sampled;
use nvtx_trace::model::Stretch;
use nvtx_trace::protocol::sampling::State;

const LEAST_GIL_SHARE: f64 = 0.1;
/// The sampler and the system take some turns on any machine.
const LEAST_STARVED_SHARE: f64 = 0.2;
/// Fewer samples in a state may be chance.
const FEWEST_SAMPLES: u64 = 10;

/// What a thread did from the first step after the warm-up to the last.
fn sampled(context: &RuleContext, thread: usize) -> Sampled {
    let samples = context.rank.trace.samples();
    let (from_ns, to_ns) = context.time.hull().unwrap_or_default();
    let mut sampled = Sampled::default();
    for stretch in samples.between(thread, from_ns, to_ns) {
        sampled.add_to_callers(samples, stretch);
    }
    sampled
}

/// Claims the time in a state. Also returns how long the thread was in it.
fn take_state(context: &mut RuleContext, state: State, least_share: f64) -> Option<(Cost, u64)> {
    let interval_ns = context.rank.trace.samples().sampler.as_ref()?.interval_ns;
    // A rank that spins while it waits for others gives its core away, and would gain nothing from one.
    let communicates = Activity::Communicating.by_stack(context.rank.trace.samples());
    let is_meant =
        |stretch: &Stretch| stretch.state == state && !communicates[stretch.stack as usize];
    let spans = context.rank.seen(is_meant).and(&context.time);
    let least_share = least_share.max(context.share(FEWEST_SAMPLES.saturating_mul(interval_ns)));
    // A wait for another thread ends in such a state, and would still be there without it.
    let offer = Offer { cure: Cure::Work(spans.clone()), ..context.offer_on_host(&spans) };
    Some((context.take(offer, least_share)?, spans.total_ns()))
}

pub fn gil_contention(context: &mut RuleContext) -> Option<Finding> {
    let (cost, waited_ns) = take_state(context, State::Gil, LEAST_GIL_SHARE)?;
    let trace = context.rank.trace;
    let threads = &trace.track_groups;
    let own = context.rank.thread?;
    let others = trace.samples().threads.iter().map(|samples| samples.thread);
    let others =
        others.filter(|thread| *thread != own && threads[*thread].process == threads[own].process);
    // A thread that never waits for the GIL runs without it.
    let rivals = others
        .map(|thread| (thread, sampled(context, thread)))
        .filter(|(_, sampled)| sampled.states.of(State::Gil) > 0);
    let rival = rivals.max_by_key(|(_, sampled)| sampled.states.of(State::Running));
    let top = rival.as_ref().and_then(|(_, sampled)| sampled.top_place(trace.samples()));
    let place = top.map(|(place, _)| place);
    let holder = rival.zip(place.as_ref()).map_or(String::new(), |((thread, _), place)| {
        let name =
            threads[thread].name.as_deref().map_or(threads[thread].tid.to_string(), str::to_owned);
        format!(" The thread {name} holds it the most, in {}.", place.title())
    });
    let message = format!(
        "The thread waits {} for Python's GIL.{}{holder}",
        context.each(waited_ns),
        context.of_that(waited_ns, &cost)
    );
    let advice = "Move the other threads' Python into processes, or into code that releases the GIL, as NumPy's does. A thread that polls should sleep or block.";
    let place = place.unwrap_or_default();
    Some(Finding { place, ..context.finding(Code::GilContention, &cost, message, advice) })
}

pub fn cpu_starved(context: &mut RuleContext) -> Option<Finding> {
    let (cost, waited_ns) = take_state(context, State::Runnable, LEAST_STARVED_SHARE)?;
    let trace = context.rank.trace;
    let (from_ns, to_ns) = context.time.hull()?;
    let on_host = trace
        .samples()
        .threads
        .iter()
        .filter(|samples| trace.process_of(samples.thread).host == context.rank.members.host);
    let stretches =
        || on_host.clone().flat_map(|samples| samples.stretches(samples.ticks_in(from_ns, to_ns)));
    let cores = |state: State| {
        let ns: f64 = stretches()
            .filter(|stretch| stretch.state == state)
            .map(|stretch| stretch.ns as f64)
            .sum();
        ns / (to_ns - from_ns) as f64
    };
    let got = cores(State::Running);
    let wanted = got + cores(State::Runnable);
    let message = format!(
        "The thread waits {} for a core.{} On average the job wants {wanted:.1} cores, and gets {got:.1}.",
        context.each(waited_ns),
        context.of_that(waited_ns, &cost),
    );
    let advice = format!(
        "Ask for more cores, or use fewer threads: lower {}. Check the affinity (taskset, Slurm's --cpus-per-task), \
        a container's CPU limit, and what else runs on the machine.",
        context.advice("OMP_NUM_THREADS and num_workers", "OMP_NUM_THREADS"),
    );
    Some(context.finding(Code::CpuStarved, &cost, message, &advice))
}
