//! Writes what the driver says of each device.

use crate::thread_state::with_recorder;
use nvtx_devices::nvidia::Driver;
use nvtx_protocol::gpu::{GpuName, Multiprocessor};
use nvtx_protocol::record::Record;

pub fn describe(driver: &Driver) {
    for (name, device) in driver.device_names().unwrap_or_default().into_iter().zip(0..) {
        let multiprocessor = driver.multiprocessor(device).ok().map(|one| Multiprocessor {
            threads: one.threads,
            blocks: one.blocks,
            registers: one.registers,
            shared_bytes: one.shared_bytes,
            reserved_shared_bytes: one.reserved_shared_bytes,
        });
        let (uuid, device) = (driver.uuid(device).ok(), device as u32);
        let named = GpuName { device, stream: None, name, uuid, is_product: true, multiprocessor };
        with_recorder((), |recorder| recorder.write_metadata(&Record::GpuName(named)));
    }
}
