/* usage: costs init | costs read. scripts/papi-bench runs it with each library. */
#include <linux/perf_event.h>
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void must(int result) {
    if (result < 0) fprintf(stderr, "%s\n", PAPI_strerror(result)), exit(1);
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* The nanoseconds of CPU time until the library is ready, and until a first set runs. */
static void time_init(void) {
    int set = PAPI_NULL;
    now();
    long long start = now();
    must(PAPI_library_init(PAPI_VER_CURRENT));
    long long ready = now();
    must(PAPI_create_eventset(&set));
    must(PAPI_add_named_event(set, "perf::PAGE-FAULTS"));
    must(PAPI_start(set));
    printf("%lld %lld\n", ready - start, now() - start);
}

/* The fewest instructions, the kernel's included, that a loop of so many reads takes. */
static long long least(int meter, int set, int reads) {
    long long values[2], before, after, fewest = -1;
    for (int round = 0; round < 9; round++) {
        must(read(meter, &before, 8));
        for (int i = 0; i < reads; i++) must(PAPI_read(set, values));
        must(read(meter, &after, 8));
        if (fewest < 0 || after - before < fewest) fewest = after - before;
    }
    return fewest;
}

static void count_read(void) {
    struct perf_event_attr attr = {PERF_TYPE_HARDWARE, sizeof attr, PERF_COUNT_HW_INSTRUCTIONS};
    int set = PAPI_NULL, meter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    must(meter);
    must(PAPI_library_init(PAPI_VER_CURRENT));
    must(PAPI_create_eventset(&set));
    must(PAPI_add_event(set, PAPI_TOT_INS));
    must(PAPI_add_event(set, PAPI_TOT_CYC));
    must(PAPI_start(set));
    printf("%lld\n", (least(meter, set, 200) - least(meter, set, 100) + 99) / 100);
}

int main(int count, char **arguments) {
    count > 1 && strcmp(arguments[1], "read") == 0 ? count_read() : time_init();
}
