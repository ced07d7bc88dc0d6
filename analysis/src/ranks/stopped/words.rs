//! A stoppage in words. `status`, `ranks` and `explain` use the same.

use super::super::last_seen::LastSeen;
use super::super::last_stack::{Doing, LastStack};
use super::reason::Reason;
use super::standing::Standing;
use crate::job::title;
use crate::keyed::Keyed;
use itertools::Itertools;
use nvtx_settings::format::{counted, duration};
use nvtx_trace::model::Ending;
use serde::Serialize;
use std::cmp::Reverse;

const RANGES_NAMED: usize = 6;
const PLACES_NAMED: usize = 4;
const SPANS_NAMED: usize = 8;
const LONGEST_NAME: usize = 60;

pub const MISSING: &str = "is missing: it has recorded nothing, and the others wait";

/// The ranks that are held in one place.
#[derive(Serialize)]
pub struct Place {
    pub ranks: Vec<u32>,
    /// The open ranges, outermost first.
    pub open: Vec<String>,
    /// By the samples: the library's call, and the program's own function, file and line.
    pub call: Option<String>,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub silent_ns: u64,
    /// Such as `in step > load`.
    #[serde(skip)]
    pub words: String,
}

/// Such as `0-2,5`.
pub fn spans(numbers: impl Iterator<Item = u32>) -> String {
    let numbers = Vec::from_iter(numbers);
    let span = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut all = Vec::from_iter(numbers.chunk_by(|a, b| *a + 1 == *b).map(span));
    if all.len() > SPANS_NAMED {
        all.splice(SPANS_NAMED.., [format!("... ({} in all)", numbers.len())]);
    }
    all.join(",")
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

fn open_titles(seen: &LastSeen) -> Vec<String> {
    seen.open.iter().map(|(name, domain, _)| title(name, domain)).collect()
}

/// Such as `in step > load`.
fn ranges(seen: &LastSeen) -> String {
    let open = open_titles(seen);
    let hidden = open.len().saturating_sub(RANGES_NAMED);
    let path = open[hidden..].iter().map(|name| shortened(name)).join(" > ");
    match hidden {
        _ if open.is_empty() => "outside any range".into(),
        0 => format!("in {path}"),
        _ => format!("in ... > {path}"),
    }
}

/// Such as `, in MPI_Recv from main (solver.c:60)`, or with no samples, nothing.
fn sampled(seen: &LastSeen) -> String {
    let Some(LastStack { doing, call, function, file, line, .. }) = &seen.stack else {
        return String::new();
    };
    let line = line.map_or(String::new(), |line| format!(":{line}"));
    let file = file.as_deref().and_then(|file| file.rsplit('/').next());
    let source = file.map_or(String::new(), |file| format!(" ({file}{line})"));
    let is_range = seen.open.last().is_some_and(|(name, ..)| Some(&**name) == call.as_deref());
    let state = match doing {
        Doing::Communicates if is_range && function.is_some() => "called",
        Doing::Communicates => &format!("in {}", shortened(call.as_deref().unwrap_or("a call"))),
        Doing::Receives => "reading a socket",
        Doing::WaitsForGpu => "waiting for the GPU",
        Doing::AwaitsRequests => "waiting for its sockets",
        Doing::AwaitsWork => "waiting on a queue or a condition",
        Doing::Locked => "on a lock",
        Doing::Sleeps => "sleeping",
        Doing::Runs => "running",
        Doing::Blocked => "blocked",
    };
    let link = if *doing == Doing::Communicates { "from" } else { "in" };
    let own = function.as_ref().map(|name| format!(" {link} {}{source}", shortened(name)));
    format!(", {state}{}", own.unwrap_or_default())
}

fn times(count: u64) -> String {
    match count {
        0 => "never".into(),
        1 => "once".into(),
        2 => "twice".into(),
        _ => counted(count, "time", "times"),
    }
}

/// Such as `has been in step > load for 4.40 s`.
fn stay(seen: &LastSeen) -> String {
    let place = ranges(seen);
    let time = duration(seen.silent_ns() as f64);
    let stack = sampled(seen);
    match seen.ending {
        Ending::Running => format!("has been {place} for {time}{stack}"),
        Ending::CutShort(Some(death)) => format!("stayed {place} for {time}{stack}, until {death}"),
        _ => format!("stayed {place} for {time}{stack}"),
    }
}

pub fn of_suspect(reason: &Reason, seen: &LastSeen) -> String {
    let is = if seen.ending == Ending::Running { "is" } else { "was" };
    let wait = if seen.ending == Ending::Running { "wait" } else { "waited" };
    let has = if seen.ending == Ending::Running { "has" } else { "had" };
    let now = match seen.ending {
        Ending::Exited if !seen.setting.gave_up => "It has exited".into(),
        _ => format!("It {}", stay(seen)),
    };
    match reason {
        Reason::Stopped => format!("is stopped by a signal, {}", ranges(seen)),
        Reason::Dead => match seen.ending {
            Ending::CutShort(Some(death)) => format!("died of {death}, {}", ranges(seen)),
            _ => format!("was cut short, {}", ranges(seen)),
        },
        Reason::Ended => {
            let entered = seen.entered.as_ref().map(|(name, domain, _)| title(name, domain));
            let last = entered.map(|name| format!(", after entering {}", shortened(&name)));
            format!("has exited before the others{}", last.unwrap_or_default())
        }
        Reason::Behind => format!("{is} behind, and {}", stay(seen)),
        Reason::Elsewhere => format!("{is} not where the others {wait}, and {}", stay(seen)),
        Reason::Missing => MISSING.into(),
        Reason::Skipped { range, count, usual } | Reason::Extra { range, count, usual } => {
            format!(
                "{has} begun {range} {}, and the others {}. {now}",
                times(*count),
                times(*usual)
            )
        }
        Reason::Uneven { count, usual } if count < usual => {
            let steps = counted(*count, "step", "steps");
            format!("left the loop after {steps}, and the others went on to step {usual}. {now}")
        }
        Reason::Uneven { count, usual } => {
            let steps = counted(*usual, "step", "steps");
            format!("went on to step {count}, and the others left the loop after {steps}. {now}")
        }
    }
}

impl Place {
    /// The most crowded first. `end_ns` is the job's end.
    pub(super) fn of_each<'r, 'a: 'r>(
        ranks: impl Iterator<Item = &'r Standing<'a>>,
        end_ns: f64,
    ) -> Vec<Self> {
        let mut places = Keyed::<String, Self>::default();
        for one in ranks {
            // An idle worker that is terminated with the job counts as exited.
            let is_gone = one.has_left() && one.has_ended_before(end_ns);
            let stack = one.seen.stack.as_ref().filter(|_| !is_gone);
            let words = match is_gone {
                true => "exited".into(),
                false => ranges(one.seen) + &sampled(one.seen),
            };
            let place = places.entry(words.clone()).or_insert_with(|| Self {
                ranks: Vec::new(),
                open: open_titles(one.seen),
                call: stack.and_then(|stack| stack.call.clone()),
                function: stack.and_then(|stack| stack.function.clone()),
                file: stack.and_then(|stack| stack.file.clone()),
                line: stack.and_then(|stack| stack.line),
                silent_ns: u64::MAX,
                words,
            });
            place.ranks.push(one.rank);
            place.silent_ns = place.silent_ns.min(one.seen.silent_ns());
        }
        places.into_values().sorted_by_key(|place| Reverse(place.ranks.len())).collect()
    }
}

/// Such as `ranks 0-2 in step > halo; rank 3 in step > residual`.
pub fn in_words(places: &[Place]) -> String {
    let one = |place: &Place| {
        let who = if place.ranks.len() == 1 { "rank" } else { "ranks" };
        format!("{who} {} {}", spans(place.ranks.iter().copied()), place.words)
    };
    let rest = places.iter().skip(PLACES_NAMED).map(|place| place.ranks.len() as u64).sum();
    let more = (rest > 0).then(|| format!("{} elsewhere", counted(rest, "rank", "ranks")));
    places.iter().take(PLACES_NAMED).map(one).chain(more).join("; ")
}
