//! The default action of a signal that writes a core file, which must show the guest.
//!
//! The kernel records each thread as it finds it. So the one that crashes first has the others
//! *parked*: put to sleep for good, with the guest's registers in place.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::syscall::{Call, Outcome};
use super::{Context, Host, Runtime, handlers};
use crate::arch::abi::SYSCALL_BYTES;
use crate::arch::{Action, Frame, parking};
use crate::fixed::Text;
use crate::os::memory::Mapping;
use crate::os::signal::{self, DUMPING, RAISED, SIG_DFL};
use crate::os::sys::{self, File, syscall};
use crate::os::{apart, seccomp};

/// The signal that parks a thread: one of the C library's own, which it lets no program block.
const PARK: i32 = 33;
/// How often to look for threads that are not parked yet, and how many milliseconds apart.
const ROUNDS: u32 = 500;
const PAUSE: i64 = 2;

/// The process that is parking its threads. Another may share its memory.
static CRASHING: AtomicU32 = AtomicU32::new(0);
static PARKED: AtomicU32 = AtomicU32::new(0);

/// Dies of `signal`, with the state in `frame`. The thread was in the engine if it has a `context`.
///
/// # Safety
/// The kernel must have built the frame for this thread, whose signals are blocked.
pub unsafe fn crash<H: Host>(
    frame: &mut Frame,
    signal: i32,
    context: Option<&mut Context<H>>,
) -> ! {
    let pid = sys::pid();
    // SAFETY: the caller's promise. The signal stays blocked until the frame is restored.
    unsafe {
        let is_fault = RAISED.contains(&signal) && (*frame.info()).code > 0;
        if pid == 1 && !is_fault && signal != PARK {
            spare(frame, context);
        }
        if !get_ready::<H>(signal) {
            park(frame);
        }
        let _ = syscall!(SYS_rt_tgsigqueueinfo, pid, sys::tid(), signal, frame.info());
        frame.mask = !(1 << (signal - 1));
        frame.restore()
    }
}

/// The guest's `tgkill`. One by which a thread ends its process, as in `abort`, is made natively:
/// a handler on a small stack may have left no room for another frame.
pub fn signal_thread<H: Host>(context: &mut Context<H>, call: &Call) -> Outcome {
    extern "C" fn resume<H: Host>(_: &mut Context<H>, (): &()) {}

    let [pid, tid, signal, ..] = call.arguments.map(|argument| argument as i32);
    let is_default = |action| handlers::unwrap(action).handler == SIG_DFL;
    if !DUMPING.contains(&signal)
        || pid == 1
        || [pid, tid] != [sys::pid(), sys::tid()].map(u32::cast_signed)
    {
        return Outcome::Proceed;
    }
    context.block_signals();
    let bit = 1 << (signal - 1);
    if context.state.mask & bit != 0
        || !signal::swap_action(signal, None).is_ok_and(is_default)
        || !get_ready::<H>(signal)
    {
        return Outcome::Proceed;
    }
    context.table.set_computing(false);
    (context.state.next, context.state.mask) = (call.next - SYSCALL_BYTES, !bit);
    // SAFETY: the engine's stack starts afresh at each exit.
    unsafe { context.run(resume, ()) }
}

/// Makes `signal` fatal and the process fit for its core file, unless another thread is doing so.
fn get_ready<H: Host>(signal: i32) -> bool {
    if sys::limit(libc::RLIMIT_CORE as _).is_ok_and(|limit| limit > 0) {
        apart::mark_image();
        let pid = sys::pid();
        if seccomp::is_in_force() {
            // It might kill for the calls that parking takes.
        } else if CRASHING.swap(pid, AcqRel) == pid {
            return false;
        } else {
            H::runtime().into_iter().for_each(park_others);
        }
    }
    let _ = signal::swap_action(signal, Some(&Action::default()));
    true
}

/// The first process of a namespace ignores a signal that it has no handler for.
unsafe fn spare<H: Host>(frame: &mut Frame, context: Option<&mut Context<H>>) -> ! {
    if let Some(context) = context {
        context.table.set_computing(true);
        if let Err(loss) = frame.lead_into_cache(&mut context.state, &context.stubs) {
            context.detach(frame.pc, loss);
        }
    }
    // SAFETY: the caller of `crash` has given up this stack.
    unsafe { frame.restore() }
}

fn park_others<H: Host>(runtime: &'static Runtime<H>) {
    let (pid, own) = (sys::pid(), sys::tid());
    let others = || runtime.host.threads().filter(move |&tid| tid != own);
    let action = runtime.lock().handlers.wrap_default(PARK, Action::default());
    if !action.is_ok_and(|action| signal::swap_action(PARK, Some(&action)).is_ok()) {
        return;
    }
    PARKED.store(0, Release);
    for round in 0..ROUNDS {
        // Signals of this kind pile up, so later rounds only look, but for a few.
        let signal = if round % 64 == 0 { PARK } else { 0 };
        // SAFETY: touches no memory.
        let exists = |&tid: &u32| unsafe { syscall!(SYS_tgkill, pid, tid, signal) }.is_ok();
        let count = others().filter(exists).count() as u32;
        if count <= PARKED.load(Acquire) && !others().any(is_awake) {
            return;
        }
        sys::wait(&CRASHING, pid, PAUSE);
    }
}

/// Whether a thread is seen not to have reached its last system call yet.
fn is_awake(tid: u32) -> bool {
    let path = Text::<48>::format(format_args!("/proc/self/task/{tid}/syscall"));
    let asleep = Text::<8>::format(format_args!("{} ", parking::CALL));
    let mut call = [0; 8];
    let file = File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC);
    file.and_then(|file| file.read_at(&mut call, 0)).is_ok() && !call.starts_with(asleep.bytes())
}

unsafe fn park(frame: &Frame) -> ! {
    // SAFETY: these are plain bytes.
    let is_syscall = |address| unsafe { sys::read(address) } == Ok(parking::SYSCALL);
    let in_call = frame.last_syscall().filter(|&address| is_syscall(address));
    let parked =
        in_call.map(|call| frame.asleep_at(call)).or_else(|| Some(frame.asleep_above(stub()?)));
    PARKED.fetch_add(1, AcqRel);
    if let Some(mut parked) = parked {
        parked.mask = u64::MAX;
        // SAFETY: the caller of `crash` has given up this stack.
        unsafe { parked.restore() }
    }
    loop {
        // SAFETY: only sleeps.
        let _ = unsafe { sys::raw(parking::CALL, &[]) };
    }
}

/// A copy of [`parking::STUB`] that is in the core file.
fn stub() -> Option<u64> {
    let memory = Mapping::data(parking::STUB.len() as u64).ok()?;
    memory.make_tail_executable(memory.length()).ok()?;
    // SAFETY: the memory is ours, and has room.
    unsafe {
        (memory.start() as *mut u8).copy_from(parking::STUB.as_ptr(), parking::STUB.len());
        syscall!(SYS_madvise, memory.start(), memory.length(), libc::MADV_DODUMP).ok()?;
    }
    Some(memory.leak())
}
