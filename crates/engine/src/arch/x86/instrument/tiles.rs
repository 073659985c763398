//! The operations of a product of AMX tiles, which depend on their shapes.
//!
//! The fragment asks the processor for those each time. So it does not matter how they were set: by
//! `ldtilecfg` or `xrstor`, by the return from a signal handler, or before the thread was counted.

use crate::arch::x86::asm::{R11, RCX, RDX};
use crate::arch::x86::emit::Emitter;
use crate::arch::x86::step::Step;

/// Where the configuration has each tile's bytes in a row, in two bytes; and its rows, in one.
const ROW_BYTES: u64 = 16;
const ROWS: u64 = 48;

impl Emitter<'_> {
    /// Each 32-bit number of the result gets two multiplications and two additions for each 32-bit
    /// pair in a row of the first factor. That is one operation for each of that row's bytes.
    pub(super) fn count_product(&mut self, step: &Step) {
        const MULTIPLY: &[u8] = &[0xc4, 0x62, 0xeb, 0xf6, 0xd9]; // mulx r11, rdx, rcx
        let instruction = self.trace.instruction(step, self.decoding);
        let [result, factor] = [0, 1].map(|at| instruction.op_register(at).number() as u64);
        let (tiles, each) = (self.placement.tiles, step.each());
        let counter = self.counter(&each);
        // It is first, so that a processor with no AMX faults here as it would in the product.
        self.out.asm.relative(&[0xc4, 0xe2, 0x79, 0x49, 0x05], tiles, &[]); // sttilecfg
        [RCX, RDX, R11].into_iter().for_each(|reg| self.spill(reg));
        let asm = &mut self.out.asm;
        asm.relative(&[0x0f, 0xb6, 0x15], tiles + ROWS + result, &[]); // movzx edx, byte
        for tile in [result, factor] {
            asm.relative(&[0x0f, 0xb7, 0x0d], tiles + ROW_BYTES + 2 * tile, &[]); // movzx ecx, word
            asm.bytes(MULTIPLY);
        }
        // A division by four that leaves the flags alone.
        asm.bytes(&[0xc4, 0xe3, 0xfb, 0xf0, 0xca, 2, 0x89, 0xc9]); // rorx rcx, rdx, 2; mov ecx, ecx
        asm.store(self.placement.repeat_from, RCX);
        self.unspill(RDX);
        self.add_rcx(counter, |point| point.multiplying = Some(each));
    }
}
