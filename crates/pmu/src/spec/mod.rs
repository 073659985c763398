//! From text to [`Event`]: an optional prefix, a name or number, then masks and modifiers.

mod libcpc;
mod likwid;
mod masks;
mod modifiers;
mod unknown;

pub(crate) use masks::{find_mask, numbered};

use crate::error::listing;
use crate::layout::{extract, field_value};
use crate::table::{NAMESPACES, Note, Row, number};
use crate::{Cpu, Error, ErrorKind, Event, Family};
use alloc::{format, string::String, vec, vec::Vec};

/// Names are shorter than this, so that they can be put together on the stack.
pub(crate) const LONGEST_NAME: usize = 160;

impl Cpu {
    /// Encodes one event. Both privilege levels count unless a modifier says otherwise.
    ///
    /// Case is ignored, and a dot is as good as a colon. A name that more than one core type of a
    /// hybrid has needs a prefix such as `cpu_atom::`; or use [`encode_all`](Self::encode_all).
    ///
    /// ```
    /// let cpu = hwtally_pmu::Cpu::named("skylake")?;
    /// for text in ["l2_rqsts.miss:u", "skl::L2_RQSTS:MISS:u", "0x24:umask=0x3f:u", "r3f24:u"] {
    ///     assert_eq!(cpu.encode(text)?.registers(), [("EVTSEL", 0x413f24)]);
    /// }
    /// # Ok::<(), hwtally_pmu::Error>(())
    /// ```
    pub fn encode(self, text: &str) -> Result<Event, Error> {
        if !self.is_hybrid() && !libcpc::is_specification(text) {
            return encode(self, text);
        }
        let events = self.encode_all(text)?;
        let meanings =
            listing(events.iter().map(|event| format!("{}::{}", event.cpu, event.text)), "and");
        let [event] = <[_; 1]>::try_from(events).map_err(|_| {
            Error::new(ErrorKind::Ambiguous, format!("`{text}` is more than one event: {meanings}"))
        })?;
        Ok(event)
    }

    /// Encodes all the events that a text stands for: one for each core type of a hybrid that has
    /// it, or those of a libcpc specification.
    ///
    /// ```
    /// # use hwtally_pmu::Cpu;
    /// assert_eq!(Cpu::named("alderlake")?.encode_all("inst_retired.any")?.len(), 2);
    /// let pair = Cpu::named("pentium3")?.encode_all("pic0=inst_retired,pic1=l2_ld,umask1=0xf,sys")?;
    /// assert_eq!(pair[1].registers(), [("EVTSEL", 0x430f29)]);
    /// # Ok::<(), hwtally_pmu::Error>(())
    /// ```
    pub fn encode_all(self, text: &str) -> Result<Vec<Event>, Error> {
        if libcpc::is_specification(text) {
            return libcpc::encode(self, text);
        }
        if !self.is_hybrid() {
            return Ok(vec![encode(self, text)?]);
        }
        // A core type may lack the event or its mask, but any other complaint holds for all.
        let (mut events, mut absences) = (Vec::new(), Vec::new());
        for core in self.core_types() {
            match encode(core, text) {
                Ok(event) => events.push(event),
                Err(error) if error.kind() == ErrorKind::BadMask => absences.insert(0, error),
                Err(error)
                    if matches!(error.kind(), ErrorKind::UnknownEvent | ErrorKind::OtherCpu) =>
                {
                    absences.push(error)
                }
                Err(error) => return Err(error),
            }
        }
        if events.is_empty() { Err(absences.swap_remove(0)) } else { Ok(events) }
    }

    /// Whether the text is meant for this catalogue, though its masks or modifiers may be wrong:
    /// it starts with one of the catalogue's names, a number, a prefix or libcpc's `picN=`.
    /// This is cheap, whereas a refusal from [`encode`](Self::encode) searches for advice.
    #[doc(hidden)]
    pub fn recognises(self, text: &str) -> bool {
        let head = text.split([':', '.']).next().unwrap_or(text);
        // libpfm4 has the kernel's generic events under `perf::`.
        text.contains("::") && !head.eq_ignore_ascii_case("perf")
            || libcpc::is_specification(text)
            || number(head).is_some()
            || self.core_types().any(|core| {
                core.0.catalog.find(head.as_bytes()).is_some() || likwid::name(core, head).is_some()
            })
    }
}

fn encode(cpu: Cpu, text: &str) -> Result<Event, Error> {
    encode_as_written(cpu, text).or_else(|refusal| likwid::encode(cpu, text).ok_or(refusal)?)
}

fn encode_as_written(cpu: Cpu, text: &str) -> Result<Event, Error> {
    let (namespace, unprefixed) = strip_prefix(cpu, text)?;
    let respelled = match cpu.family() {
        Family::K7 => Some(spell_out_edge_and_invert(unprefixed)),
        Family::Intel => dotted_offcore_name(unprefixed),
        _ => None,
    };
    let unprefixed = respelled.as_deref().unwrap_or(unprefixed);
    let Some((row, rest)) = longest_name(cpu, unprefixed) else {
        return encode_number(cpu, text, unprefixed);
    };
    if namespace.is_some_and(|index| row.namespaces & 1 << index == 0)
        && !is_in_namespace(cpu, &row, namespace)
    {
        let (library, _) = text.split_once("::").unwrap_or_default();
        return Err(Error::new(
            ErrorKind::UnknownEvent,
            format!("{library} has no event `{}` on {cpu}", row.name),
        ));
    }
    if row.note == Note::FirstItanium {
        let message = format!("`{}` is an event of the first Itanium, not of {cpu}", row.name);
        return Err(Error::new(ErrorKind::OtherCpu, message));
    }
    complete(Event { cpu, text: text.into(), row, select: 0 }, rest)
}

/// libpfm4 gives K7's cache states long names, so there `:e` and `:i` are not our masks E and I.
fn spell_out_edge_and_invert(text: &str) -> String {
    let spell_out = |word| match word {
        "e" => "edge",
        "i" => "inv",
        _ => word,
    };
    text.split(':').map(spell_out).collect::<Vec<_>>().join(":")
}

/// Linux's name for what Intel's Cascade Lake list calls `OFFCORE_RESPONSE:request=A:response=B`.
pub(crate) fn dotted_offcore_name(text: &str) -> Option<String> {
    fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
        let (head, rest) = text.split_at_checked(start.len())?;
        head.eq_ignore_ascii_case(start).then_some(rest)
    }
    let (request, rest) = after(text, "OFFCORE_RESPONSE:request=")?.split_once(':')?;
    Some(format!("OFFCORE_RESPONSE.{request}.{}", after(rest, "response=")?))
}

/// A mask belongs to the libraries that have its event.
fn is_in_namespace(cpu: Cpu, row: &Row, namespace: Option<usize>) -> bool {
    let event = cpu.0.catalog.find(crate::table::stem(row.name).as_bytes());
    event.zip(namespace).is_some_and(|(event, index)| event.namespaces & 1 << index != 0)
}

/// A mask or modifier: `MISS`, `u` or `c=2`.
#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    key: &'a str,
    value: Option<&'a str>,
}

impl<'a> Word<'a> {
    /// The words that each follow a separator. They are too short for `str::split` to pay.
    fn all(mut rest: &'a str) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let tail = rest.get(1..)?;
            let end = tail.bytes().position(|byte| matches!(byte, b':' | b'.'));
            let text;
            (text, rest) = tail.split_at(end.unwrap_or(tail.len()));
            Some(match text.bytes().position(|byte| byte == b'=') {
                Some(at) => Word { text, key: &text[..at], value: Some(&text[at + 1..]) },
                None => Word { text, key: text, value: None },
            })
        })
    }
}

/// Applies the masks and modifiers in `rest`, each of which follows a separator.
fn complete(mut event: Event, rest: &str) -> Result<Event, Error> {
    let words = || Word::all(rest);
    let masks = masks::apply(&mut event, words())?;
    let others =
        words().enumerate().filter(|(index, _)| masks.unbounded_shr(*index as u32) & 1 == 0);
    modifiers::apply(&mut event, others.map(|(_, word)| word))?;
    Ok(event)
}

/// Takes off `skl::` or `libcpc::`. For a library, returns its index in [`NAMESPACES`].
fn strip_prefix(cpu: Cpu, text: &str) -> Result<(Option<usize>, &str), Error> {
    let Some(colon) = text.bytes().position(|byte| byte == b':') else { return Ok((None, text)) };
    let (prefix, Some(rest)) = (&text[..colon], text[colon..].strip_prefix("::")) else {
        return Ok((None, text));
    };
    if cpu.has_prefix(prefix) || prefix.eq_ignore_ascii_case("libpfm4") {
        return Ok((None, rest));
    }
    // `monetdb-unified` and `papi-freebsd` are parts of a library's names.
    let library = prefix.split('-').next().unwrap_or(prefix);
    match NAMESPACES.iter().position(|name| name.eq_ignore_ascii_case(library)) {
        Some(index) => Ok((Some(index), rest)),
        None => Err(unknown::prefix(cpu, prefix, text)),
    }
}

/// The longest start of the text that is a name, and what follows it.
fn longest_name(cpu: Cpu, text: &str) -> Option<(Row<'static>, &str)> {
    let mut buffer = [0; LONGEST_NAME];
    let (mut end, mut last_dot) = (0, 0);
    for (slot, byte) in buffer.iter_mut().zip(text.bytes()) {
        *slot = if byte == b':' { b'.' } else { byte };
        match *slot {
            b'.' => last_dot = end,
            // No name has one, so the name ends before this word.
            b'=' => break,
            _ => {}
        }
        end += 1;
    }
    if end < text.len() {
        end = last_dot;
    }
    loop {
        if let Some(row) = cpu.0.catalog.find(&buffer[..end]) {
            return Some((row, &text[end..]));
        }
        end = buffer[..end].iter().rposition(|&byte| byte == b'.')?;
    }
}

/// An event code in place of a name, or perf's `rNNN`.
fn encode_number(cpu: Cpu, text: &str, unprefixed: &str) -> Result<Event, Error> {
    let (head, rest) = unprefixed.split_at(unprefixed.find([':', '.']).unwrap_or(unprefixed.len()));
    let is_hex =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if let Some(digits) = head
        .strip_prefix('r')
        .map(|raw| raw.trim_start_matches("0x"))
        .filter(|digits| is_hex(digits))
    {
        let config = field_value("a raw event", &format!("0x{digits}"), u64::MAX)?;
        let spelling = cpu.decode_raw(config)?.text;
        return Ok(Event { text: text.into(), ..encode(cpu, &(spelling + rest))? });
    }
    if !head
        .strip_prefix("0x")
        .map_or(!head.is_empty() && head.bytes().all(|byte| byte.is_ascii_digit()), is_hex)
    {
        return Err(unknown::event(cpu, unprefixed));
    }
    let field = cpu.family().layout().format().code;
    let code = extract(field_value("the event code", head, field)?, field);
    complete(Event { cpu, text: text.into(), row: numbered(cpu, code as u16, 0), select: 0 }, rest)
}
