//! Signals. The kernel delivers them as it would natively; the engine then rewrites the frame so
//! that it shows the guest, corrects the counts, and runs the handler in the cache.

use std::arch::asm;

use super::context::{Context, State};
use super::handlers::{self, Action, FAULTS, SIG_DFL, Thunk};
use super::process::{Guard, Process};
use crate::Loss;
use crate::arch::x86::asm::{R8, R11, RAX, RCX, RDI, RDX, RSI, RSP};
use crate::arch::x86::shadow_stack;
use crate::arch::x86::stubs::EARLY;
use crate::arch::x86::{Entry, Point, emit};
use crate::counts::ledger;
use crate::os::sys::{self, syscall};

const TRAP_FLAG: u64 = 1 << 8;
const DIRECTION_FLAG: u64 = 1 << 10;
const RESUME_FLAG: u64 = 1 << 16;
/// The code segment of 64-bit programs.
const USER_CS: u16 = 0x33;
/// Where the kernel keeps each register, by its number.
const SLOTS: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

/// The kernel's `ucontext`. In a frame, the return address is before it and `siginfo` after.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    _header: [u64; 5],
    registers: [u64; 16],
    rip: u64,
    flags: u64,
    code_segment: u16,
    _rest: [u16; 55],
    _mask: u64,
}

const _: () = assert!(size_of::<Frame>() == 0x130);

/// The start of the kernel's `siginfo`, for a fault.
#[repr(C)]
struct Info {
    signal: i32,
    _errno: i32,
    code: i32,
    address: u64,
}

impl Frame {
    fn register(&self, reg: usize) -> u64 {
        self.registers[SLOTS[reg]]
    }

    fn all_registers(&self) -> [u64; 16] {
        SLOTS.map(|slot| self.registers[slot])
    }

    fn set_registers(&mut self, registers: &[u64; 16]) {
        for (slot, value) in SLOTS.into_iter().zip(registers) {
            self.registers[slot] = *value;
        }
    }

    fn info(&mut self) -> *mut Info {
        std::ptr::from_mut(self).wrapping_add(1).cast()
    }

    /// With several signals pending, the kernel stacks their frames before any handler runs. This
    /// is the frame below, and its thunk.
    fn below(&self) -> Option<(&'static mut Frame, &'static Thunk)> {
        let [rsp, rdx, r8] = [RSP, RDX, R8].map(|reg| self.register(reg));
        let thunk = Thunk::entered(self.rip, rsp, rdx, r8)?;
        // SAFETY: the kernel has just built a frame there.
        Some((unsafe { &mut *((rsp + 8) as *mut Frame) }, thunk))
    }

    /// Changes `registers` to those with which this frame's handler starts.
    fn handler_registers(&mut self, signal: i32, registers: &mut [u64; 16]) {
        let frame = std::ptr::from_mut(self) as u64;
        (registers[RDI], registers[RSI], registers[RDX]) =
            (signal as u64, self.info() as u64, frame);
        (registers[RAX], registers[RSP]) = (0, frame - 8);
    }
}

#[derive(Clone, Copy)]
struct Arrival {
    frame: *mut Frame,
    thunk: &'static Thunk,
    /// The mask for the handler.
    mask: u64,
}

/// Called by every thunk, on the handler's stack and with signals blocked. Returns if the handler
/// is to run natively.
pub extern "C" fn arrive(frame: &mut Frame, thunk: &'static Thunk, mask: u64) {
    let mut first = &*frame;
    let mut first_signal = thunk.signal;
    while let Some((below, thunk)) = first.below() {
        (first, first_signal) = (below, thunk.signal);
    }
    if let Some(context) = Context::interrupted_by(first, first_signal) {
        // SAFETY: it is this thread's context, and the handler's stack holds nothing of ours.
        unsafe { context.run(deliver, Arrival { frame, thunk, mask }) }
    }
    if thunk.action.handler == SIG_DFL {
        crash(frame, thunk.signal);
    }
    if let Some(ledger) = ledger::current() {
        ledger.lose(Loss::LeftByHandler);
    }
    sys::swap_mask(mask);
}

extern "C" fn deliver(context: &mut Context, arrival: &Arrival) {
    let Arrival { frame, thunk, mask } = *arrival;
    // SAFETY: the kernel has just built the frame.
    let frame = unsafe { &mut *frame };
    let mut process = Guard::lock();
    process.handlers.adoption.note_delivery(thunk.action.handler);

    // Each frame but the first shows the start of the handler below it, as it would natively.
    let (mut first, mut first_thunk) = (&mut *frame, thunk);
    let mut fatal = (thunk.action.handler == SIG_DFL).then_some((&raw mut *first, thunk.signal));
    while let Some((below, thunk)) = first.below() {
        let mut registers = first.all_registers();
        below.handler_registers(thunk.signal, &mut registers);
        first.set_registers(&registers);
        first.rip = thunk.action.handler;
        if thunk.action.handler == SIG_DFL {
            fatal = Some((&raw mut *below, thunk.signal));
        }
        (first, first_thunk) = (below, thunk);
    }
    context.show_guest(&mut process, first, first_thunk.signal);
    context.table.set_computing(fatal.is_none());
    if let Some((frame, signal)) = fatal {
        drop(process);
        // SAFETY: one of the frames above.
        crash(unsafe { &mut *frame }, signal);
    }
    if !context.placement.leaves && FAULTS.contains(&thunk.signal) {
        // SA_RESETHAND may have brought the default back.
        watch_for_crash(&mut process, thunk.signal);
    }

    context.state.registers = frame.all_registers();
    frame.handler_registers(thunk.signal, &mut context.state.registers);
    context.state.flags = frame.flags & !(TRAP_FLAG | DIRECTION_FLAG | RESUME_FLAG);
    context.state.mask = mask;
    context.reset_vectors();
    context.go(&mut process, thunk.action.handler, Entry::Direct);
}

/// Wraps the default action of a fault, so that a crash counts just what was done.
pub fn watch_for_crash(process: &mut Process, signal: i32) {
    handlers::rewrite(signal, |action| {
        process.handlers.wrap(signal, action, true).unwrap_or(action)
    });
}

/// Dies of `signal`, with the state in `frame`.
fn crash(frame: &mut Frame, signal: i32) -> ! {
    let _ = Action::swap(signal, Some(&Action::default()));
    // SAFETY: the signal stays blocked until the frame is restored, and then it is fatal.
    unsafe {
        let _ = syscall!(SYS_rt_tgsigqueueinfo, sys::pid(), sys::tid(), signal, frame.info());
        restore(frame)
    }
}

/// `rt_sigreturn`: restores the registers and the mask at one stroke.
///
/// # Safety
/// What is on the stack now is abandoned.
unsafe fn restore(frame: &Frame) -> ! {
    // SAFETY: the caller's promise.
    unsafe {
        shadow_stack::unwind_to_signal();
        asm!("mov rsp, {}", "syscall", "ud2", in(reg) frame, in("rax") libc::SYS_rt_sigreturn,
            options(noreturn));
    }
}

/// The guest's `rt_sigreturn`. Returns if the frame cannot be read, which the kernel will punish.
pub fn sigreturn(context: &mut Context, process: Guard) {
    // SAFETY: a frame is plain data.
    let Ok(mut frame) = (unsafe { sys::read::<Frame>(context.state.registers[RSP]) }) else {
        return;
    };
    context.block_signals();
    context.state.registers = frame.all_registers();
    if frame.flags & TRAP_FLAG != 0 {
        context.detach(frame.rip, Loss::SingleStepping);
    } else if frame.code_segment != USER_CS {
        context.detach(frame.rip, Loss::Instruction);
    } else {
        // As by an indirect jump, since the code may be readable only with the frame's keys.
        let mut registers = context.state.registers;
        [RCX, R11].into_iter().for_each(|reg| context.state.spills[reg] = registers[reg]);
        registers[RCX] = std::mem::replace(&mut frame.rip, context.stubs.lookup);
        frame.set_registers(&registers);
    }
    drop(process);
    // SAFETY: the engine's stack starts afresh at each exit.
    unsafe { restore(&frame) }
}

impl Context {
    /// The context whose guest `frame` shows.
    fn interrupted_by(frame: &Frame, signal: i32) -> Option<&'static mut Context> {
        if let Some(context) = Self::holding(frame.rip) {
            let in_engine = context.stubs.blocked..context.stubs.late_loaded;
            return (!in_engine.contains(&frame.rip)).then_some(context);
        }
        // The very instruction at which the thread detached may have faulted.
        FAULTS.contains(&signal).then(Self::all)?.find(|context| {
            context.detached().is_some()
                && frame.rip == context.state.next
                && frame.all_registers() == context.state.registers
                && context.tid == sys::tid()
        })
    }

    /// Makes `frame` show the guest, and the counts agree with it.
    fn show_guest(&mut self, process: &mut Process, frame: &mut Frame, signal: i32) {
        let (mut registers, mut address) = (frame.all_registers(), frame.rip);
        let (state, stubs) = (&self.state, &self.stubs);
        let resuming = (stubs.late_loaded..=stubs.go).contains(&address);
        if resuming || (stubs.early_saved..stubs.blocked).contains(&address) {
            EARLY.into_iter().for_each(|reg| registers[reg] = state.registers[reg]);
        }
        // Roll forward into the fragment, or back to the jump that left it.
        let leaving = (stubs.leave..stubs.blocked).contains(&address);
        if resuming {
            address = state.next;
        } else if let Some(routine) = self.draining_routine().filter(|_| leaving) {
            address = routine;
        } else if leaving && state.exit != State::MISSED {
            address = self.cache.exit(state.exit as usize).jump_end - 1;
        } else if let Some(exit) = self.cache.exit_at(address) {
            address = exit.jump_end - 1;
        }
        address = self
            .first_level()
            .and_then(|first_level| first_level.unwind(address, &mut registers))
            .unwrap_or(address);

        let mut point = if let Some(index) = self.cache.fragment_at(address) {
            let (fragment, saved, placement) = self.cache.recall(index, &self.placement);
            process.trace.start(fragment.pc, fragment.entry, fragment.trust);
            process.trace.restore(saved, &mut process.decoding);
            emit(&process.trace, &placement, address, &mut process.decoding, &mut process.output);
            process.output.point
        } else if (stubs.lookup..stubs.missed_saved).contains(&address) {
            Point::in_lookup()
        } else if self.holds(address) {
            Point { pc: state.missed, pc_in_rcx: false, ..Point::in_lookup() }
        } else {
            self.reattach();
            Point::at(address)
        };
        let State { spills, repeat_from, .. } = &self.state;
        let pc = point.recover(address, &mut registers, &mut frame.flags, spills, *repeat_from);
        self.add_counts(&point.pending);
        self.note_cut(&process.trace, pc, &point.pending);
        self.drain();

        // SAFETY: the frame has room for the information even where the kernel leaves it out.
        let info = unsafe { &mut *frame.info() };
        let is_fault = FAULTS.contains(&signal) && info.signal == signal && info.code > 0;
        if is_fault && info.address == frame.rip {
            info.address = pc;
        }
        frame.set_registers(&registers);
        frame.rip = pc;
    }
}
