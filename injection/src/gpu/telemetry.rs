//! Writes NVML's readings into the trace.

use super::warning::warn_unavailable;
use crate::thread_state::with_recorder;
use nvtx_devices::telemetry::Telemetry;
use nvtx_protocol::gpu;
use nvtx_protocol::record::Record;

pub fn open() -> Result<Telemetry, ()> {
    let opened = nvtx_devices::driver().and_then(Telemetry::open);
    opened.map_err(|error| warn_unavailable("the GPUs' state is not recorded", &error))
}

pub fn sample(telemetry: &mut Telemetry) {
    for device in
        telemetry.in_use().filter(|_| with_recorder(false, |recorder| recorder.is_recording()))
    {
        let state = device.read();
        let values: [_; gpu::READINGS.len()] = [
            state.percent_busy,
            state.bytes_used,
            state.sm_mhz,
            state.memory_mhz,
            state.celsius,
            state.watts,
            state.joules,
        ];
        let record = |ticks| {
            Record::Telemetry(gpu::Telemetry {
                ticks,
                device: device.index,
                values: values.into(),
                throttle_reasons: state.throttle_reasons,
            })
        };
        with_recorder((), |recorder| recorder.write_aux_event(0, &[], record));
    }
}
