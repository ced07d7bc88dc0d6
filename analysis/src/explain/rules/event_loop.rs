//! Time in which a handler keeps an asyncio loop from everything else.
//!
//! Any sleep or wait there counts. Computing counts only in long stays, since short ones are a handler's job.

use super::super::finding::{Code, Finding};
use super::context::{Offer, RuleContext};
use crate::job::event_loop::{LoopStack, Turn};
use crate::job::{Span, Spans};
use crate::stacks::Sampled;
use crate::stacks::user_code::is_python;
use nvtx_settings::format::duration;
use nvtx_trace::model::{Samples, Stretch, ThreadSamples};
use nvtx_trace::protocol::sampling::State;

/// Of the time in which the loop has something to do.
const LEAST_SHARE: f64 = 0.1;
const FEWEST_SAMPLES: usize = 10;
/// Computing is long from this time. Where no range shows when a request ends, a busy loop's short
/// handlers look like one, so it takes more.
const LONG_NS: u64 = 20_000_000;
const LONG_WITHOUT_REQUESTS_NS: u64 = 50_000_000;
const FEWEST_IN_LONG_STAY: usize = 3;
/// A script whose one task computes holds up nobody. A loop that comes round this often has others.
const FEWEST_STAYS: usize = 3;
/// Fewer other requests than this are not worth a figure.
const FEWEST_HELD_UP: f64 = 0.1;

/// Consecutive samples in a handler.
#[derive(Default)]
struct Stay {
    /// What they share: how many requests had ended, or with no server, the innermost Python function.
    mark: Option<usize>,
    stretches: Vec<Stretch>,
    serves: bool,
}

/// What holds one thread's loop.
#[derive(Default)]
struct Blocked {
    spans: Vec<Span>,
    sampled: Sampled,
    /// The time in which the loop does not wait for events.
    busy_ns: u64,
}

struct Search<'a> {
    samples: &'a Samples,
    stacks: Vec<LoopStack>,
    time: &'a Spans,
    /// In order. Empty if requests have no ranges.
    request_ends: Vec<u64>,
    /// How many samples of computing make a stay long.
    long_stay: usize,
}

fn waits(state: State) -> bool {
    [State::Sleep, State::Lock, State::Io, State::Other].contains(&state)
}

impl Search<'_> {
    fn mark(&self, own: &ThreadSamples, stretch: &Stretch) -> Option<usize> {
        if !self.request_ends.is_empty() || self.stacks[stretch.stack as usize].serves {
            let now_ns = own.time_ns(stretch.ticks.start);
            return Some(self.request_ends.partition_point(|end_ns| *end_ns <= now_ns));
        }
        let mut functions = self.samples.frames(stretch.stack).map(|frame| frame.function as usize);
        functions.find(|function| is_python(&self.samples.functions[*function]))
    }

    /// Also returns the time in which the loop was busy.
    fn stays(&self, own: &ThreadSamples) -> (Vec<Stay>, u64) {
        let (from_ns, to_ns) = self.time.hull().unwrap_or_default();
        let mut stays = Vec::<Stay>::new();
        let mut is_staying = false;
        let mut busy_ns = 0_u64;
        for stretch in own.stretches(own.ticks_in(from_ns, to_ns)) {
            let stack = self.stacks[stretch.stack as usize];
            if ![Turn::NoLoop, Turn::Alone].contains(&stack.turn) && !stack.awaits_events(&stretch)
            {
                busy_ns = busy_ns.saturating_add(stretch.ns);
            }
            if stack.turn != Turn::Handler {
                is_staying &= stretch.stack == 0;
                continue;
            }
            // A request may end between two samples that are alike.
            let tick_ns = stretch.ns / stretch.ticks.len() as u64;
            for tick in stretch.ticks.clone() {
                let sample = Stretch { ticks: tick..tick + 1, ns: tick_ns, ..stretch };
                let mark = self.mark(own, &sample);
                if !is_staying || stays.last().is_none_or(|stay| stay.mark != mark) {
                    stays.push(Stay { mark, ..Stay::default() });
                }
                is_staying = true;
                if let Some(stay) = stays.last_mut() {
                    stay.serves |= stack.serves;
                    stay.add(sample);
                }
            }
        }
        (stays, busy_ns)
    }

    fn blocked(&self, own: &ThreadSamples) -> Blocked {
        let (stays, busy_ns) = self.stays(own);
        let is_long = |stay: &Stay| stay.computing_samples() >= self.long_stay;
        let has_others = !self.request_ends.is_empty()
            || stays.iter().any(|stay| stay.serves)
            || stays.iter().filter(|stay| is_long(stay)).count() >= FEWEST_STAYS;
        let mut blocked = Blocked { busy_ns, ..Blocked::default() };
        for stay in stays {
            let counts_whole = has_others && is_long(&stay);
            for stretch in stay.stretches.into_iter().filter(|one| counts_whole || waits(one.state))
            {
                blocked.spans.push(own.span(&stretch.ticks));
                blocked.sampled.add_to_callers(self.samples, stretch);
            }
        }
        blocked
    }
}

impl Stay {
    fn add(&mut self, next: Stretch) {
        let is_alike = |last: &&mut Stretch| {
            (last.stack, last.state, last.ticks.end) == (next.stack, next.state, next.ticks.start)
        };
        match self.stretches.last_mut().filter(is_alike) {
            Some(last) => {
                last.ticks.end = next.ticks.end;
                last.ns += next.ns;
            }
            None => self.stretches.push(next),
        }
    }

    /// A wait for a core or for the GIL makes any handler long, and is not its doing.
    fn computing_samples(&self) -> usize {
        let computes = |stretch: &&Stretch| [State::Running, State::Gpu].contains(&stretch.state);
        self.stretches.iter().filter(computes).map(|stretch| stretch.ticks.len()).sum()
    }
}

/// The loop that is blocked the most. Where ranges make the steps, only their thread's time is the job's.
fn most_blocked(context: &RuleContext) -> Option<Blocked> {
    let rank = context.rank;
    let samples = rank.trace.samples();
    let interval_ns = samples.sampler.as_ref()?.interval_ns.max(1);
    let requests = rank.ranges.requests().map_or(&[][..], |kept| &kept.batches);
    // Of a batch of several, only the last one's end is known.
    let are_known = !requests.is_empty() && requests.iter().all(|batch| batch.count == 1);
    let long_ns = if are_known { LONG_NS } else { LONG_WITHOUT_REQUESTS_NS };
    let mut request_ends = Vec::from_iter(requests.iter().map(|batch| batch.end_ns));
    request_ends.sort_unstable();
    let search = Search {
        samples,
        stacks: LoopStack::by_stack(samples)?,
        time: &context.time,
        request_ends,
        long_stay: ((long_ns / interval_ns) as usize).max(FEWEST_IN_LONG_STAY),
    };
    let has_step_range = rank.steps.as_ref().is_some_and(|steps| steps.name.kind.is_range());
    let is_candidate = |own: &&ThreadSamples| match has_step_range {
        true => Some(own.thread) == rank.thread,
        false => rank.members.processes.contains(&rank.trace.track_groups[own.thread].process),
    };
    let each = samples.threads.iter().filter(is_candidate).map(|own| search.blocked(own));
    each.max_by_key(|blocked| blocked.sampled.samples)
        .filter(|blocked| blocked.sampled.samples >= FEWEST_SAMPLES as u64)
}

/// What the loop's other work loses.
fn loss_in_words(context: &RuleContext, blocked: &Spans) -> String {
    let Some(requests) = context.rank.ranges.requests() else {
        return "Every other request or task on that loop waits meanwhile.".into();
    };
    // One of the open requests is the one that blocks.
    let own_ns = requests.spans().and(blocked).total_ns() as f64;
    let lost_ns = requests.ns_in(blocked, |batch| batch.total_ns) - own_ns;
    let others = lost_ns / blocked.total_ns() as f64;
    if others < FEWEST_HELD_UP {
        return "A request that comes meanwhile waits unread, and its range does not show that."
            .into();
    }
    let count: u64 = requests.batches.iter().map(|batch| u64::from(batch.count)).sum();
    let latency_ns: f64 = requests.batches.iter().map(|batch| batch.total_ns as f64).sum();
    format!(
        "Meanwhile {others:.1} other requests are open on average. That adds {} to the mean request, which takes {}.",
        duration(lost_ns / count as f64),
        duration(latency_ns / count as f64),
    )
}

pub fn blocked_event_loop(context: &mut RuleContext) -> Option<Finding> {
    let Blocked { spans, sampled, busy_ns } = most_blocked(context)?;
    let spans = Spans::from(spans).and(&context.time);
    let offer = Offer::measured(context.ledger.offer(|_, _| spans.clone()));
    let cost = context.take(offer, LEAST_SHARE * context.share(busy_ns))?;

    let place = sampled.top_place(context.rank.trace.samples()).map(|(place, _)| place);
    let function = place.as_ref().map(|place| format!(", mostly in {}", place.title()));
    let waiting = State::ALL.into_iter().filter(|state| waits(*state));
    let waiting_ns: u64 = waiting.clone().map(|state| sampled.states.of(state)).sum();
    let wait = waiting.max_by_key(|state| sampled.states.of(*state));
    let wait = wait.filter(|_| waiting_ns > sampled.states.total_ns() / 2);
    let message = format!(
        "Handlers hold the event loop for {}{}, {}. {}",
        duration(spans.total_ns() as f64),
        function.unwrap_or_default(),
        wait.map_or("computing", |state| if state == State::Other {
            "waiting"
        } else {
            state.title()
        }),
        loss_in_words(context, &spans),
    );
    let advice = match wait {
        Some(_) => {
            "Await an asynchronous version of that call, or move it to a thread: await asyncio.to_thread(f)."
        }
        None => {
            "Compute off the loop: await asyncio.to_thread(f) if the work releases the GIL, as NumPy's does, or else loop.run_in_executor \
                with a ProcessPoolExecutor."
        }
    };
    let finding = context.finding(Code::BlockedEventLoop, &cost, message, advice);
    Some(Finding { place: place.unwrap_or_default(), ..finding })
}
