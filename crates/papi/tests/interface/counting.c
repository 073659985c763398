/* Event sets against work whose counts are known. */
#include "test.h"

#include <sched.h>
#include <sys/resource.h>

TEST(read_accum_reset_and_stop_follow_known_page_faults, KERNEL) {
    int set = set_of(FAULTS, "perf::TASK-CLOCK");
    long long values[2], sums[2] = {5000, 0}, again[2], stamp;
    OK(PAPI_start(set));
    touch(1000);
    OK(PAPI_read_ts(set, values, &stamp));
    WITHIN(values[0], 1000, 1000 + STRAY);
    TRUE(values[1] > 0 && stamp <= PAPI_get_real_cyc());
    touch(1000);
    OK(PAPI_accum(set, sums));
    WITHIN(sums[0], 7000, 7000 + STRAY);
    touch(300);
    OK(PAPI_read(set, values));
    WITHIN(values[0], 300, 300 + STRAY);
    OK(PAPI_reset(set));
    touch(100);
    OK(PAPI_stop(set, values));
    WITHIN(values[0], 100, 100 + STRAY);
    touch(100);
    OK(PAPI_read(set, again));
    TRUE(memcmp(values, again, sizeof values) == 0);
    OK(PAPI_reset(set));
    OK(PAPI_read(set, values));
    IS(values[0], 0);
}

TEST(every_read_of_instructions_agrees_with_the_loop, INSTRUCTIONS) {
    int set = set_of("PAPI_TOT_INS", NULL);
    long long before = 0, now;
    OK(PAPI_start(set));
    for (int round = 1; round <= 200; round++) {
        spin(100000);
        OK(PAPI_read(set, &now));
        /* A debug build's reads, and those that bind a symbol, take thousands of instructions. */
        WITHIN(now - before, 200000, 250000);
        before = now;
        /* Both move the counters under the quick way of reading them. */
        if (round % 7 == 0) usleep(1);
        if (round % 50 == 0) OK(PAPI_reset(set)), before = 0;
    }
}

TEST(the_library_stays_out_of_emulated_counts, ENGINE) {
    int set = set_of("PAPI_TOT_INS", "PAPI_BR_NTK");
    long long few[2], many[2];
    PAPI_event_info_t info;
    for (int round = 0; round < 2; round++) {
        PAPI_start(set), spin(1000), PAPI_stop(set, few);
        PAPI_start(set), spin(2000), PAPI_get_event_info(PAPI_LD_INS, &info), PAPI_stop(set, many);
    }
    WITHIN(few[0], 2000, 2060);
    WITHIN(many[0] - few[0], 2000, 2060);
}

TEST(values_tell_how_they_were_obtained, ENGINE | KERNEL) {
    int set = set_of("PAPI_TOT_INS", FAULTS);
    hwtally_value_info_t info;
    IS(hwtally_value_info(set, 0, &info), PAPI_ENOTRUN);
    OK(PAPI_start(set));
    OK(hwtally_value_info(set, 0, &info));
    SAME(info.status, "exact"), SAME(info.source, "emulated"), SAME(info.scope, "user");
    TRUE(info.coverage == 1 && !*info.reason);
    OK(PAPI_stop(set, NULL));
    OK(hwtally_value_info(set, 1, &info));
    SAME(info.source, "kernel"), SAME(info.caveats, "perturbed");
    IS(hwtally_value_info(set, 2, &info), PAPI_EINVAL);
}

TEST(modelled_events_must_be_asked_for, ENGINE | NO_PMU) {
    int set = set_of("PAPI_L1_DCM", NULL);
    long long value;
    hwtally_value_info_t info;
    OK(PAPI_start(set));
    touch(1000);
    OK(PAPI_stop(set, &value));
    WITHIN(value, 900, 1500);
    OK(hwtally_value_info(set, 0, &info));
    SAME(info.status, "modelled");
    unsetenv("HWTALLY_SOURCE");
    IS(PAPI_add_event(set_of("PAPI_TOT_INS", NULL), PAPI_L1_DCM), PAPI_ENOEVNT);
    TRUE(strstr(hwtally_last_error(), "HWTALLY_SOURCE=emulated"));
}

TEST(cycles_are_estimated_on_request_and_come_with_no_times, ENGINE) {
    float real, cpu, rate;
    long long count, values[2];
    hwtally_value_info_t info;
    int misses = set_of("PAPI_L1_DCM", NULL), set = set_of("PAPI_L1_DCM", "PAPI_TOT_CYC");
    for (int round = 0; round < 2; round++) {
        OK(PAPI_start(misses));
        OK(PAPI_stop(misses, values));
        OK(PAPI_start(set));
        spin(100000);
        OK(PAPI_stop(set, values));
        WITHIN(values[1], 50000, 300000);
    }
    OK(hwtally_value_info(set, 1, &info));
    SAME(info.status, "modelled");
    IS(PAPI_add_named_event(set, "perf::TASK-CLOCK"), PAPI_ECNFLCT);
    IS(PAPI_query_named_event("cycles"), PAPI_ENOEVNT);
    OK(PAPI_ipc(&real, &cpu, &count, &rate));
    spin(100000);
    OK(PAPI_ipc(&real, &cpu, &count, &rate));
    WITHIN(count, 200000, 205000);
    TRUE(rate > 0.5 && rate < 4);
    TRUE(real != real && cpu != cpu);
}

TEST(cycles_are_never_invented, ENGINE | NO_PMU) {
    float real, cpu, rate;
    long long count;
    unsetenv("HWTALLY_SOURCE");
    IS(PAPI_query_event(PAPI_TOT_CYC), PAPI_ENOEVNT);
    IS(PAPI_add_event(set_of(NULL, NULL), PAPI_TOT_CYC), PAPI_ENOEVNT);
    TRUE(strstr(hwtally_last_error(), "PAPI_TOT_CYC") && strstr(hwtally_last_error(), "HWTALLY_SOURCE=emulated"));
    IS(PAPI_ipc(&real, &cpu, &count, &rate), PAPI_ENOEVNT);
}

TEST(a_forked_child_gets_a_code_for_its_parents_interval_and_then_its_own_counts, KERNEL) {
    int set = set_of(FAULTS, NULL);
    long long value;
    OK(PAPI_start(set));
    pid_t child = fork();
    if (child == 0) {
        hwtally_value_info_t info;
        IS(PAPI_stop(set, &value), PAPI_ECLOST);
        IS(value, PAPI_ECLOST);
        OK(hwtally_value_info(set, 0, &info));
        TRUE(strstr(info.reason, "fork") && info.coverage == 0);
        OK(PAPI_start(set));
        touch(5000);
        OK(PAPI_stop(set, &value));
        WITHIN(value, 5000, 5000 + STRAY);
        _exit(0);
    }
    reap(child);
    touch(1000);
    OK(PAPI_stop(set, &value));
    WITHIN(value, 1000, 1200);
}

static void *touch_2000(void *unused) { return touch(2000), unused; }

static long long with_a_thread_and_a_child(int set) {
    long long value;
    OK(PAPI_start(set));
    on_a_thread(touch_2000, NULL);
    pid_t child = fork();
    if (child == 0) touch(4000), _exit(0);
    reap(child);
    OK(PAPI_stop(set, &value));
    return value;
}

TEST(inheritance_and_granularity_say_who_is_counted, KERNEL) {
    int set = set_of(FAULTS, NULL);
    WITHIN(with_a_thread_and_a_child(set), 0, 500);
    OK(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, PAPI_INHERIT_ALL}}));
    WITHIN(with_a_thread_and_a_child(set), 6000, 6500);
    OK(PAPI_set_granularity(PAPI_GRN_PROC));
    WITHIN(with_a_thread_and_a_child(set_of(FAULTS, NULL)), 2000, 2500);
}

static void *stop_and_expect_3000(void *set) {
    long long value;
    OK(PAPI_stop(*(int *)set, &value));
    WITHIN(value, 3000, 3200);
    return NULL;
}

TEST(an_attached_set_counts_that_thread_alone_and_any_thread_may_read_it, KERNEL) {
    int set = set_of(FAULTS, NULL), go[2], state;
    OK(pipe(go));
    pid_t child = fork();
    if (child == 0) {
        close(go[1]);
        IS(read(go[0], &state, 1), 0);
        touch(3000), on_a_thread(touch_2000, NULL), _exit(0);
    }
    OK(PAPI_attach(set, child));
    OK(PAPI_start(set));
    OK(PAPI_state(set, &state));
    IS(state, PAPI_RUNNING | PAPI_ATTACHED);
    close(go[1]), touch(1000), reap(child);
    on_a_thread(stop_and_expect_3000, &set);
    OK(PAPI_detach(set));
    IS(PAPI_attach(set, child), PAPI_EINVAL);
    OK(PAPI_start(set));
    touch(3000);
    stop_and_expect_3000(&set);
}

TEST(a_set_on_a_cpu_counts_what_runs_there, KERNEL | PRIVILEGE) {
    int set = set_of(FAULTS, NULL), here = sched_getcpu();
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(here, &cpus);
    OK(sched_setaffinity(0, sizeof cpus, &cpus));
    IS(PAPI_set_opt(PAPI_CPU_ATTACH, &(PAPI_option_t){.cpu = {set, 60000}}), PAPI_EINVAL);
    OK(PAPI_set_opt(PAPI_CPU_ATTACH, &(PAPI_option_t){.cpu = {set, here}}));
    TRUE(with_a_thread_and_a_child(set) >= 6000);
}

TEST(domains_tell_user_mode_from_the_kernel, PMU | PRIVILEGE) {
    int set = set_of("PAPI_TOT_INS", NULL), domains[] = {PAPI_DOM_USER, PAPI_DOM_KERNEL, PAPI_DOM_ALL};
    long long values[3];
    for (int i = 0; i < 3; i++) {
        OK(PAPI_set_opt(PAPI_DOMAIN, &(PAPI_option_t){.domain = {0, set, domains[i]}}));
        OK(PAPI_start(set));
        spin(10000000), touch(500);
        OK(PAPI_stop(set, &values[i]));
    }
    WITHIN(values[0], 20000000, 20100000);
    WITHIN(values[1], 100000, 15000000);
    WITHIN(values[2], 20100000, 35000000);
}

TEST(too_many_events_conflict_unless_multiplexed, PMU) {
    int set = set_of(NULL, NULL), result, added = 0;
    char name[99] = "instructions";
    long long values[40];
    hwtally_value_info_t info;
    /* Each spelling is an event of its own. */
    while ((result = PAPI_add_named_event(set, strcat(name, ":u"))) == PAPI_OK) WITHIN(++added, 1, 30);
    IS(result, PAPI_ECNFLCT);
    IS(PAPI_num_events(set), added);
    OK(PAPI_set_multiplex(set));
    OK(PAPI_add_named_event(set, name));
    OK(PAPI_start(set));
    long turns = 0;
    for (long long start = PAPI_get_virt_usec(); PAPI_get_virt_usec() - start < 300000; turns += 100000) spin(100000);
    OK(PAPI_stop(set, values));
    for (int i = 0; i <= added; i++) WITHIN(values[i], turns * 1.5, turns * 2.5);
    OK(hwtally_value_info(set, added, &info));
    SAME(info.status, "scaled");
    TRUE(info.coverage > 0 && info.coverage < 1);
}

static void *count_and_leave_running(void *set) {
    OK(PAPI_start(*(int *)set));
    touch(50);
    return NULL;
}

TEST(threads_that_end_give_their_counters_back, KERNEL) {
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
    int set = set_of(FAULTS, NULL);
    for (int i = 0; i < 40; i++) {
        long long value;
        on_a_thread(count_and_leave_running, &set);
        OK(PAPI_read(set, &value));
        WITHIN(value, 50, 50 + STRAY);
    }
}

static int set_at_exit;
static void stop_at_exit(void) {
    long long value;
    spin(100000);
    OK(PAPI_stop(set_at_exit, &value));
    WITHIN(value, 200000, 300000);
    _exit(0);
}

TEST(a_set_can_be_stopped_as_the_program_exits, INSTRUCTIONS) {
    set_at_exit = set_of("PAPI_TOT_INS", NULL);
    atexit(stop_at_exit);
    OK(PAPI_start(set_at_exit));
    exit(1);
}

TEST(the_flop_rate_counts_since_the_call_before, ENGINE) {
    float real, cpu, rate;
    long long count;
    volatile double x = 1.5;
    IS(PAPI_flops_rate(PAPI_TOT_INS, &real, &cpu, &count, &rate), PAPI_ENOEVNT);
    OK(PAPI_flops_rate(PAPI_DP_OPS, &real, &cpu, &count, &rate));
    TRUE(count == 0 && real == 0 && rate == 0);
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < round * 100000; i++) x = x * x;
        OK(PAPI_flops_rate(PAPI_DP_OPS, &real, &cpu, &count, &rate));
        IS(count, round * 100000);
    }
    WITHIN(rate * cpu * 1e6, count * 0.999, count * 1.001);
    OK(PAPI_rate_stop());
    IS(PAPI_rate_stop(), PAPI_ENOEVNT);
}

TEST(rates_in_a_cycle_are_the_ratio_of_their_counts, PMU) {
    float real, cpu, rate;
    long long count, cycles, reference;
    OK(PAPI_ipc(&real, &cpu, &count, &rate));
    spin(1000000);
    OK(PAPI_ipc(&real, &cpu, &count, &rate));
    WITHIN(count, 2000000, 2050000);
    TRUE(rate > 0 && real > 0 && cpu > 0);
    OK(PAPI_epc(0, &real, &cpu, &reference, &cycles, &count, &rate));
    spin(1000000);
    OK(PAPI_epc(0, &real, &cpu, &reference, &cycles, &count, &rate));
    WITHIN(rate * cycles, 1999000, 2050000);
    TRUE(PAPI_query_event(PAPI_REF_CYC) == PAPI_OK ? reference > 0 : reference == PAPI_ENOEVNT);
}
