//! `diff`.

use super::{Reporting, runs};
use crate::cli::output::write_to;
use clap::Args;
use nvtx_viewer::analysis::{Breakdown, Filter, Stats};
use nvtx_viewer::gate::{self, Finding, Outcome};
use nvtx_viewer::report::gate::{GateFormat, GateReport, write_page};
use nvtx_viewer::text;
use std::path::PathBuf;
use std::process::ExitCode;

const DEFAULT_THRESHOLD: f64 = 0.05;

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
