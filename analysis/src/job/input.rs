//! When a rank's thread fetches its input, and the other phases in which only the host works.

use super::devices::DeviceTime;
use super::ranges::{KeptName, Placement};
use super::ranks::Rank;
use super::roles::{Activity, Evidence, Role};
use super::spans::{Span, Spans};
use super::step::Step;

/// So many instances of a range are looked at, and at most this share of them may launch a kernel.
const INSTANCES_CHECKED: usize = 200;
const MOST_LAUNCHING: f64 = 0.1;
/// A phase runs in at least this share of the steps, and at most so many times in one.
const LEAST_TIMES_A_STEP: f64 = 0.5;
const MOST_TIMES_A_STEP: f64 = 16.0;
/// A step's own range with more than this share of the loop is the loop, whatever its name.
const WHOLE_LOOP: f64 = 0.9;
/// A function that is absent from less than this share of the steps' time is always there.
const ALWAYS_THERE: f64 = 0.01;
/// Samples fill a gap from this share of it.
const FILLED: f64 = 0.75;

pub struct Input {
    pub spans: Spans,
    /// The range that holds the most of it, if ranges show it.
    pub range: Option<String>,
    pub sign: InputSign,
}

/// What shows that a time goes to input.
#[derive(Clone, Copy, PartialEq)]
pub enum InputSign {
    DataLoader,
    RangeName,
    FunctionName,
    /// Between steps, the thread waits for a queue.
    Queue,
    /// In training, the GPU idles until a large copy comes.
    Upload,
}

impl Rank<'_> {
    /// Whether a range is the step itself, and leaves little outside it.
    pub fn is_whole_loop(&self, kept: &KeptName) -> bool {
        kept.placement == Placement::Step && {
            let time = self.working_time();
            kept.ns_in(&time, |batch| batch.total_ns) >= WHOLE_LOOP * time.total_ns() as f64
        }
    }

    /// Whether a range is one of the usual parts of a step, and launches no kernel.
    pub fn is_host_phase(&self, kept: &KeptName) -> bool {
        let instances: u64 = kept.batches.iter().map(|batch| u64::from(batch.count)).sum();
        let times =
            self.steps.as_ref().map_or(1.0, |steps| instances as f64 / steps.count() as f64);
        let checked = kept.batches.iter().step_by(kept.batches.len() / INSTANCES_CHECKED + 1);
        let launching = checked
            .clone()
            .filter(|batch| self.gpu.kernels_launched_in(batch.hull()).next().is_some());
        !kept.is_library
            && !self.is_whole_loop(kept)
            && (LEAST_TIMES_A_STEP..=MOST_TIMES_A_STEP).contains(&times)
            && launching.count() as f64 <= MOST_LAUNCHING * checked.count() as f64
    }
}

/// Samples blur the edges of a gap, so one that they mostly fill counts whole.
fn within_gaps(seen: &Spans, gaps: &Spans) -> Spans {
    let is_filled = |gap: &Span| seen.ns_inside(*gap) as f64 >= FILLED * (gap.1 - gap.0) as f64;
    seen.and(gaps).iter().chain(gaps.iter().filter(is_filled)).collect()
}

impl Input {
    fn in_ranges(rank: &Rank, sign: InputSign, is_meant: impl Fn(&KeptName) -> bool) -> Self {
        let names =
            Vec::from_iter(rank.ranges.with_role(Role::Input).filter(|kept| is_meant(kept)));
        let longest = names.iter().max_by_key(|kept| kept.spans().total_ns());
        let spans =
            names.iter().flat_map(|kept| &kept.batches).map(|batch| batch.packed()).collect();
        Self { spans, range: longest.map(|kept| kept.title.clone()), sign }
    }

    /// The surest sign counts, unless another shows twice the time.
    pub fn of(rank: &Rank, devices: &[DeviceTime]) -> Option<Self> {
        let samples = rank.trace.samples();
        let sampled = |activity: Activity, sign| {
            let shows = activity.by_stack(samples);
            Self { spans: rank.seen(|stretch| shows[stretch.stack as usize]), range: None, sign }
        };
        let is_recorded = |kept: &KeptName| kept.role == Some((Role::Input, Evidence::Recorded));
        let mut signs = vec![
            Self::in_ranges(rank, InputSign::DataLoader, is_recorded),
            sampled(Activity::NextBatch, InputSign::DataLoader),
            Self::in_ranges(rank, InputSign::RangeName, |kept| {
                !is_recorded(kept) && rank.is_host_phase(kept)
            }),
        ];
        // What a server fetches between two requests is no batch.
        if let Some(steps) = rank.steps.as_ref().filter(|steps| steps.idle.is_empty()) {
            let gaps = Spans::from_iter(steps.all.iter().map(Step::gap));
            for (activity, sign) in [
                (Activity::TakingFromQueue, InputSign::Queue),
                (Activity::NamedInput, InputSign::FunctionName),
            ] {
                let seen = sampled(activity, sign);
                // A function that is on the stack all the time only holds the loop.
                let elsewhere_ns = steps.steady_time.without(&seen.spans).total_ns();
                if elsewhere_ns as f64 > ALWAYS_THERE * steps.steady_time.total_ns() as f64 {
                    signs.push(Self { spans: within_gaps(&seen.spans, &gaps), ..seen });
                }
            }
            if steps.trains && samples.is_empty() {
                let uploads = Spans::from_iter(
                    devices.iter().flat_map(|device| device.before_uploads.iter()),
                );
                let named = rank.ranges.names.iter().filter(|kept| {
                    !kept.is_library
                        && ![Placement::Step, Placement::Deeper].contains(&kept.placement)
                });
                let spans =
                    named.fold(uploads.and(&gaps), |spans, kept| spans.without(&kept.spans()));
                signs.push(Self { spans, range: None, sign: InputSign::Upload });
            }
        }
        let time = rank.working_time();
        for input in &mut signs {
            input.spans = input.spans.and(&time);
        }
        let most_ns =
            signs.iter().map(|input| input.spans.total_ns()).max().filter(|ns| *ns > 0)?;
        signs.into_iter().find(|input| 2 * input.spans.total_ns() >= most_ns)
    }
}
