//! What must hold of every job, on seeded random ones.

use super::written::{MS, Program, save_ranks};
use super::{assert_adds_up, json_of, rows};
use fastrand::Rng;
use nvtx_tests::{Run, Sandbox};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const JOBS: u64 = 60;
/// A pause comes once in so many steps.
const PAUSE_PERIOD: u64 = 10;
/// Each suggests a role that its range does not have.
const MISLEADING: [&str; 7] = [
    "validate_inputs",
    "unpack_recv_buffer",
    "sync state",
    "eval_metrics",
    "broadcast_mul",
    "wait_list",
    "optimizer lr",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Range,
    Counter,
    Siblings,
    StartEnd,
    Epochs,
}

#[derive(Clone, Debug)]
struct Design {
    shape: Shape,
    steps: u64,
    start: u64,
    /// The step's, the pause's and the barrier's, and then those of the parts.
    names: Vec<String>,
    parts: Vec<u64>,
    gap: u64,
    uses_gpu: bool,
    /// The part that launches nothing.
    host_part: Option<usize>,
    pause: u64,
    ranks: u64,
    /// A rank, and the part in which it takes half a step longer.
    late: Option<(u64, usize)>,
    seed: u64,
}

impl Design {
    /// Each cause is well above its rule's least share, or absent.
    fn random(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let parts = Vec::from_iter((0..random.usize(2..=4)).map(|_| random.u64(6..12) * MS));
        let ranks = random.choice([1, 1, 3, 4]).unwrap();
        let uses_gpu = ranks == 1 && random.u8(..4) > 0;
        let mut names = MISLEADING.map(String::from).to_vec();
        random.shuffle(&mut names);
        let host_part = Some(random.usize(..parts.len())).filter(|_| uses_gpu && random.bool());
        if let Some(part) = host_part.filter(|_| random.bool()) {
            names[3 + part] = "load batch".into();
        }
        let length: u64 = parts.iter().sum();
        Self {
            shape: random
                .choice([
                    Shape::Range,
                    Shape::Counter,
                    Shape::Siblings,
                    Shape::StartEnd,
                    Shape::Epochs,
                ])
                .unwrap(),
            steps: PAUSE_PERIOD * random.u64(4..8),
            start: MS,
            names,
            gap: random.choice([0, 200]).unwrap(),
            uses_gpu,
            host_part,
            pause: if host_part.is_none() && ranks == 1 && random.bool() { 5 * length } else { 0 },
            ranks,
            late: Some((random.u64(..ranks), random.usize(..parts.len())))
                .filter(|_| ranks > 1 && random.u8(..4) > 0),
            parts,
            seed,
        }
    }

    fn part_length(&self, rank: u64, step: u64, part: usize) -> u64 {
        let jitter = Rng::with_seed(self.seed ^ rank << 40 ^ step << 8 ^ part as u64).u64(..200);
        let lateness =
            if self.late == Some((rank, part)) { self.parts.iter().sum::<u64>() / 2 } else { 0 };
        self.parts[part] + jitter + lateness
    }

    fn write_body(&self, program: &mut Program, rank: u64, step: u64) {
        let length = |rank| {
            (0..self.parts.len()).map(|part| self.part_length(rank, step, part)).sum::<u64>()
        };
        for (part, name) in self.names[3..].iter().enumerate().take(self.parts.len()) {
            let length = self.part_length(rank, step, part);
            if self.uses_gpu && self.host_part != Some(part) {
                program.gpu_work(name, &"k".repeat(1 + part), length);
            } else {
                program.work(name, length);
            }
        }
        if self.ranks > 1 {
            program.work(
                &self.names[2],
                (0..self.ranks).map(length).max().unwrap() - length(rank) + 300,
            );
        }
        if self.pause > 0 && step % PAUSE_PERIOD == 6 {
            program.work(&self.names[1], self.pause);
        }
    }

    fn write_step(&self, program: &mut Program, rank: u64, step: u64) {
        let body = |program: &mut Program| self.write_body(program, rank, step);
        match self.shape {
            Shape::Range | Shape::Epochs => program.range(&self.names[0], body),
            Shape::Counter => program.range(&format!("{} {step}", self.names[0]), body),
            Shape::StartEnd => program.start_end_range(&self.names[0], body),
            Shape::Siblings => body(program),
        }
        program.now += self.gap;
    }

    fn save(&self, sandbox: &Sandbox, folder: &str) {
        let rank = |rank| {
            let mut program = Program::starting_at(self.start);
            program.work("set up", 50 * MS);
            for steps in [0..self.steps / 2, self.steps / 2..self.steps] {
                let epoch = |program: &mut Program| {
                    steps.for_each(|step| self.write_step(program, rank, step))
                };
                if self.shape == Shape::Epochs {
                    program.range("round", epoch)
                } else {
                    epoch(&mut program)
                }
            }
            program
        };
        save_ranks(sandbox, folder, &Vec::from_iter((0..self.ranks).map(rank)));
    }

    /// Each finding's share, by its rank and the index of its range's name.
    fn blame(&self, explained: &Value) -> BTreeMap<(Option<u64>, Option<usize>), f64> {
        let blamed = |finding: &Value| {
            let range = self.names.iter().position(|name| finding["range"] == **name);
            ((finding["rank"].as_u64(), range), finding["share"].as_f64().unwrap())
        };
        rows(&explained["findings"]).iter().map(blamed).collect()
    }

    fn planted(&self) -> Vec<(Option<u64>, Option<usize>)> {
        let late = self.late.map(|(rank, part)| (Some(rank), Some(3 + part)));
        let host = self.host_part.map(|part| (Some(0), Some(3 + part)));
        late.into_iter().chain(host).chain((self.pause > 0).then_some((Some(0), Some(1)))).collect()
    }
}

fn for_each_job(check: impl Fn(&Design, &Sandbox, Value)) {
    for design in (0..JOBS).map(Design::random) {
        let sandbox = Sandbox::default();
        design.save(&sandbox, "job");
        check(&design, &sandbox, sandbox.explain("job"));
    }
}

#[test]
fn the_run_adds_up_and_only_the_planted_cause_is_blamed() {
    for_each_job(|design, _, explained| {
        assert_adds_up(&explained);
        assert_eq!(explained["step"]["count"], design.steps, "{design:?} {explained:#}");
        assert_eq!(
            Vec::from_iter(design.blame(&explained).into_keys()),
            design.planted(),
            "{design:?} {explained:#}"
        );
    });
}

#[test]
fn all_commands_give_the_same_step() {
    for_each_job(|design, sandbox, explained| {
        let step = &explained["step"];
        let report = json_of(sandbox, "ranks job");
        let shown = explained["run"]["rank"].as_u64().unwrap() as usize;
        let row = &report["ranks"][shown];
        let of_ranks =
            json!([report["pace_range"], row["steps"], row["period_ns"], row["step_median_ns"]]);
        assert_eq!(
            of_ranks,
            json!([step["name"], step["count"], step["mean_period_ns"], step["median_ns"]]),
            "{design:?}"
        );
        let status = &json_of(sandbox, "status job")["processes"][shown]["step"];
        assert_eq!(
            [&status["name"], &status["count"]],
            [&step["name"], &step["count"]],
            "{design:?}"
        );
        let one_rank = format!("job/{shown}.json");
        let compared = &json_of(sandbox, &format!("diff {one_rank} {one_rank}"))["step"];
        assert_eq!(
            [&compared["name"], &compared["new_ns"]],
            [&step["name"], &step["period_ns"]],
            "{design:?}"
        );
        sandbox.viewer("reduce job -o summaries.jsonl").ok();
        assert_eq!(&sandbox.explain("summaries.jsonl")["step"], step, "{design:?}");
        let summary = sandbox.viewer("job").ok().stdout;
        let said = format!("{}, which ran {} times", step["name"].as_str().unwrap(), step["count"]);
        assert!(summary.contains(&said), "{said}: {summary}");
    });
}

#[test]
fn names_the_clock_and_the_length_change_no_blame_and_no_share() {
    for_each_job(|design, sandbox, explained| {
        let blame = design.blame(&explained);
        let names = Vec::from_iter((0..design.names.len()).map(|index| format!("r{index}")));
        for (folder, changed) in [
            ("renamed", Design { names, ..design.clone() }),
            ("shifted", Design { start: 1_700_000_000_000_000, ..design.clone() }),
            ("longer", Design { steps: 10 * design.steps, ..design.clone() }),
        ] {
            changed.save(sandbox, folder);
            let explained = sandbox.explain(folder);
            assert_adds_up(&explained);
            let other = changed.blame(&explained);
            let is_near = |(blamed, share): (_, &f64)| {
                other.get(blamed).is_some_and(|other: &f64| (other - share).abs() <= 0.02)
            };
            assert!(
                other.len() == blame.len() && blame.iter().all(is_near),
                "{folder} {design:?}: {blame:?} {explained:#}"
            );
        }
    });
}
