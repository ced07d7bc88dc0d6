//! Finds the steps of a program that has no ranges, in what repeats.
//!
//! Of kernels, each name votes for the number of times that it ran. A kernel with the winning count
//! marks the steps, which begin as far before it as the sequence repeats:
//!
//! ```text
//! init  copy a a b c  copy a a b c  copy a a b c      b, c and copy vote for 3, and a for 6
//!       └─ step ───┘  └─ step ───┘  └─ step ───┘
//! ```
//!
//! Of sampled stacks, a frame marks the steps if the thread enters it at even times.

use super::super::devices::GpuClass;
use super::super::ranks::Rank;
use super::super::spans::Spans;
use crate::durations::median;
use foldhash::HashMap;
use nvtx_trace::model::{Operation, Samples};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// One kernel that runs twice is no loop. Several that do are.
const FEWEST_KERNEL_STEPS: usize = 3;
const CANDIDATES_TRIED: usize = 8;
/// Samples can repeat by chance, so it takes more steps to believe them.
const FEWEST_SAMPLED_STEPS: usize = 5;
/// An interval is regular within this share of the median. Regular intervals must hold this share of
/// all kernels, and this share of a sampled loop's time.
const REGULAR: f64 = 0.3;
const LEAST_SHARE_OF_KERNELS: f64 = 0.5;
const LEAST_SHARE_OF_LOOP: f64 = 0.6;
/// A sampled loop has this share of its thread's time.
const LEAST_SHARE_OF_THREAD: f64 = 0.2;
/// The kernels of a model's layers outvote those that run once in a step. So a lower count wins with
/// this many votes and this share of the leader's, unless the leader runs far more often.
const FEWEST_OUTER_VOTES: usize = 3;
const LEAST_OUTER_SHARE: f64 = 0.25;
const MOST_LAYERS: usize = 256;
/// With as many votes as the leader, a lower count wins if the leader runs only so many times as often.
const MOST_TIMES_A_STEP: usize = 4;
/// A thread must stay in a frame, and out of it, for this many samples. Else some turns go unseen.
const FEWEST_TICKS: u32 = 2;
const MOST_BRIEF_SHARE: f64 = 0.1;

/// The total of the intervals between `places` that are near their median.
fn regular_total(places: impl Iterator<Item = u64> + Clone) -> f64 {
    let intervals =
        places.clone().skip(1).zip(places).map(|(later, earlier)| (later - earlier) as f64);
    let usual = median(intervals.clone()).unwrap_or(0.0);
    intervals.filter(|interval| (interval - usual).abs() <= REGULAR * usual).sum()
}

/// The places in the sequence of names at which a step begins, and the name that marks them.
fn kernel_places(sequence: &[u32], may_vote: impl Fn(u32) -> bool) -> Option<(u32, Vec<u32>)> {
    // For each name, its count and its first place.
    let mut names = HashMap::<u32, (usize, usize)>::default();
    for (place, name) in sequence.iter().enumerate() {
        names.entry(*name).or_insert((0, place)).0 += 1;
    }
    let mut voters = BTreeMap::<usize, Vec<(usize, u32)>>::new();
    for (name, (count, first)) in names {
        if count > 1 && may_vote(name) {
            voters.entry(count).or_default().push((first, name));
        }
    }
    voters
        .retain(|count, names| *count >= FEWEST_KERNEL_STEPS || names.len() >= FEWEST_OUTER_VOTES);
    let (&leader, most_votes) =
        voters.iter().map(|(count, names)| (count, names.len())).max_by_key(|(_, votes)| *votes)?;
    let is_outer = |count: usize, votes: usize| {
        let times = (leader as f64 / count as f64).round() as usize;
        let outvotes =
            votes >= FEWEST_OUTER_VOTES && votes as f64 >= LEAST_OUTER_SHARE * most_votes as f64;
        times > 1
            && (outvotes && times <= MOST_LAYERS
                || votes == most_votes && times <= MOST_TIMES_A_STEP)
    };
    let mut candidates = Vec::from_iter(voters);
    candidates.retain(|(_, names)| names.len() as f64 >= LEAST_OUTER_SHARE * most_votes as f64);
    candidates.sort_by_key(|(count, names)| {
        (!is_outer(*count, names.len()), Reverse(names.len()), Reverse(*count))
    });
    candidates.into_iter().take(CANDIDATES_TRIED).find_map(|(_, names)| {
        let (_, name) = names.into_iter().min()?;
        let places = Vec::from_iter(
            (0..sequence.len() as u32).filter(|place| sequence[*place as usize] == name),
        );
        let covered = regular_total(places.iter().map(|place| u64::from(*place)));
        let covered = covered * places.len() as f64 / (places.len() - 1) as f64;
        (covered >= LEAST_SHARE_OF_KERNELS * sequence.len() as f64).then_some((name, places))
    })
}

/// An operation that marks the steps, and when each begins on the GPU. Streams run ahead of each
/// other and behind, so only the one with the most kernels is looked at.
pub fn of_kernels(rank: &Rank) -> Option<(Operation, Vec<u64>)> {
    let gpu = &rank.gpu;
    let run = Spans::from_iter([rank.span]);
    let stream = |operation: &Operation| {
        rank.trace.gpus().site(operation).gpu().map(|site| (site.device, site.stream))
    };
    let computes = |operation: &Operation| gpu.traits(operation).class == GpuClass::Compute;
    let mut kernels = BTreeMap::<_, usize>::new();
    for kernel in gpu.operations_in(&run).filter(computes) {
        *kernels.entry(stream(&kernel)).or_default() += 1;
    }
    let (busiest, _) = kernels.into_iter().rev().max_by_key(|(_, count)| *count)?;
    let mut examples = HashMap::default();
    let mut starts = Vec::new();
    for operation in gpu.operations_in(&run).filter(|operation| stream(operation) == busiest) {
        let name = gpu.traits(&operation).name;
        examples.entry(name).or_insert(operation);
        starts.push((operation.start_ns, name));
    }
    starts.sort_by_key(|(start_ns, _)| *start_ns);
    let sequence = Vec::from_iter(starts.iter().map(|(_, name)| *name));
    let (name, places) = kernel_places(&sequence, |name| computes(&examples[&name]))?;
    let [first, second] = [places[0], places[1]].map(|place| place as usize);
    let is_repeated = |back: &usize| sequence[first - back] == sequence[second - back];
    let lead = (1..=first.min(second - first - 1)).take_while(is_repeated).count();
    Some((
        examples[&name],
        places.into_iter().map(|place| starts[place as usize - lead].0).collect(),
    ))
}

/// When a thread entered one frame of the call tree.
#[derive(Default)]
struct Visits {
    /// The tick at which it last came or went.
    since: u32,
    starts_ns: Vec<u64>,
    /// The stays and absences that were too short to be sure of.
    brief: usize,
}

/// A function that marks the steps, and when each begins.
pub fn of_stacks(
    samples: &Samples,
    thread: usize,
    (from_ns, to_ns): (u64, u64),
) -> Option<(u32, Vec<u64>)> {
    let own = samples.of_thread(thread).iter().max_by_key(|own| own.all_ticks().len())?;
    let mut frames = HashMap::<u32, Visits>::default();
    let mut current = 0;
    for stretch in own.stretches(own.ticks_in(from_ns, to_ns)).filter(|stretch| stretch.stack != 0)
    {
        // A stack's number is greater than its caller's, so both paths come down to the frame they share.
        let mut left = std::mem::replace(&mut current, stretch.stack);
        let mut entered = stretch.stack;
        while left != entered {
            let is_entry = entered > left;
            let changed = if is_entry { &mut entered } else { &mut left };
            let visits = frames.entry(*changed).or_default();
            let is_first = visits.starts_ns.is_empty();
            visits.brief +=
                usize::from(!is_first && stretch.ticks.start - visits.since < FEWEST_TICKS);
            visits.since = stretch.ticks.start;
            if is_entry {
                visits.starts_ns.push(own.span(&stretch.ticks).0);
            }
            *changed = samples.stacks[*changed as usize - 1].caller;
        }
    }
    let is_loop = |(stack, visits): &(u32, Visits)| {
        let starts = &visits.starts_ns;
        let function = samples.stacks[*stack as usize - 1].function;
        starts.len() >= FEWEST_SAMPLED_STEPS
            && !samples.functions[function as usize].is_system
            && visits.brief as f64 <= MOST_BRIEF_SHARE * starts.len() as f64
            && {
                let regular_ns = regular_total(starts.iter().copied());
                regular_ns >= LEAST_SHARE_OF_LOOP * (starts[starts.len() - 1] - starts[0]) as f64
                    && regular_ns >= LEAST_SHARE_OF_THREAD * (to_ns - from_ns) as f64
            }
    };
    // What runs only now and then has fewer visits than the steps. The first in a step begins it.
    let loops = Vec::from_iter(frames.into_iter().filter(is_loop));
    let most = loops.iter().map(|(_, visits)| visits.starts_ns.len()).max()?;
    let as_often = loops.into_iter().filter(|(_, visits)| visits.starts_ns.len() + 1 >= most);
    let (stack, visits) = as_often.min_by_key(|(stack, visits)| (visits.starts_ns[0], *stack))?;
    Some((samples.stacks[stack as usize - 1].function, visits.starts_ns))
}
