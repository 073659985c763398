/* Counts the multiplications of an OpenMP team, which the first interval starts and the others find. */
#include <papi.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    int set = PAPI_NULL;
    PAPI_library_init(PAPI_VER_CURRENT);
    if (count > 1 && !strcmp(arguments[1], "process")) PAPI_set_granularity(PAPI_GRN_PROC);
    PAPI_create_eventset(&set);
    PAPI_assign_eventset_component(set, 0);
    if (count > 1 && !strcmp(arguments[1], "inherit"))
        PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, PAPI_INHERIT_ALL}});
    if (PAPI_add_event(set, PAPI_DP_OPS) != PAPI_OK) return PAPI_perror("add"), 1;
    for (int round = 0; round < 20; round++) {
        long long flops;
        PAPI_start(set);
#pragma omp parallel num_threads(4)
        {
            double product = 1;
            for (int turn = 0; turn < 100000; turn++) __asm__ volatile("mulsd %0, %0" : "+x"(product));
        }
        if (PAPI_stop(set, &flops) != PAPI_OK) return PAPI_perror("stop"), 1;
        printf("%lld\n", flops);
    }
}
