//! The states and stacks that the sampler saw.
//!
//! A sample belongs to the instant of its tick, and stands for the time since the tick before. So a
//! range that is shorter than that gets its true share over many instances.
//!
//! Reading a sample takes time, in which its thread runs on. So a stack belongs only to a range that
//! lasts until the reading is over.

use crate::index::{Runs, SampleIndex, SampleReading, Ticks};
use foldhash::HashMap;
use nvtx_protocol::sampling::{Function, Stack, State, TRUNCATED};
use serde::Serialize;
use std::ops::Range;
use std::sync::Arc;

/// A state is read at the tick, before any stack. After a longer reading than this, the sampler may
/// have been held up before it got to the state, too.
const PROMPT_READING_NS: u64 = 500_000;

#[derive(Default)]
pub struct Samples {
    pub functions: Vec<Function>,
    /// A stack's number is one more than its index, and more than its caller's.
    pub stacks: Vec<Stack>,
    /// In order of their track groups.
    pub threads: Vec<ThreadSamples>,
    pub sampler: Option<SamplerSummary>,
    /// The program was running already, so the trace has neither its start nor its end.
    pub is_attached: bool,
    /// The thread that asked for a block of its code to be sampled.
    pub block_tid: Option<u32>,
    /// By stack: its innermost function that is not the system's, if it has one.
    own_functions: Vec<Option<u32>>,
}

/// Over all of a trace's samplers.
#[derive(Clone, Serialize)]
pub struct SamplerSummary {
    pub method: String,
    pub interval_ns: u64,
    pub ticks: u64,
    /// This and `cpu_ns` are unknown for a part of a trace.
    pub lost_ticks: Option<u64>,
    pub cpu_ns: Option<u64>,
}

pub struct ThreadSamples {
    /// The index of its track group.
    pub thread: usize,
    pub(super) ticks: Arc<Ticks>,
    /// The trace's time, less the monotonic clock's.
    pub(super) offset_ns: i64,
    pub(super) runs: Runs,
}

/// Consecutive samples that are alike.
pub struct Stretch {
    pub state: State,
    /// Zero if it was not seen.
    pub stack: u32,
    pub ticks: Range<u32>,
    /// The time that they stand for.
    pub ns: u64,
}

impl ThreadSamples {
    pub fn time_ns(&self, tick: u32) -> u64 {
        self.ticks.times[tick as usize].saturating_add_signed(self.offset_ns)
    }

    fn covered_ns(&self, ticks: &Range<u32>) -> u64 {
        let before =
            |tick: u32| tick.checked_sub(1).map_or(0, |last| self.ticks.covered_ns[last as usize]);
        before(ticks.end) - before(ticks.start)
    }

    pub fn all_ticks(&self) -> Range<u32> {
        self.runs.all.first().map_or(0, |run| run.first_tick)
            ..self.runs.all.last().map_or(0, |run| run.first_tick)
    }

    /// The ticks from `from_ns` until before `to_ns`.
    fn ticks_begun_in(&self, from_ns: u64, to_ns: u64) -> Range<u32> {
        let is_before = |ns: u64| move |time: &u64| time.saturating_add_signed(self.offset_ns) < ns;
        let first = self.ticks.times.partition_point(is_before(from_ns));
        let rest = &self.ticks.times[first..];
        let count = if rest.first().is_some_and(is_before(to_ns)) {
            rest.partition_point(is_before(to_ns))
        } else {
            0
        };
        first as u32..(first + count) as u32
    }

    fn end_ns(&self, reading: &SampleReading) -> u64 {
        self.time_ns(reading.tick).saturating_add(reading.ns())
    }

    /// The first of `ticks` whose reading was not over before `to_ns`.
    fn first_unfinished(&self, ticks: &Range<u32>, to_ns: u64) -> Option<SampleReading> {
        if ticks.is_empty() {
            return None;
        }
        let mut readings = self.runs.readings.cursor();
        let is_over = |one: &SampleReading| one.tick < ticks.start || self.end_ns(one) < to_ns;
        let first = readings.partition_point(0, is_over);
        readings.get(first).filter(|one| one.tick < ticks.end)
    }

    /// The ticks whose samples were read wholly from `from_ns` until before `to_ns`.
    pub fn ticks_in(&self, from_ns: u64, to_ns: u64) -> Range<u32> {
        let begun = self.ticks_begun_in(from_ns, to_ns);
        begun.start..self.first_unfinished(&begun, to_ns).map_or(begun.end, |one| one.tick)
    }

    /// A sample whose reading outlasts the time has no stack. It keeps its state if the reading was
    /// prompt, or else short ranges would have too few samples of threads that run.
    fn between(&self, from_ns: u64, to_ns: u64) -> impl Iterator<Item = Stretch> {
        let begun = self.ticks_begun_in(from_ns, to_ns);
        let unfinished = self.first_unfinished(&begun, to_ns);
        let end = unfinished.map_or(begun.end, |one| one.tick);
        let prompt = unfinished.filter(|one| one.ns() <= PROMPT_READING_NS).into_iter();
        let states = prompt.flat_map(|one| self.stretches(one.tick..one.tick + 1));
        self.stretches(begun.start..end).chain(states.map(|one| Stretch { stack: 0, ..one }))
    }

    pub fn stretches(&self, ticks: Range<u32>) -> impl Iterator<Item = Stretch> {
        let Range { start, end } = ticks;
        let mut cursor = self.runs.all.cursor();
        let first = if start < end {
            cursor.partition_point(0, |run| run.first_tick <= start).saturating_sub(1)
        } else {
            self.runs.all.len()
        };
        let mut runs = cursor.rows(first..usize::MAX).peekable();
        let pairs = std::iter::from_fn(move || Some((runs.next()?, runs.peek()?.first_tick)));
        pairs.take_while(move |(run, _)| run.first_tick < end).filter_map(move |(run, until)| {
            let ticks = run.first_tick.max(start)..until.min(end);
            Some(Stretch {
                state: run.state()?,
                stack: run.stack,
                ns: self.covered_ns(&ticks),
                ticks,
            })
        })
    }

    /// For drawing: from halfway before the first tick to halfway after the last.
    pub fn span(&self, ticks: &Range<u32>) -> (u64, u64) {
        let half = |tick: u32| self.covered_ns(&(tick..tick + 1)) / 2;
        let start_of = |tick: u32| self.time_ns(tick).saturating_sub(half(tick));
        let last = ticks.end - 1;
        let next = Some(ticks.end).filter(|next| (*next as usize) < self.ticks.times.len());
        let follows = |next: &u32| self.time_ns(*next) - self.time_ns(last) <= 2 * half(*next) + 1;
        (
            start_of(ticks.start),
            next.filter(follows).map_or(self.time_ns(last) + half(last), start_of),
        )
    }

    /// Whether it was seen in only one wait.
    pub fn is_idle(&self) -> bool {
        self.runs.all.len() == 2
            && self.runs.all.first().and_then(|run| run.state()) > Some(State::Runnable)
    }
}

impl Samples {
    pub(super) fn finish(&mut self, index: SampleIndex, is_cut_out: bool) {
        (self.functions, self.stacks) =
            (index.functions.into_iter().collect(), index.stacks.into_iter().collect());
        self.threads.sort_by_key(|own| own.thread);
        self.join_functions();
        self.own_functions.push(None);
        for &Stack { caller, function, .. } in &self.stacks {
            let own =
                Some(function).filter(|function| !self.functions[*function as usize].is_system);
            self.own_functions.push(own.or(self.own_functions[caller as usize]));
        }
        for one in index.samplers.into_values().filter(|one| one.tick_count > 0) {
            self.is_attached |= one.sampler.attached;
            self.block_tid = self.block_tid.or(one.sampler.block_tid);
            let (method, interval_ns) = (one.sampler.method, one.sampler.interval_ns);
            let all = self.sampler.get_or_insert(SamplerSummary {
                method,
                interval_ns,
                ticks: 0,
                lost_ticks: (!is_cut_out).then_some(0),
                cpu_ns: (!is_cut_out).then_some(0),
            });
            all.ticks += one.tick_count;
            all.lost_ticks = all.lost_ticks.map(|sum| sum.saturating_add(one.cost.lost_ticks));
            all.cpu_ns = all.cpu_ns.map(|sum| sum.saturating_add(one.cost.cpu_ns));
        }
    }

    /// The sampler names a function without its file while it is still reading the debug information.
    /// This joins those samples to the later ones, where only one function can be meant.
    fn join_functions(&mut self) {
        let mut with_file = HashMap::default();
        for (number, Function { name, module, file, .. }) in self.functions.iter().enumerate() {
            if file.is_some() {
                let make_ambiguous = |known: &mut Option<u32>| *known = None;
                with_file
                    .entry((name, module))
                    .and_modify(make_ambiguous)
                    .or_insert(Some(number as u32));
            }
        }
        for stack in &mut self.stacks {
            let Function { name, module, file, .. } = &self.functions[stack.function as usize];
            if file.is_none()
                && let Some(Some(number)) = with_file.get(&(name, module))
            {
                stack.function = *number;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Mostly one. There are more if a tid was used again.
    pub fn of_thread(&self, thread: usize) -> &[ThreadSamples] {
        let rest = &self.threads[self.threads.partition_point(|own| own.thread < thread)..];
        &rest[..rest.iter().take_while(|own| own.thread == thread).count()]
    }

    /// A thread's samples from `from_ns` until before `to_ns`.
    pub fn between(
        &self,
        thread: usize,
        from_ns: u64,
        to_ns: u64,
    ) -> impl Iterator<Item = Stretch> {
        self.of_thread(thread).iter().flat_map(move |own| own.between(from_ns, to_ns))
    }

    /// Whether one of a thread's samples was read wholly within `times`.
    pub fn has_one_within(&self, thread: usize, times: Range<u64>) -> bool {
        let has_one = |own: &ThreadSamples| {
            own.stretches(own.ticks_in(times.start, times.end)).next().is_some()
        };
        self.of_thread(thread).iter().any(has_one)
    }

    /// The innermost first.
    pub fn frames(&self, stack: u32) -> impl Iterator<Item = &Stack> {
        let numbered = |number: u32| self.stacks.get(number.checked_sub(1)? as usize);
        std::iter::successors(numbered(stack), move |frame| numbered(frame.caller))
    }

    /// The function that a sample is charged to: the innermost that is not the system's, or else the
    /// innermost of Python's, or else the innermost.
    pub fn own_function(&self, stack: u32) -> Option<u32> {
        let is_python = |frame: &&Stack| {
            self.functions[frame.function as usize]
                .file
                .as_ref()
                .is_some_and(|file| file.ends_with(".py"))
        };
        let innermost = || self.frames(stack).find(is_python).or(self.frames(stack).next());
        self.own_functions[stack as usize].or_else(|| Some(innermost()?.function))
    }

    pub fn is_truncated(&self, stack: u32) -> bool {
        self.frames(stack)
            .last()
            .is_some_and(|root| self.functions[root.function as usize].name == TRUNCATED)
    }

    /// With its class, if it has one.
    pub fn title(&self, function: u32) -> String {
        let Function { name, scope, .. } = &self.functions[function as usize];
        scope.as_ref().map_or_else(|| name.clone(), |scope| format!("{scope}.{name}"))
    }

    /// The outermost first.
    pub fn titles(&self, stack: u32) -> Vec<String> {
        let mut titles: Vec<_> =
            self.frames(stack).map(|frame| self.title(frame.function)).collect();
        titles.reverse();
        titles
    }
}
