// A program for `stat --by`, and with -DPLUGIN=NAME a library that it loads.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// Takes 2 * turns + 1 instructions.
#define SPINNER(name) \
    __attribute__((naked, noinline)) void name(long turns) { __asm__("1: dec %rdi; jnz 1b; ret"); }

#ifdef PLUGIN
SPINNER(PLUGIN)
#else
SPINNER(everywhere)
SPINNER(steady)
SPINNER(changing)

static void *in_thread(void *unused) { everywhere(1000); return unused; }

static void load(const char *path, const char *name, long turns) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(long))dlsym(library, name))(turns);
    dlclose(library);
}

// Calls `everywhere` seven times: here, in three threads, in a fork, after its exec, and here again.
static void family(char *program) {
    everywhere(1000);
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, 0, in_thread, 0);
        pthread_join(thread, 0);
    }
    if (fork() == 0) {
        everywhere(1000);
        execl(program, program, "child", (char *)0);
    }
    wait(0);
    everywhere(1000);
    load("./one.so", "one", 10);
    load("./two.so", "two", 20);
    load("./one.so", "one", 30);
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void))memcpy(code, "\x90\x90\xc3", 3))();
}

enum { N = 512 };
static volatile long matrix[N][N] __attribute__((aligned(64)));

__attribute__((noinline)) void by_rows(void) {
    for (int i = 0; i < N * N; i++) (void)matrix[i / N][i % N];
}

__attribute__((noinline)) void by_columns(void) {
    for (int i = 0; i < N * N; i++) (void)matrix[i % N][i / N];
}

int main(int count, char **words) {
    const char *job = count > 1 ? words[1] : "";
    if (!strcmp(job, "family")) family(words[0]);
    else if (!strcmp(job, "child")) everywhere(1000);
    else if (!strcmp(job, "walks")) by_rows(), by_columns();
    else if (!strcmp(job, "daemon")) { if (fork() == 0) ualarm(300000, 0), everywhere(0); usleep(50000); }
    else steady(9000000), changing(1000000 + EXTRA);
    if (!strcmp(job, "delete")) unlink(words[0]);
    if (!strcmp(job, "replace")) rename("other", words[0]);
    return 0;
}
#endif
