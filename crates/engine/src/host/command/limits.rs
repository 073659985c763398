//! Resource limits, which are meant for the guest and not for the engine.
//!
//! So the engine *keeps* the guest's limits on memory, and a low one on descriptors. The kernel's
//! hard limit stays as high as it was, and the guest is told what it has set.

use std::ffi::c_long;

use libc::{
    RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_STACK, rlimit,
};

use super::hooks::{Context, Guard, Process};
use crate::os::seccomp;
use crate::os::sys::{self, Errno, syscall};
use crate::runtime::syscall::{Call, Outcome};

pub const CALLS: &[c_long] = &[libc::SYS_getrlimit, libc::SYS_setrlimit, libc::SYS_prlimit64];
/// All addresses, and the private ones that can be written.
pub const MEMORY: [u32; 2] = [RLIMIT_AS as _, RLIMIT_DATA as _];
const KEPT: [u32; 3] = [MEMORY[0], MEMORY[1], RLIMIT_NOFILE as _];
/// A hard limit below this may leave no descriptors for a hand-over.
const FEW_DESCRIPTORS: u64 = 64;
const NONE: rlimit = rlimit { rlim_cur: RLIM_INFINITY, rlim_max: RLIM_INFINITY };

pub fn get(resource: u32) -> rlimit {
    let mut limit = NONE;
    // SAFETY: the kernel writes only to the local.
    let _ = unsafe { syscall!(SYS_prlimit64, 0, resource, 0, &raw mut limit) };
    limit
}

pub fn set(resource: u32, limit: rlimit) -> bool {
    // SAFETY: the kernel only reads the local.
    unsafe { syscall!(SYS_prlimit64, 0, resource, &raw const limit, 0) }.is_ok()
}

/// Raises the kernel's limit as far as it may.
fn lift(resource: u32) {
    if !set(resource, NONE) {
        let rlim_max = get(resource).rlim_max;
        set(resource, rlimit { rlim_cur: rlim_max, rlim_max });
    }
}

/// The guest's limit on each of [`KEPT`], or [`NONE`] where the kernel's is the guest's.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kept([rlimit; 3]);

impl Default for Kept {
    fn default() -> Self {
        Self([NONE; _])
    }
}

impl Kept {
    /// The calling thread's. A `vfork` child has limits of its own, in its parent's memory.
    pub fn of<'a>(context: &'a mut Context, process: &'a mut Process) -> &'a mut Self {
        match context.hosted.is_vfork_child {
            true => context.hosted.limits.get_or_insert(process.hosted.limits),
            false => &mut process.hosted.limits,
        }
    }

    fn get(&self, index: usize) -> Option<rlimit> {
        Some(self.0[index]).filter(|limit| limit.rlim_cur != RLIM_INFINITY)
    }

    /// Those of [`MEMORY`].
    pub fn on_memory(&self) -> [Option<rlimit>; 2] {
        [0, 1].map(|index| self.get(index))
    }

    pub fn limits_memory(&self) -> bool {
        self.on_memory().iter().any(Option::is_some)
    }

    /// Takes over the limits on memory that were set from outside, and lifts the kernel's.
    pub fn adopt(&mut self) {
        for (index, resource) in MEMORY.into_iter().enumerate() {
            self.0[index] = self.get(index).unwrap_or_else(|| get(resource));
            self.get(index).inspect(|_| lift(resource));
        }
    }

    /// Hands them to the kernel, for code that runs natively beside so many `bytes` of the engine's.
    pub fn give_back(&self, bytes: [u64; 2]) {
        for (index, resource) in KEPT.into_iter().enumerate() {
            let Some(kept) = self.get(index) else { continue };
            let (more, most) = (bytes.get(index).unwrap_or(&0), get(resource).rlim_max);
            let add = |limit: u64| limit.saturating_add(*more).min(most);
            set(resource, rlimit { rlim_cur: add(kept.rlim_cur), rlim_max: add(kept.rlim_max) });
        }
    }

    /// The guest sets a limit.
    fn change(&mut self, index: usize, new: rlimit) -> Result<(), Errno> {
        let (resource, real) = (KEPT[index], get(KEPT[index]));
        if new.rlim_cur > new.rlim_max {
            return Err(libc::EINVAL);
        } else if self.get(index).is_some_and(|old| new.rlim_max > old.rlim_max) && !may_raise() {
            return Err(libc::EPERM);
        }
        let is_memory = MEMORY.contains(&resource);
        let is_kept = match is_memory {
            true => new.rlim_cur != RLIM_INFINITY,
            false => new.rlim_max < FEW_DESCRIPTORS,
        };
        let rlim_max = if is_kept { new.rlim_max.max(real.rlim_max) } else { new.rlim_max };
        let limit = rlimit { rlim_cur: if is_memory { rlim_max } else { new.rlim_cur }, rlim_max };
        // SAFETY: the kernel only reads the local.
        unsafe { syscall!(SYS_prlimit64, 0, resource, &raw const limit, 0) }?;
        self.0[index] = if is_kept { new } else { NONE };
        Ok(())
    }
}

/// Whether this thread may raise a hard limit.
fn may_raise() -> bool {
    const VERSION: u32 = 0x2008_0522;
    const CAP_SYS_RESOURCE: u32 = 24;
    let (mut header, mut sets) = ([VERSION, 0], [0_u32; 6]);
    // SAFETY: the kernel writes inside the two, and the effective set comes first.
    let _ = unsafe { syscall!(SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) };
    sets[0] >> CAP_SYS_RESOURCE & 1 != 0
}

/// One of [`CALLS`].
pub fn intercept(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
    let [first, second, third, fourth, ..] = call.arguments;
    let (target, resource, new, old) = match call.number {
        libc::SYS_getrlimit => (0, first, 0, second),
        libc::SYS_setrlimit => (0, first, second, 0),
        _ => (first as u32, second, third, fourth),
    };
    let index = KEPT.iter().position(|&kept| kept == resource as u32);
    let is_own = || target == 0 || target == sys::pid() || target == sys::tid();
    let Some(index) = index.filter(|_| new | old != 0 && is_own()) else { return Outcome::Proceed };
    let kept = Kept::of(context, &mut process);
    let may_keep = || seccomp::allows(libc::SYS_prlimit64, &[0, resource, new, old]);
    if new == 0 && kept.get(index).is_none() || !may_keep() {
        return Outcome::Proceed;
    }
    let before = kept.get(index).unwrap_or_else(|| get(KEPT[index]));
    // SAFETY: a limit is plain numbers; and the kernel tells whether `old` can be written.
    let mut answer = || unsafe {
        if new != 0 {
            kept.change(index, sys::read(new)?)?;
        }
        if old != 0 {
            syscall!(SYS_prlimit64, 0, resource, 0, old)?;
            (old as *mut rlimit).write_unaligned(before);
        }
        Ok(0)
    };
    Outcome::Done(answer())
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
    pub fn for_descriptors(&mut self) -> bool {
        self.raise(0, RLIM_INFINITY)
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
