//! Which frames of a stack are the user's own code. That is the code that they can change.

use nvtx_trace::model::Samples;
use nvtx_trace::protocol::sampling::{Function, Stack};

/// Code that the compiler puts into the program.
const SYSTEM_SOURCES: [&str; 3] = ["/usr/include/", "/usr/lib/", "/rustc/"];
/// Python's name for the code at the top level of a file.
const TOP_LEVEL: &str = "<module>";
const OUR_LIBRARIES: [&str; 2] = ["libnvtx_injection", "libnvtx_preload"];
/// How the file names of code begin that was typed into a notebook or at a prompt.
const TYPED_SOURCES: [&str; 4] =
    [Function::CELL_PREFIX, "<stdin>", "<python-input-", "<ipython-input-"];

fn is_typed(file: &str) -> bool {
    TYPED_SOURCES.iter().any(|start| file.starts_with(start))
}

pub fn is_library(function: &Function) -> bool {
    function.is_system || function.file.as_ref().is_some_and(|file| file.contains("-packages/"))
}

/// Whether a function is the recorder's or the annotator's.
pub fn is_ours(function: &Function) -> bool {
    OUR_LIBRARIES.iter().any(|library| function.module.starts_with(library))
}

/// Whether a function is in a source file of the program's own. Python names code that a library
/// has generated in angle brackets, such as `<string>`.
pub fn is_own_source(function: &Function) -> bool {
    let is_own = |file: &String| {
        (!file.starts_with('<') || is_typed(file))
            && !SYSTEM_SOURCES.iter().any(|system| file.starts_with(system))
    };
    !is_library(function) && !is_ours(function) && function.file.as_ref().is_some_and(is_own)
}

/// Whether a function without debug information is in the program's file, and not in a shared library.
fn is_in_program(function: &Function) -> bool {
    let is_shared = function.module.is_empty() || function.module.contains(".so");
    function.file.is_none() && !function.is_system && !is_shared
}

/// A process that `multiprocessing` has forked keeps its parent's frames outside this function.
fn begins_child(function: &Function) -> bool {
    function.name == "_bootstrap" && function.module == "multiprocessing.process"
}

/// The frames that a thread has entered itself, the innermost first.
pub fn entered_frames(samples: &Samples, stack: u32) -> Vec<&Stack> {
    let is_entered = |frame: &&Stack| !begins_child(&samples.functions[frame.function as usize]);
    samples.frames(stack).take_while(is_entered).collect()
}

pub fn is_python(function: &Function) -> bool {
    let is_script = |file: &String| file.ends_with(".py") || file.starts_with('<');
    function.file.as_ref().is_some_and(|file| is_script(file) || is_typed(file))
}

pub fn is_top_level(function: &Function) -> bool {
    function.name == TOP_LEVEL
}

/// Such as `Cell In[3]`, if the function is the top level of a notebook's cell.
pub fn whole_cell(function: &Function) -> Option<String> {
    function
        .file
        .clone()
        .filter(|file| is_top_level(function) && file.starts_with(Function::CELL_PREFIX))
}

/// A lambda, a comprehension or a generator expression.
fn is_anonymous(function: &Function) -> bool {
    function.name.starts_with('<') && !is_top_level(function)
}

/// A stack, divided at the innermost frame of the user's code.
#[derive(Clone)]
pub struct UserStack<'a> {
    /// A lambda or a comprehension counts as the function around it.
    pub function: u32,
    /// Zero if it is not known.
    pub line: u32,
    /// The libraries' frames inside that function, the outermost first.
    pub called: Vec<&'a Stack>,
    /// The frames outside that function, the innermost first.
    pub callers: Vec<&'a Stack>,
}

impl<'a> UserStack<'a> {
    /// In a Python program only Python's frames can be the user's: a package's native library may have
    /// been built with the names of its sources.
    pub fn of(samples: &'a Samples, stack: u32) -> Option<Self> {
        Self::within(samples, &entered_frames(samples, stack))
    }

    /// `frames` has the innermost first.
    pub fn within(samples: &Samples, frames: &[&'a Stack]) -> Option<Self> {
        let function_at = |depth: usize| &samples.functions[frames[depth].function as usize];
        let has_python = (0..frames.len()).any(|depth| is_python(function_at(depth)));
        let is_own = |depth: &usize| {
            let function = function_at(*depth);
            (is_own_source(function) || is_in_program(function))
                && is_python(function) == has_python
        };
        let innermost = (0..frames.len()).find(is_own)?;
        let is_around = |depth: &usize| {
            !is_anonymous(function_at(*depth))
                && function_at(*depth).file == function_at(innermost).file
        };
        let named = (innermost..frames.len()).find(is_around).unwrap_or(innermost);
        let is_called = |depth: &usize| !is_own(depth) && !is_ours(function_at(*depth));
        let called = (0..named).rev().filter(is_called).map(|depth| frames[depth]);
        Some(Self {
            function: frames[named].function,
            line: frames[innermost].line,
            called: called.collect(),
            callers: frames[named + 1..].to_vec(),
        })
    }

    /// This stack, and then the same divided at each of the user's functions further out.
    pub fn outwards(self, samples: &Samples) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |inner| Self::within(samples, &inner.callers))
    }

    /// What its time is added up by: the function, and at the top level of a file also the line.
    pub fn subject(&self, samples: &Samples) -> (u32, Option<u32>) {
        let is_line = is_top_level(&samples.functions[self.function as usize]);
        (self.function, is_line.then_some(self.line))
    }
}
