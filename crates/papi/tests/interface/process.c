/* Other releases, the process, written counts, user-defined events and LIKWID's markers. */
#include "test.h"

#define LIKWID_PERFMON
#include <likwid.h>
#include <math.h>
#include <stddef.h>

TEST(a_program_built_for_7_1_starts_and_one_for_7_2_does_not_join_it, ANYWHERE) {
    IS(PAPI_library_init(PAPI_VERSION_NUMBER(7, 1, 0, 0)), PAPI_VERSION_NUMBER(7, 1, 0, 0));
    IS(PAPI_library_init(PAPI_VERSION_NUMBER(7, 2, 0, 0)), PAPI_EINVAL);
    IS(PAPI_library_init(PAPI_VERSION_NUMBER(8, 0, 0, 0)), PAPI_EINVAL);
}

static int initialised = 7, zeroed;
#define HOLDS(map, part, address) TRUE((map).part##_start <= (void *)(address) && (void *)(address) < (map).part##_end)

TEST(code_and_data_lie_where_the_information_says, ANYWHERE) {
    const PAPI_exe_info_t *program = PAPI_get_executable_info();
    SAME(program->address_info.name, strrchr(program->fullname, '/') + 1);
    OK(access(program->fullname, X_OK));
    HOLDS(program->address_info, text, touch);
    HOLDS(program->address_info, data, &initialised);
    HOLDS(program->address_info, bss, &zeroed);
    const PAPI_shlib_info_t *libraries = PAPI_get_shared_lib_info();
    int ours = 0;
    for (int i = 0; i < libraries->count; i++)
        if (strstr(libraries->map[i].name, "libhwtally_papi")) {
            HOLDS(libraries->map[i], text, PAPI_start);
            ours++;
        }
    IS(ours, 1);
}

TEST(resident_memory_grows_by_what_is_written, ANYWHERE) {
    PAPI_dmem_info_t before, after;
    OK(PAPI_get_dmem_info(&before));
    volatile char *block = malloc(64 << 20);
    for (int i = 0; i < 64 << 20; i += 4096) block[i] = 1;
    OK(PAPI_get_dmem_info(&after));
    WITHIN(after.resident - before.resident, 60 << 10, 70 << 10);
    IS(after.pagesize, getpagesize());
    IS(PAPI_get_dmem_info(NULL), PAPI_EINVAL);
}

TEST(counts_go_on_from_what_is_written, KERNEL) {
    int set = set_of(FAULTS, NULL);
    long long value = 5000;
    OK(PAPI_start(set));
    touch(300);
    OK(PAPI_write(set, &value));
    touch(200);
    for (int i = 0; i < 2; i++) OK(PAPI_read(set, &value)), WITHIN(value, 5200, 5200 + STRAY);
    OK(PAPI_stop(set, &value));
    WITHIN(value, 5200, 5200 + STRAY);
    OK(PAPI_write(set, &(long long){77}));
    OK(PAPI_read(set, &value));
    IS(value, 77);
    OK(PAPI_start(set));
    OK(PAPI_stop(set, &value));
    WITHIN(value, 0, STRAY);
}

static void save(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    fputs(text, file), fclose(file);
}

TEST(user_defined_events_come_from_papis_file_or_ours, KERNEL) {
    save("events.csv",
         "# Faults\r\n"
         "EVENT,ONE,NOT_DERIVED,perf::PAGE-FAULTS\r"
         "EVENT,TWO,DERIVED_ADD,ONE,perf::MINOR-FAULTS,LDESC,\"Both, added\"\n"
         "EVENT,BROKEN,DERIVED_POSTFIX,N0|+|,ONE\n"
         "EVENT,SEVENTH,DERIVED_POSTFIX,N0|N1|-|7|/|,TWO,ONE\n"
         "EVENT,RATIO,DERIVED_INFIX,(N0 * 5)/N1,TWO,ONE\n"
         "CPU,no_such_processor\n"
         "EVENT,ELSEWHERE,NOT_DERIVED,ONE\n");
    save("metrics.toml", "[metrics]\nthrice = 'count(3 * page-faults:u)'\nratio2 = 'page-faults / minor-faults'\n");
    setenv("PAPI_USER_EVENTS_FILE", "events.csv", 1), setenv("HWTALLY_DEFINITIONS", "metrics.toml", 1);
    int set = set_of("ONE", "TWO"), code = PAPI_UE_MASK, listed = 1;
    OK(PAPI_add_named_event(set, "SEVENTH"));
    OK(PAPI_add_named_event(set, "RATIO"));
    OK(PAPI_add_named_event(set, "thrice"));
    IS(PAPI_add_named_event(set, "ratio2"), PAPI_ENOSUPP);
    IS(PAPI_add_named_event(set, "BROKEN"), PAPI_ENOEVNT);
    IS(PAPI_add_named_event(set, "ELSEWHERE"), PAPI_ENOEVNT);
    long long values[5];
    OK(PAPI_start(set));
    touch(705);
    OK(PAPI_stop(set, values));
    WITHIN(values[0], 705, 705 + STRAY);
    WITHIN(values[1], 1410, 1410 + 2 * STRAY);
    IS(values[2], (values[1] - values[0]) / 7);
    IS(values[3], values[1] * 5 / values[0]);
    WITHIN(values[4], 2115, 2115 + 3 * STRAY);

    PAPI_event_info_t info;
    OK(PAPI_get_event_info(code_of("TWO"), &info));
    TRUE(IS_USER_DEFINED(info.event_code) && info.count == 2);
    SAME(info.long_descr, "Both, added");
    OK(PAPI_enum_event(&code, PAPI_ENUM_FIRST));
    while (PAPI_enum_event(&code, PAPI_ENUM_EVENTS) == PAPI_OK) listed++;
    IS(listed, 4);
    IS(PAPI_set_opt(PAPI_USER_EVENTS_FILE, &(PAPI_option_t){.events_file = "absent.csv"}), PAPI_ESYS);
}

TEST(a_marker_region_gives_its_totals, KERNEL) {
    OK(hwtally_regions_count("page-faults,wall-time"));
    LIKWID_MARKER_INIT;
    for (int i = 0; i < 3; i++) {
        if (i == 2) LIKWID_MARKER_START("outer");
        OK(LIKWID_MARKER_START("fill"));
        touch(100);
        OK(LIKWID_MARKER_STOP("fill"));
    }
    LIKWID_MARKER_STOP("outer");
    int number = 4, calls;
    double values[4], seconds;
    LIKWID_MARKER_GET("fill", &number, values, &seconds, &calls);
    TRUE(number == 1 && calls == 3 && seconds > 0 && !isnan(values[0]));
    WITHIN(values[0], 300, 300 + STRAY);
    LIKWID_MARKER_GET("other", &number, values, &seconds, &calls);
    TRUE(number == 0 && calls == 0);
    TRUE(LIKWID_MARKER_START(NULL) < 0);
    LIKWID_MARKER_CLOSE;
}
