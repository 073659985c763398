//! Lists each fragment as it is translated, for debugging: the guest's code, then its copy.
//!
//! Every process appends to the one file, which is opened anew each time, so that the guest meets
//! no descriptor of ours. A program that is started without the variable is not listed.

use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;

use crate::arch::{Disassembler, Exit, Output, Trace};
use crate::fixed::{List, Text};
use crate::os::sys::{self, File, PATH_MAX, syscall};

pub struct Dump {
    path: Text<PATH_MAX>,
    disassembler: Disassembler,
}

/// Keeps a fragment's lines together, unless they are very many.
struct Buffered {
    file: File,
    text: List<u8, { 16 << 10 }>,
}

impl Write for Buffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.room() < text.len() {
            sys::write(self.file.0, &self.text);
            self.text.clear();
        }
        self.text.extend(text.as_bytes());
        Ok(())
    }
}

impl Dump {
    pub fn if_asked() -> Option<Self> {
        // SAFETY: only reads. A privileged program must not write where anyone may tell it to.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        let asked = std::env::var_os("HWTALLY_ENGINE_DUMP").filter(|_| !is_privileged)?;
        let mut path = Text::new();
        path.push(std::path::absolute(asked).ok()?.as_os_str().as_bytes());
        Some(Self { path, disassembler: Disassembler::new() })
    }

    pub fn append(&mut self, trace: &Trace, origin: u64, output: &Output) {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND | libc::O_CLOEXEC;
        let path = self.path.c_str().as_ptr();
        // SAFETY: the path is a C string.
        if let Ok(file) = unsafe { syscall!(SYS_openat, libc::AT_FDCWD, path, flags, 0o666) } {
            let mut out = Buffered { file: File(file as i32), text: List::new() };
            let _ = self.list(trace, origin, output, &mut out);
            sys::write(out.file.0, &out.text);
        }
    }

    fn list(
        &mut self,
        trace: &Trace,
        origin: u64,
        output: &Output,
        out: &mut Buffered,
    ) -> fmt::Result {
        writeln!(
            out,
            "== thread {}: {:x}, {:?}, {:?}",
            sys::tid(),
            trace.pc,
            trace.entry,
            trace.trust
        )?;
        for step in trace.steps.iter() {
            self.disassembler.list(step.pc(), trace.bytes(step), out)?;
        }
        writeln!(out, "becomes")?;
        self.disassembler.list(origin, output.code(), out)?;
        for Exit { kind, pc, jump_end } in output.exits.iter() {
            writeln!(out, "exit at {jump_end:x}: {kind:?} {pc:x}")?;
        }
        writeln!(out)
    }
}
