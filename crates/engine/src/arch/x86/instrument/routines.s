# The routines of front.rs, which fills in the names in braces.

.Lstart:
    .long .Lentry_data - .Lstart, .Lentry_code - .Lstart, .Lrange - .Lstart
    .long .Lsaved - .Lrange, .Lend - .Lstart
.set .Lfront, .Lstart - {front_bytes}

.macro save
    mov [rip + .Lfront + {saved}], rax
    mov [rip + .Lfront + {saved} + 8], rcx
    mov [rip + .Lfront + {saved} + 16], rdx
.endm

# Back to the fragment. Each place has a jump of its own, which is easier to predict.
.macro finish
    mov eax, [rip + .Lfront + {tag}]
    shr eax, {size_bits}
    imul eax, eax, {detour_bytes}
    lea r11, [rip + .Lstart + {detours}]
    add r11, rax
    movsxd rax, dword ptr [r11 + {detour_bytes} - 4]
    add r11, rax
    mov rax, [rip + .Lfront + {saved}]
    mov rcx, [rip + .Lfront + {saved} + 8]
    mov rdx, [rip + .Lfront + {saved} + 16]
    jmp r11
.endm

# Logs R11 and the kind in EDX. Goes on at `next`, with RAX to RDX and R11 lost.
.macro record next
    mov rcx, [rip + .Lfront + {log_end}]
    mov eax, [rip + .Lfront + {tag}]
    mov [rcx], r11
    mov [rcx + 8], eax
    mov [rcx + 12], edx
    add rcx, 16
    mov [rip + .Lfront + {log_end}], rcx
    cmp rcx, [rip + .Lfront + {log_full}]
    jb \next
    lea rax, [rip + \next]
    jmp .Ldrain
.endm

# RCX gets the set of the address in R11.
.macro find_set side
    mov ecx, r11d
    and ecx, [rip + .Lfront + \side + {set_mask}]
    imul ecx, [rip + .Lfront + \side + {stretch}]
    add rcx, [rip + .Lfront + \side + {first_set}]
.endm

.macro cache name, side
.Lentry_\name:
    save
    find_set \side
    mov eax, [rip + .Lfront + {tag}]
    and eax, (1 << {size_bits}) - 1
    # Mostly the operand is all in the set's second line, which just changes places with the first.
    mov rdx, [rcx + 8]
    add rdx, r11
    cmp rdx, [rip + .Lfront + \side + {shortcut}]
    jae .Loperand_\name
    add rdx, rax
    cmp rdx, [rip + .Lfront + \side + {shortcut}]
    jae .Loperand_\name
    mov rax, [rcx]
    mov rdx, [rcx + 8]
    mov [rcx], rdx
    mov [rcx + 8], rax
    finish

.Loperand_\name:
    add rax, r11
    mov dword ptr [rip + .Lfront + {kind_again}], {miss_again}
# Every line from R11 to RAX.
.Llines_\name:
    mov [rip + .Lfront + {last_address}], rax
    mov dword ptr [rip + .Lfront + {kind}], {miss}
.Lline_\name:
    mov [rip + .Lfront + {address}], r11
    mov ecx, r11d
    shr ecx, 12
    and ecx, [rip + .Lfront + \side + {pages_mask}]
    lea rdx, [rip + .Lfront + \side + {pages}]
    mov rax, r11
    and rax, [rip + .Lfront + \side + {page_mask}]
    cmp [rdx + 8 * rcx], rax
    jne .Lpage_\name
# Each line moves one place back, up to the one wanted.
.Lset_\name:
    find_set \side
    mov rax, r11
    and rax, [rip + .Lfront + \side + {line_mask}]
    neg rax
    mov rdx, rax
.Lway_\name:
    mov r11, [rcx]
    mov [rcx], rdx
    cmp r11, rax
    je .Lnext_\name
    mov rdx, r11
    add rcx, 8
    test ecx, [rip + .Lfront + \side + {stride_mask}]
    jnz .Lway_\name
    mov r11, [rip + .Lfront + {address}]
    mov edx, [rip + .Lfront + {kind}]
    mov eax, [rip + .Lfront + {kind_again}]
    mov [rip + .Lfront + {kind}], eax
    record .Lnext_\name
.Lnext_\name:
    mov r11, [rip + .Lfront + {address}]
    and r11, [rip + .Lfront + \side + {line_mask}]
    add r11, [rip + .Lfront + \side + {line}]
    # As a difference, since an address that is about to fault may wrap around.
    cmp [rip + .Lfront + {last_address}], r11
    jns .Lline_\name
    finish

.Lpage_\name:
    mov [rdx + 8 * rcx], rax
    mov edx, {page}
    record .Lpaged_\name
.Lpaged_\name:
    mov r11, [rip + .Lfront + {address}]
    jmp .Lset_\name
.endm

    cache data, {data}
    cache code, {code}

.Lrange:
    save
.Lsaved:
    mov rax, [rip + .Lfront + {address}]
    cmp r11, rax
    je .Lfinish
    jb .Lin_order
    xchg r11, rax
.Lin_order:
    dec rax
    mov dword ptr [rip + .Lfront + {kind_again}], {miss}
    jmp .Llines_data

.Lfinish:
    finish

.Ldrain:
    mov [rip + .Lfront + {after_drain}], rax
    mov rax, [rip + .Lfront + {exit}]
    mov dword ptr [rax], {drained}
    jmp [rip + .Lfront + {leave}]
.Lend:

.purgem save
.purgem finish
.purgem record
.purgem find_set
.purgem cache
