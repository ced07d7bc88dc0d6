//! What a replay does differently.

use super::joined::Graph;
use super::member::Member;
use super::tasks::{Doing, Task, Treatment};
use crate::job::roles::{self, Role};
use crate::job::threads::Handoff;
use crate::job::{GpuClass, Span, Spans, is_named_by};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_settings::selector::Selector;
use nvtx_trace::model::{Range, Site, Visitor};

/// What `selector` matches becomes so many times as fast.
#[derive(Clone)]
pub struct Faster {
    pub selector: Selector,
    pub times: f64,
}

/// By what a thread's work is multiplied, at each time. The spans are in order and apart. Elsewhere it is 1.
#[derive(Clone, Default)]
pub struct Pace(pub Vec<(Span, f64)>);

/// What becomes of the operations of one site.
#[derive(Clone, Copy)]
pub struct Resizing {
    /// A length in place of the recorded one, and one that it may not pass.
    pub length_ns: Option<f64>,
    pub most_ns: f64,
    pub factor: f64,
}

#[derive(Clone, Default)]
pub struct Change {
    /// By member and thread.
    paces: HashMap<(u32, u32), Pace>,
    /// By site. It may be shorter than their list.
    sites: Vec<Resizing>,
    /// The first member's host does not wait for other threads at these times.
    unwaited: Spans,
    /// No host waits for the GPU's results.
    is_unsynchronized: bool,
}

impl Pace {
    fn uniform(spans: &Spans, factor: f64) -> Self {
        Self(spans.iter().map(|span| (span, factor)).collect())
    }

    /// All of a span, cut where the factor changes.
    pub fn pieces(&self, (from_ns, to_ns): Span) -> impl Iterator<Item = (Span, f64)> {
        let rest = &self.0[self.0.partition_point(|(span, _)| span.1 <= from_ns)..];
        let inside = rest.iter().copied().take_while(move |(span, _)| span.0 < to_ns);
        let mut at_ns = from_ns;
        let pieces = inside.chain([((to_ns, to_ns), 1.0)]).flat_map(move |(span, factor)| {
            let before = (at_ns, span.0.max(at_ns));
            at_ns = span.1.min(to_ns);
            [(before, 1.0), ((before.1, at_ns), factor)]
        });
        pieces.filter(|(span, _)| span.0 < span.1)
    }

    fn times(&self, other: &Self) -> Self {
        let product = |(span, factor): (Span, f64)| {
            other.pieces(span).map(move |(span, more)| (span, factor * more))
        };
        Self(
            self.pieces((0, u64::MAX))
                .flat_map(product)
                .filter(|(_, factor)| *factor != 1.0)
                .collect(),
        )
    }
}

impl Change {
    pub(super) fn pace(&self, task: &Task) -> Option<&Pace> {
        self.paces.get(&(task.member, task.thread))
    }

    pub(super) fn treat(&self, task: &Task) -> Treatment {
        let recorded_ns = task.length_ns() as f64;
        let length_ns = match task.doing {
            Doing::Running(site) => self.sites.get(site as usize).map_or(recorded_ns, |own| {
                own.factor * own.length_ns.unwrap_or(recorded_ns).min(own.most_ns)
            }),
            _ => self.pace(task).map_or(recorded_ns, |pace| {
                pace.pieces(task.span).map(|(span, factor)| factor * (span.1 - span.0) as f64).sum()
            }),
        };
        let is_freed = match task.doing {
            Doing::Synchronized => self.is_unsynchronized,
            Doing::Woken => {
                task.thread == 0 && self.unwaited.contains(task.span.0.saturating_sub(1))
            }
            _ => false,
        };
        Treatment { length_ns, is_freed }
    }

    pub(super) fn multiply(&mut self, member: usize, thread: usize, pace: &Pace) {
        let own = self.paces.entry((member as u32, thread as u32)).or_default();
        *own = own.times(pace);
    }

    pub(super) fn site(&mut self, site: usize) -> &mut Resizing {
        let unchanged = Resizing { length_ns: None, most_ns: f64::INFINITY, factor: 1.0 };
        self.sites.resize(self.sites.len().max(site + 1), unchanged);
        &mut self.sites[site]
    }

    /// Takes its work at these times from the host of a rank that is replayed alone.
    pub fn remove_work(&mut self, spans: &Spans) {
        self.multiply(0, 0, &Pace::uniform(spans, 0.0));
    }

    /// The same for its waits for other threads. One that it waits for only then is no longer needed.
    pub fn remove_waits(&mut self, graph: &Graph, spans: &Spans) {
        self.unwaited = self.unwaited.or(spans);
        let Member { rank, threads, .. } = graph.members[0];
        let time = rank.working_time();
        let waits = threads[0].handoffs.iter().filter(|handoff| time.touches(handoff.wait));
        let (removed, kept): (Vec<&Handoff>, Vec<_>) =
            waits.partition(|handoff| self.unwaited.touches(handoff.wait));
        let feeds_input = removed.iter().any(|handoff| threads[handoff.from].feeds_input);
        let removed = removed.iter().counts_by(|handoff| handoff.from);
        let kept = kept.iter().counts_by(|handoff| handoff.from);
        for (lane, thread) in threads.iter().enumerate().skip(1) {
            if removed.get(&lane) > kept.get(&lane) || feeds_input && thread.feeds_input {
                self.multiply(0, lane, &Pace(vec![((0, u64::MAX), 0.0)]));
            }
        }
    }

    pub fn remove_synchronizations(&mut self) {
        self.is_unsynchronized = true;
    }

    /// Lets no operation of a site take longer than this.
    pub fn limit_site(&mut self, site: usize, most_ns: f64) {
        self.site(site).most_ns = most_ns;
    }

    /// Returns whether any operation matches, by its name or by its kind.
    pub fn speed_up_operations(&mut self, graph: &Graph, faster: &Faster) -> bool {
        let mut is_matched = false;
        for (index, site) in graph.job.trace.gpus().sites().iter().enumerate() {
            let Some(kind) = roles::operation_kind(&graph.job.given, site) else { continue };
            let class =
                (GpuClass::of(&graph.job.given, site) == GpuClass::Compute).then_some("compute");
            if [&site.name, site.symbol(), kind]
                .into_iter()
                .chain(class)
                .any(|name| faster.selector.matches(name, ""))
            {
                self.site(index).factor /= faster.times;
                is_matched = true;
            }
        }
        is_matched
    }

    /// Returns whether any range matches. The ranges inside it become as much faster, and its waits do not.
    /// A range that takes batches from workers stands for their work too.
    pub fn speed_up_ranges(&mut self, graph: &Graph, faster: &Faster) -> bool {
        let job = graph.job;
        let matcher = || Matcher {
            graph,
            selector: &faster.selector,
            spans: HashMap::default(),
            inputs: Vec::new(),
        };
        // Names keep their numbers here, so that `step 7` can be told from `step 8`.
        let (visitors, _) = crate::filter::Filter::default().walk(job.trace, matcher, &());
        let inputs = Vec::from_iter(visitors.iter().flat_map(|visitor| &visitor.inputs).copied());
        let by_thread = visitors.into_iter().flat_map(|visitor| visitor.spans).into_group_map();
        for (index, member) in graph.members.iter().enumerate() {
            let host_threads = member.rank.host_threads();
            let takes_batches = inputs.iter().any(|thread| host_threads.contains(thread));
            for (lane, thread) in member.threads.iter().enumerate() {
                let own = if lane == 0 {
                    Vec::from_iter(host_threads.iter().copied())
                } else {
                    Vec::from_iter(thread.index)
                };
                let spans = own
                    .iter()
                    .filter_map(|thread| by_thread.get(thread))
                    .flatten()
                    .flatten()
                    .copied();
                let all = (thread.feeds_input && takes_batches).then_some((0, u64::MAX));
                self.multiply(
                    index,
                    lane,
                    &Pace::uniform(&spans.chain(all).collect(), 1.0 / faster.times),
                );
            }
        }
        !by_thread.is_empty()
    }
}

/// Gathers the instances that a selector matches.
struct Matcher<'a> {
    graph: &'a Graph<'a>,
    selector: &'a Selector,
    /// By thread.
    spans: HashMap<usize, Vec<Span>>,
    /// The threads on which a matching range fetches input.
    inputs: Vec<usize>,
}

impl Visitor for Matcher<'_> {
    type Memo = Option<bool>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn range(&mut self, site: &Site, is_matched: &mut Option<bool>, range: &Range) {
        let job = self.graph.job;
        let look_up = || {
            let domain = job.trace.domain_name(site.domain);
            let grouped = job.outline.filter.grouped_name(&site.name);
            let is_matched = site.kind.is_range()
                && [&*site.name, &*grouped]
                    .iter()
                    .any(|name| is_named_by(self.selector, name, domain));
            let is_input = || {
                roles::role_of(&job.given, &site.name, domain)
                    .is_some_and(|(role, _)| role == Role::Input)
            };
            if is_matched && !self.inputs.contains(&site.thread) && is_input() {
                self.inputs.push(site.thread);
            }
            is_matched
        };
        if *is_matched.get_or_insert_with(look_up) {
            self.spans.entry(site.thread).or_default().push((range.start_ns, range.end_ns));
        }
    }
}
