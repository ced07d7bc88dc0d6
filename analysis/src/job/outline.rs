//! Each thread's call tree, with only sums. It gives the shape of a program, in little memory.

use crate::filter::{Filter, NameGroups};
use crate::keyed::{Keyed, place};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_settings::fold::fold_numbers;
use nvtx_trace::Progress;
use nvtx_trace::model::{DomainId, EventKind, Node, Range, Site, Trace, Visitor};
use std::sync::Arc;

/// Names that differ in a number are one range with a counter if there are so many, and each occurs
/// once. If they recur, as `batch 7` does in each epoch, it takes more of them.
const FEWEST_COUNTED: u64 = 3;
const FEWEST_RECURRING: u64 = 8;
const PLACES_REMEMBERED: usize = 16;

/// What tells one range from another, wherever it runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RangeName {
    pub name: Arc<str>,
    pub domain: DomainId,
    pub kind: EventKind,
}

/// A place in a thread's call tree.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Path {
    pub thread: usize,
    /// The index of the entry above, which precedes this one.
    pub parent: Option<Node>,
    pub name: Arc<str>,
    pub domain: DomainId,
    pub kind: EventKind,
}

impl Path {
    pub fn range_name(&self) -> RangeName {
        RangeName { name: self.name.clone(), domain: self.domain, kind: self.kind }
    }
}

/// The finished instances at one [`Path`].
#[derive(Clone, Copy)]
pub struct Sums {
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub first_start_ns: u64,
    pub last_start_ns: u64,
}

impl Default for Sums {
    fn default() -> Self {
        Self { count: 0, total_ns: 0, self_ns: 0, first_start_ns: u64::MAX, last_start_ns: 0 }
    }
}

impl Sums {
    /// The mean time from one start to the next.
    pub fn period_ns(&self) -> f64 {
        self.last_start_ns.saturating_sub(self.first_start_ns) as f64
            / (self.count.max(2) - 1) as f64
    }

    /// How long the loop lasts that repeats these instances.
    pub fn loop_ns(&self) -> f64 {
        self.period_ns() * self.count as f64
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.first_start_ns = self.first_start_ns.min(other.first_start_ns);
        self.last_start_ns = self.last_start_ns.max(other.last_start_ns);
    }
}

/// What is known of the names that are equal but for their numbers.
#[derive(Default)]
struct Numbered {
    /// The instances of each name on each thread.
    counts: HashMap<(usize, Arc<str>), u64>,
    /// The most instances that a range around one of them has.
    most_around: u64,
    are_nested: bool,
}

impl Numbered {
    /// `stage 1` and `stage 2` are different work. `step 1` to `step 500` are not.
    fn has_counter(&self) -> bool {
        let names =
            self.counts.keys().map(|(thread, _)| thread).counts().into_values().max().unwrap_or(0)
                as u64;
        let rounds = self.counts.values().copied().max().unwrap_or(0);
        let recur_in_rounds = names >= FEWEST_RECURRING && rounds <= names.max(self.most_around);
        !self.are_nested && (recur_in_rounds || rounds == 1 && names >= FEWEST_COUNTED)
    }
}

#[derive(Default)]
pub struct Outline {
    pub entries: Keyed<Path, Sums>,
    /// Under this filter a walk gives ranges the names that they have here.
    pub filter: Filter,
}

impl Outline {
    /// It has all names and domains, whichever `filter` chooses. Its other options apply.
    pub fn of(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        let filter = Filter { group_by: Vec::new(), ..filter.of_all_names() };
        let (visitors, _) = filter.walk(trace, Self::default, progress);
        let entries = visitors.into_iter().reduce(Self::merged).unwrap_or_default().entries;
        Self { entries, filter }
    }

    /// The outline in which to look for steps.
    pub fn of_job(trace: &Trace, filter: &Filter, progress: &dyn Progress) -> Self {
        Self::of(trace, &filter.for_job(trace), progress).without_counters()
    }

    /// Adds up the names that differ only by a counter.
    pub fn without_counters(mut self) -> Self {
        let mut families = HashMap::<String, Numbered>::default();
        for (path, sums) in &self.entries {
            let folded = fold_numbers(&path.name);
            if folded == *path.name {
                continue;
            }
            let around = path.parent.and_then(|parent| self.entries.get_index(parent as usize));
            let is_nested = around.is_some_and(|(above, _)| fold_numbers(&above.name) == folded);
            let family = families.entry(folded).or_default();
            *family.counts.entry((path.thread, path.name.clone())).or_default() += sums.count;
            family.most_around = family.most_around.max(around.map_or(0, |(_, sums)| sums.count));
            family.are_nested |= is_nested;
        }
        families.retain(|_, family| family.has_counter());
        let mut filter = std::mem::take(&mut self.filter);
        filter.name_groups.get_or_insert_with(NameGroups::default).extend(families.into_keys());
        Self { filter, entries: Keyed::default() }.merged(self)
    }

    /// Adds another's entries, under the names that this one's filter gives them.
    pub fn merged(mut self, other: Self) -> Self {
        let mut our_nodes: Vec<Node> = Vec::new();
        for (path, sums) in other.entries {
            let parent = path.parent.map(|parent| our_nodes[parent as usize]);
            let name = self.filter.grouped_name(&path.name).into();
            let node = place(&mut self.entries, Path { parent, name, ..path }, Sums::default);
            self.entries[node].add(sums);
            our_nodes.push(node as Node);
        }
        self
    }

    /// For each process, the entries of its ranges in the domains that a filter wants.
    pub fn nodes_by_process(&self, trace: &Trace, filter: &Filter) -> Vec<Vec<usize>> {
        let mut nodes = vec![Vec::new(); trace.processes.len()];
        for (node, path) in self.entries.keys().enumerate() {
            if path.kind.is_range() && filter.wants_domain(trace.domain_name(path.domain)) {
                nodes[trace.track_groups[path.thread].process].push(node);
            }
        }
        nodes
    }

    pub fn path(&self, node: usize) -> &Path {
        self.entries.get_index(node).expect("a node is an index of the outline").0
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        Some(self.path(node).parent? as usize)
    }

    /// The entry itself, and then those around it.
    pub fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.parent(*node))
    }

    #[inline(never)]
    fn look_up(&mut self, site: &Site, memo: &mut Places, parent: Option<Node>) -> Node {
        let known = memo.earlier.iter().find(|(above, _)| *above == parent);
        let node = known.map(|(_, node)| *node).unwrap_or_else(|| {
            let Site { thread, domain, kind, .. } = *site;
            let path = Path { thread, parent, name: site.name.clone(), domain, kind };
            let node = place(&mut self.entries, path, Sums::default) as Node;
            // A name that is ever new has one place, and needs no list.
            memo.earlier.extend(memo.last.filter(|_| memo.earlier.len() < PLACES_REMEMBERED));
            node
        });
        memo.last = Some((parent, node));
        node
    }
}

/// The parents under which a site was seen, each with its node there.
#[derive(Default)]
pub struct Places {
    last: Option<(Option<Node>, Node)>,
    earlier: Vec<(Option<Node>, Node)>,
}

impl Visitor for Outline {
    type Memo = Places;

    fn reads_arguments(&self) -> bool {
        false
    }

    #[inline(always)]
    fn enter(&mut self, site: &Site, memo: &mut Self::Memo, parent: Option<Node>) -> Node {
        match memo.last {
            Some((remembered, node)) if remembered == parent => node,
            _ => self.look_up(site, memo, parent),
        }
    }

    #[inline(always)]
    fn range(&mut self, site: &Site, _: &mut Self::Memo, range: &Range) {
        if range.is_finished() && site.kind.is_range() {
            self.entries[range.node as usize].add(Sums {
                count: 1,
                total_ns: range.duration_ns(),
                self_ns: range.self_ns(),
                first_start_ns: range.start_ns,
                last_start_ns: range.start_ns,
            });
        }
    }
}
