//! Tasks, the edges between them, and their replay.
//!
//! A replay counts delays against the recording, so ranks need no common clock. Each edge has a slack:
//! by how much its source could have ended later, and the target begun no later for it. The edge that held a task up has none.
//!
//! ```text
//! [ a ]·········slack·········lag·╮
//!          [ b ················ ]lag[ c ]      delay of c = max(delay of a − slack, delay of b)
//! ```

use crate::job::Span;
use std::ops::Range;

/// An index into [`Tasks::all`].
pub type TaskId = u32;

#[derive(Clone, Copy, PartialEq)]
pub enum Doing {
    /// A thread works.
    Working,
    /// A thread works, and then launches an operation.
    Launching,
    /// A thread communicates, now that its peers have come. It holds the exchange's index.
    Exchanging(u32),
    /// The GPU runs an operation of this site.
    Running(u32),
    /// The rest take no time. A thread's wait for the GPU ends.
    Synchronized,
    /// A thread's wait for another ends, or for room in the GPU's queue.
    Woken,
    /// The GPU comes to an operation that communicates.
    Arriving,
    /// Several lanes meet.
    Meeting,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub span: Span,
    pub doing: Doing,
    pub member: u32,
    /// An index into the member's threads. Zero for the GPU.
    pub thread: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Edge {
    pub from: TaskId,
    slack_ns: f32,
    /// The time from the source's end to the target's start, where this edge holds the target up.
    pub lag_ns: f32,
}

#[derive(Default)]
pub struct Builder {
    pub tasks: Vec<Task>,
    /// Each with its target. Until [`Self::finish`], its lag is the usual one of its kind.
    edges: Vec<(TaskId, Edge)>,
}

pub struct Tasks {
    pub all: Vec<Task>,
    /// By target, in the order in which they were added. So a lane's own order comes first.
    edges: Vec<Edge>,
    first_edges: Vec<u32>,
    /// Every task comes after those that it depends on.
    order: Vec<TaskId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    Open,
    Taken,
}

/// By how much later than recorded each task ends.
pub struct Replay(Vec<f64>);

/// What a replay does to one task.
#[derive(Clone, Copy)]
pub struct Treatment {
    pub length_ns: f64,
    /// It follows only the task before it in its lane.
    pub is_freed: bool,
}

impl Task {
    pub fn length_ns(&self) -> u64 {
        self.span.1 - self.span.0
    }
}

impl Builder {
    pub fn add(&mut self, task: Task) -> TaskId {
        self.tasks.push(task);
        self.tasks.len() as TaskId - 1
    }

    /// `usual_lag_ns` is what the edge would take if it held its target up.
    pub fn link(&mut self, from: TaskId, to: TaskId, usual_lag_ns: f32) {
        self.edges.push((to, Edge { from, slack_ns: 0.0, lag_ns: usual_lag_ns }));
    }

    pub fn end_ns(&self, task: TaskId) -> u64 {
        self.tasks[task as usize].span.1
    }

    /// `offsets_ns` says how far each member's clock is ahead.
    pub fn finish(self, offsets_ns: &[i64]) -> Tasks {
        let Self { tasks: all, edges: unsorted } = self;
        let mut first_edges = vec![0_u32; all.len() + 1];
        for (to, _) in &unsorted {
            first_edges[*to as usize] += 1;
        }
        let mut count = 0;
        for first in &mut first_edges {
            count += *first;
            *first = count;
        }
        let mut edges = vec![Edge::default(); unsorted.len()];
        for (to, edge) in unsorted.into_iter().rev() {
            first_edges[to as usize] -= 1;
            edges[first_edges[to as usize] as usize] = edge;
        }
        let mut tasks = Tasks { all, edges, first_edges, order: Vec::new() };
        tasks.sort(offsets_ns);
        tasks.measure_slack(offsets_ns);
        tasks
    }
}

impl Tasks {
    fn edge_indices(&self, task: TaskId) -> Range<usize> {
        self.first_edges[task as usize] as usize..self.first_edges[task as usize + 1] as usize
    }

    /// Takes the tasks in order of time, and before each whatever it depends on.
    fn sort(&mut self, offsets_ns: &[i64]) {
        let time = |task: &Task| task.span.1 as i64 - offsets_ns[task.member as usize];
        let mut by_time = Vec::from_iter(self.all.iter().map(time).zip(0..));
        // The lanes are in order already, which a stable sort makes use of.
        by_time.sort();
        let mut marks = vec![Mark::New; self.all.len()];
        // Each task that is open, with the edges that it has yet to follow.
        let mut stack = Vec::new();
        for (_, root) in by_time {
            stack.extend(
                (marks[root as usize] == Mark::New).then(|| (root, self.edge_indices(root))),
            );
            while let Some((task, edges)) = stack.last_mut() {
                let task = *task;
                marks[task as usize] = Mark::Open;
                let Some(from) = edges.next().map(|edge| self.edges[edge].from) else {
                    marks[task as usize] = Mark::Taken;
                    self.order.push(task);
                    stack.pop();
                    continue;
                };
                match marks[from as usize] {
                    Mark::New => stack.push((from, self.edge_indices(from))),
                    Mark::Open if from != task => self.break_circle(&mut stack, &mut marks),
                    _ => {}
                }
            }
        }
    }

    /// A circle holds an edge that was wrongly inferred, and that is not the order of a lane. The last such edge that
    /// was followed is dropped, by making it point at its own target.
    fn break_circle(&mut self, stack: &mut Vec<(TaskId, Range<usize>)>, marks: &mut [Mark]) {
        while let Some((task, edges)) = stack.last() {
            let followed = edges.start - 1;
            if followed > self.edge_indices(*task).start || stack.len() == 1 {
                self.edges[followed].from = *task;
                return;
            }
            marks[*task as usize] = Mark::New;
            stack.pop();
        }
    }

    fn measure_slack(&mut self, offsets_ns: &[i64]) {
        let time = |task: &Task, ns: u64| ns as i64 - offsets_ns[task.member as usize];
        for (id, task) in self.all.iter().enumerate() {
            let indices = self.edge_indices(id as TaskId);
            let edges = &mut self.edges[indices];
            let gap_ns = |edge: &Edge| {
                let from = &self.all[edge.from as usize];
                time(task, task.span.0) - time(from, from.span.1)
            };
            let is_kept = |edge: &Edge| edge.from != id as TaskId;
            let least_ns = edges.iter().filter(|edge| is_kept(edge)).map(gap_ns).min();
            for edge in edges.iter_mut().filter(|edge| is_kept(edge)) {
                let gap_ns = gap_ns(edge);
                if Some(gap_ns) == least_ns || gap_ns as f32 <= edge.lag_ns {
                    edge.lag_ns = gap_ns as f32;
                } else {
                    edge.slack_ns = gap_ns as f32 - edge.lag_ns;
                }
            }
        }
    }

    /// The edge that holds a task up in a replay, and by how much later than recorded the task begins.
    pub fn binding(&self, replay: &Replay, task: TaskId, is_freed: bool) -> Option<(Edge, f64)> {
        let edges = &self.edges[self.edge_indices(task)];
        let edges = edges.iter().take(if is_freed { 1 } else { edges.len() });
        let mut binding = None::<(Edge, f64)>;
        for edge in edges.filter(|edge| edge.from != task) {
            let delay_ns = replay.0[edge.from as usize] - f64::from(edge.slack_ns);
            if binding.is_none_or(|(_, most_ns)| delay_ns > most_ns) {
                binding = Some((*edge, delay_ns));
            }
        }
        binding
    }

    pub fn replay(&self, treat: impl Fn(&Task) -> Treatment) -> Replay {
        let mut replay = Replay(vec![0.0; self.all.len()]);
        for &id in &self.order {
            let task = &self.all[id as usize];
            let Treatment { length_ns, is_freed } = treat(task);
            let delay_ns = self.binding(&replay, id, is_freed).map_or(0.0, |(_, ns)| ns);
            replay.0[id as usize] = delay_ns + length_ns - task.length_ns() as f64;
        }
        replay
    }

    /// The recorded and the replayed time from the end of one task to that of another of the same member.
    pub fn between(&self, replay: &Replay, from: TaskId, to: TaskId) -> (f64, f64) {
        let end_ns = |task: TaskId| self.all[task as usize].span.1 as f64;
        let recorded_ns = end_ns(to) - end_ns(from);
        (recorded_ns, recorded_ns + replay.0[to as usize] - replay.0[from as usize])
    }
}
