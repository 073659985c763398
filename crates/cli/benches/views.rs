//! What it takes to build, fold, save and show a profile of a million calling contexts.

use std::process::{Command, Stdio};
use std::time::Instant;

use hwtally_report::profile::{Builder, MOST_STACKS, Thread};
use hwtally_report::{Record, Report, Scope, Source};

const CONTEXTS: usize = 1_000_000;
const FUNCTIONS: usize = 20_000;
/// Of each context, so many have counts.
const LINES: u32 = 3;

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("| {what} | {} ms |", start.elapsed().as_millis());
    result
}

fn main() {
    let event = Record::blank("instructions", Source::Emulated, Scope::User).exact(0);
    let (mut builder, mut random) = (Builder::new(&[event]), fastrand::Rng::with_seed(1));
    let thread = builder.thread(Thread::default());
    let frames = |function| {
        let name =
            format!("compiler::passes::Pass{function}::run(compiler::Unit const&, unsigned)");
        let frame = |line| builder.frame(&name, "/opt/compiler", Some(("pass.cpp", line)), false);
        (1..=LINES).map(frame).collect::<Vec<_>>()
    };
    let frames: Vec<_> = (0..FUNCTIONS).map(frames).collect();

    println!("| Step | Time |\n|---|---|");
    // Each with the count that its callees share, so that few are costly and most are trifles.
    let mut callers = vec![(None, 1e11)];
    let profile = timed("3 million new stacks, with their counts", || {
        for _ in 0..CONTEXTS {
            let (caller, count) = callers[random.usize(..callers.len())];
            for &frame in &frames[(random.f64().powi(4) * FUNCTIONS as f64) as usize] {
                let (stack, count) = (builder.stack(caller, frame), count * random.f64() * 0.5);
                builder.add(thread, stack, &[count as u64 + 1]);
                callers.push((Some(stack), count));
            }
        }
        builder.finish()
    });
    let profile = Some(timed("folding", || profile.folded(MOST_STACKS)));
    let file = tempfile::NamedTempFile::new().unwrap();
    timed("saving", || Report { profile, ..Report::default() }.save(&file).unwrap());
    let mut report = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    report.arg("report").arg(file.path()).stdout(Stdio::null());
    timed("`hwtally report`", || assert!(report.status().unwrap().success()));
    println!("\nThe file has {:.1} MB.", file.path().metadata().unwrap().len() as f64 / 1e6);
}
