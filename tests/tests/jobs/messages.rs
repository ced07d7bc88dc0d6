//! Simulates ranks that work and pass messages, and writes their traces.

use super::written::Program;
use std::collections::{HashMap, VecDeque};

/// From the arrival of the last message to the end of the exchange.
const TRANSFER_US: u64 = 60;

pub enum Act {
    /// A range's name, and its length.
    Work(&'static str, u64),
    /// A range that sends as it begins, and lasts until it has received.
    Exchange { name: &'static str, to: Vec<usize>, from: Vec<usize> },
}

/// What one rank does in each of its steps.
pub type Plan = Vec<Vec<Act>>;

/// How far a rank has come.
#[derive(Default)]
struct Progress {
    now: u64,
    has_sent: bool,
    lengths: Vec<u64>,
}

/// By sender and receiver, the times of the messages that are under way.
type Mail = HashMap<(usize, usize), VecDeque<u64>>;

impl Progress {
    /// Returns the act's length, or `None` if a message has yet to be sent.
    fn attempt(&mut self, rank: usize, act: &Act, mail: &mut Mail) -> Option<u64> {
        let (to, from) = match act {
            Act::Work(_, length) => return Some(*length),
            Act::Exchange { to, from, .. } => (to, from),
        };
        if !std::mem::replace(&mut self.has_sent, true) {
            to.iter().for_each(|peer| mail.entry((rank, *peer)).or_default().push_back(self.now));
        }
        if !from.iter().all(|peer| mail.get(&(*peer, rank)).is_some_and(|own| !own.is_empty())) {
            return None;
        }
        self.has_sent = false;
        let sent = from.iter().filter_map(|peer| mail.get_mut(&(*peer, rank))?.pop_front());
        Some(sent.fold(self.now, u64::max) + TRANSFER_US - self.now)
    }
}

/// Each step is a range named `step_name`.
pub fn simulate(plans: &[Plan], step_name: &str) -> Vec<Program> {
    let acts = Vec::from_iter(plans.iter().map(|plan| Vec::from_iter(plan.iter().flatten())));
    let mut all = Vec::from_iter(plans.iter().map(|_| Progress::default()));
    let mut mail = Mail::new();
    let mut left: usize = acts.iter().map(Vec::len).sum();
    while left > 0 {
        let before = left;
        for (rank, own) in all.iter_mut().enumerate() {
            while let Some(act) = acts[rank].get(own.lengths.len())
                && let Some(length) = own.attempt(rank, act, &mut mail)
            {
                own.now += length;
                own.lengths.push(length);
                left -= 1;
            }
        }
        assert!(left < before, "the plans deadlock");
    }
    let written = |(plan, own): (&Plan, Progress)| {
        let mut program = Program::new();
        let mut lengths = own.lengths.into_iter();
        for step in plan {
            program.range(step_name, |program| {
                for Act::Work(name, _) | Act::Exchange { name, .. } in step {
                    program.work(name, lengths.next().unwrap());
                }
            });
        }
        program
    };
    plans.iter().zip(all).map(written).collect()
}
