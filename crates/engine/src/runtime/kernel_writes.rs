//! Which of the guest's memory the kernel may write during a system call.
//!
//! Invariant: too much may be named, but never too little. The common calls are described exactly,
//! as registers that they do not use often hold addresses of code. Of any other, each argument is
//! taken for a pointer, and those beside it for its length.

use std::ops::Range;

use libc::*;

use super::changes::{MAPPING_CALLS, buffers};
use super::syscall::Call;
use crate::arch::abi::PAGE;
use crate::os::sys;

/// More than any structure of fixed size that the calls below fill.
const STRUCTURE: u64 = 256;
/// The most bytes in an item of an array that any other call fills.
const ITEM: u64 = 32;

fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

/// Takes each of `words` for a pointer.
fn guess(words: &[u64], each: &mut impl FnMut(Range<u64>)) {
    for (index, &start) in words.iter().enumerate() {
        let beside = [index.wrapping_sub(1), index + 1].map(|index| words.get(index));
        let counts = beside.into_iter().flatten().filter(|&&count| count < start.min(1 << 31));
        each(span(start, PAGE + ITEM * counts.max().unwrap_or(&0)));
    }
}

/// The `count` structures of `mmsghdr` at `array`, and all that they point to.
fn messages(array: u64, count: u64, each: &mut impl FnMut(Range<u64>)) {
    const BYTES: u64 = size_of::<mmsghdr>() as u64;
    let count = count.min(UIO_MAXIOV as u64);
    each(span(array, count * BYTES));
    // SAFETY: a header is plain data.
    let read = |index: u64| unsafe { sys::read::<msghdr>(array.wrapping_add(index * BYTES)) }.ok();
    for header in (0..count).map_while(read) {
        each(span(header.msg_name as u64, header.msg_namelen.into()));
        each(span(header.msg_control as u64, header.msg_controllen as u64));
        buffers(header.msg_iov as u64, header.msg_iovlen as u64).for_each(&mut *each);
    }
}

impl Call {
    /// Gives `each` the ranges that the call may write, or may need to be writable.
    #[allow(non_upper_case_globals)]
    pub fn written_ranges(&self, mut each: impl FnMut(Range<u64>)) {
        let each = &mut |range: Range<u64>| {
            if range.start >= PAGE && !range.is_empty() {
                each(range);
            }
        };
        let [first, second, third, fourth, fifth, sixth] = self.arguments;
        let int = |count: u64| u64::from(count as u32);
        let mut structures =
            |starts: &[u64]| starts.iter().for_each(|&at| each(span(at, STRUCTURE)));
        match self.number {
            SYS_madvise if third as i32 == MADV_POPULATE_WRITE => each(span(first, second)),
            number if MAPPING_CALLS.contains(&number) => {}
            SYS_write | SYS_pwrite64 | SYS_writev | SYS_pwritev | SYS_sendto | SYS_sendmsg
            | SYS_open | SYS_openat | SYS_close | SYS_lseek | SYS_fsync | SYS_fdatasync
            | SYS_access | SYS_socket | SYS_connect | SYS_shutdown | SYS_setsockopt
            | SYS_epoll_ctl | SYS_getpid | SYS_getppid | SYS_gettid | SYS_getuid | SYS_geteuid
            | SYS_getgid | SYS_getegid | SYS_kill | SYS_tkill | SYS_tgkill | SYS_pause
            | SYS_rt_sigsuspend | SYS_rt_sigreturn | SYS_sched_yield | SYS_membarrier
            | SYS_fork | SYS_vfork | SYS_execve | SYS_exit | SYS_exit_group
            | SYS_io_uring_enter => {}
            // A futex that is not private must be writable even to be waited on.
            SYS_futex => match second as i32 & !FUTEX_CLOCK_REALTIME ^ FUTEX_PRIVATE_FLAG {
                FUTEX_WAIT | FUTEX_WAKE | FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET => {}
                _ => [first, fifth].into_iter().for_each(|word| each(span(word, 4))),
            },
            SYS_read | SYS_pread64 | SYS_getdents64 | SYS_readlink => each(span(second, third)),
            SYS_getrandom | SYS_getcwd => each(span(first, second)),
            SYS_readlinkat => each(span(third, int(fourth))),
            SYS_recvfrom => {
                structures(&[fifth, sixth]);
                each(span(second, third));
            }
            SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => {
                each(span(second, int(third) * size_of::<epoll_event>() as u64));
            }
            SYS_poll | SYS_ppoll => {
                structures(&[if self.number == SYS_ppoll { third } else { 0 }]);
                each(span(first, int(second) * size_of::<pollfd>() as u64));
            }
            SYS_nanosleep | SYS_clock_gettime | SYS_getrusage | SYS_stat | SYS_fstat
            | SYS_sigaltstack => structures(&[second]),
            SYS_newfstatat | SYS_rt_sigprocmask | SYS_rt_sigaction => structures(&[third]),
            SYS_accept | SYS_accept4 => structures(&[second, third]),
            SYS_wait4 => structures(&[second, fourth]),
            SYS_clock_nanosleep => structures(&[fourth]),
            SYS_statx => structures(&[fifth]),
            SYS_readv | SYS_preadv | SYS_preadv2 | SYS_vmsplice | SYS_process_vm_readv => {
                buffers(second, third).for_each(each);
            }
            SYS_process_vm_writev => buffers(fourth, fifth).for_each(each),
            SYS_recvmsg => messages(second, 1, each),
            SYS_recvmmsg => {
                structures(&[fifth]);
                messages(second, int(third), each);
            }
            SYS_sendmmsg => each(span(second, int(third) * size_of::<mmsghdr>() as u64)),
            // The requests of terminals, with FIONREAD and its like.
            SYS_ioctl if (second >> 8) as u8 == b'T' => structures(&[third]),
            number => {
                guess(&self.arguments, each);
                // These take a structure with further pointers in it.
                let inner = match number {
                    SYS_clone3 | SYS_futex_waitv => first,
                    SYS_bpf => second,
                    SYS_ioctl => third,
                    _ => return,
                };
                let mut words = [0; 32];
                for (word, address) in words.iter_mut().zip((inner..u64::MAX).step_by(8)) {
                    // SAFETY: a plain word.
                    *word = unsafe { sys::read(address) }.unwrap_or(0);
                }
                guess(&words, each);
            }
        }
    }
}
