//! One sampled process, and the stacks of its threads.

use super::frames::{Frame, merged};
use super::memory::Memory;
use super::modules::Files;
use super::proc_files::{self, Blocked, Status};
use super::python::{Activation, Interpreter, ThreadStates};
use super::resident::Resident;
use super::thread::Thread;
use super::unwind::{AddressSpace, COPY_BYTES, NativeStack, Registers, Snapshot};
use nvtx_settings::rank::Placement;
use nvtx_store::os::monotonic_ns;
use nvtx_store::published_window::WINDOW_SYMBOL;
use nvtx_trace::protocol::sampling::SampledThread;
use std::sync::Arc;
use std::time::Instant;

/// How often a thread's name, and the list of Python's threads, may be read again.
const NAMING_NS: u64 = 250_000_000;
const LISTING_NS: u64 = 20_000_000;
const LISTING_NS_PER_THREAD: u64 = 100_000;
/// A process this young may be loading its libraries.
const YOUNG_NS: u64 = 500_000_000;

/// What lasts until the process's next `exec`.
pub struct Program {
    pub memory: Memory,
    /// The kernel's greeting, which differs for each `exec`.
    auxiliary_vector: Vec<u8>,
    pub since_ns: u64,
    space: AddressSpace,
    pub interpreter: Option<Interpreter>,
    python_threads: ThreadStates,
    listed_ns: u64,
    /// The address of the library's published window.
    pub window: Option<u64>,
    /// The starts of the regions that were searched for those two.
    searched: Vec<u64>,
}

pub struct Process {
    pub pid: u32,
    /// What its threads share.
    pub about: SampledThread,
    pub program: Program,
    pub threads: Vec<Thread>,
    pub resident: Resident,
    /// Whether it is counted among those that may not be looked at.
    pub was_refused: bool,
}

fn auxiliary_vector(pid: u32) -> Vec<u8> {
    std::fs::read(format!("/proc/{pid}/auxv")).unwrap_or_default()
}

impl Process {
    pub fn new(status: &Status, now_ns: u64) -> Self {
        let about = SampledThread {
            pid: status.own_pid,
            since_ns: now_ns,
            parent_pid: status.parent_pid,
            ..Default::default()
        };
        let mut process = Self {
            pid: status.pid,
            about,
            program: Program::new(status.pid, auxiliary_vector(status.pid), now_ns),
            threads: Vec::new(),
            resident: Resident::new(status.pid),
            was_refused: false,
        };
        process.describe();
        process
    }

    /// The number of a thread that is being sampled. `None` while its window is closed.
    pub fn observed_thread(&self) -> Option<u32> {
        self.threads.iter().find(|thread| thread.is_observed).map(|thread| thread.number)
    }

    pub fn follow_exec(&mut self, now_ns: u64) {
        let auxiliary_vector = auxiliary_vector(self.pid);
        if !auxiliary_vector.is_empty() && auxiliary_vector != self.program.auxiliary_vector {
            self.program = Program::new(self.pid, auxiliary_vector, now_ns);
            self.describe();
        }
    }

    /// Takes its name and its rank from the program that it runs now.
    fn describe(&mut self) {
        let command = proc_files::strings(self.pid, "cmdline");
        let environment = proc_files::strings(self.pid, "environ");
        let variable = |name: &str| {
            environment
                .iter()
                .find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        self.about.rank = Placement::read(variable).rank;
        // A program may have written its arguments over its name.
        let name = command.first().and_then(|first| first.split(' ').next()?.rsplit('/').next());
        self.about.program = name.map_or(std::mem::take(&mut self.about.program), |name| {
            name.chars().take(64).collect()
        });
        for thread in &mut self.threads {
            thread.about = Arc::new(SampledThread {
                tid: thread.about.tid,
                name: thread.about.name.clone(),
                ..self.about.clone()
            });
            (thread.python, thread.has_python_name, thread.named_ns) = Default::default();
        }
    }
}

impl Program {
    fn new(pid: u32, auxiliary_vector: Vec<u8>, since_ns: u64) -> Self {
        Self {
            memory: Memory::open(pid),
            auxiliary_vector,
            since_ns,
            space: AddressSpace::default(),
            interpreter: None,
            python_threads: ThreadStates::default(),
            listed_ns: 0,
            window: None,
            searched: Vec::new(),
        }
    }

    /// Looks for Python and for our library among what the process has loaded by now.
    pub fn follow_libraries(
        &mut self,
        pid: u32,
        files: &mut Files,
        now_ns: u64,
        needs_window: bool,
    ) {
        let is_urgent = needs_window && self.window.is_none() || now_ns - self.since_ns < YOUNG_NS;
        self.space.refresh(pid, is_urgent);
        for (index, region) in self.space.regions.0.iter_mut().enumerate() {
            let (name, start) = (region.file_name(), region.addresses.start);
            let (is_ours, may_be_python) =
                (name.contains("nvtx_injection"), index == 0 || name.contains("python3"));
            if (is_ours || may_be_python && self.interpreter.is_none())
                && !self.searched.contains(&start)
            {
                self.searched.push(start);
                match region.open(pid, &self.memory, files) {
                    Some((file, bias)) if is_ours => {
                        self.window = file.exported([WINDOW_SYMBOL])[0]
                            .as_ref()
                            .map(|span| span.start.wrapping_add(bias))
                    }
                    Some((file, bias)) => {
                        self.interpreter = Interpreter::find(file, bias, &self.memory);
                        if self.interpreter.as_ref().is_some_and(|found| !found.is_known()) {
                            static ONCE: std::sync::Once = std::sync::Once::new();
                            ONCE.call_once(|| log::info!("the frames of {} are not sampled; those of Python 3.9 to 3.15 are", region.file_name()));
                        }
                    }
                    None => {}
                }
            }
        }
    }

    /// Call it before a running thread is asked for its stack.
    pub fn verify_libraries(&mut self, pid: u32, files: &mut Files) {
        self.space.verify_used(pid, &self.memory, files);
    }

    /// Empty for a thread that runs no Python. `None` if the stack is torn.
    pub fn python_stack(&mut self, thread: &mut Thread, now_ns: u64) -> Option<Vec<Activation>> {
        let memory = &self.memory;
        let tid = thread.about.tid;
        let Some(interpreter) = self.interpreter.as_mut().filter(|found| found.is_known()) else {
            return Some(Vec::new());
        };
        let states = interpreter.locate(memory, &mut thread.python, tid, &self.python_threads);
        // A thread of a native pool never gets a state, so the list is not read for each of them.
        let pause_ns = if states == 0 && thread.is_new(now_ns) {
            0
        } else {
            LISTING_NS.max(LISTING_NS_PER_THREAD * self.python_threads.len() as u64)
        };
        // Where there are several interpreters, a thread may enter or leave one at any time.
        if now_ns - self.listed_ns > pause_ns && (states != 1 || interpreter.has_siblings(memory)) {
            self.python_threads = interpreter.threads(memory);
            self.listed_ns = now_ns;
            interpreter.locate(memory, &mut thread.python, tid, &self.python_threads);
        }
        interpreter.stack(memory, &mut thread.python)
    }

    pub fn name(&self, thread: &mut Thread, python: &[Activation], now_ns: u64) {
        let is_threading = python.first().is_some_and(|outer| outer.begins_in("threading"));
        if now_ns - thread.named_ns < NAMING_NS
            && is_threading == thread.has_python_name
            && !thread.is_new(now_ns)
        {
            return;
        }
        let given = self
            .interpreter
            .as_ref()
            .filter(|_| is_threading)
            .and_then(|own| own.thread_name(&self.memory, &thread.python));
        let keeps_python_name = thread.has_python_name && !is_threading;
        let name = given.or_else(|| proc_files::name_of(thread.tid).filter(|_| !keeps_python_name));
        (thread.named_ns, thread.has_python_name) =
            (now_ns, thread.has_python_name || is_threading);
        if let Some(name) = name.filter(|name| *name != thread.about.name) {
            Arc::make_mut(&mut thread.about).name = name;
        }
    }

    /// Also says whether a later look may see more of it.
    pub fn blocked_stack(
        &mut self,
        pid: u32,
        files: &mut Files,
        Blocked { sp, pc, .. }: Blocked,
        python: &[Activation],
    ) -> (Arc<[Frame]>, bool) {
        let registers = Registers { pc, sp, frame_pointer: None, link: None };
        let snapshot = Snapshot {
            registers,
            stack: self.memory.some(sp, COPY_BYTES / 4),
            taken: Instant::now(),
            copied_ns: monotonic_ns(),
        };
        let native = self.space.unwind(pid, &self.memory, files, snapshot);
        let may_be_stale = native.may_be_stale;
        (merged(native, python, self.interpreter.as_ref()).into(), may_be_stale)
    }

    pub fn stack(
        &mut self,
        pid: u32,
        files: &mut Files,
        snapshot: Option<Snapshot>,
        python: &[Activation],
    ) -> Arc<[Frame]> {
        let native = snapshot.map_or_else(NativeStack::default, |snapshot| {
            self.space.unwind(pid, &self.memory, files, snapshot)
        });
        merged(native, python, self.interpreter.as_ref()).into()
    }
}
