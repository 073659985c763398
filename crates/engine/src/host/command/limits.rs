//! Resource limits, which are meant for the guest and not for the engine.

use libc::{RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_STACK, rlimit};

use crate::os::sys::syscall;

fn get(resource: u32) -> rlimit {
    let mut limit = rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the kernel writes only to the local.
    let _ = unsafe { syscall!(SYS_prlimit64, 0, resource, 0, &raw mut limit) };
    limit
}

fn set(resource: u32, limit: rlimit) -> bool {
    // SAFETY: the kernel only reads the local.
    unsafe { syscall!(SYS_prlimit64, 0, resource, &raw const limit, 0) }.is_ok()
}

/// Calls `work` with the limit on a file's size as high as it may be, and gives it that size.
pub fn with_largest_files<T>(work: impl FnOnce(u64) -> T) -> T {
    let limit = get(RLIMIT_FSIZE as _);
    set(RLIMIT_FSIZE as _, rlimit { rlim_cur: limit.rlim_max, ..limit });
    let result = work(get(RLIMIT_FSIZE as _).rlim_cur);
    set(RLIMIT_FSIZE as _, limit);
    result
}

/// What a hand-over has added to the soft limits on descriptors and on the stack.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Raised([u64; 2]);

impl Raised {
    const RESOURCES: [u32; 2] = [RLIMIT_NOFILE as _, RLIMIT_STACK as _];

    /// Each of these says whether it has made room, which it does only once.
    pub fn for_descriptors(&mut self, count: u64) -> bool {
        self.raise(0, count)
    }

    /// A quarter of the stack is for arguments.
    pub fn for_arguments(&mut self, bytes: u64) -> bool {
        self.raise(1, 4 * bytes)
    }

    fn raise(&mut self, index: usize, by: u64) -> bool {
        let limit = get(Self::RESOURCES[index]);
        let by = by.min(limit.rlim_max - limit.rlim_cur);
        let raised = rlimit { rlim_cur: limit.rlim_cur + by, ..limit };
        let is_raised = self.0[index] == 0 && by > 0 && set(Self::RESOURCES[index], raised);
        self.0[index] += if is_raised { by } else { 0 };
        is_raised
    }

    pub fn lower(self) {
        for (resource, by) in Self::RESOURCES.into_iter().zip(self.0).filter(|&(_, by)| by > 0) {
            let limit = get(resource);
            set(resource, rlimit { rlim_cur: limit.rlim_cur.saturating_sub(by), ..limit });
        }
    }
}
