//! Each kind of counter, tried on work whose answer is known.
//!
//! That an event opens proves nothing: an unknown code opens too, and reads 0.

use std::ops::RangeInclusive;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use hwtally::workload::touch_pages;
use hwtally::{Builder, Counter, Reason, SourceChoice, Status, Tally, Target, Value};
use hwtally_report::text::grouped;
use hwtally_report::{Number, Report};
use serde::Serialize;

use super::work;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Wrong,
    Unavailable,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Wrong => "wrong",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Serialize)]
pub struct Proof {
    pub name: &'static str,
    pub verdict: Verdict,
    /// What was expected and what was counted, or why nothing was.
    pub detail: String,
    pub remedy: Option<String>,
}

/// What a proof found.
struct Finding {
    holds: bool,
    detail: String,
}

/// Why a proof could not be tried.
struct Obstacle {
    cause: String,
    remedy: Option<String>,
}

type Trial = Result<Finding, Obstacle>;
type Attempt = fn() -> Trial;

const MILLISECOND: Duration = Duration::from_millis(1);

const PROOFS: &[(&str, Attempt)] = &[
    ("wall-time", wall_time),
    ("tsc", timestamp),
    ("user and system time", usage_times),
    ("task-clock", task_clock),
    ("page-faults", page_faults),
    ("context-switches", context_switches),
    ("breakpoints", breakpoints),
    ("tracepoints", tracepoints),
    ("commands", commands),
    ("whole CPUs", whole_cpus),
    ("counting engine", engine),
    ("engine on a command", engine_on_a_command),
    ("instructions", || per_turn("instructions:u", 1_998_000..=2_002_000)),
    ("branches", || per_turn("branches:u", 999_000..=1_001_000)),
    // No core runs this loop faster than eight turns a cycle, or slower than ten cycles a turn.
    ("cycles", || per_turn("cycles:u", 125_000..=10_000_000)),
    ("branch-misses", branch_misses),
    ("cache misses", cache_misses),
    ("multiplexing", multiplexing),
    ("register reads", register_reads),
];

pub fn run_all() -> Vec<Proof> {
    PROOFS.iter().map(|&(name, trial)| prove(name, trial)).collect()
}

fn prove(name: &'static str, trial: Attempt) -> Proof {
    // A busy machine can spoil one try. A broken counter spoils them all.
    let is_wrong = |trial: &Trial| trial.as_ref().is_ok_and(|finding| !finding.holds);
    let result = (1..5).map(|_| trial()).find(|result| !is_wrong(result)).unwrap_or_else(trial);
    let (verdict, detail, remedy) = match result {
        Ok(Finding { holds: true, detail }) => (Verdict::Ok, detail, None),
        Ok(Finding { detail, .. }) => {
            let remedy = "do not trust it; a newer kernel, hypervisor or microcode may count right";
            (Verdict::Wrong, detail, Some(remedy.into()))
        }
        Err(Obstacle { cause, remedy }) => (Verdict::Unavailable, cause, remedy),
    };
    Proof { name, verdict, detail, remedy }
}

impl From<hwtally::Error> for Obstacle {
    fn from(error: hwtally::Error) -> Self {
        Self {
            cause: error.to_string().lines().next().unwrap_or_default().to_owned(),
            remedy: None,
        }
    }
}

fn count(value: &Value) -> Result<u64, Obstacle> {
    value.count().ok_or_else(|| obstacle(value.reason()))
}

fn obstacle(reason: Option<&Reason>) -> Obstacle {
    // Advice to run the doctor is of no use here.
    let remedy = reason.and_then(Reason::remedy).filter(|remedy| !remedy.contains("doctor"));
    Obstacle { cause: reason.map_or("", Reason::what).into(), remedy: remedy.map(String::from) }
}

/// The engine must not stand in for the PMU that is on trial.
fn hardware() -> Builder {
    Counter::builder().source(SourceChoice::Hardware)
}

fn tally(target: Target, events: &str, work: impl FnOnce()) -> Result<Tally, Obstacle> {
    Ok(hardware().target(target).build([events])?.measure(work)?.1)
}

fn measure(event: &str, work: impl FnOnce()) -> Result<u64, Obstacle> {
    count(&tally(Target::ThisThread, event, work)?[event])
}

/// What `amount` more of the work adds. The difference of two runs is free of overhead.
fn growth(event: &str, amount: u64, work: impl Fn(u64)) -> Result<u64, Obstacle> {
    let count = |amount| measure(event, || work(amount));
    count(amount)?; // to warm up
    Ok(count(2 * amount)?.saturating_sub(count(amount)?))
}

fn expect(work: &str, counted: u64, expected: RangeInclusive<u64>) -> Trial {
    let holds = expected.contains(&counted);
    let mut detail = format!("{work}: {}", grouped(counted));
    if !holds {
        detail += &format!(", not {} to {}", grouped(expected.start()), grouped(expected.end()));
    }
    Ok(Finding { holds, detail })
}

fn wall_time() -> Trial {
    let ns = measure("wall-time", || sleep(10 * MILLISECOND))?;
    expect("µs in a sleep of 10 ms", ns / 1000, 10_000..=1_000_000)
}

fn timestamp() -> Trial {
    let rate = |work: fn(Duration)| {
        let tally = tally(Target::ThisThread, "tsc,wall-time", || work(5 * MILLISECOND))?;
        Ok::<_, Obstacle>(count(&tally["tsc"])? * 1_000_000 / count(&tally["wall-time"])?.max(1))
    };
    let awake = rate(work::busy)?.max(100);
    expect(
        "ticks a millisecond, asleep as awake",
        rate(sleep)?,
        awake * 98 / 100..=awake * 102 / 100,
    )
}

fn usage_times() -> Trial {
    let tally =
        tally(Target::ThisThread, "user-time,system-time", || work::use_cpu(10 * MILLISECOND))?;
    let ns = count(&tally["user-time"])? + count(&tally["system-time"])?;
    expect("µs in 10 ms of work", ns / 1000, 9_900..=11_000)
}

fn task_clock() -> Trial {
    // It also runs while a hypervisor has taken the processor away, so it may read high.
    let ns = measure("task-clock", || work::use_cpu(10 * MILLISECOND))?;
    expect("µs in 10 ms of work", ns / 1000, 9_500..=50_000)
}

fn page_faults() -> Trial {
    let faults = growth("page-faults", 256, |pages| touch_pages(pages as usize))?;
    expect("faults on 256 fresh pages", faults, 256..=256)
}

fn context_switches() -> Trial {
    let switches = measure("context-switches", || (0..10).for_each(|_| sleep(MILLISECOND)))?;
    expect("switches in 10 sleeps", switches, 10..=30)
}

fn breakpoints() -> Trial {
    static WATCHED: AtomicU64 = AtomicU64::new(0);
    let event = format!("mem:{:p}/8:w:u", &WATCHED);
    let hits = measure(&event, || {
        (0..100).for_each(|n| std::hint::black_box(&WATCHED).store(n, Relaxed))
    })?;
    expect("hits from 100 writes", hits, 100..=100)
}

fn tracepoints() -> Trial {
    let calls = || (0..100).for_each(|_| _ = std::os::unix::process::parent_id());
    expect("hits from 100 system calls", measure("syscalls:sys_enter_getppid", calls)?, 100..=100)
}

fn commands() -> Trial {
    let run = || _ = Command::new("sh").args(["-c", ":"]).stdin(Stdio::null()).status();
    let faults = |runs| {
        let tally = tally(Target::Children, "page-faults", || (0..runs).for_each(|_| run()))?;
        count(&tally["page-faults"])
    };
    let once = faults(1)?;
    if once == 0 {
        return Err(Obstacle { cause: "there is no shell to try".into(), remedy: None });
    }
    expect(
        &format!("faults in 4 runs of a shell that takes {once}"),
        faults(4)?,
        once * 3..=once * 5,
    )
}

fn whole_cpus() -> Trial {
    let mut counter = Counter::builder().target(Target::System).cpus([0]).build(["cpu-clock"])?;
    let start = Instant::now();
    let ((), tally) = counter.measure(|| sleep(10 * MILLISECOND))?;
    let at_most = start.elapsed().as_micros() as u64 + 100;
    expect("µs of CPU 0 in a sleep of 10 ms", count(&tally["cpu-clock"])? / 1000, 9_900..=at_most)
}

fn engine() -> Trial {
    let mut counter = Counter::builder().source(SourceChoice::Emulated).build(["instructions"])?;
    let mut run = |turns| count(&counter.measure(|| spin(turns))?.1["instructions"]);
    let (short, long) = (run(10)?, run(1_000_010)?);
    let work = "in 1,000,000 turns of a two-instruction loop";
    expect(work, long.saturating_sub(short), 2_000_000..=2_000_000)
}

fn engine_on_a_command() -> Trial {
    let syscalls = |writes: usize| {
        let mut stat = Command::new(std::env::current_exe().unwrap_or("hwtally".into()));
        stat.args([
            "stat",
            "--source=emulated",
            "--format=json",
            "-e",
            "syscalls",
            "/bin/sh",
            "-c",
        ]);
        let output = stat.arg("echo;".repeat(writes)).env_clear().stdin(Stdio::null()).output();
        let report = output.ok().and_then(|run| serde_json::from_slice::<Report>(&run.stderr).ok());
        let Some(event) = report.and_then(|report| report.events.into_iter().next()) else {
            return Err(Obstacle { cause: "there is no shell to try".into(), remedy: None });
        };
        event.value.and_then(Number::count).ok_or_else(|| obstacle(event.reason.as_ref()))
    };
    let (few, more) = (syscalls(1)?, syscalls(101)?);
    expect("system calls for 100 more lines from a shell", more.saturating_sub(few), 100..=100)
}

fn per_turn(event: &str, expected: RangeInclusive<u64>) -> Trial {
    expect(
        "in 1,000,000 turns of a two-instruction loop",
        growth(event, 1_000_000, spin)?,
        expected,
    )
}

fn spin(turns: u64) {
    hwtally::workload::spin(turns as usize);
}

fn branch_misses() -> Trial {
    let misses = growth("branch-misses:u", 200_000, work::random_branches)?;
    expect("in 200,000 random branches", misses, 80_000..=120_000)
}

fn cache_misses() -> Trial {
    let misses = growth("L1-dcache-load-misses:u", 100_000, work::cache_misser())?;
    // Some processors count the lines that they prefetch as well.
    expect("in 100,000 loads that must miss L1", misses, 80_000..=400_000)
}

fn multiplexing() -> Trial {
    // More events than any core has counters, for long enough that each gets many turns.
    let tally = tally(Target::ThisThread, &["instructions:u"; 40].join(","), || {
        if !hwtally::Machine::new().core_pmus().is_empty() {
            spin(200_000_000);
        }
    })?;
    let counts = tally.iter().map(count).collect::<Result<Vec<_>, _>>()?;
    let worst = counts.into_iter().max_by_key(|count| count.abs_diff(400_000_000)).unwrap_or(0);
    let is_scaled = |value: &Value| value.status() == Status::Scaled;
    let work = format!(
        "worst of {} estimates of 400,000,000",
        tally.iter().filter(|v| is_scaled(v)).count()
    );
    expect(&work, worst, 320_000_000..=480_000_000)
}

fn register_reads() -> Trial {
    let mut counter = hardware().build(["instructions:u"])?;
    counter.begin()?;
    let direct = counter.reads_registers();
    spin(1_000_000);
    let counted = count(&counter.end()?["instructions:u"])?;
    direct.map_err(|why| obstacle(Some(&why)))?;
    expect(
        "instructions in a loop of 2,000,000, with no system call",
        counted,
        2_000_000..=2_050_000,
    )
}
