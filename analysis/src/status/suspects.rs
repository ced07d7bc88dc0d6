//! Names the ranks that hold up a job. [`stopped`] decides, as it does for `ranks` and `explain`.

use super::report::ProcessStatus;
use crate::filter::Given;
use crate::job::{Job, Outline};
use crate::ranks::{
    Circumstances, Course, LastSeen, RankEnd, Stoppage, job_size, missing_ranks, stopped,
};
use itertools::Itertools;
use nvtx_trace::model::{Ending, Trace};
use std::cmp::Reverse;

/// Each rank's thread, and where that was last seen. They are in order of rank.
pub struct Sightings(Vec<(usize, LastSeen)>);

impl Sightings {
    /// A trace that was read whole gives exactly what `ranks` sees. A rank that was started again,
    /// perhaps on another host, is its best attempt.
    pub fn of_job(job: &Job) -> Self {
        let all = job.ranks.iter().zip(LastSeen::of_job(job));
        let known = all.filter_map(|(rank, seen)| Some((rank.members.rank?, rank, seen?)));
        let by_rank =
            known.sorted_by_key(|(number, rank, _)| (*number, Reverse(rank.members.attempt)));
        let best = by_rank.dedup_by(|a, b| a.0 == b.0);
        Self(best.filter_map(|(_, rank, seen)| Some((rank.thread?, seen))).collect())
    }

    pub fn of_courses(trace: &Trace, outline: &Outline, courses: &[Course]) -> Self {
        let threads = courses.iter().map(|course| course.thread);
        Self(threads.zip(LastSeen::of_each(trace, outline, courses)).collect())
    }

    /// `processes` are in the order of the trace's.
    pub fn stoppage(
        mut self,
        trace: &Trace,
        processes: &[ProcessStatus],
        given: &Given,
        delay_ns: f64,
    ) -> Stoppage {
        let status_of = |thread: usize| &processes[trace.track_groups[thread].process];
        for (thread, seen) in &mut self.0 {
            // A process whose lock does not reach this host only seems dead.
            if status_of(*thread).ending.is_none() && seen.ending != Ending::Unknown {
                seen.ending = Ending::Running;
            }
        }
        let ends = Vec::from_iter(self.0.iter().filter_map(|(thread, seen)| {
            let status = status_of(*thread);
            Some(RankEnd { is_halted: status.stopped, ..RankEnd::new(status.rank?, seen, 0.0) })
        }));
        let is_present = |rank| ends.binary_search_by_key(&rank, |end| end.rank).is_ok();
        let missing = missing_ranks(job_size(trace).unwrap_or(0), is_present);
        stopped(&ends, &Circumstances { given, missing: &missing, delay_ns })
    }
}
