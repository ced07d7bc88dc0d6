// Calls from before main, after main, and the last moments of a thread.
#include "common.h"
#include <thread>
#if __has_include(<nvtx3/nvtx3.hpp>)
#include <nvtx3/nvtx3.hpp>
#endif

struct Witness {
  const char *at_end;
  Witness(const char *at_start, const char *at_end) : at_end(at_end) { ranges(at_start, 1); }
  ~Witness() { ranges(at_end, 1); }
};

// Registered before the first NVTX call, so it runs after anything that the library registers.
static int early = atexit([] { ranges("exit handler", 1); });
static Witness global("static constructor", "static destructor");
static pthread_key_t key;

__attribute__((destructor(101))) static void last() { ranges("library destructor", 1); }

// Asks to be run again, for every round that the C library allows.
static void key_destructor(void *round) {
  if ((long)round == 1) CHECK(nvtxRangePop() == 0);
  ranges("key destructor", 1);
  if ((long)round < 4) pthread_setspecific(key, (char *)round + 1);
}

struct wrapped {
  static constexpr char const *name{"wrapper"};
};

int main() {
  pthread_key_create(&key, key_destructor);
  std::thread([] {
    thread_local Witness local("thread constructor", "thread destructor");
    nvtxRangePushA("popped by a destructor");
    pthread_setspecific(key, (void *)1);
  }).join();
#if __has_include(<nvtx3/nvtx3.hpp>)
  NVTX3_FUNC_RANGE();
  nvtx3::scoped_range_in<wrapped> scoped{"scoped", nvtx3::rgb{1, 2, 3}, nvtx3::payload{4}};
  nvtx3::unique_range_in<wrapped> unique{"unique"};
#endif
  return early;
}
