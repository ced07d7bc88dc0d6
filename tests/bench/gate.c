/* usage: gate STEPS [NAME]
 * Steps of 20 nested ranges that compute, copy memory and make system calls. The innermost
 * range of that name does 20% more work, or with the name `all` each of them does. */
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER = 5000000 };
static char from[BUFFER], to[BUFFER];
static volatile double sink;

static void compute(long rounds) {
  double value = sink;
  while (rounds-- > 0) value = value * 0.999 + 1;
  sink = value;
}

static void hash(long rounds) {
  unsigned long a = sink, b = 2, c = 3, d = 4;
  for (; rounds > 0; rounds--) a = a * 31 + rounds, b ^= b << 3 ^ rounds, c += c >> 2 ^ rounds, d = d * 7 ^ rounds;
  sink = (a + b + c + d) % 7;
}

static void copy(long bytes) { sink = *(volatile char *)memcpy(to, from, bytes); }

static void call(long times) {
  while (times-- > 0) getppid();
}

#define RANGE(name, ...) (nvtxRangePushA(name), __VA_ARGS__, nvtxRangePop())
#define LEAF(name, work, amount) RANGE(name, work(amount * (strcmp(name, slowed) && !slows_all ? 5 : 6) / 5))

int main(int count, char **arguments) {
  const char *slowed = count > 2 ? arguments[2] : "";
  int steps = atoi(arguments[1]);
  int slows_all = !strcmp(slowed, "all");
  memset(from, 1, BUFFER);
  for (int step = 0; step < steps; step++)
    RANGE("step",
          RANGE("load", LEAF("read", call, 200), LEAF("decode", hash, 40000), LEAF("collate", copy, 4000000)),
          RANGE("forward", LEAF("embed", copy, 200000),
                RANGE("attention", LEAF("scores", compute, 10000), LEAF("softmax", hash, 60000)),
                RANGE("mlp", LEAF("expand", compute, 15000), LEAF("shrink", hash, 20000)), LEAF("loss", hash, 2000)),
          RANGE("backward", LEAF("gradients", compute, 60000), LEAF("reduce", copy, 1000000)),
          RANGE("update", LEAF("adam", hash, 30000), LEAF("log", call, 10)));
  return 0;
}
