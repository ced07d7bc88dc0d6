//! The fields that a GPU operation shows as its payload.

use super::occupancy::theoretical_occupancy;
use crate::json::Raw;
use nvtx_protocol::gpu::{Dim3, Kernel, MEMORY_KINDS, Memcpy, Multiprocessor, Properties, Work};
use nvtx_protocol::payload::Value;

/// Only what is known. The names are the PyTorch profiler's, where it has one.
pub fn payload(
    work: Work,
    properties: &Properties,
    limits: Option<Multiprocessor>,
    awaited: Option<u32>,
) -> Value {
    let number = |value: u32| Value::Integer(value.into());
    let sides = |sides: Dim3| {
        (sides != Dim3::default()).then(|| Value::List(sides.sides().map(number).into()))
    };
    let kind =
        |kind: Option<u8>| Some(Value::Text((*MEMORY_KINDS.get(usize::from(kind?))?).into()));
    let own = match work {
        Work::Kernel(Kernel { grid, block, .. }) => {
            let occupancy =
                limits.and_then(|limits| theoretical_occupancy(block, properties, limits));
            vec![
                ("grid", sides(grid)),
                ("block", sides(block)),
                ("theoretical occupancy [%]", occupancy.map(Value::Float)),
            ]
        }
        Work::Memcpy(Memcpy { bytes, .. }) | Work::Memset(bytes) => {
            vec![("bytes", (bytes > 0).then(|| Value::Integer(bytes.into())))]
        }
        Work::Graph(id) => vec![("graph", Some(number(id)))],
        Work::Sync(_) => vec![("wait_on_stream", awaited.map(number))],
    };
    let shared = [
        ("registers per thread", properties.registers.map(number)),
        ("shared memory", properties.shared_bytes.map(number)),
        ("dynamic shared memory", properties.dynamic_shared_bytes.map(number)),
        ("local memory per thread", properties.local_bytes.map(number)),
        ("source", kind(properties.source)),
        ("destination", kind(properties.destination)),
        ("graph", properties.graph.map(number)),
        ("context", properties.context.map(number)),
    ];
    let known =
        own.into_iter().chain(shared).filter_map(|(name, value)| Some((name.into(), value?)));
    let further = Raw(properties.arguments.as_bytes()).fields();
    Value::Fields(
        known.chain(further.map(|(key, value)| (key.text().into(), value.decoded()))).collect(),
    )
}
