//! What `ranks` found, in sentences.

use crate::text;
use nvtx_analysis::ranks::{Doubt, RankReport, RankRow, RankVerdict, Stopped, in_words};
use nvtx_analysis::stacks::Place;
use nvtx_trace::input::UNKNOWN_HOST;

const NUMBERS_LISTED: usize = 16;
/// This many ranks get a sentence of their own.
const RANKS_DESCRIBED: usize = 8;

fn listed(title: &str, items: impl ExactSizeIterator<Item = impl ToString>) -> Option<String> {
    let more =
        items.len().checked_sub(NUMBERS_LISTED + 1).map(|more| format!("and {} more", more + 1));
    let items: Vec<_> =
        items.take(NUMBERS_LISTED).map(|item| item.to_string()).chain(more).collect();
    (!items.is_empty()).then(|| format!("{title}: {}.", items.join(", ")))
}

fn place(cause: Option<&String>) -> String {
    cause.map_or("outside any range".into(), |name| format!("in {name}"))
}

fn doubted(doubt: &Doubt) -> String {
    let reason = match doubt {
        Doubt::OneRank => "there is only one".into(),
        Doubt::NoWaitingRange => {
            "no range shows ranks waiting for each other, so one may hold both work and waiting. \
            Put a range around the collective, or name it with --wait"
                .into()
        }
        Doubt::MixedRange { range } => format!(
            "{range} is long on every rank, and holds both work and waiting. A range around the collective inside it would tell"
        ),
        Doubt::AllHeld { for_ns, places, .. } => {
            format!("none got on for {}, with {}", text::duration(*for_ns as f64), in_words(places))
        }
    };
    format!("Cannot tell whether a rank holds up the others: {reason}.")
}

fn stopping(Stopped { suspect, .. }: &Stopped) -> String {
    format!("Rank {} {}.", suspect.rank, suspect.words)
}

fn lateness(job: &RankReport, row: &RankRow) -> String {
    let steps = row.late_steps.map_or(String::new(), |late| {
        format!(" It was late in {late} of {} steps.", job.compared_steps)
    });
    let (delay, cause) = (text::duration(row.delay_ns), place(row.cause.as_ref()));
    let function =
        row.function.as_ref().map_or(String::new(), |name| format!(", {}", Place::within(name)));
    let host = if row.host == UNKNOWN_HOST { String::new() } else { format!(" on {}", row.host) };
    format!("Rank {}{host} is {delay} behind, most of all {cause}{function}.{steps}", row.rank)
}

fn cost(job: &RankReport) -> Option<String> {
    let (all, cycle) = (job.cost_ns?, text::duration(job.cycle_ns?));
    let [all, each] = [all, all / job.covered_steps].map(text::duration);
    Some(format!(
        "Waiting for late ranks cost the job {all}: {each} a step, where a step takes {cycle}."
    ))
}

fn bubble(job: &RankReport) -> Option<String> {
    let all_ns = job.bubble_ns?;
    let [all, each] = [all_ns, all_ns / job.covered_steps].map(text::duration);
    Some(format!("The ranks form a pipeline. Filling and draining it cost {all}: {each} a step."))
}

/// The conclusion comes first.
pub fn remarks(job: &RankReport) -> Vec<String> {
    let titles = |ranks: Vec<u32>| ranks.into_iter().map(|rank| format!("rank {rank}"));
    let rows = job
        .stragglers
        .iter()
        .filter_map(|rank| job.ranks.binary_search_by_key(rank, |row| row.rank).ok());
    let slow = rows.map(|index| &job.ranks[index]).filter(|row| row.straggles);
    let conclusion = match job.verdict {
        RankVerdict::Stopped => {
            listed("Stopped", titles(job.stopped.iter().map(|one| one.suspect.rank).collect()))
        }
        RankVerdict::Stragglers => listed("Stragglers", titles(job.stragglers.clone())),
        RankVerdict::Changing => Some(format!(
            "The straggler changes from step to step, and loses its time {}.",
            place(job.cause.as_ref())
        )),
        RankVerdict::CannotTell => job.doubt.as_ref().map(doubted),
        RankVerdict::Balanced if job.missing_ranks.is_empty() => Some("No rank straggles.".into()),
        RankVerdict::Balanced => Some("Ranks are missing. None of the others straggles.".into()),
    };
    let stopped = job.stopped.iter().take(RANKS_DESCRIBED).map(stopping);
    let further = [
        cost(job).or_else(|| {
            let is_free = job.verdict == RankVerdict::Stragglers && job.compared_steps > 0;
            is_free.then(|| {
                "No rank is seen to wait for another, so this costs the others nothing.".into()
            })
        }),
        bubble(job),
        listed("Missing ranks", job.missing_ranks.iter()),
        listed("Ranks in files that lost events", job.damaged_ranks.iter()),
        listed("Taken as waiting", job.waiting_ranges.iter()),
        job.pace_range.as_ref().map(|name| format!("Taken as one step: {name}.")),
        text::clock_offsets(&job.clock_offsets_ns),
    ];
    let slow = slow.take(RANKS_DESCRIBED).map(|row| lateness(job, row));
    conclusion.into_iter().chain(stopped).chain(slow).chain(further.into_iter().flatten()).collect()
}
