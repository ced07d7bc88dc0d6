//! The result of `diff` or `check`, in the format asked for.

use super::format::GateFormat;
use super::gpu;
use super::opening::opening;
use super::remarks::{NAME_COLUMNS, NAMES_LISTED, remarks, short, titles, verdict, word};
use super::services::{self, write_benchmarks};
use crate::report::table::{Column, Table};
use crate::text;
use nvtx_analysis::compare::{Change, CheckResult, Comparison, Outcome, Run, Shift, Verdict};
use nvtx_trace::Warning;
use std::io::{self, Write};

/// Keeps the Markdown far below the 1 MiB limit of a GitHub step summary.
const ROWS_SHOWN: usize = 200;
/// Of more metrics than this, the table has only those that surely changed.
const METRICS_SHOWN: usize = 40;

/// What a gate found.
pub struct GateReport<'a> {
    /// `check` has one only with a baseline.
    pub comparison: Option<&'a Comparison<'a>>,
    /// Whether all of the comparison is shown, as by `diff`, or only its opening.
    pub is_in_full: bool,
    /// Why no range fails, however slow.
    pub excuse: Option<&'a str>,
    pub findings: &'a [CheckResult],
    pub runs: &'a [Run],
    pub warnings: &'a [Warning],
    pub passed: bool,
}

impl GateReport<'_> {
    fn in_full(&self) -> Option<&Comparison<'_>> {
        self.comparison.filter(|_| self.is_in_full)
    }

    pub(super) fn opening(&self) -> Vec<String> {
        self.comparison.map_or(Vec::new(), opening)
    }

    /// The findings that a comparison's table and remarks do not show already, the worst first.
    pub(super) fn further_findings(&self) -> Vec<&CheckResult> {
        let is_shown = |finding: &CheckResult| {
            ["max_regression", CheckResult::STEP, CheckResult::RUN].contains(&&*finding.check)
                || finding.outcome == Outcome::Pass
        };
        let mut findings = Vec::from_iter(self.findings);
        findings.retain(|finding| !self.is_in_full || !is_shown(finding));
        findings.sort_by_key(|finding| finding.outcome);
        findings
    }

    /// `None` if nothing is gated.
    pub(super) fn result(&self) -> Option<String> {
        // A changed count and a new range are listed, and cannot fail.
        let checks =
            || self.findings.iter().filter(|finding| !["count", "new"].contains(&&*finding.check));
        let [failed, undecided, passed] = [Outcome::Fail, Outcome::Undecided, Outcome::Pass]
            .map(|outcome| checks().filter(|finding| finding.outcome == outcome).count());
        let result = if self.passed { "passes" } else { "FAILS" };
        (!self.findings.is_empty()).then(|| {
            let counts = format!("{failed} failed, {undecided} undecided, {passed} passed");
            format!("The gate {result}: {counts}.{}", self.reason().unwrap_or_default())
        })
    }

    /// What decided the gate, where the ranges' table does not tell.
    fn reason(&self) -> Option<String> {
        let has_failed = |check: &&str| {
            self.findings
                .iter()
                .any(|finding| finding.check == *check && finding.outcome == Outcome::Fail)
        };
        let slower = [CheckResult::STEP, CheckResult::RUN].into_iter().find(has_failed);
        let is_slower = |change: &Change| change.time.verdict == Verdict::Slower;
        let excuse = self
            .excuse
            .filter(|_| self.in_full().is_some_and(|all| all.ranges.iter().any(is_slower)));
        let of_whole = slower.map(|what| format!(" The {what} is slower."));
        of_whole.or(excuse.map(|excuse| format!(" Slower ranges pass, since {excuse}.")))
    }

    fn closing(&self) -> impl Iterator<Item = String> {
        self.in_full().into_iter().flat_map(remarks).chain(self.result())
    }

    fn conclusion(&self) -> impl Iterator<Item = String> {
        self.opening().into_iter().chain(self.closing())
    }

    pub fn write_conclusion(&self, out: &mut dyn Write) -> io::Result<()> {
        self.conclusion().try_for_each(|line| writeln!(out, "{}", text::printable(&line)))
    }

    fn write_text(&self, out: &mut dyn Write, is_markdown: bool) -> io::Result<()> {
        type Check<'a> = Column<'a, &'a CheckResult>;
        let table = Table::new(
            self.further_findings(),
            &[
                Check::text("outcome", |finding| word(finding.outcome)),
                Check::text("check", |finding| short(&finding.check, "")),
                Check::text("subject", |finding| short(&finding.subject, "")),
                Check::text("result", |finding| {
                    text::shortened(&finding.message, 2 * NAME_COLUMNS).into()
                }),
            ],
        );
        let write_line = |out: &mut dyn Write, line: &str| match is_markdown {
            true => writeln!(out, "{}\n", text::for_markdown(line)),
            false => writeln!(out, "{}", text::printable(line)),
        };
        self.opening().iter().try_for_each(|line| write_line(out, line))?;
        if self.comparison.is_some() && !is_markdown {
            writeln!(out)?;
        }
        for mut table in self
            .in_full()
            .into_iter()
            .flat_map(change_tables)
            .chain(self.in_full().into_iter().flat_map(|all| &all.gpu).flat_map(gpu::tables))
            .chain([table])
            .filter(|table| !table.is_empty())
        {
            let hidden = table.keep_first(ROWS_SHOWN);
            if is_markdown { table.write_markdown(out) } else { table.write_plain(out) }?;
            (hidden > 0)
                .then(|| writeln!(out, "\n... and {hidden} more rows; --format json has all"))
                .transpose()?;
            writeln!(out)?;
        }
        let warnings = self.warnings.iter().take(NAMES_LISTED).map(|warning| {
            format!("Warning: {}", text::shortened(&warning.message(), 3 * NAME_COLUMNS))
        });
        warnings.chain(self.closing()).try_for_each(|line| write_line(out, &line))
    }

    pub fn write(
        &self,
        out: &mut dyn Write,
        format: GateFormat,
        is_strict: bool,
    ) -> io::Result<()> {
        match format {
            GateFormat::Table | GateFormat::Markdown | GateFormat::Html => {
                self.write_text(out, format == GateFormat::Markdown)
            }
            GateFormat::Junit => {
                services::write_junit(out, self.findings, self.conclusion(), is_strict)
            }
            GateFormat::GithubBenchmark | GateFormat::Bencher | GateFormat::BencherV1 => {
                write_benchmarks(out, self.runs, format)
            }
            GateFormat::Json => {
                let mut document = match self.comparison {
                    Some(all) if self.is_in_full => serde_json::json!(all),
                    all => serde_json::json!({
                        "step": all.map(|all| &all.step),
                        "run": all.map(|all| &all.run),
                        "cause": all.map(|all| &all.cause),
                        "gpus": all.and_then(|all| Some(&all.gpu.as_ref()?.gpus)),
                        "warnings": self.warnings,
                    }),
                };
                document["passed"] = self.passed.into();
                document["findings"] = serde_json::json!(self.findings);
                writeln!(out, "{document}")
            }
        }
    }
}

fn change_tables(all: &Comparison) -> [Table; 2] {
    type Time<'a> = Column<'a, &'a Change<'a>>;
    type Metric<'a> = Column<'a, (&'a Change<'a>, &'a str, &'a Shift)>;
    let title = titles(all);
    let times = Table::new(
        &all.ranges,
        &[
            Time::time("base median", |change| Some(change.time.base)),
            Time::time("new median", |change| Some(change.time.new)),
            Time::number("change", |change| Some(text::percent(change.time.change))),
            Time::number("interval", |change| Some(text::interval(change.time.interval))),
            Time::number("in a run", |change| Some(text::signed_duration(change.added_ns))),
            Time::number("by itself", |change| Some(text::signed_duration(change.self_change_ns))),
            Time::text("verdict", |change| verdict(change)),
            Time::text("range", |change| short(&title(change), "")),
        ],
    );
    let shifts = all
        .ranges
        .iter()
        .flat_map(|change| change.metrics.iter().map(move |(name, shift)| (change, *name, shift)));
    let mut shifts =
        Vec::from_iter(shifts.filter(|(.., shift)| shift.base != 0.0 || shift.new != 0.0));
    if shifts.len() > METRICS_SHOWN {
        shifts.retain(|(.., shift)| matches!(shift.verdict, Verdict::Slower | Verdict::Faster));
    }
    let value =
        |value, name| text::quantity(value, if name == "gpu:time" { "nanosecond" } else { "" });
    let metrics = Table::new(
        shifts,
        &[
            Metric::number("base", |(_, name, shift)| Some(value(shift.base, *name))),
            Metric::number("new", |(_, name, shift)| Some(value(shift.new, *name))),
            Metric::number("change", |(.., shift)| Some(text::percent(shift.change))),
            Metric::number("interval", |(.., shift)| Some(text::interval(shift.interval))),
            Metric::text("verdict", |(.., shift)| {
                word(shift.verdict).replace("slower", "higher").replace("faster", "lower")
            }),
            Metric::text("metric", |(_, name, _)| short(name, "")),
            Metric::text("range", |(change, ..)| short(change.name, change.domain)),
        ],
    );
    [times, metrics]
}
