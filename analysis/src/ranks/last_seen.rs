//! Where a rank was at the end of its trace. `status`, `ranks` and `explain` all read it from here.
//!
//! It takes the outline, and one walk from where the last steps began.

use super::last_stack::{LastStack, others_work};
use super::silence::LEAST_QUIET_NS;
use super::step_log::{Name, StepLog};
use crate::durations::median;
use crate::filter::Given;
use crate::job::roles::{self, Role};
use crate::job::{Job, Outline, Rank, Sums};
use crate::keyed::Keyed;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use nvtx_trace::model::{Ending, EventKind, Range, Site, Trace, Unfinished, Visitor};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The counts of this many collectives are kept, the most frequent first.
const COLLECTIVES_KEPT: usize = 16;
const PASSED_KEPT: usize = 64;
/// Under these settings, recording may end while the program goes on.
const WINDOW_SETTINGS: [&str; 3] = ["duration", "capture", "paused"];
/// A later opening of the trace may move a time by this much.
pub const SHIFT_NS: u64 = 50;

/// What the innermost open range is to the loop.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Footing {
    /// Most steps have it.
    #[default]
    Usual,
    /// It began after the last step did, and most steps lack it.
    Unusual,
    /// None is open, but for those around the whole loop.
    Between,
}

/// The state of a rank's stepping thread at the end of its trace. Summaries store it, so a field may
/// be added and none removed.
#[derive(Clone, Serialize, Deserialize)]
pub struct LastSeen {
    pub ending: Ending,
    /// Outermost first.
    pub open: Vec<Name>,
    /// The range that it entered last, whether that has ended or not.
    pub entered: Option<Name>,
    pub last_event_ns: u64,
    /// Until when the thread's process is known to have lived.
    pub until_ns: u64,
    pub is_watched: bool,
    pub steps_begun: u64,
    /// How many pushes and pops of the usual ranges it made since the last of those began.
    pub progress: u64,
    /// Whether the last step has been through all of the usual ranges.
    pub is_step_whole: bool,
    /// Earlier releases wrote none of this. See [`Self::complete`].
    #[serde(default)]
    pub setting: Setting,
    /// Only of a thread that was sampled while it was silent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<LastStack>,
}

/// What the rest of a rank's trace says of the place in which it was last seen.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub habits: Habits,
    pub footing: Footing,
    /// Whether any open range is a usual one.
    pub is_in_step: bool,
    /// Of a silent thread, the usual ranges that it has been through in its last step.
    pub passed: Vec<Name>,
    /// The mean of the earlier instances of the innermost open range.
    pub usual_stay_ns: u64,
    /// How many of each collective it has begun, if all of its trace was read.
    pub collectives: BTreeMap<Arc<str>, u64>,
    /// After its silence it only left its ranges and ended, as on a timeout's exception. The other
    /// fields show it as it was in that silence.
    pub gave_up: bool,
    /// The rank's other threads or processes were at work in that silence.
    pub others_work: bool,
    pub trains: bool,
    /// Recording had a window, and the thread is in no range that would have ended if it had gone on.
    pub may_be_unrecorded: bool,
}

/// How a rank makes its steps.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    pub step: Option<Name>,
    pub cycle_ns: Option<f64>,
    /// Its first steps were overwritten or not read, so their number is not known.
    pub is_wrapped: bool,
    /// It has waited for work from outside before.
    pub serves: bool,
}

/// What must be known of a rank to say where it was last.
#[derive(Default)]
pub struct Course<'a> {
    pub thread: usize,
    /// The rank's processes, and the outline's entries for their ranges.
    pub processes: &'a [usize],
    pub nodes: &'a [usize],
    pub habits: Habits,
    pub steps_begun: u64,
    /// `None` with no steps.
    pub last_start_ns: Option<u64>,
    /// The names that most steps have.
    pub usual: HashSet<Name>,
}

/// The sums of each name of a thread's push/pop ranges, finished or not.
pub fn sums_by_name(
    trace: &Trace,
    outline: &Outline,
    nodes: &[usize],
    thread: usize,
) -> Keyed<Name, Sums> {
    let mut names = Keyed::<Name, Sums>::default();
    for (path, sums) in nodes.iter().filter_map(|node| outline.entries.get_index(*node)) {
        if (path.thread, path.kind) == (thread, EventKind::PushPop) {
            let name = (path.name.clone(), trace.domain_name(path.domain).clone(), path.kind);
            names.entry(name).or_default().add(*sums);
        }
    }
    names
}

/// The names that most of `count` steps have. The first and the last of those begin at `starts`.
pub fn usual_names(names: &Keyed<Name, Sums>, count: u64, starts: (u64, u64)) -> HashSet<Name> {
    // What ran only before the loop or only after it is no part of it.
    let is_usual = |sums: &Sums| {
        sums.count + 1 >= count && sums.last_start_ns > starts.0 && sums.first_start_ns < starts.1
    };
    names.iter().filter(|(_, sums)| is_usual(sums)).map(|(name, _)| name.clone()).collect()
}

impl<'a> Course<'a> {
    fn of(job: &Job, rank: &'a Rank) -> Option<Self> {
        let Job { trace, outline, .. } = job;
        let nodes = &rank.members.nodes;
        let thread = rank.thread.filter(|_| rank.steps.is_some() || !nodes.is_empty())?;
        let plain = Self { thread, processes: &rank.members.processes, nodes, ..Self::default() };
        let Some(steps) = &rank.steps else { return Some(plain) };
        let domain = trace.domain_name(steps.name.domain).clone();
        let names = sums_by_name(trace, outline, nodes, thread);
        let starts = (steps.of_host()[0].span.0, steps.last_start_ns);
        Some(Self {
            habits: Habits {
                step: Some((steps.name.name.clone(), domain, steps.name.kind)),
                cycle_ns: Some(steps.period_ns()),
                is_wrapped: trace.held.is_some() || outline.filter.from_ns.is_some(),
                serves: steps.is_serving() || steps.idle.total_ns() > 0,
            },
            steps_begun: steps.begun,
            last_start_ns: Some(steps.last_start_ns),
            usual: usual_names(&names, steps.count(), starts),
            ..plain
        })
    }
}

/// One instance of a range.
#[derive(Clone)]
struct Stay {
    name: Name,
    start_ns: u64,
    depth: u32,
    /// `None` if it is unfinished.
    end_ns: Option<u64>,
}

impl Stay {
    fn of(name: Name, range: &Range) -> Self {
        let end_ns = range.is_finished().then_some(range.end_ns);
        Self { name, start_ns: range.start_ns, depth: range.depth, end_ns }
    }

    fn order(&self) -> (u64, u32) {
        (self.start_ns, self.depth)
    }
}

/// What a thread did since its last step began.
#[derive(Clone, Default)]
struct Tail {
    progress: u64,
    /// The usual names that it has left again.
    passed: HashSet<Name>,
    entered: Option<Stay>,
    /// The finished ranges that are long enough to hold a silence.
    long: Vec<Stay>,
    /// The last end of any other range.
    last_short_end_ns: u64,
}

impl Tail {
    fn add(&mut self, other: Self) {
        self.progress += other.progress;
        self.passed.extend(other.passed);
        self.entered = self.entered.take().into_iter().chain(other.entered).max_by_key(Stay::order);
        self.long.extend(other.long);
        self.last_short_end_ns = self.last_short_end_ns.max(other.last_short_end_ns);
    }

    /// The ranges that it left only after a silence, with nothing begun since, and when that began.
    fn left_after_silence(&self) -> (Vec<Stay>, u64) {
        let entered_ns = self.entered.as_ref().map_or(0, |stay| stay.start_ns);
        let since_ns = entered_ns.max(self.last_short_end_ns);
        let outlasts = |stay: &&Stay| stay.end_ns > Some(since_ns + LEAST_QUIET_NS);
        (self.long.iter().filter(outlasts).cloned().collect(), since_ns)
    }
}

struct TailVisitor<'a> {
    reader: &'a Reader<'a>,
    tails: HashMap<usize, Tail>,
}

/// What a site is to its rank.
struct Known {
    name: Name,
    since_ns: u64,
    is_usual: bool,
}

impl Visitor for TailVisitor<'_> {
    type Memo = Option<Option<Known>>;

    fn reads_arguments(&self) -> bool {
        false
    }

    fn window(&self) -> std::ops::Range<u64> {
        self.reader.from_ns..u64::MAX
    }

    fn range(&mut self, site: &Site, memo: &mut Self::Memo, range: &Range) {
        let Some(known) = memo.get_or_insert_with(|| self.reader.look_up(site)) else { return };
        if range.start_ns + SHIFT_NS < known.since_ns {
            return;
        }
        let tail = self.tails.entry(site.thread).or_default();
        tail.progress += u64::from(known.is_usual) * (1 + u64::from(range.is_finished()));
        if tail.entered.as_ref().is_none_or(|last| last.order() < (range.start_ns, range.depth)) {
            tail.entered = Some(Stay::of(known.name.clone(), range));
        }
        if !range.is_finished() {
            return;
        }
        if known.is_usual && !tail.passed.contains(&known.name) {
            tail.passed.insert(known.name.clone());
        }
        if range.duration_ns() > LEAST_QUIET_NS {
            tail.long.push(Stay::of(known.name.clone(), range));
        } else {
            tail.last_short_end_ns = tail.last_short_end_ns.max(range.end_ns);
        }
    }
}

struct Reader<'a> {
    trace: &'a Trace,
    outline: &'a Outline,
    /// By thread.
    courses: HashMap<usize, &'a Course<'a>>,
    from_ns: u64,
}

fn role((name, domain, _): &Name) -> Option<Role> {
    roles::role_of(&Given::default(), name, domain).map(|(role, _)| role)
}

fn has_window(trace: &Trace) -> bool {
    trace.filters.iter().any(|(setting, _)| WINDOW_SETTINGS.contains(&setting.as_str()))
}

impl Reader<'_> {
    fn name_of(&self, site: &Site) -> Name {
        let name = self.outline.filter.grouped_name(&site.name).into();
        (name, self.trace.domain_name(site.domain).clone(), site.kind)
    }

    fn look_up(&self, site: &Site) -> Option<Known> {
        let course = self.courses.get(&site.thread).filter(|_| site.kind == EventKind::PushPop)?;
        // The collector runs anywhere, even while a process exits.
        let name = Some(self.name_of(site)).filter(|name| role(name) != Some(Role::Collection))?;
        Some(Known {
            is_usual: course.usual.contains(&name),
            since_ns: course.last_start_ns?,
            name,
        })
    }

    fn collectives(&self, names: &Keyed<Name, Sums>, open: &[Stay]) -> BTreeMap<Arc<str>, u64> {
        if self.trace.is_partial || self.trace.held.is_some() {
            return BTreeMap::new();
        }
        let finished = names.iter().map(|(name, sums)| (&name.0, sums.count));
        let begun = finished.chain(open.iter().map(|stay| (&stay.name.0, 1)));
        let mut counts = BTreeMap::<Arc<str>, u64>::new();
        for (name, count) in begun.filter(|(name, _)| roles::is_collective(name)) {
            *counts.entry(name.clone()).or_default() += count;
        }
        let by_count = counts.into_iter().sorted_by_key(|(_, count)| Reverse(*count));
        by_count.take(COLLECTIVES_KEPT).collect()
    }

    fn trains(&self, course: &Course) -> bool {
        let role_at = |node: &usize| {
            let path = self.outline.path(*node);
            role(&(path.name.clone(), self.trace.domain_name(path.domain).clone(), path.kind))
        };
        course.nodes.iter().any(|node| role_at(node) == Some(Role::Training))
    }

    fn last_seen(&self, course: &Course, mut tail: Tail, mut open: Vec<Stay>) -> LastSeen {
        let Course { thread, usual, .. } = course;
        let process = self.trace.process_of(*thread);
        let names = sums_by_name(self.trace, self.outline, course.nodes, *thread);
        // The outline's entries are those of the domains that the filter wants.
        let domains = HashSet::from_iter(names.keys().map(|(_, domain, _)| domain));
        open.retain(|stay| domains.contains(&stay.name.1));
        let collectives = self.collectives(&names, &open);
        let last_start_ns = course.last_start_ns.unwrap_or(0);
        let mut last_event_ns =
            self.trace.track_groups[*thread].last_ns.max(last_start_ns).min(process.until_ns);
        let mut silent_until_ns = process.until_ns;

        let (left, since_ns) = tail.left_after_silence();
        // A long range of its own at the end is a last phase, and no wait that was given up.
        let may_be_hang = |stay: &Stay| {
            usual.contains(&stay.name) || role(&stay.name) == Some(Role::Communication)
        };
        let given_up = left.iter().max_by_key(|stay| stay.order()).filter(|stay| may_be_hang(stay));
        let given_up = given_up.filter(|_| process.ending != Ending::Running);
        let gave_up = given_up.is_some();
        if let Some(end_ns) = given_up.and_then(|stay| stay.end_ns) {
            last_event_ns = since_ns;
            silent_until_ns = end_ns;
            tail.progress -= left.iter().filter(|stay| usual.contains(&stay.name)).count() as u64;
            open.extend(left);
        }
        open.sort_by_key(Stay::order);

        if course.last_start_ns.is_none() {
            tail.progress =
                names.values().map(|sums| 2 * sums.count).sum::<u64>() + open.len() as u64;
        }
        let finished = names.iter().filter(|(_, sums)| sums.count > 0);
        let starts = finished.map(|(name, sums)| (sums.last_start_ns, name));
        let starts = starts.chain(open.iter().map(|stay| (stay.start_ns, &stay.name)));
        let latest = || starts.max_by_key(|(ns, _)| *ns).map(|(_, name)| name.clone());
        let footing = match open.last() {
            Some(stay) if usual.contains(&stay.name) => Footing::Usual,
            Some(stay) if stay.start_ns >= last_start_ns => Footing::Unusual,
            _ => Footing::Between,
        };
        let is_in_step = open.iter().any(|stay| usual.contains(&stay.name));
        let communicates = open.iter().any(|stay| role(&stay.name) == Some(Role::Communication));
        let earlier = open.last().and_then(|stay| names.get(&stay.name)).filter(|_| !gave_up);
        let silence = (last_event_ns, silent_until_ns);
        let is_quiet = silent_until_ns.saturating_sub(last_event_ns) > LEAST_QUIET_NS;
        LastSeen {
            ending: process.ending,
            entered: tail.entered.map(|stay| stay.name).or_else(latest),
            last_event_ns,
            until_ns: process.until_ns,
            is_watched: process.is_watched,
            steps_begun: course.steps_begun,
            progress: tail.progress,
            is_step_whole: !is_in_step && tail.passed.len() == usual.len(),
            setting: Setting {
                habits: course.habits.clone(),
                footing,
                is_in_step,
                passed: tail
                    .passed
                    .into_iter()
                    .filter(|_| is_quiet)
                    .sorted()
                    .take(PASSED_KEPT)
                    .collect(),
                usual_stay_ns: earlier.map_or(0, |sums| sums.total_ns / sums.count.max(1)),
                collectives,
                gave_up,
                others_work: is_quiet
                    && others_work(self.trace, (*thread, course.processes), silence),
                trains: self.trains(course),
                may_be_unrecorded: has_window(self.trace) && !is_in_step && !communicates,
            },
            stack: is_quiet
                .then(|| LastStack::of(self.trace.samples(), *thread, silence))
                .flatten(),
            open: open.into_iter().map(|stay| stay.name).collect(),
        }
    }
}

impl LastSeen {
    /// One for each course. `outline` is the one that the courses refer to.
    pub fn of_each(trace: &Trace, outline: &Outline, courses: &[Course]) -> Vec<Self> {
        let first_ns = courses.iter().filter_map(|course| course.last_start_ns).min();
        let reader = Reader {
            trace,
            outline,
            courses: courses.iter().map(|course| (course.thread, course)).collect(),
            from_ns: first_ns.unwrap_or(trace.span.1).saturating_sub(SHIFT_NS),
        };
        let visitor = || TailVisitor { reader: &reader, tails: HashMap::default() };
        let (visitors, walked) = trace.walk(visitor, &());
        let mut tails = HashMap::<usize, Tail>::default();
        for (thread, tail) in visitors.into_iter().flat_map(|visitor| visitor.tails) {
            tails.entry(thread).or_default().add(tail);
        }
        let stay = |Unfinished { site, range }: &Unfinished| {
            (site.thread, Stay::of(reader.name_of(site), range))
        };
        let open = walked.unfinished.iter().filter(|range| is_open(trace, range));
        let mut open = open.map(stay).into_group_map();
        let last_seen = |course: &Course| {
            let tail = tails.remove(&course.thread).unwrap_or_default();
            reader.last_seen(course, tail, open.remove(&course.thread).unwrap_or_default())
        };
        courses.iter().map(last_seen).collect()
    }

    /// One for each of the job's ranks. `None` for a rank with neither ranges nor steps.
    pub fn of_job(job: &Job) -> Vec<Option<Self>> {
        let courses = Vec::from_iter(job.ranks.iter().map(|rank| Course::of(job, rank)));
        let are_known = Vec::from_iter(courses.iter().map(Option::is_some));
        let courses = Vec::from_iter(courses.into_iter().flatten());
        let mut seen = Self::of_each(job.trace, &job.outline, &courses).into_iter();
        are_known.into_iter().map(|is_known| if is_known { seen.next() } else { None }).collect()
    }

    /// Fills in what the summary of an earlier release lacks, as far as its steps tell.
    pub fn complete(&mut self, log: Option<&StepLog>) {
        let Some(log) = log.filter(|_| self.setting.habits.step.is_none()) else { return };
        self.setting.habits = Habits {
            step: Some(log.step.clone()),
            cycle_ns: median(log.sample.iter().map(|cycle| cycle.length_ns as f64)),
            is_wrapped: log.is_wrapped,
            serves: false,
        };
        self.setting.is_in_step = !self.is_step_whole && !self.open.is_empty();
        self.setting.footing = match self.open.last() {
            None => Footing::Between,
            Some(_) if self.is_step_whole => Footing::Unusual,
            Some(_) => Footing::Usual,
        };
    }

    /// For how long it is known to have lived after its last event.
    pub fn silent_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.last_event_ns)
    }
}

/// A range that a gap in the trace left without its end is not open now.
pub fn is_open(trace: &Trace, Unfinished { site, range }: &Unfinished) -> bool {
    site.kind == EventKind::PushPop && range.end_ns >= trace.process_of(site.thread).until_ns
}
