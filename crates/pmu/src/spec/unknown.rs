//! Explains the names that could not be found.

use crate::catalog::nearest;
use crate::error::listing;
use crate::table::{Kind, NAMESPACES, Row, stem};
use crate::{Cpu, Error, ErrorKind, Event};
use alloc::{format, vec::Vec};

/// The processors, other than `cpu`, that have an event of this name. Its own family is named first.
fn others_with(cpu: Cpu, name: &str) -> Vec<Cpu> {
    let has = |other: &Cpu| *other != cpu && other.0.catalog.find(name.as_bytes()).is_some();
    let mut others: Vec<_> = Cpu::with_core_types().filter(has).collect();
    others.sort_by_key(|other| other.family() != cpu.family());
    others
}

fn elsewhere(others: &[Cpu]) -> alloc::string::String {
    match others {
        [first, second, third, rest @ ..] if rest.len() > 1 => {
            format!("{first}, {second}, {third} and {} more", rest.len())
        }
        _ => listing(others, "and"),
    }
}

pub fn prefix(cpu: Cpu, prefix: &str, text: &str) -> Error {
    match Cpu::with_core_types().find(|other| other.has_prefix(prefix)) {
        Some(other) => {
            let other = Cpu::find(prefix).unwrap_or(other);
            Error::new(
                ErrorKind::OtherCpu,
                format!("`{text}` is an event of {other}, not of {cpu}"),
            )
        }
        None => {
            Error::new(ErrorKind::UnknownCpu, format!("unknown prefix `{prefix}::` in `{text}`"))
                .with_help(format!(
                    "a prefix is a processor from `hwtally cpus`, or {}",
                    listing(NAMESPACES, "or")
                ))
        }
    }
}

pub fn event(cpu: Cpu, text: &str) -> Error {
    let name = text.split(':').next().unwrap_or(text);
    let others = others_with(cpu, stem(name));
    if others.is_empty() && name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("UNC_")) {
        let message = format!(
            "`{name}` is named like an uncore event, whose encoding only the machine that has its unit knows"
        );
        return Error::new(ErrorKind::OtherCpu, message).with_help(
            "`hwtally stat` counts one by name with the vendor's files in HWTALLY_EVENT_PATH, or by its fields, as in uncore_imc/event=5,umask=0xcf/",
        );
    }
    let error = match others[..] {
        [] => Error::new(ErrorKind::UnknownEvent, format!("unknown event `{name}` on {cpu}")),
        _ => Error::new(
            ErrorKind::OtherCpu,
            format!("`{name}` is not an event of {cpu}, but of {}", elsewhere(&others)),
        ),
    };
    error.with_help(match nearest(name, cpu.0.catalog.rows().map(|row| row.name))[..] {
        [] => format!("`hwtally list --cpu {cpu} WORDS` searches its events"),
        ref near => format!("did you mean {}?", listing(near, "or")),
    })
}

fn mask_names(cpu: Cpu, event: &str) -> Vec<&'static str> {
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        cpu.0.catalog.masks(event).partition(|(_, row)| row.kind == Kind::Event);
    if listed.is_empty() { unlisted } else { listed }.into_iter().map(|(name, _)| name).collect()
}

pub fn mask_needed(cpu: Cpu, event: &Row) -> Error {
    Error::new(ErrorKind::BadMask, format!("{} needs a mask on {cpu}", event.name))
        .with_help(format!("add one of {}", listing(mask_names(cpu, event.name), "or")))
}

/// A word after the name that is neither a mask nor a modifier.
pub fn word(event: &Event, word: &str) -> Error {
    let (cpu, name) = (event.cpu, stem(event.row.canonical));
    let masks = mask_names(cpu, name);
    if word.len() > 2 && !word.contains('=') && !masks.is_empty() {
        let others = others_with(cpu, &format!("{name}.{word}"));
        let mut message = format!("{name} has no mask `{word}` on {cpu}");
        if !others.is_empty() {
            message += &format!(", only on {}", elsewhere(&others));
        }
        return Error::new(ErrorKind::BadMask, message).with_help(
            match nearest(word, masks.iter().copied())[..] {
                [] => format!("its masks are {}", listing(masks, "and")),
                ref near => format!("did you mean {}?", listing(near, "or")),
            },
        );
    }
    let format = cpu.family().layout().format();
    let fields = format
        .modifiers(cpu)
        .map(|modifier| modifier.names[0])
        .chain(format.other_modifiers.iter().copied());
    let modifiers = ["u", "k"].into_iter().chain(fields).chain(["counter"]);
    Error::new(
        ErrorKind::BadModifier,
        format!("unknown mask or modifier `{word}` in `{}`", event.text),
    )
    .with_help(format!("the modifiers of {cpu} are {}", listing(modifiers, "and")))
}
