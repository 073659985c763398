//! The engine inside a program, beside a `read()` of a kernel counter, native code and PAPI.

use std::ffi::c_int;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Command;
use std::time::Instant;

use hwtally::{Counter, SourceChoice};

use crate::measure::Result;
use crate::workloads;

const EVENTS: &str = "instructions,branches,loads,stores";
const KERNELS: [&str; 5] = ["quicksort", "hash-map", "recursion", "allocator", "matrix"];

pub fn benchmark() -> Result<()> {
    println!("| In a process | Measured | Beside | Ratio | Target | |\n|---|--:|--:|--:|--:|---|");
    intervals()?;
    kernels()?;
    first_counter()?;
    threads()
}

fn print(what: &str, ours: f64, peer: f64, unit: &str, target: f64) {
    let (ratio, verdict) = (ours / peer, if ours / peer <= target { "met" } else { "**missed**" });
    println!(
        "| {what} | {ours:.0} {unit} | {peer:.0} {unit} | {ratio:.3} | {target} | {verdict} |"
    );
}

fn counter() -> Result<Counter> {
    let mut counter = Counter::builder().source(SourceChoice::Emulated).build([EVENTS])?;
    let ((), tally) = counter.measure(|| ())?;
    tally["instructions"].reason().map_or(Ok(counter), |reason| Err(reason.to_string().into()))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A counter of page faults, with nothing between us and the kernel.
fn kernel_counter() -> Result<File> {
    // The first version of perf_event_attr: a software event, with exclude_kernel.
    let attr: [u64; 8] = [1 | 64 << 32, 2, 0, 0, 0, 1 << 5, 0, 0];
    // SAFETY: `attr` is as long as it says.
    match unsafe { libc::syscall(libc::SYS_perf_event_open, &attr, 0, -1, -1, 0) } {
        // SAFETY: the descriptor is new.
        descriptor @ 0.. => Ok(unsafe { File::from_raw_fd(descriptor as c_int) }),
        _ => Err("perf events are refused here; see `hwtally doctor`".into()),
    }
}

fn run_40000_blocks() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every jump leads to the next instruction.
    unsafe {
        std::arch::asm!(".rept 40000", "test rsp, rsp", ".byte 0x74, 0", ".endr", options(nostack));
    }
}

fn intervals() -> Result<()> {
    fn nanoseconds(mut work: impl FnMut()) -> f64 {
        let start = Instant::now();
        (0..200).for_each(|_| work());
        start.elapsed().as_nanos() as f64 / 200.0
    }
    let (mut counter, mut file) = (counter()?, kernel_counter()?);
    counter.measure(run_40000_blocks)?;
    let mut reading = counter.reading();
    // Once they have escaped, the compiler may keep nothing of them in registers between calls.
    let (counter, reading) = black_box((&mut counter, &mut reading));
    // Short turns, side by side, so that all meet the same machine.
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..2001 {
        times[0].push(nanoseconds(|| _ = file.read(black_box(&mut [0; 8]))));
        times[1].push(nanoseconds(|| {
            counter.begin().unwrap();
            counter.end_into(reading).unwrap();
        }));
        counter.begin()?;
        times[2].push(nanoseconds(|| counter.read_into(reading).unwrap()));
        counter.end_into(reading)?;
    }
    let [bare, interval, read] = times.map(median);
    print("Warm `begin` and `end_into`, beside a `read()`", interval, bare, "ns", 1.0);
    print("`read_into` with 40,000 blocks translated, beside a `read()`", read, bare, "ns", 0.125);
    Ok(())
}

fn thread_milliseconds(work: impl FnOnce()) -> f64 {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for writing.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    };
    let start = now();
    work();
    now() - start
}

/// The least CPU time of alternating runs.
fn kernels() -> Result<()> {
    let mut counter = counter()?;
    let mut products = [1.0, 1.0];
    for name in KERNELS {
        let run = || _ = black_box(workloads::run_kernel(name).expect("a kernel"));
        let (mut counted, mut native) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..5 {
            native = native.min(thread_milliseconds(run));
            counted = counted.min(thread_milliseconds(|| _ = counter.measure(run)));
        }
        println!("| {name} | {counted:.0} ms | {native:.0} ms | {:.3} | | |", counted / native);
        products = [products[0] * counted, products[1] * native];
    }
    let [counted, native] = products.map(|product| product.powf(1.0 / KERNELS.len() as f64));
    print("Code in an interval, beside native: geometric mean", counted, native, "ms", 1.4);
    Ok(())
}

/// Prints the microseconds that a new process takes to start `library`.
pub fn time_start(library: &str) -> Result<()> {
    let mut start = Instant::now();
    if library == "papi" {
        // SAFETY: `PAPI_library_init` has this type. It is loaded, not linked, to be optional.
        unsafe {
            let papi = libc::dlopen(c"libpapi.so".as_ptr(), libc::RTLD_NOW);
            let init = libc::dlsym(papi, c"PAPI_library_init".as_ptr());
            let init: Option<extern "C" fn(c_int) -> c_int> = std::mem::transmute(init);
            let init = init.ok_or("libpapi is not installed")?;
            start = Instant::now();
            (0..10).find(|minor| init(7 << 24 | minor << 16) > 0).ok_or("it is not PAPI 7")?;
        }
    } else {
        std::mem::forget(Counter::new([EVENTS])?);
    }
    println!("{}", start.elapsed().as_micros());
    Ok(())
}

fn first_counter() -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..51 {
        for (library, times) in ["hwtally", "papi"].iter().zip(&mut times) {
            let run = Command::new(std::env::current_exe()?).args(["--start", library]).output()?;
            let time = String::from_utf8(run.stdout)?.trim().parse();
            times.push(time.map_err(|_| String::from_utf8_lossy(&run.stderr).into_owned())?);
        }
    }
    let [ours, papi] = times.map(median);
    print("First `Counter::new`, beside `PAPI_library_init`", ours, papi, "µs", 1.0);
    Ok(())
}

fn threads() -> Result<()> {
    let kilobytes_after = |threads| -> Result<f64> {
        for _ in 0..threads {
            let is_counted = std::thread::spawn(|| counter().is_ok()).join();
            is_counted
                .is_ok_and(|counted| counted)
                .then_some(())
                .ok_or("a thread is not counted")?;
        }
        let memory = fs::read_to_string("/proc/self/smaps_rollup")?;
        let line = memory.lines().find_map(|line| line.strip_prefix("Anonymous:"));
        Ok(line.unwrap_or_default().trim_end_matches("kB").trim().parse()?)
    };
    let (few, many) = (kilobytes_after(50)?, kilobytes_after(4950)?);
    print("Memory after 5,000 threads, beside that after 50", many, few, "kB", 1.0);
    Ok(())
}
