//! Work that is hard on the engine: generated code, short processes, and many threads.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs;
use std::path::Path;

use hwtally::{Counter, SourceChoice, Target};

use crate::measure::{Result, output};
use crate::workloads::Workload;

pub const THREADS: &str = "2,000 threads";
pub const SQLITE: &str = "SQLite, opened";
/// These must be no slower than in the first release.
pub const CHANGING: [&str; 3] =
    ["Code, rewritten", "Code, rewritten and sealed", "Code, beside hot data"];

const FILES: [(&str, &str); 7] = [
    ("job.js", include_str!("jobs/job.js")),
    ("Job.java", include_str!("jobs/Job.java")),
    ("job.lua", include_str!("jobs/job.lua")),
    ("configure.ac", include_str!("jobs/configure.ac")),
    ("changing.c", include_str!("jobs/changing.c")),
    ("small.c", include_str!("jobs/small.c")),
    ("small.rs", include_str!("jobs/small.rs.txt")),
];

pub fn all() -> Result<Vec<Workload>> {
    // `rustc` may be a proxy that finds the real one.
    let rustc = output(Path::new("."), &["rustc", "--print", "sysroot"])? + "/bin/rustc";
    let this = std::env::current_exe()?;
    let jobs: [(_, _, &[&str]); _] = [
        ("Node.js", Some(2.2), &["node", "job.js"]),
        ("Java", Some(2.2), &["java", "Job"]),
        ("LuaJIT", Some(2.2), &["luajit", "job.lua"]),
        ("A shell loop", Some(3.0), &["bash", "-c", "for _ in {1..500}; do /bin/true; done"]),
        ("./configure", Some(2.5), &["./configure"]),
        ("Starting Python", Some(2.5), &["/usr/bin/python3", "-c", "pass"]),
        ("gcc, a small file", Some(2.2), &["gcc", "-O2", "-S", "-o", "-", "small.c"]),
        ("rustc, a small file", Some(2.2), &[&rustc, "-O", "--emit=obj", "small.rs"]),
        (THREADS, Some(4.0), &["./small", "threads"]),
        ("2,000 forks", Some(2.0), &["./small", "forks"]),
        (SQLITE, None, &[&this.to_string_lossy(), "--sqlite"]),
        (CHANGING[0], None, &["./changing", "rewrite", "100000", "100"]),
        (CHANGING[1], None, &["./changing", "seal", "30000", "100"]),
        (CHANGING[2], None, &["./changing", "data", "1000000", "100"]),
    ];
    Ok(jobs.map(|(name, target, command)| Workload::new(name, target, command)).into())
}

pub fn write_inputs(folder: &Path) -> Result<()> {
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    let steps: [&[&str]; _] = [
        &["javac", "Job.java"],
        &["autoconf"],
        &["cc", "-O1", "-pthread", "small.c", "-o", "small"],
        &["cc", "-O1", "changing.c", "-o", "changing"],
    ];
    steps.iter().try_for_each(|step| output(folder, step).map(drop))
}

/// Sums two million rows with a library that is opened as the program runs, and if `is_counted` does
/// that behind a counter.
pub fn sqlite(is_counted: bool) -> Result<()> {
    const QUERY: &CStr =
        c"with recursive t(n) as (select 1 union all select n + 1 from t where n < 2000000)
        select sum(n) from t";
    type Open = extern "C" fn(*const c_char, &mut *mut c_void) -> c_int;
    type Execute = extern "C" fn(*mut c_void, *const c_char, usize, usize, usize) -> c_int;
    // SAFETY: these are the types of the library's functions.
    let (open, execute) = unsafe {
        let library = libc::dlopen(c"libsqlite3.so.0".as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return Err("install Debian's libsqlite3-0".into());
        }
        let function = |name: &CStr| libc::dlsym(library, name.as_ptr());
        (
            std::mem::transmute::<*mut c_void, Open>(function(c"sqlite3_open")),
            std::mem::transmute::<*mut c_void, Execute>(function(c"sqlite3_exec")),
        )
    };
    let mut database = std::ptr::null_mut();
    let mut work =
        || open(c":memory:".as_ptr(), &mut database) | execute(database, QUERY.as_ptr(), 0, 0, 0);
    let status = if is_counted {
        let builder = Counter::builder().source(SourceChoice::Emulated).target(Target::ThisProcess);
        let (status, tally) = builder.build(["instructions"])?.measure(work)?;
        tally["instructions"].reason().map_or(Ok(status), |reason| Err(reason.to_string()))?
    } else {
        work()
    };
    if status == 0 { Ok(()) } else { Err(format!("SQLite failed with {status}").into()) }
}
