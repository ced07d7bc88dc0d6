//! How far a rank has got: its steps, and its place within the newest.

use super::look::{CountedStep, Look};
use super::report::{ProcessStatus, StepStatus};
use super::suspects::RankState;
use crate::filter::Filter;
use crate::job::{Choice, Sums, roles};
use crate::ranks::{LastSeen, Name};
use nvtx_trace::model::{DomainId, Ending, EventKind, Trace};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A later opening may move a time by this much.
const SHIFT_NS: u64 = 50;
/// With fewer steps in a look, the usual names of the look before are kept.
const FEWEST_FOR_USUAL: u64 = 3;

/// What the looks so far have learnt of a stepping thread.
#[derive(Clone)]
pub struct Progress {
    pub step: StepStatus,
    last_start_unix_ns: u64,
    /// The names that most steps have, each with its domain.
    usual: Vec<(Arc<str>, Arc<str>)>,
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

impl ThreadLook<'_> {
    /// The name, domain and sums of each place in the thread's call tree that has finished instances.
    fn entries(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<str>, Sums)> {
        let entries =
            self.nodes.iter().filter_map(|node| self.look.outline.entries.get_index(*node));
        let own = entries.filter(|(path, sums)| path.thread == self.thread && sums.count > 0);
        own.map(|(path, sums)| (&path.name, self.trace.domain_name(path.domain), *sums))
    }

    fn is_whole(&self) -> bool {
        !self.trace.is_partial && self.trace.held.is_none()
    }

    /// Adds this look's steps to those of the looks before.
    pub fn progress(&self, step: StepStatus, earlier: Option<&Progress>) -> Progress {
        let is_step = |name: &str, domain: &str| {
            *roles::step_name(name) == *step.name && *domain == *step.domain
        };
        let mut sums = Sums::default();
        for (.., more) in self.entries().filter(|(name, domain, _)| is_step(name, domain)) {
            sums.add(more);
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
        let usual = self.entries().filter(|(.., other)| {
            other.count + 1 >= sums.count && other.last_start_ns > sums.first_start_ns
        });
        let usual = match earlier {
            Some(earlier) if sums.count < FEWEST_FOR_USUAL => earlier.usual.clone(),
            _ => usual.map(|(name, domain, _)| (name.clone(), domain.clone())).collect(),
        };
        let last_start_ns = open.map_or(sums.last_start_ns, |open| open.range.start_ns);
        Progress {
            step: StepStatus { count, per_second, ..step },
            last_start_unix_ns: self.trace.start_unix_ns + last_start_ns,
            usual,
        }
    }

    /// `status` is that of the thread's process, and lists this thread first.
    pub fn rank_state(
        &self,
        progress: Option<&Progress>,
        status: &ProcessStatus,
    ) -> Option<RankState> {
        let process = self.trace.process_of(self.thread);
        let grouped = |name: &str| self.look.outline.filter.grouped_name(name).into();
        let open = status.threads.first()?.open.iter();
        let open: Vec<Name> = open
            .map(|open| (grouped(&open.name), open.domain.clone(), EventKind::PushPop))
            .collect();
        let since_ns = progress.map_or(0, |progress| progress.last_start_ns(self.trace));
        let is_usual = |name: &Arc<str>, domain: &Arc<str>| {
            progress.is_none_or(|progress| progress.usual.contains(&(name.clone(), domain.clone())))
        };
        let ended = self.entries().filter(|(name, domain, sums)| {
            sums.last_start_ns + SHIFT_NS >= since_ns && is_usual(name, domain)
        });
        let events = 2 * ended.count()
            + open.iter().filter(|(name, domain, _)| is_usual(name, domain)).count();
        let begun = self
            .entries()
            .map(|(name, _, sums)| (name, sums.count))
            .chain(open.iter().map(|(name, ..)| (name, 1)));
        let mut collectives = BTreeMap::new();
        for (name, count) in begun.filter(|(name, _)| self.is_whole() && roles::is_collective(name))
        {
            *collectives.entry(name.clone()).or_default() += count;
        }
        let seen = LastSeen {
            ending: status.ending.unwrap_or(Ending::Running),
            open,
            entered: None,
            last_event_ns: self.trace.track_groups[self.thread].last_ns.min(process.until_ns),
            until_ns: process.until_ns,
            is_watched: process.is_watched,
            steps_begun: progress.and_then(|progress| progress.step.count).unwrap_or(0),
            progress: events as u64,
            is_step_whole: progress.is_some_and(|progress| events >= 2 * progress.usual.len()),
        };
        let is_counted = progress.is_none_or(|progress| progress.step.count.is_some());
        Some(RankState {
            rank: process.rank?,
            seen,
            is_counted,
            is_stopped: status.stopped,
            collectives,
        })
    }
}
