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
/// A count needs this share of the most votes.
const LEAST_VOTES: f64 = 0.1;
const MOST_LAYERS: usize = 256;
/// With half the leader's votes, a lower count wins if the leader runs only so many times as often.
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

/// The kernels that ran equally often.
#[derive(Clone, Copy)]
struct Voters {
    count: usize,
    votes: usize,
    /// The first place in the sequence that any of them has, with its name, and the last.
    first: (usize, u32),
    last: usize,
}

impl Voters {
    /// Whether these run once in a step, and the leader's several times. If not, these run now and then.
    fn are_around(&self, leader: &Self) -> bool {
        let times = (leader.count as f64 / self.count as f64).round() as usize;
        let share = self.votes as f64 / leader.votes as f64;
        let are_many = self.votes >= FEWEST_OUTER_VOTES && share >= LEAST_OUTER_SHARE;
        let begin_and_end = self.first < leader.first
            && self.last > leader.last
            && leader.count.is_multiple_of(self.count);
        let is_few_calls = times <= MOST_TIMES_A_STEP && share >= 2.0 * LEAST_OUTER_SHARE;
        times > 1 && times <= MOST_LAYERS && (are_many || begin_and_end || is_few_calls)
    }
}

/// The places in the sequence of names at which a step begins, and the name that marks them.
fn kernel_places(sequence: &[u32], may_vote: impl Fn(u32) -> bool) -> Option<(u32, Vec<u32>)> {
    let mut names = HashMap::<u32, Voters>::default();
    for (place, name) in sequence.iter().enumerate() {
        let voter = names.entry(*name).or_insert(Voters {
            count: 0,
            votes: 1,
            first: (place, *name),
            last: 0,
        });
        voter.count += 1;
        voter.last = place;
    }
    let mut by_count = BTreeMap::<usize, Voters>::new();
    for voter in names.into_values().filter(|voter| voter.count > 1 && may_vote(voter.first.1)) {
        let voters = by_count.entry(voter.count).or_insert(Voters { votes: 0, ..voter });
        voters.votes += 1;
        voters.first = voters.first.min(voter.first);
        voters.last = voters.last.max(voter.last);
    }
    let mut candidates = Vec::from_iter(by_count.into_values());
    candidates
        .retain(|voters| voters.count >= FEWEST_KERNEL_STEPS || voters.votes >= FEWEST_OUTER_VOTES);
    let most_votes = candidates.iter().map(|voters| voters.votes).max()?;
    // Kernels that do not run at regular places cannot lead, so the next have their turn.
    let best = || {
        let leader = *candidates.iter().max_by_key(|voters| voters.votes)?;
        let order = |(_, voters): &(usize, &Voters)| {
            (voters.are_around(&leader), voters.votes, voters.count)
        };
        let (index, _) = candidates.iter().enumerate().max_by_key(order)?;
        Some(candidates.remove(index))
    };
    let is_believed = |voters: &Voters| voters.votes as f64 >= LEAST_VOTES * most_votes as f64;
    std::iter::from_fn(best).take(CANDIDATES_TRIED).filter(is_believed).find_map(|voters| {
        let (_, name) = voters.first;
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
    let mut last_launch_ns = None;
    for operation in gpu.operations_in(&run).filter(|operation| stream(operation) == busiest) {
        // A graph's kernels have one launch, and count as one.
        let launch_ns = operation.launch().map(|launch| launch.start_ns);
        if launch_ns.is_some() && std::mem::replace(&mut last_launch_ns, launch_ns) == launch_ns {
            continue;
        }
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
