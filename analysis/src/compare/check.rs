//! Checks runs against the rules of `check`.

use super::{
    Change, CheckResult, Comparison, Rule, Run, RunStats, Scope, StepChange, compare, group_by_name,
};
use crate::explain::Explanation;
use crate::filter::Filter;
use crate::memory::Peaks;
use crate::stats::median;
use nvtx_settings::format;
use std::collections::BTreeMap;

/// The entry for a metric, whose name a rule may give in any letter case.
fn metric_in<'a, T>(metrics: &'a BTreeMap<impl AsRef<str>, T>, name: &str) -> Option<&'a T> {
    let found = metrics.iter().find(|(other, _)| other.as_ref().eq_ignore_ascii_case(name));
    found.map(|(_, value)| value)
}

/// Checks a rule's limits: counts in every run, and all others on the median over the runs.
fn budgets(rule: &Rule, subject: &str, runs: &[Option<&RunStats>]) -> Vec<CheckResult> {
    let counts = || runs.iter().map(|stats| stats.map_or(0.0, |stats| stats.count as f64));
    let present = || runs.iter().flatten().copied();
    let middle = |figure: fn(&RunStats) -> f64| median(present().map(figure));
    let mut results = Vec::new();
    let mut metric = None;
    if let Some(name) = &rule.metric {
        let values = present().map(|stats| metric_in(&stats.metrics, name).copied());
        metric = values.collect::<Option<Vec<_>>>().and_then(median);
        let message = format!("{name} was {}measured", if metric.is_some() { "" } else { "not " });
        results.push(CheckResult::new(metric.is_some(), subject, "metric", message));
    }
    let mut limit = |check: &str, limit: Option<f64>, value, shown: fn(f64) -> String| {
        let Some((limit, value)) = limit.zip(value) else { return };
        let passes = if check.starts_with("min") { value >= limit } else { value <= limit };
        let name = rule.metric.as_ref().filter(|_| check.ends_with("value"));
        let what = name.map_or(String::new(), |name| format!("{name} is "));
        let message = format!("{what}{}, and the limit is {}", shown(value), shown(limit));
        results.push(CheckResult::new(passes, subject, check, message));
    };
    let plain = |value: f64| value.to_string();
    limit("min_count", rule.min_count, counts().reduce(f64::min), plain);
    limit("max_count", rule.max_count, counts().reduce(f64::max), plain);
    limit("max_median", rule.max_median, middle(RunStats::median_ns), format::duration);
    limit("max_p99", rule.max_p99, middle(|stats| stats.p99_ns), format::duration);
    limit("max_total", rule.max_total, middle(|stats| stats.total_ns), format::duration);
    limit("min_value", rule.min_value, metric, plain);
    limit("max_value", rule.max_value, metric, plain);
    results
}

/// Checks a rule's limits of memory on the median over the runs.
fn peaks(rule: &Rule, runs: &[Run]) -> Vec<CheckResult> {
    let bound = |check: &str, limit: Option<u64>, peak: fn(Peaks) -> Option<u64>, setting: &str| {
        let limit = limit?;
        let each = runs.iter().map(|run| Some(peak(run.memory?)? as f64));
        let bytes = each.collect::<Option<Vec<_>>>().and_then(median).map(|bytes| bytes as u64);
        let message = match bytes {
            Some(bytes) => {
                format!("{}, and the limit is {}", format::size(bytes), format::size(limit))
            }
            None => format!("it was not measured; record with {setting}"),
        };
        Some(CheckResult::new(bytes.is_some_and(|bytes| bytes <= limit), "trace", check, message))
    };
    let host = bound("max_host_memory", rule.max_host_memory, |all| all.host_bytes, "--sample");
    let gpu = bound("max_gpu_memory", rule.max_gpu_memory, |all| all.gpu_bytes, "--annotate torch");
    host.into_iter().chain(gpu).collect()
}

/// Checks `max_regression`: of the rule's metric if it names one, and else of the range's time. The
/// step's range also answers for the time until the next step.
fn regression(
    rule: &Rule,
    subject: &str,
    change: Option<&Change>,
    all: &Comparison,
    scope: &Scope,
) -> CheckResult {
    let result = change.and_then(|change| match &rule.metric {
        Some(name) => {
            Some(CheckResult::of_shift(subject, metric_in(&change.metrics, name)?, all.threshold))
        }
        None => {
            let is_its_step = |step: &&StepChange| {
                (step.name, step.domain) == (change.name, change.domain) && scope.has_step(step)
            };
            let step = all.step.iter().filter(is_its_step);
            let of_range = CheckResult::of_change(change, all.threshold, scope.excuse(all, change));
            let of_step = step.map(|step| CheckResult::of_step(step, all.threshold));
            [of_range].into_iter().chain(of_step).min_by_key(|result| result.outcome)
        }
    });
    let nothing = "the baseline has nothing to compare it with";
    result.unwrap_or_else(|| CheckResult::new(false, subject, "max_regression", nothing.into()))
}

/// `runs` and `baseline` were read with `filter`, but for the rule's `skip`.
pub fn check(rule: &Rule, runs: &[Run], baseline: &[Run], filter: &Filter) -> Vec<CheckResult> {
    let comparison =
        rule.max_regression.map(|threshold| compare(baseline, runs, threshold, &filter.given));
    let scope = Scope::of_rule(&rule.range, filter);
    let Some(selector) = rule.range.as_ref().filter(|_| rule.forbid.is_none()) else {
        return comparison
            .map_or_else(|| peaks(rule, runs), |all| CheckResult::of_comparison(&all, &scope));
    };
    let mut matching = group_by_name(runs);
    matching.retain(|(name, domain, _), _| selector.matches(name, domain));
    let message = format!("it matches {}", format::counted(matching.len() as u64, "name", "names"));
    let mut results =
        vec![CheckResult::new(!matching.is_empty(), &selector.to_string(), "range", message)];
    let changes = comparison.iter().flat_map(|comparison| &comparison.ranges);
    let changes: BTreeMap<_, _> = changes.map(|change| (change.id(), change)).collect();
    for (id @ (name, domain, _), stats) in matching {
        let subject = format::qualified(name, domain);
        results.extend(budgets(rule, &subject, &stats));
        if let Some(comparison) = &comparison {
            let change = changes.get(&id).copied();
            results.push(regression(rule, &subject, change, comparison, &scope));
            results.extend(change.and_then(CheckResult::of_count));
        }
    }
    let vanished = comparison.iter().flat_map(|comparison| &comparison.vanished_ranges);
    let vanished = vanished.filter(|gone| selector.matches(gone.name, gone.domain));
    results.extend(vanished.map(CheckResult::of_vanished));
    results
}

/// A rule with `forbid`, which the middle run decides. `runs` were explained with its step and `skip`.
pub fn check_forbidden(rule: &Rule, runs: &[Explanation]) -> Option<CheckResult> {
    let code = rule.forbid?;
    let result =
        |passes, message: &str| CheckResult::new(passes, code.name(), "forbid", message.into());
    let found = runs.iter().map(|run| run.findings.iter().find(|finding| finding.code == code));
    let mut by_share = Vec::from_iter(found);
    // Shares are not negative, so their bits sort as they do.
    by_share.sort_by_key(|finding| finding.map(|finding| finding.share.to_bits()));
    let is_withheld = runs.iter().any(Explanation::is_withheld);
    let lacks_step = rule.range.is_some() && runs.iter().any(|run| run.step.is_none());
    Some(match by_share.get(runs.len() / 2) {
        None => result(false, "it needs traces, and not a baseline"),
        _ if is_withheld => result(false, "it needs a whole trace, or a cut by time alone"),
        _ if lacks_step => result(false, "its range matches no step"),
        Some(None) => result(true, "it is not found"),
        Some(Some(finding)) if finding.cost_ns == 0 => result(false, &finding.message),
        Some(Some(finding)) => {
            let percent = |share: f64| format!("{:.0}%", 100.0 * share);
            let limit = rule.max_share.map(|most| format!(", and the limit is {}", percent(most)));
            let cost = percent(finding.share) + &limit.unwrap_or_default();
            let passes = rule.max_share.is_some_and(|most| finding.share <= most);
            result(passes, &format!("it costs {cost}. {}", finding.message))
        }
    })
}
