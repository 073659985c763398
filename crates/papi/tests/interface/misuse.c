/* Wrong calls get codes, and change nothing. */
#include "test.h"

TEST(null_pointers_get_codes, ANYWHERE) {
    int set = set_of("wall-time", NULL), one = 1, event = code_of("wall-time");
    long long value;
    OK(PAPI_start(set));
    int running[] = {
        PAPI_read(set, NULL), PAPI_read_ts(set, &value, NULL), PAPI_accum(set, NULL), PAPI_state(set, NULL),
        hwtally_value_info(set, 0, NULL), PAPI_get_overflow_event_index(set, 1, NULL, &one),
        PAPI_get_overflow_event_index(set, 1, &one, NULL),
    };
    for (unsigned i = 0; i < sizeof running / sizeof *running; i++) IS(running[i], PAPI_EINVAL);
    OK(PAPI_stop(set, NULL));
    int stopped[] = {
        PAPI_create_eventset(NULL), PAPI_destroy_eventset(NULL), PAPI_add_named_event(set, NULL),
        PAPI_add_events(set, NULL, 1), PAPI_remove_named_event(set, NULL), PAPI_remove_events(set, NULL, 1),
        PAPI_list_events(set, NULL, &one), PAPI_list_events(set, &one, NULL), PAPI_read(set, NULL),
        PAPI_event_name_to_code(NULL, &one), PAPI_event_name_to_code("PAPI_TOT_INS", NULL),
        PAPI_event_code_to_name(event, NULL), PAPI_get_event_info(event, NULL), PAPI_query_named_event(NULL),
        PAPI_enum_event(NULL, 0), PAPI_get_component_index(NULL), PAPI_disable_component_by_name(NULL),
        PAPI_set_opt(PAPI_DOMAIN, NULL), PAPI_get_opt(PAPI_DOMAIN, NULL), PAPI_thread_init(NULL),
        PAPI_list_threads(NULL, NULL), PAPI_get_thr_specific(PAPI_USR1_TLS, NULL),
        PAPI_get_thr_specific(PAPI_TLS_ALL_THREADS, NULL), PAPI_overflow(set, event, 9, 0, NULL),
        PAPI_ipc(NULL, NULL, NULL, NULL), PAPI_epc(0, NULL, NULL, NULL, NULL, NULL, NULL),
        PAPI_flops_rate(PAPI_FP_OPS, NULL, NULL, NULL, NULL), PAPI_hl_region_begin(NULL),
    };
    for (unsigned i = 0; i < sizeof stopped / sizeof *stopped; i++) IS(stopped[i], PAPI_EINVAL);
    PAPI_perror(NULL);
    IS(PAPI_num_events(set), 1);
}

static void expect_everywhere(int set, int code) {
    long long value;
    int number = 1, event = PAPI_TOT_INS, copy = set;
    hwtally_value_info_t info;
    int results[] = {
        PAPI_start(set), PAPI_stop(set, &value), PAPI_read(set, &value), PAPI_accum(set, &value),
        PAPI_reset(set), PAPI_state(set, &number), PAPI_add_event(set, event), PAPI_remove_event(set, event),
        PAPI_list_events(set, &event, &number), PAPI_num_events(set), PAPI_cleanup_eventset(set),
        PAPI_destroy_eventset(&copy), PAPI_set_multiplex(set), PAPI_get_multiplex(set),
        PAPI_attach(set, getpid()), PAPI_detach(set), PAPI_overflow(set, event, 0, 0, NULL),
        PAPI_assign_eventset_component(set, 0), hwtally_value_info(set, 0, &info),
    };
    for (unsigned i = 0; i < sizeof results / sizeof *results; i++) IS(results[i], code);
}

static void *shut_down(void *unused) { return PAPI_shutdown(), unused; }

TEST(stale_handles_get_codes, ANYWHERE) {
    int set = set_of(NULL, NULL), stale = set, never[] = {PAPI_NULL, 7, INT_MAX, INT_MIN};
    OK(PAPI_destroy_eventset(&set));
    expect_everywhere(stale, PAPI_ENOEVST);
    set = set_of("wall-time", NULL);
    for (int i = 0; i < 4; i++) expect_everywhere(never[i], PAPI_ENOEVST);
    OK(PAPI_start(set));
    on_a_thread(shut_down, NULL);
    expect_everywhere(set, PAPI_ENOINIT);
    TRUE(PAPI_get_hardware_info() == NULL);
    IS(PAPI_library_init(PAPI_VERSION_NUMBER(6, 0, 0, 0)), PAPI_EINVAL);
    IS(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    expect_everywhere(set, PAPI_ENOEVST);
}

static void *meddle(void *set) {
    long long value;
    IS(PAPI_read(*(int *)set, &value), PAPI_EINVAL);
    IS(PAPI_stop(*(int *)set, &value), PAPI_EINVAL);
    IS(PAPI_cleanup_eventset(*(int *)set), PAPI_EISRUN);
    return NULL;
}

TEST(a_running_set_is_its_threads_alone, ANYWHERE) {
    int set = set_of("wall-time", NULL);
    OK(PAPI_start(set));
    on_a_thread(meddle, &set);
    OK(PAPI_stop(set, NULL));
}

TEST(a_refused_event_leaves_the_set_as_it_was, KERNEL) {
    int set = set_of(FAULTS, NULL);
    const char *unknown[] = {"", "page-falts", "\xff\xfe", "faults,cs", "{faults", "perf::"};
    for (int i = 0; i < 6; i++) IS(PAPI_add_named_event(set, unknown[i]), PAPI_ENOEVNT);
    IS(PAPI_add_named_event(set, "page-falts"), PAPI_ENOEVNT);
    TRUE(strstr(hwtally_last_error(), "page-faults"));
    IS(PAPI_add_named_event(set, "faults:z"), PAPI_EATTR);
    IS(PAPI_add_named_event(set, "half = \"page-faults\" / 2"), PAPI_ENOSUPP);
    int events[] = {code_of("perf::TASK-CLOCK"), PAPI_NATIVE_MASK | 999999, code_of("wall-time")};
    IS(PAPI_add_events(set, events, 3), 1);
    long long values[2];
    OK(PAPI_start(set));
    touch(200);
    OK(PAPI_stop(set, values));
    WITHIN(values[0], 200, 200 + STRAY);
}

TEST(unsupported_calls_say_so, ANYWHERE) {
    int results[] = {
        PAPI_enum_dev_type(0, NULL), PAPI_get_dev_type_attr(NULL, 0, NULL), PAPI_get_dev_attr(NULL, 0, 0, NULL),
    };
    for (unsigned i = 0; i < sizeof results / sizeof *results; i++) IS(results[i], PAPI_ENOSUPP);
    for (int code = 0; code > -PAPI_NUM_ERRORS; code--) TRUE(*PAPI_strerror(code));
    TRUE(!PAPI_strerror(1) && !PAPI_strerror(-PAPI_NUM_ERRORS) && !PAPI_strerror(INT_MIN));
}
