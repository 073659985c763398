//! Decodes instructions, most of them by one look-up.
//!
//! Nearly all of compiled code has at most one prefix and a short opcode. Such instructions fall
//! into *forms*, which differ only in their operands. iced-x86 decodes the first of each form, and
//! every other instruction.
//!
//! Invariant: a step is the same whichever way it was decoded.

use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfo};

use super::cost::Costs;
use super::cpu;
use super::step::Step;
use crate::arch::Stop;
use crate::fixed::List;

/// The decoder's settings, and what it has learned.
pub struct Decoding {
    /// The vendors differ over branches with an operand-size prefix.
    pub(super) amd: bool,
    costs: Costs,
    /// By [`Head::form`]: 0, or 1 more than an index in `models`.
    forms: [u8; 1 << 16],
    /// A step of each form, whose length is only what follows its head.
    models: List<Step, 255>,
}

impl Decoding {
    /// For this processor. It allocates now all that decoding will ever need.
    pub fn new() -> Self {
        Self::for_vendor(cpu::is_amd())
    }

    pub(super) fn for_vendor(amd: bool) -> Self {
        Self { amd, costs: Costs::new(), forms: [0; _], models: List::new() }
    }

    /// Fills `step` with the instruction that starts `code`, at `pc`. It is filled in place, as
    /// copying it just after its fields were written stalls the processor.
    #[inline(always)]
    pub(super) fn step<'a>(
        &mut self,
        code: &[u8],
        pc: u64,
        step: &'a mut std::mem::MaybeUninit<Step>,
    ) -> Result<&'a mut Step, Stop> {
        if let Some(bytes) = code.first_chunk::<16>()
            && let head = Head::of(bytes)
            && let Some(model) = self.models.get(usize::from(self.forms[head.form]).wrapping_sub(1))
        {
            let step = step.write(*model);
            (step.pc, step.length) = (pc, head.length + model.length);
            let word = |at: u8| {
                i32::from_le_bytes(*bytes[usize::from(at)..].first_chunk().unwrap_or(&[0; 4]))
            };
            if head.is_rip_relative {
                step.displacement_at = head.length - 4;
                step.target = step.end().wrapping_add(word(head.length - 4) as u64);
            } else if model.flow.is_direct() {
                let unused = 32 - 8 * model.length;
                step.target =
                    step.end().wrapping_add((word(head.length) << unused >> unused) as u64);
            }
            return Ok(step);
        }
        Ok(step.write(self.learn(code, pc)?))
    }

    #[inline(never)]
    fn learn(&mut self, code: &[u8], pc: u64) -> Result<Step, Stop> {
        let step = Step::decode(self.decoder(code, pc), &mut self.costs)?;
        if let Some(head) = code.first_chunk().map(Head::of).filter(Head::has_form) {
            let length = step.length - head.length;
            let model = Step { pc: 0, target: 0, displacement_at: 0, length, ..step };
            if !self.models.contains(&model) {
                self.models.push(model);
            }
            let index = self.models.iter().position(|known| *known == model);
            self.forms[head.form] = index.map_or(0, |index| index as u8 + 1);
        }
        Ok(step)
    }

    /// All that is known of the instruction that starts `code`.
    pub(super) fn instruction(&self, code: &[u8], pc: u64) -> Instruction {
        self.decoder(code, pc).decode()
    }

    pub(super) fn info(&mut self, instruction: &Instruction) -> &InstructionInfo {
        self.costs.factory.info(instruction)
    }

    fn decoder<'a>(&self, code: &'a [u8], pc: u64) -> Decoder<'a> {
        let options = if self.amd { DecoderOptions::AMD } else { DecoderOptions::NONE };
        Decoder::with_ip(64, code, pc, options)
    }
}

/// The part of an instruction before its immediate.
struct Head {
    /// From the top: two bits for the prefix, REX.W, the escape byte, the opcode, and four bits of
    /// the ModRM byte: whether it names memory, and its middle field.
    form: usize,
    length: u8,
    is_rip_relative: bool,
}

/// Opcodes that follow the escape byte have this added.
const ESCAPED: usize = 0x100;

static HAS_MODRM: [bool; 512] = {
    let (mut table, mut opcode) = ([false; 512], 0);
    while opcode < 512 {
        table[opcode] = match opcode {
            0..0x40 => opcode & 7 < 4,
            0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xd3 => true,
            0xf6 | 0xf7 | 0xfe | 0xff => true,
            0x40..ESCAPED | 0x105..=0x10b | 0x10e | 0x130..=0x137 | 0x177 | 0x180..=0x18f => false,
            0x1a0..=0x1a2 | 0x1a8..=0x1aa | 0x1c8..=0x1cf => false,
            _ => true,
        };
        opcode += 1;
    }
    table
};

impl Head {
    #[inline(always)]
    fn of(bytes: &[u8; 16]) -> Self {
        let mut rest = u64::from_le_bytes(*bytes.first_chunk().unwrap_or(&[0; 8]));
        let mut length = 0;
        // Takes the next byte if it is wanted, or else gives 0. This compiles to no branch.
        let mut take = |is_wanted: &dyn Fn(u8) -> bool| {
            let taken = u8::from(is_wanted(rest as u8));
            let byte = rest as u8 * taken;
            (rest, length) = (rest >> (8 * taken), length + taken);
            byte
        };
        let prefix = take(&|byte| (byte == 0x66) | (byte | 1 == 0xf3));
        let rex = take(&|byte| byte & 0xf0 == 0x40);
        let escape = take(&|byte| byte == 0x0f);
        let opcode = usize::from(escape & 1) * ESCAPED + usize::from(take(&|_| true));
        let modrm = take(&|_| HAS_MODRM[opcode]);
        let names_memory = HAS_MODRM[opcode] & (modrm < 0xc0);
        let has_sib = names_memory & (modrm & 7 == 4);
        let has_no_base = has_sib & (take(&|_| has_sib) & 7 == 5) & (modrm < 0x40);
        let is_rip_relative = modrm & 0xc7 == 5;
        length +=
            [0, 1, 4, 0][usize::from(modrm >> 6)] + 4 * u8::from(is_rip_relative | has_no_base);

        // 66, F2 and F3 become 1, 2 and 3.
        let prefix = usize::from(prefix & 3) - usize::from(prefix == 0x66);
        let operands = usize::from(names_memory) << 3 | usize::from(modrm >> 3 & 7);
        let form = prefix << 14 | usize::from(rex >> 3 & 1) << 13 | opcode << 4 | operands;
        Self { form, length, is_rip_relative }
    }

    /// Whether all instructions with its [`Head::form`] are alike.
    fn has_form(&self) -> bool {
        match self.form >> 4 & 0x1ff {
            // A further prefix, or a longer opcode.
            0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x62 | 0x64..=0x67 | 0x8f | 0xc4 | 0xc5 => {
                false
            }
            0xd5 | 0xf0 | 0xf2 | 0xf3 | 0x10f | 0x138..=0x13f => false,
            // The immediate matters: of `mov r11`, which may be a gate, of `enter` and of `int`.
            0xbb | 0xc8 | 0xcd => false,
            // All of the ModRM byte matters, or it means something else.
            0xc6 | 0xc7 => self.form & 7 == 0,
            0xd8..=0xdf | 0x101 | 0x120..=0x127 | 0x1a6 | 0x1a7 | 0x1ae | 0x1ff => false,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every form, with every ModRM byte, on both vendors' processors.
    #[test]
    fn a_form_tells_what_the_decoder_would() {
        let mut seed = 1_u64;
        let mut random = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 56) as u8
        };
        let prefixes: [&[u8]; 4] = [&[], &[0x66], &[0xf2], &[0xf3]];
        let mut looked_up = 0;
        for (amd, prefix) in [false, true].into_iter().flat_map(|amd| prefixes.map(|p| (amd, p))) {
            for opcode in 0..512_usize {
                let mut decoding = Decoding::for_vendor(amd);
                for (rex, modrm) in
                    [0, 0x40, 0x48].into_iter().flat_map(|rex| (0..=255).map(move |m| (rex, m)))
                {
                    let mut code = prefix.to_vec();
                    code.extend((rex != 0).then(|| rex | random() & 7));
                    code.extend((opcode >= ESCAPED).then_some(0x0f));
                    code.extend([opcode as u8, modrm]);
                    code.resize_with(16, &mut random);
                    let form = Head::of(code.first_chunk().unwrap()).form;
                    looked_up += usize::from(decoding.forms[form] != 0);
                    let pc = 0x7000_0000_0000;
                    let expected = Step::decode(decoding.decoder(&code, pc), &mut decoding.costs);
                    let mut step = std::mem::MaybeUninit::uninit();
                    assert_eq!(
                        decoding.step(&code, pc, &mut step).copied(),
                        expected,
                        "{code:02x?}"
                    );
                }
            }
        }
        assert!(looked_up > 1_500_000, "{looked_up}");
    }

    /// A form that finds no room is decoded the slow way each time.
    #[test]
    fn there_is_room_for_every_form() {
        let mut decoding = Decoding::for_vendor(false);
        let prefixes: [&[u8]; 4] = [&[], &[0x66], &[0xf2], &[0xf3]];
        for (prefix, rex) in prefixes.into_iter().flat_map(|p| [(p, 0x40), (p, 0x48)]) {
            for (opcode, field) in (0..512).flat_map(|opcode| (0..16).map(move |f| (opcode, f))) {
                let mut code = [prefix, &[rex]].concat();
                code.extend((opcode >= ESCAPED).then_some(0x0f));
                code.extend([opcode as u8, (field >> 3) * 0xc0 + (field & 7) * 8]);
                code.resize(16, 0);
                _ = decoding.step(&code, 0, &mut std::mem::MaybeUninit::uninit());
            }
        }
        assert!(decoding.models.room() > 0);
    }
}
