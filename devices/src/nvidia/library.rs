//! Loads one of NVIDIA's libraries, and calls its functions by name.

use crate::MetricsError;
use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};
use std::cell::Cell;
use std::error::Error;
use std::path::Path;

/// Never closed: NVIDIA's libraries leave threads and exit handlers behind.
pub(super) struct Library(std::mem::ManuallyDrop<unix::Library>);

impl Library {
    pub fn open(path: &Path) -> Result<Self, String> {
        // SAFETY: running the library's constructors is what the user asked for.
        match unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL) } {
            Ok(library) => Ok(Self(std::mem::ManuallyDrop::new(library))),
            Err(error) => Err(error.source().map_or(error.to_string(), ToString::to_string)),
        }
    }

    /// `None` unless the process has it already.
    pub fn if_loaded(path: &Path) -> Option<Self> {
        let flags = RTLD_LAZY | RTLD_LOCAL | libc::RTLD_NOLOAD;
        // SAFETY: nothing is loaded, so no constructor runs.
        let library = unsafe { unix::Library::open(Some(path), flags) }.ok()?;
        Some(Self(std::mem::ManuallyDrop::new(library)))
    }

    /// # Safety
    /// `F` is the type of the function.
    pub unsafe fn function<F: Copy>(&self, name: &'static str) -> Result<F, MetricsError> {
        // SAFETY: the caller's promise. The library stays loaded, so the pointer stays valid.
        unsafe { self.0.get::<F>(name) }
            .map(|symbol| *symbol)
            .map_err(|_| MetricsError::Missing(name))
    }
}

/// Calls a function that takes plain arguments, and gives its name and its status.
macro_rules! invoke {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        $library
            .function::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name))
            .map(|function| (stringify!($name), super::library::as_own(|| function($($argument),*))))
    };
}

thread_local! {
    static IS_IN_OWN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call of ours to NVIDIA's libraries, so that it is not taken for one of the program's.
pub(super) fn as_own<T>(call: impl FnOnce() -> T) -> T {
    let outer = IS_IN_OWN_CALL.replace(true);
    let result = call();
    IS_IN_OWN_CALL.set(outer);
    result
}

pub(super) fn is_in_own_call() -> bool {
    IS_IN_OWN_CALL.get()
}

pub(super) use invoke;

pub(super) fn cupti_result((function, code): (&'static str, u32)) -> Result<(), MetricsError> {
    if code == 0 { Ok(()) } else { Err(MetricsError::of_cupti(function, code)) }
}
