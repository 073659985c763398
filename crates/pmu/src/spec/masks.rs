//! Puts an event's unit mask together from names or a number.

use super::{LONGEST_NAME, Word, unknown};
use crate::layout::{extract, field_value};
use crate::table::{GENERAL, Kind, Note, Row, Side, stem};
use crate::{Cpu, Error, ErrorKind, Event, Family};
use alloc::format;

/// The row of `EVENT.MASK`, where `event` is the row of the event, an alias or another mask.
pub fn find_mask(cpu: Cpu, event: &Row, mask: &str) -> Option<Row<'static>> {
    let under = |event: &str| {
        let mut buffer = [b'.'; LONGEST_NAME];
        let name = buffer.get_mut(..event.len() + 1 + mask.len())?;
        name[..event.len()].copy_from_slice(event.as_bytes());
        name[event.len() + 1..].copy_from_slice(mask.as_bytes());
        cpu.0.catalog.find(name)
    };
    let renamed = event.kind == Kind::Alias
        && event.canonical != event.name
        && !event.canonical.contains('.');
    under(stem(event.name)).or_else(|| under(Some(event.canonical).filter(|_| renamed)?))
}

/// Applies those `words` that are masks, and returns their positions as a set of bits.
pub fn apply<'a>(event: &mut Event, words: impl Iterator<Item = Word<'a>>) -> Result<u128, Error> {
    let (cpu, named) = (event.cpu, event.row);
    let mut masked = stem(named.name).len() < named.name.len();
    let (mut used, mut by_number) = (0, None);
    // The unit mask bits that masks have decided, and those of them that no other mask may share.
    let mut decided = if masked { named.field } else { 0 };
    let mut reserved = if named.combines { 0 } else { decided };
    let mut previous = named.name;
    for (position, Word { text: word, key, value }) in (0..u128::BITS).zip(words) {
        let number = match value {
            Some(value) if key.eq_ignore_ascii_case("umask") => Some(value),
            Some(_) => continue,
            None if matches!(word, "u" | "k") => continue,
            None => Some(word).filter(|word| {
                word.starts_with(|c: char| c.is_ascii_digit())
                    && crate::table::number(word).is_some()
            }),
        };
        if let Some(mask) = find_mask(cpu, &named, word) {
            if !masked {
                event.row = mask;
            } else if mask.name != previous {
                let shared = if mask.combines { reserved } else { decided };
                event.row = combine(&event.row, &mask, decided)
                    .filter(|_| mask.field & shared == 0)
                    .ok_or_else(|| {
                        let message = format!(
                            "the masks of {previous} and {} do not combine on {cpu}",
                            mask.name
                        );
                        Error::new(ErrorKind::BadMask, message).with_help(match mask.side {
                            Side::Offcore => "use a whole name from `hwtally list offcore`, or add :offcore_rsp=VALUE to one",
                            _ => "count them as two events, or give the unit mask as a number",
                        })
                    })?;
            }
            decided |= mask.field;
            reserved |= if mask.combines { 0 } else { mask.field };
            (masked, previous) = (true, mask.name);
        } else if let Some(number) = number {
            let field = cpu.family().layout().format().umask;
            let umask = extract(field_value("the unit mask", number, field)?, field) as u16;
            if by_number.replace(umask).is_some_and(|earlier| earlier != umask) {
                return Err(Error::new(
                    ErrorKind::BadMask,
                    format!("`{}` has two unit masks", event.text),
                ));
            }
        } else {
            continue;
        }
        used |= 1 << position;
    }
    match by_number {
        Some(umask) if masked && umask != event.row.umask => {
            let message = format!("`{}` gives a unit mask both by name and by number", event.text);
            return Err(Error::new(ErrorKind::BadMask, message));
        }
        Some(umask) if !masked => event.row = with_umask(cpu, &named, umask)?,
        _ => {}
    }
    Ok(used)
}

/// Adds a mask to those in `so_far`, unless they are different events at heart.
fn combine(so_far: &Row<'static>, mask: &Row<'static>, decided: u16) -> Option<Row<'static>> {
    let sides_clash = so_far.side != Side::None && mask.side != Side::None;
    if so_far.code != mask.code || sides_clash {
        return None;
    }
    let with_side = if mask.side == Side::None { so_far } else { mask };
    let note = match (so_far.note, mask.note) {
        (Note::SelectsNothing, other) | (other, Note::SelectsNothing | Note::None) => other,
        (_, note) => note,
    };
    Some(Row {
        canonical: stem(so_far.canonical),
        description: "",
        errata: if so_far.errata.is_empty() { mask.errata } else { so_far.errata },
        // A field that no mask has decided still holds its default, which this one replaces.
        umask: so_far.umask & (decided | !mask.field) | mask.umask & mask.field,
        preset: so_far.preset | mask.preset,
        counters: so_far.counters & mask.counters,
        side: with_side.side,
        side_value: with_side.side_value,
        note,
        ..*so_far
    })
}

fn with_umask(cpu: Cpu, named: &Row<'static>, umask: u16) -> Result<Row<'static>, Error> {
    // That note is for libpfm4's default mask, which the number replaces.
    let note = if named.note == Note::Libpfm4Only { Note::None } else { named.note };
    let mut code = named.code;
    if named.kind == Kind::Stem {
        let mut codes =
            cpu.0.catalog.masks(named.name).map(|(_, row)| row.code).filter(|&code| code != 0);
        code = codes
            .next()
            .filter(|&first| codes.all(|code| code == first))
            .ok_or_else(|| unknown::mask_needed(cpu, named))?;
    }
    if cpu.family() != Family::Intel && named.kind != Kind::Stem && !named.name.is_empty() {
        return Ok(Row { umask, note, ..*named });
    }
    // On Intel the counters and the extra register depend on the unit mask.
    Ok(Row {
        name: named.name,
        canonical: stem(named.canonical),
        note,
        ..numbered(cpu, code, umask)
    })
}

/// The row for an event that was given by its numbers, under the rules of those it resembles.
pub fn numbered(cpu: Cpu, code: u16, umask: u16) -> Row<'static> {
    let rows = cpu.0.catalog.with_code(code);
    let same_code = || {
        rows.iter().copied().filter(|row| row.kind == Kind::Event && row.note != Note::Core2Only)
    };
    let exact = same_code().any(|row| row.umask == umask);
    let alike = || same_code().filter(|row| !exact || row.umask == umask);

    let general = cpu.0.counters & GENERAL;
    let (all, any) =
        alike().fold((!0, 0), |(all, any), row| (all & row.counters, any | row.counters));
    let possible = if exact { any } else { general };
    let counters = [all & possible, any & possible, general]
        .into_iter()
        .find(|&set| set != 0)
        .unwrap_or(general);

    // It has the errata of any event whose count is a part of its own.
    let is_part = |row: &Row| exact || row.umask != 0 && row.umask & !umask == 0;
    let flawed = alike().find(|row| !row.errata.is_empty() && is_part(row));
    let errata = flawed.map_or("", |row| row.errata);
    let mut row = Row { code, umask, counters, errata, ..Row::default() };
    let Some(first) = alike().next() else { return row };
    match cpu.family() {
        Family::Intel if exact => {
            // Events that keep to one offcore register do so for their value's sake.
            let flexible = alike().filter(|row| row.side != Side::None).max_by_key(|row| row.unit);
            (row.side, row.unit) = flexible.map_or((Side::None, 0), |row| (row.side, row.unit));
        }
        Family::Itanium2 => row.unit = first.unit,
        Family::NetBurst if same_code().all(|row| row.unit == first.unit) => {
            row = Row { umask, name: "", canonical: "", description: "", ..first };
        }
        _ => {}
    }
    row
}
