//! Writes the program's calls to CUDA into the trace, each as it returns.
//!
//! CUPTI could record them itself, but would hold them back with the work that they launched. This
//! way a kill loses none, and their times are those of pushes and pops.

use super::names;
use crate::os;
use crate::process::Process;
use crate::thread_state::with_recorder;
use nvtx_devices::activity::ApiCall;
use nvtx_protocol::gpu::Launch;
use nvtx_protocol::record::Record;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Threads may note their calls out of order by this many.
const DISORDER: i32 = 64;

/// The correlation id of the latest call that began inside the window.
static LATEST: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
struct OpenCall {
    correlation: u32,
    start: u64,
    /// What a call of the driver inside it has launched.
    kernel: Option<u32>,
}

thread_local! {
    /// The thread's call of the driver, and its call of the runtime.
    static OPEN: [Cell<Option<OpenCall>>; 2] = const { [const { Cell::new(None) }; 2] };
    static TID: Cell<u32> = const { Cell::new(0) };
}

pub fn note(process: &Process, call: &ApiCall) {
    let &ApiCall { function, correlation, is_runtime, is_return, launched } = call;
    OPEN.with(|open| {
        let (own, of_runtime) = (&open[usize::from(is_runtime)], &open[1]);
        let matching = |open: Option<OpenCall>| open.filter(|open| open.correlation == correlation);
        let name = |text| names::number(text, process.limits.name_bytes);
        if let Some(outer) = matching(of_runtime.get()).filter(|_| !is_runtime) {
            of_runtime
                .set(Some(OpenCall { kernel: launched.and_then(name).or(outer.kernel), ..outer }));
        } else if !is_return {
            let is_recorded = process.window.is_open();
            is_recorded.then(|| LATEST.store(correlation, Relaxed));
            own.set(is_recorded.then(|| OpenCall {
                correlation,
                start: process.clock.now(),
                kernel: None,
            }));
        } else if let Some(OpenCall { start, kernel, .. }) = matching(own.take()) {
            let length = process.clock.now().saturating_sub(start);
            let (name, kernel) = (name(function), launched.and_then(name).or(kernel));
            if TID.get() == 0 {
                TID.set(os::thread_id());
            }
            let launch = Launch { correlation, tid: TID.get(), start, length, name, kernel };
            let needs = [name, kernel.or(name)].map(|number| number.unwrap_or(u32::MAX));
            with_recorder((), |recorder| {
                recorder.write_aux_event(0, &needs, |_| Record::Launches(vec![launch]))
            });
        }
    });
}

/// Whether a call came well after the last one inside the window.
pub fn is_after_window(process: &Process, correlation: u32) -> bool {
    correlation.wrapping_sub(LATEST.load(Relaxed)) as i32 > DISORDER && !process.window.is_open()
}
