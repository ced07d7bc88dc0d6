//! `check`.

use super::gate_args::{DEFAULT_THRESHOLD, GateArgs};
use super::runs::runs;
use anyhow::{anyhow, ensure};
use clap::Args;
use nvtx_analysis::compare::{self, CheckResult};
use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::{Filter, Strictness};
use nvtx_trace::model::Trace;
use nvtx_viewer::report::compare::{GateFormat, GateReport};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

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
    gate: GateArgs,
}

impl Check {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        self.gate.spare_inputs(self.traces.iter().chain(&self.baseline).chain([&self.rules]))?;
        let read = nvtx_settings::config_file::read(&self.rules)
            .map_err(|error| error.to_string())
            .and_then(|bytes| compare::read_rules(&bytes));
        let (rules, filter) = (
            read.map_err(|cause| anyhow!("bad rules in {}: {cause}", self.rules.display()))?,
            self.gate.filter_args.filter()?,
        );
        ensure!(self.gate.format != GateFormat::Html, "only `diff` has a page");
        ensure!(
            !self.baseline.is_empty() || rules.iter().all(|rule| rule.max_regression.is_none()),
            "max_regression needs --baseline"
        );
        let (mut by_skip, usual_skip) = (BTreeMap::new(), filter.skip);
        let mut explained = Vec::from_iter(rules.iter().map(|_| Vec::new()));
        let skips: BTreeSet<_> =
            rules.iter().map(|rule| rule.skip.unwrap_or(filter.skip)).collect();
        for skip in skips {
            let (mut filter, strictness) = (
                Filter { skip, ..filter.clone() },
                (!self.baseline.is_empty()).then_some(Strictness::Strict),
            );
            let explain = |side, trace: &Trace, filter: &Filter| {
                let is_own = |rule: &compare::Rule| {
                    side == 1 && rule.forbid.is_some() && rule.skip.unwrap_or(usual_skip) == skip
                };
                for (rule, all) in rules.iter().zip(&mut explained).filter(|(rule, _)| is_own(rule))
                {
                    all.push(Explanation::of(trace, &filter.with_step(rule.range.clone()), &()));
                }
            };
            let [baseline, new] =
                runs([&self.baseline, &self.traces], &mut filter, strictness, explain)?;
            by_skip.insert(skip, (new, baseline));
        }
        let sides = |rule: &compare::Rule| &by_skip[&rule.skip.unwrap_or(filter.skip)];
        let mut findings: Vec<_> = rules
            .iter()
            .flat_map(|rule| compare::check(rule, &sides(rule).0, &sides(rule).1, &filter))
            .collect();
        findings.extend(
            rules
                .iter()
                .zip(&explained)
                .filter_map(|(rule, runs)| compare::check_forbidden(rule, runs)),
        );
        // The opening is of the first rule that compares.
        let leading =
            rules.iter().find(|rule| rule.max_regression.is_some() && rule.metric.is_none());
        let threshold = leading.and_then(|rule| rule.max_regression).unwrap_or(DEFAULT_THRESHOLD);
        let (new, baseline) = sides(leading.unwrap_or(&rules[0]));
        findings.extend(
            CheckResult::of_losses("trace", new)
                .into_iter()
                .chain(CheckResult::of_losses("baseline", baseline)),
        );
        let passed = self.gate.passes(&findings);
        let comparison = compare::compare(baseline, new, threshold, &filter.given);
        self.gate.write(&GateReport {
            comparison: Some(&comparison).filter(|_| !baseline.is_empty()),
            is_in_full: false,
            excuse: None,
            findings: &findings,
            runs: new,
            warnings: &comparison.warnings,
            passed,
        })?;
        Ok(u8::from(!passed).into())
    }
}
