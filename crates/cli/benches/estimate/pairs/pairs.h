// What the files of pairs share.
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

// Two ways to do one job. Where one is meant to be slower, it is the second.
struct pair {
    const char *name;
    // Does the job `repeats` times, and returns a checksum that is the same either way.
    u64 (*run)(bool second, int repeats);
    int repeats;
};

// Each list ends with a pair that has no name. Its rows go to the two halves in turn.
extern const struct pair memory[], chains[], instructions[], control[], library[], equal[];

// A function compiled as if it were in another file: not inlined, specialised or hoisted.
#define APART static __attribute__((noipa))
#define VECTORISED(isa) __attribute__((target(isa), optimize("O3")))

// These draw from one sequence, with a fixed seed.
u32 random_below(u32 bound);
u32 *random_numbers(size_t count, u32 bound);
double *random_reals(size_t count);
char *random_text(size_t length);
// 0 to `count - 1`, in order or not.
u32 *indices(size_t count, bool shuffled);

// Zeroed pages, faulted in by one call to keep system time small.
void *pages(size_t bytes);
#define NEW(type, count) ((type *)pages(sizeof(type) * (count)))

// A hash of the whole words in an array.
u64 checksum(const void *bytes, size_t length);
