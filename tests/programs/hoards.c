/* A loop whose use of memory is known. It never holds more than 200 MB.
 * usage: hoards leak|beside-buffer|thread|warm-up|cache|sawtooth|mapped|steady [COMMAND]
 * With a COMMAND, it runs that in its last step, and then kills itself. */
#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>

enum { STEPS = 48, MB = 1000 * 1000, LEAK_BYTES = 2 * MB, BUFFER_BYTES = 24 * MB, PAGE = 4096, PIECES = 8 };

static const char *mode;
static int is(const char *name) { return !strcmp(mode, name); }

static char *fresh(size_t bytes) {
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED);
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}

/* It computes between the pages, so that it lasts for some of the sampler's ticks on any machine. */
__attribute__((noinline)) static void keep_result(size_t bytes) {
  volatile char *start = fresh(bytes);
  for (size_t at = 0; at < bytes; at += PAGE) for (int round = 0; round < 12000; round++) start[at] = start[at] * 3 + 1;
}

__attribute__((noinline)) static char *fill_buffer(size_t bytes) { return memset(fresh(bytes), 1, bytes); }

static void pause_in(const char *range) {
  nvtxRangePushA(range);
  usleep(15000);
  nvtxRangePop();
}

static pthread_barrier_t each_step;

static void *log_results(void *unused) {
  for (int step = 0; step < STEPS; step++) {
    pthread_barrier_wait(&each_step);
    keep_result(LEAK_BYTES);
  }
  return unused;
}

static volatile char *mapped_file(size_t bytes) {
  FILE *file = fopen("data", "w+");
  for (size_t at = 0; at < bytes; at += PAGE) CHECK(fwrite((char[PAGE]){1}, PAGE, 1, file) == 1);
  CHECK(!fflush(file));
  return mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fileno(file), 0);
}

int main(int count, char **words) {
  CHECK(count > 1);
  mode = words[1];
  pthread_t logger;
  pthread_barrier_init(&each_step, NULL, 2);
  CHECK(!is("thread") || !pthread_create(&logger, NULL, log_results, NULL));
  volatile char *data = is("mapped") ? mapped_file((size_t)STEPS * MB) : NULL;
  char *pieces[PIECES];
  for (int step = 0; step < STEPS; step++) {
    nvtxRangePushA("step");
    nvtxRangePushA("prepare");
    char *buffer = is("beside-buffer") ? fill_buffer(BUFFER_BYTES) : NULL;
    nvtxRangePop();
    pause_in("solve");
    if (is("thread")) pthread_barrier_wait(&each_step);
    nvtxRangePushA("remember");
    if (is("leak") || is("beside-buffer")) keep_result(LEAK_BYTES);
    if ((is("warm-up") && step < 4) || (is("cache") && step < STEPS * 5 / 6)) fill_buffer(LEAK_BYTES);
    if (is("sawtooth")) pieces[step % PIECES] = fill_buffer(4 * MB);
    for (int piece = 0; is("sawtooth") && step % PIECES == PIECES - 1 && piece < PIECES; piece++) munmap(pieces[piece], 4 * MB);
    for (size_t at = 0; data && at < MB; at += PAGE) (void)data[(size_t)step * MB + at];
    if (count > 2 && step == STEPS - 1) CHECK(!system(words[2]) && !raise(SIGKILL));
    nvtxRangePop();
    pause_in("report");
    if (buffer) munmap(buffer, BUFFER_BYTES);
    pause_in("rest");
    nvtxRangePop();
  }
  return is("thread") ? pthread_join(logger, NULL) : 0;
}
