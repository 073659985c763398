//! Tells the kernel where a program's heap, arguments and the rest are, for `brk` and `/proc`.
//!
//! A kernel without checkpoint and restore cannot be told. The heap then stays after the bootstrap,
//! and `/proc` shows the bootstrap's copy of the same strings.

use std::ffi::CStr;

use super::maker::bootstrap_pages;
use super::stack::Laid;
use crate::fixed::Text;
use crate::os::elf::Image;
use crate::os::sys::{File, PATH_MAX, syscall};

/// The kernel's `struct prctl_mm_map`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Description {
    code: [u64; 2],
    /// Nothing depends on these, and `/proc/PID/stat` shows them. So their distance tells other
    /// processes which of the launcher's descriptors is for this program's file: one less.
    data: [u64; 2],
    heap: [u64; 2],
    stack: u64,
    arguments: [u64; 2],
    environment: [u64; 2],
    auxiliary: *const [u64; 2],
    auxiliary_bytes: u32,
    file: i32,
}

/// What `/proc` shows of a process that was started as the bootstrap.
pub enum Shown {
    Starting,
    /// The launcher has its program's file under this descriptor.
    Held(i32),
    Nothing,
}

impl Description {
    pub fn is_possible() -> bool {
        let mut size = 0_u32;
        // SAFETY: the kernel writes only to the local.
        unsafe { syscall!(SYS_prctl, libc::PR_SET_MM, libc::PR_SET_MM_MAP_SIZE, &raw mut size) }
            .is_ok()
    }

    /// It is valid as long as `stack` is.
    pub fn new(program: &Image, has_fixed_address: bool, stack: &Laid) -> Self {
        // SAFETY: only asks. The kernel has put it at a random distance after the bootstrap.
        let heap = unsafe { syscall!(SYS_brk, 0) }.unwrap_or(bootstrap_pages().end);
        let heap = match has_fixed_address {
            true => program.end + heap.saturating_sub(bootstrap_pages().end),
            false => heap,
        };
        Self {
            code: [program.start, program.end],
            data: [program.end; 2],
            heap: [heap; 2],
            stack: stack.pointer,
            arguments: [stack.arguments.start, stack.arguments.end],
            environment: [stack.environment.start, stack.environment.end],
            auxiliary: stack.auxiliary.as_ptr(),
            auxiliary_bytes: size_of_val(&*stack.auxiliary) as u32,
            file: -1,
        }
    }

    /// Also makes `file` the one that this process runs, which takes a privilege. Says whether the
    /// kernel has agreed.
    pub fn give_with_file(self, file: &File) -> bool {
        Self { file: file.0, ..self }.tell()
    }

    /// `held` is the launcher's descriptor for the program's file.
    pub fn give(mut self, held: Option<i32>) {
        self.data[0] -= held.map_or(0, |descriptor| descriptor as u64 + 1);
        self.tell();
    }

    fn tell(&self) -> bool {
        let (this, bytes) = (std::ptr::from_ref(self), size_of::<Self>());
        // SAFETY: the kernel only reads, and the engine has no use for the heap.
        unsafe { syscall!(SYS_prctl, libc::PR_SET_MM, libc::PR_SET_MM_MAP, this, bytes) }.is_ok()
    }

    /// Reads it from the `stat` file beside the `exe` link at `path`.
    pub fn shown(directory: i32, path: &CStr) -> Shown {
        /// Fields of that file, counted from the one after the name.
        const CODE: usize = 23;
        const DATA: usize = 42;
        let read = || {
            let mut stat = Text::<PATH_MAX>::new();
            stat.push(path.to_bytes().strip_suffix(b"exe")?);
            stat.push(b"stat");
            let file = File::open(directory, stat.c_str(), libc::O_CLOEXEC).ok()?;
            let line = Text::<2048>::fill(|buffer| file.read_at(buffer, 0)).ok()?;
            let fields = str::from_utf8(line.bytes().rsplit(|&byte| byte == b')').next()?).ok()?;
            let field = |index| fields.split_whitespace().nth(index)?.parse::<u64>().ok();
            Some((field(CODE)?, field(DATA + 1)?.checked_sub(field(DATA)?)?))
        };
        match read() {
            // The kernel shows 0 until it has loaded the bootstrap.
            Some((code, _)) if code == 0 || code == bootstrap_pages().start => Shown::Starting,
            Some((_, distance @ 1..)) => Shown::Held(distance as i32 - 1),
            _ => Shown::Nothing,
        }
    }
}
