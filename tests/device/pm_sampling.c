/* PM sampling, from CUPTI 12.6. Every share is the part of a sample's time in which a kernel ran. */
#include "cupti_parts.h"
#include <cupti_pmsampling.h>
#include <math.h>

static struct sampler {
  enum { DISABLED, ENABLED, READY, SAMPLING } state;
  int64_t interval, next, first;
} samplers[SIM_DEVICES];

#define SAMPLER(type, in) \
  ENTER(CUpti_PmSampling_##type); \
  struct sampler *sampler = (struct sampler *)p->pPmSamplingObject; \
  if (!(sampler->state in)) return CUPTI_ERROR_INVALID_OPERATION

CUptiResult cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *p) {
  ENTER(CUpti_PmSampling_GetCounterAvailability);
  give_availability(p->pCounterAvailabilityImage, &p->counterAvailabilityImageSize);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *p) {
  ENTER(CUpti_PmSampling_Enable);
  REQUIRE(profiler_is_ready && samplers[p->deviceIndex].state == DISABLED && !is_profiled(sim_context(p->deviceIndex)));
  samplers[p->deviceIndex].state = ENABLED;
  p->pPmSamplingObject = (void *)&samplers[p->deviceIndex];
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *p) {
  SAMPLER(SetConfig, == ENABLED);
  REQUIRE(p->pConfig && p->configSize > 0 && p->hardwareBufferSize > 0 && p->samplingInterval > 0);
  sampler->state = READY, sampler->interval = p->samplingInterval;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *p) {
  SAMPLER(GetCounterDataSize, >= ENABLED);
  REQUIRE(p->numMetrics > 0 && *p->pMetricNames[p->numMetrics - 1]);
  p->counterDataSize = image_size(p->maxSamples);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params *p) {
  SAMPLER(CounterDataImage_Initialize, >= ENABLED);
  image_initialize(p->pCounterData, p->counterDataSize);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *p) {
  SAMPLER(Start, == READY);
  sampler->state = SAMPLING, sampler->first = sampler->next = sim_now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *p) {
  SAMPLER(Stop, == SAMPLING);
  sampler->state = READY;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *p) {
  SAMPLER(Disable, != SAMPLING);
  sampler->state = DISABLED;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *p) {
  SAMPLER(DecodeData, == SAMPLING);
  struct image *image = image_at(p->pCounterDataImage);
  CUcontext context = sim_context(sampler - samplers);
  for (int64_t end; image->ranges < image->room && (end = sampler->next + sampler->interval) <= sim_now(); sampler->next = end) {
    double busy_ns = 0;
    for (int index = 0; index < SIM_HISTORY; index++)
      busy_ns += fmax(fmin(context->history[index][1], end) - fmax(context->history[index][0], sampler->next), 0);
    /* The first sample's start is on another clock. */
    uint64_t start = sampler->next == sampler->first ? (uint64_t)sampler->next : stamp(sampler->next);
    image->work[image->ranges++] = (struct work){1, 100 * busy_ns / sampler->interval, 0, start, stamp(end)};
  }
  p->decodeStopReason = image->ranges == image->room ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                                                     : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *p) {
  ENTER(CUpti_PmSampling_GetCounterDataInfo);
  p->numTotalSamples = p->numPopulatedSamples = p->numCompletedSamples = image_at(p->pCounterDataImage)->ranges;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *p) {
  SAMPLER(CounterData_GetSampleInfo, >= ENABLED);
  struct image *image = image_at(p->pCounterDataImage);
  REQUIRE(p->sampleIndex < image->ranges);
  p->startTimestamp = image->work[p->sampleIndex].start, p->endTimestamp = image->work[p->sampleIndex].end;
  return CUPTI_SUCCESS;
}
