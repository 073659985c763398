/* At -O2 this has calls inlined three deep, a cold part, a copy of a function, and stubs. */
#include <stdio.h>
#include <stdlib.h>

struct range { long from, to; };

static inline long square(long x) { return x * x; }

static inline long norm(long x, long y) {
    return square(x)
        + square(y);
}

static inline long total(const struct range *range) {
    long sum = 0;
    for (long i = range->from; i < range->to; i++)
        sum += norm(i, sum);
    return sum;
}

static __attribute__((noinline)) long hidden(const struct range *range, int scale) {
    return total(range) * scale;
}

static __attribute__((noinline, cold)) void complain(long sum) {
    fprintf(stderr, "%ld\n", sum);
}

__attribute__((noinline)) long checked(long to) {
    struct range range = {1, to};
    long sum = hidden(&range, 3);
    if (sum == 42) {
        complain(square(to));
        abort();
    }
    return sum + printf("%ld\n", sum);
}

int main(int argc, char **argv) {
    return checked(argc) + norm(argc, atol(argv[0])) == 1;
}
