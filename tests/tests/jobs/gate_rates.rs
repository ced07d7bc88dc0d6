//! How often the gate catches a step that is 20% slower, and how often it fails an unchanged one.

use super::gate::gate;
use super::written::{MS, Program};
use fastrand::Rng;
use nvtx_tests::Sandbox;

const TRIALS: u64 = 100;
const RUNS: u64 = 5;
const STEPS: u64 = 30;
const PARTS: [(&str, f64); 3] = [("load", 2.0), ("forward", 3.0), ("backward", 5.0)];
const PLANTED_MS: f64 = 2.0;

/// Noise as standard deviations of logarithms, and the other programs on the machine.
#[derive(Clone, Copy)]
struct Machine {
    between_runs: f64,
    between_calls: f64,
    /// In each run, others compete for the core in a share of the time of up to this.
    most_load: f64,
}

/// One run's luck. Other programs come in spells, in which they take up to two thirds of the core.
struct Luck<'a> {
    random: &'a mut Rng,
    machine: Machine,
    speed: f64,
    load: f64,
    spell_end: u64,
    slowing: f64,
}

const MEAN_SPELL_MS: f64 = 40.0;
const START_UP_NOISE: f64 = 0.3;

fn log_normal(random: &mut Rng, deviation: f64) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    (deviation * radius * (std::f64::consts::TAU * random.f64()).cos()).exp()
}

impl Luck<'_> {
    fn spend(&mut self, program: &mut Program, ms: f64) {
        if program.now >= self.spell_end {
            let length_ms = -MEAN_SPELL_MS * (1.0 - self.random.f64()).ln();
            self.spell_end = program.now + (length_ms * MS as f64) as u64;
            let is_busy = self.random.f64() < self.load;
            self.slowing = if is_busy { 1.2 + 1.8 * self.random.f64() } else { 1.0 };
        }
        let noise = self.speed * self.slowing * log_normal(self.random, self.machine.between_calls);
        program.now += (ms * noise * MS as f64) as u64;
    }
}

#[derive(Clone, Copy)]
enum Slowdown {
    Everywhere,
    InOneRange,
    BetweenSteps,
}

fn run(random: &mut Rng, machine: Machine, slowdown: Option<Slowdown>) -> Program {
    let speed = log_normal(random, machine.between_runs);
    let load = machine.most_load * random.f64();
    let start_up_ms = 100.0 * log_normal(random, START_UP_NOISE);
    let mut luck = Luck { random, machine, speed, load, spell_end: 0, slowing: 1.0 };
    let step_ms: f64 = PARTS.iter().map(|(_, ms)| ms).sum();
    let mut program = Program::new();
    program.range("set up", |program| luck.spend(program, start_up_ms));
    for _ in 0..STEPS {
        program.range("step", |program| {
            for (name, ms) in PARTS {
                let added_ms = match slowdown {
                    Some(Slowdown::Everywhere) => PLANTED_MS * ms / step_ms,
                    Some(Slowdown::InOneRange) if name == "backward" => PLANTED_MS,
                    _ => 0.0,
                };
                program.range(name, |program| luck.spend(program, ms + added_ms));
            }
        });
        let is_between = matches!(slowdown, Some(Slowdown::BetweenSteps));
        luck.spend(&mut program, if is_between { PLANTED_MS } else { 0.01 });
    }
    program
}

fn assert_rates(machine: Machine) {
    let sandbox = Sandbox::default();
    let slowdowns = [Slowdown::Everywhere, Slowdown::InOneRange, Slowdown::BetweenSteps];
    let mut alarms = 0;
    let mut caught = 0;
    for (seed, slowdown) in (0..TRIALS).zip(slowdowns.into_iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        for (side, slowdown) in [("base", None), ("same", None), ("slow", Some(slowdown))] {
            std::fs::create_dir_all(sandbox.path(side)).unwrap();
            for number in 0..RUNS {
                run(&mut random, machine, slowdown)
                    .save(&sandbox, &format!("{side}/{number}.json"));
            }
        }
        alarms += u64::from(gate(&sandbox, "base same")["passed"] == false);
        caught += u64::from(gate(&sandbox, "base slow")["passed"] == false);
    }
    println!("{caught} caught, and {alarms} false alarms");
    assert!(caught >= 95 && alarms <= 2);
}

#[test]
fn on_a_quiet_machine() {
    assert_rates(Machine { between_runs: 0.02, between_calls: 0.03, most_load: 0.05 });
}

#[test]
fn on_a_busy_machine() {
    assert_rates(Machine { between_runs: 0.03, between_calls: 0.06, most_load: 0.7 });
}
