//! `doctor`: what works on this machine, and the remedy for what does not.

use super::catalog::open_host;
use nvtx_capture::launch::library_path;
use nvtx_devices::nvidia::Driver;
use nvtx_devices::telemetry::Telemetry;
use nvtx_devices::{Gpu, MetricsError, cpu, permission, self_test};
use std::path::Path;

const DRIVER_PARAMETERS: &str = "/proc/driver/nvidia/params";

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    /// The machine lacks it, and the rest of the product works.
    Missing,
    Failed,
}

#[derive(serde::Serialize)]
pub struct Finding {
    pub check: String,
    pub verdict: Verdict,
    pub message: String,
}

/// Reports each finding as it is made, so that a crash in a driver shows where it happened.
pub fn examine(cupti: Option<&Path>, report: &mut dyn FnMut(Finding)) {
    let mut tell = |check: &str, otherwise: Verdict, outcome: Result<String, String>| {
        let (verdict, message) =
            outcome.map_or_else(|cause| (otherwise, cause), |found| (Verdict::Ok, found));
        report(Finding { check: check.into(), verdict, message });
    };
    let worded = |error: MetricsError| error.to_string();
    tell(
        "library",
        Verdict::Failed,
        library_path().map(|path| path.display().to_string()).map_err(|error| error.to_string()),
    );
    tell("clock", Verdict::Missing, clock());
    for counter in cpu::COUNTERS {
        tell(
            counter.name,
            Verdict::Missing,
            counter.source().map(|source| format!("from {source}")).map_err(worded),
        );
    }
    let driver = driver();
    tell(
        "driver",
        Verdict::Missing,
        driver.as_ref().map(|(_, words)| words.clone()).map_err(MetricsError::to_string),
    );
    let found = open_host(cupti).and_then(|(path, host)| {
        Ok(format!(
            "{}, which knows {} chips through {}",
            path.display(),
            host.chips()?.len(),
            host.interface()
        ))
    });
    tell("CUPTI", Verdict::Missing, found.clone().map_err(worded));
    driver.as_ref().ok().inspect(|_| tell("NVML", Verdict::Missing, nvml().map_err(worded)));
    let (Ok((devices, _)), Ok(_)) = (driver, found) else {
        tell("permissions", Verdict::Missing, access());
        return tell(
            "self-test",
            Verdict::Missing,
            Err("not run; it needs a driver and CUPTI".into()),
        );
    };
    for device in 0..devices as i32 {
        let mut tell = |what: &str, otherwise, outcome| {
            tell(&format!("GPU {device} {what}"), otherwise, outcome)
        };
        let (gpu, context) = match Gpu::of_device(cupti, Some(device)) {
            Ok(attached) => attached,
            Err(error) => {
                tell("tracing", severity(&error), Err(worded(error)));
                continue;
            }
        };
        tell("live tracing", Verdict::Missing, self_test::delivery(gpu));
        tell("tracing", Verdict::Failed, self_test::trace(gpu, context));
        match self_test::counters(gpu, context) {
            Err(error) => tell("counters", severity(&error), Err(worded(error))),
            Ok(chip) => {
                tell("counters", Verdict::Ok, Ok(format!("those of {chip} may be read")));
                self_test::run(gpu, context, &mut |what, outcome| {
                    tell(what, Verdict::Failed, outcome)
                });
            }
        }
    }
}

/// What the machine's owner has chosen is no failure.
fn severity(error: &MetricsError) -> Verdict {
    use MetricsError::*;
    match error {
        Denied | NoCounters(_) | DeniedByHypervisor | Mps | HardwareBusy | Unsupported(_)
        | CuptiTooNew => Verdict::Missing,
        _ => Verdict::Failed,
    }
}

fn nvml() -> Result<String, MetricsError> {
    let telemetry = Telemetry::open(nvtx_devices::driver()?)?;
    let state = telemetry.devices.first().ok_or(MetricsError::NoDevice)?.read();
    let readings = [
        ("utilisation", state.percent_busy.is_some()),
        ("memory", state.bytes_used.is_some()),
        ("clocks", state.sm_mhz.is_some()),
        ("temperature", state.celsius.is_some()),
        ("power", state.watts.is_some()),
        ("energy", state.joules.is_some()),
        ("throttling", state.throttle_reasons.is_some()),
    ];
    let given: Vec<_> =
        readings.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| *name).collect();
    match given.is_empty() {
        true => Err(MetricsError::NoNvml("it gives no reading".into())),
        false => Ok(format!("GPU 0 reports {}", given.join(", "))),
    }
}

fn clock() -> Result<String, String> {
    match nvtx_store::os::counter_is_trusted() {
        true => Ok("the CPU's counter, which the kernel trusts".into()),
        false => Err("the monotonic clock, which is as exact and costs more per event; an x86-64 \
                      kernel that offers the tsc clock source gives the faster one"
            .into()),
    }
}

/// The driver's number of devices, and a description of it for the user.
fn driver() -> Result<(usize, String), MetricsError> {
    let driver = Driver::load()?;
    driver.start()?;
    let ((major, minor), names) = (driver.version()?, driver.device_names()?);
    Ok((names.len(), format!("for CUDA {major}.{minor}, with {}", names.join(", "))))
}

/// What the kernel module says, where no device can be asked.
fn access() -> Result<String, String> {
    let parameters = std::fs::read_to_string(DRIVER_PARAMETERS).map_err(|_| {
        format!("unknown without the nvidia module; for GPU counters, {}", permission::remedy())
    })?;
    match parameters.lines().any(|line| line.trim() == "RmProfilingAdminOnly: 1") {
        false => Ok("every user may read GPU counters".into()),
        true if permission::has_capability() => {
            Ok("GPU counters need a capability, which you have".into())
        }
        true => Err(MetricsError::Denied.to_string()),
    }
}
