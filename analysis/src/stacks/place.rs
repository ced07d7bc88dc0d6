//! The place in the user's code that holds the most of some samples.

use super::user_code::{UserStack, is_python};
use foldhash::HashMap;
use itertools::Itertools;
use nvtx_trace::model::Samples;
use nvtx_trace::protocol::sampling::Function;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::hash::Hash;

/// PyTorch's operators are the C++ functions `at::_ops::NAME::call`.
const OPERATOR_SCOPE: &str = "at::_ops::";
const TENSOR_METHOD: &str = "torch::autograd::THPVariable_";
const WRAPPER_WORDS: [&str; 5] = ["wrap", "decorat", "inner", "_call_impl", "_use_grad"];
/// Parts of the names of the glue between Python and native code.
const GLUE: [&str; 2] = ["__pyx", "vectorcall"];

/// Summaries store these, so a field may be added and none removed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    /// The line that has the most of the function's time.
    pub line: Option<u32>,
    /// The library's call or operator below that line, if one has most of its time.
    pub call: Option<String>,
}

/// The key that has the most time, with that time. A tie goes to the least key.
pub fn heaviest<K: Hash + Ord>(times: impl IntoIterator<Item = (K, u64)>) -> Option<(K, u64)> {
    let mut sums = HashMap::<K, u64>::default();
    for (key, ns) in times {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(ns);
    }
    sums.into_iter().min_by(|(a, a_ns), (b, b_ns)| (Reverse(a_ns), a).cmp(&(Reverse(b_ns), b)))
}

/// Such as `aten::sort`. An overload's name follows an underscore, and begins with a capital.
fn operator_name(function: &Function) -> Option<String> {
    let (name, _) = function.name.strip_prefix(OPERATOR_SCOPE)?.split_once("::")?;
    let overload = name.find(char::is_uppercase).unwrap_or(name.len() + 1);
    Some(format!("aten::{}", name.get(..overload.checked_sub(1)?)?))
}

impl UserStack<'_> {
    fn called_functions<'a>(&self, samples: &'a Samples) -> impl Iterator<Item = &'a Function> {
        self.called.iter().map(|frame| &samples.functions[frame.function as usize])
    }

    /// The outermost operator of PyTorch that runs.
    pub fn operator(&self, samples: &Samples) -> Option<String> {
        self.called_functions(samples).find_map(operator_name)
    }

    /// The outermost function of a library that the user would know by its name.
    fn call(&self, samples: &Samples) -> Option<String> {
        let is_from_python = is_python(&samples.functions[self.function as usize]);
        let is_known_python = |function: &Function| {
            is_python(function) && !function.name.starts_with('<') && !is_wrapper(function)
        };
        // The interpreter's own functions mean nothing to someone who writes Python.
        let is_known_native = |function: &Function| {
            let is_named = !function.name.contains(['+', '<'])
                && !GLUE.iter().any(|part| function.name.contains(part));
            !is_python(function) && is_named && !(is_from_python && function.is_system)
        };
        let position = self.called_functions(samples).position(is_known_python);
        let position =
            position.or_else(|| self.called_functions(samples).position(is_known_native))?;
        Some(call_title(samples, self.called[position].function))
    }
}

/// A library's function as the user would know it, such as `DataFrame.apply of pandas`.
pub fn call_title(samples: &Samples, number: u32) -> String {
    let function = &samples.functions[number as usize];
    match function.module.split('.').next().filter(|_| is_python(function)) {
        Some("importlib") => "import".into(),
        Some(package) if function.scope.is_none() => format!("{package}.{}", function.name),
        Some(package) => format!("{} of {package}", samples.title(number)),
        None => match function.name.strip_prefix(TENSOR_METHOD) {
            Some(method) => format!("Tensor.{method}"),
            None => samples.title(number),
        },
    }
}

/// A function that a decorator or a base class has put around the one that was called.
fn is_wrapper(function: &Function) -> bool {
    WRAPPER_WORDS.iter().any(|word| function.name.contains(word))
}

impl Place {
    /// A function of which nothing but the name is known.
    pub fn named(function: Option<String>) -> Self {
        Self { function, ..Self::default() }
    }

    /// The line of one function that has the most time in these stacks.
    pub fn in_function(samples: &Samples, function: u32, stacks: &[(UserStack, u64)]) -> Self {
        let own = || stacks.iter().filter(|(stack, _)| stack.function == function);
        let (line, line_ns) =
            heaviest(own().map(|(stack, ns)| (stack.line, *ns))).unwrap_or_default();
        let held_by = |name: &dyn Fn(&UserStack) -> Option<String>| {
            let on_line = own().filter(|(stack, _)| stack.line == line);
            let (name, ns) = heaviest(on_line.filter_map(|(stack, ns)| Some((name(stack)?, *ns))))?;
            (ns > line_ns / 2).then_some(name)
        };
        let operator = held_by(&|stack| stack.operator(samples));
        Self {
            function: Some(samples.title(function)),
            file: samples.functions[function as usize].file.clone(),
            line: Some(line).filter(|line| *line != 0),
            call: operator.or_else(|| held_by(&|stack| stack.call(samples))),
        }
    }

    /// The user's functions in these stacks, each with its time, the largest first. At the top level of
    /// a file, each line counts as a function.
    pub fn each<'a>(
        samples: &'a Samples,
        stacks: Vec<(UserStack<'a>, u64)>,
    ) -> impl Iterator<Item = (Self, u64)> {
        let groups = stacks.into_iter().into_group_map_by(|(stack, _)| stack.subject(samples));
        let timed = groups.into_iter().map(|(subject, stacks)| {
            (stacks.iter().fold(0, |sum: u64, (_, ns)| sum.saturating_add(*ns)), subject, stacks)
        });
        timed
            .sorted_by_key(|(ns, subject, _)| (Reverse(*ns), *subject))
            .map(|(ns, (function, _), stacks)| (Self::in_function(samples, function, &stacks), ns))
    }

    /// The first of [`Self::each`].
    pub fn with_most<'a>(
        samples: &'a Samples,
        stacks: Vec<(UserStack<'a>, u64)>,
    ) -> Option<(Self, u64)> {
        Self::each(samples, stacks).next()
    }

    /// Such as `in the function load` or `at train.py:15`, for a [`Self::title`].
    pub fn within(title: &str) -> String {
        let is_line =
            title.rsplit_once([':', ' ']).is_some_and(|(_, line)| line.parse::<u32>().is_ok());
        if is_line { format!("at {title}") } else { format!("in the function {title}") }
    }

    /// Such as `train.py:15`, without the file's folders.
    pub fn file_and_line(&self) -> Option<String> {
        let name = self.file.as_ref()?.rsplit('/').next()?;
        let joint = if name.starts_with(Function::CELL_PREFIX) { ", line " } else { ":" };
        Some(self.line.map_or(name.into(), |line| format!("{name}{joint}{line}")))
    }

    /// What a sentence calls it: the function's name, or at the top level of a file, the file and line.
    pub fn title(&self) -> String {
        let function = self.function.clone().filter(|name| !name.starts_with('<'));
        function.or_else(|| self.file_and_line()).unwrap_or_default()
    }

    /// Such as `train.py:15 in collate, calling Tokenizer.encode of tokenizers`. `None` without a file.
    pub fn in_words(&self) -> Option<String> {
        let function = self.function.as_ref().filter(|name| !name.starts_with('<'));
        let function = function.map(|name| format!(" in {name}")).unwrap_or_default();
        let call = self.call.as_ref().map(|name| format!(", calling {name}")).unwrap_or_default();
        Some(format!("{}{function}{call}", self.file_and_line()?))
    }
}
