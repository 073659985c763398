// The parts of a static C library that lean on the kernel: threads, cancellation, malloc and the vDSO.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 200000, THREADS = 4 };

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void *median(void *argument) {
    unsigned *seed = argument;
    int *numbers = malloc(COUNT * sizeof *numbers);
    for (int i = 0; i < COUNT; i++) numbers[i] = rand_r(seed) % 1000000;
    qsort(numbers, COUNT, sizeof *numbers, compare);
    *seed = numbers[COUNT / 2];
    free(numbers);
    return NULL;
}

static void *wait_for_ever(void *unused) {
    pause();
    return unused;
}

int main(void) {
    pthread_t waiter, threads[THREADS];
    unsigned values[THREADS] = {1, 2, 3, 4};
    pthread_create(&waiter, NULL, wait_for_ever, NULL);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, median, &values[i]);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%.3f\n", values[i] / 7.0);
    }

    void *result;
    struct timespec now;
    pthread_cancel(waiter);
    pthread_join(waiter, &result);
    printf("cancelled: %d, clock: %d\n", result == PTHREAD_CANCELED, clock_gettime(CLOCK_MONOTONIC, &now));
    return 5;
}
