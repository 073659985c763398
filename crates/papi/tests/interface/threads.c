/* Whose work the engine counts. */
#include "test.h"

#define TURNS 1000000
/* Far more than threads need to start, to meet and to end. */
#define SLACK 100000

static pthread_barrier_t meeting;

static void *work(void *unused) { return spin(TURNS), unused; }

static void *serve(void *unused) {
    for (;;) pthread_barrier_wait(&meeting), work(unused), pthread_barrier_wait(&meeting);
    return unused;
}

/* This thread, a new one and an old one each work once. */
static long long three_threads(int set) {
    long long value;
    OK(PAPI_start(set));
    work(NULL), on_a_thread(work, NULL);
    pthread_barrier_wait(&meeting), pthread_barrier_wait(&meeting);
    OK(PAPI_stop(set, &value));
    return value;
}

static int inheriting(int set) {
    OK(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, PAPI_INHERIT_ALL}}));
    return set;
}

TEST(the_engine_counts_other_threads_if_it_is_asked_to, ENGINE) {
    pthread_t old;
    pthread_barrier_init(&meeting, NULL, 2);
    IS(pthread_create(&old, NULL, serve, NULL), 0);
    WITHIN(three_threads(set_of("PAPI_TOT_INS", NULL)), 2 * TURNS, 2 * TURNS + SLACK);
    WITHIN(three_threads(inheriting(set_of("PAPI_TOT_INS", NULL))), 6 * TURNS, 6 * TURNS + SLACK);
    OK(PAPI_set_granularity(PAPI_GRN_PROC));
    WITHIN(three_threads(set_of("PAPI_TOT_INS", NULL)), 6 * TURNS, 6 * TURNS + SLACK);
}

static pid_t start_child(void) {
    pid_t child = fork();
    if (child == 0) work(NULL), _exit(0);
    return child;
}

TEST(an_inheriting_set_is_never_short_of_a_child, ENGINE) {
    int set = inheriting(set_of("PAPI_TOT_INS", NULL));
    long long value;
    hwtally_value_info_t info;
    for (int is_older = 0; is_older < 2; is_older++) {
        pid_t older = is_older ? start_child() : 0;
        OK(PAPI_start(set));
        reap(is_older ? older : start_child());
        IS(PAPI_stop(set, &value), PAPI_ECLOST);
        OK(hwtally_value_info(set, 0, &info));
        TRUE(strstr(info.reason, "child process"));
        OK(PAPI_start(set));
        work(NULL);
        OK(PAPI_stop(set, &value));
        WITHIN(value, 2 * TURNS, 2 * TURNS + SLACK);
    }
}
