//! Reads the files in `elf/`, whose functions and lines `elf/sample.s` gives, and writes a profile.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hwtally_profile::{Detail, Symbols};

/// Both widths and both byte orders, and a file whose symbols and lines are in another.
const WHOLE: [&str; 5] = ["x86_64", "aarch64", "thumb", "powerpc", "split"];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/elf").join(name)
}

fn read(path: &Path, with_lines: bool) -> Option<Symbols> {
    Symbols::read(
        File::open(path).unwrap(),
        path,
        if with_lines { Detail::Lines } else { Detail::Functions },
    )
}

fn offset_of(text: &str, file: &str) -> u64 {
    let bytes = fs::read(path(file)).unwrap();
    bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap() as u64
}

fn function_at(symbols: &Symbols, offset: u64) -> Option<String> {
    symbols.locate(offset).symbol.map(|symbol| symbols.name(symbol))
}

#[test]
fn functions_and_lines_are_found_on_every_architecture() {
    for file in WHOLE {
        let symbols = read(&path(file), true).unwrap();
        assert!(symbols.has_lines() && !symbols.is_stripped(), "{file}");
        for (text, function, line) in [
            ("in first", Some("first"), ("/src/sample.c", 10)),
            ("at inner", Some("first"), ("/src/inlined.h", 20)),
            ("in a gap", None, ("/src/sample.c", 25)),
            ("in area.", Some("shape::area(int, double)"), ("/src/sample.c", 30)),
            ("at label", Some("label"), ("/src/sample.c", 40)),
        ] {
            let offset = offset_of(text, file);
            assert_eq!(function_at(&symbols, offset).as_deref(), function, "{file}: {text}");
            assert_eq!(
                symbols.locate(offset).line,
                Some((line.0.into(), line.1)),
                "{file}: {text}"
            );
        }
    }
}

#[test]
fn a_function_runs_from_its_first_byte_to_its_last() {
    for (file, size_of_nop) in [("x86_64", 1), ("aarch64", 4), ("thumb", 2), ("powerpc", 4)] {
        let symbols = read(&path(file), false).unwrap();
        let text = offset_of("in area.", file);
        let location = symbols.locate(text);
        assert_eq!(
            (location.offsets, location.line),
            (text - size_of_nop..text + 8, None),
            "{file}"
        );
    }
}

#[test]
fn every_offset_of_a_location_has_its_function_and_line() {
    for (file, with_lines) in WHOLE.into_iter().flat_map(|file| [(file, false), (file, true)]) {
        let symbols = read(&path(file), with_lines).unwrap();
        let (first, last) = (offset_of("in first", file), offset_of("at label", file));
        for offset in first - 16..last + 16 {
            let location = symbols.locate(offset);
            assert!(location.offsets.contains(&offset), "{file}: {offset}");
            for other in location.offsets.clone().map(|other| symbols.locate(other)) {
                assert_eq!(
                    (other.symbol, &other.line),
                    (location.symbol, &location.line),
                    "{file}"
                );
            }
        }
    }
}

#[test]
fn a_stripped_file_has_its_exported_names() {
    let symbols = read(&path("stripped"), true).unwrap();
    assert!(symbols.is_stripped() && !symbols.has_lines());
    assert_eq!(function_at(&symbols, offset_of("in first", "stripped")).unwrap(), "first");
    assert_eq!(function_at(&symbols, offset_of("in area.", "stripped")), None);
}

#[test]
fn the_debug_file_of_another_build_is_not_used() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("another-build");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(path("split"), folder.join("split")).unwrap();
    fs::copy(path("x86_64"), folder.join("split.debug")).unwrap();
    assert!(read(&folder.join("split"), true).unwrap().is_stripped());
}

#[test]
fn what_is_no_whole_elf_file_is_refused() {
    assert!(read(&path("sample.s"), true).is_none());
    let cut = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cut-short");
    let bytes = fs::read(path("powerpc")).unwrap();
    for length in (0..bytes.len()).step_by(97) {
        fs::write(&cut, &bytes[..length]).unwrap();
        assert!(read(&cut, true).is_none(), "{length}");
    }
}
