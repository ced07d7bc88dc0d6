//! What the samples show a silent thread doing at the end of its silence.

use crate::job::Span;
use crate::job::roles::{self, Call};
use crate::keyed::Keyed;
use crate::stacks::user_code::is_own_source;
use foldhash::{HashMap, HashSet};
use nvtx_trace::model::{Samples, Stretch, ThreadSamples, Trace};
use nvtx_trace::protocol::sampling::{Stack, State};
use serde::{Deserialize, Serialize};

/// The samples of this much time are looked at, so that a signal's handler does not hide the place.
const WINDOW_NS: u64 = 1_000_000_000;
/// A thread with this share of those samples in one place stays there. Else it is at work.
const STAYING_SHARE: f64 = 0.6;
/// Another thread is at work if it runs for this share of that time.
const WORKING_SHARE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    /// It is in a library's collective, send or receive. Many of those spin.
    Communicates,
    /// It reads a socket, whose other end may be a rank.
    Receives,
    WaitsForGpu,
    AwaitsRequests,
    /// It waits on a queue or a condition.
    AwaitsWork,
    Locked,
    Sleeps,
    Runs,
    #[serde(other)]
    Blocked,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LastStack {
    pub doing: Doing,
    /// The library's call in which it communicates.
    pub call: Option<String>,
    /// The program's own function, which made that call.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// No earlier sample shows the thread in that call, or with no call, at that line.
    pub is_new: bool,
    /// Since when no sample shows it anywhere else.
    pub since_ns: u64,
}

/// A place in the program, with functions by their numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Spot {
    doing: Doing,
    call: Option<u32>,
    function: Option<u32>,
    /// Zero if it is not known, or the thread runs.
    line: u32,
}

fn runs(state: State) -> bool {
    [State::Running, State::Runnable, State::Gil].contains(&state)
}

impl Spot {
    fn of(samples: &Samples, state: State, stack: u32) -> Self {
        let function = |frame: &Stack| &samples.functions[frame.function as usize];
        let frames = Vec::from_iter(samples.frames(stack));
        let calls = Vec::from_iter(frames.iter().map(|frame| roles::call_of(function(frame))));
        let call = calls.iter().rposition(|call| *call == Some(Call::Communication));
        let callers = call.map_or(0, |depth| depth + 1)..frames.len();
        let has_source = |depth: &usize| is_own_source(function(frames[*depth]));
        let is_own = |depth: &usize| !function(frames[*depth]).is_system;
        let own = callers.clone().find(has_source).or_else(|| callers.clone().find(is_own));
        // An event loop is on the stack while its handlers run too. Only what lies deeper counts.
        let is_in = |call| calls[..own.unwrap_or(calls.len())].contains(&Some(call));
        let doing = match state {
            _ if call.is_some() => Doing::Communicates,
            _ if runs(state) => Doing::Runs,
            State::Gpu => Doing::WaitsForGpu,
            State::Sleep => Doing::Sleeps,
            State::Io if is_in(Call::AwaitingRequests) => Doing::AwaitsRequests,
            State::Io if is_in(Call::Receiving) => Doing::Receives,
            State::Lock if is_in(Call::AwaitingWork) => Doing::AwaitsWork,
            State::Lock => Doing::Locked,
            _ => Doing::Blocked,
        };
        let own = own.map(|depth| frames[depth]);
        Self {
            doing,
            call: call.map(|depth| frames[depth].function),
            function: own.map(|frame| frame.function),
            line: own.filter(|_| doing != Doing::Runs).map_or(0, |frame| frame.line),
        }
    }

    /// Whether a sample here shows that `other` is no new place.
    fn is_precedent_of(&self, other: &Self) -> bool {
        match other.call {
            Some(_) => self.call == other.call,
            None => self == other,
        }
    }
}

/// A thread's samples with whole stacks, each with the time for which it stands.
fn stretches_in<'a>(
    samples: &'a Samples,
    own: &'a ThreadSamples,
    (from_ns, to_ns): Span,
) -> impl Iterator<Item = (Span, Stretch)> + 'a {
    let stretches = own.stretches(own.ticks_in(from_ns, to_ns));
    let whole = stretches.filter(|one| one.stack != 0 && !samples.is_truncated(one.stack));
    whole.map(|one| ((own.time_ns(one.ticks.start), own.time_ns(one.ticks.end - 1)), one))
}

/// The last part of a silence that has samples. Those of a running job come a little late.
fn window(own: &ThreadSamples, (from_ns, to_ns): Span) -> Option<Span> {
    let last_tick = own.all_ticks().next_back()?;
    let end_ns = to_ns.min(own.time_ns(last_tick) + 1);
    Some((from_ns.max(end_ns.saturating_sub(WINDOW_NS)), end_ns)).filter(|span| span.0 < span.1)
}

/// The state and stack that most of the last samples of a silence have.
pub fn last_sample(samples: &Samples, thread: usize, silence: Span) -> Option<(State, u32)> {
    let own = samples.of_thread(thread).last()?;
    let mut times = Keyed::<_, u64>::default();
    for (_, one) in stretches_in(samples, own, window(own, silence)?) {
        *times.entry((one.state, one.stack)).or_default() += one.ns;
    }
    times.into_iter().max_by_key(|(_, ns)| *ns).map(|(sample, _)| sample)
}

/// Whether a rank's other threads or processes were at work at the end of its thread's silence.
pub(super) fn others_work(
    trace: &Trace,
    (own, processes): (usize, &[usize]),
    (from_ns, to_ns): Span,
) -> bool {
    let from_ns = from_ns.max(to_ns.saturating_sub(WINDOW_NS));
    let least_ns = (WORKING_SHARE * (to_ns - from_ns) as f64) as u64;
    let works = |thread: usize| {
        let stretches = trace.samples().between(thread, from_ns, to_ns);
        let running_ns: u64 = stretches.filter(|one| runs(one.state)).map(|one| one.ns).sum();
        running_ns > least_ns || trace.track_groups[thread].last_ns > from_ns + least_ns
    };
    let is_other =
        |thread: &usize| *thread != own && processes.contains(&trace.track_groups[*thread].process);
    (0..trace.track_groups.len()).filter(is_other).any(works)
}

impl LastStack {
    pub(super) fn of(samples: &Samples, thread: usize, silence: Span) -> Option<Self> {
        let own = samples.of_thread(thread).last()?;
        let window = window(own, silence)?;
        let mut spots = HashMap::<(State, u32), Spot>::default();
        let mut spot_of = |one: &Stretch| {
            let spot = || Spot::of(samples, one.state, one.stack);
            *spots.entry((one.state, one.stack)).or_insert_with(spot)
        };
        let mut times = Keyed::<Spot, u64>::default();
        for (_, one) in stretches_in(samples, own, window) {
            *times.entry(spot_of(&one)).or_default() += one.ns;
        }
        let all_ns: u64 = times.values().sum();
        let (spot, spot_ns) = times.into_iter().max_by_key(|(_, ns)| *ns)?;

        // The last unbroken stay at that spot, and the spots before the silence.
        let mut stay = window;
        let mut is_staying = false;
        let mut earlier = HashSet::default();
        for (span, one) in stretches_in(samples, own, (0, window.1)) {
            let here = spot_of(&one);
            if here == spot {
                stay = (if is_staying { stay.0 } else { span.0 }, span.1);
            }
            is_staying = here == spot;
            if span.1 < silence.0 {
                earlier.insert(here);
            }
        }
        // A thread that goes in and out of a library's call gets on, however long it spends there.
        let stayed_ns = if spot.call.is_some() { stay.1 - stay.0 } else { spot_ns };
        let stays = stayed_ns as f64 >= STAYING_SHARE * all_ns as f64;
        let function = spot.function.map(|number| &samples.functions[number as usize]);
        let call_name = |number| roles::call_name(&samples.title(number)).to_owned();
        Some(Self {
            doing: if stays { spot.doing } else { Doing::Runs },
            call: spot.call.filter(|_| stays).map(call_name),
            function: spot.function.map(|number| samples.title(number)),
            file: function.and_then(|function| function.file.clone()),
            line: Some(spot.line).filter(|line| stays && *line != 0),
            is_new: !earlier.iter().any(|before| before.is_precedent_of(&spot)),
            since_ns: stay.0,
        })
    }
}
