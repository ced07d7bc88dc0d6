//! Groups the names that differ only by a counter, as `step 17` does from `step 18`, and leaves
//! other numbers alone, as in `layer 3`.

use foldhash::HashMap;
use itertools::Itertools;
use nvtx_settings::fold::fold_numbers;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// So many names make a group even if their numbers jump, as ids do.
const MANY_NAMES: usize = 100;
/// So many do if one of their numbers goes up evenly.
const FEWEST_NAMES: usize = 5;
/// Only the first numbers of a name are tried for that.
const MOST_NUMBERS: usize = 8;

/// What PyTorch's `emit_nvtx` appends to an operator's name.
const OPERATOR_SUFFIXES: [&str; 3] = [", seq = ", OPERATOR_ID, ", sizes = "];
const OPERATOR_ID: &str = ", op_id = ";
/// The PyTorch profiler's steps, without their number.
pub const PROFILER_STEP: &str = "ProfilerStep#";

/// The grouped names, with `#` for their numbers. PyTorch's counters need not be listed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NameGroups(BTreeSet<String>);

/// How sure it must be that a number is a counter.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Lenient,
    /// For a gate, where `case 1` to `case 8` may each need a verdict.
    Strict,
}

/// Also takes the address out of the name of a Python method.
fn without_pytorch_counters(name: &str) -> Cow<'_, str> {
    if name.strip_prefix(PROFILER_STEP).is_some_and(|number| number.parse::<u64>().is_ok()) {
        return PROFILER_STEP.into();
    }
    if let Some((method, _)) = name.rsplit_once(" at 0x").filter(|_| name.starts_with('<')) {
        return format!("{method}>").into();
    }
    let begins_suffix =
        |at: &usize| OPERATOR_SUFFIXES.iter().any(|suffix| name[*at..].starts_with(suffix));
    let suffix = name.match_indices(',').map(|(at, _)| at).find(begins_suffix);
    suffix.filter(|at| name[*at..].contains(OPERATOR_ID)).map_or(name, |at| &name[..at]).into()
}

fn nth_number(name: &str, place: usize) -> Option<u64> {
    let mut numbers = name.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    numbers.nth(place)?.parse().ok()
}

/// Whether one of the numbers in these names goes up in even steps.
fn counts_evenly(names: &[Cow<str>]) -> bool {
    let numbers_at = |place| names.iter().map(|name| nth_number(name, place)).collect();
    (0..MOST_NUMBERS).map_while(numbers_at).any(|numbers: BTreeSet<u64>| {
        let mut strides = numbers.iter().tuple_windows().map(|(earlier, later)| later - earlier);
        numbers.len() >= FEWEST_NAMES && strides.all_equal()
    })
}

impl NameGroups {
    /// Finds the groups among names and their counts. A counter gives a name only once in each
    /// process, so a name that occurs more often, as `layer 3` does in every step, speaks against one.
    pub fn among<'a>(
        counts: impl Iterator<Item = (&'a str, u64)>,
        processes: usize,
        strictness: Strictness,
    ) -> Self {
        let mut alike: HashMap<String, (Vec<Cow<str>>, usize)> = HashMap::default();
        for (name, count) in counts.filter(|(name, _)| name.bytes().any(|c| c.is_ascii_digit())) {
            let name = without_pytorch_counters(name);
            let (names, repeated) = alike.entry(fold_numbers(&name)).or_default();
            names.push(name);
            *repeated += usize::from(count > processes as u64);
        }
        let is_lenient = strictness == Strictness::Lenient;
        alike.retain(|_, (names, repeated)| match names.len() {
            MANY_NAMES.. => *repeated < names.len() / 2,
            FEWEST_NAMES.. => is_lenient && *repeated == 0 && counts_evenly(names),
            _ => false,
        });
        Self(alike.into_keys().collect())
    }

    /// Whether only PyTorch's counters are taken out.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Also groups these names, which have `#` for their numbers.
    pub fn extend(&mut self, groups: impl Iterator<Item = String>) {
        self.0.extend(groups);
    }

    pub fn name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let name = without_pytorch_counters(name);
        let group = (!self.is_empty()).then(|| fold_numbers(&name));
        group.filter(|group| self.0.contains(group)).map_or(name, Cow::Owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_grouped_and_other_numbers_stay() {
        let numbered = |text: &'static str, numbers: &'static [u64], count: u64| {
            numbers.iter().map(move |number| (format!("{text} {number}"), count))
        };
        let names: Vec<_> = numbered("step", &[10, 20, 30, 40, 50], 2)
            .chain(numbered("layer", &[0, 1, 2, 3, 4], 3))
            .chain(numbered("sort", &[1, 10, 100, 1000, 10_000], 1))
            .collect();
        let among = |strictness| {
            NameGroups::among(names.iter().map(|(name, count)| (&**name, *count)), 2, strictness)
        };
        assert!(among(Strictness::Strict).is_empty());
        for (name, grouped) in [
            ("step 60", "step #"),
            ("layer 3", "layer 3"),
            ("sort 100", "sort 100"),
            ("AddmmBackward0, seq = 3, op_id = 17, sizes = [[2, 3]]", "AddmmBackward0"),
            ("attention, seq = 512", "attention, seq = 512"),
            ("ProfilerStep#12", "ProfilerStep#"),
            (
                "<built-in method keys of dict object at 0x7f60>",
                "<built-in method keys of dict object>",
            ),
        ] {
            assert_eq!(among(Strictness::Lenient).name(name), grouped);
        }
    }
}
