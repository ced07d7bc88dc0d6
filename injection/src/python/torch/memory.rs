//! Writes the totals of PyTorch's allocator as counters, at the edges of the phases.

use super::steps::DOMAIN;
use crate::entry::torch_allocator::{self, MOST_GPUS, Totals};
use crate::event::Message;
use crate::os::AtomicRef;
use crate::thread_state::{count, with_recorder};
use crate::{definitions, validate};
use nvtx_headers::counter_flag;
use nvtx_protocol::aux_events::{CounterValue, Sample};
use nvtx_protocol::definition::{Counter, Defined, Definition, Scale, Semantics};
use nvtx_protocol::memory::{ALLOCATED, PEAK_ALLOCATED, RESERVED, counter_name};
use nvtx_protocol::record::Record;

/// One GPU's.
struct Counters {
    allocated: &'static Defined,
    peak: &'static Defined,
    reserved: &'static Defined,
}

static COUNTERS: [AtomicRef<Counters>; MOST_GPUS] = [const { AtomicRef::new() }; MOST_GPUS];

impl Counters {
    fn define(gpu: usize) -> Option<Self> {
        let domain = validate::create_domain(Message::Narrow(DOMAIN.as_bytes()), count);
        let domain = validate::domain_id(domain, count);
        let define = |what, description: &str, flags, max| {
            let scale = Scale { flags, unit: "byte".into(), factor: None, min: Some(0.0), max };
            let counter = Counter {
                name: counter_name(Some(gpu as u32), what),
                description: description.into(),
                semantics: Semantics { scale: Some(Box::new(scale)), ..Semantics::default() },
                ..Counter::default()
            };
            definitions::register(domain, 0, Definition::Counter(counter)).map_err(count).ok()
        };
        let size = torch_allocator::size_of_gpu(gpu).map(|bytes| bytes as f64);
        let since_last = counter_flag::SINCE_LAST;
        Some(Self {
            allocated: define(ALLOCATED, "what PyTorch's tensors hold", 0, None)?,
            peak: define(PEAK_ALLOCATED, "the most since the sample before", since_last, None)?,
            reserved: define(RESERVED, "what PyTorch has taken from the driver", 0, size)?,
        })
    }

    fn of(gpu: usize) -> Option<&'static Self> {
        if COUNTERS[gpu].get().is_none() {
            COUNTERS[gpu].set(Box::leak(Box::new(Self::define(gpu)?)));
        }
        COUNTERS[gpu].get()
    }

    fn write(&self, Totals { allocated, reserved, peak }: Totals) {
        let values = [(self.peak, peak), (self.allocated, allocated), (self.reserved, reserved)];
        with_recorder((), |recorder| {
            if !recorder.is_recording() {
                return;
            }
            for (&Defined { number: counter, domain, .. }, bytes) in values {
                let value = CounterValue::Int(bytes as i64);
                recorder.write_aux_event(domain, &[counter], |ticks| {
                    Record::Sample(Sample { ticks, counter, timestamp: None, value })
                });
            }
        });
    }
}

/// Call it just before a push or a pop. A sample then lies in the range of which it tells.
pub fn write_changes() {
    for (gpu, totals) in torch_allocator::take_changes() {
        if let Some(counters) = Counters::of(gpu) {
            counters.write(totals);
        }
    }
}

/// In a forked child, which has no part in its parent's GPUs.
pub fn forget_changes() {
    torch_allocator::take_changes().for_each(drop);
}
