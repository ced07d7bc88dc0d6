//! By how much memory grows in a step, and whether it goes on growing.
//!
//! What a step takes and gives back does not count, so only its **floor** does, the least that is held
//! in it. The steps are split into quarters, and a leak must show in both of the last two:
//!
//! ```text
//! warm-up, or a cache       sawtooth              leak
//!    ╭───────────          ╱│  ╱│  ╱│  ╱                 ╭─
//!   ╱                     ╱ │ ╱ │ ╱ │ ╱            ╭──╯
//!  ╱                     ╱  │╱  │╱  │╱       ╭──╯
//! it stops rising       it gives all back    it keeps more, and reaches new heights
//! ```

use super::device::Device;
use crate::durations::median;
use crate::job::{Rank, Span};
use itertools::Itertools;

/// Neighbouring steps are taken together, until there are no more than so many.
const MOST_FLOORS: usize = 256;
const FEWEST_FLOORS: usize = 8;
/// With no steps, a shorter run may be only loading its data. Its last part may be its ending.
const SHORTEST_RUN_NS: u64 = 10_000_000_000;
const ENDING_PARTS: u64 = 20;
/// A worker that lives through a smaller share of the steps gives its memory back when it ends.
const LEAST_LIFE: f64 = 0.6;
/// A leak is at least so many bytes, and such a share of what is held. A heap that fragments creeps up
/// by fits and starts, so growth that is uneven needs more.
const LEAST_EVEN: (f64, f64) = (8e6, 0.01);
const LEAST_UNEVEN: (f64, f64) = (32e6, 0.05);
/// Growth is even if each of so many parts has at least half of its share.
const EVEN_PARTS: usize = 7;
/// Two rates are alike within this factor. Memory that is taken once an epoch needs that much.
const ALIKE: f64 = 2.5;
/// A rate that falls below this share of the one before, twice in a row, is levelling off.
const SLOWER: f64 = 0.75;
/// A jump that is more than this share of the growth may never come again.
const LARGEST_JUMP: f64 = 0.35;
/// A smaller share of the growth does not end a pause.
const LEAST_RISE: f64 = 0.02;
/// A height is this quantile of floors, so that a few which missed their step's low do not count.
const HIGH: f64 = 0.9;

#[derive(Clone, Copy)]
pub struct Growth {
    /// `None` if there are no steps.
    pub bytes_per_step: Option<f64>,
    pub bytes_per_second: f64,
    /// Whether it goes on to the end. The rest is then of the time in which it does.
    pub is_leak: bool,
    pub span: Span,
    /// The floors at the two ends of `span`.
    pub from_bytes: u64,
    pub to_bytes: u64,
    /// How many steps `span` has.
    pub steps: u64,
}

/// Of one step, of several in a row, or with no steps of a part of the run.
#[derive(Clone, Copy)]
struct Floor {
    span: Span,
    /// The number of steps before it, or with no steps its time.
    place: f64,
    bytes: f64,
}

/// The floors to be, without their bytes.
fn parts_of(rank: &Rank) -> Vec<Floor> {
    // Nobody knows how many steps a profiler's pause held.
    let from_ns = rank.holes.hull().map_or(rank.span.0, |(_, end_ns)| end_ns);
    let Some(steps) = &rank.steps else {
        let run_ns = rank.span.1.saturating_sub(from_ns);
        let length_ns = (run_ns - run_ns / ENDING_PARTS) / MOST_FLOORS as u64;
        let part = |index: u64| {
            let start_ns = from_ns + index * length_ns;
            Floor { span: (start_ns, start_ns + length_ns), place: start_ns as f64, bytes: 0.0 }
        };
        return (0..MOST_FLOORS as u64).filter(|_| run_ns >= SHORTEST_RUN_NS).map(part).collect();
    };
    // The last step runs into the program's ending, which may free everything.
    let Some((_, whole)) = steps.of_host().split_last() else { return Vec::new() };
    let whole = whole.get(steps.warm_up..).unwrap_or_default();
    let whole = &whole[whole.partition_point(|step| step.span.0 < from_ns)..];
    let each = whole.iter().map(|step| step.count).sum::<u64>().div_ceil(MOST_FLOORS as u64);
    let mut parts: Vec<Floor> = Vec::new();
    let mut before = 0;
    for step in whole {
        match parts.last_mut().filter(|last| before - (last.place as u64) < each) {
            Some(last) => last.span.1 = step.span.1,
            None => parts.push(Floor { span: step.span, place: before as f64, bytes: 0.0 }),
        }
        before += step.count;
    }
    parts
}

fn floors_of(rank: &Rank, device: &Device) -> Option<Vec<Floor>> {
    let mut floors = parts_of(rank);
    let all = floors.len();
    let life = device.life_in(rank.trace, rank.span)?;
    floors.retain(|floor| life.0 <= floor.span.0 && floor.span.1 <= life.1);
    for floor in &mut floors {
        floor.bytes = device.held(floor.span).map(|(_, bytes)| bytes).min()? as f64;
    }
    (floors.len() as f64 >= LEAST_LIFE * all as f64).then_some(floors)
}

/// The median of the slopes between all pairs (Theil and Sen), which a few jumps do not move.
fn slope(floors: &[Floor]) -> Option<f64> {
    let pairs = floors.iter().array_combinations();
    median(pairs.map(|[early, late]| (late.bytes - early.bytes) / (late.place - early.place)))
}

fn height(floors: &[Floor]) -> f64 {
    let sorted = floors.iter().map(|floor| floor.bytes).sorted_by(f64::total_cmp).collect_vec();
    sorted[(HIGH * sorted.len() as f64) as usize]
}

/// For each of some levels, what is never given back after it.
pub(super) fn kept<T: Copy + PartialOrd>(mut levels: Vec<T>) -> Vec<T> {
    for index in (1..levels.len()).rev() {
        if levels[index] < levels[index - 1] {
            levels[index - 1] = levels[index];
        }
    }
    levels
}

/// Whether what is kept ends with a pause far longer than any before it.
fn has_stopped(kept: &[f64], grown: f64) -> bool {
    let mut risen_at = 0;
    let mut longest_pause = 0;
    for (index, bytes) in kept.iter().enumerate() {
        if bytes - kept[risen_at] >= LEAST_RISE * grown {
            longest_pause = longest_pause.max(index - risen_at);
            risen_at = index;
        }
    }
    (kept.len() - 1 - risen_at) as f64 > ALIKE * longest_pause as f64
}

/// The floors from the quarter on in which a leak shows.
fn leaking(floors: &[Floor]) -> Option<&[Floor]> {
    let last = floors.len().checked_sub(1).filter(|_| floors.len() >= FEWEST_FLOORS)?;
    let kept = kept(floors.iter().map(|floor| floor.bytes).collect());
    let edges = [0, 1, 2, 3, 4].map(|quarters| last * quarters / 4);
    let length = |quarter: usize| floors[edges[quarter + 1]].place - floors[edges[quarter]].place;
    let rates = [0, 1, 2, 3].map(|at| (kept[edges[at + 1]] - kept[edges[at]]) / length(at));
    let [_, second, third, fourth] = rates;
    let rate = third.min(fourth);
    let is_alike = |other: f64| other <= ALIKE * rate && rate <= ALIKE * other;
    let levels_off = ALIKE * fourth < third || fourth < SLOWER * third && third < SLOWER * second;
    let new_height = height(&floors[edges[3] + 1..]) - height(&floors[edges[1]..=edges[3]]);

    let first = edges[2 - rates[..2].iter().rev().take_while(|one| is_alike(**one)).count()];
    let grown = kept[last] - kept[first];
    let jumps = kept[first..].iter().tuple_windows().map(|(before, after)| after - before);
    let parts = EVEN_PARTS.min(last - first);
    let marks = (0..=parts).map(|part| kept[first + (last - first) * part / parts]);
    let is_even = marks.tuple_windows().all(|(from, to)| 2.0 * (to - from) >= grown / parts as f64);
    let (least_bytes, least_share) = if is_even { LEAST_EVEN } else { LEAST_UNEVEN };
    let is_leak = rate > 0.0
        && !levels_off
        && !has_stopped(&kept[first..], grown)
        // Else it may be the tail of a cache that has nearly filled.
        && (is_even || second <= ALIKE * third.max(fourth))
        && ALIKE * new_height >= rate * length(3)
        && grown >= least_bytes.max(least_share * kept[last])
        && jumps.fold(0.0, f64::max) <= LARGEST_JUMP * grown
        && is_alike(slope(&floors[first..])?);
    is_leak.then_some(&floors[first..])
}

impl Growth {
    /// `None` with fewer than two whole steps after the warm-up.
    pub(super) fn of(rank: &Rank, device: &Device) -> Option<Self> {
        let all = floors_of(rank, device)?;
        let leaking = leaking(&all);
        let floors = leaking.unwrap_or(&all);
        // What has levelled off grows no more, whatever it did before.
        let at_end = slope(&all[all.len() * 3 / 4..]).filter(|_| leaking.is_none());
        let slope =
            slope(floors).into_iter().chain(at_end).min_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let first = floors.first()?;
        let last = floors.last()?;
        let places = last.place - first.place;
        let span = (first.span.0, last.span.0);
        let has_steps = rank.steps.is_some();
        Some(Self {
            bytes_per_step: has_steps.then_some(slope),
            bytes_per_second: 1e9 * slope * places / span.1.saturating_sub(span.0).max(1) as f64,
            is_leak: leaking.is_some(),
            span,
            from_bytes: first.bytes as u64,
            to_bytes: last.bytes as u64,
            steps: if has_steps { places as u64 } else { 0 },
        })
    }
}
