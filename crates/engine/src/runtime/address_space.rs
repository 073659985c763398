//! What the guest has mapped, as far as it bears on code. A host that sees every call keeps this
//! up to date, and then the kernel need not be asked.
//!
//! Invariant: what has no [`Area`] is unmapped, or private, anonymous and not executable.

use std::ops::Range;

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

use super::ranges::Ranges;

/// By default Linux allows a process 65,530 mappings.
const MAX_AREAS: usize = 64 << 10;
pub const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// What lies behind a mapping, and so who can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Anonymous memory, which only this process writes.
    Private,
    /// The same, until a `fork` or a second mapping shares it.
    Unshared,
    /// A private copy of a file that nobody is writing. The host numbers the versions of files.
    File(u64),
    /// It may change at any time.
    Shared,
    /// So may this, and only the kernel knows for sure where it is executable.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Area {
    pub protection: i32,
    pub backing: Backing,
    /// It has been given a protection key.
    pub has_key: bool,
    /// It holds just what its file does.
    pub is_pristine: bool,
}

impl Area {
    const DATA: Self = Self::new(PROT_READ | PROT_WRITE, Backing::Private);

    pub const fn new(protection: i32, backing: Backing) -> Self {
        let is_pristine = matches!(backing, Backing::File(_)) && protection & PROT_WRITE == 0;
        let protection = protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
        Self { protection, backing, has_key: false, is_pristine }
    }

    /// Whether the address space need not list it.
    pub fn is_data(&self) -> bool {
        self.backing == Backing::Private && self.protection & PROT_EXEC == 0 && !self.has_key
    }

    pub fn with_protection(self, protection: i32) -> Self {
        let Self { protection, is_pristine, .. } = Self::new(protection, self.backing);
        Self { protection, is_pristine: is_pristine && self.is_pristine, ..self }
    }

    pub fn with_backing(self, backing: Backing) -> Self {
        Self { backing, is_pristine: false, ..self }
    }
}

/// Which memory changes only in ways that the engine sees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reliance {
    Nothing,
    /// What is mapped from files and was never writable.
    Files,
    Everything,
}

/// Zeroed memory knows nothing.
pub struct AddressSpace {
    pub areas: Ranges<Area, MAX_AREAS>,
    /// No call has changed it unseen.
    pub is_complete: bool,
    pub reliance: Reliance,
    /// A second thread has been started.
    pub has_threads: bool,
    /// How many threads have detached, and so may be changing it.
    pub native_threads: u32,
    /// Some pages may fault whatever their protection, as guard regions do.
    pub has_holes: bool,
    /// To touch an absent page may mean to wait for another thread, as with `userfaultfd`.
    pub has_pager: bool,
}

impl AddressSpace {
    pub fn is_known(&self) -> bool {
        self.is_complete && self.native_threads == 0 && self.areas.is_whole()
    }

    /// Whether nothing but a store or a system call of this process can change `area`.
    pub fn relies_on(&self, area: &Area) -> bool {
        let needed = if area.is_pristine { Reliance::Files } else { Reliance::Everything };
        !matches!(area.backing, Backing::Shared | Backing::Unknown) && self.reliance >= needed
    }

    pub fn set(&mut self, range: &Range<u64>, area: Area) {
        self.areas.set(range, (!area.is_data()).then_some(area));
    }

    pub fn change(&mut self, range: &Range<u64>, change: impl Fn(Area) -> Area) {
        self.areas.change(range, |old| {
            Some(change(old.unwrap_or(Area::DATA))).filter(|new| !new.is_data())
        });
    }
}
