//! Gives a guest just the memory that its [limits](super::limits) would give it natively.
//!
//! While it asks for memory, the kernel's soft limit is the guest's plus what the engine has. A hard
//! limit from outside the command may leave no room for that. The engine then makes way as soon as
//! the guest would go short: a process with one thread goes on natively, with nothing of the engine
//! left in it.
//!
//! Invariant: a limit is in force only under the lock, so it never holds the engine back.

use std::ops::Range;

use libc::*;

use super::hooks::{Context, Guard, Process};
use super::limits::{self, Kept, MEMORY};
use crate::arch::abi::SYSCALL_BYTES;
use crate::arch::departure;
use crate::fixed::List;
use crate::loss::Loss;
use crate::os::memory::Mapping;
use crate::os::sys::{self, Errno};
use crate::os::{apart, signal};
use crate::runtime::handlers;
use crate::runtime::syscall::Call;

/// The calls that may take more memory.
const GROWING: [c_long; 6] =
    [SYS_mmap, SYS_mremap, SYS_brk, SYS_mprotect, SYS_pkey_mprotect, SYS_shmat];
/// The most that is left for the stack to grow into, as it does that with no call.
const STACK_ROOM: u64 = 64 << 20;
/// With threads the engine cannot make way, so it serves none under a lower hard limit than this.
const FOR_THREADS: u64 = 2 << 30;

/// The bytes that count against each of [`MEMORY`].
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The process that they were measured in.
    process: u32,
    engine: [u64; 2],
    guest: [u64; 2],
}

impl Usage {
    /// With no way to ask, the guest is given too much rather than too little.
    fn measure() -> Self {
        let mut usage = Self { process: sys::pid(), ..Self::default() };
        apart::mark_image();
        let result = apart::each(|area| {
            let sums = if area.is_marked { &mut usage.engine } else { &mut usage.guest };
            let bytes = area.pages.end - area.pages.start;
            *sums = [sums[0] + bytes, sums[1] + if area.is_data { bytes } else { 0 }];
        });
        if result.is_err() { Self { engine: [u64::MAX; 2], guest: [0; 2], ..usage } } else { usage }
    }
}

fn stack_room() -> u64 {
    limits::get(RLIMIT_STACK as _).rlim_cur.min(STACK_ROOM)
}

/// The lowest hard limit on memory.
pub fn ceiling(kept: &Kept) -> u64 {
    let hard = |(kept, resource): (Option<_>, _)| kept.map(|_| limits::get(resource).rlim_max);
    kept.on_memory().into_iter().zip(MEMORY).filter_map(hard).min().unwrap_or(RLIM_INFINITY)
}

/// Fails if the engine has left a new program no room for its stack.
pub fn check_start(kept: &Kept) -> Result<(), Loss> {
    let is_short = || Mapping::new(0, stack_room(), PROT_NONE).is_err();
    if kept.limits_memory() && is_short() { Err(Loss::NoMemory) } else { Ok(()) }
}

/// Fails if the engine should not take the memory for another thread.
pub fn check_thread(process: &Guard) -> Result<(), Loss> {
    let ceiling = ceiling(&process.hosted.limits);
    let is_short = || ceiling < FOR_THREADS || process.arena_bytes() > ceiling / 2;
    if ceiling != RLIM_INFINITY && is_short() { Err(Loss::NoMemory) } else { Ok(()) }
}

/// Whether `call` must be made by [`make`].
pub fn applies(process: &Process, call: &Call) -> bool {
    process.hosted.limits.limits_memory() && GROWING.contains(&call.number)
}

/// Makes the call under the guest's limits. Fails if it was refused for the engine's sake.
#[allow(non_upper_case_globals)]
pub fn make(process: &mut Process, call: &Call) -> Result<Result<u64, Errno>, Loss> {
    let (kept, usage) = (process.hosted.limits.on_memory(), &mut process.hosted.usage);
    let is_refused = |result: Result<u64, Errno>| match call.number {
        SYS_brk => result.is_ok_and(|end| end < call.arguments[0]),
        _ => result == Err(ENOMEM),
    };
    // To measure takes long, and is seldom needed.
    let known = if usage.process == sys::pid() { usage.engine } else { [0; 2] };
    let (result, _) = make_beside(known, kept, call);
    if !is_refused(result) {
        return Ok(result);
    }
    *usage = Usage::measure();
    let (result, is_short) = make_beside(usage.engine, kept, call);
    let [_, length, new_length, flags, ..] = call.arguments;
    let least = match call.number {
        SYS_mmap if flags as i32 & MAP_FIXED == 0 => length,
        SYS_mremap => new_length.saturating_sub(length),
        _ => 0,
    };
    let is_too_much =
        kept[0].is_some_and(|kept| usage.guest[0].saturating_add(least) > kept.rlim_cur);
    if is_refused(result) && is_short && !is_too_much { Err(Loss::NoMemory) } else { Ok(result) }
}

/// Also says whether a hard limit left the guest less than its due, beside the `engine`'s bytes.
fn make_beside(
    engine: [u64; 2],
    kept: [Option<rlimit>; 2],
    call: &Call,
) -> (Result<u64, Errno>, bool) {
    let mut is_short = false;
    let lifted = [0, 1].map(|index| {
        let due = kept[index]?.rlim_cur.saturating_add(engine[index]);
        let lifted = limits::get(MEMORY[index]);
        // The engine's bytes may be too few, so the stack's room is kept whenever it comes near.
        let most = lifted.rlim_max.saturating_sub(if index == 0 { stack_room() } else { 0 });
        is_short |= due > most && lifted.rlim_max != RLIM_INFINITY;
        limits::set(MEMORY[index], rlimit { rlim_cur: due.min(most), ..lifted });
        Some(lifted)
    });
    // SAFETY: it is the guest's own call, which starts no thread.
    let result = unsafe { sys::raw(call.number as u64, &call.arguments) };
    for (resource, lifted) in MEMORY.into_iter().zip(lifted) {
        lifted.inspect(|&lifted| _ = limits::set(resource, lifted));
    }
    (result, is_short)
}

/// The thread is about to make `call` natively and stay so. The kernel must see to its limits from
/// now on. If the engine can make way altogether, this does not return.
pub fn before_detaching(context: &mut Context, call: &Call, loss: Loss) {
    let mut process = context.lock();
    let kept = *Kept::of(context, &mut process);
    if !kept.limits_memory() {
        return kept.give_back([0; 2]);
    }
    let mut areas = List::new();
    if !process.has_one_thread() || list_engine(&mut areas).is_err() {
        return kept.give_back(Usage::measure().engine);
    }
    extern "C" fn resume(_: &mut Context, (): &()) {}
    context.block_signals();
    (1..=64).for_each(|number| _ = signal::rewrite_action(number, handlers::unwrap));
    kept.give_back([0; 2]);
    context.table.set_computing(false);
    drop(process);
    // SAFETY: the process has one thread, and nothing on the engine's stack is needed any more.
    unsafe {
        context.detach(departure::prepare(&areas, call.next - SYSCALL_BYTES), loss);
        context.run(resume, ())
    }
}

/// The start and length of each area that can go.
fn list_engine(areas: &mut List<[u64; 2], { departure::MAX_AREAS }>) -> Result<(), Errno> {
    apart::mark_image();
    apart::each(|area| {
        let Range { mut start, end } = area.pages;
        for needed in departure::needed().into_iter().chain(std::iter::once(end..end)) {
            if area.is_marked && start < needed.start.min(end) {
                areas.push([start, needed.start.min(end) - start]);
            }
            start = start.max(needed.end);
        }
    })
}
