//! What a rank's GPU operations waited for, and where its host waited for them.

use super::tasks::Doing;
use super::timeline::Pause;
use crate::durations::median;
use crate::job::{GpuClass, Rank, Span, launch_ns};
use crate::keyed::{Keyed, place};
use foldhash::HashSet;
use nvtx_trace::model::{EventWait, Operation};

/// The times of the host and of the GPU agree to about this.
const CLOCK_NS: u64 = 2_000;
/// A call that returns sooner has not waited, unless it is one that always does.
const SHORTEST_WAIT_NS: u64 = 20_000;
/// A launch waits for room in the queue if it takes this many times as long as usual, with so many operations queued.
const BLOCKED_LAUNCH: f64 = 3.0;
const FULL_QUEUE: usize = 64;
/// An operation that starts this much later than its launch and its stream allow has waited for something else.
const UNEXPLAINED_NS: u64 = 10_000;
/// What ends within the last of so many parts of a wait has ended it.
const WAIT_PARTS: u64 = 4;
/// The branches of a graph may be reported on one stream. So many are told apart.
const MOST_BRANCHES: usize = 16;
/// An operation follows another that it overlaps by at most this part of the shorter.
const OVERLAP_PARTS: u64 = 4;
/// The usual lags are the medians of about so many.
const LAGS_MEASURED: usize = 1000;

/// The operations that one rank launched in a window. A `usize` is an index into them.
pub struct Streams<'a> {
    rank: &'a Rank<'a>,
    /// In order of launch.
    pub operations: Vec<Operation>,
    launches_ns: Vec<u64>,
    /// By device and number, the operations of each stream.
    streams: Keyed<(usize, u32), Vec<usize>>,
    stream_of: Vec<u32>,
    by_end: Vec<(u64, usize)>,
    /// Each pair is an operation and one that it must follow.
    pub order: Vec<(usize, usize)>,
    /// The usual time from one queued operation to the next, and from a launch to its start on an idle GPU.
    pub queued_lag_ns: f32,
    pub launch_lag_ns: f32,
}

/// A wait of the host, and the operations that it was for.
pub struct HostWait {
    pub pause: Pause,
    pub awaited: Vec<usize>,
}

fn device_and_stream(rank: &Rank, operation: &Operation) -> (usize, u32) {
    rank.trace.gpus().site(operation).gpu().map_or((0, 0), |site| (site.device, site.stream))
}

/// Whether it is a copy whose call lasted until the copy had run, or nearly.
fn blocks(rank: &Rank, copy: &Operation) -> bool {
    let lasts = |end_ns: u64| end_ns + copy.duration_ns() / WAIT_PARTS >= copy.end_ns;
    copy.launch().is_some_and(|launch| lasts(launch.end_ns))
        && rank.gpu.traits(copy).class == GpuClass::Copy
}

/// When the host had handed an operation over. A call does that towards its end.
pub fn handed_over_ns(rank: &Rank, operation: &Operation) -> Option<u64> {
    let launch = operation.launch()?;
    let ns = if blocks(rank, operation) {
        launch.start_ns
    } else {
        launch.end_ns.min(operation.start_ns)
    };
    Some(ns.max(launch.start_ns))
}

/// The operations that were launched in a span, and the times of that. What was queued before the recording
/// began has no launch, but must have had one before whatever began after it.
fn in_order_of_launch(rank: &Rank, span: Span) -> (Vec<u64>, Vec<Operation>) {
    let mut all = Vec::from_iter(rank.gpu.launched_in(span).map(|one| (launch_ns(&one), one)));
    if all.iter().any(|(_, one)| one.launch().is_none()) {
        all.sort_by_key(|(_, one)| one.start_ns);
        let mut next_ns = u64::MAX;
        for (ns, one) in all.iter_mut().rev() {
            next_ns = next_ns.min(*ns);
            if one.launch().is_none() {
                *ns = next_ns;
            }
        }
        all.sort_by_key(|(ns, _)| *ns);
    }
    all.into_iter().unzip()
}

impl<'a> Streams<'a> {
    pub fn new(rank: &'a Rank, span: Span) -> Self {
        let (launches_ns, operations) = in_order_of_launch(rank, span);
        let mut streams = Keyed::<_, Vec<usize>>::default();
        let mut stream_of = Vec::with_capacity(operations.len());
        for (index, operation) in operations.iter().enumerate() {
            let stream = place(&mut streams, device_and_stream(rank, operation), Vec::new);
            streams[stream].push(index);
            stream_of.push(stream as u32);
        }
        let mut by_end = Vec::from_iter(operations.iter().map(|one| one.end_ns).zip(0..));
        by_end.sort();
        let mut all = Self {
            rank,
            operations,
            launches_ns,
            streams,
            stream_of,
            by_end,
            order: Vec::new(),
            queued_lag_ns: 0.0,
            launch_lag_ns: 0.0,
        };
        let ready_ns = all.order_within_streams();
        all.measure_lags(&ready_ns);
        if all.streams.len() > 1 {
            all.order_by_events(span);
            all.order_between_streams(&ready_ns);
        }
        all
    }

    fn class(&self, index: usize) -> GpuClass {
        self.rank.gpu.traits(&self.operations[index]).class
    }

    pub fn handed_over_ns(&self, index: usize) -> Option<u64> {
        handed_over_ns(self.rank, &self.operations[index])
    }

    /// Returns when each operation's stream was free for it.
    fn order_within_streams(&mut self) -> Vec<u64> {
        let operations = &self.operations;
        let mut ready_ns = vec![0; operations.len()];
        for stream in self.streams.values() {
            // The operations that none follows yet, and those that the last one follows.
            let mut tips = Vec::<usize>::new();
            let mut followed = Vec::<usize>::new();
            for &index in stream {
                let own = &operations[index];
                let is_before = |tip: &mut usize| {
                    let tip = &operations[*tip];
                    let overlap_ns = tip.duration_ns().min(own.duration_ns()) / OVERLAP_PARTS;
                    tip.end_ns <= own.start_ns + overlap_ns
                };
                if tips.iter_mut().any(is_before) {
                    followed.clear();
                    followed.extend(tips.extract_if(.., is_before));
                } else if tips.len() == MOST_BRANCHES {
                    tips.remove(0);
                }
                self.order.extend(followed.iter().map(|before| (index, *before)));
                ready_ns[index] =
                    followed.iter().map(|before| operations[*before].end_ns).max().unwrap_or(0);
                tips.push(index);
            }
        }
        ready_ns
    }

    fn measure_lags(&mut self, ready_ns: &[u64]) {
        let mut queued = Vec::new();
        let mut launched = Vec::new();
        for index in (0..self.operations.len()).step_by((self.operations.len() / LAGS_MEASURED) | 1)
        {
            let handed_ns = self.handed_over_ns(index).unwrap_or(0);
            let lags = if handed_ns > ready_ns[index] { &mut launched } else { &mut queued };
            lags.push(
                self.operations[index].start_ns.saturating_sub(handed_ns.max(ready_ns[index]))
                    as f64,
            );
        }
        let usual = |lags| median(lags).unwrap_or(0.0).min(UNEXPLAINED_NS as f64) as f32;
        self.queued_lag_ns = usual(queued);
        self.launch_lag_ns = usual(launched);
    }

    /// The last operation to end by a time, among the first so many that were launched.
    fn last_ended(&self, ns: u64, launched: usize) -> Option<usize> {
        let ended = &self.by_end[..self.by_end.partition_point(|(end_ns, _)| *end_ns <= ns)];
        ended
            .iter()
            .rev()
            .take(MOST_BRANCHES)
            .map(|(_, index)| *index)
            .find(|index| *index < launched)
    }

    fn launched_before(&self, ns: u64) -> usize {
        self.launches_ns.partition_point(|launch_ns| *launch_ns < ns)
    }

    /// Of each stream, the last operation that the host had handed over before a time.
    pub fn last_of_each(&self, ns: u64) -> impl Iterator<Item = usize> {
        let launched = self.launched_before(ns);
        let is_handed_over =
            move |index: &usize| self.handed_over_ns(*index).is_none_or(|own| own <= ns);
        let last = move |stream: &Vec<usize>| {
            stream[..stream.partition_point(|index| *index < launched)]
                .iter()
                .copied()
                .rfind(is_handed_over)
        };
        self.streams.values().filter_map(last)
    }

    /// The operations of the stream with a number.
    fn stream(&self, number: u32) -> &[usize] {
        self.streams.iter().find(|((_, own), _)| *own == number).map_or(&[], |(_, stream)| stream)
    }

    /// The last operation before the event that is waited for.
    fn before_event(&self, wait: &EventWait) -> Option<usize> {
        let stream = self.stream(wait.awaited_stream);
        let launched = self.launched_before(wait.recorded_ns);
        stream[..stream.partition_point(|index| *index < launched)].last().copied()
    }

    fn event_waits(&self, (from_ns, to_ns): Span) -> impl Iterator<Item = EventWait> + use<'a> {
        let waits = &self.rank.trace.gpus().event_waits;
        let process = self.rank.gpu.process as u32;
        let first_at = |ns| {
            waits.cursor().partition_point(0, |wait| (wait.process, wait.wait_ns) < (process, ns))
        };
        waits.rows(first_at(from_ns)..first_at(to_ns))
    }

    fn order_by_events(&mut self, span: Span) {
        let pair = |wait: EventWait| {
            let stream = self.stream(wait.waiting_stream);
            let launched = self.launched_before(wait.wait_ns);
            let later = *stream.get(stream.partition_point(|index| *index < launched))?;
            let earlier = self.before_event(&wait)?;
            (self.operations[earlier].end_ns <= self.operations[later].start_ns + CLOCK_NS)
                .then_some((later, earlier))
        };
        let pairs = Vec::from_iter(self.event_waits(span).filter_map(pair));
        self.order.extend(pairs);
    }

    /// For traces that lack the events.
    fn order_between_streams(&mut self, ready_ns: &[u64]) {
        let mut last_work = None::<usize>;
        for (index, operation) in self.operations.iter().enumerate() {
            let is_elsewhere = |other: &usize| self.stream_of[*other] != self.stream_of[index];
            // Whatever a collective sends was computed by what was launched before it.
            if self.class(index) == GpuClass::Communication {
                let is_done = |work: &usize| self.operations[*work].end_ns <= operation.start_ns;
                self.order.extend(
                    last_work.filter(is_elsewhere).filter(is_done).map(|work| (index, work)),
                );
            } else {
                last_work = Some(index);
            }
            let ready_ns = ready_ns[index].max(self.handed_over_ns(index).unwrap_or(0));
            let late_ns = operation.start_ns.saturating_sub(ready_ns);
            if late_ns > UNEXPLAINED_NS {
                let explains =
                    |other: &usize| self.operations[*other].end_ns > ready_ns + late_ns / 2;
                let awaited = self.last_ended(operation.start_ns, index).filter(is_elsewhere);
                self.order.extend(awaited.filter(explains).map(|other| (index, other)));
            }
        }
    }

    /// What a call may have waited for: the streams that had run dry when it returned, and what ended last inside it.
    fn awaited_by(&self, (start_ns, end_ns): Span) -> Vec<usize> {
        let is_done = |index: &usize| self.operations[*index].end_ns <= end_ns + CLOCK_NS;
        let last = self.last_ended(end_ns + CLOCK_NS, self.launched_before(start_ns));
        let last = last.filter(|index| self.operations[*index].end_ns > start_ns);
        self.last_of_each(start_ns)
            .filter(|index| is_done(index) && Some(*index) != last)
            .chain(last)
            .collect()
    }

    /// The operation that ended a span in which the GPU ran dry, if one did.
    fn drained_in(&self, span: Span) -> Option<usize> {
        let mut last_of_each = self.last_of_each(span.0);
        let is_near = |index: &usize| {
            let end_ns = self.operations[*index].end_ns;
            (span.1 - (span.1 - span.0) / WAIT_PARTS..=span.1 + CLOCK_NS).contains(&end_ns)
        };
        last_of_each.find(is_near)
    }

    /// The launches that blocked: copies that ran inside their call, and what met a full queue.
    fn blocked_launches(&self) -> Vec<(usize, HostWait)> {
        let launches = self.operations.iter().filter_map(Operation::launch);
        let measured = launches.step_by((self.operations.len() / LAGS_MEASURED) | 1);
        let mut lengths = Vec::from_iter(measured.map(|launch| launch.end_ns - launch.start_ns));
        lengths.sort_unstable();
        // With a full queue most launches block, so the usual one is among the quickest.
        let usual_ns = lengths.get(lengths.len() / 10).copied().unwrap_or(0);
        let mut waits = Vec::new();
        for (index, operation) in self.operations.iter().enumerate() {
            let Some(launch) = operation.launch() else { continue };
            if blocks(self.rank, operation) {
                let pause = Pause::wait((launch.start_ns, launch.end_ns), Doing::Synchronized);
                waits.push((launch.thread, HostWait { pause, awaited: vec![index] }));
            } else if (launch.end_ns - launch.start_ns) as f64 > BLOCKED_LAUNCH * usual_ns as f64 {
                let ended = self.by_end.partition_point(|(end_ns, _)| *end_ns <= launch.end_ns);
                let is_first_of_call = index == 0 || self.launches_ns[index - 1] < launch.start_ns;
                let wait = (launch.start_ns + usual_ns, launch.end_ns);
                let freed = self
                    .last_ended(wait.1, index)
                    .filter(|other| self.operations[*other].end_ns > wait.0);
                if let Some(freed) =
                    freed.filter(|_| is_first_of_call && index >= ended + FULL_QUEUE)
                {
                    waits.push((
                        launch.thread,
                        HostWait { pause: Pause::wait(wait, Doing::Woken), awaited: vec![freed] },
                    ));
                }
            }
        }
        waits
    }

    /// The calls that launch nothing, and waited. Each comes with its thread.
    fn waiting_calls(&self, span: Span) -> Vec<(usize, HostWait)> {
        let gpu = &self.rank.gpu;
        let gpus = self.rank.trace.gpus();
        let may_wait = |call: &Operation| {
            gpu.traits(call).synchronizes || call.duration_ns() >= SHORTEST_WAIT_NS
        };
        let calls = gpu.begun_in(&gpus.calls, span).filter(may_wait);
        let calls = calls.map(|call| {
            (gpus.site(&call).thread, (call.start_ns, call.end_ns), gpu.traits(&call).synchronizes)
        });
        // A recording without the names of calls still has the waits themselves.
        let has_calls = gpus.with_calls.contains(&gpu.process);
        let syncs = gpu
            .begun_in(&gpus.syncs, span)
            .filter(|sync| !has_calls && gpu.traits(sync).synchronizes);
        let syncs = syncs
            .filter_map(|sync| sync.launch())
            .map(|call| (call.thread, (call.start_ns, call.end_ns), true));
        let wait = |(thread, span, synchronizes): (usize, Span, bool)| {
            if self.launches_ns.get(self.launched_before(span.0)) == Some(&span.0) {
                return None;
            }
            let awaited = match self.event_waits((span.0, span.0 + 1)).next() {
                // An event of the default stream also follows the other streams' work.
                Some(wait) if synchronizes => {
                    self.before_event(&wait).into_iter().chain(self.drained_in(span)).collect()
                }
                _ if synchronizes => self.awaited_by(span),
                _ => self.drained_in(span).into_iter().collect(),
            };
            let pause = Pause::wait(span, Doing::Synchronized);
            (!awaited.is_empty()).then_some((thread, HostWait { pause, awaited }))
        };
        calls.chain(syncs).filter_map(wait).collect()
    }

    /// Where no wait was recorded, the host has waited if it went on soon after the GPU ran dry.
    fn unrecorded_waits(&self, until_ns: u64) -> Vec<HostWait> {
        let wait = |(index, own): (usize, &Operation)| {
            let next_ns = self
                .operations
                .get(index + 1)
                .map_or(Some(until_ns), |next| Some(next.launch()?.start_ns));
            let gap = (own.launch()?.end_ns, next_ns?);
            let drained = (gap.1 > gap.0 + SHORTEST_WAIT_NS).then(|| self.drained_in(gap))??;
            let span = (gap.0, self.operations[drained].end_ns.min(gap.1));
            Some(HostWait { pause: Pause::wait(span, Doing::Woken), awaited: vec![drained] })
        };
        self.operations.iter().enumerate().filter_map(wait).collect()
    }

    /// The waits of `threads`, which together are the host.
    pub fn host_waits(&self, span: Span, threads: &HashSet<usize>) -> Vec<HostWait> {
        let mut waits = self.waiting_calls(span);
        waits.extend(self.blocked_launches());
        waits.retain(|(thread, _)| threads.contains(thread));
        let has_syncs = waits.iter().any(|(_, wait)| wait.pause.doing == Doing::Synchronized);
        let mut waits = Vec::from_iter(waits.into_iter().map(|(_, wait)| wait));
        // The host does not wait while one of its threads still launches work.
        for HostWait { pause, .. } in &mut waits {
            let last = self.launched_before(pause.span.1).checked_sub(1);
            let inside = last.filter(|last| self.launches_ns[*last] > pause.span.0);
            let handed_ns = inside.and_then(|last| self.handed_over_ns(last));
            pause.span.0 = handed_ns.map_or(pause.span.0, |ns| ns.min(pause.span.1));
        }
        if !has_syncs {
            waits.extend(self.unrecorded_waits(span.1));
        }
        waits
    }
}
