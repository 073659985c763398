//! The core's branch predictor: a small TAGE, for directions and targets alike.
//!
//! A branch that always goes one way is predicted to, and stays out of the history. Any other is
//! predicted by the longest history after which it has gone one way twice.

use std::hint::select_unpredictable;

/// The bits of history that each table goes by.
const SHORT: u32 = 12;
const LONG: u32 = 52;
const ENTRIES: usize = 8 << 10;
const BRANCHES: usize = 16 << 10;
const SURE: u8 = 3;

#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Entry {
    outcome: u16,
    confidence: u8,
    tag: u8,
}

impl Entry {
    #[inline(always)]
    fn word(self) -> u32 {
        u32::from(self.outcome) | u32::from(self.confidence) << 16 | u32::from(self.tag) << 24
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Habit {
    outcome: u16,
    confidence: u8,
    /// So many more times it must go the usual way to be taken for steady again.
    doubt: u8,
}

/// Zeroed memory has seen no branch, and expects none to be taken.
pub struct Predictor {
    /// A replay keeps it in a register.
    pub history: u64,
    habits: [Habit; BRANCHES],
    tables: [[Entry; ENTRIES]; 2],
}

/// A two-bit counter: a wrong outcome takes over once the confidence is gone.
#[inline(always)]
fn train(outcome: &mut u16, confidence: &mut u8, actual: u16) {
    let (raised, lowered) = ((*confidence + 1).min(SURE), confidence.saturating_sub(1));
    let new = select_unpredictable(*outcome == actual, raised, lowered);
    *outcome = select_unpredictable(*confidence == 0, actual, *outcome);
    *confidence = new;
}

impl Predictor {
    /// Whether the branch with `key` was expected to have this outcome.
    #[inline(always)]
    pub fn predicts(
        &mut self,
        key: u32,
        outcome: u16,
        is_indirect: bool,
        recent: &mut u64,
    ) -> bool {
        let habit = &mut self.habits[key as usize % BRANCHES];
        if habit.doubt == 0 && habit.outcome == outcome {
            return true;
        }
        let history = *recent;
        // Only the low bits of a target are the same in every run.
        let target = u64::from(outcome & 0xfff).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60;
        *recent =
            if is_indirect { history << 4 ^ target } else { history << 1 | u64::from(outcome) };
        let long =
            ((history % (1 << LONG)) ^ (u64::from(key) << 24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let places = [
            (
                ((history as usize % (1 << SHORT)) ^ (key >> 8) as usize) % ENTRIES,
                (key >> 24) as u8,
            ),
            ((long >> (64 - ENTRIES.ilog2())) as usize, (long >> 40) as u8),
        ];
        let is_usual = habit.outcome == outcome;
        habit.doubt = select_unpredictable(is_usual, habit.doubt.wrapping_sub(1), u8::MAX);
        let usual = Entry { outcome: habit.outcome, confidence: habit.confidence, tag: 0 }.word();
        // Where the tag is the right one, this clears it.
        let look_up = |table: &[Entry; ENTRIES], (place, tag): (usize, u8)| {
            table[place].word() ^ u32::from(tag) << 24
        };
        let (short, long) =
            (look_up(&self.tables[0], places[0]), look_up(&self.tables[1], places[1]));
        let best = select_unpredictable(short < 1 << 24, short, usual);
        let best = select_unpredictable(long < 1 << 24, long, best);
        best == Entry { outcome, confidence: SURE, tag: 0 }.word()
            || self.learn(key, outcome, places[0], places[1])
    }

    /// The same for a branch that it was not sure of, given its place and tag in each table.
    #[cold]
    #[inline(never)]
    fn learn(&mut self, key: u32, outcome: u16, short: (usize, u8), long: (usize, u8)) -> bool {
        let places = [short, long];
        let habit = &mut self.habits[key as usize % BRANCHES];
        let (mut predicted, mut matched) = (habit.outcome, 0);
        train(&mut habit.outcome, &mut habit.confidence, outcome);
        let mut is_known = false;
        for (index, (table, (place, tag))) in self.tables.iter_mut().zip(places).enumerate() {
            let entry = &mut table[place % ENTRIES];
            if entry.tag == tag {
                predicted = select_unpredictable(entry.confidence > 0, entry.outcome, predicted);
                (matched, is_known) = (index + 1, entry.outcome == outcome);
                train(&mut entry.outcome, &mut entry.confidence, outcome);
            }
        }
        if predicted != outcome && !is_known {
            // Another busy branch may have the same place in one table, so each longer history is tried.
            for (table, (place, tag)) in self.tables.iter_mut().zip(places).skip(matched) {
                let entry = &mut table[place % ENTRIES];
                match entry.confidence {
                    0 => *entry = Entry { outcome, tag, confidence: 0 },
                    _ => entry.confidence -= 1,
                }
            }
        }
        predicted == outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Otherwise a change that only moves code would change the estimate of a small benchmark.
    #[test]
    fn a_short_loop_is_learned_wherever_its_code_lies() {
        let mut seed = 1_u64;
        let mut random = || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 32) as u32
        };
        let path: [_; 80] = std::array::from_fn(|_| (random() as usize % 20, random() as u16 % 2));
        let mut is_learned = || {
            let keys: [u32; 20] = std::array::from_fn(|_| random());
            // SAFETY: zeroed memory is valid.
            let mut predictor = unsafe { Box::<Predictor>::new_zeroed().assume_init() };
            let mut history = 0;
            let mut is_wrong = |&&(branch, outcome): &&(usize, u16)| {
                !predictor.predicts(keys[branch], outcome, false, &mut history)
            };
            let misses = [(); 64].map(|()| path.iter().filter(&mut is_wrong).count());
            misses[32..] == [0; 32]
        };
        assert_eq!((0..300).filter(|_| !is_learned()).count(), 0);
    }
}
