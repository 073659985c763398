/* Each test runs in a process of its own, after PAPI_library_init. */
#define _GNU_SOURCE
#include <papi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The exit status of a test that cannot run here, and has printed why. */
enum { SKIPPED = 77 };

/* What a test needs of the machine. */
enum { ANYWHERE, KERNEL = 1, PMU = 2, ENGINE = 4, INSTRUCTIONS = 8, PRIVILEGE = 16, NO_PMU = 32 };

void enlist(const char *name, int needs, void (*test)(void));
#define TEST(name, needs)                                                                        \
    static void name(void);                                                                      \
    __attribute__((constructor)) static void enlist_##name(void) { enlist(#name, needs, name); } \
    static void name(void)

void within(long long value, long long least, long long most, const char *what, const char *file, int line);
#define WITHIN(value, least, most) within(value, least, most, #value, __FILE__, __LINE__)
#define IS(value, wanted) WITHIN(value, wanted, wanted)
#define OK(call) IS(call, PAPI_OK)
#define TRUE(claim) IS(!!(claim), 1)
#define SAME(text, wanted) TRUE(strcmp(text, wanted) == 0)

#define FAULTS "perf::PAGE-FAULTS"
/* What the first use of a function may add to a count of page faults. */
#define STRAY 40

/* Takes one page fault on each of so many pages. */
void touch(long pages);
/* Runs a loop of two instructions, one of them a branch. */
void spin(long turns);
int code_of(const char *name);
/* A new set of one or two events. */
int set_of(const char *first, const char *second);
void on_a_thread(void *(*work)(void *), void *argument);
/* Waits for a child, which must succeed. */
void reap(pid_t child);
