/* Programs whose files judge.rs reads. */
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

TEST(native_and_high_level_regions_nest, KERNEL) {
    IS(hwtally_region_begin(NULL), PAPI_EINVAL);
    IS(hwtally_regions_count("instrutcions"), PAPI_ENOEVNT);
    OK(hwtally_regions_count("page-faults"));
    for (int pass = 0; pass < 2; pass++) {
        OK(hwtally_region_begin("native"));
        touch(500);
        OK(PAPI_hl_region_begin("high-level"));
        touch(1000);
        OK(PAPI_hl_region_end("high-level"));
        OK(hwtally_region_end("native"));
    }
}

static int map;

static void *right_half(void *unused) {
    IS(hwtally_heatmap_end(map), PAPI_ENOTRUN);
    OK(hwtally_heatmap_begin(map, 1, 0, 1, 2));
    spin(400000);
    OK(hwtally_heatmap_end(map));
    return unused;
}

TEST(a_heat_map_takes_tiles_from_two_threads, INSTRUCTIONS) {
    IS(hwtally_heatmap_create(0, 2, "instructions:u", &map), PAPI_EINVAL);
    IS(hwtally_heatmap_create(2, 2, "instrutcions", &map), PAPI_ENOEVNT);
    IS(hwtally_heatmap_create(2, 2, NULL, &map), PAPI_EINVAL);
    OK(hwtally_heatmap_create(2, 2, "instructions:u,wall-time", &map));
    IS(hwtally_heatmap_begin(map, 2, 0, 1, 1), PAPI_EINVAL);
    IS(hwtally_heatmap_begin(map, -1, 0, 1, 1), PAPI_EINVAL);
    OK(hwtally_heatmap_begin(map, 0, 0, 1, 1));
    spin(100000);
    on_a_thread(right_half, NULL);
    OK(hwtally_heatmap_end(map));
    OK(hwtally_heatmap_save(map, "map.json"));
    OK(hwtally_heatmap_save(map, "map.png"));
    IS(hwtally_heatmap_save(map, "/dev/null/map.png"), PAPI_ESYS);
    int stale = map;
    OK(hwtally_heatmap_destroy(&map));
    IS(hwtally_heatmap_begin(stale, 0, 0, 1, 1), PAPI_EINVAL);
    IS(hwtally_heatmap_save(stale, "map.csv"), PAPI_EINVAL);
    IS(hwtally_heatmap_destroy(&stale), PAPI_EINVAL);
}
