/* A small JIT that names its code as real ones do. It prints the ID of each of its processes.
   A function with k no-ops in its loop of n rounds runs (k + 2) * n + 1 instructions. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CODE ((unsigned char *)0x70000000)
#define ROUNDS 1000

static FILE *map, *dump;

static void open_map(const char *mode) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    map = fopen(path, mode);
    dprintf(1, "%d\n", getpid());
}

static void generate(unsigned char *at, int nops) {
    memset(at, 0x90, nops);
    memcpy(at + nops, (unsigned char[]){0xff, 0xcf, 0x75, -4 - nops, 0xc3}, 5);
}

static void name(unsigned char *at, const char *text, int flushes) {
    fprintf(map, "%lx 20 %s\n", (long)at, text);
    if (flushes) fflush(map);
}

static void *run(void *at) {
    ((void (*)(int))at)(ROUNDS);
    return 0;
}

static void record(uint32_t kind, const void *fields, size_t size, const char *text, size_t code) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    size_t length = text ? strlen(text) + 1 : 0;
    struct { uint32_t kind, size; uint64_t time; } header =
        {kind, 16 + size + length + code, now.tv_sec * 1000000000ull + now.tv_nsec};
    fwrite(&header, 16, 1, dump);
    fwrite(fields, size, 1, dump);
    if (text) fwrite(text, length, 1, dump);
    fwrite(CODE, code, 1, dump);
}

static void with_jitdump(void) {
    char path[64];
    sprintf(path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    fwrite((uint32_t[10]){0x4a695444, 1, 40, 62, 0, getpid()}, 40, 1, dump);
    uint64_t at = (uint64_t)CODE, file = *(uint64_t *)"one.src";

    generate(CODE, 1);
    record(2, (uint64_t[]){at, 2, at, 7, file, at + 1, 8, file}, 64, 0, 0);
    record(0, (uint64_t[]){0, at, at, 6, 1}, 40, "one", 6);
    run(CODE);
    generate(CODE + 64, 1);
    record(1, (uint64_t[]){0, at + 64, at, at + 64, 6, 1}, 48, 0, 0);
    generate(CODE, 2);
    record(0, (uint64_t[]){0, at, at, 7, 2}, 40, "two", 7);
    run(CODE);
    run(CODE + 64);
}

int main(int argc, char **argv) {
    const char *job = argv[1], *names[] = {0, "one", "two", "three"};
    mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (!strcmp(job, "before") || !strcmp(job, "after") || !strcmp(job, "at_exit")) {
        open_map("w");
        for (int nops = 1; nops <= 3; nops++) {
            generate(CODE, nops);
            if (!strcmp(job, "before")) name(CODE, names[nops], 1);
            run(CODE);
            if (strcmp(job, "before")) name(CODE, names[nops], !strcmp(job, "after"));
        }
    } else if (!strcmp(job, "same_loop")) {
        /* Only the first block differs. It sets the rounds, and jumps to a loop with no no-op. */
        open_map("w");
        for (int number = 1; number <= 3; number++) {
            memcpy(CODE, (unsigned char[]){0xbf, 10 * number, 0, 0, 0, 0x85, 0xff, 0x75, 0}, 9);
            generate(CODE + 9, 0);
            name(CODE, names[number], 0);
            run(CODE);
        }
    } else if (!strcmp(job, "jitdump")) {
        with_jitdump();
    } else if (!strcmp(job, "threads")) {
        for (int nops = 1; nops <= 3; nops++) {
            pthread_t thread;
            generate(CODE + 32 * nops, nops);
            pthread_create(&thread, 0, run, CODE + 32 * nops);
            pthread_join(thread, 0);
        }
        open_map("w");
        for (int nops = 1; nops <= 3; nops++) name(CODE + 32 * nops, names[nops], 0);
    } else if (!strcmp(job, "fork")) {
        open_map("w");
        generate(CODE, 1);
        name(CODE, "one", 1);
        int nops = 3, pipes[2];
        pipe(pipes);
        if (!fork()) {
            /* By now the parent has put another function there. */
            read(pipes[0], &argc, 1);
            run(CODE);
            open_map("w");
            nops = 2;
        }
        generate(CODE, nops);
        name(CODE, names[nops], 1);
        run(CODE);
        write(pipes[1], "", 1);
        wait(0);
    } else if (!strcmp(job, "stale")) {
        /* The next program has this ID too. */
        open_map("w");
        name(CODE, "stale", 1);
        execv(argv[0], (char *[]){argv[0], argv[2], 0});
    } else {
        generate(CODE, 1);
        generate(CODE + 32, 2);
        if (strcmp(job, "silent")) {
            open_map(strcmp(job, "appends") ? "w" : "a");
            if (!strcmp(job, "damaged")) fputs("70000000 twenty one\n", map);
            name(CODE + 32, "two", 1);
        }
        run(CODE);
        run(CODE + 32);
    }
}
