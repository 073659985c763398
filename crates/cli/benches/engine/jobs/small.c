// A small file for a compiler, and a program that starts many threads or processes.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY = 2000 };
static pthread_barrier_t all_alive;

static void *describe(void *number) {
    char *text = malloc(40);
    snprintf(text, 40, "%.2f", (long)number / 3.0);
    pthread_barrier_wait(&all_alive);
    return text;
}

static long threads(void) {
    static pthread_t threads[MANY];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 64 << 10);
    pthread_barrier_init(&all_alive, NULL, MANY);
    for (long index = 0; index < MANY; index++)
        if (pthread_create(&threads[index], &small_stack, describe, (void *)index)) exit(1);
    long sum = 0;
    for (int index = 0; index < MANY; index++) {
        void *text;
        pthread_join(threads[index], &text);
        sum += strlen(text);
    }
    return sum;
}

static long forks(void) {
    long sum = 0;
    for (int index = 0, status; index < MANY; index++) {
        if (fork() == 0) _exit(index & 1);
        wait(&status);
        sum += WEXITSTATUS(status);
    }
    return sum;
}

int main(int count, char **arguments) {
    printf("%ld\n", count > 1 && strcmp(arguments[1], "threads") == 0 ? threads() : forks());
}
