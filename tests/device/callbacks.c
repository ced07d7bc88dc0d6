/* CUPTI's one subscriber. */
#include "cupti_parts.h"

static CUpti_CallbackFunc callback;
static void *user;
static bool enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE];

bool has_subscriber(void) { return callback; }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc given, void *data) {
  REQUIRE(!sim_is_forked());
  LOCKED;
  MAY_FAIL;
  if (callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  callback = given;
  user = data;
  *subscriber = (CUpti_SubscriberHandle)&callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  REQUIRE(callback && subscriber == (CUpti_SubscriberHandle)&callback);
  if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  enabled[domain][id] = enable;
  return CUPTI_SUCCESS;
}

static void driver_call(int id, const char *name, bool is_exit, CUresult *result) {
  CUpti_CallbackData data = {
      .callbackSite = is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER,
      .functionName = name,
      .functionReturnValue = result,
      .context = sim_current(),
  };
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) callback(user, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  note_call(id, is_exit);
}

static void context_ends(CUcontext context) {
  CUpti_ResourceData data = {.context = context};
  CUpti_CallbackId id = CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][id]) callback(user, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  REQUIRE(!is_profiled(context));
}

__attribute__((constructor)) static void attach(void) {
  sim_hooks = (struct sim_hooks){driver_call, context_ends, replays_kernels, count_kernel, note_operation, wait_for};
}
