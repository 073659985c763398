//! From text to a formula, by recursive descent.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::ops::Range;

use super::{Formula, INFIX, Input, Node, Operator};

/// How deep parentheses, functions and signs may nest.
pub const MAX_NESTING: usize = 64;
/// How many names, numbers and operators a formula may have.
pub const MAX_TERMS: usize = 16_384;
/// How many operations may wait for one another, which bounds the depth of every walk over a formula.
const MAX_HEIGHT: usize = 600;

/// Why a text is no formula.
///
/// ```
/// let error = hwtally_pmu::formula::Formula::parse("a + * b").unwrap_err();
/// assert_eq!(error.span.start, 4);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// The cause.
    pub message: String,
    /// The remedy.
    pub help: &'static str,
    /// The bytes at fault.
    pub span: Range<usize>,
}

impl core::fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(f, "{}\n  help: {}", self.message, self.help)
    }
}

impl core::error::Error for SyntaxError {}

pub(super) fn too_long(span: Range<usize>) -> SyntaxError {
    let message = format!("the formula is past the limit of {MAX_TERMS} terms");
    SyntaxError { message, help: "simplify it; the metrics that it uses count in full", span }
}

pub(super) fn parse(text: &str, is_name: &dyn Fn(&str) -> bool) -> Result<Formula, SyntaxError> {
    let mut parser = Parser {
        text,
        is_name,
        at: 0,
        inputs: Vec::new(),
        nesting: 0,
        terms: 0,
        heights: Vec::new(),
    };
    let root = parser.conditional()?;
    if !parser.rest().is_empty() {
        return Err(parser.unexpected("an operator"));
    }
    Ok(Formula { root, inputs: parser.inputs })
}

/// The length of the name that `text` starts with, if that needs no quotes.
pub(super) fn bare_name(text: &str) -> usize {
    if !text.starts_with(|c: char| c.is_alphabetic() || "_#".contains(c)) {
        return 0;
    }
    let mut rest = text.char_indices().skip(1);
    rest.find(|&(_, c)| !is_in_name(c)).map_or(text.len(), |end| end.0)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_.:".contains(c)
}

/// The event that `text` starts with and its length there, if it is written as in perf's metrics:
/// with `@` for a slash, or a backslash before a sign.
fn perf_name(text: &str) -> Option<(String, usize)> {
    let start = bare_name(text);
    if start == 0 || !text[start..].starts_with(['@', '\\']) {
        return None;
    }
    let (mut name, mut is_in_terms, mut chars) = (String::new(), false, text.char_indices());
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => name.extend(chars.next().map(|(_, c)| c)),
            '@' => {
                is_in_terms = !is_in_terms;
                name.push('/');
            }
            _ if is_in_name(c) || is_in_terms && "-=".contains(c) => name.push(c),
            _ => return Some((name, at)),
        }
    }
    Some((name, text.len()))
}

struct Parser<'a> {
    text: &'a str,
    is_name: &'a dyn Fn(&str) -> bool,
    at: usize,
    inputs: Vec<Input>,
    nesting: usize,
    terms: usize,
    /// Those of the nodes that have no parent yet.
    heights: Vec<usize>,
}

type Parsed = Result<Node, SyntaxError>;

impl<'a> Parser<'a> {
    /// Also reads perf's `A if CONDITION else B`.
    fn conditional(&mut self) -> Parsed {
        let then = self.infix(0)?;
        if !self.eat_word("if") {
            return Ok(then);
        }
        let condition = self.infix(0)?;
        if !self.eat_word("else") {
            return Err(self.unexpected("`else`"));
        }
        let otherwise = self.nested(Self::conditional)?;
        self.term(Node::If(Box::new([condition, then, otherwise])))
    }

    fn infix(&mut self, level: usize) -> Parsed {
        let Some(operators) = INFIX.get(level) else { return self.operand() };
        let mut left = self.infix(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.eat(sign)) {
            let right = self.infix(level + 1)?;
            left = self.term(Node::binary(operator, left, right))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Parsed {
        let (rest, start) = (self.rest(), self.at);
        let node = if self.eat("(") {
            let inner = self.nested(Self::conditional)?;
            return if self.eat(")") { Ok(inner) } else { Err(self.unexpected("`)`")) };
        } else if self.eat("-") {
            Node::Negate(Box::new(self.nested(Self::operand)?))
        } else if rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()?
        } else if rest.starts_with(['"', '\'']) {
            let name = self.quoted()?;
            self.input(name, start + 1..self.at - 1)
        } else if let Some((name, length)) = perf_name(rest) {
            self.at += length;
            self.input(name, start..self.at)
        } else {
            let name = self.name(rest);
            if name.is_empty() {
                return Err(self.unexpected("a name or a number"));
            }
            self.at += name.len();
            let span = start..self.at;
            if self.eat("(") { self.call(name, span)? } else { self.input(name.into(), span) }
        };
        self.term(node)
    }

    /// The longest known name with hyphens that `text` starts with, or else its first word.
    fn name(&self, text: &'a str) -> &'a str {
        const MOST_HYPHENS: usize = 8;
        let (mut end, mut longest) = (bare_name(text), bare_name(text));
        for _ in 0..MOST_HYPHENS {
            let may_go_on = end > 0 && !text[..end].contains(':');
            let Some(tail) = text[end..].strip_prefix('-').filter(|_| may_go_on) else { break };
            end += 1 + tail.find(|c| !is_in_name(c)).unwrap_or(tail.len());
            if (self.is_name)(text[..end].split(':').next().unwrap_or_default()) {
                longest = end;
            }
        }
        &text[..longest]
    }

    fn number(&mut self) -> Parsed {
        let (rest, start) = (self.rest(), self.at);
        let is_part = |&(at, c): &(usize, char)| {
            let is_exponents_sign = "+-".contains(c) && rest[..at].ends_with(['e', 'E']);
            c.is_alphanumeric() || "._".contains(c) || is_exponents_sign
        };
        let word = &rest[..rest.char_indices().find(|c| !is_part(c)).map_or(rest.len(), |c| c.0)];
        self.at += word.len();
        let number = word.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
        number.map(Node::Number).ok_or_else(|| SyntaxError {
            message: format!("`{word}` is not a number that a formula can hold"),
            help: "write one such as 1000, 0.5 or 1e6; quote a name that starts with a digit",
            span: start..self.at,
        })
    }

    fn quoted(&mut self) -> Result<String, SyntaxError> {
        let mut chars = self.rest().char_indices();
        let quote = chars.next().map(|(_, quote)| quote);
        let mut name = String::new();
        while let Some((at, c)) = chars.next() {
            if Some(c) == quote {
                self.at += at + 1;
                return Ok(name);
            }
            name.extend(if c == '\\' { chars.next().map(|(_, c)| c) } else { Some(c) });
        }
        Err(self.fault("this quotation is not closed".into(), "end the name with the same quote"))
    }

    fn input(&mut self, name: String, span: Range<usize>) -> Node {
        Node::Input(self.inputs.iter().position(|known| known.name == name).unwrap_or_else(|| {
            self.inputs.push(Input { name, span });
            self.inputs.len() - 1
        }))
    }

    fn call(&mut self, function: &str, span: Range<usize>) -> Parsed {
        const USAGE: &str = "the functions are min(a, b, ...), max(a, b, ...), count(a), d_ratio(a, b), \
            if(condition, a, b), has_event(event), source_count(event) and strcmp_cpuid_str(id)";
        let fault = |message| SyntaxError { message, help: USAGE, span: span.clone() };
        if ["has_event", "source_count", "strcmp_cpuid_str"].contains(&function) {
            return self.question(function, span.start);
        }
        if !["min", "max", "count", "if", "d_ratio"].contains(&function) {
            return Err(fault(format!("unknown function `{function}`")));
        }
        let mut arguments = Vec::from([self.nested(Self::conditional)?]);
        while !self.eat(")") {
            if !self.eat(",") {
                return Err(self.unexpected("`,` or `)`"));
            }
            arguments.push(self.nested(Self::conditional)?);
        }
        let miscounted = fault(format!("`{function}` has the wrong number of arguments"));
        match (function, arguments.len()) {
            ("count", 1) => Ok(Node::Count(Box::new(arguments.remove(0)))),
            ("d_ratio", _) => {
                let pair = arguments.try_into().map_err(|_| miscounted)?;
                Ok(Node::Binary(Operator::Ratio, pair))
            }
            ("if", _) => arguments.try_into().map(Node::If).map_err(|_| miscounted),
            ("min" | "max", count @ 2..) => {
                let operator = if function == "min" { Operator::Min } else { Operator::Max };
                // Each further argument adds a node above the first two.
                let highest = self.heights.drain(self.heights.len() - count..).max().unwrap_or(0);
                self.heights.extend([highest + count - 2; 2]);
                self.terms += count - 2;
                self.check_size(highest + count - 1, span)?;
                arguments.into_iter().reduce(|a, b| Node::binary(operator, a, b)).ok_or(miscounted)
            }
            _ => Err(miscounted),
        }
    }

    /// A question about the machine. It becomes a constant, such as `#has_event(slots)`.
    fn question(&mut self, function: &str, start: usize) -> Parsed {
        let rest = self.rest();
        let subject = if rest.starts_with(['"', '\'']) {
            self.quoted()?
        } else {
            let word =
                &rest[..rest.find(|c: char| c == ')' || c.is_whitespace()).unwrap_or(rest.len())];
            self.at += word.len();
            word.replace('\\', "").replace('@', "/")
        };
        if subject.is_empty() || !self.eat(")") {
            return Err(self.unexpected("one name and `)`"));
        }
        Ok(self.input(format!("#{function}({subject})"), start..self.at))
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.nesting == MAX_NESTING {
            let message = format!("the formula is nested past the limit of {MAX_NESTING} levels");
            return Err(self.fault(message, "flatten it; the metrics that it uses count in full"));
        }
        self.nesting += 1;
        let inner = parse(self);
        self.nesting -= 1;
        inner
    }

    /// Counts a node, whose children were counted last.
    fn term(&mut self, node: Node) -> Parsed {
        let first = self.heights.len() - node.children().len();
        let height = self.heights.drain(first..).max().unwrap_or(0) + 1;
        self.heights.push(height);
        self.terms += 1;
        self.check_size(height, self.at..self.at).map(|()| node)
    }

    fn check_size(&self, height: usize, span: Range<usize>) -> Result<(), SyntaxError> {
        if height > MAX_HEIGHT {
            let message =
                format!("the formula is past the limit of {MAX_HEIGHT} operations in a row");
            return Err(SyntaxError { message, ..too_long(span) });
        }
        if self.terms > MAX_TERMS { Err(too_long(span)) } else { Ok(()) }
    }

    /// Skips white space, and gives what follows.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    fn eat_word(&mut self, word: &str) -> bool {
        bare_name(self.rest()) == word.len() && self.eat(word)
    }

    fn unexpected(&mut self, wanted: &str) -> SyntaxError {
        let next = self.rest().chars().next();
        let help = match next {
            Some('?') => "write a conditional as if(condition, a, b)",
            Some(',') => "write decimals with a point, and thousands with no comma",
            Some('=' | '@') => "put an event with terms in quotes, as in \"cpu/event=0x3c/\"",
            Some('“' | '”' | '‘' | '’') => "use plain quotes",
            _ => "a formula has names, numbers, + - * /, comparisons, min, max, count and if",
        };
        let found = next.map_or("the end of the formula".into(), |c| format!("`{c}`"));
        self.fault(format!("expected {wanted}, found {found}"), help)
    }

    fn fault(&mut self, message: String, help: &'static str) -> SyntaxError {
        let next = self.rest().chars().next().map_or(0, char::len_utf8);
        SyntaxError { message, help, span: self.at..self.at + next }
    }
}
