//! Counts each block in its calling context too, and follows calls and returns from one context to
//! the next. [`arch::stacks`](crate::arch::stacks) has the data.
//!
//! Invariants: a trace has at most one site, its last step, whose number is its last counter. This
//! code borrows RCX, RDX and the flags but never R11, so it can leave for the engine at any point.

use std::mem::offset_of;

use iced_x86::{Mnemonic, Register};

use crate::arch::stacks::{
    Activation, CELL_BYTES, Cell, Cursor, Entering, Mark, Need, ROW_BIAS, Site, SiteKind,
    Unfinished, Use,
};
use crate::arch::x86::asm::{JMP, JNE, JRCXZ, R11, RAX, RCX, RDX, RSP, Reg};
use crate::arch::x86::emit::{Emitter, Free};
use crate::arch::x86::step::{Flow, Step};
use crate::arch::{Cost, ExitKind};

const JAE: &[u8] = &[0x0f, 0x83];
const JE: &[u8] = &[0x0f, 0x84];

const ROW: u64 = offset_of!(Cursor, row) as u64;
const TOP: u64 = offset_of!(Cursor, top) as u64;
const SITE: u64 = offset_of!(Cursor, site) as u64;
const MARKS_END: u64 = offset_of!(Cursor, marks_end) as u64;
const TAG: u32 = offset_of!(Cell, tag) as u32;
const VALUE: u32 = offset_of!(Cell, value) as u32;
const ACTIVATION: u32 = size_of::<Activation>() as u32;
const ITS_ROW: u32 = offset_of!(Activation, row) as u32;

/// Where a thread's calling contexts are kept.
#[derive(Clone, Copy)]
pub struct Stacking {
    pub cursor: u64,
    /// The last activation and the first mark for which there is no room.
    pub last_activation: u64,
    pub marks_full: u64,
    /// Where the jump table sends what it does not know.
    pub miss: u64,
}

pub struct Progress {
    /// A bit for each register that is borrowed. With RAX, the flags are.
    borrowed: u16,
    /// The number of the fragment's site.
    site: u32,
    /// Its block loads the stack pointer, and then calls or jumps.
    is_switch: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { borrowed: 0, site: 0, is_switch: false }
    }

    pub fn borrows(&self, reg: Reg) -> bool {
        self.borrowed & 1 << reg != 0
    }
}

/// From a row's address to a `field` of one of its cells.
fn cell(number: u32, field: u32) -> u32 {
    (number * CELL_BYTES as u32 + field).wrapping_sub(ROW_BIAS as u32)
}

impl Emitter<'_> {
    fn borrow(&mut self, reg: Reg) {
        self.spill(reg);
        self.progress.stacks.borrowed |= 1 << reg;
    }

    fn borrow_flags(&mut self) {
        if !self.progress.stacks.borrows(RAX) {
            self.borrow(RAX);
            self.out.asm.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
            self.note(|point| point.flags_in_rax = true);
        }
        self.borrow(RCX);
    }

    /// Gives back all that was borrowed, but for the registers in `kept`.
    fn give_back(&mut self, kept: u16) {
        let borrowed = self.progress.stacks.borrowed & !kept;
        self.progress.stacks.borrowed &= kept;
        if borrowed & 1 << RAX != 0 {
            // Adding 0x7f overflows just if AL is 1.
            self.out.asm.bytes(&[0x89, 0xc1, 0x80, 0xc1, 0x7f, 0x9e]); // mov ecx, eax; add cl, 0x7f; sahf
            self.note(|point| point.flags_in_rax = false);
        }
        let is_borrowed = |reg: &Reg| borrowed & 1 << reg != 0;
        [RAX, RCX, RDX].into_iter().filter(is_borrowed).for_each(|reg| self.unspill(reg));
    }

    fn need(&mut self, jump: &[u8], need: Need, number: u32) {
        self.exit(jump, ExitKind::Stacks(need), number.into());
    }

    fn add_site(&mut self, kind: SiteKind, step: &Step) -> u32 {
        let (number, pc) = (self.next_counter() as u32, step.end() - 1);
        let target = if step.flow.is_direct() { step.target } else { 0 };
        self.out.products.weights.push(Cost::ZERO);
        self.out.products.sites.push((number, Site { kind, pc, target }));
        self.progress.stacks.site = number;
        number
    }

    /// The step before which the block is best counted, and whether the flags are dead there.
    pub(super) fn plan_stacks(&mut self, block: &[Step]) -> (usize, Free) {
        let may_leave =
            |step: &Step| matches!(step.flow, Flow::IndirectJump | Flow::Call | Flow::IndirectCall);
        self.progress.stacks.is_switch = block.last().is_some_and(may_leave)
            && block.iter().any(|step| self.loads_stack_pointer(step));
        let may_destroy = |step: &Step| {
            step.overwrites_flags
                && !self.keeps_carry(step)
                && !(step.has_memory && self.placement.exact_fault_flags)
        };
        // A call borrows the flags anyway.
        let last = block.len().saturating_sub(1);
        match block.iter().position(may_destroy) {
            _ if matches!(block[last].flow, Flow::Call | Flow::IndirectCall) => {
                (last, Free::Nothing)
            }
            Some(index) => (index, Free::Flags),
            None => (last, Free::Nothing),
        }
    }

    /// Whether it is `adc`, `sbb`, `inc` or `dec`, given that it overwrites the other flags.
    fn keeps_carry(&self, step: &Step) -> bool {
        match *self.without_prefixes(step) {
            [0x10..=0x1d | 0xfe | 0xff, ..] => true,
            [0x80..=0x83, modrm, ..] => matches!(modrm >> 3 & 7, 2 | 3),
            _ => false,
        }
    }

    /// Leaving a frame by its frame pointer does not count.
    fn loads_stack_pointer(&self, step: &Step) -> bool {
        let may_name_it = match *self.without_prefixes(step) {
            [0x87 | 0x89 | 0x8b, modrm, ..] => modrm & 0x38 == 0x20 || modrm & 0xc7 == 0xc4,
            [opcode, ..] => matches!(opcode, 0x5c | 0x94),
            [] => false,
        };
        if !may_name_it {
            return false;
        }
        let instruction = self.trace.instruction(step, self.decoding);
        let operands = [instruction.op0_register(), instruction.op1_register()];
        match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Pop => {
                operands[0] == Register::RSP && operands[1] != Register::RBP
            }
            Mnemonic::Xchg => operands.contains(&Register::RSP),
            _ => false,
        }
    }

    /// Counts `block`, in its counter and in its cell.
    pub(super) fn count_in_node(
        &mut self,
        stacking: &Stacking,
        block: &[Step],
        weight: &Cost,
        free: Free,
    ) {
        match free {
            Free::Flags => self.borrow(RCX),
            _ => self.borrow_flags(),
        }
        let jumps = block.last().is_some_and(|step| step.flow == Flow::IndirectJump);
        if jumps && !self.progress.stacks.is_switch {
            self.out.asm.load(RCX, stacking.cursor + TOP);
            self.out.asm.based(&[0x48, 0x3b], RSP, RCX, 0); // cmp
            self.need(JAE, Need::Unwinding, 0);
        }
        let counter = self.own_next_cell(stacking);
        self.increment(weight, Free::Flags);
        self.note(|point| point.stacks.lacking = Some((counter, 1)));
        self.out.asm.based(&[0x48, 0xff], 0, RCX, cell(counter, VALUE)); // inc
        self.note(|point| point.stacks.lacking = None);
    }

    /// Has the row own the cell of the next counter, whose number this returns. Leaves the row in RCX.
    fn own_next_cell(&mut self, stacking: &Stacking) -> u32 {
        let counter = self.next_counter() as u32;
        self.out.asm.load(RCX, stacking.cursor + ROW);
        self.out.asm.based(&[0x39], RCX, RCX, cell(counter, TAG)); // cmp
        self.need(JNE, Need::Block, counter);
        counter
    }

    /// Writes what must come before `step`, once the block has been counted if that is due.
    pub(super) fn before_step(&mut self, stacking: &Stacking, step: &Step) {
        let mut kept = 0;
        match step.flow {
            Flow::Repeat | Flow::TileProduct => {
                self.borrow_flags();
                self.own_next_cell(stacking);
            }
            Flow::Call => {
                self.add_site(SiteKind::Call, step);
                return self.activate(stacking, step);
            }
            Flow::IndirectCall => {
                self.leave_by(stacking, SiteKind::Call, step);
                self.activate(stacking, step);
            }
            Flow::IndirectJump if self.progress.stacks.is_switch => {
                self.leave_by(stacking, SiteKind::Switch, step)
            }
            Flow::IndirectJump => self.leave_by(stacking, SiteKind::Jump, step),
            Flow::Return => {
                self.deactivate(stacking);
                kept = 1 << RCX;
            }
            _ => {}
        }
        self.give_back(kept);
    }

    fn leave_by(&mut self, stacking: &Stacking, kind: SiteKind, step: &Step) {
        let number = self.add_site(kind, step);
        self.set_site(stacking, number * CELL_BYTES as u32);
    }

    fn set_site(&mut self, stacking: &Stacking, site: u32) {
        self.out.asm.relative(&[0x48, 0xc7, 0x05], stacking.cursor + SITE, &site.to_le_bytes()); // mov
    }

    /// Where an indirect branch goes in place of the jump table, if anywhere.
    pub(super) fn detour(&self, step: &Step) -> Option<u64> {
        let is_detour = self.progress.stacks.is_switch && step.flow == Flow::IndirectJump;
        self.instruments.stacks.filter(|_| is_detour).map(|stacking| stacking.miss)
    }

    /// Adds an activation, which is in the caller's row for now.
    fn activate(&mut self, stacking: &Stacking, call: &Step) {
        self.borrow_flags();
        self.borrow(RDX);
        let (top, last) = (stacking.cursor + TOP, stacking.last_activation as u32);
        self.out.asm.relative(&[0x81, 0x3d], top, &last.to_le_bytes()); // cmp dword
        self.need(JE, Need::Room, 0);
        if self.progress.stacks.is_switch {
            self.need(JMP, Need::Leaving, 0);
        }
        let asm = &mut self.out.asm;
        asm.load(RCX, top);
        asm.load(RDX, stacking.cursor + ROW);
        asm.sum(RCX, Some(RCX), None, ACTIVATION);
        asm.based(&[0x48, 0x89], RSP, RCX, 0); // mov
        asm.based(&[0x48, 0x89], RDX, RCX, ITS_ROW);
        asm.based(&[0xc7], 0, RCX, offset_of!(Activation, returns_to) as u32); // mov dword
        asm.word(call.end() as u32);
        asm.store(top, RCX);
        self.note(|point| point.stacks.activations = -1);
    }

    /// Ends the top activation. This leaves the flags alone, as a function may return a result there.
    fn deactivate(&mut self, stacking: &Stacking) {
        self.mark(stacking);
        self.borrow(RCX);
        let (asm, top) = (&mut self.out.asm, stacking.cursor + TOP);
        asm.load(RCX, top);
        asm.based(&[0x48, 0x8b], RCX, RCX, 0); // mov
        asm.bytes(&[0x48, 0xf7, 0xd1]); // not rcx
        asm.sum(RCX, Some(RSP), Some((RCX, 1)), 9);
        let is_expected = asm.short_jump(JRCXZ);
        // The engine would need a system call to read this safely.
        self.out.asm.based(&[0x48, 0x8b], RCX, RSP, 0); // mov
        self.need(JMP, Need::Return, 0);
        self.out.asm.land(is_expected);
        self.set_site(stacking, 0);
        let asm = &mut self.out.asm;
        asm.load(RCX, top);
        asm.sum(RCX, Some(RCX), None, ACTIVATION.wrapping_neg());
        asm.store(top, RCX);
        self.note(|point| point.stacks.activations = 1);
        self.out.asm.based(&[0x48, 0x8b], RCX, RCX, ITS_ROW); // mov
        self.out.asm.store(stacking.cursor + ROW, RCX);
    }

    /// Enters the callee's node, for a direct call or tail call that the guest has just made.
    pub(super) fn enter_directly(&mut self, stacking: &Stacking, step: &Step) {
        let number = match step.flow {
            Flow::Call => self.progress.stacks.site,
            _ => self.add_site(SiteKind::TailCall, step),
        };
        let entering = Some(Entering::Direct(number));
        self.note(|point| point.stacks = Unfinished { entering, ..Unfinished::default() });
        self.start_entering(stacking);
        self.check_tag(Use::Call, number, |_| {});
        self.enter(stacking, number);
    }

    /// The fragment has been reached through the jump table, and its source is as it was.
    pub(super) fn land(&mut self, stacking: &Stacking) {
        if !self.trace.starts_function {
            return self.note(|point| point.stacks.entering = None);
        }
        let (number, site) = (self.next_counter() as u32, stacking.cursor + SITE);
        let landing = Site { kind: SiteKind::Landing, pc: 0, target: self.trace.pc };
        self.out.products.sites.push((number, landing));
        self.start_entering(stacking);
        let asm = &mut self.out.asm;
        asm.load(RDX, site);
        asm.bytes(&[0x39, 0x94, 0x11]); // cmp [rcx + rdx + ...], edx
        asm.word(cell(number, VALUE + 4));
        self.need(JNE, Need::Callee, number);
        self.check_tag(Use::Landing, number, |emitter| {
            emitter.out.asm.relative(&[0x48, 0x03, 0x0d], site, &[]); // add rcx
        });
        self.enter(stacking, number);
    }

    /// Leaves the row in RCX.
    fn start_entering(&mut self, stacking: &Stacking) {
        self.borrow_flags();
        self.borrow(RDX);
        self.mark(stacking);
        self.out.asm.load(RCX, stacking.cursor + ROW);
    }

    /// `seek` may move RCX from the row to where the cell is `number` places on.
    fn check_tag(&mut self, purpose: Use, number: u32, seek: impl FnOnce(&mut Self)) {
        self.out.asm.sum(RDX, Some(RCX), None, purpose as u32);
        seek(self);
        self.out.asm.based(&[0x39], RDX, RCX, cell(number, TAG)); // cmp
        self.need(JNE, Need::Callee, number);
    }

    /// Counts a call in the cell that is `number` places from RCX, and goes where it says.
    fn enter(&mut self, stacking: &Stacking, number: u32) {
        self.out.asm.based(&[0x48, 0xff], 0, RCX, cell(number, 0)); // inc
        self.note(|point| point.stacks.is_counted = true);
        let asm = &mut self.out.asm;
        asm.based(&[0x48, 0x63], RDX, RCX, cell(number, VALUE)); // movsxd
        asm.relative(&[0x48, 0x03, 0x15], stacking.cursor + ROW, &[]); // add rdx
        asm.load(RCX, stacking.cursor + TOP);
        asm.based(&[0x48, 0x89], RDX, RCX, ITS_ROW); // mov
        self.note(|point| point.stacks = Unfinished::default());
        self.out.asm.store(stacking.cursor + ROW, RDX);
        self.give_back(0);
    }

    /// With the models on, says that all in their logs so far belongs to this node.
    fn mark(&mut self, stacking: &Stacking) {
        let Some(models) = self.instruments.models else { return };
        self.borrow_flags();
        let (end, full) = (stacking.cursor + MARKS_END, stacking.marks_full as u32);
        self.out.asm.relative(&[0x81, 0x3d], end, &full.to_le_bytes()); // cmp dword
        self.exit(JE, ExitKind::Drain, 0);
        let (asm, [blocks_end, records_end]) = (&mut self.out.asm, models.first_level.ends_at());
        asm.load(RCX, end);
        for (index, word) in (0..).zip([stacking.cursor + ROW, blocks_end, records_end]) {
            asm.load(R11, word);
            asm.based(&[0x44, 0x89], R11, RCX, 4 * index); // mov
        }
        asm.sum(RCX, Some(RCX), None, size_of::<Mark>() as u32);
        asm.store(end, RCX);
    }

    /// What a step's own `counter` grows by is in RCX, and `count` adds it to that.
    pub(super) fn add_repetitions(
        &mut self,
        stacking: &Stacking,
        counter: u32,
        count: impl FnOnce(&mut Self),
    ) {
        self.borrow(RDX);
        self.out.asm.sum(RDX, Some(RCX), None, 0);
        count(self);
        self.note(|point| (point.stacks.lacking, point.lacks_rdx) = (Some((counter, 0)), true));
        let asm = &mut self.out.asm;
        asm.load(RCX, stacking.cursor + ROW);
        asm.based(&[0x4c, 0x8b], R11, RCX, cell(counter, VALUE)); // mov
        asm.sum(R11, Some(R11), Some((RDX, 1)), 0);
        asm.based(&[0x4c, 0x89], R11, RCX, cell(counter, VALUE));
        self.note(|point| (point.stacks.lacking, point.lacks_rdx) = (None, false));
        self.give_back(0);
    }
}
