//! `diff`, `check` and `baseline`.

use super::choosing::Choosing;
use super::output::write_to;
use super::progress::Progress;
use anyhow::{anyhow, ensure};
use clap::{Args, ValueEnum};
use nvtx_viewer::analysis::{Breakdown, Filter, Stats};
use nvtx_viewer::gate::{self, Baseline, Finding, Outcome, Run};
use nvtx_viewer::model::Trace;
use nvtx_viewer::report::gate::{GateFormat, GateReport, write_figures, write_page};
use nvtx_viewer::report::{self};
use nvtx_viewer::text;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

const DEFAULT_THRESHOLD: f64 = 0.05;

/// The runs in traces and baseline files. `also` sees each trace.
fn runs(
    paths: &[PathBuf],
    filter: &Filter,
    mut also: impl FnMut(&Trace),
) -> anyhow::Result<Vec<Run>> {
    let (mut all, mut traces, progress) = (Vec::new(), Vec::new(), Progress::new());
    for path in paths {
        match Baseline::read(path)? {
            Some(baseline) => all.extend(baseline.runs),
            None => traces.push(path.clone()),
        }
    }
    all.extend(Trace::each_run(&traces, &progress, |trace| {
        also(&trace);
        Run::of(&trace, filter, &progress)
    })?);
    Ok(all)
}

#[derive(Args)]
struct Reporting {
    /// An undecided gate fails too
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: GateFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    choosing: Choosing,
}

impl Reporting {
    fn passes(&self, findings: &[Finding]) -> bool {
        findings.iter().all(|finding| {
            finding.outcome == Outcome::Pass
                || finding.outcome == Outcome::Undecided && !self.strict
        })
    }

    fn write(&self, report: &GateReport) -> anyhow::Result<()> {
        if ![GateFormat::Table, GateFormat::Json, GateFormat::Markdown].contains(&self.format) {
            let _ = report::write_warnings(&mut std::io::stderr(), report.warnings);
        }
        match write_to(self.output.as_deref(), |out| report.write(out, self.format, self.strict)) {
            // A reader that has seen enough must not turn a failed gate into a pass.
            Err(error)
                if error
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
            {
                Ok(())
            }
            written => written,
        }
    }
}

#[derive(Args)]
pub struct Diff {
    /// Two traces, folders of runs, or baseline files
    #[arg(value_names = ["BASE", "NEW"], num_args = 2, required_unless_present = "base", conflicts_with_all = ["base", "new"])]
    sides: Vec<PathBuf>,
    /// The runs before the change
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// The runs after it
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    /// Exit with 1 if a range is surely slower, and by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = gate::parse_percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Diff {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let (reporting, mut trees) = (&self.reporting, [Vec::new(), Vec::new()]);
        let (filter, is_page) =
            (reporting.choosing.filter()?, reporting.format == GateFormat::Html);
        let [base, new] = [0, 1].map(|side| {
            let paths = self.sides.get(side..=side).unwrap_or([&self.base, &self.new][side]);
            let whole = Filter { group_by: Vec::new(), ..filter.clone() };
            runs(paths, &filter, |trace| {
                trees[side].extend(is_page.then(|| Stats::of(trace, &whole, Breakdown::Tree, &())))
            })
        });
        let (base, new, threshold) = (base?, new?, self.fail_above.unwrap_or(DEFAULT_THRESHOLD));
        let (comparison, mut findings) = (gate::compare(&base, &new, threshold), Vec::new());
        let is_gate = self.fail_above.is_some() || reporting.strict;
        if is_gate || reporting.format == GateFormat::Junit {
            findings.extend(comparison.ranges.iter().map(|change| {
                Finding::of_shift(
                    &text::qualified(change.name, change.domain),
                    &change.time,
                    threshold,
                )
            }));
            findings.extend(
                Finding::of_losses("base", &base)
                    .into_iter()
                    .chain(Finding::of_losses("new", &new)),
            );
            let nothing = || Finding {
                outcome: Outcome::Fail,
                subject: "new".into(),
                check: "range".into(),
                message: "no range is on both sides".into(),
            };
            findings.extend(comparison.ranges.is_empty().then(nothing));
        }
        let passed = !is_gate || reporting.passes(&findings);
        match is_page {
            true => {
                write_to(reporting.output.as_deref(), |out| write_page(out, &comparison, &trees))?
            }
            false => reporting.write(&GateReport {
                comparison: Some(&comparison),
                findings: &findings,
                runs: &new,
                warnings: &comparison.warnings,
                passed,
            })?,
        }
        Ok(u8::from(!passed).into())
    }
}

#[derive(Args)]
pub struct Check {
    /// One run, several, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// A TOML file of [[rule]] tables
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,
    /// What max_regression compares with: traces, or a file from `baseline`
    #[arg(long, value_name = "TRACE", num_args = 1..)]
    baseline: Vec<PathBuf>,
    #[command(flatten)]
    reporting: Reporting,
}

impl Check {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let read = nvtx_store::read_typed_file(&self.rules)
            .map_err(|error| error.to_string())
            .and_then(|bytes| gate::read_rules(&bytes));
        let (rules, filter) = (
            read.map_err(|cause| anyhow!("bad rules in {}: {cause}", self.rules.display()))?,
            self.reporting.choosing.filter()?,
        );
        ensure!(self.reporting.format != GateFormat::Html, "only `diff` has a page");
        ensure!(
            !self.baseline.is_empty() || rules.iter().all(|rule| rule.max_regression.is_none()),
            "max_regression needs --baseline"
        );
        let mut by_skip = BTreeMap::new();
        for skip in rules
            .iter()
            .map(|rule| rule.skip.unwrap_or(filter.skip))
            .collect::<std::collections::BTreeSet<_>>()
        {
            let filter = Filter { skip, ..filter.clone() };
            by_skip.insert(
                skip,
                (runs(&self.traces, &filter, |_| ())?, runs(&self.baseline, &filter, |_| ())?),
            );
        }
        let sides = |rule: &gate::Rule| &by_skip[&rule.skip.unwrap_or(filter.skip)];
        let mut findings: Vec<_> = rules
            .iter()
            .flat_map(|rule| gate::check(rule, &sides(rule).0, &sides(rule).1))
            .collect();
        let (new, baseline) = sides(&rules[0]);
        findings.extend(
            Finding::of_losses("trace", new)
                .into_iter()
                .chain(Finding::of_losses("baseline", baseline)),
        );
        let (passed, warnings) =
            (self.reporting.passes(&findings), gate::compare(baseline, new, 0.0).warnings);
        self.reporting.write(&GateReport {
            comparison: None,
            findings: &findings,
            runs: new,
            warnings: &warnings,
            passed,
        })?;
        Ok(u8::from(!passed).into())
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum BaselineFormat {
    Json,
    GithubBenchmark,
    Bencher,
    BencherV1,
}

#[derive(Args)]
pub struct MakeBaseline {
    /// One run, several, or a folder of them
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "json")]
    format: BaselineFormat,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    choosing: Choosing,
}

impl MakeBaseline {
    pub fn run(&self) -> anyhow::Result<()> {
        let baseline = Baseline::new(runs(&self.traces, &self.choosing.filter()?, |_| ())?);
        let _ = report::write_warnings(
            &mut std::io::stderr(),
            &gate::compare(&[], &baseline.runs, 0.0).warnings,
        );
        write_to(self.output.as_deref(), |out| match self.format {
            // One range a line, so that a change reads well in a review.
            BaselineFormat::Json => writeln!(
                out,
                "{}",
                serde_json::to_string(&baseline)?.replace("{\"name\":", "\n{\"name\":")
            ),
            BaselineFormat::GithubBenchmark => {
                write_figures(out, &baseline.runs, GateFormat::GithubBenchmark)
            }
            BaselineFormat::Bencher => write_figures(out, &baseline.runs, GateFormat::Bencher),
            BaselineFormat::BencherV1 => write_figures(out, &baseline.runs, GateFormat::BencherV1),
        })
    }
}
