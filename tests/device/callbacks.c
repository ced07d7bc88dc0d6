/* CUPTI's one subscriber. */
#include "cupti_parts.h"

static CUpti_CallbackFunc callback;
static void *user;
static bool enabled[CUPTI_CB_DOMAIN_SIZE][CUPTI_DRIVER_TRACE_CBID_SIZE];
__thread bool is_programs_thread;
__thread uint32_t correlation;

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

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
  LOCKED;
  REQUIRE(subscriber == (CUpti_SubscriberHandle)&callback);
  memset(enabled, 0, sizeof enabled);
  callback = NULL;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
  disable_all(), lose_records(), forget_clock();
  return cuptiUnsubscribe((CUpti_SubscriberHandle)&callback);
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  REQUIRE(callback && subscriber == (CUpti_SubscriberHandle)&callback);
  if (domain >= CUPTI_CB_DOMAIN_SIZE || id >= CUPTI_DRIVER_TRACE_CBID_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  enabled[domain][id] = enable;
  return CUPTI_SUCCESS;
}

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  CUpti_CallbackFunc subscriber = callback;
  if (subscriber && enabled[domain][id]) __sync_fetch_and_add(&sim_costs.callbacks, 1), subscriber(user, domain, id, data);
}

/* The driver's calls inside one of the runtime share its correlation id. */
static void called(struct call *call) {
  static uint32_t correlations;
  static __thread bool is_in_runtime;
  uint32_t outer = correlation;
  if (!call->is_exit && !is_in_runtime) outer = __sync_add_and_fetch(&correlations, 1);
  if (call->is_runtime) is_in_runtime = !call->is_exit;
  is_programs_thread = true;
  CUpti_CallbackData data = {
      .callbackSite = call->is_exit ? CUPTI_API_EXIT : CUPTI_API_ENTER,
      .functionName = call->name,
      .functionParams = call->arguments,
      .functionReturnValue = &call->result,
      .symbolName = call->symbol,
      .context = sim_current(),
      .correlationId = outer,
  };
  tell(call->is_runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API, call->id, &data);
  correlation = outer;
  note_call(call);
}

/* The times of its work go with it, unless a flush has fetched them. */
static void context_ends(CUcontext context) {
  tell(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &(CUpti_ResourceData){.context = context});
  REQUIRE(!is_profiled(context));
  lose_times(context);
}

static void fail(void) {
#if CUPTI_API_VERSION >= 20
  CUpti_StateData data = {.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "no room for records"}};
  tell(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
#endif
  cuptiFinalize();
}

__attribute__((constructor)) static void attach(void) {
  sim_hooks = (struct sim_hooks){called, context_ends, replays_kernels, count_kernel, note_operation, fail};
}
