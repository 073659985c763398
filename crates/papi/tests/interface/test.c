/* usage: interface [--list | NAME]. With no argument it runs every test. */
#include "test.h"

#include <sys/mman.h>
#include <sys/syscall.h>

static struct test { const char *name; int needs; void (*run)(void); } tests[100];
static int number;

void enlist(const char *name, int needs, void (*run)(void)) { tests[number++] = (struct test){name, needs, run}; }

void within(long long value, long long least, long long most, const char *what, const char *file, int line) {
    if (value >= least && value <= most) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld to %lld (last error: %s)\n", file, line, what, value,
            least, most, hwtally_last_error());
    _exit(1);
}

void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    volatile char *memory = mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * size] = 1;
    munmap((void *)memory, pages * size);
}

void spin(long turns) {
#if defined __x86_64__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#elif defined __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#else
    while (--turns) __asm__ volatile("");
#endif
}

int code_of(const char *name) {
    int code;
    OK(PAPI_event_name_to_code(name, &code));
    return code;
}

int set_of(const char *first, const char *second) {
    int set = PAPI_NULL;
    OK(PAPI_create_eventset(&set));
    if (first) OK(PAPI_add_named_event(set, first));
    if (second) OK(PAPI_add_named_event(set, second));
    return set;
}

void on_a_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, work, argument));
    OK(pthread_join(thread, NULL));
}

void reap(pid_t child) {
    int status;
    IS(waitpid(child, &status, 0), child);
    IS(status, 0);
}

/* Asks the kernel, never the code under test. This is the first version of perf_event_attr. */
static int opens(unsigned long long type, unsigned long long config, int whole_cpu) {
    unsigned long long attr[8] = {type | 64ULL << 32, config, 0, 0, 0, whole_cpu ? 0 : 1 << 5};
    int descriptor = syscall(SYS_perf_event_open, attr, whole_cpu ? -1 : 0, whole_cpu ? 0 : -1, -1, 0);
    return descriptor >= 0 && close(descriptor) == 0;
}

static const char *lack(int needs) {
    int has_engine = 0, has_pmu = opens(0, 1, 0);
#ifdef __x86_64__
    has_engine = 1;
#endif
    if (needs & KERNEL && !opens(1, 2, 0)) return "the kernel refuses perf events";
    if (needs & PRIVILEGE && !opens(1, 2, 1)) return "this user may not count whole CPUs";
    if (needs & PMU && !has_pmu) return "this machine has no PMU";
    if (needs & ENGINE && !has_engine) return "the engine needs x86-64";
    if (needs & NO_PMU && has_pmu) return "this machine has a PMU";
    if (needs & INSTRUCTIONS && !has_pmu && !has_engine) return "this machine has no PMU and no engine";
    return NULL;
}

static int run(struct test *test) {
    const char *reason = lack(test->needs);
    if (reason) return printf("%s\n", reason), SKIPPED;
    alarm(300);
    if (test->needs & ENGINE) setenv("HWTALLY_SOURCE", "emulated", 1);
    IS(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    test->run();
    return 0;
}

int main(int count, char **arguments) {
    int failed = 0, status;
    for (struct test *test = tests; test < tests + number; test++) {
        if (count == 1) {
            fflush(stdout);
            if (fork() == 0) exit(run(test));
            wait(&status);
            failed |= status != 0 && status != SKIPPED << 8;
            printf("%s: %s\n", test->name, status == 0 ? "ok" : status == SKIPPED << 8 ? "skipped" : "FAILED");
        } else if (strcmp(arguments[1], "--list") == 0) {
            puts(test->name);
        } else if (strcmp(arguments[1], test->name) == 0) {
            return run(test);
        }
    }
    return failed;
}
