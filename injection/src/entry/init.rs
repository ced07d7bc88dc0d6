//! The exported functions through which NVTX and the CUDA driver attach, and the hooks at load and
//! at exit.

use super::slots::slots;
use super::{callbacks, counters, excluded, locks, memory, object_names, payloads};
use crate::{config, os, registry, thread_state};
use nvtx_headers::{
    CallbacksTable, ExtensionInfo, ExtensionSegment, FunctionTable, GetExportTable, export_table,
    extension, module, payload_slot,
};
use nvtx_settings::CaptureFilter;
use std::ffi::c_void;

/// NCCL's copy of the Payload extension has this compatibility id.
const OLDER_PAYLOAD_COMPAT: u16 = 0x0103;
/// The extension's first version shares that id, and is told apart by having only this many slots.
const FIRST_VERSION_SLOTS: usize = 2;

/// Opens the trace. This must come before any slot is filled, since other threads call a slot as
/// soon as it is. `None` if this process is not to record.
pub fn start_recording() -> Option<&'static CaptureFilter> {
    os::with_signals_blocked(|| {
        let filter = (!config::is_left_out()).then(|| &config::settings().filter)?;
        crate::gpu::proton::remember_variable();
        if !filter.wants_domain("") {
            registry::exclude_default_domain();
        }
        thread_state::when_rank_is_chosen(&(start_gpu as fn()));
        if thread_state::is_rank_chosen() {
            start_gpu();
        }
        Some(filter)
    })?
}

fn start_gpu() {
    crate::gpu::start(false);
}

#[ctor::ctor(unsafe)]
fn at_load() {
    // A panic is counted in the trace, and must not print into the host's output.
    std::panic::set_hook(Box::new(|_| {}));
    thread_state::at_load();
}

#[dtor::dtor(unsafe, method = linker)]
fn at_exit() {
    crate::gpu::proton::warn_if_variable_changed();
    thread_state::at_exit();
}

/// Runs once for each module that embeds NVTX, perhaps on several threads at once. It always
/// reports success: `libnvToolsExt` crashes after a failure.
///
/// # Safety
/// `get_export_table` is NVTX's function of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: Option<GetExportTable>) -> i32 {
    let Some(filter) = start_recording() else { return 1 };
    // SAFETY: NVTX answers with null or with the table that was asked for, which lives on.
    let table = get_export_table
        .and_then(|get| unsafe { get(export_table::CALLBACKS).cast::<CallbacksTable>().as_ref() });
    if let Some(table) = table.filter(|table| table.struct_size >= size_of::<CallbacksTable>()) {
        // Each slot is written once. Where both lists have it, the function from `excluded` wins.
        let (mut core, mut core2) = (Vec::new(), Vec::new());
        core.extend(
            excluded::core()
                .into_iter()
                .filter(|_| !filter.wants_domain(""))
                .chain(callbacks::core()),
        );
        core2.extend(
            excluded::core2()
                .into_iter()
                .filter(|_| filter.filters_domains())
                .chain(callbacks::core2()),
        );
        for functions in [&mut core, &mut core2] {
            functions.sort_by_key(|(slot, _)| *slot);
            functions.dedup_by_key(|(slot, _)| *slot);
        }
        // SAFETY: the table is NVTX's, and each callback has its slot's signature.
        unsafe {
            install(table, module::CORE, &core);
            install(table, module::CORE2, &core2);
            install(table, module::CUDA, &object_names::cuda());
            install(table, module::CUDART, &object_names::cudart());
            install(table, module::OPENCL, &object_names::opencl());
            install(table, module::SYNC, &locks::slots());
        }
    }
    1
}

/// Runs once for each extension in each module. The slots of an unknown one stay no-ops.
///
/// # Safety
/// `info` is null or NVTX's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(info: *const ExtensionInfo) -> i32 {
    extern "C" fn is_never_enabled() -> u8 {
        0
    }
    // SAFETY: the caller's promise.
    let Some(info) =
        (unsafe { info.as_ref() }).filter(|info| info.segment_count > 0 && info.segments != 0)
    else {
        return 1;
    };
    // SAFETY: there is a first segment, and each of these extensions has only that.
    let segment = unsafe { (info.segments as *const ExtensionSegment).read() };
    let functions: &[_] = match (start_recording(), info.module, info.compat) {
        (None, extension::PAYLOAD, _) => {
            &slots!(payload_slot { DOMAIN_IS_ENABLED => is_never_enabled, })
        }
        (None, ..) => &[],
        (_, extension::PAYLOAD, OLDER_PAYLOAD_COMPAT)
            if segment.slot_count <= FIRST_VERSION_SLOTS =>
        {
            &payloads::slots::<true>()
        }
        (_, extension::PAYLOAD, OLDER_PAYLOAD_COMPAT | extension::PAYLOAD_COMPAT) => {
            &payloads::slots::<false>()
        }
        (_, extension::COUNTERS, extension::COUNTERS_COMPAT) => &counters::slots(),
        (_, extension::MEM, extension::MEM_COMPAT) => &memory::slots(),
        (_, module, compat) => {
            let message = format!(
                "NVTX extension {module} in version {compat:#06x} is unknown, so its calls are not recorded"
            );
            thread_state::with_recorder((), |recorder| {
                recorder.warn_once("unknown_extension", message)
            });
            &[]
        }
    };
    for (slot, function) in
        functions.iter().filter(|(slot, _)| *slot < segment.slot_count && segment.slots != 0)
    {
        // SAFETY: the segment has that slot, and the function has its signature.
        unsafe { (segment.slots as *mut *const c_void).add(*slot).write_volatile(*function) };
    }
    1
}

/// The CUDA driver calls this as it starts, if `CUDA_INJECTION64_PATH` names the library. So we
/// see work and graph captures that come before the first NVTX call.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    os::with_signals_blocked(|| {
        crate::gpu::proton::remember_variable();
        let settings = config::settings();
        let rank = crate::rank::placement_at_start().rank;
        // It also brings the process up to date, which may be about to make its first NVTX call.
        if settings.filter.wants_rank(rank)
            && (!settings.needs_driver() || thread_state::is_rank_chosen())
        {
            crate::gpu::start(true);
        }
    });
    1
}

/// # Safety
/// `table` comes from NVTX, and each function has the signature of its slot in `module`.
unsafe fn install(table: &CallbacksTable, module: u32, functions: &[(usize, *const c_void)]) {
    let Some(get_slots) = table.get_module_function_table else { return };
    let (mut slots, mut size): (FunctionTable, u32) = (std::ptr::null(), 0);
    // SAFETY: both out-pointers are valid. Only slots below the reported size are read, and
    // each one that is not null is the address of a function pointer.
    unsafe {
        if get_slots(module, &raw mut slots, &raw mut size) == 0 || slots.is_null() {
            return;
        }
        for (slot, function) in functions.iter().filter(|(slot, _)| *slot < size as usize) {
            let place = *slots.add(*slot);
            if !place.is_null() {
                place.write_volatile(*function);
            }
        }
    }
}
