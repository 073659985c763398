//! Lets a later run of a program start with the fragments of an earlier one.
//!
//! An *archive* is a plain copy of a cache. Its fragments are divided into *units*, one for each
//! region of the guest's code. In the later run they lie *dormant* until that meets a region with
//! the same code, wherever it is. Then the unit *wakes*: its fragments are corrected for the new
//! addresses, and can be found.
//!
//! Invariants: all the fragments of a sound unit are alive, and lead only to each other. Code is
//! known by its bytes, never by the name or the date of its file.

use std::ops::Range;

use super::{ALIVE, BATCH, Bounds, CODE_BYTES, Cache, FRAGMENTS, LINKS};
use crate::arch::abi::PAGE;
use crate::arch::{Entry, ExitKind, Fixup, Output, Placement, Trace, Trust, link, simd};
use crate::fixed::List;
use crate::os::sys;

/// The stretches of memory that make up an archive.
pub const PARTS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    /// Its code has changed or may, or its fragments lead to those of another.
    Spoilt,
    Dormant,
    /// It was spoilt in an earlier run.
    Gone,
}

#[derive(Clone, Copy)]
struct Unit {
    start: u64,
    end: u64,
    /// Where the cache was when its fragments were last alive.
    cache: u64,
    /// Of the pages that they copy, which have a bit each from this word of [`Archive::pages`] on.
    hash: u64,
    first_word: u32,
    has_near_fragments: bool,
    health: Health,
}

impl Unit {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        matches!(self.health, Health::Sound | Health::Spoilt)
            && self.start < range.end
            && range.start < self.end
    }

    fn words(&self) -> usize {
        (self.end - self.start).div_ceil(64 * PAGE) as usize
    }
}

/// Consecutive fragments of one unit, by where they start in the cache's lists.
#[derive(Clone, Copy)]
struct Run {
    unit: u32,
    fragment: u32,
    link: u32,
    constant: u32,
    fixup: u32,
}

/// What a cache must record to be archived. Zeroed memory records nothing.
pub struct Archive {
    is_recording: bool,
    units: List<Unit, 256>,
    runs: List<Run, FRAGMENTS>,
    /// The place of each field from the start of the cache, above two bits for its kind.
    fixups: List<u32, LINKS>,
    pages: List<u64, { 16 << 10 }>,
}

const FIXUPS: [Fixup; 3] = [Fixup::Distance, Fixup::Address, Fixup::Negated];

impl Archive {
    pub(super) fn stop(&mut self) {
        if std::mem::take(&mut self.is_recording) {
            self.units.clear();
            self.runs.clear();
        }
    }

    pub(super) fn forget(&mut self, range: &Range<u64>) {
        if self.is_recording {
            let touched = self.units.iter_mut().filter(|unit| unit.overlaps(range));
            touched.for_each(|unit| unit.health = Health::Spoilt);
        }
    }

    /// The unit for code at `pc`, in `region`.
    fn unit_of(&mut self, pc: u64, region: Range<u64>) -> Option<usize> {
        let holds = |&index: &usize| self.units[index].overlaps(&(pc..pc + 1));
        let last = self.runs.last().map(|run| run.unit as usize);
        if let Some(known) = last.into_iter().chain(0..self.units.len()).find(holds) {
            return Some(known);
        }
        let is_alone = !self.units.iter().any(|unit| unit.overlaps(&region));
        let mut unit = Unit {
            start: region.start,
            end: region.end,
            cache: 0,
            hash: 0,
            first_word: self.pages.len() as u32,
            has_near_fragments: false,
            health: Health::Spoilt,
        };
        if is_alone && unit.words() <= self.pages.room() {
            self.pages.fill_to(self.pages.len() + unit.words(), 0);
            unit.health = Health::Sound;
        }
        self.units.insert(self.units.len(), unit).then(|| self.units.len() - 1)
    }

    /// Hashes the pages that `unit` copies, as they are in a region from `start` on. `None` if they
    /// cannot be read, as past the end of a file.
    fn hash(&self, unit: &Unit, start: u64) -> Option<u64> {
        let words = &self.pages[unit.first_word as usize..][..unit.words()];
        let pages = (0..64 * words.len()).filter(|page| words[page / 64] >> (page % 64) & 1 != 0);
        let mut offsets = pages.map(|page| page as u64 * PAGE);
        if sys::readable_prefix(start + offsets.clone().next_back()?, 1) == 0 {
            return None;
        }
        let mix = |hash: u64, [a, b]: [u64; 2]| {
            let product = u128::from(a ^ hash) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
            (hash.rotate_left(23) ^ product as u64 ^ (product >> 64) as u64)
                .wrapping_add(a ^ b.rotate_left(32))
        };
        let mut lanes = [1, 2, 3, 4];
        for offset in &mut offsets {
            // SAFETY: a region is whole pages, which can be read up to the end of its file.
            let page =
                unsafe { &*((start + offset) as *const [[[u64; 2]; 4]; PAGE as usize / 64]) };
            for line in page {
                lanes = std::array::from_fn(|lane| mix(lanes[lane], line[lane]));
            }
        }
        Some(lanes.into_iter().fold(0, |hash, lane| mix(hash, [lane, lane])))
    }
}

impl Cache {
    /// For an empty cache that is to be archived.
    pub fn start_recording(&mut self) {
        self.archive.is_recording = true;
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.archive.is_recording
    }

    /// Notes the fragment that is about to be added, with the `region` of its code if that is plain.
    pub fn record(
        &mut self,
        trace: &Trace,
        region: Option<Range<u64>>,
        placement: &Placement,
        glues: bool,
        out: &Output,
    ) {
        let is_plain = region.is_some() && trace.trust == Trust::Fixed;
        let page = sys::page_down(trace.pc)..sys::page_down(trace.pc) + PAGE;
        let Some(index) = self.archive.unit_of(trace.pc, region.unwrap_or(page)) else {
            return self.archive.stop();
        };
        let mut run = self.end_of_runs();
        let Archive { units, runs, fixups, pages, .. } = &mut self.archive;
        if runs.last().is_none_or(|last| last.unit as usize != index) {
            (run.unit, run.link) = (index as u32, run.link - u32::from(glues));
            runs.push(run);
        }
        for &(address, fixup) in out.fixups.iter() {
            fixups.push(((address - self.addresses.code) as u32) << 2 | fixup as u32);
        }
        let (unit, (low, high)) = (&mut units[index], trace.extent());
        let [low, last] = [low, high - 1].map(|distance| trace.pc.wrapping_add(distance as u64));
        let exits = out.exits.iter().filter(|exit| matches!(exit.kind, ExitKind::To(_)));
        let mut reached = exits.map(|exit| exit.pc).chain([low, last]);
        let stays_inside = reached.all(|pc| (unit.start..unit.end).contains(&pc));
        // A later run must meet the use of the segment as it translates.
        if !is_plain || !stays_inside || !fixups.is_whole() || trace.uses_segment() {
            unit.health = Health::Spoilt;
        }
        if unit.health == Health::Sound {
            unit.has_near_fragments |= placement.is_near;
            for page in (low - unit.start) / PAGE..=(last - unit.start) / PAGE {
                pages[unit.first_word as usize + page as usize / 64] |= 1 << (page % 64);
            }
        }
    }

    fn end_of_runs(&self) -> Run {
        Run {
            unit: 0,
            fragment: self.fragments.len() as u32,
            link: self.links.len() as u32,
            constant: self.constants.len() as u32,
            fixup: self.archive.fixups.len() as u32,
        }
    }

    /// The run at `index`, and where the next starts.
    fn run(&self, index: usize) -> (Run, Run) {
        let runs = &self.archive.runs;
        (runs[index], runs.get(index + 1).copied().unwrap_or_else(|| self.end_of_runs()))
    }

    /// Where each part of the archive is, and the most bytes that it can have.
    fn parts(&mut self) -> [(Range<u64>, u64); PARTS] {
        let (code, landing) = (self.addresses.code, &raw mut self.landing as u64);
        let landing_bytes = size_of_val(&self.landing) as u64;
        let Archive { units, runs, fixups, pages, .. } = &mut self.archive;
        [
            (code..code + self.code_used, CODE_BYTES),
            (landing..landing + landing_bytes, landing_bytes),
            self.fragments.image(),
            self.links.image(),
            self.constants.image(),
            self.saved.image(),
            units.image(),
            runs.image(),
            fixups.image(),
            pages.image(),
        ]
    }

    /// The memory to copy, unless most of it would be of no use.
    pub fn export(&mut self) -> Option<[Range<u64>; PARTS]> {
        for index in 0..self.archive.units.len() {
            let unit = self.archive.units[index];
            if unit.health == Health::Sound {
                self.archive.units[index] = match self.archive.hash(&unit, unit.start) {
                    Some(hash) => Unit { hash, cache: self.addresses.code, ..unit },
                    None => Unit { health: Health::Spoilt, ..unit },
                };
            }
        }
        let useful =
            (0..self.archive.runs.len()).map(|index| self.run(index)).map(|(run, next)| {
                let health = self.archive.units[run.unit as usize].health;
                (next.fragment - run.fragment)
                    * u32::from(matches!(health, Health::Sound | Health::Dormant))
            });
        let is_useful = 2 * useful.sum::<u32>() as usize > self.fragments.len();
        is_useful.then(|| self.parts().map(|(part, _)| part))
    }

    /// Fills an empty cache from an archive whose parts have these `lengths`, and says whether that
    /// worked.
    ///
    /// # Safety
    /// If `read` says so, it must have filled the memory with what [`Cache::export`] gave, in this
    /// build of the engine and for a thread with the same instruments.
    pub unsafe fn import(
        &mut self,
        lengths: [u64; PARTS],
        read: impl FnOnce([Range<u64>; PARTS]) -> bool,
    ) -> bool {
        let parts = self.parts();
        if parts.iter().zip(lengths).any(|((_, most), length)| length > *most) {
            return false;
        }
        self.expect(lengths[2] as usize / size_of::<super::Fragment>());
        if !read(std::array::from_fn(|part| {
            parts[part].0.start..parts[part].0.start + lengths[part]
        })) {
            self.clear();
            return false;
        }
        self.code_used = lengths[0];
        self.fragments.iter_mut().for_each(|fragment| fragment.flags &= !ALIVE);
        for unit in self.archive.units.iter_mut() {
            let is_whole = matches!(unit.health, Health::Sound | Health::Dormant);
            unit.health = if is_whole { Health::Dormant } else { Health::Gone };
        }
        self.bounds.fill_to(self.fragments.len().div_ceil(BATCH), Bounds::EMPTY);
        self.rehash(self.fragments.len() + 1);
        self.write_stubs();
        true
    }

    /// The guest is about to run fixed code in `region`. Says whether that has woken a unit.
    pub fn wake(&mut self, region: &Range<u64>) -> bool {
        let (archive, cache) = (&self.archive, self.addresses.code);
        if archive.units.iter().any(|unit| unit.overlaps(region)) {
            return false;
        }
        let is_near = [region.start, region.end].into_iter().all(|pc| link::is_near(pc, cache));
        let fits = |unit: &Unit| {
            unit.health == Health::Dormant
                && unit.end - unit.start == region.end - region.start
                && link::can_move(unit.start, region.start)
                && (is_near || !unit.has_near_fragments)
                && archive.hash(unit, region.start) == Some(unit.hash)
        };
        let Some(woken) = archive.units.iter().position(fits) else { return false };
        let unit = &mut self.archive.units[woken];
        let moves = (region.start.wrapping_sub(unit.start), cache.wrapping_sub(unit.cache));
        (unit.start, unit.end, unit.health) = (region.start, region.end, Health::Sound);
        for index in 0..self.archive.runs.len() {
            if self.archive.runs[index].unit as usize == woken {
                self.wake_run(self.run(index), moves);
            }
        }
        true
    }

    #[inline]
    fn prefetch_for_waking(&self, index: usize, source: u64) {
        if let Some(later) = self.fragments.get(index) {
            self.prefetch_bucket(later.pc.wrapping_add(source));
            if later.entry == Entry::Indirect {
                simd::prefetch(self.entry_address(index) as *const u8);
            }
        }
    }

    /// Its source and the cache have moved by these distances.
    fn wake_run(&mut self, (run, next): (Run, Run), (source, cache): (u64, u64)) {
        let between = |field: fn(Run) -> u32| field(run) as usize..field(next) as usize;
        for &fixup in &self.archive.fixups[between(|run| run.fixup)] {
            let address = self.addresses.code + u64::from(fixup >> 2);
            // SAFETY: the emitter has named the field, and its fragment is dormant.
            unsafe { link::fix_up(address, FIXUPS[fixup as usize % 4 % 3], source, cache) };
        }
        for constant in &mut self.constants[between(|run| run.constant)] {
            *constant = constant.wrapping_add(source);
        }
        for link in self.links[between(|run| run.link)].iter_mut().take_while(|_| source != 0) {
            link.pc = { link.pc }.wrapping_add(source);
        }
        for index in between(|run| run.fragment) {
            let fragment = &mut self.fragments[index];
            (fragment.pc, fragment.flags) =
                (fragment.pc.wrapping_add(source), fragment.flags | ALIVE);
            self.bounds[index / BATCH].add(&fragment.source());
            self.hash(index);
            self.prefetch_for_waking(index + 8, source);
            if self.fragments[index].entry == Entry::Indirect {
                self.put_first(index);
            }
        }
    }
}
