//! Remembers in each code object whether it gets a range. The mark is freed with the code.

use super::api::api;
use super::lookup;
use super::object::{Object, succeeded};
use super::ranges::Label;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// The code has not run since the annotator last learnt something of it.
    Undecided,
    LeftOut,
    /// A range lasts from each start or resumption to the next return or `yield`.
    Function(Label),
    /// A range lasts from the start to the return, through every `await`.
    Coroutine(Label),
}

const UNDECIDED: u64 = 0;
const LEFT_OUT: u64 = 1;
/// [`Label::to_bits`] never sets it.
const IS_COROUTINE: u64 = 1 << 63;

/// Which of the words that tools may keep in a code object is ours.
static SLOT: AtomicIsize = AtomicIsize::new(-1);

/// Must succeed before any other function here is called.
pub fn reserve_slot() -> Option<()> {
    if SLOT.load(Relaxed) >= 0 {
        return Some(());
    }
    // SAFETY: null says that the word needs no freeing.
    let slot = unsafe { (api().new_code_slot)(std::ptr::null()) };
    SLOT.store(slot, Relaxed);
    succeeded(slot >= 0)
}

#[inline(always)]
pub fn mark_of(code: &Object) -> Mark {
    let mut bits = UNDECIDED;
    // SAFETY: the function checks the object's class, and writes one word.
    unsafe { (api().code_slot)(code, SLOT.load(Relaxed), &raw mut bits) };
    match bits {
        UNDECIDED => Mark::Undecided,
        LEFT_OUT => Mark::LeftOut,
        _ if bits & IS_COROUTINE == 0 => Mark::Function(Label::from_bits(bits)),
        _ => Mark::Coroutine(Label::from_bits(bits & !IS_COROUTINE)),
    }
}

pub fn set_mark(code: &Object, mark: Mark) {
    let bits = match mark {
        Mark::Undecided => UNDECIDED,
        Mark::LeftOut => LEFT_OUT,
        Mark::Function(label) => label.to_bits(),
        Mark::Coroutine(label) => label.to_bits() | IS_COROUTINE,
    };
    // SAFETY: the function checks the object's class and the slot.
    succeeded(unsafe { (api().set_code_slot)(code, SLOT.load(Relaxed), bits) } == 0);
}

/// Has code that was left out decided again when it next runs.
pub fn reconsider(code: &Object) -> Option<()> {
    set_mark(code, Mark::Undecided);
    // Since Python 3.12, such code has been told to report no more calls.
    let restart = lookup::at_path(&*lookup::module("sys")?, "monitoring.restart_events")?;
    restart.call(&[]).map(drop)
}
