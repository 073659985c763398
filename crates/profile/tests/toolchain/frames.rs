//! Inlined frames and their names.

use std::collections::BTreeSet;
use std::fs;

use libtest_mimic::Trial;

use super::program::{Program, chain};
use super::{Verdict, trial};

pub fn trials() -> Vec<Trial> {
    let flags = ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-g1", "-g -no-pie", "-gdwarf-4 -flto"];
    let agree =
        |flags| trial(format!("frames_are_those_of_addr2line({flags})"), move || agree(flags));
    let mut trials = Vec::from(flags.map(agree));
    trials.extend([
        trial("every_offset_of_a_location_has_its_frames", locations),
        trial("dropped_code_takes_no_addresses", dropped_code),
        trial("inlined_cxx_is_named_like_symbols", cxx),
        trial("inlined_rust_is_named_like_symbols", || rust("2", "u64>")),
        trial("rust_with_only_line_tables_is_named_by_its_files", || {
            rust("line-tables-only", "core::num::")
        }),
    ]);
    trials
}

fn agree(flags: &str) -> Verdict {
    let program = Program::of_c(flags)?;
    let (ours, theirs) = (program.chains(), program.chains_by_binutils()?);
    assert!(theirs.values().any(|chain| chain.len() == 4));
    for (offset, chain) in &theirs {
        assert_eq!(&ours[offset], chain, "at {offset:#x}");
    }
    Ok(())
}

fn locations() -> Verdict {
    let program = Program::of_c("-g")?;
    let symbols = program.read().unwrap();
    for offset in program.section(".text").0 {
        let (offsets, expected) = (symbols.locate(offset).offsets, chain(&symbols, offset));
        assert!(offsets.contains(&offset));
        assert!(offsets.into_iter().all(|other| chain(&symbols, other) == expected), "{offset:#x}");
    }
    Ok(())
}

/// Its debug information starts at address 0, and is long enough to reach the code that is kept.
fn dropped_code() -> Verdict {
    let program = Program::build(
        "echo 'void unused(void) { __asm__(\".skip 100000\"); }' >unused.c
        gcc -O2 -g -ffunction-sections -Wl,--gc-sections sample.c unused.c -o program",
    )?;
    let lines = program.chains().into_values().flatten().filter_map(|(_, line)| line);
    let files: BTreeSet<_> =
        lines.map(|(file, _)| file.rsplit('/').next().unwrap().to_owned()).collect();
    assert!(files.contains("sample.c") && !files.contains("unused.c"));
    Ok(())
}

/// The names of the chains, joined as in folded stacks.
fn folded(program: &Program, offsets: impl IntoIterator<Item = u64>) -> BTreeSet<String> {
    let symbols = program.read().unwrap();
    let names = |offset| chain(&symbols, offset).unwrap().into_iter().map(|(name, _)| name);
    offsets.into_iter().map(|offset| Vec::from_iter(names(offset)).join(";")).collect()
}

fn cxx() -> Verdict {
    let program = Program::build("g++ -O1 -g sample.cpp -o program")?;
    let expected = [
        "main",
        "main;main::{lambda}::operator()",
        "main;shape::(anonymous namespace)::Box::volume",
        "main;shape::(anonymous namespace)::Box::volume;shape::area(int, double)",
        "main;twice(int)",
    ];
    assert_eq!(Vec::from_iter(folded(&program, program.functions()?["main"].clone())), expected);
    Ok(())
}

fn rust(level: &str, in_library_name: &str) -> Verdict {
    let program = Program::build("mkdir -p shop/src")?;
    let till =
        "#[inline(always)] pub fn mix<T: Into<u64>>(x: T) -> u64 { x.into().rotate_left(7) }";
    let root = "mod till; #[no_mangle] pub extern \"C\" fn entry(x: u32) -> u64 { till::mix(x) }";
    fs::write(program.path("shop/src/till.rs"), till).unwrap();
    fs::write(program.path("shop/src/lib.rs"), root).unwrap();
    program.run(&format!(
        "rustc -O -C debuginfo={level} --crate-type lib --crate-name shop --emit obj shop/src/lib.rs
        gcc -shared shop.o -o program"
    ))?;
    let stacks = folded(&program, program.functions()?["entry"].clone());
    let mut callees = stacks.iter().filter_map(|it| it.strip_prefix("entry;shop::till::mix;"));
    let is_meant = |callee: &str| {
        callee.split_once("::rotate_left").is_some_and(|(path, _)| path.contains(in_library_name))
    };
    assert!(callees.any(is_meant), "{stacks:#?}");
    Ok(())
}
