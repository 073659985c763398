//! Lets a process translate what its forked children have had to.
//!
//! A child starts with a copy of the cache, and what it adds is lost with it. So each child of a
//! shell or a server would translate the same code anew. Instead it notes each way that it has
//! opened, a *lesson*, and before the next fork the parent opens those too.
//!
//! Invariant: a lesson is only a hint. Whatever a child writes, the parent translates its own code.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Context, Host, Process};
use crate::arch::{Entry, ExitKind};
use crate::os::memory::Mapping;

/// A child that needs more is doing work of its own, which the next may not.
const MOST_OF_A_CHILD: u32 = 2048;
const LESSONS: usize = 16 << 10;
const ENTRIES: [Entry; 3] = [Entry::Direct, Entry::FallThrough, Entry::Indirect];

/// Memory that a process shares with those that it forks.
#[repr(C)]
struct Book {
    written: AtomicU32,
    /// The address; and above two bits for the entry, 1 more than the link, or 0.
    lessons: [[AtomicU64; 2]; LESSONS],
}

/// Zeroed memory is valid.
pub struct Lessons {
    book: Option<&'static Book>,
    read: u32,
}

impl<H: Host> Context<H> {
    /// This process has just been forked.
    pub fn start_lessons(&mut self) {
        self.lessons_left = MOST_OF_A_CHILD;
    }

    #[inline]
    pub(super) fn write_lesson(
        &mut self,
        lessons: &mut Lessons,
        link: Option<usize>,
        pc: u64,
        entry: Entry,
    ) {
        let Some(book) = lessons.book.filter(|_| self.lessons_left > 0) else { return };
        let index = book.written.fetch_add(1, Relaxed);
        self.lessons_left -= 1;
        // Its own lessons are nothing new to it.
        lessons.read += u32::from(lessons.read == index);
        match book.lessons.get(index as usize) {
            Some([address, way]) => {
                way.store(link.map_or(0, |link| link as u64 + 1) << 2 | entry as u64, Relaxed);
                address.store(pc, Relaxed);
            }
            None => self.lessons_left = 0,
        }
    }

    /// The thread is about to fork, and will not go back to the fragment that it came from.
    pub fn learn_from_children(&mut self, process: &mut Process<H>) {
        let Some(book) = process.lessons.book else {
            let memory = Mapping::inherited(size_of::<Book>() as u64).map(Mapping::leak);
            // SAFETY: the memory is zeroed, and stays mapped.
            process.lessons.book = memory.ok().map(|start| unsafe { &*(start as *const Book) });
            return;
        };
        let written = book.written.load(Relaxed).min(LESSONS as u32) as usize;
        let read = process.lessons.read as usize;
        // After a fork, each page that is written costs a fault.
        if read == written {
            return;
        }
        process.lessons.read = written as u32;
        let left = std::mem::take(&mut self.lessons_left);
        for [address, way] in book.lessons.get(read..written).unwrap_or_default() {
            let (pc, way) = (address.load(Relaxed), way.load(Relaxed) as usize);
            let entry = ENTRIES[way % 4 % 3];
            let cache = &process.caches.of(self).cache;
            let leads_there = |&link: &usize| {
                cache
                    .known_exit(link)
                    .is_some_and(|exit| (exit.kind, exit.pc) == (ExitKind::To(entry), pc))
            };
            let link = (way >> 2).checked_sub(1).filter(leads_there);
            if process.regions.plain(pc).is_some() {
                let _ = self.open_way(process, link, pc, entry);
            }
        }
        self.lessons_left = left;
    }
}
