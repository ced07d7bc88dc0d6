/* Extended payloads of every shape. */
#include "all_of_nvtx.h"

static nvtxDomainHandle_t in;

static void shapes(void) {
  nvtxPayloadEnum_t values[] = {{"sum", 0, 0}, {"read", 1, 1}, {"write", 2, 1}};
  nvtxPayloadEnumAttr_t names = {.fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                                              NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE,
                                 .entries = values, .numEntries = 3, .sizeOfEnum = 4};
  uint64_t modes = nvtxPayloadEnumRegister(in, &names);
  struct point { int8_t x; double y; };
  uint64_t point = SCHEMA(in, STATIC, 0, sizeof(struct point), {0, TYPE(INT8), "x"}, {0, TYPE(DOUBLE), "y"});
  struct { uint32_t mode, flags; struct point at[2]; char text[6]; uint64_t big; int secret; } whole = {0, 3, {{-1, 0.5}, {2, 1e300}}, "hello", -1, 7};
  uint64_t nested = SCHEMA(in, STATIC, 0, sizeof whole, {0, modes, "mode"}, {0, modes, "flags"}, {FLAG(ARRAY_FIXED_SIZE), point, "at", 0, 2},
                           {0, TYPE(CSTRING), "text", 0, 6}, {0, TYPE(UINT64), "big"}, {FLAG(HIDE), TYPE(INT), "secret"});
  mark_with(in, "nested", DATA(nested, whole), 1);

  struct { uint16_t length; int32_t items[3]; char text[3]; } varying = {3, {4, 5, 6}, "ok"};
  uint64_t dynamic = SCHEMA(in, DYNAMIC, 0, 0, {0, TYPE(UINT16), "length"}, {FLAG(ARRAY_LENGTH_INDEX), TYPE(INT32), "items", 0, 0},
                            {FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING), "text"});
  mark_with(in, "dynamic", DATA(dynamic, varying), 1);

  struct { uint32_t which; union { int32_t whole; float part; } either; } chosen = {1, {.part = 2.5}};
  uint64_t either = SCHEMA(in, UNION, 0, 4, {0, TYPE(INT32), "whole"}, {0, TYPE(FLOAT), "part"});
  mark_with(in, "union", DATA(SCHEMA(in, STATIC, 0, sizeof chosen, {0, TYPE(UNION_SELECTOR), "which"}, {0, either, "either", 0, 0}), chosen), 1);

  char text[] = "far away";
  int16_t numbers[] = {7, 8};
  struct { char *text; size_t count; int16_t *numbers; nvtxStringHandle_t known; void *wild; } pointing = {
      text, 2, numbers, nvtxDomainRegisterStringA(in, "registered"), (void *)8};
  uint64_t deep = SCHEMA(in, STATIC, NVTX_PAYLOAD_SCHEMA_FLAG_DEEP_COPY, sizeof pointing, {FLAG(DEEP_COPY), TYPE(CSTRING), "text"},
                         {0, TYPE(SIZE), "count"}, {FLAG(POINTER) | FLAG(DEEP_COPY) | FLAG(ARRAY_LENGTH_INDEX), TYPE(INT16), "numbers", 0, 1},
                         {0, TYPE(NVTX_REGISTERED_STRING_HANDLE), "known"}, {FLAG(POINTER), TYPE(INT), "wild"});
  mark_with(in, "deep", DATA(deep, pointing), 1);
  memset(text, 0, sizeof text);

  uint16_t odd = 0xbeef;
  mark_with(in, "unknown", DATA(NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 99, odd), 1);
  mark_with(in, "raw", DATA(NVTX_TYPE_PAYLOAD_SCHEMA_RAW, odd), 1);
}

static void calls(void) {
  struct { char message[8]; uint32_t color, category; int rows; } described = {"pushed", 0xff00ff00, 2, 10};
  uint64_t event = SCHEMA(in, STATIC, 0, sizeof described, {FLAG(EVENT_MESSAGE), TYPE(CSTRING), "message", 0, 8}, {0, TYPE(COLOR_ARGB), "color"},
                          {0, TYPE(CATEGORY), "category"}, {0, TYPE(INT), "rows"});
  int status = -3;
  uint64_t outcome = SCHEMA(in, STATIC, 0, sizeof status, {0, TYPE(INT), "status"});
  nvtxDomainNameCategoryA(in, 2, "io");
  CHECK(nvtxDomainIsEnabled(in) && nvtxRangePushPayload(in, DATA(event, described), 1) == 0);
  strcpy(described.message, "started");
  nvtxRangeId_t id = nvtxRangeStartPayload(in, DATA(event, described), 1);
  strcpy(described.message, "marked");
  nvtxMarkPayload(in, DATA(event, described), 1);
  /* Both ranges end in a later chunk. */
  ranges("filler", 20000);
  nvtxRangeEndPayload(in, id, DATA(outcome, status), 1);
  CHECK(nvtxRangePopPayload(in, DATA(outcome, status), 1) == 0);

  struct { uint64_t bytes, root; } send;
  uint64_t sizes = SCHEMA(in, STATIC, 0, sizeof send, {0, TYPE(UINT64), "Message size [bytes]"}, {0, TYPE(UINT64), "root"});
  nvtxPayloadData_t payload = *DATA(sizes, send);
  nvtxEventAttributes_t attributes = carrying("send", &payload, 1);
  for (send.root = 0; send.root < 30000; send.root++) {
    send.bytes = 1000 << send.root % 3;
    nvtxDomainRangePushEx(in, &attributes);
    nvtxDomainRangePop(in);
  }
}

static void excesses(void) {
  nvtxPayloadSchemaEntry_t entries[2000] = {{0, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 1, "itself"}};
  nvtxPayloadSchemaAttr_t recursive = {.fieldMask = FIELD(TYPE) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | FIELD(SCHEMA_ID),
                                       .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .numEntries = 1, .schemaId = entries->type};
  CHECK(!nvtxPayloadSchemaRegister(in, &recursive));
  CHECK(!schema_of(in, NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, 0, 0, entries, COUNT(entries)));
  /* Each level has 1,000 of the level below. */
  uint64_t below = TYPE(INT);
  for (int level = 0; below; level++) {
    CHECK(level < 3);
    for (int index = 0; index < 1000; index++) entries[index].type = below;
    below = schema_of(in, NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, 0, 0, entries, 1000);
  }
  static char huge[5 << 20];
  mark_with(in, "huge", DATA(NVTX_TYPE_PAYLOAD_SCHEMA_RAW, huge), 1);
}

int main(void) {
  in = nvtxDomainCreateA("app");
  shapes();
  calls();
  excesses();
  return 0;
}
