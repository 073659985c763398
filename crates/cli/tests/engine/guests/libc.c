// Start-up, threads, spawning and siglongjmp as the C library does them. Nothing here depends on timing.
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static sigjmp_buf landing;
static __thread int local = 1;

static void leave(int signal) { siglongjmp(landing, signal); }
static void *in_thread(void *result) { *(int *)result = ++local; return NULL; }

int main(int argc, char **argv) {
    int result = 0;
    switch (argv[1][0]) {
    case 'j': // jump
        signal(SIGSEGV, leave);
        if (!(result = sigsetjmp(landing, 1))) *(volatile int *)8 = 0;
        break;
    case 's': { // spawn
        pid_t child;
        // Stepping unblocks SIGTRAP, and the child skips the signals that are not blocked.
        posix_spawnattr_t settings;
        sigset_t trap;
        sigemptyset(&trap), sigaddset(&trap, SIGTRAP);
        posix_spawnattr_init(&settings);
        posix_spawnattr_setsigdefault(&settings, &trap);
        posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSIGDEF);
        if (posix_spawn(&child, argv[2], NULL, &settings, argv + 2, environ)) return 1;
        waitpid(child, &result, 0);
        break;
    }
    case 't': { // thread
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, &result);
        usleep(900000); // so that joining never has to wait
        pthread_join(thread, NULL);
        break;
    }
    case 'v': // vdso: unlike clock_gettime, this has no loop that retries
        result = time(NULL) > 0;
        break;
    }
    char *text = malloc(2);
    text[0] = '0' + result, text[1] = '\n';
    return write(1, text, 2) != 2;
}
