/* CUPTI's buffers. A record takes its place at the launch, and gets its times when the work ends.
 * One unfinished record holds its whole buffer back, and only a full buffer comes unasked. From 13.0
 * each thread has its own. */
#include "cupti_parts.h"
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { DELIVERY_US = 40000 };

static struct buffer {
  uint8_t *bytes;
  size_t size, used, unfinished;
  pthread_t owner;
  bool is_full;
  struct buffer *next;
} *newest;

static struct pending {
  struct buffer *buffer;
  uint8_t *at;
  uint64_t times[2];
  int64_t ends;
  CUcontext context;
} *pending;
static size_t waiting, room, dropped;

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static pthread_mutex_t delivering = PTHREAD_MUTEX_INITIALIZER;

bool has_buffers(void) { return request; }

void drop_record(void) { dropped++; }

static void fill_in_times(void) {
  size_t kept = 0;
  int64_t now = sim_now();
  for (struct pending *one = pending; one < pending + waiting; one++) {
    if (one->ends > now) pending[kept++] = *one;
    else memcpy(one->at, one->times, sizeof one->times), one->buffer->unfinished--;
  }
  waiting = kept;
}

static struct buffer *buffer_for(size_t size) {
  pthread_t owner = version() >= 130000 ? pthread_self() : 0;
  struct buffer *buffer = newest, fresh = {.owner = owner, .next = newest};
  while (buffer && buffer->owner != owner) buffer = buffer->next;
  if (buffer && !(buffer->is_full |= buffer->used + size > buffer->size)) return buffer;
  size_t most;
  request(&fresh.bytes, &fresh.size, &most);
  REQUIRE((uintptr_t)fresh.bytes % 8 == 0 && fresh.size >= size);
  return newest = memcpy(malloc(sizeof fresh), &fresh, sizeof fresh);
}

void add_record(const void *record, size_t size, size_t times_at, int64_t ends, CUcontext context) {
  LOCKED;
  struct buffer *buffer = buffer_for(size);
  uint8_t *at = memcpy(buffer->bytes + buffer->used, record, size);
  buffer->used += size, sim_costs.records++;
  if (!times_at) return;
  if (waiting == room) fill_in_times(), pending = realloc(pending, (room = 2 * waiting + 1024) * sizeof *pending);
  pending[waiting] = (struct pending){buffer, at + times_at, .ends = ends, .context = context};
  memcpy(pending[waiting++].times, at + times_at, sizeof pending->times);
  memset(at + times_at, 0, sizeof pending->times);
  buffer->unfinished++;
}

void lose_records(void) {
  LOCKED;
  waiting = 0;
  for (struct buffer *buffer = newest; buffer; buffer = buffer->next) buffer->used = buffer->unfinished = 0, buffer->is_full = true;
}

void lose_times(CUcontext context) {
  LOCKED;
  for (struct pending *one = pending; one < pending + waiting; one++)
    if (one->context == context) memset(one->times, 0, sizeof one->times), one->ends = 0;
}

enum occasion { UNASKED, FLUSHED, FORCED };

static void deliver(enum occasion occasion) {
  struct buffer *ready = NULL, *buffer;
  pthread_mutex_lock(&delivering);
  {
    LOCKED;
    fill_in_times();
    if (occasion == FORCED) waiting = 0;
    for (struct buffer **link = &newest; (buffer = *link);) {
      if (occasion == FORCED || (!buffer->unfinished && (buffer->is_full || occasion == FLUSHED)))
        *link = buffer->next, buffer->next = ready, ready = buffer;
      else link = &buffer->next;
    }
  }
  for (; (buffer = ready); free(buffer)) {
    ready = buffer->next;
    complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
  }
  pthread_mutex_unlock(&delivering);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  REQUIRE(!sim_is_forked() && (version() != 130000 || is_programs_thread));
  if (!request) return CUPTI_ERROR_INVALID_OPERATION;
  deliver(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? FORCED : FLUSHED);
  return CUPTI_SUCCESS;
}

static void *deliver_late(void *unused) {
  while (!usleep(DELIVERY_US)) deliver(UNASKED);
  return unused;
}

/* There is one pair for all clients. Buffers that the last client gave go to the new one. */
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested, CUpti_BuffersCallbackCompleteFunc completed) {
  LOCKED;
  pthread_t thread;
  REQUIRE(request || !pthread_create(&thread, NULL, deliver_late, NULL));
  request = requested, complete = completed;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
  REQUIRE(!context && !stream);
  LOCKED;
  *count = dropped, dropped = 0;
  return CUPTI_SUCCESS;
}
