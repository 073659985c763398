//! `io_uring`, by which the kernel makes calls and writes memory with no system call to tell.
//!
//! Some runtimes always have a ring, just to batch calls that do neither. So the requests are looked
//! at as they are submitted, and generated code is trusted until one is of another kind.

use std::ops::Range;

use libc::*;

use super::hooks::Process;
use super::reliance;
use crate::fixed::List;
use crate::os::sys;
use crate::runtime::address_space::Reliance;
use crate::runtime::changes::pages;
use crate::runtime::syscall::Call;

pub const CALLS: &[c_long] = &[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];

/// The offset in a ring's file of its array of requests, and the size of one.
const REQUESTS: u64 = 0x1000_0000;
const REQUEST_BYTES: usize = 64;
/// A larger array takes too long to look through.
const MAX_BYTES: u64 = 64 << 10;
/// The first byte of a request for nothing, `fsync`, `poll` or its end, and `epoll_ctl`.
const HARMLESS: [u8; 5] = [0, 3, 6, 7, 29];
/// The flags with which requests are taken unasked, or lie in memory that the guest supplies.
const SQPOLL: u32 = 1 << 1;
const NO_MMAP: u32 = 1 << 14;

/// The start and end of each array of requests that is mapped.
pub struct Rings(List<(u64, u64), 64>);

impl Rings {
    pub const fn new() -> Self {
        Self(List::new())
    }

    /// The memory in `range` has been unmapped.
    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some(at) =
            self.0.iter().position(|ring| ring.0 < range.end && range.start < ring.1)
        {
            self.0.remove(at..at + 1);
        }
    }

    fn are_harmless(&self) -> bool {
        let is_harmless = |&(start, end): &(u64, u64)| {
            let length = (end - start) as usize;
            // SAFETY: the array is readable, and stays mapped while the lock is held.
            let kind = |request: u64| unsafe { (request as *const u8).read_volatile() };
            end - start <= MAX_BYTES
                && sys::readable_prefix(start, length) == length
                && (start..end).step_by(REQUEST_BYTES).all(|at| HARMLESS.contains(&kind(at)))
        };
        !self.0.is_empty() && self.0.is_whole() && self.0.iter().all(is_harmless)
    }
}

/// A mapping has been made at `start`, which may be a ring's.
pub fn note_mapping(process: &mut Process, call: &Call, start: u64) {
    let [_, length, _, flags, _, offset] = call.arguments;
    if offset == REQUESTS && flags as i32 & MAP_SHARED != 0 {
        process.hosted.rings.0.push((start, pages(start, length).end));
    }
}

/// One of [`CALLS`].
#[allow(non_upper_case_globals)]
pub fn before(process: &mut Process, call: &Call) {
    let is_harmless = match call.number {
        _ if process.regions.space.reliance < Reliance::Everything => true,
        // SAFETY: the flags are the third word of `io_uring_params`.
        SYS_io_uring_setup => unsafe { sys::read::<[u32; 3]>(call.arguments[1]) }
            .map_or(true, |[.., flags]| flags & (SQPOLL | NO_MMAP) == 0),
        SYS_io_uring_enter => process.hosted.rings.are_harmless(),
        _ => false,
    };
    if !is_harmless {
        reliance::rely_on(process, Reliance::Files);
    }
}
