//! Keeps other tests off the cores while one measures time.
//!
//! Each test holds one lock: shared from its first sandbox or build until its thread ends, or
//! exclusive after `alone`. So only the tests that ask for it run one at a time.

use std::cell::{Cell, RefCell};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static CORES: RwLock<()> = RwLock::new(());

thread_local! {
    static SHARE: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, no other test runs.
pub struct Alone {
    _cores: RwLockWriteGuard<'static, ()>,
}

impl Drop for Alone {
    fn drop(&mut self) {
        IS_ALONE.set(false);
    }
}

/// Waits for the running tests to end, and holds back the next ones.
pub fn alone() -> Alone {
    SHARE.set(None);
    let cores = CORES.write().unwrap_or_else(PoisonError::into_inner);
    IS_ALONE.set(true);
    Alone { _cores: cores }
}

/// Waits until no other test is alone. Call it before taking any other lock, which that test may need.
pub(crate) fn share() {
    // The harness names each test's thread. A thread that a test starts has no name, and must not
    // wait: its test may hold the lock, and be waiting for it.
    let is_test_thread = std::thread::current().name().is_some();
    if is_test_thread && !IS_ALONE.get() {
        SHARE.with_borrow_mut(|share| {
            share.get_or_insert_with(|| CORES.read().unwrap_or_else(PoisonError::into_inner));
        });
    }
}
