//! The guest's state at an address in the cache.

use super::asm::{RAX, RCX, RDX};
use super::frame::Frame;
use super::state::State;
use crate::arch::Cost;
use crate::arch::stacks::Unfinished;
use crate::work::Counts;

/// The arithmetic flags that `lahf` saves.
const LOW_FLAGS: u64 = 0xd5;
const OVERFLOW_FLAG: u64 = 0x800;

/// How the machine differs, at some address in the cache, from the guest between two instructions.
#[derive(Clone, Copy, Default)]
pub struct Point {
    /// The guest's next instruction; or, with `pc_in_rcx`, what to add to RCX to get it.
    pub(super) pc: u64,
    pub(super) pc_in_rcx: bool,
    /// A bit for each register whose value is in its spill slot.
    pub(super) spilled: u16,
    /// The flags are in AX, where `lahf` and `seto` put them.
    pub(super) flags_in_rax: bool,
    /// The cost of the system call that is next, or that the kernel is about to restart.
    pub(super) at_syscall: Option<Cost>,
    /// A system call has just returned, which leaves the next address in RCX.
    pub(super) after_syscall: bool,
    /// A `rep` instruction has begun and its repetitions are not counted yet: the cost of each, and
    /// the bits of RCX that count them.
    pub(super) repeating: Option<(Cost, u64)>,
    /// A tile product's operations are counted and not done yet: the cost of each.
    pub(super) multiplying: Option<Cost>,
    /// The pending counts: work that was done and not counted, less work that was counted and not
    /// done.
    pub pending: Counts,
    pub stacks: Unfinished,
    /// RDX has the number of executions that a cell lacks.
    pub(super) lacks_rdx: bool,
}

impl Point {
    pub fn at(pc: u64) -> Self {
        Self { pc, ..Self::default() }
    }

    /// After the jump table has failed to find `pc`.
    pub fn after_miss(pc: u64) -> Self {
        Self { pc, pc_in_rcx: false, ..Self::in_lookup() }
    }

    /// Turns the registers of `frame`, taken at `address`, into the guest's, and returns the
    /// guest's next instruction. That may add to the pending counts.
    pub fn recover(&mut self, address: u64, frame: &mut Frame, state: &State) -> u64 {
        let mut registers = frame.all_registers();
        let pc =
            self.undo(address, &mut registers, &mut frame.flags, &state.spills, state.repeat_from);
        frame.set_registers(&registers);
        pc
    }

    /// The same for registers and flags that are in no frame.
    pub(super) fn undo(
        &mut self,
        address: u64,
        registers: &mut [u64; 16],
        flags: &mut u64,
        spills: &[u64; 16],
        repeat_from: u64,
    ) -> u64 {
        let pc = self.pc.wrapping_add(if self.pc_in_rcx { registers[RCX] } else { 0 });
        if let Some((_, times)) = self.stacks.lacking.as_mut().filter(|_| self.lacks_rdx) {
            *times = registers[RDX];
        }
        if self.flags_in_rax {
            let overflow = (registers[RAX] & 1) * OVERFLOW_FLAG;
            *flags &= !(LOW_FLAGS | OVERFLOW_FLAG);
            *flags |= (registers[RAX] >> 8 & LOW_FLAGS) | overflow;
        }
        for (reg, (register, spill)) in registers.iter_mut().zip(spills).enumerate() {
            if self.spilled & 1 << reg != 0 {
                *register = *spill;
            }
        }
        // An attempt that a signal cut short has left its return address in RCX, and counts.
        if let Some(cost) = self.at_syscall.filter(|_| registers[RCX] == address + 2) {
            cost.add_to(&mut self.pending, 1);
            registers[RCX] = pc + 2;
        }
        if self.after_syscall {
            registers[RCX] = pc;
        }
        if let Some((each, bits)) = self.repeating {
            each.add_to(&mut self.pending, repeat_from.wrapping_sub(registers[RCX]) & bits);
        }
        if let Some(each) = self.multiplying {
            each.add_to(&mut self.pending, repeat_from.wrapping_neg());
        }
        pc
    }
}
