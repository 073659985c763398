//! Arm's PMUv3: any event on any counter, and a cycle counter besides.

use super::{Format, Layout, Modifier, Seat, Unpacked, bits, extract};
use crate::program::{Program, Register, Space};
use crate::table::ARM_CYCLE_COUNTER;
use crate::{Cpu, Event, Perf};
use alloc::{vec, vec::Vec};

/// A register that EL0 may be given (op0 = 3, op1 = 3), addressed as `MRS` and `MSR` encode it.
const fn system(name: &'static str, crn: u32, crm: u32, op2: u32) -> Register {
    Register::new(name, Space::System, 3 << 14 | 3 << 11 | crn << 7 | crm << 3 | op2)
}

const PMCR: Register = system("PMCR", 9, 12, 0);
const PMCNTENSET: Register = system("PMCNTENSET", 9, 12, 1);
const PMCNTENCLR: Register = system("PMCNTENCLR", 9, 12, 2);
const PMCCNTR: Register = system("PMCCNTR", 9, 13, 0);
const PMCCFILTR: Register = system("PMCCFILTR", 14, 15, 7);
const PMEVCNTR: Register = system("PMEVCNTR", 14, 8, 0);
const PMEVTYPER: Register = system("PMEVTYPER", 14, 12, 0);

/// In PMCR: E starts the unit, and LC lets the cycle counter use its 64 bits.
const RUN: u64 = 1 | 1 << 6;
/// The register's P and U bits leave a level out; in the select word they let it in, as elsewhere.
const INVERTED: u64 = bits(31, 30);
/// The fields that the cycle counter's filter has too.
const FILTER: u64 = bits(31, 26);
const THRESHOLD: u64 = bits(43, 32);
const THRESHOLD_CONTROL: u64 = bits(63, 61);

static FORMAT: Format = Format {
    code: bits(15, 0),
    umask: 0,
    user: 1 << 30,
    kernel: 1 << 31,
    levels: INVERTED | 1 << 27,
    initial: 0,
    ignored: 0,
    modifiers: &[&[
        Modifier::flag(&["hv", "h", "nsh"], 27),
        Modifier::flag(&["mt"], 25),
        Modifier::flag(&["m"], 26),
        Modifier::flag(&["nsu"], 28),
        Modifier::flag(&["nsk"], 29),
        Modifier::field(&["th", "threshold"], 43, 32),
        Modifier::field(&["tc"], 63, 61),
    ]],
    other_modifiers: &[],
};

pub struct Arm;

impl Layout for Arm {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn finish(&self, event: &mut Event) -> Result<(), crate::Error> {
        if event.select & !(FORMAT.code | FILTER) != 0 {
            event.row.counters &= !(1 << ARM_CYCLE_COUNTER);
        }
        Ok(())
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        vec![("PMEVTYPER", event.select ^ INVERTED)]
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        // Linux has no way to ask for MT, M, NSU or NSK.
        let expressible = event.select & (bits(29, 28) | bits(26, 25)) == 0;
        let config1 =
            extract(event.select, THRESHOLD) << 5 | extract(event.select, THRESHOLD_CONTROL) << 2;
        expressible.then(|| Perf { config1, ..FORMAT.perf(event, event.row.code.into()) })
    }

    fn unpack(&self, _: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let &[typer] = values else { return None };
        Some(vec![Unpacked { select: typer ^ INVERTED, ..Unpacked::default() }])
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        for seat in seats {
            let typer = seat.event.select ^ INVERTED;
            if seat.counter == ARM_CYCLE_COUNTER {
                program.count_on(PMCCNTR, 64);
                program.start.push((PMCCFILTR, typer & FILTER));
            } else {
                program.count_on(PMEVCNTR.nth(seat.counter), cpu.counter_width());
                program.start.push((PMEVTYPER.nth(seat.counter), typer));
            }
        }
        let used = seats.iter().map(|seat| 1 << seat.counter).sum();
        program.start.extend([(PMCR, RUN), (PMCNTENSET, used)]);
        program.stop.push((PMCNTENCLR, used));
        program
    }
}
