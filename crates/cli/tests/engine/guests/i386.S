// A 32-bit program, which prints a line and exits with 3.
    .globl _start
_start:
    mov $4, %eax; mov $1, %ebx; mov $text, %ecx; mov $3, %edx; int $0x80
    mov $1, %eax; mov $3, %ebx; int $0x80
text:
    .ascii "32\n"
