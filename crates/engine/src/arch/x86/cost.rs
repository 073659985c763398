//! What one instruction counts as. `docs/reference/engine.md` states these rules for users.

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, MemorySize,
    Mnemonic, OpAccess, OpKind, Register, UsedMemory,
};

use crate::arch::Cost;
use crate::fixed::{List, Text};
use crate::work::Count;

/// `enter 0, 31` and `skinit`, after which iced's lists never grow again.
const MOST_OPERANDS: &[u8] = &[0xc8, 0, 0, 31];
const MOST_REGISTERS: &[u8] = &[0x0f, 0x01, 0xde];

/// The part of the area of `xsave` that is always there: the x87 and SSE state, and the header.
const SAVED_STATE_BYTES: usize = 576;
/// A whole AMX tile.
const TILE_BYTES: usize = 1024;

/// Works out costs, and remembers them by opcode.
pub struct Costs {
    pub factory: InstructionInfoFactory,
    /// By opcode, and whether it has no memory operand, a plain one or a broadcast one: 0, or 1 more
    /// than an index in `distinct`.
    known: [u8; 1 << 14],
    distinct: List<Cost, 255>,
}

impl Costs {
    /// Allocates now all that decoding and classifying will ever need.
    pub fn new() -> Self {
        let mut factory = InstructionInfoFactory::new();
        for bytes in [MOST_OPERANDS, MOST_REGISTERS] {
            let _ = factory.info(&Decoder::new(64, bytes, 0).decode());
        }
        Self { factory, known: [0; _], distinct: List::new() }
    }

    #[inline]
    pub fn of(&mut self, instruction: &Instruction, has_memory: bool) -> Cost {
        let operand = usize::from(has_memory) + usize::from(instruction.is_broadcast());
        let key = instruction.code() as usize * 3 + operand;
        match self.known.get(key) {
            Some(&index @ 1..) => self.distinct[usize::from(index) - 1],
            _ => self.learn(instruction, key),
        }
    }

    fn learn(&mut self, instruction: &Instruction, key: usize) -> Cost {
        let cost = classify(instruction, &mut self.factory);
        if !self.distinct.contains(&cost) {
            self.distinct.push(cost);
        }
        // The accesses of `enter` depend on its operand.
        if instruction.mnemonic() != Mnemonic::Enter
            && let Some(index) = self.distinct.iter().position(|known| *known == cost)
            && let Some(known) = self.known.get_mut(key)
        {
            *known = index as u8 + 1;
        }
        cost
    }
}

fn classify(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Cost {
    let name = Text::<32>::format(format_args!("{:?}", instruction.mnemonic()));
    let mut lower = [0; 32];
    lower[..name.bytes().len()].copy_from_slice(name.bytes());
    lower.make_ascii_lowercase();
    let name = str::from_utf8(&lower[..name.bytes().len()]).unwrap_or_default();
    let name = name.strip_prefix('v').unwrap_or(name);

    let mut cost = Cost::one(Count::Instructions);
    count_branch(instruction, &mut cost);
    count_memory(instruction, name, factory, &mut cost);
    let widest = (0..instruction.op_count())
        .map(|operand| instruction.op_register(operand))
        .filter(|register| register.is_vector_register() || register.is_mm())
        .map(Register::size)
        .max()
        // Its operands may be just a mask and memory.
        .or(name.starts_with("fpclass").then(|| instruction.memory_size().size()));
    match widest {
        Some(bytes) => count_simd(name, bytes, &mut cost),
        None if uses_tile(instruction) => count_tile(instruction, name, &mut cost),
        None => count_scalar(name, &mut cost),
    }
    let has = |count: Count| cost.0[count as usize] != 0;
    let [scalar, vector, single, double] =
        [Count::ScalarFlops, Count::VectorFlops, Count::SingleFlops, Count::DoubleFlops].map(has);
    cost.set(Count::FloatInstructions, scalar || vector);
    cost.set(Count::VectorSingle, vector && single);
    cost.set(Count::VectorDouble, vector && double);
    cost
}

fn count_branch(instruction: &Instruction, cost: &mut Cost) {
    let counts: &[Count] = match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Syscall => &[Count::Syscalls],
        FlowControl::UnconditionalBranch => &[Count::Branches],
        FlowControl::ConditionalBranch => &[Count::Branches, Count::Conditional],
        FlowControl::IndirectBranch => &[Count::Branches, Count::Indirect],
        FlowControl::Call => &[Count::Branches, Count::Calls],
        FlowControl::IndirectCall => &[Count::Branches, Count::Calls, Count::Indirect],
        FlowControl::Return => &[Count::Branches, Count::Returns],
        _ => &[],
    };
    counts.iter().for_each(|&count| cost.set(count, 1));
}

fn count_memory(
    instruction: &Instruction,
    name: &str,
    factory: &mut InstructionInfoFactory,
    cost: &mut Cost,
) {
    let hints = ["prefetch", "gatherpf", "scatterpf", "clflush", "clwb", "cldemote", "monitor"];
    if starts_with_any(name, &hints) {
        return;
    }
    let each = instruction.vsib().map_or(1, |wide_index| {
        let data = instruction.op_register(u32::from(instruction.op0_kind() == OpKind::Memory));
        let indices = instruction.memory_index().size() / if wide_index { 8 } else { 4 };
        indices.min(data.size() / instruction.memory_size().size().max(1)) as u16
    });
    let info = factory.info_options(instruction, InstructionInfoOptions::NO_REGISTER_USAGE);
    for memory in info.used_memory() {
        let (loads, stores) = match memory.access() {
            OpAccess::Read | OpAccess::CondRead => (each, 0),
            OpAccess::Write | OpAccess::CondWrite => (0, each),
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => (each, each),
            _ => (0, 0),
        };
        let bytes = width(instruction, memory) as u16;
        cost.add_one_kind(Count::Loads, loads);
        cost.add_one_kind(Count::Stores, stores);
        cost.add_one_kind(Count::BytesLoaded, loads * bytes);
        cost.add_one_kind(Count::BytesStored, stores * bytes);
    }
}

/// The bytes of one access: of one repetition, or of one lane of a gather or scatter.
fn width(instruction: &Instruction, memory: &UsedMemory) -> usize {
    match memory.memory_size() {
        _ if uses_tile(instruction) => TILE_BYTES,
        MemorySize::Xsave | MemorySize::Xsave64 => SAVED_STATE_BYTES,
        // As it is with `rep`.
        MemorySize::Unknown => instruction.memory_size().size(),
        size => size.size(),
    }
}

/// Instructions without a SIMD register: integer and x87.
fn count_scalar(name: &str, cost: &mut Cost) {
    let x87 = name.strip_prefix("fi").or(name.strip_prefix('f'));
    let operation = x87.map_or(name, |rest| rest.trim_end_matches('p'));
    let multiply = matches!(operation, "mul" | "imul" | "mulx");
    let divide = matches!(operation, "div" | "idiv" | "divr");
    let other = matches!(operation, "add" | "sub" | "subr" | "sqrt");
    cost.set(Count::Multiplies, multiply);
    cost.set(Count::Divides, divide);
    cost.set(Count::ScalarFlops, x87.is_some() && (multiply || divide || other));
}

fn uses_tile(instruction: &Instruction) -> bool {
    (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_tmm())
}

/// Whether it multiplies tiles of floating-point numbers.
pub(super) fn is_tile_product(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Tdpbf16ps | Tdpfp16ps | Tcmmrlfp16ps | Tcmmimfp16ps)
}

/// The operations of a product depend on the tiles' shapes. Here it has one.
fn count_tile(instruction: &Instruction, name: &str, cost: &mut Cost) {
    cost.set(Count::Vector, true);
    cost.set(Count::Multiplies, starts_with_any(name, &["tdp", "tcmm"]));
    cost.set(Count::VectorFlops, is_tile_product(instruction));
    cost.set(Count::SingleFlops, is_tile_product(instruction));
}

fn count_simd(name: &str, register_bytes: usize, cost: &mut Cost) {
    let (operation, suffix) = name.split_at_checked(name.len().wrapping_sub(2)).unwrap_or_default();
    // The names of packed integer instructions start with "p", and some end in "sd" by chance.
    let packed = name.starts_with('p') || name.contains("broadcast");
    let one_lane = (!packed && matches!(suffix, "ss" | "sd" | "sh"))
        || matches!(name, "movd" | "movq" | "movw" | "movlpd" | "movhpd" | "movq2dq" | "movdq2q")
        || matches!(name, "extractps" | "insertps")
        || starts_with_any(name, &["pextr", "pinsr"])
        || (name.starts_with("cvt") && (name.ends_with("2si") || name.ends_with("2usi")));
    cost.set(Count::Vector, !one_lane);

    let (lane_bytes, precision) = match suffix {
        "ps" | "ss" if !packed => (4, Some(Count::SingleFlops)),
        "pd" | "sd" if !packed => (8, Some(Count::DoubleFlops)),
        "ph" | "sh" if !packed => (2, None),
        _ if name == "pmultishiftqb" => return,
        _ => {
            return cost
                .set(Count::Multiplies, starts_with_any(name, &["pmul", "pmadd", "pdp", "p4dp"]));
        }
    };
    // A complex number takes two lanes, even in a scalar instruction.
    let complex = matches!(operation, "fmulc" | "fcmulc" | "fmaddc" | "fcmaddc");
    let is_fused = operation == "fcmaddc"
        || starts_with_any(operation, &["fmadd", "fmsub", "fnm", "4fmadd", "4fnmadd"]);
    let each = match operation {
        "fmulc" | "fcmulc" => 3,
        "fmaddc" | "fcmaddc" | "dpbf16" => 4,
        "4fmadd" | "4fnmadd" => 8,
        _ if operation == "dp" || is_fused => 2,
        "add" | "sub" | "addsub" | "hadd" | "hsub" | "mul" | "div" | "sqrt" | "min" | "max" => 1,
        _ => u8::from(starts_with_any(operation, &["rcp", "rsqrt"])),
    };
    let lanes = if one_lane { 1 + u8::from(complex) } else { (register_bytes / lane_bytes) as u8 };
    let flops = lanes * each;
    cost.set(if one_lane { Count::ScalarFlops } else { Count::VectorFlops }, flops);
    if let Some(precision) = precision {
        cost.set(precision, flops);
    }
    cost.set(Count::Multiplies, each > 1 || operation == "mul");
    cost.set(Count::Divides, operation == "div");
    cost.set(Count::FusedMultiplyAdds, is_fused);
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use iced_x86::Code;

    use super::*;

    /// Growing a list would call an allocator whose thread pointer is the guest's.
    #[test]
    fn no_instruction_outgrows_the_warmed_lists() {
        let mut costs = Costs::new();
        let mut places = |instruction: &Instruction| {
            let info = costs.factory.info(instruction);
            let registers = info.used_registers().len();
            (info.used_registers().as_ptr(), info.used_memory().as_ptr(), registers)
        };
        let (registers, memory, most) = places(&Decoder::new(64, MOST_REGISTERS, 0).decode());
        for code in Code::values() {
            let mut instruction = Instruction::default();
            instruction.set_code(code);
            instruction.set_code_size(iced_x86::CodeSize::Code64);
            let now = places(&instruction);
            assert!((now.0, now.1) == (registers, memory) && now.2 <= most, "{code:?}");
        }
    }

    /// No processor is needed for this, so it covers AVX-512 and AMX on every machine.
    #[test]
    fn wide_instructions_count_by_lane() {
        use Count::*;
        type Case = (&'static [u8], &'static [(Count, u8)]);
        const PRODUCT: &[(Count, u8)] = &[(VectorFlops, 1), (SingleFlops, 1), (Multiplies, 1)];
        let cases: [Case; _] = [
            // vaddps zmm0, zmm2, zmm1
            (&[0x62, 0xf1, 0x6c, 0x48, 0x58, 0xc1], &[(VectorFlops, 16), (SingleFlops, 16)]),
            // vfmadd231pd zmm0, zmm2, [rsi]
            (
                &[0x62, 0xf2, 0xed, 0x48, 0xb8, 0x06],
                &[(VectorFlops, 16), (DoubleFlops, 16), (Multiplies, 1), (Loads, 1)],
            ),
            // vdivps zmm0{k1}, zmm2, [rsi]{1to16}
            (
                &[0x62, 0xf1, 0x6c, 0x59, 0x5e, 0x06],
                &[(VectorFlops, 16), (SingleFlops, 16), (Divides, 1), (Loads, 1)],
            ),
            // vmovups [rdi]{k1}, zmm0
            (&[0x62, 0xf1, 0x7c, 0x49, 0x11, 0x07], &[(Stores, 1)]),
            // vgatherdps zmm0{k1}, [rsi + zmm1 * 4]
            (&[0x62, 0xf2, 0x7d, 0x49, 0x92, 0x04, 0x8e], &[(Loads, 16)]),
            // vpscatterqq [rdi + zmm1 * 8]{k1}, zmm0
            (&[0x62, 0xf2, 0xfd, 0x49, 0xa1, 0x04, 0xcf], &[(Stores, 8)]),
            // vdpbf16ps xmm0, xmm2, xmm1
            (
                &[0x62, 0xf2, 0x6e, 0x08, 0x52, 0xc1],
                &[(VectorFlops, 16), (SingleFlops, 16), (Multiplies, 1)],
            ),
            // vcvtneebf162ps ymm0, [rsi]
            (&[0xc4, 0xe2, 0x7e, 0xb0, 0x06], &[(Loads, 1)]),
            // v4fmaddps zmm0, zmm4, [rsi]
            (
                &[0x62, 0xf2, 0x5f, 0x48, 0x9a, 0x06],
                &[(VectorFlops, 128), (SingleFlops, 128), (Multiplies, 1), (Loads, 1)],
            ),
            // tdpbf16ps, tdpfp16ps, tcmmimfp16ps and tcmmrlfp16ps tmm0, tmm1, tmm2
            (&[0xc4, 0xe2, 0x6a, 0x5c, 0xc1], PRODUCT),
            (&[0xc4, 0xe2, 0x6b, 0x5c, 0xc1], PRODUCT),
            (&[0xc4, 0xe2, 0x69, 0x6c, 0xc1], PRODUCT),
            (&[0xc4, 0xe2, 0x68, 0x6c, 0xc1], PRODUCT),
            // tdpbssd tmm0, tmm1, tmm2
            (&[0xc4, 0xe2, 0x6b, 0x5e, 0xc1], &[(Multiplies, 1)]),
            // tileloadd tmm0, [rsi + rax]
            (&[0xc4, 0xe2, 0x7b, 0x4b, 0x04, 0x06], &[(Loads, 1)]),
            // tilestored [rdi + rax], tmm0
            (&[0xc4, 0xe2, 0x7a, 0x4b, 0x04, 0x07], &[(Stores, 1)]),
        ];
        for (bytes, counts) in cases {
            let instruction = Decoder::new(64, bytes, 0).decode();
            let mut expected = Cost::one(Instructions);
            counts
                .iter()
                .chain(&[(Vector, 1)])
                .for_each(|&(count, value)| expected.set(count, value));
            let cost = classify(&instruction, &mut Costs::new().factory);
            assert_eq!(cost.split(&NUMERICAL).0, expected, "{:?}", instruction.code());
        }
    }

    const NUMERICAL: [Count; 6] = [
        Count::BytesLoaded,
        Count::BytesStored,
        Count::FloatInstructions,
        Count::VectorSingle,
        Count::VectorDouble,
        Count::FusedMultiplyAdds,
    ];

    /// One `Costs` serves all, so a broadcast must not be taken for the plain form before it.
    #[test]
    fn wide_instructions_have_their_bytes_and_kinds() {
        let cases: [(&[u8], [u64; 6]); _] = [
            // vdivps zmm0, zmm2, [rsi]; and with {1to16}
            (&[0x62, 0xf1, 0x6c, 0x48, 0x5e, 0x06], [64, 0, 1, 1, 0, 0]),
            (&[0x62, 0xf1, 0x6c, 0x58, 0x5e, 0x06], [4, 0, 1, 1, 0, 0]),
            // vfmadd231pd zmm0, zmm2, [rsi]
            (&[0x62, 0xf2, 0xed, 0x48, 0xb8, 0x06], [64, 0, 1, 0, 1, 1]),
            // vfmadd231ph zmm0, zmm2, zmm1
            (&[0x62, 0xf6, 0x6d, 0x48, 0xb8, 0xc1], [0, 0, 1, 0, 0, 1]),
            // vmovups [rdi]{k1}, zmm0
            (&[0x62, 0xf1, 0x7c, 0x49, 0x11, 0x07], [0, 64, 0, 0, 0, 0]),
            // vgatherdps zmm0{k1}, [rsi + zmm1 * 4]
            (&[0x62, 0xf2, 0x7d, 0x49, 0x92, 0x04, 0x8e], [64, 0, 0, 0, 0, 0]),
            // vpscatterqq [rdi + zmm1 * 8]{k1}, zmm0
            (&[0x62, 0xf2, 0xfd, 0x49, 0xa1, 0x04, 0xcf], [0, 64, 0, 0, 0, 0]),
            // tdpbf16ps tmm0, tmm1, tmm2
            (&[0xc4, 0xe2, 0x6a, 0x5c, 0xc1], [0, 0, 1, 1, 0, 0]),
            // tileloadd tmm0, [rsi + rax]; tilestored [rdi + rax], tmm0
            (&[0xc4, 0xe2, 0x7b, 0x4b, 0x04, 0x06], [1024, 0, 0, 0, 0, 0]),
            (&[0xc4, 0xe2, 0x7a, 0x4b, 0x04, 0x07], [0, 1024, 0, 0, 0, 0]),
            // xsavec [rdi]; xrstor [rdi]
            (&[0x0f, 0xc7, 0x27], [0, 576, 0, 0, 0, 0]),
            (&[0x0f, 0xae, 0x2f], [576, 0, 0, 0, 0, 0]),
        ];
        let mut costs = Costs::new();
        for (bytes, expected) in cases {
            let instruction = Decoder::new(64, bytes, 0).decode();
            let has_memory = (0..4).any(|operand| instruction.op_kind(operand) == OpKind::Memory);
            let mut counts = crate::Counts::ZERO;
            costs.of(&instruction, has_memory).add_to(&mut counts, 1);
            assert_eq!(NUMERICAL.map(|count| counts[count]), expected, "{:?}", instruction.code());
        }
        assert!(3 * Code::values().len() <= costs.known.len());
    }
}
