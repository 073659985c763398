//! Reads and maps an ELF program as the kernel does.

use std::ffi::CStr;
use std::ops::Range;

use libc::{
    AT_FDCWD, Elf64_Ehdr, Elf64_Phdr, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PF_R, PF_W, PF_X,
    PT_LOAD,
};

use super::executable::{self, Failure};
use super::sys::{Errno, File, PATH_MAX, page_down, page_up, syscall};
use crate::arch::abi::{ADDRESS_LIMIT, ELF_MACHINE, PAGE};
use crate::fixed::{List, Text};
use crate::loss::Loss;

pub struct Elf {
    pub header: Elf64_Ehdr,
    segments: List<Elf64_Phdr, 128>,
}

/// Where a program was mapped.
pub struct Image {
    /// What was added to its addresses.
    pub bias: u64,
    pub entry: u64,
    pub headers: u64,
    pub start: u64,
    pub end: u64,
}

impl Elf {
    /// `None` unless it is a sound program for this processor; the kernel is left to judge the
    /// rest.
    pub fn read(file: &File) -> Option<Self> {
        let mut page = [0; 128 * size_of::<Elf64_Phdr>()];
        let length = file.read_at(&mut page[..size_of::<Elf64_Ehdr>()], 0).ok()?;
        // SAFETY: the header is plain data.
        let header = unsafe { page.as_ptr().cast::<Elf64_Ehdr>().read_unaligned() };
        let sound = length == size_of::<Elf64_Ehdr>()
            && page.starts_with(b"\x7fELF\x02\x01")
            && header.e_machine == ELF_MACHINE
            && matches!(header.e_type, libc::ET_EXEC | libc::ET_DYN)
            && usize::from(header.e_phentsize) == size_of::<Elf64_Phdr>();
        let table = page.get_mut(..usize::from(header.e_phnum) * size_of::<Elf64_Phdr>())?;
        if !sound || file.read_at(table, header.e_phoff) != Ok(table.len()) {
            return None;
        }
        let mut elf = Self { header, segments: List::new() };
        for segment in table.chunks_exact(size_of::<Elf64_Phdr>()) {
            // SAFETY: so is a segment's.
            elf.segments.push(unsafe { segment.as_ptr().cast::<Elf64_Phdr>().read_unaligned() });
        }
        let size = file.status().ok()?.st_size as u64;
        let fits = |segment: &Elf64_Phdr| {
            segment.p_filesz <= segment.p_memsz
                && segment.p_vaddr.saturating_add(segment.p_memsz) < ADDRESS_LIMIT
                && (segment.p_filesz == 0
                    || segment.p_offset.saturating_add(segment.p_filesz) <= size)
        };
        (elf.of_type(PT_LOAD).next().is_some() && elf.of_type(PT_LOAD).all(fits)).then_some(elf)
    }

    fn of_type(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.of_type(libc::PT_GNU_STACK).any(|segment| segment.p_flags & PF_X != 0)
    }

    /// The dynamic loader that this program names, if any.
    pub fn interpreter(&self, file: &File) -> Result<Option<(File, Elf)>, Loss> {
        let Some(segment) = self.of_type(libc::PT_INTERP).next() else { return Ok(None) };
        let path = Text::<PATH_MAX>::fill(|path| {
            let path = path.get_mut(..segment.p_filesz as usize).ok_or(libc::ENOEXEC)?;
            file.read_at(path, segment.p_offset)
        });
        let path = path.as_ref().map_err(|_| Loss::ForeignProgram)?;
        let file = executable::open_unchecked(AT_FDCWD, path.c_str(), 0);
        let file = file.map_err(|failure| match failure {
            Failure::Lost(loss) => loss,
            Failure::Refused(_) => Loss::UnreadableProgram,
        })?;
        let elf = Elf::read(&file).ok_or(Loss::ForeignProgram)?;
        Ok(Some((file, elf)))
    }

    /// The pages that it asks for, gaps included.
    pub fn span(&self) -> Option<Range<u64>> {
        let low = self.of_type(PT_LOAD).map(|segment| segment.p_vaddr).min()?;
        let high = self.of_type(PT_LOAD).map(|segment| segment.p_vaddr + segment.p_memsz).max()?;
        Some(page_down(low)..page_up(high))
    }

    /// One that can be anywhere goes to `hint`, if that is free. `mapped_segment` is told the pages
    /// of each segment, and their protection.
    pub fn map(
        &self,
        file: &File,
        hint: u64,
        mut mapped_segment: impl FnMut(Range<u64>, i32),
    ) -> Result<Image, Loss> {
        let loads = || self.of_type(PT_LOAD);
        let Range { start: low, end: high } = self.span().ok_or(Loss::ForeignProgram)?;
        let bias = self.reserve(low, high, hint).map_err(explain)?;
        let mut mapped = low + bias;
        for segment in loads() {
            let (start, end) = (segment.p_vaddr + bias, segment.p_vaddr + bias + segment.p_memsz);
            if page_down(start) > mapped {
                // SAFETY: the gap is part of what was reserved.
                unsafe { syscall!(SYS_munmap, mapped, page_down(start) - mapped) }
                    .map_err(explain)?;
            }
            mapped = mapped.max(page_up(end));
            map_segment(file, segment, start).map_err(explain)?;
            mapped_segment(page_down(start)..page_up(end), protection(segment));
        }
        let table = self.header.e_phoff;
        let holder =
            loads().find(|segment| table.wrapping_sub(segment.p_offset) < segment.p_filesz);
        let headers = holder.map_or(0, |segment| table - segment.p_offset + segment.p_vaddr) + bias;
        let entry = self.header.e_entry.wrapping_add(bias);
        Ok(Image { bias, entry, headers, start: low + bias, end: high + bias })
    }

    /// Takes the address range, and returns the bias.
    fn reserve(&self, low: u64, high: u64, hint: u64) -> Result<u64, Errno> {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: nothing is replaced, and only what was just mapped is unmapped.
        unsafe {
            if self.header.e_type == libc::ET_EXEC {
                let flags = flags | libc::MAP_FIXED_NOREPLACE;
                let start = syscall!(SYS_mmap, low, high - low, 0, flags, -1i64, 0)?;
                return if start == low { Ok(0) } else { Err(libc::EEXIST) };
            }
            let alignments = self.of_type(PT_LOAD).map(|segment| segment.p_align);
            let alignment = alignments.filter(|align| align.is_power_of_two()).fold(PAGE, u64::max);
            let length = (high - low).checked_add(alignment - PAGE).ok_or(libc::EINVAL)?;
            let area = syscall!(SYS_mmap, hint, length, 0, flags, -1i64, 0)?;
            let bias = area.checked_sub(low).ok_or(libc::EINVAL)?.next_multiple_of(alignment);
            for (start, end) in [(area, low + bias), (high + bias, area + length)] {
                if start < end {
                    syscall!(SYS_munmap, start, end - start)?;
                }
            }
            Ok(bias)
        }
    }
}

/// Reads a program, and maps it for good if asked, but runs nothing. For fuzzing.
pub fn try_loading(path: &CStr, and_map: bool) -> Option<()> {
    let file = File::open(AT_FDCWD, path, libc::O_RDONLY).ok()?;
    let elf = Elf::read(&file)?;
    elf.span()?;
    if and_map {
        let _ = elf.interpreter(&file);
        elf.map(&file, 0, |_, _| {}).ok()?;
    }
    Some(())
}

/// Why a program could not be mapped.
fn explain(errno: Errno) -> Loss {
    match errno {
        libc::ENOMEM | libc::EAGAIN => Loss::NoMemory,
        libc::EEXIST => Loss::AddressTaken,
        _ => Loss::ForeignProgram,
    }
}

fn protection(segment: &Elf64_Phdr) -> i32 {
    let right = |flag, right| if segment.p_flags & flag != 0 { right } else { 0 };
    right(PF_R, libc::PROT_READ) | right(PF_W, libc::PROT_WRITE) | right(PF_X, libc::PROT_EXEC)
}

fn map_segment(file: &File, segment: &Elf64_Phdr, start: u64) -> Result<(), Errno> {
    let protection = protection(segment);
    let (file_end, end) = (start + segment.p_filesz, page_up(start + segment.p_memsz));
    let mut zeroes = page_down(start);
    let flags = MAP_PRIVATE | MAP_FIXED;
    // SAFETY: the range was reserved for this program.
    unsafe {
        if segment.p_filesz > 0 {
            let offset = segment.p_offset.checked_sub(start - zeroes).ok_or(libc::EINVAL)?;
            syscall!(SYS_mmap, zeroes, file_end - zeroes, protection, flags, file.0, offset)?;
            zeroes = page_up(file_end);
            if segment.p_memsz > segment.p_filesz && segment.p_flags & PF_W != 0 {
                (file_end as *mut u8).write_bytes(0, (zeroes - file_end) as usize);
            }
        }
        if end > zeroes {
            let protection = libc::PROT_READ | libc::PROT_WRITE | protection;
            syscall!(SYS_mmap, zeroes, end - zeroes, protection, flags | MAP_ANONYMOUS, -1i64, 0)?;
        }
    }
    Ok(())
}
