//! Benchmarks as the guide has them.

use criterion::{BatchSize, BenchmarkId, Criterion, criterion_group, criterion_main};
use hwtally::criterion::Count;

fn all(criterion: &mut Criterion<Count>) {
    let cells = vec![1; 1 << 20];
    criterion.bench_function("digest", |b| b.iter(grid::digest));
    criterion.bench_function("walk", |b| b.iter(|| grid::walk(&cells)));
    criterion.bench_function("threads", |b| b.iter(grid::digest_on_threads));
    let mut group = criterion.benchmark_group("distinct");
    group.sample_size(20).measurement_time(std::time::Duration::from_secs(20));
    for size in [10, 2000] {
        let words = || (0..size).map(|number: u32| number.to_string()).collect();
        group.bench_function(BenchmarkId::from_parameter(size), |b| {
            b.iter_batched(words, grid::distinct, BatchSize::SmallInput);
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().with_measurement(Count::new("instructions").unwrap()).without_plots();
    targets = all
}
criterion_main!(benches);
