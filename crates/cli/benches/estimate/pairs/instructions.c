// Pairs in which one side uses slow instructions, or scalar ones for vector work.
#include "pairs.h"
#include <immintrin.h>
#include <pthread.h>
#include <stdatomic.h>

enum { N = 2000 };

static inline u64 mix(u64 key) {
    key = (key ^ key >> 15) * 0x2c1b3c6d;
    key = (key ^ key >> 12) * 0x297a2d39;
    return key ^ key >> 15;
}

APART u64 shard_by_mask(const u32 *keys, u64 shards, const u32 *weights) {
    u64 sum = 0;
    for (int i = 0; i < N; i++) sum += weights[mix(keys[i]) & (shards - 1)];
    return sum;
}

APART u64 shard_by_remainder(const u32 *keys, u64 shards, const u32 *weights) {
    u64 sum = 0;
    for (int i = 0; i < N; i++) sum += weights[mix(keys[i]) % shards];
    return sum;
}

static u64 remainder_of_hash(bool second, int repeats) {
    u32 *keys = random_numbers(N, 1 << 30), *weights = random_numbers(1024, 100);
    u64 sum = 0;
    while (repeats--) sum += (second ? shard_by_remainder : shard_by_mask)(keys, 1024, weights);
    return sum;
}

APART u64 near_by_square(const double *x, const double *y, double radius) {
    u64 count = 0;
    for (int i = 0; i < N; i++) count += x[i] * x[i] + y[i] * y[i] < radius * radius;
    return count;
}

APART u64 near_by_root(const double *x, const double *y, double radius) {
    u64 count = 0;
    for (int i = 0; i < N; i++) count += sqrt(x[i] * x[i] + y[i] * y[i]) < radius;
    return count;
}

static u64 distance(bool second, int repeats) {
    double *x = random_reals(N), *y = random_reals(N);
    u64 sum = 0;
    while (repeats--) sum += (second ? near_by_root : near_by_square)(x, y, 0.75);
    return sum;
}

APART void retain(const u32 *objects, u32 *references) {
    for (int i = 0; i < N; i++) references[mix(objects[i]) % 1024]++;
}

APART void retain_atomically(const u32 *objects, atomic_uint *references) {
    for (int i = 0; i < N; i++) references[mix(objects[i]) % 1024]++;
}

static u64 reference_counts(bool second, int repeats) {
    u32 *objects = random_numbers(N, 1 << 30);
    void *references = NEW(u32, 1024);
    while (repeats--)
        if (second) retain_atomically(objects, references);
        else retain(objects, references);
    return checksum(references, 1024 * sizeof(u32));
}

APART void post(pthread_spinlock_t *lock, const u32 *amounts, int count, u64 *ledger) {
    pthread_spin_lock(lock);
    for (int i = 0; i < count; i++) ledger[mix(amounts[i]) % 256] += amounts[i];
    pthread_spin_unlock(lock);
}

// An uncontended lock taken for each batch, or for each entry.
static u64 lock_batches(bool second, int repeats) {
    pthread_spinlock_t lock;
    pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
    u32 *amounts = random_numbers(N, 100000);
    u64 ledger[256] = {0};
    int batch = second ? 1 : 200;
    while (repeats--)
        for (int at = 0; at < N; at += batch) post(&lock, amounts + at, batch, ledger);
    return checksum(ledger, sizeof ledger);
}

APART VECTORISED("avx2") void map_by_permute(const u32 *codes, const u32 *palette, u32 *pixels) {
    __m256i colours = _mm256_loadu_si256((const __m256i *)palette);
    for (int i = 0; i < N; i += 8) {
        __m256i code = _mm256_loadu_si256((const __m256i *)(codes + i));
        _mm256_storeu_si256((__m256i *)(pixels + i), _mm256_permutevar8x32_epi32(colours, code));
    }
}

APART VECTORISED("avx2") void map_by_gather(const u32 *codes, const u32 *palette, u32 *pixels) {
    for (int i = 0; i < N; i += 8) {
        __m256i code = _mm256_loadu_si256((const __m256i *)(codes + i));
        __m256i colours = _mm256_i32gather_epi32((const int *)palette, code, 4);
        _mm256_storeu_si256((__m256i *)(pixels + i), colours);
    }
}

static u64 palette(bool second, int repeats) {
    u32 *codes = random_numbers(N, 8), *colours = random_numbers(8, 1 << 24), *pixels = NEW(u32, N);
    while (repeats--) (second ? map_by_gather : map_by_permute)(codes, colours, pixels);
    return checksum(pixels, N * sizeof *pixels);
}

APART VECTORISED("avx2") void blend_vector(u32 *restrict to, const u32 *from, int count) {
    for (int i = 0; i < count; i++) to[i] = (3 * to[i] + from[i]) / 4;
}

APART __attribute__((optimize("no-tree-vectorize")))
void blend(u32 *to, const u32 *from, int count) {
    for (int i = 0; i < count; i++) to[i] = (3 * to[i] + from[i]) / 4;
}

static u64 blending(bool second, int repeats) {
    u32 *to = random_numbers(N, 65536), *from = random_numbers(N, 65536);
    while (repeats--) (second ? blend : blend_vector)(to, from, N);
    return checksum(to, N * sizeof *to);
}

APART void scale_by_reciprocal(const double *from, double *to, double total) {
    double reciprocal = 1 / total;
    for (int i = 0; i < N; i++) to[i] = from[i] * reciprocal;
}

APART void scale_by_division(const double *from, double *to, double total) {
    for (int i = 0; i < N; i++) to[i] = from[i] / total;
}

static u64 normalising(bool second, int repeats) {
    double *from = random_reals(N), *to = NEW(double, N);
    while (repeats--) (second ? scale_by_division : scale_by_reciprocal)(from, to, 977);
    u64 sum = 0;
    for (int i = 0; i < N; i++) sum += llround(to[i] * 1e6);
    return sum;
}

APART u64 digits_by_constant(const u32 *numbers) {
    u64 sum = 0;
    for (int i = 0; i < N; i++)
        for (u32 rest = numbers[i]; rest; rest /= 10) sum += rest % 10;
    return sum;
}

APART u64 digits_in_base(const u32 *numbers, u32 base) {
    u64 sum = 0;
    for (int i = 0; i < N; i++)
        for (u32 rest = numbers[i]; rest; rest /= base) sum += rest % base;
    return sum;
}

static u64 digit_sums(bool second, int repeats) {
    u32 *numbers = random_numbers(N, 900000000);
    for (int i = 0; i < N; i++) numbers[i] += 100000000;
    u64 sum = 0;
    while (repeats--) sum += second ? digits_in_base(numbers, 10) : digits_by_constant(numbers);
    return sum;
}

const struct pair instructions[] = {
    {"remainder-of-hash", remainder_of_hash, 10000},
    {"distance", distance, 20000},
    {"reference-counts", reference_counts, 10000},
    {"lock-batches", lock_batches, 10000},
    {"palette", palette, 100000},
    {"blending", blending, 75000},
    {"normalising", normalising, 35000},
    {"digit-sums", digit_sums, 1500},
    {0},
};
