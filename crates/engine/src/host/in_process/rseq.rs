//! Restartable sequences: those of the guest, and an empty one of ours that senses signals.

use std::arch::asm;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::Loss;
use crate::arch::x86::Trace;
use crate::os::sys;

/// The kernel's `struct rseq_cs`.
#[repr(C, align(32))]
struct Descriptor {
    version_flags_start_length: [u64; 3],
    abort: &'static u32,
}

/// The kernel wants the C library's signature just before the place to abort to.
static SIGNED: [u32; 2] = [0x5305_3053, 0];
static EMPTY: Descriptor = Descriptor { version_flags_start_length: [0; 3], abort: &SIGNED[1] };

/// Tells with one load whether the thread was interrupted. The kernel forgets a thread's current
/// sequence whenever it preempts the thread, or interrupts it with a signal, outside of it.
#[derive(Clone, Copy)]
pub struct Tripwire(*mut *const Descriptor);

impl Tripwire {
    /// That of the calling thread, which never trips if the C library has not registered it.
    pub fn of_this_thread() -> Self {
        static OFFSET: OnceLock<Option<isize>> = OnceLock::new();
        // SAFETY: where the C library has these symbols, they have these types.
        let look_up = || unsafe {
            let size = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_size".as_ptr()).cast::<u32>();
            let offset = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>();
            // An absent symbol must leave no error for the program to find.
            if size.is_null() {
                libc::dlerror();
            }
            size.as_ref().filter(|&&size| size > 0).and(offset.as_ref().copied())
        };
        // Not `get_or_init`: a thread that holds the loader's lock could be waiting for that.
        let offset = OFFSET.get().copied().unwrap_or_else(look_up);
        let _ = OFFSET.set(offset);
        let Some(offset) = offset else { return Self(null_mut()) };
        // SAFETY: the thread pointer points to itself, and `struct rseq` lies at the offset from it.
        unsafe {
            let thread: *mut u8;
            asm!("mov {}, fs:0", out(reg) thread, options(nostack, readonly, preserves_flags));
            let area = thread.offset(offset);
            let is_registered = area.add(4).cast::<i32>().read_volatile() >= 0;
            Self(if is_registered { area.add(8).cast() } else { null_mut() })
        }
    }

    #[inline]
    pub fn works(self) -> bool {
        !self.0.is_null()
    }

    #[inline]
    pub fn arm(self) {
        if self.works() {
            // SAFETY: the field is this thread's, and a real sequence sets it anew as it starts.
            unsafe { self.0.write_volatile(&EMPTY) }
        }
    }

    #[inline]
    pub fn is_tripped(self) -> bool {
        // SAFETY: the field is this thread's.
        self.works() && !std::ptr::eq(unsafe { self.0.read_volatile() }, &EMPTY)
    }

    #[inline]
    pub fn disarm(self) {
        if self.works() {
            // SAFETY: the field is this thread's, and it is not inside a real sequence.
            unsafe { self.0.write_volatile(std::ptr::null()) }
        }
    }
}

/// Ends the trace before a restartable sequence, whose copy the kernel would not restart. One
/// starts by taking the address of its descriptor, which points back to just after that.
pub fn stop_before_rseq(trace: &mut Trace) -> Result<(), Loss> {
    use iced_x86::Code::{Lea_r64_m, Mov_r32_imm32, Mov_rm64_imm32, Mov_rm64_r64};
    let starts_sequence = |index: usize| {
        let instruction = &trace.steps[index].instruction;
        let stored = trace
            .steps
            .get(index + 1)
            .is_none_or(|next| next.has_memory && next.instruction.code() == Mov_rm64_r64);
        let descriptor = match instruction.code() {
            Lea_r64_m if stored && instruction.is_ip_rel_memory_operand() => {
                instruction.memory_displacement64()
            }
            Mov_r32_imm32 if stored => instruction.immediate32().into(),
            Mov_rm64_imm32 => instruction.immediate32to64() as u64,
            _ => return false,
        };
        let points_back = |[version, start, length]: [u64; 3]| {
            version as u32 == 0
                && start.wrapping_sub(instruction.next_ip()) < 32
                && (1..4096).contains(&length)
        };
        // SAFETY: three plain words.
        descriptor >= sys::PAGE
            && descriptor.is_multiple_of(32)
            && unsafe { sys::read::<[u64; 3]>(descriptor) }.is_ok_and(points_back)
    };
    match (0..trace.steps.len()).find(|&index| starts_sequence(index)) {
        Some(0) => return Err(Loss::RestartableSequence),
        Some(index) => trace.truncate(index),
        None => {}
    }
    Ok(())
}
