//! What one read costs, beside a bare `read()` and PAPI.
//!
//! Software events are timed. Hardware events are measured in instructions, which needs a PMU:
//! `PMU_GUEST_RUN=--peers scripts/pmu-guest cargo bench -p hwtally --bench read -- hardware`.

#[cfg(target_os = "linux")]
mod timing;

#[cfg(target_os = "linux")]
fn main() {
    let wanted = |word: &str| {
        !std::env::args()
            .any(|arg| ["software", "formulas", "hardware"].contains(&&*arg) && arg != word)
    };
    if wanted("software") {
        linux::software();
    }
    if wanted("formulas") {
        linux::formulas();
    }
    if wanted("hardware") {
        linux::hardware();
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("skipped: this benchmark needs Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, c_int};
    use std::fs::File;
    use std::hint::black_box;
    use std::io::Read;
    use std::os::fd::{AsRawFd, FromRawFd};

    use hwtally::Counter;
    use perf_event_open_sys::{bindings as abi, ioctls, perf_event_open};

    use crate::timing::{side_by_side, verdict};

    /// A group opened with nothing between us and the kernel. The leader is first.
    fn bare_group(type_: u32, configs: &[u32]) -> Vec<File> {
        let mut group: Vec<File> = Vec::new();
        for &config in configs {
            let mut attr =
                abi::perf_event_attr { type_, config: config.into(), ..Default::default() };
            attr.size = size_of_val(&attr) as u32;
            attr.read_format = u64::from(
                abi::PERF_FORMAT_GROUP
                    | abi::PERF_FORMAT_TOTAL_TIME_ENABLED
                    | abi::PERF_FORMAT_TOTAL_TIME_RUNNING,
            );
            attr.set_exclude_kernel(1);
            attr.set_disabled(group.is_empty().into());
            // SAFETY: `attr` is whole, and the new descriptor is ours.
            group.push(unsafe {
                let descriptor =
                    perf_event_open(&mut attr, 0, -1, group.first().map_or(-1, File::as_raw_fd), 0);
                assert!(descriptor >= 0, "perf events are refused here; see `hwtally doctor`");
                File::from_raw_fd(descriptor)
            });
        }
        // SAFETY: the request takes no pointer.
        unsafe { ioctls::ENABLE(group[0].as_raw_fd(), 0) };
        group
    }

    pub fn software() {
        const EVENTS: [(&str, u32); 4] = [
            ("task-clock", abi::PERF_COUNT_SW_TASK_CLOCK),
            ("page-faults", abi::PERF_COUNT_SW_PAGE_FAULTS),
            ("minor-faults", abi::PERF_COUNT_SW_PAGE_FAULTS_MIN),
            ("major-faults", abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        ];
        println!(
            "| Software events | `read_into` | Bare `read()` | Ratio | Target 1.05 |\n|---|---|---|---|---|"
        );
        for events in [1, 2, 4] {
            let (names, configs): (Vec<_>, Vec<_>) = EVENTS[..events].iter().copied().unzip();
            let mut counter = Counter::new(names).unwrap();
            let mut reading = counter.reading();
            counter.begin().unwrap();
            let (group, mut buffer) = (bare_group(abi::PERF_TYPE_SOFTWARE, &configs), [0; 64]);
            let (ours, bare) = side_by_side(
                || counter.read_into(black_box(&mut reading)).unwrap(),
                || _ = (&group[0]).read(black_box(&mut buffer)).unwrap(),
            );
            let ratio = ours / bare;
            println!(
                "| {events} | {ours:.0} ns | {bare:.0} ns | {ratio:.3} | {} |",
                verdict(ratio <= 1.05)
            );
        }
    }

    /// A read and the value of a metric, beside the same read with no value taken from it.
    pub fn formulas() {
        const FORMULAS: [&str; 2] = [
            "page-faults / (task-clock / 1e6)",
            "100 * max(0, page-faults - minor-faults - 4 * major-faults) / (4 * task-clock)",
        ];
        println!(
            "| Formula | Read and evaluate | Read | Ratio | Target 1.05 |\n|---|---|---|---|---|"
        );
        for formula in FORMULAS {
            let mut counter = Counter::new([format!("x = {formula}")]).unwrap();
            counter.begin().unwrap();
            let both = std::cell::RefCell::new((counter.reading(), counter));
            let read = |evaluate: bool| {
                let (reading, counter) = &mut *both.borrow_mut();
                counter.read_into(black_box(reading)).unwrap();
                black_box(evaluate.then(|| reading.as_f64(0).unwrap()));
            };
            let (with, without) = side_by_side(|| read(true), || read(false));
            let (ratio, verdict) = (with / without, verdict(with / without <= 1.05));
            println!("| `{formula}` | {with:.0} ns | {without:.0} ns | {ratio:.3} | {verdict} |");
        }
    }

    pub fn hardware() {
        let mut counter = Counter::new(["instructions,cycles"]).unwrap();
        let ((), tally) = counter.measure(|| ()).unwrap();
        if let Some(reason) = tally["cycles"].reason() {
            return println!("hardware events skipped: {reason}");
        }
        println!("| Two hardware events | Instructions a read |\n|---|---|");
        let mut reading = counter.reading();
        counter.begin().unwrap();
        // Once they have escaped, the compiler may keep nothing of them in registers between reads.
        let (escaped, reading) = black_box((&mut counter, &mut reading));
        let ours = instructions(|| escaped.read_into(reading).unwrap());
        println!("| `read_into` | {ours} (target 93: {}) |", verdict(ours <= 93));
        drop(counter);

        let configs = [abi::PERF_COUNT_HW_INSTRUCTIONS, abi::PERF_COUNT_HW_CPU_CYCLES];
        let (group, mut buffer) = (bare_group(abi::PERF_TYPE_HARDWARE, &configs), [0; 64]);
        println!(
            "| Bare `read()` | {} |",
            instructions(|| _ = (&group[0]).read(&mut buffer).unwrap())
        );
        drop(group);
        match papi() {
            Some((version, count)) => println!("| `PAPI_read`, PAPI {version} | {count} |"),
            None => println!("| `PAPI_read` | skipped: no libpapi that knows this CPU |"),
        }
    }

    /// The instructions, the kernel's included, that one more call of `work` adds to a loop.
    fn instructions(mut work: impl FnMut()) -> u64 {
        let mut meter = Counter::new(["instructions"]).unwrap();
        let mut least = |calls: u64| {
            let mut run =
                || meter.measure(|| (0..black_box(calls)).for_each(|_| work())).unwrap().1;
            (0..9).map(|_| run()["instructions"].count().unwrap()).min().unwrap()
        };
        (least(200) - least(100)).div_ceil(100)
    }

    /// PAPI's version, and the instructions of its read. It is loaded, not linked, to be optional.
    fn papi() -> Option<(String, u64)> {
        const TOTAL_INSTRUCTIONS_AND_CYCLES: [u32; 2] = [0x8000_0032, 0x8000_003b];
        type Call = unsafe extern "C" fn(usize, usize) -> c_int;
        // SAFETY: each of these functions takes up to two integers or pointers, in registers.
        unsafe {
            let library = libc::dlopen(c"libpapi.so".as_ptr(), libc::RTLD_NOW);
            let function = |name: &CStr| {
                std::mem::transmute::<_, Option<Call>>(libc::dlsym(library, name.as_ptr()))
            };
            let init = function(c"PAPI_library_init")?;
            let minor = (0..10).find(|minor| init(7 << 24 | minor << 16, 0) > 0)?;
            let (mut set, mut values): (c_int, _) = (-1, [0_i64; 2]);
            function(c"PAPI_create_eventset")?((&raw mut set) as usize, 0);
            for event in TOTAL_INSTRUCTIONS_AND_CYCLES {
                (function(c"PAPI_add_event")?(set as usize, event as usize) == 0).then_some(())?;
            }
            (function(c"PAPI_start")?(set as usize, 0) == 0).then_some(())?;
            let read = function(c"PAPI_read")?;
            let count =
                instructions(|| assert_eq!(read(set as usize, values.as_mut_ptr() as usize), 0));
            Some((format!("7.{minor}"), count))
        }
    }
}
