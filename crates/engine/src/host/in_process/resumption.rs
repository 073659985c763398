//! Goes on with the system call that a summons has interrupted, so that the program sees one call.
//!
//! The thread steps back to the call, in the cache. A sleep goes on for the time that is left and a
//! transfer with the bytes that are left. Afterwards the registers are put right.

use libc::*;

use super::hooks::Context;
use super::summons::{self, SIGNAL};
use super::watch;
use crate::arch::Frame;
use crate::arch::abi::SYSCALL_BYTES;
use crate::os::signal;
use crate::os::sys::{self, File, syscall};
use crate::os::task::{self, LastRun, Sleep, Task};

const BILLION: u64 = 1_000_000_000;
const MILLION: u64 = 1_000_000;

/// How a call goes on after a signal.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// It is made again as it was. If it has a time-out, the kernel has brought that up to date.
    Again,
    /// The kernel remembers it, for `restart_syscall`.
    Remembered,
    /// Its second and third arguments are a buffer, of which it may have done a part.
    Remainder,
    /// The kernel forgets how much is left of the time-out at this argument.
    Milliseconds(usize),
    Timespec(usize),
}

#[allow(non_upper_case_globals)]
fn way(number: c_long, arguments: [u64; 6]) -> Option<Way> {
    let timespec = |index| if arguments[index] == 0 { Way::Again } else { Way::Timespec(index) };
    let waits_for_all = |index: usize| arguments[index] as i32 & MSG_WAITALL != 0;
    let unless_timed = |option, way| (!has_time_out(arguments[0], option)).then_some(way);
    Some(match number {
        SYS_clock_nanosleep if arguments[1] as i32 & TIMER_ABSTIME != 0 => Way::Again,
        SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_futex | SYS_restart_syscall => {
            Way::Remembered
        }
        SYS_select | SYS_pselect6 | SYS_ppoll | SYS_pause | SYS_rt_sigsuspend | SYS_wait4
        | SYS_waitid | SYS_flock | SYS_fcntl | SYS_open | SYS_openat | SYS_futex_waitv
        | SYS_msgrcv | SYS_msgsnd | SYS_semop | SYS_mq_timedreceive | SYS_mq_timedsend => {
            Way::Again
        }
        SYS_epoll_wait | SYS_epoll_pwait if (arguments[3] as i32) < 0 => Way::Again,
        SYS_epoll_wait | SYS_epoll_pwait => Way::Milliseconds(3),
        SYS_epoll_pwait2 | SYS_semtimedop => timespec(3),
        SYS_io_getevents if arguments[1] <= 1 => timespec(4),
        SYS_rt_sigtimedwait => {
            // SAFETY: a set is a plain word.
            let awaited = unsafe { sys::read::<u64>(arguments[0]) }.ok()?;
            (awaited & watch::bit(SIGNAL) == 0).then(|| timespec(2))?
        }
        SYS_recvmsg if waits_for_all(2) => return None,
        SYS_recvfrom if waits_for_all(3) && arguments[3] as i32 & MSG_PEEK != 0 => return None,
        SYS_recvfrom if waits_for_all(3) => {
            let is_stream = socket_option(arguments[0], SO_TYPE)[0] == SOCK_STREAM as u64;
            unless_timed(SO_RCVTIMEO, if is_stream { Way::Remainder } else { Way::Again })?
        }
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_accept | SYS_accept4 => {
            unless_timed(SO_RCVTIMEO, Way::Again)?
        }
        SYS_connect => unless_timed(SO_SNDTIMEO, Way::Again)?,
        SYS_write | SYS_sendto => unless_timed(SO_SNDTIMEO, Way::Remainder)?,
        _ => return None,
    })
}

/// Zeroes for a file that is no socket.
fn socket_option(file: u64, option: i32) -> [u64; 2] {
    let (mut value, mut length) = ([0; 2], 16_u32);
    // SAFETY: the kernel writes no more than that length.
    let _ = unsafe {
        syscall!(SYS_getsockopt, file, SOL_SOCKET, option, value.as_mut_ptr(), &raw mut length)
    };
    value
}

fn has_time_out(file: u64, option: i32) -> bool {
    socket_option(file, option) != [0; 2]
}

/// Whether a transfer would block until it has done all.
fn does_all(number: c_long, [file, _, _, flags, ..]: [u64; 6]) -> bool {
    // SAFETY: only asks.
    let mode = unsafe { syscall!(SYS_fcntl, file, F_GETFL) };
    mode.is_ok_and(|mode| mode as i32 & O_NONBLOCK == 0)
        && (number == SYS_write || flags as i32 & MSG_DONTWAIT == 0)
        && File::borrow(file as i32).status().is_ok_and(|file| file.st_mode & S_IFMT != S_IFREG)
}

fn readable(address: u64, length: usize) -> &'static [u8] {
    match sys::readable_prefix(address, length) {
        0 => &[],
        // SAFETY: it is code that the thread is in, or a word that such code reads.
        length => unsafe { std::slice::from_raw_parts(address as *const u8, length) },
    }
}

/// A thread in a call that can be resumed.
#[derive(Clone, Copy)]
pub struct Sleeper {
    sleep: Sleep,
    /// When it went to sleep, if the way of its call needs that.
    since: Option<LastRun>,
    pub run_time: u64,
}

impl Sleeper {
    pub fn new(task: Task, sleep: Sleep, run_time: u64) -> Option<Self> {
        let since = match way(sleep.number, sleep.arguments)? {
            Way::Milliseconds(_) | Way::Timespec(_) => Some(task.last_run()?),
            _ => None,
        };
        Some(Self { sleep, since, run_time })
    }

    /// Only if its call goes on with the arguments that it has.
    pub fn plain(sleep: Sleep, run_time: u64) -> Option<Self> {
        let way = way(sleep.number, sleep.arguments)?;
        matches!(way, Way::Again | Way::Remembered).then_some(Self { sleep, since: None, run_time })
    }

    /// For one that sleeps in a copy of its code.
    pub fn moved_by(mut self, distance: u64) -> Self {
        self.sleep.next = self.sleep.next.wrapping_add(distance);
        self
    }

    /// For the thread itself: at least so many nanoseconds have passed in its call.
    fn slept(&self, sleeps_now: Option<u64>) -> Option<u64> {
        let since = self.since.filter(|since| Some(since.sleeps) == sleeps_now)?;
        let now = || Task::current().last_run().filter(|now| now.cpu == since.cpu);
        let now = now().or_else(|| task::on_cpu(since.cpu, now))?;
        now.nanoseconds.checked_sub(since.nanoseconds)
    }
}

/// A call that is being resumed.
pub struct Resumption {
    /// The instruction after it.
    next: u64,
    /// As the program gave them.
    arguments: [u64; 6],
    /// The bytes that it had transferred.
    done: u64,
    /// The kernel restarts it after a handler that asks for that.
    is_restartable: bool,
    /// It has been made again.
    is_under_way: bool,
    time_left: [u64; 2],
}

impl Resumption {
    /// Whether nothing need be put right after the call that `frame` is about to make.
    pub fn is_plain(&self, frame: &Frame) -> bool {
        frame.call().1 == self.arguments
    }

    fn answer(&self, last: u64) -> u64 {
        match sys::from_answer(last) {
            Ok(more) => self.done + more,
            Err(_) if self.done > 0 => self.done,
            Err(_) => last,
        }
    }
}

/// For a thread that a summons has just reached: what [`start`] needs to know before the thread has
/// waited for anything.
pub fn sleeps_so_far(frame: &Frame) -> Option<u64> {
    let is_interrupted = frame.is_after_call() && sys::from_answer(frame.call().0) == Err(EINTR);
    is_interrupted.then(|| Task::current().last_run())?.map(|now| now.sleeps)
}

/// If the summons has cut a call short, makes `frame` go on with it.
pub fn start(
    context: &mut Context,
    frame: &mut Frame,
    sleeper: Option<Sleeper>,
    sleeps: Option<u64>,
) -> Option<()> {
    let (word, arguments) = frame.call();
    let (next, done, time_left) = (frame.pc, 0, [0; 2]);
    let mut call =
        Resumption { next, arguments, done, is_restartable: false, is_under_way: false, time_left };
    let sleeper = sleeper.filter(|sleeper| sleeper.sleep.stack == frame.stack_pointer());
    if frame.restarts_call() {
        (call.next, call.is_restartable) = (frame.pc + SYSCALL_BYTES, true);
        sleeper.filter(|sleeper| sleeper.sleep.next == call.next)?;
        context.hosted.resumption = Some(call);
        return Some(());
    }
    // The thread may have gone on to another call since it was looked at.
    let sleeper = sleeper
        .filter(|Sleeper { sleep, .. }| (sleep.next, sleep.arguments[0]) == (next, arguments[0]));
    frame.is_after_call().then_some(())?;
    // Any other answer shows that the call was not cut short.
    let may_be_short = sys::from_answer(word).is_ok_and(|done| (1..arguments[2]).contains(&done));
    (may_be_short || sys::from_answer(word) == Err(EINTR)).then_some(())?;
    let seen = sleeper.filter(|sleeper| sleeper.sleep.arguments == arguments);
    let written = || frame.call_number(readable).or(sleeper.map(|sleeper| sleeper.sleep.number));
    let mut number = seen.map(|sleeper| sleeper.sleep.number).or_else(written)?;
    let way = way(number, arguments)?;
    if may_be_short {
        (way == Way::Remainder && (seen.is_some() || does_all(number, arguments))).then_some(())?;
        call.done = word;
    }
    let call = context.hosted.resumption.insert(call);
    let slept = || sleeper.and_then(|sleeper| sleeper.slept(sleeps)).unwrap_or(0);
    let mut rest = arguments;
    match way {
        Way::Again => {}
        Way::Remembered => number = SYS_restart_syscall,
        Way::Remainder => (rest[1], rest[2]) = (rest[1] + call.done, rest[2] - call.done),
        Way::Milliseconds(at) => {
            rest[at] = u64::from(rest[at] as u32).saturating_sub(slept() / MILLION);
        }
        Way::Timespec(at) => {
            // SAFETY: two plain words.
            if let Ok([seconds, nanoseconds]) = unsafe { sys::read::<[u64; 2]>(rest[at]) } {
                let whole = seconds.saturating_mul(BILLION).saturating_add(nanoseconds);
                let left = whole.saturating_sub(slept());
                call.time_left = [left / BILLION, left % BILLION];
                rest[at] = call.time_left.as_ptr() as u64;
            }
        }
    }
    frame.set_call(number as u64, rest);
    frame.pc -= SYSCALL_BYTES;
    Some(())
}

/// The thread is about to make a system call. Says whether it is the resumed one, whose block has
/// then been counted, as it was for a thread that fell asleep in the cache.
pub fn before_call(context: &mut Context) -> bool {
    let call = context.hosted.resumption.as_mut();
    call.is_some_and(|call| !std::mem::replace(&mut call.is_under_way, true))
}

/// The thread is about to go on at `pc`, so the resumed call may have returned.
pub fn before_block(context: &mut Context, pc: u64) {
    if let Some(call) = context.hosted.resumption.take_if(|call| call.next == pc) {
        context.state.set_call(call.answer(context.state.answer()), call.arguments);
    }
}

/// A summons has found the thread in the cache, where a resumed call may just have returned.
pub fn undo(context: &mut Context, frame: &mut Frame) {
    if let Some(call) = context.hosted.resumption.take_if(|call| call.next == frame.pc) {
        frame.set_call(call.answer(frame.call().0), call.arguments);
    }
}

/// A handler for `signal` is about to run. To the program the thread has been in its call all
/// along, so that is interrupted even if it has not been made again yet.
pub fn interrupt(context: &mut Context, frame: &mut Frame, signal: i32) {
    let Some(call) = context.hosted.resumption.take() else { return };
    summons::announce(context.hosted.seat());
    let restarts = |action: crate::arch::Action| action.flags as i32 & SA_RESTART != 0;
    let last = if frame.pc == call.next {
        frame.call().0
    } else if call.is_restartable && signal::swap_action(signal, None).is_ok_and(restarts) {
        return;
    } else {
        sys::to_answer(Err(EINTR))
    };
    frame.set_call(call.answer(last), call.arguments);
    frame.pc = call.next;
}
