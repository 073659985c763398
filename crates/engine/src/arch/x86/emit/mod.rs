//! Writes the copy of a trace.
//!
//! The emitter knows how to make a copy behave as the original. What the copy does besides is up to
//! the [instruments](super::instrument), which it calls only through their `on_` hooks.
//!
//! Invariants: every change to the guest's state is noted as it is emitted ([`Emitter::note`]), and
//! the length of an instruction depends only on what [`Placement`] and [`Instruments`] hold.

mod operand;
mod transfer;
mod verify;

use super::asm::{Asm, JMP, JNE, R11, Reg};
use super::decoding::Decoding;
use super::instrument::{Instruments, Products, Progress};
use super::link::STUB_BYTES;
use super::point::Point;
use super::segment::Segment;
use super::state::State;
use super::step::{Flow, Step};
use super::trace::{MAX_STEPS, Trace};
use crate::arch::{Cost, Entry, Exit, ExitKind, Fixup, Trust};
use crate::fixed::List;
use crate::loss::Loss;
use crate::work::Count;

/// More than the copy of any trace needs.
pub const MAX_CODE: usize = MAX_STEPS * 448;
pub const MAX_FIXUPS: usize = MAX_STEPS + 3;
pub const MAX_EXITS: usize = MAX_STEPS + 6;

/// Where a fragment goes, where the thread's data is, and which variant of the code is wanted.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub origin: u64,
    /// The stub of the first exit; each other is [`STUB_BYTES`] below the last.
    pub first_stub: u64,
    /// Where the first constant will be.
    pub first_constant: u64,
    /// The address of the word that [`Stubs`](super::stubs::Stubs) keep for jumps through the table.
    pub jump_table: u64,
    /// That table itself, if a call is to fetch the entry that its return will need; or else 0.
    pub prefetched_table: u64,
    /// A byte for each system call, which is not 0 if the engine must see it.
    pub syscall_filter: u64,
    /// The `Leave` gate goes on natively, and does not come to the engine.
    pub leaves_at_gate: bool,
    /// A handler may look at the flags after a fault.
    pub exact_fault_flags: bool,
    /// The guest's code is [near](super::link::is_near) the cache.
    pub is_near: bool,
    /// Where the thread's data is, if threads share the cache.
    pub segment: Segment,
    /// The addresses of these fields of the [`State`].
    pub(super) spills: u64,
    pub(super) repeat_from: u64,
    pub(super) tiles: u64,
    pub(super) intercept_all: u64,
    pub(super) countdown: u64,
    pub(super) absent_at: u64,
}

impl Placement {
    /// The entries of the filter: every number that the low half-word of a register can hold.
    pub const SYSCALLS: usize = 1 << 16;

    /// For the thread of `state`. The public fields are left to the caller.
    pub fn near(state: &State) -> Self {
        Self {
            spills: state.spills.as_ptr() as u64,
            repeat_from: &raw const state.repeat_from as u64,
            tiles: state.tiles.as_ptr() as u64,
            intercept_all: &raw const state.intercept_all as u64,
            countdown: &raw const state.countdown as u64,
            absent_at: state.absence.at.as_ptr() as u64,
            ..Self::default()
        }
    }
}

/// A fragment that is not installed yet. Zeroed memory is valid.
pub struct Output {
    pub(super) asm: Asm,
    /// Where it is entered.
    pub entry: u64,
    /// With [`Entry::Indirect`], the end of the jump taken when another address was meant.
    pub miss_end: u64,
    pub exits: List<Exit, MAX_EXITS>,
    /// Addresses that the code reads.
    pub constants: List<u64, MAX_STEPS>,
    /// Where the code depends on the address of its source.
    pub fixups: List<(u64, Fixup), MAX_FIXUPS>,
    /// The guest's state at the address to describe.
    pub point: Point,
    pub products: Products,
}

impl Output {
    /// The address just after the fragment.
    pub fn end(&self) -> u64 {
        self.asm.here()
    }

    #[cfg(feature = "dump")]
    pub fn code(&self) -> &[u8] {
        &self.asm.code
    }

    /// Copies the fragment to its place.
    ///
    /// # Safety
    /// That must be executable memory not in use.
    pub unsafe fn install(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.asm.install();
            self.products.install();
        }
    }
}

/// Fills `out`, or fails if anything did not fit. `describe_at` is an address in the copy at which
/// the guest's state is wanted, or 0.
pub fn emit(
    trace: &Trace,
    placement: &Placement,
    instruments: &Instruments,
    describe_at: u64,
    decoding: &mut Decoding,
    out: &mut Output,
) -> Result<(), Loss> {
    out.asm.restart(placement.origin);
    out.asm.segment = placement.segment;
    out.exits.clear();
    out.fixups.clear();
    out.constants.clear();
    out.products.clear();
    out.entry = placement.origin;
    let progress = Progress::new();
    Emitter { trace, placement, instruments, describe_at, decoding, out, progress }.fragment();
    let is_whole = out.asm.code.is_whole()
        && out.exits.is_whole()
        && out.constants.is_whole()
        && out.fixups.is_whole()
        && out.products.are_whole();
    if is_whole { Ok(()) } else { Err(Loss::Overflow) }
}

pub(super) struct Emitter<'a> {
    pub trace: &'a Trace,
    pub placement: &'a Placement,
    pub instruments: &'a Instruments<'a>,
    describe_at: u64,
    pub decoding: &'a mut Decoding,
    pub out: &'a mut Output,
    pub progress: Progress,
}

/// What may be destroyed at some place in a fragment.
#[derive(Clone, Copy)]
pub(super) enum Free {
    /// The arithmetic flags but carry.
    Flags,
    Register(Reg),
    Nothing,
}

impl Emitter<'_> {
    /// Records how the state differs from here on.
    #[inline]
    pub fn note(&mut self, change: impl FnOnce(&mut Point)) {
        if self.out.asm.here() <= self.describe_at {
            change(&mut self.out.point);
        }
    }

    /// Records that an instruction is done, and where the guest goes on.
    #[inline]
    pub fn complete(&mut self, cost: &Cost, pc: u64) {
        self.note(|point| {
            cost.add_to(&mut point.pending, 1);
            point.pc = pc;
        });
    }

    pub fn spill(&mut self, reg: Reg) {
        if self.keeps_spilled(reg) {
            return;
        }
        self.out.asm.store(self.placement.spills + 8 * reg as u64, reg);
        self.note(|point| point.spilled |= 1 << reg);
    }

    pub fn unspill(&mut self, reg: Reg) {
        if self.keeps_spilled(reg) {
            return;
        }
        self.out.asm.load(reg, self.placement.spills + 8 * reg as u64);
        self.note(|point| point.spilled &= !(1 << reg));
    }

    /// Jumps to a new exit, and returns the address of its stub.
    #[inline(always)]
    pub fn exit(&mut self, opcode: &[u8], kind: ExitKind, pc: u64) -> u64 {
        let stub = self.placement.first_stub.wrapping_sub(self.out.exits.len() as u64 * STUB_BYTES);
        self.out.asm.pad_for_patching(opcode);
        self.out.asm.jump(opcode, stub);
        self.out.exits.push(Exit { kind, pc, jump_end: self.out.asm.here() });
        stub
    }

    /// `opcode`, with a constant as its memory operand.
    pub fn with_constant(&mut self, opcode: &[u8], constant: u64) {
        let address = self.placement.first_constant + 8 * self.out.constants.len() as u64;
        self.out.constants.push(constant);
        self.out.asm.relative(opcode, address, &[]);
    }

    /// Records a field that starts so many bytes `back`.
    #[inline]
    pub fn fix_up(&mut self, fixup: Fixup, back: u64) {
        self.out.fixups.push((self.out.asm.here() - back, fixup));
    }

    fn fragment(&mut self) {
        let trace = self.trace;
        let spilled = u16::from(self.keeps_spilled(R11)) << R11;
        self.note(|point| *point = Point { spilled, ..Point::at(trace.pc) });
        let mut edge = trace.entry;
        match edge {
            Entry::Direct => {}
            Entry::FallThrough => self.note(|point| point.pending[Count::NotTaken] = 1),
            Entry::Indirect => self.landing(),
        }
        self.on_fragment();
        let mut open = true;
        for block in trace.steps.split_inclusive(|step| step.flow == Flow::Conditional) {
            open = self.block(block, edge);
            edge = match block.last() {
                Some(last) if last.flow == Flow::Conditional && !last.followed => {
                    Entry::FallThrough
                }
                _ => Entry::Direct,
            };
        }
        if open && let Some(last) = trace.steps.last() {
            self.exit(JMP, ExitKind::To(edge), last.successor());
        }
    }

    /// Returns whether control can run off the end. `edge` is how the block is reached.
    fn block(&mut self, block: &[Step], edge: Entry) -> bool {
        self.on_block(block, edge);
        // Only fixed code has more than one block in a trace, so this is the trace's start.
        if self.trace.trust != Trust::Fixed {
            self.verify();
        }
        if std::ptr::eq(block.as_ptr(), self.trace.steps.as_ptr()) {
            self.on_verified();
        }
        let (mut open, mut index) = (true, 0);
        loop {
            index += self.copy_plain(&block[index..self.next_instrumented(index, block)]);
            let Some(step) = block.get(index) else { break };
            self.on_step(block, index);
            open = self.step(step);
            self.on_step_done(step, index);
            index += 1;
        }
        self.on_block_done(block);
        open
    }

    /// Copies at one stroke the first `steps` that need no change, and returns how many they are.
    #[inline]
    fn copy_plain(&mut self, steps: &[Step]) -> usize {
        let is_plain = |step: &&Step| step.flow == Flow::Plain && step.displacement_at == 0;
        let plain = &steps[..steps.iter().take_while(is_plain).count()];
        let (Some(first), Some(last), 0) = (plain.first(), plain.last(), self.describe_at) else {
            return 0;
        };
        let (start, end) =
            (usize::from(first.saved_at), usize::from(last.saved_at + u16::from(last.length)));
        for at in (start..end).step_by(16) {
            self.trace.saved.copy_short(at, (end - at).min(16), &mut self.out.asm.code);
        }
        plain.len()
    }

    /// Returns whether control can run off the end.
    #[inline]
    fn step(&mut self, step: &Step) -> bool {
        match step.flow {
            Flow::Plain | Flow::Trap => self.copy(step),
            Flow::PopFlags => {
                self.out.asm.bytes(&[0xf6, 0x44, 0x24, 0x01, 0x01]); // test byte [rsp + 1], 1
                self.exit(JNE, ExitKind::SingleStepping, step.pc());
                self.copy(step);
            }
            Flow::Repeat | Flow::TileProduct => {
                self.out.asm.bytes(self.trace.bytes(step));
                self.complete(&step.once(), step.end());
            }
            _ => return self.transfer(step),
        }
        true
    }
}
