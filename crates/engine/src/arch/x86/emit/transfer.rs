//! Branches, system calls and gates.
//!
//! The guest's stack holds its own return addresses, so unwinders and debuggers see nothing odd.
//! An indirect branch spills RCX and R11, puts its target in RCX and jumps through a table; the
//! fragment that it reaches checks the target and restores the two.

use super::{Emitter, Free};
use crate::arch::stacks::{Entering, Unfinished};
use crate::arch::x86::asm::{JMP, JRCXZ, R11, RCX, SYSCALL};
use crate::arch::x86::link::jump_table_index;
use crate::arch::x86::point::Point;
use crate::arch::x86::step::{Flow, Step};
use crate::arch::{Cost, Entry, ExitKind, Fixup, Gate};
use crate::work::Count;

impl Point {
    /// On the way from an indirect branch to its target.
    pub fn in_lookup() -> Self {
        let stacks = Unfinished { entering: Some(Entering::Indirect), ..Unfinished::default() };
        Self { pc_in_rcx: true, spilled: 1 << RCX | 1 << R11, stacks, ..Self::default() }
    }
}

impl Emitter<'_> {
    /// Returns whether control can run off the end.
    pub fn transfer(&mut self, step: &Step) -> bool {
        let (next, target) = (step.end(), step.target);
        let is_tail_call = self.trace.ends_in_tail_call
            && self.trace.steps.last().is_some_and(|last| std::ptr::eq(last, step));
        match step.flow {
            Flow::Conditional => {
                let condition = self.condition(step);
                if step.followed || is_tail_call {
                    let opposite = [0x0f, 0x80 | (condition ^ 1)];
                    self.exit(&opposite, ExitKind::To(Entry::FallThrough), next);
                    self.complete(&step.cost, target);
                    if is_tail_call {
                        self.on_call(step);
                        self.exit(JMP, ExitKind::To(Entry::Direct), target);
                        return false;
                    }
                } else {
                    self.exit(&[0x0f, 0x80 | condition], ExitKind::To(Entry::Direct), target);
                    self.complete(&step.cost, next);
                    self.note_not_taken(1);
                }
                return true;
            }
            Flow::ShortConditional => {
                let bytes = self.trace.bytes(step);
                self.out.asm.bytes(&bytes[..bytes.len() - 2]);
                let taken = self.out.asm.short_jump(bytes[bytes.len() - 2]);
                self.complete(&step.cost, next);
                self.note_not_taken(1);
                self.on_short_branch(false);
                self.exit(JMP, ExitKind::To(Entry::FallThrough), next);
                self.out.asm.land(taken);
                self.note_not_taken(-1);
                self.note(|point| point.pc = target);
                self.on_short_branch(true);
                self.exit(JMP, ExitKind::To(Entry::Direct), target);
            }
            Flow::Jump | Flow::Call => {
                if step.flow == Flow::Call {
                    self.push_return(next);
                }
                self.complete(&step.cost, target);
                if step.flow == Flow::Call || is_tail_call {
                    self.on_call(step);
                }
                if step.followed {
                    return true;
                }
                self.exit(JMP, ExitKind::To(Entry::Direct), target);
            }
            Flow::Syscall => self.syscall(step),
            Flow::Gate(Gate::Leave) if self.placement.leaves_at_gate => {
                self.out.asm.set(R11, next);
                self.out.asm.store(self.placement.absent_at, R11);
                self.out.asm.set(R11, 0);
                self.with_constant(&[0xff, 0x25], next); // jmp
            }
            Flow::Gate(gate) => _ = self.exit(JMP, ExitKind::Gate(gate), next),
            _ => self.indirect(step),
        }
        false
    }

    /// A step's bytes, from the first that is no prefix.
    pub fn without_prefixes(&self, step: &Step) -> &[u8] {
        let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
        let bytes = self.trace.bytes(step);
        &bytes[bytes.iter().take_while(is_prefix).count()..]
    }

    pub fn opcode(&self, step: &Step) -> u8 {
        self.without_prefixes(step).first().copied().unwrap_or(0)
    }

    /// The number by which opcodes name the condition of a conditional jump.
    #[inline]
    pub fn condition(&self, step: &Step) -> u8 {
        let distance_bytes = if self.opcode(step) == 0x0f { 4 } else { 1 };
        self.trace.bytes(step)[usize::from(step.length) - distance_bytes - 1] & 15
    }

    fn note_not_taken(&mut self, times: i64) {
        self.note(|point| Cost::one(Count::NotTaken).add_to(&mut point.pending, times as u64));
    }

    fn push_return(&mut self, address: u64) {
        // In a large program the return is often mispredicted, and then waits for the entry.
        if self.placement.prefetched_table != 0 {
            let entry = self.placement.prefetched_table + 8 * jump_table_index(address) as u64;
            self.out.asm.relative(&[0x0f, 0x18, 0x0d], entry, &[]); // prefetcht0
            if address > u32::MAX.into() {
                self.fix_up(Fixup::Slot, 4);
            }
        }
        let asm = &mut self.out.asm;
        if address <= i32::MAX as u64 {
            asm.bytes(&[0x68]);
            asm.word(address as u32);
        } else {
            self.with_constant(&[0xff, 0x35], address); // push
        }
    }

    fn indirect(&mut self, step: &Step) {
        self.spill(RCX);
        self.spill(R11);
        if step.flow != Flow::Return {
            self.load_target(step);
            self.on_indirect_target();
        }
        self.on_scratch(Free::Register(R11));
        match step.flow {
            Flow::IndirectCall => self.push_return(step.end()),
            Flow::Return if self.opcode(step) == 0xc3 => self.out.asm.bytes(&[0x59]), // pop rcx
            Flow::Return => {
                let released = self.trace.bytes(step).last_chunk().unwrap_or(&[0; 2]);
                self.out.asm.bytes(&[0x48, 0x8b, 0x0c, 0x24]); // mov rcx, [rsp]
                self.out.asm.bytes(&[0x48, 0x8d, 0xa4, 0x24]); // lea rsp, [rsp + ...]
                self.out.asm.word(8 + u32::from(u16::from_le_bytes(*released)));
            }
            _ => {}
        }
        self.note(|point| *point = Point::in_lookup());
        match self.on_lookup(step) {
            Some(detour) => self.out.asm.jump(JMP, detour),
            None => self.out.asm.jump_through(self.placement.jump_table),
        }
    }

    /// The start of a fragment in the jump table: compares RCX with its own address without
    /// touching the flags, and passes any other on to the next fragment with the same index.
    pub fn landing(&mut self) {
        let pc = self.trace.pc;
        self.note(|point| *point = Point::in_lookup());
        // `loop` is as fast as any branch on AMD's processors. Heavier instruments hide the gain,
        // so they take the other way, and tests on those processors meet both.
        if self.decoding.amd && !self.instruments.reserve_r11() {
            let miss = self.out.asm.here();
            self.note(|point| point.pc = pc);
            self.pass_on(2);
            self.out.entry = self.out.asm.here();
            self.subtract(pc.wrapping_sub(1));
            let back = miss.wrapping_sub(self.out.asm.here() + 2);
            self.out.asm.bytes(&[0xe2, back as u8]); // loop miss
            self.note(|point| point.pc = pc);
        } else {
            self.subtract(pc);
            let hit = self.out.asm.short_jump(JRCXZ);
            self.pass_on(1);
            self.out.asm.land(hit);
        }
        self.note(|point| (point.pc, point.pc_in_rcx) = (pc, false));
        self.unspill(RCX);
        self.unspill(R11);
    }

    fn subtract(&mut self, value: u64) {
        self.out.asm.set(R11, value.wrapping_neg());
        self.fix_up(Fixup::Negated, 8);
        self.out.asm.add_r11_to_rcx(0);
        self.note(|point| point.pc = value);
    }

    /// Undoes the subtraction, given what it takes to get from `!r11` to this fragment's address.
    fn pass_on(&mut self, offset: u8) {
        self.out.asm.bytes(&[0x49, 0xf7, 0xd3]); // not r11
        self.out.asm.add_r11_to_rcx(offset);
        self.note(|point| point.pc = 0);
        self.out.asm.jump(JMP, 0);
        self.out.miss_end = self.out.asm.here();
    }

    /// Most system calls run right here, so blocking, interruption and restarts are the kernel's
    /// own. The instruction destroys RCX and R11, so they are free.
    fn syscall(&mut self, step: &Step) {
        let next = step.end();
        self.on_scratch(Free::Register(R11));
        let asm = &mut self.out.asm;
        asm.bytes(&[0x0f, 0xb7, 0xc8]); // movzx ecx, ax
        asm.address(R11, self.placement.syscall_filter);
        asm.bytes(&[0x41, 0x0f, 0xb6, 0x0c, 0x0b]); // movzx ecx, byte [r11 + rcx]
        asm.load(R11, self.placement.intercept_all);
        asm.add_r11_to_rcx(0);
        let harmless = asm.short_jump(JRCXZ);
        self.exit(JMP, ExitKind::Syscall, next);
        self.out.asm.land(harmless);
        self.on_syscall();
        self.note(|point| point.at_syscall = Some(step.cost));
        self.out.asm.bytes(SYSCALL);
        self.complete(&step.cost, next);
        self.note(|point| (point.at_syscall, point.after_syscall) = (None, true));
        self.note(|point| point.spilled &= !(1 << R11));
        self.on_syscall_done();
        self.out.asm.relative(&[0x8b, 0x0d], self.instruments.counters.has_notice, &[]); // mov ecx
        let has_none = self.out.asm.short_jump(JRCXZ);
        self.exit(JMP, ExitKind::Notice, next);
        self.out.asm.land(has_none);
        self.set_address(RCX, next);
        self.exit(JMP, ExitKind::To(Entry::Direct), next);
    }
}
