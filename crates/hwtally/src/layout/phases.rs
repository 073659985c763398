//! Joins spans that have a gap between them.

use super::{Layout, Recipe, Span, UNKNOWN, dropped, emulated};

impl Layout {
    /// The snapshot that would follow `end` if nothing but `later` had happened since.
    pub fn join(&self, end: &[u64], later: Span) -> Vec<u64> {
        let join = |((&own, &from), &to): ((&u64, &u64), &u64)| match [own, from, to] {
            words if words.contains(&UNKNOWN) => UNKNOWN,
            _ => own.wrapping_add(to.wrapping_sub(from)),
        };
        let mut words: Vec<_> = end.iter().zip(later.start).zip(later.end).map(join).collect();

        // A task that lost its counters in the gap lacks them afterwards too.
        let watch = self.dropped.as_ref().map(|watch| watch.at..watch.at + dropped::WORDS);
        // A command's session leaves the gap out by itself.
        let session = self.entries.iter().find_map(|entry| match &entry.recipe {
            Recipe::Emulated(event) if self.is_of_a_command => {
                Some(event.at..event.at + emulated::WORDS)
            }
            _ => None,
        });
        for range in watch.into_iter().chain(session) {
            words[range.clone()].copy_from_slice(&later.end[range]);
        }
        words
    }
}
