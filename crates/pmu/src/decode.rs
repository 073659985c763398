//! From register values back to names.
//!
//! Every way to spell the values is tried, and kept only if it encodes to them again.

use crate::layout::{Unpacked, extract};
use crate::spec::{find_mask, numbered};
use crate::table::{Kind, Note, Row, Side, stem};
use crate::{Cpu, Error, ErrorKind, Event, Family};
use alloc::{format, string::String, vec::Vec};

/// How much less each sort of spelling says than a catalogue's name does. A modifier costs 1.
mod cost {
    pub const MASKS: u32 = 100;
    pub const NUMBERED_MASK: u32 = 200;
    pub const DOUBTFUL: u32 = 300;
    pub const NUMBER: u32 = 1000;
}

impl Cpu {
    /// Names the events that register values select: the inverse of [`Event::registers`].
    ///
    /// There is more than one if the catalogue has synonyms, if a Pentium's CESR uses both halves,
    /// or if the values mean different things in different places (on a hybrid's core types, or
    /// in a Pentium 4's ESCRs). Linux's `config` is understood too, as counting both privilege
    /// levels. A code that the catalogue lacks is spelled as a number.
    ///
    /// ```
    /// let events = hwtally_pmu::Cpu::named("pentium3")?.decode(&[0x2410c29])?;
    /// assert_eq!(events[0].text(), "L2_LD:E:M:u:c=2");
    /// # Ok::<(), hwtally_pmu::Error>(())
    /// ```
    pub fn decode(self, values: &[u64]) -> Result<Vec<Event>, Error> {
        let (mut events, mut refusal) = (Vec::new(), None);
        for core in self.core_types() {
            match core.name_all(core.family().layout().unpack(core, values), values) {
                Ok(named) => events.extend(named),
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| events.is_empty()).map_or(Ok(events), Err)
    }

    pub(crate) fn decode_raw(self, config: u64) -> Result<Event, Error> {
        Ok(self
            .name_all(self.family().layout().unpack_raw(self, config), &[config])?
            .swap_remove(0))
    }

    fn name_all(self, parts: Option<Vec<Unpacked>>, values: &[u64]) -> Result<Vec<Event>, Error> {
        let refuse = |why: &str| {
            let values: Vec<_> = values.iter().map(|value| format!("{value:#x}")).collect();
            Error::new(ErrorKind::BadValue, format!("{} {why} on {self}", values.join(",")))
        };
        let format = self.family().layout().format();
        let fields = format.modifiers(self).fold(0, |all, modifier| all | modifier.bits);
        let mut events = Vec::new();
        for mut part in parts.ok_or_else(|| refuse("is not what the registers of an event hold"))? {
            part.select &= !format.ignored;
            let reserved = part.select & !(fields | format.code | format.umask | format.levels);
            if reserved != 0 {
                let shift = part.counter.map_or(0, |counter| 16 * counter);
                return Err(refuse(&format!("sets reserved bits ({:#x})", reserved << shift)));
            }
            if part.select & format.levels == 0 {
                part.select |= format.user | format.kernel;
            }
            let mut search = Search { cpu: self, part, best: Vec::new(), lowest: u32::MAX };
            search.run();
            if search.best.is_empty() {
                return Err(refuse("selects no event"));
            }
            events.append(&mut search.best);
        }
        Ok(events)
    }
}

struct Search {
    cpu: Cpu,
    part: Unpacked,
    best: Vec<Event>,
    lowest: u32,
}

impl Search {
    fn run(&mut self) {
        let Search { cpu, part, .. } = *self;
        let format = cpu.family().layout().format();
        let (code, umask) =
            (extract(part.select, format.code) as u16, extract(part.select, format.umask) as u16);
        let side_value = part.side_value.unwrap_or(0);
        let in_place = |row: &Row| {
            part.counter.is_none_or(|counter| row.counters >> counter & 1 != 0)
                && part.side.is_none_or(|side| side == row.side)
                && part.unit.is_none_or(|unit| unit == row.unit)
        };
        let mut rows = cpu.0.catalog.with_code(code);
        rows.retain(in_place);
        let events = || rows.iter().filter(|row| row.kind == Kind::Event);

        let exact: Vec<_> = events().filter(|row| row.umask == umask).collect();
        for row in &exact {
            // A sole candidate needs no extra register to confirm it.
            if [0, side_value].contains(&row.side_value)
                || (part.side_value.is_none() && exact.len() == 1)
            {
                self.try_spelling(row.name.into(), row, 0);
            }
        }
        if self.lowest < cost::MASKS {
            return;
        }
        let mut stems: Vec<_> = events().map(|row| stem(row.name)).collect();
        stems.sort_unstable();
        stems.dedup();
        for &name in &stems {
            let own = || rows.iter().filter(|row| stem(row.name) == name);
            let (mut spelling, mut covered) = (String::from(name), 0);
            let mut base = *own().next().expect("the stem came from a row");
            for (mask, row) in own().filter_map(|row| Some((row.name.split_once('.')?.1, row))) {
                let bits = row.umask & row.field;
                let is_part = match row.side {
                    Side::None if row.combines => bits & !umask == 0 && bits & !covered != 0,
                    Side::None => {
                        row.field != u16::MAX
                            && bits == umask & row.field
                            && row.field & covered == 0
                    }
                    _ => row.field == 0 && row.side_value == side_value,
                };
                if is_part {
                    spelling = spelling + ":" + mask;
                    covered |= if row.combines { bits } else { row.field };
                    base = Row { side_value, ..*row };
                }
            }
            if spelling != name {
                self.try_spelling(spelling, &base, cost::MASKS);
            }
            if stems.len() == 1 || cpu.family() == Family::NetBurst {
                let preset = if cpu.family() == Family::NetBurst {
                    own().next().map_or(0, |row| row.preset)
                } else {
                    0
                };
                let row = Row { name, preset, ..numbered(cpu, code, umask) };
                self.try_spelling(format!("{name}:umask={umask:#x}"), &row, cost::NUMBERED_MASK);
            }
        }
        let spelling = if umask == 0 {
            format!("{code:#04x}")
        } else {
            format!("{code:#04x}:umask={umask:#x}")
        };
        self.try_spelling(spelling, &numbered(cpu, code, umask), cost::NUMBER);
    }

    /// Adds the modifiers that `row` lacks, and keeps the result if it is right and no worse than the best.
    fn try_spelling(&mut self, mut spelling: String, row: &Row, mut cost: u32) {
        let Search { cpu, part, .. } = *self;
        let layout = cpu.family().layout();
        let format = layout.format();
        let mut add = |name: &str, value: Option<String>| {
            // On a name such as L2_LD, a bare `e` would be the mask E.
            let value = value.or_else(|| find_mask(cpu, row, name).map(|_| "1".into()));
            spelling +=
                &value.map_or_else(|| format!(":{name}"), |value| format!(":{name}={value}"));
        };
        let both = format.user | format.kernel;
        let mut select = format.initial | row.preset;
        for (name, level) in [("u", format.user), ("k", format.kernel)] {
            if part.select & level == level {
                select |= level;
                if part.select & format.levels != both {
                    add(name, None);
                }
            }
        }
        for modifier in format.modifiers(cpu) {
            if (select ^ part.select) & modifier.bits != 0 {
                let value = extract(part.select, modifier.bits);
                add(
                    modifier.names[0],
                    (value != 1 || !modifier.bits.is_power_of_two()).then(|| format!("{value}")),
                );
                select = select & !modifier.bits
                    | part.select & modifier.bits
                    | if value == 0 { 0 } else { modifier.implies };
                cost += if modifier.overrides { cost::DOUBTFUL } else { 1 };
            }
        }
        if let Some((value, name)) =
            part.side_value.filter(|&value| value != row.side_value).zip(layout.side_modifier(row))
        {
            add(name, Some(format!("{value:#x}")));
            cost += 1;
        }
        if let Some(counter) = part.counter.filter(|_| cpu.family() == Family::P5) {
            add("counter", Some(format!("{counter}")));
        }

        let Ok(event) = cpu.encode(&spelling) else { return };
        cost += if event.row.note == Note::Core2Only { cost::DOUBTFUL } else { 0 };
        let is_right = event.select == part.select
            && part.side_value.is_none_or(|value| value == event.row.side_value);
        if is_right && cost <= self.lowest {
            if cost < self.lowest {
                self.best.clear();
            }
            self.lowest = cost;
            self.best.push(event);
        }
    }
}
