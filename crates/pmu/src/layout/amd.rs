//! AMD: K7's four select registers with an enable bit each, and Zen's wider ones.

use super::evtsel::{self, ENABLE};
use super::{Format, Layout, Modifier, Seat, Way, bits};
use crate::program::{Program, Register};
use crate::table::feature::GLOBAL_CONTROL;
use crate::{Cpu, Error, Event, Perf};
use alloc::{vec, vec::Vec};

pub struct K7;

impl Layout for K7 {
    fn format(&self) -> &'static Format {
        &evtsel::FORMAT
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        vec![("EVTSEL", event.select | ENABLE)]
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        Some(evtsel::FORMAT.perf(event, evtsel::config(event.select)))
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        const EVTSEL: Register = Register::msr("EVTSEL", 0xc001_0000);
        const PERFCTR: Register = Register::msr("PERFCTR", 0xc001_0004);
        let mut program = Program::default();
        for seat in seats {
            program.count_on(PERFCTR.nth(seat.counter), cpu.counter_width());
        }
        for seat in seats {
            program.switch(EVTSEL.nth(seat.counter), seat.event.select | ENABLE);
        }
        program
    }
}

const PERF_CTL: Register = Register::msr("PERF_CTL", 0xc001_0200);
const PERF_CTR: Register = Register::msr("PERF_CTR", 0xc001_0201);
const GLOBAL_CTL: Register = Register::msr("GLOBAL_CTL", 0xc000_0301);
const GUEST_ONLY: u64 = 1 << 40;
const HOST_ONLY: u64 = 1 << 41;
/// Event 0xfff, which lends an odd counter's adder to the even counter before it.
const MERGE: u64 = 0xf_0000_00ff;
const EVEN_COUNTERS: u64 = 0x5555;

static ZEN: Format = Format {
    code: bits(35, 32) | bits(7, 0),
    modifiers: &[
        evtsel::MODIFIERS,
        &[Modifier::flag(&["g", "guest"], 40), Modifier::flag(&["h", "host"], 41)],
    ],
    ..evtsel::FORMAT
};

/// Retired floating-point operations can rise by more in a cycle than one counter can add.
fn is_paired(event: &Event) -> bool {
    event.row.code == 0x003
}

pub struct Zen;

impl Layout for Zen {
    fn format(&self) -> &'static Format {
        &ZEN
    }

    fn finish(&self, event: &mut Event) -> Result<(), Error> {
        if is_paired(event) {
            event.row.counters &= EVEN_COUNTERS;
        }
        Ok(())
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        vec![("PERF_CTL", event.select | ENABLE)]
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        let only = event.select & (GUEST_ONLY | HOST_ONLY);
        let perf = ZEN.perf(event, evtsel::config(event.select) & !only);
        Some(Perf { exclude_host: only == GUEST_ONLY, exclude_guest: only == HOST_ONLY, ..perf })
    }

    fn ways(&self, event: &Event) -> Vec<Way> {
        if !is_paired(event) {
            return vec![Way::on(event.row.counters)];
        }
        event
            .counters()
            .iter()
            .map(|even| Way { partner: 2 << even, ..Way::on(1 << even) })
            .collect()
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        let mut selects = Vec::new();
        for seat in seats {
            program.count_on(PERF_CTR.nth_by(seat.counter, 2), cpu.counter_width());
            if is_paired(seat.event) {
                // The partner has to be merging before the even counter starts.
                program.start.push((PERF_CTR.nth_by(seat.counter + 1, 2), 0));
                selects.push((seat.counter + 1, MERGE));
            }
            selects.push((seat.counter, seat.event.select));
        }
        for &(counter, select) in &selects {
            program.switch(PERF_CTL.nth_by(counter, 2), select | ENABLE);
        }
        if cpu.0.features & GLOBAL_CONTROL != 0 {
            program.switch(GLOBAL_CTL, selects.iter().map(|(counter, _)| 1 << counter).sum());
        }
        program
    }
}
