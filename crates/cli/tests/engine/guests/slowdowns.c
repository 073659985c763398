/* Jobs that have a fast way and a slow way. The first argument names the job, and the second is 1 for the slow way. */
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { SIDE = 1024, LINKS = 1 << 20 };
static int matrix[SIDE][SIDE];
static long links[LINKS];
static unsigned char bytes[1 << 20];

/* By rows, or by columns. */
APART void walk(int is_slow) {
    long outer = is_slow ? 1 : SIDE, inner = is_slow ? SIDE : 1;
    for (int round = 0; round < 3; round++)
        for (long i = 0; i < SIDE; i++)
            for (long j = 0; j < SIDE; j++) ((volatile int *)matrix)[i * outer + j * inner] += round;
}

/* Modulo a constant, which takes no division, or modulo a variable. */
APART void hash(int is_slow) {
    volatile unsigned long variable = 1000003;
    unsigned long sum = 1, modulus = variable;
    if (is_slow)
        for (long i = 0; i < 1000000; i++) sum = (sum * 31 + i) % modulus;
    else
        for (long i = 0; i < 1000000; i++) sum = (sum * 31 + i) % 1000003;
    KEEP(sum);
}

/* Links in order, or scattered. */
APART void chase(int is_slow) {
    long factor = is_slow ? 1664525 : 1, step = is_slow ? 1013904223 : 1, at = 0;
    for (long i = 0; i < LINKS; i++) links[i] = (i * factor + step) % LINKS;
    for (long i = 0; i < LINKS; i++) at = links[at];
    KEEP(at);
}

/* The bytes that are used, or all of them. Either takes one instruction. */
APART void clear(int is_slow) {
    for (int round = 0; round < 200; round++) {
        void *to = bytes;
        unsigned long length = is_slow ? sizeof bytes : 1000, sum = 0;
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(length) : "a"(round) : "memory");
        for (int i = 0; i < 1000; i++) sum = sum * 31 + bytes[i];
        KEEP(sum);
    }
}

/* A branch that goes by a slow bit of a counter, or by a random bit. */
APART void choose(int is_slow) {
    unsigned long state = 0, factor = is_slow ? 6364136223846793005 : 1;
    for (long i = 0; i < 1000000; i++) {
        state = state * factor + (1UL << 50 | 1);
        if (state >> 63) KEEP(i);
    }
}

int main(int count, char **words) {
    static const struct { const char *name; void (*run)(int); } jobs[] = {
        {"walk", walk}, {"hash", hash}, {"chase", chase}, {"clear", clear}, {"choose", choose}};
    for (unsigned i = 0; count == 3 && i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(words[1], jobs[i].name) == 0) return jobs[i].run(atoi(words[2])), 0;
    return 2;
}
