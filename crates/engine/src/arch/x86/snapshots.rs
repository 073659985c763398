//! Pins the emitted code, byte for byte, as disassembly in `crates/engine/snapshots`.
//!
//! A line that starts with `;` gives the guest's state from there on, as a signal would find it.
//! After an intended change, run these tests with `UPDATE_SNAPSHOTS=1` and read the difference.

use std::fmt::Write;
use std::path::Path;
use std::sync::OnceLock;

use super::decoding::Decoding;
use super::emit::{Output, Placement, emit};
use super::instrument::{Counters, FirstLevel, Instruments, Modelling};
use super::link;
use super::listing::Disassembler;
use super::segment::Segment;
use super::trace::Trace;
use crate::arch::{Entry, Exit, Stop, Trust};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::work::Count;

/// The guest's code and the engine's memory are within 2 GB of each other, unless a case says not.
const NEAR: u64 = 0x1000_1000;
const FAR: u64 = 0x7f00_0000_1000;
const ENGINE: u64 = 0x2000_0000;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// In hexadecimal.
    code: &'static str,
    pc: u64,
    entry: Entry,
    trust: Trust,
}

const fn case(name: &'static str, code: &'static str) -> Case {
    Case { name, code, pc: NEAR, entry: Entry::Direct, trust: Trust::Fixed }
}

const CASES: &[Case] = &[
    case("counts where the flags are dead", "488b07 4801d8 7410"),
    case("counts in a dead register", "b801000000 7410"),
    case("counts in a spilled register", "50 7410"),
    Case { entry: Entry::FallThrough, ..case("after a branch not taken", "90 eb80") },
    Case { entry: Entry::Indirect, ..case("through the jump table, and a return", "c3") },
    case("a tight loop", "480307 48ffc9 75f8"),
    case("a call that is followed", "e801000000 cc c20800"),
    Case { pc: FAR, ..case("far from its data", "488b0510000000 488d0d20000000 ff1530000000") },
    case("near its data", "488b0510000000 ff2530000000"),
    case("an indirect jump that uses R11", "4989c3 41ff6308"),
    case("a short conditional jump", "e210"),
    case("a repeated move", "f3a4 cc"),
    case("a product of tiles", "c4e26a5cd9 cc"),
    case("a gather", "c4e2ed910cd8 cc"),
    case("popf", "9d cc"),
    case("a system call", "b827000000 0f05"),
    Case {
        trust: Trust::Watched,
        pc: NEAR + 3,
        ..case("code that may change", "488907 31c0 90 c3")
    },
    Case { trust: Trust::Watched, pc: FAR, ..case("the same, far from the cache", "90 c3") },
    Case { trust: Trust::Sampled, ..case("code that gives samples", "c3") },
    Case { trust: Trust::Writable, ..case("code that may change itself", "488907 31c0 c3") },
];

#[derive(Clone, Copy, Default)]
struct Mode {
    in_process: bool,
    amd: bool,
    handles_faults: bool,
    models: Option<&'static FirstLevel>,
}

/// Emitted code holds the addresses of the models, so they are at a fixed one.
fn models() -> &'static FirstLevel {
    static MODELS: OnceLock<&FirstLevel> = OnceLock::new();
    MODELS.get_or_init(map_models)
}

fn map_models() -> &'static FirstLevel {
    let (place, rights) = ((ENGINE + (64 << 20)) as *mut _, libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: nothing is replaced, zeroes are valid, and the memory stays mapped.
    unsafe {
        assert_eq!(libc::mmap(place, FirstLevel::BYTES as usize, rights, flags, -1, 0), place);
        let first_level = &mut *place.cast::<FirstLevel>();
        first_level.reset(&Geometry::COMMON, ENGINE, ENGINE);
        first_level
    }
}

struct Bench {
    mode: Mode,
    decoding: Decoding,
    trace: Trace,
    out: Box<Output>,
}

impl Bench {
    fn new(mode: Mode) -> Self {
        // SAFETY: zeroed memory is a valid output.
        let out = unsafe { Box::new_zeroed().assume_init() };
        Self { mode, decoding: Decoding::for_vendor(mode.amd), trace: Trace::new(), out }
    }

    fn scan(&mut self, case: &Case, code: &[u8]) -> Result<(), Stop> {
        self.trace.start(case.pc, case.entry, case.trust);
        self.trace.scan(code, case.pc, case.entry == Entry::Direct, &mut self.decoding)?;
        if self.mode.models.is_some() {
            self.trace.fit_models(false);
        }
        Ok(())
    }

    fn emit(&mut self, describe_at: u64) -> Result<(), Loss> {
        let Mode { in_process, handles_faults, models, .. } = self.mode;
        let placement = Placement {
            origin: ENGINE,
            first_stub: ENGINE + 0x10_0000,
            first_constant: ENGINE + 0x20_0000,
            spills: ENGINE + 0x30_0000,
            repeat_from: ENGINE + 0x30_0100,
            tiles: ENGINE + 0x30_0140,
            intercept_all: ENGINE + 0x30_0200,
            countdown: ENGINE + 0x30_0090,
            absent_at: ENGINE + 0x30_0098,
            syscall_filter: ENGINE + 0x31_0000,
            jump_table: ENGINE + 0x40_0000,
            prefetched_table: if in_process { ENGINE + 0x44_0000 } else { 0 },
            leaves_at_gate: in_process,
            exact_fault_flags: handles_faults,
            is_near: link::is_near(self.trace.pc, ENGINE),
            segment: Segment::NONE,
        };
        let counters = Counters {
            base: ENGINE + 0x50_0000,
            first: 14,
            dirty: in_process.then_some(ENGINE + 0x60_0000),
            is_computing: ENGINE + 0x70_0000,
            has_notice: ENGINE + 0x70_0004,
        };
        let models = models.map(|first_level| Modelling {
            first_level,
            first_reference: 0,
            first_block: 0,
            has_core: false,
            drains_at_syscalls: !in_process,
        });
        let Self { trace, decoding, out, .. } = self;
        emit(
            trace,
            &placement,
            &Instruments { stacks: None, counters, models },
            describe_at,
            decoding,
            out,
        )
    }

    fn state_at(&mut self, address: u64) -> String {
        self.emit(address).unwrap();
        let point = &self.out.point;
        let mut text = format!("pc {:x}", point.pc);
        let uncounted = |count| point.pending[count].cast_signed();
        for (applies, what) in [
            (point.pc_in_rcx, " + rcx".into()),
            (point.spilled != 0, format!(", spilled {:#x}", point.spilled)),
            (point.flags_in_rax, ", flags in rax".into()),
            (point.at_syscall.is_some(), ", at the call".into()),
            (point.after_syscall, ", after the call".into()),
            (point.repeating.is_some(), ", repeating".into()),
            (point.multiplying.is_some(), ", multiplying".into()),
            (
                uncounted(Count::Instructions) != 0,
                format!(", {:+}", uncounted(Count::Instructions)),
            ),
            (uncounted(Count::NotTaken) != 0, ", not taken".into()),
        ] {
            text += if applies { &what } else { "" };
        }
        text
    }

    fn listing(&mut self, case: &Case, code: &[u8]) -> String {
        let (mut text, mut copy) = (format!("== {}\n", case.name), String::new());
        let mut disassembler = Disassembler::new();
        self.scan(case, code).unwrap();
        for step in self.trace.steps.iter() {
            disassembler.list(step.pc, self.trace.bytes(step), &mut text).unwrap();
        }
        text += "becomes\n";
        self.emit(0).unwrap();
        disassembler.list(ENGINE, &self.out.asm.code, &mut copy).unwrap();
        let mut before = String::new();
        for line in copy.lines() {
            let address = u64::from_str_radix(line.split_whitespace().next().unwrap(), 16);
            let state = self.state_at(address.unwrap());
            if state != std::mem::replace(&mut before, state.clone()) {
                writeln!(text, "  ; {state}").unwrap();
            }
            writeln!(text, "{line}").unwrap();
        }
        let out = &self.out;
        // The last five bytes of each are data.
        for (index, path) in (0..).zip(out.products.slow_paths.code.chunks(32)) {
            let end = path[..27].iter().rposition(|&byte| byte != 0xcc).unwrap();
            writeln!(text, "slow path, at {}, back by {:02x?}", path[27], &path[28..]).unwrap();
            disassembler
                .list(out.products.slow_paths.origin + 32 * index, &path[..=end], &mut text)
                .unwrap();
        }
        for Exit { kind, pc, jump_end } in out.exits.iter() {
            writeln!(text, "exit at {jump_end:x}: {kind:?} {pc:x}").unwrap();
        }
        for weight in out.products.weights.iter() {
            // Bytes and the kinds of floating-point instruction tell nothing more of the code.
            let (first, syscalls) = (..=Count::Divides as usize, Count::Syscalls as usize);
            let shown = [&weight.0[first], &[weight.0[syscalls]]].concat();
            writeln!(text, "weight {shown:?}").unwrap();
        }
        text + "\n"
    }
}

fn bytes(hexadecimal: &str) -> Vec<u8> {
    let digits = hexadecimal.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn assert_snapshot(name: &str, mode: Mode) {
    let mut bench = Bench::new(mode);
    let text: String = CASES.iter().map(|case| bench.listing(case, &bytes(case.code))).collect();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("snapshots/x86/{name}.txt"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    let pinned = std::fs::read_to_string(&path).unwrap();
    for (number, (now, pinned)) in (1..).zip(text.lines().zip(pinned.lines())) {
        assert_eq!(now, pinned, "{}:{number}", path.display());
    }
    assert_eq!(text.len(), pinned.len(), "{}", path.display());
}

#[test]
fn in_a_command() {
    assert_snapshot("command", Mode::default());
}

#[test]
fn in_process_on_amd_with_a_fault_handler() {
    let mode = Mode { in_process: true, amd: true, handles_faults: true, models: None };
    assert_snapshot("in-process", mode);
}

#[test]
fn with_the_models() {
    assert_snapshot("models", Mode { models: Some(models()), ..Mode::default() });
}

/// The runtime cuts such a trace short. If that were forgotten, no check may silently go missing.
#[test]
fn what_does_not_fit_is_a_loss() {
    let mut bench = Bench::new(Mode { models: Some(models()), ..Mode::default() });
    let moves = bytes(&"48a5".repeat(96));
    bench.trace.start(NEAR, Entry::Direct, Trust::Fixed);
    bench.trace.scan(&moves, NEAR, false, &mut bench.decoding).unwrap();
    assert_eq!(bench.emit(0), Err(Loss::Overflow));
    bench.trace.fit_models(false);
    assert_eq!(bench.emit(0), Ok(()));
}

/// Few processors have AMX. So the copy runs without its two instructions for tiles, on a
/// configuration that the test supplies.
#[test]
fn a_product_of_tiles_counts_by_their_shapes() {
    if !is_x86_feature_detected!("bmi2") {
        return eprintln!("skipped: this processor lacks BMI2");
    }
    const TILES: u64 = ENGINE + 0x30_0140;
    const COUNTER: u64 = ENGINE + 0x50_0000 + 8 * 15;
    // tdpbf16ps tmm3, tmm1, tmm2; int3
    let (mut bench, source) = (Bench::new(Mode::default()), [0xc4, 0xe2, 0x6a, 0x5c, 0xd9, 0xcc]);
    bench.scan(&case("", ""), &source).unwrap();
    bench.emit(0).unwrap();
    let mut code = bench.out.asm.code.to_vec();
    for instruction in &mut iced_x86::Decoder::new(64, &code.clone(), 0) {
        let bytes = &mut code[instruction.ip() as usize..][..instruction.len()];
        match instruction.mnemonic() {
            iced_x86::Mnemonic::Sttilecfg | iced_x86::Mnemonic::Tdpbf16ps => bytes.fill(0x90),
            iced_x86::Mnemonic::Int3 => bytes.fill(0xc3),
            _ => {}
        }
    }
    let rights = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: nothing is replaced, and the code keeps to this memory and changes no register.
    unsafe {
        assert_eq!(libc::mmap(ENGINE as _, 8 << 20, rights, flags, -1, 0) as u64, ENGINE);
        (ENGINE as *mut u8).copy_from(code.as_ptr(), code.len());
        for (rows, columns, pairs) in [(16, 16, 16), (3, 5, 2), (1, 1, 1)] {
            let tiles = &mut *(TILES as *mut [u8; 64]);
            (tiles[48 + 3], tiles[48 + 1], tiles[48 + 2]) = (rows, rows, pairs);
            [tiles[16 + 6], tiles[16 + 2], tiles[16 + 4]] =
                [columns, pairs, columns].map(|n| 4 * n);
            std::mem::transmute::<u64, extern "C" fn()>(ENGINE)();
            let multiplications = 2 * u64::from(rows) * u64::from(columns) * u64::from(pairs);
            assert_eq!((COUNTER as *mut u64).replace(0), 2 * multiplications);
        }
    }
}
