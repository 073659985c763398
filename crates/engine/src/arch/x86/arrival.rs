//! Calls the runtime for a signal, with no room taken from a stack that has little.
//!
//! An alternate stack may hold the kernel's frame and the handler's, and not a byte more. So where
//! one is nearly full, the runtime runs on a *spare* stack. Each such alternate stack gets its own
//! for good, which needs no lock: one thread uses it, with signals blocked.

use std::arch::naked_asm;
use std::mem::offset_of;

use super::abi::PAGE;
use super::frame::Frame;
use super::thunk::Thunk;

/// More than the runtime needs before it is on the engine's stack.
const ROOM: u64 = 2048;
const SPARES: u64 = 128;
const SPARE_BYTES: u64 = 2 * PAGE;
/// A page with the start of the alternate stack that has each spare, and then the spares.
pub const BYTES: u64 = PAGE + SPARES * SPARE_BYTES;

/// Is jumped to with signals blocked and the stack pointer as the kernel left it. R8 has the thunk,
/// R9 the runtime's function and R10 the zeroed memory for the spares. If that function returns,
/// this starts the handler natively.
#[unsafe(naked)]
pub unsafe extern "C" fn arrive() {
    naked_asm!(
        "mov rsi, rsp",
        "mov r11, [rsp + 8 + {alternate_stack}]",
        "mov rax, rsp; sub rax, r11; cmp rax, {room}; jae 4f",
        "mov ecx, {spares}",
        "2: xor eax, eax; lock cmpxchg [r10 + 8 * rcx], r11; je 3f",
        "cmp rax, r11; loopne 2b; jne 4f; inc ecx",
        "3: imul ecx, ecx, {spare_bytes}; lea rsp, [r10 + rcx + {page} - 8]",
        "4: push rsi; push r8",
        // No alignment checks.
        "push 2; popfq; push rax",
        "lea rdi, [rsi + 8]; mov rdx, [rdi + {handler_mask}]; mov rsi, r8; call r9",
        "pop rax; pop r8; pop rsp",
        "mov eax, {sigprocmask}; mov edi, {set}; lea rsi, [rsp + 8 + {handler_mask}]",
        "xor edx, edx; mov r10d, 8; syscall",
        "mov edi, [r8 + {signal}]; lea rdx, [rsp + 8]; lea rsi, [rdx + {frame}]",
        "xor eax, eax; jmp [r8 + {handler}]",
        room = const ROOM,
        spares = const SPARES,
        spare_bytes = const SPARE_BYTES,
        page = const PAGE,
        alternate_stack = const Frame::ALTERNATE_STACK,
        handler_mask = const Frame::HANDLER_MASK,
        frame = const size_of::<Frame>(),
        signal = const offset_of!(Thunk, signal),
        handler = const offset_of!(Thunk, action),
        sigprocmask = const libc::SYS_rt_sigprocmask,
        set = const libc::SIG_SETMASK,
    )
}
