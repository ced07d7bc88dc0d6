//! Makes Python 3.11 call a function through its vectorcall pointer.
//!
//! That version alone inlines the call of any object of exactly the class `function`, unless there is a
//! frame evaluator. An evaluator slows every call of the program. So a hooked function gets a copy of
//! its class instead, the twin. That shares the class's attributes and bases, so that `isinstance` and
//! `inspect` still see a function. C code that compares the class does not, as in the guards of
//! `torch.compile`; where that may happen, the twin is [retired](retire) for the evaluator.

use super::api::api;
use super::lookup;
use super::object::{self, Object, WORD};
use crate::os::AtomicRef;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static TWIN: AtomicRef<Object> = AtomicRef::new();
/// The functions that have been given the twin.
static FUNCTIONS: boxcar::Vec<&'static Object> = boxcar::Vec::new();
static IS_RETIRED: AtomicBool = AtomicBool::new(false);

/// Whether this Python inlines calls past the pointer.
pub fn is_needed() -> bool {
    api().minor_version == 11
}

/// # Safety
/// `function` is one, and `class` is its usual class or the twin.
unsafe fn set_class(function: &Object, class: &'static Object) {
    // SAFETY: the two classes are alike in all but their address, and neither counts references.
    unsafe { *function.field(api().header_bytes - WORD) = class };
}

pub fn keep_from_inlining(function: &Object) -> Option<()> {
    if is_needed() && !IS_RETIRED.load(Relaxed) && function.class().is(api().function_class) {
        // SAFETY: it is a function.
        unsafe { set_class(function, twin()?) };
        FUNCTIONS.push(function.retained().keep());
    }
    Some(())
}

/// Gives every function its usual class again. Call it once the frame evaluator is in place.
pub fn retire() {
    if !IS_RETIRED.swap(true, Relaxed) {
        for (_, function) in FUNCTIONS.iter() {
            // SAFETY: it is a function.
            unsafe { set_class(function, api().function_class) };
        }
    }
}

fn twin() -> Option<&'static Object> {
    if TWIN.get().is_none() {
        let class = api().function_class;
        let size_of_class = lookup::member(api().class_class, "__sizeof__")?;
        let words = size_of_class.call(&[class])?.as_number()? / WORD;
        // SAFETY: the class has that size, and the copy is never freed.
        TWIN.set(unsafe {
            let copy = std::slice::from_raw_parts(class.field::<usize>(0), words).to_vec();
            &*copy.leak().as_mut_ptr().cast()
        });
    }
    TWIN.get()
}

/// `pickle` and `copy` go by an object's exact class, and find the twin through `copyreg`. They then
/// save its function by name, as they would any other.
pub fn teach_pickle(copyreg: &Object) -> Option<()> {
    let by_name = object::builtin(|arguments| arguments.first()?.attribute("__qualname__"))?;
    lookup::member(copyreg, "dispatch_table")?.set_entry(TWIN.get()?, &by_name)
}
