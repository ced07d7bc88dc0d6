//! The rules file of `check`.

use super::parse_percent;
use crate::explain::Code;
use nvtx_settings::config_file::{self, DeTable, DeValue};
use nvtx_settings::selector::Selector;
use nvtx_settings::units::{parse_duration, parse_size};

const KEYS: [&str; 15] = [
    "forbid",
    "max_share",
    "range",
    "skip",
    "min_count",
    "max_count",
    "max_median",
    "max_p99",
    "max_total",
    "max_regression",
    "metric",
    "min_value",
    "max_value",
    "max_host_memory",
    "max_gpu_memory",
];
const KEYS_WITH_FORBID: [&str; 4] = ["forbid", "max_share", "range", "skip"];
const KEYS_OF_WHOLE_JOB: [&str; 2] = ["max_regression", "skip"];
const KEYS_OF_MEMORY: [&str; 2] = ["max_host_memory", "max_gpu_memory"];
const MOST_RULES: usize = 1000;

#[derive(Default)]
pub struct Rule {
    pub range: Option<Selector>,
    pub skip: Option<usize>,
    pub min_count: Option<f64>,
    pub max_count: Option<f64>,
    pub max_median: Option<f64>,
    pub max_p99: Option<f64>,
    pub max_total: Option<f64>,
    /// A fraction. It limits the metric if the rule names one, and else the range's time. With no
    /// range, it is the gate of `diff`.
    pub max_regression: Option<f64>,
    pub metric: Option<String>,
    pub min_value: Option<f64>,
    pub max_value: Option<f64>,
    /// A finding of `explain`, and the share of the steps' time that it may cost.
    pub forbid: Option<Code>,
    pub max_share: Option<f64>,
    /// The bytes that any one process may hold at its peak.
    pub max_host_memory: Option<u64>,
    pub max_gpu_memory: Option<u64>,
}

/// A metric's limit: a number, a size such as `2GB`, or a time such as `5ms`.
fn parse_value(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
    let size = parse_size(text).ok().filter(|_| text.ends_with(['b', 'B']));
    let time = parse_duration(text).ok().filter(|_| text.ends_with(['s', 'S']));
    let value = number.or(size.or(time).map(|scaled| scaled as f64));
    value.ok_or_else(|| format!("{text:.40} is not a number, a size or a time"))
}

fn parse_code(text: &str) -> Result<Code, String> {
    let wanted = config_file::key_name(text);
    let found = Code::ALL.iter().copied().find(|code| code.name() == wanted);
    found.ok_or_else(|| config_file::unknown(text, Code::ALL.iter().map(|code| code.name())))
}

impl Rule {
    /// `key` is one of [`KEYS`].
    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        let whole =
            || text.parse::<usize>().map_err(|_| format!("{text:.40} is not a whole number"));
        let time = || parse_duration(text).map_err(|error| error.to_string());
        let size = || parse_size(text).map_err(|error| error.to_string());
        match key {
            "range" => self.range = Some(text.parse().map_err(|error| format!("{error}"))?),
            "skip" => self.skip = Some(whole()?),
            "min_count" => self.min_count = Some(whole()? as f64),
            "max_count" => self.max_count = Some(whole()? as f64),
            "max_median" => self.max_median = Some(time()? as f64),
            "max_p99" => self.max_p99 = Some(time()? as f64),
            "max_total" => self.max_total = Some(time()? as f64),
            "max_regression" => self.max_regression = Some(parse_percent(text)?),
            "max_share" => self.max_share = Some(parse_percent(text)?),
            "forbid" => self.forbid = Some(parse_code(text)?),
            "max_host_memory" => self.max_host_memory = Some(size()?),
            "max_gpu_memory" => self.max_gpu_memory = Some(size()?),
            "metric" => self.metric = Some(text.into()),
            "min_value" => self.min_value = Some(parse_value(text)?),
            _ => self.max_value = Some(parse_value(text)?),
        }
        Ok(())
    }

    /// An error comes with its byte offset in the file. The rule itself is at `start`.
    fn of(table: &DeTable, start: usize) -> Result<Self, (usize, String)> {
        let mut rule = Self::default();
        let mut seen = Vec::new();
        for (typed_key, value) in table {
            let key = config_file::key_name(typed_key.get_ref());
            let set = match config_file::scalar(value.get_ref()) {
                _ if !KEYS.contains(&&*key) => Err(config_file::unknown(typed_key.get_ref(), KEYS)),
                _ if seen.contains(&key) => Err(format!("{key} is given twice")),
                Some(text) => rule.set(&key, &text).map_err(|cause| format!("{key}: {cause}")),
                None => Err(format!("{key} must be a text or a number")),
            };
            set.map_err(|cause| (typed_key.span().start, cause))?;
            seen.push(key);
        }
        let has_limits = seen.iter().any(|key| !KEYS_WITH_FORBID.contains(&key.as_str()));
        let is_of_whole_job = rule.max_regression.is_some()
            && seen.iter().all(|key| KEYS_OF_WHOLE_JOB.contains(&key.as_str()));
        let limits_value = rule.min_value.or(rule.max_value).is_some();
        let is_of_memory = |key: &String| KEYS_OF_MEMORY.contains(&key.as_str());
        let fault = match rule.forbid {
            _ if seen.iter().any(is_of_memory) => match seen.iter().all(is_of_memory) {
                true => return Ok(rule),
                false => "max_host_memory and max_gpu_memory need a rule of their own",
            },
            Some(Code::MemoryGrowth) if rule.max_share.is_some() => {
                "memory_growth costs no time, so it takes no max_share"
            }
            Some(_) if has_limits => "forbid goes only with max_share, skip, and the step as range",
            None if rule.max_share.is_some() => "max_share needs forbid",
            None if rule.range.is_none() && !is_of_whole_job => "the rule has no range",
            _ if limits_value && rule.metric.is_none() => "min_value and max_value need a metric",
            _ => return Ok(rule),
        };
        Err((start, fault.into()))
    }
}

/// An error names its line.
pub fn read_rules(bytes: &[u8]) -> Result<Vec<Rule>, String> {
    let text = config_file::text_of(bytes)?;
    let on_line = |(at, cause)| format!("line {}: {cause}", config_file::line_of(&text, at));
    let mut rules = Vec::new();
    for (key, value) in &config_file::table(&text)? {
        let name = key.get_ref();
        let usage = || {
            let cause = format!("{name:.40} is not a list of rules; begin each with [[rule]]");
            on_line((key.span().start, cause))
        };
        let tables = match value.get_ref() {
            DeValue::Array(tables) if config_file::key_name(name) == "rule" => tables,
            _ => return Err(usage()),
        };
        for table in tables {
            let DeValue::Table(entries) = table.get_ref() else { return Err(usage()) };
            let start = table.span().start;
            rules.push((start, Rule::of(entries, start).map_err(on_line)?));
        }
    }
    // `[[rule]]` and `[[Rule]]` are two lists to TOML, so restore the order of the file.
    rules.sort_by_key(|(start, _)| *start);
    match rules.len() {
        0 => Err("it has no [[rule]]".into()),
        1..=MOST_RULES => Ok(rules.into_iter().map(|(_, rule)| rule).collect()),
        _ => Err(format!("it has over {MOST_RULES} rules")),
    }
}
