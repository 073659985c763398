//! Intel's architectural counters: general and fixed ones under a global enable, and the extra
//! registers that some events share.

use super::evtsel::{self, ENABLE, INTERRUPT, KERNEL, USER};
use super::{
    Claim, Format, Layout, Modifier, Seat, Unpacked, Way, bits, contradiction, field_value,
};
use crate::program::{Program, Register};
use crate::table::feature::{ANY_THREAD, TRANSACTIONS, VERSION_6};
use crate::table::{FIRST_FIXED, FIRST_METRIC, GENERAL, Kind, Row, Side};
use crate::{Cpu, Error, ErrorKind, Event, Perf};
use alloc::{format, vec, vec::Vec};

const FIXED_CTR_CTRL: Register = Register::msr("FIXED_CTR_CTRL", 0x38d);
const GLOBAL_CTRL: Register = Register::msr("GLOBAL_CTRL", 0x38f);
const PERF_METRICS: Register = Register::msr("PERF_METRICS", 0x329);
/// The fixed counter of issue slots, which `PERF_METRICS` divides among their uses.
const SLOTS: u8 = FIRST_FIXED + 3;
const ANY: u64 = 1 << 21;
const NOT_ABORTED: u64 = 1 << 33;
/// The bits of a select register that a fixed counter has too, in the order of its control field.
const FIXED_CONTROLS: [u64; 4] = [KERNEL, USER, ANY, INTERRUPT];

static FORMAT: Format = Format {
    umask: bits(47, 40) | bits(15, 8),
    modifiers: &[
        evtsel::MODIFIERS,
        &[
            Modifier::flag(&["t", "any"], 21).needing(ANY_THREAD),
            Modifier::flag(&["intx", "in_tx"], 32).needing(TRANSACTIONS),
            Modifier::flag(&["intxcp", "in_tx_cp"], 33).needing(TRANSACTIONS),
            Modifier::flag(&["eq"], 36).needing(VERSION_6),
        ],
    ],
    other_modifiers: &["offcore_rsp", "ldlat", "frontend", "fe_thres"],
    ..evtsel::FORMAT
};

/// The extra register that an event uses when the plan makes this choice.
fn side_register(side: Side, choice: u8) -> Option<Register> {
    Some(match side {
        Side::Offcore | Side::SecondOffcore => Register::msr("OFFCORE_RSP", 0x1a6).nth(choice),
        Side::OffModule => Register::msr("OMR", 0x3e0).nth(choice),
        Side::LoadLatency => Register::msr("PEBS_LD_LAT", 0x3f6),
        Side::FrontEnd => Register::msr("PEBS_FRONTEND", 0x3f7),
        _ => return None,
    })
}

/// The byte of `PERF_METRICS` that holds the event, if it is a top-down metric. Linux gives these
/// the code 0, and unit masks from 0x80 up.
fn metric(event: &Event) -> Option<u8> {
    let byte = event.row.umask.checked_sub(0x80).filter(|_| event.row.code == 0)?;
    (byte < 8 && event.cpu.counters().contains(SLOTS)).then_some(byte as u8)
}

/// The select register, with the code and unit mask that point it at the chosen extra register.
fn select_for(seat: &Seat) -> u64 {
    let Event { row, select, .. } = *seat.event;
    match (row.side, seat.choice) {
        (Side::Offcore, 1) => select & !bits(15, 0) | u64::from(row.unit),
        (Side::OffModule, choice) => select & !bits(15, 8) | 0x100 << choice,
        _ => select,
    }
}

/// The event's four bits of `FIXED_CTR_CTRL`, in their place.
fn fixed_control(event: &Event, counter: u8) -> u64 {
    let field = (0..).zip(FIXED_CONTROLS).filter(|(_, control)| event.select & control != 0);
    field.map(|(bit, _)| 1 << (4 * (counter - FIRST_FIXED) + bit)).sum()
}

/// A general counter's select register, and any counter's count. Counters that came with version
/// 6 are reached through the block of addresses that came with them.
fn counter_registers(counter: u8) -> (Option<Register>, Register) {
    let msr = Register::msr;
    match counter.checked_sub(FIRST_FIXED) {
        None if counter < 8 => {
            (Some(msr("EVTSEL", 0x186).nth(counter)), msr("PMC", 0xc1).nth(counter))
        }
        None => {
            (Some(msr("EVTSEL", 0x1901).nth_by(counter, 4)), msr("PMC", 0x1900).nth_by(counter, 4))
        }
        Some(fixed @ ..4) => (None, msr("FIXED_CTR", 0x309).nth(fixed)),
        Some(fixed) => (None, msr("FIXED_CTR", 0x1980).nth_by(fixed, 4)),
    }
}

/// The counters to which Linux keeps an event, where they leave out some that Intel lists. Its
/// rules go by code and unit mask, and so catch the kin of the event that they are meant for.
fn linux_counters(event: &Event) -> Option<u64> {
    match (event.cpu.name(), event.row.code, event.row.umask) {
        ("sandybridge" | "jaketown", 0x48, _) => Some(1 << 2),
        ("skylake" | "skylakex" | "cascadelakex", 0xc0, 1) => Some(1 << 1),
        ("lunarlake/cpu_core" | "arrowlake/cpu_core", 0x2a | 0x2b, 1) => Some(0xf),
        _ => None,
    }
}

pub struct Intel;

impl Layout for Intel {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn modify(&self, event: &mut Event, name: &str, value: &str) -> Option<Result<(), Error>> {
        let name = *FORMAT.other_modifiers.iter().find(|known| known.eq_ignore_ascii_case(name))?;
        let field = match (name, event.row.side) {
            ("offcore_rsp", Side::Offcore | Side::SecondOffcore | Side::OffModule) => u64::MAX,
            ("ldlat", Side::LoadLatency) => bits(15, 0),
            ("frontend", Side::FrontEnd) => bits(22, 0),
            // Only condition 6, a bubble in the delivery of micro-operations, has a length.
            ("fe_thres", Side::FrontEnd) if matches!(event.row.side_value & 0xff, 0 | 6) => {
                bits(19, 8)
            }
            _ => {
                let message = format!("`{}` does not use the field that `{name}` sets", event.text);
                return Some(Err(Error::new(ErrorKind::BadModifier, message)));
            }
        };
        Some(field_value(name, value, field).and_then(|placed| {
            let reserved =
                if name == "offcore_rsp" { placed & !event.cpu.0.offcore_bits } else { 0 };
            if reserved != 0 {
                let message = format!(
                    "`{name}={value}` sets bits {reserved:#x}, which are reserved on {}",
                    event.cpu
                );
                return Err(Error::new(ErrorKind::BadValue, message));
            }
            // libpfm4's names only suggest a value, where the vendor's names state it.
            let stated = event.row.side_value & field;
            if event.row.kind == Kind::Event && stated != 0 && stated != placed {
                return Err(contradiction(event, name));
            }
            event.row.side_value = event.row.side_value & !field | placed;
            Ok(())
        }))
    }

    fn finish(&self, event: &mut Event) -> Result<(), Error> {
        if event.row.umask > 0xff && event.cpu.0.features & VERSION_6 == 0 {
            let message = format!(
                "the unit mask {:#x} is too wide: {} has 8 bits",
                event.row.umask, event.cpu
            );
            return Err(Error::new(ErrorKind::BadValue, message));
        }
        if let Some(byte) = metric(event) {
            let has_one_level = ["icelake", "icelakex", "tigerlake", "rocketlake"];
            if byte >= 4 && has_one_level.contains(&event.cpu.name()) {
                let message = format!(
                    "`{}` is a top-down metric of the second level, which {} lacks",
                    event.text, event.cpu
                );
                return Err(Error::new(ErrorKind::OtherCpu, message));
            }
            event.row.counters = 1 << SLOTS;
        }
        let general_only = !(FORMAT.code | FORMAT.umask | FIXED_CONTROLS.iter().sum::<u64>());
        if event.select & general_only != 0 {
            if event.row.counters & GENERAL == 0 {
                let message =
                    format!("`{}` needs a fixed counter, which lacks that modifier", event.text);
                return Err(Error::new(ErrorKind::BadModifier, message)
                    .with_help("it takes only u, k, t and int"));
            }
            event.row.counters &= GENERAL;
        }
        if event.select & NOT_ABORTED != 0 {
            // Only counter 2 can roll back what an aborted transaction added.
            event.row.counters &= 1 << 2;
        }
        Ok(())
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        let first = event.row.counters.trailing_zeros() as u8;
        if first >= FIRST_FIXED {
            return vec![("FIXED_CTR_CTRL", fixed_control(event, first))];
        }
        let side = side_register(event.row.side, 0)
            .map(|register| (register.stem(), event.row.side_value));
        [("EVTSEL", event.select | ENABLE)].into_iter().chain(side).collect()
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        Some(Perf {
            config1: event.row.side_value,
            ..FORMAT.perf(event, evtsel::config(event.select))
        })
    }

    fn leader(&self, event: &Event) -> Option<Event> {
        metric(event)?;
        let slots = event.cpu.encode("TOPDOWN.SLOTS").ok()?;
        let levels = USER | KERNEL;
        Some(Event { select: slots.select & !levels | event.select & levels, ..slots })
    }

    fn unpack(&self, cpu: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let (mut select, side_value) = match *values {
            [select] => (select, None),
            [select, side] => (select, Some(side)),
            _ => return None,
        };
        // The catalogue names each event by the first of the registers that it can use.
        let selector = (select & bits(15, 0)) as u16;
        // The second register is chosen by the next code, or the code 4 on, or the unit mask.
        let codes = [0, 1, 4].map(|step| (selector & 0xff).wrapping_sub(step));
        let mut kin = codes.into_iter().flat_map(|code| cpu.0.catalog.with_code(code));
        let first = kin.find(|row| match row.side {
            Side::Offcore => row.unit != 0 && row.unit == selector,
            Side::OffModule => row.code == selector & 0xff && matches!(selector >> 8, 2 | 4 | 8),
            _ => false,
        });
        let is_second_only =
            |row: Row| row.side == Side::SecondOffcore && Some(row.side_value) == side_value;
        if let Some(row) = first.filter(|_| !cpu.0.catalog.events().any(is_second_only)) {
            select = select & !bits(15, 0) | u64::from(row.umask << 8 | row.code);
        }
        Some(vec![Unpacked { select, side_value, ..Unpacked::default() }])
    }

    fn side_modifier(&self, row: &Row) -> Option<&'static str> {
        match row.side {
            Side::None => None,
            Side::LoadLatency => Some("ldlat"),
            Side::FrontEnd => Some("frontend"),
            _ => Some("offcore_rsp"),
        }
    }

    fn ways(&self, event: &Event) -> Vec<Way> {
        const OFFCORE: &str =
            "they need more offcore response values than there are registers to hold them";
        const LEVELS: &str = "top-down metrics count in the same modes as the slots beside them";
        let row = &event.row;
        if row.counters == 1 << SLOTS {
            let place = metric(event).map_or(SLOTS, |byte| FIRST_METRIC + byte);
            let control = Claim::shared(8, fixed_control(event, SLOTS), LEVELS);
            return vec![Way::on(1 << place).with(control)];
        }
        let (choices, first_resource, why) = match row.side {
            Side::Offcore => (0..if row.unit == 0 { 1 } else { 2 }, 0, OFFCORE),
            Side::SecondOffcore => (1..2, 0, OFFCORE),
            Side::OffModule => (0..4, 2, OFFCORE),
            Side::LoadLatency => {
                (0..1, 6, "they need different values in the one load latency register")
            }
            Side::FrontEnd => (0..1, 7, "they need different values in the one front-end register"),
            _ => return vec![Way::on(row.counters)],
        };
        let claim = |choice| Claim::shared(first_resource + choice, row.side_value, why);
        choices.map(|choice| Way { choice, ..Way::on(row.counters) }.with(claim(choice))).collect()
    }

    fn linux_ways(&self, event: &Event) -> Vec<Way> {
        let mut ways = self.ways(event);
        if let Some(counters) = linux_counters(event) {
            ways.iter_mut().for_each(|way| way.counters = counters);
        }
        ways
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        let counter = |seat: &Seat| if seat.counter < FIRST_METRIC { seat.counter } else { SLOTS };
        for seat in seats {
            let count = counter_registers(counter(seat)).1;
            match metric(seat.event) {
                Some(byte) => program.take_fraction(count, PERF_METRICS, byte),
                None => program.count_on(count, cpu.counter_width()),
            }
            if let Some(register) = side_register(seat.event.row.side, seat.choice) {
                program.set_once(register, seat.event.row.side_value);
            }
        }
        let (mut fixed, mut enabled) = (0, 0);
        for seat in seats {
            match counter_registers(counter(seat)).0 {
                Some(evtsel) => program.switch(evtsel, select_for(seat) | ENABLE),
                None => fixed |= fixed_control(seat.event, counter(seat)),
            }
            // One bit enables all the metrics.
            enabled |= 1 << counter(seat) | 1 << seat.counter.min(FIRST_METRIC);
        }
        if fixed != 0 {
            program.switch(FIXED_CTR_CTRL, fixed);
        }
        program.switch(GLOBAL_CTRL, enabled);
        program
    }
}
