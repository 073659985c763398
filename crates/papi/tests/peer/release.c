/* A program with the layouts and numbers of PAPI 7.2, where they are not those of 7.0. */
#include <assert.h>
#include <papi.h>
#include <stddef.h>
#include <string.h>

struct component {
    char as_in_7_0[offsetof(PAPI_component_info_t, initialized)];
    char partially_disabled_reason[PAPI_HUGE_STR_LEN];
    int partially_disabled, initialized, index, counters, multiplexed_counters, others[8];
    char *pmu_names[PAPI_PMU_MAX];
};
struct event {
    PAPI_event_info_t as_in_7_0;
    int num_quals;
};
enum { VERSION = PAPI_VERSION_NUMBER(7, 2, 0, 0), OTHER_COMPONENTS = 2, TLB = 14 };

int main(void) {
    assert(PAPI_library_init(VERSION) == VERSION);
    const struct component *component = (const void *)PAPI_get_component_info(0);
    assert(!component->partially_disabled && component->initialized && *component->pmu_names[0]);
    assert(component->multiplexed_counters == PAPI_get_opt(PAPI_MAX_MPX_CTRS, NULL));
    struct event event = {.num_quals = -1};
    assert(PAPI_get_event_info(PAPI_TOT_INS, &event.as_in_7_0) == PAPI_OK && !event.num_quals);
    int code = PAPI_PRESET_MASK;
    assert(PAPI_enum_event(&code, OTHER_COMPONENTS) == PAPI_ENOEVNT);
    assert(PAPI_enum_event(&code, TLB) == PAPI_OK && code == PAPI_TLB_DM);
}
