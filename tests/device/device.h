/* What the parts of the simulated device share. It is built against NVIDIA's headers, follows
 * our reading of their documentation, and is never shipped.
 *
 * SIM_DEVICES=N   how many GPUs there are [1]
 * SIM_CHIP=NAME   their chip [GA100]
 * SIM_BLOCK_NS=N  how long a kernel takes for each block, and a copy for each kB [1000]
 * SIM_LOSE=N      every Nth operation's record is dropped, and the one after it has no times
 * SIM_VERSION=N   the version that CUPTI claims, and whose faults it has
 * SIM_GAPS=1      a range's GPU time includes the gaps between its kernels
 * SIM_COUNTS=PART:N,...   a block's count of each metric that has PART in its name
 * SIM_GRAPH_IDS=1 once tracing has been restarted, the work of graphs has ids that no call has
 * SIM_MPS=1       the devices are under MPS
 * SIM_BROKEN=counters|replay|clock   a fault for the hardware suite to find
 * CUDA_VISIBLE_DEVICES=I,J,...
 * SIM_FAIL=FUNCTION:CODE[:N],...   that function fails, from its Nth call on */
#pragma once
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

enum { SIM_DEVICES = 4, SIM_STREAMS = 8, SIM_QUEUE = 1 << 16, SIM_HISTORY = 1024 };

/* A kernel's counters all follow from its number of blocks. */
struct work {
  double kernels, blocks, gaps_ns;
  /* Of a sample. */
  uint64_t start, end;
};

struct operation {
  enum { KERNEL, COPY, PEER_COPY, FILL, MIGRATION, WAIT, EVENT, ALLOCATION, RELEASE, DELAY } kind;
  /* Zero unless it is a kernel. */
  unsigned blocks, threads, shared_bytes;
  const char *name;
  size_t bytes;
  /* CUPTI's number for a kind of memory, of wait or of delay. */
  unsigned variety;
  unsigned graph, event;
  /* Given where the duration does not follow from the size. */
  int64_t duration_ns;
  /* On the monotonic clock. */
  int64_t start, end;
};

/* By the physical number of each device. A hot one is throttled, and takes twice as long. */
extern bool sim_is_hot[SIM_DEVICES];
int sim_physical(int device);
int64_t sim_now(void);

/* How far the time of day has been stepped. */
extern int64_t sim_clock_step_ns;
/* What the tools have made the program pay for. */
extern struct sim_costs {
  long callbacks, records, sessions, clocks;
} sim_costs;

struct CUctx_st {
  int device;
  bool is_alive;
  /* Launched and not yet counted. They are counted only when someone waits for them. */
  struct operation queue[SIM_QUEUE];
  int queued, streams;
  int64_t busy_until[SIM_STREAMS];
  /* The starts and ends of the latest kernels. */
  int64_t history[SIM_HISTORY][2];
  unsigned kernels;
};

struct call {
  bool is_runtime, is_exit;
  int id;
  const char *name, *symbol;
  const void *arguments;
  CUresult result;
};

/* Set by the simulated CUPTI when it loads. */
extern struct sim_hooks {
  void (*called)(struct call *);
  void (*context_ends)(CUcontext);
  /* Whether kernels run at once, as under kernel replay. */
  bool (*serialises)(CUcontext);
  void (*ran)(CUcontext, const struct operation *);
  /* The stream is negative for all of them. */
  void (*submitted)(CUcontext, long stream, const struct operation *);
  /* CUPTI meets a fatal error. */
  void (*fail)(void);
} sim_hooks;

long sim_setting(const char *name, long otherwise);
bool sim_is_broken(const char *part);
CUcontext sim_context(int device);
void sim_call(struct call *, bool is_exit);
/* Returns once the context's work has finished, and has been counted. */
void sim_finish(CUcontext);
/* Ends the process: the caller broke a rule that a real device may not forgive. */
_Noreturn void sim_violation(const char *function, const char *rule);
int sim_injected_error(const char *function);
int sim_device_count(void);
CUcontext sim_current(void);
bool sim_is_forked(void);
/* One recursive lock guards the whole device. */
int sim_lock(void);
void sim_unlock(int *);

#define REQUIRE(condition) ((condition) ? (void)0 : sim_violation(__func__, #condition))
#define LOCKED __attribute__((cleanup(sim_unlock))) int held = sim_lock()
#define MAY_FAIL \
  int injected = sim_injected_error(__func__); \
  if (injected) return injected
