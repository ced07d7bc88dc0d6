//! The tables through which a tool installs its callbacks.

use crate::constants;
use core::ffi::c_void;

/// The argument of `InitializeInjectionNvtx2`. It returns null for a table that it lacks.
pub type GetExportTable = unsafe extern "C" fn(table_id: u32) -> *const c_void;

/// An array of addresses of function pointers, indexed by slot. Slot 0 is unused.
pub type FunctionTable = *const *mut *const c_void;

/// Returns 0 for a module that the caller lacks. Valid slots are `1..size`.
pub type GetModuleFunctionTable =
    unsafe extern "C" fn(module: u32, table: *mut FunctionTable, size: *mut u32) -> i32;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
pub struct CallbacksTable {
    pub struct_size: usize,
    pub get_module_function_table: Option<GetModuleFunctionTable>,
}

constants! {
    export_table: u32, "NVTX_ETID_" {
        CALLBACKS = 1, "CALLBACKS";
    }
}

constants! {
    module: u32, "NVTX_CB_MODULE_" {
        CORE = 1, "CORE";
        CORE2 = 5, "CORE2";
    }
}

constants! {
    core_slot: usize, "NVTX_CBID_CORE_" {
        MARK_EX = 1, "MarkEx";
        MARK_A = 2, "MarkA";
        MARK_W = 3, "MarkW";
        RANGE_START_EX = 4, "RangeStartEx";
        RANGE_START_A = 5, "RangeStartA";
        RANGE_START_W = 6, "RangeStartW";
        RANGE_END = 7, "RangeEnd";
        RANGE_PUSH_EX = 8, "RangePushEx";
        RANGE_PUSH_A = 9, "RangePushA";
        RANGE_PUSH_W = 10, "RangePushW";
        RANGE_POP = 11, "RangePop";
        NAME_CATEGORY_A = 12, "NameCategoryA";
        NAME_CATEGORY_W = 13, "NameCategoryW";
        NAME_OS_THREAD_A = 14, "NameOsThreadA";
        NAME_OS_THREAD_W = 15, "NameOsThreadW";
    }
}

constants! {
    core2_slot: usize, "NVTX_CBID_CORE2_" {
        DOMAIN_MARK_EX = 1, "DomainMarkEx";
        DOMAIN_RANGE_START_EX = 2, "DomainRangeStartEx";
        DOMAIN_RANGE_END = 3, "DomainRangeEnd";
        DOMAIN_RANGE_PUSH_EX = 4, "DomainRangePushEx";
        DOMAIN_RANGE_POP = 5, "DomainRangePop";
        DOMAIN_RESOURCE_CREATE = 6, "DomainResourceCreate";
        DOMAIN_RESOURCE_DESTROY = 7, "DomainResourceDestroy";
        DOMAIN_NAME_CATEGORY_A = 8, "DomainNameCategoryA";
        DOMAIN_NAME_CATEGORY_W = 9, "DomainNameCategoryW";
        DOMAIN_REGISTER_STRING_A = 10, "DomainRegisterStringA";
        DOMAIN_REGISTER_STRING_W = 11, "DomainRegisterStringW";
        DOMAIN_CREATE_A = 12, "DomainCreateA";
        DOMAIN_CREATE_W = 13, "DomainCreateW";
        DOMAIN_DESTROY = 14, "DomainDestroy";
        INITIALIZE = 15, "Initialize";
    }
}
