/* LIKWID's marker calls, as hwtally serves them. The rest of LIKWID's library is not here. */
#ifndef HWTALLY_LIKWID_H
#define HWTALLY_LIKWID_H

#ifdef __cplusplus
extern "C" {
#endif

/* These do nothing: regions need no preparation, and are reported when the program ends. */
void likwid_markerInit(void);
void likwid_markerThreadInit(void);
void likwid_markerNextGroup(void);
void likwid_markerClose(void);
int likwid_markerRegisterRegion(const char *name);

/* These return 0, or a negative errno. */
int likwid_markerStartRegion(const char *name);
int likwid_markerStopRegion(const char *name);
/* Forgets this thread's calls of a region that is not open. */
int likwid_markerResetRegion(const char *name);
/* Saves the regions so far, for `hwtally report`. */
int likwid_markerWriteFile(const char *path);

/* This thread's totals: up to *number values, whose number is left there. A missing one is NaN. */
void likwid_markerGetRegion(const char *name, int *number, double *values, double *seconds, int *calls);

#ifdef __cplusplus
}
#endif

#ifdef LIKWID_PERFMON
#define HWTALLY_MARKER(call) likwid_marker##call
#else
#define HWTALLY_MARKER(call)
#endif
#define LIKWID_MARKER_INIT HWTALLY_MARKER(Init())
#define LIKWID_MARKER_THREADINIT HWTALLY_MARKER(ThreadInit())
#define LIKWID_MARKER_SWITCH HWTALLY_MARKER(NextGroup())
#define LIKWID_MARKER_CLOSE HWTALLY_MARKER(Close())
#define LIKWID_MARKER_REGISTER(name) HWTALLY_MARKER(RegisterRegion(name))
#define LIKWID_MARKER_START(name) HWTALLY_MARKER(StartRegion(name))
#define LIKWID_MARKER_STOP(name) HWTALLY_MARKER(StopRegion(name))
#define LIKWID_MARKER_RESET(name) HWTALLY_MARKER(ResetRegion(name))
#define LIKWID_MARKER_WRITE_FILE(path) HWTALLY_MARKER(WriteFile(path))
#define LIKWID_MARKER_GET(name, number, values, seconds, calls) \
  HWTALLY_MARKER(GetRegion(name, number, values, seconds, calls))

#endif
