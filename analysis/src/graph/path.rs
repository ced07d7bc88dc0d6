//! The critical path: from the end of the steps, back along the edge that held each task up.

use super::change::Change;
use super::joined::Graph;
use super::tasks::{Doing, Replay, Task};
use super::window::Window;
use crate::job::roles::Role;
use crate::job::threads::Thread;
use crate::job::{GpuClass, Span, Spans, host_rows, title};
use crate::keyed::Keyed;
use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const WAKING: &str = "(waking from waits)";
const UNRECORDED_WORKERS: &str = "the loader's workers";
/// A framework takes up to this long to launch an operation. What the host does before that is its own work.
const LAUNCHING_NS: u64 = 50_000;
/// Each kind keeps so many names, and one row for the rest.
const NAMES_KEPT: usize = 12;

/// What a time on the path goes to.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Compute,
    Copies,
    Communication,
    /// The host's time to launch operations, and the device's own time between them.
    Launches,
    Host,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PathRow {
    pub kind: Kind,
    /// An operation, a range or a function.
    pub name: String,
    pub total_ns: u64,
    pub share: f64,
}

impl PathRow {
    pub const GAPS: &str = "(gaps before operations)";
    pub const OTHERS: &str = "(others)";
    /// The names of rows that stand for no one piece of work.
    pub const VAGUE: [&str; 2] = [WAKING, Self::OTHERS];
}

/// The rows add up to the time that was replayed. The longest comes first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Path(pub Vec<PathRow>);

impl Path {
    /// Each kind with its share, the largest first.
    pub fn kinds(&self) -> Vec<(Kind, f64)> {
        let shares = self.0.iter().map(|row| (row.kind, row.share)).into_grouping_map().sum();
        shares.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).collect()
    }

    /// The kind that most of the path is. The host's work and its launches count together, since a GPU waits for both alike.
    pub fn limit(&self) -> Option<Kind> {
        let kinds = self.kinds();
        let is_hosts = |kind: Kind| [Kind::Host, Kind::Launches].contains(&kind);
        let hosts_share: f64 =
            kinds.iter().filter(|(kind, _)| is_hosts(*kind)).map(|(_, share)| share).sum();
        kinds
            .into_iter()
            .find(|(kind, share)| is_hosts(*kind) || *share > hosts_share)
            .map(|(kind, _)| kind)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Site(u32),
    Exchange(u32),
    Gap,
    Waking,
}

/// A path before its parts have names.
#[derive(Default)]
pub struct Trail {
    items: HashMap<Item, f64>,
    /// By member, thread, kind and the bits of the change's factor: the recorded times of its work.
    work: BTreeMap<(u32, u32, Kind, u64), Vec<Span>>,
}

impl Trail {
    /// Adds the last `ns` of a task, whose whole now takes `length_ns`.
    fn add(&mut self, task: &Task, change: &Change, ns: f64, length_ns: f64) {
        let launching_ns = match task.doing {
            Doing::Running(site) => return *self.items.entry(Item::Site(site)).or_default() += ns,
            Doing::Exchanging(index) => {
                return *self.items.entry(Item::Exchange(index)).or_default() += ns;
            }
            Doing::Launching => LAUNCHING_NS,
            _ => 0,
        };
        let span = (task.span.1 - (task.length_ns() as f64 * ns / length_ns) as u64, task.span.1);
        let middle_ns = span.1.saturating_sub(launching_ns).max(span.0);
        for (span, kind) in
            [((middle_ns, span.1), Kind::Launches), ((span.0, middle_ns), Kind::Host)]
        {
            match change.pace(task) {
                _ if span.0 == span.1 => {}
                Some(pace) => pace
                    .pieces(span)
                    .for_each(|(span, factor)| self.add_work(task, kind, span, factor)),
                None => self.add_work(task, kind, span, 1.0),
            }
        }
    }

    fn add_work(&mut self, task: &Task, kind: Kind, span: Span, factor: f64) {
        // Balancing gives each piece another factor, and two digits keep their number small.
        let factor = (100.0 * factor).round() / 100.0;
        let spans =
            self.work.entry((task.member, task.thread, kind, factor.to_bits())).or_default();
        match spans.last_mut() {
            Some(later) if later.0 == span.1 => later.0 = span.0,
            _ => spans.push(span),
        }
    }

    pub fn of(window: &Window, replay: &Replay, change: &Change, member: usize) -> Self {
        let tasks = &window.tasks;
        let mut trail = Self::default();
        for &(from, to) in &window.milestones[member] {
            let mut left_ns = tasks.between(replay, from, to).1;
            // A task may seem to begin before the one that it waits for has ended.
            let mut overlap_ns = 0.0_f64;
            let mut id = to;
            while left_ns > 0.0 {
                let task = &tasks.all[id as usize];
                let treatment = change.treat(task);
                let ns = (treatment.length_ns - overlap_ns).min(left_ns);
                overlap_ns = (-ns).max(0.0);
                if ns > 0.0 {
                    trail.add(task, change, ns, treatment.length_ns);
                    left_ns -= ns;
                }
                let Some((edge, _)) = tasks.binding(replay, id, treatment.is_freed) else { break };
                let lag_ns = (f64::from(edge.lag_ns) - overlap_ns).min(left_ns);
                overlap_ns = (-lag_ns).max(0.0);
                if lag_ns > 0.0 {
                    let is_on_gpu = matches!(task.doing, Doing::Running(_) | Doing::Arriving);
                    *trail
                        .items
                        .entry(if is_on_gpu { Item::Gap } else { Item::Waking })
                        .or_default() += lag_ns;
                    left_ns -= lag_ns;
                }
                id = edge.from;
            }
        }
        trail
    }

    pub fn merge(&mut self, other: Self) {
        for (item, ns) in other.items {
            *self.items.entry(item).or_default() += ns;
        }
        for (key, spans) in other.work {
            self.work.entry(key).or_default().extend(spans);
        }
    }

    /// With rows that add up to `total_ns`.
    pub fn named(self, graph: &Graph, total_ns: u64) -> Path {
        let mut rows = Rows::default();
        for (item, ns) in self.items {
            let (kind, name) = graph.describe(item);
            rows.add(kind, name, ns);
        }
        let work = self.work.into_iter().map(|((member, thread, kind, factor), spans)| {
            (
                (member as usize, thread as usize),
                Work { kind, factor: f64::from_bits(factor), spans: spans.into() },
            )
        });
        for ((member, thread), work) in &work.chunk_by(|(lane, _)| *lane) {
            let work = work.map(|(_, work)| work);
            match thread {
                0 => rows.add_host(graph, member, work),
                _ => rows.add_helper(graph, &graph.members[member].threads[thread], work),
            }
        }
        rows.into_path(total_ns)
    }
}

/// Some of a thread's recorded times, and what they are multiplied by.
struct Work {
    kind: Kind,
    factor: f64,
    spans: Spans,
}

#[derive(Default)]
struct Rows(Keyed<(Kind, String), f64>);

impl Rows {
    fn add(&mut self, kind: Kind, name: &str, ns: f64) {
        *self.0.entry((kind, name.into())).or_default() += ns;
    }

    fn add_host(&mut self, graph: &Graph, member: usize, work: impl Iterator<Item = Work>) {
        let rank = graph.members[member].rank;
        let mut work = Vec::from_iter(work);
        for kept in
            rank.ranges.with_role(Role::Communication).filter(|kept| !rank.is_whole_loop(kept))
        {
            let spans = kept.spans();
            for own in work.iter_mut().filter(|own| own.kind == Kind::Host) {
                self.add(
                    Kind::Communication,
                    &kept.title,
                    own.factor * own.spans.and(&spans).total_ns() as f64,
                );
                own.spans = own.spans.without(&spans);
            }
        }
        let times = Vec::from_iter(work.iter().map(|own| &own.spans));
        for (own, rows) in work.iter().zip(host_rows(rank, &times)) {
            for row in rows {
                self.add(own.kind, &row.name, own.factor * row.total_ns as f64);
            }
        }
    }

    fn add_helper(&mut self, graph: &Graph, thread: &Thread, work: impl Iterator<Item = Work>) {
        let stretches = thread.stretches();
        for Work { factor, spans, .. } in work {
            let mut by_name = BTreeMap::<_, u64>::new();
            for span in spans.iter() {
                let first = stretches.partition_point(|stretch| stretch.span.1 <= span.0);
                for stretch in
                    stretches[first..].iter().take_while(|stretch| stretch.span.0 < span.1)
                {
                    *by_name.entry(thread.name_of(stretch)).or_default() +=
                        stretch.span.1.min(span.1) - stretch.span.0.max(span.0);
                }
            }
            for (name, ns) in by_name {
                let communicates =
                    name.is_some_and(|name| graph.threads.role(name) == Some(Role::Communication));
                let name = name.map(|name| graph.threads.name(name));
                let title = match name.filter(|_| thread.index.is_some()) {
                    Some(name) => title(&name.name, graph.job.trace.domain_name(name.domain)),
                    None if thread.index.is_none() => UNRECORDED_WORKERS.into(),
                    None => WAKING.into(),
                };
                self.add(
                    if communicates { Kind::Communication } else { Kind::Host },
                    &title,
                    factor * ns as f64,
                );
            }
        }
    }

    fn into_path(self, total_ns: u64) -> Path {
        let sum_ns: f64 = self.0.values().sum();
        let mut kept = Self::default();
        let mut counts = HashMap::<Kind, usize>::default();
        for ((kind, name), ns) in
            self.0.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)))
        {
            let count = counts.entry(kind).or_default();
            *count += 1;
            kept.add(kind, if *count > NAMES_KEPT { PathRow::OTHERS } else { &name }, ns);
        }
        let row = |((kind, name), ns): ((Kind, String), f64)| {
            let share = ns / sum_ns;
            PathRow { kind, name, total_ns: (share * total_ns as f64).round() as u64, share }
        };
        let rows = kept.0.into_iter().map(row).filter(|row| row.total_ns > 0);
        Path(rows.sorted_by_key(|row| Reverse(row.total_ns)).collect())
    }
}

impl Graph<'_> {
    fn describe(&self, item: Item) -> (Kind, &str) {
        match item {
            Item::Gap => (Kind::Launches, PathRow::GAPS),
            Item::Waking => (Kind::Host, WAKING),
            Item::Exchange(index) => {
                let label = self.exchanges.label_of(&self.exchanges.all[index as usize]);
                (if label.is_work { Kind::Host } else { Kind::Communication }, &label.title)
            }
            Item::Site(index) => {
                let site = &self.job.trace.gpus().sites()[index as usize];
                let kind = match GpuClass::of(&self.job.given, site) {
                    GpuClass::Compute => Kind::Compute,
                    GpuClass::Communication => Kind::Communication,
                    GpuClass::Copy => Kind::Copies,
                };
                (kind, &site.name)
            }
        }
    }
}
