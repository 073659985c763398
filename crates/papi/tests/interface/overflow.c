/* Overflow handlers, and what they may do. */
#include "test.h"

#include <errno.h>

static volatile long calls[2], beside_the_work;
static pthread_t expected_thread;

static void tally(int set, void *address, long long vector, void *context) {
    int index, number = 1;
    long long values[2];
    TRUE(context && pthread_equal(pthread_self(), expected_thread));
    OK(PAPI_get_overflow_event_index(set, vector, &index, &number));
    OK(PAPI_read(set, values));
    calls[index]++;
    beside_the_work += labs((char *)address - (char *)touch) > 1000 && labs((char *)address - (char *)spin) > 1000;
    errno = EDOM;
}

static void *overflow_on_faults(void *handle) {
    int set = *(int *)handle;
    long long values[2];
    expected_thread = pthread_self();
    for (int round = 0; round < 3; round++) {
        calls[1] = 0;
        OK(PAPI_start(set));
        errno = 0;
        touch(2550);
        IS(errno, 0);
        OK(PAPI_stop(set, values));
        touch(500);
        WITHIN(values[1], 2550, 2550 + STRAY);
        IS(calls[1], 25);
    }
    IS(calls[0], 0);
    IS(beside_the_work, 0);
    return NULL;
}

TEST(page_faults_overflow_on_the_thread_that_started_them, KERNEL) {
    int set = set_of("perf::TASK-CLOCK", FAULTS);
    OK(PAPI_overflow(set, code_of(FAULTS), 100, 0, tally));
    overflow_on_faults(&set);
    on_a_thread(overflow_on_faults, &set);
    expected_thread = pthread_self();
    pid_t child = fork();
    if (child == 0) calls[1] = 0, PAPI_start(set), touch(1000), _exit(calls[1] != 10);
    reap(child);
    OK(PAPI_overflow(set, code_of(FAULTS), 0, 0, NULL));
    calls[1] = 0;
    OK(PAPI_start(set));
    touch(1000);
    IS(calls[1], 0);
}

TEST(page_faults_overflow_beside_an_emulated_event, KERNEL | ENGINE) {
    int set = set_of("PAPI_TOT_INS", FAULTS);
    OK(PAPI_overflow(set, code_of(FAULTS), 100, 0, tally));
    long long values[2];
    expected_thread = pthread_self();
    OK(PAPI_start(set));
    touch(2000);
    OK(PAPI_stop(set, values));
    /* The engine takes faults of its own. */
    WITHIN(calls[1], 20, values[1] / 100);
    TRUE(values[0] > 2000);
}

TEST(cycles_overflow_once_for_each_threshold, PMU) {
    int set = set_of("PAPI_TOT_CYC", "PAPI_TOT_INS");
    long long values[2];
    expected_thread = pthread_self();
    OK(PAPI_overflow(set, PAPI_TOT_CYC, 2000000, 0, tally));
    OK(PAPI_start(set));
    spin(20000000);
    OK(PAPI_stop(set, values));
    WITHIN(calls[0], values[0] / 2000000 * 9 / 10 - 1, values[0] / 2000000);
    WITHIN(beside_the_work, 0, 2);
}

static void use_the_library(int set, void *address, long long vector, void *context) {
    (void)address, (void)vector, (void)context;
    long long value;
    OK(PAPI_read(set, &value));
    int state;
    OK(PAPI_state(set, &state));
    if (++calls[0] == 40) OK(PAPI_stop(set, NULL));
}

TEST(an_overflow_inside_the_library_waits_for_the_call_to_end, KERNEL) {
    int set = set_of("perf::TASK-CLOCK", NULL), state;
    OK(PAPI_overflow(set, code_of("perf::TASK-CLOCK"), 2000000, 0, use_the_library));
    OK(PAPI_start(set));
    /* This call holds the library's lock for most of its time. */
    do OK(PAPI_state(set, &state));
    while (state & PAPI_RUNNING);
    spin(1000000);
    IS(calls[0], 40);
}

static void ignore(int set, void *address, long long vector, void *context) {
    (void)set, (void)address, (void)vector, (void)context;
}

TEST(a_clock_raises_no_overflow_in_an_exec_to_end_the_new_program, KERNEL) {
    int set = set_of("perf::TASK-CLOCK", NULL);
    OK(PAPI_overflow(set, code_of("perf::TASK-CLOCK"), 500000, 0, ignore));
    pid_t child = fork();
    if (child == 0) {
        /* Freeing much memory makes the exec long. */
        for (int i = 0; i < 10000; i++) *(volatile char *)malloc(4096) = 1;
        OK(PAPI_start(set));
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    reap(child);
}

static void count_call(int set, void *address, long long vector, void *context) {
    (void)set, (void)address, (void)context;
    calls[vector >> 1]++;
}

TEST(an_emulated_event_overflows_once_for_each_threshold, ENGINE) {
    int set = set_of("PAPI_TOT_INS", NULL);
    OK(PAPI_overflow(set, PAPI_TOT_INS, 1000000, 0, count_call));
    for (int round = 0; round < 2; round++) {
        long long value;
        calls[0] = 0;
        OK(PAPI_start(set));
        spin(100100000);
        WITHIN(calls[0], 0, 200);
        OK(PAPI_reset(set));
        spin(1100000);
        OK(PAPI_stop(set, &value));
        IS(calls[0], 202);
        WITHIN(value, 2200000, 2201000);
    }
}

/* Nearly all ticks fall inside a call, or just as it begins or returns. */
TEST(ticks_come_while_the_set_runs_and_spoil_no_reading, ENGINE) {
    int set = set_of("PAPI_TOT_INS", NULL);
    long long value;
    OK(PAPI_overflow(set, PAPI_TOT_INS, 100, 0, count_call));
    OK(PAPI_start(set));
    for (long ticks = 0, seen = 0; ticks < 100; seen = calls[0]) {
        OK(PAPI_read(set, &value));
        ticks += calls[0] != seen;
    }
    OK(PAPI_stop(set, &value));
    IS(calls[0], value / 100);
}

TEST(a_profile_counts_overflows_where_they_happen, KERNEL) {
    int set = set_of(FAULTS, NULL), state;
    static unsigned near[1000], rest[1];
    PAPI_sprofil_t buffers[] = {{near, sizeof near, (void *)touch, 131072}, {rest, sizeof rest, NULL, 2}};
    IS(PAPI_profil(near, sizeof near, NULL, 1, set, code_of(FAULTS), 10, 0), PAPI_EINVAL);
    IS(PAPI_profil(NULL, 8, NULL, 65536, set, code_of(FAULTS), 10, 0), PAPI_EINVAL);
    OK(PAPI_sprofil(buffers, 2, set, code_of(FAULTS), 100, PAPI_PROFIL_BUCKET_32));
    OK(PAPI_state(set, &state));
    TRUE(state & PAPI_PROFILING);
    OK(PAPI_start(set));
    touch(2550);
    OK(PAPI_stop(set, NULL));
    OK(PAPI_profil(NULL, 0, NULL, 0, set, code_of(FAULTS), 0, 0));
    OK(PAPI_start(set));
    touch(500);
    unsigned fullest = 0;
    for (int i = 0; i < 1000; i++) fullest = near[i] > fullest ? near[i] : fullest;
    IS(fullest, 25);
    IS(rest[0], 0);
}

TEST(a_profile_of_an_emulated_event_has_the_programs_addresses, ENGINE) {
    int set = set_of("PAPI_TOT_INS", NULL);
    static unsigned short near[1], rest[1];
    /* One bucket of 256 bytes. */
    PAPI_sprofil_t buffers[] = {{near, sizeof near, (void *)spin, 512}, {rest, sizeof rest, NULL, 2}};
    OK(PAPI_sprofil(buffers, 2, set, PAPI_TOT_INS, 1000000, PAPI_PROFIL_POSIX));
    OK(PAPI_start(set));
    spin(200100000);
    OK(PAPI_stop(set, NULL));
    IS(near[0] + rest[0], 400);
    TRUE(near[0] > rest[0]);
}

static __thread long calls_here;

static void count_call_here(int set, void *address, long long vector, void *context) {
    (void)set, (void)address, (void)vector, (void)context;
    calls_here++;
}

static void *overflow_on_instructions(void *unused) {
    int set = set_of("PAPI_TOT_INS", NULL);
    long long value;
    OK(PAPI_overflow(set, PAPI_TOT_INS, 1000000, 0, count_call_here));
    OK(PAPI_start(set));
    spin(50100000);
    OK(PAPI_stop(set, &value));
    IS(calls_here, 100);
    return unused;
}

TEST(emulated_events_overflow_on_several_threads_at_once, ENGINE) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) OK(pthread_create(&threads[i], NULL, overflow_on_instructions, NULL));
    for (int i = 0; i < 3; i++) OK(pthread_join(threads[i], NULL));
}
