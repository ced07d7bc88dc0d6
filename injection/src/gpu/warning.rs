//! Tells the user that part of the GPU's data is missing, and why.

use crate::thread_state::with_recorder;
use nvtx_devices::MetricsError;

pub(super) fn warn_unavailable(what: &str, error: &MetricsError) {
    // `all` asks only for what the machine has.
    if crate::os::with_signals_blocked(|| crate::config::settings().all) == Some(true) {
        return;
    }
    with_recorder((), |recorder| recorder.warn_once("gpu_unavailable", format!("{what}: {error}")));
}
