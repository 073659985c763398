/* Loops over numbers of several widths, for a compiler to vectorise. */
#define APART __attribute__((noinline))
enum { LENGTH = 1003 };

float singles[3][LENGTH];
double doubles[3][LENGTH];
unsigned char bytes[LENGTH];
short shorts[LENGTH];
int histogram[256];

APART void fill(void) {
    for (int i = 0; i < LENGTH; i++) {
        bytes[i] = i * 7, shorts[i] = i;
        singles[1][i] = singles[2][i] = i, doubles[1][i] = doubles[2][i] = i + 1;
    }
}

APART void triads(int length) {
    for (int i = 0; i < length; i++) singles[0][i] = singles[1][i] + 3 * singles[2][i];
    for (int i = 0; i < length; i++) doubles[0][i] = doubles[1][i] + 3 * doubles[2][i];
}

APART double norm(int length) {
    double sum = 0;
    for (int i = 0; i < length; i++) sum += doubles[0][i] / doubles[1][i], histogram[bytes[i]] += shorts[i];
    return __builtin_sqrt(sum);
}

volatile int length = LENGTH;

__attribute__((force_align_arg_pointer)) void _start(void) {
    fill();
    triads(length);
    doubles[0][0] = norm(length);
    __asm__ volatile("syscall" : : "a"(60), "D"(0) : "memory");
}
