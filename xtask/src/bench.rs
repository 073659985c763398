//! hwtally-pmu beside libpfm4: the figures in docs/reference/performance.md.

use crate::libpfm4::Library;
use crate::task::Result;
use hwtally_pmu::{Cpu, Event, Planner};
use std::ffi::CString;
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

const FIRST_EVENT: &str = "L2_RQSTS:MISS:u";
const ROUNDS: usize = 31;

fn nanoseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Runs ours and theirs by turns, and prints the medians.
fn compare(
    what: &str,
    target: Option<f64>,
    mut round: impl FnMut() -> Result<(f64, f64)>,
) -> Result {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..ROUNDS).map(|_| round()).collect::<Result<_>>()?;
    let (ours, theirs) = (median(ours), median(theirs));
    let verdict = target.map_or(String::new(), |target| {
        format!(" (target {target}x {})", if theirs / ours >= target { "met" } else { "MISSED" })
    });
    println!(
        "{what:<44} {ours:>9.0} ns, libpfm4 {theirs:>9.0} ns: {:>5.1}x{verdict}",
        theirs / ours
    );
    Ok(())
}

pub fn run() -> Result {
    // Forcing one PMU is libpfm4's best case: it then starts and searches no other.
    let library = Library::load(crate::libpfm4::INSTALLED, Some("skl"))?;
    library.initialize()?;
    let cpu = Cpu::named("skylake")?;
    let pmu = library.pmus().find(|pmu| pmu.name == "skl").ok_or("libpfm4 lacks skl")?;
    let events = library.events(&pmu);
    let names = events
        .iter()
        .flat_map(|(event, masks)| masks.iter().map(move |mask| format!("{event}:{mask}")));
    let names: Vec<_> = names.collect();
    for (what, suffix) in
        [("name to encoding", ""), ("name with modifiers to encoding", ":u:c=2:i:e")]
    {
        let both = names.iter().map(|name| format!("{name}{suffix}")).filter_map(|text| {
            let theirs = CString::new(&*text).ok()?;
            (cpu.encode(&text).is_ok() && library.encode(&theirs, &mut [0; 8]).is_ok())
                .then_some((text, theirs))
        });
        let both: Vec<_> = both.collect();
        compare(&format!("{what} ({} events)", both.len()), Some(5.0), || {
            let ours = nanoseconds(|| {
                both.iter().for_each(|(text, _)| {
                    _ = black_box(cpu.encode(black_box(text)).map(|event| event.perf()))
                })
            });
            let theirs = nanoseconds(|| {
                both.iter().for_each(|(_, text)| _ = black_box(library.encode(text, &mut [0; 8])))
            });
            Ok((ours / both.len() as f64, theirs / both.len() as f64))
        })?;
    }

    let cold = |library: &str| -> Result<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        let output =
            command.args(["bench-cold", library]).env_remove("LIBPFM_FORCE_PMU").output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    compare("first answer in a new process", Some(10.0), || {
        Ok((cold("hwtally")?, cold("libpfm4")?))
    })?;
    compare("the same, with LIBPFM_FORCE_PMU", None, || {
        Ok((cold("hwtally")?, cold("libpfm4-forced")?))
    })?;

    let mut slowest = (0.0, "");
    for cpu in Cpu::all().flat_map(Cpu::core_types) {
        let all = cpu
            .events()
            .filter_map(|entry| cpu.encode(entry.name()).ok())
            .filter(|event| event.obstacle().is_none());
        let all: Vec<_> = all.collect();
        for offset in 0..8 {
            let events: Vec<Event> = (0..50)
                .map(|n| all[(n * all.len() / 50 + offset * n) % all.len()].clone())
                .collect();
            let time = median(
                (0..9)
                    .map(|_| {
                        nanoseconds(|| {
                            _ = black_box(Planner::new(&events).plan().expect("they fit singly"))
                        })
                    })
                    .collect(),
            );
            slowest = if time > slowest.0 { (time, cpu.name()) } else { slowest };
        }
    }
    println!(
        "slowest plan for 50 events: {:.0} µs on {} (target 1000 µs)",
        slowest.0 / 1e3,
        slowest.1
    );
    println!("all catalogues: {} bytes (target 2000000)", hwtally_pmu::internal::catalog_bytes());
    Ok(())
}

/// Prints the time from nothing to the first encoding. Loading libpfm4's file is left out.
pub fn cold(library: &str) -> Result {
    let mut answered = false;
    let time = if library == "hwtally" {
        nanoseconds(|| answered = Cpu::named("skl").and_then(|cpu| cpu.encode(FIRST_EVENT)).is_ok())
    } else {
        let library =
            Library::load(crate::libpfm4::INSTALLED, library.ends_with("forced").then_some("skl"))?;
        let event = CString::new(format!("skl::{FIRST_EVENT}"))?;
        nanoseconds(|| {
            answered = library.initialize().is_ok() && library.encode(&event, &mut [0; 8]).is_ok()
        })
    };
    if !answered {
        return Err("the event was not encoded".into());
    }
    println!("{time}");
    Ok(())
}
