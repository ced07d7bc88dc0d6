//! Finds the call that launched an operation, and the launches whose work never came.

use crate::index::LaunchRow;
use crate::spill::{Cursor, Table};
use nvtx_protocol::gpu::{CudaEvent, DELAY_CAUSES, Delay, Launch};

pub struct Launches<'a> {
    all: Cursor<'a, LaunchRow>,
    has_work: Vec<bool>,
    /// The last one found. The next operation mostly belongs to the one after it.
    near: usize,
}

/// By correlation id, and then by time. Ids begin again when CUPTI is restarted.
pub fn by_correlation(calls: &Table<LaunchRow>) -> Table<LaunchRow> {
    // An imported call or operation without an id has zero.
    let with_id = calls.iter().filter(|call| call.correlation != 0);
    let mut outer = None::<LaunchRow>;
    // A call of the driver inside the runtime's has the same id.
    let is_outermost = |call: &LaunchRow| {
        let is_inner = outer.is_some_and(|outer| {
            call.correlation == outer.correlation
                && call.start <= outer.start.saturating_add(outer.length)
        });
        outer = if is_inner { outer } else { Some(*call) };
        !is_inner
    };
    let sorted = Table::sorted(with_id, |call| (call.correlation, call.start));
    sorted.into_rows().filter(is_outermost).collect()
}

impl<'a> Launches<'a> {
    /// `all` is from [`by_correlation`].
    pub fn new(all: &'a Table<LaunchRow>) -> Self {
        Self { has_work: vec![false; all.len()], all: all.cursor(), near: 0 }
    }

    /// Of the calls with that id, the last before `ticks`, or else the first.
    pub fn of(&mut self, correlation: u32, ticks: u64) -> Option<Launch> {
        let is_near = self.all.get(self.near).is_some_and(|near| near.correlation < correlation);
        let is_at = |all: &mut Cursor<LaunchRow>, at| {
            all.get(at).is_some_and(|launch| launch.correlation == correlation)
        };
        let first = match is_near && is_at(&mut self.all, self.near + 1) {
            true => self.near + 1,
            false => self.all.partition_point(if is_near { self.near } else { 0 }, |launch| {
                launch.correlation < correlation
            }),
        };
        let is_before =
            |launch: &LaunchRow| launch.correlation == correlation && launch.start <= ticks;
        self.near = match is_at(&mut self.all, first + 1) {
            true => self.all.partition_point(first + 1, is_before) - 1,
            false => is_at(&mut self.all, first).then_some(first)?,
        };
        self.has_work[self.near] = true;
        Some(self.all.at(self.near).into())
    }

    /// The same among the calls of one cycle of a profiler. Work may seem to start just before its
    /// call, and would else be given to a call with the same id in the cycle before.
    pub fn in_cycle(
        &mut self,
        correlation: u32,
        ticks: u64,
        cycle_starts: &[u64],
    ) -> Option<Launch> {
        if cycle_starts.is_empty() {
            return self.of(correlation, ticks);
        }
        let next = cycle_starts.partition_point(|start| *start <= ticks);
        let first = cycle_starts[..next].last().copied().unwrap_or(0);
        let last = cycle_starts.get(next).map_or(u64::MAX, |start| start.saturating_sub(1));
        self.of(correlation, last).filter(|launch| (first..=last).contains(&launch.start))
    }

    /// The launches of kernels and graphs for which no operation has asked.
    pub fn without_work(&self) -> impl Iterator<Item = Launch> {
        let all =
            self.all.clone().rows(0..self.has_work.len()).map(Launch::from).zip(&self.has_work);
        all.filter(|(launch, has_work)| launch.kernel.is_some() && !**has_work)
            .map(|(launch, _)| launch)
    }
}

/// The streams into which CUDA events were put.
pub struct Events(Vec<CudaEvent>);

impl Events {
    pub fn new(mut all: Vec<CudaEvent>) -> Self {
        all.sort_unstable_by_key(|one| (one.event, one.correlation));
        Self(all)
    }

    /// The last time that `event` was put into a stream, up to the call with that correlation id.
    pub fn latest(&self, event: u32, correlation: u32) -> Option<CudaEvent> {
        let after =
            self.0.partition_point(|one| (one.event, one.correlation) <= (event, correlation));
        self.0[..after].last().filter(|one| one.event == event).copied()
    }
}

/// What held up the calls.
pub struct Delays(Vec<Delay>);

impl Delays {
    pub fn new(mut all: Vec<Delay>) -> Self {
        all.sort_unstable_by_key(|one| one.correlation);
        Self(all)
    }

    /// The cause of each delay of a call, with its start and end. CUPTI times those by another
    /// clock than we do the call, so they are cut to fit.
    pub fn inside(&self, call: &Launch) -> impl Iterator<Item = (&'static str, [u64; 2])> {
        let first = self.0.partition_point(|one| one.correlation < call.correlation);
        let own = self.0[first..].iter().take_while(|one| one.correlation == call.correlation);
        own.filter_map(|one| {
            let start = one.start.max(call.start);
            let end = one.start.saturating_add(one.length);
            let end = end.min(call.start.saturating_add(call.length));
            let cause = DELAY_CAUSES.get(usize::from(one.cause))?;
            (start < end).then_some((*cause, [start, end]))
        })
    }
}
