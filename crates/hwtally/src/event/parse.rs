//! The syntax of event lists, which is perf's. Every piece is a slice of the text, so that an
//! error can point at it.

use hwtally_report::Scope;
use hwtally_report::text::grouped;

use super::{Flags, names};
use crate::error::{Error, ErrorKind, error};
pub use hwtally_report::modifiers::without_modifiers;

/// The most events in a counter: many times all the tracepoints of a kernel.
pub(super) const MOST_EVENTS: usize = 1 << 16;
/// The most terms of a PMU, and keys of libcpc, in one event.
const MOST_TERMS: usize = 256;
/// The most characters in the unit of a definition.
const LONGEST_UNIT: usize = 256;

/// One event, or one `{group}` of them.
#[derive(Debug, PartialEq)]
pub(crate) struct Item<'a> {
    pub text: &'a str,
    pub is_group: bool,
    /// Those after a group's braces.
    pub flags: Flags,
    pub specs: Vec<Spec<'a>>,
}

/// One event as it was written.
#[derive(Debug, PartialEq)]
pub(crate) struct Spec<'a> {
    pub text: &'a str,
    pub form: Form<'a>,
    pub scope: Option<Scope>,
    pub flags: Flags,
    /// What it is called in the results: as it was written, or as `name=` says.
    pub label: &'a str,
    /// Those of its terms that do not select the event.
    pub qualifiers: Vec<Term<'a>>,
}

impl<'a> Spec<'a> {
    fn plain(text: &'a str, form: Form<'a>) -> Self {
        Self {
            text,
            form,
            scope: None,
            flags: Flags::default(),
            label: text,
            qualifiers: Vec::new(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Form<'a> {
    /// `cycles`, `r1c0`, `sched:sched_switch`.
    Name(&'a str),
    /// What follows `mem:`.
    Breakpoint(&'a str),
    /// One counter's event in `pic0=a,pic1=b,sys`.
    Libcpc {
        specification: &'a str,
        counter: u8,
    },
    /// `cpu/event=0x3c,inv/`.
    Pmu {
        pmu: &'a str,
        terms: Vec<Term<'a>>,
    },
    Definition(Inline<'a>),
}

/// `name = formula`, or `name [unit] = formula`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Inline<'a> {
    pub name: &'a str,
    pub unit: Option<&'a str>,
    pub formula: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

/// The events and groups of a list, each with the number of events in it.
///
/// ```
/// let items = hwtally::catalog::split_list("{cycles,instructions},cpu/event=0x3c,edge/")?;
/// assert_eq!(items, [("{cycles,instructions}", 2), ("cpu/event=0x3c,edge/", 1)]);
/// # Ok::<(), hwtally::Error>(())
/// ```
///
/// # Errors
/// If the list is ill-formed.
pub fn split_list(list: &str) -> Result<Vec<(&str, usize)>, Error> {
    Ok(parse(list)?.iter().map(|item| (item.text, item.specs.len())).collect())
}

pub(crate) fn parse(list: &str) -> Result<Vec<Item<'_>>, Error> {
    let mut parser = Parser { list, rest: list };
    let items = parser.separated(Parser::item, MOST_EVENTS, "events")?;
    match parser.rest.chars().next() {
        None => Ok(items),
        Some(c) => Err(parser.fault(&format!("unexpected `{c}`"), "put a comma between events")),
    }
}

/// Reads the terms with which sysfs defines a named event.
pub(super) fn terms(text: &str) -> Result<Vec<Term<'_>>, Error> {
    Parser { list: text, rest: text }.separated(Parser::term, MOST_TERMS, "terms")
}

struct Parser<'a> {
    list: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn separated<T>(
        &mut self,
        one: fn(&mut Self) -> Result<T, Error>,
        most: usize,
        what: &str,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        loop {
            self.rest = self.rest.trim_start();
            if all.len() == most {
                return Err(too_many(most, what).at(self.list, &self.rest[..0]));
            }
            all.push(one(self)?);
            self.rest = self.rest.trim_start();
            if !self.eat(",") {
                return Ok(all);
            }
        }
    }

    fn item(&mut self) -> Result<Item<'a>, Error> {
        let start = self.rest;
        if let Some(item) = self.libcpc().or_else(|| self.definition()) {
            return Ok(item);
        }
        if !self.eat("{") {
            let spec = self.spec()?;
            return Ok(Item {
                text: spec.text,
                is_group: false,
                flags: Flags::default(),
                specs: vec![spec],
            });
        }
        let mut specs = self.separated(Self::spec, MOST_EVENTS, "events")?;
        if !self.eat("}") {
            return Err(self.fault("this group is not closed", "end it with `}`"));
        }
        let (scope, flags) = if self.eat(":") { self.modifiers()? } else { Default::default() };
        specs.iter_mut().for_each(|spec| spec.scope = spec.scope.or(scope));
        Ok(Item { text: self.since(start), is_group: true, flags, specs })
    }

    /// libcpc's specification of two counters, which runs for as long as the words are its keys.
    fn libcpc(&mut self) -> Option<Item<'a>> {
        const KEYS: [&str; 10] =
            ["pic", "nouser", "sys", "noedge", "edge", "pc", "inv", "int", "umask", "cmask"];
        let is_key = |word: &&str| {
            let key = word.split('=').next().unwrap_or(word).trim_end_matches(['0', '1']);
            KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
        };
        let words: Vec<_> = self.rest.split(',').take_while(is_key).take(MOST_TERMS).collect();
        let text =
            &self.rest[..words.iter().map(|word| word.len() + 1).sum::<usize>().checked_sub(1)?];
        let spec = |word: &&'a str| {
            let (key, name) = word.split_once('=')?;
            let counter =
                (0..2).find(|counter| key.eq_ignore_ascii_case(&format!("pic{counter}")))?;
            Some(Spec::plain(name, Form::Libcpc { specification: text, counter }))
        };
        let specs: Vec<_> = words.iter().filter_map(spec).collect();
        specs.first()?;
        self.rest = &self.rest[text.len()..];
        Some(Item { text, is_group: true, flags: Flags::default(), specs })
    }

    /// A definition, whose formula runs to the first comma outside parentheses and quotes.
    fn definition(&mut self) -> Option<Item<'a>> {
        let name = Some(metric_name(self.rest)).filter(|name| !name.is_empty())?;
        let rest = self.rest[name.len()..].trim_start();
        let (unit, rest) = match rest.strip_prefix('[') {
            Some(rest) => {
                let mut unit = rest.char_indices().take(LONGEST_UNIT + 1);
                let (end, _) = unit.find(|&(_, c)| c == ']')?;
                (&rest[..end], &rest[end + 1..])
            }
            None => ("", rest),
        };
        let rest = rest.trim_start().strip_prefix('=')?.trim_start();
        let formula = rest[..formula_length(rest)].trim_end();
        let start = std::mem::replace(&mut self.rest, &rest[formula.len()..]);
        let (text, unit) = (self.since(start), Some(unit.trim()).filter(|unit| !unit.is_empty()));
        let form = Form::Definition(Inline { name, unit, formula });
        Some(Item {
            text,
            is_group: false,
            flags: Flags::default(),
            specs: vec![Spec::plain(text, form)],
        })
    }

    fn spec(&mut self) -> Result<Spec<'a>, Error> {
        let start = self.rest;
        let (mut label, mut qualifiers) = (None, Vec::new());
        let (form, (scope, flags)) = if self.eat("mem:") {
            let (body, scope, flags) = Flags::split(self.word(""));
            (Form::Breakpoint(body), (scope, flags))
        } else {
            match self.word("/") {
                "" if self.rest.starts_with('{') => {
                    return Err(self.fault("groups do not nest", "list the events in one group"));
                }
                "" => {
                    return Err(self.fault("an event is missing here", "name one, such as cycles"));
                }
                pmu if self.eat("/") => {
                    let terms = self.terms()?;
                    label =
                        terms.iter().rfind(|term| term.key == "name").and_then(|term| term.value);
                    // A tracepoint has no fields, and its modifiers may come before the terms.
                    let is_name = pmu.contains(':');
                    let qualifies =
                        |term: &Term| term.is_common() || is_name && term.key == "filter";
                    qualifiers.extend(terms.iter().copied().filter(qualifies));
                    let (scope, flags) = self.modifiers()?;
                    if is_name && qualifiers.len() == terms.len() {
                        let (name, own_scope, own_flags) = Flags::split(pmu);
                        (Form::Name(name), (own_scope.or(scope), own_flags.and(flags)))
                    } else {
                        (with_terms(pmu, terms), (scope, flags))
                    }
                }
                name => {
                    let (name, scope, flags) = Flags::split(name);
                    (Form::Name(name), (scope, flags))
                }
            }
        };
        let text = self.since(start);
        let label = label.filter(|label| !label.is_empty()).unwrap_or(text);
        Ok(Spec { text, form, scope, flags, label, qualifiers })
    }

    fn terms(&mut self) -> Result<Vec<Term<'a>>, Error> {
        let terms = if self.rest.starts_with('/') {
            Vec::new()
        } else {
            self.separated(Self::term, MOST_TERMS, "terms")?
        };
        if !self.eat("/") {
            return Err(self.fault("these terms are not closed", "end them with `/`"));
        }
        self.eat(":");
        Ok(terms)
    }

    fn term(&mut self) -> Result<Term<'a>, Error> {
        let key = self.word("/=");
        if key.is_empty() {
            return Err(self.fault("a term is missing here", "write one such as event=0x3c"));
        }
        if !self.eat("=") {
            return Ok(Term { key, value: None });
        }
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else {
            return Ok(Term { key, value: Some(self.word("/")) });
        };
        let unclosed =
            || self.fault("this quotation is not closed", &format!("end it with {quote}"));
        let (value, rest) = self.rest.split_once(quote).ok_or_else(unclosed)?;
        self.rest = rest;
        Ok(Term { key, value: Some(value) })
    }

    fn modifiers(&mut self) -> Result<(Option<Scope>, Flags), Error> {
        let letters = self.word("");
        Flags::parse(letters).ok_or_else(|| unknown_modifier(letters).at(self.list, letters))
    }

    /// Takes text up to the end of the event, or up to one of `stops`.
    fn word(&mut self, stops: &str) -> &'a str {
        let ends = |c: char| c.is_whitespace() || ",{}".contains(c) || stops.contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    fn fault(&self, message: &str, help: &str) -> Error {
        let next = self.rest.chars().next().map_or(0, char::len_utf8);
        error(ErrorKind::Syntax, message).help(help).at(self.list, &self.rest[..next])
    }
}

/// What `head/terms/` is. The head may be an event, as in `cycles/name=c/` or `l2_rqsts.miss/cmask=2/`.
fn with_terms<'a>(head: &'a str, mut terms: Vec<Term<'a>>) -> Form<'a> {
    let is_native = head.split_once('.').is_some_and(|own| own.1.starts_with(char::is_alphabetic));
    let (name, further) = match (head, &terms[..]) {
        // perf has a PMU for each kind of generic event.
        ("software" | "tool", [Term { key, value: None }, further @ ..]) => (*key, further),
        _ => (head, &terms[..]),
    };
    if names::find(name).is_some() && further.iter().all(Term::is_common) {
        Form::Name(name)
    } else if is_native || names::of_hardware(head).is_some() {
        terms.insert(0, Term { key: head, value: None });
        Form::Pmu { pmu: "cpu", terms }
    } else {
        Form::Pmu { pmu: head, terms }
    }
}

/// The start of `text` that could be the name of a user's metric.
pub(super) fn metric_name(text: &str) -> &str {
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    if starts_well { &text[..end.unwrap_or(text.len())] } else { "" }
}

fn formula_length(text: &str) -> usize {
    let (mut depth, mut quote) = (0_usize, None);
    let is_the_end = |&(at, c): &(usize, char)| {
        match (quote, c) {
            (Some(open), _) => quote = (c != open).then_some(open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            (None, ',') if text[..at].ends_with('\\') => {}
            // In `x = a * 0,5` the 5 must not become an event.
            (None, ',') => return depth == 0 && !text[at + 1..].starts_with(char::is_numeric),
            _ => {}
        }
        false
    };
    text.char_indices().find(is_the_end).map_or(text.len(), |(at, _)| at)
}

/// The modifier that demands a scope.
pub fn modifier(scope: Option<Scope>) -> &'static str {
    match scope {
        Some(Scope::User) => ":u",
        Some(Scope::Kernel) => ":k",
        Some(_) => ":u:k",
        None => "",
    }
}

pub(super) fn too_many(most: usize, what: &str) -> Error {
    let message = format!("this is past the limit of {} {what}", grouped(most));
    error(ErrorKind::Syntax, message).help("leave some out")
}

pub(crate) fn unknown_modifier(letters: &str) -> Error {
    error(ErrorKind::InvalidEvent, format!("unknown modifier `{letters}`"))
        .help("use :u for user mode or :k for kernel mode, or one of perf's h, H, G, I, D, e, W, S, b, X and p")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn commas_inside_terms_and_groups_do_not_split() {
        let list = "a, cpu/event=1,name='x,/y'/u ,{b:k,mem:0x10/8:w}:u";
        let expected = [("a", 1), ("cpu/event=1,name='x,/y'/u", 1), ("{b:k,mem:0x10/8:w}:u", 2)];
        assert_eq!(split_list(list).unwrap(), expected);
    }

    #[test]
    fn a_members_modifier_wins_over_its_groups() {
        let items = parse("{a:k,b,c:u:k,sched:sched_switch}:u").unwrap();
        let specs: Vec<_> = items[0].specs.iter().map(|spec| (&spec.form, spec.scope)).collect();
        let expected = [
            (&Form::Name("a"), Some(Scope::Kernel)),
            (&Form::Name("b"), Some(Scope::User)),
            (&Form::Name("c"), Some(Scope::All)),
            (&Form::Name("sched:sched_switch"), Some(Scope::User)),
        ];
        assert_eq!(specs, expected);
    }

    #[test]
    fn errors_point_at_the_fault() {
        let cases = [
            ("", 0..0),
            ("a,,b", 2..3),
            ("a b", 2..3),
            ("{a,b", 4..4),
            ("{a,{b}}", 3..4),
            ("a}", 1..2),
            ("cpu/event=1", 11..11),
            ("cpu/=1/", 4..5),
            ("cpu/name='é/", 10..12),
            ("cpu/event=1/xy", 12..14),
        ];
        for (list, span) in cases {
            assert_eq!(parse(list).unwrap_err().span(), Some(span), "{list}");
        }
    }

    #[test]
    fn lists_past_the_limits_are_refused() {
        let terms = |count| format!("cpu/{}/", vec!["a"; count].join(","));
        assert!(parse(&terms(MOST_TERMS)).is_ok());
        for list in [terms(MOST_TERMS + 1), "a[,".repeat(MOST_EVENTS) + "a"] {
            assert!(parse(&list).unwrap_err().to_string().contains("past the limit"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..<_>::default() })]

        #[test]
        fn items_parse_alone_as_in_their_list(list in "(mem:|[aué{},:/=' ]){0,12}") {
            match parse(&list) {
                Ok(items) => for item in items {
                    prop_assert_eq!(parse(item.text).unwrap(), [item]);
                },
                Err(error) => prop_assert!(error.to_string().contains("column")),
            }
        }
    }
}
