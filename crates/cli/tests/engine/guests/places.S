// Counts by function and line that are known by construction. judge/functions.rs has the answers.
    .file 1 "known.c"
    .file 2 "inlined.h"
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

FUNCTION(_start)
    .loc 1 1
    mov $100, %ebx
    .loc 1 2
1:  call leaf
    call "_ZN5shape4areaEid"
    .loc 1 3
    dec %ebx
    jnz 1b
    .loc 1 4
    mov $60, %eax
    xor %edi, %edi
    syscall
END(_start)

// A block runs from the caller through this and on into the next function.
FUNCTION(leaf)
    .loc 1 10
    push %rax
    .loc 2 7
    pop %rax
    .loc 1 11
    jmp falls_through
END(leaf)

FUNCTION(falls_through)
    .loc 1 20
    lea -64(%rsp), %rdi
    mov $50, %ecx
END(falls_through)

FUNCTION(__repeats_alias)
FUNCTION(repeats)
    .loc 1 30
    rep stosb
    .loc 1 31
    ret
END(repeats)
END(__repeats_alias)

// It has no size, and a loop so tight that the engine unrolls it.
"_ZN5shape4areaEid":
    .loc 1 40
    mov $7, %ecx
    .loc 1 41
1:  dec %ecx
    jnz 1b
    .loc 1 42
    ret
