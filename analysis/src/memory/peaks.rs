//! The highest peaks of a run, which a gate can bound.

use super::device::Device;
use crate::filter::Filter;
use nvtx_trace::model::Trace;
use serde::{Deserialize, Serialize};

/// Of any one process. Baselines store these, so a field may be added and none removed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    pub host_bytes: Option<u64>,
    pub gpu_bytes: Option<u64>,
}

impl Peaks {
    /// `None` if the trace has no memory in the filter's window.
    pub fn of(trace: &Trace, filter: &Filter) -> Option<Self> {
        let window = filter.window();
        let mut peaks = Self::default();
        for device in Device::all(trace) {
            let life = device.life_in(trace, (window.start, window.end));
            let most =
                if device.gpu.is_some() { &mut peaks.gpu_bytes } else { &mut peaks.host_bytes };
            *most = life.and_then(|span| Some(device.peak(span)?.1)).max(*most);
        }
        (peaks != Self::default()).then_some(peaks)
    }
}
