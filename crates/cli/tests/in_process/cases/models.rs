//! The cache and branch models, in the user's own process.

use std::arch::naked_asm;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use hwtally::{Counter, ErrorKind, SourceChoice, Status, Target};

use super::command_line;
use super::support::{assert_counts, counter, measure};

cases! {
    Shared: misses_follow_theory, a_thread_has_one_geometry_at_a_time, a_bad_geometry_is_refused,
        each_interval_has_its_own_estimate, misses_share_the_models_of_an_estimate, an_estimate_after_misses_says_why_not;
    Alone: a_modelled_command_shares_its_models, and_with_every_thread,
        a_command_with_none_gives_them_to_all_but_spinning_threads, a_command_with_no_core_has_no_estimate,
        only_times_under_the_models_are_missing, a_modelled_command_has_no_times;
    Program: other_threads_lack_the_models, the_estimate_is_missing, times_are_missing;
}

const MISSES: &str = "L1-dcache-load-misses";
const LINES: u64 = 2048;

/// Loads from so many lines.
#[unsafe(naked)]
unsafe extern "C" fn walk(data: *const u8, lines: u64) {
    naked_asm!("2:", "mov al, [rdi]", "add rdi, 64", "dec rsi", "jnz 2b", "ret")
}

fn modelling(cache: &str) -> Counter {
    let builder = Counter::builder().source(SourceChoice::Emulated).cache(cache);
    builder.build([MISSES, "instructions"]).unwrap()
}

/// Whether each of two walks in a row misses in every line. Otherwise it must miss in none, but
/// for the few of the stack.
#[track_caller]
fn walks_miss(counter: &mut Counter) -> [bool; 2] {
    static DATA: [u8; 64 * LINES as usize] = [0; _];
    [(); 2].map(|()| {
        // SAFETY: the data has so many lines.
        let tally = measure(counter, &mut || unsafe { walk(DATA.as_ptr(), LINES) });
        assert_eq!(tally[MISSES].status(), Status::Modelled, "{tally}");
        let misses = tally[MISSES].count().unwrap();
        assert!(misses % LINES < 32 && misses < 2 * LINES, "{tally}");
        misses >= LINES
    })
}

fn misses_follow_theory() {
    let mut plain = counter();
    assert_counts(&mut plain);
    assert_eq!(walks_miss(&mut modelling("l1d=32K/8/64")), [true, true]);
    let mut large = modelling("l1d=1M/16/64");
    assert_eq!(walks_miss(&mut large), [true, false]);
    assert_counts(&mut large);
    drop(large);
    assert_counts(&mut plain);
}

fn a_thread_has_one_geometry_at_a_time() {
    let (first, mut same) = (modelling("l1d=16K/4/64"), modelling("l1d=16K/4/64"));
    let mut other = modelling("l1d=8K/4/64");
    let tally = measure(&mut other, &mut || ());
    assert!(tally[MISSES].reason().unwrap().to_string().contains("another geometry"), "{tally}");
    assert_counts(&mut other);
    drop(first);
    assert_eq!(walks_miss(&mut same), [true, true]);
}

fn a_bad_geometry_is_refused() {
    let error = Counter::builder().cache("l1d=32K/8/63").build(["wall-time"]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidSetting);
}

/// Runs the case `name` under `hwtally stat`, with `options`.
fn passes_in_a_command(options: &str, name: &str) {
    let mut stat = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    stat.args(["stat", "--source", "emulated"]).args(options.split(' '));
    let output = stat.args(command_line(name)).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn a_modelled_command_shares_its_models() {
    passes_in_a_command("-d --cache l1d=16K/4/64", "models::a_thread_has_one_geometry_at_a_time");
}

fn and_with_every_thread() {
    passes_in_a_command("-d --cache l1d=16K/4/64", "process::every_thread_has_the_models");
}

fn a_command_with_none_gives_them_to_all_but_spinning_threads() {
    passes_in_a_command("-e instructions", "models::other_threads_lack_the_models");
}

fn other_threads_lack_the_models() {
    let modelled = || {
        let builder = Counter::builder().source(SourceChoice::Emulated).cache("l1d=16K/4/64");
        builder.target(Target::ThisProcess).build([MISSES]).unwrap()
    };
    assert_eq!(walks_miss(&mut modelled()), [true, true]);
    let tally = measure(&mut modelled(), &mut || thread::spawn(|| ()).join().unwrap());
    assert!(tally[MISSES].count() > Some(0), "{tally}");

    // This one is older than the counter, and makes no system call by which it could get its models.
    static TURNS: AtomicU64 = AtomicU64::new(0);
    thread::spawn(|| (0..u64::MAX).for_each(|turn| TURNS.store(turn, SeqCst)));
    let mut wait_for_turns = || {
        let first = TURNS.load(SeqCst);
        while TURNS.load(SeqCst) < first + 100 {
            thread::yield_now();
        }
    };
    wait_for_turns();
    let tally = measure(&mut modelled(), &mut wait_for_turns);
    let reason = tally[MISSES].reason().map(ToString::to_string);
    assert!(reason.is_some_and(|reason| reason.contains("a modelled event too")), "{tally}");
}

const ESTIMATE: &str = "estimated-cycles";

fn emulating(events: &str) -> Counter {
    Counter::builder().source(SourceChoice::Emulated).build([events]).unwrap()
}

#[track_caller]
fn assert_missing(counter: &mut Counter, words: &str) {
    let tally = measure(counter, &mut || ());
    for value in tally.iter() {
        assert!(value.reason().is_some_and(|why| why.to_string().contains(words)), "{tally}");
    }
}

/// Each turn is a chain of six cycles.
#[unsafe(naked)]
extern "C" fn multiply(times: u64) {
    naked_asm!("2:", "imul rax, rax", "imul rax, rax", "dec rdi", "jnz 2b", "ret")
}

fn each_interval_has_its_own_estimate() {
    let mut counter = emulating(ESTIMATE);
    for times in [2_000_000, 10_000, 100_000] {
        let tally = measure(&mut counter, &mut || multiply(times));
        let cycles = tally[ESTIMATE].count().unwrap();
        assert!((6 * times - 1000..6 * times + 10_000).contains(&cycles), "{times}: {tally}");
    }
}

fn misses_share_the_models_of_an_estimate() {
    let (mut estimate, mut misses) = (Counter::new([ESTIMATE]).unwrap(), emulating(MISSES));
    assert!(estimate.model().is_some_and(|model| model.contains("core=generic-")));
    assert_eq!(misses.model(), estimate.model());
    assert_eq!(walks_miss(&mut misses), [true, true]);
    assert_eq!(measure(&mut estimate, &mut || ())[ESTIMATE].status(), Status::Modelled);
}

fn an_estimate_after_misses_says_why_not() {
    let _misses = emulating(MISSES);
    the_estimate_is_missing();
}

fn the_estimate_is_missing() {
    assert_missing(&mut emulating(ESTIMATE), "ask that for estimated-cycles too");
}

fn a_command_with_no_core_has_no_estimate() {
    passes_in_a_command("-d", "models::the_estimate_is_missing");
}

fn only_times_under_the_models_are_missing() {
    let mut clock = emulating("wall-time,task-clock");
    let mut misses = emulating(&format!("{MISSES},wall-time"));
    assert_eq!(measure(&mut misses, &mut || ())["wall-time"].status(), Status::Missing);
    assert_eq!(measure(&mut clock, &mut || ())["wall-time"].status(), Status::Exact);
    let (_, tally) = clock.measure(|| measure(&mut misses, &mut || ())).unwrap();
    assert!(tally.iter().all(|time| time.status() == Status::Missing), "{tally}");
    misses.measure(times_are_missing).unwrap();
    drop(misses);
    assert_eq!(measure(&mut clock, &mut || ())["task-clock"].status(), Status::Exact);
}

fn times_are_missing() {
    let mut clock = emulating("wall-time,task-clock");
    assert_missing(&mut clock, "models slow");
    let mut reading = clock.reading();
    clock.begin().unwrap();
    clock.end_into(&mut reading).unwrap();
    assert_eq!([reading.count(0), reading.count(1)], [None; 2]);
}

fn a_modelled_command_has_no_times() {
    passes_in_a_command("-d", "models::times_are_missing");
}
