//! Shares events out among as few passes as possible.

use super::fit::{Demand, fits};
use alloc::{vec, vec::Vec};

/// Up to this many units, every way to share them out is considered.
pub const EXACT_LIMIT: usize = 16;

/// Returns the events of each pass, and whether no fewer passes can do.
///
/// A unit is a set of events that fits one pass and must stay in one. Units may overlap.
pub fn share_out(demands: &[Demand], mut units: Vec<Vec<usize>>) -> (Vec<Vec<usize>>, bool) {
    // The hardest to place go first. Ties are broken by the demands, not by the caller's order.
    let hardness = |unit: &[usize]| {
        let size: u32 = unit.iter().map(|&event| demands[event].size).sum();
        let claims = unit.iter().any(|&event| demands[event].reach >> 64 != 0);
        (
            core::cmp::Reverse(size),
            !claims,
            unit.iter().map(|&event| demands[event].counters.count_ones()).min(),
        )
    };
    let demands_of =
        |unit: &Vec<usize>| unit.iter().map(|&event| &demands[event]).collect::<Vec<_>>();
    units.sort_by_cached_key(|unit| (hardness(unit), demands_of(unit)));

    let mut passes = first_fit(demands, &units);
    let floor = lower_bound(demands);
    if passes.len() > floor && units.len() <= EXACT_LIMIT {
        let mut search = Exhaustive { demands, units: &units, known: vec![None; 1 << units.len()] };
        let fewer = (floor..passes.len()).find_map(|count| {
            let mut shares = vec![0; count];
            search.place(0, &mut shares).then_some(shares)
        });
        if let Some(shares) = fewer {
            passes = shares.into_iter().map(|share| search.events(share)).collect();
        }
    }
    let minimal = passes.len() <= floor || units.len() <= EXACT_LIMIT;
    (passes, minimal)
}

fn extend(pass: &mut Vec<usize>, unit: &[usize]) {
    for &event in unit {
        if !pass.contains(&event) {
            pass.push(event);
        }
    }
}

fn first_fit(demands: &[Demand], units: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut passes: Vec<Vec<usize>> = Vec::new();
    for unit in units {
        let holds_it = |pass: &Vec<usize>| unit.iter().all(|event| pass.contains(event));
        let takes_it = |pass: &mut Vec<usize>| {
            let before = pass.len();
            extend(pass, unit);
            let fits = fits(demands, pass);
            if !fits {
                pass.truncate(before);
            }
            fits
        };
        if !passes.iter().any(holds_it) && !passes.iter_mut().any(takes_it) {
            passes.push(unit.clone());
        }
    }
    passes
}

/// The passes that the most sought-after counters need for the events that can use no others.
fn lower_bound(demands: &[Demand]) -> usize {
    let mut sets: Vec<_> = demands.iter().map(|demand| demand.counters).collect();
    sets.push(sets.iter().fold(0, |all, set| all | set));
    sets.sort_unstable();
    sets.dedup();
    let passes = |set: u64| {
        let confined = demands.iter().filter(|demand| demand.counters & !set == 0);
        confined
            .map(|demand| demand.size as usize)
            .sum::<usize>()
            .div_ceil(set.count_ones().max(1) as usize)
    };
    sets.into_iter().map(passes).max().unwrap_or(0)
}

/// Tries every unit in every pass. A share is a set of units, as bits.
struct Exhaustive<'a> {
    demands: &'a [Demand],
    units: &'a [Vec<usize>],
    /// Whether each share fits, once that has been worked out.
    known: Vec<Option<bool>>,
}

impl Exhaustive<'_> {
    fn events(&self, share: usize) -> Vec<usize> {
        let mut events = Vec::new();
        for (_, unit) in self.units.iter().enumerate().filter(|(index, _)| share >> index & 1 != 0)
        {
            extend(&mut events, unit);
        }
        events
    }

    fn fits(&mut self, share: usize) -> bool {
        let verdict = self.known[share].unwrap_or_else(|| fits(self.demands, &self.events(share)));
        *self.known[share].insert(verdict)
    }

    fn place(&mut self, unit: usize, shares: &mut [usize]) -> bool {
        if unit == self.units.len() {
            return true;
        }
        // Alike events are interchangeable, so each goes no earlier than the one before it.
        let is_alone = |event| self.units.iter().filter(|unit| unit.contains(&event)).count() == 1;
        let first = match (
            unit.checked_sub(1).map(|before| &self.units[before][..]),
            &self.units[unit][..],
        ) {
            (Some(&[a]), &[b])
                if self.demands[a] == self.demands[b] && is_alone(a) && is_alone(b) =>
            {
                shares.iter().position(|share| share >> (unit - 1) & 1 != 0).unwrap_or(0)
            }
            _ => 0,
        };
        for pass in first..shares.len() {
            let before = shares[pass];
            shares[pass] |= 1 << unit;
            if self.fits(shares[pass]) && self.place(unit + 1, shares) {
                return true;
            }
            shares[pass] = before;
            // So are empty passes.
            if before == 0 {
                break;
            }
        }
        false
    }
}
