/* Events that only one core type has. */
#include "test.h"

#include <sched.h>
#include <sys/mount.h>

/* Shows this process two core types. The one of this CPU has the number of the software events. */
static void become_hybrid(int cpu) {
    char script[200];
    int is_private = unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, "") == 0;
    if (!is_private || mount("none", "/sys/bus/event_source/devices", "tmpfs", 0, "") != 0) {
        puts("this user cannot mount a file system"), exit(SKIPPED);
    }
    sprintf(script, "cd /sys/bus/event_source/devices && mkdir cpu_core cpu_atom && echo 1 >cpu_core/type &&"
                    "echo %d >cpu_core/cpus && echo 9999 >cpu_atom/type && echo %d >cpu_atom/cpus", cpu, !cpu);
    IS(system(script), 0);
}

TEST(an_event_of_one_core_type_needs_a_thread_that_stays_there, KERNEL) {
    const char *faults = "cpu_core/config=2/";
    int cpu = sched_getcpu(), set;
    long long value;
    cpu_set_t cpus;
    IS(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    if (CPU_COUNT(&cpus) < 2) puts("it needs two CPUs"), exit(SKIPPED);
    become_hybrid(cpu);

    IS(PAPI_query_named_event(faults), PAPI_ENOEVNT);
    IS(PAPI_add_named_event(set_of(NULL, NULL), faults), PAPI_ENOEVNT);
    TRUE(strstr(hwtally_last_error(), "taskset -c"));

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    IS(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    OK(PAPI_start(set = set_of(faults, NULL)));
    touch(1000);
    OK(PAPI_stop(set, &value));
    WITHIN(value, 1000, 1000 + STRAY);
}
