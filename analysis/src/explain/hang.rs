//! The finding `hang`: the job made no progress from some time until its end.
//!
//! [`stopped`] decides that, and who holds up whom. The hung time is no step, so it is taken from the
//! run's last phases, and all shares are then of the run.

use super::diagnosis::RankDiagnosis;
use super::finding::{Code, Finding, Phase};
use crate::filter::Given;
use crate::job::{RunPart, RunProfile, title};
use crate::ranks::{
    Circumstances, Doing, LastSeen, RankEnd, Reason, Stoppage, in_words, missing_ranks, spans,
    stopped,
};
use crate::stacks::Place;
use itertools::Itertools;
use nvtx_settings::format::duration;
use nvtx_trace::model::Ending;
use std::cmp::Reverse;

const PHASE: &str = "hung";
const SUSPECTS_NAMED: usize = 4;
/// A suspect's run is shown if it holds this share of the hung time. One that died has none of it.
const MOST_OF_HANG: f64 = 0.9;

pub struct Hang {
    finding: Finding,
    /// The run of a rank that lived through the hang.
    run: RunProfile,
    /// A finding whose evidence lasts past this time has measured the hang.
    stalled_ns: u64,
}

fn message(stoppage: &Stoppage, seen: &LastSeen, ranks: usize, hung_ns: u64) -> String {
    let time = duration(hung_ns as f64);
    let subject = if ranks > 1 { "The job" } else { "The program" };
    let is_live = seen.ending == Ending::Running;
    let opening = match is_live {
        true => format!("{subject} has made no progress for {time}"),
        false => format!("{subject} made no progress in its last {time}"),
    };
    let blame = match &stoppage.suspects[..] {
        [] => String::new(),
        [only] => format!(", held up by rank {}", only.rank),
        several => format!(", held up by ranks {}", spans(several.iter().map(|one| one.rank))),
    };
    let is = if is_live { "is" } else { "was" };
    let suspects = stoppage.suspects.iter().take(SUSPECTS_NAMED);
    let mut sentences =
        suspects.map(|one| format!("Rank {} {}.", one.rank, one.words)).collect_vec();
    sentences.extend(match &stoppage.held[..] {
        [] => None,
        [place] if ranks == 1 => Some(format!("It {is} {}.", place.words)),
        places if stoppage.suspects.is_empty() => {
            Some(format!("Nothing tells which rank {is} at fault: {}.", in_words(places)))
        }
        places => Some(format!("The others: {}.", in_words(places))),
    });
    format!("{opening}{blame}. {}", sentences.join(" "))
}

fn advice(stoppage: &Stoppage, seen: &LastSeen, ranks: usize) -> &'static str {
    let doing = seen.stack.as_ref().map(|stack| stack.doing);
    match (stoppage.suspects.first().map(|one| &one.reason), doing) {
        (Some(Reason::Dead | Reason::Ended), _) => {
            "Read that rank's log, and have the launcher end the job when one rank ends."
        }
        (Some(Reason::Missing), _) => {
            "Give every rank's trace. If that is all of them, see why the missing ones did not start."
        }
        (Some(Reason::Uneven { .. }), _) => {
            "Give every rank the same number of steps, as by dropping or padding the last batches."
        }
        (Some(Reason::Skipped { .. } | Reason::Extra { .. }), _) => {
            "Make every rank call the same collectives in the same order. Look for a condition that differs between ranks."
        }
        (_, Some(Doing::Communicates)) => {
            "Check that each receive there has its send, with the same peer and tag, and that every rank makes the same collectives."
        }
        (_, Some(Doing::Runs)) => {
            "That code is still running. Look for a loop that never ends, or give the job more time."
        }
        (_, Some(_)) => "See what that line waits for. `nvtx-viewer status` shows the whole stack.",
        (None, None) if ranks > 1 => {
            "Record with --sample, so that each rank's call and line tell the ranks apart."
        }
        (_, None) => {
            "Record with --sample, which shows the function and the line in which it stays."
        }
    }
}

/// Takes the hung time out of the phases that follow the steps, the last first.
fn with_hung_phase(mut run: RunProfile, hung_ns: u64) -> RunProfile {
    let mut left_ns = hung_ns;
    let may_hold_it =
        |phase: &&mut RunPart| phase.step_ns.is_none() && phase.name != RunProfile::UNRECORDED;
    for phase in run.parts.iter_mut().rev().filter(may_hold_it) {
        let taken_ns = left_ns.min(phase.total_ns);
        if taken_ns > 0 {
            phase.total_ns -= taken_ns;
            phase.parts.clear();
            left_ns -= taken_ns;
        }
    }
    run.parts.push(RunPart {
        name: PHASE.into(),
        total_ns: hung_ns - left_ns,
        ..RunPart::default()
    });
    run.parts.retain(|phase| phase.total_ns > 0);
    run
}

fn run_of(one: &RankDiagnosis) -> Option<&RunProfile> {
    one.diagnosis.as_ref()?.run.as_ref()
}

impl Hang {
    /// Times count from `origin_ns`.
    pub fn of(all: &[RankDiagnosis], origin_ns: u64, given: &Given) -> Option<Self> {
        // A rank that hangs before its steps counts too, but a worker with a file of its own does not.
        let mut ranks = all.iter().filter(|one| one.rank.is_some()).collect_vec();
        ranks.sort_by_key(|one| (one.rank, one.last_seen.is_none(), Reverse(one.attempt())));
        ranks.dedup_by_key(|one| one.rank);
        if !ranks.is_empty() {
            return Self::of_job(&ranks, origin_ns, given);
        }
        // Processes with no rank have nothing to do with each other.
        all.iter().find_map(|one| Self::of_job(&[one], origin_ns, given))
    }

    fn of_job(all: &[&RankDiagnosis], origin_ns: u64, given: &Given) -> Option<Self> {
        let ends = Vec::from_iter(all.iter().filter_map(|one| {
            let start_ns = (one.start_unix_ns - origin_ns) as f64;
            Some(RankEnd::new(one.rank.unwrap_or(0), one.last_seen.as_ref()?, start_ns))
        }));
        let size = all.iter().filter(|one| one.rank.is_some()).filter_map(|one| one.size).max();
        let is_present = |rank| ends.binary_search_by_key(&rank, |end| end.rank).is_ok();
        let missing = missing_ranks(size.unwrap_or(0), is_present);
        let stoppage = stopped(&ends, &Circumstances { given, missing: &missing, delay_ns: 0.0 });
        let (from_ns, to_ns) = stoppage.hung_ns?;

        let first = stoppage.suspects.first().map(|one| one.rank);
        let blamed = all.iter().copied().find(|one| first.is_some() && one.rank == first);
        let room_ns = |one: &RankDiagnosis| {
            run_of(one).map_or(0, |run| run.rest_ns.saturating_sub(run.unrecorded_ns))
        };
        let has_room =
            |one: &&RankDiagnosis| room_ns(one) as f64 > MOST_OF_HANG * (to_ns - from_ns);
        let witness =
            blamed.filter(has_room).or(all.iter().copied().max_by_key(|one| room_ns(one)))?;
        // A window may have left out the end of the run.
        let cost_ns = room_ns(witness).min((to_ns - from_ns) as u64);
        let run = run_of(witness).filter(|_| cost_ns as f64 > stoppage.silence_ns / 2.0)?;
        let seen = blamed.unwrap_or(witness).last_seen.as_ref()?;
        let share = cost_ns as f64 / run.total_ns.saturating_sub(run.unrecorded_ns) as f64;
        let range = seen.open.last().map(|(name, domain, _)| title(name, domain));
        let finding = Finding {
            code: Code::Hang,
            message: message(&stoppage, witness.last_seen.as_ref()?, all.len(), cost_ns),
            cost_ns,
            share,
            share_of_run: Some(share),
            advice: advice(&stoppage, seen, all.len()).into(),
            start_ns: from_ns as u64,
            end_ns: to_ns as u64,
            rank: blamed.and_then(|one| one.rank),
            range,
            place: seen.stack.clone().map_or_else(Place::default, |stack| Place {
                function: stack.function,
                file: stack.file,
                line: stack.line,
                call: stack.call,
            }),
            phase: Phase::Ending,
        };
        let stalled_ns = (from_ns + stoppage.silence_ns) as u64;
        Some(Self { finding, run: with_hung_phase(run.clone(), cost_ns), stalled_ns })
    }

    /// Puts the hang before the other findings, which share what it leaves of the run.
    pub fn lead(self, findings: &mut Vec<Finding>, run: &mut Option<RunProfile>) {
        let recorded_ns = self.run.total_ns.saturating_sub(self.run.unrecorded_ns);
        let mut left_ns = recorded_ns.saturating_sub(self.finding.cost_ns);
        findings.retain(|other| other.end_ns <= self.stalled_ns);
        for other in findings.iter_mut() {
            other.cost_ns = other.cost_ns.min(left_ns);
            left_ns -= other.cost_ns;
            other.share = other.cost_ns as f64 / recorded_ns as f64;
            other.share_of_run = Some(other.share);
        }
        findings.retain(|other| other.cost_ns > 0);
        findings.insert(0, self.finding);
        *run = Some(self.run);
    }
}
