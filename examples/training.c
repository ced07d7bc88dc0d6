/* A pretend training job: two threads load batches, and the main thread trains on them.
 * Every eighth batch is slow to read, which the trace makes easy to see. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOADERS = 2, BATCHES = 16, LAYERS = 4 };

static nvtxDomainHandle_t data;
static nvtxRangeId_t waiting[BATCHES];
static sem_t ready[LOADERS], wanted[LOADERS];

static nvtxEventAttributes_t named(const char *name, int batch) {
  nvtxEventAttributes_t attributes = {0};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  attributes.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  attributes.payload.iValue = batch;
  return attributes;
}

static void data_work(const char *name, int batch, int microseconds) {
  nvtxEventAttributes_t attributes = named(name, batch);
  nvtxDomainRangePushEx(data, &attributes);
  usleep(microseconds);
  nvtxDomainRangePop(data);
}

static void work(const char *name, int microseconds) {
  nvtxRangePushA(name);
  usleep(microseconds);
  nvtxRangePop();
}

static void *load(void *argument) {
  int loader = (int)(long)argument;
  char name[32];
  snprintf(name, sizeof name, "loader %d", loader);
  nvtxNameOsThreadA(syscall(SYS_gettid), name);
  for (int batch = loader; batch < BATCHES; batch += LOADERS) {
    sem_wait(&wanted[loader]);
    nvtxEventAttributes_t attributes = named("load batch", batch);
    nvtxDomainRangePushEx(data, &attributes);
    data_work("read", batch, batch % 8 == 5 ? 42000 : 5000);
    data_work("decode", batch, 7000);
    nvtxDomainRangePop(data);
    /* This range ends on the main thread. */
    attributes = named("queued", batch);
    waiting[batch] = nvtxDomainRangeStartEx(data, &attributes);
    sem_post(&ready[loader]);
  }
  return NULL;
}

static void pass(const char *name, int microseconds) {
  nvtxRangePushA(name);
  for (int layer = 0; layer < LAYERS; layer++) work(layer % 2 ? "mlp" : "attention", microseconds);
  nvtxRangePop();
}

int main(void) {
  pthread_t loaders[LOADERS];
  data = nvtxDomainCreateA("data");
  for (long loader = 0; loader < LOADERS; loader++) {
    sem_init(&ready[loader], 0, 0);
    sem_init(&wanted[loader], 0, 1);
    pthread_create(&loaders[loader], NULL, load, (void *)loader);
  }
  for (int batch = 0; batch < BATCHES; batch++) {
    nvtxRangePushA("step");
    nvtxRangePushA("wait for data");
    sem_wait(&ready[batch % LOADERS]);
    nvtxRangePop();
    nvtxDomainRangeEnd(data, waiting[batch]);
    sem_post(&wanted[batch % LOADERS]);
    pass("forward", 800);
    pass("backward", 1600);
    work("optimizer", 1500);
    nvtxRangePop();
    if (batch % 8 == 7) nvtxMarkA("epoch done");
  }
  for (int loader = 0; loader < LOADERS; loader++) pthread_join(loaders[loader], NULL);
  return 0;
}
