// Dies with a core file, in the way that its argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *way;
static volatile int spinning, sleeper;
static int is(const char *name) { return !strcmp(way, name); }

static void in_handler(int signal) { abort(); }
static int in_recursion(int depth) { volatile char room[4000]; room[0] = depth; return in_recursion(depth + 1) + room[0]; }

static void *in_inner(void *unused) {
    sigset_t set;
    sigemptyset(&set);
    if (is("abort") || is("threads")) abort();
    if (is("handler")) signal(SIGUSR1, in_handler), raise(SIGUSR1);
    if (is("overflow")) in_recursion(0);
    if (is("suspended")) sigaddset(&set, SIGQUIT), sigprocmask(SIG_BLOCK, &set, 0), raise(SIGQUIT), sigemptyset(&set), sigsuspend(&set);
    if (atoi(way)) kill(getpid(), atoi(way));
    if (is("fault") || is("fault_in_a_thread")) *(volatile int *)0 = 0;
    return unused;
}
static void *in_outer(void *unused) { return in_inner(unused); }

static void in_loop(void) { for (;;) spinning = 1; }
static void *in_spinner(void *unused) { in_loop(); return unused; }
static void *in_sleeper(void *unused) {
    sigset_t all;
    int ends[2];
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, 0), pipe(ends);
    sleeper = gettid(), read(ends[0], ends, 1);
    return unused;
}

static int sleeps(int thread) {
    char path[64], call[8] = "";
    sprintf(path, "/proc/self/task/%d/syscall", thread);
    FILE *file = fopen(path, "r");
    if (file) fgets(call, sizeof call, file), fclose(file);
    return call[0] == '0' || !strncmp(call, "202 ", 4);
}
static void *in_late_thread(void *unused) {
    while (!sleeps(getpid())) usleep(1000);
    return in_outer(unused);
}

int main(int count, char **words) {
    struct rlimit limit;
    pthread_t thread;
    getrlimit(RLIMIT_CORE, &limit), limit.rlim_cur = limit.rlim_max, setrlimit(RLIMIT_CORE, &limit);
    way = words[1];
    if (is("threads") || is("fault_in_a_thread")) {
        pthread_create(&thread, 0, in_spinner, 0), pthread_create(&thread, 0, in_sleeper, 0);
        while (!spinning || !sleeps(sleeper)) usleep(1000);
    }
    if (is("fault_in_a_thread")) pthread_create(&thread, 0, in_late_thread, 0), pthread_join(thread, 0);
    in_outer(0);
}
