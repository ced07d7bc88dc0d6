//! What sets slow steps apart from usual ones: a range, a function and a state.

use crate::job::{DeviceTime, KeptName, Placement, Rank, Spans, Step};
use crate::stacks::{Place, Sampled};
use nvtx_trace::protocol::sampling::State;

/// A cause holds at least this share of the difference.
const LEAST_PART: f64 = 0.3;
/// A function is named from this many samples.
const FEWEST_SAMPLES: u64 = 3;

#[derive(Default)]
pub struct Contrast<'a> {
    /// The GPU has more to do in the slow steps.
    pub is_gpu_work: bool,
    is_gpu_idle: bool,
    pub range: Option<&'a KeptName>,
    is_between_steps: bool,
    pub place: Option<Place>,
    state: Option<State>,
}

/// The slow steps, or the usual ones.
struct Side {
    time: Spans,
    count: f64,
    gaps_ns: u64,
    sampled: Sampled,
}

impl Side {
    fn of(rank: &Rank, working: &Spans, steps: &[&Step]) -> Self {
        let time = Spans::from_iter(steps.iter().map(|step| step.span)).and(working);
        Self {
            count: steps.iter().map(|step| step.count).sum::<u64>().max(1) as f64,
            gaps_ns: steps.iter().map(|step| time.ns_inside(step.gap())).sum(),
            sampled: rank.sampled(&time),
            time,
        }
    }
}

/// The candidate that has grown the most, if that is by more than `least_ns`.
fn most_grown<T>(candidates: impl Iterator<Item = (T, f64)>, least_ns: f64) -> Option<T> {
    let grown = candidates.filter(|(_, ns)| *ns > least_ns);
    grown.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(candidate, _)| candidate)
}

impl<'a> Contrast<'a> {
    pub fn of(rank: &'a Rank, devices: &[DeviceTime], slow: &[&Step], usual: &[&Step]) -> Self {
        let working = rank.working_time();
        let [slow, usual] = [slow, usual].map(|steps| Side::of(rank, &working, steps));
        let growth = |ns: &dyn Fn(&Side) -> f64| ns(&slow) / slow.count - ns(&usual) / usual.count;
        let least_ns = LEAST_PART * growth(&|side| side.time.total_ns() as f64);

        let idle_ns = |side: &Side| {
            devices.iter().map(|device| device.idle.and(&side.time).total_ns() as f64).sum::<f64>()
                / devices.len() as f64
        };
        let is_gpu_work = !devices.is_empty() && growth(&idle_ns) < least_ns;
        // What the host did meanwhile says nothing of steps that are timed on the GPU.
        if is_gpu_work && rank.steps.as_ref().is_some_and(|steps| steps.is_on_gpu) {
            return Self { is_gpu_work, ..Self::default() };
        }
        let has_own_range = rank.steps.as_ref().is_some_and(|steps| steps.has_own_range());
        let ranges = rank
            .ranges
            .names
            .iter()
            .filter(|kept| kept.placement != Placement::Step || !has_own_range);
        let ranges = ranges
            .map(|kept| (kept, growth(&|side| kept.ns_in(&side.time, |batch| batch.self_ns))));
        let (in_libraries, own_ranges): (Vec<_>, Vec<_>) =
            ranges.partition(|(kept, _)| kept.is_library);
        let function_ns = |side: &Side, function: u32| {
            side.sampled.functions.get(&function).copied().unwrap_or(0) as f64
        };
        let functions = slow.sampled.top_functions().into_iter();
        let functions =
            functions.map(|(function, _)| (function, growth(&|side| function_ns(side, function))));
        let states =
            State::ALL.map(|state| (state, growth(&|side| side.sampled.states.of(state) as f64)));
        let has_samples = slow.sampled.samples >= FEWEST_SAMPLES;
        let function = most_grown(functions, least_ns).filter(|_| has_samples);
        Self {
            is_gpu_work,
            is_gpu_idle: !devices.is_empty() && !is_gpu_work,
            // An operator or a frame says less than the user's range around it.
            range: most_grown(own_ranges.into_iter(), least_ns)
                .or(most_grown(in_libraries.into_iter(), least_ns)),
            is_between_steps: has_own_range
                && !is_gpu_work
                && growth(&|side| side.gaps_ns as f64) > least_ns,
            place: function.map(|function| slow.sampled.place_in(rank.trace.samples(), function)),
            state: most_grown(states.into_iter(), least_ns).filter(|_| has_samples),
        }
    }

    pub fn range_title(&self) -> Option<String> {
        self.range.map(|kept| kept.title.clone())
    }

    /// A sentence with a space before it, or nothing.
    pub fn in_words(&self) -> String {
        let between = self.is_between_steps.then(|| "between steps".into());
        let range = self.range.map(|kept| format!("in {}", kept.title)).or(between);
        let function = self.place.as_ref().map(|place| Place::within(&place.title()));
        let state = self.state.map(|state| state.title().into());
        let gpu = self.is_gpu_work.then(|| "work of the GPU".into());
        let idle = self.is_gpu_idle.then(|| "idle time of the GPU".into());
        let words = Vec::from_iter([gpu, idle, range, function, state].into_iter().flatten());
        if words.is_empty() {
            String::new()
        } else {
            format!(" The extra time is {}.", words.join(", "))
        }
    }
}
