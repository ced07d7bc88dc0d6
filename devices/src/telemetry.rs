//! The state of the process's GPUs, through NVML.

use crate::MetricsError;
use crate::nvidia::Driver;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::{Device, Nvml};

pub struct Telemetry {
    driver: &'static Driver,
    pub devices: Vec<SampledDevice>,
}

pub struct SampledDevice {
    /// CUDA's number for it. NVML's own ignores `CUDA_VISIBLE_DEVICES`.
    pub index: u32,
    device: Device<'static>,
    was_used: bool,
}

/// `None` for what the device does not report.
pub struct State {
    pub percent_busy: Option<f64>,
    pub bytes_used: Option<f64>,
    pub sm_mhz: Option<f64>,
    pub memory_mhz: Option<f64>,
    pub celsius: Option<f64>,
    pub watts: Option<f64>,
    /// Since the driver was loaded.
    pub joules: Option<f64>,
    pub throttle_reasons: Option<u64>,
}

impl Telemetry {
    /// The driver must have been started. NVML then stays loaded.
    pub fn open(driver: &'static Driver) -> Result<Self, MetricsError> {
        let failed =
            |error: nvml_wrapper::error::NvmlError| MetricsError::NoNvml(error.to_string());
        let nvml: &Nvml = Box::leak(Box::new(Nvml::init().map_err(failed)?));
        let sampled = |index: i32| {
            let uuid = driver.uuid(index)?;
            let device = nvml.device_by_uuid(uuid.as_str()).map_err(failed)?;
            Ok(SampledDevice { index: index as u32, device, was_used: false })
        };
        Ok(Self {
            driver,
            devices: (0..driver.device_count()?)
                .map(sampled)
                .collect::<Result<_, MetricsError>>()?,
        })
    }

    /// The devices that this process has used, so that another job's hot GPU does not mark our
    /// ranges as throttled. The only device of a machine always counts as used.
    pub fn in_use(&mut self) -> impl Iterator<Item = &SampledDevice> {
        let is_alone = self.devices.len() == 1;
        for sampled in self.devices.iter_mut().filter(|sampled| !sampled.was_used) {
            sampled.was_used = is_alone || self.driver.is_in_use(sampled.index as i32);
        }
        self.devices.iter().filter(|sampled| sampled.was_used)
    }
}

impl SampledDevice {
    pub fn read(&self) -> State {
        let device = &self.device;
        State {
            percent_busy: device.utilization_rates().ok().map(|rates| rates.gpu.into()),
            bytes_used: device.memory_info().ok().map(|memory| memory.used as f64),
            sm_mhz: device.clock_info(Clock::SM).ok().map(f64::from),
            memory_mhz: device.clock_info(Clock::Memory).ok().map(f64::from),
            celsius: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            watts: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
            joules: device
                .total_energy_consumption()
                .ok()
                .map(|millijoules| millijoules as f64 / 1e3),
            throttle_reasons: device.current_throttle_reasons().ok().map(|reasons| reasons.bits()),
        }
    }
}
