//! Cuts a thread into tasks: at its pauses, and wherever another lane depends on it.

use super::tasks::{Builder, Doing, Task, TaskId};
use crate::job::Span;
use std::ops::Range;

/// A time in which a thread does no work of its own.
#[derive(Clone, Copy)]
pub struct Pause {
    pub span: Span,
    /// What the task does that ends it. Only an exchange takes time, from `release_ns` on.
    pub doing: Doing,
    pub release_ns: u64,
}

/// A time at which another lane depends on the thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub ns: u64,
    pub is_launch: bool,
}

/// The tasks of one thread, which lie in a row.
pub struct Timeline {
    tasks: Range<TaskId>,
    /// For each of the pauses that it was given, the task that ends it. The one before comes to it.
    pub resumes: Vec<TaskId>,
}

impl Pause {
    pub fn wait(span: Span, doing: Doing) -> Self {
        Self { span, doing, release_ns: span.1 }
    }
}

impl Timeline {
    /// `first` is a task of no length, at the lane's start. Pauses that overlap follow each other.
    pub fn new(builder: &mut Builder, first: Task, pauses: &[Pause], mut cuts: Vec<Cut>) -> Self {
        cuts.sort();
        let mut order = Vec::from_iter(0..pauses.len());
        order.sort_by_key(|index| (pauses[*index].span.1, pauses[*index].span.0));
        let start = builder.add(first);
        let append = |builder: &mut Builder, span: Span, doing: Doing| {
            let task = builder.add(Task { span, doing, ..first });
            builder.link(task - 1, task, 0.0);
            task
        };
        let mut at_ns = first.span.1;
        let mut resumes = vec![start; pauses.len()];
        let mut cuts = cuts.into_iter().peekable();
        for index in order.into_iter().map(Some).chain([None]) {
            let until_ns = index.map_or(u64::MAX, |index| pauses[index].span.0);
            while let Some(cut) = cuts.next_if(|cut| cut.ns <= until_ns) {
                if cut.ns > at_ns {
                    append(
                        builder,
                        (at_ns, cut.ns),
                        if cut.is_launch { Doing::Launching } else { Doing::Working },
                    );
                    at_ns = cut.ns;
                }
            }
            let Some(index) = index else { break };
            let Pause { span, doing, release_ns } = pauses[index];
            if span.0 > at_ns {
                append(builder, (at_ns, span.0), Doing::Working);
            }
            resumes[index] = append(builder, (release_ns.max(at_ns), span.1.max(at_ns)), doing);
            at_ns = at_ns.max(span.1);
        }
        Self { tasks: start..builder.tasks.len() as TaskId, resumes }
    }

    /// The task that had brought the thread to a time, without the empty waits that follow there.
    pub fn task_until(&self, builder: &Builder, ns: u64) -> TaskId {
        let last = self.task_before(builder, ns);
        let is_empty_wait = |task: &TaskId| builder.end_ns(*task - 1) == builder.end_ns(last);
        (self.tasks.start + 1..=last)
            .rev()
            .find(|task| !is_empty_wait(task))
            .unwrap_or(self.tasks.start)
    }

    /// The last task that had ended by a time.
    pub fn task_before(&self, builder: &Builder, ns: u64) -> TaskId {
        let tasks = &builder.tasks[self.tasks.start as usize..self.tasks.end as usize];
        self.tasks.start + tasks.partition_point(|task| task.span.1 <= ns).max(1) as TaskId - 1
    }
}
