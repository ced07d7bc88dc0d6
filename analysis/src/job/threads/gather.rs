//! Chooses each rank's threads, and gathers their instances in one walk.

use super::super::outline::{RangeName, Sums};
use super::super::ranks::Rank;
use super::super::spans::Span;
use super::super::{Job, roles};
use super::{Instance, NameId, Thread, Threads, handoffs, loader};
use crate::keyed::place;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use nvtx_trace::model::{Range, Site, Visitor};
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The threads of a job share about so many instances, and each gets at least so many.
const INSTANCES_OF_JOB: u64 = 1 << 21;
const FEWEST_INSTANCES: u64 = 1 << 12;
/// A name with too many instances keeps none that is shorter than this.
const BRIEF_NS: u64 = 50_000;
const MOST_HELPERS: usize = 64;

/// What is kept of one thread.
struct Wanted {
    /// Each name, and whether all of its instances are kept.
    names: HashMap<RangeName, (NameId, bool)>,
    least_ns: u64,
}

#[derive(Default)]
struct Found {
    instances: Vec<Instance>,
    brief: Vec<Span>,
}

struct Gatherer<'a> {
    /// By a thread's index in the trace, its index in `wanted` and `found`.
    places: &'a HashMap<usize, usize>,
    wanted: &'a [Wanted],
    found: Vec<Found>,
}

impl Visitor for Gatherer<'_> {
    type Memo = Option<Option<(usize, NameId, bool)>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let look_up = || {
            let place = *self.places.get(&site.thread)?;
            let name = RangeName { name: site.name.clone(), domain: site.domain, kind: site.kind };
            let (name, is_whole) = *self.wanted[place].names.get(&name)?;
            Some((place, name, is_whole))
        };
        let Some((place, name, is_whole)) = *memo.get_or_insert_with(look_up) else { return };
        let span = (range.start_ns, range.start_ns + range.duration_ns());
        let least_ns = self.wanted[place].least_ns;
        let found = &mut self.found[place];
        let is_near = |last: &&mut Span| span.0 <= last.1 + least_ns && last.0 <= span.1 + least_ns;
        if is_whole || range.duration_ns() >= least_ns {
            found.instances.push(Instance { span, name });
        } else if let Some(last) = found.brief.last_mut().filter(is_near) {
            *last = (last.0.min(span.0), last.1.max(span.1));
        } else {
            found.brief.push(span);
        }
    }
}

/// The busiest of a rank's other threads. One with a flood of outermost ranges hands nothing over that
/// a step could wait for.
fn helpers(job: &Job, rank: &Rank) -> Vec<usize> {
    let outline = &job.outline;
    let mut sums = BTreeMap::<usize, Sums>::new();
    for &node in rank.members.nodes.iter().filter(|node| outline.parent(**node).is_none()) {
        sums.entry(outline.path(node).thread).or_default().add(outline.entries[node]);
    }
    if sums.len() < 2 {
        return Vec::new();
    }
    let of_host = rank.host_threads();
    let most = INSTANCES_OF_JOB / sums.len() as u64;
    sums.retain(|thread, sums| !of_host.contains(thread) && sums.count <= most);
    let busiest = sums.into_iter().sorted_by_key(|(_, sums)| Reverse(sums.total_ns));
    busiest.take(MOST_HELPERS).map(|(thread, _)| thread).collect()
}

impl Threads {
    /// The names that are rare on the thread keep all their instances, as far as `budget` goes.
    fn wanted(&mut self, job: &Job, rank: &Rank, thread: usize, budget: u64) -> Wanted {
        let mut counts = BTreeMap::<RangeName, u64>::new();
        for &node in &rank.members.nodes {
            let path = job.outline.path(node);
            if path.thread == thread {
                *counts.entry(path.range_name()).or_default() += job.outline.entries[node].count;
            }
        }
        let mut kept = 0;
        let mut names = HashMap::default();
        for (name, count) in counts.into_iter().sorted_by_key(|(_, count)| *count) {
            let domain = job.trace.domain_name(name.domain);
            let role = || roles::role_of(&job.given, &name.name, domain);
            let id = place(&mut self.names, name.clone(), role);
            let is_library = roles::is_operator(&name.name) || roles::is_frame(&name.name, domain);
            let is_wanted =
                !is_library || self.role(id as NameId) == Some(roles::Role::Communication);
            kept += if is_wanted { count } else { 0 };
            names.insert(name, (id as NameId, is_wanted && kept <= budget));
        }
        Wanted { names, least_ns: BRIEF_NS.max((rank.span.1 - rank.span.0) / budget) }
    }

    pub(in super::super) fn of(job: &Job) -> Self {
        let mut threads = Self::default();
        let of_rank = |rank: &Rank| {
            let indices = [rank.thread].into_iter().chain(helpers(job, rank).into_iter().map(Some));
            Vec::from_iter(indices.map(|index| Thread { index, ..Thread::default() }))
        };
        let mut all = Vec::from_iter(job.ranks.iter().map(of_rank));
        let count: usize = all.iter().map(Vec::len).sum();
        // A thread that is alone waits for nobody, and that saves a walk.
        if count > 1 {
            let budget = (INSTANCES_OF_JOB / count as u64).max(FEWEST_INSTANCES);
            let mut places = HashMap::default();
            let mut wanted = Vec::new();
            for (rank, own) in job.ranks.iter().zip(&all) {
                for index in own.iter().filter_map(|thread| thread.index) {
                    places.insert(index, wanted.len());
                    wanted.push(threads.wanted(job, rank, index, budget));
                }
            }
            let nothing = || wanted.iter().map(|_| Found::default()).collect();
            let gatherer = || Gatherer { places: &places, wanted: &wanted, found: nothing() };
            let (mut visitors, _) = job.outline.filter.walk(job.trace, gatherer, &());
            for thread in all.iter_mut().flatten() {
                let Some(index) = thread.index else { continue };
                let mut brief = Vec::new();
                for visitor in &mut visitors {
                    let found = std::mem::take(&mut visitor.found[places[&index]]);
                    thread.instances.extend(found.instances);
                    brief.extend(found.brief);
                }
                thread.instances.sort_by_key(|one| (one.span.0, Reverse(one.span.1), one.name));
                thread.brief = brief.into();
            }
        }
        all.par_iter_mut()
            .zip(&job.ranks)
            .for_each(|(own, rank)| handoffs::find(&threads, rank, own));
        for (own, rank) in all.iter_mut().zip(&job.ranks) {
            loader::add_unrecorded_workers(&mut threads, rank, own);
        }
        Self { of_rank: all, ..threads }
    }
}

impl Rank<'_> {
    /// The threads that act for the host: they make steps, run its backward pass, or launch kernels.
    pub fn host_threads(&self) -> HashSet<usize> {
        let groups = &self.trace.track_groups;
        let autograd = (0..groups.len()).filter(|thread| {
            groups[*thread].is_autograd && self.members.processes.contains(&groups[*thread].process)
        });
        let turns = self.steps.iter().flat_map(|steps| &steps.turns).map(|(thread, _)| *thread);
        self.thread.into_iter().chain(turns).chain(autograd).chain(self.gpu.launchers()).collect()
    }
}
