/* Names, lists and descriptions. */
#include "test.h"

TEST(presets_that_are_listed_as_available_can_be_counted_and_no_others, ANYWHERE) {
    int code = PAPI_PRESET_MASK, all = 0, available = 0;
    do {
        PAPI_event_info_t info;
        OK(PAPI_get_event_info(code, &info));
        IS(code_of(info.symbol), code);
        TRUE(*info.long_descr && info.event_type);
        IS(PAPI_query_event(code) == PAPI_OK, info.count > 0);
        for (unsigned i = 0; i < info.count; i++) IS(code_of(info.name[i]), (int)info.code[i]);
        all++, available += info.count > 0;
    } while (PAPI_enum_event(&code, PAPI_ENUM_EVENTS) == PAPI_OK);
    IS(all, PAPI_END - PAPI_PRESET_MASK);
    WITHIN(PAPI_get_component_info(0)->num_preset_events, available, all);
    code = PAPI_PRESET_MASK;
    OK(PAPI_enum_event(&code, PAPI_PRESET_ENUM_TLB));
    IS(code, PAPI_TLB_DM);
}

TEST(native_events_go_to_names_and_back, ANYWHERE) {
    int code = PAPI_NATIVE_MASK, number = 0;
    code_of("faults:u");
    OK(PAPI_enum_event(&code, PAPI_ENUM_FIRST));
    do {
        char name[PAPI_MAX_STR_LEN];
        OK(PAPI_event_code_to_name(code, name));
        IS(code_of(name), code);
        number++;
    } while (PAPI_enum_event(&code, PAPI_ENUM_EVENTS) == PAPI_OK);
    IS(PAPI_get_component_info(0)->num_native_events, number);
}

TEST(the_kernels_events_have_papis_spellings, KERNEL) {
    const char *names[] = {
        "perf::PERF_COUNT_SW_PAGE_FAULTS", "PERF_COUNT_SW_PAGE_FAULTS_MIN", "perf_event:::perf::FAULTS",
        "perf::faults:u=1:k=0", "minor-faults:u",
    };
    int set = set_of(NULL, NULL);
    long long values[5];
    for (int i = 0; i < 5; i++) OK(PAPI_add_named_event(set, names[i]));
    OK(PAPI_start(set));
    touch(500);
    OK(PAPI_stop(set, values));
    for (int i = 0; i < 5; i++) WITHIN(values[i], 500, 500 + STRAY);
    code_of("perf::PERF_COUNT_HW_CACHE_L1D:MISS:READ"), code_of("perf::PERF_COUNT_HW_REF_CPU_CYCLES");
    code_of("perf::PERF_COUNT_HW_CACHE_MISSES"), code_of("perf_raw::r00c0");
}

static void *count_under_the_lock(void *total) {
    OK(PAPI_set_thr_specific(PAPI_USR2_TLS, total));
    for (int i = 0; i < 20000; i++) PAPI_lock(PAPI_USR1_LOCK), ++*(volatile long *)total, PAPI_unlock(PAPI_USR1_LOCK);
    return NULL;
}

TEST(threads_have_ids_pointers_and_locks, ANYWHERE) {
    long total = 0;
    pthread_t threads[3];
    unsigned long ids[9];
    void *pointers[9];
    OK(PAPI_thread_init(pthread_self));
    TRUE(PAPI_thread_id() == pthread_self());
    for (int i = 0; i < 3; i++) OK(pthread_create(&threads[i], NULL, count_under_the_lock, &total));
    for (int i = 0; i < 3; i++) OK(pthread_join(threads[i], NULL));
    IS(total, 60000);
    PAPI_all_thr_spec_t all = {9, ids, pointers};
    OK(PAPI_get_thr_specific(PAPI_USR2_TLS | PAPI_TLS_ALL_THREADS, (void **)&all));
    TRUE(all.num == 4 && ids[0] == pthread_self() && !pointers[0] && pointers[3] == &total);
    IS(PAPI_lock(PAPI_NUM_LOCK), PAPI_EINVAL);
}

TEST(real_time_passes_in_sleep_and_cpu_time_does_not, ANYWHERE) {
    long long real = PAPI_get_real_usec(), ticks = PAPI_get_real_cyc(), cpu = PAPI_get_virt_nsec();
    usleep(200000);
    TRUE(PAPI_get_real_nsec() / 1000 - real >= 200000 && PAPI_get_real_cyc() > ticks);
    WITHIN(PAPI_get_virt_usec() - cpu / 1000, 0, 100000);
    IS(PAPI_get_hardware_info()->totalcpus, sysconf(_SC_NPROCESSORS_ONLN));
}
