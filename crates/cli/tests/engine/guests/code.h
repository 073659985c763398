// Small functions, made at run time.
#include "guest.h"

// Writes a function that returns `value`, after as many nops.
static void emit(volatile u8 *code, int value) {
    for (int i = 0; i < value; i++) *code++ = 0x90;
    *(volatile u64 *)code = 0xc300000000b8 | value << 8;
}
__attribute__((noinline)) static int run(u8 *code) { return ((int (*)(void))code)(); }
static u8 *sealed(int value) {
    u8 *code = map(PAGE, RW);
    emit(code, value), sys(mprotect, code, PAGE, RX);
    return code;
}
static long file_with(int value) {
    u8 code[64];
    long file = sys(memfd_create, "code", MFD_ALLOW_SEALING);
    emit(code, value), sys(write, file, code, sizeof code);
    return file;
}
// As a library is opened, whose code the engine does not compare with its copy.
static long read_only(int value) {
    sys(dup2, file_with(value), 30), sys(fcntl, 30, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK);
    return sys(open, "/proc/self/fd/30", O_RDONLY);
}

// Whether a call of `code` faults as it fetches the first instruction.
static volatile long fault;
HANDLER(return_to_caller) { fault = signal, REG(RIP) = *(long *)REG(RSP), REG(RSP) += 8; }
static int faults(u8 *code) {
    on(SIGSEGV, return_to_caller, 0), on(SIGBUS, return_to_caller, 0);
    fault = 0, run(code);
    return fault;
}
