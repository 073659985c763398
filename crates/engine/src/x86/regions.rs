//! Which memory holds code, and how far that code can be trusted to stay as it is.

use std::ops::Range;

use super::memory::List;
use super::sys::{self, File, PATH_MAX, Text};

const MAPS: &std::ffi::CStr = c"/proc/thread-self/maps";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Cannot change without a system call that the engine sees.
    Fixed,
    /// May change unseen, so a fragment compares its source each time it runs.
    Watched,
    /// Watched, and any store may change the very next instruction.
    Writable,
}

#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub trust: Trust,
    /// Private memory that is mapped to be run and not read.
    pub execute_only: bool,
}

/// The executable memory met so far. Leaving a region out is always safe: it is looked up again,
/// and what is looked up is not [`Trust::Fixed`].
pub struct Regions(List<Region, 4096>);

impl Regions {
    pub fn new() -> Self {
        Self(List::new())
    }

    pub fn add_fixed(&mut self, range: Range<u64>) {
        self.0.push(Region {
            start: range.start,
            end: range.end,
            trust: Trust::Fixed,
            execute_only: false,
        });
    }

    /// Forgets `range`, and says whether any of it was known.
    pub fn forget(&mut self, range: &Range<u64>) -> bool {
        let mut known = false;
        for index in (0..self.0.len()).rev() {
            let region = self.0[index];
            if region.start >= range.end || region.end <= range.start {
                continue;
            }
            known = true;
            let last = self.0.len() - 1;
            self.0.swap(index, last);
            self.0.truncate(last);
            if region.start < range.start {
                self.0.push(Region { end: range.start, ..region });
            }
            if region.end > range.end {
                self.0.push(Region { start: range.end, ..region });
            }
        }
        known
    }

    /// The executable region that holds `address`.
    pub fn find(&mut self, address: u64) -> Option<Region> {
        let holds = |region: &&Region| (region.start..region.end).contains(&address);
        if let Some(region) = self.0.iter().find(holds) {
            return Some(*region);
        }
        let region = match File::open(libc::AT_FDCWD, MAPS, libc::O_CLOEXEC) {
            Ok(maps) => search(&maps, address)?,
            // With no way to ask, take what can be read for code.
            Err(_) if sys::readable_prefix(address, 1) == 1 => {
                let start = sys::page_down(address);
                Region {
                    start,
                    end: start + sys::PAGE,
                    trust: Trust::Writable,
                    execute_only: false,
                }
            }
            Err(_) => return None,
        };
        self.0.push(region);
        Some(region)
    }
}

fn search(maps: &File, address: u64) -> Option<Region> {
    // The fields that matter fit in the start of a line.
    let (region, executable) = find_line(maps, address, &mut List::<u8, 80>::new())?;
    executable.then_some(region)
}

/// The mapping that holds `address`, and what to take from an address there to get its offset in
/// the file. Appends its path to `path`.
pub fn describe(address: u64, path: &mut Text<PATH_MAX>) -> Option<(Range<u64>, u64)> {
    let maps = File::open(libc::AT_FDCWD, MAPS, libc::O_CLOEXEC).ok()?;
    let mut line = List::<u8, { PATH_MAX + 128 }>::new();
    let (Region { start, end, .. }, _) = find_line(&maps, address, &mut line)?;
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let offset = u64::from_str_radix(str::from_utf8(fields.nth(2)?).ok()?, 16).ok()?;
    path.push(fields.nth(2).unwrap_or_default().trim_ascii_start());
    Some((start..end, start.wrapping_sub(offset)))
}

/// Leaves in `line` as much as fits of the line for `address`, and returns what [`parse`] does.
fn find_line<const N: usize>(
    maps: &File,
    address: u64,
    line: &mut List<u8, N>,
) -> Option<(Region, bool)> {
    let mut buffer = [0; 2048];
    let mut offset = 0;
    while let Ok(length @ 1..) = maps.read_at(&mut buffer, offset) {
        offset += length as u64;
        for &byte in &buffer[..length] {
            if byte != b'\n' {
                line.push(byte);
                continue;
            }
            if let Some((region, executable)) = parse(line)
                && address < region.end
            {
                return (address >= region.start).then_some((region, executable));
            }
            line.truncate(0);
        }
    }
    None
}

/// Reads `START-END PERMISSIONS OFFSET DEVICE INODE`.
fn parse(line: &[u8]) -> Option<(Region, bool)> {
    let mut fields = line.split(|&byte| byte == b' ' || byte == b'-');
    let mut address = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
    let (start, end) = (address()?, address()?);
    let mut fields = line.split(|&byte| byte == b' ').skip(1);
    let (permissions, inode) = (fields.next()?, fields.nth(2)?);
    let library = permissions == b"r-xp" && inode != b"0";
    let trust = if library { Trust::Watched } else { Trust::Writable };
    // The kernel's vsyscall page, above user memory, only pretends to hold code.
    let execute_only = permissions == b"--xp" && start < 1 << 63;
    Some((Region { start, end, trust, execute_only }, permissions.get(2) == Some(&b'x')))
}
