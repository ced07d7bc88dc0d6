//! Traces work that is known, and measures it by each method, on a real device.

use crate::activity::{Activity, ApiCall, HeldGraphs, Observer, Operation};
use crate::nvidia::{Context, monotonic_ns};
use crate::tracer::FLUSH_MAY_CRASH;
use crate::{Gpu, Method, MetricValues, MetricsError, Replay, Request};
use std::collections::BTreeMap;
use std::sync::Mutex;

const BLOCKS: u32 = 37;
const COUNTED: &str = "sm__ctas_launched.sum";
const NEEDS_PASSES: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
const MAX_PASSES: usize = 100;

/// The chip's name, if its counters can be had. Some refusals come only with a first measurement.
pub fn counters(gpu: &'static Gpu, context: Context) -> Result<String, MetricsError> {
    measure(gpu, context, &Request::new(vec![COUNTED.into()], Replay::Instances), 1)?;
    Ok(gpu.catalog(context)?.chip().into())
}

/// Calls `report` with each check's name, and what it found or why that is wrong.
pub fn run(
    gpu: &'static Gpu,
    context: Context,
    report: &mut dyn FnMut(&str, Result<String, String>),
) {
    for (what, names, replay, launches) in [
        ("one pass", &[COUNTED][..], Replay::Instances, 10),
        ("several passes", &[COUNTED, NEEDS_PASSES], Replay::Instances, 10),
        // More kernels than one session has room for.
        ("kernel replay", &[COUNTED, NEEDS_PASSES], Replay::Kernels, 150),
    ] {
        let request = Request::new(names.iter().map(|name| name.to_string()).collect(), replay);
        let outcome = measure(gpu, context, &request, launches).map_err(|error| error.to_string());
        report(what, outcome.and_then(|reading| check_counts(&reading, launches * BLOCKS)));
    }
}

fn measure(
    gpu: &'static Gpu,
    context: Context,
    request: &Request,
    launches: u32,
) -> Result<MetricValues, MetricsError> {
    gpu.driver.with_context(context, || {
        let kernel = gpu.driver.empty_kernel()?;
        for _ in 0..MAX_PASSES {
            // Outside the range, so it must not be counted.
            kernel.launch(BLOCKS)?;
            let measurement = gpu.begin(context, request, 0, &mut |_| {})?;
            let launched = (0..launches).try_for_each(|_| kernel.launch(BLOCKS));
            let reading = measurement.end()?;
            launched?;
            if !matches!(reading.method, Method::Spread { pass, passes, .. } if pass < passes) {
                return Ok(reading);
            }
        }
        Err(MetricsError::Dropped)
    })
}

fn check_counts(reading: &MetricValues, blocks: u32) -> Result<String, String> {
    let how = match reading.method {
        Method::OnePass => "in one pass".into(),
        Method::Spread { passes, .. } => format!("over {passes} instances"),
        Method::KernelReplay { kernels } => format!("in {kernels} replayed kernels"),
    };
    match reading.values[..] {
        [Some(found), ..] if found == f64::from(blocks) && !reading.values.contains(&None) => {
            Ok(format!("counted {blocks} blocks {how}"))
        }
        _ => Err(format!(
            "launched {blocks} blocks, but measured {:?} {how}; please report this",
            reading.values
        )),
    }
}

/// The times of the launches that tracing has seen, and of their kernels, by correlation id.
struct Witness(Mutex<BTreeMap<u32, (u64, Option<u64>)>>);

impl Observer for Witness {
    fn call(&self, call: &ApiCall) {
        if let Some(mut seen) =
            self.0.lock().ok().filter(|_| !call.is_return && call.function == b"cuLaunchKernel")
        {
            seen.insert(call.correlation, (monotonic_ns(), None));
        }
    }

    fn activities(&self, all: &[Activity], _: u64) {
        let Ok(mut seen) = self.0.lock() else { return };
        for activity in all {
            if let Activity::Operation(Operation {
                correlation: Some(id),
                times: Some((start, _)),
                ..
            }) = activity
            {
                seen.entry(*id).and_modify(|(_, ran)| *ran = Some(*start));
            }
        }
    }

    fn finished(&self, _: &[u32]) {}

    fn held_graphs(&self, _: &HeldGraphs) {}

    fn interrupted(&self, _: &MetricsError) {}
}

/// Traces some kernels. It says what it found, or why that is wrong.
pub fn trace(gpu: &'static Gpu, context: Context) -> Result<String, String> {
    const KERNELS: usize = 100;
    static WITNESS: Witness = Witness(Mutex::new(BTreeMap::new()));
    let run = || {
        let kernel = gpu.driver.empty_kernel()?;
        gpu.observe(&WITNESS).and_then(|()| gpu.trace(true))?;
        let launched = (0..KERNELS).try_for_each(|_| kernel.launch(BLOCKS));
        launched.and(gpu.driver.wait_for_device()).and(gpu.trace(false)).and(gpu.close())
    };
    gpu.driver.with_context(context, run).map_err(|error| error.to_string())?;
    let seen = WITNESS.0.lock().map(|mut seen| std::mem::take(&mut *seen)).unwrap_or_default();
    match seen.values().filter(|(launched, ran)| *ran >= Some(*launched)).count() {
        KERNELS => Ok(format!("traced {KERNELS} kernels, each after its launch")),
        found => Err(format!(
            "launched {KERNELS} kernels, but traced only {found} after their launch; please report this"
        )),
    }
}

/// Whether work reaches the trace while the program runs, and with which version of CUPTI.
pub fn delivery(gpu: &Gpu) -> Result<String, String> {
    match gpu.host.libraries.version().map_err(|error| error.to_string())? {
        FLUSH_MAY_CRASH => Err("the first release of CUPTI 13.0 may crash when flushed, so only \
                                full buffers come before the exit; install a later one"
            .into()),
        version => Ok(format!("CUPTI's API version {version} may be flushed at any time")),
    }
}
