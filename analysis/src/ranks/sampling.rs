//! Reads each rank's [`StepLog`] and [`LastSeen`] from a trace.

use super::step_log::{Cycle, LastSeen, Name, StepLog, Visit};
use crate::filter::{Filter, Selection};
use crate::keyed::Keyed;
use crate::stats::{Outline, StepFinder};
use foldhash::{HashMap, HashSet};
use nvtx_settings::selector::Selector;
use nvtx_trace::Progress;
use nvtx_trace::model::{DomainId, EventKind, Range, Site, Trace, Visitor};
use nvtx_trace::protocol::fingerprint;
use std::cmp::Reverse;
use std::sync::Arc;

/// A job's ranks share this many sampled cycles, within the limits for one rank.
const CYCLES_OF_JOB: usize = 1 << 16;
const CYCLES_OF_RANK: (usize, usize) = (32, 128);
const NAMES_KEPT: usize = 12;
/// The sample is drawn from a rank's first steps, up to this many.
const MOST_STEPS: usize = 1 << 20;

type Key = (Arc<str>, DomainId);

/// What is gathered of one rank's stepping thread.
#[derive(Default)]
struct Plan {
    step: Option<Key>,
    /// The names that most steps have, and the shorter list of those whose times are kept.
    usual: HashSet<Key>,
    kept: Keyed<Key, ()>,
    steps_begun: u64,
    last_start_ns: u64,
    cycles: u64,
    /// In order of time, without visits.
    sample: Vec<Cycle>,
}

/// By thread: how many steps began, the last start, and the earliest ones.
struct Starts<'a> {
    plans: &'a HashMap<usize, Plan>,
    found: HashMap<usize, (u64, u64, Vec<u64>)>,
}

impl Visitor for Starts<'_> {
    type Memo = Option<bool>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, is_step: &mut Option<bool>, range: &Range) {
        let step = || {
            self.plans.get(&site.thread)?.step.as_ref().filter(|_| site.kind == EventKind::PushPop)
        };
        if *is_step.get_or_insert_with(|| {
            step().is_some_and(|step| *step == (site.name.clone(), site.domain))
        }) {
            let (count, last, starts) = self.found.entry(site.thread).or_default();
            (*count, *last) = (*count + 1, range.start_ns.max(*last));
            starts.push(range.start_ns);
            if starts.len() == 2 * MOST_STEPS {
                starts.select_nth_unstable(MOST_STEPS);
                starts.truncate(MOST_STEPS);
            }
        }
    }
}

#[derive(Default)]
struct Gathered {
    /// By the indices of a cycle and a kept name.
    visits: HashMap<(usize, usize), Visit>,
    /// The pushes and pops of usual names in each sampled cycle, and under `None` after the last.
    progress: HashMap<Option<usize>, u64>,
    last_event_ns: u64,
    entered: Option<(u64, u32, Key)>,
}

impl Gathered {
    fn visit(&mut self, place: (usize, usize), new: Visit) {
        let visit = self.visits.entry(place).or_insert(Visit { self_ns: 0, ..new });
        (visit.start_ns, visit.end_ns) =
            (visit.start_ns.min(new.start_ns), visit.end_ns.max(new.end_ns));
        visit.self_ns = visit.self_ns.saturating_add(new.self_ns);
    }

    fn merge(&mut self, other: Self) {
        other.visits.into_iter().for_each(|(place, visit)| self.visit(place, visit));
        other
            .progress
            .into_iter()
            .for_each(|(cycle, more)| *self.progress.entry(cycle).or_default() += more);
        self.last_event_ns = self.last_event_ns.max(other.last_event_ns);
        self.entered = self.entered.take().max(other.entered);
    }
}

struct Gatherer<'a> {
    plans: &'a HashMap<usize, Plan>,
    found: HashMap<usize, Gathered>,
}

impl Visitor for Gatherer<'_> {
    /// Whether the name is usual, and its index among the kept ones.
    type Memo = Option<(bool, Option<usize>)>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let Some(plan) = self.plans.get(&site.thread).filter(|_| site.kind == EventKind::PushPop)
        else {
            return;
        };
        let key = || (site.name.clone(), site.domain);
        let (is_usual, kept) = *memo
            .get_or_insert_with(|| (plan.usual.contains(&key()), plan.kept.get_index_of(&key())));
        let (found, &Range { start_ns, end_ns, depth, .. }) =
            (self.found.entry(site.thread).or_default(), range);
        found.last_event_ns =
            found.last_event_ns.max(if range.is_finished() { end_ns } else { start_ns });
        if start_ns >= plan.last_start_ns {
            *found.progress.entry(None).or_default() +=
                u64::from(is_usual) << u8::from(range.is_finished());
            if found.entered.as_ref().is_none_or(|last| (last.0, last.1) < (start_ns, depth)) {
                found.entered = Some((start_ns, depth, key()));
            }
        }
        let Some(index) =
            plan.sample.partition_point(|cycle| cycle.start_ns <= start_ns).checked_sub(1)
        else {
            return;
        };
        let cycle = &plan.sample[index];
        let (start_ns, end_ns) = (start_ns - cycle.start_ns, end_ns - cycle.start_ns);
        if start_ns < cycle.length_ns && end_ns <= cycle.length_ns {
            *found.progress.entry(Some(index)).or_default() += 2 * u64::from(is_usual);
            kept.inspect(|name| {
                found.visit((index, *name), Visit { start_ns, end_ns, self_ns: range.self_ns() })
            });
        }
    }
}

impl Plan {
    /// `nodes` are the outline's entries for the thread of the step, which is `chosen`.
    fn around(outline: &Outline, nodes: &[usize], chosen: usize) -> Self {
        let key = |node: usize| (outline.path(node).name.clone(), outline.path(node).domain);
        let steps = outline.0[chosen];
        let mut names: Keyed<Key, (u64, u64)> = Keyed::default();
        // What ran before the second step or after the last is no part of the loop.
        let is_in_loop = |node: &&usize| {
            let sums = outline.0[**node];
            sums.last_start_ns > steps.first_start_ns && sums.first_start_ns < steps.last_start_ns
        };
        for node in nodes.iter().filter(is_in_loop) {
            let (count, self_ns) = names.entry(key(*node)).or_default();
            (*count, *self_ns) = (
                *count + outline.0[*node].count,
                outline.0[*node].self_ns.saturating_add(*self_ns),
            );
        }
        names.sort_by(|a, (_, a_ns), b, (_, b_ns)| (b_ns, a).cmp(&(a_ns, b)));
        let usual = names.iter().filter(|(_, (count, _))| *count + 1 >= steps.count);
        Self {
            step: Some(key(chosen)),
            usual: usual.map(|(key, _)| key.clone()).collect(),
            kept: names.into_keys().take(NAMES_KEPT).map(|key| (key, ())).collect(),
            ..Self::default()
        }
    }

    /// Ranks choose by the step's number alone, and so choose alike without knowing of each other.
    fn draw_sample(
        &mut self,
        mut starts: Vec<u64>,
        filter: &Filter,
        most: usize,
        is_wrapped: bool,
    ) {
        starts.sort_unstable();
        starts.truncate(MOST_STEPS);
        let window = filter.from_ns.unwrap_or(0)..filter.to_ns.unwrap_or(u64::MAX);
        let mut numbers = Vec::from_iter(
            (filter.skip..starts.len().saturating_sub(1))
                .filter(|at| window.contains(&starts[*at])),
        );
        self.cycles = numbers.len() as u64;
        numbers.sort_by_cached_key(|number| {
            if is_wrapped { !*number as u64 } else { fingerprint(*number as u64) }
        });
        numbers.truncate(most);
        numbers.sort_unstable();
        let cycle = |at: usize| Cycle {
            number: at as u64,
            start_ns: starts[at],
            length_ns: starts[at + 1] - starts[at],
            visits: Vec::new(),
        };
        self.sample = numbers.into_iter().map(cycle).collect();
    }
}

/// The step of one rank, whose entries in the outline are `nodes`.
fn find_step(
    trace: &Trace,
    finder: &StepFinder,
    outline: &Outline,
    nodes: &[usize],
    asked: &[Selector],
) -> Option<usize> {
    let is_asked = |node: &usize| {
        let path = outline.path(*node);
        asked.iter().any(|selector| selector.matches(&path.name, trace.domain_name(path.domain)))
    };
    if !asked.is_empty() {
        return finder.among(&Vec::from_iter(nodes.iter().copied().filter(is_asked)));
    }
    Some(finder.first_in_turn(finder.among(nodes)?, nodes))
}

/// How many cycles of each rank are kept, in a trace that holds so many.
pub fn sample_size(trace: &Trace, ranks: usize) -> usize {
    let size =
        trace.processes.iter().filter_map(|process| process.ranks).max().unwrap_or(0) as usize;
    (CYCLES_OF_JOB / size.max(ranks).max(1)).clamp(CYCLES_OF_RANK.0, CYCLES_OF_RANK.1)
}

/// One entry for each owner, which `owners` gives for each thread. `asked` chooses the step.
pub(super) fn sample_ranks(
    trace: &Trace,
    owners: &[usize],
    filter: &Filter,
    asked: &[Selector],
    progress: &dyn Progress,
) -> HashMap<usize, (Option<StepLog>, LastSeen)> {
    // The window and the warm-up choose among cycles, so that each keeps its number.
    let whole = Filter {
        group: filter.group,
        name_groups: filter.name_groups.clone(),
        domains: filter.domains.clone(),
        ..Filter::default()
    };
    let mut outline = Outline::of(trace, &whole, progress);
    outline
        .0
        .iter_mut()
        .filter(|(path, _)| !filter.wants_domain(trace.domain_name(path.domain)))
        .for_each(|(_, sums)| sums.count = 0);
    let (finder, mut nodes) =
        (StepFinder::new(trace, &outline), HashMap::<usize, Vec<usize>>::default());
    for (node, path) in
        outline.0.keys().enumerate().filter(|(_, path)| path.kind == EventKind::PushPop)
    {
        nodes.entry(owners[path.thread]).or_default().push(node);
    }
    let plan = |mut nodes: Vec<usize>| {
        let thread_of = |node: &usize| outline.path(*node).thread;
        let Some(step) = find_step(trace, &finder, &outline, &nodes, asked) else {
            let is_main =
                |thread: usize| trace.track_groups[thread].tid == trace.process_of(thread).pid;
            let thread = nodes
                .iter()
                .map(thread_of)
                .max_by_key(|thread| (is_main(*thread), Reverse(*thread)))?;
            let usual = nodes
                .iter()
                .map(|node| outline.path(*node))
                .map(|path| (path.name.clone(), path.domain));
            return Some((thread, Plan { usual: usual.collect(), ..Plan::default() }));
        };
        nodes.retain(|node| thread_of(node) == thread_of(&step));
        Some((thread_of(&step), Plan::around(&outline, &nodes, step)))
    };
    let mut plans: HashMap<usize, Plan> = nodes.into_values().filter_map(plan).collect();

    let selection = Selection::new(trace, &whole, progress);
    let (visitors, _) = trace
        .walk(|| selection.apply(Starts { plans: &plans, found: HashMap::default() }), progress);
    let mut starts = HashMap::<usize, Vec<u64>>::default();
    for (thread, (count, last, more)) in
        Vec::from_iter(visitors.into_iter().flat_map(|visitor| visitor.inner.found))
    {
        plans.entry(thread).and_modify(|plan| {
            (plan.steps_begun, plan.last_start_ns) =
                (plan.steps_begun + count, plan.last_start_ns.max(last))
        });
        starts.entry(thread).or_default().extend(more);
    }
    let most = sample_size(trace, plans.len());
    let is_wrapped = trace.held.is_some();
    for (thread, starts) in starts {
        plans.entry(thread).and_modify(|plan| plan.draw_sample(starts, filter, most, is_wrapped));
    }

    let (visitors, walked) = trace
        .walk(|| selection.apply(Gatherer { plans: &plans, found: HashMap::default() }), progress);
    let mut gathered = HashMap::<usize, Gathered>::default();
    for (thread, found) in visitors.into_iter().flat_map(|visitor| visitor.inner.found) {
        gathered.entry(thread).or_default().merge(found);
    }
    let name = |(name, domain): Key| -> Name {
        (name, trace.domain_name(domain).clone(), EventKind::PushPop)
    };
    let mut open = HashMap::<usize, Vec<Name>>::default();
    let mut unfinished = Vec::from_iter(
        walked.unfinished.iter().filter(|open| open.site.kind == EventKind::PushPop),
    );
    unfinished.sort_by_key(|open| open.range.start_ns);
    for site in unfinished.into_iter().map(|open| &open.site) {
        let shown = whole.grouped(site).map_or(site.name.clone(), |grouped| grouped.name);
        open.entry(site.thread).or_default().push(name((shown, site.domain)));
    }
    let result = |(thread, mut plan): (usize, Plan)| {
        let (found, process) =
            (gathered.remove(&thread).unwrap_or_default(), trace.process_of(thread));
        let progress = |cycle| found.progress.get(&cycle).copied().unwrap_or(0);
        let last_seen = LastSeen {
            ending: process.ending,
            open: open.remove(&thread).unwrap_or_default(),
            entered: found.entered.clone().map(|(.., key)| name(key)),
            last_event_ns: found.last_event_ns,
            until_ns: process.until_ns,
            is_watched: process.is_watched,
            steps_begun: plan.steps_begun,
            progress: progress(None),
            is_step_whole: (0..plan.sample.len()).map(|cycle| progress(Some(cycle))).min()
                <= Some(progress(None)),
        };
        for (index, cycle) in plan.sample.iter_mut().enumerate() {
            cycle.visits = (0..plan.kept.len())
                .map(|name| found.visits.get(&(index, name)).copied())
                .collect();
        }
        let names = plan.kept.into_keys().map(name).collect();
        let log = plan.step.map(|step| StepLog {
            step: name(step),
            cycles: plan.cycles,
            is_wrapped,
            names,
            sample: plan.sample,
        });
        (owners[thread], (log, last_seen))
    };
    plans.into_iter().map(result).collect()
}
