/* usage: ranges repeated|registered|new|nested|payload|excluded RANGES THREADS
 * Makes that many empty ranges in all. Prints the CPU time that the whole process used
 * meanwhile, in ns, and its peak memory in kB. */
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_THREADS = 1000 };

static nvtxDomainHandle_t domain;
static nvtxEventAttributes_t attributes;
static long ranges_per_thread;

static void *repeated(void *unused) {
  for (long left = ranges_per_thread; left > 0; left--) {
    nvtxRangePushA("benchmark_range");
    nvtxRangePop();
  }
  return unused;
}

static void *registered(void *unused) {
  for (long left = ranges_per_thread; left > 0; left--) {
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxDomainRangePop(domain);
  }
  return unused;
}

static void *with_payload(void *unused) {
  uint64_t values[2] = {0, 4096};
  nvtxPayloadSchemaEntry_t entries[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "index"}, {0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "bytes"}};
  nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                 NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                    .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = 2};
  nvtxPayloadData_t payload[] = {{nvtxPayloadSchemaRegister(domain, &schema), sizeof values, values}};
  nvtxEventAttributes_t own = attributes;
  NVTX_PAYLOAD_EVTATTR_SET_MULTIPLE(own, payload);
  for (values[0] = ranges_per_thread; values[0] > 0; values[0]--) {
    nvtxDomainRangePushEx(domain, &own);
    nvtxDomainRangePop(domain);
  }
  return unused;
}

/* Ten ranges in the default domain, around all the others. */
static void *inside_ten(void *unused) {
  ranges_per_thread /= 10;
  for (int left = 10; left > 0; left--) {
    nvtxRangePushA("kept");
    registered(unused);
    nvtxRangePop();
  }
  return unused;
}

static void *new_names(void *thread) {
  char name[] = "request_0_0000000000";
  name[8] += (long)thread;
  for (long left = ranges_per_thread; left > 0; left--) {
    /* Counting in place costs far less than printing would. */
    char *digit = name + sizeof name - 2;
    for (; *digit == '9'; digit--) *digit = '0';
    ++*digit;
    nvtxRangePushA(name);
    nvtxRangePop();
  }
  return NULL;
}

/* Steps of 1,000 ranges, four deep, under 12 names. */
static void *nested(void *unused) {
  static const char *phases[] = {"forward", "backward", "optimizer"}, *layers[] = {"attention", "mlp"};
  static const char *operators[] = {"linear", "softmax", "dropout", "add", "norm", "copy"};
  for (long left = ranges_per_thread; left > 0; left -= 1000) {
    nvtxRangePushA("step");
    for (int phase = 0; phase < 3; phase++) {
      nvtxRangePushA(phases[phase]);
      for (int layer = 0; layer < 4; layer++) {
        nvtxRangePushA(layers[layer % 2]);
        for (int operator = 0; operator < 82; operator++) {
          nvtxRangePushA(operators[operator % 6]);
          nvtxRangePop();
        }
        nvtxRangePop();
      }
      nvtxRangePop();
    }
    nvtxRangePop();
  }
  return unused;
}

static long long process_cpu_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long peak_kb(void) {
  long kb = 0;
  char line[128];
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kb);
  return kb;
}

int main(int count, char **arguments) {
  long threads = count == 4 ? atol(arguments[3]) : 0;
  if (threads < 1 || threads > MOST_THREADS) return 2;
  ranges_per_thread = atol(arguments[2]) / threads;
  void *(*work)(void *) = repeated;
  if (!strcmp(arguments[1], "registered")) work = registered;
  if (!strcmp(arguments[1], "new")) work = new_names;
  if (!strcmp(arguments[1], "nested")) work = nested;

  if (!strcmp(arguments[1], "payload")) work = with_payload;
  if (!strcmp(arguments[1], "excluded")) work = inside_ten;
  domain = nvtxDomainCreateA("bench");
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "benchmark_range");

  pthread_t running[MOST_THREADS];
  long long before = process_cpu_ns();
  for (long thread = 0; thread < threads; thread++) pthread_create(&running[thread], NULL, work, (void *)thread);
  for (long thread = 0; thread < threads; thread++) pthread_join(running[thread], NULL);
  long long used = process_cpu_ns() - before;
  printf("measured %lld %ld\n", used, peak_kb());
  return 0;
}
