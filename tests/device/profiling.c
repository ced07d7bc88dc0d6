/* The Profiling API with NVPW, before CUPTI 12.6. */
#include "cupti_parts.h"

#define SESSION(type) \
  ENTER(CUpti_Profiler_##type); \
  struct session *session = session_of(p->ctx)

#define PASS_ON(function) \
  NVPA_Status function(function##_Params *p) { \
    p->pCounterAvailabilityImage = without_availability(p->pCounterAvailabilityImage); \
    return REAL(function)(p); \
  }

PASS_ON(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize)
PASS_ON(NVPW_CUDA_MetricsEvaluator_Initialize)
PASS_ON(NVPW_CUDA_RawMetricsConfig_Create_V2)
PASS_ON(NVPW_CUDA_CounterDataBuilder_Create)

NVPA_Status NVPW_RawMetricsConfig_SetCounterAvailability(NVPW_RawMetricsConfig_SetCounterAvailability_Params *p) {
  ENTER(NVPW_RawMetricsConfig_SetCounterAvailability);
  without_availability(p->pCounterAvailabilityImage);
  return NVPA_STATUS_SUCCESS;
}

static size_t size_for(size_t options_size, const CUpti_Profiler_CounterDataImageOptions *options) {
  REQUIRE(options_size == CUpti_Profiler_CounterDataImageOptions_STRUCT_SIZE && options->structSize == options_size);
  REQUIRE(options->pCounterDataPrefix && options->counterDataPrefixSize > 0 && options->maxRangeNameLength > 0);
  REQUIRE(options->maxNumRangeTreeNodes >= options->maxNumRanges);
  return image_size(options->maxNumRanges);
}

CUptiResult cuptiProfilerCounterDataImageCalculateSize(CUpti_Profiler_CounterDataImage_CalculateSize_Params *p) {
  ENTER(CUpti_Profiler_CounterDataImage_CalculateSize);
  p->counterDataImageSize = size_for(p->sizeofCounterDataImageOptions, p->pOptions);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerCounterDataImageInitialize(CUpti_Profiler_CounterDataImage_Initialize_Params *p) {
  ENTER(CUpti_Profiler_CounterDataImage_Initialize);
  REQUIRE(p->counterDataImageSize == size_for(p->sizeofCounterDataImageOptions, p->pOptions));
  image_initialize(p->pCounterDataImage, p->counterDataImageSize);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerCounterDataImageCalculateScratchBufferSize(
    CUpti_Profiler_CounterDataImage_CalculateScratchBufferSize_Params *p) {
  ENTER(CUpti_Profiler_CounterDataImage_CalculateScratchBufferSize);
  p->counterDataScratchBufferSize = 100 + image_at(p->pCounterDataImage)->room;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerCounterDataImageInitializeScratchBuffer(
    CUpti_Profiler_CounterDataImage_InitializeScratchBuffer_Params *p) {
  ENTER(CUpti_Profiler_CounterDataImage_InitializeScratchBuffer);
  REQUIRE(p->counterDataScratchBufferSize == 100 + image_at(p->pCounterDataImage)->room);
  memset(p->pCounterDataScratchBuffer, 's', p->counterDataScratchBufferSize);
  return CUPTI_SUCCESS;
}

static CUpti_Profiler_BeginSession_Params begun[SIM_DEVICES];

CUptiResult cuptiProfilerBeginSession(CUpti_Profiler_BeginSession_Params *p) {
  SESSION(BeginSession);
  REQUIRE(p->pCounterDataScratchBuffer[p->counterDataScratchBufferSize - 1] == 's' && p->maxLaunchesPerPass >= p->maxRangesPerPass);
  session_open(session);
  session->image = image_at(p->pCounterDataImage);
  begun[p->ctx->device] = *p;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerSetConfig(CUpti_Profiler_SetConfig_Params *p) {
  SESSION(SetConfig);
  const CUpti_Profiler_BeginSession_Params *given = &begun[p->ctx->device];
  REQUIRE(p->configSize > 0 && p->passIndex == 0 && p->numNestingLevels == 1 && p->minNestingLevel == 1);
  session_configure(session, p->pConfig, given->maxRangesPerPass, given->range, given->replayMode);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerBeginPass(CUpti_Profiler_BeginPass_Params *p) {
  SESSION(BeginPass);
  REQUIRE(session->state == CONFIGURED && !session->replays_kernels);
  session->state = IN_PASS;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerEnableProfiling(CUpti_Profiler_EnableProfiling_Params *p) {
  SESSION(EnableProfiling);
  REQUIRE(session->state == (session->replays_kernels ? CONFIGURED : IN_PASS));
  session->state = COUNTING;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerPushRange(CUpti_Profiler_PushRange_Params *p) {
  SESSION(PushRange);
  session_push(session, p->pRangeName);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerPopRange(CUpti_Profiler_PopRange_Params *p) {
  SESSION(PopRange);
  session_pop(session);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerDisableProfiling(CUpti_Profiler_DisableProfiling_Params *p) {
  SESSION(DisableProfiling);
  REQUIRE(session->state == COUNTING);
  session->state = session->replays_kernels ? CONFIGURED : IN_PASS;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerEndPass(CUpti_Profiler_EndPass_Params *p) {
  SESSION(EndPass);
  REQUIRE(session->state == IN_PASS);
  session->state = CONFIGURED;
  p->passIndex = ++session->passes_done;
  p->allPassesSubmitted = session->passes_done == session->passes;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerFlushCounterData(CUpti_Profiler_FlushCounterData_Params *p) {
  SESSION(FlushCounterData);
  session_decode(session);
  p->numRangesDropped = session->dropped;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerUnsetConfig(CUpti_Profiler_UnsetConfig_Params *p) {
  SESSION(UnsetConfig);
  REQUIRE(session->state == CONFIGURED);
  session->state = OPEN;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerEndSession(CUpti_Profiler_EndSession_Params *p) {
  SESSION(EndSession);
  REQUIRE(session->state == OPEN);
  session->state = CLOSED;
  return CUPTI_SUCCESS;
}

NVPA_Status NVPW_CounterData_GetNumRanges(NVPW_CounterData_GetNumRanges_Params *p) {
  ENTER(NVPW_CounterData_GetNumRanges);
  p->numRanges = image_at(p->pCounterDataImage)->ranges;
  return NVPA_STATUS_SUCCESS;
}

/* Values follow from names, so remember the name behind each request. */
static struct {
  NVPW_MetricEvalRequest request;
  char name[200];
} named[256];
static unsigned requests;
static const uint8_t *described;

NVPA_Status NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest(
    NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest_Params *p) {
  LOCKED;
  NVPA_Status status = REAL(NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest)(p);
  if (status == NVPA_STATUS_SUCCESS) {
    named[++requests % 256].request = *p->pMetricEvalRequest;
    strncpy(named[requests % 256].name, p->pMetricName, 199);
  }
  return status;
}

NVPA_Status NVPW_MetricsEvaluator_SetDeviceAttributes(NVPW_MetricsEvaluator_SetDeviceAttributes_Params *p) {
  ENTER(NVPW_MetricsEvaluator_SetDeviceAttributes);
  described = p->pCounterDataImage;
  return NVPA_STATUS_SUCCESS;
}

NVPA_Status NVPW_MetricsEvaluator_EvaluateToGpuValues(NVPW_MetricsEvaluator_EvaluateToGpuValues_Params *p) {
  ENTER(NVPW_MetricsEvaluator_EvaluateToGpuValues);
  struct image *image = image_at(p->pCounterDataImage);
  REQUIRE(described == p->pCounterDataImage && p->rangeIndex < image->ranges);
  REQUIRE(p->metricEvalRequestStructSize == NVPW_MetricEvalRequest_STRUCT_SIZE);
  REQUIRE(p->metricEvalRequestStrideSize == sizeof(NVPW_MetricEvalRequest));
  for (size_t index = 0; index < p->numMetricEvalRequests; index++) {
    unsigned at = requests;
    while (memcmp(&named[at % 256].request, &p->pMetricEvalRequests[index], NVPW_MetricEvalRequest_STRUCT_SIZE))
      REQUIRE(requests - --at < 256);
    p->pMetricValues[index] = value_of(named[at % 256].name, image->work[p->rangeIndex]);
  }
  return NVPA_STATUS_SUCCESS;
}
