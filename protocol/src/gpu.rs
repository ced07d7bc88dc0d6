//! Records of GPU work and of the devices' state. Times are in the process's ticks.

use serde::{Deserialize, Serialize};

/// The call that launched some work: its correlation id, kernel thread id, start and length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch(pub u32, pub u32, pub u64, pub u64);

/// Correlation id, device, stream, start, length, and what was done.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation(pub u32, pub u32, pub u32, pub u64, pub u64, pub Work);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// The number of its name's definition, its grid and its block.
    Kernel(u32, [u32; 3], [u32; 3]),
    /// CUPTI's number for the direction, and bytes.
    Memcpy(u8, u64),
    Memset(u64),
}

/// Of a device or one of its streams.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuName {
    pub device: u32,
    /// Unique in the process, so a stream's `device` does not matter.
    pub stream: Option<u32>,
    pub name: String,
    /// Set if the name is the product's, and not one given through NVTX.
    pub uuid: Option<String>,
}

/// The name and the unit of each value in a [`Telemetry`].
pub const READINGS: [(&str, &str); 7] = [
    ("utilisation", "percent"),
    ("memory used", "byte"),
    ("SM clock", "MHz"),
    ("memory clock", "MHz"),
    ("temperature", "°C"),
    ("power", "W"),
    ("energy", "J"),
];

/// Ticks, device, the values of [`READINGS`], and NVML's bits for why clocks are held down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Telemetry(pub u64, pub u32, pub Vec<Option<f64>>, pub Option<u64>);

/// The bits that mean throttling. The others are idleness, and clocks that someone has set.
pub const THROTTLE_REASONS: [(u64, &str); 5] = [
    (0x4, "power cap"),
    (0x8, "hardware slowdown"),
    (0x20, "thermal"),
    (0x40, "hardware thermal"),
    (0x80, "power brake"),
];
