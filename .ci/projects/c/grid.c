/* A project to gate. The check makes it slower by changing TURNS and STRIDE. */
#include <papi.h>
#include <stdlib.h>
#include <string.h>

static volatile long TURNS = 10000;
static volatile long STRIDE = 1;
static volatile long sink;

enum { CELLS = 1 << 20 };

__attribute__((noinline)) static void mix(long turns) {
  for (long turn = 0; turn < turns; turn++) sink = sink * 31 % 1009 + turn;
}

__attribute__((noinline)) static void seal(void) {
  for (long turn = 0, turns = TURNS; turn < turns; turn++) sink = sink * 31 % 1009 + turn;
}

/* Visits each cell once, with any odd stride. */
__attribute__((noinline)) static void walk(const int *cells) {
  long sum = 0, stride = STRIDE;
  for (long step = 0; step < CELLS; step++) sum ^= cells[step * stride & (CELLS - 1)];
  sink = sum;
}

int main(void) {
  int *cells = malloc(CELLS * sizeof *cells);
  memset(cells, 1, CELLS * sizeof *cells);
  for (int round = 0; round < 3; round++) {
    hwtally_region_begin("digest");
    mix(40000);
    hwtally_region_begin("seal");
    seal();
    hwtally_region_end("seal");
    hwtally_region_end("digest");

    PAPI_hl_region_begin("walk");
    walk(cells);
    PAPI_hl_region_end("walk");
  }
  free(cells);
  return 0;
}
