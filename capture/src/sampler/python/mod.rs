//! Reads Python's frames while the interpreter runs on.

mod chain;
mod layout;
mod lines;
mod objects;

use super::elf::Elf;
use super::memory::{Memory, int_in, word_in};
use chain::{Chain, RawFrame, ThreadState};
use foldhash::HashMap;
use layout::Layout;
use nvtx_trace::protocol::sampling::Function;
use objects::{CodeObject, Objects};
use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

const MOST_INTERPRETERS: usize = 1000;
const MOST_THREADS: usize = 10_000;
const MOST_CODE_OBJECTS: usize = 100_000;
/// Where glibc keeps a thread's id, in the struct that a `pthread_t` points to.
const TID_AT: u64 = if cfg!(target_arch = "x86_64") { 0x2d0 } else { 0xd0 };

pub struct Interpreter {
    pub file: Arc<Elf>,
    /// The start of the function that runs Python's frames, as in the file.
    pub evaluator: u64,
    pub runtime: Range<u64>,
    /// `None` for a version that is not known.
    layout: Option<Layout>,
    code_type: u64,
    /// By address, with the fields that tell it from a later object there.
    code_objects: HashMap<u64, ([u64; 3], Arc<CodeObject>)>,
}

/// The frames that one call of the evaluator runs.
pub struct Activation {
    /// An address in that call's native frame. Python 3.9 has none.
    pub on_c_stack: Option<u64>,
    /// The outermost first, each with its line.
    pub frames: Vec<(Arc<Function>, u32)>,
    /// The stack is too deep to read whole, and what lies outside these frames is missing.
    pub is_cut: bool,
}

impl Activation {
    pub fn begins_in(&self, module: &str) -> bool {
        self.frames.first().is_some_and(|(function, _)| function.module == module)
    }
}

/// By tid, the addresses of a thread's states: one for each interpreter that it has entered.
pub type ThreadStates = HashMap<u32, Vec<u64>>;

/// What is remembered of one thread.
#[derive(Default)]
pub struct PythonThread {
    states: Vec<ThreadState>,
}

/// `Py_Version` came with 3.11. Before that, a version is told by a function that came with it.
fn minor_version(file: &Elf, bias: u64, memory: &Memory) -> Option<u8> {
    match file.exported(["Py_Version", "Py_NewRef", "PyFrame_GetCode"]) {
        [Some(hex), ..] => memory.word(hex.start.wrapping_add(bias)).map(|hex| (hex >> 16) as u8),
        [None, Some(_), _] => Some(10),
        [None, None, Some(_)] => Some(9),
        [None, None, None] => None,
    }
}

/// How far into its code's instructions a frame is, in bytes.
fn instruction_offset(layout: &Layout, memory: &Memory, frame: &RawFrame) -> Option<u64> {
    let start = match (layout.minor, frame.copy_number) {
        (9, _) => return Some((frame.instruction as i32).max(0) as u64),
        (10, _) => return Some(2 * (frame.instruction as i32).max(0) as u64),
        (_, 0) => frame.code + layout.instructions,
        // The list of copies begins with its length.
        (_, number) => {
            memory.field(memory.field(frame.code, layout.copies)?, 8 * (1 + u64::from(number)))?
        }
    };
    Some(frame.instruction.saturating_sub(start))
}

impl Interpreter {
    /// `None` unless the file holds one.
    pub fn find(file: Arc<Elf>, bias: u64, memory: &Memory) -> Option<Self> {
        let [runtime, code_type, evaluator] =
            file.exported(["_PyRuntime", "PyCode_Type", "_PyEval_EvalFrameDefault"]);
        let runtime =
            runtime.map(|span| span.start.wrapping_add(bias)..span.end.wrapping_add(bias))?;
        let minor = minor_version(&file, bias, memory);
        Some(Self {
            layout: minor.and_then(|minor| Layout::of(minor, memory, runtime.start)),
            code_type: code_type?.start.wrapping_add(bias),
            evaluator: evaluator?.start,
            file,
            runtime,
            code_objects: HashMap::default(),
        })
    }

    pub fn is_known(&self) -> bool {
        self.layout.is_some()
    }

    /// The addresses of the process's interpreters, the newest first.
    fn all(&self, memory: &Memory) -> impl Iterator<Item = u64> {
        let chain = move |layout: Layout| {
            let first = memory.field(self.runtime.start, layout.first_interpreter);
            std::iter::successors(first, move |one| memory.field(*one, layout.next_interpreter))
        };
        self.layout.into_iter().flat_map(chain).take_while(|one| *one != 0).take(MOST_INTERPRETERS)
    }

    pub fn has_siblings(&self, memory: &Memory) -> bool {
        self.all(memory).nth(1).is_some()
    }

    pub fn threads(&self, memory: &Memory) -> ThreadStates {
        let mut by_tid = ThreadStates::default();
        let Some(layout) = &self.layout else { return by_tid };
        let states = self.all(memory).flat_map(|interpreter| {
            let first = memory.field(interpreter, layout.first_thread);
            std::iter::successors(first, |state| memory.field(*state, layout.next_thread))
        });
        for state in states.take(MOST_THREADS) {
            if let Some(tid) = self.tid_of(memory, state) {
                by_tid.entry(tid).or_default().push(state);
            }
        }
        by_tid
    }

    fn tid_of(&self, memory: &Memory, state: u64) -> Option<u32> {
        memory.field(memory.field(state, self.layout?.pthread)?, TID_AT).map(|word| word as u32)
    }

    fn code_object(
        &mut self,
        layout: &Layout,
        memory: &Memory,
        address: u64,
    ) -> Option<Arc<CodeObject>> {
        let head = memory.bytes(address, layout.line_table as usize + 8)?;
        (word_in(&head, layout.object_bytes - 8)? == self.code_type).then_some(())?;
        let marks = [
            word_in(&head, layout.qualified_name)?,
            word_in(&head, layout.line_table)?,
            int_in(&head, layout.first_line)? as u64,
        ];
        if self.code_objects.get(&address).is_none_or(|(known, _)| *known != marks) {
            if self.code_objects.len() == MOST_CODE_OBJECTS {
                self.code_objects.clear();
            }
            self.code_objects
                .insert(address, (marks, Arc::new(Objects { memory, layout }.code(&head)?)));
        }
        Some(self.code_objects[&address].1.clone())
    }

    /// Brings the thread's states up to date with `all`, and returns how many it has.
    pub fn locate(
        &self,
        memory: &Memory,
        thread: &mut PythonThread,
        tid: u32,
        all: &ThreadStates,
    ) -> usize {
        // A list that changed as it was read may lack the thread, which then keeps what it had.
        if let Some(listed) = all.get(&tid) {
            let root_of = |address| {
                thread.states.iter().find(|own| own.address == address).map_or(0, |own| own.root)
            };
            let oldest_first = listed.iter().rev();
            thread.states = oldest_first
                .map(|&address| ThreadState { address, root: root_of(address) })
                .collect();
        }
        thread.states.retain(|state| self.tid_of(memory, state.address) == Some(tid));
        thread.states.len()
    }

    /// The outermost first. `None` if the stack is torn.
    pub fn stack(&mut self, memory: &Memory, thread: &mut PythonThread) -> Option<Vec<Activation>> {
        let layout = self.layout?;
        let mut all = Vec::new();
        for state in &mut thread.states {
            let mut own =
                self.activations(&layout, memory, state.steady_chain(&layout, memory)?)?;
            // The frames that were cut off lay between these and those of the outer interpreters.
            if own.first().is_some_and(|outermost| outermost.is_cut) {
                all.clear();
            }
            all.append(&mut own);
        }
        // A newer interpreter may have called an older one. The C stack grows downwards.
        if thread.states.len() > 1 && all.iter().all(|one: &Activation| !one.is_cut) {
            all.sort_by_key(|activation| Reverse(activation.on_c_stack));
        }
        Some(all)
    }

    fn activations(
        &mut self,
        layout: &Layout,
        memory: &Memory,
        Chain { frames, is_cut }: Chain,
    ) -> Option<Vec<Activation>> {
        let mut activations = Vec::new();
        if is_cut {
            activations.push(Activation { on_c_stack: None, frames: Vec::new(), is_cut });
        }
        // A recursion is at the same few instructions in all its frames.
        let mut seen = HashMap::<(u64, u64), (Arc<CodeObject>, u32)>::default();
        for frame in frames {
            if let Some(on_c_stack) = frame.entry {
                activations.push(Activation { on_c_stack, frames: Vec::new(), is_cut: false });
            }
            let (code, line) = match seen.entry((frame.code, frame.instruction)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let code = self.code_object(layout, memory, frame.code)?;
                    let line = instruction_offset(layout, memory, &frame).and_then(|offset| {
                        lines::line_of(layout.minor, &code.line_table, code.first_line, offset)
                    });
                    new.insert((code, line.unwrap_or(0)))
                }
            };
            if !code.is_shim() {
                activations.last_mut()?.frames.push((code.function.clone(), *line));
            }
        }
        Some(activations)
    }

    /// For a thread whose outermost frame is `Thread._bootstrap`, whose first variable is the thread.
    pub fn thread_name(&self, memory: &Memory, thread: &PythonThread) -> Option<String> {
        let layout = self.layout.as_ref()?;
        let root = thread.states.iter().map(|state| state.root).find(|root| *root != 0)?;
        Objects { memory, layout }.thread_name(memory.field(root, layout.variables)? & !3)
    }
}
