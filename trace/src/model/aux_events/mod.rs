//! Turns the records of auxiliary events into spans and series in [`super::tables`].

mod clocks;
mod counters;
mod heaps;
mod locks;
mod resident;
mod sampled;
mod submitted;
mod timestamps;

pub use sampled::sample_lead_ns;
pub use timestamps::TimestampConverter;

use crate::index::{AuxRecords, ProcessIndex};
use crate::model::layout::Layout;
use crate::spill::Table;
use clocks::Clocks;

/// Works out how to convert the process's own timestamps, and by how many nanoseconds the earliest
/// precedes its first call. `None` if it gave none.
pub fn convert_clocks(process: &ProcessIndex) -> Option<(TimestampConverter, u64)> {
    let ProcessIndex { head, pairs, definitions, aux, .. } = process;
    if aux.submitted.is_empty() && aux.samples.rows.is_empty() {
        return None;
    }
    let (origin, newest) =
        (head.clock.origin.ns as i64, pairs.iter().map(|pair| pair.ns as i64).max());
    let converter = TimestampConverter {
        clocks: Clocks::new(&aux.syncs, definitions, head, pairs),
        origin,
        age: newest.map_or(0, |newest| newest.saturating_sub(origin)),
    };
    let of_events = aux.submitted.iter().flat_map(|event| submitted::stamps(definitions, event));
    let of_samples =
        aux.samples.iter().filter_map(|sample| counters::read(definitions, &sample)?.stamp);
    let times = of_events
        .chain(of_samples)
        .filter_map(|(origin, stamp)| converter.since_origin(definitions, origin, stamp));
    let lead_ns = times.min().map_or(0, |earliest| earliest.min(0).unsigned_abs());
    Some((converter, lead_ns))
}

pub fn lay_out(
    records: AuxRecords,
    first_call_ns: u64,
    converter: Option<&TimestampConverter>,
    layout: &mut Layout,
) {
    sampled::lay_out_samples(records.sampled, first_call_ns, layout);
    if let Some(converter) = converter {
        submitted::lay_out(records.submitted, converter, layout);
        counters::lay_out(records.samples, converter, layout);
    }
    locks::lay_out(records.locks, layout);
    heaps::lay_out(records.memory, layout);
    resident::lay_out(records.resident, first_call_ns, layout);
    if !records.blocks.is_empty() {
        let timed = records.blocks.into_rows().map(|row| row.at(layout.process.clock.ns(row.time)));
        layout.tables.blocks.insert(layout.index, Table::sorted(timed, |row| row.time));
    }
}
