//! Where functions start and end, with symbols and without.

use std::collections::BTreeSet;
use std::fs;

use libtest_mimic::Trial;

use super::program::Program;
use super::{Verdict, trial};

/// Keeps the functions' symbols as MiniDebugInfo, and nothing else.
pub const MINI: &str = "objcopy --only-keep-debug program mini; objcopy --strip-debug mini; xz mini
    objcopy --strip-all --add-section .gnu_debugdata=mini.xz program";

pub fn trials() -> Vec<Trial> {
    vec![
        trial("functions_and_stubs_start_where_binutils_say", starts),
        trial("stripped_code_is_split_by_its_unwind_ranges", unwind_ranges),
        trial("mini_debug_info_has_the_names", mini_debug_info),
        trial("a_name_picks_its_code_wherever_it_was_inlined", picked),
        trial("stripped_go_keeps_its_names", go),
    ]
}

fn starts() -> Verdict {
    let program = Program::of_c("")?;
    let (functions, symbols) = (program.functions()?, program.read().unwrap());
    let starts = symbols.function_starts();
    assert!(starts.is_sorted());
    for (name, code) in &functions {
        assert_eq!(starts.contains(&code.start), !name.ends_with(".cold"), "{name}");
        let found = symbols.name(symbols.locate(code.start).symbol.unwrap());
        assert_eq!(found, name.split('.').next().unwrap());
    }
    let stubs =
        program.run("objdump -dF program | grep '@plt> (File.*:$' | grep -o '0x[0-9a-f]*'")?;
    for stub in stubs.lines().map(|hex| u64::from_str_radix(&hex[2..], 16).unwrap()) {
        assert!(starts.contains(&stub) && symbols.is_stub(symbols.locate(stub).symbol.unwrap()));
    }
    Ok(())
}

fn unwind_ranges() -> Verdict {
    let program = Program::of_c("-no-pie")?;
    let (functions, (text, address)) = (program.functions()?, program.section(".text"));
    program.run("strip program")?;
    let symbols = program.read().unwrap();
    for (name, code) in functions {
        let location = symbols.locate(code.end - 1);
        let expected = format!("{:#x} (no symbol)", code.start - text.start + address);
        assert_eq!((symbols.name(location.symbol.unwrap()), &location.offsets), (expected, &code));
        assert_eq!(symbols.function_starts().contains(&code.start), !name.ends_with(".cold"));
    }
    Ok(())
}

fn mini_debug_info() -> Verdict {
    let program = Program::of_c("")?;
    let before = program.chains();
    program.run(MINI)?;
    assert!(!program.read().unwrap().is_stripped());
    assert_eq!(program.chains(), before);
    Ok(())
}

fn picked() -> Verdict {
    let program = Program::of_c("-g")?;
    let (chains, symbols) = (program.chains_by_binutils()?, program.read().unwrap());
    for wanted in ["norm", "total", "checked"] {
        let code = symbols.code_of(wanted, |name| name == wanted);
        assert!(code.windows(2).all(|pair| pair[0].end < pair[1].start));
        let within =
            chains.iter().filter(|(_, chain)| chain.iter().any(|(name, _)| name == wanted));
        let expected: BTreeSet<_> = within.map(|(&offset, _)| offset).collect();
        assert_eq!(code.into_iter().flatten().collect::<BTreeSet<_>>(), expected, "{wanted}");
        assert!(symbols.names().contains(&wanted.into()));
    }
    assert_eq!(symbols.code_of("absent", |_| true), []);
    Ok(())
}

fn go() -> Verdict {
    let program = Program::build("go version")?;
    let source = "package main\n//go:noinline\nfunc cold() { println() }\nfunc main() { cold() }\n";
    fs::write(program.path("sample.go"), source).unwrap();
    program.run("go build -o program sample.go")?;
    let functions = program.functions()?;
    program.run("strip program")?;
    let symbols = program.read().unwrap();
    for name in ["main.main", "main.cold", "runtime.mallocgc"] {
        for offset in [functions[name].start, functions[name].end - 1] {
            assert_eq!(symbols.name(symbols.locate(offset).symbol.unwrap()), name);
        }
        assert!(symbols.function_starts().contains(&functions[name].start));
    }
    Ok(())
}
