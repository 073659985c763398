//! Arithmetic over named inputs: the language of presets and metrics.

mod parse;
mod print;

use alloc::{boxed::Box, string::String, vec, vec::Vec};
use core::ops::Range;

pub use parse::{MAX_NESTING, MAX_TERMS, SyntaxError};

/// A compiled formula. It prints as text that parses to the same formula.
///
/// ```
/// use hwtally_pmu::formula::Formula;
///
/// let rate = Formula::parse("100 * misses / loads").unwrap();
/// assert_eq!(rate.evaluate(|input| [5.0, 20.0][input]), Some(25.0));
/// assert_eq!(rate.evaluate(|input| [5.0, 0.0][input]), None);
/// ```
#[derive(Clone, Debug)]
pub struct Formula {
    root: Node,
    /// Each name once, in the order of first use.
    inputs: Vec<Input>,
}

/// A name in a formula.
///
/// ```
/// let formula = hwtally_pmu::formula::Formula::parse("a / (a + b)").unwrap();
/// let b = &formula.inputs()[1];
/// assert_eq!((b.name.as_str(), b.span.clone()), ("b", 9..10));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// Without its quotes. That of a machine constant starts with `#`.
    pub name: String,
    /// Where it first stands in the text that was parsed.
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Number(f64),
    Input(usize),
    Negate(Box<Node>),
    /// The nearest whole number that is not negative.
    Count(Box<Node>),
    Binary(Operator, Box<[Node; 2]>),
    /// A condition, the value if it is not 0, and the value if it is.
    If(Box<[Node; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    // In the order in which `apply` has them.
    Add,
    Subtract,
    Multiply,
    Divide,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    Min,
    Max,
    /// Of the whole parts.
    Remainder,
    /// A quotient that is 0 if the divisor is.
    Ratio,
    And,
    Or,
    ExclusiveOr,
}

/// The operators that stand between their operands, from the loosest to the tightest.
const INFIX: [&[(&str, Operator)]; 6] = {
    use Operator::*;
    [
        &[("|", Or)],
        &[("^", ExclusiveOr)],
        &[("&", And)],
        &[
            ("<=", AtMost),
            (">=", AtLeast),
            ("==", Equal),
            ("!=", Unequal),
            ("<", Less),
            (">", Greater),
        ],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("/", Divide), ("%", Remainder)],
    ]
};

impl Operator {
    /// Division by zero gives NaN, which every operator passes on.
    #[inline(always)]
    fn apply(self, a: f64, b: f64) -> f64 {
        // After a system call, working out all four costs less than a jump that is guessed wrongly.
        let arithmetic = [a + b, a - b, a * b, a / if b == 0.0 { f64::NAN } else { b }];
        arithmetic.get(self as usize).copied().unwrap_or_else(|| self.compare(a, b))
    }

    #[inline(never)]
    fn compare(self, a: f64, b: f64) -> f64 {
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Remainder => {
                (a as i128).checked_rem(b as i128).map_or(f64::NAN, |rest| rest as f64)
            }
            Self::Ratio if b == 0.0 => 0.0,
            Self::Ratio => a / b,
            Self::And => (a != 0.0 && b != 0.0).into(),
            Self::Or => (a != 0.0 || b != 0.0).into(),
            Self::ExclusiveOr => ((a != 0.0) != (b != 0.0)).into(),
            Self::Less => (a < b).into(),
            Self::AtMost => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::Unequal => (a != b).into(),
            Self::Add | Self::Subtract | Self::Multiply | Self::Divide => self.apply(a, b),
        }
    }
}

impl Node {
    fn binary(operator: Operator, a: Node, b: Node) -> Node {
        Node::Binary(operator, Box::new([a, b]))
    }

    /// Most nodes are leaves, which are not worth a call.
    #[inline(always)]
    fn operand(&self, input: &mut impl FnMut(usize) -> f64) -> f64 {
        match self {
            Node::Number(number) => *number,
            Node::Input(index) => input(*index),
            _ => self.value(input),
        }
    }

    fn value(&self, input: &mut impl FnMut(usize) -> f64) -> f64 {
        match self {
            Node::Binary(operator, pair) => {
                operator.apply(pair[0].operand(input), pair[1].operand(input))
            }
            _ => self.rare_value(input),
        }
    }

    #[inline(never)]
    fn rare_value(&self, input: &mut impl FnMut(usize) -> f64) -> f64 {
        match self {
            Node::Number(_) | Node::Input(_) | Node::Binary(..) => self.operand(input),
            Node::Negate(inner) => -inner.value(input),
            Node::Count(inner) => match inner.value(input) {
                // From 2^52 on every float is whole.
                small if small < (1_u64 << 52) as f64 => (small + 0.5) as u64 as f64,
                large => large,
            },
            Node::If(parts) => match parts.each_ref().map(|part| part.value(input)) {
                [condition, ..] if condition.is_nan() => condition,
                [0.0, _, otherwise] => otherwise,
                [_, then, _] => then,
            },
        }
    }

    fn children(&self) -> &[Node] {
        match self {
            Node::Number(_) | Node::Input(_) => &[],
            Node::Negate(inner) | Node::Count(inner) => core::slice::from_ref(inner),
            Node::Binary(_, pair) => &pair[..],
            Node::If(parts) => &parts[..],
        }
    }

    fn any(&self, test: fn(&Node) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// The divisor that made this node's value NaN.
    fn zero_divisor(&self, input: &mut impl FnMut(usize) -> f64) -> Option<&Node> {
        match self {
            Node::Binary(Operator::Divide | Operator::Remainder, pair)
                if pair[1].value(input) == 0.0 =>
            {
                Some(&pair[1])
            }
            Node::If(parts) => parts[0].zero_divisor(input).or_else(|| {
                parts[if parts[0].value(input) == 0.0 { 2 } else { 1 }].zero_divisor(input)
            }),
            _ => self.children().iter().find_map(|child| child.zero_divisor(input)),
        }
    }

    /// A copy with each input replaced, less the branches that constants rule out.
    fn replace(&self, input: &mut impl FnMut(usize) -> Node) -> Node {
        match self {
            Node::Number(_) => self.clone(),
            Node::Input(index) => input(*index),
            Node::Negate(inner) => Node::Negate(Box::new(inner.replace(input))),
            Node::Count(inner) => Node::Count(Box::new(inner.replace(input))),
            Node::Binary(operator, pair) => {
                Node::binary(*operator, pair[0].replace(input), pair[1].replace(input))
            }
            Node::If(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| part.replace(input));
                let is_open = condition.any(|node| matches!(node, Node::Input(_)));
                match condition.value(&mut |_| 0.0) {
                    fixed if is_open || fixed.is_nan() => {
                        Node::If(Box::new([condition, then, otherwise]))
                    }
                    0.0 => otherwise,
                    _ => then,
                }
            }
        }
    }

    /// How many nodes it has, if input `i` stands for `weight(i)`.
    fn terms(&self, weight: &impl Fn(usize) -> usize) -> usize {
        match self {
            Node::Input(index) => weight(*index),
            _ => self.children().iter().map(|child| child.terms(weight)).sum::<usize>() + 1,
        }
    }
}

impl Formula {
    /// Compiles `text`.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        parse::parse(text, &|_| false)
    }

    /// Compiles `text`, in which a word with hyphens needs no quotes if `is_name` knows it.
    pub fn parse_with(text: &str, is_name: &dyn Fn(&str) -> bool) -> Result<Self, SyntaxError> {
        parse::parse(text, is_name)
    }

    /// The formula whose value is that of one name.
    pub fn name(name: impl Into<String>) -> Self {
        Self { root: Node::Input(0), inputs: vec![Input { name: name.into(), span: 0..0 }] }
    }

    /// The formula whose value is a finite number, not below zero.
    pub fn number(number: f64) -> Self {
        Self { root: Node::Number(number), inputs: Vec::new() }
    }

    /// Its names, each once, in the order of first use.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The name, if the formula is no more than that.
    pub fn as_name(&self) -> Option<&str> {
        matches!(self.root, Node::Input(_)).then(|| self.inputs[0].name.as_str())
    }

    /// Whether it is `count(...)`, and so a number of events.
    #[inline]
    pub fn is_count(&self) -> bool {
        matches!(self.root, Node::Count(_))
    }

    /// This formula inside `count(...)`.
    pub fn counted(self) -> Self {
        if self.is_count() { self } else { Self { root: Node::Count(Box::new(self.root)), ..self } }
    }

    /// This formula without a `count(...)` around it.
    pub fn uncounted(self) -> Self {
        match self.root {
            Node::Count(inner) => Self { root: *inner, ..self },
            _ => self,
        }
    }

    /// The `count(...)` of the sum of a few short formulas.
    ///
    /// # Panics
    /// If the sum is past the limits that [`parse`](Self::parse) sets.
    pub fn sum(parts: Vec<Self>) -> Self {
        let parts: Vec<_> = parts.into_iter().map(Self::uncounted).collect();
        let add = |sum, part| Node::binary(Operator::Add, sum, part);
        let root = (0..parts.len()).map(Node::Input).reduce(add).unwrap_or(Node::Number(0.0));
        Self { root, inputs: Vec::new() }.substitute(&parts).expect("they are short").counted()
    }

    /// Its value, unless it divides by zero or overflows. `input` gives the value at each index of
    /// [`inputs`](Self::inputs), even in a branch that is not taken. Allocates nothing.
    #[inline]
    pub fn evaluate(&self, mut input: impl FnMut(usize) -> f64) -> Option<f64> {
        // Adding zero turns -0 into 0.
        Some(self.root.value(&mut input) + 0.0).filter(|value| value.is_finite())
    }

    /// The text of the divisor that is zero, if that is why there is no value.
    pub fn zero_divisor(&self, mut input: impl FnMut(usize) -> f64) -> Option<String> {
        self.root.zero_divisor(&mut input).map(|node| print::text(node, &self.inputs))
    }

    /// Writes out one formula in place of each input. Equal names become one input, and a
    /// condition that has become a constant leaves only its branch.
    ///
    /// # Errors
    /// If the result is past the limits that [`parse`](Self::parse) sets.
    ///
    /// # Panics
    /// If there are fewer `parts` than inputs.
    pub fn substitute(&self, parts: &[Formula]) -> Result<Self, SyntaxError> {
        let weights: Vec<_> = parts.iter().map(|part| part.root.terms(&|_| 1)).collect();
        if self.root.terms(&|index| weights[index]) > MAX_TERMS {
            return Err(parse::too_long(0..0));
        }
        let mut inputs = Vec::new();
        let root = self.root.replace(&mut |index| {
            let (part, first) = (&parts[index], inputs.len());
            inputs.extend_from_slice(&part.inputs);
            part.root.replace(&mut |own| Node::Input(first + own))
        });
        // Parsing numbers the inputs afresh, and proves that the saved text can be read back.
        Self::parse(&print::text(&root, &inputs))
    }
}
