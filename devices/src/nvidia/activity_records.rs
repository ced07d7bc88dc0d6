//! The leading fields of CUPTI's activity records, which are the same in every version. A field
//! that starts with `_` stands for some that we do not read.
#![allow(non_snake_case)]

use super::Layout;
use super::params::{Handle, Text, constants, layout, structs};

constants! {
    MEMCPY = 1, "CUPTI_ACTIVITY_KIND_MEMCPY";
    MEMSET = 2, "CUPTI_ACTIVITY_KIND_MEMSET";
    KERNEL = 10, "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL";
    OVERHEAD = 17, "CUPTI_ACTIVITY_KIND_OVERHEAD";
    PEER_MEMCPY = 22, "CUPTI_ACTIVITY_KIND_MEMCPY2";
    MIGRATION = 25, "CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER";
    CUDA_EVENT = 36, "CUPTI_ACTIVITY_KIND_CUDA_EVENT";
    SYNCHRONIZATION = 38, "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION";
    MEMORY = 49, "CUPTI_ACTIVITY_KIND_MEMORY2";
    RELEASE = 2, "CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE";
    TO_DEVICE = 1, "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD";
    TO_HOST = 2, "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH";
    BETWEEN_DEVICES = 8, "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD";
    ALL_DEVICES = 2, "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES";
    COMPILING = 1, "CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER";
    LOADING_MODULE = 0x4_0000, "CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING";
    LOADING_FUNCTION = 0x5_0000, "CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING";
    QUEUE_IS_FULL = 0x6_0000, "CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL";
    FORCED = 1, "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED";
}

structs! {
    Kernel = "CUpti_ActivityKernel8" {
        kind: u32, _caches: u16, registersPerThread: u16, _partitions: [u32; 2], start: u64, end: u64,
        completed: u64, deviceId: u32, contextId: u32, streamId: u32,
        gridX: u32, gridY: u32, gridZ: u32, blockX: u32, blockY: u32, blockZ: u32,
        staticSharedMemory: u32, dynamicSharedMemory: u32, localMemoryPerThread: u32, _total: u32,
        correlationId: u32, gridId: i64, name: Text, _launch: [u32; 11], graphId: u32,
    }
    Memcpy = "CUpti_ActivityMemcpy5" {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, correlationId: u32, _node: [u64; 3], graphId: u32,
    }
    Memset = "CUpti_ActivityMemset4" {
        kind: u32, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32, streamId: u32,
        correlationId: u32, flags: u16, memoryKind: u16, _node: [u64; 2], graphId: u32,
    }
    PeerMemcpy = "CUpti_ActivityMemcpyPtoP4" {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, bytes: u64, start: u64, end: u64,
        deviceId: u32, contextId: u32, streamId: u32, _ends: [u32; 4], correlationId: u32,
        _reserved: Handle, _node: u64, graphId: u32,
    }
    Synchronization = "CUpti_ActivitySynchronization" {
        kind: u32, r#type: u32, start: u64, end: u64, correlationId: u32, contextId: u32, streamId: u32,
        cudaEventId: u32,
    }
    CudaEvent = "CUpti_ActivityCudaEvent" {
        kind: u32, correlationId: u32, contextId: u32, streamId: u32, eventId: u32,
    }
    Memory = "CUpti_ActivityMemory3" {
        kind: u32, memoryOperationType: u32, memoryKind: u32, correlationId: u32, address: u64, bytes: u64,
        timestamp: u64, PC: u64, processId: u32, deviceId: u32,
    }
    Migration = "CUpti_ActivityUnifiedMemoryCounter2" {
        kind: u32, counterKind: u32, value: u64, start: u64, end: u64, address: u64, srcId: u32, dstId: u32,
    }
    MigrationConfig = "CUpti_ActivityUnifiedMemoryCounterConfig" {
        scope: u32, kind: u32, deviceId: u32, enable: u32,
    }
    Overhead = "CUpti_ActivityOverhead3" {
        kind: u32, overheadKind: u32, _object: [u32; 4], start: u64, end: u64, correlationId: u32,
        overheadData: Handle,
    }
}

/// The names that later versions give these structs, for the ABI test.
pub const LATER_STRUCTS: &[Layout] = &[
    Layout { c_name: "CUpti_ActivityKernel9", ..STRUCTS[0] },
    Layout { c_name: "CUpti_ActivityKernel10", ..STRUCTS[0] },
    Layout { c_name: "CUpti_ActivityKernel11", ..STRUCTS[0] },
    Layout { c_name: "CUpti_ActivityKernel13", ..STRUCTS[0] },
    Layout { c_name: "CUpti_ActivityMemcpy6", ..STRUCTS[1] },
    Layout { c_name: "CUpti_ActivityMemcpy7", ..STRUCTS[1] },
    Layout { c_name: "CUpti_ActivityMemset5", ..STRUCTS[2] },
    Layout { c_name: "CUpti_ActivityMemcpyPtoP5", ..STRUCTS[3] },
    Layout { c_name: "CUpti_ActivitySynchronization2", ..STRUCTS[4] },
    Layout { c_name: "CUpti_ActivityCudaEvent2", ..STRUCTS[5] },
    Layout { c_name: "CUpti_ActivityCudaEvent3", ..STRUCTS[5] },
    Layout { c_name: "CUpti_ActivityMemory4", ..STRUCTS[6] },
    Layout { c_name: "CUpti_ActivityUnifiedMemoryCounter3", ..STRUCTS[7] },
];
