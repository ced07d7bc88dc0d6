//! The options that choose events. They mean the same in every command.

use super::job_args::JobArgs;
use anyhow::ensure;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nvtx_analysis::filter::{Attribute, Condition, Filter, TimeOfDay};
use nvtx_settings::selector::Selector;
use nvtx_settings::units::parse_duration;
use strum::VariantNames;

/// One of the two is set: a time from the trace's start, or a time of day.
type Instant = (Option<u64>, Option<TimeOfDay>);

fn parse_instant(text: &str) -> anyhow::Result<Instant> {
    Ok(if text.contains(':') {
        (None, Some(text.parse()?))
    } else {
        (Some(parse_duration(text)?), None)
    })
}

#[derive(Args, Default)]
#[command(next_help_heading = "Choosing events")]
pub struct FilterArgs {
    /// Only events that start at or after this time, such as 1.5s, 14:03:22.5 or 2026-03-01T14:03:22Z
    #[arg(long, value_name = "TIME", value_parser = parse_instant)]
    from: Option<Instant>,
    /// Only events that start before this time
    #[arg(long, value_name = "TIME", value_parser = parse_instant)]
    to: Option<Instant>,
    /// Only these names: name, name@domain, 'attention*' or 'regex:...'; may be repeated
    #[arg(long = "range", value_name = "SELECTOR")]
    ranges: Vec<Selector>,
    /// Only these domains, separated by commas; the unnamed one is "default"
    #[arg(long = "domain", value_name = "NAME", value_delimiter = ',')]
    domains: Vec<String>,
    /// Leave out the first N instances of each name in each process
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Leave out shorter ranges
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<u64>,
    /// Add up names that differ only in their numbers
    #[arg(long)]
    group: bool,
    /// Only events whose payload passes, such as 'message size>=1MB'; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Tell events apart by this field of their payload; may be repeated
    #[arg(long, value_name = "FIELD")]
    group_by: Vec<String>,
    /// GPU work belongs to the ranges open on the thread that launches it; with caller also where backward() was called, and with process on any thread
    #[arg(long, ignore_case = true, default_value = "caller")]
    #[arg(value_parser = PossibleValuesParser::new(Attribute::VARIANTS).try_map(|name| name.parse::<Attribute>()))]
    attribute: Attribute,
    #[command(flatten)]
    job: JobArgs,
}

impl FilterArgs {
    pub fn filter(&self) -> anyhow::Result<Filter> {
        let [from_ns, to_ns] = [self.from, self.to].map(|given| given?.0);
        ensure!(to_ns.is_none_or(|to| to > from_ns.unwrap_or(0)), "--to must be later than --from");
        Ok(Filter {
            tracks: None,
            is_repeated: false,
            from_ns,
            to_ns,
            times_of_day: [self.from, self.to].map(|given| given?.1),
            ranges: self.ranges.clone(),
            domains: self.domains.iter().map(|name| name.trim().to_owned()).collect(),
            skip: self.skip.unwrap_or(0),
            min_duration_ns: self.min_duration.unwrap_or(0),
            group: self.group,
            name_groups: None,
            attribute: self.attribute,
            given: self.job.given(),
            conditions: self.conditions.clone(),
            group_by: self.group_by.iter().map(|name| name.trim().to_owned()).collect(),
        })
    }
}
