//! Triton's profiler points NVTX at its own CUPTI, by the variable that names this library.

use crate::os::{self, AtomicRef};
use crate::thread_state::{self, with_recorder};
use std::ffi::OsString;

const VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// The variable's value when this library was first called.
static FIRST_VALUE: AtomicRef<Option<OsString>> = AtomicRef::new();

pub fn remember_variable() {
    if FIRST_VALUE.get().is_none() {
        FIRST_VALUE.set(Box::leak(Box::new(std::env::var_os(VARIABLE))));
    }
}

/// Call it at exit. Proton overwrites the variable as a session starts and then unsets it, so it
/// still differs by then, and no thread of ours need read it beside the program's `setenv`.
pub fn warn_if_variable_changed() {
    let Some(first) = FIRST_VALUE.get().filter(|_| thread_state::started_process().is_some())
    else {
        return;
    };
    let has_changed = || *first != std::env::var_os(VARIABLE) && nvtx_devices::has_proton();
    if os::with_signals_blocked(has_changed) == Some(true) {
        let message = format!(
            "Proton has changed {VARIABLE}, so libraries and processes that first used NVTX after \
             that are not recorded; set TRITON_ENABLE_NVTX=0"
        );
        with_recorder((), |recorder| recorder.warn_once("nvtx_redirected", message));
    }
}
