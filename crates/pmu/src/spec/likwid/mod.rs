//! LIKWID's spelling, `EVENT_MASK[:COUNTER[:OPTION]...]`.

mod names;

use super::encode_as_written;
use crate::table::{Note, number};
use crate::{Cpu, Error, ErrorKind, Event, Family};
use alloc::{format, string::String, vec::Vec};

const OPTIONS: [(&str, &str); 6] = [
    ("EDGEDETECT", "edge"),
    ("INVERT", "inv"),
    ("THRESHOLD", "cmask"),
    ("ANYTHREAD", "any"),
    ("IN_TRANSACTION", "intx"),
    ("IN_TRANSACTION_ABORTED", "intxcp"),
];

/// The catalogue's spelling of one of LIKWID's names, and whether the vendor lists that event.
pub(super) fn name(cpu: Cpu, theirs: &str) -> Option<(String, bool)> {
    let has = |name: &str| cpu.0.catalog.find(name.as_bytes()).is_some();
    let is_sound = |ours: &String| {
        let head = ours.split(':').next().unwrap_or(ours);
        (has(head) || number(head).is_some()) && encode_as_written(cpu, ours).is_ok()
    };
    let renamed = |is_listed: bool| {
        let all = spellings(cpu, theirs).filter(|ours| ours.ends_with('?') != is_listed);
        all.map(|ours| ours.trim_end_matches('?').into()).find(is_sound)
    };
    let dotted = || {
        let dot = |(at, _)| format!("{}.{}", &theirs[..at], &theirs[at + 1..]);
        theirs.rmatch_indices('_').map(dot).find(|name| has(name))
    };
    let listed = renamed(true).or_else(dotted).or_else(|| offcore(cpu, theirs));
    listed.map(|ours| (ours, true)).or_else(|| Some((renamed(false)?, false)))
}

/// What the rows of [`names`] make of a name on this processor, the best first.
fn spellings(cpu: Cpu, theirs: &str) -> impl Iterator<Item = String> {
    let rows = match cpu.family() {
        Family::Intel => names::INTEL,
        Family::Amd => names::AMD,
        _ => &[],
    };
    let is_here = move |models: &str| models.split(',').any(|start| cpu.name().starts_with(start));
    let matching =
        rows.iter().filter_map(|(pattern, ours)| Some((variable(pattern, theirs)?, ours)));
    matching.flat_map(move |(text, ours)| {
        let known = names::MASKS.iter().filter(|(mask, _)| mask.eq_ignore_ascii_case(text));
        let texts: Vec<_> =
            [text].into_iter().chain(known.flat_map(|row| row.1.split(' '))).collect();
        let ours = ours.split(' ').filter_map(|own| match own.split_once('>') {
            Some((models, own)) => is_here(models).then_some(own),
            None => Some(own),
        });
        ours.flat_map(|own| texts.iter().map(|text| own.replace('*', text))).collect::<Vec<_>>()
    })
}

/// What the `*` of `pattern` stands for in `name`, if that matches.
fn variable<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    let (start, end) = pattern.split_once('*').unwrap_or((pattern, ""));
    let (head, rest) = name.split_at_checked(start.len())?;
    let (text, tail) = rest.split_at_checked(rest.len().checked_sub(end.len())?)?;
    let fits = head.eq_ignore_ascii_case(start) && tail.eq_ignore_ascii_case(end);
    (fits && text.is_empty() != pattern.contains('*')).then_some(text)
}

/// Intel's event whose requests and responses are given as the options `MATCH0` and `MATCH1`.
fn offcore(cpu: Cpu, theirs: &str) -> Option<String> {
    variable("OFFCORE_RESPONSE_*_OPTIONS", theirs)?;
    let row = cpu.0.catalog.rows().find(|row| row.side == crate::table::Side::Offcore)?;
    Some(format!("{:#x}:umask={}", row.code, row.umask))
}

/// The event of `text`, if that is in LIKWID's spelling.
///
/// The counter is left to the plan. Naming one brings LIKWID's default, which is user mode alone.
pub(super) fn encode(cpu: Cpu, text: &str) -> Option<Result<Event, Error>> {
    let mut words = text.split(':').peekable();
    let head = words.next()?;
    let has_counter = words.next_if(|word| is_counter(word)).is_some();
    let is_vendors = cpu.0.catalog.find(head.as_bytes()).is_some();
    let (mut ours, is_listed) = match name(cpu, head) {
        _ if is_vendors && has_counter && encode_as_written(cpu, head).is_ok() => {
            (head.into(), true)
        }
        None if is_vendors && has_counter => (head.into(), true),
        renamed => renamed?,
    };
    let needs_matches = offcore(cpu, head).is_some();
    let (mut is_user_only, mut matches) = (has_counter, [None; 2]);
    for word in words {
        let (key, value) = word.split_at(word.find('=').unwrap_or(word.len()));
        let is = |name: &str| name.eq_ignore_ascii_case(key);
        if has_counter && is("KERNEL") {
            is_user_only = false;
        } else if let Some(half) =
            ["MATCH0", "MATCH1"].into_iter().position(is).filter(|_| needs_matches)
        {
            matches[half] =
                value.get(1..).and_then(number).filter(|bits| bits >> [16, 48][half] == 0);
        } else {
            is_user_only &= !matches!(key, "u" | "k");
            let option = OPTIONS.iter().find(|(name, _)| is(name));
            ours = format!("{ours}:{}{value}", option.map_or(key, |(_, ours)| ours));
        }
    }
    if let [Some(requests), Some(responses)] = matches {
        ours = format!("{ours}:offcore_rsp={:#x}", responses << 16 | requests);
    } else if needs_matches {
        let refusal = Error::new(ErrorKind::BadModifier, format!("`{text}` selects nothing"));
        return Some(Err(refusal
            .with_help("give the requests as MATCH0=, in 16 bits, and the responses as MATCH1=")));
    }
    let mut event = encode_as_written(cpu, &if is_user_only { ours + ":u" } else { ours });
    if let (Ok(event), false) = (&mut event, is_listed) {
        event.row.note = Note::Unverified;
    }
    Some(event)
}

fn is_counter(word: &str) -> bool {
    let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
    kind.len() < word.len() && ["PMC", "FIXC"].iter().any(|known| known.eq_ignore_ascii_case(kind))
}
