//! Counts the calling thread, inside the user's own process.
//!
//! The library brackets all its own work with [`pause`], which takes the thread out of the engine.
//! Dropping the [`Paused`] puts it back, if an interval is open. Neither makes a system call.
//!
//! Since no system call is made, signal handlers cannot be wrapped at the start of each interval.
//! They are *adopted* the first time that an interval needs the engine anyway, to translate or for
//! a system call, and given back when it ends. A process that has shown it gets signals adopts
//! them at every start.

use std::arch::asm;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use super::context::Context;
use super::handlers::{self, Action, SIG_IGN};
use super::process::{self, Guard, Process};
use super::sys;
use super::translate::{Gate, Trace};
use crate::{Loss, Totals};

pub(super) static EXPECT_SIGNALS: AtomicBool = AtomicBool::new(false);

/// Cycles between looks for handlers that other threads installed, while an interval translates.
const SCAN_PERIOD: u64 = 400_000;

struct Local {
    totals: Cell<Totals>,
    /// Null if the engine of a `hwtally stat` serves this thread, or none does.
    context: Cell<*mut Context>,
    /// The code that enters the engine, or 0 if the thread has none.
    entry: Cell<u64>,
    open: Cell<u32>,
    pauses: Cell<u32>,
}

/// Returns the thread's context to the pool.
struct AtExit;

thread_local! {
    static LOCAL: Local = const {
        Local {
            totals: Cell::new(Totals::ZERO),
            context: Cell::new(null_mut()),
            entry: Cell::new(0),
            open: Cell::new(0),
            pauses: Cell::new(0),
        }
    };
    static AT_EXIT: AtExit = const { AtExit };
}

/// The thread is outside the engine until this is dropped.
pub struct Paused(PhantomData<*const ()>);

/// Stops counting this thread's work. It costs a few instructions where no interval is open.
#[inline(always)]
pub fn pause() -> Paused {
    let native: u64;
    // SAFETY: natively this sets a register; in the engine it also goes on natively.
    unsafe {
        asm!("movabs r11, {}", const Gate::Leave.value(), out("r11") native,
            options(nostack, preserves_flags));
    }
    if LOCAL.with(|local| local.pauses.replace(local.pauses.get() + 1) == 0 && local.open.get() > 0)
    {
        left(native != 0);
    }
    Paused(PhantomData)
}

/// Brings the totals up to date, once the thread has left the engine.
fn left(was_native: bool) {
    LOCAL.with(|local| {
        if let Some(context) = local.context() {
            context.fold();
        }
        if was_native {
            let loss = local.context().and_then(Context::take_back);
            EXPECT_SIGNALS.fetch_or(loss.is_none(), Ordering::Relaxed);
            local.lose(match local.context() {
                Some(_) => loss.unwrap_or(Loss::LeftByHandler),
                None => local.totals.get().last_loss,
            });
        }
    });
}

/// Where to enter the engine, or 0 to stay out, and the totals to add to.
#[inline]
fn unpaused() -> (u64, *mut Totals) {
    LOCAL.with(|local| {
        local.pauses.set(local.pauses.get() - 1);
        let enters = local.pauses.get() == 0 && local.open.get() > 0;
        (if enters { local.entry.get() } else { 0 }, local.totals.as_ptr())
    })
}

impl Drop for Paused {
    #[inline(always)]
    fn drop(&mut self) {
        let (entry, totals) = unpaused();
        // SAFETY: however it goes, execution continues at the label with only RCX, R11 and the
        // flags changed, and the totals live as long as the thread.
        unsafe {
            asm!("test rsi, rsi", "jz 2f", "lea rcx, [rip + 2f]", "movabs r11, {}", "jmp rsi", "2:",
                const Gate::Enter.value(), in("rsi") entry, in("rdi") totals,
                out("rcx") _, out("r11") _, options(nostack));
        }
    }
}

/// The entry of a thread that another engine serves, reached only if that engine has lost it.
#[unsafe(naked)]
extern "C" fn stay_native() {
    std::arch::naked_asm!("jmp rcx")
}

impl Paused {
    /// Gets the engine ready for this thread. The first call in a process allocates.
    pub fn attach(&self) -> Result<(), Loss> {
        LOCAL.with(|local| {
            if local.entry.get() != 0 {
                return Ok(());
            }
            let (native, mut shadow_stack): (u64, u64);
            shadow_stack = 0;
            // SAFETY: each sets one register; `rdssp` does nothing where there is no shadow stack.
            unsafe {
                asm!("movabs r11, {}", "rdsspq rax", const Gate::Probe.value(),
                    out("r11") native, inout("rax") shadow_stack, options(nostack, preserves_flags));
            }
            if native == 0 {
                local.entry.set(stay_native as *const () as u64);
                return Ok(());
            }
            if shadow_stack != 0 {
                return Err(Loss::ShadowStack);
            }
            process::init(trust_startup_code)?;
            // A thread that is past its destructors could never give the context back.
            AT_EXIT.try_with(|_| ()).map_err(|_| Loss::NoMemory)?;
            let context = Context::acquire(&mut Guard::lock())?;
            context.fold();
            context.client = local.totals.as_ptr();
            (context.state.masking, context.state.intercept_all) = (1, 1);
            local.entry.set(context.stubs.lookup);
            local.context.set(context);
            Ok(())
        })
    }

    /// Opens an interval: the thread is in the engine whenever one is open and it is not paused.
    #[inline]
    pub fn open(&self) {
        LOCAL.with(|local| {
            local.open.set(local.open.get() + 1);
            if EXPECT_SIGNALS.load(Ordering::Relaxed)
                && let Some(context) = local.context().filter(|context| !context.adopted)
            {
                watch_handlers(context, &mut Guard::lock());
            }
        });
    }

    /// Closes an interval. Take its totals afterwards, as closing may find that they are lost.
    #[inline]
    pub fn close(&self) {
        LOCAL.with(|local| {
            local.open.set(local.open.get().saturating_sub(1));
            if local.open.get() == 0
                && let Some(context) = local.context().filter(|context| context.adopted)
            {
                release_handlers(context, &mut Guard::lock());
            }
        });
    }

    /// All that this thread has done in the engine.
    #[inline]
    pub fn totals(&self) -> Totals {
        LOCAL.with(|local| local.totals.get())
    }
}

impl Local {
    #[inline]
    fn context(&self) -> Option<&'static mut Context> {
        // SAFETY: the context is this thread's, and the engine is not using it while paused.
        unsafe { self.context.get().as_mut() }
    }

    fn lose(&self, last_loss: Loss) {
        self.totals.update(|totals| Totals { losses: totals.losses + 1, last_loss, ..totals });
    }
}

impl Drop for AtExit {
    fn drop(&mut self) {
        let _paused = pause();
        LOCAL.with(|local| {
            if let Some(context) = local.context() {
                release_handlers(context, &mut Guard::lock());
                local.entry.set(0);
                local.context.set(null_mut());
                context.busy.store(false, Ordering::Release);
            }
        });
    }
}

/// Marks as fixed the code that can never be unloaded: the objects that the dynamic loader lists
/// up to itself, and the one that holds this function.
fn trust_startup_code(process: &mut Process) {
    struct Walk<'a> {
        process: &'a mut Process,
        at_startup: bool,
    }
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        walk: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the loader describes a loaded object, and `walk` is the one below.
        let (info, walk, loader) =
            unsafe { (&*info, &mut *walk.cast::<Walk>(), libc::getauxval(libc::AT_BASE)) };
        // SAFETY: as above.
        let segments =
            unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        for segment in segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD) {
            let start = info.dlpi_addr + segment.p_vaddr;
            let range = start..start + segment.p_memsz;
            let ours = range.contains(&(visit as *const () as u64));
            if segment.p_flags == libc::PF_R | libc::PF_X && (walk.at_startup || ours) {
                walk.process.regions.add_fixed(range);
            }
        }
        walk.at_startup &= loader != 0 && info.dlpi_addr != loader;
        0
    }
    // SAFETY: the callback fits, and `getauxval` only reads.
    let program = unsafe {
        let mut walk = Walk { process, at_startup: true };
        libc::dl_iterate_phdr(Some(visit), (&raw mut walk).cast());
        libc::getauxval(libc::AT_PHDR)
    };
    // A program at a low address needs no neighbour, and one among the libraries has them anyway.
    if (1 << 40..0x7000_0000_0000).contains(&program) {
        process.place_below = sys::page_down(program) - (16 << 20);
    }
}

/// Adopts the handlers, or now and then looks for new ones.
pub(super) fn watch_handlers(context: &mut Context, process: &mut Process) {
    // SAFETY: only reads the clock.
    let now = unsafe { std::arch::x86_64::_rdtsc() };
    if context.adopted && now.wrapping_sub(context.last_scan) < SCAN_PERIOD {
        return;
    }
    context.last_scan = now;
    scan_handlers(process, true);
    if context.adopted {
        return note_unseen(context, process);
    }
    process.handlers.adopters += 1;
    (context.adopted, context.unseen_handlers) = (true, process.handlers.unseen);
    context.state.intercept_all = 0;
}

pub(super) fn release_handlers(context: &mut Context, process: &mut Process) {
    if std::mem::take(&mut context.adopted) {
        scan_handlers(process, process.handlers.adopters > 1);
        process.handlers.adopters -= 1;
        context.state.intercept_all = 1;
        note_unseen(context, process);
    }
}

fn note_unseen(context: &mut Context, process: &Process) {
    let unseen = process.handlers.unseen;
    // SAFETY: the client's totals outlive its interval.
    if let Some(client) = unsafe { context.client.as_mut() }
        && std::mem::replace(&mut context.unseen_handlers, unseen) != unseen
    {
        (client.losses, client.last_loss) = (client.losses + 1, Loss::UnseenHandler);
    }
}

/// Wraps or unwraps every handler.
fn scan_handlers(process: &mut Process, wrap: bool) {
    use libc::{SIGALRM, SIGIO, SIGPROF, SIGUSR1, SIGUSR2, SIGVTALRM};
    for signal in 1..=64 {
        let found = handlers::rewrite(signal, |action| match wrap {
            true => process.handlers.wrap(signal, action, false).unwrap_or(action),
            false => action.unwrapped(),
        });
        let is_bare = |action: Action| action.handler > SIG_IGN && action == action.unwrapped();
        if found.is_some_and(is_bare) {
            process.note_handler(signal);
            process.handlers.unseen += u64::from(process.handlers.adopters > 0);
            // Nobody handles these just in case.
            if matches!(signal, SIGALRM | SIGVTALRM | SIGPROF | SIGUSR1 | SIGUSR2 | SIGIO | 34..) {
                EXPECT_SIGNALS.store(true, Ordering::Relaxed);
            }
        }
    }
}

/// Ends the trace before a restartable sequence, whose copy the kernel would not restart. One
/// starts by taking the address of its descriptor, which points back to just after that.
pub(super) fn stop_before_rseq(trace: &mut Trace) -> Result<(), Loss> {
    use iced_x86::Code::{Lea_r64_m, Mov_r32_imm32, Mov_rm64_imm32, Mov_rm64_r64};
    let starts_sequence = |index: usize| {
        let instruction = &trace.steps[index].instruction;
        let stored = trace
            .steps
            .get(index + 1)
            .is_none_or(|next| next.has_memory && next.instruction.code() == Mov_rm64_r64);
        let descriptor = match instruction.code() {
            Lea_r64_m if stored && instruction.is_ip_rel_memory_operand() => {
                instruction.memory_displacement64()
            }
            Mov_r32_imm32 if stored => instruction.immediate32().into(),
            Mov_rm64_imm32 => instruction.immediate32to64() as u64,
            _ => return false,
        };
        let points_back = |[version, start, length]: [u64; 3]| {
            version as u32 == 0
                && start.wrapping_sub(instruction.next_ip()) < 32
                && (1..4096).contains(&length)
        };
        // SAFETY: three plain words.
        descriptor >= sys::PAGE
            && descriptor.is_multiple_of(32)
            && unsafe { sys::read::<[u64; 3]>(descriptor) }.is_ok_and(points_back)
    };
    match (0..trace.steps.len()).find(|&index| starts_sequence(index)) {
        Some(0) => return Err(Loss::RestartableSequence),
        Some(index) => trace.truncate(index),
        None => {}
    }
    Ok(())
}
