//! Has PyTorch give each operator a range, as `emit_nvtx` does.
//!
//! A thread can have only one profiler. So ours makes way while the program's own runs, and the program
//! is told that none is on.

use crate::os::AtomicRef;
use crate::python::api::api;
use crate::python::call_hook::{Call, Outcome, hook_every_call};
use crate::python::lookup::{self, at_path};
use crate::python::object::{self, Object};
use nvtx_store::launcher::{self, Annotation};
use std::cell::Cell;

/// Functions of `torch._C._autograd`.
const STARTERS: [&str; 3] = ["_prepare_profiler", "_enable_profiler", "_enable_profiler_legacy"];
const STOPPERS: [&str; 2] = ["_disable_profiler", "_disable_profiler_legacy"];

struct Profiler {
    enable: &'static Object,
    disable: &'static Object,
    configuration: &'static Object,
    /// What `_profiler_type` says when none is on.
    no_type: &'static Object,
}

/// On this thread. A forked child inherits both the state and the profiler.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Ours was never on, or is being switched.
    Off,
    On,
    MakingWay,
}

static PROFILER: AtomicRef<Profiler> = AtomicRef::new();

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Off) };
}

pub fn start(torch: &Object, with_shapes: bool) -> Option<()> {
    let has = |path| at_path(torch, path).is_some_and(|version| !version.is(api().none));
    if !has("version.cuda") && !has("version.hip") {
        let problem = "operators are not annotated, since this build of PyTorch has no NVTX";
        launcher::tell(Annotation::Problem(problem.into()));
        return Some(());
    }
    if PROFILER.get().is_some() {
        return Some(());
    }
    let functions = at_path(torch, "_C._autograd")?;
    let function = |name| Some(lookup::member(&functions, name)?.keep());
    PROFILER.set(Box::leak(Box::new(Profiler {
        enable: function("_enable_profiler")?,
        disable: function("_disable_profiler")?,
        configuration: configuration(torch, with_shapes)?,
        no_type: function("_profiler_type")?.call(&[])?.keep(),
    })));
    for starter in STARTERS.into_iter().filter_map(function) {
        hook_every_call(starter, &start_theirs)?;
    }
    for stopper in STOPPERS.into_iter().filter_map(function) {
        hook_every_call(stopper, &stop_theirs)?;
    }
    hook_every_call(function("_profiler_enabled")?, &|call| answer(call, Some(api().falsehood)))?;
    hook_every_call(function("_profiler_type")?, &|call| {
        answer(call, PROFILER.get().map(|profiler| profiler.no_type))
    })?;
    switch_on()
}

fn configuration(torch: &Object, with_shapes: bool) -> Option<&'static Object> {
    let classes = at_path(torch, "_C._profiler")?;
    let nvtx = at_path(&classes, "ProfilerState.NVTX")?;
    let experimental = lookup::member(&classes, "_ExperimentalConfig")?.call(&[])?;
    let off = api().falsehood;
    let shapes = if with_shapes { api().truth } else { off };
    // The others are memory, stacks, FLOPs and modules.
    let arguments = [&*nvtx, shapes, off, off, off, off, &*experimental];
    Some(lookup::member(&classes, "ProfilerConfig")?.call(&arguments)?.keep())
}

fn switch_on() -> Option<()> {
    let profiler = PROFILER.get()?;
    STATE.set(State::Off);
    profiler.enable.call(&[profiler.configuration, &*object::empty_set()?])?;
    STATE.set(State::On);
    Some(())
}

/// Also for the program's end, since PyTorch warns of a profiler that is left on.
pub fn make_way() {
    if STATE.get() == State::On
        && let Some(profiler) = PROFILER.get()
    {
        STATE.set(State::Off);
        profiler.disable.call(&[]);
        STATE.set(State::MakingWay);
    }
}

fn start_theirs(call: &Call) -> Outcome {
    make_way();
    call.run()
}

fn stop_theirs(call: &Call) -> Outcome {
    make_way();
    let outcome = call.run();
    if STATE.get() == State::MakingWay && outcome.value().is_some() {
        switch_on();
    }
    outcome
}

/// Answers a question about the profiler as PyTorch would without ours.
fn answer(call: &Call, without_ours: Option<&Object>) -> Outcome {
    match without_ours.filter(|_| STATE.get() == State::On) {
        Some(value) => Outcome::returning(value.retained()),
        None => call.run(),
    }
}
