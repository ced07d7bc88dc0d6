//! Samples one device's hardware counters at a fixed interval, whatever runs on it.

use crate::nvidia::{CuptiClock, HostCatalog, Libraries, PmSession};
use crate::{Catalog, Metric, MetricsError, Plan};
use std::ffi::CString;
use std::sync::Arc;

/// What is sampled unless names are given, as far as it fits one pass. `|` separates the spellings
/// of different chips.
const USUAL: [&str; 8] = [
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "sm__inst_executed_realtime.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
    "sm__warps_active_realtime.avg.pct_of_peak_sustained_elapsed",
    "dramc__read_throughput.avg.pct_of_peak_sustained_elapsed|dram__read_throughput.avg.pct_of_peak_sustained_elapsed",
    "dramc__write_throughput.avg.pct_of_peak_sustained_elapsed|dram__write_throughput.avg.pct_of_peak_sustained_elapsed",
    "pcie__read_bytes.sum.per_second",
    "pcie__write_bytes.sum.per_second",
];

/// The first samples of a session may have no start, or one on another clock. This many is a fault.
const MOST_UNTIMED: usize = 100;

pub struct PmRequest {
    /// Empty for the usual ones.
    pub names: Vec<String>,
    pub interval_ns: u64,
}

pub struct PmSample {
    /// On the monotonic clock.
    pub times: (u64, u64),
    /// One for each metric. NaN where there is none.
    pub values: Vec<f64>,
}

pub struct PmSampler {
    pub device: u32,
    pub metrics: Arc<[Metric]>,
    /// It comes first, so that it ends before the catalog.
    session: PmSession,
    catalog: HostCatalog,
    names: Vec<CString>,
    /// How many samples in a row have had no possible time.
    untimed: usize,
}

fn usual(catalog: &dyn Catalog) -> Vec<String> {
    let mut chosen = Vec::new();
    for spellings in USUAL {
        let fits = |name: &&str| {
            let all = chosen.iter().chain([name]).flat_map(|name| CString::new(*name));
            catalog.configure(&Vec::from_iter(all)).is_ok_and(|config| config.passes == 1)
        };
        chosen.extend(spellings.split('|').find(fits));
    }
    chosen.into_iter().map(String::from).collect()
}

impl PmSampler {
    pub fn start(
        libraries: &Arc<Libraries>,
        device: u32,
        request: &PmRequest,
    ) -> Result<Self, MetricsError> {
        let catalog = PmSession::catalog(libraries, device)?;
        let asked = if request.names.is_empty() { usual(&catalog) } else { request.names.clone() };
        let Plan { metrics, names, passes, unknown, .. } = Plan::for_device(&catalog, &asked)?;
        unknown.into_iter().next().map_or(Ok(()), Err)?;
        if passes != 1 {
            return Err(MetricsError::PmPasses(passes));
        }
        let session =
            PmSession::start(libraries.clone(), device, &catalog, &names, request.interval_ns)?;
        Ok(Self { device, metrics, session, catalog, names, untimed: 0 })
    }

    /// Adds the samples since the last call to `all`, even if it then fails.
    pub fn collect(
        &mut self,
        clock: &CuptiClock,
        all: &mut Vec<PmSample>,
    ) -> Result<(), MetricsError> {
        loop {
            let (decoded, timebase) = (self.session.decode()?, clock.timebase());
            let rows = self.catalog.evaluate_measured(&decoded.data, &self.names)?;
            for ((start, end), values) in decoded.times.into_iter().zip(rows) {
                match timebase.convert(start, end) {
                    Some(times) => {
                        all.push(PmSample { times, values });
                        self.untimed = 0;
                    }
                    None => self.untimed += 1,
                }
            }
            if decoded.data.ranges > 0 {
                self.session.empty_image()?;
            }
            if decoded.has_overflowed {
                return Err(MetricsError::PmOverflow);
            } else if self.untimed > MOST_UNTIMED {
                return Err(MetricsError::PmUntimed);
            } else if !decoded.has_more || decoded.data.ranges == 0 {
                return Ok(());
            }
        }
    }
}
