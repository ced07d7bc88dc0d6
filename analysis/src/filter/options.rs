//! The options that choose events. They mean the same in every command.

use super::fields::Condition;
use super::name_groups::NameGroups;
use super::time_of_day::{TimeOfDay, time_of_day, written};
use foldhash::HashSet;
use nvtx_settings::fold::fold_numbers;
use nvtx_settings::format;
use nvtx_settings::selector::{DEFAULT_DOMAIN, Selector};
use nvtx_trace::model::{DomainId, EventKind, Site, Trace};
use nvtx_trace::protocol::sampling::State;
use nvtx_trace::{Code, Warning};
use std::borrow::Cow;

/// To which ranges GPU work is attributed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Attribute {
    /// As [`Self::Thread`], and what PyTorch's autograd threads launch also to the ranges that are
    /// open where `backward()` was called.
    #[default]
    Caller,
    /// To the ranges that are open on the thread that launches it.
    Thread,
    /// To the ranges that are open on any thread of its process.
    Process,
}

/// What the user says of the job, in place of what would be guessed.
#[derive(Clone, Default)]
pub struct Given {
    /// The range that is one step.
    pub steps: Vec<Selector>,
    /// The ranges in which a rank waits for others.
    pub waits: Vec<Selector>,
    /// More kernels and ranges that communicate.
    pub communication: Vec<Selector>,
}

#[derive(Clone, Default)]
pub struct Filter {
    /// Events that start at or after this time.
    pub from_ns: Option<u64>,
    /// Events that start before this time.
    pub to_ns: Option<u64>,
    /// `--from` and `--to` as times of day, until [`Self::placed_in`] has made them the two above.
    pub times_of_day: [Option<TimeOfDay>; 2],
    /// An event must match one of these, if there are any.
    pub ranges: Vec<Selector>,
    /// An event must be in one of these, if there are any.
    pub domains: Vec<String>,
    /// Leaves out the first instances of each name in each process.
    pub skip: usize,
    pub min_duration_ns: u64,
    /// Replaces the numbers in names by `#`, so that `step 1` and `step 2` add up.
    pub group: bool,
    /// Adds up the names that differ only by a counter.
    pub name_groups: Option<NameGroups>,
    /// All must hold for an event's payload.
    pub conditions: Vec<Condition>,
    /// Fields of the payload whose values become part of the name.
    pub group_by: Vec<String>,
    pub attribute: Attribute,
    pub given: Given,
    /// The timeline's filter of tracks: each thread, domain and kind to keep.
    pub tracks: Option<HashSet<(usize, DomainId, EventKind)>>,
    /// It has cut the trace already, and has said then what matched nothing.
    pub is_repeated: bool,
}

impl Filter {
    /// This filter, with its times of day as times of the trace. It fails if the times of day miss all of it.
    pub fn placed_in(&self, trace: &Trace) -> Result<Self, String> {
        let [from, to] =
            self.times_of_day.map(|time| time.map(|time| time.place_in(trace)).transpose());
        let placed = Self {
            from_ns: from?.or(self.from_ns),
            to_ns: to?.or(self.to_ns),
            times_of_day: [None; 2],
            ..self.clone()
        };
        let window = placed.window();
        let (first_ns, last_ns) = trace.held.unwrap_or(trace.span);
        let misses = window.is_empty()
            || window.end <= first_ns
            || window.start > last_ns && !trace.is_live();
        match [first_ns, last_ns].map(|ns| time_of_day(trace, ns).as_ref().map(written)) {
            [Some(first), Some(last)]
                if misses && self.times_of_day.iter().any(Option::is_some) =>
            {
                Err(format!(
                    "--from and --to choose nothing of the trace, which holds {first} to {last}"
                ))
            }
            _ => Ok(placed),
        }
    }

    /// Whether a range may be kept while one inside it is not.
    pub fn hides_children(&self) -> bool {
        self.to_ns.is_some()
            || !self.ranges.is_empty()
            || self.skip > 0
            || self.min_duration_ns > 0
            || !self.conditions.is_empty()
    }

    /// The options that leave events out, spelt as on the command line.
    pub fn choices(&self) -> Vec<String> {
        let time = |flag, ns: Option<u64>| {
            ns.map(|ns| format!("--{flag} {}", format::duration(ns as f64)))
        };
        let single = [
            time("from", self.from_ns),
            time("to", self.to_ns),
            time("min-duration", Some(self.min_duration_ns).filter(|ns| *ns > 0)),
            (self.skip > 0).then(|| format!("--skip {}", self.skip)),
        ];
        (single.into_iter().flatten())
            .chain(self.ranges.iter().map(|selector| format!("--range {selector}")))
            .chain(self.domains.iter().map(|domain| format!("--domain {domain}")))
            .chain(self.conditions.iter().map(|condition| format!("--where {condition}")))
            .collect()
    }

    pub fn leaves_events_out(&self) -> bool {
        !self.choices().is_empty()
    }

    /// Whether it chooses by more than time. Of samples it then keeps those inside the chosen ranges.
    pub fn chooses_ranges(&self) -> bool {
        Self { from_ns: None, to_ns: None, ..self.clone() }.leaves_events_out()
    }

    /// Whether it asks for the states of threads themselves, by a state's title or by their stack.
    pub fn names_states(&self) -> bool {
        let is_title = |selector: &Selector| {
            State::ALL.iter().any(|state| selector.to_string() == state.title())
        };
        self.ranges.iter().any(is_title)
            || self.conditions.iter().any(|condition| condition.field.eq_ignore_ascii_case("stack"))
    }

    /// Its [`Self::choices`] without their names and values, which may be those of what is cut.
    pub fn outline(&self) -> String {
        let nameless = Self { conditions: Vec::new(), ..self.of_all_names() };
        let named = [
            ("--range …", self.ranges.is_empty()),
            ("--domain …", self.domains.is_empty()),
            ("--where …", self.conditions.is_empty()),
        ];
        let given = named.into_iter().filter(|(_, is_unused)| !is_unused);
        let mut words = nameless.choices();
        words.extend(given.map(|(option, _)| option.into()));
        words.join(" ")
    }

    /// The filter for the excerpt that this one has cut, where skipping again would lose more.
    pub fn repeated(&self) -> Self {
        // An end that never comes keeps `hides_children` true without `skip`.
        let to_ns = self.to_ns.or((self.skip > 0).then_some(u64::MAX));
        Self { skip: 0, to_ns, is_repeated: true, ..self.clone() }
    }

    /// This filter without its choice of names and domains.
    pub fn of_all_names(&self) -> Self {
        Self { ranges: Vec::new(), domains: Vec::new(), ..self.clone() }
    }

    /// The filter of the walks that model the job. They need every range in the window.
    pub fn for_job(&self, trace: &Trace) -> Self {
        let window = Self { from_ns: self.from_ns, to_ns: self.to_ns, ..Self::default() };
        Self { group: self.group, ..window }.with_fewer_names(trace)
    }

    /// The model leaves no range out, so there `--range` chooses the step, as `--step` does.
    pub fn step_selectors(&self) -> &[Selector] {
        if self.given.steps.is_empty() { &self.ranges } else { &self.given.steps }
    }

    /// This filter with all names, and with another step if one is given.
    pub fn with_step(&self, step: Option<Selector>) -> Self {
        let mut filter = Self { ranges: Vec::new(), ..self.clone() };
        filter.given.steps = step.map_or(filter.given.steps, |step| vec![step]);
        filter
    }

    pub fn wants_domain(&self, domain: &str) -> bool {
        self.domains.is_empty() || self.domains.iter().any(|wanted| names_domain(wanted, domain))
    }

    /// A warning for each wanted domain that is not among `present`.
    pub fn absent_domains<'a>(
        &self,
        present: impl Iterator<Item = &'a str> + Clone,
    ) -> Vec<Warning> {
        let is_absent = |wanted: &&String| !present.clone().any(|name| names_domain(wanted, name));
        let warn =
            |wanted| Warning::new(Code::NoMatch, format!("the trace has no domain {wanted}"), 1);
        self.domains.iter().filter(is_absent).map(warn).collect()
    }

    /// A copy of the site under its grouped name. `None` if grouping leaves the name as it is.
    pub(crate) fn grouped(&self, site: &Site) -> Option<Site> {
        let name = self.grouped_name(&site.name);
        (*name != *site.name).then(|| Site { name: name.into(), ..site.clone() })
    }

    pub fn grouped_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let name =
            self.name_groups.as_ref().map_or(name.into(), |name_groups| name_groups.name(name));
        if self.group { fold_numbers(&name).into() } else { name }
    }

    /// This filter with the grouping that needs no look at the events: of PyTorch's counters, and of
    /// all numbers if there would still be too many names.
    pub fn with_fewer_names(&self, trace: &Trace) -> Self {
        let group = self.group || trace.has_mostly_unique_names_without_op_ids();
        Self {
            group,
            name_groups: Some(self.name_groups.clone().unwrap_or_default()),
            ..self.clone()
        }
    }

    /// The times at which a chosen event may start.
    pub fn window(&self) -> std::ops::Range<u64> {
        self.from_ns.unwrap_or(0)..self.to_ns.unwrap_or(u64::MAX)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &String> {
        self.conditions.iter().map(|condition| &condition.field).chain(&self.group_by)
    }
}

fn names_domain(wanted: &str, name: &str) -> bool {
    wanted == name || name.is_empty() && wanted == DEFAULT_DOMAIN
}
