//! What both hosts need to start and end threads and processes.
//!
//! The engine makes such a call itself, so that the child starts in the engine and on a stack that
//! is its alone.

use super::pool::STACK_BYTES;
use super::syscall::Call;
use super::{Context, Guard, Host, Process};
use crate::arch::switch::{self, Start};
use crate::os::sys::{self, Errno};

impl Call {
    /// The flags, if this starts a thread or process. `None` too if they cannot be read, as the
    /// call will then fail.
    pub fn clone_flags(&self) -> Option<i32> {
        match self.number {
            libc::SYS_fork => Some(0),
            libc::SYS_vfork => Some(libc::CLONE_VM | libc::CLONE_VFORK),
            libc::SYS_clone => Some(self.arguments[0] as i32),
            libc::SYS_clone3 => {
                // SAFETY: the flags are the first word of `clone_args`.
                let flags = unsafe { sys::read::<u64>(self.arguments[0]) };
                flags.ok().map(|flags| flags as i32)
            }
            _ => None,
        }
    }

    /// Makes such a call. The child runs `start` on `stack`.
    ///
    /// # Safety
    /// The stack and the argument must be the child's to use.
    pub unsafe fn spawn<T>(
        &self,
        stack: u64,
        start: Start<T>,
        argument: *mut T,
    ) -> Result<u64, Errno> {
        // SAFETY: the caller's promise.
        sys::from_answer(unsafe {
            switch::clone(self.number as u64, self.arguments, stack, start, argument)
        })
    }
}

impl<H: Host> Context<H> {
    /// The whole of the engine's stack, for a child that has a context of its own.
    pub fn stack_top(&self) -> u64 {
        self.arena.stack_top()
    }

    /// Takes a child that has just started into its cache, at `state.next`, with `stack` for its
    /// stack pointer unless that is 0.
    pub extern "C" fn start_child(&mut self, stack: u64) -> ! {
        extern "C" fn go<H: Host>(context: &mut Context<H>, (): &()) {
            context.go(&mut context.lock(), context.state.next);
        }
        if stack != 0 {
            self.state.set_stack_pointer(stack);
        }
        // SAFETY: the child's stack holds nothing that is still needed.
        unsafe { self.run(go, ()) }
    }

    /// The thread is about to fork.
    pub fn prepare_cache_for_fork(&self, process: &mut Process<H>) {
        process.caches.of(self).cache.before_fork();
    }

    /// The part that a child may use while the parent's frames are above it.
    pub fn lower_stack(&self) -> u64 {
        self.stack_top() - STACK_BYTES / 2
    }

    /// The guest's `exit`, which ends this thread. The context goes back to the pool, unless it
    /// `stays_busy` for another thread to release. Signals must be blocked.
    ///
    /// # Safety
    /// Nothing may use the context afterwards, but that other thread.
    pub unsafe fn exit_thread(&mut self, process: Guard<H>, status: u64, stays_busy: bool) -> ! {
        drop(process);
        self.table.set_computing(false);
        // SAFETY: once the context is free, nothing here touches it or its stack.
        unsafe { switch::exit_thread(self.runtime.pool.busy(self.index), stays_busy, status) }
    }
}
