/* Three calls of one region after a warm-up, marked as for LIKWID. */
#define LIKWID_PERFMON
#include <likwid.h>
#include <likwid-marker.h>

static void fill(int calls) {
    while (calls--) {
        LIKWID_MARKER_START("fill");
        for (volatile int i = 0; i < 100000; i = i + 1) {}
        LIKWID_MARKER_STOP("fill");
    }
}

int main(void) {
    int number = 0, calls = -1;
    double seconds = -1;

    LIKWID_MARKER_INIT;
    LIKWID_MARKER_THREADINIT;
    LIKWID_MARKER_REGISTER("fill");
    fill(2);
    LIKWID_MARKER_RESET("fill");
    LIKWID_MARKER_GET("fill", &number, 0, &seconds, &calls);
    fill(3);
    LIKWID_MARKER_CLOSE;
    return calls != 0 || seconds != 0;
}
