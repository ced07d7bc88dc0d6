/* Repeats names of every length and alignment, in blocks that end with the name. Each is then
 * changed in place, one byte at a time. Every name occurs four times at each alignment. */
#include "common.h"

int main(void) {
  for (int lead = 0; lead < 16; lead++) {
    for (int length = 1; length <= 50; length++) {
      char *block = malloc(lead + length + 1), *name = block + lead;
      memset(name, 'a', length);
      name[length] = 0;
      ranges(name, 3);
      for (int at = 0; at < length; at++) {
        name[at] = 'b';
        ranges(name, 4);
        name[at] = 'a';
      }
      ranges(name, 1);
      free(block);
    }
  }
  return 0;
}
