//! How far a rank has got in its steps, from one look to the next.

use super::look::{CountedStep, Look};
use super::report::StepStatus;
use crate::filter::Filter;
use crate::job::{Choice, Sums, roles};
use crate::ranks::{Course, Habits, Name, SHIFT_NS, sums_by_name, usual_names};
use foldhash::HashSet;
use nvtx_trace::model::{DomainId, EventKind, Trace};

/// With fewer steps in a look, the usual names of the look before are kept.
const FEWEST_FOR_USUAL: u64 = 3;

/// What the looks so far have learnt of a stepping thread.
#[derive(Clone)]
pub struct Progress {
    pub step: StepStatus,
    last_start_unix_ns: u64,
    /// The names that most steps have.
    usual: HashSet<Name>,
}

/// One thread, in one look.
pub struct ThreadLook<'a> {
    pub trace: &'a Trace,
    pub look: &'a Look,
    pub thread: usize,
    /// The outline's entries for the thread's rank.
    pub nodes: &'a [usize],
}

impl Progress {
    fn last_start_ns(&self, trace: &Trace) -> u64 {
        self.last_start_unix_ns.saturating_sub(trace.start_unix_ns)
    }

    pub fn counted(&self, trace: &Trace) -> Option<CountedStep> {
        let domain = trace.domains.iter().position(|name| *name == self.step.domain)? as DomainId;
        Some(CountedStep {
            name: self.step.name.clone(),
            domain,
            until_ns: self.last_start_ns(trace) + SHIFT_NS,
        })
    }
}

/// The thread that makes a rank's steps, and its step with nothing counted yet.
pub fn first_step(
    trace: &Trace,
    look: &Look,
    nodes: &[usize],
    filter: &Filter,
) -> Option<(usize, StepStatus)> {
    let choice = Choice::among(trace, &look.outline, nodes, filter.step_selectors())?;
    let domain = trace.domain_name(look.outline.path(choice.node).domain).clone();
    Some((choice.thread, StepStatus { name: choice.name, domain, count: None, per_second: None }))
}

impl<'a> ThreadLook<'a> {
    fn is_whole(&self) -> bool {
        !self.trace.is_partial && self.trace.held.is_none()
    }

    /// Adds this look's steps to those of the looks before.
    pub fn progress(&self, step: StepStatus, earlier: Option<&Progress>) -> Progress {
        let is_step = |name: &str, domain: &str| {
            roles::is_instance_of_step(&step.name, name) && *domain == *step.domain
        };
        let mut sums = Sums::default();
        for (path, more) in
            self.nodes.iter().filter_map(|node| self.look.outline.entries.get_index(*node))
        {
            if path.thread == self.thread
                && is_step(&path.name, self.trace.domain_name(path.domain))
            {
                sums.add(*more);
            }
        }
        if let Some(earlier) = earlier.filter(|_| sums.count == 0) {
            return earlier.clone();
        }
        let mut open = self.look.open.get(&self.thread).into_iter().flatten();
        let open = open.find(|open| {
            is_step(
                &self.look.outline.filter.grouped_name(&open.site.name),
                self.trace.domain_name(open.site.domain),
            )
        });
        let tally = self.look.tallies.get(&self.thread).copied().unwrap_or_default();
        let count = match (tally.number, earlier) {
            (Some(number), _) if *step.domain == *roles::TORCH_DOMAIN => {
                Some(number.saturating_add(1))
            }
            _ if self.is_whole() => Some(sums.count + u64::from(open.is_some())),
            // A ring may have overwritten steps that no look has seen.
            (_, Some(earlier))
                if self.trace.held.is_none()
                    || sums.first_start_ns <= earlier.last_start_ns(self.trace) =>
            {
                earlier.step.count.map(|count| count + tally.fresh)
            }
            _ => None,
        };
        let per_second =
            (sums.count > 1).then(|| 1e9 / sums.period_ns().max(1.0)).or(step.per_second);
        let last_start_ns = open.map_or(sums.last_start_ns, |open| open.range.start_ns);
        let usual = match earlier {
            Some(earlier) if sums.count < FEWEST_FOR_USUAL => earlier.usual.clone(),
            _ => {
                let names = sums_by_name(self.trace, &self.look.outline, self.nodes, self.thread);
                usual_names(&names, sums.count, (sums.first_start_ns, last_start_ns))
            }
        };
        Progress {
            step: StepStatus { count, per_second, ..step },
            last_start_unix_ns: self.trace.start_unix_ns + last_start_ns,
            usual,
        }
    }

    /// `processes` are those of the thread's rank.
    pub fn course(&self, progress: Option<&Progress>, processes: &'a [usize]) -> Course<'a> {
        let plain =
            Course { thread: self.thread, processes, nodes: self.nodes, ..Course::default() };
        let Some(progress @ Progress { step, usual, .. }) = progress else { return plain };
        Course {
            habits: Habits {
                step: Some((step.name.clone(), step.domain.clone(), EventKind::PushPop)),
                cycle_ns: step.per_second.map(|rate| 1e9 / rate),
                is_wrapped: step.count.is_none(),
                serves: false,
            },
            steps_begun: step.count.unwrap_or(0),
            last_start_ns: Some(progress.last_start_ns(self.trace)),
            usual: usual.clone(),
            ..plain
        }
    }
}
