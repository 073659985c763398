//! Pentium: one register, the CESR, holds a 16-bit select for each of two counters.

use super::{Format, Layout, Modifier, Seat, Unpacked, bits};
use crate::program::{Program, Register};
use crate::{Cpu, Event};
use alloc::{vec, vec::Vec};

const CESR: Register = Register::msr("CESR", 0x11);
const CTR: Register = Register::msr("CTR", 0x12);

static FORMAT: Format = Format {
    code: bits(5, 0),
    umask: 0,
    user: 1 << 7,
    kernel: 1 << 6,
    levels: bits(7, 6),
    initial: 0,
    ignored: 0,
    modifiers: &[&[Modifier::flag(&["clk", "clocks"], 8), Modifier::flag(&["pc"], 9)]],
    other_modifiers: &[],
};

pub struct P5;

impl Layout for P5 {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        vec![("CESR", event.select << (16 * event.row.counters.trailing_zeros()))]
    }

    fn unpack(&self, _: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let &[cesr] = values else { return None };
        let halves = [(0, cesr & 0xffff), (1, cesr >> 16)].into_iter();
        let used = halves.filter(|&(counter, select)| select != 0 || (cesr == 0 && counter == 0));
        Some(
            used.map(|(counter, select)| Unpacked {
                select,
                counter: Some(counter),
                ..Unpacked::default()
            })
            .collect(),
        )
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        let mut cesr = 0;
        for seat in seats {
            program.count_on(CTR.nth(seat.counter), cpu.counter_width());
            cesr |= seat.event.select << (16 * seat.counter);
        }
        program.start.push((CESR, cesr));
        // There is no enable bit: a counter stops when it counts at no privilege level.
        program.stop.push((CESR, 0));
        program
    }
}
