//! Work of a known size, and ways to count it.

use std::arch::naked_asm;
use std::ffi::{CStr, CString, c_void};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use hwtally::{Counter, Source, SourceChoice, Status, Tally};

/// Takes `2 * turns + 1` instructions.
#[unsafe(naked)]
pub extern "C" fn spin(turns: u64) {
    naked_asm!("2:", "dec rdi", "jnz 2b", "ret")
}

pub fn counter() -> Counter {
    Counter::builder().source(SourceChoice::Emulated).build(["instructions"]).unwrap()
}

#[track_caller]
pub fn exact(tally: &Tally) -> u64 {
    let value = &tally["instructions"];
    assert_eq!((value.status(), value.source()), (Status::Exact, Source::Emulated), "{tally}");
    value.count().unwrap()
}

/// Every measurement made through this runs the same code around its work.
#[inline(never)]
pub fn measure(counter: &mut Counter, work: &mut dyn FnMut()) -> Tally {
    counter.measure(work).unwrap().1
}

#[track_caller]
pub fn count(counter: &mut Counter, mut work: impl FnMut()) -> u64 {
    exact(&measure(counter, &mut work))
}

/// Asserts that the count which `run` returns includes `times` calls of `spin(turns)`, exactly.
/// All else that it counts must be the same each time but the first.
#[track_caller]
pub fn assert_spins(times: u64, mut run: impl FnMut(u64) -> u64) {
    let [_, few, many] = [1, 1, 1001].map(&mut run);
    assert_eq!(many.wrapping_sub(few), 2000 * times, "from {few} to {many} instructions");
}

/// Asserts that the engine still counts on this thread.
#[track_caller]
pub fn assert_counts(counter: &mut Counter) {
    assert_spins(1, |turns| count(counter, || spin(turns)));
}

/// Waits for a child, and returns its wait status.
pub fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: `status` is valid for writing.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    status
}

/// Ends a forked child, with a status that tells whether `work` passed.
pub fn finish_child(work: impl FnOnce()) -> ! {
    // SAFETY: a plain call.
    unsafe { libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into()) }
}

/// A shared library on disk, which is deleted when this is dropped.
pub struct Library(PathBuf);

impl Library {
    /// Fails if there is no such compiler.
    pub fn compile(
        compiler: &str,
        language: &str,
        name: &str,
        source: &str,
    ) -> Result<Self, String> {
        let path = std::env::temp_dir().join(format!("hwtally-{}-{name}.so", std::process::id()));
        let mut command = Command::new(compiler);
        command.args(["-shared", "-fPIC", "-O1", "-x", language, "-", "-o"]).arg(&path);
        let mut child = match command.stdin(Stdio::piped()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(format!("{compiler} is not installed"));
            }
            child => child.unwrap(),
        };
        child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "{compiler} failed");
        Ok(Self(path))
    }

    /// Its handle, and the address of `symbol`.
    pub fn open(&self, symbol: &CStr) -> (*mut c_void, *mut c_void) {
        let path = CString::new(self.0.as_os_str().as_bytes()).unwrap();
        // SAFETY: the library is one of the tests' own.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
            (handle, libc::dlsym(handle, symbol.as_ptr()))
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
