//! Recognises one kernel under two names.
//!
//! Demanglers spell differently: a third of PyTorch's kernels differ between ours and GNU's, which
//! the PyTorch profiler uses. And compilers of OpenMP and OpenACC name a kernel by its line, which
//! any edit above it changes.

use super::per_run::{BASE, NEW};
use super::run::Run;
use nvtx_trace::model::EventKind;
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// How compilers write a line's number. The second group is the number, and the others stay.
const LINE_FORMS: [&str; 4] = [
    // NVIDIA's OpenMP, as `nvkernel_main_F1L204_2`, and Cray's, as `main_$ck_L204_1`.
    r"^(.*(?:F\d+|ck_)L)(\d+)(?:_\d+)?(.*)$",
    // NVIDIA's OpenACC, as `main_204_gpu`.
    r"^(.*_)(\d+)(_gpu.*)$",
    // Clang's OpenMP. Its first two numbers are the device and the inode of the source.
    r"^__omp_offloading_[0-9a-f]+_[0-9a-f]+_(.*_l)(\d+)(.*)$",
    // A place in a file, as `solver.f90:204`.
    r"^(.*\.[a-zA-Z]\w*:)(\d+)(.*)$",
];
static LINES: LazyLock<[Regex; LINE_FORMS.len()]> =
    LazyLock::new(|| LINE_FORMS.map(|form| Regex::new(form).expect("the pattern is valid")));

/// The base's names of kernels that have other names in the new runs.
pub(super) struct Renames<'a>(BTreeMap<&'a str, &'a str>);

/// A name without its line's number, and that number.
fn split_off_line(name: &str) -> Option<(String, u64)> {
    let (_, [before, line, after]) = LINES.iter().find_map(|form| form.captures(name))?.extract();
    Some((format!("{before}#{after}"), line.parse().ok()?))
}

impl<'a> Renames<'a> {
    pub fn of(sides: [&'a [Run]; 2]) -> Self {
        Self::among(sides.map(|runs| {
            let work = runs.iter().flat_map(|run| &run.gpu).flat_map(|gpu| &gpu.work);
            work.filter(|stats| stats.style == EventKind::Kernel)
                .map(|stats| &*stats.name)
                .collect()
        }))
    }

    fn among(kernels: [BTreeSet<&'a str>; 2]) -> Self {
        let is_lone = |side: usize, name: &str| !kernels[BASE + NEW - side].contains(name);
        let mut by_function = BTreeMap::<String, [Vec<(u64, &str)>; 2]>::new();
        let mut by_spelling = BTreeMap::<String, [Vec<&str>; 2]>::new();
        for side in [BASE, NEW] {
            for &name in &kernels[side] {
                if let Some((function, line)) = split_off_line(name) {
                    by_function.entry(function).or_default()[side].push((line, name));
                } else if is_lone(side, name) && name.contains('<') {
                    by_spelling.entry(identity(name)).or_default()[side].push(name);
                }
            }
        }
        let mut renames = BTreeMap::new();
        // A function's kernels keep their order, even if one moves to the line that another had.
        for [mut base, mut new] in by_function.into_values() {
            if base.len() == new.len() {
                base.sort();
                new.sort();
                renames.extend(base.into_iter().zip(new).map(|((_, base), (_, new))| (base, new)));
            }
        }
        for [base, new] in by_spelling.into_values() {
            if let (&[base], &[new]) = (&base[..], &new[..]) {
                renames.insert(base, new);
            }
        }
        Self(renames)
    }

    /// What the new runs call something of the base.
    pub fn in_new(&self, name: &'a str) -> &'a str {
        self.0.get(name).copied().unwrap_or(name)
    }
}

/// After a space, these go on with a type. Any other word there ends a return type.
const TYPE_WORDS: [&str; 8] =
    ["const", "volatile", "char", "short", "int", "long", "double", "__int128"];

/// The words of a demangled name on which demanglers agree. Left out are return types, the types of
/// literals, and all that is in parentheses. So overloads have the same identity.
fn identity(name: &str) -> String {
    let mut words = Vec::new();
    // For each open list of template arguments, the number of words before its latest argument.
    let mut arguments = vec![0];
    let mut follows_space = false;
    let outside = without_parentheses(name);
    for piece in outside.split_inclusive(|c: char| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c: char| !is_in_word(c));
        if !word.is_empty() {
            if follows_space && !TYPE_WORDS.contains(&word) {
                words.truncate(arguments.last().copied().unwrap_or(0));
            }
            let is_number = word.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            words.push(if is_number { word.trim_end_matches(['u', 'l']) } else { word });
        }
        let separator = &piece[word.len()..];
        if matches!(separator, "," | ">") {
            arguments.pop();
        }
        if matches!(separator, "," | "<") {
            arguments.push(words.len());
        }
        follows_space = separator == " ";
    }
    words.retain(|word| *word != "const");
    words.join(" ")
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

fn without_parentheses(name: &str) -> String {
    let mut depth = 0_usize;
    let is_outside = |c: &char| {
        depth += usize::from(*c == '(');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*c == ')'));
        is_outside
    };
    let outside: String = name.chars().filter(is_outside).collect();
    // What is left of `(anonymous namespace)::` would hide the end of a return type.
    outside.replace(" ::", " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_number_of_a_line_may_differ() {
        for (base, new, are_one) in [
            ("nvkernel_MAIN__F1L204_2", "nvkernel_MAIN__F1L210_4", true),
            ("relax_45_gpu__red", "relax_51_gpu__red", true),
            ("relax_45_gpu__red", "relax_51_gpu", false),
            ("relax_45_gpu", "smooth_45_gpu", false),
            ("relax$solver_$ck_L88_1", "relax$solver_$ck_L90_1", true),
            ("__omp_offloading_802_b2_main_l20", "__omp_offloading_802_1f7c_main_l23", true),
            ("sgemm_128x64_nn", "sgemm_128x32_nn", false),
            ("reduce<256>", "reduce<512>", false),
            ("norm_L1", "norm_L2", false),
            ("norm_l1", "norm_l2", false),
        ] {
            let renames = Renames::among([[base].into(), [new].into()]);
            assert_eq!(renames.in_new(base) == new, are_one, "{base}");
        }
    }

    #[test]
    fn the_kernels_of_one_function_keep_their_order() {
        let renames =
            Renames::among([["f_94_gpu", "f_100_gpu"].into(), ["f_100_gpu", "f_106_gpu"].into()]);
        assert_eq!(
            ["f_94_gpu", "f_100_gpu"].map(|name| renames.in_new(name)),
            ["f_100_gpu", "f_106_gpu"]
        );
    }
}
