//! `PAPI_overflow`: the kernel signals the thread each time that a counter passes its threshold.

use std::ffi::{c_int, c_long, c_longlong, c_void};
use std::os::fd::RawFd;
use std::{io, mem, ptr};

use hwtally::internal::embed::{self, pause};

use crate::abi::*;
use crate::boundary::{self, call};
use crate::failure::{Failure, Result};
use crate::library;
use crate::meter::Meter;
use crate::pointers::{NULL, Numbers};
use crate::sets::{self, Plan, Proof};

/// The signal that PAPI uses, and that programs therefore leave to it.
pub fn signal() -> c_int {
    libc::SIGRTMIN() + 2
}

/// Calls `handler` on the set's thread after every `threshold` of `event`, or never if that is 0.
/// A set has one handler, the latest. Either value of `flags` gets the kernel's interrupts.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_overflow(
    set: c_int,
    event: c_int,
    threshold: c_int,
    flags: c_int,
    handler: PAPI_overflow_handler_t,
) -> c_int {
    let invalid = |what| Failure::because(PAPI_EINVAL, what);
    let proof = if threshold == 0 { Proof::Needless } else { Proof::Needed };
    call(|local| {
        sets::change(local, set, proof, |plan, _| {
            let absent = Failure::because(PAPI_ENOEVNT, "the event is not in the set");
            let index = plan.position(event).ok_or(absent)?;
            let threshold =
                u64::try_from(threshold).map_err(|_| invalid("the threshold is negative"))?;
            if flags & !(PAPI_OVERFLOW_FORCE_SW | PAPI_OVERFLOW_HARDWARE) != 0 {
                return Err(invalid("these are not flags of PAPI_overflow"));
            }
            if mem::replace(&mut plan.members[index].threshold, threshold) == 0 && threshold == 0 {
                return Err(invalid("the event has no threshold to remove"));
            }
            if threshold > 0 {
                if index >= c_longlong::BITS as usize {
                    return Err(invalid(
                        "only the first 64 events of a set have a bit in the vector",
                    ));
                }
                plan.handler = Some(handler.ok_or(NULL)?);
            }
            Ok(())
        })
    })
}

/// Lists the positions in the set of up to `*number` events whose bits are in `vector`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_overflow_event_index(
    set: c_int,
    vector: c_longlong,
    indices: Numbers,
    number: Option<&mut c_int>,
) -> c_int {
    call(|local| {
        // Handlers call this, and must not wait for the lock.
        let events = match local.running(set) {
            Some(opened) => opened.meter.length,
            None => library::lock().session()?.sets.get(set)?.plan.members.len(),
        };
        if vector == 0 || events == 0 || indices.is_null() || number.as_deref() == Some(&0) {
            return Err(PAPI_EINVAL.into());
        }
        let set_bits = (0..64).take(events).filter(|index| vector >> index & 1 == 1);
        // SAFETY: `number` is the length of the array.
        unsafe { indices.list(number, set_bits) }
    })
}

/// The counters of one set that interrupt, each with its event's position.
pub struct Alarms {
    counters: Vec<(RawFd, usize)>,
    handler: PAPI_overflow_handler_t,
}

impl Alarms {
    /// Fails if an event with a threshold cannot interrupt.
    pub fn set(meter: &mut Meter, plan: &Plan) -> Result<Self> {
        let mut alarms = Self { counters: Vec::new(), handler: plan.handler };
        alarms.find(meter, plan).map(|()| alarms)
    }

    fn find(&mut self, meter: &mut Meter, plan: &Plan) -> Result {
        self.counters.clear();
        for (index, member) in plan.members.iter().enumerate().filter(|(_, own)| own.threshold > 0)
        {
            let descriptors = embed::descriptors(&mut meter.counter, index);
            if descriptors.is_empty() {
                let what = "cannot overflow: only a single event that the PMU or the kernel counts can; try perf::TASK-CLOCK";
                return Err(Failure::new(PAPI_ENOSUPP, format!("{} {what}", member.name)));
            }
            self.counters.extend(descriptors.into_iter().map(|descriptor| (descriptor, index)));
        }
        Ok(())
    }

    /// Gives each counter of a stopped meter a whole period, and aims its signal at this thread.
    pub fn wind(&mut self, meter: &mut Meter, plan: &Plan) -> Result {
        if !plan.setup.overflows {
            return Ok(());
        }
        // A forked child gets other descriptors.
        self.find(meter, plan)?;
        let wind =
            |&(counter, index): &(RawFd, usize)| wind(counter, plan.members[index].threshold);
        let result = catch_signal().and_then(|()| self.counters.iter().try_for_each(wind));
        result.map_err(|error| {
            Failure::new(PAPI_ESYS, format!("the overflow cannot be set: {error}"))
        })
    }
}

fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wind(counter: RawFd, period: u64) -> io::Result<()> {
    const F_SETSIG: c_int = 10;
    const F_SETOWN_EX: c_int = 15;
    const F_OWNER_TID: c_int = 0;
    const PERF_EVENT_IOC_PERIOD: libc::Ioctl = libc::_IOW::<u64>(b'$' as u32, 4);
    // SAFETY: the descriptor is a counter's, and each pointer is to what its request reads.
    unsafe {
        checked(libc::ioctl(counter, PERF_EVENT_IOC_PERIOD, &period))?;
        checked(libc::fcntl(counter, F_SETOWN_EX, &[F_OWNER_TID, libc::gettid()]))?;
        checked(libc::fcntl(counter, F_SETSIG, signal()))?;
        checked(libc::fcntl(counter, libc::F_SETFL, libc::O_ASYNC))
    }
}

/// The handler stays for good, since a signal may still be on its way when a set stops.
fn catch_signal() -> io::Result<()> {
    // SAFETY: the action is whole, and its handler takes what SA_SIGINFO passes.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        checked(libc::sigaction(signal(), &action, ptr::null_mut()))
    }
}

/// Lets in the signal that `postpone` held back.
#[cold]
pub fn unblock() {
    // SAFETY: the set is valid, and empty when zeroed.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigaddset(&mut signals, signal());
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
    }
}

/// The descriptor that has sent a signal.
fn sender(info: &libc::siginfo_t) -> RawFd {
    #[repr(C)]
    struct Start {
        _number_error_and_code: [c_int; 3],
        _band: c_long,
        descriptor: RawFd,
    }
    // SAFETY: a `siginfo_t` is longer and as aligned, and the kernel fills all of it.
    unsafe { (*ptr::from_ref(info).cast::<Start>()).descriptor }
}

extern "C" fn on_signal(_: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the thread's own `errno`, which the interrupted code may be about to read.
    let errno = unsafe { *libc::__errno_location() };
    if let Some((set, vector, handler)) = hold(info, context) {
        handler(set, address(context), vector, ptr::from_mut(context).cast());
        let _paused = pause();
        // The handler may have stopped the set.
        if let Some(opened) =
            boundary::enter().as_mut().and_then(|inside| inside.local.running(set))
        {
            embed::set_running(&mut opened.meter.counter, true);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

type Handler = extern "C" fn(c_int, *mut c_void, c_longlong, *mut c_void);

/// Finds the set that overflowed, and halts it: a handler that takes longer than the threshold
/// would otherwise be all that ever runs.
fn hold(
    info: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) -> Option<(c_int, c_longlong, Handler)> {
    let _paused = pause();
    let Some(mut inside) = boundary::enter() else {
        postpone(info, context);
        return None;
    };
    inside.local.opened.iter_mut().filter(|opened| opened.is_running()).find_map(|opened| {
        let alarms = &opened.alarms;
        let (_, index) = alarms.counters.iter().find(|(counter, _)| *counter == sender(info))?;
        let found = (opened.handle, 1_i64.checked_shl(*index as u32)?, alarms.handler?);
        embed::set_running(&mut opened.meter.counter, false);
        Some(found)
    })
}

/// Queues the signal again, blocked until the interrupted call is over.
fn postpone(info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    boundary::unblock_on_leaving();
    // SAFETY: both pointers are valid, and a thread may send itself any `siginfo_t`.
    unsafe {
        libc::sigaddset(&mut context.uc_sigmask, signal());
        let info = ptr::from_ref(info);
        libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), libc::gettid(), signal(), info);
    }
}

/// Where the thread was interrupted.
fn address(context: &libc::ucontext_t) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    let address = context.uc_mcontext.gregs[libc::REG_RIP as usize];
    #[cfg(target_arch = "aarch64")]
    let address = context.uc_mcontext.pc;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let (address, _) = (0, context);
    address as *mut c_void
}
