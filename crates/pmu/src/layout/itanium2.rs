//! Itanium 2: PMC4-7 control PMD4-7. The cache events come in sets, of which one at a time is
//! wired to the counters, chosen by the event on PMC5 (L1D) or PMC4 (L2).

use super::{Claim, Format, Layout, Modifier, Seat, Unpacked, Way, bits};
use crate::program::{Program, Register, Space};
use crate::table::Side;
use crate::table::itanium_unit::{L1D, L2, OZQ_CANCELS};
use crate::{Cpu, Event};
use alloc::{vec, vec::Vec};

const PMC: Register = Register::new("PMC", Space::Pmc, 0);
const PMD: Register = Register::new("PMD", Space::Pmd, 0);
/// In PMC0: stops every counter.
const FREEZE: u64 = 1;
/// In PMC4: powers the whole unit.
const POWER: u64 = 1 << 23;
const LEVELS: u64 = bits(3, 0);
/// In a row's `unit`: the number of its set.
const SET: u16 = 0xf;
/// The bits of PMC11 that choose TLB or ALAT misses, which it records in place of the branch trace.
const NOT_CACHE_MISSES: u64 = bits(8, 7);

static FORMAT: Format = Format {
    code: bits(15, 8),
    umask: bits(19, 16),
    user: 1 << 3,
    kernel: 1,
    levels: LEVELS,
    initial: 0,
    ignored: POWER,
    modifiers: &[&[
        Modifier::field(&["plm"], 3, 0),
        Modifier::field(&["thr", "c", "threshold"], 22, 20),
        Modifier::flag(&["ev", "pc"], 4),
        Modifier::flag(&["oi", "int"], 5),
        Modifier::flag(&["pm"], 6),
        Modifier::field(&["ism"], 25, 24),
    ]],
    other_modifiers: &[],
};

/// The address sampling and branch trace registers that the event needs, by their numbers.
fn side_registers(event: &Event) -> Vec<(u8, u64)> {
    let value = event.row.side_value | event.select & LEVELS;
    let (privileged, instruction_set) = (event.select >> 6 & 1, event.select >> 24 & 3);
    match event.row.side {
        Side::InstructionAddress => vec![(10, value | privileged << 4 | instruction_set << 14)],
        Side::DataAddress => {
            let no_trace = (value & NOT_CACHE_MISSES != 0).then_some((12, 0));
            [(11, value | privileged << 6 | instruction_set << 24)]
                .into_iter()
                .chain(no_trace)
                .collect()
        }
        Side::BranchTrace => vec![(12, value | privileged << 6)],
        _ => Vec::new(),
    }
}

pub struct Itanium2;

impl Layout for Itanium2 {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        let name = |number: u8| ["PMC10", "PMC11", "PMC12"][usize::from(number - 10)];
        let side = side_registers(event).into_iter().map(|(number, value)| (name(number), value));
        [("PMC", event.select)].into_iter().chain(side).collect()
    }

    fn unpack(&self, cpu: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let (&select, sides) = values.split_first()?;
        let needs_these = |event: &Event| {
            side_registers(event).iter().map(|side| side.1).eq(sides.iter().copied())
        };
        let same_code =
            cpu.0.catalog.events().filter(|row| u64::from(row.code) == select >> 8 & 0xff);
        let event =
            same_code.map(|row| Event { cpu, text: "".into(), row, select }).find(needs_these);
        let (side, side_value) = event.map(|event| (event.row.side, event.row.side_value)).unzip();
        (side.is_some() || sides.is_empty())
            .then(|| vec![Unpacked { select, side, side_value, ..Unpacked::default() }])
    }

    fn ways(&self, event: &Event) -> Vec<Way> {
        // What a pass must have when an event of that kind is in it.
        const L1D_ON_PMC5: u8 = 1;
        const L2_ON_PMC4: u8 = 2;
        const MASK_ON_PMC4: u8 = 4;
        let row = &event.row;
        let set = u64::from(row.unit & SET);
        let mut way = Way::on(row.counters);
        for (number, value) in side_registers(event) {
            way = way.with(Claim::shared(
                number,
                value,
                "they need different settings of one sampling register",
            ));
        }
        let leader = if row.unit & L1D != 0 {
            way = way.with(Claim::shared(
                0,
                set,
                "they belong to different L1D sets, and one set counts at a time",
            ));
            way.needs = L1D_ON_PMC5;
            1 << 5
        } else if row.unit & L2 != 0 {
            way = way.with(Claim::shared(
                1,
                set,
                "they belong to different L2 sets, and one set counts at a time",
            ));
            way.needs = L2_ON_PMC4;
            if row.unit & OZQ_CANCELS != 0 {
                way =
                    way.with(Claim::exclusive(2, "only one L2_OZQ_CANCELS event counts at a time"));
            }
            if row.umask != 0 && !matches!(set, 1 | 2) {
                let why =
                    "their unit masks differ, and in this L2 set PMC4's applies to every event";
                way = way.with(Claim::shared(3, row.umask.into(), why));
                way.needs |= MASK_ON_PMC4;
            }
            1 << 4
        } else {
            return vec![way];
        };
        let leading = Way { counters: row.counters & leader, gives: way.needs, ..way };
        let following = Way { counters: row.counters & !leader, ..way };
        [leading, following].into_iter().filter(|way| way.counters != 0).collect()
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        let select = |counter| {
            seats.iter().find(|seat| seat.counter == counter).map_or(0, |seat| seat.event.select)
        };
        // Without power the other registers ignore writes, so PMC4 comes first, in use or not.
        program.start.push((PMC.nth(4), select(4) | POWER));
        program.start.extend((5..8).map(|counter| (PMC.nth(counter), select(counter))));
        for seat in seats {
            program.count_on(PMD.nth(seat.counter), cpu.counter_width());
            for (number, value) in side_registers(seat.event) {
                program.set_once(PMC.nth(number), value);
            }
        }
        program.start.push((PMC.nth(0), 0));
        program.stop.push((PMC.nth(0), FREEZE));
        program
    }
}
