//! The model of a job. It is the only place that infers: every command reads it, and matches no names.
//!
//! ```text
//! trace ──walk──▶ outline ──▶ members ▶ choice ─────────walk──▶ ranges ──▶ steps ──▶ profile
//!                 sums of     who is     which range             the few    numbered  the run, as
//!                 call trees  one rank   repeats                 names kept spans     one table
//!                                                                  roles ───┘ └─▶ ledger
//!                                                                what each is for  what rules claim
//! ```
//!
//! Times decide. A word in a user's name is only a hint, and [`crate::filter::Given`] overrules all.

mod batch;
pub mod channels;
mod choice;
mod devices;
pub mod event_loop;
pub mod frames;
mod gather;
mod input;
mod ledger;
mod members;
mod outline;
mod parts;
mod plan;
mod profile;
mod ranges;
mod ranks;
pub mod roles;
mod service;
mod spans;
mod step;
mod steps;
pub mod threads;

pub use choice::{Choice, is_named_by};
pub use devices::{DeviceTime, GpuClass, GpuWork, launch_ns};
pub use input::{Input, InputSign};
pub use ledger::{Claim, Ledger};
pub use members::{Attempt, Members};
pub use outline::{Outline, RangeName, Sums};
pub use profile::{Part, Profile, RunPart, RunProfile, StepProfile, host_rows};
pub use ranges::{KeptName, Placement, Ranges, kernel_title, title};
pub use ranks::Rank;
pub use service::{Generation, Route, Service};
pub use spans::{Span, Spans};
pub use step::{Step, StepSource, Steps, usual};

use crate::filter::{Filter, Given};
use foldhash::HashSet;
use itertools::Itertools;
use nvtx_trace::model::Trace;
use nvtx_trace::{Progress, Warning};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use threads::Threads;

/// 18 years. Only a damaged clock gives more, and sums of such times would overflow.
const LONGEST_TRACE_NS: u64 = 1 << 59;

pub struct Job<'a> {
    pub trace: &'a Trace,
    pub outline: Outline,
    /// By rank and host. The processes of one host that have no rank count as one.
    pub ranks: Vec<Rank<'a>>,
    pub warnings: Vec<Warning>,
    pub given: Given,
    threads: OnceLock<Threads>,
}

impl<'a> Job<'a> {
    /// Of the filter, it uses the window, the domains, `skip` and what the user has given.
    pub fn new(trace: &'a Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        let outline = Outline::of_job(trace, filter, progress);
        let mut members = Members::of_each_rank(trace, &outline, filter);
        members.retain(|_| trace.span.1 <= LONGEST_TRACE_NS);
        let traits = devices::Traits::of_each_site(trace, &filter.given);
        let ticks = trace.samples().sampler.as_ref().map_or(0, |sampler| sampler.ticks);
        let begin = |members: &Members| {
            let choice = Choice::among(trace, &outline, &members.nodes, filter.step_selectors());
            let stepping = choice.as_ref().map(|choice| choice.thread);
            let process = stepping.map(|thread| trace.track_groups[thread].process);
            let gpu = GpuWork::of(trace, traits.clone(), &members.processes, process);
            let thread = stepping.or_else(|| members.busiest_thread(trace, &outline, &gpu));
            let fine_count = ticks.max(gpu.count() as u64);
            let plan = plan::Plan::new(
                trace,
                &outline,
                &filter.given,
                members,
                choice.as_ref(),
                thread,
                fine_count,
            );
            (plan, (choice, gpu, thread))
        };
        let (plans, begun): (Vec<_>, Vec<_>) = members.par_iter().map(begin).unzip();
        let (ranges, warnings) =
            gather::gather(trace, &outline, &filter.given, &members, plans, progress);

        let is_alone = members.len() == 1;
        let finish = |(members, ranges, (choice, gpu, thread)): (
            Members,
            Ranges,
            (Option<Choice>, GpuWork<'a>, _),
        )| {
            let whole = if is_alone { trace.span } else { members.span(trace, &gpu) };
            let from_ns =
                whole.0.max(trace.held.map_or(0, |held| held.0)).max(filter.window().start);
            let span = (from_ns, whole.1.min(filter.window().end).max(from_ns));
            let holes = members.processes.iter().flat_map(|index| &trace.processes[*index].holes);
            let holes = holes.copied().collect();
            let mut rank = Rank {
                trace,
                members,
                thread,
                span,
                is_windowed: span != whole || trace.samples().is_attached,
                holes,
                ranges,
                gpu,
                steps: None,
            };
            rank.steps = steps::find(&rank, choice, filter);
            rank
        };
        let ranks = (members, ranges, begun).into_par_iter().map(finish).collect();
        Self {
            trace,
            outline,
            ranks,
            warnings,
            given: filter.given.clone(),
            threads: OnceLock::new(),
        }
    }
}

impl Job<'_> {
    /// Whether several ranks can be compared.
    pub fn is_ranked(&self) -> bool {
        let ranks = self.ranks.iter().filter(|rank| rank.members.rank.is_some());
        ranks.count() > 1 && !self.trace.has_gaps()
    }

    /// The first call may take a walk. It must not come from a parallel loop, whose thread could
    /// take up the loop's next item meanwhile, and then wait for itself.
    pub fn threads(&self) -> &Threads {
        self.threads.get_or_init(|| Threads::of(self))
    }

    /// The outermost ranges of the threads that make no steps, the longest first, and how many such
    /// threads there are.
    pub fn beside_steps(&self) -> (Vec<(RangeName, u64)>, usize) {
        let outline = &self.outline;
        let names = self.ranks.iter().filter_map(|rank| Some(&rank.steps.as_ref()?.name));
        let names = HashSet::from_iter(names);
        let with_steps = outline.entries.keys().filter(|path| names.contains(&path.range_name()));
        let stepping = HashSet::from_iter(
            with_steps
                .map(|path| path.thread)
                .chain(self.ranks.iter().filter_map(|rank| rank.thread)),
        );
        let mut totals = BTreeMap::<RangeName, u64>::new();
        let mut threads = HashSet::default();
        for (path, sums) in &outline.entries {
            let is_outermost =
                path.parent.is_none_or(|parent| outline.entries[parent as usize].count == 0);
            if is_outermost && sums.total_ns > 0 && !stepping.contains(&path.thread) {
                let total_ns = totals.entry(path.range_name()).or_default();
                *total_ns = total_ns.saturating_add(sums.total_ns);
                threads.insert(path.thread);
            }
        }
        (totals.into_iter().sorted_by_key(|(_, ns)| Reverse(*ns)).collect(), threads.len())
    }
}
