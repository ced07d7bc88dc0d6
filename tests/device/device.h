/* What the parts of the simulated device share. It is built against NVIDIA's headers, follows
 * our reading of their documentation, and is never shipped.
 *
 * SIM_DEVICES=N   how many GPUs there are [1]
 * SIM_CHIP=NAME   their chip [GA100]
 * SIM_BLOCK_NS=N  how long a kernel takes for each block, and a copy for each kB [1000]
 * SIM_LOSE=N      every Nth operation's record is dropped, and the one after it has no times
 * SIM_ONLY_FLUSHES=1  CUPTI delivers no buffer unasked
 * CUDA_VISIBLE_DEVICES=I,J,...
 * SIM_FAIL=FUNCTION:CODE[:N],...   that function fails, from its Nth call on */
#pragma once
#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

enum { SIM_DEVICES = 4, SIM_QUEUE = 1 << 16 };

/* A kernel's counters all follow from its number of blocks. */
struct work {
  double kernels, blocks;
};

struct operation {
  enum { KERNEL, COPY, PEER_COPY, FILL } kind;
  /* Zero unless it is a kernel. */
  unsigned blocks;
  const char *name;
  size_t bytes;
};

/* By the physical number of each device. A hot one is throttled, and takes twice as long. */
extern bool sim_is_hot[SIM_DEVICES];
int sim_physical(int device);
int64_t sim_now(void);

struct CUctx_st {
  int device;
  bool is_alive;
  /* Launched and not yet run. They run only when someone waits for them. */
  struct operation queue[SIM_QUEUE];
  int queued;
};

/* Set by the simulated CUPTI when it loads. */
extern struct sim_hooks {
  void (*driver_call)(int id, const char *name, bool is_exit, CUresult *result);
  void (*context_ends)(CUcontext);
  /* Whether kernels run at once, as under kernel replay. */
  bool (*serialises)(CUcontext);
  void (*ran)(CUcontext, const struct operation *);
  void (*submitted)(CUcontext, CUstream, const struct operation *);
  /* Returns once all of the context's work would have finished. */
  void (*wait)(CUcontext);
} sim_hooks;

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
