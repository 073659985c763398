// Three functions of 100,000 loads each. Every load has a line of its own, which is long gone from
// the first-level cache when it comes round again.
        .macro  walk name
        .type   \name, @function
\name:
        .rept   100000
        mov     (%rsi), %eax
        add     $64, %rsi
        .endr
        jmp     *%rbx
        .size   \name, . - \name
        .endm

        .macro  visit name
        lea     1f(%rip), %rbx
        jmp     \name
1:
        .endm

        .text
        .globl  _start
        .type   _start, @function
_start: mov     $3, %ebp
2:      lea     lines(%rip), %rsi
        visit   first
        visit   second
        visit   third
        dec     %ebp
        jnz     2b
        mov     $60, %eax
        xor     %edi, %edi
        syscall
        .size   _start, . - _start

        walk    first
        walk    second
        walk    third

        .bss
        .balign 64
lines:  .skip   3 * 100000 * 64
