//! Finds the frame that a bare handler has left on a stack.
//!
//! A raw system call can set an action back with its [stamp](super::actions). But the frame of a
//! signal that found the thread in its cache still shows that cache, where the engine would have
//! made it show the program.

use super::hooks::Context;
use super::summons;
use crate::arch::Frame;
use crate::os::sys::{self, syscall};

/// How far below the top of its live part a stack is searched.
const DEPTH: u64 = 32 << 10;

/// Whether there is such a frame below `stack`, or on the alternate stack. It is found only once.
pub fn take_frame(context: &Context, stack: u64) -> bool {
    let mut alternate = [0_u64; 3];
    // SAFETY: the kernel writes the start, the flags and the size.
    let _ = unsafe { syscall!(SYS_sigaltstack, 0, alternate.as_mut_ptr()) };
    let [start, _, size] = alternate;
    search(context, stack, DEPTH) | search(context, start + size, size.min(DEPTH))
}

fn search(context: &Context, top: u64, depth: u64) -> bool {
    let mut bottom = top;
    while top - bottom < depth && sys::readable_prefix(bottom.saturating_sub(1), 1) == 1 {
        bottom = sys::page_down(bottom - 1);
    }
    let mut is_found = false;
    // SAFETY: the memory is readable, and a frame there is of no more use to anyone.
    for frame in unsafe { Frame::all_within(bottom.max(top.saturating_sub(depth))..top) } {
        // SAFETY: as above.
        let (frame, signal) = unsafe { (&mut *frame, (*(*frame).info()).signal) };
        let is_in_cache = context.holds(frame.pc) && context.stubs.passage(frame.pc).is_none();
        if is_in_cache && signal != summons::SIGNAL {
            (frame.pc, is_found) = (0, true);
        }
    }
    is_found
}
