//! The line or function of the user's that holds the most of some time.
//!
//! Running the model is what a job is for, so that time counts only where one line or one operator has
//! most of it.

use crate::job::roles::{self, Activity, Call, LoopFrame};
use crate::job::{Rank, Spans, frames};
use crate::stacks::user_code::{UserStack, is_python, is_top_level};
use crate::stacks::{Place, States, call_title, heaviest};
use foldhash::{HashMap, HashSet};
use nvtx_trace::model::Samples;
use nvtx_trace::protocol::sampling::{Function, Stack, State};

/// Fewer samples in one place may be chance.
const FEWEST_SAMPLES: u64 = 10;

/// What the code at a hot spot does, which decides the advice.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Python,
    Native,
    LibraryCall,
    RowByRow,
    /// One operator or line inside a model.
    InModel,
    AwaitingWorkers,
    Waiting,
}

pub struct HotSpot {
    pub place: Place,
    /// Whether the time is the whole function's, because no line has most of it.
    pub is_spread: bool,
    pub spans: Spans,
    pub state: State,
    pub work: Work,
}

/// How a stack stands to the model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Layer {
    Outside,
    /// The user's line is in a module's `forward`.
    InForward,
    /// The user's line calls a module, a backward pass or an optimizer.
    CallsModel,
}

/// What time is added up by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Subject {
    layer: Layer,
    function: u32,
    line: u32,
    /// On a line that runs the model: the operator, or the library's function that does something else.
    below: Option<String>,
}

struct Seen<'a> {
    number: u32,
    stack: UserStack<'a>,
    state: State,
    ns: u64,
    layer: Layer,
}

fn any(samples: &Samples, frames: &[&Stack], test: impl Fn(&Function) -> bool) -> bool {
    frames.iter().any(|frame| test(&samples.functions[frame.function as usize]))
}

impl<'a> Seen<'a> {
    /// `None` for a wait whose cause is elsewhere: the GPU, another rank, or a server's next request.
    fn of(samples: &'a Samples, number: u32, state: State, ns: u64) -> Option<Self> {
        let stack = UserStack::of(samples, number).filter(|_| state != State::Gpu)?;
        let calls =
            |call| any(samples, &stack.called, |function| roles::call_of(function) == Some(call));
        if calls(Call::Communication) || state == State::Io && calls(Call::AwaitingRequests) {
            return None;
        }
        // A server's own work lies below the line that started it, which is not its cause.
        if any(samples, &stack.called, |function| {
            roles::loop_frame(function) == Some(LoopFrame::Runs)
        }) {
            return None;
        }
        let layer = if any(samples, &stack.called, frames::runs_model) {
            Layer::CallsModel
        } else if any(samples, &stack.callers, frames::calls_forward) {
            Layer::InForward
        } else {
            Layer::Outside
        };
        Some(Self { number, stack, state, ns, layer })
    }
}

/// The lines and functions that are on the stack while the model runs.
#[derive(Default)]
struct AroundModel {
    lines: HashSet<(u32, u32)>,
    functions: HashSet<u32>,
}

impl AroundModel {
    fn of(samples: &Samples, all: &[Seen]) -> Self {
        let mut around = Self::default();
        for seen in all.iter().filter(|seen| seen.layer != Layer::Outside) {
            let frames = Vec::from_iter(samples.frames(seen.number));
            let runs_model =
                |frame: &&Stack| frames::runs_model(&samples.functions[frame.function as usize]);
            for frame in frames.into_iter().skip_while(|frame| !runs_model(frame)) {
                around.lines.insert((frame.function, frame.line));
                around.functions.insert(frame.function);
            }
        }
        around
    }

    /// `None` for time that is only the model's.
    fn subject(&self, samples: &Samples, seen: &Seen) -> Option<Subject> {
        let UserStack { function, line, ref called, .. } = seen.stack;
        let below = match seen.layer {
            Layer::CallsModel => Some(
                seen.stack.operator(samples).filter(|name| !frames::is_models_own_work(name))?,
            ),
            // A model sleeps or takes a lock only to wait for its device or its threads.
            Layer::InForward if [State::Sleep, State::Lock].contains(&seen.state) => return None,
            // A library's own loop, such as a trainer's, does many things on the user's one line.
            Layer::Outside if self.lines.contains(&(function, line)) => {
                let is_other_work = |number: &u32| {
                    is_python(&samples.functions[*number as usize])
                        && !self.functions.contains(number)
                };
                Some(call_title(
                    samples,
                    called.iter().map(|frame| frame.function).find(is_other_work)?,
                ))
            }
            _ => None,
        };
        Some(Subject { layer: seen.layer, function, line, below })
    }
}

fn work_of(samples: &Samples, chosen: &[&Seen], place: &Place, state: State) -> Work {
    let total_ns: u64 = chosen.iter().map(|seen| seen.ns).sum();
    let mostly_calls = |test: fn(&Function) -> bool| {
        let calling = chosen.iter().filter(|seen| any(samples, &seen.stack.called, test));
        calling.map(|seen| seen.ns).sum::<u64>() > total_ns / 2
    };
    let waits = ![State::Running, State::Runnable, State::Gil].contains(&state);
    if waits {
        if mostly_calls(frames::is_of_pool) { Work::AwaitingWorkers } else { Work::Waiting }
    } else if chosen[0].layer != Layer::Outside {
        Work::InModel
    } else if mostly_calls(frames::goes_row_by_row) {
        Work::RowByRow
    } else if place.call.is_some() {
        Work::LibraryCall
    } else if is_python(&samples.functions[chosen[0].stack.function as usize]) {
        Work::Python
    } else {
        Work::Native
    }
}

/// The samples of the rank's thread in these times that are in the user's code, and import no library.
fn seen_in<'a>(rank: &Rank<'a>, times: &Spans) -> Vec<Seen<'a>> {
    let samples = rank.trace.samples();
    let mut sums = HashMap::<(u32, State), u64>::default();
    rank.for_each_stretch(times, |stretch| {
        *sums.entry((stretch.stack, stretch.state)).or_default() += stretch.ns
    });
    let all =
        sums.into_iter().filter_map(|((stack, state), ns)| Seen::of(samples, stack, state, ns));
    all.filter(|seen| {
        !any(samples, &seen.stack.called, |function| Activity::Importing.is_shown_by(function))
    })
    .collect()
}

impl HotSpot {
    pub fn of(rank: &Rank, times: &Spans) -> Option<Self> {
        let samples = rank.trace.samples();
        let interval_ns = samples.sampler.as_ref()?.interval_ns;
        let all = seen_in(rank, times);
        let around = AroundModel::of(samples, &all);
        let subjects = Vec::from_iter(
            all.iter().filter_map(|seen| Some((around.subject(samples, seen)?, seen))),
        );
        let mut lines = HashMap::<&Subject, u64>::default();
        subjects.iter().for_each(|(subject, seen)| *lines.entry(subject).or_default() += seen.ns);

        // The lines of a function count together if none has most of its time, unless it holds the loop.
        let mut functions = HashMap::<u32, (u64, u64)>::default();
        let can_spread = |subject: &Subject| {
            subject.layer == Layer::Outside
                && !around.functions.contains(&subject.function)
                && !is_top_level(&samples.functions[subject.function as usize])
        };
        for (subject, ns) in lines.iter().filter(|(subject, _)| can_spread(subject)) {
            let (total_ns, most_ns) = functions.entry(subject.function).or_default();
            *total_ns += ns;
            *most_ns = *ns.max(most_ns);
        }
        let is_spread = |subject: &Subject| {
            can_spread(subject) && {
                let (total_ns, most_ns) = functions[&subject.function];
                most_ns <= total_ns / 2
            }
        };
        let key = |subject: &Subject| Subject {
            line: if is_spread(subject) { 0 } else { subject.line },
            ..subject.clone()
        };
        let model_ns: u64 =
            all.iter().filter(|seen| seen.layer != Layer::Outside).map(|seen| seen.ns).sum();
        let candidates = lines
            .iter()
            .filter(|(subject, ns)| subject.layer == Layer::Outside || **ns > model_ns / 2);
        let (top, _) = heaviest(candidates.map(|(subject, ns)| (key(subject), *ns)))
            .filter(|(_, ns)| *ns >= FEWEST_SAMPLES.saturating_mul(interval_ns))?;

        let chosen = subjects.iter().filter(|(subject, _)| key(subject) == top);
        let chosen = Vec::from_iter(chosen.map(|(_, seen)| *seen));
        let stacks = Vec::from_iter(chosen.iter().map(|seen| (seen.stack.clone(), seen.ns)));
        let mut place = Place::in_function(samples, top.function, &stacks);
        place.call = top.below.clone().or(place.call);
        let mut states = States::default();
        chosen.iter().for_each(|seen| states.add(seen.state, seen.ns));
        let state = states.largest();
        let members = HashSet::from_iter(chosen.iter().map(|seen| (seen.number, seen.state)));
        Some(Self {
            spans: rank
                .seen(|stretch| members.contains(&(stretch.stack, stretch.state)))
                .and(times),
            is_spread: is_spread(&top),
            work: work_of(samples, &chosen, &place, state),
            place,
            state,
        })
    }

    /// Such as `in tokenize, at prepare.py:12, running`.
    pub fn in_words(&self) -> String {
        let title = self.place.title();
        let line =
            self.place.file_and_line().filter(|_| !self.is_spread && self.place.line.is_some());
        let place = match line {
            Some(line) if line == title => format!("at {line}"),
            Some(line) => format!("in {title}, at {line}"),
            None => format!("in {title}"),
        };
        let call = self.place.call.as_ref().filter(|_| !self.is_spread);
        let call = call.map(|call| format!(", in {call}")).unwrap_or_default();
        format!("{place}{call}, {}", self.state.title())
    }

    pub fn advice(&self) -> &'static str {
        match self.work {
            Work::Python => {
                "That is the interpreter's own work. Do it on whole arrays, keep its results, or do it less often."
            }
            Work::Native => {
                "Check that it is built with optimisation, goes through memory in order and is vectorised. Then share it among threads."
            }
            Work::LibraryCall => {
                "Call it less often or on less data, keep its results, or find a cheaper way to the same answer."
            }
            Work::RowByRow => "It calls Python for each row. Work on whole columns instead.",
            Work::InModel => {
                "It takes longer than the rest of the model. Use a cheaper operation there, or give it less data."
            }
            Work::AwaitingWorkers => {
                "Make the workers' task cheaper, use more of them, or give them the next task before waiting."
            }
            Work::Waiting => "Wait less often, for several things at once, or in the background.",
        }
    }
}
