//! Reads and maps an ELF program as the kernel does.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Range;

use libc::{
    AT_FDCWD, Elf64_Ehdr, Elf64_Phdr, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PF_R, PF_W, PF_X,
    PT_LOAD,
};

use super::executable::{self, Failure};
use super::sys::{Errno, File, PATH_MAX, page_down, page_up, syscall};
use crate::arch::abi::{ADDRESS_LIMIT, ELF_MACHINE, PAGE};
use crate::fixed::Text;
use crate::loss::Loss;

/// Most programs have fewer headers. Each page of stack that a new process touches costs a fault.
const KEPT: usize = 16;
/// The kernel reads no larger table of them.
const TABLE_BYTES: usize = 64 << 10;

/// It reads its file again for the headers that it has not kept, so that must stay open.
pub struct Elf {
    pub header: Elf64_Ehdr,
    file: ManuallyDrop<File>,
    first: [Elf64_Phdr; KEPT],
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
        // SAFETY: headers are plain data.
        let [header]: [Elf64_Ehdr; 1] = unsafe { read(file, 0, 1) }?;
        let count = usize::from(header.e_phnum);
        let sound = header.e_ident.starts_with(b"\x7fELF\x02\x01")
            && header.e_machine == ELF_MACHINE
            && matches!(header.e_type, libc::ET_EXEC | libc::ET_DYN)
            && usize::from(header.e_phentsize) == size_of::<Elf64_Phdr>()
            && count * size_of::<Elf64_Phdr>() <= TABLE_BYTES;
        sound.then_some(())?;
        // SAFETY: as above.
        let first = unsafe { read(file, header.e_phoff, count.min(KEPT)) }?;
        let elf = Self { header, file: File::borrow(file.0), first };
        (elf.segments().count() == count).then_some(())?;
        let size = file.status().ok()?.st_size as u64;
        let fits = |segment: Elf64_Phdr| {
            segment.p_filesz <= segment.p_memsz
                && segment.p_vaddr.saturating_add(segment.p_memsz) < ADDRESS_LIMIT
                && (segment.p_filesz == 0
                    || segment.p_offset.saturating_add(segment.p_filesz) <= size)
        };
        (elf.of_type(PT_LOAD).next().is_some() && elf.of_type(PT_LOAD).all(fits)).then_some(elf)
    }

    fn segments(&self) -> impl Iterator<Item = Elf64_Phdr> {
        (0..usize::from(self.header.e_phnum)).map_while(|index| {
            let offset =
                self.header.e_phoff.checked_add((index * size_of::<Elf64_Phdr>()) as u64)?;
            // SAFETY: a header is plain data.
            let later = || unsafe { read(&self.file, offset, 1) }.map(|[segment]| segment);
            self.first.get(index).copied().or_else(later)
        })
    }

    fn of_type(&self, kind: u32) -> impl Iterator<Item = Elf64_Phdr> {
        self.segments().filter(move |segment| segment.p_type == kind)
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.of_type(libc::PT_GNU_STACK).any(|segment| segment.p_flags & PF_X != 0)
    }

    /// The dynamic loader that this program names, if any.
    pub fn interpreter(&self) -> Result<Option<(File, Elf)>, Loss> {
        let Some(segment) = self.of_type(libc::PT_INTERP).next() else { return Ok(None) };
        let file = match segment.p_filesz {
            ..256 => open_named::<256>(&self.file, &segment),
            _ => open_named::<{ PATH_MAX + 1 }>(&self.file, &segment),
        }?;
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
            map_segment(&self.file, &segment, start).map_err(explain)?;
            mapped_segment(page_down(start)..page_up(end), protection(&segment));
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

/// The first `count` items from `offset` on, and zeroes after them.
///
/// # Safety
/// Every bit pattern must be a `T`.
unsafe fn read<T, const N: usize>(file: &File, offset: u64, count: usize) -> Option<[T; N]> {
    let bytes = count.min(N) * size_of::<T>();
    // SAFETY: the caller's promise; the bytes are those of the array.
    unsafe {
        let mut items: [T; N] = std::mem::zeroed();
        let buffer = std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), bytes);
        (file.read_at(buffer, offset) == Ok(bytes)).then_some(items)
    }
}

/// Opens the program whose path is in `segment`, and has fewer than `N` bytes.
#[inline(never)]
fn open_named<const N: usize>(file: &File, segment: &Elf64_Phdr) -> Result<File, Loss> {
    let path = Text::<N>::fill(|path| {
        let path = path.get_mut(..segment.p_filesz as usize).ok_or(libc::ENOEXEC)?;
        file.read_at(path, segment.p_offset)
    });
    let path = path.as_ref().map_err(|_| Loss::ForeignProgram)?;
    executable::open_unchecked(AT_FDCWD, path.c_str(), 0).map_err(|failure| match failure {
        Failure::Lost(loss) => loss,
        Failure::Refused(_) => Loss::UnreadableProgram,
    })
}

/// Reads a program, and maps it for good if asked, but runs nothing. For fuzzing.
pub fn try_loading(path: &CStr, and_map: bool) -> Option<()> {
    let file = File::open(AT_FDCWD, path, libc::O_RDONLY).ok()?;
    let elf = Elf::read(&file)?;
    elf.span()?;
    if and_map {
        let _ = elf.interpreter();
        elf.map(0, |_, _| {}).ok()?;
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
