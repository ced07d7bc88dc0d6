//! Sees the calls of chosen code through `sys.monitoring`, which came with Python 3.12.
//!
//! Each code object reports its first start. If no pattern names it, it is told to report no more, and
//! runs at full speed from then on.

use super::calls::Callee;
use super::code_mark::{Mark, mark_of, reserve_slot};
use super::object::{self, Callback, Object, Owned};
use super::{calls, lookup, patterns};
use crate::os::AtomicRef;

/// Python sets 0, 1, 2 and 5 aside for debuggers, coverage, profilers and optimizers.
const TOOL: usize = 4;
/// Python has the last two only for all code at once.
const EVENTS_OF_ALL_CODE: [(&str, Callback); 3] =
    [("PY_START", on_start), ("PY_THROW", on_resume), ("PY_UNWIND", on_finish)];
const EVENTS_OF_CHOSEN_CODE: [(&str, Callback); 3] =
    [("PY_RESUME", on_resume), ("PY_YIELD", on_yield), ("PY_RETURN", on_finish)];

static MONITORING: AtomicRef<Object> = AtomicRef::new();

fn member(name: &str) -> Option<Owned> {
    lookup::member(MONITORING.get()?, name)
}

/// Calls a function of `sys.monitoring` for our tool.
fn as_tool(function: &str, arguments: &[&Object]) -> Option<()> {
    let tool = object::number(TOOL)?;
    member(function)?.call(&[&[&*tool], arguments].concat()).map(drop)
}

fn event(name: &str) -> Option<Owned> {
    member("events")?.attribute(name)
}

fn event_set(events: [(&str, Callback); 3]) -> Option<Owned> {
    let bits = events.iter().map(|(name, _)| event(name)?.as_number());
    object::number(bits.sum::<Option<usize>>()?)
}

pub fn watch() -> Option<()> {
    reserve_slot()?;
    MONITORING.set(lookup::member(&*lookup::module("sys")?, "monitoring")?.keep());
    as_tool("use_tool_id", &[&*object::text("nvtx-viewer")?])?;
    for (name, callback) in EVENTS_OF_ALL_CODE.into_iter().chain(EVENTS_OF_CHOSEN_CODE) {
        as_tool("register_callback", &[&*event(name)?, &*object::builtin(callback)?])?;
    }
    as_tool("set_events", &[&*event_set(EVENTS_OF_ALL_CODE)?])
}

fn on_start(arguments: &[&Object]) -> Option<Owned> {
    let code = arguments.first()?;
    let mut mark = mark_of(code);
    if mark == Mark::Undecided {
        mark = patterns::decide(code, &*object::running_globals()?);
        if mark != Mark::LeftOut {
            as_tool("set_local_events", &[code, &*event_set(EVENTS_OF_CHOSEN_CODE)?]);
        }
    }
    if mark == Mark::LeftOut {
        return member("DISABLE");
    }
    run(code, mark)
}

fn on_resume(arguments: &[&Object]) -> Option<Owned> {
    let code = arguments.first()?;
    run(code, mark_of(code))
}

fn run(code: &Object, mark: Mark) -> Option<Owned> {
    match mark {
        Mark::Function(label) => calls::enter(Callee::here(code), label),
        Mark::Coroutine(label) => calls::run_coroutine(object::running_frame()?.address(), label),
        Mark::Undecided | Mark::LeftOut => {}
    }
    None
}

fn on_yield(arguments: &[&Object]) -> Option<Owned> {
    let code = arguments.first()?;
    if let Mark::Function(_) = mark_of(code) {
        calls::leave(Callee::here(code));
    }
    None
}

fn on_finish(arguments: &[&Object]) -> Option<Owned> {
    let code = arguments.first()?;
    match mark_of(code) {
        Mark::Function(_) => calls::leave(Callee::here(code)),
        Mark::Coroutine(_) => calls::finish_coroutine(object::running_frame()?.address()),
        Mark::Undecided | Mark::LeftOut => {}
    }
    None
}
