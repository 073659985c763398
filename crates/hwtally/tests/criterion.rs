//! Runs Criterion itself, and reads the estimates that it saves.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::path::Path;
use std::time::Duration;

use criterion::measurement::Measurement;
use criterion::{BatchSize, Bencher, Criterion, Throughput};
use hwtally::criterion::Count;
use hwtally::workload::spin;
use hwtally::{Counter, ErrorKind, SourceChoice};

fn emulated(event: &str) -> Result<Count, hwtally::Error> {
    Count::with_counter(Counter::builder().source(SourceChoice::Emulated).build([event])?)
}

/// Criterion's estimate of the instructions in one iteration.
fn estimate(name: &str, routine: impl FnMut(&mut Bencher<Count>)) -> f64 {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("criterion");
    Criterion::default()
        .with_measurement(emulated("instructions").unwrap())
        .output_directory(&folder)
        .sample_size(10)
        .nresamples(1001)
        .warm_up_time(Duration::from_millis(10))
        .measurement_time(Duration::from_millis(30))
        .bench_function(name, routine);
    let saved = std::fs::read(folder.join(name).join("new/estimates.json")).unwrap();
    let estimates: serde_json::Value = serde_json::from_slice(&saved).unwrap();
    estimates["median"]["point_estimate"].as_f64().unwrap()
}

#[test]
fn criterion_reports_the_instructions_of_a_known_loop() {
    let plain = estimate("plain", |bencher| bencher.iter(|| spin(100_000)));
    let without_setup = estimate("batched", |bencher| {
        bencher.iter_batched(|| spin(50_000), |()| spin(100_000), BatchSize::PerIteration);
    });
    // The rest is the call and Criterion's loop, in a build that inlines nothing.
    for found in [plain, without_setup] {
        assert!((200_000.0..200_500.0).contains(&found), "{found}");
    }
}

/// Other tests run in this process meanwhile, and so may add to the count.
#[test]
fn a_benchmarks_threads_are_counted_by_default() {
    let count = Count::new("instructions:u").unwrap();
    count.start();
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| spin(1_000_000)))));
    let found = count.end(());
    assert!(found >= 6_000_000.0, "{found}");
}

#[test]
fn values_are_shown_with_the_events_name() {
    let count = emulated("loads").unwrap();
    assert_eq!(count.formatter().format_value(1234.0), "1234.0 loads");
    let throughput = count.formatter().format_throughput(&Throughput::Bytes(8), 20.0);
    assert_eq!(throughput, "2.5000 loads/byte");
}

#[test]
fn what_cannot_be_counted_is_refused_at_once() {
    for (events, words) in [("cycles", "cycles cannot be counted: "), ("loads,stores", "not 2")] {
        let error = emulated(events).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidEvent && error.to_string().contains(words));
    }
}
