/* Work of known shares and stacks, to be sampled. usage: sampled CASE AMOUNT [touch|ask] */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
/* No call before it is a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

static long amount;
static volatile long sink;

/* Each turn waits for the last, so that its speed depends little on the core's other thread. */
KEPT void spin(long turns) {
    unsigned long value = 1;
    while (turns--) {
        value = value * value + 3;
        __asm__ volatile("" : "+r"(value));
    }
    sink = value;
}

KEPT void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    char *all = mmap(0, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(all, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) all[page * size] = 1;
    munmap(all, pages * size);
}

KEPT void ask(long times) {
    while (times--) sink = getppid();
}

static void (*work)(long) = spin;

static inline __attribute__((always_inline)) void inlined(long units) { work(units); STAY(); }
KEPT void sixty(long units) { work(6 * units); STAY(); }
KEPT void thirty(long units) { inlined(3 * units); STAY(); }
KEPT void ten(long units) { work(units); STAY(); }

KEPT void split(int rounds) {
    for (int round = 0; round < rounds; round++) {
        sixty(amount / 10 / rounds);
        thirty(amount / 10 / rounds);
        ten(amount / 10 / rounds);
    }
    STAY();
}

KEPT void *in_thread(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    thirty(amount / 10);
    return unused;
}

KEPT void descend(int depth) {
    volatile char room[400];
    room[0] = 0;
    if (depth) descend(depth - 1); else work(amount);
    sink = room[0];
}

KEPT void handler(int signal) { work(amount + 0 * signal); STAY(); }
KEPT void interrupted(void) { raise(SIGUSR1); STAY(); }

KEPT int order(const void *a, const void *b) { work(amount); return a < b; }

/* A frame whose size and alignment only an expression describes. */
KEPT void realigned(int size) {
    volatile char aligned[64] __attribute__((aligned(64))), varying[size];
    aligned[0] = varying[0] = 0;
    work(amount);
    sink = aligned[0] + varying[0];
}

/* Generates a function that keeps a frame pointer and calls `work`, twice at one address. */
KEPT void jit(void) {
#ifdef __aarch64__
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#endif
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    puts(path);
    FILE *map = fopen(path, "w");
    for (int version = 1; version <= 2; version++) {
        memcpy(page, code, sizeof code);
        __builtin___clear_cache(page, page + sizeof code);
        fprintf(map, "%lx %zx version_%d\n", (unsigned long)page, sizeof code, version);
        fflush(map);
        ((void (*)(long, void (*)(long)))page)(amount, work);
        usleep(200000);
    }
}

static void tell(int descriptor, const char *text) { sink = write(descriptor, text, strlen(text)); }
static void hear(int descriptor) { char answer[16]; sink = read(descriptor, answer, sizeof answer); }

KEPT void *waiting(void *unused) {
    tell(1, "ready\n");
    hear(0);
    split(10);
    return unused;
}

int main(int argc, char **argv) {
    const char *name = argv[1];
    pthread_t thread;
    amount = atol(argv[2]);
    if (argc > 3) work = !strcmp(argv[3], "touch") ? touch : ask;

    if (!strcmp(name, "split")) split(10);
    if (!strcmp(name, "ten")) ten(amount / 10);
    if (!strcmp(name, "deep")) descend(20), descend(400);
    if (!strcmp(name, "jit")) jit();
    if (!strcmp(name, "family")) {
        pthread_create(&thread, 0, in_thread, 0);
        pthread_join(thread, 0);
        if (!fork()) sixty(amount / 10), _exit(0);
        wait(0);
        argv[1] = "ten";
        execv(argv[0], argv);
    }
    if (!strcmp(name, "awkward")) {
        int pair[2] = {0};
        signal(SIGUSR1, handler);
        interrupted();
        qsort(pair, 2, sizeof *pair, order);
        realigned(argc);
    }
    if (!strcmp(name, "serve")) {
        pthread_create(&thread, 0, waiting, 0);
        pthread_join(thread, 0);
        tell(1, "done\n");
        hear(0);
    }
    if (!strcmp(name, "phase")) {
        sixty(amount / 10);
        tell(3, "enable\n"), hear(4);
        thirty(amount / 10);
        tell(3, "disable\n"), hear(4);
        ten(amount / 10);
    }
    /* Its sampler sleeps through the work. */
    if (!strcmp(name, "unheard")) {
        kill(getppid(), SIGSTOP);
        usleep(100000);
        split(10);
        kill(getppid(), SIGCONT);
    }
    if (!strcmp(name, "crash")) split(10), raise(SIGKILL);
    return 0;
}
