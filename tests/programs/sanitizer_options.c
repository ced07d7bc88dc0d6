/* For -fsanitize=address. It has options of its own, so no other library can turn a check off. */
#include <stdio.h>
#include <stdlib.h>

const char *__asan_default_options(void) { return "verify_asan_link_order=1"; }

int main(void) {
  free(malloc(1));
  return printf("LD_PRELOAD is %s\n", getenv("LD_PRELOAD") ? "set" : "unset") < 0;
}
