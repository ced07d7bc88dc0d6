//! What the host calls: the entry points of NVTX and of the driver, and the hooks at load and at exit.

mod arguments;
mod callbacks;
mod measuring_api;

use crate::{gate, os, startup};
use nvtx_headers::{CallbacksTable, FunctionTable, GetExportTable, export_table, module};
use std::ffi::c_void;

#[ctor::ctor(unsafe)]
fn at_load() {
    // A panic is counted in the trace, and must not print into the host's output.
    std::panic::set_hook(Box::new(|_| {}));
    gate::prepare();
}

#[dtor::dtor(unsafe, method = linker)]
fn at_exit() {
    gate::close();
}

/// Runs once for each module that embeds NVTX, perhaps on several threads at once. It always
/// reports success: `libnvToolsExt` crashes after a failure.
///
/// # Safety
/// `get_export_table` is NVTX's function of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(get_export_table: Option<GetExportTable>) -> i32 {
    // Other threads call a slot as soon as it is filled, so the trace is opened first.
    os::sheltered(gate::process);
    // SAFETY: NVTX answers with null or with the table that was asked for, which lives on.
    let table = get_export_table
        .and_then(|get| unsafe { get(export_table::CALLBACKS).cast::<CallbacksTable>().as_ref() });
    if let Some(table) = table.filter(|table| table.struct_size >= size_of::<CallbacksTable>()) {
        // SAFETY: the table is NVTX's, and each callback has its slot's signature.
        unsafe {
            install(table, module::CORE, &callbacks::core());
            install(table, module::CORE2, &callbacks::core2());
        }
    }
    1
}

/// The CUDA driver calls this as it starts, if `CUDA_INJECTION64_PATH` names the library. So we
/// see graph captures that begin before the first chosen range. A failure is kept for that range.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> i32 {
    os::sheltered(|| {
        let settings = startup::settings();
        if settings.needs_cupti() {
            let _ = nvtx_metrics::Gpu::attach(settings.cupti_path.as_deref());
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
