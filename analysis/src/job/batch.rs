//! Keeps a range's instances in bounded memory, and loses neither time nor a rare event.
//!
//! The first instances are kept one by one. Past a budget, neighbours that are alike are added up.
//! An instance that is longer than its neighbour, or that comes after a pause, begins a new batch:
//!
//! ```text
//! instances  ▪ ▪ ▪ ▪ ▪ ▪ ▪ ▪ ▪ ▪ ▪▪▪▪▪▪▪▪ ▪ ▪ ▪           ▪ ▪ ▪ ▪
//! batches    1 1 1 └──4──┘ └─3─┘ └──1───┘ └─3─┘           └──4──┘
//! ```
//!
//! So every total is exact, and nothing is ever scaled up from a sample.

use super::outline::Sums;
use super::spans::Span;

/// Instances are alike if they differ by less than this share of a step, or than this time. The
/// rule for slow steps looks for larger differences.
const ALIKE_SHARE: f64 = 0.25;
const ALIKE_NS: f64 = 1e6;
const FEWEST_BATCHES: u64 = 512;
/// So many steps are kept one by one, unless they are shorter than any rule can need.
pub const STEP_BUDGET: u64 = 1 << 15;

/// One instance of a range, or several in a row.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub start_ns: u64,
    pub last_start_ns: u64,
    pub end_ns: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub count: u32,
    pub thread: u32,
}

impl Batch {
    #[inline(always)]
    pub fn one(thread: usize, (start_ns, end_ns): Span, self_ns: u64) -> Self {
        let total_ns = end_ns.saturating_sub(start_ns);
        let end_ns = start_ns + total_ns;
        Self {
            start_ns,
            last_start_ns: start_ns,
            end_ns,
            total_ns,
            self_ns,
            count: 1,
            thread: thread as u32,
        }
    }

    /// From the first start to the last end.
    pub fn hull(&self) -> Span {
        (self.start_ns, self.end_ns)
    }

    /// Its instances, laid end to end from the first start.
    pub fn packed(&self) -> Span {
        (self.start_ns, self.end_ns.min(self.start_ns.saturating_add(self.total_ns)))
    }
}

/// No rule needs more than one batch for each [`ALIKE_NS`] of a loop, though a few hundred show its shape.
pub fn most_needed(sums: Sums) -> u64 {
    ((sums.loop_ns() / ALIKE_NS) as u64).max(FEWEST_BATCHES)
}

/// Makes batches of one range's instances.
#[derive(Clone, Default)]
pub struct Batcher {
    done: Vec<Batch>,
    open: Batch,
    /// How many more instances may join the open batch.
    room: u32,
    budget: usize,
    exact_until_ns: u64,
    most_instances: u32,
    alike_ns: u64,
    longest_period_ns: u64,
}

impl Batcher {
    /// For about twice `budget` batches, in a loop whose steps take `step_ns`.
    pub fn new(sums: Sums, budget: u64, step_ns: f64) -> Self {
        let alike_ns = (ALIKE_SHARE * step_ns).max(ALIKE_NS);
        Self {
            budget: budget as usize,
            exact_until_ns: sums
                .first_start_ns
                .saturating_add((sums.period_ns() * budget as f64) as u64),
            most_instances: sums.count.div_ceil(budget).try_into().unwrap_or(u32::MAX),
            alike_ns: alike_ns as u64,
            longest_period_ns: (step_ns.max(sums.period_ns()) + alike_ns) as u64,
            ..Self::default()
        }
    }

    /// Adds an instance to the open batch, if it is like the one before.
    #[inline(always)]
    pub fn try_to_join(&mut self, next: &Batch) -> bool {
        let open = &mut self.open;
        let joins = self.room > 0
            && open.thread == next.thread
            && next.start_ns.wrapping_sub(open.last_start_ns) <= self.longest_period_ns
            && next.total_ns.abs_diff(open.end_ns - open.last_start_ns) <= self.alike_ns;
        if joins {
            self.room -= 1;
            open.count += 1;
            open.last_start_ns = next.start_ns;
            open.end_ns = next.end_ns.max(open.end_ns);
            open.total_ns = open.total_ns.saturating_add(next.total_ns);
            open.self_ns = open.self_ns.saturating_add(next.self_ns);
        }
        joins
    }

    /// Opens a new batch with an instance.
    pub fn begin(&mut self, first: Batch) {
        let is_exact = first.start_ns < self.exact_until_ns && self.done.len() < 2 * self.budget;
        self.room = if is_exact { 0 } else { self.most_instances.saturating_sub(1) };
        let closed = std::mem::replace(&mut self.open, first);
        self.done.extend((closed.count > 0).then_some(closed));
    }

    /// Lets no more instances join the open batch.
    pub fn close(&mut self) {
        self.room = 0;
    }

    pub fn finish(mut self) -> Vec<Batch> {
        self.begin(Batch::default());
        self.done
    }
}
