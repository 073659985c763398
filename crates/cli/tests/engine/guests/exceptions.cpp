// Exceptions whose call stacks are known. Work is floating-point additions, as in stacks.c.
#define FUNCTION extern "C" __attribute__((noipa))
#define WORK(times) for (long i_ = 0; i_ < (times); i_++) __asm__ volatile("addsd %%xmm7, %%xmm7" ::: "xmm7")

FUNCTION void leaf(long times) { WORK(times); }

struct Guard {
    __attribute__((always_inline)) ~Guard() { leaf(3); }
};

FUNCTION void thrower() { WORK(1); throw 1; }
FUNCTION void passer() { thrower(); WORK(1000); }
FUNCTION void cleaner() { Guard guard; passer(); WORK(1000); }
FUNCTION void catcher() {
    for (int i = 0; i < 20; i++) {
        try { cleaner(); } catch (int) { leaf(5); }
    }
    WORK(7);
}

int main() { catcher(); WORK(2); }
