//! The formats that CI services read.

use super::GateFormat;
use crate::text;
use askama::Template;
use nvtx_analysis::compare::{CheckResult, Outcome, Run, RunStats, group_by_name};
use nvtx_analysis::stats::median;
use nvtx_trace::model::EventKind;
use serde_json::{Map, Value, json};
use std::io::{self, Write};

/// Bencher allows names of up to 1,024 bytes.
const NAME_BYTES: usize = 1000;

/// Numbers repeated names, since services keep only the first test or benchmark with a name.
#[derive(Default)]
struct UniqueNames(foldhash::HashMap<String, usize>);

impl UniqueNames {
    fn name(&mut self, wanted: &str) -> String {
        let name: String = wanted[..wanted.floor_char_boundary(NAME_BYTES)].into();
        match *self.0.entry(name.clone()).and_modify(|times| *times += 1).or_insert(1) {
            1 => name,
            times => format!("{name} ({times})"),
        }
    }
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit {
    cases: Vec<TestCase>,
    conclusion: Vec<String>,
}

struct TestCase {
    name: String,
    message: String,
    /// The JUnit element that holds the message.
    element: &'static str,
}

impl Junit {
    fn count(&self, element: &str) -> usize {
        self.cases.iter().filter(|case| case.element == element).count()
    }
}

pub(super) fn write_junit(
    out: &mut dyn Write,
    findings: &[CheckResult],
    conclusion: impl Iterator<Item = String>,
    is_strict: bool,
) -> io::Result<()> {
    let mut names = UniqueNames::default();
    // XML has no way to hold a control character, even escaped.
    let case = |finding: &CheckResult| TestCase {
        name: text::printable(&names.name(&format!("{}: {}", finding.check, finding.subject)))
            .into(),
        message: text::printable(&finding.message).into(),
        element: match finding.outcome {
            Outcome::Pass => "system-out",
            Outcome::Undecided if !is_strict => "skipped",
            Outcome::Undecided | Outcome::Fail => "failure",
        },
    };
    let conclusion = conclusion.map(|line| text::printable(&line).into()).collect();
    Junit { cases: findings.iter().map(case).collect(), conclusion }.write_into(out)
}

/// Each name's median duration in the middle run, with its least and greatest over the runs.
pub fn write_benchmarks(out: &mut dyn Write, runs: &[Run], format: GateFormat) -> io::Result<()> {
    let (mut names, mut entries, mut benchmarks) = (UniqueNames::default(), Vec::new(), Map::new());
    for ((name, domain, kind), stats) in group_by_name(runs) {
        let name = names.name(&format!(
            "{}{}",
            text::qualified(name, domain),
            if kind == EventKind::StartEnd { " (start/end)" } else { "" }
        ));
        let medians = || stats.iter().flatten().copied().map(RunStats::median_ns);
        let (value, low, high) =
            (median(medians()), medians().fold(f64::MAX, f64::min), medians().fold(0.0, f64::max));
        let extra =
            format!("the median of {}", text::counted(medians().count() as u64, "run", "runs"));
        entries.push(json!({
            "name": name,
            "unit": "ns",
            "value": value,
            "range": format!("± {}", (high - low) / 2.0),
            "extra": extra,
        }));
        let measures =
            json!({ "latency": { "value": value, "lower_value": low, "upper_value": high } });
        benchmarks.insert(
            name,
            if format == GateFormat::BencherV1 {
                json!([{ "measures": measures }])
            } else {
                measures
            },
        );
    }
    writeln!(
        out,
        "{}",
        if format == GateFormat::GithubBenchmark {
            Value::from(entries)
        } else {
            benchmarks.into()
        }
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_name_fits_in_bytes_and_stays_unique() {
        let (mut names, long) = (super::UniqueNames::default(), "層".repeat(900));
        let [first, second] = [(); 2].map(|()| names.name(&long));
        assert!(first != second && second.len() <= 1024 && long.starts_with(&first));
    }
}
