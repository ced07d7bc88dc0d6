//! The time in which a pipeline fills and drains.
//!
//! ```text
//! stage 0   [1][2][3]··········[1][2][3]      Where a rank is only late, it hardly waits. In a pipeline even
//! stage 1   ···[1][2][3][1][2][3]·······      the busiest does, and the stages begin one after another.
//! ```

use super::grid::{Cell, Grid, Segment};
use super::step_log::Name;
use super::waiting::Waiting;

/// A rank's work begins with the first range that has this share of it.
const MAIN_WORK_SHARE: f64 = 0.15;
/// A smaller share of the steps is not worth telling.
const LEAST_SHARE: f64 = 0.1;
/// Draining takes up to three times as long as filling, as a backward pass may.
const MOST_FILLS: f64 = 4.0;
/// Ranks begin at once within this share of the time to fill.
const AT_ONCE: f64 = 0.05;

pub struct Bubble {
    /// What the job lost, in how many steps, and how long those took.
    pub cost_ns: f64,
    pub steps: f64,
    pub whole_ns: f64,
    /// Where the stages wait the longest.
    pub waiting: Name,
    /// The step that has most of it, on the grid's clock.
    pub worst_ns: [f64; 2],
}

/// How long after the start of its step a rank begins its main work.
fn lead_in_ns(cell: &Cell, waiting: &Waiting) -> Option<f64> {
    let least_ns = MAIN_WORK_SHARE * waiting.work_ns(cell);
    let main = cell.ranges().filter(|(name, stay)| {
        stay.self_ns >= least_ns && !waiting.segments.contains(&Segment::Range(name))
    });
    main.map(|(_, stay)| stay.start_ns - cell.start_ns).reduce(f64::min)
}

fn bubble_ns(row: &[Cell], waiting: &Waiting) -> f64 {
    let least = |ns: &dyn Fn(&Cell) -> f64| row.iter().map(ns).fold(f64::MAX, f64::min);
    // What even the last rank spends in a collective is its transfer.
    let is_for_all =
        |segment: &&Segment| !waiting.pairwise.iter().any(|name| Segment::Range(name) == **segment);
    let floor_ns =
        |segment: &Segment| least(&|cell| cell.interval(*segment).map_or(0.0, |stay| stay.self_ns));
    let transfer_ns: f64 = waiting.segments.iter().filter(is_for_all).map(floor_ns).sum();
    let lead_ins = row.iter().filter_map(|cell| lead_in_ns(cell, waiting));
    let first_ns = lead_ins.clone().fold(f64::MAX, f64::min);
    let fill_ns = lead_ins.clone().fold(0.0, f64::max) - first_ns;
    // Where most ranks begin at once, as the workers of a parameter server do, they are no stages.
    let at_once = lead_ins.filter(|ns| ns - first_ns <= AT_ONCE * fill_ns).count();
    if 2 * at_once > row.len() {
        return 0.0;
    }
    (least(&|cell| waiting.wait_ns(cell)) - transfer_ns).min(MOST_FILLS * fill_ns).max(0.0)
}

impl Bubble {
    pub(super) fn of(grid: &Grid, waiting: &Waiting) -> Option<Self> {
        let longest = waiting
            .pairwise
            .iter()
            .max_by_key(|name| grid.total_ns(Segment::Range(name)) as u64)?;
        let bubbles = Vec::from_iter(grid.rows.iter().map(|row| (bubble_ns(row, waiting), row[0])));
        let (_, worst) = bubbles.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let bubble = Self {
            cost_ns: bubbles.iter().zip(&grid.weights).map(|((ns, _), weight)| weight * ns).sum(),
            steps: grid.weights.iter().sum(),
            whole_ns: grid.whole_ns(),
            waiting: (*longest).clone(),
            worst_ns: [worst.start_ns, worst.start_ns + worst.length_ns()],
        };
        (bubble.cost_ns >= LEAST_SHARE * bubble.whole_ns).then_some(bubble)
    }
}
