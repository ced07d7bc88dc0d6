//! The ranks of a job, joined where they communicate.

use super::exchanges::Exchanges;
use super::exchanges::Wait;
use super::member::{Extent, Member};
use super::peers;
use crate::job::threads::Threads;
use crate::job::{Job, Rank};
use itertools::Itertools;
use std::cmp::Reverse;

pub struct Graph<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) threads: &'a Threads,
    pub(super) members: Vec<Member<'a>>,
    pub(super) exchanges: Exchanges,
    /// The member whose steps are slowest. The path is that to their ends.
    pub(super) reference: usize,
}

/// The indices of the ranks that make up the job. A launcher has no rank, and a worker no steps.
fn main_ranks(job: &Job) -> Vec<usize> {
    let standing = |index: &usize| {
        let rank = &job.ranks[*index];
        (rank.members.rank.is_some(), rank.steps.is_some())
    };
    let mut indices = (0..job.ranks.len()).max_set_by_key(standing);
    let members = |index: &usize| &job.ranks[*index].members;
    indices.sort_by_key(|index| (members(index).rank, Reverse(members(index).attempt)));
    indices.dedup_by(|a, b| members(a).rank.is_some() && members(a).rank == members(b).rank);
    indices
}

impl<'a> Graph<'a> {
    fn new(job: &'a Job, threads: &'a Threads, indices: &[usize]) -> Self {
        let member = |index: &usize| Member {
            rank: &job.ranks[*index],
            threads: &threads.of_rank[*index],
            offset_ns: 0,
        };
        let members = Vec::from_iter(indices.iter().map(member));
        let paces = members.iter().map(|member| member.pace_ns(Extent::Working));
        let reference = paces.position_max_by(f64::total_cmp).unwrap_or(0);
        Self { job, threads, members, exchanges: Exchanges::default(), reference }
    }

    /// One rank alone. Its communication takes as long as it did, whatever else changes.
    pub fn of_rank(job: &'a Job, threads: &'a Threads, index: usize) -> Self {
        Self::new(job, threads, &[index])
    }

    /// All ranks, joined where they communicate. `waits` is where their steps show them to wait for each
    /// other, if they have steps to compare.
    pub fn of_job(job: &'a Job, waits: Option<&[Wait]>) -> Option<Self> {
        let mut graph = Self::new(job, job.threads(), &main_ranks(job));
        if graph.members.len() > 1 {
            graph.exchanges = Exchanges::gather(job, graph.threads, &graph.members, waits);
            let offsets = peers::join(&mut graph.exchanges, &graph.members);
            for (member, offset_ns) in graph.members.iter_mut().zip(offsets) {
                member.offset_ns = offset_ns;
            }
        }
        (!graph.members.is_empty()).then_some(graph)
    }

    /// The rank for which the outcomes stand.
    pub fn reference(&self) -> &'a Rank<'a> {
        self.members[self.reference].rank
    }

    pub fn ranks(&self) -> usize {
        self.members.len()
    }
}
