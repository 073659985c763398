//! Both sides of a [`Gate`], which is the instruction `mov r11, NUMBER`.
//!
//! Natively R11 gets the number; an engine that obeys the gate gives it zero. The functions are the
//! library's side, and the methods of [`State`] the engine's.

use std::arch::{asm, naked_asm};
use std::ops::Range;

use super::asm::{R11, RCX, RDI, RSI};
use super::state::State;
use super::step::{Flow, Step};
use super::trace::Trace;
use crate::arch::{Census, Gate};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::reach::Reach;
use crate::work::Totals;

/// Passes [`Gate::Detect`], and says whether an engine obeyed.
#[inline]
pub fn detect() -> bool {
    detect_models().is_some()
}

/// The same, with whether that engine has the models on for this thread.
#[inline]
pub fn detect_models() -> Option<bool> {
    let (native, has_models): (u64, u64);
    // SAFETY: natively this sets R11; an engine also sets RCX.
    unsafe {
        asm!("movabs r11, {}", const Gate::Detect.number(), out("r11") native,
            out("rcx") has_models, options(nostack, preserves_flags));
    }
    (native == 0).then_some(has_models != 0)
}

/// Passes [`Gate::Leave`], and says whether an engine obeyed.
#[inline(always)]
pub fn leave() -> bool {
    let native: u64;
    // SAFETY: natively this sets a register; in the engine it also goes on natively.
    unsafe {
        asm!("movabs r11, {}", const Gate::Leave.number(), out("r11") native,
            options(nostack, preserves_flags));
    }
    native == 0
}

/// Unless `entry` is 0, passes [`Gate::Enter`] and returns through `entry`.
///
/// # Safety
/// `entry` must be 0, [`stay_native`], or the `enter` or `miss` stub of a context that this thread owns and
/// is not borrowing. `totals` must be null or live until the thread passes [`Gate::Leave`].
#[inline(always)]
pub unsafe fn enter(entry: u64, totals: *mut Totals) {
    // SAFETY: however it goes, execution continues at the label with only RCX, R11 and the flags
    // changed.
    unsafe {
        asm!("test rsi, rsi", "jz 2f", "lea rcx, [rip + 2f]", "movabs r11, {}", "jmp rsi", "2:",
            const Gate::Enter.number(), in("rsi") entry, in("rdi") totals,
            out("rcx") _, out("r11") _, options(nostack));
    }
}

/// The entry of a thread that another engine serves, reached only if that engine has lost it.
pub fn stay_native() -> u64 {
    #[unsafe(naked)]
    extern "C" fn go_back() {
        naked_asm!("jmp rcx")
    }
    go_back as *const () as u64
}

/// Passes [`Gate::Models`], to hold those of `geometry` or, with none, to release them. Unless
/// `insist`, the models of the command will do, and their geometry is written back.
pub fn models(geometry: Option<&mut Geometry>, insist: bool, reach: Reach) -> Result<(), Loss> {
    let (mut refusal, flags) =
        (usize::MAX, u64::from(insist) | u64::from(reach != Reach::Thread) << 1);
    let geometry = geometry.map_or(std::ptr::null_mut(), std::ptr::from_mut);
    // SAFETY: natively this sets R11; an engine may also change the geometry and RCX.
    unsafe {
        asm!("movabs r11, {}", const Gate::Models.number(), out("r11") _, inout("rcx") refusal,
            in("rdi") geometry, in("rsi") flags, options(nostack, preserves_flags));
    }
    Loss::ALL.get(refusal).map_or(Ok(()), |&loss| Err(loss))
}

/// Passes [`Gate::Census`], and says whether an engine obeyed. A reading goes to `totals`.
pub fn census(request: Census, totals: *mut Totals) -> bool {
    let native: u64;
    // SAFETY: natively this sets R11; an engine may also write the totals.
    unsafe {
        asm!("movabs r11, {}", const Gate::Census.number(), out("r11") native,
            in("rdi") totals, in("rsi") request as u64, options(nostack, preserves_flags));
    }
    native == 0
}

/// Passes [`Gate::Benchmark`].
#[inline]
pub fn benchmark(key: u64, reach: Reach) {
    // SAFETY: this sets R11.
    unsafe {
        asm!("movabs r11, {}", const Gate::Benchmark.number(), out("r11") _, in("rdi") key,
            in("rsi") u64::from(reach != Reach::Thread), options(nostack, preserves_flags));
    }
}

impl Trace {
    /// Ends the trace before a [`Gate::Leave`] outside of `own_code`, or refuses it if that is
    /// first. Such a gate would take the thread out with nobody to notice.
    pub fn stop_before_foreign_gate(&mut self, own_code: &Range<u64>) -> Result<(), Loss> {
        let is_foreign =
            |step: &Step| step.flow == Flow::Gate(Gate::Leave) && !own_code.contains(&step.pc());
        match self.steps.iter().position(is_foreign) {
            Some(0) => return Err(Loss::LeftByHandler),
            Some(index) => self.truncate(index),
            None => {}
        }
        Ok(())
    }
}

impl State {
    pub fn obey_gate(&mut self) {
        self.registers[R11] = 0;
    }

    /// Does what the instruction does natively.
    pub fn ignore_gate(&mut self, gate: Gate) {
        self.registers[R11] = gate.number();
    }

    /// At [`Gate::Enter`]: the totals, and where the guest goes on.
    pub fn enter_request(&self) -> (*mut Totals, u64) {
        (self.registers[RDI] as *mut Totals, self.registers[RCX])
    }

    /// At [`Gate::Enter`]: the entry that the library is about to jump to.
    pub fn entry_request(&self) -> u64 {
        self.registers[RSI]
    }

    /// At [`Gate::Census`]: the request, and the totals.
    pub fn census_request(&self) -> (Option<Census>, *mut Totals) {
        (Census::ALL.get(self.registers[RSI] as usize).copied(), self.registers[RDI] as *mut Totals)
    }

    /// At [`Gate::Models`]: the address of the geometry, whether the library insists on it, and
    /// whether it is for all threads.
    pub fn models_request(&self) -> (u64, bool, bool) {
        (self.registers[RDI], self.registers[RSI] & 1 != 0, self.registers[RSI] & 2 != 0)
    }

    /// At [`Gate::Benchmark`]: its key, and whether it is for all threads.
    pub fn benchmark_request(&self) -> (u64, bool) {
        (self.registers[RDI], self.registers[RSI] != 0)
    }

    /// At [`Gate::Detect`].
    pub fn tell_of_models(&mut self, has_models: bool) {
        self.registers[RCX] = has_models.into();
    }

    pub fn refuse_models(&mut self, loss: Loss) {
        self.registers[RCX] = loss as u64;
    }
}
