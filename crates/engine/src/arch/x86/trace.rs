//! Chooses the run of the guest's instructions that becomes one fragment.
//!
//! A trace has one entry, and is mostly one *block*, the unit that has a counter: it goes on into
//! the targets of direct jumps and calls, up to a conditional jump. Only a tight loop has several.
//!
//! Invariants: only [`Trust::Fixed`] code is followed or unrolled, and the saved bytes alone give
//! the same steps again ([`Trace::restore`]).

use iced_x86::Instruction;

use super::decoding::Decoding;
use super::step::{Flow, Step};
use crate::arch::{Cost, Entry, Stop, Trust};
use crate::fixed::List;
use crate::work::Count;

/// The most bytes in an instruction.
pub const MAX_INSTRUCTION: u64 = 15;
/// The most instructions in a trace.
pub const MAX_STEPS: usize = 96;
/// The most bytes that [`Trace::saved`] can have.
pub const MAX_SAVED: usize = MAX_STEPS * 16 + 16;
/// A trace that is already this long follows no jump or call.
const FOLLOW_BELOW: usize = 24;
/// A tight loop is repeated up to this length, and this often, so that an increment need not wait
/// for the one before.
const UNROLL_TO: usize = 40;
const UNROLL_TIMES: usize = 4;
/// A trace follows no jump or call that leads further than this from its start, so that its extent
/// fits in 16 bits.
const FOLLOW_WITHIN: u64 = 30_000;

pub struct Trace {
    pub pc: u64,
    pub entry: Entry,
    pub trust: Trust,
    /// It is reached by a short jump back.
    pub may_loop: bool,
    /// Another thread may patch it while it runs, so no fragment may run straight into it.
    pub may_be_patched: bool,
    /// For counts by calling context: indirect calls lead here, and its last step is a tail call.
    pub starts_function: bool,
    pub ends_in_tail_call: bool,
    pub steps: List<Step, MAX_STEPS>,
    /// All it takes to rebuild the steps: their bytes.
    pub saved: List<u8, MAX_SAVED>,
}

impl Trace {
    pub const fn new() -> Self {
        Self {
            pc: 0,
            entry: Entry::Direct,
            trust: Trust::Fixed,
            may_loop: false,
            may_be_patched: false,
            starts_function: false,
            ends_in_tail_call: false,
            steps: List::new(),
            saved: List::new(),
        }
    }

    /// Empties the trace, for one that starts at `pc`.
    pub fn start(&mut self, pc: u64, entry: Entry, trust: Trust) {
        (self.pc, self.entry, self.trust) = (pc, entry, trust);
        (self.starts_function, self.ends_in_tail_call) = (false, false);
        self.truncate(0);
    }

    pub fn truncate(&mut self, steps: usize) {
        if let Some(first_dropped) = self.steps.get(steps) {
            self.saved.truncate(first_dropped.saved_at.into());
            self.steps.truncate(steps);
        }
        // So that the bytes alone tell which branches were followed.
        self.steps.last_mut().into_iter().for_each(|last| last.followed = false);
    }

    /// Ends the trace at an instruction after which a thread must see what another has written to
    /// its code: `cpuid` or `serialize`.
    pub fn stop_at_serializing(&mut self) {
        let serializes = |step| matches!(self.bytes(step), [0x0f, 0xa2] | [0x0f, 0x01, 0xe8]);
        if let Some(index) = self.steps.iter().position(serializes) {
            self.truncate(index + 1);
        }
    }

    /// The guest's code that it copies lies within these distances of `pc`.
    pub fn extent(&self) -> (i16, i16) {
        let distance = |pc: u64| pc.wrapping_sub(self.pc) as i16;
        self.steps.iter().fold((0, 0), |(low, high), step| {
            (distance(step.pc).min(low), distance(step.end()).max(high))
        })
    }

    pub fn bytes(&self, step: &Step) -> &[u8] {
        &self.saved[step.saved_at.into()..][..step.length.into()]
    }

    /// All that is known of a step. This takes longer than scanning it did.
    pub(super) fn instruction(&self, step: &Step, decoding: &Decoding) -> Instruction {
        decoding.instruction(self.bytes(step), step.pc)
    }

    /// Whether its copy would need the register by which threads that share a cache find their data.
    pub fn uses_segment(&self) -> bool {
        self.steps.iter().any(|step| step.uses_gs)
    }

    /// Appends a step's own bytes to `code`.
    #[inline]
    pub fn copy<const N: usize>(&self, step: &Step, code: &mut List<u8, N>) {
        self.saved.copy_short(step.saved_at.into(), step.length.into(), code);
    }

    /// Fills the trace from `code`, which is the guest's memory from `base` on. With `may_loop`, it
    /// looks past conditional jumps for one that leads back; that takes an [`Entry::Direct`].
    pub fn scan(
        &mut self,
        code: &[u8],
        base: u64,
        may_loop: bool,
        decoding: &mut Decoding,
    ) -> Result<(), Stop> {
        let fixed = self.trust == Trust::Fixed;
        let (mut pc, mut block) = (self.pc, Cost::ZERO);
        let (mut first_block, mut loop_length, mut calls) = (None, None, false);
        while self.steps.room() > 0 && !block.is_nearly_full() {
            let (position, length) = (pc.wrapping_sub(base) as usize, self.steps.len() + 1);
            let bytes = code.get(position..).unwrap_or_default();
            let step = match decoding.step(bytes, pc, self.steps.spare()) {
                Ok(step) => step,
                Err(stop) if length == 1 => return Err(stop),
                Err(_) => break,
            };
            block.add(&step.cost);
            let target = step.target;
            let goes_on = match step.flow {
                Flow::Plain | Flow::Repeat | Flow::TileProduct | Flow::PopFlags => {
                    !matches!(self.trust, Trust::Writable | Trust::Sampled)
                        || step.cost.0[Count::Stores as usize] == 0
                        || step.is_push
                }
                Flow::Jump | Flow::Call => {
                    step.followed = fixed
                        && length < FOLLOW_BELOW
                        && target.wrapping_sub(base) < code.len() as u64
                        && target.abs_diff(self.pc) < FOLLOW_WITHIN
                        && target != self.pc
                        && target != pc;
                    calls |= step.flow == Flow::Call;
                    step.followed
                }
                Flow::Conditional if fixed && target == self.pc && self.entry == Entry::Direct => {
                    let each = *loop_length.get_or_insert(length);
                    step.followed = !calls && length + each <= UNROLL_TO.min(UNROLL_TIMES * each);
                    block = Cost::ZERO;
                    step.followed
                }
                Flow::Conditional => {
                    first_block.get_or_insert(length);
                    block = Cost::ZERO;
                    fixed && may_loop && (loop_length.is_some() || length < UNROLL_TO / 2)
                }
                _ => false,
            };
            pc = self.keep_spare(bytes);
            if !goes_on {
                break;
            }
        }
        self.truncate(first_block.filter(|_| loop_length.is_none()).unwrap_or(MAX_STEPS));
        Ok(())
    }

    /// Fills the trace as it was when it had these [`Trace::saved`] bytes.
    pub fn restore(&mut self, saved: &[u8], decoding: &mut Decoding) {
        let mut pc = self.pc;
        while self.saved.len() < saved.len() {
            let bytes = &saved[self.saved.len()..];
            let Ok(step) = decoding.step(bytes, pc, self.steps.spare()) else { break };
            let loops = step.target == self.pc;
            step.followed = usize::from(step.length) < bytes.len()
                && (matches!(step.flow, Flow::Jump | Flow::Call)
                    || step.flow == Flow::Conditional && loops);
            pc = self.keep_spare(bytes);
        }
    }

    /// Appends the step just decoded, whose bytes start `code`, and returns where the trace goes
    /// on.
    #[inline(always)]
    fn keep_spare(&mut self, code: &[u8]) -> u64 {
        // SAFETY: decoding has written the step.
        let step = unsafe { self.steps.keep_spare() };
        step.saved_at = self.saved.len() as u16;
        self.saved.extend_short(code, step.length.into());
        step.successor()
    }
}
