//! Stands in for the functions with which a client takes CUPTI over.
//!
//! CUPTI serves one client, and tells it nothing when another comes. The newcomer fails, or gets
//! buffers that are not its own. So we must know of its first call before CUPTI does.

use super::activity_records::FORCED;
use super::library::{Library, is_in_own_call};
use super::{Libraries, loader};
use crate::other_clients::ClientCall;
use std::path::Path;
use std::sync::OnceLock;

/// Each of the functions takes at most four numbers or pointers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;
/// Gets each call of another client, and must make it, once, through the closure.
pub type Mediator = fn(ClientCall, &dyn Fn() -> u32) -> u32;

/// What a call is, given its first argument.
type Meaning = fn(usize) -> ClientCall;

const FUNCTIONS: [(&str, Meaning, Function); 15] = [
    ("cuptiSubscribe", |_| ClientCall::Subscribe, stand_in::<0>),
    ("cuptiSubscribe_v2", |_| ClientCall::Subscribe, stand_in::<1>),
    ("cuptiUnsubscribe", |_| ClientCall::Unsubscribe, stand_in::<2>),
    ("cuptiActivityRegisterCallbacks", |_| ClientCall::Begin, stand_in::<3>),
    ("cuptiProfilerInitialize", |_| ClientCall::Begin, stand_in::<4>),
    ("cuptiActivitySetAttribute", |_| ClientCall::Configure, stand_in::<5>),
    ("cuptiActivityRegisterTimestampCallback", set_clock, stand_in::<6>),
    ("cuptiActivityEnable", |kind| ClientCall::Enable(kind as u32), stand_in::<7>),
    ("cuptiActivityDisable", |kind| ClientCall::Disable(kind as u32), stand_in::<8>),
    (
        "cuptiActivityFlushAll",
        |flags| ClientCall::Flush { is_forced: flags as u32 & FORCED != 0 },
        stand_in::<9>,
    ),
    ("cuptiFinalize", |_| ClientCall::Finalize, stand_in::<10>),
    // A process cannot go back to the older functions after these, and the client's own layout of
    // records may stay in force, which we would misread.
    ("cuptiActivityRegisterCallbacks_v2", |_| ClientCall::TakeForGood, stand_in::<11>),
    ("cuptiActivitySetAttribute_v2", |_| ClientCall::TakeForGood, stand_in::<12>),
    ("cuptiActivityEnable_v2", |_| ClientCall::TakeForGood, stand_in::<13>),
    ("cuptiActivityEnableAndDump_v2", |_| ClientCall::TakeForGood, stand_in::<14>),
];

/// CUPTI would go on calling the clock for our records, so its code must stay. Code that lies in no
/// library, as a function of Python's `ctypes` does, may be freed at any time.
fn set_clock(address: usize) -> ClientCall {
    match loader::keep_loaded(address) {
        true => ClientCall::SetClock(address),
        false => ClientCall::TakeForGood,
    }
}

static REAL: OnceLock<(Mediator, [Option<Function>; FUNCTIONS.len()])> = OnceLock::new();

unsafe extern "C" fn stand_in<const INDEX: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
    let (mediator, real) = REAL.get().expect("it is set before any call is redirected");
    // SAFETY: the caller's arguments go to the function that it meant.
    let call = || real[INDEX].map_or(0, |real| unsafe { real(a, b, c, d) });
    if is_in_own_call() { call() } else { mediator(FUNCTIONS[INDEX].1(a), &call) }
}

impl Libraries {
    pub fn mediate_other_clients(&self, mediator: Mediator) {
        if let Ok(cupti) = self.cupti() {
            install(cupti, mediator);
        }
    }
}

/// The same if the program has loaded this CUPTI, which it does not call. So it needs no driver.
pub fn mediate_if_loaded(cupti: &Path, mediator: Mediator) {
    if let Some(cupti) = Library::if_loaded(cupti) {
        install(&cupti, mediator);
    }
}

fn install(cupti: &Library, mediator: Mediator) {
    if REAL.get().is_some() {
        return;
    }
    // SAFETY: each function has at most the arguments of `Function`, all passed in registers.
    let real = FUNCTIONS.map(|(name, ..)| unsafe { cupti.function::<Function>(name) }.ok());
    let pair = |(real, (.., stand_in)): (&Option<Function>, (_, _, Function))| {
        Some(((*real)? as usize, stand_in as usize))
    };
    if REAL.set((mediator, real)).is_ok() {
        // SAFETY: the same, and this library is never unloaded.
        unsafe { loader::redirect(&Vec::from_iter(real.iter().zip(FUNCTIONS).filter_map(pair))) };
    }
}
