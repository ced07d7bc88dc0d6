//! One warning: how it is merged, worded and stored.

use super::codes::{AFTER_LOSS, Code, Wording, meaning};
use indexmap::IndexMap;
use nvtx_protocol::diagnostic::Severity;
use serde::{Deserialize, Serialize};

/// Ends a list of examples that is not complete.
const MORE: &str = ", ...";
const MOST_EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Json", into = "Json")]
pub struct Warning {
    pub code: String,
    /// What it is about, such as a cause or some processes. Empty if the code says all.
    pub subject: String,
    pub count: u64,
}

impl Warning {
    pub fn new(code: Code, subject: impl Into<String>, count: u64) -> Self {
        Self { code: <&str>::from(code).into(), subject: subject.into(), count }
    }

    /// `None` for a count of zero.
    pub fn counted(code: Code, count: u64) -> Option<Self> {
        (count > 0).then(|| Self::new(code, "", count))
    }

    /// Counts `examples` and names the first few. `None` if there are none.
    pub fn listing(code: Code, examples: &[String]) -> Option<Self> {
        let named = &examples[..examples.len().min(MOST_EXAMPLES)];
        let subject = named.join(", ") + if named.len() < examples.len() { MORE } else { "" };
        (!examples.is_empty()).then(|| Self::new(code, subject, examples.len() as u64))
    }

    pub fn is(&self, code: Code) -> bool {
        self.code == <&str>::from(code)
    }

    /// Whether it means that the trace lacks events that it should have.
    pub fn is_loss(&self) -> bool {
        meaning(&self.code, &self.subject).0 == Severity::Loss
    }

    pub fn message(&self) -> String {
        let Self { subject, count, .. } = self;
        match self.wording() {
            Wording::Counted(what) => format!("{what}: {count}"),
            Wording::Listed(what) => format!("{what}: {count} ({subject})"),
            Wording::Tallied(what) => format!("{what}: {subject}"),
            Wording::Fixed(text) => text.into(),
            Wording::Cause => subject.clone(),
        }
    }

    fn wording(&self) -> Wording {
        meaning(&self.code, &self.subject).1
    }
}

/// Writes `a: 3; b: 4`, with the counts of equal names added up.
pub fn tally<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> String {
    let mut sums: IndexMap<&str, u64> = IndexMap::new();
    for (name, count) in counts {
        let sum = sums.entry(name).or_default();
        *sum = sum.saturating_add(count);
    }
    Vec::from_iter(sums.iter().map(|(name, sum)| format!("{name}: {sum}"))).join("; ")
}

fn counts_in(tally: &str) -> impl Iterator<Item = (&str, u64)> {
    let parts = tally.split("; ").filter_map(|part| part.rsplit_once(": "));
    parts.filter_map(|(name, count)| Some((name, count.parse().ok()?)))
}

/// Adds up the warnings that have the same code and subject, in the order first seen. Lists of
/// examples are added up by code alone, or a job would get a warning for every rank.
pub fn merge_warnings(warnings: impl IntoIterator<Item = Warning>) -> Vec<Warning> {
    let mut merged: IndexMap<(String, Option<String>), Warning> = IndexMap::new();
    for warning in warnings {
        let is_tally = matches!(warning.wording(), Wording::Tallied(_))
            && counts_in(&warning.subject).next().is_some();
        let is_list = is_tally || matches!(warning.wording(), Wording::Listed(_));
        let key = (warning.code.clone(), (!is_list).then(|| warning.subject.clone()));
        let add = |known: &mut Warning| {
            known.count = known.count.saturating_add(warning.count);
            if is_tally {
                known.subject = tally(counts_in(&known.subject).chain(counts_in(&warning.subject)));
            } else if known.subject != warning.subject && !known.subject.ends_with(MORE) {
                known.subject.push_str(MORE);
            }
        };
        merged.entry(key).and_modify(add).or_insert(warning);
    }
    merged.into_values().collect()
}

/// A warning in reports, baselines and summaries. The message is for whoever reads the JSON.
#[derive(Serialize, Deserialize)]
struct Json {
    code: String,
    count: u64,
    message: String,
    /// Absent in files of format version 1, where it is taken from the message.
    subject: Option<String>,
}

impl From<Warning> for Json {
    fn from(warning: Warning) -> Self {
        let (message, Warning { code, subject, count }) = (warning.message(), warning);
        Self { code, count, message, subject: Some(subject) }
    }
}

impl From<Json> for Warning {
    fn from(Json { code, count, message, subject }: Json) -> Self {
        let subject = subject.unwrap_or_else(|| subject_in(&code, &message).into());
        Self { code, subject, count }
    }
}

fn subject_in<'a>(code: &str, message: &'a str) -> &'a str {
    match meaning(code, "").1 {
        Wording::Counted(_) if message.starts_with("ends whose start was lost") => AFTER_LOSS,
        Wording::Counted(_) | Wording::Fixed(_) => "",
        Wording::Listed(_) => {
            message.split_once(" (").and_then(|(_, list)| list.strip_suffix(')')).unwrap_or("")
        }
        Wording::Cause | Wording::Tallied(_) => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn messages(warnings: impl IntoIterator<Item = Warning>) -> Vec<(String, u64)> {
        merge_warnings(warnings).iter().map(|warning| (warning.message(), warning.count)).collect()
    }

    #[test]
    fn merging_changes_counts_and_never_a_subject() {
        let unmatched = || Warning::new(Code::NoMatch, "nothing matches step: 10", 1);
        let cut = || Warning::new(Code::TraceCut, "", 1);
        assert_eq!(
            messages([unmatched(), cut(), unmatched(), cut()]),
            [
                ("nothing matches step: 10".into(), 2),
                ("files that end early, without the events past the cut: 2".into(), 2)
            ]
        );
    }

    #[test]
    fn different_causes_stay_apart_and_lists_of_examples_join() {
        let cause =
            |text: &str| Warning { code: "gpu_unavailable".into(), subject: text.into(), count: 1 };
        assert_eq!(
            messages(["no driver", "no CUPTI", "no driver"].map(cause)),
            [("no driver".into(), 2), ("no CUPTI".into(), 1)]
        );
        let running = |pid| Warning::listing(Code::ProcessRunning, &[format!("a pid {pid}")]);
        assert_eq!(
            messages((1..=3).filter_map(running)),
            [("processes still running: 3 (a pid 1, ...)".into(), 3)]
        );
    }

    #[test]
    fn a_warning_stored_without_its_subject_keeps_its_message() {
        for (code, message) in [
            ("stray_pops", "pops with no open range in their thread and domain: 2"),
            ("stray_ends", "ends that named no open start/end range: 2"),
            ("stray_ends", "ends whose start was lost, or whose id was wrong: 2"),
            ("process_running", "processes still running: 2 (a (old) pid 1, b pid 2)"),
            ("no_match", "no event matches the selector step: 2"),
            ("gpu_unavailable", "no driver (libcuda.so.1)"),
        ] {
            let stored = json!({ "code": code, "count": 2, "message": message });
            let warning: Warning = serde_json::from_value(stored).unwrap();
            assert_eq!(warning.message(), message);
            assert_eq!(serde_json::from_value::<Warning>(json!(warning)).unwrap(), warning);
        }
    }
}
