// Calls of each kind, with known costs, for the checks of profiles.
#include <cstdio>
#include <stdexcept>
#include <string>

#define CALLED extern "C" __attribute__((noinline, noipa))

// It takes 2 * turns + 2 instructions.
extern "C" void spin(long turns);
__asm__(".text; .type spin, @function; spin: nop; 1: dec %rdi; jnz 1b; ret; .size spin, . - spin");

static volatile long done;

static inline __attribute__((always_inline)) void inlined(long turns) { spin(turns), done = done + 1; }

CALLED void odd(int depth);
CALLED void even(int depth) {
    spin(1000);
    if (depth > 0) odd(depth - 1);
    done = done + 1;
}
CALLED void odd(int depth) { even(depth), done = done + 1; }

CALLED void thrower(int number) {
    spin(100);
    if (number % 3 == 0) throw std::runtime_error(std::to_string(number));
}
CALLED void between(int number) {
    std::string held(100, 'x');
    thrower(number), done = held.size();
}
CALLED int catcher() {
    int caught = 0;
    for (int number = 0; number < 300; number++) {
        try { between(number); } catch (const std::exception &) { caught++; }
    }
    return caught;
}

CALLED void holder() { inlined(500000); }

int main() {
    for (int i = 0; i < 7; i++) even(9);
    holder();
    std::printf("%d\n", catcher());
}
