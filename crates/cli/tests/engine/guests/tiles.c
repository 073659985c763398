// Products of AMX tiles, whose operations depend on shapes that are set at run time.
#include "guest.h"

enum { ONE = 0x3f80 };
static unsigned short ones[16][32];
static float result[16][16];
static struct { u8 palette, start_row, unused[14]; unsigned short row_bytes[16]; u8 rows[16]; } shapes = {1};

// Tile 5 is the result, 2 the first factor and 7 the second.
static void configure(int rows, int columns, int pairs) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    sys(arch_prctl, REQUEST_PERMISSION, TILE_DATA);
    for (int i = 0; i < 16 * 32; i++) ((volatile unsigned short *)ones)[i] = ONE;
    shapes.rows[5] = shapes.rows[2] = rows, shapes.rows[7] = pairs;
    shapes.row_bytes[5] = shapes.row_bytes[7] = 4 * columns, shapes.row_bytes[2] = 4 * pairs;
    __asm__ volatile("ldtilecfg %0; tileloadd (%1, %2), %%tmm2; tileloadd (%1, %2), %%tmm7"
                     :: "m"(shapes), "r"(ones), "r"(64l) : "memory");
}

// The registers that the count borrows, and the flags, must come through.
__attribute__((noinline)) static void multiply(long times) {
    register long a __asm__("r11") = 1;
    long c = 2, d = 3;
    __asm__ volatile("1: dec %0; tdpbf16ps %%tmm7, %%tmm2, %%tmm5; jnz 1b" : "+r"(times), "+r"(a), "+c"(c), "+d"(d));
    check(a == 1 && c == 2 && d == 3);
}

// Each multiplication has added one to the result, so that tells how many there were.
static u64 multiplications(void) {
    u64 sum = 0;
    __asm__ volatile("tilestored %%tmm5, (%0, %1)" :: "r"(result), "r"(64l) : "memory");
    for (int row = 0; row < shapes.rows[5]; row++)
        for (int column = 0; column < shapes.row_bytes[5] / 4; column++) sum += (long)result[row][column];
    return sum;
}

HELPER(amx_in_two_shapes) {
    configure(16, 16, 16), multiply(10);
    u64 whole = multiplications();
    configure(3, 5, 2), multiply(1000);
    say(whole + multiplications());
}

static volatile long seen;
HANDLER(note) { seen++; }
HELPER(amx_under_signals) {
    long timer[4] = {0, 200, 0, 200};
    configure(2, 3, 1), on(SIGALRM, note, 0), sys(setitimer, ITIMER_REAL, timer);
    while (seen < 200) multiply(100);
    mask(SIG_BLOCK, SIGALRM), say(multiplications());
}

// The tiles have no shapes, or the processor has no tiles.
HELPER(amx_that_faults) { multiply(1), say(1); }
