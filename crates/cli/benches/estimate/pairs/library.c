// Pairs that differ in algorithm, data structure or use of the C library.
#include "pairs.h"

struct token {
    struct token *next;
    u64 value;
    char text[32];
};

// Short-lived nodes from an arena, or from `malloc`.
APART u64 tokenise(const u32 *values, int count, struct token *arena) {
    struct token *list = NULL;
    for (int i = 0; i < count; i++) {
        struct token *token = arena ? &arena[i] : malloc(sizeof *token);
        *token = (struct token){list, values[i], "number"};
        list = token;
    }
    u64 sum = 0;
    for (struct token *next; list; list = next) {
        sum = sum * 3 + list->value;
        next = list->next;
        if (!arena) free(list);
    }
    return sum;
}

static u64 allocation(bool second, int repeats) {
    enum { N = 1000 };
    u32 *values = random_numbers(N, 1000);
    struct token *arena = second ? NULL : NEW(struct token, N);
    u64 sum = 0;
    while (repeats--) sum += tokenise(values, N, arena);
    return sum;
}

struct node {
    struct node *children[2];
    u32 key, count;
};

APART u32 count_in_table(u32 (*slots)[2], u32 key) {
    u32 at = key * 0x9e3779b1 >> 16;
    while (slots[at][1] && slots[at][0] != key) at = (at + 1) & 0xffff;
    slots[at][0] = key;
    return ++slots[at][1];
}

APART u32 count_in_tree(struct node **link, struct node **unused, u32 key) {
    while (*link && (*link)->key != key) link = &(*link)->children[key > (*link)->key];
    if (!*link) (*link = (*unused)++)->key = key;
    return ++(*link)->count;
}

// Counts of keys in a hash table, or in a search tree.
static u64 dictionary(bool second, int repeats) {
    enum { N = 100000, KEYS = 30 };
    u32 *keys = random_numbers(KEYS, 1 << 30), *picks = random_numbers(N, KEYS);
    u32(*slots)[2] = pages(sizeof *slots << 16);
    struct node *root = NULL, *unused = NEW(struct node, KEYS);
    u64 sum = 0;
    while (repeats--)
        for (int i = 0; i < N; i++) {
            u32 key = keys[picks[i]];
            sum += second ? count_in_tree(&root, &unused, key) : count_in_table(slots, key);
        }
    return sum;
}

APART void shell_sort(u32 *values, int count) {
    static const int gaps[] = {1750, 701, 301, 132, 57, 23, 10, 4, 1, 0};
    for (const int *gap = gaps; *gap; gap++)
        for (int i = *gap; i < count; i++) {
            u32 value = values[i];
            int at = i;
            for (; at >= *gap && values[at - *gap] > value; at -= *gap)
                values[at] = values[at - *gap];
            values[at] = value;
        }
}

APART void radix_sort(u32 *values, u32 *spare, int count) {
    for (int shift = 0; shift < 32; shift += 4) {
        u32 starts[17] = {0}, *sorted = spare;
        for (int i = 0; i < count; i++) starts[(values[i] >> shift & 15) + 1]++;
        for (int digit = 1; digit < 16; digit++) starts[digit] += starts[digit - 1];
        for (int i = 0; i < count; i++) sorted[starts[values[i] >> shift & 15]++] = values[i];
        spare = values;
        values = sorted;
    }
}

static u64 sorting(bool second, int repeats) {
    enum { N = 10000 };
    u32 *input = random_numbers(N, UINT32_MAX), *values = NEW(u32, N), *spare = NEW(u32, N);
    while (repeats--) {
        memcpy(values, input, N * sizeof *values);
        if (second) shell_sort(values, N);
        else radix_sort(values, spare, N);
    }
    return checksum(values, N * sizeof *values);
}

enum { WORDS = 600, WORD = 16 };

APART void join_at_end(char *line, char (*words)[WORD]) {
    for (int i = 0; i < WORDS; i++) line = stpcpy(line, words[i]);
}

APART void join_by_strcat(char *line, char (*words)[WORD]) {
    *line = 0;
    for (int i = 0; i < WORDS; i++) strcat(line, words[i]);
}

static u64 joining(bool second, int repeats) {
    char(*words)[WORD] = (void *)random_text(WORDS * WORD), *line = pages(WORDS * WORD);
    for (int i = 0; i < WORDS; i++) words[i][2 + random_below(10)] = 0;
    while (repeats--) (second ? join_by_strcat : join_at_end)(line, words);
    return checksum(line, strlen(line));
}

APART void tone_by_rotation(double *samples, int count, double step) {
    double sine = 0, cosine = 1, step_sine = sin(step), step_cosine = cos(step);
    for (int i = 0; i < count; i++) {
        samples[i] = sine;
        double next = sine * step_cosine + cosine * step_sine;
        cosine = cosine * step_cosine - sine * step_sine;
        sine = next;
    }
}

APART void tone_by_sine(double *samples, int count, double step) {
    for (int i = 0; i < count; i++) samples[i] = sin(i * step);
}

static u64 oscillator(bool second, int repeats) {
    enum { N = 2000 };
    double *samples = NEW(double, N);
    while (repeats--) (second ? tone_by_sine : tone_by_rotation)(samples, N, 0.0576);
    u64 sum = 0;
    for (int i = 0; i < N; i++) sum = sum * 31 + llround(samples[i] * 32767);
    return sum;
}

enum { QUEUE = 128 };

APART u64 delay_in_ring(const u32 *input, int count, u32 *queue) {
    u64 sum = 0;
    for (int i = 0; i < count; i++) {
        sum = (sum ^ sum >> 29 ^ queue[i % QUEUE]) * 0x9e3779b1;
        queue[i % QUEUE] = input[i];
    }
    return sum;
}

APART u64 delay_by_shifting(const u32 *input, int count, u32 *queue) {
    u64 sum = 0;
    for (int i = 0; i < count; i++) {
        sum = (sum ^ sum >> 29 ^ queue[0]) * 0x9e3779b1;
        memmove(queue, queue + 1, (QUEUE - 1) * sizeof *queue);
        queue[QUEUE - 1] = input[i];
    }
    return sum;
}

static u64 delay_line(bool second, int repeats) {
    enum { N = 32 * QUEUE };
    u32 *input = random_numbers(N, 65536), *queue = NEW(u32, QUEUE);
    u64 sum = 0;
    while (repeats--) sum += (second ? delay_by_shifting : delay_in_ring)(input, N, queue);
    return sum;
}

const struct pair library[] = {
    {"allocation", allocation, 10000},
    {"dictionary", dictionary, 110},
    {"sorting", sorting, 160},
    {"joining", joining, 8000},
    {"oscillator", oscillator, 7000},
    {"delay-line", delay_line, 3200},
    {0},
};
