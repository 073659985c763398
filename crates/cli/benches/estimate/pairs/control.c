// Pairs that differ in branches, calls and the size of their code.
#include "pairs.h"

enum { N = 100000 };

APART u64 split(const u32 *values, u32 limit, u32 *low, u32 *high) {
    size_t lows = 0, highs = 0;
    for (int i = 0; i < N; i++)
        if (values[i] < limit) low[lows++] = values[i];
        else high[highs++] = values[i] - limit;
    return lows;
}

// The same values, sorted or not.
static u64 threshold(bool second, int repeats) {
    u32 *values = indices(N, second), *low = NEW(u32, N), *high = NEW(u32, N);
    u64 sum = 0;
    while (repeats--) sum += split(values, N / 2, low, high);
    return sum;
}

APART size_t keep_without_branch(const u32 *prices, u32 limit, u32 *rows) {
    size_t kept = 0;
    for (int i = 0; i < N; i++) {
        rows[kept] = i;
        kept += prices[i] < limit;
    }
    return kept;
}

APART size_t keep_by_branch(const u32 *prices, u32 limit, u32 *rows) {
    size_t kept = 0;
    for (int i = 0; i < N; i++)
        if (prices[i] < limit) rows[kept++] = i;
    return kept;
}

// A filter that keeps one row in seven.
static u64 selection(bool second, int repeats) {
    u32 *prices = random_numbers(N, 700), *rows = NEW(u32, N);
    size_t kept = 0;
    while (repeats--) kept = (second ? keep_by_branch : keep_without_branch)(prices, 100, rows);
    return checksum(rows, kept * sizeof *rows);
}

struct shape {
    u64 (*area)(const struct shape *);
    u32 width, height;
};

static u64 rectangle(const struct shape *shape) { return shape->width * shape->height; }
static u64 triangle(const struct shape *shape) { return shape->width * shape->height / 2; }
static u64 square(const struct shape *shape) { return shape->width * shape->width; }
static u64 ellipse(const struct shape *shape) { return shape->width * shape->height * 201 / 256; }

APART u64 total_area(const struct shape *shapes, int count) {
    u64 sum = 0;
    for (int i = 0; i < count; i++) sum += shapes[i].area(&shapes[i]);
    return sum;
}

// Virtual calls on objects that are grouped by class, or mixed.
static u64 virtual_calls(bool second, int repeats) {
    enum { SHAPES = 20000 };
    u64 (*const classes[])(const struct shape *) = {rectangle, triangle, square, ellipse};
    struct shape *shapes = NEW(struct shape, SHAPES);
    u32 *place = indices(SHAPES, second);
    for (int i = 0; i < SHAPES; i++)
        shapes[place[i]] = (struct shape){classes[i * 4 / SHAPES], i % 100, i % 37};
    u64 sum = 0;
    while (repeats--) sum += total_area(shapes, SHAPES);
    return sum;
}

APART u64 classify_by_table(const char *text, const u8 *classes) {
    u64 sum = 0;
    for (; *text; text++) sum = (sum << 1 | sum >> 63) ^ classes[(u8)*text];
    return sum;
}

static inline u8 class_of(char letter) {
    if (letter == ' ' || letter == '\n') return 1;
    if (letter >= '0' && letter <= '9') return 2;
    if (letter >= 'A' && letter <= 'Z') return 3;
    return letter >= 'a' && letter <= 'z' ? 4 : 5;
}

APART u64 classify_by_tests(const char *text) {
    u64 sum = 0;
    for (; *text; text++) sum = (sum << 1 | sum >> 63) ^ class_of(*text);
    return sum;
}

static u64 character_classes(bool second, int repeats) {
    char *text = random_text(N);
    u8 classes[256];
    for (int letter = 0; letter < 256; letter++) classes[letter] = class_of(letter);
    u64 sum = 0;
    while (repeats--) sum += second ? classify_by_tests(text) : classify_by_table(text, classes);
    return sum;
}

struct vector {
    u32 *items;
    size_t length;
};

APART size_t length_of(const struct vector *vector) { return vector->length; }
APART u32 item_of(const struct vector *vector, size_t index) { return vector->items[index]; }

APART u64 squares_by_fields(const struct vector *vector) {
    u64 sum = 0;
    for (size_t i = 0; i < vector->length; i++) sum += vector->items[i] * vector->items[i];
    return sum;
}

APART u64 squares_by_accessors(const struct vector *vector) {
    u64 sum = 0;
    for (size_t i = 0; i < length_of(vector); i++) {
        u32 item = item_of(vector, i);
        sum += item * item;
    }
    return sum;
}

static u64 accessors(bool second, int repeats) {
    struct vector vector = {random_numbers(4000, 1000), 4000};
    u64 sum = 0;
    while (repeats--) sum += (second ? squares_by_accessors : squares_by_fields)(&vector);
    return sum;
}

// 2,048 generated rules, each a function of its own with constants of its own.
#define TERM(n, i) \
    ((record[i] ^ (0x1234567u * (0##n + i + 1))) + (record[i + 1] >> (0##n + i) % 13))
#define RULE(n) \
    static u32 rule_##n(const u32 *record) { \
        return (TERM(n, 0) ^ TERM(n, 2)) + (TERM(n, 4) ^ TERM(n, 6)) + (TERM(n, 1) & TERM(n, 5)); \
    }
#define NAME(n) rule_##n,
#define TIMES_8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define TIMES_32(f, n, a, b, c, d) \
    TIMES_8(f, n##a) TIMES_8(f, n##b) TIMES_8(f, n##c) TIMES_8(f, n##d)
#define TIMES_64(f, n) TIMES_32(f, n, 0, 1, 2, 3) TIMES_32(f, n, 4, 5, 6, 7)
#define TIMES_256(f, a, b, c, d) TIMES_64(f, a) TIMES_64(f, b) TIMES_64(f, c) TIMES_64(f, d)
#define TIMES_512(f, n) TIMES_256(f, n##0, n##1, n##2, n##3) TIMES_256(f, n##4, n##5, n##6, n##7)
#define ALL(f) TIMES_512(f, 0) TIMES_512(f, 1) TIMES_512(f, 2) TIMES_512(f, 3)
ALL(RULE)
static u32 (*const rules[])(const u32 *) = {ALL(NAME)};

// Each rule on a batch of records, or all the rules on each record: the code outgrows the cache.
static u64 rule_engine(bool second, int repeats) {
    enum { RULES = sizeof rules / sizeof *rules, RECORDS = 256, FIELDS = 8 };
    u32 *records = random_numbers(RECORDS * FIELDS, 1 << 30);
    u64 sum = 0;
    while (repeats--)
        if (second)
            for (int i = 0; i < RECORDS; i++)
                for (int rule = 0; rule < RULES; rule++) sum += rules[rule](records + i * FIELDS);
        else
            for (int rule = 0; rule < RULES; rule++)
                for (int i = 0; i < RECORDS; i++) sum += rules[rule](records + i * FIELDS);
    return sum;
}

const struct pair control[] = {
    {"threshold", threshold, 500},
    {"selection", selection, 500},
    {"virtual-calls", virtual_calls, 900},
    {"character-classes", character_classes, 500},
    {"accessors", accessors, 15000},
    {"rule-engine", rule_engine, 20},
    {0},
};
