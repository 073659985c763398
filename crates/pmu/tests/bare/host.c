/* Runs the no_std library against an array that stands for a Pentium III's registers. */
#include <stdint.h>

static uint64_t registers[0x200];
static const uint64_t MULTIPLICATIONS = 0x9876543210; /* More than a 32-bit pointer holds. */

uint64_t host_read(uint32_t address) { return registers[address]; }
void host_write(uint32_t address, uint64_t value) { registers[address] = value; }
uint64_t count_multiplications(void (*work)(void));

/* The prebuilt alloc library names this, though nothing unwinds. */
void rust_eh_personality(void) {}

static void work(void) {
    if (registers[0x186] == 0x400000 && registers[0x187] == 0x30012) registers[0xc2] += MULTIPLICATIONS;
}

int main(void) { return count_multiplications(work) != MULTIPLICATIONS; }
