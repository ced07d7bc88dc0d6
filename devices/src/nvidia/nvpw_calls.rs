//! The structs and numbers of NVPW, the library under CUPTI that knows the chips.

#![allow(non_snake_case)]

use super::params::{Handle, Params, Text, calls, constants, layout, structs};

constants! {
    PROFILER = 1, "NVPA_ACTIVITY_KIND_PROFILER";
}

structs! {
    EvalRequest = "NVPW_MetricEvalRequest" { metricIndex: usize, metricType: u8, rollupOp: u8, submetric: u16 }
    UnitFactor = "NVPW_DimUnitFactor" { dimUnit: u32, exponent: i8 }
    RawRequest = "NVPA_RawMetricRequest" {
        structSize: usize, pPriv: Handle, pMetricName: Text, isolated: u8, keepInstances: u8,
    }
}

calls! {
    InitializeHost = "NVPW_InitializeHost"("NVPW_InitializeHost_Params") {}
    Chips = "NVPW_GetSupportedChipNames"("NVPW_GetSupportedChipNames_Params") {
        ppChipNames: *const Text, numChipNames: usize,
    }
    RangeCount = "NVPW_CounterData_GetNumRanges"("NVPW_CounterData_GetNumRanges_Params") {
        pCounterDataImage: *const u8, numRanges: usize,
    }

    EvaluatorSize = "NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize"("NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize_Params") {
        pChipName: Text, pCounterAvailabilityImage: *const u8, scratchBufferSize: usize,
    }
    EvaluatorInitialize = "NVPW_CUDA_MetricsEvaluator_Initialize"("NVPW_CUDA_MetricsEvaluator_Initialize_Params") {
        pScratchBuffer: *mut u8, scratchBufferSize: usize, pChipName: Text,
        pCounterAvailabilityImage: *const u8, pCounterDataImage: *const u8,
        counterDataImageSize: usize, pMetricsEvaluator: Handle,
    }
    EvaluatorDestroy = "NVPW_MetricsEvaluator_Destroy"("NVPW_MetricsEvaluator_Destroy_Params") {
        pMetricsEvaluator: Handle,
    }
    MetricNames = "NVPW_MetricsEvaluator_GetMetricNames"("NVPW_MetricsEvaluator_GetMetricNames_Params") {
        pMetricsEvaluator: Handle, metricType: u8, pMetricNames: Text,
        pMetricNameBeginIndices: *const usize, numMetrics: usize,
    }
    ParseName = "NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest"("NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest_Params") {
        pMetricsEvaluator: Handle, pMetricName: Text, pMetricEvalRequest: *mut EvalRequest,
        metricEvalRequestStructSize: usize,
    }
    CounterProperties = "NVPW_MetricsEvaluator_GetCounterProperties"("NVPW_MetricsEvaluator_GetCounterProperties_Params") {
        pMetricsEvaluator: Handle, counterIndex: usize, pDescription: Text, hwUnit: u32,
    }
    RatioProperties = "NVPW_MetricsEvaluator_GetRatioMetricProperties"("NVPW_MetricsEvaluator_GetRatioMetricProperties_Params") {
        pMetricsEvaluator: Handle, ratioMetricIndex: usize, pDescription: Text, hwUnit: u64,
    }
    ThroughputProperties = "NVPW_MetricsEvaluator_GetThroughputMetricProperties"("NVPW_MetricsEvaluator_GetThroughputMetricProperties_Params") {
        pMetricsEvaluator: Handle, throughputMetricIndex: usize, pDescription: Text, hwUnit: u32,
        numCounters: usize, pCounterIndices: *const usize, numSubThroughputs: usize,
        pSubThroughputIndices: *const usize,
    }
    Units = "NVPW_MetricsEvaluator_GetMetricDimUnits"("NVPW_MetricsEvaluator_GetMetricDimUnits_Params") {
        pMetricsEvaluator: Handle, pMetricEvalRequest: *const EvalRequest,
        metricEvalRequestStructSize: usize, pDimUnits: *mut UnitFactor, numDimUnits: usize,
        dimUnitFactorStructSize: usize,
    }
    UnitName = "NVPW_MetricsEvaluator_DimUnitToString"("NVPW_MetricsEvaluator_DimUnitToString_Params") {
        pMetricsEvaluator: Handle, dimUnit: u32, pSingularName: Text, pPluralName: Text,
    }
    Dependencies = "NVPW_MetricsEvaluator_GetMetricRawDependencies"("NVPW_MetricsEvaluator_GetMetricRawDependencies_Params") {
        pMetricsEvaluator: Handle, pMetricEvalRequests: *const EvalRequest, numMetricEvalRequests: usize,
        metricEvalRequestStructSize: usize, metricEvalRequestStrideSize: usize,
        ppRawDependencies: *mut Text, numRawDependencies: usize,
        ppOptionalRawDependencies: *mut Text, numOptionalRawDependencies: usize,
    }
    DeviceAttributes = "NVPW_MetricsEvaluator_SetDeviceAttributes"("NVPW_MetricsEvaluator_SetDeviceAttributes_Params") {
        pMetricsEvaluator: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize,
    }
    Evaluate = "NVPW_MetricsEvaluator_EvaluateToGpuValues"("NVPW_MetricsEvaluator_EvaluateToGpuValues_Params") {
        pMetricsEvaluator: Handle, pMetricEvalRequests: *const EvalRequest, numMetricEvalRequests: usize,
        metricEvalRequestStructSize: usize, metricEvalRequestStrideSize: usize,
        pCounterDataImage: *const u8, counterDataImageSize: usize, rangeIndex: usize, isolated: u8,
        pMetricValues: *mut f64,
    }

    ConfigCreate = "NVPW_CUDA_RawMetricsConfig_Create_V2"("NVPW_CUDA_RawMetricsConfig_Create_V2_Params") {
        activityKind: u32, pChipName: Text, pCounterAvailabilityImage: *const u8, pRawMetricsConfig: Handle,
    }
    ConfigDestroy = "NVPW_RawMetricsConfig_Destroy"("NVPW_RawMetricsConfig_Destroy_Params") {
        pRawMetricsConfig: Handle,
    }
    ConfigAvailability = "NVPW_RawMetricsConfig_SetCounterAvailability"("NVPW_RawMetricsConfig_SetCounterAvailability_Params") {
        pRawMetricsConfig: Handle, pCounterAvailabilityImage: *const u8,
    }
    BeginGroup = "NVPW_RawMetricsConfig_BeginPassGroup"("NVPW_RawMetricsConfig_BeginPassGroup_Params") {
        pRawMetricsConfig: Handle, maxPassCount: usize,
    }
    ConfigAdd = "NVPW_RawMetricsConfig_AddMetrics"("NVPW_RawMetricsConfig_AddMetrics_Params") {
        pRawMetricsConfig: Handle, pRawMetricRequests: *const RawRequest, numMetricRequests: usize,
    }
    EndGroup = "NVPW_RawMetricsConfig_EndPassGroup"("NVPW_RawMetricsConfig_EndPassGroup_Params") {
        pRawMetricsConfig: Handle,
    }
    ConfigGenerate = "NVPW_RawMetricsConfig_GenerateConfigImage"("NVPW_RawMetricsConfig_GenerateConfigImage_Params") {
        pRawMetricsConfig: Handle, mergeAllPassGroups: u8,
    }
    ConfigImage = "NVPW_RawMetricsConfig_GetConfigImage"("NVPW_RawMetricsConfig_GetConfigImage_Params") {
        pRawMetricsConfig: Handle, bytesAllocated: usize, pBuffer: *mut u8, bytesCopied: usize,
    }
    ConfigPasses = "NVPW_RawMetricsConfig_GetNumPasses_V2"("NVPW_RawMetricsConfig_GetNumPasses_V2_Params") {
        pRawMetricsConfig: Handle, numPasses: usize,
    }

    BuilderCreate = "NVPW_CUDA_CounterDataBuilder_Create"("NVPW_CUDA_CounterDataBuilder_Create_Params") {
        pChipName: Text, pCounterAvailabilityImage: *const u8, pCounterDataBuilder: Handle,
    }
    BuilderDestroy = "NVPW_CounterDataBuilder_Destroy"("NVPW_CounterDataBuilder_Destroy_Params") {
        pCounterDataBuilder: Handle,
    }
    BuilderAdd = "NVPW_CounterDataBuilder_AddMetrics"("NVPW_CounterDataBuilder_AddMetrics_Params") {
        pCounterDataBuilder: Handle, pRawMetricRequests: *const RawRequest, numMetricRequests: usize,
    }
    BuilderPrefix = "NVPW_CounterDataBuilder_GetCounterDataPrefix"("NVPW_CounterDataBuilder_GetCounterDataPrefix_Params") {
        pCounterDataBuilder: Handle, bytesAllocated: usize, pBuffer: *mut u8, bytesCopied: usize,
    }
}
