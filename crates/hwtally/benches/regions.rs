//! What regions, heat maps and merging cost beyond the reads that they need.
//!
//! PAPI's regions need a PMU that it knows:
//! `PMU_GUEST_RUN='--peers --cpu cortex-a53' scripts/pmu-guest cargo bench -p hwtally --bench regions -- papi`.

#[cfg(target_os = "linux")]
mod timing;

#[cfg(target_os = "linux")]
fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("region") => linux::region(),
        Some("sizes") => linux::sizes(),
        Some("papi") => linux::beside_papi(),
        _ => linux::all(),
    }
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("skipped: this benchmark needs Linux");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, c_int};
    use std::hint::black_box;
    use std::path::Path;
    use std::process::Command;
    use std::{env, fs};

    use hwtally::{Counter, HeatMap};
    use hwtally_report::{Merger, Saved};

    use crate::timing::{side_by_side, verdict};

    const EVENTS: [&str; 4] = [
        "wall-time",
        "instructions",
        "task-clock,page-faults",
        "instructions,branches,loads,stores",
    ];

    pub fn all() {
        println!(
            "| A region | Time | Its two reads | Beyond them | Target 100 ns |\n|---|---|---|---|---|"
        );
        EVENTS.into_iter().for_each(|events| in_new_process("region", events));
        println!(
            "\n| A cell of 1920 x 1080 | Time | Its two reads | Beyond them | Target 20 ns |\n|---|---|---|---|---|"
        );
        EVENTS.into_iter().for_each(cell);
        in_new_process("sizes", "wall-time,tsc");
    }

    /// A process counts one set of events, and reuses the memory that it has freed.
    fn in_new_process(part: &str, events: &str) {
        let mut child = Command::new(env::current_exe().unwrap());
        child.arg(part).env("HWTALLY_EVENTS", events).env("HWTALLY_OUTPUT", "/dev/null");
        assert!(child.status().unwrap().success());
    }

    pub fn sizes() {
        memory();
        merging();
    }

    /// The time of `work`, and that of the two reads that no design could do without.
    fn beside_two_reads(events: &str, work: impl FnMut()) -> (f64, f64) {
        let mut counter = Counter::new([events]).unwrap();
        let mut reading = counter.reading();
        if !counter.uses_engine() {
            counter.begin().unwrap();
            return side_by_side(work, || {
                (0..2).for_each(|_| counter.read_into(black_box(&mut reading)).unwrap())
            });
        }
        side_by_side(work, || {
            counter.begin().unwrap();
            counter.end_into(black_box(&mut reading)).unwrap();
        })
    }

    fn row(events: &str, (time, reads): (f64, f64), target: f64) {
        let beyond = time - reads;
        println!(
            "| {events} | {time:.0} ns | {reads:.0} ns | {beyond:.0} ns | {} |",
            verdict(beyond <= target)
        );
    }

    fn among_siblings(events: &str) -> (f64, f64) {
        (0..20).for_each(|sibling| drop(hwtally::region(&format!("stage {sibling}"))));
        beside_two_reads(events, || drop(hwtally::region(black_box("stage 7"))))
    }

    pub fn region() {
        let events = env::var("HWTALLY_EVENTS").unwrap();
        row(&events, among_siblings(&events), 100.0);
    }

    fn cell(events: &str) {
        let map = HeatMap::new(1920, 1080, [events]).unwrap();
        let (mut x, mut y) = (0, 0);
        let next = || {
            map.measure((x, y), || ()).unwrap();
            (x, y) = if x == 1919 { (0, y + 1) } else { (x + 1, y) };
        };
        row(events, beside_two_reads(events, next), 20.0);
    }

    fn resident_bytes() -> f64 {
        let rollup = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
        let line = rollup.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
    }

    fn memory() {
        let after = |calls| {
            (0..calls).for_each(|_| drop(hwtally::region("call")));
            resident_bytes()
        };
        let (few, many) = (after(10), after(10_000_000));
        println!("\n| Size | Measured | Target |\n|---|---|---|");
        println!(
            "| Memory after ten million calls, less that after ten | {} bytes | 0: {} |",
            many - few,
            verdict(many <= few)
        );

        let map = HeatMap::new(1920, 1080, ["wall-time", "tsc"]).unwrap();
        map.tiles(8).for_each(|tile| map.measure(tile, || ()).unwrap());
        let each = (resident_bytes() - many) / (1920.0 * 1080.0 * 2.0);
        println!(
            "| Memory of a map, for each cell and event | {each:.1} bytes | 16: {} |",
            verdict(each <= 16.0)
        );
    }

    fn merging() {
        for outer in 0..9 {
            let _outer = hwtally::region(&format!("phase {outer}"));
            (0..10).for_each(|inner| drop(hwtally::region(&format!("step {inner}"))));
        }
        let rank = hwtally::regions::snapshot().to_json();
        let cpu_time = |ranks: usize| {
            let merge = || {
                let mut merger = Merger::default();
                for _ in 0..ranks {
                    merger.add(
                        Saved::new(Path::new(""), rank.clone()).unwrap().report().unwrap(),
                        "",
                    );
                }
                assert_eq!(merger.finish().processes.len(), ranks);
            };
            Counter::new(["user-time"]).unwrap().measure(merge).unwrap().1["user-time"]
                .as_f64()
                .unwrap()
                / 1e9
        };
        let (hundred, thousand) = (cpu_time(100), cpu_time(1000));
        let ratio = thousand / hundred;
        println!(
            "| Opening and merging 1,000 ranks of 100 regions | {thousand:.2} s, {ratio:.1} times that of 100 | about 10: {} |",
            verdict(ratio < 13.0)
        );
    }

    pub fn beside_papi() {
        // SAFETY: there is no other thread.
        unsafe {
            env::set_var("HWTALLY_OUTPUT", "/dev/null");
            env::set_var("PAPI_EVENTS", "PAPI_TOT_INS,PAPI_TOT_CYC");
            env::set_var("PAPI_OUTPUT_DIRECTORY", env::temp_dir());
        }
        let Some((theirs, their_reads)) = papi() else {
            return println!("PAPI's regions skipped: no libpapi that counts on this CPU");
        };
        hwtally::regions::count(["instructions,cycles"]).unwrap();
        let (ours, our_reads) = among_siblings("instructions,cycles");
        let (ours, theirs) = (ours - our_reads, theirs - their_reads);
        println!(
            "| A region of two hardware events | hwtally | PAPI | Ratio | Target 0.1 |\n|---|---|---|---|---|"
        );
        println!(
            "| Beyond its two reads | {ours:.0} ns | {theirs:.0} ns | {:.3} | {} |",
            ours / theirs,
            verdict(ours <= theirs / 10.0)
        );
    }

    /// The time of PAPI's region, and of two of its reads. It is loaded, not linked, to be optional.
    fn papi() -> Option<(f64, f64)> {
        type Call = unsafe extern "C" fn(usize, usize) -> c_int;
        // SAFETY: each of these functions takes up to two integers or pointers, in registers.
        unsafe {
            let library = libc::dlopen(c"libpapi.so".as_ptr(), libc::RTLD_NOW);
            let function = |name: &CStr| {
                std::mem::transmute::<_, Option<Call>>(libc::dlsym(library, name.as_ptr()))
            };
            let name = c"stage 7".as_ptr() as usize;
            let (begin, end) =
                (function(c"PAPI_hl_region_begin")?, function(c"PAPI_hl_region_end")?);
            (begin(name, 0) == 0 && end(name, 0) == 0).then_some(())?;
            // The regions' own event set is the first that was made.
            let (read, mut values) = (function(c"PAPI_read")?, [0_i64; 8]);
            let values = values.as_mut_ptr() as usize;
            let set = (0..8).find(|&set| read(set, values) == 0)?;
            let times = side_by_side(
                || _ = begin(name, 0) + end(name, 0),
                || _ = read(set, values) + read(set, values),
            );
            function(c"PAPI_hl_stop")?(0, 0);
            Some(times)
        }
    }
}
