//! CUPTI's structs and numbers.

#![allow(non_snake_case)]

use super::params::{Handle, Params, Text, calls, constants, layout, structs};

constants! {
    INVALID_PARAMETER = 1, "CUPTI_ERROR_INVALID_PARAMETER";
    AUTO_RANGE = 1, "CUPTI_AutoRange";
    USER_RANGE = 2, "CUPTI_UserRange";
    KERNEL_REPLAY = 2, "CUPTI_KernelReplay";
    USER_REPLAY = 3, "CUPTI_UserReplay";
    RANGE_PROFILER = 0, "CUPTI_PROFILER_TYPE_RANGE_PROFILER";
    PM_SAMPLING = 1, "CUPTI_PROFILER_TYPE_PM_SAMPLING";
    BY_CYCLES = 0, "CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL";
    BY_TIME = 1, "CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL";
    IMAGE_IS_FULL = 1, "CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL";
    API_ENTER = 0, "CUPTI_API_ENTER";
    DRIVER_DOMAIN = 1, "CUPTI_CB_DOMAIN_DRIVER_API";
    RUNTIME_DOMAIN = 2, "CUPTI_CB_DOMAIN_RUNTIME_API";
    STATE_DOMAIN = 6, "CUPTI_CB_DOMAIN_STATE";
    FATAL_ERROR = 1, "CUPTI_CBID_STATE_FATAL_ERROR";
    RESOURCE_DOMAIN = 3, "CUPTI_CB_DOMAIN_RESOURCE";
    CONTEXT_DESTROY = 2, "CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING";
    LAUNCH = 307, "CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel";
    PROFILER_START = 308, "CUPTI_DRIVER_TRACE_CBID_cuProfilerStart";
    PROFILER_STOP = 309, "CUPTI_DRIVER_TRACE_CBID_cuProfilerStop";
    LAUNCH_PTSZ = 442, "CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz";
    LAUNCH_COOPERATIVE = 477, "CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel";
    LAUNCH_COOPERATIVE_PTSZ = 478, "CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz";
    LAUNCH_EX = 652, "CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx";
    LAUNCH_EX_PTSZ = 653, "CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz";
    LAUNCH_GRAPH = 514, "CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch";
    LAUNCH_GRAPH_PTSZ = 515, "CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz";
    BEGIN_CAPTURE = 539, "CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2";
    BEGIN_CAPTURE_PTSZ = 540, "CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz";
    BEGIN_CAPTURE_TO_GRAPH = 720, "CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph";
    BEGIN_CAPTURE_TO_GRAPH_PTSZ = 721, "CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz";
    DESTROY = 322, "CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2";
    RESET = 545, "CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2";
    OLDER_RESET = 389, "CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset";
    RUNTIME_RESET = 164, "CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020";
    ALLOCATE_MANAGED = 371, "CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged";
    END_CAPTURE = 497, "CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture";
    END_CAPTURE_PTSZ = 498, "CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz";
}

structs! {
    ImageOptions = "CUpti_Profiler_CounterDataImageOptions" {
        structSize: usize, pPriv: Handle, pCounterDataPrefix: *const u8, counterDataPrefixSize: usize,
        maxNumRanges: u32, maxNumRangeTreeNodes: u32, maxRangeNameLength: u32,
    }
    CallbackData = "CUpti_CallbackData" {
        callbackSite: u32, functionName: Text, functionParams: Handle,
        functionReturnValue: *const u32, symbolName: Text, context: Handle,
        contextUid: u32, correlationData: Handle, correlationId: u32,
    }
    StateData = "CUpti_StateData" { _result: u32, _message: Text }
    ResourceData = "CUpti_ResourceData" { context: Handle }
    ResetArguments = "cuDevicePrimaryCtxReset_v2_params" { dev: u32 }
    DestroyArguments = "cuCtxDestroy_v2_params" { ctx: Handle }
}

calls! {
    Initialize = "cuptiProfilerInitialize"("CUpti_Profiler_Initialize_Params") {}
    ChipName = "cuptiDeviceGetChipName"("CUpti_Device_GetChipName_Params") {
        deviceIndex: usize, pChipName: Text,
    }
    Availability = "cuptiProfilerGetCounterAvailability"("CUpti_Profiler_GetCounterAvailability_Params") {
        ctx: Handle, counterAvailabilityImageSize: usize, pCounterAvailabilityImage: *mut u8;
        bAllowDeviceLevelCounters: u8,
    }

    HostInitialize = "cuptiProfilerHostInitialize"("CUpti_Profiler_Host_Initialize_Params") {
        profilerType: u32, pChipName: Text, pCounterAvailabilityImage: *const u8, pHostObject: Handle;
        pSinglePassMetricSetName: Text,
    }
    HostDeinitialize = "cuptiProfilerHostDeinitialize"("CUpti_Profiler_Host_Deinitialize_Params") {
        pHostObject: Handle,
    }
    HostChips = "cuptiProfilerHostGetSupportedChips"("CUpti_Profiler_Host_GetSupportedChips_Params") {
        numChips: usize, ppChipNames: *const Text,
    }
    HostBaseMetrics = "cuptiProfilerHostGetBaseMetrics"("CUpti_Profiler_Host_GetBaseMetrics_Params") {
        pHostObject: Handle, metricType: u32, ppMetricNames: *const Text, numMetrics: usize,
    }
    HostProperties = "cuptiProfilerHostGetMetricProperties"("CUpti_Profiler_Host_GetMetricProperties_Params") {
        pHostObject: Handle, pMetricName: Text, pDescription: Text, pHwUnit: Text, pDimUnit: Text,
        metricType: u32; metricCollectionScope: u32,
    }
    HostAddMetrics = "cuptiProfilerHostConfigAddMetrics"("CUpti_Profiler_Host_ConfigAddMetrics_Params") {
        pHostObject: Handle, ppMetricNames: *const Text, numMetrics: usize,
    }
    HostConfigSize = "cuptiProfilerHostGetConfigImageSize"("CUpti_Profiler_Host_GetConfigImageSize_Params") {
        pHostObject: Handle, configImageSize: usize,
    }
    HostConfig = "cuptiProfilerHostGetConfigImage"("CUpti_Profiler_Host_GetConfigImage_Params") {
        pHostObject: Handle, configImageSize: usize, pConfigImage: *mut u8,
    }
    HostPasses = "cuptiProfilerHostGetNumOfPasses"("CUpti_Profiler_Host_GetNumOfPasses_Params") {
        configImageSize: usize, pConfigImage: *mut u8, numOfPasses: usize,
    }
    HostEvaluate = "cuptiProfilerHostEvaluateToGpuValues"("CUpti_Profiler_Host_EvaluateToGpuValues_Params") {
        pHostObject: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize,
        rangeIndex: usize, ppMetricNames: *const Text, numMetrics: usize, pMetricValues: *mut f64,
    }

    RangeEnable = "cuptiRangeProfilerEnable"("CUpti_RangeProfiler_Enable_Params") {
        ctx: Handle, pRangeProfilerObject: Handle; cacheControlMode: u32,
    }
    RangeDisable = "cuptiRangeProfilerDisable"("CUpti_RangeProfiler_Disable_Params") {
        pRangeProfilerObject: Handle,
    }
    RangeDataSize = "cuptiRangeProfilerGetCounterDataSize"("CUpti_RangeProfiler_GetCounterDataSize_Params") {
        pRangeProfilerObject: Handle, pMetricNames: *const Text, numMetrics: usize,
        maxNumOfRanges: usize, maxNumRangeTreeNodes: u32, counterDataSize: usize,
    }
    RangeDataInitialize = "cuptiRangeProfilerCounterDataImageInitialize"("CUpti_RangeProfiler_CounterDataImage_Initialize_Params") {
        pRangeProfilerObject: Handle, counterDataSize: usize, pCounterData: *mut u8,
    }
    RangeSetConfig = "cuptiRangeProfilerSetConfig"("CUpti_RangeProfiler_SetConfig_Params") {
        pRangeProfilerObject: Handle, configSize: usize, pConfig: *const u8,
        counterDataImageSize: usize, pCounterDataImage: *mut u8, range: u32, replayMode: u32,
        maxRangesPerPass: usize, numNestingLevels: u16, minNestingLevel: u16, passIndex: usize,
        targetNestingLevel: u16,
    }
    RangeStart = "cuptiRangeProfilerStart"("CUpti_RangeProfiler_Start_Params") {
        pRangeProfilerObject: Handle,
    }
    RangeStop = "cuptiRangeProfilerStop"("CUpti_RangeProfiler_Stop_Params") {
        pRangeProfilerObject: Handle, passIndex: usize, targetNestingLevel: usize, isAllPassSubmitted: u8,
    }
    RangePush = "cuptiRangeProfilerPushRange"("CUpti_RangeProfiler_PushRange_Params") {
        pRangeProfilerObject: Handle, pRangeName: Text,
    }
    RangePop = "cuptiRangeProfilerPopRange"("CUpti_RangeProfiler_PopRange_Params") {
        pRangeProfilerObject: Handle,
    }
    RangeDecode = "cuptiRangeProfilerDecodeData"("CUpti_RangeProfiler_DecodeData_Params") {
        pRangeProfilerObject: Handle, numOfRangeDropped: usize,
    }
    RangeDataInfo = "cuptiRangeProfilerGetCounterDataInfo"("CUpti_RangeProfiler_GetCounterDataInfo_Params") {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalRanges: usize,
    }

    PmAvailability = "cuptiPmSamplingGetCounterAvailability"("CUpti_PmSampling_GetCounterAvailability_Params") {
        deviceIndex: usize, counterAvailabilityImageSize: usize, pCounterAvailabilityImage: *mut u8,
    }
    PmEnable = "cuptiPmSamplingEnable"("CUpti_PmSampling_Enable_Params") {
        deviceIndex: usize, pPmSamplingObject: Handle,
    }
    PmDisable = "cuptiPmSamplingDisable"("CUpti_PmSampling_Disable_Params") { pPmSamplingObject: Handle }
    PmSetConfig = "cuptiPmSamplingSetConfig"("CUpti_PmSampling_SetConfig_Params") {
        pPmSamplingObject: Handle, configSize: usize, pConfig: *const u8, hardwareBufferSize: usize,
        samplingInterval: u64, triggerMode: u32; hwBufferAppendMode: u32,
    }
    PmDataSize = "cuptiPmSamplingGetCounterDataSize"("CUpti_PmSampling_GetCounterDataSize_Params") {
        pPmSamplingObject: Handle, pMetricNames: *const Text, numMetrics: usize, maxSamples: u32,
        counterDataSize: usize,
    }
    PmDataInitialize = "cuptiPmSamplingCounterDataImageInitialize"("CUpti_PmSampling_CounterDataImage_Initialize_Params") {
        pPmSamplingObject: Handle, counterDataSize: usize, pCounterData: *mut u8,
    }
    PmStart = "cuptiPmSamplingStart"("CUpti_PmSampling_Start_Params") { pPmSamplingObject: Handle }
    PmStop = "cuptiPmSamplingStop"("CUpti_PmSampling_Stop_Params") { pPmSamplingObject: Handle }
    PmDecode = "cuptiPmSamplingDecodeData"("CUpti_PmSampling_DecodeData_Params") {
        pPmSamplingObject: Handle, pCounterDataImage: *mut u8, counterDataImageSize: usize,
        decodeStopReason: u32, overflow: u8,
    }
    PmDataInfo = "cuptiPmSamplingGetCounterDataInfo"("CUpti_PmSampling_GetCounterDataInfo_Params") {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalSamples: usize,
        numPopulatedSamples: usize, numCompletedSamples: usize,
    }
    PmSampleInfo = "cuptiPmSamplingCounterDataGetSampleInfo"("CUpti_PmSampling_CounterData_GetSampleInfo_Params") {
        pPmSamplingObject: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize,
        sampleIndex: usize, startTimestamp: u64, endTimestamp: u64,
    }

    ImageSize = "cuptiProfilerCounterDataImageCalculateSize"("CUpti_Profiler_CounterDataImage_CalculateSize_Params") {
        sizeofCounterDataImageOptions: usize, pOptions: *const ImageOptions, counterDataImageSize: usize,
    }
    ImageInitialize = "cuptiProfilerCounterDataImageInitialize"("CUpti_Profiler_CounterDataImage_Initialize_Params") {
        sizeofCounterDataImageOptions: usize, pOptions: *const ImageOptions,
        counterDataImageSize: usize, pCounterDataImage: *mut u8,
    }
    ScratchSize = "cuptiProfilerCounterDataImageCalculateScratchBufferSize"("CUpti_Profiler_CounterDataImage_CalculateScratchBufferSize_Params") {
        counterDataImageSize: usize, pCounterDataImage: *mut u8, counterDataScratchBufferSize: usize,
    }
    ScratchInitialize = "cuptiProfilerCounterDataImageInitializeScratchBuffer"("CUpti_Profiler_CounterDataImage_InitializeScratchBuffer_Params") {
        counterDataImageSize: usize, pCounterDataImage: *mut u8,
        counterDataScratchBufferSize: usize, pCounterDataScratchBuffer: *mut u8,
    }
    BeginSession = "cuptiProfilerBeginSession"("CUpti_Profiler_BeginSession_Params") {
        ctx: Handle, counterDataImageSize: usize, pCounterDataImage: *mut u8,
        counterDataScratchBufferSize: usize, pCounterDataScratchBuffer: *mut u8,
        bDumpCounterDataInFile: u8, pCounterDataFilePath: Text, range: u32, replayMode: u32,
        maxRangesPerPass: usize, maxLaunchesPerPass: usize,
    }
    EndSession = "cuptiProfilerEndSession"("CUpti_Profiler_EndSession_Params") { ctx: Handle }
    SetConfig = "cuptiProfilerSetConfig"("CUpti_Profiler_SetConfig_Params") {
        ctx: Handle, pConfig: *const u8, configSize: usize, minNestingLevel: u16,
        numNestingLevels: u16, passIndex: usize, targetNestingLevel: u16,
    }
    UnsetConfig = "cuptiProfilerUnsetConfig"("CUpti_Profiler_UnsetConfig_Params") { ctx: Handle }
    BeginPass = "cuptiProfilerBeginPass"("CUpti_Profiler_BeginPass_Params") { ctx: Handle }
    EndPass = "cuptiProfilerEndPass"("CUpti_Profiler_EndPass_Params") {
        ctx: Handle, targetNestingLevel: u16, passIndex: usize, allPassesSubmitted: u8,
    }
    EnableProfiling = "cuptiProfilerEnableProfiling"("CUpti_Profiler_EnableProfiling_Params") { ctx: Handle }
    DisableProfiling = "cuptiProfilerDisableProfiling"("CUpti_Profiler_DisableProfiling_Params") { ctx: Handle }
    PushRange = "cuptiProfilerPushRange"("CUpti_Profiler_PushRange_Params") {
        ctx: Handle, pRangeName: Text, rangeNameLength: usize,
    }
    PopRange = "cuptiProfilerPopRange"("CUpti_Profiler_PopRange_Params") { ctx: Handle }
    Flush = "cuptiProfilerFlushCounterData"("CUpti_Profiler_FlushCounterData_Params") {
        ctx: Handle, numRangesDropped: usize, numTraceBytesDropped: usize,
    }
}
