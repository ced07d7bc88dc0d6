//! What a change would gain: the job's graph, replayed with it.

use crate::filter::Filter;
use crate::graph::{Change, Extent, Faster, Graph, Kind, Path};
use crate::job::Job;
use crate::ranks::{step_logs, waits_in_steps};
use anyhow::{Context, ensure};
use nvtx_trace::Warning;
use serde::Serialize;

/// The changes to make, all at once.
#[derive(Default)]
pub struct Question {
    pub ranges: Vec<Faster>,
    pub operations: Vec<Faster>,
    pub balances: bool,
}

#[derive(Serialize)]
pub struct Prediction {
    /// The three times are those of the steps after the warm-up, or with no steps, of the whole trace.
    pub recorded_ns: u64,
    /// With no change.
    pub replayed_ns: u64,
    pub predicted_ns: u64,
    /// How many steps they are of.
    pub steps: Option<u64>,
    pub ranks: usize,
    /// Whether the ranks were seen to wait for each other.
    pub ranks_are_joined: bool,
    /// All that was recorded, with its start-up and its ending.
    pub run_ns: u64,
    pub limit_before: Option<Kind>,
    pub path_before: Path,
    pub limit: Option<Kind>,
    pub path: Path,
    pub warnings: Vec<Warning>,
}

impl Prediction {
    pub fn of(job: &Job, filter: &Filter, question: &Question) -> anyhow::Result<Self> {
        ensure!(
            !job.trace.has_gaps(),
            "an excerpt that was cut by more than time cannot be replayed; use the whole trace"
        );
        let logs = if job.is_ranked() { step_logs(job, filter) } else { Vec::new() };
        let waits = waits_in_steps(job, logs.into_iter());
        let graph =
            Graph::of_job(job, waits.as_deref()).context("the trace holds nothing to replay")?;
        let mut change = Change::default();
        if question.balances {
            change.balance(&graph);
        }
        for faster in &question.ranges {
            let selector = &faster.selector;
            ensure!(
                change.speed_up_ranges(&graph, faster),
                "no range matches {selector}; `stats` lists the names, and --faster-gpu takes a kernel's"
            );
        }
        for faster in &question.operations {
            ensure!(
                !job.trace.gpus().operations.is_empty(),
                "the trace has no GPU work for --faster-gpu; record with --gpu-activity, or name a range with --faster"
            );
            let selector = &faster.selector;
            ensure!(
                change.speed_up_operations(&graph, faster),
                "no GPU operation matches {selector}; give a whole name, with * for any text, or a kind such as matmul or copy"
            );
        }
        let mut outcomes = graph.replay(Extent::Whole, &[Change::default(), change], 2);
        let after = outcomes.remove(1);
        let before = outcomes.remove(0);
        ensure!(before.recorded_ns > 0, "the trace holds nothing to replay");
        let rank = graph.reference();
        Ok(Self {
            recorded_ns: before.recorded_ns,
            replayed_ns: before.replayed_ns,
            predicted_ns: after.replayed_ns,
            steps: rank.steps.as_ref().map(|steps| steps.steady_count()),
            ranks: graph.ranks(),
            ranks_are_joined: !graph.collectives().is_empty(),
            run_ns: rank.recorded_time().total_ns(),
            limit_before: before.path.limit(),
            path_before: before.path,
            limit: after.path.limit(),
            path: after.path,
            warnings: job.warnings.clone(),
        })
    }
}
