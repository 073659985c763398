//! However the debug information is compressed or moved away, it tells the same.

use libtest_mimic::Trial;

use super::program::Program;
use super::{Verdict, trial};

const STRIP_AND_LINK: &str = "objcopy --only-keep-debug program $DEBUG
    objcopy --strip-all --add-gnu-debuglink=$DEBUG program";

pub fn trials() -> Vec<Trial> {
    let linked = |debug| format!("mkdir .debug; DEBUG={debug}; {STRIP_AND_LINK}");
    let compressed = |how| format!("objcopy --compress-debug-sections={how} program");
    let split = |version| format!("gcc -O2 -gdwarf-{version} -gsplit-dwarf sample.c -o program");
    let dwz = |flag| format!("cp program twin; dwz {flag} -m common -M common program twin");
    let moves = [
        ("zlib", "-g", compressed("zlib")),
        ("zlib-gnu", "-g", compressed("zlib-gnu")),
        ("zstd", "-g", compressed("zstd")),
        ("a link and a build ID", "-g -Wl,--build-id", linked("symbols")),
        ("a link and its CRC", "-g -Wl,--build-id=none", linked("symbols")),
        ("a link to the same name", "-g -Wl,--build-id", linked(".debug/program")),
        ("dwz", "-g", dwz("")),
        ("dwz -5", "-g", dwz("-5")),
        ("dwz and a link", "-g", format!("{}; {}", dwz(""), linked("symbols"))),
        ("dwo 4", "-g", split(4)),
        ("dwo 5", "-g", split(5)),
        ("dwp", "-g", format!("{}; dwp -o program.dwp *.dwo; rm *.dwo", split(4))),
    ];
    let moved = |(name, flags, script): (_, &'static str, String)| {
        trial(format!("frames_stay_the_same_with({name})"), move || stays(flags, &script))
    };
    let mut trials = Vec::from(moves.map(moved));
    trials.extend([
        trial("a_debug_file_with_another_crc_is_refused", another_crc),
        trial("a_missing_supplement_costs_only_its_names", move || {
            missing(&format!("{}; rm common", dwz("")), "common` is missing")
        }),
        trial("a_missing_dwo_file_costs_only_its_names", move || {
            missing(&format!("{}; rm *.dwo", split(5)), ".dwo file")
        }),
    ]);
    trials
}

fn stays(flags: &str, script: &str) -> Verdict {
    let program = Program::of_c(flags)?;
    let before = program.chains();
    assert!(before.values().any(|chain| chain.len() == 4));
    program.run(script)?;
    assert_eq!(program.chains(), before);
    Ok(())
}

fn another_crc() -> Verdict {
    let program = Program::of_c("-g -Wl,--build-id=none")?;
    program.run(&format!("DEBUG=symbols; {STRIP_AND_LINK}; gcc -O0 -g sample.c -o symbols"))?;
    let symbols = program.read().unwrap();
    assert!(symbols.is_stripped() && !symbols.has_lines());
    assert!(symbols.faults()[0].ends_with("symbols` is unreadable or of another build"));
    Ok(())
}

fn missing(script: &str, fault: &str) -> Verdict {
    let program = Program::of_c("-g")?;
    let before = program.chains();
    program.run(script)?;
    let symbols = program.read().unwrap();
    for (&offset, chain) in &before {
        let location = symbols.locate(offset);
        assert_eq!(symbols.name(location.symbol.unwrap()), chain[0].0);
        let line = chain.last().unwrap().1.as_ref();
        assert_eq!(location.line.map(|(_, line)| line), line.map(|&(_, line)| line));
    }
    assert!(matches!(&symbols.faults()[..], [it] if it.contains(fault)), "{:?}", symbols.faults());
    Ok(())
}
