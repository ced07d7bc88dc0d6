//! The range that a thread was in, at each of many instants.

use crate::filter::Filter;
use crate::job::{Job, roles, title};
use foldhash::HashMap;
use nvtx_trace::model::{Range, Site, Visitor};
use std::cmp::Reverse;
use std::sync::Arc;

/// A thread's process and tid, and a time.
pub type Instant = (usize, u32, u64);

/// How well a range names what happens in it, from the worst. An operator's innermost is always the
/// same few, such as `aten::empty`, so of those the outermost counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Frame,
    /// The step's range, or one around it.
    Step,
    Operator(Reverse<u32>),
    Users,
}

#[derive(Clone)]
struct Candidate {
    /// With the start and the depth, so that the innermost is the greatest.
    order: (Fit, u64, u32),
    title: Arc<str>,
}

/// Gives the ranges of a walk their titles.
pub struct Namer<'a> {
    job: &'a Job<'a>,
    filter: &'a Filter,
}

impl<'a> Namer<'a> {
    pub fn new(job: &'a Job, filter: &'a Filter) -> Self {
        Self { job, filter }
    }

    /// `None` for what is no range, or is in a domain that is not wanted.
    pub fn title(&self, site: &Site) -> Option<Arc<str>> {
        let domain = self.job.trace.domain_name(site.domain);
        let is_wanted = site.kind.is_range() && self.filter.wants_domain(domain);
        is_wanted.then(|| title(&self.job.outline.filter.grouped_name(&site.name), domain).into())
    }

    pub fn is_library(&self, site: &Site) -> bool {
        let domain = self.job.trace.domain_name(site.domain);
        roles::is_operator(&site.name) || roles::is_frame(&site.name, domain)
    }

    fn fit(&self, site: &Site, range: &Range) -> Fit {
        let process = self.job.trace.track_groups[site.thread].process;
        let rank = self.job.ranks.iter().find(|rank| rank.members.processes.contains(&process));
        let steps = rank.and_then(|rank| rank.steps.as_ref());
        let holds_step = steps.is_some_and(|steps| {
            let name = self.job.outline.filter.grouped_name(&site.name);
            steps.has_own_range() && *name == *steps.name.name
                || range.duration_ns() as f64 > steps.mean_period_ns() * 2.0
        });
        match site {
            _ if roles::is_operator(&site.name) => Fit::Operator(Reverse(range.depth)),
            _ if self.is_library(site) => Fit::Frame,
            _ if holds_step => Fit::Step,
            _ => Fit::Users,
        }
    }
}

struct Finder<'a> {
    namer: &'a Namer<'a>,
    /// In order.
    instants: &'a [Instant],
    found: HashMap<usize, Candidate>,
}

impl Finder<'_> {
    fn offer(&mut self, index: usize, candidate: &Candidate) {
        if self.found.get(&index).is_none_or(|known| known.order < candidate.order) {
            self.found.insert(index, candidate.clone());
        }
    }
}

impl Visitor for Finder<'_> {
    type Memo = ();

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, (): &mut (), range: &Range) {
        let thread = &self.namer.job.trace.track_groups[site.thread];
        let at = |ns| (thread.process, thread.tid, ns);
        let first = self.instants.partition_point(|one| *one < at(range.start_ns));
        let end_ns = if range.is_finished() { range.end_ns } else { u64::MAX };
        let count = self.instants[first..].partition_point(|one| *one <= at(end_ns));
        let Some(title) = (count > 0).then(|| self.namer.title(site)).flatten() else { return };
        let order = (self.namer.fit(site, range), range.start_ns, range.depth);
        let candidate = Candidate { order, title };
        (first..first + count).for_each(|index| self.offer(index, &candidate));
    }
}

/// Takes one walk, unless there is no instant.
pub fn ranges_at(namer: &Namer, mut instants: Vec<Instant>) -> HashMap<Instant, Arc<str>> {
    instants.sort_unstable();
    instants.dedup();
    if instants.is_empty() {
        return HashMap::default();
    }
    let finder = || Finder { namer, instants: &instants, found: HashMap::default() };
    let mut all = finder();
    for (index, one) in namer.job.trace.walk(finder, &()).0.into_iter().flat_map(|one| one.found) {
        all.offer(index, &one);
    }
    all.found.into_iter().map(|(index, one)| (instants[index], one.title)).collect()
}
