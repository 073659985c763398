//! Asks the kernel what is mapped at an address. No descriptor stays open,
//! as the guest would see it.

use std::ops::Range;

use super::seccomp;
use super::sys::{self, Errno, File, PATH_MAX, syscall};
use crate::arch::abi::PAGE;
use crate::fixed::{List, Text};

/// One line of `/proc/PID/maps`.
#[derive(Debug, PartialEq, Eq)]
pub struct Area {
    pub start: u64,
    pub end: u64,
    /// Such as `r-xp`.
    pub rights: [u8; 4],
    /// 0 if there is no file.
    pub inode: u64,
}

fn open() -> Result<File, Errno> {
    File::open(libc::AT_FDCWD, c"/proc/thread-self/maps", libc::O_CLOEXEC)
}

/// The area that holds `address`, if any does. Fails if there is no way to ask.
pub fn find(address: u64) -> Result<Option<Area>, Errno> {
    let maps = open()?;
    Ok(query(&maps, address).or_else(|| search(&maps, address)))
}

/// Gives `visit` every area, in order. Fails if there is no way to ask.
pub fn each(mut visit: impl FnMut(&Area)) -> Result<(), Errno> {
    first_line(&open()?, &mut List::<u8, 80>::new(), |area| {
        visit(area);
        false
    });
    Ok(())
}

/// How much memory is executable and not writable, less a constant. This is told in a time that
/// does not grow with the number of areas.
pub fn read_only_code_size() -> Option<u64> {
    let status = File::open(libc::AT_FDCWD, c"/proc/thread-self/status", libc::O_CLOEXEC).ok()?;
    let mut text = [0; 4096];
    let length = status.read_at(&mut text, 0).ok()?;
    let line = text[..length]
        .split(|&byte| byte == b'\n')
        .find_map(|line| line.strip_prefix(b"VmLib:"))?;
    str::from_utf8(line.strip_suffix(b"kB")?.trim_ascii()).ok()?.parse().ok()
}

/// Whether the page of `address` is in memory.
pub fn is_resident(address: u64) -> bool {
    let mut answer = 0_u8;
    // SAFETY: the kernel writes a byte for each page.
    let _ = unsafe { syscall!(SYS_mincore, sys::page_down(address), 1, &raw mut answer) };
    answer & 1 != 0
}

/// A page that is no file's.
pub struct PrivatePage {
    pub start: u64,
    /// Only this process has it. Memory of a device is no file's either, but is never said to be so.
    pub is_exclusive: bool,
}

/// Whether `is_meant` holds for any private page of `ranges`. `None` if there is no way to ask.
pub fn any_private_page(
    ranges: impl Iterator<Item = Range<u64>>,
    mut is_meant: impl FnMut(PrivatePage) -> bool,
) -> Option<bool> {
    const EXCLUSIVE: u64 = 1 << 56;
    const OF_A_FILE: u64 = 1 << 61;
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    /// So many entries are read at a time. Fewer would be no quicker.
    const BATCH: Range<u64> = 32..512;
    seccomp::allows_reading_files().then_some(())?;
    let table = File::open(libc::AT_FDCWD, c"/proc/thread-self/pagemap", libc::O_CLOEXEC).ok()?;
    let (mut entries, mut held) = ([[0; 8]; BATCH.end as usize], 0..0);
    for Range { start, end } in ranges {
        for page in start / PAGE..end / PAGE {
            if !held.contains(&page) {
                let wanted = (end / PAGE - page).clamp(BATCH.start, BATCH.end) as usize;
                let read = table.read_at(entries[..wanted].as_flattened_mut(), 8 * page);
                held = page..page + read.ok().filter(|&length| length > 0)? as u64 / 8;
            }
            let entry = u64::from_ne_bytes(entries[(page - held.start) as usize]);
            let page = PrivatePage { start: page * PAGE, is_exclusive: entry & EXCLUSIVE != 0 };
            if entry & PRESENT_OR_SWAPPED != 0 && entry & OF_A_FILE == 0 && is_meant(page) {
                return Some(true);
            }
        }
    }
    Some(false)
}

/// Since Linux 6.11, an answer need not take longer the more mappings there are.
fn query(maps: &File, address: u64) -> Option<Area> {
    const PROCMAP_QUERY: u64 = 0xc068_6611;
    // The kernel's `struct procmap_query`, which starts with its size, flags and the address.
    let mut words = [0_u64; 13];
    (words[0], words[2]) = (size_of_val(&words) as u64, address);
    // SAFETY: the kernel writes inside the words, as they give it no buffer for a name.
    unsafe { syscall!(SYS_ioctl, maps.0, PROCMAP_QUERY, words.as_mut_ptr()) }.ok()?;
    let [_, _, _, start, end, flags, _, _, inode, ..] = words;
    let rights = std::array::from_fn(|bit| [b"---p", b"rwxs"][(flags >> bit & 1) as usize][bit]);
    Some(Area { start, end, rights, inode })
}

fn search(maps: &File, address: u64) -> Option<Area> {
    // The fields that matter fit in the start of a line.
    find_line(maps, address, &mut List::<u8, 80>::new())
}

/// The mapping that holds `address`, and what to take from an address there to get its offset in
/// the file. Appends its path to `path`.
pub fn describe(address: u64, path: &mut Text<PATH_MAX>) -> Option<(Range<u64>, u64)> {
    let mut line = List::<u8, { PATH_MAX + 128 }>::new();
    let Area { start, end, .. } = find_line(&open().ok()?, address, &mut line)?;
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let offset = hexadecimal(fields.nth(2)?)?;
    path.push(fields.nth(2).unwrap_or_default().trim_ascii_start());
    Some((start..end, start.wrapping_sub(offset)))
}

/// Leaves in `line` as much as fits of the line for `address`.
fn find_line<const N: usize>(maps: &File, address: u64, line: &mut List<u8, N>) -> Option<Area> {
    first_line(maps, line, |area| address < area.end).filter(|area| address >= area.start)
}

/// Whether the `thread` of the process `pid` maps a file with this inode. Only the low half of the number is
/// compared, as a file system that lies over others may add to it.
pub fn has_inode((pid, thread): (u32, u32), inode: u64) -> Result<bool, Errno> {
    let path = Text::<48>::format(format_args!("/proc/{pid}/task/{thread}/maps"));
    let maps = match File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC) {
        // SAFETY: signal 0 only asks.
        Err(_) if unsafe { syscall!(SYS_tgkill, pid, thread, 0) } == Err(libc::ESRCH) => {
            return Ok(false);
        }
        maps => maps?,
    };
    let is_meant = |area: &Area| area.inode as u32 == inode as u32;
    Ok(first_line(&maps, &mut List::<u8, 80>::new(), is_meant).is_some())
}

fn first_line<const N: usize>(
    maps: &File,
    line: &mut List<u8, N>,
    mut is_meant: impl FnMut(&Area) -> bool,
) -> Option<Area> {
    let mut buffer = [0; 2048];
    let mut offset = 0;
    while let Ok(length @ 1..) = maps.read_at(&mut buffer, offset) {
        offset += length as u64;
        for &byte in &buffer[..length] {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            if let Some(area) = parse(line).filter(&mut is_meant) {
                return Some(area);
            }
            line.truncate(0);
        }
    }
    None
}

/// Reads `START-END RIGHTS OFFSET DEVICE INODE`.
fn parse(line: &[u8]) -> Option<Area> {
    let mut fields = line.split(|&byte| byte == b' ');
    let mut addresses = fields.next()?.split(|&byte| byte == b'-').map(hexadecimal);
    let (start, end) = (addresses.next()??, addresses.next()??);
    let rights = fields.next()?.try_into().ok()?;
    Some(Area { start, end, rights, inode: str::from_utf8(fields.nth(2)?).ok()?.parse().ok()? })
}

fn hexadecimal(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An older kernel has only the text.
    #[test]
    fn both_ways_to_ask_agree() {
        let (code, constant) = (parse as *const () as u64, c"constant".as_ptr() as u64);
        for (address, rights) in [(code, b"r-xp"), (constant, b"r--p")] {
            let area = search(&open().unwrap(), address).unwrap();
            assert_eq!((&area.rights, area.inode != 0), (rights, true));
            assert_eq!(find(address), Ok(Some(area)));
        }
        assert_eq!(find(8), Ok(None));
    }
}
