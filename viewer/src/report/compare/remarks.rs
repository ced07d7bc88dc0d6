//! A comparison in a few sentences, which follow the tables.

use crate::text;
use foldhash::HashSet;
use nvtx_analysis::compare::{Change, Comparison, Measure, Verdict};
use nvtx_protocol::sampling::State;
use nvtx_trace::model::EventKind;

pub const NAME_COLUMNS: usize = 100;

pub const NAMES_LISTED: usize = 20;
const GROWTHS_LISTED: usize = 3;

/// The name that JSON has for a verdict or an outcome.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// A printable name, cut in the middle to fit a table: long names often differ only near their
/// ends. Combining characters take no column, so their number is limited too.
pub fn short(name: &str, domain: &str) -> String {
    let whole = text::printable(&text::qualified(name, domain)).into_owned();
    text::elided(&whole, NAME_COLUMNS).chars().take(2 * NAME_COLUMNS).collect()
}

/// A range's name in full. A start/end range says so if a push/pop range has its name.
pub fn titles<'a>(all: &'a Comparison) -> impl Fn(&Change) -> String + 'a {
    let nested = all.ranges.iter().filter(|change| change.style == EventKind::PushPop);
    let nested: HashSet<_> = nested.map(|change| (change.name, change.domain)).collect();
    move |change| {
        let is_ambiguous =
            change.style != EventKind::PushPop && nested.contains(&(change.name, change.domain));
        let kind = if is_ambiguous { " (start/end)" } else { "" };
        let remark = if change.throttled == [0, 0] { "" } else { " (throttled)" };
        text::printable(&text::qualified(change.name, change.domain)).into_owned() + kind + remark
    }
}

/// Such as `slower: more calls`.
pub fn verdict(change: &Change) -> String {
    match (change.time.verdict, change.measure) {
        (Verdict::Same | Verdict::Undecided, Measure::Median) => word(change.time.verdict),
        (verdict, _) => format!("{}: {}", word(verdict), change.reason()),
    }
}

fn listed(title: &str, names: Vec<String>) -> Option<String> {
    let more = names
        .len()
        .checked_sub(NAMES_LISTED)
        .filter(|more| *more > 0)
        .map_or(String::new(), |more| format!(" and {more} more"));
    (!names.is_empty())
        .then(|| format!("{title}: {}{more}", names[..names.len().min(NAMES_LISTED)].join(", ")))
}

fn growth(change: &Change) -> Option<String> {
    let state = change.grown_state.as_ref().map(|grown| {
        let title = State::ALL
            .into_iter()
            .find(|state| state.name() == grown.name)
            .map_or(grown.name, |state| state.title());
        format!("{} longer {}", text::duration(grown.added_ns), text::printable(title))
    });
    let function = change.grown_function.as_ref().map(|grown| {
        format!("{} longer in {}", text::duration(grown.added_ns), short(grown.name, ""))
    });
    let parts: Vec<_> = state.into_iter().chain(function).collect();
    (!parts.is_empty()).then(|| {
        format!("A call of {} is {}.", short(change.name, change.domain), parts.join(", and "))
    })
}

/// What the ranges and the GPUs show, in sentences.
pub fn remarks(all: &Comparison) -> Vec<String> {
    let count = |verdict| all.ranges.iter().filter(|change| change.time.verdict == verdict).count();
    let counts = [Verdict::Slower, Verdict::Faster, Verdict::Undecided, Verdict::Same]
        .map(|verdict| format!("{} {}", count(verdict), word(verdict)));
    let recounted = all.ranges.iter().filter(|change| change.count_changed);
    let lines = [
        Some(format!(
            "{}, at a threshold of {}% over {} and {} runs.",
            if all.ranges.is_empty() {
                "No range is on both sides".into()
            } else {
                format!("Of the ranges, {}", counts.join(", "))
            },
            (1e4 * all.threshold).round() / 100.0,
            all.runs[0],
            all.runs[1]
        )),
        listed("New", all.new_ranges.iter().map(|new| short(new.name, new.domain)).collect()),
        listed(
            "Vanished",
            all.vanished_ranges.iter().map(|gone| short(gone.name, gone.domain)).collect(),
        ),
        listed(
            "Changed counts",
            recounted
                .map(|change| {
                    format!(
                        "{} ({} to {})",
                        short(change.name, change.domain),
                        change.base_count,
                        change.new_count
                    )
                })
                .collect(),
        ),
    ];
    let grown = all.ranges.iter().filter_map(growth).take(GROWTHS_LISTED);
    lines
        .into_iter()
        .flatten()
        .chain(grown)
        .chain(all.gpu.iter().flat_map(|gpu| super::gpu::remarks(gpu, all.step.is_some())))
        .collect()
}
