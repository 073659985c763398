/* Programs whose reports main.rs reads. */
#include "test.h"

static void *one_region(void *unused) {
    OK(PAPI_hl_region_begin("<\"worker\">\n"));
    touch(700);
    OK(PAPI_hl_region_end("<\"worker\">\n"));
    return unused;
}

TEST(regions_nest_on_threads_and_in_children, KERNEL) {
    IS(PAPI_hl_region_end("outer"), PAPI_ENOTRUN);
    OK(PAPI_hl_region_begin("outer"));
    for (int pass = 1; pass <= 2; pass++) {
        OK(PAPI_hl_region_begin("inner"));
        touch(1000);
        if (pass == 2) OK(PAPI_hl_read("inner")), touch(1000);
        OK(PAPI_hl_region_end("inner"));
    }
    IS(PAPI_hl_read("inner"), PAPI_ENOTRUN);
    IS(PAPI_hl_stop(), PAPI_EISRUN);
    OK(PAPI_hl_region_end("outer"));
    OK(PAPI_hl_stop());
    on_a_thread(one_region, NULL);
    OK(PAPI_hl_region_begin("unfinished"));
    pid_t child = fork();
    if (child == 0) one_region(NULL), exit(0);
    reap(child);
    PAPI_shutdown();
}
