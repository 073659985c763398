//! What an interval counts, and what it leaves out.

use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Barrier;
use std::thread;

use hwtally::{Cause, Caveat, Counter, SourceChoice, Tally};

use super::Verdict;
use super::support::{assert_counts, assert_spins, count, counter, exact, spin};

cases! {
    Shared: nothing_is_the_documented_constant, reads_work_between_begin_and_end, counters_nest,
        intervals_overlap, the_library_is_left_out, many_threads_count_at_once,
        a_panic_unwinds_through_intervals, other_values_are_perturbed;
    Alone: without_executable_memory_counts_are_missing, a_restartable_sequence_runs_natively,
        a_full_code_cache_loses_nothing;
}

fn nothing_is_the_documented_constant() {
    let mut counter = counter();
    let counts = [(); 3].map(|()| exact(&counter.measure(|| ()).unwrap().1));
    assert_eq!(counts, [counts[0]; 3], "cold and warm");
    if cfg!(debug_assertions) {
        assert!(counts[0] <= 50, "{counts:?}");
    } else {
        assert_eq!(counts[0], 0);
        counter.begin().unwrap();
        let by_steps = exact(&counter.end().unwrap());
        assert!(by_steps <= 10, "{by_steps}");
    }
}

fn reads_work_between_begin_and_end() {
    let mut counter = counter();
    let mut reading = counter.reading();
    let mut run = |first, second| {
        counter.begin().unwrap();
        spin(first);
        counter.read_into(&mut reading).unwrap();
        spin(second);
        let end = counter.end().unwrap();
        (reading.count(0).unwrap(), exact(&end))
    };
    assert_spins(1, |turns| run(turns, 1).0);
    assert_spins(0, |turns| run(1, turns).0);
    assert_spins(2, |turns| run(turns, turns).1);
}

fn counters_nest() {
    let (mut outer, mut inner) = (counter(), counter());
    let mut reading = inner.reading();
    let mut run = |turns| {
        let all = count(&mut outer, || {
            spin(turns);
            inner.begin().unwrap();
            spin(turns);
            inner.end_into(&mut reading).unwrap();
            spin(turns);
        });
        (all, reading.count(0).unwrap())
    };
    assert_spins(3, |turns| run(turns).0);
    assert_spins(1, |turns| run(turns).1);
}

fn intervals_overlap() {
    let (mut first, mut second) = (counter(), counter());
    let mut run = |before, both, after| {
        first.begin().unwrap();
        spin(before);
        second.begin().unwrap();
        spin(both);
        let first = first.end();
        spin(after);
        let second = second.end();
        (exact(&first.unwrap()), exact(&second.unwrap()))
    };
    assert_spins(2, |turns| run(turns, turns, turns).0);
    assert_spins(2, |turns| run(turns, turns, turns).1);
    assert_spins(0, |turns| run(turns, 1, 1).1);
}

/// The library's work grows with the number of events, and the outer count does not.
fn the_library_is_left_out() {
    let mut outer = counter();
    let mut run = |events: &str| {
        let mut kept = None;
        count(&mut outer, || {
            let mut inner = Counter::builder().source(SourceChoice::Emulated).build([events]);
            let inner = inner.as_mut().unwrap();
            let reading = inner.reading();
            kept = Some((inner.measure(|| ()), reading.tally(), reading));
        })
    };
    let [few, many] = ["loads", "loads,stores,calls,page-faults,wall-time,flops"].map(&mut run);
    // The reading holds on to the names, so only dropping the counter frees anything.
    assert_eq!(few, many);
    assert!(few < if cfg!(debug_assertions) { 1500 } else { 200 }, "{few}");
}

fn many_threads_count_at_once() {
    let barrier = Barrier::new(8);
    thread::scope(|scope| {
        for index in 0..8 {
            let barrier = &barrier;
            scope.spawn(move || {
                let mut counter = counter();
                barrier.wait();
                assert_spins(1, |turns| count(&mut counter, || spin(turns + index * 300_000)));
            });
        }
    });
}

fn a_panic_unwinds_through_intervals() {
    let (mut outer, mut inner) = (counter(), counter());
    let fail = |inner: &mut Counter| inner.measure(|| resume_unwind(Box::new(7))).map(|((), _)| ());
    let (caught, tally) =
        outer.measure(|| catch_unwind(AssertUnwindSafe(|| fail(&mut inner)))).unwrap();
    assert_eq!(caught.unwrap_err().downcast_ref(), Some(&7));
    assert!(exact(&tally) > 1000, "the unwinder is counted");
    assert!(catch_unwind(AssertUnwindSafe(|| outer.measure(|| fail(&mut inner)))).is_err());
    assert_counts(&mut inner);
    assert_counts(&mut outer);
}

fn other_values_are_perturbed() {
    let builder = Counter::builder().source(SourceChoice::Emulated);
    let ((), tally) = builder.build(["instructions,wall-time"]).unwrap().measure(|| ()).unwrap();
    assert_eq!(tally["wall-time"].caveats(), [Caveat::Perturbed]);
    assert_eq!(tally["instructions"].caveats(), []);

    // So are those of a counter around an interval of the engine's, or inside one.
    let (mut clock, mut counter) = (Counter::new(["wall-time"]).unwrap(), counter());
    let is_perturbed = |tally: Tally| tally["wall-time"].caveats() == [Caveat::Perturbed];
    assert!(is_perturbed(clock.measure(|| count(&mut counter, || ())).unwrap().1));
    assert!(is_perturbed(counter.measure(|| clock.measure(|| ())).unwrap().0.unwrap().1));
    let is_in_command = std::env::args().any(|word| word == super::commands::IN_COMMAND);
    assert_eq!(is_perturbed(clock.measure(|| ()).unwrap().1), is_in_command);
}

fn without_executable_memory_counts_are_missing() -> Verdict {
    const PR_SET_MDWE: i32 = 65;
    // SAFETY: it restricts only this process.
    if unsafe { libc::prctl(PR_SET_MDWE, 1_u64, 0_u64, 0_u64, 0_u64) } != 0 {
        return Err("this kernel cannot deny executable memory (PR_SET_MDWE, Linux 6.3)".into());
    }
    for _ in 0..2 {
        let builder = Counter::builder().source(SourceChoice::Emulated);
        let mut counter = builder.build(["instructions,wall-time"]).unwrap();
        let (sum, tally) = counter.measure(|| (1..=black_box(100)).sum::<u64>()).unwrap();
        assert_eq!((sum, tally["instructions"].count()), (5050, None));
        let reason = tally["instructions"].reason().unwrap();
        assert_eq!(reason.cause(), Cause::NoPermission);
        assert!(reason.to_string().contains("executable memory is denied"), "{reason}");
        assert!(tally["wall-time"].count().is_some() && tally["wall-time"].caveats().is_empty());
    }
    Ok(())
}

fn a_restartable_sequence_runs_natively() {
    /// Has the shape of one, but stores its descriptor where the kernel does not look.
    #[unsafe(naked)]
    extern "C" fn increment(number: &mut u64, current_sequence: &mut u64) {
        std::arch::naked_asm!(
            ".pushsection .data",
            ".balign 32",
            "2: .quad 0, 3f, 4f - 3f, 4f",
            ".popsection",
            "lea rax, [rip + 2b]",
            "mov [rsi], rax",
            "3: inc qword ptr [rdi]",
            "4: ret"
        )
    }
    let (mut counter, mut number) = (counter(), 0);
    let ((), tally) = counter.measure(|| increment(&mut number, &mut 0)).unwrap();
    assert_eq!((number, tally["instructions"].count()), (1, None));
    assert!(tally["instructions"].reason().unwrap().to_string().contains("rseq"), "{tally}");
    assert_counts(&mut counter);
}

fn a_full_code_cache_loses_nothing() {
    const JUMPS: usize = 120_000;
    // Each has a block of its own, which also compares its source: more than the cache holds.
    let mut block = [0x90; 34];
    block[32..].copy_from_slice(&[0xeb, 0]);
    let code = super::code::Jit::new(&[&block.repeat(JUMPS)[..], &[0xc3]].concat());
    let nothing = super::code::Jit::new(&[0xc3]);
    let mut counter = counter();
    let [all, none] = [code, nothing].map(|code| count(&mut counter, || _ = code.call()));
    assert_eq!(all - none, 33 * JUMPS as u64);
}
