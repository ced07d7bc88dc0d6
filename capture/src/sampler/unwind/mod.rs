//! Walks a native stack by the unwind tables, so that it needs no frame pointers.

mod arch;

pub use arch::Registers;

use super::elf::Elf;
use super::memory::{Memory, word_in};
use super::modules::{Files, Region, Regions};
use arch::{Cache, Unwinder};
use foldhash::{HashMap, HashSet};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// It holds all but the deepest stacks of PyTorch whole.
pub const COPY_BYTES: usize = 31 << 10;
const MOST_FRAMES: usize = 1024;
/// Steps and candidates together, in one walk.
const MOST_STEPS: u32 = 4 * MOST_FRAMES as u32;
const SEARCH_BYTES: u64 = 64 << 10;
const LARGEST_STACK: u64 = 8 << 20;
const PROLOGUE_BYTES: u64 = 64;
/// How often the mappings are read again: as a rule; for generated code, in whose place a library
/// may have come; and for an address outside them all.
const USUAL_REFRESH: Duration = Duration::from_secs(2);
const GENERATED_REFRESH: Duration = Duration::from_millis(250);
const URGENT_REFRESH: Duration = Duration::from_millis(20);
/// How long after a stack has passed through a library it counts as in use.
const IN_USE: Duration = Duration::from_millis(200);
const FRESH: Duration = Duration::from_millis(2);

/// A thread's registers, and its stack from their `sp` on.
pub struct Snapshot {
    pub registers: Registers,
    pub stack: Vec<u8>,
    /// For a running thread, when it was asked for. It has run for only microseconds in between.
    pub taken: Instant,
    /// When the copy was made, on the monotonic clock.
    pub copied_ns: u64,
}

#[derive(Clone)]
pub struct Code {
    /// `None` for generated code.
    pub file: Option<Arc<Elf>>,
    /// As in the file.
    pub address: u64,
    pub function_start: Option<u64>,
}

impl Code {
    pub fn is_in(&self, file: &Arc<Elf>) -> bool {
        self.file.as_ref().is_some_and(|own| Arc::ptr_eq(own, file))
    }
}

pub struct NativeFrame {
    pub code: Code,
    pub sp: u64,
}

#[derive(Default)]
pub struct NativeStack {
    /// The innermost first.
    pub frames: Vec<NativeFrame>,
    pub reaches_root: bool,
    /// It ends in code that may have been loaded since the mappings were read.
    pub may_be_stale: bool,
}

#[derive(Default)]
pub struct AddressSpace {
    pub regions: Regions,
    refreshed: Option<Instant>,
    unwinder: Unwinder,
    cache: Cache,
    /// The starts of the regions that the unwinder knows.
    added: HashSet<u64>,
    known: HashMap<u64, Code>,
}

struct Walk<'a> {
    space: &'a mut AddressSpace,
    pid: u32,
    memory: &'a Memory,
    files: &'a mut Files,
    snapshot: Snapshot,
    frames: Vec<NativeFrame>,
    steps: u32,
    may_be_stale: bool,
}

impl AddressSpace {
    fn forget_code(&mut self) {
        self.unwinder = Unwinder::default();
        self.added.clear();
        self.known.clear();
    }

    fn refresh_after(&mut self, pid: u32, age: Duration) {
        if self.refreshed.is_none_or(|then| then.elapsed() >= age) {
            if self.regions.refresh(pid) {
                self.forget_code();
            }
            self.refreshed = Some(Instant::now());
        }
    }

    pub fn refresh(&mut self, pid: u32, is_urgent: bool) {
        self.refresh_after(pid, if is_urgent { URGENT_REFRESH } else { USUAL_REFRESH });
    }

    /// Makes sure that the region at `address` is what the process had there at `time`. `None` if
    /// there is none, or it cannot be read.
    fn verify(
        &mut self,
        pid: u32,
        memory: &Memory,
        files: &mut Files,
        address: u64,
        time: Instant,
    ) -> Option<()> {
        let region = self.regions.at(address)?;
        let is_named = region.open(pid, memory, files).is_some();
        match region.changed_head(memory, time) {
            Some(head) if !head.is_empty() => {
                self.refresh_after(pid, Duration::ZERO);
                self.forget_code();
                self.regions.at(address)?.reopen(pid, memory, files, head, time);
            }
            // The library was unloaded, or the process has ended.
            Some(_) => {
                self.refresh_after(pid, Duration::ZERO);
                is_named.then_some(())?;
            }
            None if !is_named => self.refresh_after(pid, GENERATED_REFRESH),
            None => {}
        }
        Some(())
    }

    /// A running thread's stack is walked some time after it is asked for, when another library may lie
    /// where its code did. So those that are in use are verified beforehand.
    pub fn verify_used(&mut self, pid: u32, memory: &Memory, files: &mut Files) {
        let now = Instant::now();
        let is_used = |region: &&Region| region.used.is_some_and(|then| now - then < IN_USE);
        let used = self.regions.0.iter().filter(is_used);
        for start in Vec::from_iter(used.map(|region| region.addresses.start)) {
            self.verify(pid, memory, files, start, now);
        }
    }

    pub fn unwind(
        &mut self,
        pid: u32,
        memory: &Memory,
        files: &mut Files,
        snapshot: Snapshot,
    ) -> NativeStack {
        let registers = snapshot.registers;
        let mut walk = Walk {
            space: self,
            pid,
            memory,
            files,
            snapshot,
            frames: Vec::new(),
            steps: 0,
            may_be_stale: false,
        };
        let reaches_root =
            walk.from(FrameAddress::from_instruction_pointer(registers.pc), registers);
        NativeStack {
            frames: walk.frames,
            reaches_root,
            may_be_stale: walk.may_be_stale && !reaches_root,
        }
    }
}

/// Past the copy it reads the live stack, whose outer frames seldom change.
fn stack_word(snapshot: &mut Snapshot, memory: &Memory, address: u64) -> Option<u64> {
    let offset =
        address.checked_sub(snapshot.registers.sp).filter(|offset| *offset < LARGEST_STACK)?;
    if let Some(lacking) =
        (offset as usize + 8).checked_sub(snapshot.stack.len()).filter(|bytes| *bytes > 0)
    {
        let end = snapshot.registers.sp + snapshot.stack.len() as u64;
        snapshot.stack.extend(memory.some(end, lacking.max(8 << 10)));
    }
    word_in(&snapshot.stack, offset)
}

impl Walk<'_> {
    /// `None` if no code is there.
    fn code_at(&mut self, address: u64) -> Option<Code> {
        let space = &mut *self.space;
        if space.regions.at(address).is_none() {
            space.refresh(self.pid, true);
            self.may_be_stale = space.refreshed.is_some_and(|then| then.elapsed() > FRESH);
        }
        space.verify(self.pid, self.memory, self.files, address, self.snapshot.taken)?;
        space.regions.at(address)?.used = Some(self.snapshot.taken);
        if let Some(code) = space.known.get(&address) {
            return Some(code.clone());
        }
        let region = space.regions.at(address)?;
        let Some((file, bias)) = region.open(self.pid, self.memory, self.files) else {
            return Some(Code { file: None, address: 0, function_start: None });
        };
        if space.added.insert(region.addresses.start) {
            let [frames, index] = file.unwind_tables().clone();
            let sections = ExplicitModuleSectionInfo {
                eh_frame_svma: frames.as_ref().map(|section| section.addresses.clone()),
                eh_frame: frames.map(|section| section.bytes),
                eh_frame_hdr_svma: index.as_ref().map(|section| section.addresses.clone()),
                eh_frame_hdr: index.map(|section| section.bytes),
                ..Default::default()
            };
            space.unwinder.add_module(Module::new(
                String::new(),
                region.addresses.clone(),
                bias,
                sections,
            ));
        }
        let own = address.wrapping_sub(bias);
        let code =
            Code { function_start: file.function_start(own), file: Some(file), address: own };
        Some(space.known.entry(address).or_insert(code).clone())
    }

    /// Adds the frames from there outwards, and returns whether they reach the thread's root.
    fn from(&mut self, mut address: FrameAddress, given: Registers) -> bool {
        let mut registers = arch::for_unwinding(given);
        let Some(mut code) = self.code_at(address.address_for_lookup()) else { return false };
        while self.frames.len() < MOST_FRAMES && self.steps < MOST_STEPS {
            self.steps += 1;
            let (sp, has_table) = (registers.sp(), code.function_start.is_some());
            self.frames.push(NativeFrame { code, sp });
            let (AddressSpace { unwinder, cache, .. }, snapshot) =
                (&mut *self.space, &mut self.snapshot);
            let mut read = |at| stack_word(snapshot, self.memory, at).ok_or(());
            let caller = match has_table
                .then(|| unwinder.unwind_frame(address, &mut registers, cache, &mut read))
            {
                Some(Ok(None)) => return true,
                Some(Ok(Some(caller))) => FrameAddress::from_return_address(caller),
                _ => None,
            };
            match caller
                .and_then(|caller| Some((caller, self.code_at(caller.address_for_lookup())?)))
            {
                Some(found) => (address, code) = found,
                None => return self.search(address.address_for_lookup(), sp),
            }
        }
        false
    }

    /// Finds the caller of a frame that has no table, or whose table needs a frame pointer that
    /// `/proc` does not give. It is the first return address from which the root can be reached.
    fn search(&mut self, pc: u64, sp: u64) -> bool {
        let depth = self.frames.len();
        let Code { address, function_start, .. } = self.frames[depth - 1].code;
        // Old return addresses may lie among the frame's variables.
        let local_bytes = function_start.map_or(0, |start| {
            arch::local_bytes(
                &self
                    .memory
                    .some(pc - (address - start), (address - start).min(PROLOGUE_BYTES) as usize),
            )
        });
        for slot in (sp + local_bytes..sp + local_bytes + SEARCH_BYTES).step_by(8) {
            let Some(pc) = stack_word(&mut self.snapshot, self.memory, slot)
                .filter(|_| self.steps < MOST_STEPS)
            else {
                break;
            };
            let is_code = self.space.regions.at(pc).is_some();
            self.steps += u32::from(is_code);
            if is_code && self.memory.array(pc - 8).is_some_and(arch::ends_in_call) {
                let saved = function_start
                    .and_then(|_| stack_word(&mut self.snapshot, self.memory, slot - 8));
                let registers = Registers { pc, sp: slot + 8, frame_pointer: saved, link: None };
                if FrameAddress::from_return_address(pc)
                    .is_some_and(|caller| self.from(caller, registers))
                {
                    return true;
                }
                self.frames.truncate(depth);
            }
        }
        false
    }
}
