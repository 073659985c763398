/* Assembles for any architecture. The tests find each place by the text that stands there. */
    .file 1 "/src/sample.c"
    .file 2 "/src/inlined.h"
    .text

    .globl first, __first_alias
    .type first, %function
    .type __first_alias, %function
first:
__first_alias:
    .loc 1 10
    nop
    .ascii "in first"
inner_label:
    .loc 2 20
    nop
    .ascii "at inner"
    .size first, . - first
    .size __first_alias, . - first

    .loc 1 25
    nop
    .ascii "in a gap"

    .type _ZN5shape4areaEid, %function
_ZN5shape4areaEid:
    .loc 1 30
    nop
    .ascii "in area."
    .size _ZN5shape4areaEid, . - _ZN5shape4areaEid

label:
    .loc 1 40
    nop
    .ascii "at label"

/* One unit that covers the code: a name, a line table, and a range of addresses. */
    .section .debug_abbrev, "", %progbits
    .byte 1, 0x11, 0, 0x03, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0
    .section .debug_info, "", %progbits
    .4byte 2f - 1f
1:  .2byte 4
    .4byte 0
    .byte WIDTH, 1
    .asciz "sample.c"
    .4byte 0
    .dc.a .text
    .4byte 256
    .fill 256, 1, 0 /* Padding, which makes the section worth compressing. */
2:
