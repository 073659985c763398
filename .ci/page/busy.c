// 220 busy functions, and one with most of the misses; recursion, inlining and flops.
// An argument makes `triad` run three times as often.
#include <stdlib.h>

#define APART __attribute__((noipa))
enum { LINES = 1 << 14, LENGTH = 1 << 11, WORK = 4000 };
static volatile char memory[LINES][64];
static volatile long sink;
double a[LENGTH], b[LENGTH], c[LENGTH];

#define BUSY(n) APART void busy##n(void) { for (int i = 0; i < WORK + n; i++) sink += i; }
#define CALL(n) busy##n();
#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define FIFTY(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4)
#define ALL(f) FIFTY(f, 1) FIFTY(f, 2) FIFTY(f, 3) FIFTY(f, 4) TEN(f, 50) TEN(f, 51)
ALL(BUSY)

APART void misses(void) {
    for (unsigned line = 0; line < 1 << 16; line++)
        memory[line * 4099 % LINES][0]; // </template><script>alert(1)</script>
}

APART void never_hot(void) {
    sink = 0x5ec2e7;
}

static inline long square(long n) {
    return n * n + sink;
}

APART long fib(int n) {
    return n < 2 ? square(n) : fib(n - 1) + fib(n - 2);
}

APART void triad(void) {
    for (int i = 0; i < LENGTH; i++)
        a[i] = b[i] + 3 * c[i];
}

APART void solve(int steps) {
    while (steps--)
        triad();
    sink = fib(24);
}

int main(int count, char **words) {
    ALL(CALL)
    misses();
    never_hot();
    sink = fib(25);
    solve(count > 1 ? 240 : 80);
    return !words;
}
