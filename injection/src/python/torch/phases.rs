//! Turns the calls of PyTorch's functions into the phases of each thread's steps, and writes their ranges.

use super::steps::{Circumstances, DOMAIN, NAMES, Range, Steps, Write};
use super::{memory, reducer};
use crate::entry::torch_allocator;
use crate::os::{self, AtomicRef};
use crate::python::api::api;
use crate::python::call_hook::{Call, Outcome};
use crate::python::object::Object;
use crate::python::ranges::{LazyLabel, Time};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

const fn label_of(range: Range) -> LazyLabel {
    LazyLabel::new(DOMAIN, NAMES[range as usize])
}

/// In the order of [`Range`].
static LABELS: [LazyLabel; NAMES.len()] = [
    label_of(Range::Step),
    label_of(Range::EvalStep),
    label_of(Range::Data),
    label_of(Range::Forward),
    label_of(Range::Loss),
    label_of(Range::Backward),
    label_of(Range::Optimizer),
    label_of(Range::Fetch),
];
/// Any of them serves where only the domain matters.
static STEP: &LazyLabel = &LABELS[Range::Step as usize];

static IS_GRAD_ENABLED: AtomicRef<Object> = AtomicRef::new();
static NAMES_MODULES: AtomicBool = AtomicBool::new(false);
static OPTIMIZERS: AtomicU32 = AtomicU32::new(0);
/// A step's payload is its number, so that the end of a trace tells how many there were.
static STEPS_BEGUN: AtomicU64 = AtomicU64::new(0);
/// Those of the main thread. Modules that autograd's threads run again meanwhile make no forward pass.
static BACKWARD_PASSES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    // Python's calls never come from `malloc` or a signal handler, so a first use may allocate.
    static STEPS: Cell<Steps> = Cell::default();
    static IS_MAIN: Cell<Option<bool>> = const { Cell::new(None) };
    static IS_IN_COMPILER: Cell<bool> = const { Cell::new(false) };
}

pub fn prepare(is_grad_enabled: &'static Object, names_modules: bool) {
    IS_GRAD_ENABLED.set(is_grad_enabled);
    NAMES_MODULES.store(names_modules, Relaxed);
    // Before PyTorch 2, the steps just have no memory.
    let _ = torch_allocator::listen();
}

pub fn set_optimizer_count(count: u32) {
    OPTIMIZERS.store(count, Relaxed);
}

/// In a forked child, whose parent's ranges are not its own.
pub fn forget_step() {
    STEPS.take();
    IS_MAIN.take();
    STEPS_BEGUN.store(0, Relaxed);
    BACKWARD_PASSES.store(0, Relaxed);
    memory::forget_changes();
}

fn has_gradients() -> bool {
    let answer = IS_GRAD_ENABLED.get().and_then(|function| function.call(&[]));
    answer.is_some_and(|answer| answer.is(api().truth))
}

fn is_main_thread() -> bool {
    let is_main = IS_MAIN.get().unwrap_or_else(|| os::thread_id() == std::process::id());
    IS_MAIN.set(Some(is_main));
    is_main
}

fn helps_backward_pass() -> bool {
    BACKWARD_PASSES.load(Relaxed) > 0 && !is_main_thread()
}

/// Whether a call that begins now is part of something else, and so no phase of its own.
pub fn is_in_phase() -> bool {
    STEPS.get().is_in_phase() || IS_IN_COMPILER.get()
}

/// The compiler and its graphs run modules and backward passes of their own, which are no phases.
pub fn as_compiler(run: impl FnOnce() -> Outcome) -> Outcome {
    let was_in_compiler = IS_IN_COMPILER.replace(true);
    let outcome = run();
    IS_IN_COMPILER.set(was_in_compiler);
    outcome
}

/// The present, for a phase that may be entered later.
pub fn note_time() -> Time {
    STEP.get().map_or(Time::Now, |_| {
        memory::write_changes();
        Time::noted()
    })
}

fn with_steps<T>(time: Time, change: impl FnOnce(&mut Steps, Write) -> T) -> T {
    let mut write = |range: Option<Range>| {
        let Some(label) = LABELS[range.unwrap_or(Range::Step) as usize].get() else { return };
        if let Time::Now = time {
            memory::write_changes();
        }
        match range {
            Some(Range::Step) => label.push_at(time, Some(STEPS_BEGUN.fetch_add(1, Relaxed))),
            Some(_) => label.push_at(time, None),
            None => label.pop_at(time),
        }
    };
    let mut steps = STEPS.get();
    let result = change(&mut steps, &mut write);
    STEPS.set(steps);
    result
}

/// A phase that is under way.
#[derive(Clone, Copy)]
#[must_use]
pub struct Entered {
    phase: Range,
    optimizers: u32,
}

impl Entered {
    pub fn leave(self) {
        with_steps(Time::Now, |steps, write| steps.leave(self.phase, self.optimizers, write));
    }
}

/// `subject` is the address of the module or the optimizer. `None` if the call is part of another phase.
pub fn enter(phase: Range, subject: usize, has_closure: bool, time: Time) -> Option<Entered> {
    if is_in_phase() {
        return None;
    }
    let now = Circumstances {
        subject,
        optimizers: OPTIMIZERS.load(Relaxed),
        has_gradients: has_gradients(),
        is_main_thread: is_main_thread(),
        has_closure,
    };
    let is_phase = with_steps(time, |steps, write| steps.enter(phase, now, write));
    is_phase.then_some(Entered { phase, optimizers: now.optimizers })
}

pub fn end_epoch(was_phase: bool) {
    with_steps(Time::Now, |steps, write| steps.end_epoch(was_phase, write));
}

fn within(entered: Option<Entered>, run: impl FnOnce() -> Outcome) -> Outcome {
    let outcome = run();
    if let Some(entered) = entered {
        entered.leave();
    }
    outcome
}

pub fn run_phase(phase: Range, call: &Call) -> Outcome {
    within(enter(phase, 0, false, Time::Now), || call.run())
}

pub fn run_module(call: &Call) -> Outcome {
    let Some(module) = call.argument(0, "self") else { return call.run() };
    let mut entered = None;
    if !is_in_phase() && !helps_backward_pass() {
        let is_loss = module.class_name().to_bytes().ends_with(b"Loss");
        let phase = if is_loss { Range::Loss } else { Range::Forward };
        entered = enter(phase, module.address(), false, Time::Now);
    }
    within(entered, || {
        let Some(label) = NAMES_MODULES.load(Relaxed).then(|| STEP.get()).flatten() else {
            return call.run();
        };
        label.push_named(module.class_name());
        let outcome = call.run();
        label.pop();
        outcome
    })
}

/// Around a graph of `torch.compile`. Where a function is compiled, its modules are never called, and
/// its graphs are the forward pass.
pub fn run_graph(call: &Call) -> Outcome {
    let is_forward = !is_in_phase()
        && !helps_backward_pass()
        && STEPS.get().expects_forward(has_gradients(), OPTIMIZERS.load(Relaxed));
    let mut entered = None;
    if is_forward {
        entered = enter(Range::Forward, call.callable().address(), false, Time::Now);
    }
    within(entered, || as_compiler(|| call.run()))
}

pub fn run_backward(call: &Call) -> Outcome {
    if helps_backward_pass() {
        return call.run();
    }
    let entered = enter(Range::Backward, 0, false, Time::Now);
    let passes = u32::from(entered.is_some() && is_main_thread());
    within(entered, || {
        BACKWARD_PASSES.fetch_add(passes, Relaxed);
        let outcome = call.run();
        reducer::end_wait();
        BACKWARD_PASSES.fetch_sub(passes, Relaxed);
        outcome
    })
}

pub fn run_optimizer(call: &Call) -> Outcome {
    let optimizer = call.argument(0, "self").map_or(0, Object::address);
    let has_closure = call.argument(1, "closure").is_some_and(|closure| !closure.is(api().none));
    within(enter(Range::Optimizer, optimizer, has_closure, Time::Now), || call.run())
}

/// Around `GradScaler.update`, which ends a step even if the scaler has skipped its optimizer.
pub fn update_scale(call: &Call) -> Outcome {
    let outcome = call.run();
    with_steps(Time::Now, Steps::end_training_step);
    outcome
}

pub fn end_step() {
    with_steps(Time::Now, Steps::end_step);
}
