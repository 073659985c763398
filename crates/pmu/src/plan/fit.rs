//! Decides whether a set of events can be counted at once, and on which counters.
//!
//! Each event offers a few [`Way`]s to be counted. A search picks one per event so that their
//! claims on shared registers agree, while bipartite matching hands out the counters. Both are
//! exhaustive, so the order of the events does not matter.

use crate::layout::Way;
use crate::table::GENERAL;
use alloc::vec::Vec;

/// No processor has more counters and top-down metrics than this.
const MOST: usize = 56;

/// All that the scheduler knows about an event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand {
    /// Every counter that it might occupy.
    pub counters: u64,
    /// How many of them it takes.
    pub size: u32,
    /// `counters`, and above them the resources that it might claim.
    pub reach: u128,
    pub ways: Vec<Way>,
}

impl Demand {
    pub fn new(mut ways: Vec<Way>, reserved: u64) -> Self {
        ways.retain_mut(|way| {
            way.counters &= !reserved;
            way.counters != 0 && way.partner & reserved == 0
        });
        let counters = ways.iter().fold(0, |all, way| all | way.counters | way.partner);
        let reach = ways
            .iter()
            .flat_map(Way::claims)
            .fold(counters.into(), |all, claim| all | 1 << (64 + claim.resource));
        Demand {
            counters,
            size: 1 + u32::from(ways.iter().any(|way| way.partner != 0)),
            reach,
            ways,
        }
    }
}

/// Counters handed out to takers, each of which can use only some.
#[derive(Clone)]
struct Matching {
    owner: [u8; MOST],
    taken: u64,
}

impl Matching {
    /// Finds a counter for a taker, moving earlier ones along if need be.
    fn seat(&mut self, taker: usize, wants: &[u64], visited: &mut u64) -> bool {
        let free = wants[taker] & !self.taken;
        if free != 0 {
            // A fixed counter is of no use to any other event, so it goes first.
            let counter =
                if free & !GENERAL == 0 { free } else { free & !GENERAL }.trailing_zeros();
            self.taken |= 1 << counter;
            self.owner[counter as usize] = taker as u8;
            return true;
        }
        while wants[taker] & !*visited != 0 {
            let counter = (wants[taker] & !*visited).trailing_zeros() as usize;
            *visited |= 1 << counter;
            if self.seat(self.owner[counter].into(), wants, visited) {
                self.owner[counter] = taker as u8;
                return true;
            }
        }
        false
    }
}

/// The search over events that compete with each other.
struct Search<'a> {
    demands: &'a [Demand],
    set: &'a [usize],
    /// For each member of the set, the way that is being tried.
    chosen: [Option<&'a Way>; MOST],
    /// The counters that taker 2n (member n) and taker 2n + 1 (its partner) can use.
    wants: [u64; 2 * MOST],
}

impl Search<'_> {
    /// Places the members in `rest`, which is a set of positions.
    fn place(&mut self, rest: u64, matching: &Matching, unmet: [u8; 2]) -> Option<Matching> {
        let [needs, gives] = unmet;
        if rest == 0 {
            return (needs & !gives == 0).then(|| matching.clone());
        }
        let member = rest.trailing_zeros() as usize;
        for way in &self.demands[self.set[member]].ways {
            let earlier = || self.chosen[..member].iter().flatten().flat_map(|way| way.claims());
            if way.claims().any(|claim| earlier().any(|other| claim.clashes(other))) {
                continue;
            }
            self.chosen[member] = Some(way);
            self.wants[2 * member..][..2].copy_from_slice(&[way.counters, way.partner]);
            let mut matching = matching.clone();
            let mut seat = |taker| matching.seat(taker, &self.wants, &mut 0);
            if seat(2 * member) && (way.partner == 0 || seat(2 * member + 1)) {
                let done = self.place(
                    rest & (rest - 1),
                    &matching,
                    [needs | way.needs, gives | way.gives],
                );
                if done.is_some() {
                    return done;
                }
            }
        }
        None
    }
}

/// Whether the events in `set` fit one pass. If they do, `found` is told each one's position in
/// the set, its counter and its way.
pub(super) fn fit(
    demands: &[Demand],
    set: &[usize],
    mut found: impl FnMut(usize, u8, &Way),
) -> bool {
    let crowded = |members: &mut dyn Iterator<Item = &Demand>| {
        let (size, counters) =
            members.fold((0, 0), |(size, all), demand| (size + demand.size, all | demand.counters));
        size > counters.count_ones()
    };
    if crowded(&mut set.iter().map(|&event| &demands[event])) {
        return false;
    }
    let mut search = Search { demands, set, chosen: [None; MOST], wants: [0; 2 * MOST] };
    let mut matching = Matching { owner: [0; MOST], taken: 0 };
    let mut waiting: u64 = (1 << set.len()) - 1;
    // Rivals are searched together and the rest apart, or one dead end would be met many times.
    while waiting != 0 {
        let rivals = rivals(demands, set, waiting);
        if crowded(
            &mut crate::Counters(rivals).iter().map(|member| &demands[set[usize::from(member)]]),
        ) {
            return false;
        }
        let Some(extended) = search.place(rivals, &matching, [0; 2]) else { return false };
        (matching, waiting) = (extended, waiting & !rivals);
    }
    for counter in crate::Counters(matching.taken).iter() {
        let taker = usize::from(matching.owner[usize::from(counter)]);
        if let Some(way) = search.chosen[taker / 2].filter(|_| taker % 2 == 0) {
            found(taker / 2, counter, way);
        }
    }
    true
}

pub(super) fn fits(demands: &[Demand], set: &[usize]) -> bool {
    fit(demands, set, |_, _, _| ())
}

/// The first of the `waiting` members, and all that compete with it, directly or not.
fn rivals(demands: &[Demand], set: &[usize], waiting: u64) -> u64 {
    let first = waiting.trailing_zeros() as usize;
    let (mut rivals, mut reach) = (1 << first, demands[set[first]].reach);
    loop {
        let before = rivals;
        for member in crate::Counters(waiting & !rivals).iter() {
            let other = demands[set[usize::from(member)]].reach;
            if other & reach != 0 {
                (rivals, reach) = (rivals | 1 << member, reach | other);
            }
        }
        if rivals == before {
            return rivals;
        }
    }
}
