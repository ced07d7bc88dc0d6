//! The events of JAX and TensorFlow, which have no category and pack their details into text.
//!
//! XLA gives a call and its work the same arguments, and before JAX 0.8.2 it wrote no details of
//! kernels. So the process tells them apart: `/host:CPU` or `/device:GPU:N`.

use super::activity::{DeviceActivity, Meaning, Xla, direction, id, memory_kind};
use super::event::Event;
use crate::json::Raw;
use nvtx_protocol::gpu::{Dim3, Kernel, Memcpy, Work};

pub fn is_gpu_process(name: &str) -> bool {
    name.contains("/device:GPU")
}

pub fn is_host_process(name: &str) -> bool {
    name.contains("/host:")
}

fn is_details(key: Raw) -> bool {
    let ending = key.bare().last_chunk::<8>();
    ending.is_some_and(|ending| ending.eq_ignore_ascii_case(b"_details"))
}

pub fn meaning<'a>(event: &Event) -> Option<Meaning<'a>> {
    if event.phase != b'X' || !event.category.0.is_empty() {
        return None;
    }
    // Frames and annotations overlap in part, since an annotation begins inside a call.
    if event.name.bare().starts_with(b"$") {
        return Some(Meaning::Host("python"));
    }
    let Some(correlation) = id(event.arguments.field("correlation_id")) else {
        // `StepTraceAnnotation` writes this argument.
        return (!event.arguments.field("step_num").0.is_empty()).then_some(Meaning::Step);
    };
    let details = event.arguments.fields().find(|(key, _)| is_details(*key));
    let (kind, text) = details.unwrap_or_default();
    let kind = kind.text().to_lowercase();
    // Only a call says which device it is for. Knowing that spares reading the rest.
    let is_call = kind != "kernel_details" && !event.arguments.field("device_id").0.is_empty();
    let activity = if is_call { None } else { on_device(event, correlation, &kind, &text.text()) };
    Some(Meaning::Xla(Xla { correlation, activity, has_details: details.is_some() }))
}

/// Settles what one of XLA's events is, if the name of its process is known.
#[inline]
pub fn placed<'a>(meaning: Meaning<'a>, process_name: Option<&str>) -> Meaning<'a> {
    match (meaning, process_name) {
        (Meaning::Xla(xla), Some(name)) if is_gpu_process(name) => {
            xla.activity.map_or(Meaning::General, Meaning::Device)
        }
        (Meaning::Xla(xla), Some(name)) if is_host_process(name) => Meaning::Call(xla.correlation),
        // Other programs have an argument `correlation_id` too.
        (Meaning::Xla(_), Some(_)) => Meaning::General,
        (meaning, _) => meaning,
    }
}

/// What the event is if a GPU ran it. `details` are as in `regs:16 static_shared:0 grid:4,1,1`.
fn on_device(
    event: &Event,
    correlation: u32,
    kind: &str,
    details: &str,
) -> Option<Box<DeviceActivity>> {
    let detail =
        |name: &str| details.split(' ').find_map(|part| part.strip_prefix(name)?.strip_prefix(':'));
    let number = |name| detail(name)?.parse::<u32>().ok();
    let bytes = detail("size").or(detail("num_bytes")).and_then(|size| size.parse().ok());
    let sides = |name| {
        let sides = detail(name)?.split(',').map(|side| side.parse().ok());
        Some(Dim3::from(<[u32; 3]>::try_from(sides.collect::<Option<Vec<_>>>()?).ok()?))
    };
    let mut activity = DeviceActivity::new(match kind {
        "" | "kernel_details" => Work::Kernel(Kernel {
            name: 0,
            grid: sides("grid").unwrap_or_default(),
            block: sides("block").unwrap_or_default(),
        }),
        "memcpy_details" => Work::Memcpy(Memcpy {
            direction: direction(&event.name.text()),
            bytes: bytes.unwrap_or(0),
        }),
        "memset_details" => Work::Memset(bytes.unwrap_or(0)),
        _ => return None,
    });
    let properties = &mut activity.properties;
    properties.source = detail("kind_src").and_then(memory_kind);
    properties.destination = detail("kind_dst").or(detail("kind")).and_then(memory_kind);
    properties.registers = number("regs");
    properties.dynamic_shared_bytes = number("dynamic_shared");
    properties.shared_bytes =
        number("static_shared").and_then(|bytes| bytes.checked_add(number("dynamic_shared")?));
    activity.correlation = correlation;
    for (key, value) in event.arguments.fields() {
        if !is_details(key) && !key.bare().ends_with(b"_id") {
            activity.keep(key, value);
        }
    }
    Some(activity)
}
