//! The crate as its users see it.

mod catalogs;
mod decoding;
mod encoding;
mod errata;
mod formulas;
mod likwid;
mod planning;
mod presets;
mod registers;
mod vendor;
mod vendor_paths;

use hwtally_pmu::{Cpu, Error, ErrorKind, Event};

fn cpu(name: &str) -> Cpu {
    Cpu::named(name).unwrap()
}

#[track_caller]
fn event(name: &str, text: &str) -> Event {
    cpu(name).encode(text).unwrap_or_else(|error| panic!("{error}"))
}

/// The events in a list with spaces between them.
fn events(name: &str, texts: &str) -> Vec<Event> {
    texts.split(' ').map(|text| event(name, text)).collect()
}

fn values(event: &Event) -> Vec<u64> {
    event.registers().into_iter().map(|(_, value)| value).collect()
}

/// Every processor that has counters of its own.
fn cores() -> impl Iterator<Item = Cpu> {
    Cpu::all().flat_map(Cpu::core_types)
}

/// The columns of each line of a file under `tests/data`.
fn table(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect())
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.expect_err(words);
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{:?}: {error}",
        error.kind()
    );
}
