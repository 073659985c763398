//! Sets the engine's memory apart from the guest's, so that no core file or `mlockall` has it.
//!
//! The mark is the kernel's to keep, and so stays true through `mremap`, `munmap` and `fork`. It is
//! two pieces of advice that no program gives together: not to dump the memory, and to read ahead.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;

use super::sys::{Errno, File, syscall};
use crate::fixed::List;

/// The advice, and its name among the `VmFlags` of an area.
const MARK: [(c_int, &[u8]); 2] = [(libc::MADV_DONTDUMP, b"dd"), (libc::MADV_SEQUENTIAL, b"sr")];

static IMAGE: OnceLock<Vec<Range<u64>>> = OnceLock::new();

pub fn mark(Range { start, end }: Range<u64>) {
    for (advice, _) in MARK {
        // SAFETY: the advice changes no contents.
        let _ = unsafe { syscall!(SYS_madvise, start, end - start, advice) };
    }
}

/// For the maker of the engine's image, which is to be mapped at these `pages`.
pub fn note_image(pages: Vec<Range<u64>>) {
    IMAGE.get_or_init(|| pages);
}

/// Few processes ever need their image marked, so that waits until then.
pub fn mark_image() {
    IMAGE.get().into_iter().flatten().cloned().for_each(mark);
}

/// Visits each area of memory that has no mark.
pub fn each_of_the_guest(mut visit: impl FnMut(Range<u64>)) -> Result<(), Errno> {
    each(|area| {
        if !area.is_marked {
            visit(area.pages);
        }
    })
}

pub struct Area {
    pub pages: Range<u64>,
    pub is_marked: bool,
    /// Private and writable, but no stack.
    pub is_data: bool,
}

pub fn each(mut visit: impl FnMut(Area)) -> Result<(), Errno> {
    let areas = File::open(libc::AT_FDCWD, c"/proc/thread-self/smaps", libc::O_CLOEXEC)?;
    let (mut buffer, mut line) = ([0; 4096], List::<u8, 256>::new());
    let (mut offset, mut area) = (0, 0..0);
    while let length @ 1.. = areas.read_at(&mut buffer, offset)? {
        offset += length as u64;
        for &byte in &buffer[..length] {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            // The first line about an area has its addresses, and the last its flags.
            let mut words = line.split(|&byte| byte == b' ');
            let first = words.next().unwrap_or_default();
            let has = |name: &[u8]| words.clone().any(|word| word == name);
            if first != b"VmFlags:" {
                area = addresses(first).unwrap_or(area);
            } else {
                let is_marked = MARK.iter().all(|(_, name)| has(name));
                let is_data = has(b"wr") && !has(b"sh") && !has(b"gd");
                visit(Area { pages: area.clone(), is_marked, is_data });
            }
            line.clear();
        }
    }
    Ok(())
}

fn addresses(word: &[u8]) -> Option<Range<u64>> {
    let (start, end) = str::from_utf8(word).ok()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
