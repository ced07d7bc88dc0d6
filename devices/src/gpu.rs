//! The process's one attachment to CUPTI, which measures ranges, traces work and samples counters.

use crate::activity::{ApiCall, Observer};
use crate::client::{Arrival, Client, PmReceiver};
use crate::context_profiler::ContextProfiler;
use crate::device::{Device, State};
use crate::nvidia::{self, Context, Driver, DriverEvent};
use crate::other_clients::{self, ClientCall, with_others};
use crate::pm_sampler::PmRequest;
use crate::{Catalog, Host, MetricValues, MetricsError, Request, locate, raw_data};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock, TryLockError};
use std::time::{Duration, Instant};

const DEVICES: usize = 64;
/// The program's threads wait no longer than this for one of ours.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Triton's profiler brings a CUPTI of its own, whose calls we cannot see coming.
const PROTON: &str = "/libproton.so";

static DRIVER: OnceLock<Result<Driver, MetricsError>> = OnceLock::new();
static GPU: OnceLock<Result<Gpu, MetricsError>> = OnceLock::new();
/// The pid of the process that began to attach. It is checked before the cells above, so that a
/// forked child never waits for one that its parent was filling.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub struct Gpu {
    pub(crate) driver: &'static Driver,
    pub host: Host,
    client: Mutex<Client>,
    observer: OnceLock<&'static dyn Observer>,
    /// The program's own profiler has CUPTI.
    is_lent: AtomicBool,
    /// Why CUPTI must not be called any more.
    ended: OnceLock<MetricsError>,
    /// Something calls [`Self::tend`], so a session may be kept for the next range.
    is_tended: AtomicBool,
    /// Graph captures under way, during which waiting for the device would break the program.
    captures: AtomicU32,
    has_used_counters: AtomicBool,
    /// Some device has been under kernel replay.
    has_replayed: AtomicBool,
    /// Called with `true` at `cudaProfilerStart`, and with `false` at `cudaProfilerStop`.
    pub on_profiler_api: OnceLock<fn(bool)>,
    devices: [Device; DEVICES],
}

/// A measurement under way. Its device measures nothing else until it is ended.
pub struct GpuMeasurement {
    gpu: &'static Gpu,
    context: Context,
}

/// Whether this process was forked from one that had begun to attach.
fn is_forked() -> bool {
    ![0, std::process::id()].contains(&OWNER.load(Acquire))
}

/// Loads the CUDA driver, without starting it.
pub fn driver() -> Result<&'static Driver, MetricsError> {
    if is_forked() {
        return Err(MetricsError::Forked);
    }
    // Loaded outside the cell. A thread that waits for the cell may hold the dynamic loader's lock,
    // which loading needs.
    let loaded = DRIVER.get().unwrap_or_else(|| {
        let driver = Driver::load();
        DRIVER.get_or_init(|| driver)
    });
    loaded.as_ref().map_err(Clone::clone)
}

/// Whether the program has loaded Triton's profiler.
pub fn has_proton() -> bool {
    nvidia::is_loaded(PROTON)
}

/// Before CUDA starts: from now on, notes what the program's own profiler does with CUPTI.
pub fn watch_other_clients(cupti: Option<&Path>) {
    if let Some(path) = locate::given_or_loaded_cupti(cupti) {
        nvidia::mediate_if_loaded(&path, mediate);
    }
}

/// Makes another client's call, once CUPTI is as that client would find it without us.
fn mediate(call: ClientCall, make: &dyn Fn() -> u32) -> u32 {
    if is_forked() {
        return make();
    }
    with_others(|others| others.before());
    if let Some(Ok(gpu)) = GPU.get()
        && gpu.ended.get().is_none()
        && !matches!(call, ClientCall::Flush { .. })
    {
        let _ = catch_unwind(AssertUnwindSafe(|| gpu.let_go(MetricsError::Lent)));
    }
    let status = make();
    with_others(|others| others.after(call, status == 0));
    status
}

impl Gpu {
    /// For measuring a program's ranges. It uses the calling thread's context, and never starts the
    /// driver or creates a context, which would change how the program behaves.
    pub fn of_current_context(
        cupti: Option<&Path>,
    ) -> Result<(&'static Self, Context), MetricsError> {
        let context = driver()?.current_context()?;
        Ok((Self::attach(cupti, Arrival::Later)?, context))
    }

    /// For a program that asks for a measurement itself, so the driver may be started. Without a
    /// `device` it takes the thread's context, or else the first device.
    pub fn of_device(
        cupti: Option<&Path>,
        device: Option<i32>,
    ) -> Result<(&'static Self, Context), MetricsError> {
        let driver = driver()?;
        driver.start()?;
        let is_meant = |context: &Context| device.is_none_or(|device| device == context.device);
        let context = match driver.current_context().ok().filter(is_meant) {
            Some(context) => context,
            None => driver.primary_context(device.unwrap_or(0))?,
        };
        Ok((Self::attach(cupti, Arrival::Later)?, context))
    }

    /// Loads CUPTI and subscribes to it. Call it only once a driver has answered, or from inside
    /// the driver's start: some CUPTI versions crash without one.
    pub fn attach(cupti: Option<&Path>, arrival: Arrival) -> Result<&'static Self, MetricsError> {
        let driver = driver()?;
        if OWNER.compare_exchange(0, std::process::id(), AcqRel, Acquire).is_ok() {
            let _ = GPU.set(Self::new(driver, cupti, arrival));
        }
        GPU.get().ok_or(MetricsError::Overlap)?.as_ref().map_err(Clone::clone)
    }

    fn new(
        driver: &'static Driver,
        cupti: Option<&Path>,
        arrival: Arrival,
    ) -> Result<Self, MetricsError> {
        if has_proton() {
            return Err(MetricsError::Proton);
        }
        let host = Host::open(&locate::cupti(cupti, driver.major_version())?, true)?;
        let listener = |event: DriverEvent| {
            if let Some(Ok(gpu)) = GPU.get() {
                gpu.on_driver_event(event);
            }
        };
        raw_data::choose_folder();
        host.libraries.mediate_other_clients(mediate);
        let client = Client::new(host.libraries.clone(), listener, arrival)?;
        Ok(Self {
            driver,
            host,
            is_lent: AtomicBool::new(!client.has_hold()),
            client: Mutex::new(client),
            observer: OnceLock::new(),
            ended: OnceLock::new(),
            is_tended: AtomicBool::new(false),
            captures: AtomicU32::new(0),
            has_used_counters: AtomicBool::new(false),
            has_replayed: AtomicBool::new(false),
            on_profiler_api: OnceLock::new(),
            devices: std::array::from_fn(|_| Device::default()),
        })
    }

    fn with_client<T>(
        &self,
        work: impl FnOnce(&mut Client) -> Result<T, MetricsError>,
    ) -> Result<T, MetricsError> {
        let began = Instant::now();
        loop {
            self.ended.get().cloned().map_or(Ok(()), Err)?;
            match self.client.try_lock() {
                Ok(mut client) => return work(&mut client),
                Err(TryLockError::WouldBlock) if began.elapsed() < LONGEST_WAIT => {
                    std::thread::sleep(Duration::from_micros(50))
                }
                Err(_) => return Err(MetricsError::Stuck),
            }
        }
    }

    fn let_go(&self, cause: MetricsError) {
        self.is_lent.store(true, SeqCst);
        self.for_each_device(|state| state.abort(self.driver, cause.clone()));
        if self.with_client(|client| Ok(client.let_go())) == Ok(true) {
            self.observer.get().inspect(|observer| observer.interrupted(&cause));
        }
    }

    fn take_back(&self) -> Result<(), MetricsError> {
        self.with_client(|client| {
            let is_ours = client.take_back()?;
            // Another client may just have begun, and be about to make us let go.
            if is_ours && other_clients::are_done() && self.is_lent.swap(false, SeqCst) {
                // We saw neither the start nor the end of captures meanwhile.
                self.captures.store(0, Relaxed);
            }
            (!self.is_lent.load(SeqCst)).then_some(()).ok_or(MetricsError::Lent)
        })
    }

    /// Call it often, from a thread that is not the program's. It frees counters that lie idle, and
    /// takes CUPTI back from a client that is done.
    pub fn tend(&self) {
        self.is_tended.store(true, Relaxed);
        if self.ended.get().is_none() && has_proton() {
            self.let_go(MetricsError::Proton);
            let _ = self.ended.set(MetricsError::Proton);
        }
        if self.take_back().is_ok() {
            self.devices.iter().for_each(|device| device.free_idle_session(self.driver));
        }
    }

    /// From now on `observer` gets what is traced, once [`Self::trace`] has switched that on.
    pub fn observe(&self, observer: &'static dyn Observer) -> Result<(), MetricsError> {
        self.with_client(|client| client.observe(*self.observer.get_or_init(|| observer)))?;
        if self.is_lent.load(SeqCst) {
            observer.interrupted(&MetricsError::Lent);
        }
        Ok(())
    }

    pub fn trace(&self, is_on: bool) -> Result<(), MetricsError> {
        self.with_client(|client| {
            client.with_tracer(|tracer, subscription| tracer.switch(subscription, is_on))
        })
    }

    /// Has the work that has finished delivered.
    pub fn flush(&self) -> Result<(), MetricsError> {
        self.with_client(|client| client.with_tracer(|tracer, _| tracer.poll()))
    }

    /// Hands over what was sampled since the last call, and from now on samples only `devices`.
    /// After an error it samples none.
    pub fn sample(
        &self,
        request: &PmRequest,
        devices: &[u32],
        receive: PmReceiver,
    ) -> Result<(), MetricsError> {
        if devices.iter().any(|device| self.driver.is_under_mps(*device as i32)) {
            return Err(MetricsError::Mps);
        }
        self.has_used_counters.fetch_or(!devices.is_empty(), Relaxed);
        self.with_client(|client| {
            client.sample(request, devices, receive).inspect_err(|_| client.stop_sampling())
        })
    }

    pub fn has_used_counters(&self) -> bool {
        self.has_used_counters.load(Relaxed)
    }

    /// At exit: has all work delivered, and frees the counters.
    pub fn close(&self) -> Result<(), MetricsError> {
        self.is_tended.store(false, Relaxed);
        self.with_client(|client| client.with_tracer(|tracer, _| tracer.close()))?;
        let release = |state: &mut State| {
            state.open.is_none().then(|| state.abort(self.driver, MetricsError::ContextGone))
        };
        self.devices.iter().for_each(|device| _ = device.try_lock(release));
        Ok(())
    }

    pub fn stream_ids(&self) -> nvidia::StreamIds<'_> {
        nvidia::StreamIds { libraries: &self.host.libraries, driver: self.driver }
    }

    pub fn catalog(&self, context: Context) -> Result<Box<dyn Catalog>, MetricsError> {
        let (chip, availability) =
            self.driver.with_context(context, || self.host.libraries.identify(context))?;
        self.host.catalog(&chip, Some(availability))
    }

    /// Begins to measure. Instances with the same `range` key may share a series of passes. Unknown
    /// names go to `report`, and the rest are measured.
    pub fn begin(
        &'static self,
        context: Context,
        request: &Request,
        range: u64,
        report: &mut dyn FnMut(&MetricsError),
    ) -> Result<GpuMeasurement, MetricsError> {
        let device = self.devices.get(context.device as usize).ok_or(MetricsError::NoDevice)?;
        if self.captures.load(Relaxed) > 0 {
            return Err(MetricsError::Capturing);
        }
        if self.driver.is_under_mps(context.device) {
            return Err(MetricsError::Mps);
        }
        self.take_back()?;
        device.note_begin();
        let begin = |state: &mut State| {
            if self.is_lent.load(SeqCst) {
                return Err(MetricsError::Lent);
            }
            state
                .permanent_error
                .clone()
                .or(state.open.as_ref().map(|_| MetricsError::Overlap))
                .map_or(Ok(()), Err)?;
            if let Some(other) =
                state.profiler.take_if(|profiler| !profiler.is_for(context, request))
            {
                let _ = self.driver.with_context(other.context, || {
                    drop(other);
                    Ok(())
                });
            }
            let begun = self.driver.with_context(context, || {
                let profiler = match &mut state.profiler {
                    Some(profiler) => profiler,
                    none => none.insert(ContextProfiler::new(&self.host, context, request)?),
                };
                profiler.plan().unknown.iter().for_each(&mut *report);
                profiler.claim(range)?;
                // Work that was launched before the range must not be counted in it.
                self.driver.wait_for_device()?;
                if profiler.replays_kernels() {
                    self.has_replayed.store(true, Relaxed);
                    self.with_client(Client::watch_launches)?;
                }
                profiler.begin()?;
                self.has_used_counters.store(true, Relaxed);
                device
                    .replaying
                    .store(if profiler.replays_kernels() { context.handle } else { 0 }, Relaxed);
                Ok(())
            });
            state.permanent_error = begun.clone().err().filter(MetricsError::is_permanent);
            state.open = begun.is_ok().then_some(Ok(()));
            begun.map(|()| GpuMeasurement { gpu: self, context })
        };
        device.try_lock(begin).unwrap_or(Err(MetricsError::Overlap))
    }

    fn on_driver_event(&self, event: DriverEvent) {
        match event {
            DriverEvent::Call(call) => {
                // What is launched into a graph's capture does not run.
                let launched = call.launched.filter(|_| self.captures.load(Relaxed) == 0);
                self.observer
                    .get()
                    .inspect(|observer| observer.call(&ApiCall { launched, ..call }));
            }
            DriverEvent::Launch { context, kernel } if self.has_replayed.load(Relaxed) => {
                let is_counted = |device: &&Device| device.replaying.load(Relaxed) == context;
                for device in self.devices.iter().filter(|_| context != 0).filter(is_counted) {
                    device.lock_unless_reentered(|state| {
                        let profiler =
                            state.profiler.as_mut().filter(|_| state.open == Some(Ok(())));
                        if let Some(Err(error)) =
                            profiler.map(|profiler| profiler.before_launch(kernel))
                        {
                            state.abort(self.driver, error);
                        }
                    });
                }
            }
            DriverEvent::Launch { .. } => {}
            DriverEvent::CaptureBegins => {
                self.captures.fetch_add(1, Relaxed);
                self.for_each_device(|state| {
                    if state.open.is_some() || state.has_spare() {
                        state.abort(self.driver, MetricsError::Capturing);
                    }
                });
            }
            DriverEvent::CaptureEnds => {
                let _ = self.captures.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
            }
            DriverEvent::Profiling(is_on) => {
                self.on_profiler_api.get().into_iter().for_each(|tell| tell(is_on))
            }
            // The records of a context's work go with it.
            DriverEvent::Resetting(scope) => {
                _ = self.with_client(|client| client.with_tracer(|tracer, _| tracer.drain(scope)))
            }
            DriverEvent::AllocatingManaged => {
                let _ = self.with_client(|client| {
                    client.with_tracer(|tracer, _| {
                        tracer.expect_migrations();
                        Ok(())
                    })
                });
            }
            DriverEvent::ContextDestroyed(handle) => self.for_each_device(|state| {
                if state.profiler.as_ref().is_some_and(|profiler| profiler.context.handle == handle)
                {
                    state.abort(self.driver, MetricsError::ContextGone);
                    state.profiler = None;
                }
            }),
            DriverEvent::Fatal(cause) => {
                self.observer.get().inspect(|observer| observer.interrupted(&cause));
                // CUPTI frees the sessions itself, so ending them would use what is gone.
                self.for_each_device(|state| {
                    std::mem::forget(state.profiler.take());
                    state.open = state.open.take().map(|open| open.and(Err(cause.clone())));
                });
                let _ = self.ended.set(cause);
            }
        }
    }

    fn for_each_device(&self, work: impl Fn(&mut State)) {
        self.devices.iter().for_each(|device| _ = device.lock_unless_reentered(&work));
    }
}

impl GpuMeasurement {
    /// Any thread may end it. It waits for the work that the range launched.
    pub fn end(self) -> Result<MetricValues, MetricsError> {
        let Self { gpu, context } = *std::mem::ManuallyDrop::new(self);
        let (driver, device) = (driver()?, &gpu.devices[context.device as usize]);
        device.note_end();
        let end = |state: &mut State| {
            state.open.take().unwrap_or(Err(MetricsError::ContextGone))?;
            let profiler = state.profiler.as_mut().ok_or(MetricsError::ContextGone)?;
            driver.with_context(context, || {
                let began = Instant::now();
                driver.wait_for_device().inspect_err(|_| profiler.abandon())?;
                profiler.end(began.elapsed(), gpu.is_tended.load(Relaxed))
            })
        };
        device.lock_unless_reentered(end).unwrap_or(Err(MetricsError::Overlap))
    }
}

impl Drop for GpuMeasurement {
    fn drop(&mut self) {
        if driver().is_ok() {
            self.gpu.devices[self.context.device as usize].lock_unless_reentered(|state| {
                state.abort(self.gpu.driver, MetricsError::ContextGone);
                state.open = None;
            });
        }
    }
}
