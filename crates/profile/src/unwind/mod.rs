//! Finds a thread's callers from its registers and a copy of its stack.
//!
//! Nearly all compiled code has tables that say where each instruction's caller is, and needs no frame
//! pointer. For other code there is only the frame pointer to go by. A walk says whether it had to, and
//! whether it came to the thread's first function, so that no part of a stack passes for the whole.

mod registers;
mod rule;
mod table;

use std::sync::Arc;

pub use registers::{Architecture, Ending, Registers};
use registers::{LINK, Stack};
pub use rule::Rule;
pub use table::UnwindTable;

/// No copy of a stack holds more, and damaged tables may lead in a circle.
const MOST_FRAMES: usize = 1 << 14;
/// Where the interrupted registers are in the frame that Linux makes for a signal on arm64.
const ARM_SIGNAL_REGISTERS: u64 = 312;

/// What is known of the code at an address.
#[derive(Clone, Debug)]
pub enum Code {
    /// Its file has a rule for it.
    Described(Arc<Rule>),
    /// It passes a call on, and has no frame.
    Stub,
    /// A program starts there.
    Outermost,
    /// It has no rule, and may keep a frame pointer.
    Undescribed,
    /// A JIT made it, and they do keep one, or can be told to.
    Generated,
    /// One of CPython's trampolines, whose frame is two words, with a frame pointer or without.
    Trampoline,
    /// The kernel's own code in the process, where that has no rule. On arm64, signal handlers return there.
    Vdso,
}

/// What [`unwind()`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Walk {
    /// An address in the instruction at which each function is, the innermost first.
    pub frames: Vec<u64>,
    /// Why there are no more, unless the last is the outermost.
    pub cut: Option<Ending>,
    /// Whether it passed [undescribed](Code::Undescribed) code. If that keeps no frame pointer, callers
    /// are missing.
    pub is_guessed: bool,
}

/// Follows a `stack`, which starts at the stack pointer of `registers`. `code_at` gives `None` for an
/// address that is not code.
///
/// ```
/// use hwtally_profile::{Architecture, Code, Registers, unwind};
///
/// // The frame pointer and the stack pointer are at a frame of two words, and the next is the last.
/// let mut words = [0; 17];
/// (words[6], words[7], words[8]) = (0x8000, 0x8000, 0x1010);
/// let registers = Registers::from_perf(Architecture::X86_64, &words).expect("they are enough");
/// let stack = [0x8010, 0x1021, 0, 0_u64].map(u64::to_le_bytes).concat();
/// let walk = unwind(registers, &stack, |at| (at >> 12 == 1).then_some(Code::Generated));
/// assert_eq!((walk.frames, walk.cut), (vec![0x1010, 0x1020], None));
/// ```
pub fn unwind(
    mut registers: Registers,
    stack: &[u8],
    mut code_at: impl FnMut(u64) -> Option<Code>,
) -> Walk {
    let stack = Stack { start: registers.sp(), bytes: stack, word: registers.word() };
    // Whether the function was interrupted, and made no call; whether a frame pointer led to it.
    let (mut walk, mut is_interrupted, mut is_by_pointer) = (Walk::default(), true, false);
    walk.cut = loop {
        // A return address may already belong to the next line, or the next function.
        let address = registers.pc.wrapping_sub((!is_interrupted).into());
        let Some(code) = code_at(address).filter(|_| walk.frames.len() < MOST_FRAMES) else {
            break Some(Ending::NoWayOn);
        };
        walk.frames.push(address);
        let (sp, fp) = (registers.sp(), registers.fp());
        let was_by_pointer = std::mem::take(&mut is_by_pointer);
        let mut is_signal = false;
        let may_lack_frame = is_interrupted && !matches!(code, Code::Described(_));
        let frameless = may_lack_frame
            .then(|| without_frame(&code, &registers, &stack, &mut code_at))
            .flatten();
        let caller = match code {
            Code::Described(rule) => {
                is_signal = rule.is_signal;
                rule.apply(&registers, &stack, was_by_pointer && registers.is_arm())
            }
            Code::Outermost => Ok(None),
            Code::Vdso if registers.is_arm() && !is_interrupted => {
                is_signal = true;
                from_arm_signal(&registers, &stack).map(Some)
            }
            _ if frameless.is_some() => Ok(frameless),
            Code::Trampoline if fp != sp && !registers.is_arm() => {
                let returned = |to| registers.clone().returned(to, sp.wrapping_add(2 * stack.word));
                stack.read(sp.wrapping_add(stack.word)).map(|to| Some(returned(to)))
            }
            // A chain of frame pointers ends with a null.
            _ if fp == 0 && was_by_pointer => Ok(None),
            _ => {
                is_by_pointer = true;
                walk.is_guessed |= matches!(code, Code::Undescribed);
                by_frame_pointer(&registers, &stack).map(Some)
            }
        };
        if is_signal {
            // A handler returns to the start of this code, which nobody has called.
            walk.frames.splice(walk.frames.len() - 1.., [registers.pc]);
        }
        match caller {
            Ok(None) | Ok(Some(Registers { pc: 0, .. })) => break None,
            // Only a handler's stack may be above that of its caller.
            Ok(Some(caller))
                if is_signal || caller.sp() > sp || is_interrupted && caller.sp() == sp =>
            {
                (registers, is_interrupted) = (caller, is_signal);
            }
            Ok(Some(_)) => break Some(Ending::NoWayOn),
            Err(ending) => break Some(ending),
        }
    };
    walk
}

/// The caller of interrupted code with no rule, if it seems to have made no frame.
fn without_frame(
    code: &Code,
    registers: &Registers,
    stack: &Stack,
    code_at: &mut impl FnMut(u64) -> Option<Code>,
) -> Option<Registers> {
    let sp = registers.sp();
    if !registers.is_arm() {
        let address = stack.read(sp).ok().filter(|&address| code_at(address).is_some())?;
        return Some(registers.clone().returned(address, sp.wrapping_add(stack.word)));
    }
    // After a call of its own, the link register points into the function itself.
    let link = registers.plain(registers.get(LINK)?);
    let is_saved = by_frame_pointer(registers, stack).is_ok_and(|caller| caller.pc == link);
    let is_callers = !is_saved && matches!(code_at(link), Some(Code::Described(_)));
    (matches!(code, Code::Stub) || is_callers).then(|| registers.clone().returned(link, sp))
}

fn by_frame_pointer(callee: &Registers, stack: &Stack) -> Result<Registers, Ending> {
    /// A frame pointer that is further than this from the stack pointer is something else.
    const LARGEST_FRAME: u64 = 1 << 20;
    let fp = callee.fp();
    if fp.wrapping_sub(callee.sp()) > LARGEST_FRAME || !fp.is_multiple_of(stack.word) {
        return Err(Ending::NoWayOn);
    }
    let address = stack.read(fp.wrapping_add(stack.word))?;
    let mut caller = callee.clone().returned(address, fp.wrapping_add(2 * stack.word));
    caller.set(callee.pointers().1, Some(stack.read(fp)?));
    Ok(caller)
}

/// The registers are there in DWARF's order, and then the program counter.
fn from_arm_signal(handler: &Registers, stack: &Stack) -> Result<Registers, Ending> {
    let saved =
        |number: u64| stack.read(handler.sp().wrapping_add(ARM_SIGNAL_REGISTERS + 8 * number));
    let words = (0..33).map(saved).collect::<Result<Vec<_>, _>>()?;
    Registers::from_perf(handler.architecture, &words).ok_or(Ending::NoWayOn)
}
