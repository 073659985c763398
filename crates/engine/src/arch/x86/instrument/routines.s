# The routines of first_level.rs, which fills in the names in braces. RBX has the side.

.Lstart:
    .long .Ldata - .Lstart, .Lcode - .Lstart, .Lrange - .Lstart
    .long .Lsaved - .Lrange, .Lend - .Lstart
.set .Lfirst_level, .Lstart - {first_level_bytes}

# Runs `operation` on each register that the routines borrow, and on the place for it.
.macro borrowed operation
    .set .Lplace, {saved}
    .irp register, rax, rcx, rdx, rbx, rsi, rdi, r8
    \operation \register, .Lplace
    .set .Lplace, .Lplace + 8
    .endr
.endm
.macro save register, place
    mov [rip + .Lfirst_level + \place], \register
.endm
.macro restore register, place
    mov \register, [rip + .Lfirst_level + \place]
.endm

# RDX gets the first way for the line in RAX. RAX and RCX are lost.
.macro find_set
    mov ecx, [rbx + {shift}]
    shr rax, cl
    and eax, [rbx + {set_mask}]
    mov ecx, [rbx + {set_bytes}]
    imul eax, ecx
    lea rdx, [rbx + rax + {ways}]
    add rcx, rdx
    mov [rip + .Lfirst_level + {ways_end}], rcx
.endm

# RAX gets the reference's slow path, and RCX is lost.
.macro find_slow_path
    mov eax, [rip + .Lfirst_level + {tag}]
    shr eax, {flag_bits}
    imul eax, eax, {slow_path_bytes}
    lea rcx, [rip + .Lstart + {slow_paths}]
    add rax, rcx
.endm

.Lrange:
    borrowed save
.Lsaved:
    lea rbx, [rip + .Lfirst_level + {data}]
    mov edx, 1
    mov rax, [rip + .Lfirst_level + {address}]
    cmp r11, rax
    je .Lfinish
    jb .Lin_order
    xchg r11, rax
.Lin_order:
    dec rax
    jmp .Llines
.Lcode:
    borrowed save
    lea rbx, [rip + .Lfirst_level + {code}]
    jmp .Loperand
.Ldata:
    borrowed save
    lea rbx, [rip + .Lfirst_level + {data}]
.Loperand:
    mov edx, [rbx + {side_logs_hits}]
    mov eax, [rip + .Lfirst_level + {tag}]
    and eax, {changes} - 1
    add rax, r11
# Every line from R11 to RAX. EDX says whether to log hits.
.Llines:
    mov [rip + .Lfirst_level + {last_address}], rax
    mov [rip + .Lfirst_level + {logs_hits}], edx
    mov dword ptr [rip + .Lfirst_level + {flags}], 0
.Lline:
    mov [rip + .Lfirst_level + {address}], r11
    and r11, [rbx + {line_mask}]
    # From here on R11 has the line, and RSI the place of its entry.
    mov ecx, [rbx + {shift}]
    mov rsi, r11
    shr rsi, cl
    and esi, {entry_count} - 1
    shl esi, 4
    add esi, {entries}
    mov rax, [rbx + rsi]
    cmp rax, r11
    je .Lhit
    test rax, rax
    jnz .Ldisplace
.Lsearch:
    mov rax, r11
    find_set
    mov r8, rdx
    mov edi, -1
.Lway:
    mov eax, [rdx]
    cmp [rbx + rax], r11
    je .Lin_spare
    mov ecx, [rbx + rax + {used}]
    cmp ecx, edi
    cmovb edi, ecx
    cmovb r8, rdx
    add rdx, {way_bytes}
    cmp rdx, [rip + .Lfirst_level + {ways_end}]
    jne .Lway
    # The way in R8 has been idle for longest. RDI gets its line, if that was changed.
    mov eax, [r8]
    xor edi, edi
    cmp [rbx + rax + {is_changed}], edi
    cmovne rdi, [rbx + rax]
    mov qword ptr [rbx + rax], 0
    mov [r8], esi
    mov dword ptr [rbx + rsi + {is_changed}], 0
    mov [rbx + rsi], r11
    mov edx, {missed}
.Lused:
    find_slow_path
    movzx eax, byte ptr [rax + {slow_path_bytes} - 5]
    add eax, [rip + .Lfirst_level + {clock}]
    mov [rbx + rsi + {used}], eax
    mov eax, [rip + .Lfirst_level + {tag}]
    mov ecx, eax
    and ecx, {changes}
    or [rbx + rsi + {is_changed}], ecx
    mov ecx, [rip + .Lfirst_level + {logs_hits}]
    or ecx, edx
    jz .Lnext
    # A record, field by field.
    mov rcx, [rip + .Lfirst_level + {log_end}]
    mov rsi, [rip + .Lfirst_level + {address}]
    mov [rcx], rsi
    mov [rcx + 8], rdi
    and eax, -(1 << {flag_bits})
    or eax, edx
    or eax, [rip + .Lfirst_level + {flags}]
    mov [rcx + 16], eax
    mov eax, [rip + .Lfirst_level + {blocks_end}]
    mov [rcx + 20], eax
    mov dword ptr [rip + .Lfirst_level + {flags}], {further}
    add rcx, {record_bytes}
    mov [rip + .Lfirst_level + {log_end}], rcx
    cmp rcx, [rip + .Lfirst_level + {log_full}]
    jae .Ldrain
.Lnext:
    mov r11, [rip + .Lfirst_level + {address}]
    and r11, [rbx + {line_mask}]
    add r11, [rbx + {line}]
    # As a difference, since an address that is about to fault may wrap around.
    cmp [rip + .Lfirst_level + {last_address}], r11
    jns .Lfurther
.Lfinish:
    find_slow_path
    movsxd r11, dword ptr [rax + {slow_path_bytes} - 4]
    add r11, rax
    borrowed restore
    jmp r11

.Lfurther:
    inc dword ptr [rip + .Lfirst_level + {clock}]
    jmp .Lline

# The line in RAX has the entry, and moves to the spare of its way.
.Ldisplace:
    find_set
.Lowner:
    cmp [rdx], esi
    jne .Lnot_owner
    mov rax, [rbx + rsi]
    mov [rdx + {spare}], rax
    mov rax, [rbx + rsi + {used}]
    mov [rdx + {spare} + {used}], rax
    lea rax, [rdx + {spare}]
    sub rax, rbx
    mov [rdx], eax
    jmp .Lsearch
.Lnot_owner:
    add rdx, {way_bytes}
    cmp rdx, [rip + .Lfirst_level + {ways_end}]
    jne .Lowner
    jmp .Lsearch

.Lin_spare:
    mov ecx, [rbx + rax + {is_changed}]
    mov [rbx + rsi + {is_changed}], ecx
    mov [rdx], esi
    mov [rbx + rsi], r11
.Lhit:
    xor edi, edi
    xor edx, edx
    jmp .Lused

.Ldrain:
    lea rax, [rip + .Lnext]
    mov [rip + .Lfirst_level + {after_drain}], rax
    mov rax, [rip + .Lfirst_level + {exit}]
    mov dword ptr [rax], {drained}
    jmp [rip + .Lfirst_level + {leave}]
.Lend:

.purgem borrowed
.purgem save
.purgem restore
.purgem find_set
.purgem find_slow_path
