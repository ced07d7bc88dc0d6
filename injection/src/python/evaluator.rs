//! Sees the calls of chosen code in Python 3.9 to 3.11, as the function that evaluates every frame.
//!
//! That is PEP 523's interface, which `torch.compile` uses too; it passes its frames on to us. With an
//! evaluator each Python call takes room on the C stack, which in 3.11 it otherwise does not. So that
//! deep recursion still works, the evaluator steps aside while a thread is deep in its stack.

use super::api::{Evaluator, Raw, api};
use super::code_mark::{Mark, mark_of, reserve_slot, set_mark};
use super::object::Object;
use super::{calls, lookup, patterns, twin};
use nvtx_store::launcher::{self, Annotation};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The evaluator is used in the first of this many parts of a thread's stack.
const STACK_PARTS: usize = 4;
/// That of a release build. The offsets below hold for no other, and those versions change no more.
const HEADER_BYTES: usize = 16;
const CODE_AT: usize = 32;
const GLOBALS_AT: usize = 48;
const GLOBALS_AT_IN_3_11: usize = 8;
/// Null unless the frame is suspended.
const STACK_TOP_AT_IN_3_9: usize = 72;
const STATE_AT_IN_3_10: usize = 108;
/// The state is in the generator, which lies just before its frame.
const STATE_BEFORE_IN_3_11: usize = 5;
const SUSPENDED: i8 = -1;
const OWNER_AT_IN_3_11: usize = 69;
const OWNED_BY_GENERATOR: u8 = 1;
const LOCALS_AT_IN_3_11: usize = 24;
/// In a code object.
const FLAGS_AT_IN_3_11: usize = 48;
/// In a function.
const VERSION_AT_IN_3_11: usize = 128;

#[derive(Clone, Copy)]
struct Frame(*const u8);

impl Frame {
    /// # Safety
    /// This version of Python has a `T` there.
    unsafe fn read<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the caller's promise; the frame lives until its evaluator returns.
        unsafe { *self.0.add(offset).cast() }
    }

    fn code<'a>(self) -> &'a Object {
        // SAFETY: it is there in each version.
        unsafe { self.read(CODE_AT) }
    }

    fn globals<'a>(self) -> &'a Object {
        let offset = if api().minor_version == 11 { GLOBALS_AT_IN_3_11 } else { GLOBALS_AT };
        // SAFETY: the offset is this version's.
        unsafe { self.read(offset) }
    }

    /// `None` in other versions.
    fn flags_in_3_11(self) -> Option<usize> {
        // SAFETY: the offset is this version's.
        let read = || unsafe { *self.code().field::<u32>(FLAGS_AT_IN_3_11) } as usize;
        (api().minor_version == 11).then(read)
    }

    /// Whether this only makes a generator or a coroutine, as 3.11 does when their function is called.
    fn only_makes_generator(self) -> bool {
        self.flags_in_3_11().is_some_and(|flags| flags & patterns::RESUMABLE != 0)
            // SAFETY: the offset is this version's.
            && unsafe { self.read::<u8>(OWNER_AT_IN_3_11) } != OWNED_BY_GENERATOR
    }

    fn is_class_body_in_3_11(self) -> bool {
        let name = || self.code().attribute("co_name")?.as_text();
        self.flags_in_3_11().is_some_and(|flags| flags & patterns::IS_FUNCTION == 0)
            && name().is_some_and(|name| name != "<module>")
    }

    /// For a coroutine's frame that has just run.
    fn is_suspended(self) -> bool {
        // SAFETY: each offset is its version's.
        unsafe {
            match api().minor_version {
                9 => self.read::<usize>(STACK_TOP_AT_IN_3_9) != 0,
                10 => self.read::<i8>(STATE_AT_IN_3_10) == SUSPENDED,
                _ => *self.0.sub(STATE_BEFORE_IN_3_11).cast::<i8>() == SUSPENDED,
            }
        }
    }
}

pub fn watch() -> Option<()> {
    if api().header_bytes != HEADER_BYTES {
        return None;
    }
    reserve_slot()?;
    replace(api().default_evaluator, evaluate);
    twin::retire();
    Some(())
}

/// Does nothing if another tool's evaluator has taken the place of `old`.
fn replace(old: Evaluator, new: Evaluator) {
    // SAFETY: this thread holds the GIL.
    unsafe {
        let interpreter = (api().interpreter)();
        if std::ptr::fn_addr_eq((api().evaluator)(interpreter), old) {
            (api().set_evaluator)(interpreter, new);
        }
    }
}

/// The first releases of 3.11, Debian 12's among them, run a `__getitem__` without the evaluator, unless
/// the function's version needs more than 16 bits. Python uses that number only as a key of its caches.
fn keep_subscripts_visible(class_body: Frame) -> Option<()> {
    /// Python counts its own up from 1.
    static UNUSED_VERSION: AtomicU32 = AtomicU32::new(u32::MAX);
    // SAFETY: the offset is that of 3.11, where a class's body has locals.
    let namespace: &Object = unsafe { class_body.read(LOCALS_AT_IN_3_11) };
    let method =
        namespace.is_a(api().dictionary_class).then(|| namespace.entry("__getitem__"))??;
    // SAFETY: it is a function of 3.11.
    lookup::is_function(&method).then(|| unsafe {
        *method.field(VERSION_AT_IN_3_11) = UNUSED_VERSION.fetch_sub(1, Relaxed);
    })
}

/// The addresses on this thread's stack that count as deep.
fn deep_addresses() -> Range<usize> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let mut lowest = std::ptr::null_mut();
    let mut bytes = 0;
    // SAFETY: the attributes are read and freed only once they are filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut lowest, &raw mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    lowest.addr()..lowest.addr() + bytes - bytes / STACK_PARTS
}

#[inline(never)]
fn is_deep() -> bool {
    thread_local! {
        static DEEP: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    }
    let (start, end) = DEEP.get().unwrap_or_else(|| {
        let deep = deep_addresses();
        DEEP.set(Some((deep.start, deep.end)));
        (deep.start, deep.end)
    });
    let here = 0_u8;
    (start..end).contains(&(&raw const here).addr())
}

/// # Safety
/// Python calls it.
unsafe extern "C-unwind" fn evaluate(thread: *mut c_void, frame: *const u8, throws: c_int) -> Raw {
    // SAFETY: each gets what Python gave us. These are tail calls, which leave no frame of ours.
    unsafe {
        if is_deep() {
            evaluate_unseen(thread, frame, throws)
        } else if mark_of(Frame(frame).code()) == Mark::LeftOut {
            (api().default_evaluator)(thread, frame, throws)
        } else {
            evaluate_chosen(thread, frame, throws)
        }
    }
}

/// # Safety
/// As for [`evaluate`].
#[inline(never)]
unsafe fn evaluate_chosen(thread: *mut c_void, raw_frame: *const u8, throws: c_int) -> Raw {
    // SAFETY: it gets what Python gave us.
    let run = || unsafe { (api().default_evaluator)(thread, raw_frame, throws) };
    let frame = Frame(raw_frame);
    let code = frame.code();
    let mut mark = mark_of(code);
    // Deciding calls Python, which an exception on its way forbids.
    if mark == Mark::Undecided && throws == 0 {
        mark = patterns::decide(code, frame.globals());
    }
    match mark {
        Mark::LeftOut if frame.is_class_body_in_3_11() => {
            // A function may make the class again.
            set_mark(code, Mark::Undecided);
            let result = run();
            if !result.is_null() {
                keep_subscripts_visible(frame);
            }
            result
        }
        Mark::Undecided | Mark::LeftOut => run(),
        _ if frame.only_makes_generator() => run(),
        Mark::Function(label) => calls::within(code, label, run),
        Mark::Coroutine(label) => {
            calls::run_coroutine(raw_frame.addr(), label);
            let result = run();
            if result.is_null() || !frame.is_suspended() {
                calls::finish_coroutine(raw_frame.addr());
            }
            result
        }
    }
}

/// # Safety
/// As for [`evaluate`].
#[cold]
unsafe fn evaluate_unseen(thread: *mut c_void, frame: *const u8, throws: c_int) -> Raw {
    static HAS_TOLD: AtomicBool = AtomicBool::new(false);
    if !HAS_TOLD.swap(true, Relaxed) {
        launcher::tell(Annotation::Problem(
            "some calls have no range: before Python 3.12, annotation pauses while a thread is \
             thousands of calls deep"
                .into(),
        ));
    }
    replace(evaluate, api().default_evaluator);
    // SAFETY: it gets what Python gave us.
    let result = unsafe { (api().default_evaluator)(thread, frame, throws) };
    replace(api().default_evaluator, evaluate);
    result
}
