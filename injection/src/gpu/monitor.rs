//! Attaches to CUDA once the program has started it, and runs the thread that follows the window,
//! flushes CUPTI's buffers and samples the devices.

use super::activity::TraceWriter;
use super::warning::warn_unavailable;
use super::{devices, pm_sampling, profiler_api, telemetry};
use crate::config;
use crate::os::{self, AtomicRef, Worker};
use crate::thread_state::{self, with_recorder};
use nvtx_devices::telemetry::Telemetry;
use nvtx_devices::{Arrival, Gpu, MetricsError, PmRequest};
use nvtx_protocol::gpu::GpuName;
use nvtx_protocol::record::Record;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

const FLUSH_INTERVAL: Duration = Duration::from_millis(100);
/// How often we look whether something outside the process has opened the window.
const WINDOW_POLL: Duration = Duration::from_millis(10);
/// Tracing starts this long before a `delay` ends, and goes on this long after a window closes,
/// since switching it takes milliseconds.
const WINDOW_MARGIN: Duration = Duration::from_millis(100);
/// How often we check whether the program has started CUDA, where the driver will not call us.
const DRIVER_POLL: Duration = Duration::from_millis(5);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static MONITOR: AtomicRef<GpuMonitor> = AtomicRef::new();

#[derive(Default)]
struct GpuMonitor {
    /// The process that made it. A forked child must not use its parent's.
    pid: u32,
    has_driver: AtomicBool,
    has_thread: AtomicBool,
    gpu: OnceLock<&'static Gpu>,
    is_tracing: AtomicBool,
    /// A capture has begun since the last poll. It may have ended too.
    has_captured: AtomicBool,
    is_closed: AtomicBool,
    /// Locked during each poll, so that the last poll, at exit, does not overlap another.
    polled: Mutex<Polled>,
}

#[derive(Default)]
struct Polled {
    has_described_devices: bool,
    has_late_exit_handler: bool,
    last_open: Option<Instant>,
    last_flush: Option<Instant>,
    last_reading: Option<Instant>,
    telemetry: Option<Result<Telemetry, ()>>,
    pm_request: Option<PmRequest>,
}

/// Whether `interval` has passed since `last`, which it then sets.
fn is_due(last: &mut Option<Instant>, interval: Duration) -> bool {
    let is_due = last.is_none_or(|last| last.elapsed() >= interval);
    *last = is_due.then(Instant::now).or(*last);
    is_due
}

fn monitor() -> Option<&'static GpuMonitor> {
    MONITOR.get().filter(|monitor| monitor.pid == std::process::id())
}

/// Called at the first NVTX call, and with `by_driver` as CUDA starts. Call it with signals
/// blocked.
pub fn start(by_driver: bool) {
    let settings = config::settings();
    if !settings.needs_driver() {
        return;
    }
    thread_state::process();
    let driver = match nvtx_devices::driver() {
        Ok(driver) => driver,
        // A worker that is forked after CUDA has started cannot use it, so it has no work to miss.
        Err(MetricsError::Forked) => return,
        Err(error) => return warn_unless_only_measuring("nothing of the GPU is recorded", &error),
    };
    let monitor = monitor().unwrap_or_else(|| {
        let new =
            Box::leak(Box::new(GpuMonitor { pid: std::process::id(), ..GpuMonitor::default() }));
        MONITOR.set(new);
        new
    });
    let [ours, drivers] = ["NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH"].map(std::env::var_os);
    if by_driver {
        monitor.attach(Arrival::WithDriver);
    } else if driver.device_count().is_ok() {
        monitor.attach(Arrival::Later);
    } else {
        if settings.needs_cupti() {
            nvtx_devices::watch_other_clients(settings.cupti_path.as_deref());
        }
        if ours == drivers {
            // The driver will call us. No thread until then, so that the program may still fork.
            return;
        }
    }
    if !monitor.has_thread.swap(true, AcqRel) {
        os::spawn(monitor);
    }
}

/// CUPTI, if it is recording this process's work.
pub fn tracing() -> Option<&'static Gpu> {
    monitor().filter(|monitor| monitor.is_tracing.load(Acquire))?.gpu.get().copied()
}

/// A range that cannot be measured gives its own warning.
fn warn_unless_only_measuring(what: &str, error: &MetricsError) {
    let settings = config::settings();
    if settings.gpu_activity
        || settings.gpu_telemetry_ns.is_some()
        || settings.pm_sampling.is_some()
        || settings.filter.follows_profiler_api()
    {
        warn_unavailable(what, error);
    }
}

/// Tracing must be on before the capture's first launch. The next poll reports any error.
fn on_capture() {
    monitor().inspect(|monitor| monitor.has_captured.store(true, Release));
    os::with_signals_blocked(|| tracing().map(|gpu| gpu.trace(true)));
}

pub fn write_name(device: u32, stream: Option<u32>, name: String) {
    if config::settings().needs_driver() {
        with_recorder((), |recorder| {
            recorder.write_metadata(&Record::GpuName(GpuName {
                device,
                stream,
                name,
                ..GpuName::default()
            }))
        });
    }
}

impl GpuMonitor {
    fn attach(&self, arrival: Arrival) {
        if self.has_driver.swap(true, AcqRel) {
            return;
        }
        let settings = config::settings();
        let attach = || {
            let gpu = *self.gpu.get_or_init({
                let gpu = Gpu::attach(settings.cupti_path.as_deref(), arrival)?;
                move || gpu
            });
            if settings.filter.follows_profiler_api() {
                let _ = gpu.on_profiler_api.set(profiler_api::follow);
            }
            if let Some(process) = thread_state::process().filter(|_| settings.gpu_activity) {
                gpu.observe(&TraceWriter)?;
                gpu.trace(process.window.is_open())?;
                self.is_tracing.store(true, Release);
                let _ = process.window.on_capture.set(on_capture);
                // An empty record tells the viewer that GPU work is being recorded.
                with_recorder((), |recorder| {
                    recorder.write_metadata(&Record::Launches(Vec::new()))
                });
            }
            Ok(())
        };
        if let Some(Err(error)) = settings.needs_cupti().then(attach) {
            let losses = [
                (settings.gpu_activity, "GPU work is not recorded"),
                (settings.filter.follows_profiler_api(), "cudaProfilerStart cannot be seen"),
                (settings.pm_sampling.is_some(), "the GPUs' counters are not sampled"),
            ];
            losses
                .iter()
                .find(|(is_asked, _)| *is_asked)
                .inspect(|(_, what)| warn_unavailable(what, &error));
        }
        // Exit handlers run in reverse order, so ours runs while CUDA still works.
        os::at_exit(at_exit);
    }

    /// Returns false, and does nothing, if another poll is under way.
    fn poll(&self, is_last: bool) -> bool {
        let Ok(mut polled) = self.polled.try_lock() else { return false };
        let (Ok(driver), false) =
            (nvtx_devices::driver(), self.is_closed.load(Acquire) && !is_last)
        else {
            return true;
        };
        if !std::mem::replace(&mut polled.has_described_devices, true) {
            devices::describe(driver);
            polled.pm_request = pm_sampling::request();
        }
        self.gpu.get().inspect(|gpu| self.poll_cupti(gpu, &mut polled, is_last));
        let interval = config::settings().gpu_telemetry_ns.map(Duration::from_nanos);
        if interval.is_some_and(|interval| is_due(&mut polled.last_reading, interval) || is_last)
            && let Ok(telemetry) = polled.telemetry.get_or_insert_with(telemetry::open)
        {
            telemetry::sample(telemetry);
        }
        true
    }

    fn poll_cupti(&self, gpu: &Gpu, polled: &mut Polled, is_last: bool) {
        let Some(process) = thread_state::process() else { return };
        let is_open = || process.window.is_open_within(WINDOW_MARGIN.as_nanos() as u64);
        if self.has_captured.swap(false, AcqRel) || is_open() {
            polled.last_open = Some(Instant::now());
        }
        let is_wanted = polled.last_open.is_some_and(|then| then.elapsed() < WINDOW_MARGIN);
        let flushes = is_due(&mut polled.last_flush, FLUSH_INTERVAL);
        if let Some(request) = polled.pm_request.as_ref()
            && !pm_sampling::poll(process, gpu, request, is_wanted && !is_last)
        {
            polled.pm_request = None;
        }
        let outcome = if is_last {
            gpu.close()
        } else {
            gpu.tend();
            // A capture may begin just as tracing is switched off.
            let switched = gpu.trace(is_wanted).and_then(|()| gpu.trace(is_wanted || is_open()));
            switched.and_then(|()| if flushes { gpu.flush() } else { Ok(()) })
        };
        if let Some(error) = outcome.err().filter(|_| self.is_tracing.load(Acquire)) {
            warn_unavailable("some GPU work is not recorded", &error);
        }
        // CUPTI adds exit handlers as it starts on the counters, and ours must run before those.
        if !is_last && !polled.has_late_exit_handler && gpu.has_used_counters() {
            polled.has_late_exit_handler = true;
            os::at_exit(at_exit);
        }
    }
}

extern "C" fn at_exit() {
    os::with_signals_blocked(|| {
        let monitor = monitor().filter(|monitor| !monitor.is_closed.swap(true, AcqRel))?;
        let began = Instant::now();
        while !monitor.poll(true) && began.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(())
    });
}

impl Worker for GpuMonitor {
    const NAME: &'static std::ffi::CStr = c"nvtx-gpu";

    fn run(&self) {
        while !nvtx_devices::driver().is_ok_and(|driver| driver.device_count().is_ok()) {
            if os::is_last_thread() {
                return;
            }
            std::thread::sleep(DRIVER_POLL);
        }
        self.attach(Arrival::Later);
        let readings =
            config::settings().gpu_telemetry_ns.map_or(WINDOW_POLL, Duration::from_nanos);
        // A whole number of pauses makes one interval of the readings.
        let pause = readings.div_f64(readings.div_duration_f64(WINDOW_POLL).ceil());
        while !self.is_closed.load(Acquire) && !os::is_last_thread() {
            self.poll(false);
            std::thread::sleep(pause);
        }
    }
}
