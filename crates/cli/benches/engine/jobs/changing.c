// Code that never settles: it is rewritten all the time, or has busy data in its page.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALL = PROT_READ | PROT_WRITE | PROT_EXEC };
typedef int Function(int rounds);

// Returns `rounds` times the number at ADDEND.
static const unsigned char SUM[] = {
    0x31, 0xc0,       // xor eax, eax
    0x05, 0, 0, 0, 0, // add eax, ADDEND
    0xff, 0xcf,       // dec edi
    0x75, 0xf7,       // jnz to the add
    0xc3,             // ret
};
enum { ADDEND = 3 };

// Adds `rounds` to the word that lies 2 KB on, and returns that.
static const unsigned char COUNT[] = {
    0xff, 0x05, 0xfa, 0x07, 0, 0, // inc dword [the word]
    0xff, 0xcf,                   // dec edi
    0x75, 0xf6,                   // jnz to the inc
    0x8b, 0x05, 0xf0, 0x07, 0, 0, // mov eax, [the word]
    0xc3,                         // ret
};

int main(int count, char **arguments) {
    if (count != 4) return fputs("usage: changing rewrite|seal|data CALLS ROUNDS\n", stderr), 2;
    int has_data = strcmp(arguments[1], "data") == 0, seals = strcmp(arguments[1], "seal") == 0;
    int calls = atoi(arguments[2]), rounds = atoi(arguments[3]);
    unsigned char *code = mmap(NULL, PAGE, ALL, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, has_data ? COUNT : SUM, has_data ? sizeof COUNT : sizeof SUM);
    unsigned sum = 0;
    for (int call = 0; call < calls; call++) {
        if (seals) mprotect(code, PAGE, PROT_READ | PROT_WRITE);
        if (!has_data) memcpy(code + ADDEND, &call, sizeof call);
        if (seals) mprotect(code, PAGE, PROT_READ | PROT_EXEC);
        sum += ((Function *)code)(rounds);
    }
    printf("%u\n", sum);
}
