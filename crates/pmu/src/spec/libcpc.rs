//! libcpc's specification of both counters at once: `pic0=inst_retired,pic1=l2_ld,umask1=0xf,sys`.

use crate::layout::field_value;
use crate::{Cpu, Error, ErrorKind, Event, Family};
use alloc::{format, string::String, vec::Vec};

pub fn is_specification(text: &str) -> bool {
    let selects = |item: &str| match item.as_bytes().trim_ascii_start() {
        [p, i, c, b'0'..=b'9', b'=', ..] => [*p, *i, *c].eq_ignore_ascii_case(b"pic"),
        _ => false,
    };
    selects(text) || text.as_bytes().contains(&b',') && text.split(',').any(selects)
}

/// What the specification says about one counter.
#[derive(Default)]
struct Half<'a> {
    name: Option<&'a str>,
    no_user: bool,
    system: bool,
    modifiers: String,
}

pub fn encode(cpu: Cpu, text: &str) -> Result<Vec<Event>, Error> {
    let bad = |why: String| Error::new(ErrorKind::BadModifier, format!("`{text}`: {why}"));
    let mut halves = [Half::default(), Half::default()];
    for item in text.split(',').map(str::trim) {
        let (key, value) = item.split_once('=').unwrap_or((item, "1"));
        let key = key.to_ascii_lowercase();
        // A key without a counter's number is for both.
        let (key, chosen) = match key.strip_suffix(['0', '1']) {
            Some(stem) if key.ends_with('0') => (stem, 0..1),
            Some(stem) => (stem, 1..2),
            None => (&*key, 0..2),
        };
        let is_one = chosen.len() == 1;
        let flag = || field_value(key, value, 1).map(|value| value != 0);
        for half in &mut halves[chosen] {
            match key {
                "pic" if is_one && half.name.is_some() => {
                    return Err(bad(format!("`{item}` is that counter's second event")));
                }
                "pic" if is_one => half.name = Some(value),
                "nouser" => half.no_user = flag()?,
                "sys" => half.system = flag()?,
                "noedge" if cpu.family() == Family::P5 => {
                    half.modifiers += &format!(":clk={value}")
                }
                "noedge" => half.modifiers += &format!(":edge={}", u8::from(!flag()?)),
                "umask" | "cmask" | "inv" | "edge" | "pc" | "int" => {
                    half.modifiers += &format!(":{key}={value}")
                }
                _ => {
                    let keys = "pic0 and pic1, and nouser, sys, noedge, edge, pc, inv, int, umask and cmask, \
                                with or without 0 or 1";
                    return Err(bad(format!("unknown key in `{item}`"))
                        .with_help(format!("the keys are {keys}")));
                }
            }
        }
    }
    let mut events = Vec::new();
    for (counter, Half { name, no_user, system, modifiers }) in halves.into_iter().enumerate() {
        let Some(name) = name else { continue };
        let spelling = format!(
            "{name}{modifiers}:u={}:k={}:counter={counter}",
            u8::from(!no_user),
            u8::from(system)
        );
        for core in cpu.core_types() {
            events.push(Event { text: name.into(), ..super::encode(core, &spelling)? });
        }
    }
    Ok(events)
}
