//! Pairs the end of each annotated call with its start.
//!
//! An end may come without a start: its code was chosen while it ran, or it began before a fork.

use super::ranges::{self, Label};
use nvtx_headers::RangeId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;

#[derive(Clone, Copy)]
struct Running {
    /// The address of the code or of the callable.
    callee: usize,
    label: Label,
    has_range: bool,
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

pub fn enter(callee: usize, label: Label) {
    with_running(|running| {
        // A compiled callable that runs the function from which it was made is still one call.
        let is_same_call = |outer: &Running| outer.label == label && outer.callee != callee;
        let has_range = !running.last().is_some_and(is_same_call);
        running.push(Running { callee, label, has_range });
        if has_range {
            label.push();
        }
    });
}

/// Calls that began later end too. There are such calls only where greenlets take turns on a thread.
pub fn leave(callee: usize) {
    with_running(|running| {
        let Some(position) = running.iter().rposition(|call| call.callee == callee) else { return };
        let ended = running.drain(position..).rev();
        ended.filter(|call| call.has_range).for_each(|call| call.label.pop());
    });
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
