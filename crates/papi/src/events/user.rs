//! User-defined events, from a file in the format of PAPI's `papi_events.csv`.
//!
//! A line is `EVENT,name,kind[,formula],input...[,LDESC,text][,SDESC,text][,NOTE,text]`. Lines
//! `CPU,name` keep the events that follow them to those processors.

use std::ffi::c_int;
use std::path::Path;

use hwtally::Machine;
use hwtally_pmu::Cpu;

use super::names::translate;
use crate::abi::*;
use crate::failure::{Failure, Result, warn};
use crate::hardware;

/// Each use of an earlier event copies its formula, so without a limit they could double each line.
const LONGEST_FORMULA: usize = 1 << 16;

#[derive(Default)]
pub struct UserEvents(Vec<UserEvent>);

#[derive(Default)]
pub struct UserEvent {
    pub name: String,
    /// Such as `DERIVED_ADD`.
    pub kind: String,
    /// As it was written, if the kind has one.
    pub written_formula: String,
    pub inputs: Vec<String>,
    pub long_description: String,
    pub short_description: String,
    pub note: String,
    /// In hwtally's language, over hwtally's names.
    formula: String,
    /// What a `Counter` is asked for.
    pub hwtally_name: String,
}

pub fn is_user_defined(code: c_int) -> bool {
    code & PAPI_UE_MASK == PAPI_UE_MASK
}

impl UserEvents {
    /// Those of the file that `PAPI_USER_EVENTS_FILE` names.
    pub fn from_environment() -> Self {
        let mut events = Self::default();
        // SAFETY: it takes no pointer.
        let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
        // A warning quotes the file, which the caller of such a program may have no right to read.
        let path = std::env::var_os("PAPI_USER_EVENTS_FILE")
            .filter(|path| !is_privileged && !path.is_empty());
        if let Some(Err(failure)) = path.map(|path| events.load(path.as_ref())) {
            warn(format_args!("hwtally: {failure}; PAPI_USER_EVENTS_FILE names it"));
        }
        events
    }

    /// Adds the events of a file. A faulty line is named on stderr, and spoils no other.
    pub fn load(&mut self, path: &Path) -> Result {
        let unreadable =
            |why| Failure::new(PAPI_ESYS, format!("cannot read {}: {why}", path.display()));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let (mut applies, mut follows_cpu) = (true, false);
        // Only descriptions have other than ASCII, so a stray byte costs nothing that counts.
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
            let fields = fields(line);
            let Some(keyword) = fields.first().filter(|first| !first.starts_with('#')) else {
                continue;
            };
            let is_cpu = keyword.eq_ignore_ascii_case("CPU");
            if is_cpu {
                applies = follows_cpu && applies || fields.get(1).is_some_and(|name| is_here(name));
            } else if applies && let Err(why) = self.define(&fields) {
                warn(format_args!(
                    "hwtally: {}:{number}: {why}; leaving out this line",
                    path.display()
                ));
            }
            follows_cpu = is_cpu;
        }
        Ok(())
    }

    fn define(&mut self, fields: &[&str]) -> std::result::Result<(), String> {
        let is_keyword = |word: &str| ["EVENT", "PRESET"].contains(&&*word.to_ascii_uppercase());
        let (name, kind, mut rest) = match fields {
            [keyword, name, kind, rest @ ..] if is_keyword(keyword) => {
                (*name, kind.to_ascii_uppercase(), rest)
            }
            _ => return Err("write EVENT,name,kind,input,... with commas between".into()),
        };
        let mut event = UserEvent { name: name.into(), kind, ..UserEvent::default() };
        if event.kind.ends_with("FIX") {
            event.written_formula =
                (*rest.split_off_first().ok_or("the formula is missing")?).into();
        }
        while let Some(&field) = rest.split_off_first() {
            let text = match &*field.to_ascii_uppercase() {
                "LDESC" => &mut event.long_description,
                "SDESC" => &mut event.short_description,
                "NOTE" => &mut event.note,
                _ => {
                    event.inputs.push(field.into());
                    continue;
                }
            };
            *text = rest.split_off_first().copied().unwrap_or_default().into();
        }
        let earlier =
            |input: &str| self.0.iter().rfind(|other| other.name.eq_ignore_ascii_case(input));
        let operand = |input: &String| match earlier(input) {
            Some(other) => format!("({})", other.formula),
            None => format!("\"{}\"", translate(input)),
        };
        let operands: Vec<_> = event.inputs.iter().map(operand).collect();
        event.formula = formula(&event, &operands)?;
        if event.formula.len() > LONGEST_FORMULA {
            return Err("the formula is too long when it is written out".into());
        }
        let first = &event.inputs[0];
        event.hwtally_name = if event.formula == operands[0] {
            earlier(first).map_or_else(|| translate(first), |other| other.hwtally_name.clone())
        } else {
            let label = name.replace(|c: char| !c.is_alphanumeric(), "_");
            let start = if label.starts_with(char::is_alphabetic) { "" } else { "_" };
            // `count` rounds to the nearest, and PAPI rounds down.
            format!("{start}{label} = count({} - 0.499999)", event.formula)
        };
        self.0.push(event);
        Ok(())
    }

    pub fn code(&self, name: &str) -> Option<c_int> {
        let index = self.0.iter().rposition(|event| event.name.eq_ignore_ascii_case(name))?;
        Some(PAPI_UE_MASK | index as c_int)
    }

    pub fn get(&self, code: c_int) -> Result<&UserEvent> {
        self.0.get((code & PAPI_UE_AND_MASK) as usize).ok_or(PAPI_ENOEVNT.into())
    }
}

fn is_here(name: &str) -> bool {
    let machine = Machine::new();
    let is_a_core =
        |cpu: Cpu| machine.cores().is_ok_and(|cores| cores.iter().any(|core| core.cpu == cpu));
    name.eq_ignore_ascii_case("perf") || Cpu::named(name).is_ok_and(is_a_core)
}

/// The fields that are not empty. One in quotes may hold commas.
fn fields(mut rest: &str) -> Vec<&str> {
    let mut fields = Vec::new();
    loop {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        let (text, end) = match rest.chars().next() {
            None => return fields,
            Some(quote @ ('"' | '\'')) => (&rest[1..], quote),
            // PAPI's own file has `CPU name` too.
            _ if fields.is_empty() && rest.starts_with("CPU ") => (rest, ' '),
            _ => (rest, ','),
        };
        let (field, after) = text.split_once(end).unwrap_or((text, ""));
        fields.push(field.trim());
        rest = after;
    }
}

fn formula(event: &UserEvent, operands: &[String]) -> std::result::Result<String, String> {
    let (first, others) = operands.split_first().ok_or("the event has no inputs")?;
    let term = |word: &str| match word.strip_prefix('N') {
        Some(index) => index.parse().ok().and_then(|index: usize| operands.get(index).cloned()),
        None => word.parse::<f64>().is_ok().then(|| word.to_owned()),
    };
    let term = |word: &str| {
        term(word).ok_or(format!("`{word}` is neither a number nor one of the inputs N0, N1, ..."))
    };
    let text = &event.written_formula;
    Ok(match &*event.kind {
        "NOT_DERIVED" | "DERIVED_CMPD" => first.clone(),
        "DERIVED_ADD" => operands.join(" + "),
        "DERIVED_SUB" => operands.join(" - "),
        // The first input counts cycles.
        "DERIVED_PS" | "DERIVED_ADD_PS" if !others.is_empty() => {
            format!("({}) * {}e6 / {first}", others.join(" + "), hardware::info().cpu_max_mhz)
        }
        "DERIVED_INFIX" => {
            let is_sign = |c| "+-*/()".contains(c);
            let mut formula = String::new();
            for piece in text.split_inclusive(is_sign) {
                let word = piece.trim_end_matches(is_sign);
                if !word.trim().is_empty() {
                    formula += &term(word.trim())?;
                }
                formula += &piece[word.len()..];
            }
            format!("({formula})")
        }
        "DERIVED_POSTFIX" => {
            let mut stack = Vec::new();
            for word in text.split('|').map(str::trim).filter(|word| !word.is_empty()) {
                let value = if ["+", "-", "*", "/"].contains(&word) {
                    let (right, left) =
                        stack.pop().zip(stack.pop()).ok_or(format!("`{word}` lacks an operand"))?;
                    format!("({left} {word} {right})")
                } else {
                    term(word)?
                };
                stack.push(value);
            }
            stack
                .pop()
                .filter(|_| stack.is_empty())
                .ok_or("the formula does not leave one value")?
        }
        other => {
            return Err(format!(
                "`{other}` is no kind of event with these inputs; use NOT_DERIVED, or DERIVED_ with ADD, SUB, INFIX or POSTFIX"
            ));
        }
    })
}
