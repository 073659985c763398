/* Three calls of one region, marked as for LIKWID. */
#define LIKWID_PERFMON
#include <likwid.h>
#include <likwid-marker.h>

int main(void) {
    LIKWID_MARKER_INIT;
    LIKWID_MARKER_THREADINIT;
    LIKWID_MARKER_REGISTER("fill");
    for (int call = 0; call < 3; call++) {
        LIKWID_MARKER_START("fill");
        for (volatile int i = 0; i < 100000; i = i + 1) {}
        LIKWID_MARKER_STOP("fill");
    }
    LIKWID_MARKER_CLOSE;
}
