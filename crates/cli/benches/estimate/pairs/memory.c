// Pairs that differ in how they use caches, TLBs and bandwidth.
#include "pairs.h"

APART void multiply_by_rows(int n, const double *a, const double *b, double *c) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

APART void multiply_by_columns(int n, const double *a, const double *b, double *c) {
    for (int j = 0; j < n; j++)
        for (int k = 0; k < n; k++)
            for (int i = 0; i < n; i++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

static u64 matrix_product(bool second, int repeats) {
    enum { N = 360 };
    double *a = random_reals(N * N), *b = random_reals(N * N), *c = NEW(double, N * N);
    while (repeats--) (second ? multiply_by_columns : multiply_by_rows)(N, a, b, c);
    return checksum(c, N * N * sizeof *c);
}

APART void rotate(int n, int pitch, const u32 *from, u32 *to) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) to[y * pitch + x] = from[(n - 1 - x) * pitch + y];
}

// An image whose rows are padded, or a power of two apart.
static u64 image_pitch(bool second, int repeats) {
    enum { N = 512 };
    int pitch = second ? N : N + 16;
    u32 *from = NEW(u32, N * pitch), *to = NEW(u32, N * pitch);
    for (int i = 0; i < N * N; i++) from[i / N * pitch + i % N] = random_below(1 << 24);
    while (repeats--) rotate(N, pitch, from, to);
    return checksum(to + 7 * pitch, N * sizeof *to);
}

struct account {
    u64 balance;
    char owner[56];
};

APART u64 total_of_column(const u64 *balances, size_t count) {
    u64 total = 0;
    for (size_t i = 0; i < count; i++) total += balances[i];
    return total;
}

APART u64 total_of_records(const struct account *accounts, size_t count) {
    u64 total = 0;
    for (size_t i = 0; i < count; i++) total += accounts[i].balance;
    return total;
}

static u64 record_layout(bool second, int repeats) {
    enum { N = 250000 };
    u64 *balances = second ? NULL : NEW(u64, N), sum = 0;
    struct account *accounts = second ? NEW(struct account, N) : NULL;
    for (int i = 0; i < N; i++) *(second ? &accounts[i].balance : &balances[i]) = random_below(999);
    while (repeats--) sum += second ? total_of_records(accounts, N) : total_of_column(balances, N);
    return sum;
}

struct order {
    struct order *next;
    u64 price, quantity, customer;
};

APART u64 turnover(const struct order *order) {
    u64 sum = 0;
    for (; order; order = order->next) sum += order->price * order->quantity;
    return sum;
}

// A list whose nodes lie in order, or scattered as after much churn.
static u64 scattered_list(bool second, int repeats) {
    enum { N = 40000 };
    struct order *pool = NEW(struct order, N);
    u32 *place = indices(N, second);
    for (int i = 0; i < N; i++)
        pool[place[i]] = (struct order){i + 1 < N ? &pool[place[i + 1]] : NULL, i % 97, i % 5, i};
    u64 sum = 0;
    while (repeats--) sum += turnover(&pool[place[0]]);
    return sum;
}

APART u64 count_primes(u32 limit, u8 *composite, u32 segment) {
    u32 primes[1000], next[1000], known = 0;
    for (u32 n = 2; n * n < limit; n++) {
        u32 i = 0;
        while (i < known && n % primes[i]) i++;
        if (i == known) primes[known] = n, next[known++] = n * n;
    }
    u64 count = 0;
    for (u32 low = 0; low < limit; low += segment) {
        memset(composite, 0, segment);
        for (u32 i = 0; i < known; i++) {
            u32 at = next[i] - low, step = primes[i];
            for (; at < segment; at += step) composite[at] = 1;
            next[i] = low + at;
        }
        for (u32 at = 0; at < segment; at++) count += !composite[at];
    }
    return count - 2;
}

// The sieve of Eratosthenes in segments, or in one array.
static u64 sieve(bool second, int repeats) {
    u32 limit = 20 << 20, segment = second ? limit : 32 << 10;
    u8 *composite = pages(segment);
    u64 sum = 0;
    while (repeats--) sum += count_primes(limit, composite, segment);
    return sum;
}

struct connection {
    u64 packets, bytes;
};

APART u64 account_packets(char *table, size_t size, const u32 *targets, size_t count) {
    u64 due = 0;
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = (struct connection *)(table + targets[i] * size);
        connection->bytes += 64 + i % 1024;
        due += ++connection->packets % 16 == 0;
    }
    return due;
}

// Connections with their 4 KB buffers elsewhere, or inline: as many cache lines, on more pages.
static u64 inline_buffers(bool second, int repeats) {
    enum { N = 4000, PACKETS = 50000 };
    size_t size = second ? 64 + 4096 : 64;
    char *table = pages(N * size);
    u32 *targets = random_numbers(PACKETS, N);
    u64 sum = 0;
    while (repeats--) sum += account_packets(table, size, targets, PACKETS);
    return sum;
}

APART u64 count_distinct(const u32 *keys, size_t count, u8 *seen, size_t to_clear) {
    memset(seen, 0, to_clear);
    u64 distinct = 0;
    for (size_t i = 0; i < count; i++) {
        distinct += !seen[keys[i]];
        seen[keys[i]] = 1;
    }
    return distinct;
}

// Each request clears the part of a scratch buffer that it uses, or all of it.
static u64 scratch_clearing(bool second, int repeats) {
    enum { USED = 16 << 10, CAPACITY = 2 << 20, KEYS = 20000 };
    u8 *seen = pages(CAPACITY);
    u32 *keys = random_numbers(KEYS, USED);
    u64 sum = 0;
    while (repeats--) sum += count_distinct(keys, KEYS, seen, second ? CAPACITY : USED);
    return sum;
}

APART VECTORISED("avx2") void adjust(u32 *samples, size_t count, u32 offset) {
    for (size_t i = 0; i < count; i++) samples[i] = (samples[i] + offset) ^ offset >> 1;
}

// Eight filters applied to a block at a time, or each to the whole signal.
static u64 pipeline_blocks(bool second, int repeats) {
    enum { N = 6 << 20 };
    u32 *samples = NEW(u32, N);
    size_t block = second ? N : 4096;
    while (repeats--)
        for (size_t at = 0; at < N; at += block)
            for (u32 stage = 1; stage <= 8; stage++) adjust(samples + at, block, stage * 77);
    return checksum(samples + N - 4096, 4096 * sizeof *samples);
}

const struct pair memory[] = {
    {"matrix-product", matrix_product, 1},
    {"image-pitch", image_pitch, 190},
    {"record-layout", record_layout, 200},
    {"scattered-list", scattered_list, 400},
    {"sieve", sieve, 1},
    {"inline-buffers", inline_buffers, 250},
    {"scratch-clearing", scratch_clearing, 2000},
    {"pipeline-blocks", pipeline_blocks, 5},
    {0},
};
