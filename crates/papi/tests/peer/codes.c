/* Prints what calls return, right ones and wrong. Both libraries must print the same. */
#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define SHOW(call) printf("%d: %s = %d\n", __LINE__, #call, (int)(call))

static void handler(int set, void *address, long long vector, void *context) {}

int main(void) {
    int set = PAPI_NULL, used = 3, faults, clock, number, state, events[4];
    long long values[4];
    char name[PAPI_MAX_STR_LEN];
    PAPI_event_info_t info;
    PAPI_option_t option;

    SHOW(PAPI_is_initialized());
    SHOW(PAPI_create_eventset(&set));
    SHOW(PAPI_library_init(PAPI_VERSION_NUMBER(6, 0, 0, 0)));
    SHOW(PAPI_library_init(PAPI_VER_CURRENT));
    SHOW(PAPI_library_init(PAPI_VER_CURRENT));
    SHOW(PAPI_is_initialized());
    SHOW(PAPI_thread_id());
    SHOW(PAPI_thread_init(pthread_self));
    SHOW(PAPI_is_initialized());
    SHOW(PAPI_disable_component(0));
    SHOW(PAPI_get_component_index("perf_event"));
    SHOW(PAPI_get_component_index("none"));
    SHOW(PAPI_get_opt(PAPI_DEFDOM, NULL));
    SHOW(PAPI_get_opt(PAPI_DEFGRN, NULL));
    SHOW(PAPI_get_opt(PAPI_MAX_CPUS, NULL));
    SHOW(PAPI_set_domain(0));
    SHOW(PAPI_set_granularity(0));
    SHOW(PAPI_set_debug(9));

    SHOW(PAPI_event_name_to_code("perf::PAGE-FAULTS", &faults));
    SHOW(PAPI_event_name_to_code("perf::TASK-CLOCK", &clock));
    /* PAPI's code for an unknown name is that of whichever component it asks last. */
    SHOW(PAPI_event_name_to_code("no_such_event", &number) < 0);
    SHOW(PAPI_query_named_event("no_such_event") < 0);
    SHOW(PAPI_query_event(PAPI_L3_ICW));
    SHOW(PAPI_query_event(faults));
    SHOW(PAPI_get_event_component(faults));
    SHOW(PAPI_event_code_to_name(PAPI_PRESET_MASK | 120, name));
    SHOW(PAPI_get_event_info(PAPI_PRESET_MASK | 120, &info));
    SHOW(PAPI_query_event(PAPI_PRESET_MASK | 120));
    SHOW(PAPI_get_event_info(0, &info));

    SHOW(PAPI_create_eventset(NULL));
    SHOW(PAPI_create_eventset(&used));
    SHOW(PAPI_start(0));
    SHOW(PAPI_create_eventset(&set));
    SHOW(set);
    SHOW(PAPI_get_eventset_component(set));
    SHOW(PAPI_assign_eventset_component(set, 99));
    SHOW(PAPI_add_event(set, PAPI_L3_ICW));
    SHOW(PAPI_add_events(set, (int[]){faults, clock, PAPI_L3_ICW}, 3));
    SHOW(PAPI_add_events(set, events, 0));
    SHOW(PAPI_add_event(set, faults));
    SHOW(PAPI_get_eventset_component(set));
    SHOW(PAPI_num_events(set));
    SHOW((number = 0, PAPI_list_events(set, events, &number), number));
    SHOW((number = 1, PAPI_list_events(set, events, &number), number));
    SHOW((number = 4, PAPI_list_events(set, events, &number), number));
    SHOW(PAPI_stop(set, values));
    SHOW(PAPI_read(set, values));
    SHOW(PAPI_read(set, NULL));
    SHOW(PAPI_reset(set));
    SHOW(PAPI_get_multiplex(set));
    SHOW((option.domain.eventset = set, PAPI_get_opt(PAPI_DOMAIN, &option), option.domain.domain));
    SHOW((option.attach.eventset = set, PAPI_get_opt(PAPI_ATTACH, &option)));
    SHOW(PAPI_overflow(set, PAPI_TOT_INS, 1000, 0, handler));
    SHOW(PAPI_overflow(set, clock, -1, 0, handler));
    SHOW(PAPI_overflow(set, clock, 0, 0, handler));
    SHOW(PAPI_overflow(set, clock, 1000000, 0, NULL));
    SHOW(PAPI_start(set));
    SHOW((PAPI_state(set, &state), state));
    SHOW(PAPI_start(set));
    SHOW(PAPI_add_named_event(set, "perf::MINOR-FAULTS"));
    SHOW(PAPI_remove_event(set, faults));
    SHOW(PAPI_overflow(set, clock, 1000000, 0, handler));
    SHOW(PAPI_attach(set, getppid()));
    SHOW(PAPI_cleanup_eventset(set));
    SHOW(PAPI_destroy_eventset(&set));
    SHOW(PAPI_accum(set, values));
    SHOW(PAPI_stop(set, NULL));
    SHOW((PAPI_state(set, &state), state));
    SHOW(PAPI_destroy_eventset(&set));
    SHOW(PAPI_remove_event(set, faults));
    SHOW(PAPI_remove_event(set, faults));
    SHOW(PAPI_cleanup_eventset(set));
    SHOW(PAPI_get_eventset_component(set));
    SHOW(PAPI_destroy_eventset(&set));
    SHOW(set);
    SHOW(PAPI_rate_stop());
    SHOW(PAPI_hl_stop());

    const PAPI_hw_info_t *machine = PAPI_get_hardware_info();
    SHOW(machine->totalcpus), SHOW(machine->sockets), SHOW(machine->cores), SHOW(machine->threads);
    SHOW(machine->vendor), SHOW(machine->cpuid_family), SHOW(machine->cpuid_model);
    SHOW(machine->virtualized);
    PAPI_shutdown();
    SHOW(PAPI_is_initialized());
}
