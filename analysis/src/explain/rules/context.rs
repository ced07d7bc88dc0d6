//! What every rule works on.

use super::super::finding::{Code, Finding, Phase};
use super::pricing::Cure;
use crate::job::threads::{Thread, Threads};
use crate::job::{Claim, DeviceTime, Ledger, Rank, Span, Spans, Step};
use crate::stacks::Place;
use crate::stacks::user_code::{UserStack, entered_frames};
use nvtx_settings::format;
use nvtx_trace::protocol::sampling::{Function, Stack, State};

/// Less than this in a whole run is not worth anyone's time.
const LEAST_COST_NS: u64 = 1_000_000;
/// With no step to show, a finding shows its longest time with a margin: this part of it, or this long.
const MARGIN_PARTS: u64 = 8;
const LEAST_MARGIN_NS: u64 = 500_000;
/// A cost that is at least this share of the time measured needs no word on the difference.
const WHOLLY_CLAIMED: f64 = 0.95;
/// From this count a step, something is said to happen in every step.
const ABOUT_ONCE: f64 = 0.9;
/// A step with this many times the mean of a cost is an outlier.
const RARE: f64 = 4.0;
/// A finding names a place that has this share of its samples.
const LEAST_PLACE_SHARE: f64 = 0.3;

pub struct RuleContext<'a> {
    pub rank: &'a Rank<'a>,
    /// The rank's host and helpers, and the table of their names.
    pub threads: &'a [Thread],
    pub names: &'a Threads,
    /// One for each lane of the ledger, or none.
    pub devices: &'a [DeviceTime],
    /// The rank's working time, which the ledger began with.
    pub time: Spans,
    pub ledger: Ledger,
    /// The cure of the offer that was taken last, and the least that its rule asked for.
    pub last_taken: Option<(Cure, f64)>,
}

/// Free time that a rule may take, and how a replay would be rid of it.
pub struct Offer {
    pub claim: Claim,
    pub cure: Cure,
}

impl Offer {
    /// For a rule that knows the loss without a replay.
    pub fn measured(claim: Claim) -> Self {
        Self { cure: Cure::Measured(claim.spans()), claim }
    }
}

/// The time that a rule has claimed.
pub struct Cost {
    pub claim: Claim,
    pub total_ns: u64,
    /// The step that shows it best: one with much of it, and little else.
    pub worst: Span,
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A clause with a comma before it, or nothing.
pub fn mostly_in(range: Option<&String>) -> String {
    range.map_or(String::new(), |name| format!(", mostly in {name}"))
}

impl<'a> RuleContext<'a> {
    pub fn new(
        rank: &'a Rank,
        threads: &'a [Thread],
        names: &'a Threads,
        devices: &'a [DeviceTime],
    ) -> Self {
        let time = rank.working_time();
        Self {
            rank,
            threads,
            names,
            devices,
            last_taken: None,
            ledger: Ledger::new(&time, devices.len()),
            time,
        }
    }

    pub fn share(&self, ns: u64) -> f64 {
        ns as f64 / self.time.total_ns().max(1) as f64
    }

    /// The number of steps after the warm-up. A run without steps counts as one.
    pub fn step_count(&self) -> f64 {
        self.rank.steps.as_ref().map_or(1.0, |steps| steps.steady_count() as f64)
    }

    /// What is free of these times of the host. While a GPU has work, they cost nothing.
    pub fn offer_on_host(&self, spans: &Spans) -> Offer {
        let claim = self.ledger.offer(|lane, _| match self.devices.get(lane) {
            Some(device) => spans.and(&device.idle),
            None => spans.clone(),
        });
        Offer { claim, cure: Cure::Time(spans.clone()) }
    }

    /// For gaps in which a GPU waits for the host. With several GPUs the host may be feeding another meanwhile.
    pub fn offer_gaps(&self, wanted: impl Fn(&DeviceTime) -> Spans) -> Offer {
        let claim = self.offer_on_gpus(|device, _| wanted(device));
        if self.devices.len() > 1 {
            Offer::measured(claim)
        } else {
            Offer { cure: Cure::Time(claim.spans()), claim }
        }
    }

    /// What is free of each device's own times. The function also gets the free time.
    pub fn offer_on_gpus(&self, wanted: impl Fn(&DeviceTime, &Spans) -> Spans) -> Claim {
        self.ledger.offer(|lane, free| {
            self.devices.get(lane).map(|device| wanted(device, free)).unwrap_or_default()
        })
    }

    /// Takes an offer from the ledger, if it comes to `least_share` of the working time.
    pub fn take(&mut self, Offer { claim, cure }: Offer, least_share: f64) -> Option<Cost> {
        let total_ns = claim.total_ns();
        if total_ns < LEAST_COST_NS || self.share(total_ns) < least_share {
            return None;
        }
        let clarity = |step: &&Step| {
            let claimed_ns = u128::from(claim.ns_inside(step.span));
            claimed_ns.pow(2) / u128::from(step.length_ns.max(1)) / u128::from(step.count)
        };
        let worst = match self.rank.steady().iter().max_by_key(clarity) {
            Some(step) => step.span,
            None => {
                let (from_ns, to_ns) = claim.longest()?;
                let margin_ns = ((to_ns - from_ns) / MARGIN_PARTS).max(LEAST_MARGIN_NS);
                (from_ns.saturating_sub(margin_ns), to_ns + margin_ns)
            }
        };
        self.ledger.take(&claim);
        self.last_taken = Some((cure, least_share * self.time.total_ns() as f64));
        Some(Cost { claim, total_ns, worst })
    }

    /// Such as `12.0 ms a step`, or for a run without steps, `12.0 ms`.
    pub fn each(&self, total_ns: u64) -> String {
        let time = format::duration(total_ns as f64 / self.step_count());
        if self.rank.steps.is_some() { format!("{time} a step") } else { time }
    }

    /// Such as `3 times a step`, or if that is less than once, `7 times`.
    pub fn often(&self, count: u64, one: &str, many: &str) -> String {
        let each = count as f64 / self.step_count();
        if self.rank.steps.is_some() && each > ABOUT_ONCE {
            format!("{} a step", format::counted(each.round() as u64, one, many))
        } else {
            format::counted(count, one, many)
        }
    }

    /// Such as `once a step`, or `7 times`.
    pub fn times(&self, count: u64) -> String {
        let words = self.often(count, "time", "times");
        words.strip_prefix("1 time").map_or(words.clone(), |rest| format!("once{rest}"))
    }

    /// A sentence with a space before it if few steps have most of a cost, since its mean then misleads.
    pub fn if_rare(&self, cost: &Cost) -> String {
        let steps = self.rank.steady().iter().filter(|step| step.count == 1);
        let mean_ns = cost.total_ns as f64 / self.step_count();
        let outliers = Vec::from_iter(
            steps
                .map(|step| cost.claim.ns_inside(step.span))
                .filter(|ns| *ns as f64 > RARE * mean_ns),
        );
        let longest_ns = outliers.iter().copied().max().unwrap_or(0);
        if 2 * outliers.iter().sum::<u64>() <= cost.total_ns {
            return String::new();
        }
        let steps = format::counted(outliers.len() as u64, "step", "steps");
        format!(" Most of it is in {steps}, with up to {}.", format::duration(longest_ns as f64))
    }

    /// A finding states the host's time as it was. This sentence says why the cost is another.
    pub fn of_that(&self, measured_ns: u64, cost: &Cost) -> String {
        if !self.devices.is_empty() {
            format!(" That idles the GPU for {}.", self.each(cost.total_ns))
        } else if (cost.total_ns as f64) < WHOLLY_CLAIMED * measured_ns as f64 {
            format!(" Of that, {} has another cause.", self.each(measured_ns - cost.total_ns))
        } else {
            String::new()
        }
    }

    /// Where the rank's thread was at these times, if one place stands out.
    pub fn place_of(&self, times: &Spans) -> Place {
        let top = self.rank.sampled(times).top_place(self.rank.trace.samples());
        top.filter(|(_, share)| *share >= LEAST_PLACE_SHARE)
            .map(|(place, _)| place)
            .unwrap_or_default()
    }

    /// The user's line from which the rank's thread mostly entered certain functions at these times.
    pub fn caller_of(&self, times: &Spans, is_meant: fn(&Function) -> bool) -> Place {
        let samples = self.rank.trace.samples();
        let outside = |(stack, ns): (u32, u64)| {
            let frames = entered_frames(samples, stack);
            let is_meant = |frame: &&Stack| is_meant(&samples.functions[frame.function as usize]);
            let outermost = frames.iter().rposition(is_meant)?;
            Some((UserStack::within(samples, &frames[outermost + 1..])?, ns))
        };
        let callers = self.rank.sampled(times).stacks.into_iter().filter_map(outside).collect();
        Place::with_most(samples, callers).map_or_else(|| self.place_of(times), |(place, _)| place)
    }

    /// Where the rank's other threads are while its own waits for them, with that place's share of
    /// their time. Running counts before waiting, in which a heartbeat's thread would be found too.
    pub fn of_workers(&self, waits: &Spans) -> Option<(Place, f64)> {
        let samples = self.rank.trace.samples();
        [State::Runnable, State::Other].into_iter().find_map(|last_state| {
            let sampled = self.rank.sampled_beside(waits, |stretch| {
                stretch.state <= last_state && UserStack::of(samples, stretch.stack).is_some()
            });
            let fills_waits = sampled.states.total_ns() > waits.total_ns() / 2;
            sampled.top_place(samples).filter(|_| fills_waits)
        })
    }

    /// The first is for a program that uses PyTorch.
    pub fn advice(&self, for_pytorch: &'static str, for_others: &'static str) -> &'static str {
        if self.rank.uses_pytorch() { for_pytorch } else { for_others }
    }

    /// A finding about time outside the steps, which costs its whole length.
    pub fn outside(
        &mut self,
        code: Code,
        phase: Phase,
        spans: &Spans,
        message: String,
        advice: &str,
    ) -> Option<Finding> {
        let claim = Ledger::new(spans, 0).offer(|_, free| free.clone());
        let cost = Cost { claim, total_ns: spans.total_ns(), worst: spans.longest()? };
        self.last_taken = Some((Cure::Measured(Spans::default()), 0.0));
        let finding = self.finding(code, &cost, message, advice);
        Some(Finding { phase, share: finding.share_of_run?, ..finding })
    }

    /// Its place is where the rank's thread was in the time that it has claimed.
    pub fn finding(&self, code: Code, cost: &Cost, message: String, advice: &str) -> Finding {
        let share_of_run = cost.total_ns as f64 / self.rank.recorded_time().total_ns() as f64;
        Finding {
            code,
            message,
            cost_ns: cost.total_ns,
            share: if self.rank.steps.is_some() { self.share(cost.total_ns) } else { share_of_run },
            share_of_run: Some(share_of_run),
            advice: advice.into(),
            start_ns: cost.worst.0,
            end_ns: cost.worst.1,
            rank: self.rank.members.rank,
            range: None,
            place: self.place_of(&cost.claim.spans()),
            phase: Phase::Steps,
        }
    }
}
