//! `diff`.

use super::gate_args::{DEFAULT_THRESHOLD, GateArgs};
use super::runs::runs;
use clap::Args;
use nvtx_analysis::compare::{self, CheckResult, Scope};
use nvtx_analysis::filter::{Filter, Strictness};
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_viewer::report::compare::{GateFormat, GateReport, write_page};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Diff {
    /// Two traces, folders of runs, or baseline files
    #[arg(value_names = ["BASE", "NEW"], num_args = 2)]
    #[arg(required_unless_present = "base", conflicts_with_all = ["base", "new"])]
    sides: Vec<PathBuf>,
    /// The runs before the change
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "new")]
    base: Vec<PathBuf>,
    /// The runs after it
    #[arg(long, value_name = "TRACE", num_args = 1.., requires = "base")]
    new: Vec<PathBuf>,
    /// Exit with 1 if the step, the run or a range is surely slower, and by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = compare::parse_percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    gate: GateArgs,
}

impl Diff {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        self.gate.spare_inputs(self.sides.iter().chain(&self.base).chain(&self.new))?;
        let (gate, mut trees) = (&self.gate, [Vec::new(), Vec::new()]);
        let (mut filter, is_page) = (gate.filter_args.filter()?, gate.format == GateFormat::Html);
        let paths =
            [0, 1].map(|side| self.sides.get(side..=side).unwrap_or([&self.base, &self.new][side]));
        let is_gate = self.fail_above.is_some() || gate.strict;
        let strictness = Some(if is_gate { Strictness::Strict } else { Strictness::Lenient });
        let [base, new] = runs(paths, &mut filter, strictness, |side, trace, filter| {
            let whole = Filter { group_by: Vec::new(), ..filter.clone() };
            trees[side].extend(is_page.then(|| Stats::of(trace, &whole, Breakdown::Tree, &())))
        })?;
        let threshold = self.fail_above.unwrap_or(DEFAULT_THRESHOLD);
        let comparison = compare::compare(&base, &new, threshold, &filter.given);
        let scope = Scope::of(&filter);
        let mut findings = Vec::new();
        if is_gate || gate.format == GateFormat::Junit {
            findings.extend(CheckResult::of_comparison(&comparison, &scope));
            findings.extend(CheckResult::of_losses("base", &base));
            findings.extend(CheckResult::of_losses("new", &new));
        }
        let report = GateReport {
            comparison: Some(&comparison),
            is_in_full: true,
            excuse: scope.excuse(&comparison),
            findings: &findings,
            runs: &new,
            warnings: &comparison.warnings,
            passed: !is_gate || gate.passes(&findings),
        };
        match is_page {
            true => gate.write_with(|out| write_page(out, &report, &comparison, paths, &trees))?,
            false => gate.write(&report)?,
        }
        Ok(u8::from(!report.passed).into())
    }
}
