//! Reading counters through their pages, as `rdpmc` does on x86.

use super::*;
use crate::embed::PapiSettings;
use crate::sys::abi::perf_event_mmap_page;
use crate::sys::script::boot;

/// A counter of `events`, whose counters are in registers 0, 1 and so on.
fn in_registers(events: &str) -> Counter {
    boot(|k| {
        x86(k);
        k.user_access = true;
    });
    let counter = Counter::new([events]).unwrap();
    kernel(|k| {
        (1..).zip(k.open_counters()).for_each(|(index, counter)| counter.page.index = index);
        k.registers = (0..4).map(|number| (number, 0)).collect();
        k.reads = 0;
    });
    counter
}

fn page(change: impl FnOnce(&mut perf_event_mmap_page)) {
    kernel(|k| {
        let page = &mut k.open_counters().remove(0).page;
        page.lock += 2;
        change(page);
    });
}

fn set_register(number: u32, value: u64) {
    kernel(|k| k.registers.insert(number, value));
}

fn cycles(counter: &mut Counter, work: impl FnOnce()) -> Value {
    counter.measure(work).unwrap().1["cycles"].clone()
}

#[test]
fn a_group_is_read_with_no_system_call() {
    let mut counter = in_registers("cycles,instructions");
    let ((), tally) = counter
        .measure(|| [(0, 7), (1, 9)].into_iter().for_each(|(n, v)| set_register(n, v)))
        .unwrap();
    assert_eq!((tally["cycles"].count(), tally["instructions"].count()), (Some(7), Some(9)));
    assert_eq!(kernel(|k| k.reads), 0);
}

#[test]
fn the_register_is_sign_extended_from_its_width() {
    let value = cycles(&mut in_registers("cycles"), || {
        set_register(0, 0xffff_ffff_fff6);
        page(|page| page.offset = 110);
    });
    assert_eq!(value.count(), Some(100));
}

#[test]
fn a_counter_may_wrap_around() {
    let mut counter = in_registers("cycles");
    set_register(0, (1 << 48) - 10);
    page(|page| page.offset = 10);
    assert_eq!(cycles(&mut counter, || set_register(0, 5)).count(), Some(15));
}

#[test]
fn a_page_that_changes_under_the_read_is_not_believed() {
    for changed in 0..2 {
        let mut counter = in_registers("cycles,instructions");
        let value = cycles(&mut counter, || {
            set_register(0, 666);
            let change = move |k: &mut Kernel| {
                k.open_counters()[changed].page.lock += 2;
                k.set(&[[42, 9, 9]; 2]);
            };
            kernel(|k| {
                k.interrupt = Some(match changed {
                    0 => Box::new(change),
                    _ => Box::new(move |k| k.interrupt = Some(Box::new(change))),
                });
            });
        });
        assert_eq!(value.count(), Some(42));
    }
}

#[test]
fn the_capability_is_not_trusted_without_an_index() {
    let mut counter = in_registers("cycles");
    page(|page| page.index = 0);
    kernel(|k| k.registers.clear());
    assert_eq!(interval(&mut counter, &[[42, 9, 9]])["cycles"].count(), Some(42));
}

#[test]
fn times_are_brought_up_to_date_from_the_timestamp() {
    let mut counter = in_registers("cycles");
    page(|page| (page.time_mult, page.time_shift) = (1, 1));
    // Off the PMU for 300 ns; on it again from 300 ns, which is tick 600, to tick 800.
    let value = cycles(&mut counter, || {
        page(|page| (page.time_enabled, page.time_offset) = (300, 300_u64.wrapping_neg()));
        kernel(|k| k.timestamp = 800);
        set_register(0, 50);
    });
    assert_eq!((value.count(), value.coverage()), (Some(200), Some(0.25)));
}

#[test]
fn times_go_on_while_the_page_stands_still() {
    for ticks in [200, 1 << 40] {
        let mut counter = in_registers("cycles");
        let mut reading = counter.reading();
        counter.begin().unwrap();
        page(|page| (page.time_mult, page.time_shift, page.time_enabled) = (1 << 31, 31, ticks));
        counter.read_into(&mut reading).unwrap();
        kernel(|k| k.timestamp = ticks);
        counter.read_into(&mut reading).unwrap();
        assert_eq!(reading.tally()["cycles"].coverage(), Some(0.5));
    }
}

#[test]
fn a_short_timestamp_may_wrap_around() {
    let mut counter = in_registers("cycles");
    page(|page| {
        page.__bindgen_anon_1.capabilities = 0b10_1100;
        (page.time_mult, page.time_cycles, page.time_mask) = (1, 0xf0, 0xff);
    });
    kernel(|k| k.timestamp = 0xf0);
    let value = cycles(&mut counter, || {
        page(|page| page.time_enabled = 0x20);
        kernel(|k| k.timestamp = 0x10);
    });
    assert_eq!(value.coverage(), Some(0.5));
}

#[test]
fn without_a_clock_in_the_page_the_kernel_is_asked() {
    let mut counter = in_registers("cycles");
    page(|page| page.__bindgen_anon_1.capabilities = 0b100);
    assert_eq!(interval(&mut counter, &[[42, 10, 5]])["cycles"].count(), Some(84));
}

#[test]
fn past_the_limit_on_mapped_pages_the_kernel_is_asked() {
    boot(|k| {
        x86(k);
        (k.user_access, k.pages_left) = (true, 1);
    });
    let tally =
        interval(&mut Counter::new(["cycles,instructions"]).unwrap(), &[[4, 9, 9], [5, 9, 9]]);
    assert_eq!((tally["cycles"].count(), tally["instructions"].count()), (Some(4), Some(5)));
}

#[test]
fn top_down_metrics_are_left_to_the_kernel() {
    // The second is a hybrid whose small cores have never been online.
    for name in ["cpu", "cpu_core"] {
        boot(|k| k.pmu(name, 4, &[("cpus", "0-3")]));
        let _counter = Counter::new(["{r400,r8000}"]).unwrap();
        assert_eq!(kernel(|k| (k.open_counters().len(), k.pages_left)), (2, 100), "{name}");
    }
}

#[test]
fn counters_that_interrupt_are_left_to_the_kernel() {
    boot(x86);
    let tuning = PapiSettings { interrupts: true, ..PapiSettings::default() };
    let _counter = tuning.apply(Counter::builder()).build(["cycles"]).unwrap();
    assert_eq!(kernel(|k| (k.open_counters().len(), k.pages_left)), (1, 100));
}

#[test]
fn the_advice_on_slow_reads_names_their_cause() {
    let advice = |prepare: fn(&mut Kernel)| {
        boot(prepare);
        crate::backend::perf::why_reads_are_calls(&crate::Machine::new()).to_string()
    };
    assert!(advice(hybrid).contains("hybrid"));
    assert!(advice(x86).contains(crate::backend::perf::advice::USER_ACCESS));
    let without_clock = advice(|k| {
        x86(k);
        (k.user_access, k.has_page_clock) = (true, false);
    });
    assert!(without_clock.contains("no clock") && !without_clock.contains("sudo"));
}
