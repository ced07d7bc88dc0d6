//! Blame and predictions in seeded rings, trees and pipelines, against a simulation of each.

use super::messages::{Act, Plan, simulate};
use super::written::{MS, Program, save_ranks};
use super::{json_of, ns};
use fastrand::Rng;
use nvtx_tests::{Run, Sandbox};
use serde_json::json;

const JOBS: u64 = 100;
const MOST_RANKS: f64 = 512.0;
const MICROBATCHES: usize = 6;
/// Two names for work, and two for exchanges. Only the first set says what they are.
const NAMES: [[&str; 4]; 2] =
    [["sweep", "update", "recv", "all_reduce"], ["alpha", "beta", "gamma", "delta"]];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Ring,
    RingWithSum,
    Tree,
    /// Of so many stages. The replicas of each stage sum their gradients.
    Pipeline(usize),
}

#[derive(Clone, Debug)]
struct Design {
    shape: Shape,
    ranks: usize,
    steps: u64,
    names: [&'static str; 4],
    /// The usual length of the first work, and by what share of it lengths vary.
    length: f64,
    jitter: f64,
    /// A rank, and how many times as long its first work takes.
    slow: Option<(usize, f64)>,
    /// The same for all other ranks.
    usual_slowness: f64,
    seed: u64,
}

fn exchange(name: &'static str, to: &[usize], from: &[usize]) -> Act {
    Act::Exchange { name, to: to.to_vec(), from: from.to_vec() }
}

/// A sum over a group. Its first rank gathers and answers, in no time of its own.
fn sum(name: &'static str, rank: usize, group: &[usize]) -> Vec<Act> {
    match group {
        [_] => Vec::new(),
        _ if rank == group[0] => {
            vec![exchange(name, &[], &group[1..]), exchange(name, &group[1..], &[])]
        }
        _ => vec![exchange(name, &group[..1], &group[..1])],
    }
}

impl Design {
    fn random(seed: u64, is_planted: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = (2.0 * (MOST_RANKS / 2.0).powf(random.f64().powi(2))).round() as usize;
        let size = if seed.is_multiple_of(25) { MOST_RANKS as usize } else { size };
        let stages = random.usize(2..=size.min(8));
        let shapes = [Shape::Ring, Shape::RingWithSum, Shape::Tree, Shape::Pipeline(stages)];
        let shape = shapes[seed as usize % shapes.len()];
        let ranks = if shape == Shape::Pipeline(stages) { size / stages * stages } else { size };
        let slow = (random.usize(..ranks), 1.4 + 1.6 * random.f64());
        Self {
            shape,
            ranks,
            steps: random.u64(12..30),
            names: random.choice(NAMES).unwrap(),
            length: (random.u64(4..40) * MS) as f64,
            jitter: 0.01 + 0.07 * random.f64(),
            slow: is_planted.then_some(slow),
            usual_slowness: 1.0,
            seed,
        }
    }

    fn step(&self, rank: usize, random: &mut Rng) -> Vec<Act> {
        let [first, second, pairwise, collective] = self.names;
        let slowness =
            self.slow.filter(|slow| slow.0 == rank).map_or(self.usual_slowness, |slow| slow.1);
        let mut work = |name, times: f64| {
            let varied = 1.0 + self.jitter * (2.0 * random.f64() - 1.0);
            Act::Work(name, (times * varied * self.length) as u64)
        };
        let mut acts = Vec::new();
        match self.shape {
            Shape::Ring | Shape::RingWithSum => {
                let mut peers = vec![(rank + 1) % self.ranks, (rank + self.ranks - 1) % self.ranks];
                peers.dedup();
                acts.extend([
                    work(first, slowness),
                    exchange(pairwise, &peers, &peers),
                    work(second, 0.4),
                ]);
                if self.shape == Shape::RingWithSum {
                    acts.extend(sum(collective, rank, &Vec::from_iter(0..self.ranks)));
                }
            }
            Shape::Tree => {
                let children = Vec::from_iter((2 * rank + 1..self.ranks).take(2));
                let parent = Vec::from_iter(rank.checked_sub(1).map(|below| below / 2));
                acts.extend([work(first, slowness), exchange(pairwise, &[], &children)]);
                acts.extend([
                    exchange(pairwise, &parent, &parent),
                    exchange(pairwise, &children, &[]),
                ]);
                acts.push(work(second, 0.4));
            }
            Shape::Pipeline(stages) => {
                let stage = rank % stages;
                let before = Vec::from_iter((stage > 0).then(|| rank - 1));
                let after = Vec::from_iter((stage + 1 < stages).then_some(rank + 1));
                for (name, times, from, to) in
                    [(first, slowness, &before, &after), (second, 1.0, &after, &before)]
                {
                    for _ in 0..MICROBATCHES {
                        acts.extend((!from.is_empty()).then(|| exchange(pairwise, &[], from)));
                        acts.push(work(name, times));
                        acts.extend((!to.is_empty()).then(|| exchange("send", to, &[])));
                    }
                }
                acts.extend(sum(
                    collective,
                    rank,
                    &Vec::from_iter((stage..self.ranks).step_by(stages)),
                ));
            }
        }
        acts
    }

    fn programs(&self) -> Vec<Program> {
        let mut random = Rng::with_seed(self.seed);
        let plan = |rank| Plan::from_iter((0..self.steps).map(|_| self.step(rank, &mut random)));
        simulate(&Vec::from_iter((0..self.ranks).map(plan)), "step")
    }

    fn saved(&self) -> Sandbox {
        let sandbox = Sandbox::default();
        save_ranks(&sandbox, "ranks", &self.programs());
        sandbox
    }

    /// The mean step of the slowest rank.
    fn step_us(&self) -> f64 {
        let ends = self.programs().into_iter().map(|program| program.now - MS);
        ends.max().unwrap() as f64 / self.steps as f64
    }
}

/// A line for each job that `ranks` misjudges, from its traces or from their summaries.
fn misjudged(is_planted: bool) -> Vec<String> {
    let fault = |seed| {
        let design = Design::random(seed, is_planted);
        let sandbox = design.saved();
        sandbox.viewer("reduce ranks -o summaries.jsonl").ok();
        let blamed = json_of(&sandbox, "ranks summaries.jsonl")["stragglers"].clone();
        let expected = json!(Vec::from_iter(design.slow.map(|slow| slow.0)));
        (blamed != expected).then(|| format!("{design:?} gave {blamed}"))
    };
    (0..JOBS).filter_map(fault).collect()
}

#[test]
fn the_slow_rank_alone_is_blamed() {
    let faults = misjudged(true);
    assert!(faults.len() <= 1, "{faults:#?}");
}

#[test]
fn a_balanced_job_is_not_blamed() {
    let faults = misjudged(false);
    assert!(faults.len() <= 1, "{faults:#?}");
}

#[test]
fn balancing_predicts_the_job_whose_work_is_even() {
    let fault = |seed| {
        let design = Design::random(seed, true);
        let (_, slowness) = design.slow?;
        let usual_slowness = 1.0 + (slowness - 1.0) / design.ranks as f64;
        let even = Design { slow: None, usual_slowness, jitter: 0.0, ..design.clone() };
        let answer = json_of(&design.saved(), "whatif ranks --balance");
        let ratio = ns(&answer["predicted_ns"]) as f64 / ns(&answer["recorded_ns"]) as f64;
        let error = ratio * design.step_us() / even.step_us() - 1.0;
        (error.abs() > 0.06).then(|| format!("{design:?} is off by {error:.2}"))
    };
    let faults = Vec::from_iter((1..25).filter_map(fault));
    assert!(faults.is_empty(), "{faults:#?}");
}
