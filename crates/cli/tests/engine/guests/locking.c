// mlockall. Each mode prints what the call gave, and which of its own mappings are locked.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, SIZE = 16 * PAGE, THREADS = 8 };
static char data[SIZE] __attribute__((aligned(PAGE)));
static pthread_barrier_t barrier;

static char *map(long size) { return mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void lock(int flags) { printf("mlockall(%d): %s\n", flags, mlockall(flags) ? strerror(errno) : "done"); }

static void describe(const char *name, char *memory) {
    unsigned char resident;
    memory -= (long)memory % PAGE;
    mincore(memory, PAGE, &resident);
    printf("%s: resident %d, locked %d\n", name, resident & 1, msync(memory, PAGE, MS_INVALIDATE) != 0);
}

static long kilobytes(const char *field) {
    static char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) value = atol(line + strlen(field));
    return fclose(status), value;
}

static void *stay(void *unused) { pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier); return unused; }

int main(int count, char **words) {
    const char *mode = words[1];
    long limit = !strcmp(mode, "low_limit") ? 1 << 20 : !strcmp(mode, "no_limit_at_all") ? 0 : 8 << 20;
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit})) return 77;
    char *before = map(SIZE), *secret = map(SIZE), *heap = malloc(100);
    madvise(secret, SIZE, MADV_DONTDUMP);
    if (!strcmp(mode, "current")) lock(MCL_CURRENT);
    else if (!strcmp(mode, "future")) lock(MCL_FUTURE);
    else if (!strcmp(mode, "on_fault")) lock(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
    else if (!strcmp(mode, "future_then_current")) lock(MCL_FUTURE), lock(MCL_CURRENT);
    else if (!strcmp(mode, "unlocked_again")) lock(MCL_CURRENT | MCL_FUTURE), munlockall();
    else if (!strcmp(mode, "bad_flags")) lock(0), lock(MCL_ONFAULT), lock(MCL_CURRENT | 64);
    else lock(MCL_CURRENT | MCL_FUTURE);

    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, SIZE);
    pthread_barrier_init(&barrier, 0, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(threads + i, &small, stay, 0)) return 1;
    pthread_barrier_wait(&barrier);
    describe("before", before), describe("secret", secret), describe("after", map(SIZE));
    describe("data", data + SIZE / 2), describe("heap", heap), describe("stack", (char *)&count);
    describe("code", (char *)main), describe("library", (char *)printf);
    fprintf(stderr, "%ld %ld\n", kilobytes("VmLck:"), kilobytes("VmRSS:"));
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    fflush(stdout);
    if (fork() == 0) _exit(0);
    wait(0);
    execl("/bin/true", "true", (char *)0);
}
