// usage: pairs                      lists each pair's kind and name
//        pairs NAME first|second    runs one variant, and prints its checksum
#include "pairs.h"
#include <sys/mman.h>

u32 random_below(u32 bound) {
    static u64 state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * bound >> 32;
}

u32 *random_numbers(size_t count, u32 bound) {
    u32 *numbers = NEW(u32, count);
    for (size_t i = 0; i < count; i++) numbers[i] = random_below(bound);
    return numbers;
}

// Multiples of 1/1024 in (0, 1], so that sums are exact in any order.
double *random_reals(size_t count) {
    double *reals = NEW(double, count);
    for (size_t i = 0; i < count; i++) reals[i] = (1 + random_below(1024)) / 1024.0;
    return reals;
}

char *random_text(size_t length) {
    static const char letters[] = "eeeetttaaaooiinnsshrdlucmfwypgb      ,.\n0123TAS";
    char *text = NEW(char, length + 1);
    for (size_t i = 0; i < length; i++) text[i] = letters[random_below(sizeof letters - 1)];
    return text;
}

u32 *indices(size_t count, bool shuffled) {
    u32 *order = NEW(u32, count);
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(i + 1);
        if (!shuffled) other = i;
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

void *pages(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (start == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    return start;
}

u64 checksum(const void *bytes, size_t length) {
    u64 sum = 0, word;
    for (size_t at = 0; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, (const char *)bytes + at, sizeof word);
        sum = sum * 31 + (word ^ word >> 32);
    }
    return sum;
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        const struct pair *pairs;
    } kinds[] = {{"memory", memory},   {"chains", chains},   {"instructions", instructions},
                 {"control", control}, {"library", library}, {"equal", equal}};
    bool second = count == 3 && !strcmp(arguments[2], "second");
    bool valid = second || (count == 3 && !strcmp(arguments[2], "first"));
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++)
        for (const struct pair *pair = kinds[kind].pairs; pair->name; pair++) {
            if (count == 1) printf("%s %s\n", kinds[kind].name, pair->name);
            if (valid && !strcmp(arguments[1], pair->name)) {
                printf("%016llx\n", (unsigned long long)pair->run(second, pair->repeats));
                return 0;
            }
        }
    if (count > 1) fputs("usage: pairs [NAME first|second]; alone, it lists the names\n", stderr);
    return count > 1;
}
