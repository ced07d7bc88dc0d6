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
        CUDA = 2, "CUDA";
        OPENCL = 3, "OPENCL";
        CUDART = 4, "CUDART";
        CORE2 = 5, "CORE2";
        SYNC = 6, "SYNC";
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

constants! {
    cuda_slot: usize, "NVTX_CBID_CUDA_NameCu" {
        DEVICE_A = 1, "DeviceA";
        DEVICE_W = 2, "DeviceW";
        CONTEXT_A = 3, "ContextA";
        CONTEXT_W = 4, "ContextW";
        STREAM_A = 5, "StreamA";
        STREAM_W = 6, "StreamW";
        EVENT_A = 7, "EventA";
        EVENT_W = 8, "EventW";
    }
}

constants! {
    cudart_slot: usize, "NVTX_CBID_CUDART_NameCuda" {
        DEVICE_A = 1, "DeviceA";
        DEVICE_W = 2, "DeviceW";
        STREAM_A = 3, "StreamA";
        STREAM_W = 4, "StreamW";
        EVENT_A = 5, "EventA";
        EVENT_W = 6, "EventW";
    }
}

constants! {
    opencl_slot: usize, "NVTX_CBID_OPENCL_NameCl" {
        DEVICE_A = 1, "DeviceA";
        DEVICE_W = 2, "DeviceW";
        CONTEXT_A = 3, "ContextA";
        CONTEXT_W = 4, "ContextW";
        COMMAND_QUEUE_A = 5, "CommandQueueA";
        COMMAND_QUEUE_W = 6, "CommandQueueW";
        MEM_OBJECT_A = 7, "MemObjectA";
        MEM_OBJECT_W = 8, "MemObjectW";
        SAMPLER_A = 9, "SamplerA";
        SAMPLER_W = 10, "SamplerW";
        PROGRAM_A = 11, "ProgramA";
        PROGRAM_W = 12, "ProgramW";
        EVENT_A = 13, "EventA";
        EVENT_W = 14, "EventW";
    }
}

constants! {
    sync_slot: usize, "NVTX_CBID_SYNC_DomainSyncUser" {
        CREATE = 1, "Create";
        DESTROY = 2, "Destroy";
        ACQUIRE_START = 3, "AcquireStart";
        ACQUIRE_FAILED = 4, "AcquireFailed";
        ACQUIRE_SUCCESS = 5, "AcquireSuccess";
        RELEASING = 6, "Releasing";
    }
}

/// `nvtxExtModuleInfo_t`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtensionInfo {
    pub version: u16,
    pub size: u16,
    pub module: u16,
    pub compat: u16,
    pub segment_count: usize,
    pub segments: usize,
}

/// `nvtxExtModuleSegment_t`. Its slots hold the functions themselves, from index 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ExtensionSegment {
    pub id: usize,
    pub slot_count: usize,
    pub slots: usize,
}

constants! {
    extension: u16, "NVTX_EXT_" {
        MEM = 1, "MODULEID_MEM";
        PAYLOAD = 2, "PAYLOAD_MODULEID";
        COUNTERS = 4, "COUNTERS_MODULEID";
        MEM_COMPAT = 0x0102, "COMPATID_MEM";
        PAYLOAD_COMPAT = 0x0104, "PAYLOAD_COMPATID";
        COUNTERS_COMPAT = 0x0102, "COUNTERS_COMPATID";
    }
}
