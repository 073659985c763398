//! Pentium Pro to Pentium M: two counters, started by one bit in the first select register.

use super::evtsel::{self, ENABLE, FORMAT};
use super::{Format, Layout, Seat};
use crate::program::{Program, Register};
use crate::{Cpu, Event, Perf};
use alloc::{vec, vec::Vec};

const EVTSEL: Register = Register::msr("EVTSEL", 0x186);
const PERFCTR: Register = Register::msr("PERFCTR", 0xc1);

pub struct P6;

impl Layout for P6 {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        vec![("EVTSEL", event.select | ENABLE)]
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        Some(FORMAT.perf(event, evtsel::config(event.select)))
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        let mut selects = [0; 2];
        for seat in seats {
            program.count_on(PERFCTR.nth(seat.counter), cpu.counter_width());
            selects[usize::from(seat.counter)] = seat.event.select;
        }
        // The enable bit is reserved in the second register. In the first it starts both
        // counters, so that one is written last, and even if its own counter is idle.
        program.start.extend([(EVTSEL.nth(1), selects[1]), (EVTSEL.nth(0), selects[0] | ENABLE)]);
        program.stop.push((EVTSEL.nth(0), 0));
        program
    }
}
