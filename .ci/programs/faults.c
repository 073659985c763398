/* For each number on stdin: takes that many page faults, and prints the number. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(void) {
    long page = sysconf(_SC_PAGESIZE), count;
    /* All that a label must escape. */
    prctl(PR_SET_NAME, "a\"b\\c\nd");
    while (scanf("%ld", &count) == 1) {
        volatile char *memory =
            mmap(0, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise((void *)memory, count * page, MADV_NOHUGEPAGE);
        for (long index = 0; index < count; index++) memory[index * page] = 1;
        munmap((void *)memory, count * page);
        printf("%ld\n", count);
        fflush(stdout);
    }
}
