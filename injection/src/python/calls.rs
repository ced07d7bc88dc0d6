//! Pairs the end of each annotated call with its start.
//!
//! An end may come without a start: its code was chosen while it ran, or it began before a fork.

use super::greenlets;
use super::object::Object;
use super::ranges::{self, Label};
use nvtx_headers::RangeId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// What runs, and in which of the thread's stacks.
#[derive(Clone, Copy, PartialEq)]
pub struct Callee {
    /// The address of the code or of the callable.
    address: usize,
    greenlet: Option<usize>,
}

impl Callee {
    pub fn here(object: &Object) -> Self {
        Self { address: object.address(), greenlet: greenlets::current() }
    }
}

#[derive(Clone, Copy)]
enum Range {
    None,
    Pushed,
    /// Greenlets take turns on a thread, so their calls do not nest.
    Started(RangeId),
}

#[derive(Clone, Copy)]
struct Running {
    callee: Callee,
    label: Label,
    range: Range,
}

thread_local! {
    // Python's calls never come from `malloc` or a signal handler, so a first use may allocate.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
}

/// The ranges of unfinished coroutines, by the address of their frames. Under the GIL nobody waits
/// for this lock, and without the GIL Python lets every thread leave it before a fork.
static COROUTINES: Mutex<BTreeMap<usize, RangeId>> = Mutex::new(BTreeMap::new());

fn with_running(change: impl FnOnce(&mut Vec<Running>)) {
    // It fails while the thread ends.
    let _ = RUNNING.try_with(|running| change(&mut running.borrow_mut()));
}

pub fn enter(callee: Callee, label: Label) {
    with_running(|running| {
        // A compiled callable that runs the function from which it was made is still one call.
        let is_same_call = running.last().is_some_and(|outer| {
            outer.label == label
                && outer.callee.greenlet == callee.greenlet
                && outer.callee.address != callee.address
        });
        let range = match callee.greenlet {
            _ if is_same_call => Range::None,
            Some(_) => Range::Started(label.start()),
            None => {
                label.push();
                Range::Pushed
            }
        };
        running.push(Running { callee, label, range });
    });
}

pub fn leave(callee: Callee) {
    with_running(|running| {
        let Some(position) = running.iter().rposition(|call| call.callee == callee) else { return };
        let call = running.remove(position);
        match call.range {
            Range::None => {}
            Range::Pushed => call.label.pop(),
            Range::Started(range) => ranges::end(range),
        }
    });
}

/// Makes a call of code or of a callable inside its range.
pub fn within<T: Copy>(object: &Object, label: Label, run: impl FnOnce() -> T) -> T {
    let callee = Callee::here(object);
    enter(callee, label);
    let result = run();
    leave(callee);
    result
}

/// Does nothing if the coroutine has a range already.
pub fn run_coroutine(frame: usize, label: Label) {
    if let Ok(mut coroutines) = COROUTINES.lock() {
        coroutines.entry(frame).or_insert_with(|| label.start());
    }
}

pub fn finish_coroutine(frame: usize) {
    if let Some(range) = COROUTINES.lock().ok().and_then(|mut all| all.remove(&frame)) {
        ranges::end(range);
    }
}

/// In a forked child, whose parent's start/end ranges are not its own.
pub fn forget_coroutines() {
    if let Ok(mut coroutines) = COROUTINES.try_lock() {
        coroutines.clear();
    }
}
