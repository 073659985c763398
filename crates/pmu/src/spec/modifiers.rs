//! Builds the select register from an event's row and its modifiers.

use super::{Word, unknown};
use crate::layout::{contradiction, deposit, field_value};
use crate::table::Kind;
use crate::{Counters, Error, ErrorKind, Event};
use alloc::format;

pub fn apply<'a>(event: &mut Event, words: impl Iterator<Item = Word<'a>>) -> Result<(), Error> {
    let (cpu, layout) = (event.cpu, event.cpu.family().layout());
    let format = layout.format();
    let place = |value: u16, field| {
        deposit(value.into(), field).expect("the catalogue's values fit their fields")
    };
    event.select = format.initial
        | event.row.preset
        | place(event.row.code, format.code)
        | place(event.row.umask, format.umask);

    let (mut given, mut implied, mut pinned) = (0, 0, None);
    for Word { text: word, key: name, value } in words {
        let is = |known: &&str| known.eq_ignore_ascii_case(name);
        let level = match name.as_bytes() {
            [b'u' | b'U'] => format.user,
            [b'k' | b'K'] => format.kernel,
            b"uk" | b"ku" => format.user | format.kernel,
            _ => 0,
        };
        let (bits, placed) = if level != 0 {
            let on = value.map_or(Ok(1), |value| field_value(name, value, 1))?;
            (level, level * on)
        } else if let Some(modifier) =
            format.modifiers(cpu).find(|modifier| modifier.names.iter().any(is))
        {
            let placed = match value {
                None if modifier.bits.is_power_of_two() => modifier.bits,
                value => field_value(name, value.unwrap_or(""), modifier.bits)?,
            };
            let preset = event.row.preset & modifier.bits;
            if preset != 0 && preset != placed && !modifier.overrides {
                return Err(contradiction(event, name));
            }
            implied |= if placed == 0 { 0 } else { modifier.implies };
            (modifier.bits, placed)
        } else if is(&"counter") {
            let counter = 1 << field_value("counter", value.unwrap_or(""), 63)?;
            pinned = Some(pinned.unwrap_or(counter) & counter);
            continue;
        } else {
            layout
                .modify(event, name, value.unwrap_or(""))
                .unwrap_or_else(|| Err(unknown::word(event, word)))?;
            continue;
        };
        if (event.select ^ placed) & bits & given != 0 {
            let message = format!("`{}`: `{word}` contradicts an earlier modifier", event.text);
            return Err(Error::new(ErrorKind::BadModifier, message));
        }
        event.select = event.select & !bits | placed;
        given |= bits;
    }
    if event.row.kind == Kind::Stem {
        return Err(unknown::mask_needed(cpu, &event.row));
    }
    event.select |= implied & !given;
    if event.select & format.levels == 0 {
        event.select |= (format.user | format.kernel) & !given;
    }
    if event.select & format.levels == 0 {
        let message = format!("`{}` counts at no privilege level", event.text);
        return Err(Error::new(ErrorKind::BadModifier, message));
    }

    layout.finish(event)?;
    let possible = Counters(event.row.counters);
    event.row.counters &= pinned.unwrap_or(!0);
    if event.row.counters == 0 {
        let message = match possible.0 {
            0 => format!("no counter of {cpu} can count `{}`", event.text),
            _ => {
                format!("`{}`: on {cpu} the event can only use {}", event.text, possible.in_words())
            }
        };
        return Err(Error::new(ErrorKind::BadModifier, message));
    }
    Ok(())
}
