# The routines of first_level.rs, which fills in the names in braces.

.Lstart:
    .long .Lentry_data - .Lstart, .Lentry_code - .Lstart, .Lrange - .Lstart
    .long .Lsaved - .Lrange, .Lend - .Lstart
.set .Lfirst_level, .Lstart - {first_level_bytes}

.macro save
    mov [rip + .Lfirst_level + {saved}], rax
    mov [rip + .Lfirst_level + {saved} + 8], rcx
    mov [rip + .Lfirst_level + {saved} + 16], rdx
.endm

# Back to the fragment. Each place has a jump of its own, which is easier to predict.
.macro finish
    mov eax, [rip + .Lfirst_level + {tag}]
    shr eax, {size_bits}
    imul eax, eax, {slow_path_bytes}
    lea r11, [rip + .Lstart + {slow_paths}]
    add r11, rax
    movsxd rax, dword ptr [r11 + {slow_path_bytes} - 4]
    add r11, rax
    mov rax, [rip + .Lfirst_level + {saved}]
    mov rcx, [rip + .Lfirst_level + {saved} + 8]
    mov rdx, [rip + .Lfirst_level + {saved} + 16]
    jmp r11
.endm

# Logs R11 and the kind in EDX. Goes on at `next`, with RAX to RDX and R11 lost.
.macro record next
    mov rcx, [rip + .Lfirst_level + {log_end}]
    mov eax, [rip + .Lfirst_level + {tag}]
    mov [rcx], r11
    mov [rcx + 8], eax
    mov [rcx + 12], edx
    add rcx, 16
    mov [rip + .Lfirst_level + {log_end}], rcx
    cmp rcx, [rip + .Lfirst_level + {log_full}]
    jb \next
    lea rax, [rip + \next]
    jmp .Ldrain
.endm

# RCX gets the set of the address in R11.
.macro find_set side
    mov ecx, r11d
    and ecx, [rip + .Lfirst_level + \side + {set_mask}]
    imul ecx, [rip + .Lfirst_level + \side + {stretch}]
    add rcx, [rip + .Lfirst_level + \side + {first_set}]
.endm

.macro cache name, side
.Lentry_\name:
    save
    find_set \side
    mov eax, [rip + .Lfirst_level + {tag}]
    and eax, (1 << {size_bits}) - 1
    # Mostly the operand is all in the set's second line, which just changes places with the first.
    mov rdx, [rcx + 8]
    add rdx, r11
    cmp rdx, [rip + .Lfirst_level + \side + {shortcut}]
    jae .Loperand_\name
    add rdx, rax
    cmp rdx, [rip + .Lfirst_level + \side + {shortcut}]
    jae .Loperand_\name
    mov rax, [rcx]
    mov rdx, [rcx + 8]
    mov [rcx], rdx
    mov [rcx + 8], rax
    finish

.Loperand_\name:
    add rax, r11
    mov dword ptr [rip + .Lfirst_level + {kind_again}], {miss_again}
# Every line from R11 to RAX.
.Llines_\name:
    mov [rip + .Lfirst_level + {last_address}], rax
    mov dword ptr [rip + .Lfirst_level + {kind}], {miss}
.Lline_\name:
    mov [rip + .Lfirst_level + {address}], r11
    mov ecx, r11d
    shr ecx, 12
    and ecx, [rip + .Lfirst_level + \side + {pages_mask}]
    lea rdx, [rip + .Lfirst_level + \side + {pages}]
    mov rax, r11
    and rax, [rip + .Lfirst_level + \side + {page_mask}]
    cmp [rdx + 8 * rcx], rax
    jne .Lpage_\name
# Each line moves one place back, up to the one wanted.
.Lset_\name:
    find_set \side
    mov rax, r11
    and rax, [rip + .Lfirst_level + \side + {line_mask}]
    neg rax
    mov rdx, rax
.Lway_\name:
    mov r11, [rcx]
    mov [rcx], rdx
    cmp r11, rax
    je .Lnext_\name
    mov rdx, r11
    add rcx, 8
    test ecx, [rip + .Lfirst_level + \side + {stride_mask}]
    jnz .Lway_\name
    mov r11, [rip + .Lfirst_level + {address}]
    mov edx, [rip + .Lfirst_level + {kind}]
    mov eax, [rip + .Lfirst_level + {kind_again}]
    mov [rip + .Lfirst_level + {kind}], eax
    record .Lnext_\name
.Lnext_\name:
    mov r11, [rip + .Lfirst_level + {address}]
    and r11, [rip + .Lfirst_level + \side + {line_mask}]
    add r11, [rip + .Lfirst_level + \side + {line}]
    # As a difference, since an address that is about to fault may wrap around.
    cmp [rip + .Lfirst_level + {last_address}], r11
    jns .Lline_\name
    finish

.Lpage_\name:
    mov [rdx + 8 * rcx], rax
    mov edx, {page}
    record .Lpaged_\name
.Lpaged_\name:
    mov r11, [rip + .Lfirst_level + {address}]
    jmp .Lset_\name
.endm

    cache data, {data}
    cache code, {code}

.Lrange:
    save
.Lsaved:
    mov rax, [rip + .Lfirst_level + {address}]
    cmp r11, rax
    je .Lfinish
    jb .Lin_order
    xchg r11, rax
.Lin_order:
    dec rax
    mov dword ptr [rip + .Lfirst_level + {kind_again}], {miss}
    jmp .Llines_data

.Lfinish:
    finish

.Ldrain:
    mov [rip + .Lfirst_level + {after_drain}], rax
    mov rax, [rip + .Lfirst_level + {exit}]
    mov dword ptr [rax], {drained}
    jmp [rip + .Lfirst_level + {leave}]
.Lend:

.purgem save
.purgem finish
.purgem record
.purgem find_set
.purgem cache
