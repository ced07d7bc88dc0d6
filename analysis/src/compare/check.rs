//! Checks runs against the rules of `check`.

use super::{CheckResult, Rule, Run, RunStats, compare, group_by_name};
use crate::explain::Explanation;
use crate::stats::median;
use nvtx_settings::format;
use std::collections::BTreeMap;

/// Checks a rule's limits: counts in every run, and all others on the median over the runs.
fn budgets(rule: &Rule, subject: &str, runs: &[Option<&RunStats>]) -> Vec<CheckResult> {
    let counts = || runs.iter().map(|stats| stats.map_or(0.0, |stats| stats.count as f64));
    let median_of =
        |value: fn(&RunStats) -> f64| median(runs.iter().flatten().map(|stats| value(stats)));
    let of_metric = |name: &String| {
        let value = |stats: &&RunStats| {
            stats
                .metrics
                .iter()
                .find(|(other, _)| other.eq_ignore_ascii_case(name))
                .map(|(_, value)| *value)
        };
        median(runs.iter().flatten().map(value).collect::<Option<Vec<_>>>()?)
    };
    let (metric, plain) = (
        rule.metric.as_ref().and_then(of_metric),
        (|value: f64| value.to_string()) as fn(f64) -> String,
    );
    let bounds = [
        ("min_count", rule.min_count, counts().reduce(f64::min), plain),
        ("max_count", rule.max_count, counts().reduce(f64::max), plain),
        ("max_median", rule.max_median, median_of(RunStats::median_ns), format::duration),
        ("max_p99", rule.max_p99, median_of(|stats| stats.p99_ns), format::duration),
        ("max_total", rule.max_total, median_of(|stats| stats.total_ns), format::duration),
        ("min_value", rule.min_value, metric, plain),
        ("max_value", rule.max_value, metric, plain),
    ];
    let findings = bounds.into_iter().filter_map(|(check, limit, value, shown)| {
        let (limit, value) = (limit?, value?);
        let passes = if check.starts_with("min") { value >= limit } else { value <= limit };
        let what = rule
            .metric
            .as_ref()
            .filter(|_| check.ends_with("value"))
            .map_or(String::new(), |name| format!("{name} is "));
        Some(CheckResult::new(
            passes,
            subject,
            check,
            format!("{what}{}, and the limit is {}", shown(value), shown(limit)),
        ))
    });
    let presence = rule.metric.iter().map(|name| {
        CheckResult::new(
            metric.is_some(),
            subject,
            "metric",
            format!("{name} was {}measured", if metric.is_some() { "" } else { "not " }),
        )
    });
    presence.chain(findings).collect()
}

/// `runs` and `baseline` were read with the rule's `skip`.
pub fn check(rule: &Rule, runs: &[Run], baseline: &[Run]) -> Vec<CheckResult> {
    let Some(selector) = rule.range.as_ref().filter(|_| rule.forbid.is_none()) else {
        return Vec::new();
    };
    let matching = group_by_name(runs)
        .into_iter()
        .filter(|((name, domain, _), _)| selector.matches(name, domain))
        .collect::<Vec<_>>();
    let presence = CheckResult::new(
        !matching.is_empty(),
        &selector.to_string(),
        "range",
        format!("it matches {}", format::counted(matching.len() as u64, "name", "names")),
    );
    let mut findings = vec![presence];
    let comparison = rule.max_regression.map(|threshold| compare(baseline, runs, threshold));
    let changes: BTreeMap<_, _> =
        comparison.iter().flat_map(|all| &all.ranges).map(|change| (change.id(), change)).collect();
    for (key @ (name, domain, _), stats) in matching {
        let subject = format::qualified(name, domain);
        findings.extend(budgets(rule, &subject, &stats));
        let Some(threshold) = rule.max_regression else { continue };
        let change = changes.get(&key);
        let finding = change.and_then(|change| match &rule.metric {
            Some(metric) => {
                (change.metrics.iter().find(|(name, _)| name.eq_ignore_ascii_case(metric)))
                    .map(|(_, shift)| CheckResult::of_shift(&subject, shift, threshold))
            }
            None => Some(CheckResult::of_change(change, threshold)),
        });
        let nothing = "the baseline has nothing to compare it with";
        findings.push(finding.unwrap_or_else(|| {
            CheckResult::new(false, &subject, "max_regression", nothing.into())
        }));
        findings.extend(change.and_then(|change| CheckResult::of_count(change)));
    }
    let vanished = comparison.iter().flat_map(|all| &all.vanished_ranges);
    findings.extend(
        vanished
            .filter(|gone| selector.matches(gone.name, gone.domain))
            .map(CheckResult::of_vanished),
    );
    findings
}

/// A rule with `forbid`, which the middle run decides. `runs` were explained with its step and `skip`.
pub fn check_forbidden(rule: &Rule, runs: &[Explanation]) -> Option<CheckResult> {
    let code = rule.forbid?;
    let mut each =
        Vec::from_iter(runs.iter().map(|run| run.findings.iter().find(|found| found.code == code)));
    each.sort_by_key(|found| found.map(|found| found.share.to_bits()));
    let lacks_step = rule.range.is_some() && runs.iter().any(|run| run.step.is_none());
    let (passes, message) = match each.get(each.len() / 2) {
        None => (false, "it needs traces, and not a baseline".into()),
        _ if runs.iter().any(Explanation::is_withheld) => {
            (false, "it needs a whole trace, or a cut by time alone".into())
        }
        _ if lacks_step => (false, "its range matches no step".into()),
        Some(None) => (true, "it is not found".into()),
        Some(Some(found)) => {
            let limit = rule
                .max_share
                .map_or(String::new(), |most| format!(", and the limit is {:.0}%", 100.0 * most));
            (
                rule.max_share.is_some_and(|most| found.share <= most),
                format!("it costs {:.0}%{limit}. {}", 100.0 * found.share, found.message),
            )
        }
    };
    Some(CheckResult::new(passes, code.name(), "forbid", message))
}
