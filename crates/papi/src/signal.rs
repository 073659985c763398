//! The system calls behind the overflow signal.

use std::ffi::{c_int, c_long, c_void};
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr};

pub type Handler = extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);

/// The signal that PAPI uses for overflows, and that programs therefore avoid.
pub fn number() -> c_int {
    libc::SIGRTMIN() + 2
}

fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Makes a perf counter signal the calling thread after every `period` events.
pub fn arm(counter: RawFd, period: u64) -> io::Result<()> {
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;
    const PERF_EVENT_IOC_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);
    // SAFETY: the descriptor is a counter's, and each pointer is to what its request reads.
    unsafe {
        checked(libc::ioctl(counter, PERF_EVENT_IOC_PERIOD, &period))?;
        checked(libc::fcntl(counter, F_SETOWN_EX, &[F_OWNER_TID, libc::gettid()]))?;
        checked(libc::fcntl(counter, F_SETSIG, number()))?;
        checked(libc::fcntl(counter, libc::F_SETFL, libc::O_ASYNC))
    }
}

/// Signals the thread that started it after each millisecond of its CPU time, or at the kernel's
/// next tick. It never interrupts a system call that waits.
pub struct Timer {
    id: libc::timer_t,
    /// A forked child has none of its parent's timers, and may use their ids again.
    process: u32,
}

impl Timer {
    pub fn start() -> io::Result<Self> {
        // SAFETY: the structures may be zero, and each pointer is to what its call reads or writes.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, number());
            event.sigev_notify_thread_id = libc::gettid();
            let mut id = ptr::null_mut();
            checked(libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut id))?;
            let timer = Self { id, process: std::process::id() };
            let mut period: libc::itimerspec = mem::zeroed();
            (period.it_value.tv_nsec, period.it_interval.tv_nsec) = (1_000_000, 1_000_000);
            checked(libc::timer_settime(id, 0, &period, ptr::null_mut())).map(|()| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: the timer exists.
            unsafe { libc::timer_delete(self.id) };
        }
    }
}

/// Sends the signal to this thread.
pub fn raise() {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(number()) };
}

/// Installs the handler. It is never removed, since a signal may still be pending when a set stops.
pub fn install(handler: Handler) -> io::Result<()> {
    static WAS_INSTALLED: AtomicBool = AtomicBool::new(false);
    hwtally::embed::claim_signal(number());
    // SAFETY: the action is whole, and its handler takes what SA_SIGINFO passes.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        checked(libc::sigaction(number(), ptr::null(), &mut action))?;
        // Setting it again would cost other threads the counts that the engine keeps for them. Its
        // address tells nothing, as the engine puts its own there meanwhile.
        let is_handled = ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction);
        if WAS_INSTALLED.swap(true, Relaxed) && is_handled {
            return Ok(());
        }
        action = mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        checked(libc::sigaction(number(), &action, ptr::null_mut()))
    }
}

/// Queues the signal again, and keeps it blocked after the handler returns, until `unblock`.
pub fn defer(info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: both pointers are valid, and a thread may send itself any `siginfo_t`.
    unsafe {
        libc::sigaddset(&mut context.uc_sigmask, number());
        let info = ptr::from_ref(info);
        libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), libc::gettid(), number(), info);
    }
}

/// Unblocks the signal that `defer` queued.
#[cold]
pub fn unblock() {
    // SAFETY: the set is valid, and empty when zeroed.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigaddset(&mut signals, number());
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
    }
}

/// The descriptor that has sent a signal. `None` for a `Timer` and for `raise`.
pub fn sender(info: &libc::siginfo_t) -> Option<RawFd> {
    #[repr(C)]
    struct Start {
        _number_error_and_code: [c_int; 3],
        _band: c_long,
        descriptor: RawFd,
    }
    // SAFETY: a `siginfo_t` is longer and as aligned, and the kernel fills all of it.
    (info.si_code > 0).then(|| unsafe { (*ptr::from_ref(info).cast::<Start>()).descriptor })
}

/// Where the thread was interrupted.
pub fn address(context: &libc::ucontext_t) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    let address = context.uc_mcontext.gregs[libc::REG_RIP as usize];
    #[cfg(target_arch = "aarch64")]
    let address = context.uc_mcontext.pc;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let (address, _) = (0, context);
    address as *mut c_void
}
