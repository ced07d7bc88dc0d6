//! Names the frames of stacks, and remembers a bounded number of files for that.

use super::elf::Elf;
use super::frames::Frame;
use super::symbol_table::{NamedFrame, SymbolTable};
use super::unwind::Code;
use super::wait_reason::waits_for_gpu;
use foldhash::HashMap;
use nvtx_trace::protocol::sampling::{Function, State, TRUNCATED};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// The files that no process has loaded any more. A script may start the same few again and again.
const MOST_UNLOADED_FILES: usize = 16;
const MOST_ADDRESSES: usize = 50_000;
const GENERATED: &str = "[generated code]";

struct Known {
    /// It keeps the file, so the address by which this is found is not used again.
    table: SymbolTable,
    last_use: u64,
}

#[derive(Default)]
pub struct Symbols {
    /// By the address of the file's [`Elf`].
    files: HashMap<usize, Known>,
    /// By that, and the address in the file: the function there, and those inlined into it.
    addresses: HashMap<(usize, u64), Vec<NamedFrame>>,
    uses: u64,
    background_cpu_ns: Arc<AtomicU64>,
}

fn placeholder(name: &str, is_system: bool) -> NamedFrame {
    (Arc::new(Function { name: name.into(), is_system, ..Function::default() }), 0)
}

impl Symbols {
    /// What the threads that read debug information have taken.
    pub fn background_cpu_ns(&self) -> u64 {
        self.background_cpu_ns.load(Relaxed)
    }

    /// The names can show that a thread in `state` is waiting for the GPU, so this returns its state too.
    /// Debug information that takes past `deadline` to read is done without until it is there.
    pub fn name(
        &mut self,
        mut state: State,
        frames: &[Frame],
        deadline: Option<Instant>,
    ) -> (State, Vec<NamedFrame>) {
        let mut named = Vec::with_capacity(frames.len());
        for frame in frames {
            match frame {
                Frame::Truncated => named.push(placeholder(TRUNCATED, true)),
                Frame::Python(function, line) => named.push((function.clone(), *line)),
                Frame::Native(Code { file: None, .. }) => named.push(placeholder(GENERATED, false)),
                Frame::Native(code @ Code { file: Some(file), .. }) => {
                    let first = named.len();
                    self.add_native(&mut named, file, code, deadline);
                    if named[first..].iter().any(|(function, _)| waits_for_gpu(&function.name)) {
                        state = State::Gpu;
                    }
                }
            }
        }
        (state, named)
    }

    fn add_native(
        &mut self,
        named: &mut Vec<NamedFrame>,
        file: &Arc<Elf>,
        code: &Code,
        deadline: Option<Instant>,
    ) {
        let id = Arc::as_ptr(file).addr();
        if !self.files.contains_key(&id) {
            self.forget_unloaded();
        }
        self.uses += 1;
        let read = || Known {
            table: SymbolTable::read(file, deadline, self.background_cpu_ns.clone()),
            last_use: 0,
        };
        let Known { table, last_use } = self.files.entry(id).or_insert_with(read);
        *last_use = self.uses;
        if let Some(frames) = self.addresses.get(&(id, code.address)) {
            return named.extend_from_slice(frames);
        }
        let is_final = table.is_complete();
        let frames = table.resolve(code);
        named.extend_from_slice(&frames);
        if self.addresses.len() == MOST_ADDRESSES {
            self.addresses.clear();
        }
        if is_final {
            self.addresses.insert((id, code.address), frames);
        }
    }

    /// Closes all but the latest of the files that only their tables keep open.
    fn forget_unloaded(&mut self) {
        let unloaded = self.files.iter().filter(|(_, known)| known.table.is_unloaded());
        let mut unloaded = Vec::from_iter(unloaded.map(|(id, known)| (known.last_use, *id)));
        if unloaded.len() > MOST_UNLOADED_FILES {
            unloaded.sort_unstable();
            for (_, id) in &unloaded[..unloaded.len() - MOST_UNLOADED_FILES] {
                self.files.remove(id);
            }
            self.addresses.retain(|(id, _), _| self.files.contains_key(id));
        }
    }
}
