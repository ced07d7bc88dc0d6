//! A range for the end of a backward pass, in which `DistributedDataParallel` waits for its gradients.
//!
//! That is C++ which calls no function of Python's. A hook on the autograd graph would be the
//! program's to see, so the calls of the C++ function are sent through a stand-in.

use super::steps::DOMAIN;
use crate::python::ranges::{Label, LazyLabel};
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

const LIBRARY: &CStr = c"libtorch_cpu.so";
/// `void c10d::Reducer::finalize_backward()`. The name holds its arguments, so they cannot change.
const FINALIZE_BACKWARD: &CStr = c"_ZN4c10d7Reducer17finalize_backwardEv";

type Method = unsafe extern "C-unwind" fn(*mut c_void);

static WAIT: LazyLabel = LazyLabel::new(DOMAIN, "all_reduce gradients");
static REAL: OnceLock<Method> = OnceLock::new();

thread_local! {
    static OPEN: Cell<Option<Label>> = const { Cell::new(None) };
}

/// Ends the thread's range, if it has one. An exception of C++ passes the stand-in by and leaves it
/// open, as when another rank has died.
pub fn end_wait() {
    if let Some(label) = OPEN.take() {
        label.pop();
    }
}

unsafe extern "C-unwind" fn finalize_backward(reducer: *mut c_void) {
    let Some(real) = REAL.get() else { return };
    end_wait();
    OPEN.set(WAIT.get().inspect(|label| label.push()));
    // SAFETY: the caller's argument goes to the function that it meant.
    unsafe { real(reducer) };
    end_wait();
}

/// `None` if this PyTorch lacks the function.
pub fn hook() -> Option<()> {
    // SAFETY: with these flags nothing is loaded. The handle is never closed, so the function stays.
    let real = unsafe {
        let library = libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let found = (!library.is_null()).then(|| libc::dlsym(library, FINALIZE_BACKWARD.as_ptr()));
        libc::dlerror();
        std::mem::transmute::<*mut c_void, Option<Method>>(found?)?
    };
    if REAL.set(real).is_ok() {
        let stand_in: Method = finalize_backward;
        // SAFETY: both take only the object, and this library is never unloaded.
        unsafe { nvtx_devices::nvidia::redirect(&[(real as usize, stand_in as usize)]) };
    }
    Some(())
}
