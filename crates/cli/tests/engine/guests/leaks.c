// For LeakSanitizer: blocks that are lost, and blocks that only a thread's register holds.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int __lsan_do_recoverable_leak_check(void);
static volatile int ready;
// Inverted, so that it keeps nothing alive.
static unsigned long hidden[3];

// Takes 2 * turns + 1 instructions.
__attribute__((naked, noinline)) void known(long turns) { __asm__("1: dec %rdi; jnz 1b; ret"); }

static void *allocate(void *unused) {
    for (int i = 0; i < 3; i++) hidden[i] = ~(unsigned long)malloc(100 + i);
    return unused;
}
static void *lose(void *unused) { (void)*(void *volatile *)malloc(1234); return unused; }
static void in_thread(void *(*run)(void *)) { pthread_t thread; pthread_create(&thread, 0, run, 0), pthread_join(thread, 0); }

// The engine borrows RCX and R11 for each indirect jump.
static void *compute(void *unused) {
    __asm__ volatile("mov %1, %%rcx; not %%rcx; mov %2, %%r11; not %%r11; lock incl %0; lea 1f(%%rip), %%rax; 1: jmp *%%rax"
                     : "+m"(ready) : "m"(hidden[0]), "m"(hidden[1]) : "rax", "rcx", "r11");
    return unused;
}
static void *sleep_for_good(void *unused) {
    __asm__ volatile("mov %1, %%rbx; not %%rbx; lock incl %0; 1: mov $34, %%eax; syscall; jmp 1b"
                     : "+m"(ready) : "m"(hidden[2]) : "rax", "rbx", "rcx", "r11");
    return unused;
}

int main(int count, char **words) {
    known(1000000);
    if (!strcmp(words[1], "leak")) in_thread(lose);
    if (!strcmp(words[1], "overflow")) ((volatile char *)malloc(8))[count + 6] = 0;
    if (!strcmp(words[1], "registers")) {
        pthread_t thread;
        in_thread(allocate);
        // The first threads have code caches of their own, and later ones share one.
        for (int i = 0; i < 3; i++) pthread_create(&thread, 0, sleep_for_good, 0);
        pthread_create(&thread, 0, compute, 0);
        while (ready < 4) usleep(1000);
        for (int i = 0; i < 10; i++)
            if (__lsan_do_recoverable_leak_check()) _exit(99);
    }
}
