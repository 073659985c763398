//! A core file gives gdb the program's backtraces, and is about as large as natively.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::{Skip, Verdict, require, trial};

pub fn trials() -> Vec<Trial> {
    use libc::*;
    let named =
        ["abort", "fault", "handler", "overflow", "suspended", "threads", "fault_in_a_thread"];
    let raised =
        [SIGABRT, SIGQUIT, SIGSYS, SIGXCPU, SIGXFSZ, SIGBUS].map(|signal| signal.to_string());
    let ways = named.map(String::from).into_iter().chain(raised);
    ways.map(|way| trial(format!("cores::{way}"), move || is_as_native(&way))).collect()
}

/// The size of the guest's core file, and the functions of each thread. The file is removed.
fn examine(guest: &Guest) -> Result<(u64, Vec<Vec<String>>), Skip> {
    let mut files = fs::read_dir(guest.path("")).unwrap().map(Result::unwrap);
    let core = files.find(|file| file.file_name().to_string_lossy().starts_with("core"));
    let core = core.ok_or(Skip("no core file is written to the working folder".into()))?;
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off"]);
    gdb.args(["-ex", "thread apply all bt 20"]).args([guest.path("program"), core.path()]);
    let output = gdb.output().map_err(|error| Skip(format!("gdb: {error}")))?;
    let function = |line: &str| {
        let mut words = line.strip_prefix('#')?.split_whitespace().skip(1);
        let name = words.find(|word| !word.starts_with("0x") && *word != "in")?;
        // A thread that was computing has such a frame on top.
        (name != "<signal").then(|| name.to_owned())
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let threads = text.split("\nThread ").skip(1);
    let mut threads: Vec<Vec<_>> =
        threads.map(|thread| thread.lines().filter_map(function).collect()).collect();
    threads.sort();
    let size = core.metadata().unwrap().len();
    fs::remove_file(core.path()).unwrap();
    Ok((size, threads))
}

fn is_as_native(way: &str) -> Verdict {
    let guest = Guest::build(&guest::source("cores.c"), "-pthread -g -O0 -w").unwrap().arg(way);
    let native = guest.native();
    require(native.status > 128, "the signal is ignored here")?;
    let (native_size, native_threads) = examine(&guest)?;
    assert!(
        native_threads.iter().flatten().any(|name| name.starts_with("in_")),
        "{native_threads:?}"
    );

    let counted = guest.counted(&[]);
    counted.outcome.assert_same_as(&native);
    assert!(counted.count("instructions") > 0);
    let (size, threads) = examine(&guest).unwrap_or_else(|Skip(why)| panic!("{why}"));
    assert_eq!(threads, native_threads, "counted (left) and native (right)");
    assert!(size < native_size + (256 << 10), "{size} bytes, and natively {native_size}");
    Ok(())
}
