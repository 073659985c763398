//! A damaged section costs only what it holds.

use std::fs;

use fastrand::Rng;
use hwtally_profile::{Architecture, Registers, UnwindTable, unwind};
use libtest_mimic::Trial;

use super::functions::MINI;
use super::program::Program;
use super::{Verdict, trial};

const DWARF: [&str; 7] = [
    ".debug_info",
    ".debug_abbrev",
    ".debug_line",
    ".debug_str",
    ".debug_line_str",
    ".debug_aranges",
    ".debug_rnglists",
];

pub fn trials() -> Vec<Trial> {
    let compressed = |how| format!("objcopy --compress-debug-sections={how} program");
    let mutated = |name: &str, script: String, sections: &'static [&str]| {
        trial(format!("mutations_cost_only_names({name})"), move || mutate(&script, sections))
    };
    vec![
        trial("a_damaged_line_table_is_reported", || reported(".debug_line", "")),
        trial("damaged_entries_are_reported", || reported(".debug_info", "")),
        trial("damaged_zlib_is_reported", move || reported(".debug_info", &compressed("zlib"))),
        trial("damaged_zstd_is_reported", move || reported(".debug_info", &compressed("zstd"))),
        trial("damaged_xz_is_reported", || reported(".gnu_debugdata", MINI)),
        trial("a_damaged_unit_leaves_the_others_whole", other_units),
        mutated("DWARF", String::new(), &DWARF),
        mutated("zlib", compressed("zlib"), &DWARF[..3]),
        mutated("zstd", compressed("zstd"), &DWARF[..3]),
        mutated("xz", MINI.into(), &[".gnu_debugdata"]),
        trial("damaged_unwind_tables_cost_only_callers", unwind_tables),
        mutated("unwind ranges", "strip program".into(), &[".eh_frame"]),
    ]
}

/// It exports `checked`, which therefore has a name whatever happens.
fn program(script: &str) -> Result<(Program, u64), super::Skip> {
    let program = Program::of_c("-gdwarf-5 -rdynamic")?;
    let checked = program.functions()?["checked"].start;
    program.run(script)?;
    Ok((program, checked))
}

/// Whatever the tables, the registers and the stack hold, a walk ends.
fn unwind_tables() -> Verdict {
    let (program, _) = program("true")?;
    let (path, (text, _), (table, _)) =
        (program.path("program"), program.section(".text"), program.section(".eh_frame"));
    let (mut random, mut longest) = (Rng::with_seed(21), 0);
    for _ in 0..100 {
        let mut tables = UnwindTable::read(fs::File::open(&path).unwrap(), &path).unwrap();
        for _ in 0..50 {
            let mut word = || match random.u8(..4) {
                0 => random.u64(..),
                1 => 0x10_0000 + 8 * random.u64(..64),
                _ => random.u64(text.clone()),
            };
            let mut words: Vec<_> = (0..33).map(|_| word()).collect();
            let stack: Vec<_> = (0..64).flat_map(|_| word().to_le_bytes()).collect();
            (words[7], words[31]) = (0x10_0000, 0x10_0000);
            for architecture in [Architecture::X86, Architecture::X86_64, Architecture::Arm64(48)] {
                let registers = Registers::from_perf(architecture, &words).unwrap();
                let walk =
                    unwind(registers, &stack, |at| text.contains(&at).then(|| tables.code(at)));
                assert!(walk.frames.iter().all(|at| text.contains(at)));
                longest = longest.max(walk.frames.len());
            }
        }
        overwrite(&program, random.u64(table.clone()), &[random.u8(..)]);
    }
    assert!(longest > 2, "no walk got anywhere");
    Ok(())
}

fn overwrite(program: &Program, offset: u64, with: &[u8]) {
    let mut bytes = fs::read(program.path("program")).unwrap();
    bytes[offset as usize..][..with.len()].copy_from_slice(with);
    fs::write(program.path("program"), bytes).unwrap();
}

fn reported(section: &str, script: &str) -> Verdict {
    let (program, checked) = program(script)?;
    overwrite(&program, program.section(section).0.start + 4, &[0xee; 40]);
    let symbols = program.read().unwrap();
    let location = symbols.locate(checked);
    assert_eq!((symbols.name(location.symbol.unwrap()), location.line), ("checked".into(), None));
    assert!(symbols.faults().iter().any(|fault| fault.contains(section)), "{:?}", symbols.faults());
    Ok(())
}

fn other_units() -> Verdict {
    let program = Program::build(
        "echo 'int first(void) { return 1; }' >first.c; gcc -O2 -g first.c sample.c -o program",
    )?;
    let (before, functions) = (program.chains(), program.functions()?);
    // The version of the first line table.
    overwrite(&program, program.section(".debug_line").0.start + 4, &[0xee; 2]);
    let symbols = program.read().unwrap();
    assert_eq!(symbols.locate(functions["first"].start).line, None);
    for offset in functions["main"].clone() {
        assert_eq!(super::program::chain(&symbols, offset).as_ref(), Some(&before[&offset]));
    }
    Ok(())
}

fn mutate(script: &str, sections: &[&str]) -> Verdict {
    let (program, checked) = program(script)?;
    let (sound, text) = (fs::read(program.path("program")).unwrap(), program.section(".text").0);
    let sections: Vec<_> = sections.iter().map(|name| program.section(name).0).collect();
    for seed in 0..400 {
        let (mut random, mut bytes) = (Rng::with_seed(seed), sound.clone());
        let section = &sections[random.usize(..sections.len())];
        for _ in 0..random.usize(1..6) {
            let byte = &mut bytes[random.u64(section.clone()) as usize];
            *byte = [0, 0xff, 0x80, byte.wrapping_add(1), random.u8(..)][random.usize(..5)];
        }
        fs::write(program.path("program"), bytes).unwrap();
        let symbols = program.read().unwrap();
        assert_eq!(symbols.name(symbols.locate(checked).symbol.unwrap()), "checked", "seed {seed}");
        let mut offset = text.start;
        while offset < text.end {
            let offsets = symbols.locate(offset).offsets;
            assert!(offsets.contains(&offset), "seed {seed}");
            offset = offsets.end;
        }
        assert!(symbols.function_starts().contains(&checked), "seed {seed}");
        assert!(symbols.code_of("", |_| true).iter().any(|code| code.contains(&checked)));
    }
    Ok(())
}
