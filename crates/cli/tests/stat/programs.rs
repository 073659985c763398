//! Programs with regions. The tests run this same executable as each of them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, process, thread};

use hwtally::region;
use hwtally::regions::{begin, count, end, snapshot};
use hwtally::workload::{spin, touch_pages};

pub const FLAG: &str = "--be-program";

pub fn awkward_names() -> [String; 6] {
    let long = "long ".repeat(2000);
    [
        &long,
        "a \"quote\", a comma\nand a line",
        "</script><script>alert(1)</script>",
        "=1+1",
        "",
        "計数/\u{1b}[2J",
    ]
    .map(String::from)
}

/// Runs the program that the arguments name, if they do.
pub fn divert() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [flag, name, ..] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    let program = match name.as_str() {
        "nested" => nested,
        "spins" => spins,
        "recursive" => || recurse(&["level"], 10),
        "mutual" => || recurse(&["even", "odd"], 10),
        "deep" => deep,
        "eight-threads" => eight_threads,
        "short-threads" => short_threads,
        "misuse" => misuse,
        "forks" => forks,
        "names" => || awkward_names().iter().for_each(|name| faults(name, 1)),
        "chooses" => chooses,
        "watched" => watched,
        "rank" => rank,
        "harness" => crate::suite::harness,
        "region-benchmarks" => crate::suite::region_benchmarks,
        "random" => crate::repeatable::print_random_bytes,
        "touches" => || touch_pages(25_000),
        _ => panic!("no program {name}"),
    };
    touch_pages(1);
    program();
    process::exit(0);
}

fn faults(name: &str, pages: usize) {
    let _region = region(name);
    touch_pages(pages);
}

fn nested() {
    for pages in [100, 200, 600] {
        let _outer = region("outer");
        faults("zebra", pages);
        touch_pages(1000);
        begin("apple");
        faults("zebra", 50);
        end("apple");
    }
}

fn spins() {
    let _all = region("all");
    for (name, turns) in [("warm", 1), ("short", 100_000), ("long", 300_000)] {
        let _region = region(name);
        spin(turns);
    }
}

fn recurse(names: &[&str], levels: usize) {
    let _region = region(names[levels % names.len()]);
    touch_pages(100);
    if levels > 1 {
        recurse(names, levels - 1);
    }
}

fn deep() {
    let guards: Vec<_> = (0..300).map(|level| region(&level.to_string())).collect();
    touch_pages(100);
    guards.into_iter().rev().for_each(drop);
    faults("after", 100);
}

fn eight_threads() {
    // SAFETY: the set is plain bits, and its size is passed with it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
    let all_inside = std::sync::Barrier::new(8);
    thread::scope(|scope| {
        for number in 1..=8 {
            let all_inside = &all_inside;
            scope.spawn(move || {
                let _region = region("work");
                all_inside.wait();
                touch_pages(100 * number);
            });
        }
    });
}

fn short_threads() {
    let limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
    // SAFETY: the limit is read during the call only.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
    for _ in 0..env::args().nth(3).unwrap().parse().unwrap() {
        thread::spawn(|| faults("work", 2)).join().unwrap();
    }
}

fn misuse() {
    end("never begun");
    begin("a");
    begin("b");
    touch_pages(100);
    end("a");
    faults("later", 100);
    let (inside, wait) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let _region = region("elsewhere");
        inside.send(()).unwrap();
        loop {
            thread::park();
        }
    });
    wait.recv().unwrap();
    std::mem::forget(region("leaked"));
    touch_pages(100);
}

fn forks() {
    faults("before", 100);
    let around = region("around");
    // SAFETY: there is no other thread.
    let child = unsafe { libc::fork() };
    faults(if child == 0 { "child" } else { "parent" }, 300);
    drop(around);
    if child > 0 {
        // SAFETY: no status is asked for.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    }
}

fn chooses() {
    assert!(count(["page-falts"]).is_err());
    count(["minor-faults"]).unwrap();
    faults("work", 100);
    assert!(count(["wall-time"]).is_err());
    env::set_current_dir("/").unwrap();
}

/// One thread takes snapshots while another counts the same work again and again.
fn watched() {
    static DONE: AtomicBool = AtomicBool::new(false);
    count(["page-faults", "minor-faults"]).unwrap();
    let worker = thread::spawn(|| {
        while !DONE.load(Relaxed) {
            faults("work", 1);
        }
    });
    let mut seen = 0;
    while seen < 300 {
        let snapshot = snapshot();
        let Some(work) = snapshot.get(&["work"]).filter(|work| work.calls() > 0) else {
            thread::yield_now();
            continue;
        };
        let (spread, total) =
            (work.spread("page-faults").unwrap(), &work.inclusive()["page-faults"]);
        assert_eq!(
            (spread.count, total.count()),
            (work.calls(), work.exclusive()["page-faults"].count())
        );
        assert!((spread.mean * spread.count as f64 - total.as_f64().unwrap()).abs() < 0.01);
        assert_eq!(snapshot.threads()[0].regions()[0].calls(), work.calls());
        seen += 1;
    }
    DONE.store(true, Relaxed);
    worker.join().unwrap();
}

/// Rank r takes 1,000 (r + 1) faults.
fn rank() {
    let rank: usize = env::var("OMPI_COMM_WORLD_RANK").unwrap().parse().unwrap();
    faults("solve", 1000 * (rank + 1));
    if rank == 0 {
        faults("write", 100);
    }
}
