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

use super::{
    ALIVE, BATCH, Bounds, CODE_BYTES, Cache, FIRST_FRAGMENTS, FRAGMENTS, LINKS, LISTS, Movable,
};
use crate::arch::abi::PAGE;
use crate::arch::{
    Entry, ExitKind, Fixup, MAX_FIXUPS, Output, Placement, Trace, Trust, link, simd,
};
use crate::fixed::List;
use crate::os::sys;

/// Code is compared in pieces of so many bytes.
const PIECE: u64 = 512;
/// The stretches of memory that make up an archive.
pub const PARTS: usize = LISTS + 5;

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
    /// Of the pieces that they copy, which have a bit each from this word of [`Archive::pieces`] on.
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
        (self.end - self.start).div_ceil(64 * PIECE) as usize
    }
}

/// Consecutive fragments of one unit, by where they start in the cache's lists.
#[derive(Clone, Copy)]
pub(super) struct Run {
    unit: u32,
    fragment: u32,
    link: u32,
    constant: u32,
    fixup: u32,
}

/// What a cache must record to be archived. Zeroed memory records nothing.
#[repr(C)]
pub struct Archive {
    is_recording: bool,
    pub(super) runs: Movable<Run>,
    /// The place of each field from the start of the cache, above two bits for its kind.
    pub(super) fixups: Movable<u32>,
    units: List<Unit, 256>,
    pieces: List<u64, { 128 << 10 }>,
}

const FIXUPS: [Fixup; 4] = [Fixup::Distance, Fixup::Address, Fixup::Negated, Fixup::Slot];

impl Archive {
    pub(super) fn init(&mut self) {
        self.runs = Movable::new(FIRST_FRAGMENTS / 8, FRAGMENTS, 1);
        self.fixups = Movable::new(FIRST_FRAGMENTS, LINKS, MAX_FIXUPS);
    }

    pub(super) fn stop(&mut self) {
        if std::mem::take(&mut self.is_recording) {
            self.units.clear();
            self.runs.truncate(0);
            self.fixups.truncate(0);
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
            first_word: self.pieces.len() as u32,
            has_near_fragments: false,
            health: Health::Spoilt,
        };
        if is_alone && unit.words() <= self.pieces.room() {
            self.pieces.fill_to(self.pieces.len() + unit.words(), 0);
            unit.health = Health::Sound;
        }
        self.units.insert(self.units.len(), unit).then(|| self.units.len() - 1)
    }

    /// Hashes the pieces that `unit` copies, as they are in a region from `start` on. `None` if they
    /// cannot be read, as past the end of a file.
    fn hash(&self, unit: &Unit, start: u64) -> Option<u64> {
        let words = &self.pieces[unit.first_word as usize..][..unit.words()];
        let last = words.iter().rposition(|&word| word != 0)?;
        let offset = |word: usize, bit: u32| (64 * word as u64 + u64::from(bit)) * PIECE;
        let offsets = words.iter().enumerate().flat_map(|(word, &bits)| {
            let rests = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            rests.take_while(|&bits| bits != 0).map(move |bits| offset(word, bits.trailing_zeros()))
        });
        if sys::readable_prefix(start + offset(last, words[last].ilog2()), 1) == 0 {
            return None;
        }
        let mix = |hash: u64, [a, b]: [u64; 2]| {
            let product = u128::from(a ^ hash) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
            (hash.rotate_left(23) ^ product as u64 ^ (product >> 64) as u64)
                .wrapping_add(a ^ b.rotate_left(32))
        };
        let mut lanes = [1, 2, 3, 4];
        for offset in offsets {
            // SAFETY: a region is whole pages, which can be read up to the end of its file.
            let piece =
                unsafe { &*((start + offset) as *const [[[u64; 2]; 4]; PIECE as usize / 64]) };
            for line in piece {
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
        let (mut run, code) = (self.end_of_runs(), self.code());
        let Archive { units, runs, fixups, pieces, .. } = &mut self.archive;
        if runs.last().is_none_or(|last| last.unit as usize != index) {
            (run.unit, run.link) = (index as u32, run.link - u32::from(glues));
            runs.push(run);
        }
        for &(address, fixup) in out.fixups.iter() {
            fixups.push(((address - code) as u32) << 2 | fixup as u32);
        }
        let (unit, (low, high)) = (&mut units[index], trace.extent());
        let [low, last] = [low, high - 1].map(|distance| trace.pc.wrapping_add(distance as u64));
        let exits = out.exits.iter().filter(|exit| matches!(exit.kind, ExitKind::To(_)));
        let mut reached = exits.map(|exit| exit.pc).chain([low, last]);
        let stays_inside = reached.all(|pc| (unit.start..unit.end).contains(&pc));
        // A later run must meet the use of the segment as it translates.
        if !is_plain || !stays_inside || trace.uses_segment() {
            unit.health = Health::Spoilt;
        }
        if unit.health == Health::Sound {
            unit.has_near_fragments |= placement.is_near;
            for piece in (low - unit.start) / PIECE..=(last - unit.start) / PIECE {
                pieces[unit.first_word as usize + piece as usize / 64] |= 1 << (piece % 64);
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
        let (code, landing) = (self.code(), &raw mut self.landing as u64);
        let landing_bytes = size_of_val(&self.landing) as u64;
        let [fragments, links, saved, runs, fixups, ..] = self.lists().map(|list| list.image());
        [
            fragments,
            links,
            saved,
            runs,
            fixups,
            (code..code + self.code_used, CODE_BYTES),
            (landing..landing + landing_bytes, landing_bytes),
            self.constants.image(),
            self.archive.units.image(),
            self.archive.pieces.image(),
        ]
    }

    /// The memory to copy, unless most of it would be of no use.
    pub fn export(&mut self, counters: &[u64]) -> Option<[Range<u64>; PARTS]> {
        self.mark_busy(counters);
        for index in 0..self.archive.units.len() {
            let unit = self.archive.units[index];
            if unit.health == Health::Sound {
                self.archive.units[index] = match self.archive.hash(&unit, unit.start) {
                    Some(hash) => Unit { hash, cache: self.code(), ..unit },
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
        if self.parts().iter().zip(lengths).any(|((_, most), length)| length > *most) {
            return false;
        }
        // The run will add a little.
        self.reserve(|index, list| list.items_in(lengths[index] + lengths[index] / 8));
        let parts = self.parts();
        if !read(std::array::from_fn(|part| {
            parts[part].0.start..parts[part].0.start + lengths[part]
        })) {
            self.clear();
            return false;
        }
        for (list, &length) in self.lists().into_iter().zip(&lengths[..LISTS]) {
            list.length = list.items_in(length);
        }
        self.code_used = lengths[LISTS];
        self.fragments.iter_mut().for_each(|fragment| fragment.flags &= !ALIVE);
        for unit in self.archive.units.iter_mut() {
            let is_whole = matches!(unit.health, Health::Sound | Health::Dormant);
            unit.health = if is_whole { Health::Dormant } else { Health::Gone };
        }
        self.bounds.fill_to(self.fragments.len().div_ceil(BATCH), Bounds::EMPTY);
        self.rehash(self.fragments.len() + 1);
        self.write_stubs();
        self.note_sorted();
        true
    }

    /// The guest is about to run fixed code in `region`. Says whether that has woken a unit.
    pub fn wake(&mut self, region: &Range<u64>) -> bool {
        let (archive, cache) = (&self.archive, self.code());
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
                let slot = link::jump_table_index(later.pc.wrapping_add(source));
                simd::prefetch(&raw const self.heads()[slot]);
            }
        }
    }

    /// Its source and the cache have moved by these distances.
    fn wake_run(&mut self, (run, next): (Run, Run), (source, cache): (u64, u64)) {
        let between = |field: fn(Run) -> u32| field(run) as usize..field(next) as usize;
        let table = self.addresses.layout.jump_table().start;
        for &fixup in &self.archive.fixups[between(|run| run.fixup)] {
            let address = self.code() + u64::from(fixup >> 2);
            let fixup = FIXUPS[fixup as usize % 4];
            // SAFETY: the emitter has named the field, and its fragment is dormant.
            unsafe { link::fix_up(address, fixup, (source, cache), table) };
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
            self.prefetch_for_waking(index + 16, source);
            if self.fragments[index].entry == Entry::Indirect {
                self.join_chain(index);
            }
        }
    }
}
