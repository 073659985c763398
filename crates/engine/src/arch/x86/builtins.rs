//! The functions of the C library that the compiler calls, for an engine that runs without it.

use std::arch::naked_asm;
use std::ffi::CStr;

/// The name of each, and what stands in for it.
pub fn all() -> [(&'static CStr, *const ()); 6] {
    [
        (c"memcpy", copy as _),
        (c"memmove", copy as _),
        (c"memset", fill as _),
        (c"memcmp", compare as _),
        (c"bcmp", compare as _),
        (c"strlen", length as _),
    ]
}

/// From this many bytes on, a string instruction is worth its start.
const LONG: usize = 1024;

/// Short copies load both ends before they store either, so they may overlap in any way.
#[unsafe(naked)]
unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    naked_asm!(
        "mov rax, rdi; cmp rdx, 16; jae 5f; cmp edx, 8; jae 4f; cmp edx, 4; jae 3f",
        "test edx, edx; jz 2f",
        "movzx ecx, byte ptr [rsi]; movzx r8d, byte ptr [rsi + rdx - 1]; mov r9d, edx; shr r9d, 1",
        "movzx esi, byte ptr [rsi + r9]; mov [rdi], cl; mov [rdi + r9], sil; mov [rdi + rdx - 1], r8b",
        "2: ret",
        "3: mov ecx, [rsi]; mov esi, [rsi + rdx - 4]; mov [rdi], ecx; mov [rdi + rdx - 4], esi; ret",
        "4: mov rcx, [rsi]; mov rsi, [rsi + rdx - 8]; mov [rdi], rcx; mov [rdi + rdx - 8], rsi; ret",
        "5: movups xmm0, [rsi]; movups xmm1, [rsi + rdx - 16]; lea r8, [rdx - 16]",
        "cmp rdx, 32; jbe 8f; mov rcx, rdi; sub rcx, rsi; cmp rcx, rdx; jb 7f",
        "cmp rdx, {long}; jae 9f; mov ecx, 16",
        // Upwards.
        "6: movups xmm2, [rsi + rcx]; movups [rdi + rcx], xmm2; add rcx, 16; cmp rcx, r8; jb 6b",
        "jmp 8f",
        // Downwards.
        "7: sub rdx, 16; movups xmm2, [rsi + rdx - 16]; movups [rdi + rdx - 16], xmm2",
        "cmp rdx, 32; ja 7b",
        "8: movups [rdi], xmm0; movups [rdi + r8], xmm1; ret",
        "9: mov rcx, rdx; rep movsb; ret",
        long = const LONG,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn fill(to: *mut u8, byte: i32, bytes: usize) -> *mut u8 {
    naked_asm!(
        "mov rax, rdi; cmp rdx, 16; jae 4f",
        "2: sub edx, 1; jb 3f; mov [rdi + rdx], sil; jmp 2b",
        "3: ret",
        "4: cmp rdx, {long}; jae 6f",
        "movzx esi, sil; imul esi, esi, 0x01010101; movd xmm0, esi; pshufd xmm0, xmm0, 0",
        "5: movups [rdi + rdx - 16], xmm0; sub rdx, 16; cmp rdx, 16; ja 5b",
        "movups [rdi], xmm0; ret",
        "6: mov rcx, rdx; mov rdx, rdi; mov eax, esi; rep stosb; mov rax, rdx; ret",
        long = const LONG,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn compare(left: *const u8, right: *const u8, bytes: usize) -> i32 {
    naked_asm!(
        "2: cmp rdx, 16; jb 3f",
        "movups xmm0, [rdi]; movups xmm1, [rsi]; pcmpeqb xmm0, xmm1; pmovmskb eax, xmm0",
        "cmp eax, 0xffff; jne 3f; add rdi, 16; add rsi, 16; sub rdx, 16; jmp 2b",
        "3: xor eax, eax",
        "4: sub rdx, 1; jb 5f",
        "movzx eax, byte ptr [rdi]; movzx ecx, byte ptr [rsi]; inc rdi; inc rsi; sub eax, ecx; jz 4b",
        "5: ret",
    )
}

/// It reads aligned vectors, which never reach into the next page.
#[unsafe(naked)]
unsafe extern "C" fn length(text: *const u8) -> usize {
    naked_asm!(
        "mov rax, rdi; and rax, -16; mov ecx, edi; and ecx, 15; mov esi, -1; shl esi, cl",
        "2: pxor xmm0, xmm0; pcmpeqb xmm0, [rax]; pmovmskb edx, xmm0; and edx, esi; jnz 3f",
        "add rax, 16; mov esi, -1; jmp 2b",
        "3: bsf edx, edx; add rax, rdx; sub rax, rdi; ret",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths() -> impl Iterator<Item = usize> {
        (0..100).chain(LONG - 2..LONG + 40)
    }

    fn pattern() -> Vec<u8> {
        (0..2 * LONG + 200).map(|index| (index % 251 + 1) as u8).collect()
    }

    #[test]
    fn copying_and_filling_equal_the_c_library() {
        for (bytes, to) in lengths().flat_map(|n| (0..80).chain([n + 40]).map(move |to| (n, to))) {
            let (mut ours, mut theirs) = (pattern(), pattern());
            let start = ours.as_mut_ptr();
            // SAFETY: the pattern is long enough.
            assert_eq!(unsafe { copy(start.add(to), start.add(40), bytes).sub(to) }, start);
            theirs.copy_within(40..40 + bytes, to);
            assert_eq!(ours, theirs, "{bytes} bytes to {to}");
            // SAFETY: as above.
            assert_eq!(unsafe { fill(start.add(to), -2, bytes).sub(to) }, start);
            theirs[to..to + bytes].fill(0xfe);
            assert_eq!(ours, theirs, "{bytes} bytes at {to}");
        }
    }

    #[test]
    fn comparing_and_measuring_equal_the_c_library() {
        for (bytes, zero) in (0..70).flat_map(|bytes| (0..70).map(move |zero| (bytes, zero))) {
            let (whole, mut cut) = (pattern(), pattern());
            cut[zero] = 0;
            for (left, right) in [(&whole, &cut), (&cut, &whole)] {
                // SAFETY: the pattern is long enough.
                let order = unsafe { compare(left.as_ptr(), right.as_ptr(), bytes) };
                assert_eq!(order.cmp(&0), left[..bytes].cmp(&right[..bytes]));
            }
            cut[100] = 0;
            let expected = if bytes <= zero { zero } else { 100 } - bytes;
            // SAFETY: a zero follows.
            assert_eq!(unsafe { length(cut[bytes..].as_ptr()) }, expected);
        }
    }
}
