// Pairs whose two sides are meant to take the same time. Extra results go to `noted`.
#include "pairs.h"

enum { N = 4000 };
static volatile u64 noted;

APART u64 walk(const u32 *next, u32 steps) {
    u64 sum = 0;
    for (u32 at = 0; steps--; at = next[at]) sum += at;
    return sum;
}

APART u64 walk_with_statistics(const u32 *next, u32 steps) {
    u64 sum = 0, squares = 0, odd = 0;
    u32 most = 0;
    for (u32 at = 0; steps--; at = next[at]) {
        sum += at;
        squares += (u64)at * at;
        odd += at & 1;
        most = at > most ? at : most;
    }
    noted = squares + odd + most;
    return sum;
}

static u64 walk_statistics(bool second, int repeats) {
    enum { NODES = 1 << 18 };
    u32 *order = indices(NODES, true), *next = NEW(u32, NODES);
    for (int i = 0; i < NODES; i++) next[order[i]] = order[(i + 1) % NODES];
    u64 sum = 0;
    while (repeats--) sum += (second ? walk_with_statistics : walk)(next, NODES);
    return sum;
}

APART u64 hash_text(const char *text) {
    u64 hash = 1;
    for (int i = 0; i < N; i++) hash = (hash ^ (u8)text[i]) * 0x100000001b3;
    return hash;
}

APART u64 hash_and_count_lines(const char *text) {
    u64 hash = 1, lines = 0;
    for (int i = 0; i < N; i++) {
        hash = (hash ^ (u8)text[i]) * 0x100000001b3;
        lines += text[i] == '\n';
    }
    noted = lines;
    return hash;
}

static u64 line_count(bool second, int repeats) {
    char *text = random_text(N);
    u64 sum = 0;
    while (repeats--) sum += (second ? hash_and_count_lines : hash_text)(text);
    return sum;
}

APART double average(const double *samples) {
    double level = 0;
    for (int i = 0; i < N; i++) level = level * 0.9 + samples[i];
    return level;
}

APART double average_of_valid(const double *samples) {
    double level = 0;
    for (int i = 0; i < N; i++) {
        if (isnan(samples[i]) || samples[i] < 0 || samples[i] > 1) abort();
        level = level * 0.9 + samples[i];
    }
    return level;
}

static u64 validation(bool second, int repeats) {
    double *samples = random_reals(N), sum = 0;
    while (repeats--) sum += (second ? average_of_valid : average)(samples);
    return sum;
}

APART u64 power(u64 base, u64 modulus) {
    u64 result = 1;
    for (int i = 0; i < N; i++) result = result * base % modulus;
    return result;
}

APART u64 checked_product(u64 a, u64 b, u64 modulus) {
    u64 product;
    if (!modulus || a >= modulus || __builtin_mul_overflow(a, b, &product)) abort();
    return product % modulus;
}

APART u64 checked_power(u64 base, u64 modulus) {
    u64 result = 1;
    for (int i = 0; i < N; i++) result = checked_product(result, base, modulus);
    return result;
}

static u64 checked_arithmetic(bool second, int repeats) {
    u64 sum = 0;
    while (repeats--) sum += (second ? checked_power : power)(48271 + repeats, 2147483647);
    return sum;
}

APART u64 scramble_upwards(const u32 *values, int count) {
    u64 sum = 0;
    for (int i = 0; i < count; i++) sum += (u64)values[i] * values[i] % 1009;
    return sum;
}

APART u64 scramble_downwards(const u32 *values, int count) {
    u64 sum = 0;
    for (int i = count - 1; i >= 0; i--) sum += (u64)values[i] * values[i] % 1009;
    return sum;
}

static u64 direction(bool second, int repeats) {
    enum { VALUES = 500000 };
    u32 *values = random_numbers(VALUES, 1 << 30);
    u64 sum = 0;
    while (repeats--) sum += (second ? scramble_downwards : scramble_upwards)(values, VALUES);
    return sum;
}

APART VECTORISED("avx2") void add_wide(u32 *restrict to, const u32 *from, int count) {
    for (int i = 0; i < count; i++) to[i] += from[i] + 1;
}

APART VECTORISED("sse2") void add_narrow(u32 *restrict to, const u32 *from, int count) {
    for (int i = 0; i < count; i++) to[i] += from[i] + 1;
}

// Arrays too large for any cache, added with wide vectors or with narrow ones.
static u64 vector_width(bool second, int repeats) {
    enum { VALUES = 3 << 20 };
    u32 *to = NEW(u32, VALUES), *from = NEW(u32, VALUES);
    while (repeats--) (second ? add_narrow : add_wide)(to, from, VALUES);
    return checksum(to, N * sizeof *to);
}

static inline u32 crc_step(const u32 *table, u32 crc, u8 byte) {
    return table[(u8)crc ^ byte] ^ crc >> 8;
}

APART u32 crc_unrolled(const u32 *table, const char *text) {
    u32 crc = ~0u;
#pragma GCC unroll 8
    for (int i = 0; i < N; i++) crc = crc_step(table, crc, text[i]);
    return crc;
}

APART u32 crc_rolled(const u32 *table, const char *text) {
    u32 crc = ~0u;
    for (int i = 0; i < N; i++) crc = crc_step(table, crc, text[i]);
    return crc;
}

static u64 unrolling(bool second, int repeats) {
    u32 table[256];
    for (u32 byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ table[byte] % 2 * 0xedb88320;
    }
    char *text = random_text(N);
    u64 sum = 0;
    while (repeats--) sum += (second ? crc_rolled : crc_unrolled)(table, text);
    return sum;
}

APART void roots(const double *from, double *to) {
    for (int i = 0; i < N; i++) to[i] = 1 / sqrt(from[i]);
}

APART void roots_with_range(const double *from, double *to) {
    double least = INFINITY, most = 0, sum = 0;
    for (int i = 0; i < N; i++) {
        least = from[i] < least ? from[i] : least;
        most = from[i] > most ? from[i] : most;
        sum += from[i];
        to[i] = 1 / sqrt(from[i]);
    }
    noted = sum / (most - least);
}

static u64 range_tracking(bool second, int repeats) {
    double *from = random_reals(N), *to = NEW(double, N);
    while (repeats--) (second ? roots_with_range : roots)(from, to);
    return checksum(to, N * sizeof *to);
}

static inline double logistic(double rate, double x) { return rate * x * (1 - x); }
APART double logistic_apart(double rate, double x) { return logistic(rate, x); }

static u64 inlining(bool second, int repeats) {
    double x = 0.3;
    while (repeats--)
        if (second)
            for (int i = 0; i < N; i++) x = logistic_apart(3.9, x);
        else
            for (int i = 0; i < N; i++) x = logistic(3.9, x);
    return x * 1e15;
}

APART u64 matches(const u8 (*moves)[128], const char *text) {
    u64 count = 0;
    for (size_t i = 0, state = 0; i < N; i++) {
        state = moves[state][(u8)text[i]];
        count += state == 7;
    }
    return count;
}

APART u64 matches_with_checks(const u8 (*moves)[128], size_t states, const char *text) {
    u64 count = 0;
    for (size_t i = 0, state = 0; i < N; i++) {
        if (state >= states || (u8)text[i] >= 128) abort();
        state = moves[state][(u8)text[i]];
        count += state == 7;
    }
    return count;
}

static u64 bounds_checks(bool second, int repeats) {
    enum { STATES = 32 };
    u8 moves[STATES][128];
    for (int i = 0; i < STATES * 128; i++) moves[i / 128][i % 128] = random_below(STATES);
    char *text = random_text(N);
    u64 sum = 0;
    while (repeats--)
        sum += second ? matches_with_checks(moves, STATES, text) : matches(moves, text);
    return sum;
}

APART u64 apply(const u32 *kinds, const u32 *amounts, u32 *log) {
    u64 state = 1;
    for (int i = 0; i < N; i++) {
        if (kinds[i]) *log++ = amounts[i];
        state = (state ^ state >> 31 ^ amounts[i]) * 0x9e3779b1;
    }
    return state;
}

// Three records in every seven are logged: in one run, or in a repeating pattern.
static u64 branch_pattern(bool second, int repeats) {
    u32 *kinds = NEW(u32, N), *amounts = random_numbers(N, 1000), *log = NEW(u32, N);
    for (int i = 0; i < N; i++) kinds[i] = second ? 0x29 >> i % 7 & 1 : i < N * 3 / 7;
    u64 sum = 0;
    while (repeats--) sum += apply(kinds, amounts, log);
    return sum;
}

APART u64 gcd_by_loop(u64 a, u64 b) {
    while (b) {
        u64 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// The extended algorithm, which also finds a modular inverse.
APART u64 gcd_with_inverse(u64 a, u64 b) {
    u64 inverse = 1, next = 0;
    while (b) {
        u64 rest = a % b, after = inverse - a / b * next;
        a = b, b = rest;
        inverse = next, next = after;
    }
    noted = inverse;
    return a;
}

static u64 euclid(bool second, int repeats) {
    u32 *a = random_numbers(N, 1 << 31), *b = random_numbers(N, 1 << 31);
    u64 sum = 0;
    while (repeats--)
        for (int i = 0; i < N; i++) sum += (second ? gcd_with_inverse : gcd_by_loop)(a[i], b[i]);
    return sum;
}

APART void copy_in_pieces(char *to, const char *from, size_t length, size_t piece) {
    for (size_t at = 0; at < length; at += piece) memcpy(to + at, from + at, piece);
}

static u64 copy_pieces(bool second, int repeats) {
    enum { LENGTH = 1 << 20 };
    char *from = random_text(LENGTH), *to = pages(LENGTH);
    while (repeats--) copy_in_pieces(to, from, LENGTH, second ? 16 << 10 : 64 << 10);
    return checksum(to, LENGTH);
}

static int by_value(const void *a, const void *b) {
    u32 left = *(const u32 *)a, right = *(const u32 *)b;
    return (left > right) - (left < right);
}

static int by_value_reversed(const void *a, const void *b) { return by_value(b, a); }

// The largest values, from the end of an ascending sort or the start of a descending one.
static u64 sort_order(bool second, int repeats) {
    u32 *values = NEW(u32, N);
    u64 sum = 0;
    while (repeats--) {
        for (int i = 0; i < N; i++) values[i] = random_below(1 << 30);
        qsort(values, N, sizeof *values, second ? by_value_reversed : by_value);
        for (int i = 0; i < 10; i++) sum += values[second ? i : N - 1 - i];
    }
    return sum;
}

const struct pair equal[] = {
    {"walk-statistics", walk_statistics, 13},
    {"line-count", line_count, 7000},
    {"validation", validation, 4000},
    {"checked-arithmetic", checked_arithmetic, 1000},
    {"direction", direction, 50},
    {"vector-width", vector_width, 20},
    {"unrolling", unrolling, 4000},
    {"range-tracking", range_tracking, 2000},
    {"inlining", inlining, 3500},
    {"bounds-checks", bounds_checks, 4000},
    {"branch-pattern", branch_pattern, 5000},
    {"euclid", euclid, 80},
    {"copy-pieces", copy_pieces, 1000},
    {"sort-order", sort_order, 100},
    {0},
};
