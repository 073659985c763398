//! What must happen before Rust's runtime changes the process.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// A bit for each standard stream that was closed, and [`PIPE_IGNORED`].
static INHERITED: AtomicU8 = AtomicU8::new(0);
const PIPE_IGNORED: u8 = 1 << 3;

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        // SAFETY: nothing else has run yet, and the other calls only ask.
        unsafe {
            hwtally::command::take_over();
            let mut pipe: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut pipe);
            let ignored = if pipe.sa_sigaction == libc::SIG_IGN { PIPE_IGNORED } else { 0 };
            let closed = (0..3).filter(|&stream| libc::fcntl(stream, libc::F_GETFD) < 0);
            INHERITED.store(closed.fold(ignored, |bits, stream| bits | 1 << stream), Relaxed);
        }
    }
    before_main
};

/// Between fork and exec, gives the command what this process was started with: the runtime opens
/// `/dev/null` on closed streams, and ignores SIGPIPE.
pub fn restore_in_child() {
    let inherited = INHERITED.load(Relaxed);
    // SAFETY: both calls are safe after a fork, and nothing uses the streams before the exec.
    unsafe {
        let pipe = if inherited & PIPE_IGNORED != 0 { libc::SIG_IGN } else { libc::SIG_DFL };
        libc::signal(libc::SIGPIPE, pipe);
        (0..3)
            .filter(|stream| inherited & 1 << stream != 0)
            .for_each(|stream| _ = libc::close(stream));
    }
}

/// Calls `work`, on another thread if `ulimit -s` leaves this one too little stack. That limit is
/// meant for the command, and stays as it is.
pub fn with_enough_stack<T: Send + 'static>(work: fn() -> T) -> T {
    const ENOUGH: usize = 2 << 20;
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) };
    if limit.rlim_cur < ENOUGH as libc::rlim_t
        && let Ok(thread) = std::thread::Builder::new().stack_size(2 * ENOUGH).spawn(work)
    {
        return thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
    work()
}
