// Pairs that differ in the length of their dependency chains.
#include "pairs.h"

APART double dot_in_four(const double *x, const double *y, size_t count) {
    double a = 0, b = 0, c = 0, d = 0;
    for (size_t i = 0; i < count; i += 4) {
        a += x[i] * y[i];
        b += x[i + 1] * y[i + 1];
        c += x[i + 2] * y[i + 2];
        d += x[i + 3] * y[i + 3];
    }
    return a + b + c + d;
}

APART double dot_in_one(const double *x, const double *y, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i += 4) {
        sum += x[i] * y[i];
        sum += x[i + 1] * y[i + 1];
        sum += x[i + 2] * y[i + 2];
        sum += x[i + 3] * y[i + 3];
    }
    return sum;
}

static u64 dot_product(bool second, int repeats) {
    enum { N = 1600 };
    double *x = random_reals(N), *y = random_reals(N), sum = 0;
    while (repeats--) sum += (second ? dot_in_one : dot_in_four)(x, y, N);
    return sum;
}

static inline u64 fnv(u64 hash, u8 byte) { return (hash ^ byte) * 0x100000001b3; }

APART u64 hash_together(const char *text, size_t length) {
    u64 a = 1, b = 1, c = 1, d = 1;
    for (size_t i = 0; i < length; i++) {
        a = fnv(a, text[i]);
        b = fnv(b, text[length + i]);
        c = fnv(c, text[2 * length + i]);
        d = fnv(d, text[3 * length + i]);
    }
    return a + b + c + d;
}

APART u64 hash_in_turn(const char *text, size_t length) {
    u64 sum = 0;
    for (int block = 0; block < 4; block++) {
        u64 hash = 1;
        for (size_t i = 0; i < length; i++) hash = fnv(hash, text[block * length + i]);
        sum += hash;
    }
    return sum;
}

static u64 block_hashes(bool second, int repeats) {
    enum { BLOCK = 4000 };
    char *text = random_text(4 * BLOCK);
    u64 sum = 0;
    while (repeats--) sum += (second ? hash_in_turn : hash_together)(text, BLOCK);
    return sum;
}

APART void count_shades(const u8 *pixels, size_t count, u32 *a, u32 *b, u32 *c, u32 *d) {
    for (size_t i = 0; i < count; i += 4) {
        a[pixels[i]]++;
        b[pixels[i + 1]]++;
        c[pixels[i + 2]]++;
        d[pixels[i + 3]]++;
    }
}

// The histogram of an image with flat areas, in four tables or in one.
static u64 histogram(bool second, int repeats) {
    enum { N = 64000, RUN = 500, TABLE = 272 };
    u8 *pixels = pages(N);
    for (int at = 0; at < N; at += RUN) memset(pixels + at, random_below(256), RUN);
    u32 *bins = NEW(u32, 4 * TABLE), gap = second ? 0 : TABLE;
    while (repeats--) count_shades(pixels, N, bins, bins + gap, bins + 2 * gap, bins + 3 * gap);
    for (int i = TABLE; i < 4 * TABLE; i++) bins[i % TABLE] += bins[i];
    return checksum(bins, 256 * sizeof *bins);
}

APART void row_sums_in_local(const double *cells, int rows, int columns, double *sums) {
    for (int row = 0; row < rows; row++) {
        double sum = sums[row];
        for (int column = 0; column < columns; column++) sum += cells[row * columns + column];
        sums[row] = sum;
    }
}

// The totals are volatile so that a signal handler can report progress.
APART void row_sums_in_place(const double *cells, int rows, int columns, volatile double *sums) {
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++) sums[row] += cells[row * columns + column];
}

static u64 volatile_total(bool second, int repeats) {
    enum { ROWS = 20, COLUMNS = 1000 };
    double *cells = random_reals(ROWS * COLUMNS), *sums = NEW(double, ROWS);
    while (repeats--)
        if (second) row_sums_in_place(cells, ROWS, COLUMNS, sums);
        else row_sums_in_local(cells, ROWS, COLUMNS, sums);
    return checksum(sums, ROWS * sizeof *sums);
}

struct walker {
    u64 seed, position;
};

APART void take_step(struct walker *walker) {
    u64 seed = walker->seed;
    seed ^= seed << 13;
    seed ^= seed >> 7;
    seed ^= seed << 17;
    walker->seed = seed *= 0x2545f4914f6cdd1d;
    walker->position += seed >> 63;
}

// Random walks that advance in step, or one after another: a chain across calls.
static u64 random_walks(bool second, int repeats) {
    enum { WALKERS = 16, STEPS = 2000 };
    struct walker walkers[WALKERS];
    for (int i = 0; i < WALKERS; i++) walkers[i] = (struct walker){i + 1, 0};
    while (repeats--)
        if (second)
            for (int i = 0; i < WALKERS; i++)
                for (int step = 0; step < STEPS; step++) take_step(&walkers[i]);
        else
            for (int step = 0; step < STEPS; step++)
                for (int i = 0; i < WALKERS; i++) take_step(&walkers[i]);
    return checksum(walkers, sizeof walkers);
}

enum { CHANNELS = 8, FRAMES = 2000 };

static inline double follow(double level, double sample, u64 *clipped) {
    if (sample < 0) return level;
    level += (sample - level) * 0.05;
    if (level > 0.7) {
        ++*clipped;
        level = 0.5;
    }
    return level;
}

APART u64 follow_by_frame(const double *samples, double *levels) {
    u64 clipped = 0;
    for (int frame = 0; frame < FRAMES; frame++)
        for (int i = 0; i < CHANNELS; i++)
            levels[i] = follow(levels[i], samples[frame * CHANNELS + i], &clipped);
    return clipped;
}

APART u64 follow_by_channel(const double *samples, double *levels) {
    u64 clipped = 0;
    for (int i = 0; i < CHANNELS; i++) {
        double level = levels[i];
        for (int frame = 0; frame < FRAMES; frame++)
            level = follow(level, samples[frame * CHANNELS + i], &clipped);
        levels[i] = level;
    }
    return clipped;
}

// A recursive filter with rare special cases: a chain through several blocks.
static u64 level_meter(bool second, int repeats) {
    double *samples = random_reals(FRAMES * CHANNELS), levels[CHANNELS] = {0};
    u64 sum = 0;
    while (repeats--) sum += (second ? follow_by_channel : follow_by_frame)(samples, levels);
    return sum + checksum(levels, sizeof levels);
}

const struct pair chains[] = {
    {"dot-product", dot_product, 80000},
    {"block-hashes", block_hashes, 5000},
    {"histogram", histogram, 800},
    {"volatile-total", volatile_total, 2000},
    {"random-walks", random_walks, 480},
    {"level-meter", level_meter, 2000},
    {0},
};
