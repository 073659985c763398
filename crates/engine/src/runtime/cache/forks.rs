//! Keeps a cache cheap to fork, which takes time for each page, small or huge.
//!
//! The first write after a fork splits a huge page into small ones. So while a cache still grows,
//! it keeps only those that it uses. Once it has settled, they are made huge again.

use std::ops::Range;

use super::Cache;
use crate::os::sys;

/// A cache has settled when nothing was added for so many forks. That doubles each time it is wrong.
const QUIET_FORKS: u32 = 16;

#[derive(Default)]
pub struct Forks {
    /// The bytes of code at the last fork, and when the unused pages were last freed.
    last_size: u64,
    trimmed_size: u64,
    quiet: u32,
    times_settled: u32,
    is_settled: bool,
}

impl Cache {
    pub fn before_fork(&mut self) {
        let (forks, size) = (&mut self.forks, self.code_used);
        if size != forks.last_size {
            (forks.last_size, forks.quiet) = (size, 0);
            if std::mem::take(&mut forks.is_settled) || size > 2 * forks.trimmed_size {
                forks.trimmed_size = size;
                self.trim();
            }
        } else if !forks.is_settled {
            forks.quiet += 1;
            if forks.quiet >> forks.times_settled >= QUIET_FORKS {
                (forks.is_settled, forks.times_settled) = (true, forks.times_settled + 1);
                self.memory_in_use().iter().for_each(sys::collapse);
            }
        }
    }

    fn trim(&mut self) {
        let Range { mut start, end } = self.addresses.layout.all();
        for used in self.memory_in_use().iter().chain([&(end..end)]) {
            // SAFETY: nothing is there.
            unsafe { sys::discard(&(sys::page_up(start)..sys::page_down(used.start))) };
            start = used.end;
        }
    }

    /// In order.
    fn memory_in_use(&mut self) -> [Range<u64>; 9] {
        let layout = self.addresses.layout;
        let stubs = self.stub(self.stubs_written as usize)..layout.jump_table().end;
        let code = layout.stubs()..self.code() + self.code_used;
        let [a, b, c, d, e, f, g] = self.lists().map(|list| list.image().0);
        let mut used = [stubs, code, a, b, c, d, e, f, g];
        used.sort_unstable_by_key(|part| part.start);
        used
    }
}
